"""Finds rows by their identity, and groups or counts the identities of all the rows."""

from collections.abc import Iterator, Sequence
from functools import cached_property
from itertools import chain

import numpy as np
from numpy.typing import NDArray

from dataset_merge.machine import Machine
from dataset_merge.rows.keys import IDENTITY_BYTES, Identities, split_identities
from dataset_merge.spill.scratch import Budget, RowStore, Scratch
from dataset_merge.spill.sorted_runs import as_sortable, first_of_equals, stable_order

Numbers = NDArray[np.intp]
_NO_IDENTITY = bytes(IDENTITY_BYTES)  # it sorts first, and no hash is ever 0
_WORKING_COPIES = 4
_WORKING_BYTES_TO_GROUP_A_ROW = 64
_COUNTED_FOR_ONE_SORTED = 4


def packed(identities: Identities) -> bytes:
    return b''.join(identities if all(identities) else [identity or _NO_IDENTITY for identity in identities])  # type: ignore[arg-type]


class KeyIndex:
    def __init__(self, identities: bytearray, machine: Machine) -> None:
        """Empties `identities`, to save memory."""
        machine.check_memory(_WORKING_COPIES * len(identities))
        unsorted = as_sortable(identities)
        identities.clear()
        self.rows: Numbers = stable_order(unsorted)[len(unsorted) - np.count_nonzero(unsorted) :]
        """The numbers of the rows that have an identity, sorted by their identity."""
        self._identities = unsorted[self.rows]
        self._repeats = np.flatnonzero(self._identities[1:] == self._identities[:-1])

    def starts(self) -> Numbers:
        """Where each identity's rows start in `rows`."""
        return np.delete(np.arange(len(self.rows)), self._repeats + 1)

    def first_repeat(self) -> tuple[int, int] | None:
        """The first row whose identity comes again, and the next that has it."""
        if not len(self._repeats):
            return None
        at = self._repeats[self.rows[self._repeats].argmin()]
        return int(self.rows[at]), int(self.rows[at + 1])

    def find(self, identities: bytes) -> tuple[Numbers, Numbers]:
        """For each of these identities, gives where its rows start in `rows`, and how many there are."""
        wanted = as_sortable(identities)
        order = stable_order(wanted)  # sorted searches keep to the cache
        starts = np.zeros_like(order)
        counts = np.zeros_like(order)
        starts[order] = self._identities.searchsorted(wanted[order])
        if len(self._repeats):
            counts[order] = self._identities.searchsorted(wanted[order], 'right') - starts[order]
        elif len(self._identities):
            counts[:] = self._identities.take(starts, mode='clip') == wanted
        return starts, counts


class KeyedRows:
    """The rows that a run compares its own with, such as a master list or a memory's baselines.

    All are added before any is looked up. Memory then holds their identities, and the disk the rows.
    """

    def __init__(self, scratch: Scratch) -> None:
        self._scratch = scratch
        self._identities = bytearray()
        self.store = scratch.store(starts_in_memory=True)

    def add(self, identities: bytes, rows: Sequence[bytes]) -> None:
        self._identities += identities
        self.store.add(rows)

    @cached_property
    def index(self) -> KeyIndex:
        return KeyIndex(self._identities, self._scratch.machine)

    def numbers(self, starts: Numbers, counts: Numbers) -> Numbers:
        """Takes what `index.find` gave, and gives the numbers of the rows of each identity in turn."""
        nth = np.arange(counts.sum()) - np.repeat(np.cumsum(counts) - counts, counts)
        return self.index.rows[np.repeat(starts, counts) + nth]  # type: ignore[no-any-return]

    def look_up(self, starts: Numbers, counts: Numbers) -> Iterator[tuple[slice, list[bytes]]]:
        """Takes what `index.find` gave. Yields a slice of those identities at a time, with the rows of each in turn."""
        sizes = np.zeros(len(counts), np.intp)
        is_there = counts > 0
        sizes[is_there] = self.store.sizes(self.index.rows[starts[is_there]]) * counts[is_there]
        for piece in within_size(sizes, self._scratch.budget.piece_bytes):
            yield piece, self.store.get(self.numbers(starts[piece], counts[piece]).tolist())


class IdentityGroups:
    """Takes an identity for each row of a run, and says which rows have the same."""

    def __init__(self, scratch: Scratch) -> None:
        self._scratch = scratch
        self._earlier = scratch.store()
        self._latest = bytearray()
        self._usable = bytearray()

    def add(self, identities: Identities) -> None:
        self._latest += packed(identities)
        self._usable += bytes(map(bool, identities))
        if len(self._latest) > self._scratch.budget.piece_bytes:
            self._earlier.add([bytes(self._latest)])
            self._latest.clear()

    @property
    def usable(self) -> NDArray[np.bool_]:
        """Marks the rows that have an identity."""
        return np.frombuffer(self._usable, bool)

    def groups(self) -> Numbers:
        """Gives each row the number of the first with its identity. A share is sorted at a time, to spare memory."""
        shares = 1 + len(self._usable) // self._scratch.budget.identities_sorted_at_once
        groups = np.arange(len(self._usable))
        self._scratch.machine.check_memory(_WORKING_BYTES_TO_GROUP_A_ROW * len(groups) // shares)
        for share in range(shares):
            rows = [groups[:0]]
            identities = bytearray()
            for start, piece in self._pieces():
                chosen = np.flatnonzero(self.usable[start : start + len(piece)] & (piece[:, 1] % shares == share))
                rows.append(start + chosen)
                identities += piece[chosen].tobytes()
            members = np.concatenate(rows)
            groups[members] = members[first_of_equals(identities)]
        return groups

    def of_rows(self, rows: Numbers) -> list[bytes]:
        found = []
        if len(rows):
            for start, piece in self._pieces():
                within = rows[(rows >= start) & (rows < start + len(piece))]
                found += split_identities(piece[within - start].tobytes())
        return found

    def _pieces(self) -> Iterator[tuple[int, NDArray[np.uint64]]]:
        """Yields the number of a piece's first row, and its identities as pairs of 64-bit halves."""
        start = 0
        for piece in chain(self._earlier, [bytes(self._latest)]):
            yield start, np.frombuffer(piece, np.uint64).reshape(-1, 2)
            start += len(piece) // IDENTITY_BYTES


def count_distinct(store: RowStore, numbers: Sequence[int], budget: Budget) -> int:
    """Counts the different 8-byte hashes in these pieces of the store, with only a share of them in memory at once."""
    count = int(store.sizes(np.array(numbers, np.intp)).sum()) // np.uint64().itemsize
    shares = 1 + count // (_COUNTED_FOR_ONE_SORTED * budget.identities_sorted_at_once)
    distinct = 0
    for share in range(shares):
        pieces = (np.frombuffer(store.one(number), np.uint64) for number in numbers)
        hashes = np.concatenate([np.empty(0, np.uint64), *(piece[piece % shares == share] for piece in pieces)])
        hashes.sort()
        distinct += len(hashes) - int(np.count_nonzero(hashes[1:] == hashes[:-1]))
    return distinct


def fetched_in_pieces(store: RowStore, numbers: Numbers, budget: Budget) -> Iterator[list[bytes]]:
    """Gives these rows of the store, as many at a time as the budget allows."""
    for piece in within_size(store.sizes(numbers), budget.piece_bytes):
        yield store.get(numbers[piece].tolist())


def within_size(sizes: Numbers, bytes_max: int) -> Iterator[slice]:
    """Cuts rows of these sizes into runs of about that many bytes."""
    cuts = [0, *(np.flatnonzero(np.diff(np.cumsum(sizes) // bytes_max)) + 1).tolist(), len(sizes)]
    return map(slice, cuts, cuts[1:]) if len(sizes) else iter(())
