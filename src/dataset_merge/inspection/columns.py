"""An even sample of the rows as columns, what each holds, and the part that it can play in telling things apart."""

import random
import re
from collections import Counter
from collections.abc import Callable, Sequence
from datetime import datetime
from enum import Enum, auto
from functools import cached_property
from itertools import compress, pairwise
from typing import Any
from zlib import crc32

from dataset_merge.machine import MB
from dataset_merge.rows import codec
from dataset_merge.rows.batch import Batch
from dataset_merge.rows.contacts import is_email
from dataset_merge.rows.meanings import Placeholder, likely_meaning_of
from dataset_merge.rows.normalisers import Normaliser
from dataset_merge.rows.paths import nested_columns
from dataset_merge.rows.spelling import spell
from dataset_merge.rows.values import is_blank, is_no_key

COLUMNS_MAX = 500
_DEPTH_MAX = 3
_ROWS_MAX = 10_000
_BYTES_MAX = 14 * MB
_CELL_BYTES = 56
_TEXT_LENGTH_MAX = 160
_LINK_LENGTH_MAX = 1000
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


class Nested(str):
    """Stands for a list, or for an object that lies too deep to have columns of its own."""

    __slots__ = ()


class Sample:
    def __init__(self, rows_expected: int = 0) -> None:
        self.columns: dict[str, list[Any]] = {}
        """None is a blank. A long value is cut short, with a checksum of the rest."""
        self.rows = 0
        self.rows_seen = 0
        self.lacks_columns = False
        self._share = min(1, _ROWS_MAX / max(1, rows_expected))
        self._bytes = 0
        self._draw = random.Random(0).random  # noqa: S311 - every nth row would miss the copies in a second source

    @property
    def is_whole(self) -> bool:
        return self.rows == self.rows_seen

    def add(self, batch: Batch) -> None:
        self.rows_seen += len(batch)
        if self._share < 1:
            batch = batch.take([at for at in range(len(batch)) if self._draw() < self._share])
        for name, values in _as_columns(codec.parse_rows(batch.lines())):
            if name not in self.columns and len(self.columns) == COLUMNS_MAX:
                self.lacks_columns = True
                break
            column = self.columns.setdefault(name, [None] * self.rows)
            if len(column) == self.rows:  # a top-level "a.b" and a nested one share a name, and the first wins
                short = list(map(_shortened, values))
                column += short
                self._bytes += _CELL_BYTES * len(short) + sum(len(value) for value in short if type(value) is str)
        self.rows += len(batch)
        for column in self.columns.values():
            column.extend([None] * (self.rows - len(column)))
        while self._bytes > _BYTES_MAX or self.rows > 2 * _ROWS_MAX:
            self._halve()

    def _halve(self) -> None:
        stays = [self._draw() < 1 / 2 for _ in range(self.rows)]
        self.columns = {name: list(compress(column, stays)) for name, column in self.columns.items()}
        self.rows = sum(stays)
        self._share /= 2
        self._bytes //= 2


def _as_columns(rows: list[codec.Row]) -> list[tuple[str, Sequence[Any]]]:
    """A column of objects is left out for their parts, unless it has other values too."""
    columns = list(nested_columns(rows, '.', into_lists=False, depth_max=_DEPTH_MAX))
    parents = {name.rpartition('.')[0] for name, _ in columns}
    return [(name, values) for name, values in columns if name not in parents or not all(map(is_blank, values))]


def _shortened(value: Any) -> Any:
    kind = type(value)
    if kind is int or kind is float or kind is bool:
        return value
    if is_blank(value):
        return None
    if kind is not str:
        return Nested(f'{kind.__name__} {crc32(codec.dumps(value))}')
    if len(value) <= (_LINK_LENGTH_MAX if value.startswith('http') else _TEXT_LENGTH_MAX):
        return value
    return f'{value[:_TEXT_LENGTH_MAX]}{crc32(value.encode(errors="replace"))}'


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
    def __init__(self, name: str, values: list[Any]) -> None:
        self.name = name
        self.values = values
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
        return list(map(likely_meaning_of, values))

    @cached_property
    def kind(self) -> str:
        kinds = Counter(map(_kind_of, self._examples, self.meanings(self._examples)))
        if not kinds:
            return 'text' if self.filled else 'blank'
        [(commonest, count)] = kinds.most_common(1)
        if count >= _MOST * len(self._examples):
            return commonest
        return 'text' if 'text' in kinds else 'mixed'

    @cached_property
    def role(self) -> Role:
        if not self._examples or self.is_named_for_the_scrape or self.kind in ('boolean', 'list', 'object'):
            return Role.NONE
        if self.kind == 'date' or self._mostly(_is_like_a_date):
            return Role.NONE if self._rises else Role.DATE
        if self.kind == 'link':
            if self._mostly(_is_signed, 1 / 2):
                return Role.NONE
            return Role.MEDIA if self._mostly(_is_media) else Role.LINK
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


def columns_of(values_by_name: dict[str, list[Any]]) -> Sequence[Column]:
    return [Column(name, values) for name, values in values_by_name.items()]


def _plain(value: Any) -> Any:
    return str(value) if type(value) is Nested else value


def _kind_of(value: Any, meaning: Any) -> str:
    if type(value) is Nested:
        return 'list' if value.startswith('list') else 'object'
    if type(meaning) not in (str, Placeholder):
        return _KINDS.get(type(meaning), 'text')
    text = value.strip()
    if _is_link(text):
        return 'link'
    return 'email' if is_email(text) else 'text'
