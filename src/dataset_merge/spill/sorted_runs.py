"""A large set of identities, as a few sorted arrays of falling size. The oldest may lie on the disk."""

import weakref
from itertools import repeat

import numpy as np
from numpy.typing import NDArray

from dataset_merge.machine import Machine
from dataset_merge.spill.scratch import Scratch, read_at

Sortable = NDArray[np.complex128]

_SIZE_RATIO = 12
_AT_ONCE = 500_000
_GUESSES = 3
_LAST_STEPS = (8, 4, 2, 1)
_HALF_BITS = 62
_FIRST_FILTER_BITS = 21
_PREFIX_BITS = 32
_FINITE_AND_POSITIVE = np.uint64(2**_HALF_BITS - 1)


def as_sortable(packed: bytes | bytearray) -> Sortable:
    """complex128 is the one 16-byte type that numpy sorts and searches natively, first half first.

    Clearing two bits in each half rules out NaN, and makes doubles sort as their bits do. That leaves 124 bits.
    """
    halves: NDArray[np.uint64] = np.frombuffer(packed, '<u8') & _FINITE_AND_POSITIVE
    return halves.view(np.complex128)


def first_of_equals(packed: bytearray) -> NDArray[np.intp]:
    """For each identity, the index of the first that is equal to it. Empties `packed`, to save memory."""
    identities = as_sortable(packed)
    packed.clear()
    order = stable_order(identities)
    identities = identities[order]
    run_starts = np.arange(len(order))
    run_starts[1:][identities[1:] == identities[:-1]] = 0
    del identities
    firsts = np.empty_like(order)
    firsts[order] = order[np.maximum.accumulate(run_starts, out=run_starts)]
    return firsts


class _OnDisk:
    """A sorted array on the disk. Memory keeps each identity's first four bytes, which say where to look."""

    def __init__(self, run: Sortable, machine: Machine) -> None:
        machine.check_disk()
        path = machine.new_file('.identities')
        run.tofile(path)
        self._file = path.open('rb')
        self._prefixes = np.empty(len(run), np.uint32)
        weakref.finalize(self, self._file.close)
        for start in range(0, len(run), _AT_ONCE):
            self._prefixes[start : start + _AT_ONCE] = _prefixes(run[start : start + _AT_ONCE])

    def holds(self, wanted: Sortable) -> NDArray[np.bool_]:
        prefixes = _prefixes(wanted)
        found = np.zeros(len(wanted), bool)
        size = wanted.itemsize
        unsure = np.arange(len(wanted))
        at = self._prefixes.searchsorted(prefixes)
        while len(unsure):
            may_be = (at < len(self._prefixes)) & (self._prefixes.take(at, mode='clip') == prefixes[unsure])
            unsure = unsure[may_be]
            at = at[may_be]
            stored = b''.join(map(read_at, repeat(self._file.fileno()), repeat(size), (at * size).tolist()))
            is_it = np.frombuffer(stored, wanted.dtype) == wanted[unsure]
            found[unsure] = is_it
            unsure = unsure[~is_it]
            at = at[~is_it] + 1
        return found


def _prefixes(identities: Sortable) -> NDArray[np.uint32]:
    return (identities.real.view(np.int64) >> (_HALF_BITS - _PREFIX_BITS)).astype(np.uint32)


class SortedRuns:
    def __init__(self, scratch: Scratch | None) -> None:
        """The arrays go to the disk only on a machine whose memory has a limit."""
        self._scratch = scratch if scratch and scratch.machine.on_platform else None
        self._runs: list[Sortable] = []
        self._on_disk: list[_OnDisk] = []
        self._build_filter(_FIRST_FILTER_BITS)

    def add(self, packed: bytes) -> NDArray[np.bool_]:
        """Adds the identities, and says of each whether it is new."""
        given = as_sortable(packed)
        order = stable_order(given)  # of equal ones the first stays first, and sorted searches keep to the cache
        ordered = given[order]
        is_new = np.ones(len(ordered), bool)
        is_new[1:] = ordered[1:] != ordered[:-1]
        slots = self._slots(ordered)
        unsure = np.flatnonzero(is_new & self._slot_is_taken[slots])
        for run in self._runs:
            found = _holds(run, ordered[unsure])
            is_new[unsure[found]] = False
            unsure = unsure[~found]
        for stored in self._on_disk:
            is_new[is_new] = ~stored.holds(ordered[is_new])
        self._slot_is_taken[slots] = True
        if is_new.any():
            self._add_run(ordered[is_new])
        answer = np.empty_like(is_new)
        answer[order] = is_new
        return answer

    def holds(self, packed: bytes) -> NDArray[np.bool_]:
        given = as_sortable(packed)
        held = np.zeros(len(given), bool)
        unsure = np.flatnonzero(self._slot_is_taken[self._slots(given)])
        for run in self._runs:
            held[unsure] |= _holds(run, given[unsure])
        for stored in self._on_disk:
            held |= stored.holds(given)
        return held

    def _add_run(self, run: Sortable) -> None:
        while self._runs and len(self._runs[-1]) < _SIZE_RATIO * len(run):
            run = _merge_into(self._runs.pop(), run)
        self._runs.append(run)
        if self._scratch and self._runs[0].nbytes > self._scratch.budget.identity_bytes:
            self._on_disk.append(_OnDisk(self._runs.pop(0), self._scratch.machine))
            self._build_filter(self._filter_bits)
        elif 2 * sum(map(len, self._runs)) > len(self._slot_is_taken):
            self._build_filter(self._filter_bits + 2)

    def _build_filter(self, bits: int) -> None:
        """A byte for each prefix that some identity has, which spares most new identities the search."""
        self._filter_bits = bits
        self._slot_is_taken = np.zeros(2**bits, bool)
        for run in self._runs:
            for start in range(0, len(run), _AT_ONCE):
                self._slot_is_taken[self._slots(run[start : start + _AT_ONCE])] = True

    def _slots(self, identities: Sortable) -> NDArray[np.int64]:
        return identities.real.view(np.int64) >> (_HALF_BITS - self._filter_bits)


def _holds(run: Sortable, wanted: Sortable) -> NDArray[np.bool_]:
    """A guess touches far less memory than a binary search, which is left with the few that were guessed wrong."""
    at = _guess_places(run.view(np.int64), wanted.real.view(np.int64))
    here = run.take(at, mode='clip')
    after = run.take(at + 1, mode='clip')
    found: NDArray[np.bool_] = here == wanted
    unsure = np.flatnonzero(~(found | (here.real < wanted.real) & (wanted.real < after.real)))
    found[unsure] = run.take(run.searchsorted(wanted[unsure]), mode='clip') == wanted[unsure]
    return found


def _guess_places(halves: NDArray[np.int64], first_halves: NDArray[np.int64]) -> NDArray[np.intp]:
    """Hashes are spread evenly, so the difference between two tells about how far apart they stand."""
    density = len(halves) / 2 / 2**_HALF_BITS
    at: NDArray[np.intp] = (first_halves * density).astype(np.intp)
    for _ in range(_GUESSES):
        at += ((first_halves - halves.take(2 * at, mode='clip')) * density).astype(np.intp)
    at -= _LAST_STEPS[0]
    for step in _LAST_STEPS:
        at += step * (halves.take(2 * (at + step), mode='clip') <= first_halves)
    return at


def stable_order(identities: Sortable) -> NDArray[np.intp]:
    """A stable argsort, five times as fast: a plain sort of integers that carry their index does nearly all of it."""
    index_bits = (1 << len(identities).bit_length()) - 1
    tagged = identities.real.view(np.int64) & ~index_bits | np.arange(len(identities))
    rough: NDArray[np.intp] = np.sort(tagged) & index_bits
    return rough[np.argsort(identities[rough], kind='stable')]


def _merge_into(older: Sortable, newer: Sortable) -> Sortable:
    """Grows the older array where it is, so that a merge never holds two copies of it."""
    size = len(older)
    older.resize(size + len(newer), refcheck=False)
    older[size:] = newer
    older.sort(kind='stable')  # timsort, which sees the two runs and merges them in one pass
    return older
