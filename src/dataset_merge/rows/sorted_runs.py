"""A large set of identities, as a few sorted arrays of falling size."""

import numpy as np
from numpy.typing import NDArray

Identities = NDArray[np.complex128]

_SIZE_RATIO = 8
_NOT_NAN = np.uint64(2**64 - 1 - 2**62)


def as_sortable(packed: bytes) -> Identities:
    """complex128 is the one 16-byte type that numpy sorts and searches natively, first half first.

    Clearing one exponent bit in each half rules out NaN, which equals nothing, and leaves 126 bits.
    """
    halves: NDArray[np.uint64] = np.frombuffer(packed, '<u8') & _NOT_NAN
    return halves.view(np.complex128)


class SortedRuns:
    def __init__(self) -> None:
        self._runs: list[Identities] = []

    def add(self, packed: bytes) -> None:
        run = np.sort(as_sortable(packed))
        while self._runs and len(self._runs[-1]) < _SIZE_RATIO * len(run):
            run = _merge_into(self._runs.pop(), run)
        self._runs.append(run)

    def contains(self, packed: bytes) -> list[bool]:
        wanted = as_sortable(packed)
        order = np.argsort(wanted.real)  # searching in order keeps to the cache
        wanted = wanted[order]
        found = np.zeros(len(wanted), bool)
        for run in self._runs:
            found |= run.take(run.searchsorted(wanted), mode='clip') == wanted
        answer = np.empty_like(found)
        answer[order] = found
        return answer.tolist()


def _merge_into(older: Identities, newer: Identities) -> Identities:
    """Grows the older array where it is, so that a merge never holds two copies of it."""
    size = len(older)
    older.resize(size + len(newer), refcheck=False)
    older[size:] = newer
    older.sort(kind='stable')  # timsort, which sees the two runs and merges them in one pass
    return older
