"""Operations that turn a value into a typed or standard one, and reject what they cannot."""

import math
import re
import unicodedata
from decimal import Decimal
from functools import cached_property
from typing import Any, Literal, Self

from pydantic import Field, model_validator

from dataset_merge.operations.cleaning.operation import BadValueError, Check, cell_example, text_of
from dataset_merge.operations.contacts import Region, international_phone
from dataset_merge.operations.dates import DateFormat, has_time, parse_moment
from dataset_merge.operations.urls import is_route, is_tracking, url_key
from dataset_merge.rows import codec
from dataset_merge.rows.spelling import plain_number, spell

_INT64 = range(-(2**63), 2**63)
_TRUTH = {'true': True, 'yes': True, '1': True, 'false': False, 'no': False, '0': False}
_LEADING_ZERO = re.compile(r'\s*[+-]?0\d')
_CURRENCY_WORD = re.compile(r'[A-Z]{3}|(?i:kč|zł|kr\.?|ft|lei|rs\.?|rp|руб\.?|грн|円|元|원)')  # noqa: RUF001
_AMOUNT = re.compile(r'(?P<before>\D*?)(?P<digits>[.,]?\d(?:[\d.,\'\u2019\s]*\d)?)(?P<after>\D*)')
_AMOUNT_LENGTH_MAX = 200


class Cast(Check):
    """Changes a value's type, and rejects it when anything would be lost, such as a fraction or a leading zero."""

    type: Literal['cast']
    to: Literal['string', 'int64', 'float64', 'bool'] = Field(description='The type.')
    EXAMPLE = cell_example(['42', 7.0, '1.5', '007'], [42, 7], to='int64')

    def check(self, value: Any) -> Any:
        if self.to == 'string':
            return spell(value)
        if self.to == 'bool':
            if (truth := _TRUTH.get(spell(value).strip().lower())) is None:
                raise BadValueError('is not true or false')
            return truth
        exact = self._exact(value)
        if self.to == 'float64':
            if Decimal(repr(float(exact))) != exact:
                raise BadValueError('has more digits than a float64 holds')
            return float(exact)
        if not _INT64.start <= exact < _INT64.stop or exact != exact.to_integral_value():
            raise BadValueError('is not a whole number that fits an int64')
        return int(exact)

    @staticmethod
    def _exact(value: Any) -> Decimal:
        text = str(int(value)) if type(value) is bool else spell(value)
        number = plain_number(text)
        if number is None or (type(number) is float and not math.isfinite(number)):
            raise BadValueError('is not a plain number')
        if _LEADING_ZERO.match(text):
            raise BadValueError('would lose a leading zero')
        try:
            return Decimal(text.strip())
        except ArithmeticError:
            raise BadValueError('is not a plain number') from None


class ParseNumber(Check):
    """Reads a number as people write it, with a currency sign and thousands marks."""

    type: Literal['parse_number']
    decimal: Literal['.', ','] | None = Field(
        None, description='The decimal mark. If neither mark is given it is `.`, and `1,234` is rejected as ambiguous.'
    )
    thousands: Literal['.', ',', ' ', "'", ''] | None = Field(
        None, description='The mark between thousands, or `""` for none. If not given, any but the decimal mark.'
    )
    EXAMPLE = cell_example(['1.299,50 €', '-12', '1.2.3'], [1299.5, -12], decimal=',', thousands='.')

    @cached_property
    def mark(self) -> str:
        return self.decimal or (',' if self.thousands == '.' else '.')

    @cached_property
    def layout(self) -> re.Pattern[str]:
        any_mark = r"[\s'\u2019.,]"
        between = {None: any_mark, ' ': r'\s', "'": r"['\u2019]", '': '(?!)'}.get(self.thousands, f'[{self.thousands}]')
        grouped = rf'[1-9]\d{{0,2}}(?P<mark>(?![{self.mark}]){between})(?:\d{{2,3}}(?P=mark))*\d{{3}}'
        return re.compile(rf'(?P<whole>\d*|{grouped})(?:[{self.mark}](?P<fraction>\d+))?')

    @model_validator(mode='after')
    def _marks_differ(self) -> Self:
        if self.thousands == self.mark:
            raise ValueError('should have different marks in "decimal" and "thousands"')
        return self

    def check(self, value: Any) -> Any:
        if type(value) in (int, float):
            return value
        text = text_of(value).strip().replace('\u2212', '-')
        amount = _AMOUNT.fullmatch(text) if len(text) <= _AMOUNT_LENGTH_MAX else None
        if not amount or not (parts := self.layout.fullmatch(amount['digits'])):
            raise BadValueError('is not a number')
        sign, whole = _sign(amount['before'], amount['after']), re.sub(r'\D', '', parts['whole']) or '0'
        if not (self.decimal or self.thousands or parts['fraction']) and parts['whole'].count(',') == 1:
            raise BadValueError('is ambiguous: set "decimal" or "thousands"')
        return sign * (float(f'{whole}.{parts["fraction"]}') if parts['fraction'] else int(whole))


def _sign(before: str, after: str) -> int:
    """What stands around the digits may be a sign, accountants' brackets and a currency, and nothing else."""
    is_bracketed = before.startswith('(') and after.endswith(')')
    if is_bracketed:
        before, after = before[1:], after[:-1]
    for side in (re.sub('[+-]', '', before, count=1).strip(), after.strip()):
        letters = ''.join(character for character in side if unicodedata.category(character) != 'Sc').strip()
        is_dollar_of_a_country = side.endswith('$') and letters.isalpha() and letters.isupper()
        if letters and not is_dollar_of_a_country and not _CURRENCY_WORD.fullmatch(letters):
            raise BadValueError('is not a number')
    return -1 if is_bracketed or '-' in before else 1


class ParseDate(Check):
    """Reads a date in the one format that you state, and writes it in ISO 8601."""

    type: Literal['parse_date']
    format: DateFormat = Field(description='As for `strptime`, or `iso8601`, `unix` or `unix_ms`. It is never guessed.')
    EXAMPLE = cell_example(['01/02/2026', '2026-02-01'], ['2026-02-01'], format='%d/%m/%Y')

    def check(self, value: Any) -> str:
        if (moment := parse_moment(value, self.format)) is None:
            raise BadValueError('is not a date in the given format')
        if not has_time(value, self.format):
            return moment.date().isoformat()
        return moment.isoformat().replace('+00:00', 'Z')


class JsonParse(Check):
    """Turns JSON text into its value."""

    type: Literal['json_parse']
    EXAMPLE = cell_example(['{"a": [1]}', '{a'], [{'a': [1]}])

    def check(self, value: Any) -> Any:
        try:
            return codec.loads(value.encode(errors='backslashreplace')) if type(value) is str else value
        except ValueError:
            raise BadValueError('is not JSON') from None


class NormalizeUrl(Check):
    """Writes a web link in its standard form, with a scheme, and without tracking parameters or an anchor."""

    type: Literal['normalize_url']
    EXAMPLE = cell_example(['Shop.Example/a b?utm_source=x&id=7#top', 'call us'], ['https://shop.example/a%20b?id=7'])

    def check(self, value: Any) -> str:
        text = text_of(value).strip()
        link = standard_link(text if re.match(r'(?i)https?://', text) else f'https://{text.removeprefix("//")}')
        rest, _, fragment = link.partition('#')
        page, _, query = rest.partition('?')
        query = '&'.join(part for part in query.split('&') if part and not is_tracking(part))
        return page + (f'?{query}' if query else '') + (f'#{fragment}' if is_route(fragment) else '')


def standard_link(text: str) -> str:
    """By the WHATWG URL standard, for a host with a dot in it."""
    import ada_url  # noqa: PLC0415

    try:
        if url_key(text):
            return str(ada_url.normalize_url(text))
    except ValueError:
        pass
    raise BadValueError('is not a web link')


class NormalizePhone(Check):
    """Writes a phone number in the international form E.164."""

    type: Literal['normalize_phone']
    region: Region | None = Field(None, description='The country of numbers that have no country code, such as `US`.')
    EXAMPLE = cell_example(['(212) 555-0123', '555'], ['+12125550123'], region='US')

    def check(self, value: Any) -> str:
        if (number := international_phone(spell(value), self.region)) is None:
            raise BadValueError('is not a phone number')
        return number
