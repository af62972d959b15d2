"""Canonical JSON: RFC 8785, except that long integers keep their digits and a lone surrogate is escaped."""

import json
import math
import re
from collections.abc import Callable
from typing import Any

import msgspec

from dataset_merge.rows import codec
from dataset_merge.rows.spelling import spell, spell_number, stringify

# Sorting by code point and by UTF-16 unit can disagree only when a key has a character from U+E000 to U+FFFF.
_KEY_THAT_SORTS_APART = re.compile(rb'[\xee\xef](?:[^"\\\xee\xef]|\\.)*+":')
_KEY_LIKE_AN_INDEX = re.compile(rb':(?<=[0-9]":)')  # a fixed first byte makes the search quick


class Spelt(msgspec.Struct, gc=False):
    value: Any
    """The parsed value, for reading keys and text. Its numbers may be wrapped, so write it only with `canonical_of`."""
    plain: bytes
    """The JSON as `JSON.stringify` writes it and the platform serves it, with its keys unsorted."""
    canonical: bytes
    canonical_of: Callable[[Any], bytes]
    """Gives the canonical JSON of any part of `value`."""


def canonical(value: Any) -> bytes:
    return stringify(value, _by_utf16_units).encode()


def spell_out(text: bytes) -> Spelt:
    """Parses JSON, and spells it both as JavaScript does and canonically. The caller must limit the nesting.

    Raises ValueError if the text is not JSON, or has a number too large for a double.
    """
    try:
        value = _decode_with_spelt_numbers(text)
    except codec.REFUSALS:
        return _spell_out_slowly(text)
    plain = _encode(value)
    if (0xEE in plain or 0xEF in plain) and _KEY_THAT_SORTS_APART.search(plain):
        return _spell_out_slowly(text)
    if _KEY_LIKE_AN_INDEX.search(plain):
        plain = spell(codec.loads(text)).encode()
    return Spelt(value, plain, _encode_sorted(value), _encode_sorted)


def _spell_out_slowly(text: bytes) -> Spelt:
    value = json.loads(text.decode(), parse_float=_finite, parse_constant=codec.refuse_constant)
    return Spelt(value, spell(value).encode(), canonical(value), canonical)


def _by_utf16_units(value: dict[str, Any]) -> list[str]:
    return sorted(value, key=lambda key: key.encode('utf-16-be', 'surrogatepass'))


def _finite(text: str) -> float:
    if math.isinf(number := float(text)):
        raise ValueError('a number is too large for a double')
    return number


def _spelt_number(text: str) -> msgspec.Raw:
    return msgspec.Raw(spell_number(_finite(text)))


_decode_with_spelt_numbers = msgspec.json.Decoder(float_hook=_spelt_number).decode
_encode = msgspec.json.Encoder().encode
_encode_sorted = msgspec.json.Encoder(order='sorted').encode
