"""Rows as Parquet. A column whose values fit no one type is stored as JSON, so that none is changed."""

from collections import defaultdict
from collections.abc import Sequence
from itertools import chain
from typing import Any, BinaryIO

import pyarrow as pa
from pyarrow import parquet

from dataset_merge.formats.cell_values import encodable
from dataset_merge.formats.json.writer import HeldRows
from dataset_merge.formats.options import WriteOptions
from dataset_merge.formats.parquet.source_types import as_its_type, fit, types_in
from dataset_merge.formats.tables.flattening import check_width
from dataset_merge.machine import MB
from dataset_merge.rows import codec
from dataset_merge.rows.forms import Form

_DEPTH_MAX = 20
_FIELDS_MAX = 1000
_GROUP_BYTES = 24 * MB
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
        for name, values in by_name.items():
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
    def __init__(self, file: BinaryIO, options: WriteOptions) -> None:
        self._file = file
        self._held = HeldRows(options)
        self._options = options
        self._shape = _Shape()

    def write(self, rows: Form) -> None:
        self.add_columns(rows.lines())
        self._held.write(rows)

    def add_columns(self, examples: list[bytes]) -> None:
        self._shape.add_fields(codec.parse_rows(examples))
        check_width(len(self._shape.parts))

    def finish(self) -> None:
        types = {name: part.arrow_type() for name, part in self._shape.parts.items()}
        kept = self._source_types_that_fit(types)
        types |= kept
        schema = pa.schema([(encodable(name), pa.json_() if kind is None else kind) for name, kind in types.items()])
        with parquet.ParquetWriter(self._file, schema, compression='zstd') as writer:
            group = []
            size = 0
            for lines in self._held.blocks():
                rows = codec.parse_rows(lines)
                typed = self._as_source_types(lines, kept)
                columns = [
                    typed[name] if name in typed else _column([row.get(name) for row in rows], kind)
                    for name, kind in types.items()
                ]
                group.append(pa.record_batch(columns, schema=schema))
                size += group[-1].nbytes
                if size > _GROUP_BYTES:
                    writer.write_table(pa.Table.from_batches(group))
                    group = []
                    size = 0
            writer.write_table(pa.Table.from_batches(group, schema))

    def _source_types_that_fit(self, inferred: dict[str, Any]) -> dict[str, Any]:
        stated = types_in([*self._options.replaced_schemas, *self._options.source_schemas])
        types = {name: kind for name, kind in stated.items() if name in inferred and kind != inferred[name]}
        for lines in self._held.blocks() if types else ():
            rows = codec.split_rows(lines)
            types = {
                name: kind
                for name, kind in types.items()
                if fit([row.get(name) for row in rows], kind, reads_text=self._reads_text)
            }
        return types

    def _as_source_types(self, lines: list[bytes], types: dict[str, Any]) -> dict[str, Any]:
        rows = codec.split_rows(lines) if types else []
        return {
            name: as_its_type([row.get(name) for row in rows], kind, reads_text=self._reads_text)
            for name, kind in types.items()
        }

    @property
    def _reads_text(self) -> bool:
        return bool(self._options.replaced_schemas)


def _column(values: list[Any], kind: Any) -> Any:
    if kind is None:
        return pa.array([None if value is None else codec.dumps(value) for value in values], pa.json_())
    return pa.array(values, kind)
