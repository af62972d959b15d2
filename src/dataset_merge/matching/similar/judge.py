"""What all the conditions of one rule say of a pair of rows."""

from collections.abc import Iterator, Sequence
from typing import Literal, NamedTuple

import numpy as np

from dataset_merge.matching.similar.arrays import Hashes, Indexes, Mask, Scores, index_entries, mixed
from dataset_merge.matching.similar.texts import Texts

_EARTH_RADIUS_METERS = 6_371_008.8
_GRIDS = 4
FEW_ROWS = 50
"""In an input of about this size, what is rare begins to mean something."""
_CODE_BONUS = 0.3
_SHARE_OF_A_THRESHOLD_IN_A_GROUP = 0.7
_AUTO_SCORE_IN_A_GROUP = 0.3


class Points:
    """Holds the rows as points in three dimensions, so the poles and the date line need no special care."""

    def __init__(self, latitudes: Scores, longitudes: Scores, meters_max: float) -> None:
        north = np.radians(latitudes)
        east = np.radians(longitudes)
        axes = np.cos(north) * np.cos(east), np.cos(north) * np.sin(east), np.sin(north)
        self._axes = [(_EARTH_RADIUS_METERS * axis).round(3) for axis in axes]
        half_angle = min(meters_max / _EARTH_RADIUS_METERS, np.pi) / 2
        self._chord_max = round(float(2 * _EARTH_RADIUS_METERS * np.sin(half_angle)), 3) + 0.002

    def share_of_the_limit(self, one: Indexes, other: Indexes) -> Scores:
        shares: Scores = np.sqrt(np.sum([(axis[one] - axis[other]) ** 2 for axis in self._axes], 0)) / self._chord_max
        return shares

    def terms(self) -> Iterator[tuple[Hashes, Indexes]]:
        """Puts each row in a cell of four shifted grids. Each axis can part near points in one grid, so one is left."""
        rows = np.arange(len(self._axes[0]))
        for grid in range(_GRIDS):
            cells = mixed(np.full(len(rows), grid))
            for axis in self._axes:
                cells = mixed(
                    cells + np.floor((axis / self._chord_max + grid) / _GRIDS).astype(np.int64).view(np.uint64)
                )
            yield cells, rows


class Verdicts(NamedTuple):
    scores: Scores
    meet_the_limits: Mask
    """The pair is within every stated threshold and distance."""
    may_share_a_group: Mask
    """The pair comes near enough to those limits to be in one group, if other rows link it."""


class Judge:
    def __init__(
        self,
        texts: Sequence[tuple[Texts, float | Literal['auto']]],
        points: Sequence[Points],
        blocks: Indexes,
        earlier_groups: Indexes,
    ) -> None:
        """Rows in one block meet the exact conditions. `earlier_groups` are those that the earlier rules made."""
        self._earlier_groups = earlier_groups
        self._texts = texts
        self._points = points
        self._blocks = blocks
        self._code_bonus = _CODE_BONUS * (len(blocks) + FEW_ROWS) / (len(blocks) + 2 * FEW_ROWS)
        self.is_auto = any(threshold == 'auto' for _, threshold in texts)

    def terms(self) -> Iterator[Hashes]:
        """Yields the entries for a `TermIndex`. They are salted by block, so a row finds only rows of its own."""
        salts = mixed(self._blocks)
        conditions: list[Texts | Points] = [*(texts for texts, _ in self._texts), *self._points]
        for condition in conditions:
            for hashes, rows in condition.terms():
                yield index_entries(hashes + salts[rows], rows)

    def are_within_reach(self, one: Indexes, other: Indexes) -> Mask:
        """Checks the exact conditions and the distances, which is quick."""
        within: Mask = self._blocks[one] == self._blocks[other]
        for points in self._points:
            within &= points.share_of_the_limit(one, other) <= 1
        return within

    def verdicts(self, one: Indexes, other: Indexes) -> Verdicts:
        """A pair's score is that of its weakest condition. If some conditions are "auto", only those count."""
        meet_the_limits = self.are_within_reach(one, other)
        scores = np.full(len(one), np.inf)
        may_share_a_group = meet_the_limits.copy()
        for texts, threshold in self._texts:
            likeness = texts.likeness(one, other)
            if threshold == 'auto':
                likeness += self._code_bonus * texts.shared_code(one, other)
                may_share_a_group &= likeness >= _AUTO_SCORE_IN_A_GROUP
            else:
                meet_the_limits &= likeness >= threshold
                may_share_a_group &= likeness >= _SHARE_OF_A_THRESHOLD_IN_A_GROUP * threshold
            if threshold == 'auto' or not self.is_auto:
                scores = np.minimum(scores, likeness)
        if not self._texts:
            for points in self._points:
                scores = np.minimum(scores, 1 - points.share_of_the_limit(one, other) / 2)
        return Verdicts(scores, meet_the_limits, may_share_a_group)

    def clashes(self, one: Indexes, other: Indexes) -> Indexes:
        """Gives a `Clash` for each pair. That is slow, so it skips the pairs that an earlier rule has matched."""
        clashes = np.zeros(len(one), np.intp)
        is_open = self._earlier_groups[one] != self._earlier_groups[other]
        for texts, _ in self._texts:
            clashes[is_open] = np.maximum(clashes[is_open], texts.clashes(one[is_open], other[is_open]))
        return clashes

    def have_other_words(self, one: Indexes, other: Indexes) -> Mask:
        """Marks the pairs whose names differ in a word or two, and that share no rare code."""
        differ = np.zeros(len(one), bool)
        for texts, _ in self._texts:
            differ |= texts.have_other_words(one, other)
        return differ

    def differ_only_by_typos(self, one: Indexes, other: Indexes) -> Mask:
        by_typos = np.ones(len(one), bool)
        for texts, _ in self._texts:
            by_typos &= texts.likeness_by_typos(one, other) > 0
        return by_typos
