"""The functions on dates. They go by UTC, so that the same moment is in the same day however it was written."""

from collections.abc import Callable
from datetime import UTC, datetime, timedelta
from typing import Any

from dataset_merge.expressions.results import without_a_result
from dataset_merge.rows.dates import in_utc, moment_at, parse_moment
from dataset_merge.rows.ordering import UNLIKE
from dataset_merge.rows.values import NUMBERS, is_placeholder, tidy_number


def day_of(moment: datetime) -> str:
    """A whole day is held as its text, so that it is written without a time."""
    return moment.date().isoformat()


PARTS: dict[str, Callable[[datetime], Any]] = {
    'year': lambda moment: moment.year,
    'quarter': lambda moment: (moment.month + 2) // 3,
    'month': lambda moment: moment.month,
    'week': lambda moment: moment.isocalendar().week,
    'day': lambda moment: moment.day,
    'hour': lambda moment: moment.hour,
    'minute': lambda moment: moment.minute,
    'second': lambda moment: moment.second,
    'dow': lambda moment: moment.isoweekday() % 7,
    'isodow': datetime.isoweekday,
    'epoch': lambda moment: tidy_number(moment.timestamp()),
}
DAYS_THAT_BEGIN: dict[str, Callable[[datetime], str]] = {
    'year': lambda moment: day_of(moment.replace(month=1, day=1)),
    'quarter': lambda moment: day_of(moment.replace(month=moment.month - (moment.month - 1) % 3, day=1)),
    'month': lambda moment: day_of(moment.replace(day=1)),
    'week': lambda moment: day_of(moment - timedelta(moment.weekday())),
    'day': day_of,
}
BEGINNINGS: dict[str, Callable[[datetime], Any]] = {
    **DAYS_THAT_BEGIN,
    'hour': lambda moment: moment.replace(minute=0, second=0, microsecond=0),
    'minute': lambda moment: moment.replace(second=0, microsecond=0),
    'second': lambda moment: moment.replace(microsecond=0),
}


def on_a_date(function: Callable[[datetime], Any], meaning: Any) -> Any:
    if type(meaning) is not datetime:
        return without_a_result(meaning)
    try:
        return function(meaning.astimezone(UTC))
    except (OverflowError, ValueError):  # such as the week before the year 1
        return None


def as_precise_as(result: Any, operand: Any) -> Any:
    """A whole day that is moved by whole days is a whole day."""
    return day_of(result) if type(result) is datetime and type(operand) is str and ':' not in operand else result


def from_seconds(meaning: Any) -> Any:
    if type(meaning) not in NUMBERS:
        return without_a_result(meaning)
    return moment_at(meaning) or UNLIKE


def date_in_format(value: Any, layout: str) -> Any:
    if moment := parse_moment(value, layout):
        return in_utc(moment)
    return None if is_placeholder(value) else UNLIKE
