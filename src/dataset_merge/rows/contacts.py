"""Phone numbers and email addresses."""

import re
from typing import Annotated

from pydantic import AfterValidator

from dataset_merge.errors import Code, RunError

_ATOM = r"[\w!#$%&'*+/=?^`{|}~-]++"
_EMAIL = re.compile(rf'{_ATOM}(?:\.{_ATOM})*+@(?![^_]*+_)(?:(?!-)[\w-]{{1,63}}+(?<!-)\.)++[^\W\d][\w-]{{1,62}}+(?<!-)')
_EMAIL_LENGTH_MAX = 254
_DIALLED_ABROAD = re.compile(r'^\s*00(?=[1-9])')
_LOCAL_PHONE = re.compile(
    r'(?:tel:|phone:)?\s*(\(?\d[\d\s().\u2010-\u2015/-]{5,30}?)(?:[\s,;]*(?:ext[.=]?|x|#)\s*(\d{1,6}))?', re.IGNORECASE
)
_DECIMAL = re.compile(r'\d+\.\d+')
_LOCAL_DIGITS = range(7, 16)
_GMAIL = ('gmail.com', 'googlemail.com')


def is_email(text: str) -> bool:
    """Whether the text has the form of an email address. Nothing is looked up."""
    return len(text) <= _EMAIL_LENGTH_MAX and _EMAIL.fullmatch(text) is not None


def email_key(text: str) -> str | None:
    """An address's key, or None. Dots and "+tags" are dropped only for Gmail, as elsewhere they can matter."""
    address = text.strip().casefold().removeprefix('mailto:')
    if not is_email(address):
        return None
    mailbox, _, domain = address.partition('@')
    return f'{mailbox.partition("+")[0].replace(".", "")}@{_GMAIL[0]}' if domain in _GMAIL else address


def international_phone(text: str, region: str | None) -> str | None:
    """The number in E.164, followed by any extension. None if the text cannot be a whole phone number."""
    import phonenumbers  # noqa: PLC0415

    try:
        number = phonenumbers.parse(text, region)
    except phonenumbers.NumberParseException:
        return None
    if phonenumbers.is_possible_number_with_reason(number) != phonenumbers.ValidationResult.IS_POSSIBLE:
        return None
    if not number.national_number:  # a placeholder such as 000-000-0000
        return None
    plain = phonenumbers.format_number(number, phonenumbers.PhoneNumberFormat.E164)
    return f'{plain};ext={number.extension}' if number.extension else plain


class PhoneKeys:
    """Gives the keys of one column's phone numbers.

    With no region, a number without a country code is compared by its digits. It cannot be compared with one that has
    a code, so a column with both kinds is an error.
    """

    def __init__(self, region: str | None) -> None:
        self._region = region
        self._names_a_country = set[bool]()

    def __call__(self, text: str) -> str | None:
        if self._region:
            return international_phone(text, self._region)
        key = international_phone(_DIALLED_ABROAD.sub('+', text), None) if '+' in text or '00' in text else None
        if not key and not _DECIMAL.fullmatch(text) and (local := _LOCAL_PHONE.fullmatch(text.strip())):
            digits = re.sub(r'\D', '', local[1])
            if len(digits) in _LOCAL_DIGITS:
                key = f'{digits};ext={local[2]}' if local[2] else digits
        if key:
            self._names_a_country.add(key.startswith('+'))
        if len(self._names_a_country) > 1:
            raise RunError(
                Code.INVALID_INPUT,
                'Some phone numbers name their country and some do not, so they cannot be compared. Give the region of '
                'the latter in "phoneRegion", such as "US".',
            )
        return key


def _check_region(region: str) -> str:
    import phonenumbers  # noqa: PLC0415

    if region.upper() not in phonenumbers.SUPPORTED_REGIONS:
        raise ValueError('should be a two-letter country code, such as "US" or "GB"')
    return region.upper()


Region = Annotated[str, AfterValidator(_check_region)]
