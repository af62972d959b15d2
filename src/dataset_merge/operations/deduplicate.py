"""Keeps the first row of each identity."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import compress

from dataset_merge.rows import codec
from dataset_merge.rows.identity import Identifier, Keys
from dataset_merge.rows.seen import Seen

_DUPLICATION_KEY = b'"duplicationKey"'


@dataclass(frozen=True)
class Selection:
    """The verdict on a batch: each row is kept, a duplicate, or dropped for having no key."""

    keys: Keys
    kept: list[bool]
    dropped: set[int]

    @property
    def without_key(self) -> int:
        return len(self.keys.without_key)

    @property
    def duplicates(self) -> int:
        return self.kept.count(False) - len(self.dropped)

    def duplicate_indexes(self) -> list[int]:
        return [index for index, kept in enumerate(self.kept) if not kept and index not in self.dropped]

    def kept_of(self, rows: Sequence[bytes]) -> list[bytes]:
        return list(compress(rows, self.kept))

    def duplicates_of(self, rows: Sequence[bytes]) -> list[bytes]:
        return [
            codec.with_first_field(rows[index], _DUPLICATION_KEY, codec.dumps(self.keys.display(index)))
            for index in self.duplicate_indexes()
        ]


class FirstCopies:
    def __init__(self, identifier: Identifier) -> None:
        self.identifier = identifier
        self.seen = Seen()

    def select(self, rows: Sequence[bytes]) -> Selection:
        keys = self.identifier.keys(rows)
        kept = self.seen.admit(keys)
        dropped = set(keys.without_key if self.identifier.rule.rows_without_key == 'drop' else ())
        for index in dropped:
            kept[index] = False
        return Selection(keys, kept, dropped)
