"""Finds keys that differ only in how they are written, and the normalisers that would make them equal."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import replace
from typing import Any, NamedTuple

from dataset_merge.errors import RunError
from dataset_merge.rows.collation import without_accents
from dataset_merge.rows.keys import Key, KeyReader
from dataset_merge.rows.normalisers import Normaliser
from dataset_merge.rows.values import NUMBERS

_SUSPECTS_MAX = 400
_KEY_LENGTH_MAX = 1000
_ORDER: tuple[Normaliser, ...] = ('url', 'email', 'phone', 'trim', 'spaces', 'case', 'number', 'accents', 'punctuation')
"""Normalisers that understand a kind of value are tried first, and then the others from the mildest on."""
_MOSTLY_DIGITS = re.compile(r'\W*(?:\d\W*){7,}+')
# A fragment with a digit in it stays, as it often names a post or a comment.
_NOISE = re.compile(r'https?://|www\.|\?[^#\n]*|#[^\d\n]*$|mailto:|\+[^@\n]*(?=@)|\.0+$|[^\w\n]|_', re.MULTILINE)
_LAST_DIGITS = re.compile(r'^\d{1,6}(\d{9})$', re.MULTILINE)


class Gain(NamedTuple):
    normalisers: list[Normaliser]
    finds_duplicates: bool = False
    finds_excluded_rows: bool = False


def comparable_key(value: Any) -> Any:
    """Gives None for a value that no normaliser could help, or that is too long to keep."""
    return value if type(value) in NUMBERS or (type(value) is str and len(value) < _KEY_LENGTH_MAX) else None


def may_be_spelt_twice(keys: Iterable[str | None]) -> bool:
    distinct = set(filter(None, keys))
    return len(set(_roughly(distinct))) < len(distinct)


def gain_from_normalisers(key: Key, main_columns: list[list[Any]], filter_columns: list[list[Any]]) -> Gain:
    """Takes each key field's values. It tries the normalisers in turn, and keeps each that makes more rows match."""
    columns = [main + filters for main, filters in zip(main_columns, filter_columns, strict=True)]
    if not (suspects := _suspects(columns)):
        return Gain([])
    by_name = {name: [column[at] for at in suspects] for name, column in zip(key.fields, columns, strict=True)}
    are_filter_rows = [at >= len(main_columns[0]) for at in suspects]
    chosen: list[Normaliser] = []
    first = _matches(key, by_name, are_filter_rows)
    best = first
    may_be_phones = any(_MOSTLY_DIGITS.fullmatch(str(value)) for values in by_name.values() for value in values)
    for name in (
        normaliser
        for normaliser in _ORDER
        if normaliser not in key.normalize and (normaliser != 'phone' or may_be_phones)
    ):
        found = _matches(replace(key, normalize=(*key.normalize, *chosen, name)), by_name, are_filter_rows)
        if sum(found) > sum(best):
            chosen = [*chosen, name]
            best = found
    return Gain(chosen, best[0] > first[0], best[1] > first[1])


def _matches(key: Key, columns: dict[str, list[Any]], are_filter_rows: list[bool]) -> tuple[int, int]:
    """Counts the duplicates and the excluded rows. There are none if a normaliser refuses the values."""
    try:
        identities = KeyReader(key, 0).of_columns(columns).by_rule[0]
    except RunError:
        return 0, 0
    sides = defaultdict[bool, list[bytes]](list)
    for identity, is_a_filter_row in zip(identities, are_filter_rows, strict=True):
        if identity:
            sides[is_a_filter_row].append(identity)
    excluded = set(sides[True])
    others = [identity for identity in sides[False] if identity not in excluded]
    return len(others) - len(set(others)), len(sides[False]) - len(others)


def _suspects(columns: list[list[Any]]) -> list[int]:
    """Picks the rows whose key has several spellings. Only those are worth giving to the real normalisers."""
    exact = ['\t'.join(map(str, key)) for key in zip(*columns, strict=True)]
    distinct = list(dict.fromkeys(exact))
    rough = _roughly(distinct)
    if len(set(rough)) == len(rough):
        return []
    spellings = Counter(rough)
    doubtful = {key: spelt for key, spelt in zip(distinct, rough, strict=True) if spellings[spelt] > 1}
    rows = sorted((at for at, key in enumerate(exact) if key in doubtful), key=lambda at: doubtful[exact[at]])
    return rows[:_SUSPECTS_MAX]


def _roughly(texts: Iterable[str]) -> list[str]:
    """Drops all that any normaliser might ignore, from many texts at once."""
    lines = without_accents('\n'.join([text.replace('\n', ' ') for text in texts]).lower())
    return _LAST_DIGITS.sub(r'\1', _NOISE.sub('', lines)).split('\n')
