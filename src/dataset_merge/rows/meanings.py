"""What one value means: nothing, a number, a date, true or false, or other text. Every step asks here.

A text also gives a clue: what it shows about how its column is written, or what it needs to be told.
"""

import re
import unicodedata
from collections.abc import Callable
from dataclasses import dataclass
from datetime import datetime
from enum import Flag, auto
from functools import cache, lru_cache
from math import isfinite
from typing import Any, NamedTuple

from dataset_merge.rows.collation import quantity_key, text_key, text_keys
from dataset_merge.rows.dates import UnknownZoneError, may_start_with_its_year, moments_by_order, unambiguous_moment
from dataset_merge.rows.numbers import Written, amounts_by_mark, taken_apart
from dataset_merge.rows.spelling import plain_number
from dataset_merge.rows.values import DateOrder, DecimalMark, is_blank, is_placeholder

_NUMBER_OR_DATE_LENGTH_MAX = 80
BOOLEANS = {'true': True, 'True': True, 'TRUE': True, 'false': False, 'False': False, 'FALSE': False}
_TRUTHS = {'true': True, 'yes': True, '1': True, 'false': False, 'no': False, '0': False}
_has_digit = re.compile(r'[0-9]').search
_is_prose = re.compile(r'(?=\D*?[a-z]{4})[^\d\s]\D{12}\D*+(?:\d{1,3}+(?!\d)\D*+)*+').fullmatch
"""It has a word, no amount near its start, and no year."""
_may_be_a_date = re.compile(r'\d|.*\d{4}', re.DOTALL).match
_has_a_leading_zero = re.compile(r'\D*?(?<![.,])0\d').match
_OCTET = r'(?:25[0-5]|2[0-4]\d|1\d\d|[1-9]?\d)'
_is_a_phone_or_an_ip_address = re.compile(rf'\+(?:\d ?){{8,}}|{_OCTET}(?:\.{_OCTET}){{3}}').fullmatch
_QUANTITY = re.compile(
    r'(?P<before>\D{0,12}?)(?P<minus>^-)?'
    r'(?P<digits>(?:[0-9]{1,3}(?:[\s\'\u2019][0-9]{3}\b)++|[0-9]++)(?:[.,][0-9]++)*+)'
    r'(?P<unit>[kKMB](?!\w))?(?P<after>.*)',
    re.DOTALL,
)
"""Text that is led by an amount, such as "$950/mo"."""
_DIGITS_AS_ONES = bytes.maketrans(b'023456789', b'1' * 9)
_COMMA_AS_POINT = bytes.maketrans(b',', b'.')
_ZERO = ord('0')
_ALL_BUT = {mark: bytes(set(range(256)) - set(f'0123456789{mark}'.encode())) for mark in '.,'}
_POINTS_OF_AN_IP_ADDRESS = 3

# What a text can need to be told. Each is an example of such a text, for messages.
A_POINT = '1.200'
A_COMMA = '1,200'
AN_ORDER = '03/04/2026'
A_ZONE = '10:00 IST'


class Placeholder(str):
    """Text that stands for nothing. It is blank wherever a number or a date is wanted."""

    __slots__ = ()


Meaning = bool | int | float | datetime | str | list[Any] | dict[str, Any] | None
"""What a value means. A blank is None."""


class Notation(NamedTuple):
    """How a column writes its numbers and dates, as far as that is known."""

    decimal_mark: DecimalMark | None = None
    date_order: DateOrder | None = None


class Sought(Flag):
    """What a step looks for in a column. Only a doubt about that can stop the run."""

    NUMBERS = auto()
    DATES = auto()
    CODES = auto()
    """Digits with a leading zero are a number too."""
    TEXT_ORDER = auto()
    """Other text means its key for sorting."""
    ONE_KIND = auto()
    """The column must not mix dates with numbers."""

    VALUES = NUMBERS | DATES
    TO_CALCULATE = VALUES | ONE_KIND
    TO_RANK = TO_CALCULATE | CODES
    TO_SORT = TO_RANK | TEXT_ORDER


@dataclass(frozen=True, eq=False)
class Clue:
    shows: str = ''
    """A decimal mark or an order of dates, if the text can be read with only that."""
    needs: str = ''
    currency: str = ''
    is_within_text: bool = False


_clue = cache(Clue)  # there are few, and each is hashed once for every value
_NO_CLUE = _clue()


@dataclass(frozen=True, eq=False)
class Style:
    """How to read a column's texts. Where the notation is not known, it is taken to be a point and the day first."""

    mark: str
    order: str
    mark_within_text: str
    """This is never learnt from the column, as a key for sorting must be the same before and after that."""
    has_a_stated_order: bool
    seeks_numbers: bool
    seeks_dates: bool
    seeks_codes: bool
    orders_text: bool


@cache
def style_of(stated: Notation, settled: Notation, sought: Sought) -> Style:
    return Style(
        mark=settled.decimal_mark or '.',
        order=settled.date_order or 'day-first',
        mark_within_text=stated.decimal_mark or '.',
        has_a_stated_order=bool(stated.date_order),
        seeks_numbers=Sought.NUMBERS in sought,
        seeks_dates=Sought.DATES in sought,
        seeks_codes=Sought.CODES in sought,
        orders_text=Sought.TEXT_ORDER in sought,
    )


_ANY_STYLE = style_of(Notation(), Notation(), Sought.VALUES)


def may_mean_more(text: str) -> bool:
    """Whether the text may be a number or a date, or be led by an amount."""
    is_long = len(text) > _NUMBER_OR_DATE_LENGTH_MAX and len(text.strip()) > _NUMBER_OR_DATE_LENGTH_MAX
    return not (is_long or '@' in text or '://' in text or not _has_digit(text) or _is_prose(text))


def read_plain_texts(texts: list[str], style: Style) -> list[Meaning]:
    """For texts that cannot mean more."""
    meanings = text_keys(texts, style.mark_within_text) if style.orders_text else texts
    return [
        _as_text(text, style) if is_placeholder(text) or text.strip() in BOOLEANS else meaning
        for text, meaning in zip(texts, meanings, strict=True)
    ]


def read_value(value: Any, style: Style, note: Callable[[Clue], object]) -> Meaning:
    if type(value) is not str:
        return None if is_blank(value) else value
    if not may_mean_more(value):
        return _as_text(value, style)
    if style.seeks_numbers:
        text = value.encode(errors='replace')
        layout = _layout(text.translate(_DIGITS_AS_ONES), style.mark)
        if layout and text[layout.digits.start] != _ZERO:
            note(layout.clue)
            return layout.sign * layout.kind(text[layout.digits].translate(_COMMA_AS_POINT, layout.leaving_out))
    meaning, clue = read_text(value, style)
    note(clue)
    return meaning


def likely_meaning_of(value: Any) -> Meaning:
    """For telling what kind of value it is. Never order or calculate with it, as it may be a guess."""
    return read_value(value, _ANY_STYLE, id)


def sure_meaning_of(value: Any, notation: Notation) -> Meaning:
    """What a value means by itself. One that could mean two things stays text."""
    if type(value) is not str:
        return None if is_blank(value) else value
    clues = [_NO_CLUE]
    meaning = read_value(value, style_of(notation, notation, Sought.VALUES), clues.append)
    needs = clues[-1].needs
    is_unsure = (needs == A_POINT and not notation.decimal_mark) or (needs == AN_ORDER and not notation.date_order)
    return value if is_unsure else meaning


def currency_of(value: Any) -> str:
    """The currency of a value that is a number, as its code if its sign leaves no doubt. Otherwise it is empty."""
    return _currency_of_a_shape(value.encode(errors='replace').translate(_DIGITS_AS_ONES)) if type(value) is str else ''


def truth_of(value: Any) -> bool | None:
    """What a value says where true or false is wanted, or None if it says neither."""
    if type(value) is str:
        return _TRUTHS.get(value.strip().lower())
    return bool(value) if type(value) in (bool, int, float) and value in (0, 1) else None


def is_led_by_an_amount(text: str) -> bool:
    return _QUANTITY.match(text) is not None


class _Reading(NamedTuple):
    meaning: Meaning
    clue: Clue = _NO_CLUE


@lru_cache(maxsize=8192)
def read_text(text: str, style: Style) -> _Reading:
    bare = text.strip()
    if style.seeks_numbers and not is_placeholder(bare) and (number := _read_number(bare, style)):
        return number
    if style.seeks_dates and (date := _read_date(bare, style)):
        return date
    if style.orders_text and not is_placeholder(bare) and (quantity := _read_quantity(bare, style)):
        return quantity
    return _Reading(_as_text(text, style))


def _as_text(text: str, style: Style) -> Meaning:
    bare = text.strip()
    if not bare:
        return None
    if bare in BOOLEANS:
        return BOOLEANS[bare]
    meaning = text_key(text, style.mark_within_text) if style.orders_text else text
    return Placeholder(meaning) if is_placeholder(bare) else meaning


def _read_number(text: str, style: Style) -> _Reading | None:
    if _is_a_phone_or_an_ip_address(text) or (_has_a_leading_zero(text) and not style.seeks_codes):
        return None
    if written := taken_apart(text):
        return _read_written(written, style.mark)
    with_exponent = plain_number(text)
    return None if with_exponent is None or not isfinite(with_exponent) else _Reading(with_exponent)


def _read_written(written: Written, mark: str, *, is_within_text: bool = False) -> _Reading | None:
    amounts = amounts_by_mark(written)
    if not amounts:
        return None
    if len(amounts) == 1:
        [(only, amount)] = amounts.items()
        return _Reading(amount, _clue(only, '', written.currency, is_within_text))
    needs = ''
    if amounts['.'] != amounts[',']:
        needs = A_COMMA if ',' in written.digits else A_POINT
    return _Reading(amounts[mark], _clue('', needs, written.currency, is_within_text))


def _read_date(text: str, style: Style) -> _Reading | None:
    if not _may_be_a_date(text):
        return None
    try:
        if moment := unambiguous_moment(text):
            return _Reading(moment)
        moments = moments_by_order(text, may_be_short=style.has_a_stated_order)
    except UnknownZoneError:
        return _Reading(text, _clue('', A_ZONE))
    if not moments:
        return None
    moment = moments.get(style.order) or next(iter(moments.values()))
    if len(set(moments.values())) > 1 or (may_start_with_its_year(text) and not style.has_a_stated_order):
        return _Reading(moment, _clue('', AN_ORDER))
    return _Reading(moment, _clue(next(iter(moments))) if len(moments) == 1 else _NO_CLUE)


def _read_quantity(text: str, style: Style) -> _Reading | None:
    parts = _QUANTITY.fullmatch(text)
    if not parts or _is_a_phone_or_an_ip_address(text):
        return None
    before, minus, digits, unit, after = parts.groups('')
    has_a_currency = any(unicodedata.category(character) == 'Sc' for character in before)
    if digits.isdecimal() and not has_a_currency and (before or unit == 'B'):  # such as "Seat 12K"
        after = unit + after
        unit = ''
    if digits.isdecimal() and not (minus or unit):  # it sorts as any other text does
        return None
    written = Written(digits, -1 if minus else 1, '', unit, has_an_inner_sign=False)
    reading = _read_written(written, style.mark, is_within_text=True)
    if not reading or not isinstance(reading.meaning, int | float):
        return None
    return _Reading(quantity_key(before, reading.meaning) + text_key(after, style.mark_within_text), reading.clue)


class _Layout(NamedTuple):
    digits: slice
    leaving_out: bytes
    kind: Callable[[bytes], int | float]
    sign: int
    clue: Clue


@lru_cache(maxsize=4096)
def _layout(shape: bytes, mark: str) -> _Layout | None:
    """How to read the numbers of one shape, which is their text with each digit as 1. A column has few shapes."""
    text = shape.decode().strip()
    written = taken_apart(text)
    if not written or written.unit not in ('', '%') or not written.digits.startswith('1'):
        return None
    digits = re.search(rb'1(?:.*1)?', shape, re.DOTALL)
    reading = _read_written(written, mark)
    if not (digits and reading) or _is_a_phone_or_an_ip_address(text) or text.count('.') == _POINTS_OF_AN_IP_ADDRESS:
        return None
    if any(character.isdecimal() and character != '1' for character in text):  # digits of another script
        return None
    point = reading.clue.shows or mark
    kind = int if type(reading.meaning) is int else float
    return _Layout(slice(*digits.span()), _ALL_BUT[point], kind, written.sign, reading.clue)


@lru_cache(maxsize=4096)
def _currency_of_a_shape(shape: bytes) -> str:
    written = taken_apart(shape.decode())
    return written.currency if written and amounts_by_mark(written) else ''
