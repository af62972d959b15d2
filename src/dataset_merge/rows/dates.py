"""Parses dates: in a format that the user states, or in each way that their text allows."""

import re
from datetime import UTC, datetime
from functools import lru_cache
from typing import TYPE_CHECKING, Annotated, Any

from pydantic import AfterValidator

from dataset_merge.rows.spelling import plain_number, spell

if TYPE_CHECKING:
    from dateutil.relativedelta import relativedelta

ISO = 'iso8601'
_YEAR_FIRST = re.compile(r'^(\d{4})[-/](\d\d?)[-/](\d\d?)(?!\d)')
_YEAR_LAST = re.compile(
    r'(\d\d?)[-/.] ?(\d\d?)[-/.] ?([12]\d{3}|\d\d)(?:(?:,? +|T)(\d\d?(?::\d\d.*?|\.\d\d))(?: Uhr)?)?'
)
_may_be_a_version = re.compile(r'(?:\d[-.] ?\d\d?|\d\d[-.] ?\d)[-.] ?\d\d').fullmatch
_DAY_MONTH_YEAR = re.compile(r'(?i)(\d\d?)[- /]?([a-z]{3,9})[- /]?(\d\d|\d{4})((?:,? .*)?)')
_FIRST_SHORT_YEAR_OF_THE_1900S = 69  # as for strptime
_DAYS_MAX = 31
_MONTHS = 12
_AGE = re.compile(r'[+-]?\s*(\d{1,9})\s*(second|minute|hour|day|week|month|year)s?(\s+ago)?', re.IGNORECASE)
_UNITS_IN_A_SECOND = {'unix': 1, 'unix_ms': 1000}
_TIME_DIRECTIVES = ('%H', '%I', '%c', '%X')
_ISO_DATE_LENGTH = 10
_DATE_LENGTH_MAX = 200
_HAS_MONTH_AND_YEAR = re.compile(r'(?i)(?=.*\b\d{4}\b).*\b(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)')
_YEAR_FIRST_WITH_TIME = re.compile(r'\d{4}[-/]\d\d?[-/]\d\d?,? +\d\d?:\d\d')
_ZONE_HOURS = {
    'EST': -5, 'EDT': -4, 'CST': -6, 'CDT': -5, 'MST': -7, 'MDT': -6, 'PST': -8, 'PDT': -7, 'AKST': -9, 'AKDT': -8,
    'HST': -10, 'WET': 0, 'WEST': 1, 'CET': 1, 'CEST': 2, 'EET': 2, 'EEST': 3, 'MSK': 3, 'SAST': 2, 'HKT': 8, 'SGT': 8,
    'JST': 9, 'KST': 9, 'AWST': 8, 'AEST': 10, 'AEDT': 11, 'NZST': 12, 'NZDT': 13,
}  # fmt: skip
"""The zones of the United States as email has them, and others whose letters stand for only one."""
_HAS_TIME_AND_ZONE = re.compile(r'\d:\d\d (?:[+-]\d{4}|GMT|UTC?|Z|[ECMP][SD]T)\b')
_BEFORE_AN_OFFSET = re.compile(r'(?:GMT|UTC)(?=[+-]\d)')  # as JavaScript writes a date


class UnknownZoneError(Exception):
    """A date has the letters of a zone that can stand for several, such as IST."""


def parse_moment(value: Any, layout: str) -> datetime | None:
    text = spell(value).strip()
    return _parse(text, layout) if len(text) <= _DATE_LENGTH_MAX else None


@lru_cache(maxsize=4096)  # many rows share a day, and strptime is slow
def _parse(text: str, layout: str) -> datetime | None:
    if layout in _UNITS_IN_A_SECOND:
        number = plain_number(text)
        return None if number is None else moment_at(number, _UNITS_IN_A_SECOND[layout])
    try:
        return datetime.fromisoformat(text) if layout == ISO else datetime.strptime(text, layout)  # noqa: DTZ007
    except (ValueError, OverflowError, OSError):
        return None


def moment_at(since_1970: float, units_in_a_second: int = 1) -> datetime | None:
    try:
        return datetime.fromtimestamp(since_1970 / units_in_a_second, UTC)
    except (ValueError, OverflowError, OSError):
        return None


def unambiguous_moment(text: str) -> datetime | None:
    """Parses a date that starts with its year, or has an English month and a year. Gives None for any other.

    Raises UnknownZoneError.
    """
    if moment := parse_moment(with_iso_date(text), ISO):
        return in_utc(moment)
    if parts := _DAY_MONTH_YEAR.fullmatch(text):
        text = f'{parts[1]} {parts[2]} {_in_full(parts[3])}{parts[4]}'
    starts_with_year = _YEAR_FIRST_WITH_TIME.match(text)
    if len(text) > _DATE_LENGTH_MAX or not (starts_with_year or _HAS_MONTH_AND_YEAR.match(text)):
        return None
    text = _BEFORE_AN_OFFSET.sub('', text)
    try:
        if not starts_with_year and _HAS_TIME_AND_ZONE.search(text):  # email and X: quick, but it ignores "PM"
            from email.utils import parsedate_to_datetime  # noqa: PLC0415

            return in_utc(parsedate_to_datetime(text))
        from dateutil import parser  # noqa: PLC0415

        return parser.parse(text, default=datetime(2000, 1, 1, tzinfo=UTC), tzinfos=_known_zone)
    except (ValueError, OverflowError, IndexError):
        return None


def with_iso_date(text: str) -> str:
    """Respells a date that starts with its year, such as 2026/3/4."""
    return _YEAR_FIRST.sub(lambda date: '{}-{:0>2}-{:0>2}'.format(*date.groups()), text)


def moments_by_order(text: str, *, may_be_short: bool) -> dict[str, datetime]:
    """What a date of numbers that ends with its year is, in each order of day and month in which it can be read.

    Only with `may_be_short` is 1.2.30 a date, and not a version.
    """
    parts = _YEAR_LAST.fullmatch(text)
    if not parts or (_may_be_a_version(text) and not may_be_short):
        return {}
    first, second, year, time = parts.groups('')
    year = _in_full(year)
    time = time if ':' in time else time.replace('.', ':')
    moments = {}
    for order, day, month in (('day-first', first, second), ('month-first', second, first)):
        is_possible = int(month) <= _MONTHS
        if is_possible and (moment := unambiguous_moment(f'{year}-{month:0>2}-{day:0>2} {time}'.rstrip())):
            moments[order] = moment
    return moments


def may_start_with_its_year(text: str) -> bool:
    """Whether a date such as 23/04/26 could also be in 2023."""
    parts = _YEAR_LAST.fullmatch(text)
    return bool(
        parts and len(parts[1]) == len(parts[3]) and int(parts[2]) <= _MONTHS and 0 < int(parts[3]) <= _DAYS_MAX
    )


def time_span(text: str) -> 'relativedelta | None':
    """The length of an age such as "3 days" or "1 hour ago", or None if the text is not an age."""
    if not (parts := _AGE.fullmatch(text.strip())):
        return None
    from dateutil.relativedelta import relativedelta  # noqa: PLC0415 - most runs do not need it

    return relativedelta(**{f'{parts[2].lower()}s': int(parts[1])})  # type: ignore[arg-type]


def iso_text(moment: datetime) -> str:
    return moment.isoformat().replace('+00:00', 'Z')


def _in_full(year: str) -> str:
    if len(year) > 2:
        return year
    return ('19' if int(year) >= _FIRST_SHORT_YEAR_OF_THE_1900S else '20') + year


def _known_zone(name: str | None, offset_secs: int | None) -> int:
    if name and offset_secs is None:
        if name not in _ZONE_HOURS:
            raise UnknownZoneError
        return _ZONE_HOURS[name] * 3600
    return offset_secs or 0


def has_time(value: Any, layout: str) -> bool:
    if layout == ISO:
        return len(spell(value).strip()) > _ISO_DATE_LENGTH
    return layout in _UNITS_IN_A_SECOND or any(directive in layout for directive in _TIME_DIRECTIVES)


def in_utc(moment: datetime) -> datetime:
    return moment if moment.tzinfo else moment.replace(tzinfo=UTC)


def _check_format(layout: str) -> str:
    """Refuses a format that loses the year when a date is written and read back, as strptime would then assume 1900."""
    if layout != ISO and layout not in _UNITS_IN_A_SECOND:
        try:
            known = datetime(2026, 3, 14, 15, 9, 26, tzinfo=UTC)
            works = datetime.strptime(known.strftime(layout), layout).year == known.year  # noqa: DTZ007
        except Exception:  # noqa: BLE001 - strptime can also raise re.error
            works = False
        if not works:
            raise ValueError(
                'should be a date format with a year, such as "%d/%m/%Y", or "iso8601", "unix" or "unix_ms"'
            )
    return layout


DateFormat = Annotated[str, AfterValidator(_check_format)]
