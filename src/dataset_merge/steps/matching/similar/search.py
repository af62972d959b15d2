"""One rule with `similarity` or `withinMeters`, from its rows' values to the links between copies."""

import asyncio
from array import array
from typing import NamedTuple

import numpy as np

from dataset_merge.machine import Machine
from dataset_merge.rows.conditions import Loose
from dataset_merge.rows.keys import hash_components
from dataset_merge.rows.settings import Rule
from dataset_merge.rows.sorted_runs import first_of_equals
from dataset_merge.steps.matching.links import NO_SOURCE, Links, RowFacts, split_by_source
from dataset_merge.steps.matching.similar.arrays import Indexes, Mask, Scores
from dataset_merge.steps.matching.similar.candidates import KeyIndex, likely_pairs
from dataset_merge.steps.matching.similar.clashes import Clash
from dataset_merge.steps.matching.similar.judge import Judge
from dataset_merge.steps.matching.similar.linking import Linker
from dataset_merge.steps.matching.similar.points import Points
from dataset_merge.steps.matching.similar.texts import TextGatherer

_BYTES_FOR_A_ROW, _BYTES_FOR_A_FEATURE = 300, 16
_PAIRS_AT_ONCE = 100_000
_SPARSE_SHARE = 0.85
_LISTED_FROM = 0.8


class Found(NamedTuple):
    links: Links
    listed: Mask
    """The rows that match a list's row outright, whichever group they are in."""


class Search:
    def __init__(self, rule: Rule, secret: int) -> None:
        self._secret, self._stands_alone = secret, len(rule.conditions) == 1
        self._texts = [TextGatherer(it.names, it.similarity) for it in rule.conditions if it.similarity]
        self._points = [(array('d'), array('d'), it.within_meters) for it in rule.conditions if it.within_meters]
        self._identities = bytearray()

    def add(self, loose: Loose) -> None:
        spelt = [[block.hex() if block else '' for block in loose.blocks]]
        for gatherer, given in zip(self._texts, loose.texts, strict=True):
            fields = [[it if block else '' for it, block in zip(each, loose.blocks, strict=True)] for each in given]
            texts = gatherer.add(fields)
            # A text of only marks or emoji has no words, and must not equal all others that have none.
            spelt += [[it or raw for it, raw in zip(*pair, strict=True)] for pair in zip(texts, fields, strict=True)]
        for (latitudes, longitudes, _), (north, east) in zip(self._points, loose.points, strict=True):
            latitudes.extend(north)
            longitudes.extend(east)
            spelt += [list(map(repr, north)), list(map(repr, east))]
        self._identities += b''.join(hash_components(spelt, self._secret))

    async def find(self, given: RowFacts, machine: Machine) -> Found:
        """Rows that are equal as plain text go first, so that many of them cannot hide a near copy or a rare word."""
        blocks, usable, sources, matched, first_main = given
        features = sum(gatherer.feature_count for gatherer in self._texts)
        machine.check_memory(_BYTES_FOR_A_ROW * len(blocks) + _BYTES_FOR_A_FEATURE * features)
        everyone, is_sparse = np.arange(len(blocks)), np.zeros(len(blocks), bool)
        if self._stands_alone and self._texts:  # a name alone says little, and two such rows say nothing
            is_sparse = self._texts[0].sparse_rows() & (sources == NO_SOURCE)
        equals = np.where(usable & ~is_sparse, first_of_equals(self._identities), everyone)
        listed, equals = equals < first_main, split_by_source(equals, sources)
        rows = np.flatnonzero(usable & (equals == everyone))
        links = [Links.within(equals)]
        if len(rows) < 2:
            return Found(links[0], listed)
        if self._points:  # so that rows which are next in order are near each other
            rows = rows[np.argsort(np.asarray(self._points[0][0])[rows], kind='stable')]
        judge, bits = self._judge(rows, blocks, matched), _source_bits(equals, sources, rows)
        one, other, scores = await _scored_pairs(judge, bits, is_sparse[rows])
        is_a_lists = rows < first_main
        outright = (is_a_lists[one] != is_a_lists[other]) & (scores >= (_LISTED_FROM if judge.is_auto else 0))
        outright[outright] = judge.clashes(one[outright], other[outright]) == Clash.NONE
        listed[rows[one[outright]]] = listed[rows[other[outright]]] = True
        could_join = sum(sorted(np.bincount(sources[usable & (sources != NO_SOURCE)]).tolist())[:-1])
        found = await Linker(judge, bits, could_join).links(one, other, scores)
        links += [Links(rows[it.one], rows[it.other], it.certainty) for it in found]
        return Found(Links.joined(links), listed[equals])

    def _judge(self, rows: Indexes, blocks: Indexes, matched: Indexes) -> Judge:
        texts = [(gatherer.of_rows(rows), gatherer.threshold) for gatherer in self._texts]
        points = [Points(np.asarray(north)[rows], np.asarray(east)[rows], limit) for north, east, limit in self._points]
        return Judge(texts, points, blocks[rows], matched[rows])


def _source_bits(equals: Indexes, sources: Indexes, rows: Indexes) -> list[int]:
    bits, known = [0] * len(equals), np.flatnonzero(sources != NO_SOURCE)
    for row, source in zip(equals[known].tolist(), sources[known].tolist(), strict=True):
        bits[row] |= 1 << source
    return [bits[row] for row in rows.tolist()]


async def _scored_pairs(judge: Judge, bits: list[int], is_sparse: Mask) -> tuple[Indexes, Indexes, Scores]:
    first_bits = np.array([it & 2**63 - 1 for it in bits])

    def may_match(one: Indexes, other: Indexes) -> Mask:
        are_apart = (first_bits[one] & first_bits[other] > 0) | (is_sparse[one] & is_sparse[other])
        return ~are_apart & judge.are_within_reach(one, other)

    one, other = await likely_pairs(KeyIndex(judge.keys(), len(bits)), may_match)
    scores, hold = np.zeros(len(one)), np.zeros(len(one), bool)
    for start in range(0, len(one), _PAIRS_AT_ONCE):
        piece = slice(start, start + _PAIRS_AT_ONCE)
        scores[piece], hold[piece], _ = judge.verdicts(one[piece], other[piece])
        await asyncio.sleep(0)
    scores[is_sparse[one] | is_sparse[other]] *= _SPARSE_SHARE
    return one[hold], other[hold], scores[hold]
