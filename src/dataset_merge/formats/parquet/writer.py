"""Rows as Parquet. A column whose values fit no one type is stored as JSON, so that none is changed."""

import os
import pickle
from collections import defaultdict
from collections.abc import Iterator
from itertools import chain
from typing import Any, BinaryIO, cast

import pyarrow as pa
from pyarrow import parquet

from dataset_merge.formats.cell_values import encodable
from dataset_merge.formats.options import WriteOptions
from dataset_merge.formats.parquet.shapes import Shape
from dataset_merge.formats.parquet.source_types import as_its_type, fit, types_in
from dataset_merge.formats.parquet.typed import Typed, table_of
from dataset_merge.formats.tables.cells import Cells
from dataset_merge.formats.tables.flattening import check_width
from dataset_merge.formats.tables.table import Layout, Table
from dataset_merge.machine import MB
from dataset_merge.rows import codec
from dataset_merge.rows.forms import Form, Lines, packed, unpacked

_ROWS_TAKEN_BACK_AT_ONCE = 5000
_GROUP_BYTES = 24 * MB
_SETTINGS = {'compression': 'zstd', 'dictionary_pagesize_limit': 2**16, 'data_page_size': 2**18}
"""A small dictionary gives up early on a column whose values all differ."""


class _RowGroups:
    def __init__(self, file: BinaryIO, types: dict[str, Any]) -> None:
        """A column with no type holds JSON."""
        self.types = types
        self._schema = pa.schema(
            [(encodable(name), pa.json_() if kind is None else kind) for name, kind in types.items()]
        )
        self._writer = parquet.ParquetWriter(file, self._schema, **_SETTINGS)
        self._waiting: list[Any] = []
        self._size = 0

    def add(self, arrays: dict[str, Any], count: int) -> None:
        columns = [arrays[name] if name in arrays else pa.nulls(count, kind) for name, kind in self.types.items()]
        self._waiting.append(pa.record_batch(columns, schema=self._schema))
        self._size += self._waiting[-1].nbytes
        if self._size > _GROUP_BYTES:
            self._flush()

    def close(self) -> None:
        self._flush()
        self._writer.close()

    def _flush(self) -> None:
        self._writer.write_table(pa.Table.from_batches(self._waiting, self._schema))
        self._waiting = []
        self._size = 0


class ParquetWriter:
    """A column that has come as Arrow's, and always in one type, is written as it is. The others go by their values.

    While all columns are of the first kind, rows go straight to the file. Otherwise they wait until all have been seen.
    """

    def __init__(self, file: BinaryIO, options: WriteOptions) -> None:
        self._file = file
        self._options = options
        self._held = options.machine.new_file('.rows').open('w+b')
        self._shape = Shape()
        self._arrow_types: dict[str, set[Any]] = defaultdict(set)
        """For every column in order, the types in which it has come. None stands for values."""
        self._direct: _RowGroups | None = None

    def write(self, rows: Form) -> None:
        rows = packed(rows)
        table = unpacked(rows)
        arrays = _arrays_in(table)
        types = {name: array.type for name, array in arrays.items()}
        is_all_arrow = bool(types) and list(types) == list(table.names())
        if is_all_arrow and not self._arrow_types and not self._direct:
            stated = self._stated_types()
            if all(stated.get(name, kind) == kind for name, kind in types.items()):
                check_width(len(types))
                self._direct = _RowGroups(self._file, types)
        if is_all_arrow and self._direct and self._direct.types == types:
            self._direct.add(arrays, len(rows))
        elif len(rows) or not self._direct:
            self._take_back()
            self._hold(rows)

    def add_columns(self, examples: list[bytes]) -> None:
        self._take_back()
        self._note(Lines(examples))

    def finish(self) -> None:
        if self._direct:
            self._direct.close()
            return
        stated = self._stated_types()
        as_they_came = {
            name: kind
            for name, (kind, *others) in self._arrow_types.items()
            if kind is not None and not others and stated.get(name, kind) == kind
        }
        by_value = [name for name in self._arrow_types if name not in as_they_came]
        self._look_at_the_values([name for name in by_value if self._arrow_types[name] != {None}])
        inferred = {name: self._shape.parts[name].arrow_type() for name in by_value}
        restored = self._that_fit(
            {name: stated[name] for name in by_value if stated.get(name, inferred[name]) != inferred[name]}
        )
        groups = _RowGroups(self._file, dict.fromkeys(self._arrow_types) | as_they_came | inferred | restored)
        for rows in self._pieces():
            arrays = _arrays_in(rows)
            for name, values in _values_in(rows, [name for name in inferred if name not in restored]).items():
                arrays[name] = _column(values, inferred[name])
            for name, cells in _unparsed_in(rows, list(restored)).items():
                arrays[name] = as_its_type(cells, restored[name], reads_text=self._reads_text)
            groups.add(arrays, len(rows))
        groups.close()

    def _stated_types(self) -> dict[str, Any]:
        return types_in([*self._options.upserted_schemas, *self._options.source_schemas])

    def _hold(self, rows: Form) -> None:
        self._note(unpacked(rows))
        pickle.dump(rows, self._held, pickle.HIGHEST_PROTOCOL)

    def _take_back(self) -> None:
        """Holds the rows that have gone straight to the file, and empties that."""
        if not self._direct:
            return
        self._direct.close()
        layout = Layout.flat(self._direct.types)
        self._direct = None
        written = parquet.ParquetFile(self._file, arrow_extensions_enabled=True)
        for number in range(written.num_row_groups):
            for batch in written.read_row_group(number, use_threads=False).to_batches(_ROWS_TAKEN_BACK_AT_ONCE):
                self._hold(table_of(layout, batch).packed())
        self._file.seek(0)
        self._file.truncate()

    def _note(self, rows: Form) -> None:
        arrays = _arrays_in(rows)
        if arrays:
            names = list(rows.names())
            self._shape.add_columns(_values_in(rows, [name for name in names if name not in arrays]))
        else:
            objects = codec.parse_rows(rows.lines())
            names = list(dict.fromkeys(chain.from_iterable(objects)))
            self._shape.add_fields(objects)
        for name in names:
            self._arrow_types[name].add(arrays[name].type if name in arrays else None)
        check_width(len(self._arrow_types))

    def _pieces(self) -> Iterator[Form]:
        size = self._held.seek(0, os.SEEK_END)
        self._held.seek(0)
        while self._held.tell() < size:
            self._options.show_progress(self._held.tell() / size)
            yield unpacked(pickle.load(self._held))  # noqa: S301 - this process wrote it

    def _look_at_the_values(self, names: list[str]) -> None:
        for rows in self._pieces() if names else ():
            self._shape.add_columns(_values_in(rows, [name for name in _arrays_in(rows) if name in names]))

    def _that_fit(self, types: dict[str, Any]) -> dict[str, Any]:
        """Those of the types that hold every value of their column as it is."""
        for rows in self._pieces() if types else ():
            cells = _unparsed_in(rows, list(types))
            types = {name: kind for name, kind in types.items() if fit(cells[name], kind, reads_text=self._reads_text)}
        return types

    @property
    def _reads_text(self) -> bool:
        return bool(self._options.upserted_schemas)


def _arrays_in(rows: Form) -> dict[str, Any]:
    """The columns that are Arrow's already: those of a Parquet source, and the text of another table."""
    names = rows.uniform_names() if isinstance(rows, Table) else None
    arrays = {}
    for name in names or ():
        column = cast(Table, rows).field(name)
        if isinstance(column, Typed):
            arrays[name] = column.array
        elif isinstance(column, Cells) and column.is_literal is None:
            arrays[name] = column.texts
    return arrays


def _values_in(rows: Form, names: list[str]) -> dict[str, list[Any]]:
    """These top-level fields, with None where a row lacks one."""
    present = rows.uniform_names() if isinstance(rows, Table) else None
    if present is not None:
        return {name: rows.columns([name])[0] if name in present else [None] * len(rows) for name in names}
    objects = codec.parse_rows(rows.lines()) if names else []
    return {name: [row.get(name) for row in objects] for name in names}


def _unparsed_in(rows: Form, names: list[str]) -> dict[str, list[Any]]:
    """The same as JSON, which keeps every digit of a decimal."""
    if not names:
        return {}
    if isinstance(rows, Table) and (present := rows.uniform_names()) is not None:
        rows = rows.arranged({name: name for name in names if name in present})
    objects = codec.split_rows(rows.lines())
    return {name: [row.get(name) for row in objects] for name in names}


def _column(values: list[Any], kind: Any) -> Any:
    if kind is None:
        return pa.array([None if value is None else codec.dumps(value) for value in values], pa.json_())
    return pa.array(values, kind)
