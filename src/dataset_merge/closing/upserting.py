"""Compares the run's rows with a master list, writes the new list, and gives the news."""

from collections import Counter
from collections.abc import AsyncIterator
from dataclasses import dataclass, replace
from itertools import compress, islice

from dataset_merge.closing.old_list import ListIdentities, MetRows, updated_copies, without_their_changes
from dataset_merge.contract.absences import ROWS_TO_JUDGE_BY
from dataset_merge.contract.closing import ClosingJob, Delivery
from dataset_merge.contract.counts import Account, Counts, Ending
from dataset_merge.contract.footprint import Footprint, Need, Trait, Use
from dataset_merge.contract.step import Rows
from dataset_merge.contract.work import Batches, Work
from dataset_merge.errors import Code, RunError
from dataset_merge.matching.listed import ListedKeys
from dataset_merge.rows.batch import Batch
from dataset_merge.rows.keys import Identities, Key
from dataset_merge.sinks.rules import DATASET_ROW_BYTES_MAX
from dataset_merge.sources.plan import sources_of
from dataset_merge.sources.wanted import MASTER
from dataset_merge.spill.index import KeyedRows, KeyIndex, packed
from dataset_merge.spill.scratch import Spool
from dataset_merge.spill.seen import Seen
from dataset_merge.steps.changes import Change, Changes
from dataset_merge.steps.lists import Lists
from dataset_merge.steps.watching import Watch
from dataset_merge.wording import counted

_TOTALS = ('added', 'updated', 'unchanged', 'carried')


@dataclass(frozen=True)
class UpdateTheList(ClosingJob):
    """It writes nothing until it has compared every row, as the list stays untouched if none differs."""

    traits = Trait.HOLDS_ROWS

    key: Key
    lists: Lists | None
    is_upsert: bool
    """False if the run's rows replace the list's, which are then only there to be compared with."""
    keeps_filled_values: bool
    """Whether a blank leaves the old value as it is, as under `keep: merged`."""
    every_field: Watch
    """It decides whether a row of the list differs."""
    changes: Changes | None
    """If given, it decides what the news is. Otherwise that is the rows which differ, as they stand in the list."""

    @property
    def name(self) -> str:
        return self.changes.name if self.changes else 'upsert'

    @property
    def footprint(self) -> Footprint:
        need = Need(self.key.columns, 'that the rows still have their key when they are written', Use.WRITTEN_KEY)
        footprint = self.changes.footprint if self.changes else Footprint(reads=None)
        return replace(footprint, needs=[need, *footprint.needs])

    async def close(self, rows: Rows, work: Work, delivery: Delivery) -> Batches:
        update = _Update(self, work, delivery)
        await update.take_in(rows)
        await update.read_the_list()
        await update.compare()
        await update.write_the_list()
        async for batch in update.news():
            yield batch

    def account(self, counts: Counts) -> Account:
        if self.changes:
            return self.changes.account(counts)
        return Account({'unchanged': counts.rows_in - counts.rows_out})

    def totals(self, counts: Counts) -> dict[str, int]:
        return {name: counts.details.get(f'list {name}', 0) for name in _TOTALS}

    def describe(self, counts: Counts, ending: Ending) -> str:
        sentence = self.changes.describe(counts, ending) if self.changes else ending.sentence
        added, updated, unchanged, carried = self.totals(counts).values()
        if not counts.details.get('list differs'):
            return sentence
        of_those = f' ({unchanged:,} of them unchanged)' if unchanged else ''
        excluded = counts.details.get('list excluded')
        taken_out = f', and {counted(excluded, "excluded row")} taken out' if excluded else ''
        return (
            f'{sentence} In the list: {added:,} added, {updated:,} updated{of_those}, {carried:,} carried{taken_out}.'
        )


class _Update:
    """One update of a list. Its rows wait on the disk, and memory holds only the identities of the run's own."""

    def __init__(self, step: UpdateTheList, work: Work, delivery: Delivery) -> None:
        self._step = step
        self._work = work
        self._delivery = delivery
        self._identities = ListIdentities(step.key, delivery.plan.secret, delivery.door.output)
        self._own_identities = bytearray()
        self._own = Spool(work.scratch)
        self._met = KeyedRows(work.scratch)
        self._updated = Spool(work.scratch)
        self._carried = Spool(work.scratch)
        self._news = Spool(work.scratch)
        self._removals = Spool(work.scratch)
        self._removed_keys = Seen(work.scratch)
        self._old_rows = 0
        self._old_rows_with_a_key = 0
        self._differs = not step.is_upsert
        self._changed_fields = Counter[str]()

    async def take_in(self, rows: Rows) -> None:
        async for batch in rows:
            self._own_identities += packed(self._identities.of(batch))
            self._own.add(batch)

    async def read_the_list(self) -> None:
        """Raises if the list lacks the key, as all its rows would then be carried beside their newer copies."""
        step = self._step
        work = self._work
        if step.is_upsert and not (self._own.rows or step.lists):
            return
        own = KeyIndex(self._own_identities, work.scratch.machine)
        excluded = await self._excluded()
        quarantined = await self._quarantined()
        names = [name for name in step.key.columns if name not in work.absences.key_fields_nowhere()]
        need = Need(names, 'the list to be updated, which must have the fields that identify a row')
        batches = work.sources.read(MASTER)
        if work.sources.plan.size(MASTER) >= ROWS_TO_JUDGE_BY:  # a failed first scrape must not block the list for good
            batches = work.absences.requiring(batches, MASTER, need)
        async for batch in batches:
            keys = self._identities.keys(batch)
            identities = self._identities.of(batch, keys)
            self._old_rows += len(batch)
            self._old_rows_with_a_key += len(batch) - len(keys.known_by_content)
            _, counts = own.find(packed(identities))
            is_left = counts == 0
            met = counts.nonzero()[0].tolist()
            self._met.add(packed([identities[at] for at in met]), batch.take(met).lines())
            if excluded:
                listed = [at for at in excluded.find(batch, keys) if is_left[at]]
                is_left[listed] = False
                work.counts.add_to('list excluded', len(listed))
            if not step.is_upsert:
                is_gone = is_left & (quarantined.find(packed(identities))[1] == 0)
                is_left &= ~is_gone
                is_gone[keys.known_by_content] = False  # such a row is new whenever it changes
                self._note_as_removed(batch, identities, is_gone.nonzero()[0].tolist())
            self._carried.add(Batch(without_their_changes(list(compress(batch.lines(), is_left.tolist())))))

    async def compare(self) -> None:
        work = self._work
        met = MetRows(self._met, work.scratch)
        async for batch in self._own.batches(last_use=True):
            for piece, places, olds in met.look_up(self._identities.of(batch)):
                await self._compare(batch.part(piece.start, piece.stop), places, olds, met)
        if work.memory:
            await work.memory.note([], last=True)
        if self._step.changes:
            self._step.changes.advise(self._changed_fields, work)
        for lines in met.those_that_stay():
            self._carried.add(Batch(without_their_changes(lines)))
        self._differs |= met.repeated_keys_differ or self._new_size != self._old_rows
        if met.disagreeing:
            work.notices.warn(
                f'The list has {counted(met.disagreeing, "row")} with the key of an earlier row, and other values in '
                'fields that this run does not bring. Both were updated and kept.'
            )

    async def write_the_list(self) -> None:
        if self._delivery.is_preview or not self._differs:
            return
        self._check_the_removals()
        self._work.counts.details |= {'list differs': True, 'list carried': self._carried.rows}
        is_last = not self._step.changes
        await self._delivery.write_the_list(self._new_list(), self._new_size, self._news.rows, is_last=is_last)

    async def news(self) -> AsyncIterator[Batch]:
        async for batch in self._news.batches(last_use=True):
            yield batch
        if self._removals.rows and not self._delivery.is_preview:
            self._work.counts.added = self._removals.rows
            self._work.counts.details['removed'] = self._removals.rows
            async for batch in self._removals.batches(last_use=True):
                yield batch

    @property
    def _new_size(self) -> int:
        return self._updated.rows + self._carried.rows

    async def _new_list(self) -> AsyncIterator[Batch]:
        for held in (self._updated, self._carried):
            async for batch in held.batches(last_use=True):
                yield batch

    async def _compare(self, batch: Batch, places: list[range], olds: list[list[bytes]], met: MetRows) -> None:
        step = self._step
        work = self._work
        copies = self._updated_copies(batch, olds)
        lines = [first for first, *_ in copies]
        differences = _changes(step.every_field, olds, lines)
        # A row that is too large for a dataset must not take the place of its older copy.
        fits = [bool(self._delivery.door.output) or len(line) <= DATASET_ROW_BYTES_MAX for line in lines]
        for at in compress(range(len(batch)), olds):
            if fits[at]:
                met.replace(places[at], olds[at], copies[at])
            elif step.changes:
                work.notices.mark_as_partial('The list keeps the old copy of a row that would be over 9 MiB.')
        self._updated.add(Batch(list(compress(lines, fits))))
        is_news = [fields != {} for fields in differences]
        self._differs |= any(compress(is_news, fits))
        added = differences.count(None)
        for name, rows in (('added', added), ('updated', len(batch) - added), ('unchanged', is_news.count(False))):
            work.counts.add_to(f'list {name}', rows)

        if step.changes:
            changes = _changes(step.changes.watch, olds, lines)
            self._news.add(step.changes.reported(batch, changes, self._changed_fields, work))
            return
        if work.memory:  # an unchanged row is never sent, and the list is where it has been delivered
            unsent = (entries for entries, is_sent in zip(batch.due_entries(), is_news, strict=False) if not is_sent)
            await work.memory.note([entry for entries in unsent for entry in entries or ()])
        batch.rewrite(lines)
        batch.keep(is_news)
        self._news.add(batch)

    def _updated_copies(self, batch: Batch, olds: list[list[bytes]]) -> list[list[bytes]]:
        """For each row, what the list is to hold for its key."""
        step = self._step
        plan = self._delivery.plan
        copies = [[line] for line in (without_their_changes(batch.lines()) if step.changes else batch.lines())]
        if not (step.is_upsert and any(olds)):
            return copies
        for at, sources in enumerate(sources_of(batch, plan)):
            if olds[at]:
                copies[at] = updated_copies(
                    olds[at],
                    copies[at][0],
                    keeps_filled=step.keeps_filled_values or all(source.fills_every_column for source in sources),
                    is_from_a_table=any(source.is_table for source in sources),
                )
        return copies

    def _note_as_removed(self, batch: Batch, identities: Identities, gone: list[int]) -> None:
        changes = self._step.changes
        if changes and changes.reports_removed:
            firsts = list(compress(gone, self._removed_keys.add([identities[at] for at in gone])))
            self._removals.add(changes.removals_of(batch.take(firsts).lines(), place=None))

    def _check_the_removals(self) -> None:
        """Removals cannot be held back here, as the new list would lack their rows and no later run could tell."""
        changes = self._step.changes
        if not (changes and changes.reports_removed):
            return
        doubt = changes.why_absence_means_nothing(self._work)
        if doubt := doubt or changes.why_too_many(self._removals.rows, self._old_rows_with_a_key):
            raise RunError(Code.DATA_ERROR, f'The list was left as it is, and no removal is reported, because {doubt}')

    async def _excluded(self) -> ListedKeys | None:
        """Gives the keys to take out of the master list. If it is also a list to leave out, that removes none."""
        step = self._step
        if not step.lists:
            return None
        excluded = ListedKeys(self._identities.reader, self._work.scratch)
        async for batch in step.lists.rows(step.key, self._work):
            if batch.place and not self._delivery.plan.sources[batch.place.source].is_own_output:
                excluded.add(batch, self._identities.keys(batch))
        return excluded

    async def _quarantined(self) -> KeyIndex:
        """A row with a bad value has not been removed, so even a `replace` keeps its old copy."""
        identities = bytearray()
        if self._step.changes:
            async for batch in self._step.changes.quarantined(self._work):
                identities += packed(self._identities.of(batch))
        return KeyIndex(identities, self._work.scratch.machine)


def _changes(watch: Watch, olds: list[list[bytes]], lines: list[bytes]) -> list[Change]:
    """For each row, what has changed. If the list has its key several times, it is enough that one copy is alike."""
    pairs = [(old, line) for copies, line in zip(olds, lines, strict=True) for old in copies]
    found = iter(watch.changes([old for old, _ in pairs], [line for _, line in pairs]))
    return [min(islice(found, len(copies)), key=len, default=None) for copies in olds]
