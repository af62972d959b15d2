"""The rows of a master list, on the disk and by their identity, for the run's rows to update."""

from collections.abc import Iterator, Sequence

import numpy as np

from dataset_merge.rows.batch import Batch
from dataset_merge.rows.keys import Identities
from dataset_merge.spill.index import KeyedRows, fetched_in_pieces, packed
from dataset_merge.spill.scratch import Scratch


class OldRows:
    def __init__(self, rows: KeyedRows, scratch: Scratch) -> None:
        self._rows = rows
        self._budget = scratch.budget
        self._is_replaced = np.zeros(len(rows.store), bool)
        self.disagreeing = 0
        """How many further copies of a replaced identity stay. They are stored after the list's own rows."""
        self.updated = 0
        """How many of the list's identities have been replaced."""

    def look_up(self, identities: Identities) -> Iterator[tuple[slice, list[list[bytes]]]]:
        """Gives the list's rows for each identity, in pieces of a bounded size. A list may hold a key several times."""
        starts, counts = self._rows.index.find(packed(identities))
        for piece, found in self._rows.look_up(starts, counts):
            rows = iter(found)
            yield piece, [[next(rows) for _ in range(count)] for count in counts[piece].tolist()]

    def replace(self, identities: Identities, leaving: Sequence[bytes] = ()) -> None:
        """`leaving` has rows that stay in the list beside the one that replaces these."""
        starts, counts = self._rows.index.find(packed(identities))
        firsts = np.unique(self._rows.index.rows[starts[counts > 0]])
        newly_replaced = int((~self._is_replaced[firsts]).sum())
        self.updated += newly_replaced
        self._is_replaced[self._rows.numbers(starts, counts)] = True
        if leaving and newly_replaced:
            self._rows.store.add(leaving)
            self.disagreeing += len(leaving)

    def to_carry(self) -> Iterator[Batch]:
        numbers = np.flatnonzero(np.append(~self._is_replaced, np.ones(self.disagreeing, bool)))
        return map(Batch, fetched_in_pieces(self._rows.store, numbers, self._budget))
