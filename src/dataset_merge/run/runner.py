"""Runs a recipe's steps. Where some rows cannot be made twice, it cuts the steps into legs, with a stage between."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from itertools import takewhile

from dataset_merge.contract.step import Batches, Step, Trait, Wanted
from dataset_merge.contract.work import Counts, Work
from dataset_merge.inspection.advice import ADVICE, FirstRows
from dataset_merge.recipe.recipe import Recipe
from dataset_merge.report.tally import Tally
from dataset_merge.run.column_check import ColumnCheck, hides_its_columns, outline_of
from dataset_merge.run.leg import Leg, LegSource, LegTarget
from dataset_merge.run.reading import Pages, Reading
from dataset_merge.run.stage import Stage
from dataset_merge.run.writer import Writer
from dataset_merge.sinks.outbox import Outbox
from dataset_merge.sources.reader import Reader
from dataset_merge.sources.wanted import FILTER, MAIN, MASTER
from dataset_merge.steps.functions import Function

LISTS_STAGE = 'lists'
_SHORT_BATCH_BYTES = 1_000_000
_SHORT_BATCH_ROWS_MIN = 500


def staged_legs(steps: Sequence[Step]) -> list[tuple[range, bool]]:
    """Gives the step indexes of each leg that ends in a stage, and whether the leg works a page at a time."""
    by_pages = len(list(takewhile(lambda step: step.can_go_by_pages, steps)))
    legs = [(range(by_pages), True)] if any(Trait.IMPURE in step.traits for step in steps[:by_pages]) else []
    start = by_pages if legs else 0
    if any(Trait.IMPURE in step.traits for step in steps[start:]):
        legs.append((range(start, sum(Trait.CLOSES not in step.traits for step in steps)), False))
    return legs


def _pages_of(recipe: Recipe) -> Pages | None:
    page_rows = next((step.page_rows for step in recipe.steps if isinstance(step, Function)), None)
    if not page_rows:
        return None
    return Pages(page_rows, recipe.functions.page_bytes_max if recipe.functions else None)


class Runner:
    def __init__(
        self,
        recipe: Recipe,
        reader: Reader,
        writer: Writer,
        outbox: Outbox,
        work: Work,
        tally: Tally,
        last_rows: dict[int, bytes],
    ) -> None:
        """`last_rows` holds the main rows that planning has read, if any."""
        self._recipe = recipe
        self._reader = reader
        self._writer = writer
        self._outbox = outbox
        self._tally = tally
        self._work = work
        self._last_rows = last_rows
        self._stages = list[Stage]()
        self._pages = _pages_of(recipe)
        self._first_rows = FirstRows()
        needs_no_key = any(
            step.name in ('deduplicate', 'group_by') or Trait.CLOSES in step.traits for step in recipe.steps
        )
        self._reading = Reading(
            reader,
            MAIN,
            tally.read,
            pages=self._pages,
            stop=recipe.rows_max,
            cut_rows=recipe.sink.record_page_rows or self._rows_in_a_short_batch(),
            on_batch=self._first_rows.add if work.door.wants_advice and not needs_no_key else None,
        )

    async def run(self, *, only_stored_stages: bool) -> None:
        """With `only_stored_stages`, a stage gives the rows that it has, and nothing more is put into it."""
        steps = self._recipe.steps
        legs = staged_legs(self._recipe.steps)
        stages = []
        for number, (span, by_pages) in enumerate(legs):
            stages.append(self._stage(str(number), self._reading, steps[span.stop :], by_pages))
        for position in filter(None, (stage.position for stage in stages)):
            self._tally.restore(position.tally)
        self._work.absences.restore()
        is_past_the_lists = stages and stages[-1].manifest.is_done and not legs[-1][1] and not self._recipe.sink.master
        if self._recipe.list_steps and not is_past_the_lists:
            await self._call_on_the_lists(only_stored=only_stored_stages)
        if self._work.door.output and self._recipe.sink.master:  # the file keeps the old list's order of columns
            self._work.door.output.write_header(self._reader.examples(MASTER))
        source: LegSource = self._reading
        for number, ((span, by_pages), stage) in enumerate(zip(legs, stages, strict=True)):
            if not (only_stored_stages or any(later.manifest.is_done for later in stages[number:])):
                filling = self._fill(stage, source, span, by_pages=by_pages)
                if by_pages and stage is stages[-1]:
                    stage.fill_while_read(filling)
                else:
                    await filling
            source = stage
        try:
            await self._deliver(source, range(legs[-1][0].stop if legs else 0, len(steps)))
        except Exception:
            for stage in stages:
                await stage.let_the_call_end()
            raise
        for stage in stages:
            async for batch in stage.rejected():
                await self._writer.reject(batch.lines())
        self._tally.read.details[ADVICE] = self._first_rows.on_the_likely_key(
            self._recipe.decimal_mark, only_with_duplicates=bool(steps)
        )
        self._give_an_empty_file_its_header()

    def _give_an_empty_file_its_header(self) -> None:
        if (output := self._work.door.output) and not self._tally.write.rows_out and not self._writer.is_dry:
            examples = self._reader.examples() + self._reader.shape(list(self._last_rows.values()), MAIN, '')
            output.write_header(outline_of(examples, self._recipe.steps, self._work))

    def close(self) -> None:
        for stage in self._stages:
            stage.close()

    def _rows_in_a_short_batch(self) -> int | None:
        """Limits a batch so that the steps take less time on it than a request, as none can start while they work."""
        steps = self._recipe.steps
        sizes = [source.row_bytes for source in self._work.plan.group().values()]
        streams = not any(step.traits & (Trait.HOLDS_ROWS | Trait.IMPURE) for step in steps)
        is_sent = self._recipe.sink.writes_rows and not self._work.door.output
        if len(steps) > 1 and streams and is_sent and any(sizes):
            return max(_SHORT_BATCH_ROWS_MIN, _SHORT_BATCH_BYTES // max(sizes))
        return None

    def _stage(self, name: str, reading: Reading, later: Sequence[Step], by_pages: bool) -> Stage:
        functions = self._recipe.functions
        wanted = None if later else self._writer.wanted
        stage = Stage(
            name,
            self._staged_work(by_pages),
            wanted,
            may_call_again=not functions or functions.may_be_called_again,
            is_between_units=reading.is_between_units,
            before_first_call=self._writer.open,
        )
        self._stages.append(stage)
        return stage

    def _staged_work(self, by_pages: bool) -> Work:
        return replace(self._work, is_staged=True, is_by_pages=by_pages)

    async def _call_on_the_lists(self, *, only_stored: bool) -> None:
        """Passes the lists of rows to leave out through the pre function, and has the steps read its result."""
        tally = Tally()
        tally.steps = [Counts() for _ in self._recipe.list_steps]
        reading = Reading(self._reader, FILTER, tally.read, pages=self._pages)
        stage = self._stage(LISTS_STAGE, reading, self._recipe.list_steps, True)
        read = self._work.read
        if not (stage.manifest.is_done or only_stored):
            work = replace(self._staged_work(True), before_calling=stage.before_calling)
            await stage.fill(
                Leg(reading, list(zip(self._recipe.list_steps, tally.steps, strict=True)), stage, work, tally)
            )

        def read_staged(group: str, only: Wanted = None, start: int = 0, stop: int | None = None) -> Batches:
            return stage.look_ahead(only) if group == FILTER and stop is None else read(group, only, start, stop)

        self._work = replace(self._work, read=read_staged)

    async def _fill(self, stage: Stage, source: LegSource, span: range, *, by_pages: bool) -> None:
        seen_before = [await self._work.ledger.journal.fetch(blob) for blob in stage.manifest.identities]
        work = replace(self._staged_work(by_pages), before_calling=stage.before_calling, seen_before=seen_before)
        if isinstance(source, Stage):
            work = replace(work, read_rejected=source.rejected)
        leg = self._leg(source, span, stage, work)
        await self._check_columns(leg, span)
        await stage.fill(leg)
        if work.worker and not any(isinstance(step, Function) for step in self._recipe.steps[span.stop :]):
            await work.worker.close()

    async def _deliver(self, source: LegSource, span: range) -> None:
        steps = self._recipe.steps
        if any(Trait.SETS_ORDER in step.traits for step in steps) or any(
            counts.has_reordered for counts in self._tally.steps
        ):
            self._outbox.keep_order()
        leg = self._leg(source, span, self._writer, self._work)
        if self._recipe.sources.skip_unreadable and len(steps) == 1:
            self._reading.within_the_cap = self._writer
            self._reading.change_course = lambda rows: self._outbox.change_course(leg.position(rows))
        await self._check_columns(leg, span)
        await leg.run()

    def _leg(self, source: LegSource, span: range, target: LegTarget, work: Work) -> Leg:
        return Leg(source, [(self._recipe.steps[at], self._tally.steps[at]) for at in span], target, work, self._tally)

    async def _check_columns(self, leg: Leg, span: range) -> None:
        """Checks the sources before the first leg begins, and has each function's result checked as it comes."""
        steps = self._recipe.steps
        work = leg.work
        if not span.start and not work.has_resumed:
            if not (work.delivery.is_dry or work.door.is_all_or_nothing):
                await self._reader.try_renaming()
            await ColumnCheck(steps, 0, work).read_the_sources(self._reader, self._last_rows, self._recipe.rows_max)
        for number in span:
            if hides_its_columns(steps[number]) and (check := ColumnCheck(steps, number + 1, work)).has_names:
                leg.watchers[number + 1 - span.start] = partial(check.watch, self._reader)
