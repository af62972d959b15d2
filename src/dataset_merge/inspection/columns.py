"""What a column holds, and the part that it can play in telling things apart."""

import re
from collections import Counter
from collections.abc import Callable, Sequence
from datetime import datetime
from enum import Enum, auto
from functools import cached_property
from itertools import pairwise
from typing import Any

from dataset_merge.inspection.sample import Nested
from dataset_merge.rows.contacts import is_email
from dataset_merge.rows.normalisers import Normaliser
from dataset_merge.rows.spelling import spell
from dataset_merge.rows.values import DecimalMark, Meanings, Placeholder, is_no_key

_EXAMPLES_MAX = 100
_MOST = 0.8
_POSITION_STARTS_BELOW = 10_000
_ID_DIGITS_MIN = 5
_EPOCH_SECS = range(1_100_000_000, 2_100_000_000)

# Names only settle what the values leave open, as an ID can look just like a position or a price.
_CATALOGUE_WORDS = frozenset(['asin', 'sku', 'isbn', 'ean', 'gtin', 'upc', 'vin', 'doi', 'zpid'])
_ID_WORDS = _CATALOGUE_WORDS | {'id', 'uid', 'uuid', 'guid', 'pk', 'key', 'cid', 'fid', 'urn', 'slug', 'shortcode'}
_VARIANT_WORDS = frozenset(['size', 'color', 'colour', 'variant', 'option', 'capacity', 'flavor', 'flavour'])
_AMOUNT_WORDS = frozenset(['count', 'total', 'amount', 'price', 'volume', 'views', 'likes', 'followers', 'mileage'])
_SCRAPE_WORDS = frozenset(
    """
    scrape scraped scraping crawl crawled fetched retrieved extracted collected request run session tracking trace
    token cursor rank position index offset input query search searched referrer
    """.split()  # noqa: SIM905
)
_find_words = re.compile(r'[A-Z]+(?![a-z])|[A-Z]?[a-z]+').findall
_is_link = re.compile(r'(?:https?://|www\.|/\w)\S+').fullmatch
_is_signed = re.compile(
    r'[?&](?:sig|sign|signature|token|hmac|expires?|exp|policy|oh|oe|(?:x-(?:amz-|goog-)?)(?:signature|expires))=',
    re.IGNORECASE,
).search
_is_media = re.compile(r'\.(?:jpe?g|png|webp|gif|avif|heic|svg|mp4|webm|m3u8|mp3)(?:[?#]|\Z)', re.IGNORECASE).search
_is_phone = re.compile(r'(?=.*[+( -])[+(]{0,2}\d(?:[ ().-]{0,2}\d){7,14}').fullmatch
_is_like_a_date = re.compile(r'\W?(?:\d{4}-\d\d-\d\d|\d\d?[/.]\d\d?[/.]\d{4})(?:\W?\Z|[T, ]+\d\d?:\d\d)').match
_is_token = re.compile(r'\S{1,100}').fullmatch
_has_digit = re.compile(r'\d').search


class Role(Enum):
    ID = auto()
    LINK = auto()
    EMAIL = auto()
    PHONE = auto()
    TEXT = auto()
    MEDIA = auto()
    DATE = auto()
    AMOUNT = auto()
    NONE = auto()
    """It says nothing of which thing a row is: a scrape time, a position, a signed link, a flag or a list."""


NORMALISERS_FOR: dict[Role, tuple[Normaliser, ...]] = {
    Role.ID: ('trim', 'case'),
    Role.LINK: ('url',),
    Role.MEDIA: ('url',),
    Role.EMAIL: ('email',),
    Role.PHONE: ('phone',),
    Role.TEXT: ('spaces', 'case', 'accents', 'punctuation'),
}
_KINDS = {bool: 'boolean', int: 'number', float: 'number', datetime: 'date'}


class Column:
    def __init__(self, name: str, values: list[Any], decimal_mark: DecimalMark) -> None:
        self.name = name
        self.values = values
        self._mark = decimal_mark
        self.filled = [value for value in values if value is not None]
        words = [word.lower() for word in _find_words(name)]
        self.is_named_as_an_id = bool(words) and words[-1] in _ID_WORDS
        self.is_a_catalogue_number = not _CATALOGUE_WORDS.isdisjoint(words)
        self.names_a_variant = bool(words) and words[-1] in _VARIANT_WORDS
        self._is_named_as_an_amount = not _AMOUNT_WORDS.isdisjoint(words)
        self.is_named_for_the_scrape = not _SCRAPE_WORDS.isdisjoint(words)
        self.is_plainly_named = len(words) == 1
        spread = self.filled[:: 1 + len(self.filled) // _EXAMPLES_MAX]
        self._examples = [value for value in spread if not is_no_key(value)]

    @cached_property
    def keys(self) -> list[str | None]:
        """Spells each value as it would be compared in a key, or gives None if it is no key."""
        no_keys = set(filter(is_no_key, set(self.filled)))
        return [None if value is None or value in no_keys else spell(_plain(value)) for value in self.values]

    @cached_property
    def counts(self) -> Counter[Any]:
        return Counter(self.filled)

    def distinct_among(self, rows: int) -> int:
        """Estimates the distinct values in all the rows from the sample, by the method of Haas and Stokes."""
        singles = list(self.counts.values()).count(1)
        share = len(self.values) / max(1, rows)
        return round(len(self.counts) / (1 - (1 - share) * singles / len(self.filled))) if self.filled else 0

    def meanings(self, values: list[Any]) -> list[Any]:
        return Meanings(self.name, self._mark, is_strict=False).read(values)

    @cached_property
    def kind(self) -> str:
        kinds = Counter(map(_kind_of, self._examples, self.meanings(self._examples)))
        if not kinds:
            return 'text' if self.filled else 'blank'
        [(commonest, count)] = kinds.most_common(1)
        return commonest if count >= _MOST * len(self._examples) else 'text' if 'text' in kinds else 'mixed'

    @cached_property
    def role(self) -> Role:
        if not self._examples or self.is_named_for_the_scrape or self.kind in ('boolean', 'list', 'object'):
            return Role.NONE
        if self.kind == 'date' or self._mostly(_is_like_a_date):
            return Role.NONE if self._rises else Role.DATE
        if self.kind == 'link':
            return (
                Role.NONE if self._mostly(_is_signed, 1 / 2) else Role.MEDIA if self._mostly(_is_media) else Role.LINK
            )
        if self.kind == 'email':
            return Role.EMAIL
        if self.is_named_as_an_id and float not in map(type, self._examples):
            return Role.ID
        if self.kind == 'number':
            return Role.AMOUNT if self._is_named_as_an_amount else self._role_of_numbers()
        if self._mostly(_is_phone):
            return Role.PHONE
        return Role.ID if self._mostly(_is_token, 0.95) and self._mostly(_has_digit, 1 / 2) else Role.TEXT

    def _role_of_numbers(self) -> Role:
        whole = [abs(meaning) for meaning in self.meanings(self._examples) if type(meaning) is int]
        if len(whole) < _MOST * len(self._examples) or not self._mostly(str.isdigit):
            return Role.AMOUNT
        if all(number in _EPOCH_SECS or number // 1000 in _EPOCH_SECS for number in whole):
            return Role.NONE if self._rises else Role.DATE
        if self._rises and min(whole) < _POSITION_STARTS_BELOW:
            return Role.NONE
        lengths = [len(str(number)) for number in whole]
        is_round = 3 * sum(number % 10 == 0 for number in whole) > len(whole)
        return Role.ID if min(lengths) >= max(_ID_DIGITS_MIN, max(lengths) - 2) and not is_round else Role.AMOUNT

    @property
    def _rises(self) -> bool:
        """Says whether the values mostly rise from row to row, as a position or a scrape time does."""
        meanings = [meaning for meaning in self.meanings(self.filled[:_EXAMPLES_MAX]) if type(meaning) in _KINDS]
        steps = [one <= other for one, other in pairwise(meanings) if type(one) is type(other)]
        return bool(steps) and sum(steps) >= _MOST * len(steps)

    def _mostly(self, holds: Callable[[str], object], share: float = _MOST) -> bool:
        return sum(bool(holds(str(value).strip())) for value in self._examples) >= share * len(self._examples)


def columns_of(values_by_name: dict[str, list[Any]], decimal_mark: DecimalMark) -> Sequence[Column]:
    return [Column(name, values, decimal_mark) for name, values in values_by_name.items()]


def _plain(value: Any) -> Any:
    return str(value) if type(value) is Nested else value


def _kind_of(value: Any, meaning: Any) -> str:
    if type(value) is Nested:
        return 'list' if value.startswith('list') else 'object'
    if type(meaning) not in (str, Placeholder):
        return _KINDS.get(type(meaning), 'text')
    return 'link' if _is_link(text := value.strip()) else 'email' if is_email(text) else 'text'
