"""Numbers as people write them, with a currency and marks between the thousands."""

import re
import unicodedata
from functools import lru_cache

from dataset_merge.errors import BadValueError

_CURRENCY_CODES = frozenset(
    """
    AED AFN ALL AMD AOA ARS AUD AZN BAM BDT BGN BHD BOB BRL BTC BWP BYN CAD CHF CLP CNY COP CRC CZK DKK DOP DZD EGP ETB
    ETH EUR GBP GEL GHS GTQ HKD HNL HRK HUF IDR ILS INR IQD IRR ISK JMD JOD JPY KES KGS KHR KRW KWD KZT LAK LBP LKR MAD
    MDL MKD MMK MNT MOP MUR MXN MYR MZN NAD NGN NIO NOK NPR NTD NZD OMR PAB PEN PHP PKR PLN PYG QAR RMB RON RSD RUB RWF
    SAR SEK SGD THB TND TRY TTD TWD TZS UAH UGX USD UYU UZS VES VND XAF XCD XOF XPF ZAR ZMW
    """.split()  # noqa: SIM905
)
_CURRENCY_WORD = re.compile(r'(?i)kč|zł|kr\.?|ft|lei|rs\.?|rp|руб\.?|грн|円|元|원')  # noqa: RUF001
_COMMA_MARKS_THOUSANDS = ('$', 'US$', '£', '¥', '₹')
_AMOUNT = re.compile(r'(?P<before>\D*?)(?P<digits>[.,]?\d(?:[\d.,\'\u2019\s]*\d)?)(?P<after>\D*)')
_READS_TWO_WAYS = re.compile(r'[1-9]\d{0,2}([.,])\d{3}')
_LENGTH_MAX = 200


class Notation:
    def __init__(self, decimal: str | None, thousands: str | None) -> None:
        self._is_stated = bool(decimal or thousands)
        point = decimal or (',' if thousands == '.' else '.')
        self.decimal = point
        marks = {None: r"[\s'\u2019.,]", ' ': r'\s', "'": r"['\u2019]", '': '(?!)'}.get(thousands, f'[{thousands}]')
        grouped = rf'[1-9]\d{{0,2}}(?P<mark>(?![{point}]){marks})(?:\d{{2,3}}(?P=mark))*\d{{3}}'
        self._layout = re.compile(rf'(?P<whole>\d*|{grouped})(?:[{point}](?P<fraction>\d+))?')

    def read(self, text: str) -> int | float:
        text = text.strip().replace('\u2212', '-')
        amount = _AMOUNT.fullmatch(text) if len(text) <= _LENGTH_MAX else None
        if not amount or not (parts := self._layout.fullmatch(amount['digits'])):
            raise BadValueError('is not a number')
        sign, before, after = _sign_and_currency(amount['before'], amount['after'])
        if not self._is_stated and (unclear := _READS_TWO_WAYS.fullmatch(amount['digits'])):
            is_clear = before in _COMMA_MARKS_THOUSANDS if unclear[1] == ',' else not (before or after)
            if not is_clear:
                raise BadValueError('is ambiguous: set "decimal" or "thousands"')
        whole = (parts['whole'].replace(parts['mark'], '') if parts['mark'] else parts['whole']) or '0'
        return sign * (float(f'{whole}.{parts["fraction"]}') if parts['fraction'] else int(whole))


def currency_of(value: object) -> str:
    """The currency that is written in a number such as "$5", or "" if there is none."""
    amount = _AMOUNT.fullmatch(value) if type(value) is str else None
    return re.sub(r'[\s()+\u2212-]', '', amount['before'] + amount['after']) if amount else ''


@lru_cache(maxsize=256)
def _sign_and_currency(before: str, after: str) -> tuple[int, str, str]:
    """The sign and the currency around the digits. Accountants' brackets mean minus, and other text is refused."""
    is_bracketed = before.startswith('(') and after.endswith(')')
    if is_bracketed:
        before = before[1:]
        after = after[:-1]
    sides = re.sub('[+-]', '', before, count=1).strip(), after.strip()
    for side in sides:
        letters = ''.join(character for character in side if unicodedata.category(character) != 'Sc').strip()
        is_dollar_of_a_country = side.endswith('$') and letters.isalpha() and letters.isupper()
        if letters and not (is_dollar_of_a_country or letters in _CURRENCY_CODES or _CURRENCY_WORD.fullmatch(letters)):
            raise BadValueError('is not a number')
    return -1 if is_bracketed or '-' in before else 1, *sides
