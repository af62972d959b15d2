"""Numbers as people write them, with a currency and marks between the thousands."""

import re
import unicodedata
from decimal import Decimal
from functools import lru_cache
from typing import NamedTuple

from dataset_merge.rows.values import tidy_number

_CURRENCY_CODES = frozenset(
    """
    AED AFN ALL AMD AOA ARS AUD AZN BAM BDT BGN BHD BOB BRL BTC BWP BYN CAD CHF CLP CNY COP CRC CZK DKK DOP DZD EGP ETB
    ETH EUR GBP GEL GHS GTQ HKD HNL HRK HUF IDR ILS INR IQD IRR ISK JMD JOD JPY KES KGS KHR KRW KWD KZT LAK LBP LKR MAD
    MDL MKD MMK MNT MOP MUR MXN MYR MZN NAD NGN NIO NOK NPR NTD NZD OMR PAB PEN PHP PKR PLN PYG QAR RMB RON RSD RUB RWF
    SAR SEK SGD THB TND TRY TTD TWD TZS UAH UGX USD UYU UZS VES VND XAF XCD XOF XPF ZAR ZMW
    """.split()  # noqa: SIM905
)
_CURRENCY_WORD = re.compile(r'(?i)kč|zł|kr\.?|ft|lei|rs\.?|rp|руб\.?|грн|円|元|원')  # noqa: RUF001
_CODE_OF_A_SIGN = {
    '€': 'EUR', '£': 'GBP', '₹': 'INR', '₩': 'KRW', '원': 'KRW', '₽': 'RUB', '円': 'JPY', 'KČ': 'CZK', 'ZŁ': 'PLN',
    'US$': 'USD', 'R$': 'BRL', 'C$': 'CAD', 'CA$': 'CAD', 'A$': 'AUD', 'AU$': 'AUD',
}  # fmt: skip
"""Only the signs that one currency has to itself. A bare "$" or "¥" may be any of several."""
_AMOUNT = re.compile(r'(?P<before>\D*?)(?P<digits>(?:(?<![^\W\d])[.,])?\d(?:[\d.,\'\u2019\s]*\d)?)(?P<after>\D*)')
_has_a_word = re.compile(r'[a-z]{4}').search  # no currency or unit is so long
_UNIT = re.compile(r'\s?([kKMB%])(?![A-Za-zč])')
_NO_CENTS = re.compile(r'([.,])[-\u2013]{1,2}')  # as in "499,- Kč"
_POWERS = {'k': 3, 'K': 3, 'M': 6, 'B': 9}
_LENGTH_MAX = 200


class Written(NamedTuple):
    """A number's text, taken apart. Only its digits may be read in two ways."""

    digits: str
    sign: int
    currency: str
    unit: str
    """Such as "K" or "%"."""
    has_an_inner_sign: bool
    """Whether a dash follows the digits, or its brackets follow the currency."""


class NumberFormat:
    def __init__(self, decimal: str | None, thousands: str | None) -> None:
        point = decimal or (',' if thousands == '.' else '.')
        self.decimal = point
        marks = {None: r"[\s'\u2019.,]", ' ': r'\s', "'": r"['\u2019]", '': '(?!)'}.get(thousands, f'[{thousands}]')
        grouped = rf'[1-9]\d{{0,2}}(?P<mark>(?![{point}]){marks})(?:\d{{2,3}}(?P=mark))*\d{{3}}'
        self._layout = re.compile(rf'(?P<whole>\d*|{grouped})(?:[{point}](?P<fraction>\d+))?')

    def read(self, written: Written) -> int | float | None:
        """Gives None if the digits are not in this format."""
        parts = self._layout.fullmatch(written.digits)
        if not parts:
            return None
        whole = (parts['whole'].replace(parts['mark'], '') if parts['mark'] else parts['whole']) or '0'
        if power := _POWERS.get(written.unit):
            return written.sign * tidy_number(float(Decimal(f'{whole}.{parts["fraction"] or 0}e{power}')))
        return written.sign * (float(f'{whole}.{parts["fraction"]}') if parts['fraction'] else int(whole))


_FORMATS = {mark: NumberFormat(mark, None) for mark in '.,'}


def amounts_by_mark(written: Written) -> dict[str, int | float]:
    """What the number is with each decimal mark under which it can be read."""
    amounts = {mark: layout.read(written) for mark, layout in _FORMATS.items()}
    return {mark: amount for mark, amount in amounts.items() if amount is not None}


def taken_apart(text: str) -> Written | None:
    """Gives None if anything but a sign, a currency or a unit stands beside the digits."""
    if len(text) > _LENGTH_MAX or _has_a_word(text):
        return None
    if not (amount := _AMOUNT.fullmatch(text.strip().replace('\u2212', '-'))):
        return None
    no_cents = _NO_CENTS.match(amount['after'])
    if not (around := _around(amount['before'], amount['after'][no_cents.end() if no_cents else 0 :])):
        return None
    written = around._replace(digits=amount['digits'])
    if no_cents:
        return written._replace(digits=f'{written.digits}{no_cents[1]}0', has_an_inner_sign=True)
    is_bare = written.digits.isdecimal() and not written.currency
    return None if is_bare and written.unit == 'B' else written  # "2B" may be a seat


def signs_around(text: str) -> str:
    """All that is written beside a number but its plus or minus. Memories hold keys that are made with this."""
    amount = _AMOUNT.fullmatch(text)
    return re.sub(r'[\s()+\u2212-]', '', amount['before'] + amount['after']) if amount else ''


@lru_cache(maxsize=1024)
def _around(before: str, after: str) -> Written | None:
    """Reads what stands before and after the digits. Accountants' brackets mean minus."""
    unit = _UNIT.match(after)
    after = after[unit.end() :] if unit else after
    is_bracketed = '(' in before and after.endswith(')')
    ends_with_a_minus = after.rstrip().endswith('-') or after.startswith('- ')
    has_an_inner_sign = ends_with_a_minus or (is_bracketed and not before.startswith('('))
    if is_bracketed:
        before = before.replace('(', '', 1)
        after = after[:-1]
    elif ends_with_a_minus and '-' not in before:
        after = after.replace('-', '', 1)
    sides = [re.sub('[+-]', '', before, count=1).strip(), after.strip()]
    if not all(map(_is_a_currency_or_nothing, sides)):
        return None
    currency = max(sides, key=lambda side: (side in _CURRENCY_CODES, len(side))).upper().removesuffix('.')
    if letters := ''.join(filter(str.isalpha, currency)):
        currency = letters if letters in _CURRENCY_CODES else currency
    sign = -1 if is_bracketed or ends_with_a_minus or '-' in before else 1
    return Written('', sign, _CODE_OF_A_SIGN.get(currency, currency), unit[1] if unit else '', has_an_inner_sign)


def _is_a_currency_or_nothing(side: str) -> bool:
    letters = ''.join(character for character in side if unicodedata.category(character) != 'Sc').strip()
    is_dollar_of_a_country = side.endswith('$') and letters.isalpha() and letters.isupper()
    return bool(
        not letters or is_dollar_of_a_country or letters in _CURRENCY_CODES or _CURRENCY_WORD.fullmatch(letters)
    )
