"""Sets up what a recipe needs, runs it, and then does the work that must wait until the rows are delivered."""

import logging
from contextlib import AsyncExitStack
from dataclasses import replace
from typing import Any

from dataset_merge.contract.absences import Absences
from dataset_merge.contract.step import Batches, Wanted
from dataset_merge.contract.work import OUTPUT_KEY, Work
from dataset_merge.door import Door
from dataset_merge.recipe.recipe import Recipe
from dataset_merge.report.accounts import accounts, adds_up, are_accounts, row_totals
from dataset_merge.report.summary import CHECKPOINTED, MEMORY_SIZE, PARTIAL, SUCCEEDED, Summary, describe_result
from dataset_merge.report.tally import Tally
from dataset_merge.run.destinations import finders
from dataset_merge.run.publishing import Publishing
from dataset_merge.run.runner import Runner
from dataset_merge.run.writer import Writer
from dataset_merge.sinks.charging import pricing_problems
from dataset_merge.sinks.ledger import Ledger
from dataset_merge.sinks.outbox import Outbox
from dataset_merge.sources.reader import Reader
from dataset_merge.spill.scratch import Scratch
from dataset_merge.storages.interface import Billing, RefusedError, UnansweredError
from dataset_merge.upgrade.delivered_before import DeliveredBefore, read_gains
from dataset_merge.wording import listed

log = logging.getLogger(__name__)

SHARED_OBJECT_KEY = 'PERSISTED-OBJECT'


class Execution:
    def __init__(
        self, recipe: Recipe, door: Door, reader: Reader, ledger: Ledger, tally: Tally, cleanup: AsyncExitStack
    ) -> None:
        self._recipe = recipe
        self._tally = tally
        self._cleanup = cleanup
        self.reader = reader
        rules = recipe.sink.rules.fitted_to(door.machine, only_counts=bool(door.output) and recipe.sink.is_one_output)
        self.outbox = Outbox(door.storage, ledger, rules, door.machine.scratch, finders(recipe.sink, door))
        self.writer = Writer(recipe.sink, door, reader.plan, ledger, self.outbox, tally.write)
        self.work = Work(
            door,
            reader.plan,
            ledger,
            Scratch(door.machine),
            self.writer,
            self._read,
            tally.warn,
            tally.fall_short,
            recipe.redacts_values,
            recipe.decimal_mark,
            tally.read,
            Absences(
                recipe.steps,
                recipe.sources.fields_to_load,
                reader.plan,
                tally.read,
                tally.warn,
                hides_names=recipe.sources.skip_unreadable,
            ),
        )
        master = recipe.sink.master
        self._publishing = Publishing(master, master.name, recipe, self.work) if master and master.name else None
        for close in (self.work.scratch.close, reader.close, self.outbox.close):
            cleanup.callback(close)

    async def deliver(self, billing: Billing | None, last_rows: dict[int, bytes]) -> None:
        """Delivers the rows, then finishes the memory and reports. A run that dies before `conclude` redoes both."""
        recipe = self._recipe
        ledger = self.work.ledger
        sink = self._recipe.sink
        if billing:
            self._begin_charging(billing)
        if ledger.is_finished:
            await self._pick_up_the_ending()
            return
        if self._publishing:
            await self._publishing.check_before_writing()
        for name, (start, stop, count) in ledger.answers.reordered.items():
            gains = await read_gains(ledger.stored.destinations[name], start, stop, self.work.door)
            self.writer.delivered_before[name] = DeliveredBefore(gains, count, self.work.scratch)
        await self._run_the_steps(last_rows, only_stored_stages=False)
        work = self.work
        if shortfall := await self.writer.finish():
            self._tally.fall_short(shortfall)
        if self._publishing:
            self._publishing.check_the_result()
        if work.memory:
            await work.memory.write_pending()
        if not self._publishing or sink.is_dry:
            await self._finish_the_memory()
        if work.worker and recipe.functions and recipe.steps[-1].name != 'check-duplicates':
            await self.writer.save_record(SHARED_OBJECT_KEY, await work.worker.saved_shared_object())
        if not adds_up(row_totals(recipe, self._tally, work)) and not ledger.answers.upgraded_from:
            self._tally.fall_short('The counts in OUTPUT do not add up. Check the output before using it.')
        await self.report(None)

    async def rehearse(self, delivered_before: dict[str, DeliveredBefore]) -> None:
        """Makes the rows without calling any function. The recipe must be a dry one."""
        self.writer.delivered_before = delivered_before
        await self._run_the_steps({}, only_stored_stages=True)

    async def report(self, failure: str | None) -> None:
        for step, counts in zip(self._recipe.steps, self._tally.steps, strict=True):
            await step.report(counts, self.work, failure)

    async def accounts(self, summary: Summary) -> dict[str, Any] | None:
        """Gives the counts for the record OUTPUT, or None if a job's report or a user's function has that key.

        A run that is only checkpointed saves no counts either.
        """
        door = self.work.door
        recipe = self._recipe
        if summary.status == CHECKPOINTED or recipe.is_a_report:
            return None
        try:
            held = await door.storage.get_record(door.store_id, OUTPUT_KEY) if recipe.functions else None
        except (RefusedError, UnansweredError):
            return None
        if held and not are_accounts(held):
            return None
        has_failed = summary.status not in (SUCCEEDED, PARTIAL)
        error = {'code': summary.status, 'message': summary.message} if has_failed else None
        return accounts(recipe, self._tally, self.work, error)

    async def conclude(self) -> tuple[str, str]:
        """Records the run as finished, publishes any master list, and gives the status and its message."""
        tally = self._tally
        missing = self.reader.plan.missing
        published = []
        if not self.writer.is_dry:
            await self.outbox.finish(tally.saved())
        if self._publishing and not self.writer.is_dry:
            published.append(await self._publishing.publish())
            await self._finish_the_memory()
            await self.outbox.finish(tally.saved())
        message = describe_result(tally, self.writer.written(), is_dry=self.writer.is_dry)
        for step, counts in zip(self._recipe.steps, tally.steps, strict=True):
            message = step.describe(counts, self.work, message)
        notes = [*([f'Not found, and left out: {listed(missing)}.'] if missing else []), *tally.shortfalls]
        sample = ['No source was given, so this is the built-in sample.'] if self._recipe.uses_sample else []
        return PARTIAL if notes else SUCCEEDED, ' '.join([message, *published, *notes, *sample])

    def _begin_charging(self, billing: Billing) -> None:
        sink = self._recipe.sink
        if sink.event:
            storage = self.work.door.storage
            carries = bool(sink.master and sink.master.is_upsert)
            wait_secs = sink.rules.unknown_wait_secs
            self.outbox.allowance.charge_for(sink.event, billing, storage, wait_secs, carries=carries)
        if self._recipe.uses_sample:
            for problem in pricing_problems(billing):
                self._tally.warn(problem)

    async def _pick_up_the_ending(self) -> None:
        """Readies a run whose rows are all delivered, so that `conclude` can do whatever is still owed."""
        log.info('This run has already finished, so there is nothing more to deliver.')
        answers = self.work.ledger.answers
        if not answers.is_published:  # once it is published, a later run may have deleted this dataset
            await self.outbox.deliver(last=True)
        if answers.to_remember is not None:
            self.work = await self._with_its_memory(self.work)

    async def _run_the_steps(self, last_rows: dict[int, bytes], *, only_stored_stages: bool) -> None:
        self.work = await self._equipped(self.work)
        runner = Runner(self._recipe, self.reader, self.writer, self.outbox, self.work, self._tally, last_rows)
        self._cleanup.callback(runner.close)
        await runner.run(only_stored_stages=only_stored_stages)

    async def _finish_the_memory(self) -> None:
        if self.work.memory:
            self._tally.write.details[MEMORY_SIZE] = await self.work.memory.finish(self.work.warn)
        self.work.scratch.close()

    async def _equipped(self, work: Work) -> Work:
        """Adds what only some runs need: the memory, the Node worker, and the check for rows delivered meanwhile.

        They are imported here because they are slow to import.
        """
        recipe = self._recipe
        door = work.door
        ledger = work.ledger
        work = await self._with_its_memory(work)
        if recipe.functions:
            from dataset_merge.javascript.worker import Worker  # noqa: PLC0415

            worker = Worker(recipe.functions, door.machine, ledger, redact=work.redact)
            self._cleanup.push_async_callback(worker.close)
            work = replace(work, worker=worker)
        # A master list must be whole, so it leaves out no row that another run has delivered.
        if ledger.journal.resumed and recipe.sink.writes_rows and not recipe.sink.master:
            from dataset_merge.run.delivered_meanwhile import DeliveredMeanwhile  # noqa: PLC0415

            self.writer.delivered_meanwhile = DeliveredMeanwhile(recipe, work)
            await self.writer.delivered_meanwhile.open()
        return work

    async def _with_its_memory(self, work: Work) -> Work:
        recipe = self._recipe
        ledger = work.ledger
        if not recipe.memory:
            return work
        from dataset_merge.memory.remembering import Remembering  # noqa: PLC0415

        self.writer.memory = Remembering(recipe.memory, work.door, work.plan, ledger, work.scratch)
        await self.writer.memory.open()
        if ledger.answers.memory_was_empty and not recipe.functions:
            self._recipe = replace(recipe, steps=tuple(step.with_an_empty_memory() for step in recipe.steps))
        self.writer.memory.baselines_of = self._recipe.steps[-1].baselines_of
        return replace(work, memory=self.writer.memory)

    def _read(self, group: str, only: Wanted = None, start: int = 0, stop: int | None = None) -> Batches:
        return self.reader.batches(group, start=start, stop=stop, only=only or (), purpose='Reading the other sources')
