"""One rule with `similarity` or `withinMeters`, from its rows' values to the links between copies."""

import asyncio
from array import array

import numpy as np

from dataset_merge.machine import Machine
from dataset_merge.matching.links import NO_SOURCE, Answered, Found, Links, RowFacts, split_by_source
from dataset_merge.matching.similar.arrays import Indexes, Mask
from dataset_merge.matching.similar.candidates import TermIndex, likely_pairs
from dataset_merge.matching.similar.judge import Crowd, Judge, Points, Verdicts
from dataset_merge.matching.similar.linking import Linker
from dataset_merge.matching.similar.texts import TextGatherer
from dataset_merge.rows.conditions import InexactValues
from dataset_merge.rows.keys import hash_components
from dataset_merge.rows.settings import Rule
from dataset_merge.spill.sorted_runs import first_of_equals

_BYTES_FOR_A_ROW = 300
_BYTES_FOR_A_FEATURE = 16
_PAIRS_AT_ONCE = 20_000
_MEAN_CHANCE_IN_A_SURE_GROUP = 0.6
_PAIRS_TO_ASK_AMONG = 3000


class Search:
    def __init__(self, rule: Rule, secret: int) -> None:
        self._secret = secret
        self._texts = [
            TextGatherer(condition.names, condition.similarity) for condition in rule.conditions if condition.similarity
        ]
        self._points = [
            (array('d'), array('d'), condition.within_meters)
            for condition in rule.conditions
            if condition.within_meters
        ]
        self._identities = bytearray()
        self._shuffle = bytearray()
        """A hash of each row's values that is the same in every run, to order the rows by."""

    def add(self, loose: InexactValues) -> None:
        spelt = []
        for gatherer, given in zip(self._texts, loose.texts, strict=True):
            fields = [
                [value if block else '' for value, block in zip(each, loose.blocks, strict=True)] if any(each) else each
                for each in given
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
        hashes = hash_components(spelt, 0)
        self._shuffle += b''.join(each[:8] for each in hashes)
        blocks = [block.hex() if block else '' for block in loose.blocks]
        self._identities += b''.join(hash_components([blocks, *spelt], self._secret))

    def compared(self, given: RowFacts, machine: Machine) -> 'Comparison | None':
        """Rows with equal plain text are compared as one, so that many of them cannot hide a near copy."""
        blocks, usable, sources, are_sources_unique, _ = given
        if usable.sum() < 2:
            return None
        features = sum(gatherer.feature_count for gatherer in self._texts)
        machine.check_memory(_BYTES_FOR_A_ROW * len(blocks) + _BYTES_FOR_A_FEATURE * features)
        everyone = np.arange(len(blocks))
        same_text = np.where(usable, first_of_equals(self._identities), everyone)
        equals = split_by_source(same_text, sources) if are_sources_unique else same_text
        rows = self._in_their_own_order(np.flatnonzero(usable & (equals == everyone)), sources)
        bits = _source_bits(equals, sources, rows)
        copies = np.bincount(same_text)[same_text[rows]]
        _, first_in_block, block_numbers = np.unique(blocks[rows], return_index=True, return_inverse=True)
        sizes = np.bincount(sources[usable & (sources != NO_SOURCE)])
        crowd = Crowd(
            first_in_block[block_numbers],
            np.array([each & 2**63 - 1 for each in bits]),
            are_sources_unique,
            copies - np.array([max(1, each.bit_count()) for each in bits]),
            chance_of_one_source=float(((sizes / sizes.sum()) ** 2).sum()) or 1,
            joins_made=sum(each.bit_count() - 1 for each in bits if each),
            joins_possible=int(sizes.sum() - sizes.max(initial=0)),
        )
        texts = [gatherer.of_rows(rows) for gatherer in self._texts]
        points = [Points(np.asarray(north)[rows], np.asarray(east)[rows], limit) for north, east, limit in self._points]
        return Comparison(
            Judge(texts, points, crowd),
            rows,
            equals,
            bits if are_sources_unique else [0] * len(bits),
            same_text < given.first_main,
        )

    def _in_their_own_order(self, rows: Indexes, sources: Indexes) -> Indexes:
        """Sorts by the values, so that the input's order plays no part and neighbours are likely to be alike."""
        rows = rows[np.lexsort((sources[rows], np.frombuffer(self._shuffle, np.uint64)[rows]))]
        if self._points:
            return np.array(sorted(rows.tolist(), key=self._points[0][0].__getitem__), np.intp)
        return np.array(sorted(rows.tolist(), key=self._texts[0].first_texts.__getitem__), np.intp)


class Comparison:
    """The judge numbers only the `rows` that stand for their equals, in that order."""

    def __init__(
        self, judge: Judge, rows: Indexes, equals: Indexes, bits: list[int], equals_a_filter_row: Mask
    ) -> None:
        self.judge = judge
        self.rows = rows
        self.equals = equals
        self._bits = bits
        self._equals_a_filter_row = equals_a_filter_row
        self._numbers = np.full(len(equals), -1)
        self._numbers[rows] = np.arange(len(rows))
        self._numbers = self._numbers[equals]

    async def candidates(self) -> tuple[Indexes, Indexes]:
        """Gives the pairs that have a chance. A row that stands for several is also paired with itself."""
        judge = self.judge
        first_bits = np.array([row_bits & 2**63 - 1 for row_bits in self._bits])

        def may_match(one: Indexes, other: Indexes) -> Mask:
            return (first_bits[one] & first_bits[other] == 0) & judge.are_within_reach(one, other)

        one, other = await likely_pairs(TermIndex(judge.terms(), len(self.rows)), may_match)
        scores, reached = np.zeros((2, len(one)))
        for piece in _pieces(len(one)):
            scores[piece], reached[piece] = judge.likeness(one[piece], other[piece])
            await asyncio.sleep(0)
        one, other, scores = Links(one, other, scores).where(reached >= 1)
        is_worth_it = judge.worth_judging(one, other, scores)
        repeated = np.flatnonzero(np.bincount(self.equals)[self.rows] > 1)
        return np.append(one[is_worth_it], repeated), np.append(other[is_worth_it], repeated)

    async def found(self, first_main: int, answered: Answered, questions_wanted: int) -> Found:
        one, other = await self.candidates()
        taught = answered.where((self._numbers[answered.one] >= 0) & (self._numbers[answered.other] >= 0))
        ours, theirs = np.sort([self._numbers[taught.one], self._numbers[taught.other]], axis=0)
        self.judge.learn(ours, theirs, taught.certainty > 0)
        verdicts = await self._verdicts(one, other)
        count = len(self.rows)
        is_open = ~np.isin(one * count + other, ours * count + theirs)
        is_refused = np.isin(one * count + other, (ours * count + theirs)[taught.certainty == 0]) & (one != other)
        is_likely = verdicts.is_likely & ~is_refused
        is_sure = verdicts.is_sure & is_likely
        pairs = Links(one, other, verdicts.chances)
        linker = Linker(self.judge, self._bits)
        sure = await linker.links(pairs.where(is_sure), _MEAN_CHANCE_IN_A_SURE_GROUP * self.judge.is_auto)
        is_listed = self.rows < first_main
        questions = self._questions(
            linker, pairs.where(is_open & ~is_listed[one] & ~is_listed[other]), questions_wanted
        )
        unsure = await linker.links(
            pairs.where(is_likely & self.judge.is_auto), self.judge.mean_chance_in_a_likely_group
        )

        excluding = pairs.where(is_likely & (is_listed[one] != is_listed[other]))
        is_listed[excluding.one] = is_listed[excluding.other] = True
        surely_equal = self._of_equals(pairs._replace(certainty=is_sure.astype(float)))
        return Found(
            sure=Links.joined([surely_equal, self._of_rows(sure)]),
            unsure=Links.joined([self._of_equals(pairs.where(is_likely & ~is_sure)), self._of_rows(unsure)]),
            excluded=self._equals_a_filter_row | (self._numbers >= 0) & is_listed[self._numbers],
            questions=self._of_rows(questions),
            equals=self.equals,
        )

    async def _verdicts(self, one: Indexes, other: Indexes) -> Verdicts:
        parts = []
        for piece in _pieces(len(one)):
            parts.append(self.judge.verdicts(one[piece], other[piece]))
            await asyncio.sleep(0)
        return Verdicts(*map(np.concatenate, zip(*parts, strict=True)))

    def _questions(self, linker: Linker, pairs: Links, wanted: int) -> Links:
        if not (wanted and self.judge.is_auto):
            return Links.none()
        pairs = linker.undecided(pairs)
        pairs = pairs.where(np.argsort(np.abs(pairs.certainty - 1 / 2), kind='stable')[:_PAIRS_TO_ASK_AMONG])
        sizes = np.bincount(linker.groups, np.bincount(self.equals)[self.rows])[linker.groups]
        return pairs.where(self.judge.most_useful(*pairs, np.sqrt(sizes[pairs.one] * sizes[pairs.other]), wanted))

    def _of_rows(self, links: Links) -> Links:
        return Links(self.rows[links.one], self.rows[links.other], links.certainty)

    def _of_equals(self, pairs: Links) -> Links:
        """Links the equals of each row that is paired with itself here."""
        chances = np.zeros(len(self.rows))
        alone = pairs.where(pairs.one == pairs.other)
        chances[alone.one] = alone.certainty
        links = Links.within(self.equals)
        links = links._replace(certainty=chances[self._numbers[links.one]])
        return links.where(links.certainty > 0)


def _pieces(count: int) -> list[slice]:
    return [slice(start, start + _PAIRS_AT_ONCE) for start in range(0, max(1, count), _PAIRS_AT_ONCE)]


def _source_bits(equals: Indexes, sources: Indexes, rows: Indexes) -> list[int]:
    """Gives each of `rows` a bit for its own source, and for those of the equal rows that it stands for."""
    bits = [0] * len(equals)
    known = np.flatnonzero(sources != NO_SOURCE)
    for row, source in zip(equals[known].tolist(), sources[known].tolist(), strict=True):
        bits[row] |= 1 << source
    return [bits[row] for row in rows.tolist()]
