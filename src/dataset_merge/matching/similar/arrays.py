"""Small pieces of array work that the files here share."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

Indexes = NDArray[np.intp]
Mask = NDArray[np.bool_]
Scores = NDArray[np.float64]
Hashes = NDArray[np.uint64]

ROW_BITS = 28
ROW_MASK = np.uint64(2**ROW_BITS - 1)


def ranges(starts: NDArray[Any], sizes: NDArray[Any]) -> Indexes:
    """Gives all the indexes of these ranges, one range after another."""
    ends = np.cumsum(sizes, dtype=np.intp)
    indexes: Indexes = np.repeat(starts - ends + sizes, sizes)
    indexes += np.arange(len(indexes))
    return indexes


def is_first_of_run(ordered: NDArray[Any]) -> Mask:
    is_first = np.ones(len(ordered), bool)
    is_first[1:] = ordered[1:] != ordered[:-1]
    return is_first


def runs(ordered: NDArray[Any]) -> tuple[Indexes, Indexes]:
    """Gives the start and the length of each run of equal values."""
    starts = np.flatnonzero(is_first_of_run(ordered))
    return starts, np.diff(starts, append=len(ordered))


def indexes_within_runs(ordered: NDArray[Any]) -> Indexes:
    """Numbers the items of each run of equal values from 0."""
    starts, sizes = runs(ordered)
    return ranges(np.zeros_like(starts), sizes)


def distinct(values: NDArray[Any]) -> NDArray[Any]:
    """Sorts its argument in place, which is several times faster than `np.unique`."""
    values.sort()
    return values[is_first_of_run(values)]


def pieces(sizes: NDArray[Any], total_max: int, count_max: int = 2**ROW_BITS) -> Iterator[slice]:
    """Cuts items into pieces of about this total size, so that working arrays stay small."""
    ends = np.cumsum(sizes, dtype=np.intp)
    start = 0
    while start < len(ends):
        stop = min(int(np.searchsorted(ends, ends[start] + total_max, 'right')), start + count_max)
        yield slice(start, stop)
        start = stop


def mixed(values: NDArray[Any]) -> Hashes:
    """Scrambles numbers into 64-bit hashes."""
    hashes = values.astype(np.uint64) * np.uint64(0x9E3779B97F4A7C15)
    hashes ^= hashes >> np.uint64(31)
    hashes *= np.uint64(0xBF58476D1CE4E5B9)
    return hashes


def index_entries(hashes: Hashes, rows: Indexes) -> Hashes:
    """Packs each term's hash above the number of its row, so that sorting lists the rows of each term."""
    packed: Hashes = hashes & ~ROW_MASK | rows.astype(np.uint64)
    return packed
