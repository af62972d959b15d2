"""The one table of functions, which expressions and operations share. None is SQL's NULL.

A function gives UNLIKE for values of a kind that it cannot work on, so that the run can count them.
"""

import math
import operator
import re
from collections.abc import Callable
from datetime import datetime
from decimal import ROUND_HALF_UP, Context, Decimal
from functools import lru_cache, partial
from typing import Any, NamedTuple

from dateutil.relativedelta import relativedelta

from dataset_merge.rows.dates import in_utc, iso_text, parse_moment
from dataset_merge.rows.meanings import Placeholder, likely_meaning_of, truth_of
from dataset_merge.rows.ordering import UNLIKE
from dataset_merge.rows.paths import MISSING
from dataset_merge.rows.patterns import Pattern
from dataset_merge.rows.spelling import plain_number, spell
from dataset_merge.rows.values import NUMBERS, is_blank, is_placeholder, tidy_number

_DIGITS = Context(prec=700)
_INTEGER_MAX = 10**308
_TEXT_LENGTH_MAX = 10**7
_SECS_IN_A_DAY = 86_400
_PLACES_MAX = 20
_WILDCARD_OR_CHARACTER = re.compile(r'\\(.)|(.)', re.DOTALL)


class Function(NamedTuple):
    call: Callable[..., list[Any]]
    """Takes a column for each argument, and gives a column."""
    takes_meanings: bool = False
    """Whether it works on what the values mean as numbers and dates, and not on the values as they are."""
    is_a_test: bool = False
    may_meet_unlike_values: bool = False


def as_json(value: Any) -> Any:
    if type(value) is datetime:
        return iso_text(value)
    return None if value is MISSING or type(value) is relativedelta else value


def truth(value: Any) -> Any:
    """What a value says as a condition. Any number but 0 is true, as in SQL."""
    if (known := truth_of(value)) is not None:
        return known
    meaning = likely_meaning_of(value)
    if meaning is None or type(meaning) is Placeholder:
        return None
    return meaning != 0 if type(meaning) in NUMBERS else UNLIKE


def chosen(*parts: Any) -> Any:
    """Evaluates CASE or IF. `parts` are tests and their results in turn, and then the default."""
    return next((result for test, result in zip(parts[::2], parts[1::2], strict=False) if test), parts[-1])


def first_filled(*values: Any) -> Any:
    """Gives the first value that is not blank, or else the last one, as in coalesce(name, '')."""
    for value in values:
        if not is_blank(value):
            return value
    return values[-1]


def calculate(operation: Callable[[Any, Any], Any], one: Any, other: Any) -> Any:
    try:
        if type(one) is type(other) is int:
            return _bounded(operation(one, other))
        kinds = {type(one), type(other)}
        if kinds <= NUMBERS:  # in decimal, so that 0.1 + 0.2 is 0.3
            return _bounded(float(operation(Decimal(repr(one)), Decimal(repr(other)))))
        if kinds == {datetime, relativedelta} and operation in (operator.add, operator.sub):
            return operation(one, other)
        if kinds == {datetime} and operation is operator.sub:
            return tidy_number((one - other).total_seconds() / _SECS_IN_A_DAY)
    except (ArithmeticError, ValueError, TypeError):  # such as a division by zero
        return None
    return _without_a_result(one, other)


def remainder(one: Any, other: Any) -> Any:
    """Gives the remainder with the sign of the dividend, as in SQL."""
    result = calculate(_DIGITS.remainder, one, other)
    return int(result) if type(result) is Decimal else result


def on_a_number(function: Callable[[Any], Any]) -> Callable[[Any], Any]:
    return lambda value: function(value) if type(value) in NUMBERS else _without_a_result(value)


def rounded(value: Any, places: Any = 0) -> Any:
    if type(value) not in NUMBERS or type(places) is not int:
        return _without_a_result(value, places)
    if type(value) is float and 0 <= places < _PLACES_MAX and 'e' not in (text := repr(value)) and text[-1] != '5':
        return _bounded(round(value, places))  # this is no tie, so Decimal is not needed to round half up
    try:
        exact = Decimal(repr(value)).quantize(Decimal(f'1e{-places}'), ROUND_HALF_UP, _DIGITS)
    except ArithmeticError:
        return None
    return int(exact) if type(value) is int else _bounded(float(exact))


def on_text(function: Callable[..., Any]) -> Function:
    """Makes a function that spells other values first, and gives null if any argument is null."""

    def of_values(*values: Any) -> Any:
        texts = list(map(_text, values))
        return None if None in texts else function(*texts)

    def of_columns(*columns: list[Any]) -> list[Any]:
        are_texts = all(set(map(type, values)) <= {str} for values in columns)
        return list(map(function if are_texts else of_values, *columns))

    return Function(of_columns)


def replaced(text: str, old: str, new: str) -> str | None:
    if old and len(text) + text.count(old) * (len(new) - len(old)) > _TEXT_LENGTH_MAX:
        return None
    return text.replace(old, new) if old else text


def length(value: Any) -> int:
    """Gives the length of a text, or the number of a list's elements. A null is as long as an empty cell."""
    return len(value if type(value) is list else _text(value) or '')


def _text_to_join(value: Any) -> str:
    return '' if is_blank(value) else spell(as_json(value))


def _joined(*values: Any) -> str:
    return ''.join([_text(value) or '' for value in values])


def substring(value: Any, *bounds: Any) -> str | None:
    """`bounds` are the start and an optional length. The start counts from 1, or from the end if it is negative."""
    text = _text(value)
    numbers = [plain_number(spell(as_json(bound))) for bound in bounds]
    start, *count = (number for number in [*numbers, 0] if type(number) is int)
    if text is None or len(count) < len(bounds):
        return None
    first = start - 1 if start >= 0 else len(text) + start
    return text[max(0, first) : max(0, first + count[0]) if len(bounds) > 1 else None]


def is_like(value: Any, pattern: Any, *, ignoring_case: bool) -> Any:
    text = _text(value)
    layout = _text(pattern)
    if text is None or layout is None or is_blank(value):
        return None
    if type(value) in (list, dict):
        return UNLIKE
    return _matcher(layout.lower())(text.lower()) if ignoring_case else _matcher(layout)(text)


@lru_cache(maxsize=256)
def _matcher(layout: str) -> Callable[[str], bool]:
    inside = layout[1:-1]
    if len(layout) > 1 and layout[0] == layout[-1] == '%' and not set(inside) & set('%_\\'):
        return lambda text: inside in text  # the usual pattern, and many times faster than a regular expression
    parts = (
        {'%': '.*', '_': '.'}.get(match[2]) or f'\\x{{{ord(match[1] or match[2]):x}}}'
        for match in _WILDCARD_OR_CHARACTER.finditer(layout)
    )
    try:
        return Pattern(f'(?s)^{"".join(parts)}$').is_in
    except ValueError:  # the pattern is too long to compile
        return lambda _: False


def _text(value: Any) -> str | None:
    plain = as_json(value)
    return None if plain is None else spell(plain)


def _bounded(number: Any) -> Any:
    if type(number) is float:
        return tidy_number(number) if math.isfinite(number) else None
    return number if abs(number) < _INTEGER_MAX else None


def _without_a_result(*values: Any) -> Any:
    return None if any(value is None or type(value) is Placeholder for value in values) else UNLIKE


def _date_in_format(value: Any, layout: str) -> Any:
    if moment := parse_moment(value, layout):
        return in_utc(moment)
    return None if is_placeholder(value) else UNLIKE


def _all_hold(*verdicts: list[bool]) -> list[bool]:
    return verdicts[0] if len(verdicts) == 1 else list(map(all, zip(*verdicts, strict=True)))


def _of_each_row(function: Callable[..., Any]) -> Function:
    return Function(lambda *columns: list(map(function, *columns)))


def _test(function: Callable[..., Any]) -> Function:
    return _of_each_row(function)._replace(is_a_test=True)


def _calculation(function: Callable[..., Any]) -> Function:
    return _of_each_row(function)._replace(takes_meanings=True, may_meet_unlike_values=True)


FUNCTIONS: dict[str, Function] = {
    'and': _test(operator.and_),
    'or': _test(lambda *verdicts: any(verdicts)),
    'all': Function(_all_hold, is_a_test=True),
    'not': _test(operator.not_),
    'truth': _test(truth)._replace(may_meet_unlike_values=True),
    'is_blank': _test(is_blank),
    'is_null': _test(lambda value: value is None or value is MISSING),
    'is_true': _test(lambda value: truth(value) is True),
    'is_false': _test(lambda value: truth(value) is False),
    'like': _test(partial(is_like, ignoring_case=False))._replace(may_meet_unlike_values=True),
    'ilike': _test(partial(is_like, ignoring_case=True))._replace(may_meet_unlike_values=True),
    'add': _calculation(partial(calculate, operator.add)),
    'subtract': _calculation(partial(calculate, operator.sub)),
    'multiply': _calculation(partial(calculate, operator.mul)),
    'divide': _calculation(partial(calculate, operator.truediv)),
    'remainder': _calculation(remainder),
    'negate': _calculation(on_a_number(operator.neg)),
    'abs': _calculation(on_a_number(abs)),
    'round': _calculation(rounded),
    'case': _of_each_row(chosen),
    'coalesce': _of_each_row(first_filled),
    'date_in_format': _of_each_row(_date_in_format)._replace(may_meet_unlike_values=True),
    'length': _of_each_row(length),
    'substr': _of_each_row(substring),
    'text_to_join': _of_each_row(_text_to_join),
    'concat': _of_each_row(_joined),
    'lower': on_text(str.lower),
    'upper': on_text(str.upper),
    'trim': on_text(str.strip),
    'replace': on_text(replaced),
}
