"""Sets up what a recipe needs, runs it, and then does the work that must wait until the rows are delivered."""

import logging
from collections.abc import Awaitable, Mapping
from contextlib import AsyncExitStack, suppress
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any

from dataset_merge.contract.absences import Absences
from dataset_merge.contract.closing import OUTPUT_KEY
from dataset_merge.contract.counts import Counts
from dataset_merge.contract.readers import Readers
from dataset_merge.contract.work import Sources, Work
from dataset_merge.door import Door
from dataset_merge.errors import RunError
from dataset_merge.recipe.recipe import Recipe
from dataset_merge.report.accounts import accounts, adds_up, are_accounts, row_totals
from dataset_merge.report.summary import CHECKPOINTED, MEMORY_SIZE, PARTIAL, SUCCEEDED, Summary, describe_result
from dataset_merge.report.tally import Tally
from dataset_merge.run.delivery import RunDelivery
from dataset_merge.run.publishing import Publishing
from dataset_merge.run.runner import Runner
from dataset_merge.run.writer import REMOVALS, Writer
from dataset_merge.sinks.charging import pricing_problems
from dataset_merge.sinks.ledger import OUTPUT, Ledger
from dataset_merge.sinks.state import DestinationState
from dataset_merge.sources.reader import Reader
from dataset_merge.spill.scratch import Scratch
from dataset_merge.storages.interface import Billing, RefusedError, UnansweredError
from dataset_merge.upgrade.journals import as_it_began
from dataset_merge.upgrade.rehearsal import DeliveredBefore, rows_to_put_first
from dataset_merge.wording import listed

if TYPE_CHECKING:
    from dataset_merge.javascript.worker import Worker
    from dataset_merge.memory.remembering import Remembering
    from dataset_merge.run.delivered_meanwhile import DeliveredMeanwhile

log = logging.getLogger(__name__)

SHARED_OBJECT_KEY = 'PERSISTED-OBJECT'


class Execution:
    def __init__(
        self,
        recipe: Recipe,
        door: Door,
        reader: Reader,
        ledger: Ledger,
        tally: Tally,
        cleanup: AsyncExitStack,
        own_dataset: Awaitable[DestinationState] | None = None,
    ) -> None:
        self._recipe = recipe
        self._door = door
        self._ledger = ledger
        self._tally = tally
        self._cleanup = cleanup
        self._scratch = Scratch(door.machine)
        self._memory: Remembering | None = None
        self.reader = reader
        self.delivery = RunDelivery(recipe.sink, door, reader.plan, ledger, tally.read, own_dataset)
        self.outbox = self.delivery.outbox
        master = recipe.sink.master
        self._publishing = Publishing(master, recipe, self.delivery) if master else None
        for close in (self._scratch.close, reader.close, self.outbox.close):
            cleanup.callback(close)

    async def deliver(self, billing: Billing | None) -> None:
        """Delivers the rows, then finishes the memory and reports. A run that dies before `conclude` redoes both."""
        recipe = self._recipe
        notices = self._tally.notices
        if billing:
            self._begin_charging(billing)
        if self._ledger.is_finished:
            await self._pick_up_the_ending()
            return
        if self._publishing:
            await self._publishing.check_before_writing()
        delivered_before = await rows_to_put_first(self._ledger, self._door, self._scratch)
        writer, worker = await self._run_the_steps(delivered_before, only_stored_stages=False)
        if shortfall := await writer.finish():
            notices.mark_as_partial(shortfall)
        if self._publishing:
            self._publishing.check_the_result(self._tally.write.details.get(REMOVALS, 0))
        if self._memory:
            await self._memory.write_pending()
        if not self._publishing or recipe.sink.is_dry:
            await self._finish_the_memory()
        if worker and worker.functions.saves_the_shared_object:
            await self.delivery.save_record(SHARED_OBJECT_KEY, await worker.saved_shared_object())
        if not adds_up(row_totals(recipe, self._tally, self.delivery)) and not self._ledger.answers.upgraded_from:
            notices.mark_as_partial('The counts in OUTPUT do not add up. Check the output before using it.')
        await self.report(None)

    async def stop_early(self) -> None:
        """Stores how far delivery got, so that the run can be resurrected."""
        await self.outbox.stop_early()
        output = self._ledger.destinations.get(OUTPUT)
        if self._memory and output and output.state.settled == output.state.reserved:
            with suppress(RunError):  # the next run then reads the rows back, which does no harm
                await self._memory.owe_nothing()

    async def rehearse(self, delivered_before: Mapping[str, DeliveredBefore]) -> None:
        """Makes the rows without calling any function. The recipe must be a dry one."""
        await self._run_the_steps(delivered_before, only_stored_stages=True)

    async def report(self, failure: str | None) -> None:
        if job := self._recipe.closing:
            await job.report(self._tally.steps[-1], self._tally.notices, self.delivery, failure)

    async def accounts(self, summary: Summary) -> dict[str, Any] | None:
        """Gives the counts for the record OUTPUT, or None if a job's report or a user's function has that key.

        A run that is only checkpointed saves no counts either.
        """
        door = self._door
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
        return accounts(recipe, self._tally, self.delivery, error)

    async def conclude(self) -> tuple[str, str]:
        """Records the run as finished, publishes any master list, and gives the status and its message."""
        tally = self._tally
        is_dry = self._recipe.sink.is_dry
        sentences = []
        if not is_dry:
            await self.outbox.finish(tally.saved())
        if self._publishing and not is_dry:
            sentences.append(await self._publishing.publish())
            await self._finish_the_memory()
            await self.outbox.finish(tally.saved())
        missing = self.reader.plan.missing
        if missing:
            sentences.append(f'Not found, and left out: {listed(missing)}.')
        sentences += tally.notices.shortfalls
        if self._recipe.uses_sample:
            sentences.append('No source was given, so this is the built-in sample.')
        status = PARTIAL if missing or tally.notices.shortfalls else SUCCEEDED
        return status, ' '.join(
            filter(None, [describe_result(self._recipe, tally, self.delivery.written()), *sentences])
        )

    def _begin_charging(self, billing: Billing) -> None:
        sink = self._recipe.sink
        if sink.event:
            storage = self._door.storage
            wait_secs = sink.rules.unknown_wait_secs
            self.outbox.allowance.charge_for(sink.event, billing, storage, wait_secs, has_a_list=bool(sink.master))
        if self._recipe.uses_sample:
            for problem in pricing_problems(billing):
                self._tally.notices.warn(problem)

    async def _pick_up_the_ending(self) -> None:
        """Readies a run whose rows are all delivered, so that `conclude` can do whatever is still owed."""
        log.info('This run has already finished, so there is nothing more to deliver.')
        answers = self._ledger.answers
        if not answers.is_published:  # once a list is published, a later run may have deleted it
            if self._publishing:
                await self._publishing.check_unchanged()
            await self.outbox.deliver(last=True)
        if answers.to_remember is not None:
            await self._open_the_memory()

    async def _run_the_steps(
        self, delivered_before: Mapping[str, DeliveredBefore], *, only_stored_stages: bool
    ) -> tuple[Writer, 'Worker | None']:
        await self._open_the_memory()
        recipe = await as_it_began(self._recipe, self._ledger, self.reader.plan)
        tally = self._tally
        work = Work(
            sources=Sources(self.reader),
            scratch=self._scratch,
            counts=Counts(),
            notices=tally.notices,
            absences=Absences(recipe.steps, recipe.sources.fields_to_load, self.reader, tally.read, tally.notices),
            readers=Readers(recipe.notation),
            memory=self._memory,
            worker=self._new_worker(),
        )
        writer = Writer(
            recipe.sink,
            self.delivery,
            tally.write,
            memory=self._memory,
            delivered_meanwhile=await self._delivered_meanwhile(work),
            delivered_before=delivered_before,
        )
        runner = Runner(recipe, self.reader, self.delivery, writer, work, tally)
        self._cleanup.callback(runner.close)
        await runner.run(only_stored_stages=only_stored_stages)
        return writer, work.worker

    async def _open_the_memory(self) -> None:
        if settings := self._recipe.memory:
            from dataset_merge.memory.remembering import Remembering  # noqa: PLC0415 - it needs numpy
            from dataset_merge.upgrade.spellings import older_spellings  # noqa: PLC0415

            plan = self.reader.plan
            self._memory = Remembering(settings, self._door, plan, self._ledger, self._scratch)
            await self._memory.open(partial(older_spellings, settings, plan))
            if self._ledger.answers.memory_was_empty and self._recipe.for_an_empty_memory:
                self._recipe = replace(self._recipe.for_an_empty_memory, sink=self._recipe.sink, memory=settings)

    async def _finish_the_memory(self) -> None:
        if self._memory:
            self._tally.write.details[MEMORY_SIZE] = await self._memory.finish(self._tally.notices.warn)
        self._scratch.close()

    def _new_worker(self) -> 'Worker | None':
        if not (functions := self._recipe.functions):
            return None
        from dataset_merge.javascript.process import NodeProcess  # noqa: PLC0415 - slow to import
        from dataset_merge.javascript.worker import Worker  # noqa: PLC0415

        node = NodeProcess(self._door.machine, functions.way_to_need_less)
        self._cleanup.push_async_callback(node.close)
        return Worker(functions, node, self._ledger, self._recipe.redacts_values)

    async def _delivered_meanwhile(self, work: Work) -> 'DeliveredMeanwhile | None':
        sink = self._recipe.sink
        # A master list must be whole, so it leaves out no row that another run has delivered.
        if not (self._ledger.journal.resumed and sink.writes_rows) or sink.master:
            return None
        from dataset_merge.run.delivered_meanwhile import DeliveredMeanwhile  # noqa: PLC0415 - few runs resume

        delivered = DeliveredMeanwhile(self._recipe.own_key, self.delivery, work)
        await delivered.open()
        return delivered
