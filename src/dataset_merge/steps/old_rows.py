"""The rows of a master list by their identity, so that a row that has gone can keep its last values there."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Self

import numpy as np

from dataset_merge.machine import MB
from dataset_merge.rows import codec
from dataset_merge.rows.batch import Batch
from dataset_merge.rows.keys import Identities
from dataset_merge.rows.lookup import KeyIndex, NumberedRows, packed, within_size
from dataset_merge.rows.paths import MISSING
from dataset_merge.sources.wanted import MASTER
from dataset_merge.steps.watching import CHANGE_FIELD
from dataset_merge.steps.work import Work

_BYTES_AT_ONCE = 8 * MB


@dataclass(frozen=True)
class OldRows:
    identities_of: Callable[[Batch], Identities]
    index: KeyIndex
    stored: NumberedRows

    @classmethod
    async def read(cls, identities_of: Callable[[Batch], Identities], work: Work) -> Self:
        identities, stored = bytearray(), NumberedRows(work.door.machine)
        work.scratch.close_later(stored)
        async for batch in work.read(MASTER):
            identities += packed(identities_of(batch))
            stored.add(batch.lines())
        return cls(identities_of, KeyIndex(identities, work.door.machine), stored)

    def in_place_of(self, batch: Batch, is_removal: list[bool]) -> Iterator[Batch]:
        """Gives the batch in pieces, in which each removal has become the list's row with the removal's `_change`."""
        places, copies = self.index.find(packed(self.identities_of(batch)))
        has_old_row, numbers = np.array(is_removal) & (copies > 0), self.index.rows.take(places, mode='clip')
        for piece in within_size(self.stored.sizes(numbers) * has_old_row, _BYTES_AT_ONCE):
            part, chosen = batch.part(piece.start, piece.stop), np.flatnonzero(has_old_row[piece])
            lines, [notes] = part.lines().copy(), part.columns([CHANGE_FIELD])
            for at, old in zip(chosen, self.stored.get(numbers[piece][chosen]), strict=True):
                lines[at] = old if notes[at] is MISSING else codec.with_last_fields(old, {CHANGE_FIELD: notes[at]})
            part.rewrite(lines)
            yield part
