"""Keeps the first row of each identity."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import compress, count

from dataset_merge.rows import codec
from dataset_merge.rows.identity import Identifier, Keys
from dataset_merge.rows.seen import Seen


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

    def kept_indexes(self) -> list[int]:
        return list(compress(count(), self.kept))

    def new_identities(self) -> list[bytes]:
        return [self.keys.identities[index] for index in self.kept_indexes() if index not in self.keys.unmatchable]

    def notes(self, index: int) -> codec.Row:
        """What goes in front of a duplicate's own fields."""
        return {'duplicationKey': self.keys.display(index)}

    def duplicate_indexes(self) -> list[int]:
        return [index for index, kept in enumerate(self.kept) if not kept and index not in self.dropped]

    def kept_of(self, rows: Sequence[bytes]) -> list[bytes]:
        return list(compress(rows, self.kept))

    def duplicates_of(self, rows: Sequence[bytes]) -> list[bytes]:
        return [codec.with_first_fields(rows[index], self.notes(index)) for index in self.duplicate_indexes()]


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
