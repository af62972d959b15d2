"""Chooses among copies when that takes seeing all the rows first."""

from array import array
from collections.abc import Iterable
from functools import partial
from itertools import chain, zip_longest
from typing import Any

import numpy as np
from numpy.typing import NDArray

from dataset_merge.contract.counts import ADVICE, UNSURE
from dataset_merge.contract.step import Rows
from dataset_merge.contract.work import Work
from dataset_merge.errors import Code, RunError
from dataset_merge.matching.answers import name_of
from dataset_merge.matching.choosing import Choice, Chooser, Selection, ShownPair
from dataset_merge.matching.groups import QUESTIONS_MAX, Matcher
from dataset_merge.matching.links import NO_SOURCE, Groups, Links, touching
from dataset_merge.matching.merging import LaterCopies, merged
from dataset_merge.matching.preset_check import PresetCheck
from dataset_merge.matching.ranking import Ranking
from dataset_merge.matching.review import Certainties, advice_on_sources, advice_on_unsure_rows
from dataset_merge.rows.batch import NO_ORIGIN, Batch
from dataset_merge.rows.codec import Row
from dataset_merge.rows.keys import WHOLE_ROW, Key, KeyReader, Keys
from dataset_merge.spill.index import IdentityGroups, within_size
from dataset_merge.wording import counted

_NO_WINNER = -1
"""Marks the rows of a group that is dropped whole, because it touches a filter row or the memory."""


class BestCopies(Chooser):
    """Finds every group and its winner in a look ahead, and then selects by position.

    The matcher numbers the filter rows first and the main rows after them. Positions here count only the main rows.
    """

    def __init__(self, choice: Choice, secret: int, work: Work) -> None:
        super().__init__(choice.key, secret, work.scratch)
        self._choice = choice
        self._work = work
        self._matcher = Matcher(choice, work)
        self._secret = secret
        self._filter_rows = 0
        self._position = 0
        self._without_key = bytearray()
        self._origins = array('q')
        self._listed_by = bytearray()
        """For each row, 1 more than the number of the rule by which it is in a list, or else 0."""
        self._ranking = Ranking(choice.keep, choice.by, work)
        self._winners: Groups = np.zeros(0, np.intp)
        self._excluded: NDArray[np.bool_] = np.zeros(0, bool)
        self._later_copies: LaterCopies | None = None
        self._preset_check = PresetCheck(choice.key, work.sources) if choice.key.preset else None
        self._findings = dict[str, Any]()
        self._certainties: Certainties | None = None

    def keys(self, batch: Batch) -> Keys:
        return self._matcher.without_ignored(super().keys(batch))

    def exclude(self, batch: Batch) -> None:
        self._filter_rows += len(batch)
        keys = self.keys(batch)
        self._matcher.add(keys)
        tidied = self._listed.add(batch, keys)
        if tidied and keys.loose:  # for the exact conditions of a rule that has inexact ones too
            self._filter_rows += len(tidied.indexes)
            self._matcher.add(tidied.keys)
        if self._preset_check:
            self._preset_check.add_filter_rows(batch)

    async def study(self, rows: Rows) -> None:
        source_starts = dict[int, int]()
        needs_sources = self._choice.sources_are_unique or self._choice.has_similarity
        if self._key.preset:  # a new reader, so that the filter rows' columns do not count as the main rows'
            self._reader = KeyReader(self._key, self._secret)
        async for batch in rows.look_ahead(self._choice.deciding_columns):
            if len(batch):
                source = batch.place.source if batch.place else NO_SOURCE
                source_starts.setdefault(source, self._filter_rows + len(self._without_key))
            keys = self.keys(batch)
            self._matcher.add(keys)
            self._note_listed(batch, keys)
            flags = bytearray(len(batch))
            for index in keys.without_key:
                flags[index] = 1
            self._without_key += flags
            self._origins.extend(
                batch.origins if self._choice.gives_duplicates or self._choice.gives_pairs or needs_sources else ()
            )
            await self._work.readers.settling(partial(self._ranking.add, batch))
        if not self._without_key:
            return
        self._ranking.check()
        if self._preset_check and (columns := self._reader.preset_columns):
            self._preset_check.check(columns)
            self._findings['matchRules'] = columns.rules_used()
        sources = self._sources() if needs_sources else None
        groups, excluded = await self._matcher.groups(
            list(source_starts.values()), sources, partial(self._equal_rows, rows)
        )
        if any(self._listed_by):
            excluded[self._filter_rows :] |= np.frombuffer(self._listed_by, np.uint8) > 0
            excluded = touching(groups, excluded)
        main_groups = groups[self._filter_rows :]
        self._excluded = excluded[self._filter_rows :]
        self._ranking.check_currencies(main_groups, len(groups))
        self._winners = self._ranking.winners(main_groups, len(groups))
        self._winners[self._excluded] = _NO_WINNER
        self._prepare_the_review(main_groups, sources)
        if self._choice.keep == 'merged':
            await self._keep_later_copies(rows)

    def findings(self) -> dict[str, Any]:
        return self._findings

    def set_remembered(self, remembered: bytes) -> None:
        """A group that has a remembered row is dropped whole."""
        if remembered:
            self._winners[np.isin(self._winners, self._winners[np.frombuffer(remembered, bool)])] = _NO_WINNER

    def select(self, batch: Batch) -> Selection:
        start = self._position
        stop = self._position + len(batch)
        self._position = stop
        winners = self._winners[start:stop]
        without_key = np.flatnonzero(self._without_key[start:stop])
        dropped = without_key if self._key.rows_without_key == 'drop' else without_key[:0]
        kept = winners == np.arange(start, stop)
        has_no_winner = winners == _NO_WINNER
        kept[dropped] = False
        has_no_winner[dropped] = False
        excluded = set(np.flatnonzero(self._excluded[start:stop]).tolist())

        def notes(indexes: list[int]) -> list[Row]:
            if self._key.rules:
                return [
                    self._note(start + index, int(winners[index])) for index in indexes if self._choice.gives_duplicates
                ]
            keys = self.keys(batch.take(indexes))
            return [{'duplicationKey': keys.display(index)} for index in range(len(indexes))]

        counts = len(without_key), excluded, set(np.flatnonzero(has_no_winner).tolist()) - excluded
        return Selection(
            kept.tolist(), set(dropped.tolist()), *counts, notes, winners.tolist(), self._merged(batch, start, kept)
        )

    async def _equal_rows(self, rows: Rows) -> Groups:
        reader = KeyReader(Key((WHOLE_ROW,), ignored=self._key.ignored), self._secret)
        identities = IdentityGroups(self._work.scratch)
        async for batch in rows.look_ahead(None):
            identities.add(reader.read(batch).by_rule[0])
        return identities.groups()

    def _note_listed(self, batch: Batch, keys: Keys) -> None:
        start = len(self._listed_by)
        self._listed_by += bytes(len(batch))
        for index, rule in self._listed.find(batch, keys).items():
            self._listed_by[start + index] = rule + 1
        if self._preset_check:
            self._preset_check.add_main_rows(batch)

    def _note(self, position: int, winner: int) -> Row:
        """Makes the fields that tell a duplicate which row it is a copy of, and why."""
        origin = NO_ORIGIN if winner == _NO_WINNER else self._origins[winner]
        before = self._filter_rows
        pair = before + position, None if winner == _NO_WINNER else before + winner
        rule = self._matcher.matching_rule(*pair)
        if rule is None and self._listed_by[position]:
            rule = self._matcher.rule_names[self._listed_by[position] - 1]
        note = {'duplicateOf': None if origin == NO_ORIGIN else origin, 'matchedBy': rule}
        return note | ({'matchScore': round(self._certainties.between(*pair), 3)} if self._certainties else {})

    def _sources(self) -> Groups:
        """Finds each row's source from its origin, which survives a sort or a function."""
        origins = np.asarray(self._origins)
        ends = np.cumsum([source.size for source in self._work.sources.plan.group().values()])
        sources = np.where(origins == NO_ORIGIN, NO_SOURCE, np.searchsorted(ends, origins, 'right'))
        if self._choice.sources_are_unique and len(ends) == 1 and not self._filter_rows:
            self._work.notices.warn('"sourcesAreUnique" is on and there is only one source, so no row can be a copy.')
        if self._choice.sources_are_unique and NO_SOURCE in sources:
            raise RunError(
                Code.DATA_ERROR,
                '"sourcesAreUnique" needs the source of each row, and an earlier step has made rows that have none. '
                'Have a function return or spread the rows that it gets, as in ({ ...row, text }), or match in a run '
                'of its own.',
            )
        return sources

    def _prepare_the_review(self, main_groups: Groups, sources: Groups | None) -> None:
        choice = self._choice
        matcher = self._matcher
        advice = []
        if choice.gives_scores:
            self._certainties = Certainties(Links.joined([Links.none(), *(each for _, each in matcher.links)]))
        if sources is not None and not (choice.sources_are_unique or choice.operation_id):
            advice += advice_on_sources(main_groups, sources)
        if choice.has_levels:
            self._findings[UNSURE] = matcher.unsure
        if matcher.unsure and not choice.gives_pairs:
            advice.append(advice_on_unsure_rows(matcher.unsure, choice.level))
        if absent := matcher.answers.about_absent_rows:
            advice.append(
                f'{counted(absent, "answer")} in "matchDecisions" had no effect, as the rows are not in this run. '
                'If they should be, check that the same fields are compared as when the questions were asked.'
            )
        self._findings[ADVICE] = advice

    def pairs(self) -> list[ShownPair]:
        positions = np.arange(len(self._winners))
        copies = np.flatnonzero((self._winners != positions) & (self._winners != _NO_WINNER)).tolist()
        matched = [
            self._shown(int(self._winners[copy]), copy, self._note(copy, int(self._winners[copy]))) for copy in copies
        ]
        if self._choice.gives == 'pairs' or not len(positions):
            return matched
        before = self._filter_rows
        by_rule = [
            [
                self._shown(
                    min(one, other) - before,
                    max(one, other) - before,
                    {'matchedBy': name, 'matchScore': round(chance, 3)},
                )
                for one, other, chance in links.each()
                if not (self._excluded[one - before] or self._excluded[other - before])
            ]
            for name, links in self._matcher.questions
        ]
        in_doubt = [pair for pair in matched if pair.notes['matchScore'] < 1 or not self._choice.has_levels]
        in_doubt.sort(key=lambda pair: (pair.notes['matchScore'], pair.notes['pair']))
        asked = dict[str, ShownPair]()
        for pair in filter(None, [*chain.from_iterable(zip_longest(*by_rule)), *in_doubt]):
            if (name := pair.notes['pair']) not in self._matcher.answers.names:
                asked.setdefault(name, pair._replace(notes={'pair': name, 'same': ''} | pair.notes))
        return list(asked.values())[:QUESTIONS_MAX]

    def _shown(self, first: int, second: int, note: Row) -> ShownPair:
        name = name_of(*(int(self._matcher.fingerprints[self._filter_rows + row]) for row in (first, second)))
        return ShownPair(
            first, second, {'pair': name, 'matchedBy': note['matchedBy'] or 'fields', 'matchScore': note['matchScore']}
        )

    async def _keep_later_copies(self, rows: Rows) -> None:
        self._later_copies = LaterCopies(self._work.scratch)
        position = 0
        async for batch in rows.look_ahead(None):
            winners = self._winners[position : position + len(batch)]
            later = np.flatnonzero((winners != _NO_WINNER) & (winners != np.arange(position, position + len(batch))))
            self._later_copies.add(winners[later], batch.take(later.tolist()).lines())
            position += len(batch)
        self._later_copies.finish_adding()

    def pieces(self, batch: Batch) -> Iterable[Batch]:
        if not self._later_copies or not len(batch):
            return [batch]
        sizes = self._later_copies.sizes(self._position, self._position + len(batch))
        pieces = list(within_size(sizes, self._work.scratch.budget.piece_bytes))
        return [batch] if len(pieces) == 1 else (batch.part(piece.start, piece.stop) for piece in pieces)

    def _merged(self, batch: Batch, start: int, kept: NDArray[np.bool_]) -> dict[int, bytes]:
        """Gives the merged form of each kept row that has copies, by its index in the batch."""
        if not self._later_copies:
            return {}
        lines = batch.lines()
        notation = self._work.readers.stated
        return {
            winner - start: merged(lines[winner - start], copies, notation)
            for winner, copies in self._later_copies.by_winner(start, start + len(batch))
            if kept[winner - start]
        }
