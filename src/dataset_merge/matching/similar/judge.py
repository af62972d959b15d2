"""What all the conditions of one rule say of a pair of rows."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from dataset_merge.matching.similar.arrays import (
    Hashes,
    Indexes,
    Mask,
    Scores,
    index_entries,
    indexes_within_runs,
    mixed,
)
from dataset_merge.matching.similar.clashes import Clash
from dataset_merge.matching.similar.fields import LOCATING, NEAR_FROM, PERSONAL, Role
from dataset_merge.matching.similar.model import Lesson, Matrix, chance_of, lesson_terms, log_odds
from dataset_merge.matching.similar.signals import Evidence, Signals
from dataset_merge.matching.similar.texts import Texts

SURE_FROM = 0.925
LIKELY_FROM = 0.3
"""It is low because the trees are too cautious on unfamiliar data."""
_MEAN_CHANCES_IN_A_LIKELY_GROUP = (0.15, 0.4)
FEW_ROWS = 50
"""In an input of about this size, what is rare begins to mean something."""
_ENOUGH_ROWS = 200
_EARTH_RADIUS_METERS = 6_371_008.8
_GRIDS = 4
_CODE_BONUS = 0.3
_SHARE_OF_A_THRESHOLD_IN_A_GROUP = 0.7
_FEW_JOINS = 5
_MOSTLY_ACROSS = 0.6
_NEARLY_ALL_ACROSS = 0.8
_RIVAL_MIN = 0.25
_CLOSE = 0.1
_PARTNER_FROM = 0.5
_JUDGED_FROM = 0.25
_PAIRS_JUDGED = 40_000
_SHARE_OF_THE_BEST = 0.6
_ALWAYS_JUDGED_FROM = 0.5
_VARIANT_SCORE_MIN = 0.8
_PLAIN_FROM = 0.7
_PLAIN_ODDS = 3.5
_ENOUGH_RARITY = 0.99
_VOUCHES_FOR_WORDS = 1.0
_VOUCHES_FOR_A_SPELLING = 0.5
_WIDE_OVERLAP = 0.5
_VETOES = Clash.VARIANT | Clash.HOUSE
_ANOTHER_NAME = Clash.NUMBER | Clash.EDITION | Clash.REPLACED_WORD
_IN_A_NAME = _ANOTHER_NAME | Clash.OTHER_WORDS | Clash.ADDED_NUMBER
_AGAINST_A_THRESHOLD = _ANOTHER_NAME | Clash.TWO_KNOWN_WORDS | Clash.STREET | Clash.DETAIL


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
    chances: Scores
    """How likely each pair is one thing. Under stated thresholds alone, it is the pair's likeness."""
    is_sure: Mask
    is_likely: Mask
    is_barred: Mask
    """The two rows may not be in one group, whichever rows link them."""


class Crowd(NamedTuple):
    """What is known of each row from the other rules and from its sources."""

    blocks: Indexes
    """Rows in one block meet the rule's exact conditions."""
    sources: NDArray[np.int64]
    """A bit for the source of the row and of each of its equals."""
    are_sources_unique: bool
    repeats: Indexes
    """How many rows have the same texts, beyond one in each source."""
    chance_of_one_source: float
    """How likely any two rows are to be from the same source."""
    joins_made: int
    """How many rows have an equal row in an earlier source."""
    joins_possible: int
    """How many joins there would be if every row outside the largest source found a partner."""


class Judge:
    """The first "auto" condition is weighed by the model. Any other condition must hold beside it."""

    def __init__(self, texts: Sequence[Texts], points: Sequence[Points], crowd: Crowd) -> None:
        self._texts = sorted(texts, key=lambda each: each.threshold != 'auto')
        self._points = points
        self._crowd = crowd
        self._count = len(crowd.blocks)
        self.is_auto = any(each.threshold == 'auto' for each in texts)
        self._has_more_conditions = bool(points or texts[1:] or crowd.blocks.any())
        self._best, self._second_best, self._close_rivals = np.zeros((3, self._count))
        self._has_variants = np.zeros(self._count, bool)
        self._overlap = 0.0
        """The share of the rows that seem to have a partner in another source, of those that could."""
        self._share_across = 0.0
        """It is 1 if no source seems to repeat a thing, and 0 if copies fall into the sources as by chance."""
        self._lesson: Lesson | None = None

    @property
    def mean_chance_in_a_likely_group(self) -> float:
        """Sources that seldom repeat a thing leave little reason to believe in a large group."""
        return float(np.interp(self._share_across, (0, 1), _MEAN_CHANCES_IN_A_LIKELY_GROUP))

    def terms(self) -> Iterator[Hashes]:
        """Yields the entries for a `TermIndex`. They are salted by block, so a row finds only rows of its own."""
        salts = mixed(self._crowd.blocks)
        conditions: list[Texts | Points] = [*self._texts, *self._points]
        for condition in conditions:
            for hashes, rows in condition.terms():
                yield index_entries(hashes + salts[rows], rows)

    def are_within_reach(self, one: Indexes, other: Indexes) -> Mask:
        """Checks the exact conditions and the distances, which is quick."""
        within: Mask = self._crowd.blocks[one] == self._crowd.blocks[other]
        for points in self._points:
            within &= points.share_of_the_limit(one, other) <= 1
        return within

    def likeness(self, one: Indexes, other: Indexes) -> tuple[Scores, Scores]:
        """Gives each pair's score by its weakest condition, and the least share of a stated threshold that it has."""
        scores = np.full(len(one), np.inf)
        reached = np.where(self.are_within_reach(one, other), np.inf, 0)
        for texts in self._texts:
            likeness = np.where(one == other, 1, texts.likeness(one, other))
            if texts.threshold == 'auto':
                scores = np.minimum(scores, likeness + _CODE_BONUS * texts.shared_code(one, other))
            else:
                reached = np.minimum(reached, likeness / texts.threshold)
                scores = scores if self.is_auto else np.minimum(scores, likeness)
        if not self._texts:
            for points in self._points:
                scores = np.minimum(scores, 1 - points.share_of_the_limit(one, other) / 2)
        return scores, reached

    def worth_judging(self, one: Indexes, other: Indexes, scores: Scores) -> Mask:
        """Takes all the candidates, and notes each row's rivals among them. It marks those that have a chance."""
        rows = np.concatenate([one, other])
        both = np.tile(scores, 2)
        order = np.lexsort((-both, rows))
        ranks = indexes_within_runs(rows[order])
        for rank, held in enumerate((self._best, self._second_best)):
            held[rows[order[ranks == rank]]] = both[order[ranks == rank]]
        self._close_rivals = np.bincount(rows, both > self._best[rows] - _CLOSE, self._count)
        crowd = self._crowd
        is_mutual = scores >= np.maximum(self._best[one], self._best[other]).clip(_PARTNER_FROM)
        is_across = self._are_across_sources(one, other)
        joins = crowd.joins_made + int((is_mutual & is_across).sum())
        within = int((is_mutual & ~is_across).sum() + crowd.repeats.sum()) + _FEW_JOINS * crowd.chance_of_one_source
        by_chance = (joins + within + _FEW_JOINS) * crowd.chance_of_one_source
        self._share_across = 1 if crowd.are_sources_unique else max(0, 1 - within / by_chance) * (joins > _FEW_JOINS)
        self._overlap = min(1, joins / (crowd.joins_possible + FEW_ROWS))
        if self._texts:
            is_close = scores >= _VARIANT_SCORE_MIN
            are_variants = np.fromiter(
                map(self._texts[0].clashes.are_variants, one[is_close].tolist(), other[is_close].tolist()), bool
            )
            self._has_variants[one[is_close][are_variants]] = True
            self._has_variants[other[is_close][are_variants]] = True
        is_a_best = scores >= _SHARE_OF_THE_BEST * np.minimum(self._best[one], self._best[other])
        has_a_chance = is_a_best & (scores >= _JUDGED_FROM)
        # Judging is slow, so a large input can afford only the best of its weak pairs.
        affordable = np.sort(scores[has_a_chance])[-_PAIRS_JUDGED - self._count // 4 :]
        has_a_chance &= scores >= affordable.min(initial=1)
        return (scores >= _ALWAYS_JUDGED_FROM) | has_a_chance | (not self.is_auto)

    def learn(self, one: Indexes, other: Indexes, are_same: Mask) -> None:
        if self.is_auto:
            odds, terms = self._odds_and_terms(one, other)
            self._lesson = Lesson(terms, odds, are_same)

    def most_useful(self, one: Indexes, other: Indexes, chances: Scores, stakes: Scores, count: int) -> Indexes:
        """Picks the pairs whose answers would teach the most. `stakes` grows with the rows that each would move."""
        assert self._lesson  # noqa: S101
        return self._lesson.most_useful(self._odds_and_terms(one, other)[1], chances, stakes, count)

    def verdicts(self, one: Indexes, other: Indexes) -> Verdicts:
        scores, reached = self.likeness(one, other)
        evidence = [Evidence(texts, one, other) for texts in self._texts]
        is_barred = reached < _SHARE_OF_A_THRESHOLD_IN_A_GROUP
        for texts, each in zip(self._texts, evidence, strict=True):
            is_barred |= self._is_vetoed(each, one, other)
            if texts.threshold != 'auto':
                is_outweighed = each.shares(PERSONAL) & ~each.has(_IN_A_NAME)
                is_barred |= each.has(_AGAINST_A_THRESHOLD) & ~is_outweighed
        is_possible = ~is_barred & (reached >= 1)
        if not self.is_auto:
            if evidence and not self._has_more_conditions:
                is_possible &= evidence[0].is_backed() | self._are_across_unique_sources(one, other)
            return Verdicts(scores, is_possible, is_possible, is_barred)
        is_possible &= ~self._is_another_name(evidence[0], one, other)
        odds, terms = self._odds_and_terms(one, other, evidence[0], scores)
        chances = chance_of(odds + terms @ self._lesson.weights if self._lesson else odds)
        is_sure = (chances >= SURE_FROM) & (odds > 0) & self._may_be_sure(evidence, one, other, scores)
        return Verdicts(chances, is_possible & is_sure, is_possible & (chances >= LIKELY_FROM), is_barred)

    def signals(self, one: Indexes, other: Indexes) -> Signals:
        return self._signals(one, other, Evidence(self._texts[0], one, other), self.likeness(one, other)[0])

    def _signals(self, one: Indexes, other: Indexes, evidence: Evidence, scores: Scores) -> Signals:
        rivals = [
            np.where(scores >= self._best[rows], self._second_best[rows], self._best[rows]) for rows in (one, other)
        ]
        leads = scores - np.clip(rivals, _RIVAL_MIN, None)
        is_across = self._are_across_sources(one, other)
        signals = {
            'likeness': scores,
            'lesser lead': leads.min(0),
            'greater lead': leads.max(0),
            'close rivals': np.minimum(self._close_rivals[one], self._close_rivals[other]).clip(max=8),
            'repeats': np.log1p(np.maximum(self._crowd.repeats[one], self._crowd.repeats[other])),
            'among variants': self._has_variants[one] | self._has_variants[other],
            'unique sources': self._are_across_unique_sources(one, other),
            'across sources': is_across * self._share_across,
            'within a source': (~is_across & (one != other)) * self._share_across,
            'overlap': is_across * self._overlap * self._share_across,
            'few rows': np.full(len(one), FEW_ROWS / (FEW_ROWS + self._count)),
        }
        return {name: np.asarray(values, np.float32) for name, values in signals.items()} | evidence.signals()

    def _odds_and_terms(
        self, one: Indexes, other: Indexes, evidence: Evidence | None = None, scores: Scores | None = None
    ) -> tuple[Scores, Matrix]:
        evidence = evidence or Evidence(self._texts[0], one, other)
        scores = self.likeness(one, other)[0] if scores is None else scores
        signals = self._signals(one, other, evidence, scores)
        odds = log_odds(signals)
        odds[self._is_plain(evidence, one, other, scores) & (odds < _PLAIN_ODDS)] = _PLAIN_ODDS
        return odds, lesson_terms(signals, odds, evidence.by_field)

    def _is_vetoed(self, evidence: Evidence, one: Indexes, other: Indexes) -> Mask:
        """A shared date of birth or the like shows a clash to be a mistake."""
        # Among a range of variants, any added word makes another. Across unique sources each has its own partner.
        is_in_a_range = (self._has_variants[one] | self._has_variants[other]) & evidence.has(Clash.OTHER_WORDS)
        is_in_a_range &= ~self._are_across_unique_sources(one, other) & (evidence.agreement == 0)
        clashes = evidence.has(_VETOES)
        if self._count < _ENOUGH_ROWS:
            clashes |= self._is_another_name(evidence, one, other)
        return evidence.has(Clash.ANOTHER_THING) | is_in_a_range | clashes & ~evidence.shares(PERSONAL)

    def _is_another_name(self, evidence: Evidence, one: Indexes, other: Indexes) -> Mask:
        needed = _VOUCHES_FOR_A_SPELLING if self._count >= _ENOUGH_ROWS else _VOUCHES_FOR_WORDS
        is_excused = (evidence.agreement >= needed) | evidence.shares(LOCATING)
        names = self._texts[0].fields[0]
        if names.role is Role.PERSON:  # colleagues and relatives have all else in common
            is_excused = evidence.shares(PERSONAL)
        if names.role is Role.PLACE:  # neighbours have one address
            is_excused &= (evidence.agreement_in(LOCATING) > 1) | (names.likeness(one, other) >= NEAR_FROM)
        is_excused |= self._are_likely_partners(one, other)
        return evidence.has(_ANOTHER_NAME) & ~is_excused

    def _are_likely_partners(self, one: Indexes, other: Indexes) -> Mask:
        """Where most rows have a partner in another source, a row's best one there is likely to be its own."""
        sources_overlap = self._overlap >= _WIDE_OVERLAP and self._share_across >= _MOSTLY_ACROSS
        return self._are_across_sources(one, other) & sources_overlap

    def _is_plain(self, evidence: Evidence, one: Indexes, other: Indexes, scores: Scores) -> Mask:
        """Marks the pairs that differ only in their spelling, and that say too much to agree by chance."""
        is_backed = evidence.is_backed() | self._has_more_conditions
        is_alike = (scores >= _PLAIN_FROM) | evidence.are_both_named()
        repeats = self._crowd.repeats
        is_one_of_several = self._are_across_unique_sources(one, other) & (repeats[one] + repeats[other] > 0)
        # Among many rows a rare spelling is a typo, if the rows also have one address or the like.
        is_mistyped = (evidence.clashes == Clash.RESPELT) & (self._count >= _ENOUGH_ROWS)
        is_mistyped &= (evidence.typos > 0) & (evidence.agreement_in(LOCATING) >= _VOUCHES_FOR_A_SPELLING)
        is_in_doubt = (evidence.clashes > 0) & ~is_mistyped | evidence.are_described_otherwise() | is_one_of_several
        is_plain: Mask = is_alike & is_backed & self._says_enough(evidence, one) & ~is_in_doubt
        return is_plain

    def _says_enough(self, evidence: Evidence, one: Indexes) -> Mask:
        is_rare: Mask = evidence.name_rarity + evidence.agreement + self._has_more_conditions >= _ENOUGH_RARITY
        return is_rare | self._texts[0].is_long[one]

    def _may_be_sure(self, evidence: list[Evidence], one: Indexes, other: Indexes, scores: Scores) -> Mask:
        """Few rows cannot show what is rare, so there only a plain pair is sure.

        Among many, names with other words need more than the model: fields that agree, or sources that overlap widely.
        """
        first, *others = evidence
        needed = np.select(
            [first.has(_IN_A_NAME), first.has(Clash.RESPELT)], [_VOUCHES_FOR_WORDS, _VOUCHES_FOR_A_SPELLING]
        )
        are_likely_partners = self._are_likely_partners(one, other)
        is_vouched_for = (first.agreement >= needed) & self._says_enough(first, one) | are_likely_partners
        may_be_sure = is_vouched_for & (self._count >= _ENOUGH_ROWS)
        may_be_sure &= ~first.has(Clash.TWO_KNOWN_WORDS) | first.shares(PERSONAL)
        # One shared number may be a chain's phone, so a clash needs a second sign, such as a date of birth.
        clashes = first.has(_VETOES) | first.has(_ANOTHER_NAME | Clash.STREET) & ~are_likely_partners
        may_be_sure &= ~clashes | (first.agreement_in(PERSONAL) > 1)
        may_be_sure |= self._is_plain(first, one, other, scores)
        if self._count >= _ENOUGH_ROWS and self._share_across >= _NEARLY_ALL_ACROSS:
            # Where sources hardly ever repeat a thing, two alike rows of one source are most often two things.
            is_listed = (self._crowd.sources[one] == 0) | (self._crowd.sources[other] == 0)
            is_repeated = self._crowd.repeats[one] + self._crowd.repeats[other] > 0
            may_be_sure &= is_listed | self._are_across_sources(one, other) & ~is_repeated
        for each in others:
            may_be_sure &= ~each.has(_AGAINST_A_THRESHOLD)
        return may_be_sure

    def _are_across_sources(self, one: Indexes, other: Indexes) -> Mask:
        sources = self._crowd.sources
        is_across: Mask = (
            np.where(one == other, sources[one] & sources[one] - 1, sources[one] & sources[other] == 0) > 0
        )
        return is_across & (sources[one] > 0) & (sources[other] > 0)

    def _are_across_unique_sources(self, one: Indexes, other: Indexes) -> Mask:
        return self._are_across_sources(one, other) & self._crowd.are_sources_unique
