"""The rows of a master list, on the disk and by their identity, for the run's rows to update."""

from collections.abc import AsyncIterable, Callable, Iterator, Sequence
from typing import Self

import numpy as np

from dataset_merge.machine import MB
from dataset_merge.rows.batch import Batch
from dataset_merge.rows.keys import Identities
from dataset_merge.spill.lookup import KeyIndex, NumberedRows, Numbers, packed, within_size
from dataset_merge.spill.scratch import Scratch

_BYTES_AT_ONCE = 4 * MB


class OldRows:
    def __init__(self, index: KeyIndex, stored: NumberedRows, count: int) -> None:
        self._index = index
        self._stored = stored
        self._is_replaced = np.zeros(count, bool)
        self.disagreeing = 0
        """How many further copies of a replaced identity stay. They are stored after the list's own rows."""
        self.updated = 0
        """How many of the list's identities have been replaced."""

    @classmethod
    async def read(
        cls, batches: AsyncIterable[Batch], identities_of: Callable[[Batch], Identities], scratch: Scratch
    ) -> Self:
        identities = bytearray()
        stored = NumberedRows(scratch.machine)
        count = 0
        scratch.close_later(stored)
        async for batch in batches:
            identities += packed(identities_of(batch))
            stored.add(batch.lines())
            count += len(batch)
        return cls(KeyIndex(identities, scratch.machine), stored, count)

    def look_up(self, identities: Identities) -> Iterator[tuple[slice, list[list[bytes]]]]:
        """Gives the list's rows for each identity, in pieces of a bounded size. A list may hold a key several times."""
        starts, counts = self._index.find(packed(identities))
        sizes = np.zeros(len(identities), np.intp)
        is_there = counts > 0
        sizes[is_there] = self._stored.sizes(self._index.rows[starts[is_there]]) * counts[is_there]
        for piece in within_size(sizes, _BYTES_AT_ONCE):
            rows = iter(self._stored.get(self._numbers(starts[piece], counts[piece])))
            yield piece, [[next(rows) for _ in range(count)] for count in counts[piece].tolist()]

    def replace(self, identities: Identities, leaving: Sequence[bytes] = ()) -> None:
        """`leaving` has rows that stay in the list beside the one that replaces these."""
        starts, counts = self._index.find(packed(identities))
        firsts = np.unique(self._index.rows[starts[counts > 0]])
        newly_replaced = int((~self._is_replaced[firsts]).sum())
        self.updated += newly_replaced
        self._is_replaced[self._numbers(starts, counts)] = True
        if leaving and newly_replaced:
            self._stored.add(list(leaving))
            self.disagreeing += len(leaving)

    def to_carry(self) -> Iterator[Batch]:
        numbers = np.flatnonzero(np.append(~self._is_replaced, np.ones(self.disagreeing, bool)))
        for piece in within_size(self._stored.sizes(numbers), _BYTES_AT_ONCE):
            yield Batch(self._stored.get(numbers[piece]))

    def _numbers(self, starts: Numbers, counts: Numbers) -> Numbers:
        """The numbers of the rows of each identity in turn."""
        nth = np.arange(counts.sum()) - np.repeat(np.cumsum(counts) - counts, counts)
        return self._index.rows.take(np.repeat(starts, counts) + nth)  # type: ignore[no-any-return]
