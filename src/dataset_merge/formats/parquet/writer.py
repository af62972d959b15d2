"""Rows as Parquet. A column whose values fit no one type is stored as JSON, so that none is changed."""

import os
import pickle
from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import chain
from typing import Any, BinaryIO, cast

import pyarrow as pa
from pyarrow import parquet

from dataset_merge.formats.cell_values import encodable
from dataset_merge.formats.options import WriteOptions
from dataset_merge.formats.parquet.source_types import as_its_type, fit, types_in
from dataset_merge.formats.parquet.typed import Typed
from dataset_merge.formats.tables.cells import Cells
from dataset_merge.formats.tables.flattening import check_width
from dataset_merge.formats.tables.table import Table
from dataset_merge.machine import MB
from dataset_merge.rows import codec
from dataset_merge.rows.forms import Form, Lines, packed, unpacked

_DEPTH_MAX = 20
_FIELDS_MAX = 1000
_GROUP_BYTES = 24 * MB
_SETTINGS = {'compression': 'zstd', 'dictionary_pagesize_limit': 2**16, 'data_page_size': 2**18}
"""A small dictionary gives up early on a column whose values all differ."""
_SCALARS = {str: pa.string(), int: pa.int64(), float: pa.float64(), bool: pa.bool_()}


class _Shape:
    """The types that one column, or one nested part of a column, has held so far."""

    def __init__(self) -> None:
        self._kinds: set[type] = set()
        self._largest = 0
        self._is_unfit = False
        self.parts: dict[str, _Shape] = defaultdict(_Shape)
        """The shapes of an object's fields by name. The shape of a list's elements is under ''."""

    def add(self, values: Sequence[Any], depth: int = 0) -> None:
        kinds = set(map(type, values)) - {type(None)}
        self._kinds |= kinds
        self._is_unfit |= depth > _DEPTH_MAX or (len(self._kinds) > 1 and self._kinds != {int, float})
        if self._is_unfit:
            return
        if int in kinds:
            self._largest = max(self._largest, *(abs(number) for number in values if type(number) is int))
        elif str in kinds:
            try:
                ''.join(filter(None, values)).encode()
            except UnicodeEncodeError:  # half an emoji
                self._is_unfit = True
        elif list in kinds:
            self.parts[''].add(list(chain.from_iterable(filter(None, values))), depth + 1)
        elif dict in kinds:
            self.add_fields(list(filter(None, values)), depth + 1)
            self._is_unfit = len(self.parts) > _FIELDS_MAX or any(name != encodable(name) for name in self.parts)

    def add_fields(self, objects: list[codec.Row], depth: int = 0) -> None:
        by_name = defaultdict(list)
        for each in objects:
            for name, value in each.items():
                by_name[name].append(value)
        self.add_columns(by_name, depth)

    def add_columns(self, columns: dict[str, list[Any]], depth: int = 0) -> None:
        for name, values in columns.items():
            self.parts[name].add(values, depth)

    def arrow_type(self) -> Any:
        """The Arrow type that keeps every value as it is, or None if there is no such type."""
        kinds = self._kinds
        if self._is_unfit or self._largest >= (2**53 if float in kinds else 2**63):
            return None
        if not kinds & {dict, list}:
            return _SCALARS[float if float in kinds else next(iter(kinds), str)]
        types = {name: part.arrow_type() for name, part in self.parts.items()}
        if not types or any(each is None for each in types.values()):
            return None
        return pa.list_(types['']) if list in kinds else pa.struct(types)


class ParquetWriter:
    """A column that has come as Arrow's, and always in one type, is written as it is. The others go by their values."""

    def __init__(self, file: BinaryIO, options: WriteOptions) -> None:
        self._file = file
        self._options = options
        self._path = options.machine.new_file('.rows')
        self._held = self._path.open('w+b')
        self._shape = _Shape()
        self._arrow_types: dict[str, set[Any]] = defaultdict(set)
        """For every column in order, the types in which it has come. None stands for values."""

    def write(self, rows: Form) -> None:
        rows = packed(rows)
        self._note(unpacked(rows))
        pickle.dump(rows, self._held, pickle.HIGHEST_PROTOCOL)

    def add_columns(self, examples: list[bytes]) -> None:
        self._note(Lines(examples))

    def finish(self) -> None:
        stated = types_in([*self._options.replaced_schemas, *self._options.source_schemas])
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
        types = dict.fromkeys(self._arrow_types) | as_they_came | inferred | restored
        schema = pa.schema([(encodable(name), pa.json_() if kind is None else kind) for name, kind in types.items()])
        with parquet.ParquetWriter(self._file, schema, **_SETTINGS) as writer:
            group = []
            size = 0
            for rows in self._pieces():
                arrays = _arrays_in(rows)
                values = _values_in(rows, [name for name in inferred if name not in restored])
                arrays |= {name: _column(column, inferred[name]) for name, column in values.items()}
                for name, cells in _unparsed_in(rows, list(restored)).items():
                    arrays[name] = as_its_type(cells, restored[name], reads_text=self._reads_text)
                columns = [
                    arrays[name] if name in arrays else pa.nulls(len(rows), kind) for name, kind in types.items()
                ]
                group.append(pa.record_batch(columns, schema=schema))
                size += group[-1].nbytes
                if size > _GROUP_BYTES:
                    writer.write_table(pa.Table.from_batches(group))
                    group = []
                    size = 0
            writer.write_table(pa.Table.from_batches(group, schema))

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
        return bool(self._options.replaced_schemas)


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
