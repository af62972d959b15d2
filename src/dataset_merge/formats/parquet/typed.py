"""A column of a Parquet file. It keeps its type, and steps see the JSON that holds the same values."""

from dataclasses import dataclass
from typing import Any

import msgspec
import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from dataset_merge.formats.parquet.nested_types import retyped
from dataset_merge.formats.tables.cells import Cells, Pieces
from dataset_merge.formats.tables.columns import Values
from dataset_merge.formats.tables.table import Layout, Table
from dataset_merge.rows import codec
from dataset_merge.rows.amounts import if_exact
from dataset_merge.rows.forms import PlainNumbers

_encode = msgspec.json.Encoder(decimal_format='number').encode


@dataclass(frozen=True, slots=True)
class Typed:
    array: Any

    def __len__(self) -> int:
        return len(self.array)

    def taken(self, indexes: NDArray[np.intp]) -> 'Typed':
        return Typed(self.array.take(indexes))

    def values(self) -> list[Any]:
        if self._is_text or self._is_spelt_by_arrow:
            return self.array.to_pylist()  # type: ignore[no-any-return]
        return codec.loads(column_as_json(self.array))  # type: ignore[no-any-return]

    def as_json(self) -> Pieces:
        if self._is_spelt_by_arrow:
            return [self.array.cast(pa.string()).fill_null('null')]
        if self._is_text and not self.array.null_count:
            return Cells(self.array.cast(pa.string())).as_json()
        return [pa.array(list(map(_encode, json_values(self.array))), pa.binary()).view(pa.string())]

    def as_cells(self) -> Cells | None:
        if self._is_text or self._is_spelt_by_arrow:
            is_literal = None if self._is_text else self.array.is_valid().to_numpy(zero_copy_only=False)
            return Cells(self.array.cast(pa.string()).fill_null(''), is_literal)
        return None if pa.types.is_nested(self.array.type) else Values(self.values()).as_cells()

    def plain_numbers(self) -> PlainNumbers | None:
        if self._is_text:
            return Cells(self.array.cast(pa.string()).fill_null('')).plain_numbers()
        if pa.types.is_decimal(self.array.type):  # a cast straight to a double can be one digit out
            numbers = self.array.cast(pa.string()).cast(pa.float64())
        elif pa.types.is_integer(self.array.type) or self.array.type == pa.float64():
            numbers = self.array.cast(pa.float64(), safe=False)
        else:
            return None
        amounts = if_exact(numbers.to_numpy(zero_copy_only=False))
        return None if amounts is None else PlainNumbers.of(amounts)

    def as_arrays(self) -> list[Any]:
        return [self.array]

    @classmethod
    def of_arrays(cls, array: Any) -> 'Typed':
        return cls(array)

    @property
    def _is_text(self) -> bool:
        return self.array.type in (pa.string(), pa.large_string())

    @property
    def _is_spelt_by_arrow(self) -> bool:
        return bool(pa.types.is_integer(self.array.type) or pa.types.is_boolean(self.array.type))


def table_of(layout: Layout, batch: Any) -> Table:
    return Table.of(layout, dict(enumerate(map(Typed, batch.columns))), len(batch))


def column_as_json(column: Any) -> bytes:
    return _encode(json_values(column))


def json_values(column: Any) -> list[Any]:
    """Objects that the encoder turns into the column's JSON."""
    if isinstance(column.type, pa.JsonType):
        return [text and msgspec.Raw(codec.dumps(codec.loads(text.encode()))) for text in column.to_pylist()]
    # Arrow spells dates and decimals far more quickly than it makes Python's objects of them.
    if pa.types.is_date32(column.type):
        return column.cast(pa.string()).to_pylist()  # type: ignore[no-any-return]
    if pa.types.is_decimal(column.type):
        return [text and msgspec.Raw(text) for text in column.cast(pa.string()).to_pylist()]
    as_text = retyped(column.type, lambda kind: pa.string() if kind == pa.float32() else kind)
    if as_text != column.type:  # so that 0.1 does not become 0.10000000149
        column = column.cast(as_text).cast(
            retyped(column.type, lambda kind: pa.float64() if kind == pa.float32() else kind)
        )
    coarser = retyped(column.type, _in_microseconds)
    if coarser == column.type:
        return _as_objects(column)
    try:
        return _as_objects(column.cast(coarser))
    except pa.ArrowInvalid:  # some have nanoseconds, and only those are written as Arrow spells them
        as_text = retyped(column.type, lambda kind: kind if _in_microseconds(kind) == kind else pa.string())
        cut = column.cast(coarser, safe=False)
        spellings = (_as_objects(each.cast(as_text)) for each in (column, cut.cast(column.type)))
        return [
            value if exact == short else exact for value, exact, short in zip(_as_objects(cut), *spellings, strict=True)
        ]


def _as_objects(column: Any) -> list[Any]:
    return column.to_pylist(maps_as_pydicts='strict' if 'map<' in str(column.type) else None)  # type: ignore[no-any-return]


def _in_microseconds(kind: Any) -> Any:
    """The type with microseconds in place of nanoseconds, which Python's times cannot hold."""
    if getattr(kind, 'unit', None) != 'ns':
        return kind
    if pa.types.is_timestamp(kind):
        return pa.timestamp('us', kind.tz)
    return pa.time64('us') if pa.types.is_time(kind) else pa.duration('us')
