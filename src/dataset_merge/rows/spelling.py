"""Values as JavaScript spells them, except that long integers keep all their digits."""

import json
import math
import re
from collections.abc import Callable, Iterable
from decimal import Decimal
from typing import Any

import msgspec

from dataset_merge.rows.paths import MISSING

KeyOrder = Callable[[dict[str, Any]], Iterable[str]]

# Where Python's JSON can differ from JavaScript's: "1.0", exponents, and keys that look like array indexes.
# With every digit made a 0, a plain search rules the last two out, several times as quickly as a pattern.
# The search is `find`, as `in` first tries to read bytes as a number, which takes longer than the search itself.
_DIGITS_AS_ZEROS = bytes.maketrans(b'123456789', b'0' * 9)
_has_whole_float = re.compile(rb'\.0(?:[,\]}]|$)').search
_has_exponent = re.compile(rb'0e-?0+(?:[,\]}]|$)').search
_respell_floats = msgspec.json.Decoder(float_hook=lambda text: msgspec.Raw(spell_number(float(text)))).decode
_encode = msgspec.json.Encoder().encode
_encode_sorted = msgspec.json.Encoder(order='sorted').encode
_ARRAY_INDEX = re.compile(r'0|[1-9][0-9]{0,9}')
_ARRAY_INDEX_MAX = 2**32 - 2
_LONE_SURROGATE = re.compile(r'[\ud800-\udfff]')
_PLAIN_EXPONENTS = range(-6, 21)
_PLAIN_NUMBER = re.compile(r'[+-]?(?:\d{1,300}(?:\.\d*)?|\.\d+)(?:[eE][+-]?\d+)?', re.ASCII)


def spell(value: Any) -> str:
    """The text that stands for a value in a key: `String(value)` for a scalar, `JSON.stringify` for the rest."""
    kind = type(value)
    if kind is str:
        return value  # type: ignore[no-any-return]
    if kind is int:
        return str(value)
    if kind is float:
        return spell_number(value)
    if value is MISSING:
        return ''
    return _quickly(value, is_sorted=False) or stringify(value, _insertion_order)


def spell_sorted(value: Any) -> str:
    """The value as JSON with sorted keys, so that the order of an object's keys makes no difference."""
    return _quickly(value, is_sorted=True) or stringify(value, sorted)


def _quickly(value: Any, *, is_sorted: bool) -> str | None:
    """The value's JSON from the fast encoder, or None if that might differ from what JavaScript writes."""
    try:
        text = _encode_sorted(value) if is_sorted else _encode(value)
        shape = text.translate(_DIGITS_AS_ZEROS)
        if _has_whole_float(text) or (shape.find(b'0e') >= 0 and _has_exponent(shape)):
            text = _encode(_respell_floats(text))
    except (UnicodeEncodeError, msgspec.DecodeError):
        return None
    return text.decode() if is_sorted or shape.find(b'0":') < 0 else None


def spell_all(values: list[Any]) -> list[str]:
    kinds = set(map(type, values))
    if kinds == {str}:
        return values
    return list(map(str if kinds <= {str, int} else spell, values))


def spell_number(number: float) -> str:
    """ECMAScript's Number::toString. Python's `repr` finds the same digits, and lays them out differently."""
    if math.isinf(number):
        return 'Infinity' if number > 0 else '-Infinity'
    if number == 0:
        return '0'
    text = repr(number)
    digits, _, exponent = text.partition('e')
    if not exponent:
        return text.removesuffix('.0')
    return format(Decimal(text), 'f') if int(exponent) in _PLAIN_EXPONENTS else f'{digits}e{int(exponent):+}'


def plain_number(text: str) -> int | float | None:
    """The number that this text spells, if it has no separators or units."""
    if not _PLAIN_NUMBER.fullmatch(text := text.strip()):
        return None
    return int(text) if text.lstrip('+-').isdecimal() else float(text)


def stringify(value: Any, key_order: KeyOrder) -> str:
    """`JSON.stringify`, with each object's keys in the given order."""
    if isinstance(value, dict):
        return '{' + ','.join([f'{_quote(key)}:{stringify(value[key], key_order)}' for key in key_order(value)]) + '}'
    if isinstance(value, list):
        return '[' + ','.join([stringify(item, key_order) for item in value]) + ']'
    if isinstance(value, str):
        return _quote(value)
    if isinstance(value, float):
        return spell_number(value) if math.isfinite(value) else 'null'
    return json.dumps(value)


def _quote(text: str) -> str:
    return _LONE_SURROGATE.sub(lambda half: f'\\u{ord(half[0]):04x}', json.encoder.encode_basestring(text))


def _insertion_order(value: dict[str, Any]) -> Iterable[str]:
    """JavaScript objects list index-like keys first, in numeric order."""
    indexes = sorted((key for key in value if _ARRAY_INDEX.fullmatch(key) and int(key) <= _ARRAY_INDEX_MAX), key=int)
    return dict.fromkeys([*indexes, *value])
