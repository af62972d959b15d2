"""Finds the pairs that are worth comparing, in time that grows only as the rows do.

A term is something that copies are likely to share, such as a word or a cell of the map. Each row looks up the rows
that have its rarest terms until its budget is spent, and takes as partners those that share the most.
"""

import asyncio
from collections.abc import Callable, Iterable

import numpy as np
from numpy.typing import NDArray

from dataset_merge.matching.similar.arrays import (
    ROW_BITS,
    ROW_MASK,
    Hashes,
    Indexes,
    Mask,
    distinct,
    indexes_within_runs,
    is_first_of_run,
    pieces,
    ranges,
    runs,
)

_AT_ONCE = 200_000
# Each budget is for the whole input, followed by the least and the most that one row gets of it.
_LOOKUPS = 6_000_000
_LOOKUPS_OF_A_ROW = (60, 1000)
_PARTNERS = 300_000
_PARTNERS_OF_A_ROW = (4, 12)
_SLOT_BITS = 30
_SIZE_MAX = 255
_WEIGHT_BITS = 10
_SHARE_OF_THE_BEST = 8


class TermIndex:
    """Lists the rows of each term that several rows have.

    `rows` holds those lists end to end, and `starts` and `sizes` say where each is. A slot is an index into `rows`.
    """

    def __init__(self, entries: Iterable[Hashes], count: int) -> None:
        packed = bytearray()
        for part in entries:
            if len(part):
                packed += distinct(part).data.cast('B')
        everything = np.frombuffer(packed, np.uint64)
        everything.sort()
        rows = [np.zeros(0, np.int32)]
        sizes = [np.zeros(0, np.int32)]
        start = 0
        while start < len(everything):
            last = everything[min(start + _AT_ONCE, len(everything)) - 1]
            stop = int(np.searchsorted(everything, last | ROW_MASK, 'right'))
            piece = everything[start:stop]
            start = stop
            piece = piece[is_first_of_run(piece)]
            _, lengths = runs(piece >> np.uint64(ROW_BITS))
            rows.append((piece[np.repeat(lengths > 1, lengths)] & ROW_MASK).astype(np.int32))
            sizes.append(lengths[lengths > 1].astype(np.int32))
        del everything, packed
        self.count = count
        self.rows = np.concatenate(rows)
        self.sizes = np.concatenate(sizes)
        self.starts = np.cumsum(self.sizes) - self.sizes


async def likely_pairs(index: TermIndex, may_match: Callable[[Indexes, Indexes], Mask]) -> tuple[Indexes, Indexes]:
    """Gives each pair once, with its earlier row first. Small inputs can afford a wider search."""
    count = index.count
    lookups = int(np.clip(_LOOKUPS // count, *_LOOKUPS_OF_A_ROW))
    partners = int(np.clip(_PARTNERS // count, *_PARTNERS_OF_A_ROW))
    term_at = np.repeat(np.arange(len(index.sizes), dtype=np.int32), index.sizes)
    rarest_first = _rarest_first(index, term_at)
    found = [np.zeros(0, np.intp)]
    ends = np.cumsum(np.bincount(index.rows, minlength=count))
    for piece in pieces(np.full(count, lookups), _AT_ONCE):
        slots = rarest_first[ends[piece.start - 1] if piece.start else 0 : ends[piece.stop - 1]] % 2**_SLOT_BITS
        one, other, weights = _pairs_sharing_terms(index, slots, term_at[slots], lookups)
        is_possible = (one != other) & may_match(one, other)
        one, other = _best_partners(one[is_possible], other[is_possible], weights[is_possible], partners)
        found.append(np.minimum(one, other) << ROW_BITS | np.maximum(one, other))
        await asyncio.sleep(0)
    pairs = distinct(np.concatenate(found))
    return pairs >> ROW_BITS, pairs % 2**ROW_BITS


def _rarest_first(index: TermIndex, term_at: NDArray[np.int32]) -> Indexes:
    """Sorts the slots by row, and then by the rarity of their term. The slot is in the low bits of each result."""
    order = np.empty(len(index.rows), np.intp)
    for start in range(0, len(order), _AT_ONCE):
        piece = slice(start, start + _AT_ONCE)
        sizes = index.sizes[term_at[piece]].astype(np.intp)
        rank = np.where(sizes < 128, sizes, np.minimum(128 + np.sqrt(sizes).astype(np.intp), _SIZE_MAX))
        order[piece] = (index.rows[piece].astype(np.intp) << 8 | rank) << _SLOT_BITS | np.arange(
            start, start + len(rank)
        )
    order.sort()
    return order


def _pairs_sharing_terms(
    index: TermIndex, slots: Indexes, terms: NDArray[np.int32], lookups: int
) -> tuple[Indexes, Indexes, Indexes]:
    """Gives pairs of rows, each with the total weight of the terms through which they were found."""
    rows = index.rows[slots].astype(np.intp)
    sizes = index.sizes[terms]
    widths = np.minimum(sizes, lookups // 2)  # a common term leads only to the rows that are nearest in order
    before = np.cumsum(widths - 1) - (widths - 1)
    firsts, lengths = runs(rows)
    is_used = before - np.repeat(before[firsts], lengths) < lookups
    rows = rows[is_used]
    slots = slots[is_used]
    terms = terms[is_used]
    sizes = sizes[is_used]
    widths = widths[is_used]
    starts = np.clip(slots - widths // 2, index.starts[terms], index.starts[terms] + sizes - widths)
    weights = np.rint(8 * np.log(1 + index.count / sizes)).astype(np.intp)
    met = np.repeat(rows << ROW_BITS + _WEIGHT_BITS | weights, widths)
    met |= index.rows[ranges(starts, widths)].astype(np.intp) << _WEIGHT_BITS
    met.sort()
    firsts = np.flatnonzero(is_first_of_run(met >> _WEIGHT_BITS))
    pairs = met[firsts] >> _WEIGHT_BITS
    return pairs >> ROW_BITS, pairs & 2**ROW_BITS - 1, np.add.reduceat(met & 2**_WEIGHT_BITS - 1, firsts)


def _best_partners(one: Indexes, other: Indexes, weights: Indexes, partners: int) -> tuple[Indexes, Indexes]:
    """Keeps each row's heaviest pairs. Ties go to the nearest row, so that equals do not all choose the same few."""
    if not len(one):
        return one, other
    firsts, lengths = runs(one)
    is_close = weights * _SHARE_OF_THE_BEST >= np.repeat(np.maximum.reduceat(weights, firsts), lengths)
    one = one[is_close]
    other = other[is_close]
    weights = weights[is_close]
    rank = (one - one[0]) << 20 | 2**20 - 1 - weights.clip(max=2**20 - 1)
    order = np.sort(rank << ROW_BITS + 1 | np.abs(other - one) << 1 | (other > one))
    order = order[indexes_within_runs(one) < partners]
    one = (order >> ROW_BITS + 21) + one[0]
    distance = order >> 1 & 2**ROW_BITS - 1
    return one, np.where(order & 1, one + distance, one - distance)
