"""Turns a row's key fields into its identity. This is the one place that says when two rows are the same."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from itertools import repeat
from typing import Any, Final, Literal

from xxhash import xxh3_128_digest

from dataset_merge.rows import codec
from dataset_merge.rows.columns import Columns
from dataset_merge.rows.paths import MISSING, is_blank, put
from dataset_merge.rows.spelling import spell_all, spell_sorted

IDENTITY_BYTES = 16
_BETWEEN_COMPONENTS = b'\xff'  # never part of UTF-8, so ("ab", "c") cannot pass for ("a", "bc")

WHOLE_ROW = '*'
UNMATCHABLE: Final = object()
"""What a normaliser makes of a value that says nothing about whose row it is."""

RowsWithoutKey = Literal['keep', 'match', 'drop']
Normalise = Callable[[Any], Any]
Marks = list[bytes | None]
"""An identity for each row that has one."""


@dataclass(frozen=True)
class KeyRule:
    fields: tuple[str, ...]
    rows_without_key: RowsWithoutKey = 'keep'
    null_as_unique: bool = False
    ignored: tuple[str, ...] = ()
    """For the whole row."""

    @property
    def is_whole_row(self) -> bool:
        return WHOLE_ROW in self.fields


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
        """The key as people see it. Different identities can look alike."""
        return ''.join([texts[index] for texts in self.components])

    def note(self, index: int) -> codec.Row:
        return {'duplicationKey': self.display(index)}

    def marks(self, leaving_out: Iterable[int]) -> Marks:
        marks: Marks = list(self.identities)
        for index in leaving_out:
            marks[index] = None
        return marks


class Identifier:
    def __init__(self, rule: KeyRule, secret: int, normalise: Normalise | None = None) -> None:
        """The secret seeds the hash, so that scraped text cannot be prepared to collide."""
        self.rule = rule
        self.fields = () if rule.is_whole_row else rule.fields
        self._secret, self._normalise = secret, normalise
        self._columns = Columns(self.fields)

    def keys(self, rows: Sequence[bytes]) -> Keys:
        if self.rule.is_whole_row:
            texts = list(map(self._whole_row, rows))
            identities = hash_components([texts], self._secret)
            return Keys(identities, [texts], [], set())
        columns, unmatchable = self._columns.read(rows), set[int]()
        if self._normalise:
            columns = [list(map(self._normalise, values)) for values in columns]
            for values in columns:
                for index in [index for index, value in enumerate(values) if value is UNMATCHABLE]:
                    values[index] = MISSING
                    unmatchable.add(index)
        components = list(map(spell_all, columns))
        without_key = _rows_without_key(columns, components)
        if self.rule.rows_without_key == 'drop':  # a bare "facebook.com" is no key, and no reason to lose the row
            without_key = [index for index in without_key if index not in unmatchable]
        unmatchable.update(without_key if self.rule.rows_without_key != 'match' else ())
        if self.rule.null_as_unique:
            for values in columns:
                unmatchable.update(index for index, value in enumerate(values) if value is None or value is MISSING)
        return Keys(hash_components(components, self._secret), components, without_key, unmatchable)

    def marks(self, rows: Sequence[bytes]) -> list[Marks]:
        keys = self.keys(rows)
        return [keys.marks([*keys.unmatchable, *keys.without_key])]

    def _whole_row(self, text: bytes) -> str:
        row = codec.parse_row(text)
        for name in self.rule.ignored:
            put(row, name, MISSING)
        return spell_sorted(self._normalise(row) if self._normalise else row)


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
