"""How two values compare, and in what order they sort."""

import operator
import struct
import sys
from collections.abc import Callable, Hashable
from datetime import datetime
from fractions import Fraction
from itertools import repeat, zip_longest
from math import inf
from typing import Any, Final

from dataset_merge.rows.meanings import Meaning, Notation, Placeholder, currency_of, sure_meaning_of
from dataset_merge.rows.spelling import spell, spell_sorted
from dataset_merge.rows.values import NUMBERS

COMPARISONS: dict[str, Callable[[Any, Any], bool]] = {
    'gt': operator.gt,
    'gte': operator.ge,
    'lt': operator.lt,
    'lte': operator.le,
}
ORDERINGS = ('gt', 'gte', 'lt', 'lte')
UNLIKE: Final = object()
"""The verdict on two values of kinds that do not compare."""

_DOUBLE = struct.Struct('>d')
_INVERTED = bytes(reversed(range(256)))
_AFTER_VALUES = b'\xff\0'
_LAST = b'\xff\1'
_KINDS = {bool: 'true/false', int: 'number', float: 'number', datetime: 'date', list: 'list', dict: 'object'}
_KINDS |= {str: 'text', Placeholder: 'text'}


class Rank:
    """The classes of value, in the order in which they sort whether the sort is ascending or descending."""

    VALUE, TEXT, PLACEHOLDER, BLANK = range(4)


def kind_of(value: Any) -> str | None:
    """The value's kind as a word, such as "number", or None for null."""
    return _KINDS.get(type(value))


def kind_named(kind: type) -> str | None:
    return _KINDS.get(kind)


def identity_of(meaning: Meaning) -> tuple[str | None, Hashable]:
    """A hashable key that is equal for equal meanings, so that a meaning can be looked up in a set."""
    return kind_of(meaning), spell_sorted(meaning) if isinstance(meaning, list | dict) else meaning


def are_alike(one: Any, other: Any, notation: Notation, *, within_percent: float = 0) -> bool:
    """Whether two values say the same at every depth, in whatever format each was saved."""
    kind = type(one) if type(one) is type(other) else None
    if kind is dict or kind is list:
        names = one | other if kind is dict else ()
        for pair in zip(map(one.get, names), map(other.get, names), strict=True) if names else zip_longest(one, other):
            if not are_alike(*pair, notation, within_percent=within_percent):
                return False
        return True
    if kind and one == other:
        return True
    first = sure_meaning_of(one, notation)
    second = sure_meaning_of(other, notation)
    if type(first) in NUMBERS and type(second) in NUMBERS:
        return _is_near(first, second, within_percent) and len({currency_of(one), currency_of(other)} - {''}) <= 1
    if first is not None and second is not None and (isinstance(first, str) or isinstance(second, str)):
        return spell(one).strip() == spell(other).strip()  # a table may not keep the spaces around a cell
    return identity_of(first) == identity_of(second)


def _is_near(was: Any, now: Any, percent: float) -> bool:
    """Whether the number moved by less than `percent`. This is exact, so a move of just that much is not near."""
    if was == now or not percent or inf in (abs(was), abs(now)):
        return bool(was == now)
    before = Fraction(str(was))
    after = Fraction(str(now))
    return abs(after - before) * 100 < Fraction(str(percent)) * abs(before)


def compare(ordering: str, left: list[Meaning], right: list[Meaning]) -> list[Any]:
    """Orders the columns pair by pair. Each verdict is True, False, UNLIKE, or None if either side is blank."""
    holds = COMPARISONS[ordering]
    kinds = {*map(type, left), *map(type, right)}
    if kinds <= NUMBERS or kinds == {datetime}:
        return list(map(holds, left, right))
    return list(map(_verdict, repeat(holds), left, right))


def _verdict(holds: Callable[[Any, Any], bool], one: Any, other: Any) -> Any:
    if one is None or other is None:
        return None
    kind = _KINDS.get(type(one))
    if kind != _KINDS.get(type(other)):
        return None if type(one) is Placeholder or type(other) is Placeholder else UNLIKE
    return UNLIKE if kind in ('list', 'object', None) else holds(one, other)


def rank(meaning: Meaning) -> int:
    if meaning is None:
        return Rank.BLANK
    if type(meaning) is Placeholder:
        return Rank.PLACEHOLDER
    return Rank.TEXT if isinstance(meaning, str | list | dict) else Rank.VALUE


def order_key(meaning: Meaning) -> bytes:
    """Bytes that sort as the meanings of one rank do. No key is a prefix of another.

    Text must have been read for sorting, so that its meaning is its place in the order.
    """
    if isinstance(meaning, bool):
        return b'\1\1' if meaning else b'\1\0'
    if isinstance(meaning, int | float):
        nearest, rest = as_two_doubles(meaning)
        return b'\2' + _sortable(nearest) + (_sortable(rest) if rest else b'\x80')
    if isinstance(meaning, datetime):
        return b'\3' + _sortable(meaning.timestamp())
    if isinstance(meaning, str):
        return b'\4%b\0\0' % meaning.encode('utf-8', 'surrogatepass').replace(b'\0', b'\0\1')
    return b'' if meaning is None else b'\5%b\0' % spell_sorted(meaning).encode()


def sort_keys(meanings: list[Any], *, is_descending: bool, has_values: bool) -> list[bytes]:
    """Bytes that sort as the rows should. A placeholder is a blank where the column has numbers or dates."""
    if meanings and set(map(type, meanings)) <= NUMBERS and 0 <= min(meanings) <= max(meanings) < 2**53:
        return _keys_of_plain_numbers(meanings, is_descending=is_descending)
    blank_from = Rank.PLACEHOLDER if has_values else Rank.BLANK
    direction = _INVERTED if is_descending else None
    return [
        _LAST
        if its_rank >= blank_from
        else (_AFTER_VALUES if its_rank else b'') + order_key(meaning).translate(direction)
        for meaning, its_rank in zip(meanings, map(rank, meanings), strict=True)
    ]


def _keys_of_plain_numbers(numbers: list[Any], *, is_descending: bool) -> list[bytes]:
    """The same bytes as `order_key` gives, made for all at once. None may be negative."""
    zero = order_key(0)
    doubles = struct.pack(f'>{len(numbers)}d', *numbers)
    keys = bytearray(zero * len(numbers))
    for at in range(_DOUBLE.size):
        keys[2 + at :: len(zero)] = doubles[at :: _DOUBLE.size]
    keys[2 :: len(zero)] = keys[2 :: len(zero)].replace(b'\x80', b'\0')  # the sign of -0.0
    return list(
        struct.Struct(f'{len(zero)}s' * len(numbers)).unpack(keys.translate(_INVERTED if is_descending else None))
    )


def as_two_doubles(number: int | float) -> tuple[float, float]:
    """The nearest double and the remainder, which together tell 19-digit IDs apart."""
    if type(number) is float:
        return number + 0.0, 0.0
    if abs(number) > sys.float_info.max:
        return float('inf') if number > 0 else float('-inf'), 0.0
    return float(number), float(number - int(float(number)))


def _sortable(number: float) -> bytes:
    digits = _DOUBLE.pack(abs(number))
    return b'\x81' + digits if number >= 0 else b'\x7f' + digits.translate(_INVERTED)
