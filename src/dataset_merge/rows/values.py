"""What a value means: blank, a placeholder, a number, a date, true or false, or other text. Every step asks here."""

import re
from collections.abc import Callable
from contextlib import suppress
from datetime import datetime
from functools import lru_cache
from itertools import compress, count, repeat
from operator import itemgetter
from typing import Any, Literal, NamedTuple, NoReturn

from dataset_merge.errors import BadValueError, Code, RunError
from dataset_merge.rows.dates import is_ambiguous_date, unambiguous_moment
from dataset_merge.rows.numbers import Notation, currency_of
from dataset_merge.rows.paths import MISSING
from dataset_merge.rows.spelling import plain_number

DecimalMark = Literal['.', ',']
NUMBERS = frozenset({int, float})

_PLACEHOLDER_LENGTH_MAX = 24
_NUMBER_OR_DATE_LENGTH_MAX = 80
# This must match no real name or code, such as "NA", "Nan", "Nil" or "$$".
_PLACEHOLDER = re.compile(
    r'[(\[<]?(?:[-\u2013\u2014\u2026.?_/*\s]+|NaN|nan|nil|(?i:n ?[./] ?a|none|null|undefined|unknown|missing|tb[acd]'
    r'|x{3,}|no (?:data|e-?mail|phone|website|name)|not (?:available|applicable|provided|found|specified|listed|set)'
    r'|object object))\.?[)\]>]?|#(?:N/A|VALUE!|REF!|DIV/0!|NAME\?|NUM!|NULL!|ERROR!)|=""|[+(]*(?:0[-.()\s]*){7,}'
)
_SPOILT_ID = re.compile(r'\d(?:[.,]\d{1,14})?E\+[12]\d|\d(?:\.\d{1,16})?e\+(?:1[6-9]|20)')  # by Excel, or by Python
SPOILT_FROM = 1e15
_SPOILT_BELOW = 1e21  # JSON spells these in full, so such a float came from a workbook
_MAY_START_NO_KEY = frozenset('([{<-\u2013\u2014\u2026.?_/*#=+0nNuUtToOmMxX')
_TRUTH = {'true': True, 'True': True, 'TRUE': True, 'false': False, 'False': False, 'FALSE': False}
_has_digit = re.compile(r'[0-9]').search
_is_a_code = re.compile(r'\D*?(?<![.,])0\d|\+(?:\d ?){8,}\Z').match  # such as "007", or a phone number
_has_a_unit = re.compile(r'\W{0,2}\d[\d.,]* ?(?:%|[kKMB]\+?|\+)').fullmatch
_are_whole = re.compile(r'(?:[1-9][0-9]{0,30}+\n|0\n)*+').fullmatch
_DIGITS_AS_ONES = bytes.maketrans(b'023456789', b'1' * 9)
_COMMA_AS_POINT = bytes.maketrans(b',', b'.')
_ZERO = ord('0')
_ALL_BUT = {mark: bytes(set(range(256)) - set(f'0123456789{mark}'.encode())) for mark in '.,'}
_start = itemgetter(slice(1))
_NOTATIONS = {mark: Notation(mark, None) for mark in '.,'}
_BOTH_MARKS = 'both'
_AMBIGUOUS_DATE = 'ambiguous date'
_UNIT = 'unit'


class Placeholder(str):
    """Text that stands for nothing. It is blank wherever a number or a date is wanted."""

    __slots__ = ()


Meaning = bool | int | float | datetime | str | list[Any] | dict[str, Any] | None
"""What a value means. A blank is None."""


def is_blank(value: Any) -> bool:
    """Whether the value is missing, null or white space, or holds only blanks. 0 and false are not blank."""
    kind = type(value)
    if kind is str:
        return not value or value.isspace()
    if kind is list or kind is dict:
        return all(map(is_blank, value.values() if kind is dict else value))
    return value is None or value is MISSING


def with_blanks_missing(values: list[Any]) -> list[Any]:
    kinds = set(map(type, values))
    if kinds <= NUMBERS or (kinds == {str} and not any(map(str.isspace, values)) and all(values)):
        return values
    return [MISSING if is_blank(value) else value for value in values]


def is_placeholder(value: Any) -> bool:
    """Whether the value is a placeholder or a blank, or a list or object that holds nothing else."""
    kind = type(value)
    if kind is str:
        if not (bare := value.strip()):
            return True
        may_be = len(bare) <= _PLACEHOLDER_LENGTH_MAX and bare[0] in _MAY_START_NO_KEY
        return may_be and _PLACEHOLDER.fullmatch(bare) is not None
    if kind is list or kind is dict:
        holders = [value]
        for holder in holders:  # level by level, as a value near the top mostly settles it
            for part in holder.values() if type(holder) is dict else holder:
                if type(part) is list or type(part) is dict:
                    holders.append(part)
                elif not is_placeholder(part):
                    return False
        return True
    return is_blank(value)


def is_spoilt_id(value: Any) -> bool:
    """Whether this is a long ID that a spreadsheet has rounded to 15 digits, which makes many IDs the same."""
    if type(value) is float:
        return SPOILT_FROM <= abs(value) < _SPOILT_BELOW and (abs(value) > 2**53 or value % 10 == 0)
    return type(value) is str and _SPOILT_ID.fullmatch(value) is not None


def is_no_key(value: Any) -> bool:
    return is_placeholder(value) or is_spoilt_id(value)


def without_a_key(values: list[Any], spelt: list[str]) -> list[int]:
    """The indexes of the values that cannot be a key. The first character rules out most, and often a whole batch."""
    if not values:
        return []
    lowest = min(spelt)[:1]
    highest = max(spelt)[:1]
    if lowest == highest and lowest.isalpha() and lowest not in _MAY_START_NO_KEY:
        return []
    starts = {lowest, *map(_start, spelt)}
    doubtful = {start for start in starts if start in _MAY_START_NO_KEY or not start.strip()}
    if any(map(str.isdigit, starts)) and (
        'E+' in (joined := ''.join(spelt)) or 'e+' in joined or (spelt is not values and float in map(type, values))
    ):
        doubtful = starts
    candidates = compress(count(), map(doubtful.__contains__, map(_start, spelt))) if doubtful else ()
    return [index for index in candidates if is_no_key(values[index])]


def meaning_of(value: Any, decimal_mark: DecimalMark) -> Meaning:
    """What one value means by itself, without the checks that `Meanings` makes across a column."""
    return value if type(value) in NUMBERS else _meaning(value, decimal_mark, id)


def _meaning(value: Any, mark: DecimalMark, note_clue: Callable[[str], object]) -> Meaning:
    if type(value) is not str:
        return None if is_blank(value) else value
    if len(value) > _NUMBER_OR_DATE_LENGTH_MAX:
        return _read_text(value, mark).meaning if len(value.strip()) <= _PLACEHOLDER_LENGTH_MAX else value
    if not _has_digit(value):
        return _without_a_number(value)
    if '@' in value or '://' in value:
        return value
    text = value.encode(errors='replace')
    if (layout := _layout(text.translate(_DIGITS_AS_ONES), mark)) and text[layout.digits.start] != _ZERO:
        note_clue(layout.clue)
        return layout.sign * layout.kind(text[layout.digits].translate(_COMMA_AS_POINT, layout.leaving_out))
    meaning, clue = _read_text(value, mark)
    note_clue(clue)
    return meaning


def truth_of(value: Any) -> bool | None:
    return _TRUTH.get(value.strip()) if type(value) is str else None


def tidy_number(number: float) -> int | float:
    """Turns a whole float into an int, so that a calculation gives 2 and not 2.0."""
    return int(number) if number.is_integer() and abs(number) < 2**53 else number


class Meanings:
    """Reads one column's values. If strict, as for ordering or calculating, it refuses what can be read two ways."""

    def __init__(
        self, name: str, decimal_mark: DecimalMark, warn: Callable[[str], None] | None = None, *, is_strict: bool = True
    ) -> None:
        self._name = name
        self._mark = decimal_mark
        self._warn = warn
        self._is_strict = is_strict
        self._clues = set[str]()
        self._currencies = set[str]()
        self.kinds: set[type] = set()
        """The types of the meanings that have been read so far."""

    def read(self, values: list[Any]) -> list[Meaning]:
        kinds = set(map(type, values))
        if not kinds <= {int, float, bool, type(None)}:
            values = (kinds == {str} and _whole_numbers(values)) or list(
                map(_meaning, values, repeat(self._mark), repeat(self._clues.add))
            )
            kinds = set(map(type, values))
        self.kinds |= kinds
        if self._is_strict:
            self._check()
        return values

    def warn_of_currencies(self, values: list[Any]) -> None:
        """Warns if the numbers that are being added up have more than one currency."""
        signs = {value.strip('0123456789.,+- ') for value in values if type(value) is str}
        self._currencies.update(currency_of(f'{sign}1') for sign in signs if not is_placeholder(sign))
        if self._warn and len(self._currencies - {''}) > 1:
            self._warn(f'"{self._name}" holds several currencies, which are not converted. Group by the currency.')

    def read_given(self, value: Any) -> Meaning:
        """The meaning of a value that the user compares the column with. Their "N/A" is text, not a placeholder."""
        meaning = _meaning(value, self._mark, self._clues.add)
        return str(meaning) if type(meaning) is Placeholder else meaning

    def _check(self) -> None:
        other = ',' if self._mark == '.' else '.'
        if self._warn and _UNIT in self._clues:
            self._warn(
                f'"{self._name}" holds or is compared with values such as 1.2K or 9%. They are text, which is ordered '
                'by the alphabet. Turn them into numbers first, with "replace" or "extract" in a pipeline.'
            )
            self._warn = None
        if _AMBIGUOUS_DATE in self._clues:
            self._refuse(
                'dates in which the day or the month may come first. State their "format", such as "%d/%m/%Y", in a '
                '"parse_date" operation of a pipeline'
            )
        if datetime in self.kinds and self.kinds & NUMBERS:
            self._refuse('both dates and numbers. Make them one kind, with "parse_date" or "null_if" in a pipeline')
        if self._clues >= {_BOTH_MARKS, other}:
            self._refuse(
                f'numbers with "{other}" as their decimal mark, and others such as 1{other}200 that can be read two '
                f'ways. Set "decimalMark" to "{other}", or use "parse_number" in a pipeline'
            )

    def _refuse(self, problem: str) -> NoReturn:
        raise RunError(Code.DATA_ERROR, f'"{self._name}" holds {problem}.')


def _whole_numbers(texts: list[str]) -> list[Any] | None:
    """The texts as integers, or None unless every one is a plain whole number."""
    with suppress(ValueError):  # one of them holds a line break
        return list(map(int, texts)) if _are_whole('\n'.join(texts) + '\n') else None
    return None


class _Layout(NamedTuple):
    digits: slice
    leaving_out: bytes
    kind: Callable[[bytes], int | float]
    sign: int
    clue: str


@lru_cache(maxsize=4096)
def _layout(shape: bytes, mark: str) -> _Layout | None:
    """How to read the numbers of one shape, which is their text with each digit as 1. A column has few shapes."""
    digits = re.search(rb'(?<![.,])1(?:[^eE]*1)?', shape)
    reading = (
        _read_number(shape.decode().strip(), mark) if digits and digits[0].count(b'1') == shape.count(b'1') else None
    )
    if not (digits and reading) or not isinstance(reading.meaning, int | float):
        return None
    point = reading.clue if reading.clue in _ALL_BUT else mark
    return _Layout(
        slice(*digits.span()), _ALL_BUT[point], type(reading.meaning), -1 if reading.meaning < 0 else 1, reading.clue
    )


class _Reading(NamedTuple):
    meaning: Meaning
    clue: str = ''
    """What the text shows about its column: a decimal mark, or a doubt about how to read it."""


@lru_cache(maxsize=8192)
def _read_text(text: str, mark: str) -> _Reading:
    if _has_digit(bare := text.strip()):
        if number := _read_number(bare, mark):
            return number
        if moment := unambiguous_moment(bare):
            return _Reading(moment)
        if is_ambiguous_date(bare):
            return _Reading(text, _AMBIGUOUS_DATE)
        if _has_a_unit(bare):
            return _Reading(text, _UNIT)
    return _Reading(_without_a_number(text))


def _without_a_number(text: str) -> Meaning:
    if not (bare := text.strip()):
        return None
    return Placeholder(text) if is_placeholder(bare) else _TRUTH.get(bare, text)


def _read_number(text: str, mark: str) -> _Reading | None:
    if _is_a_code(text):
        return None
    readings: dict[str, int | float] = {}
    for each, notation in _NOTATIONS.items():
        with suppress(BadValueError):
            readings[each] = notation.read(text)
    if len(readings) == 1:
        [(only, number)] = readings.items()
        return _Reading(number, only)
    if readings:
        return _Reading(readings[mark], _BOTH_MARKS if readings['.'] != readings[','] else '')
    with_exponent = plain_number(text)
    return None if with_exponent is None or with_exponent - with_exponent else _Reading(with_exponent)
