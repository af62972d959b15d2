"""The order of text: without regard to case or accents, and with the numbers inside it by their amount."""

import re
import unicodedata
from decimal import Decimal
from functools import lru_cache
from itertools import repeat

# Only Latin, Greek and Cyrillic accents: in other scripts a mark makes another letter.
_ACCENTS = re.compile(r'[\u0300-\u036f]')
_STROKED = 'øØłŁđĐħĦ\u0131'
_has_a_stroke = re.compile(f'[{_STROKED}]').search
_WITHOUT_STROKES = str.maketrans(_STROKED, 'oOlLdDhHi')
_NUMBER_BY_MARK = {
    mark: re.compile(
        rf'(?=[0-9])([0-9]+(?:\.[0-9]+){{2,}}(?<!\.[0-9]{{3}})'  # a version or an address, whose parts count one by one
        rf'|[1-9][0-9]{{0,2}}(?:[{other}][0-9]{{3}})+(?![0-9])(?:[{mark}][0-9]+)?'
        rf'|[0-9]+(?:\.[0-9]+){{2,}}'
        rf'|[0-9]+(?:[{mark}][0-9]+(?![0-9]|[{mark}][0-9]))?)'
    )
    for mark, other in ('.,', ',.')
}
_VERSION = re.compile(r'[0-9]+(?:\.[0-9]+){2,}')
_GROUPED = re.compile(r'[1-9][0-9]{0,2}(?:\.[0-9]{3})+')
_NINES_COMPLEMENT = str.maketrans('0123456789', '9876543210')
_DIGITS_MAX = 9999


def without_accents(text: str) -> str:
    if text.isascii():
        return text
    text = unicodedata.normalize('NFC', _ACCENTS.sub('', unicodedata.normalize('NFD', text)))
    return text.translate(_WITHOUT_STROKES) if _has_a_stroke(text) else text


def text_key(text: str, decimal_mark: str) -> str:
    """Gives text that sorts by its characters as this one should."""
    parts = _NUMBER_BY_MARK[decimal_mark].split(_folded(text))
    if len(parts) > 1:
        parts[1::2] = map(_key_of_digits, parts[1::2], repeat(decimal_mark))
    return ''.join(parts)


def text_keys(texts: list[str], decimal_mark: str) -> list[str]:
    """The key of each. Nothing in a key reaches over a line break, so they can be made as one."""
    keys = text_key('\n'.join(texts), decimal_mark).split('\n')
    return keys if len(keys) == len(texts) else [text_key(text, decimal_mark) for text in texts]


def quantity_key(before: str, amount: int | float) -> str:
    """The same for the start of a text, whose first number has been read already."""
    whole, _, fraction = format(Decimal(repr(abs(amount))), 'f').partition('.')
    key = _number_key(whole, fraction)
    if amount < 0:  # "/" comes just before the digits, and "~" after them
        key = f'/{key.translate(_NINES_COMPLEMENT)[:-1]}~'
    return _folded(before) + key


@lru_cache(maxsize=8192)
def _key_of_digits(digits: str, decimal_mark: str) -> str:
    if _VERSION.fullmatch(digits) and not (decimal_mark == ',' and _GROUPED.fullmatch(digits)):
        return '.'.join([_number_key(part, '') for part in digits.split('.')])
    whole, _, fraction = digits.partition(decimal_mark)
    return _number_key(whole.replace(',', '').replace('.', ''), fraction)


def _number_key(whole: str, fraction: str) -> str:
    """A number with more digits is larger, so their count comes first. The key ends lower than any digit."""
    whole = whole.lstrip('0')
    return f'{min(len(whole), _DIGITS_MAX):04}{whole}{fraction.rstrip("0")}\1'


def _folded(text: str) -> str:
    return without_accents(text).casefold()
