"""Joins rows into groups, with the best pairs first. It works in rounds, in which a group joins at most one other."""

import asyncio

import numpy as np

from dataset_merge.matching.links import Links
from dataset_merge.matching.similar.arrays import Indexes, Mask, ranges
from dataset_merge.matching.similar.judge import Judge

_ROUNDS_MAX = 60
_MEMBERS_COMPARED = 4
_JOINS_AT_ONCE = 5000


class Linker:
    def __init__(self, judge: Judge, source_bits: list[int]) -> None:
        """`source_bits` has a bit for each unique source of a row and its equals, or else 0."""
        self._judge = judge
        self._source_bits = source_bits.copy()
        self._count = len(source_bits)
        self._has_sources = any(source_bits)
        self.groups: Indexes = np.arange(self._count)

    async def links(self, pairs: Links, mean_chance_min: float) -> Links:
        """Gives the pairs that it joins. Two groups join only if their other members reach the mean chance too."""
        live = pairs
        joined = [Links.none()]
        for _ in range(_ROUNDS_MAX):
            live = self.undecided(live)
            chosen = self._disjoint(live.one, live.other)
            if not len(chosen):
                break
            for some in np.array_split(chosen, 1 + len(chosen) // _JOINS_AT_ONCE):
                joined.append(live.where(some[self._may_join(live.where(some), mean_chance_min)]))
                self._join(joined[-1])
                await asyncio.sleep(0)
            live = live.where(np.delete(np.arange(len(live.one)), chosen))
        return Links.joined(joined)

    def undecided(self, pairs: Links) -> Links:
        """Gives the best pair between each two groups that could still join, the best first."""
        pairs = pairs.where(np.argsort(-pairs.certainty, kind='stable'))
        pairs = pairs.where(np.sort(np.unique(self._pairs_of_groups(pairs.one, pairs.other), return_index=True)[1]))
        return pairs.where(self._are_apart(pairs.one, pairs.other))

    def _pairs_of_groups(self, one: Indexes, other: Indexes) -> Indexes:
        """Gives a number that is the same for all the pairs between the same two groups."""
        ours = self.groups[one]
        theirs = self.groups[other]
        return np.minimum(ours, theirs) * self._count + np.maximum(ours, theirs)

    def _are_apart(self, one: Indexes, other: Indexes) -> Mask:
        """Marks the pairs whose groups differ, and have no unique source in common."""
        ours = self.groups[one]
        theirs = self.groups[other]
        are_apart: Mask = ours != theirs
        if self._has_sources:
            both = zip(ours.tolist(), theirs.tolist(), strict=True)
            are_apart &= np.fromiter(
                (not self._source_bits[this] & self._source_bits[that] for this, that in both), bool
            )
        return are_apart

    def _disjoint(self, one: Indexes, other: Indexes) -> Indexes:
        """Takes the first pairs, so that no group is in two of them."""
        taken = set[int]()
        chosen = []
        for index, ends in enumerate(zip(self.groups[one].tolist(), self.groups[other].tolist(), strict=True)):
            if taken.isdisjoint(ends):
                taken.update(ends)
                chosen.append(index)
        return np.array(chosen, np.intp)

    def _may_join(self, pairs: Links, mean_chance_min: float) -> Mask:
        """Checks that other members of the two groups are alike too, which is what stops a chain."""
        one, other, chances = pairs
        members = np.argsort(self.groups, kind='stable')
        sizes = np.bincount(self.groups, minlength=self._count)
        starts = np.cumsum(sizes) - sizes
        ours = self.groups[one]
        theirs = self.groups[other]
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
        verdicts = self._judge.verdicts(left, right)
        totals = chances + np.bincount(links, verdicts.chances, len(one))
        means = totals / (1 + np.bincount(links, minlength=len(one)))
        may_join: Mask = (means >= chances.clip(max=mean_chance_min)) & (
            np.bincount(links, verdicts.is_barred, len(one)) == 0
        )
        return may_join

    def _join(self, links: Links) -> None:
        ours = self.groups[links.one]
        theirs = self.groups[links.other]
        renamed = np.arange(self._count)
        for this, that in zip(ours.tolist(), theirs.tolist(), strict=True):
            self._source_bits[this] |= self._source_bits[that]
        renamed[theirs] = ours
        self.groups = renamed[self.groups]
