"""The functions on numbers. They take what the values mean."""

import math
import operator
import re
from collections.abc import Callable
from datetime import datetime, timedelta
from decimal import ROUND_HALF_UP, Context, Decimal
from typing import Any

from dateutil.relativedelta import relativedelta

from dataset_merge.expressions.results import without_a_result
from dataset_merge.rows.meanings import likely_meaning_of
from dataset_merge.rows.ordering import Rank, order_key, rank
from dataset_merge.rows.values import NUMBERS, tidy_number

_DIGITS = Context(prec=700)
_INTEGER_MAX = 10**308
_SECS_IN_A_DAY = 86_400
_PLACES_MAX = 20
_AMOUNT_IN_TEXT = re.compile(
    r'(?:(?<!\S)(?P<minus>[-\u2212])[^\w\s]?)?(?P<amount>(?:(?<![\w.,])\.)?'
    r'(?:[0-9]{1,3}(?:[ \u00a0\u202f\'\u2019][0-9]{3}(?![0-9]))++|[0-9]++)(?:[.,][0-9]++)*+(?:[kKMB](?!\w))?)'
)


def calculate(operation: Callable[[Any, Any], Any], one: Any, other: Any) -> Any:
    try:
        if type(one) is type(other) is int:
            return _bounded(operation(one, other))
        kinds = {type(one), type(other)}
        if kinds <= NUMBERS:  # in decimal, so that 0.1 + 0.2 is 0.3
            return _bounded(float(operation(Decimal(repr(one)), Decimal(repr(other)))))
        if kinds == {datetime, relativedelta} and operation in (operator.add, operator.sub):
            return operation(one, _without_a_calendar(other))
        if kinds == {datetime} and operation is operator.sub:
            return tidy_number((one - other).total_seconds() / _SECS_IN_A_DAY)
    except (ArithmeticError, ValueError, TypeError):  # such as a division by zero
        return None
    return without_a_result(one, other)


def remainder(one: Any, other: Any) -> Any:
    """Gives the remainder with the sign of the dividend, as in SQL."""
    result = calculate(_DIGITS.remainder, one, other)
    return int(result) if type(result) is Decimal else result


def on_a_number(function: Callable[[Any], Any]) -> Callable[[Any], Any]:
    return lambda value: function(value) if type(value) in NUMBERS else without_a_result(value)


def rounded(value: Any, places: Any = 0) -> Any:
    if type(value) not in NUMBERS or type(places) is not int:
        return without_a_result(value, places)
    if type(value) is float and 0 <= places < _PLACES_MAX and 'e' not in (text := repr(value)) and text[-1] != '5':
        return _bounded(round(value, places))  # this is no tie, so Decimal is not needed to round half up
    try:
        exact = Decimal(repr(value)).quantize(Decimal(f'1e{-places}'), ROUND_HALF_UP, _DIGITS)
    except ArithmeticError:
        return None
    return int(exact) if type(value) is int else _bounded(float(exact))


def as_a_number(meaning: Any) -> Any:
    return int(meaning) if type(meaning) is bool else meaning if type(meaning) in NUMBERS else without_a_result(meaning)


def first_amount(value: Any) -> Any:
    """Cuts a text down to its first amount, which is then read as any other number of its column is."""
    if type(value) is not str or type(likely_meaning_of(value)) in NUMBERS:
        return value
    found = _AMOUNT_IN_TEXT.search(value)
    return ('-' if found['minus'] else '') + found['amount'] if found else None


def extreme(choose: Callable[..., Any], *pairs: tuple[Any, Any]) -> Any:
    """Takes each argument's meaning with its value. As `min` and `max` do, it skips blanks and prefers numbers."""
    numbers = [meaning for meaning, _ in pairs if type(meaning) in NUMBERS]
    if len(numbers) == len(pairs):
        return choose(numbers)
    first_rank = min(rank(meaning) for meaning, _ in pairs)
    if first_rank > Rank.TEXT:
        return None
    meaning, value = choose(
        (pair for pair in pairs if rank(pair[0]) == first_rank), key=lambda pair: order_key(pair[0])
    )
    return meaning if type(meaning) in NUMBERS else value


def _without_a_calendar(span: Any) -> Any:
    """Days and shorter units need none, and are then added several times as quickly."""
    if type(span) is not relativedelta or span.years or span.months:
        return span
    return timedelta(span.days, (span.hours * 60 + span.minutes) * 60 + span.seconds, span.microseconds)


def _bounded(number: Any) -> Any:
    if type(number) is float:
        return tidy_number(number) if math.isfinite(number) else None
    return number if abs(number) < _INTEGER_MAX else None
