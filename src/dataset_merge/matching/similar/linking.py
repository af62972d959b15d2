"""Joins rows into groups, in rounds, with the best pairs first.

In a round, each group joins at most one other. Under "auto", a pair counts for more the further it leads each side's
next best partner, so a row that is equally like several others stays apart unless it is very like them. A row's own
group is no rival, and neither is a row that it could not join.
"""

import asyncio

import numpy as np
from numpy.typing import NDArray

from dataset_merge.matching.links import Links
from dataset_merge.matching.similar.arrays import Indexes, Mask, Scores, indexes_within_runs, ranges
from dataset_merge.matching.similar.clashes import Clash
from dataset_merge.matching.similar.judge import FEW_ROWS, Judge

_ROUNDS_MAX = 60
_MEMBERS_COMPARED = 5
_CLASHES_AT_ONCE = 20_000
_NEEDED = 0.8
"""Under "auto", a pair's score and its lead over its rivals must add up to this."""
_VARIANT_SCORE_MIN = 0.8
_NEEDED_ACROSS_UNIQUE_SOURCES = 0.85
_LESS_IF_ALL_ROWS_HAVE_A_PARTNER = 0.5
_USUAL_OVERLAP = 0.3
_RIVAL_MIN = 0.25
_RIVAL_MIN_AMONG_FEW = 0.6
_CERTAIN_AT_A_SURPLUS_OF = 0.8


class Linker:
    def __init__(self, judge: Judge, source_bits: list[int], joins_possible: int) -> None:
        """`source_bits` has a bit for each unique source of a row and its equals, or else 0.

        `joins_possible` is how many joins there would be if every row outside the largest source found a partner.
        """
        self._judge = judge
        self._source_bits = source_bits
        self._count = len(source_bits)
        self._has_a_source = np.fromiter(map(bool, source_bits), bool, self._count)
        self._joins_possible = joins_possible
        self._joins_made = sum(bit.bit_count() - 1 for bit in source_bits if bit)
        self._groups: Indexes = np.arange(self._count)
        self._has_variants = np.zeros(self._count, bool)

    async def links(self, one: Indexes, other: Indexes, scores: Scores) -> list[Links]:
        """Chooses among pairs that meet every stated threshold, and gives the links of each round."""
        order = np.argsort(-scores, kind='stable')
        order = order[scores[order] > _RIVAL_MIN] if self._judge.is_auto else order
        one = one[order]
        other = other[order]
        scores = scores[order]
        clashes = np.zeros(len(one), np.int8)
        is_checked = np.zeros(len(one), bool)
        live = np.arange(len(one))
        links = []
        is_a_typo = self._judge.differ_only_by_typos(one, other)
        for _ in range(_ROUNDS_MAX):
            live = live[clashes[live] == Clash.NONE]
            pairs, firsts = np.unique(self._pairs_of_groups(one[live], other[live]), return_index=True)
            live = live[firsts]
            (certain, doubtful) = (clashes == kind for kind in (Clash.CERTAIN, Clash.UNLESS_MISTYPED))
            is_barred = np.isin(pairs, self._pairs_of_groups(one[certain], other[certain]))
            is_barred |= np.isin(pairs, self._pairs_of_groups(one[doubtful], other[doubtful])) & ~is_a_typo[live]
            live = np.sort(live[~is_barred & self._are_apart(one[live], other[live])])
            certainty = np.full(len(one), -1.0)
            certainty[live] = self._certainty(one[live], other[live], scores[live])
            if not len(wanted := live[certainty[live] >= 0]):
                break
            unchecked = wanted[~is_checked[wanted]]
            clashes[unchecked] = await self._clashes(one[unchecked], other[unchecked])
            is_checked[unchecked] = True
            clashes[self._other_variants(unchecked, Links(one, other, scores), clashes, is_a_typo)] = Clash.CERTAIN
            chosen = self._disjoint(wanted[clashes[wanted] == Clash.NONE], one, other)
            may_join = await self._may_join(one[chosen], other[chosen], is_a_typo[chosen])
            clashes[chosen[~may_join]] = Clash.CERTAIN
            links.append(Links(one, other, certainty).where(chosen[may_join]))
            self._join(links[-1])
        return links

    def _other_variants(self, checked: Indexes, pairs: Links, clashes: NDArray[np.int8], is_a_typo: Mask) -> Indexes:
        """Gives the checked pairs that are two variants, although they do not clash.

        A row that clashes with a very similar row is one of a range of variants, and there any added word, such as
        "Vegan", makes another. This is skipped across unique sources, where each variant takes its best partner anyway.
        """
        variants = pairs.where(
            checked[(clashes[checked] == Clash.CERTAIN) & (pairs.certainty[checked] >= _VARIANT_SCORE_MIN)]
        )
        self._has_variants[variants.one] = self._has_variants[variants.other] = True
        checked = checked[(clashes[checked] == Clash.NONE) & ~is_a_typo[checked]]
        one = pairs.one[checked]
        other = pairs.other[checked]
        is_open = (self._has_variants[one] | self._has_variants[other]) & ~(
            self._has_a_source[one] & self._has_a_source[other]
        )
        return checked[is_open][self._judge.have_other_words(one[is_open], other[is_open])]

    def _pairs_of_groups(self, one: Indexes, other: Indexes) -> Indexes:
        """Gives a number that is the same for all the pairs between the same two groups."""
        ours = self._groups[one]
        theirs = self._groups[other]
        return np.minimum(ours, theirs) * self._count + np.maximum(ours, theirs)

    def _are_apart(self, one: Indexes, other: Indexes) -> Mask:
        """Marks the pairs whose groups differ, and have no unique source in common."""
        ours = self._groups[one]
        theirs = self._groups[other]
        are_apart: Mask = ours != theirs
        if self._has_a_source.any():
            both = zip(ours.tolist(), theirs.tolist(), strict=True)
            are_apart &= np.fromiter(
                (not self._source_bits[this] & self._source_bits[that] for this, that in both), bool
            )
        return are_apart

    def _certainty(self, one: Indexes, other: Indexes, scores: Scores) -> Scores:
        """Takes pairs with the best score first. It gives a value below 0 for those that are not to be joined."""
        if not self._judge.is_auto:
            return scores
        ends = self._groups[np.stack([one, other], 1).ravel()]
        both = np.repeat(scores, 2)
        order = np.argsort(ends, kind='stable')
        ranks = np.empty(len(ends), np.intp)
        ranks[order] = indexes_within_runs(ends[order])
        best, second = np.zeros((2, self._count))
        best[ends[ranks == 0]] = both[ranks == 0]
        second[ends[ranks == 1]] = both[ranks == 1]
        # Among few rows, having no rival shows little.
        rival_min = _RIVAL_MIN + (_RIVAL_MIN_AMONG_FEW - _RIVAL_MIN) * FEW_ROWS / (FEW_ROWS + self._count)
        lead = scores - np.where(ranks == 0, second[ends], best[ends]).clip(rival_min).reshape(-1, 2).mean(1)
        # The more rows of unique sources have found a partner, the likelier it is that the rest have one too.
        overlap = min(1, (self._joins_made + _USUAL_OVERLAP * FEW_ROWS) / (self._joins_possible + FEW_ROWS))
        across_sources = _NEEDED_ACROSS_UNIQUE_SOURCES - _LESS_IF_ALL_ROWS_HAVE_A_PARTNER * overlap
        needed = np.where(self._has_a_source[one] & self._has_a_source[other], across_sources, _NEEDED)
        surplus = (scores + lead - needed).round(5)
        return np.where(surplus < 0, -1, (0.5 + surplus / _CERTAIN_AT_A_SURPLUS_OF / 2).clip(max=0.99))

    def _disjoint(self, wanted: Indexes, one: Indexes, other: Indexes) -> Indexes:
        """Takes the best pairs, so that no group is in two of them."""
        taken = set[int]()
        chosen = []
        ours = self._groups[one[wanted]].tolist()
        theirs = self._groups[other[wanted]].tolist()
        for index, this, that in zip(wanted.tolist(), ours, theirs, strict=True):
            if this not in taken and that not in taken:
                taken.update((this, that))
                chosen.append(index)
        return np.array(chosen, np.intp)

    async def _may_join(self, one: Indexes, other: Indexes, is_a_typo: Mask) -> Mask:
        """Checks that other members of the two groups are alike too, which is what stops a chain."""
        members = np.argsort(self._groups, kind='stable')
        sizes = np.bincount(self._groups, minlength=self._count)
        starts = np.cumsum(sizes) - sizes
        ours = self._groups[one]
        theirs = self._groups[other]
        width = sizes[ours].clip(max=_MEMBERS_COMPARED)
        height = sizes[theirs].clip(max=_MEMBERS_COMPARED)
        links = np.repeat(np.arange(len(one)), width * height)
        cells = ranges(np.zeros_like(one), width * height)
        left, right = (
            members[starts[group][links] + place * (sizes[group][links] - 1) // (taken[links] - 1).clip(1)]
            for group, place, taken in ((ours, cells % width[links], width), (theirs, cells // width[links], height))
        )
        is_new = (left != one[links]) | (right != other[links])
        links = links[is_new]
        left = left[is_new]
        right = right[is_new]
        clashes = await self._clashes(left, right)
        is_wrong = clashes > np.where(is_a_typo[links], Clash.UNLESS_MISTYPED, Clash.NONE)
        is_wrong |= ~self._judge.verdicts(left, right).may_share_a_group
        return np.bincount(links[is_wrong], minlength=len(one)) == 0

    async def _clashes(self, one: Indexes, other: Indexes) -> Indexes:
        clashes = np.zeros(len(one), np.intp)
        order = np.argsort(one, kind='stable')  # a row's words are then cut up once for all its pairs
        for start in range(0, len(one), _CLASHES_AT_ONCE):
            piece = order[start : start + _CLASHES_AT_ONCE]
            clashes[piece] = self._judge.clashes(one[piece], other[piece])
            await asyncio.sleep(0)
        return clashes

    def _join(self, links: Links) -> None:
        ours = self._groups[links.one]
        theirs = self._groups[links.other]
        renamed = np.arange(self._count)
        for this, that in zip(ours.tolist(), theirs.tolist(), strict=True):
            self._source_bits[this] |= self._source_bits[that]
        renamed[theirs] = ours
        self._groups, self._joins_made = renamed[self._groups], self._joins_made + len(ours)
