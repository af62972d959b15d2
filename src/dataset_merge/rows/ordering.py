"""Equality and order of values with their types kept, for joins, groups and sorts: 1 equals 1.0, and not "1"."""

import struct
import sys
from typing import Any

from dataset_merge.rows.paths import MISSING
from dataset_merge.rows.spelling import spell_sorted

_DOUBLE = struct.Struct('>d')
_SIGN_BIT, _ALL_BITS = 1 << 63, (1 << 64) - 1
_KINDS = {bool: 'true/false', int: 'number', float: 'number', str: 'text', list: 'list', dict: 'object'}


def kind_of(value: Any) -> str | None:
    """In words. None for null."""
    return _KINDS.get(type(value))


def typed_text(value: Any) -> str:
    """Equal for equal values. A missing value equals null."""
    if type(value) is str:
        return f'"{value}'
    return str(value) if type(value) is int else spell_sorted(None if value is MISSING else value)


def as_two_doubles(number: int | float) -> tuple[float, float]:
    """The nearest double and what it leaves out, which tells 19-digit IDs apart."""
    if type(number) is float:
        return number + 0.0, 0.0
    if abs(number) > sys.float_info.max:
        return float('inf') if number > 0 else float('-inf'), 0.0
    return float(number), float(number - int(float(number)))


def order_key(value: Any) -> bytes | None:
    """Bytes that sort as the values do: false, true, numbers, text by code point, then the rest. None for null."""
    kind = type(value)
    if kind is str:
        return b'\3' + value.encode('utf-8', 'surrogatepass')  # type: ignore[no-any-return]
    if kind is int or kind is float:
        nearest, rest = as_two_doubles(value)
        return b'\2' + _sortable(nearest) + (_sortable(rest) if rest else b'\x80')
    if kind is bool:
        return b'\1\1' if value else b'\1\0'
    return None if value is None or value is MISSING else b'\4' + spell_sorted(value).encode()


def _sortable(number: float) -> bytes:
    bits = int.from_bytes(_DOUBLE.pack(number))
    return (bits ^ (_ALL_BITS if bits & _SIGN_BIT else _SIGN_BIT)).to_bytes(8)
