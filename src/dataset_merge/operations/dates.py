"""Dates in a format that the user states."""

from datetime import UTC, datetime
from typing import Annotated, Any

from pydantic import AfterValidator

from dataset_merge.rows.spelling import plain_number, spell

ISO = 'iso8601'
_UNITS_IN_A_SECOND = {'unix': 1, 'unix_ms': 1000}
_TIME_DIRECTIVES = ('%H', '%I', '%c', '%X')
_ISO_DATE_LENGTH = 10


def parse_moment(value: Any, layout: str) -> datetime | None:
    text = spell(value).strip()
    try:
        if layout in _UNITS_IN_A_SECOND:
            number = plain_number(text)
            return None if number is None else datetime.fromtimestamp(number / _UNITS_IN_A_SECOND[layout], UTC)
        return datetime.fromisoformat(text) if layout == ISO else datetime.strptime(text, layout)  # noqa: DTZ007
    except (ValueError, OverflowError, OSError):
        return None


def has_time(value: Any, layout: str) -> bool:
    if layout == ISO:
        return len(spell(value).strip()) > _ISO_DATE_LENGTH
    return layout in _UNITS_IN_A_SECOND or any(directive in layout for directive in _TIME_DIRECTIVES)


def in_utc(moment: datetime) -> datetime:
    return moment if moment.tzinfo else moment.replace(tzinfo=UTC)


def _check_format(layout: str) -> str:
    """A format must give back the year that it was given. Without one, strptime would make it 1900."""
    if layout != ISO and layout not in _UNITS_IN_A_SECOND:
        try:
            known = datetime(2026, 3, 14, 15, 9, 26, tzinfo=UTC)
            works = datetime.strptime(known.strftime(layout), layout).year == known.year  # noqa: DTZ007
        except Exception:  # noqa: BLE001 - strptime also lets out re.error
            works = False
        if not works:
            raise ValueError(
                'should be a date format with a year, such as "%d/%m/%Y", or "iso8601", "unix" or "unix_ms"'
            )
    return layout


DateFormat = Annotated[str, AfterValidator(_check_format)]
