"""Leaves out the rows that are in a list or a memory, and keeps one row of each identity among the rest."""

from collections.abc import AsyncIterator, Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING

from dataset_merge.contract.counts import ADVICE, Account, Counts
from dataset_merge.contract.footprint import Footprint, Need, Trait, Use
from dataset_merge.contract.step import Rows, Step
from dataset_merge.contract.work import Batches, Work
from dataset_merge.inspection.advice import KeyAdvice
from dataset_merge.matching.choosing import Choice, Chooser, FirstCopies, MostRepeated, Selection
from dataset_merge.rows import codec
from dataset_merge.rows.batch import Batch, Tag
from dataset_merge.steps.lists import Lists

if TYPE_CHECKING:
    from dataset_merge.memory.remembering import Remembering


@dataclass(frozen=True)
class Deduplicate(Choice, Step):
    """One step both leaves out and deduplicates, as a group of copies that touches a list or memory goes whole."""

    name = 'deduplicate'

    lists: Lists | None = None
    only_new: bool = False
    is_staged: bool = False
    """Whether its rows are staged, so that the memory's answer about them need not be."""
    is_by_pages: bool = False
    """Whether it must finish with each of a function's pages before the next is read."""
    was_seen_before: Callable[[Batch], list[bool]] | None = None
    """For a run that an earlier release began: which rows repeat one that went through its steps."""

    @property
    def label(self) -> str:
        return self.operation_id or self.name

    @property
    def traits(self) -> Trait:
        traits = Trait.HAS_STATE
        if self.is_by_pages:
            return traits
        if self.only_new or not self.keeps_first_exact_copies:
            traits |= Trait.LOOKS_AHEAD
        if self.key.may_refuse and self.keeps_first_exact_copies:
            traits |= Trait.MAY_FAIL
        return traits

    @property
    def footprint(self) -> Footprint:
        return Footprint(
            list(self._needs()),
            reads=self.deciding_columns,
            notes=self._notes(),
            stores_whole_rows=self.only_new or bool(self.key.rules),  # a group that is too large is compared whole
            may_keep_few=self.only_new,
            cannot_be_tried=self.keep == 'merged' or self.gives_pairs or self.has_similarity,
            reads_meanings=bool(self.by),
        )

    def _needs(self) -> Iterator[Need]:
        operation = self.operation_id and f'operation "{self.operation_id}"'
        if operation:
            yield Need(self.key.columns, operation, Use.DECIDING)
        else:
            yield Need(self.key.own_columns, '"matchRules"' if self.key.rules else '"fields"', Use.KEY)
        yield Need([self.by] if self.by else [], operation or '"keepBy"', Use.DECIDING)
        if self.key.is_whole_row:
            yield Need((), operation or '"fields"', Use.WHOLE_ROW)
            yield Need(self.key.ignored, '"ignoreFields"', Use.OPTIONAL)

    def _notes(self) -> Sequence[str]:
        names = ['duplicateOf', 'matchedBy'] if self.key.rules else ['duplicationKey']
        if self.gives_scores:
            names.append('matchScore')
        return names if self.gives_duplicates else ()

    async def run(self, rows: Rows, work: Work) -> Batches:
        async for batch, selection in self.selections(self.new_chooser(work), rows, work):
            yield self._chosen(batch, selection)

    async def selections(self, chooser: Chooser, rows: Rows, work: Work) -> AsyncIterator[tuple[Batch, Selection]]:
        memory = work.memory if self.only_new else None
        most_repeated = MostRepeated(redact=work.notices.redacts_values)
        has_own_fields = self.key.fields and not self.key.is_whole_row and not self.operation_id
        advice = KeyAdvice(self.key) if has_own_fields and work.notices.wants_advice else None
        if self.lists:
            async for batch in self.lists.checked_rows(self.key, work):
                chooser.exclude(batch)
                if advice:
                    advice.see(batch, is_listed=True)
        await chooser.study(rows)
        if memory and not self.is_by_pages:
            chooser.set_remembered(await memory.recall(rows.look_ahead, chooser.keys, is_staged=self.is_staged))
        async for batch in (piece async for whole in rows for piece in chooser.pieces(whole)):
            if memory and self.is_by_pages and not batch.is_past:
                chooser.set_remembered(await memory.knows(batch, chooser.keys(batch)))
            selection = chooser.select(batch)
            if work.absences.can_cost_rows(self):
                self._note_losses(batch, selection, work)
            most_repeated.add(selection)
            self._count(selection, work)
            if advice:
                advice.see(batch)
            if memory and memory.follows_rows and not batch.is_past:
                batch.tags[Tag.ENTRIES] = _entries(batch, selection, chooser, memory)
            yield batch, selection
        counts = work.counts
        counts.top_keys = most_repeated.top()
        counts.details |= chooser.findings()
        if advice:
            new = counts.rows_in - counts.excluded - counts.remembered
            counts.details[ADVICE] = advice.sentences(new, counts.duplicates - counts.excluded - counts.remembered)

    def account(self, counts: Counts) -> Account:
        if self.gives_duplicates:
            return Account({'not duplicates': counts.rows_in - counts.duplicates})
        return Account.of(counts)

    def _note_losses(self, batch: Batch, selection: Selection, work: Work) -> None:
        """Rows that agree on a part of the key may still differ, as the branches of a chain share their name.

        A rule with an absent field matches nothing, and the original Actor's rule lets a part of the key be absent.
        """
        may_lack_a_part = self.key.rules or self.key.rows_without_key == 'match'
        only_together = self.key.columns if may_lack_a_part else ()
        work.absences.note_loss(self, batch, selection.copy_indexes(), only_together=only_together)
        work.absences.note_loss(self, batch, sorted(selection.dropped), only_together=self.key.fields)

    def new_chooser(self, work: Work) -> Chooser:
        secret = work.memory.secret if work.memory and self.only_new else work.sources.plan.secret
        if self.keeps_first_exact_copies:
            return FirstCopies(self.key, secret, self.was_seen_before, work.scratch)
        from dataset_merge.matching.best_copies import BestCopies  # noqa: PLC0415 - it needs numpy

        return BestCopies(self, secret, work)

    def _count(self, selection: Selection, work: Work) -> None:
        counts = work.counts
        counts.duplicates += selection.duplicates
        counts.excluded += len(selection.excluded)
        counts.remembered += len(selection.remembered)
        counts.without_key += selection.without_key
        counts.dropped += len(selection.dropped)

    def _chosen(self, batch: Batch, selection: Selection) -> Batch:
        if self.gives_duplicates:
            indexes = selection.duplicate_indexes()
            notes = selection.notes(indexes)
            batch = batch.take(indexes)
            # As in the original Actor, a row's own "duplicationKey" stays.
            noted = partial(codec.with_first_fields, replacing=bool(self.key.rules))
            batch.rewrite(list(map(noted, batch.lines(), notes)))
        else:
            if selection.replacements:
                batch.rewrite([selection.replacements.get(index, line) for index, line in enumerate(batch.lines())])
            batch.keep(selection.kept)
        if not self.operation_id:
            batch.tags.pop(Tag.KEY_VIEW, None)
        return batch


def _entries(batch: Batch, selection: Selection, chooser: Chooser, memory: 'Remembering') -> list[tuple[bytes]]:
    """Gives each row's memory entry. A merged row is remembered both as it was read and as it is written."""
    entries = memory.identities(batch, selection.keys or chooser.keys(batch))
    merged = Batch(list(selection.replacements.values()))
    for index, more in zip(selection.replacements, memory.identities(merged, chooser.keys(merged)), strict=True):
        entries[index] += more
    return list(zip(entries))
