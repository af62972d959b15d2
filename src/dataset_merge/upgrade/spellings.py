"""Keys as a memory's older segments spelt them, in format 1 or before its key changed.

A memory cannot be rebuilt, so those segments must be asked in their own way.
"""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import combinations, product
from typing import Any
from urllib.parse import urlsplit

from dataset_merge.memory.remembering import Respell, Spelling
from dataset_merge.memory.settings import MemorySettings
from dataset_merge.memory.store import MemoryStore
from dataset_merge.rows import codec
from dataset_merge.rows.batch import Batch
from dataset_merge.rows.contacts import PhoneKeys, international_phone
from dataset_merge.rows.keys import Key, KeyReader, split_identities
from dataset_merge.rows.normalisers import Parsers, parsers_for
from dataset_merge.rows.paths import MISSING
from dataset_merge.rows.spelling import spell_number
from dataset_merge.rows.urls import Link, owner_of, page_of, site_of
from dataset_merge.sources.plan import Plan
from dataset_merge.spill.seen import Seen

_HOST_AND_PORT = re.compile(r'(?:(?:[\w-]+\.)+[^\W\d_][\w-]+\.?|\d+(?:\.\d+){3})(?::\d*)?')
_PLACEHOLDER = re.compile(
    r'[\s\W_]*(?:|n[./ ]?a|none|null|nil|nan|undefined|unknown|empty|missing|tb[adc]|x{3,}|no (?:data|e-?mail|phone|'
    r'website|name)|not (?:available|applicable|provided|found|specified|listed|set)|0{3}[0\W]*)[\s\W_]*',
    re.IGNORECASE | re.ASCII,
)
_PLACEHOLDER_LENGTH_MAX = 24
_HAS_A_LONG_NUMBER = re.compile(rb'\d{16}').search
_COLUMNS_WRAPPED_IN_EVERY_WAY_MAX = 3


def older_spellings(settings: MemorySettings, plan: Plan, store: MemoryStore) -> Iterator[Spelling]:
    reads_a_table = any(source.is_table for source in plan.group().values())
    key = settings.key
    for generation, definition in enumerate(store.definitions, 1):
        then = replace(key, fields=tuple(definition.get('fields', ())), phone_region=definition.get('phoneRegion'))
        dropped = [name for name in then.fields if name not in key.fields]
        ways: list[tuple[Respell, ...]] = [(), (partial(_without, dropped),)] if dropped else [()]
        if generation < store.generation:
            yield from (Spelling(generation, _ReaderOfAnyPhone(then, store.secret), way) for way in ways)
        if generation == 1 and store.first_version == 1:
            changes = list(_changes_since_format_1(then, settings, reads_a_table=reads_a_table))
            if store.holds_baselines:  # format 1 had no "nullAsUnique" in this job
                then = replace(then, null_as_unique=False)
            reader = _Format1Reader(then, store.secret)
            if generation < store.generation or _may_be_spelt_otherwise(key):
                changes.insert(0, ())
            yield from (Spelling(0, reader, (*way, *change)) for way, change in product(ways, changes))


class SeenInFormat1:
    """The identities of the pages that a function has worked through, as a journal of format 1 stored them."""

    def __init__(self, key: Key, secret: int, packed: Sequence[bytes]) -> None:
        self._reader = _Format1Reader(key, secret)
        self._seen = Seen()
        for identities in packed:
            self._seen.add(split_identities(identities))

    def holds(self, batch: Batch) -> list[bool]:
        return self._seen.holds(self._reader.read(_with_rounded_integers(batch)).by_rule[0])


def _with_rounded_integers(batch: Batch) -> Batch:
    """The rows with their long integers as JavaScript rounds them."""
    copy = batch.part()
    lines = copy.lines()
    copy.rewrite([codec.dumps(_rounded(codec.parse_row(line))) if _HAS_A_LONG_NUMBER(line) else line for line in lines])
    return copy


def _may_be_spelt_otherwise(key: Key) -> bool:
    has_parts = key.rules or key.is_whole_row or len(key.fields) > 1
    return bool(has_parts or key.normalisers & {'url', 'domain', 'phone'})


def _changes_since_format_1(
    key: Key, settings: MemorySettings, *, reads_a_table: bool
) -> Iterator[tuple[Respell, ...]]:
    """In format 1, any function in a merge rounded long integers. It also kept the `="007"` of exports."""
    if settings.has_a_function and not settings.holds_baselines:
        yield (_with_rounded_integers,)
    if reads_a_table and (columns := key.columns):
        few = len(columns) <= _COLUMNS_WRAPPED_IN_EVERY_WAY_MAX
        for size in range(1, len(columns) + 1) if few else (1, len(columns)):
            yield from ((partial(_wrapped, names),) for names in combinations(columns, size))


def _rounded(value: Any) -> Any:
    if type(value) is dict:
        return {name: _rounded(part) for name, part in value.items()}
    if type(value) is list:
        return list(map(_rounded, value))
    is_long = type(value) is int and 2**53 < abs(value) < 10**308
    return codec.loads(spell_number(float(value)).encode()) if is_long else value


def _wrapped(names: Sequence[str], batch: Batch) -> Batch:
    copy = batch.part()
    for name, values in zip(names, copy.columns(names), strict=True):
        copy.put(name, [f'="{value}"' if type(value) is str and value else value for value in values])
    return copy


def _without(names: Sequence[str], batch: Batch) -> Batch:
    copy = batch.part()
    for name in names:
        copy.put(name, [MISSING] * len(copy))
    return copy


class _ReaderOfAnyPhone(KeyReader):
    """With no region, one run could not hold numbers with and without a country, but a memory can."""

    def __init__(self, key: Key, secret: int) -> None:
        super().__init__(key, secret)
        unchecked: Parsers = {'phone': self._phone_key}
        self._parsers = defaultdict(lambda: parsers_for(None, key.decimal_mark) | unchecked)

    def _phone_key(self, text: str) -> str | None:
        return PhoneKeys(self.key.phone_region)(text)  # a new one has seen no number of the other kind


class _Format1Reader(KeyReader):
    def __init__(self, key: Key, secret: int) -> None:
        super().__init__(replace(key, is_as_written=True), secret)
        older: Parsers = {
            'domain': _domain_key,
            'url': _url_key,
            'phone': partial(international_phone, region=key.phone_region),
        }
        self._parsers = defaultdict(lambda: parsers_for(None, '.') | older)

    def _without_a_key(self, values: list[Any], spelt: list[str]) -> list[int]:
        """Today's placeholders stay no key, or one old "N/A" would hide all later rows that have it."""
        today = super()._without_a_key(values, spelt)
        return (
            sorted({*today, *(at for at, value in enumerate(values) if _was_blank(value))}) if self.key.rules else today
        )

    def _with_blanks_alike(self, texts: list[str], values: list[Any], lacking: set[int]) -> list[str]:
        return texts


def _was_blank(value: Any) -> bool:
    if type(value) in (list, dict):
        return all(map(_was_blank, value.values() if type(value) is dict else value))
    is_short_text = type(value) is str and len(value) <= _PLACEHOLDER_LENGTH_MAX
    return _PLACEHOLDER.fullmatch(value) is not None and value.isascii() if is_short_text else value in (None, MISSING)


def _link(text: str) -> Link | None:
    text = text.strip()
    try:
        url = urlsplit(text if re.match(r'(?i)(?:https?:)?//', text) else f'//{text}')
        host, colon, port = url.netloc.lower().partition(':')
        if not _HOST_AND_PORT.fullmatch(url.netloc.lower()):
            return None
        return Link('', (host if host.isascii() else host.encode('idna').decode()) + colon + port, *url[2:])
    except ValueError:
        return None


def _url_key(text: str) -> str | None:
    link = _link(text)
    return link and site_of(link) + page_of(link._replace(fragment='')) + (link.route.rstrip('/') if link.route else '')


def _domain_key(text: str) -> str | None:
    is_address = '@' in text and '/' not in text
    link = _link(text.rpartition('@')[2] if is_address else text)
    return link and owner_of(site_of(link), text.strip().casefold() if is_address else _url_key(text) or '')
