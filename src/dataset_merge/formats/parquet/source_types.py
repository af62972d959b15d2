"""Turns values back into the types that they had in a Parquet source."""

import base64
from collections.abc import Iterable
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from functools import cache
from typing import Any, TypedDict
from uuid import UUID

import msgspec
import pyarrow as pa

from dataset_merge.formats.parquet.typed import column_as_json
from dataset_merge.rows import codec

_parse_exactly = msgspec.json.Decoder(float_hook=Decimal).decode
_EMPTY_TEXTS = ('', msgspec.Raw(b'""'))
_PYTHON_TYPES = {
    'bool': bool,
    'int': int,
    'uint': int,
    'float': float,
    'double': float,
    'decimal': Decimal,
    'date': date,
    'timestamp': datetime,
    'time': time,
    'duration': timedelta,
    'string': str,
    'large_string': str,
    'binary': bytes,
    'large_binary': bytes,
    'fixed_size_binary': bytes,
    'extension<arrow.uuid>': UUID,
}
"""By the start of the name of an Arrow type."""


def types_in(schemas: Iterable[str]) -> dict[str, Any]:
    """The type of each column in the first schema that has it."""
    types: dict[str, Any] = {}
    for schema in schemas:
        for field in pa.ipc.read_schema(pa.py_buffer(base64.b64decode(schema))):
            types.setdefault(field.name, field.type)
    return types


def as_its_type(cells: list[Any], kind: Any, *, reads_text: bool) -> Any:
    """Makes an array of values from `split_rows`. With `reads_text`, "2" may stand for 2, and "" for null."""
    return _array(_as_one_list(cells, kind, reads_text), kind, reads_text)


def fit(cells: list[Any], kind: Any, *, reads_text: bool) -> bool:
    """Whether each value would read back from this type as it is now."""
    given = _as_one_list(cells, kind, reads_text)
    try:
        stored = column_as_json(_array(given, kind, reads_text))
        if stored == given:
            return True
        before = _parse_exactly(given)
        after = _parse_exactly(stored)
    except (msgspec.DecodeError, pa.ArrowException, ArithmeticError, TypeError, ValueError):
        return False
    return bool(before == after) or (reads_text and all(map(_says_the_same, before, after)))


def _as_one_list(cells: list[Any], kind: Any, reads_text: bool) -> bytes:
    if reads_text and _python_type(kind) is not str:
        cells = [None if cell in _EMPTY_TEXTS else cell for cell in cells]
    return codec.dumps(cells)


def _array(json: bytes, kind: Any, reads_text: bool) -> Any:
    values = msgspec.json.decode(json, type=list[_python_type(kind) | None], strict=not reads_text)  # type: ignore[misc]
    return pa.array(values, kind)


def _says_the_same(given: Any, stored: Any) -> bool:
    if type(given) is str and type(stored) in (int, bool, Decimal):
        spelt = str(stored).lower()
        return given == spelt or (type(stored) is Decimal and _without_last_zeros(given) == _without_last_zeros(spelt))
    return bool(given == stored)


def _without_last_zeros(number: str) -> str:
    return number.rstrip('0').rstrip('.') if '.' in number else number


@cache
def _python_type(kind: Any) -> Any:
    if pa.types.is_dictionary(kind):
        return _python_type(kind.value_type)
    if pa.types.is_struct(kind):
        return TypedDict('Fields', {field.name: _python_type(field.type) | None for field in kind})  # type: ignore[operator]
    if pa.types.is_map(kind):
        return dict[_python_type(kind.key_type), _python_type(kind.item_type) | None]  # type: ignore[misc]
    if pa.types.is_nested(kind):
        return list[_python_type(kind.value_type) | None]  # type: ignore[misc]
    return next((each for start, each in _PYTHON_TYPES.items() if str(kind).startswith(start)), Any)
