"""The one table of functions, which expressions and operations share. None is SQL's NULL.

A calculation gives MISSING for values of a kind that it cannot work on, so that the run can count them.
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
from dataset_merge.rows.paths import MISSING
from dataset_merge.rows.patterns import Pattern
from dataset_merge.rows.spelling import plain_number, spell
from dataset_merge.rows.values import NUMBERS, Placeholder, is_blank, is_placeholder, tidy_number, truth_of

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


def as_json(value: Any) -> Any:
    if type(value) is datetime:
        return iso_text(value)
    return None if value is MISSING or type(value) is relativedelta else value


def truth(value: Any) -> bool | None:
    if value is None or type(value) is bool:
        return value
    return value != 0 if type(value) in NUMBERS else truth_of(value)


def both(one: Any, other: Any) -> bool | None:
    one = truth(one)
    other = truth(other)
    return False if one is False or other is False else one and other


def either(*values: Any) -> bool | None:
    truths = list(map(truth, values))
    if True in truths:
        return True
    return None if None in truths else False


def negated(value: Any) -> bool | None:
    known = truth(value)
    return None if known is None else not known


def chosen(*parts: Any) -> Any:
    """Evaluates CASE or IF. `parts` are tests and their results in turn, and then the default."""
    return next((result for test, result in zip(parts[::2], parts[1::2], strict=False) if truth(test)), parts[-1])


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


def length(value: Any) -> int | None:
    """Gives the length of a text, or the number of a list's elements."""
    measured = value if type(value) is list else _text(value)
    return None if measured is None else len(measured)


def substring(value: Any, *bounds: Any) -> str | None:
    """`bounds` are the start and an optional length. The start counts from 1, or from the end if it is negative."""
    text = _text(value)
    numbers = [plain_number(spell(as_json(bound))) for bound in bounds]
    start, *count = (number for number in [*numbers, 0] if type(number) is int)
    if text is None or len(count) < len(bounds):
        return None
    first = start - 1 if start >= 0 else len(text) + start
    return text[max(0, first) : max(0, first + count[0]) if len(bounds) > 1 else None]


def is_like(value: Any, pattern: Any, *, ignoring_case: bool) -> bool | None:
    text = _text(value)
    layout = _text(pattern)
    if text is None or layout is None or is_blank(value):
        return None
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
    return None if any(value is None or type(value) is Placeholder for value in values) else MISSING


def _date_in_format(value: Any, layout: str) -> Any:
    """Any value but such a date is replaced, so that it is not read in another way."""
    if moment := parse_moment(value, layout):
        return in_utc(moment)
    return None if is_placeholder(value) else 'not in the format'


def _of_each_row(function: Callable[..., Any]) -> Function:
    return Function(lambda *columns: list(map(function, *columns)))


def _test(function: Callable[..., Any]) -> Function:
    return _of_each_row(function)._replace(is_a_test=True)


def _calculation(function: Callable[..., Any]) -> Function:
    return _of_each_row(function)._replace(takes_meanings=True)


FUNCTIONS: dict[str, Function] = {
    'and': _test(both),
    'between': _test(both),
    'all': _test(lambda *verdicts: all(verdicts)),
    'or': _test(either),
    'not': _test(negated),
    'is_blank': _test(is_blank),
    'equals_a_blank': _test(is_blank),  # within IN or CASE, where it does not allow for an absent column
    'is_true': _test(lambda value: truth(value) is True),
    'is_false': _test(lambda value: truth(value) is False),
    'is_a_date': _test(lambda value: type(value) is datetime),
    'like': _test(partial(is_like, ignoring_case=False)),
    'ilike': _test(partial(is_like, ignoring_case=True)),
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
    'date_in_format': _of_each_row(_date_in_format),
    'length': _of_each_row(length),
    'substr': _of_each_row(substring),
    'concat': on_text(operator.add),
    'lower': on_text(str.lower),
    'upper': on_text(str.upper),
    'trim': on_text(str.strip),
    'replace': on_text(replaced),
}
