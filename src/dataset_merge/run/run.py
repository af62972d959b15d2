"""One run, from its input to its summary."""

import asyncio
import logging
from collections.abc import Awaitable, Callable, Mapping
from contextlib import AsyncExitStack, suppress
from datetime import UTC, datetime
from functools import partial
from typing import Any, TypeVar

import msgspec

from dataset_merge.concurrency import Reason, abandon, together
from dataset_merge.contract.closing import OUTPUT_KEY
from dataset_merge.contract.counts import Notices
from dataset_merge.door import Door
from dataset_merge.errors import Code, RunError
from dataset_merge.logs import without_token
from dataset_merge.machine import is_disk_full
from dataset_merge.recipe.compile import compile_recipe
from dataset_merge.recipe.inputs import Inputs
from dataset_merge.recipe.parse import parse_input
from dataset_merge.recipe.problems import invalid
from dataset_merge.recipe.recipe import Recipe
from dataset_merge.report.summary import CHECKPOINTED, PARTIAL, SUCCEEDED, SUMMARY_KEY, Summary, status_line, summarise
from dataset_merge.report.tally import Tally
from dataset_merge.rows import codec
from dataset_merge.run.delivery import counted_dataset
from dataset_merge.run.execution import Execution
from dataset_merge.run.final_records import FinalRecord, save_records
from dataset_merge.run.pipelines import download_pipeline, match_datasets
from dataset_merge.sinks.charging import CARRIED_ROW, read_billing
from dataset_merge.sinks.journal import Journal
from dataset_merge.sinks.ledger import Ledger
from dataset_merge.sources.access import reading_source, without_dataset_names
from dataset_merge.sources.copies import Copies
from dataset_merge.sources.downloaded import Downloaded
from dataset_merge.sources.plan import Plan
from dataset_merge.sources.planner import Planner, none_found
from dataset_merge.sources.reader import Reader
from dataset_merge.storages.interface import Billing, RefusedError, UnansweredError
from dataset_merge.storages.local import DEFAULT, LocalStorage
from dataset_merge.upgrade.journals import stored_plan, upgraded_progress
from dataset_merge.upgrade.rehearsal import DeliveredBefore
from dataset_merge.wording import counted

log = logging.getLogger(__name__)

PAGE_KEY = 'REPORT.html'
RECEIPTS_PREFIX = 'DEDUP-RECEIPTS-'
_LINK_PATIENCE_SECS = 5

Answer = TypeVar('Answer')
Announce = Callable[[Summary], Awaitable[None]]


class Run:
    def __init__(self, door: Door, accept: Callable[[Recipe], Door] | None = None) -> None:
        """`accept` sees the recipe before any source is read. It may refuse it, and gives the door to go on with."""
        self._door = door
        self._accept = accept
        self._tally = Tally()
        self._cleanup = AsyncExitStack()
        self._missing: list[str] = []
        self._recipe: Recipe | None = None
        self._ledger: Ledger | None = None
        self._execution: Execution | None = None
        self._own_public_url: asyncio.Future[str | None] | None = None

    async def execute(self, input_key: str = 'INPUT', announce: Announce = lambda _: asyncio.sleep(0)) -> Summary:
        """Raises nothing: however the run ends, the summary says so. It is announced while it is saved."""
        async with self._cleanup:
            self._cleanup.callback(abandon, [asyncio.create_task(self._show_progress())])
            status, message = await self._attempt(input_key)
            if self._own_public_url:
                await self._own_public_url  # before the clean-up gives up on it
        summary = summarise(status, message, self._tally, self._recipe, self._ledger, self._missing)
        may_go_on = bool(summary.unknown_rows_upper_bound) or (
            status == CHECKPOINTED and self._door.stop.reason is Reason.MIGRATION
        )
        await together(self._save(summary), self._door.turns.end(may_go_on=may_go_on), announce(summary))
        return summary

    async def _attempt(self, input_key: str) -> tuple[str, str]:
        stop = self._door.stop
        try:
            if await stop.allows(self._work(input_key)) and self._execution:
                return await self._execution.conclude()
            outcome = CHECKPOINTED, f'What was delivered is recorded. {stop.reason}'
            if stop.reason is Reason.ABORT and self._execution and self._execution.outbox.allowance.is_used_up:
                outcome = self._explain(self._execution.outbox.allowance.error())  # which is why the platform aborted
        except Exception as error:  # noqa: BLE001 - whatever it is, what was delivered must be recorded
            outcome = self._explain(error)
        if execution := self._execution:
            try:
                await execution.stop_early()
            except Exception as error:  # noqa: BLE001
                if outcome[0] in (CHECKPOINTED, Code.FEE_LIMIT):
                    outcome = self._explain(error)
            if outcome[0] != CHECKPOINTED and not execution.delivery.ledger.is_finished:
                with suppress(RunError):
                    await execution.report(outcome[0])
        return outcome

    async def _work(self, input_key: str) -> None:
        try:
            self._execution, billing = await self._prepare(input_key)
        except RunError as error:
            if self._ledger and self._ledger.journal.is_read_only:
                from dataset_merge.upgrade.rehearsal import as_a_mismatch  # noqa: PLC0415

                raise as_a_mismatch(error) from None
            raise
        await self._execution.deliver(billing)

    async def _prepare(self, input_key: str) -> tuple[Execution, Billing | None]:
        """The summary tells what is known when a run fails, so the recipe and the ledger are kept as they appear."""
        journal = Journal(self._door.storage, self._door.store_id)
        pricing = self._begun(read_billing(self._door.storage))
        if self._door.run_id:
            self._begun(journal.look())
        try:
            inputs, warnings = await parse_input(await self._read_input(input_key))
        except RunError:
            await self._find_what_was_delivered(journal)
            raise
        journal, billing = await self._open_journal(inputs, journal, pricing)
        plan = stored_plan(journal)
        now = plan.made_at if plan else datetime.now(UTC)
        pipeline = plan.pipeline if plan else None
        if inputs.pipeline_url and pipeline is None:
            pipeline = await download_pipeline(inputs.pipeline_url, self._door)
        recipe = compile_recipe(inputs, pipeline, now)
        self._recipe = recipe
        self._tally = Tally(len(recipe.steps), Notices(recipe.redacts_values, self._door.wants_advice))
        if journal.older and plan:
            journal.progress = await upgraded_progress(journal, recipe, plan, self._door.machine)
        ledger = self._take_up(journal)
        self._begin(recipe, warnings)
        await self._door.turns.take(recipe.shared)
        own_dataset = None
        if self._door.run_id and recipe.sink.is_own_dataset and not (journal.resumed or recipe.sink.is_dry):
            own_dataset = self._begun(counted_dataset(self._door, None))  # nobody else adds to it
            self._own_public_url = self._begun(self._public_url(self._door.dataset_id))
        reader = await self._plan(recipe, plan, ledger, pipeline)
        if journal.older:
            from dataset_merge.upgrade.rehearsal import rehearsed  # noqa: PLC0415

            journal.progress = await rehearsed(recipe, self._door, journal, partial(self._rehearse, reader, journal))
            journal.is_read_only = False
            ledger = self._take_up(journal)
        return Execution(recipe, self._door, reader, ledger, self._tally, self._cleanup, own_dataset), billing

    async def _read_input(self, key: str) -> Any:
        with reading_source('the input'):
            body = await self._door.storage.get_record(self._door.store_id, key)
        try:
            return codec.loads(body) if body else None
        except ValueError as error:
            raise invalid([f'The input is not valid JSON: {error}']) from None

    def _begun(self, asking: Awaitable[Answer]) -> 'asyncio.Future[Answer]':
        """Asks now for what may be needed later, so that a small run waits for fewer requests in a row."""
        future = asyncio.ensure_future(asking)
        self._cleanup.callback(abandon, [future])
        return future

    async def _has_begun(self, journal: Journal) -> bool:
        """Whether an earlier process left a journal. Only on the platform is the store sure to be this run's alone."""
        return bool(self._door.run_id and (await journal.look())[0])

    async def _find_what_was_delivered(self, journal: Journal) -> None:
        """Reads the journal, so that a run resurrected with an unusable input can still report what it delivered."""
        with suppress(RunError):
            if await self._has_begun(journal):
                await journal.open({})
        self._ledger = Ledger(journal) if journal.resumed else None

    async def _open_journal(
        self, inputs: Inputs, journal: Journal, pricing: Awaitable[Billing | None]
    ) -> tuple[Journal, Billing | None]:
        """A dry run's journal is on the disk, and is thrown away. A run that has begun cannot become a dry one."""
        door = self._door
        if inputs.is_dry and not await self._has_begun(journal):
            journal = Journal(LocalStorage(door.machine.scratch), DEFAULT)
            await journal.open(inputs.as_frozen())
            return journal, None
        try:
            await journal.open(inputs.as_frozen())
        finally:  # even when the resume is refused, the summary says what was delivered before
            self._ledger = Ledger(journal)
        return journal, await pricing

    def _take_up(self, journal: Journal) -> Ledger:
        """Starts from the journal's progress. An older build's counts hold only once its run has been rehearsed."""
        self._ledger = Ledger(journal)
        if not journal.is_read_only:
            bookmark = journal.progress.bookmark
            position = bookmark.position if bookmark else None
            self._tally.restore(journal.progress.result or (position.tally if position else {}))
        return self._ledger

    def _begin(self, recipe: Recipe, warnings: list[str]) -> None:
        if self._accept:
            self._door = self._accept(recipe)
        if recipe.is_verbose and self._door.owns_the_process:
            logging.getLogger('dataset_merge').setLevel(logging.DEBUG)
        log.info('Steps: %s.', ', '.join(['read', *(step.label for step in recipe.steps), 'write']))
        for warning in warnings:
            self._tally.notices.warn(warning)

    async def _plan(self, recipe: Recipe, plan: Plan | None, ledger: Ledger, pipeline: str | None) -> Reader:
        """Makes the plan if none is frozen, and gives its reader."""
        door = self._door
        warn = self._tally.notices.warn
        copies = Copies(door, recipe.sources, recipe.named_columns, warn)
        downloaded = Downloaded(door.machine)
        self._cleanup.callback(downloaded.close)
        planner = Planner(door, recipe.sources, copies, downloaded)
        if plan is None:
            try:
                plan = await planner.make_plan(datetime.now(UTC))
            finally:
                self._missing = planner.missing
            plan.pipeline = pipeline
            plan.input_groups = await match_datasets(recipe, plan, door)
        elif not ledger.is_finished:
            log.info('Carrying on, after %s.', counted(ledger.delivered(), 'delivered row'))
            await copies.make_again(plan)
        ledger.journal.plan = msgspec.to_builtins(plan)
        self._missing = plan.missing
        if plan.missing and door.needs_every_source:
            raise none_found(plan.missing)
        if recipe.uses_sample:
            warn('No source was given, so this run used the built-in sample, free of charge.')
        log.info('Reading %s from %s.', counted(plan.size(), 'row'), counted(len(plan.group()), 'source'))
        return Reader(door.storage, plan, recipe.sources, copies, door.machine, downloaded, planner.last_rows)

    async def _rehearse(
        self, reader: Reader, journal: Journal, recipe: Recipe, delivered: Mapping[str, DeliveredBefore]
    ) -> bool:
        async with AsyncExitStack() as cleanup:
            tally = Tally(len(recipe.steps), Notices(recipe.redacts_values))
            execution = Execution(recipe, self._door, reader, Ledger(journal), tally, cleanup)
            await execution.rehearse(delivered)
        return execution.outbox.keeps_order

    def _explain(self, error: Exception) -> tuple[str, str]:
        if isinstance(error, MemoryError):
            error = self._door.machine.out_of('memory')
        elif isinstance(error, OSError) and is_disk_full(error):
            error = self._door.machine.out_of('disk')
        elif isinstance(error, RecursionError):  # the only recursion here is into users' values
            return Code.DATA_ERROR, 'A value is nested too deeply to work on. Leave that field out with "fieldsToLoad".'
        if not isinstance(error, RunError):
            log.error('Unexpected error', exc_info=error)
            message = f'An unexpected {type(error).__name__} stopped the run. Report the log.'
            error = RunError(Code.INTERNAL_ERROR, message, may_pass=True)
        message = without_token(self._door.advice_on(error), self._door.token)
        if self._recipe and self._recipe.sources.hides_names:
            message = without_dataset_names(message, self._recipe.sources)
        return error.code, message

    async def _show_progress(self) -> None:
        while self._door.show_status:
            await asyncio.sleep(self._door.status_every_secs)
            reading_now = self._execution.reader.current_pass if self._execution else None
            written = self._execution.delivery.written() if self._execution else 0
            line = status_line(reading_now, written, asyncio.get_running_loop().time())
            if shared := self._door.turns.waiting_for:
                line = f'Waiting for another run to finish with {shared}.'
            await self._door.show_status(line, reading_now.done / reading_now.total if reading_now else 0)

    async def _public_url(self, dataset_id: str) -> str | None:
        """A signed link is not worth failing, or delaying, a run."""
        with suppress(RefusedError, UnansweredError, TimeoutError):
            found = await asyncio.wait_for(self._door.storage.find_dataset(dataset_id), _LINK_PATIENCE_SECS)
            return found.items_public_url if found else None
        return None

    async def _save(self, summary: Summary) -> None:
        execution = self._execution
        records = [FinalRecord(SUMMARY_KEY, _as_json(summary))]
        if receipts := execution.outbox.allowance.receipts if execution else []:
            kind = '-carried' if receipts[0].event == CARRIED_ROW else ''
            records.append(FinalRecord(f'{RECEIPTS_PREFIX}{receipts[0].charged_before}{kind}', _as_json(receipts)))
        if execution and (accounts := await execution.accounts(summary)):
            records.append(FinalRecord(OUTPUT_KEY, _as_json(accounts)))
        if self._door.wants_report:
            from dataset_merge.report.page import links_to_rows, render_report  # noqa: PLC0415 - slow to import

            plan, written = (execution.reader.plan, execution.delivery.written()) if execution else (None, 0)
            links = {}
            if (api := self._door.public_api_url) and (output := summary.output_dataset_id) and written:
                links = links_to_rows(api, output, await (self._own_public_url or self._public_url(output)))
            page = render_report(summary, self._tally, self._recipe, plan, written, links)
            records.append(FinalRecord(PAGE_KEY, page, 'text/html; charset=utf-8'))
        quiet_from = None
        if self._recipe and self._ledger and self._ledger.journal.resumed:
            quiet_from = self._ledger.journal.read_at + self._recipe.sink.rules.unknown_wait_secs
        is_final = summary.status in (SUCCEEDED, PARTIAL)
        may_go_on = bool(self._door.run_id and execution and not is_final)
        await save_records(self._door, records, is_final=is_final, may_go_on=may_go_on, quiet_from=quiet_from)


def _as_json(value: object) -> str:
    return codec.dumps_indented(msgspec.to_builtins(value)).decode()
