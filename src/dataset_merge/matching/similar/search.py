"""One rule with `similarity` or `withinMeters`, from its rows' values to the links between copies."""

import asyncio
from array import array
from typing import NamedTuple

import numpy as np

from dataset_merge.machine import Machine
from dataset_merge.matching.links import NO_SOURCE, Links, RowFacts, split_by_source
from dataset_merge.matching.similar.arrays import Indexes, Mask, Scores
from dataset_merge.matching.similar.candidates import TermIndex, likely_pairs
from dataset_merge.matching.similar.clashes import Clash
from dataset_merge.matching.similar.judge import Judge, Points
from dataset_merge.matching.similar.linking import Linker
from dataset_merge.matching.similar.texts import TextGatherer
from dataset_merge.rows.conditions import InexactValues
from dataset_merge.rows.keys import hash_components
from dataset_merge.rows.settings import Rule
from dataset_merge.spill.sorted_runs import first_of_equals

_BYTES_FOR_A_ROW = 300
_BYTES_FOR_A_FEATURE = 16
_PAIRS_AT_ONCE = 100_000
_SPARSE_SHARE = 0.85
_EXCLUDING_SCORE_MIN = 0.8


class Found(NamedTuple):
    links: Links
    excluded: Mask
    """Marks the rows that match a filter row directly, whichever group they end up in."""


class Search:
    def __init__(self, rule: Rule, secret: int) -> None:
        self._secret = secret
        self._has_one_condition = len(rule.conditions) == 1
        self._texts = [
            TextGatherer(condition.names, condition.similarity) for condition in rule.conditions if condition.similarity
        ]
        self._points = [
            (array('d'), array('d'), condition.within_meters)
            for condition in rule.conditions
            if condition.within_meters
        ]
        self._identities = bytearray()

    def add(self, loose: InexactValues) -> None:
        spelt = [[block.hex() if block else '' for block in loose.blocks]]
        for gatherer, given in zip(self._texts, loose.texts, strict=True):
            fields = [
                [value if block else '' for value, block in zip(each, loose.blocks, strict=True)] for each in given
            ]
            texts = gatherer.add(fields)
            # A text of only marks or emoji has no words, and must not equal all others that have none.
            spelt += [
                [value or raw for value, raw in zip(*pair, strict=True)] for pair in zip(texts, fields, strict=True)
            ]
        for (latitudes, longitudes, _), (north, east) in zip(self._points, loose.points, strict=True):
            latitudes.extend(north)
            longitudes.extend(east)
            spelt += [list(map(repr, north)), list(map(repr, east))]
        self._identities += b''.join(hash_components(spelt, self._secret))

    async def find(self, given: RowFacts, machine: Machine) -> Found:
        """Links rows with equal plain text first, so that many of them cannot hide a near copy or a rare word."""
        blocks, usable, sources, earlier_groups, first_main = given
        features = sum(gatherer.feature_count for gatherer in self._texts)
        machine.check_memory(_BYTES_FOR_A_ROW * len(blocks) + _BYTES_FOR_A_FEATURE * features)
        everyone = np.arange(len(blocks))
        is_sparse = np.zeros(len(blocks), bool)
        if self._has_one_condition and self._texts:  # two rows with little but a name are never compared
            is_sparse = self._texts[0].sparse_rows() & (sources == NO_SOURCE)
        equals = np.where(usable & ~is_sparse, first_of_equals(self._identities), everyone)
        excluded = equals < first_main
        equals = split_by_source(equals, sources)
        rows = np.flatnonzero(usable & (equals == everyone))
        links = [Links.within(equals)]
        if len(rows) < 2:
            return Found(links[0], excluded)
        if self._points:  # so that rows which are next in order are near each other
            rows = rows[np.argsort(np.asarray(self._points[0][0])[rows], kind='stable')]
        judge = self._judge(rows, blocks, earlier_groups)
        bits = _source_bits(equals, sources, rows)
        one, other, scores = await _scored_pairs(judge, bits, is_sparse[rows])
        is_a_filter_row = rows < first_main
        excludes = (is_a_filter_row[one] != is_a_filter_row[other]) & (
            scores >= (_EXCLUDING_SCORE_MIN if judge.is_auto else 0)
        )
        excludes[excludes] = judge.clashes(one[excludes], other[excludes]) == Clash.NONE
        excluded[rows[one[excludes]]] = excluded[rows[other[excludes]]] = True
        joins_possible = sum(sorted(np.bincount(sources[usable & (sources != NO_SOURCE)]).tolist())[:-1])
        found = await Linker(judge, bits, joins_possible).links(one, other, scores)
        links += [Links(rows[links.one], rows[links.other], links.certainty) for links in found]
        return Found(Links.joined(links), excluded[equals])

    def _judge(self, rows: Indexes, blocks: Indexes, earlier_groups: Indexes) -> Judge:
        texts = [(gatherer.of_rows(rows), gatherer.threshold) for gatherer in self._texts]
        points = [Points(np.asarray(north)[rows], np.asarray(east)[rows], limit) for north, east, limit in self._points]
        return Judge(texts, points, blocks[rows], earlier_groups[rows])


def _source_bits(equals: Indexes, sources: Indexes, rows: Indexes) -> list[int]:
    """Gives each of `rows` a bit for its own source, and for those of the equal rows that it stands for."""
    bits = [0] * len(equals)
    known = np.flatnonzero(sources != NO_SOURCE)
    for row, source in zip(equals[known].tolist(), sources[known].tolist(), strict=True):
        bits[row] |= 1 << source
    return [bits[row] for row in rows.tolist()]


async def _scored_pairs(judge: Judge, bits: list[int], is_sparse: Mask) -> tuple[Indexes, Indexes, Scores]:
    first_bits = np.array([row_bits & 2**63 - 1 for row_bits in bits])

    def may_match(one: Indexes, other: Indexes) -> Mask:
        are_apart = (first_bits[one] & first_bits[other] > 0) | (is_sparse[one] & is_sparse[other])
        return ~are_apart & judge.are_within_reach(one, other)

    one, other = await likely_pairs(TermIndex(judge.terms(), len(bits)), may_match)
    scores = np.zeros(len(one))
    meet_the_limits = np.zeros(len(one), bool)
    for start in range(0, len(one), _PAIRS_AT_ONCE):
        piece = slice(start, start + _PAIRS_AT_ONCE)
        scores[piece], meet_the_limits[piece], _ = judge.verdicts(one[piece], other[piece])
        await asyncio.sleep(0)
    scores[is_sparse[one] | is_sparse[other]] *= _SPARSE_SHARE
    return one[meet_the_limits], other[meet_the_limits], scores[meet_the_limits]
