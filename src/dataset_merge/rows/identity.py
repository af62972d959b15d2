"""Turns a row's key fields into its identity. This is the one place that says when two rows are the same."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import repeat
from typing import Any, Literal

from xxhash import xxh3_128_digest

from dataset_merge.rows.columns import Columns
from dataset_merge.rows.paths import MISSING, is_blank
from dataset_merge.rows.spelling import spell_all

IDENTITY_BYTES = 16
_BETWEEN_COMPONENTS = b'\xff'  # never part of UTF-8, so ("ab", "c") cannot pass for ("a", "bc")

RowsWithoutKey = Literal['keep', 'match', 'drop']


@dataclass(frozen=True)
class KeyRule:
    fields: tuple[str, ...]
    rows_without_key: RowsWithoutKey = 'keep'
    null_as_unique: bool = False


@dataclass(frozen=True)
class Keys:
    """The keys of a batch of rows. Indexes count from the start of the batch."""

    identities: list[bytes]
    components: list[list[str]]
    """For each key field, its text in each row."""
    without_key: list[int]
    unmatchable: set[int]
    """Rows that are equal to no other row, whatever their identity says."""

    def display(self, index: int) -> str:
        """The key as people see it in `duplicationKey`. Different identities can look alike."""
        return ''.join([texts[index] for texts in self.components])


class Identifier:
    def __init__(self, rule: KeyRule, secret: int) -> None:
        """The secret seeds the hash, so that scraped text cannot be prepared to collide."""
        self.rule = rule
        self._secret = secret
        self._columns = Columns(rule.fields)

    def keys(self, rows: Sequence[bytes]) -> Keys:
        columns = self._columns.read(rows)
        components = list(map(spell_all, columns))
        without_key = _rows_without_key(columns, components)
        unmatchable = set(without_key) if self.rule.rows_without_key != 'match' else set()
        if self.rule.null_as_unique:
            for values in columns:
                unmatchable.update(index for index, value in enumerate(values) if value is None or value is MISSING)
        return Keys(hash_components(components, self._secret), components, without_key, unmatchable)


def hash_components(components: list[list[str]], secret: int) -> list[bytes]:
    encoded = list(map(_encode, components))
    framed: Iterable[bytes] = (
        encoded[0] if len(encoded) == 1 else map(_BETWEEN_COMPONENTS.join, zip(*encoded, strict=True))
    )
    return list(map(xxh3_128_digest, framed, repeat(secret)))


def split_identities(packed: bytes) -> list[bytes]:
    return [packed[at : at + IDENTITY_BYTES] for at in range(0, len(packed), IDENTITY_BYTES)]


def _encode(texts: list[str]) -> list[bytes]:
    try:
        return list(map(str.encode, texts))
    except UnicodeEncodeError:
        return [text.encode('utf-8', 'surrogatepass') for text in texts]


def _rows_without_key(columns: list[list[Any]], components: list[list[str]]) -> list[int]:
    if any(all(texts) and 'null' not in texts for texts in components):
        return []  # the usual batch, told apart without a loop in Python
    indexes: Iterable[int] = range(len(columns[0]))
    for values in columns:
        indexes = [index for index in indexes if is_blank(values[index])]
    return list(indexes)
