"""Operations that turn a value into a typed or standard one, and reject what they cannot."""

import math
import re
import sys
from collections.abc import Iterable
from decimal import Decimal
from functools import cached_property
from itertools import repeat
from typing import Any, Literal, Self

from pydantic import Field, model_validator

from dataset_merge.contract.step import Step
from dataset_merge.contract.work import Work
from dataset_merge.errors import BadValueError
from dataset_merge.rows import codec
from dataset_merge.rows.contacts import Region, international_phone
from dataset_merge.rows.dates import DateFormat, has_time, iso_text, parse_moment
from dataset_merge.rows.meanings import Meaning, Sought, currency_of, truth_of
from dataset_merge.rows.numbers import NumberFormat, taken_apart
from dataset_merge.rows.paths import MISSING
from dataset_merge.rows.spelling import plain_number, spell
from dataset_merge.rows.urls import read_link
from dataset_merge.rows.values import NUMBERS, DecimalMark, is_placeholder
from dataset_merge.steps.operation import Check, cell_example, text_of

_INT64 = range(-(2**63), 2**63)
_LEADING_ZERO = re.compile(r'\s*[+-]?0\d')


class Parse(Check):
    def check_blank(self, value: Any) -> Any:
        return value if value is MISSING else None


class Cast(Parse):
    """Changes a value's type, and rejects it when anything would be lost, such as a fraction or a leading zero."""

    type: Literal['cast']
    to: Literal['string', 'int64', 'float64', 'bool'] = Field(description='The type.')
    EXAMPLE = cell_example(['42', 7.0, '1.5', '007'], [42, 7], to='int64')

    def is_blank(self, value: Any) -> bool:
        return is_placeholder(value) if self.reads_meanings else super().is_blank(value)

    @property
    def reads_meanings(self) -> bool:
        return self.to in ('int64', 'float64')

    def readings(self, name: str, values: list[Any], work: Work) -> Iterable[Any]:
        return work.readers.of(name, Sought.NUMBERS).read(values) if self.reads_meanings else repeat(None)

    def check(self, value: Any, reading: Any) -> Any:
        if self.to == 'string':
            return spell(value)
        if self.to == 'bool':
            if (truth := truth_of(value)) is None:
                raise BadValueError('is not true or false')
            return truth
        if type(reading) in NUMBERS and len(text := str(value)) <= sys.float_info.dig and text == str(reading):
            if self.to == 'float64':  # it is spelt as it is read, and is short, so that nothing can be lost
                return float(reading)
            if type(reading) is int:
                return reading
        exact = self._exact(value, reading)
        if self.to == 'float64':
            if Decimal(repr(float(exact))) != exact:
                raise BadValueError('has more digits than a float64 holds')
            return float(exact)
        if not _INT64.start <= exact < _INT64.stop or exact != exact.to_integral_value():
            raise BadValueError('is not a whole number that fits an int64')
        return int(exact)

    @staticmethod
    def _exact(value: Any, meaning: Meaning) -> Decimal:
        """A plain number is taken from its text, which may have more digits than its meaning as a float."""
        text = str(int(meaning)) if type(meaning) is bool else spell(value)
        if type(meaning) in NUMBERS and plain_number(text) != meaning:
            if currency_of(value) or '%' in text:
                raise BadValueError('would lose its currency or its percent sign')
            if type(meaning) is float and sum(map(str.isdigit, text)) > sys.float_info.dig:
                raise BadValueError('has more digits than a float64 holds')
            text = spell(meaning)
        number = plain_number(text)
        if number is None or (type(number) is float and not math.isfinite(number)):
            raise BadValueError('is not a plain number')
        if _LEADING_ZERO.match(text):
            raise BadValueError('would lose a leading zero')
        try:
            return Decimal(text.strip())
        except ArithmeticError:
            raise BadValueError('is not a plain number') from None


class ParseNumber(Parse):
    """Reads a number as people write it, with a currency sign, thousands marks, or K, M or %."""

    type: Literal['parse_number']
    decimal: Literal['.', ','] | None = Field(
        None,
        description='The decimal mark. With neither mark, the column is read as in every other step.',
    )
    thousands: Literal['.', ',', ' ', "'", ''] | None = Field(
        None, description='The mark between thousands, or `""` for none. If not given, any but the decimal mark.'
    )
    EXAMPLE = cell_example(['1.299,50 €', '-12', '1.2.3'], [1299.5, -12], decimal=',', thousands='.')

    @cached_property
    def stated_format(self) -> NumberFormat | None:
        return None if self.decimal is None and self.thousands is None else NumberFormat(self.decimal, self.thousands)

    @property
    def reads_meanings(self) -> bool:
        return not self.stated_format

    def readings(self, name: str, values: list[Any], work: Work) -> Iterable[Any]:
        if not (layout := self.stated_format):
            return work.readers.of(name, Sought.NUMBERS | Sought.CODES).read(values)
        written = (taken_apart(value) if type(value) is str else None for value in values)
        return (each and layout.read(each) for each in written)

    def is_blank(self, value: Any) -> bool:
        return is_placeholder(value)

    @model_validator(mode='after')
    def _marks_differ(self) -> Self:
        if self.thousands == NumberFormat(self.decimal, self.thousands).decimal:
            raise ValueError('should have different marks in "decimal" and "thousands"')
        return self

    def check(self, value: Any, reading: Any) -> Any:
        if type(value) in NUMBERS:
            return value
        if type(reading) not in NUMBERS:
            raise BadValueError('is not a number')
        return reading


class ParseDate(Parse):
    """Reads a date in the one format that you state, and writes it in ISO 8601."""

    type: Literal['parse_date']
    format: DateFormat = Field(description='As for `strptime`, or `iso8601`, `unix` or `unix_ms`. It is never guessed.')
    EXAMPLE = cell_example(['01/02/2026', '2026-02-01'], ['2026-02-01'], format='%d/%m/%Y')

    def is_blank(self, value: Any) -> bool:
        return is_placeholder(value)

    def check(self, value: Any, reading: Any) -> str:
        if (moment := parse_moment(value, self.format)) is None:
            raise BadValueError('is not a date in the given format')
        if not has_time(value, self.format):
            return moment.date().isoformat()
        return iso_text(moment)


class JsonParse(Parse):
    """Turns JSON text into its value."""

    type: Literal['json_parse']
    EXAMPLE = cell_example(['{"a": [1]}', '{a'], [{'a': [1]}])

    def check(self, value: Any, reading: Any) -> Any:
        try:
            return codec.loads(value.encode(errors='backslashreplace')) if type(value) is str else value
        except ValueError:
            raise BadValueError('is not JSON') from None


class NormalizeUrl(Parse):
    """Writes a web link in its standard form, with a scheme, and without tracking parameters or a plain anchor."""

    type: Literal['normalize_url']
    EXAMPLE = cell_example(['Shop.Example/a b?utm_source=x&id=7#top', 'call us'], ['https://shop.example/a%20b?id=7'])

    def check(self, value: Any, reading: Any) -> str:
        if (link := read_link(text_of(value))) is None:
            raise BadValueError('is not a web link')
        query = '?' + '&'.join(link.parameters) if any(link.parameters) else ''
        return f'{link.scheme}://{link.host}{link.path}{query}{link.route}'


class NormalizePhone(Parse):
    """Writes a phone number in the international form E.164, with any extension after it as `;ext=4`."""

    type: Literal['normalize_phone']
    region: Region | None = Field(
        None, description='The country of numbers that have no country code, such as `US`. If not given, `phoneRegion`.'
    )
    EXAMPLE = cell_example(['(212) 555-0123', '555'], ['+12125550123'], region='US')

    def as_step(self, decimal_mark: DecimalMark, phone_region: str | None) -> Step:
        return self.model_copy(update={'region': self.region or phone_region})

    def check(self, value: Any, reading: Any) -> str:
        if (number := international_phone(spell(value), self.region)) is None:
            raise BadValueError('is not a phone number')
        return number
