"""Gives the rows that are new, changed or removed since the runs before."""

from collections import Counter
from dataclasses import dataclass
from itertools import chain, compress
from math import inf
from typing import TYPE_CHECKING, Any

from dataset_merge.contract.counts import ADVICE, Account, Counts, Ending
from dataset_merge.contract.footprint import Footprint, Need, Trait, Use
from dataset_merge.contract.quarantine import ERRORS_FIELD
from dataset_merge.contract.step import Rows, Step, outlined
from dataset_merge.contract.work import Batches, Work
from dataset_merge.inspection.advice import on_changing_fields
from dataset_merge.matching.listed import ListedKeys
from dataset_merge.memory.baselines import REMOVED, Baseline, LoadedBaselines
from dataset_merge.memory.store import now_secs
from dataset_merge.rows import codec
from dataset_merge.rows.batch import Batch, Place, Tag
from dataset_merge.rows.columns import picked
from dataset_merge.rows.keys import Key, KeyReader, Keys, widened
from dataset_merge.spill.scratch import Spool
from dataset_merge.spill.seen import Seen
from dataset_merge.steps.lists import Lists
from dataset_merge.steps.watching import CHANGE_FIELD, Watch, with_change, with_changes

if TYPE_CHECKING:
    from dataset_merge.memory.remembering import Remembering

_KINDS = ('new', 'changed', 'removed', 'unchanged')
_SEEN_IS_RECENT_SECS = 86_400

Change = codec.Row | None
"""The fields of a row that have changed, or None if the row is new."""


@dataclass(frozen=True)
class Changes(Step):
    """What every way of finding changes shares.

    Its rows are staged, because a resumed run would find a memory changed and could not make them again.
    """

    name = 'changes'
    traits = Trait.IMPURE | Trait.HOLDS_ROWS

    key: Key
    watch: Watch
    reports_removed: bool
    removed_percent_max: float
    lists: Lists | None
    earlier_steps: tuple[Step, ...]
    """The steps before it, through which a quarantined row gets the key that it would have had."""

    @property
    def footprint(self) -> Footprint:
        needs = [
            Need(self.watch.only, '"watchFields"', Use.WATCHED),
            Need(() if self.watch.only else self.watch.ignored, '"ignoreFields"', Use.OPTIONAL),
        ]
        return Footprint(needs, reads=None, notes=[f'{CHANGE_FIELD}.type', f'{CHANGE_FIELD}.fields'])

    def account(self, counts: Counts) -> Account:
        return Account.of(counts, 'unchanged', word_for_added='removed since')

    def describe(self, counts: Counts, ending: Ending) -> str:
        kinds = ', '.join(f'{counts.details.get(kind, 0):,} {kind}' for kind in _KINDS)
        return f'{ending.sentence} Rows: {kinds}.'

    def reported(self, batch: Batch, changes: list[Change], changed_fields: Counter[str], work: Work) -> Batch:
        """Gives the rows that are new or changed, each with what has changed."""
        indexes = [index for index, fields in enumerate(changes) if fields != {}]
        news = [changes[index] for index in indexes]
        changed_fields.update(chain.from_iterable(filter(None, news)))
        new = news.count(None)
        unchanged = len(batch) - len(news)
        for kind, rows in (('new', new), ('changed', len(news) - new), ('unchanged', unchanged)):
            work.counts.add_to(kind, rows)
        work.counts.dropped += unchanged
        return batch.made_from(indexes, with_changes(list(map(batch.lines().__getitem__, indexes)), news))

    def advise(self, changed_fields: Counter[str], work: Work) -> None:
        compared = sum(work.counts.details.get(kind, 0) for kind in ('changed', 'unchanged'))
        work.counts.details[ADVICE] = on_changing_fields(changed_fields, compared, are_named=bool(self.watch.only))

    def removals_of(self, rows: list[bytes], place: Place | None) -> Batch:
        tags = {Tag.REMOVAL: picked(rows, self.watch.keys)}
        return Batch([with_change(row, 'removed', {}) for row in rows], tags=tags, place=place)

    def why_absence_means_nothing(self, work: Work) -> str | None:
        if work.sources.plan.missing or any(source.size < source.count for source in work.sources.plan.sources):
            return 'this run read only a part of its sources.'
        label = work.absences.source_lacking_the_key()
        return f'the rows of {label} lack a field of the key.' if label else None

    def why_too_many(self, gone: int, known: int) -> str | None:
        if 100 * gone > self.removed_percent_max * known:
            return f'{gone:,} of {known:,} rows are gone, more than "maxRemovedPercent". If they really are, raise it.'
        return None

    def may_report_removals(self, work: Work) -> bool:
        if self.reports_removed and (reason := self.why_absence_means_nothing(work)):
            work.notices.mark_as_partial(f'Removals were held back, because {reason}')
            return False
        return self.reports_removed

    async def unless_too_many(self, removals: Spool, gone: int, known: int, work: Work) -> Batches:
        if reason := self.why_too_many(gone, known):
            work.notices.mark_as_partial(f'Removals were held back: {reason}')
            return
        work.counts.added = gone
        work.counts.details['removed'] = gone
        async for batch in removals.batches(last_use=True):
            yield batch

    async def quarantined(self, work: Work) -> Batches:
        """Gives the rejected rows as they would have come here, had no check stopped them."""
        assert work.quarantine  # noqa: S101
        outlining = work.for_an_outline(may_guess=False)
        async for batch in work.quarantine.rows():
            [rejected_by] = batch.columns([f'{ERRORS_FIELD}.operation_id'])
            for at, step in enumerate(self.earlier_steps):
                if indexes := [index for index, label in enumerate(rejected_by) if label == step.label]:
                    for piece in outlined(batch.take(indexes), self.earlier_steps[at:], outlining):
                        yield piece


@dataclass(frozen=True)
class ChangesSinceEarlierRuns(Changes):
    def for_a_first_run(self) -> 'AllNew':
        return AllNew(self.key, self.watch, self.reports_removed, self.removed_percent_max, self.lists, ())

    async def run(self, rows: Rows, work: Work) -> Batches:
        assert work.memory  # noqa: S101
        memory = work.memory
        baselines = await work.memory.baselines()
        in_this_run = Seen(work.scratch)
        changed_fields = Counter[str]()
        known_without_key = 0

        async for batch in rows:
            identities, without_key = _each_once(batch, in_this_run, work)
            known_without_key += int(baselines.knows(without_key).sum())
            for piece, known in baselines.look_up(identities):
                yield await self._compared(
                    batch.part(piece.start, piece.stop), identities[piece], known, changed_fields, work
                )
        await memory.note([], last=True)
        self.advise(changed_fields, work)
        if self.may_report_removals(work):
            async for batch in self._removed(baselines, baselines.size - known_without_key, memory, work):
                yield batch

    async def _compared(
        self,
        batch: Batch,
        identities: list[bytes],
        known: list[Baseline | None],
        changed_fields: Counter[str],
        work: Work,
    ) -> Batch:
        """Gives the rows that are new or changed. For the others, the memory only notes that they were seen."""
        assert work.memory  # noqa: S101
        baselines = self.watch.baselines(batch)
        recent_from = inf if work.memory.forgets else now_secs() - _SEEN_IS_RECENT_SECS
        changes = list[Change]()
        entries = []
        unreported = []
        for identity, before, now in zip(identities, known, baselines, strict=True):
            fields, baseline = (None, now) if before is None else self.watch.verdict(before[0], now)
            changes.append(fields)
            if before is None or fields:
                entries.append((identity + baseline,))
            elif baseline or before[1] < recent_from:
                unreported.append(identity + baseline)
        await work.memory.note(unreported)
        changed = self.reported(batch, changes, changed_fields, work)
        changed.tags[Tag.ENTRIES] = entries
        return changed

    async def _removed(self, baselines: LoadedBaselines, known: int, memory: 'Remembering', work: Work) -> Batches:
        async for batch in self.quarantined(work):  # a row with a bad value has not been removed
            baselines.note_as_present(memory.identities(batch, memory.keys(batch)))
        listed = await self._listed(work)
        spool = Spool(work.scratch)
        gone = 0
        for keys in baselines.keys(only_absent=True):
            keyless, removals = self._removals_among(keys, listed, memory, work)
            spool.add(removals)
            known -= keyless
            gone += len(removals)
        async for batch in self.unless_too_many(spool, gone, known, work):
            yield batch

    def _removals_among(
        self, absent: dict[bytes, codec.Row], listed: ListedKeys, memory: 'Remembering', work: Work
    ) -> tuple[int, Batch]:
        """Gives how many of these stored rows have no key, and a removal for each of the others that is really gone.

        A row that is known only by its content is new whenever that changes, so its absence means nothing.
        """
        stored = Batch(codec.dump_rows(list(absent.values())))
        keys = memory.keys(stored)
        keyless = {
            *keys.known_by_content,
            *(at for at, key in enumerate(absent.values()) if not self.watch.has_key(key)),
        }
        is_present = memory.are_present(stored, keys)  # an older format may hold one row under two spellings
        excluded = listed.find(stored, KeyReader(self.key, work.sources.plan.secret).read(stored)) if self.lists else {}
        gone = [
            (identity, key)
            for at, (identity, key) in enumerate(zip(absent, stored.lines(), strict=True))
            if not (at in keyless or at in excluded or is_present[at])
        ]
        tags: dict[Tag, list[Any]] = {
            Tag.ENTRIES: [(identity + REMOVED,) for identity, _ in gone],
            Tag.REMOVAL: [key for _, key in gone],
        }
        return len(keyless), Batch([with_change(key, 'removed', {}) for _, key in gone], tags=tags)

    async def _listed(self, work: Work) -> ListedKeys:
        reader = KeyReader(self.key, work.sources.plan.secret)
        listed = ListedKeys(reader, work.scratch)
        if self.lists:
            async for batch in self.lists.rows(self.key, work):
                listed.add(batch, reader.read(batch))
        return listed


@dataclass(frozen=True)
class AllNew(ChangesSinceEarlierRuns):
    """A first run has nothing to compare with. Its rows can be made again, so they are sent without being staged."""

    traits = Trait.HAS_STATE

    async def run(self, rows: Rows, work: Work) -> Batches:
        assert work.memory  # noqa: S101
        await work.memory.begin_counting()
        in_this_run = Seen(work.scratch)
        async for batch in rows:
            identities, _ = _each_once(batch, in_this_run, work)
            if not batch.is_past:
                batch.tags[Tag.ENTRIES] = list(zip(map(bytes.__add__, identities, self.watch.baselines(batch))))
            batch.rewrite(with_changes(batch.lines(), [None] * len(batch)))
            work.counts.add_to('new', len(batch))
            yield batch


def _each_once(batch: Batch, in_this_run: Seen, work: Work) -> tuple[list[bytes], list[bytes]]:
    assert work.memory  # noqa: S101
    keys = work.memory.keys(batch)
    return without_copies(batch, keys, work.memory.identities(batch, keys), in_this_run, work)


def without_copies(
    batch: Batch, keys: Keys, identities: list[bytes], in_this_run: Seen, work: Work
) -> tuple[list[bytes], list[bytes]]:
    """Drops the copies of rows without a key, which deduplicating lets through.

    Gives the identities of all the rows that are left, and of those without a key.
    """
    if keyless := keys.known_by_content:
        is_first = [True] * len(batch)
        for at, is_new in zip(keyless, in_this_run.add(widened([identities[at] for at in keyless])), strict=True):
            is_first[at] = is_new
        work.counts.duplicates += is_first.count(False)
        batch.keep(is_first)
        return list(compress(identities, is_first)), [identities[at] for at in keys.without_key if is_first[at]]
    return identities, []
