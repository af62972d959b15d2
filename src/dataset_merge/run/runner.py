"""Runs a recipe's legs, one after another, with a stage between each two."""

from dataclasses import replace
from functools import partial

from dataset_merge.contract.closing import ClosingJob
from dataset_merge.contract.counts import ADVICE
from dataset_merge.contract.footprint import Trait, Wanted
from dataset_merge.contract.work import Sources, Work
from dataset_merge.inspection.advice import FirstRows
from dataset_merge.javascript.pages import Pages
from dataset_merge.recipe.recipe import Recipe, StagedLeg
from dataset_merge.report.tally import Tally
from dataset_merge.run.column_check import ColumnCheck, outline_of
from dataset_merge.run.compared_rows import compared_rows
from dataset_merge.run.delivery import RunDelivery
from dataset_merge.run.leg import Leg, LegSource, LegTarget, Station
from dataset_merge.run.reading import Reading, ReadingOnDemand
from dataset_merge.run.stage import Stage
from dataset_merge.run.trial import Trial, tried
from dataset_merge.run.writer import Writer
from dataset_merge.sinks.state import LISTS_STAGE
from dataset_merge.sources.reader import Reader
from dataset_merge.sources.wanted import COMPARED, FILTER, MAIN, MASTER

_SHORT_BATCH_BYTES = 1_000_000
_SHORT_BATCH_ROWS_MIN = 500


class Runner:
    def __init__(
        self, recipe: Recipe, reader: Reader, delivery: RunDelivery, writer: Writer, work: Work, tally: Tally
    ) -> None:
        self._recipe = recipe
        self._reader = reader
        self._delivery = delivery
        self._writer = writer
        self._work = work
        self._tally = tally
        self._stages: list[Stage] = []
        self._first_rows = FirstRows()
        self._trial: Trial | None = None

    async def run(self, *, only_stored_stages: bool) -> None:
        """With `only_stored_stages`, a stage gives the rows that it has, and nothing more is put into it."""
        recipe = self._recipe
        legs = recipe.staged_legs
        pages = self._new_pages()
        stages = []
        for number, leg in enumerate(legs):
            wanted = None if recipe.steps[leg.steps.stop :] else self._writer.wanted
            stages.append(self._new_stage(str(number), wanted, pages if leg.is_by_pages else None))
        for stage in stages:
            if stage.position:
                self._tally.restore(stage.position.tally)
        self._work.absences.restore()

        is_past_the_lists = stages and stages[-1].manifest.is_done and not legs[-1].is_by_pages
        if recipe.list_steps and (recipe.sink.master or not is_past_the_lists):
            await self._call_on_the_lists(only_stored=only_stored_stages)
        if recipe.steps_for_compared_rows:
            made_anew = {COMPARED: partial(compared_rows, recipe, self._reader, self._work)}
            self._work = replace(self._work, sources=Sources(self._reader, made_anew))
        if self._delivery.file and recipe.sink.master:  # the file keeps the old list's order of columns
            self._delivery.file.write_header(self._reader.examples(MASTER))

        first_target: LegTarget = stages[0] if stages else self._writer
        has_a_stage_to_skip = (only_stored_stages and stages) or any(stage.manifest.is_done for stage in stages)
        if not (first_target.position or has_a_stage_to_skip):
            await self._look_at_the_sources(first_target, is_by_pages=pages is not None)
        source: LegSource = self._main_reading(pages)
        for number, (leg, stage) in enumerate(zip(legs, stages, strict=True)):
            if not (only_stored_stages or any(later.manifest.is_done for later in stages[number:])):
                filling = self._fill(stage, source, leg)
                if leg.is_by_pages and stage is stages[-1]:
                    stage.fill_while_read(filling)
                else:
                    await filling
            source = stage
        await self._deliver(source, stages)
        self._advise_on_a_key()
        self._give_an_empty_file_its_header()

    def close(self) -> None:
        for stage in self._stages:
            stage.close()

    def _new_pages(self) -> Pages | None:
        functions = self._recipe.functions
        if functions and functions.page_rows:
            return Pages(self._reader.plan, functions.page_rows, functions.page_bytes_max)
        return None

    def _new_stage(self, name: str, wanted: Wanted, pages: Pages | None) -> Stage:
        stage = Stage(name, self._delivery, self._work.worker, wanted, pages)
        self._stages.append(stage)
        return stage

    async def _look_at_the_sources(self, target: LegTarget, *, is_by_pages: bool) -> None:
        """Checks their columns, and finds out whether only a few of their rows are wanted."""
        recipe = self._recipe
        if self._writer.is_for_good:
            await self._reader.try_renaming()
        await ColumnCheck(recipe.steps, 0, self._work).read_the_sources(self._reader, recipe.rows_max)
        if not (is_by_pages or recipe.rows_max or self._delivery.ledger.journal.resumed):
            steps = recipe.steps[: recipe.staged_legs[0].steps.stop] if recipe.staged_legs else recipe.steps
            self._trial = await tried(steps, target.wanted, self._reader, self._work)

    def _main_reading(self, pages: Pages | None) -> Reading:
        recipe = self._recipe
        cut_rows = recipe.sink.record_page_rows or self._rows_in_a_short_batch()
        if recipe.is_read_on_demand:
            return ReadingOnDemand(self._reader, self._tally, self._delivery, stop=recipe.rows_max, cut_rows=cut_rows)
        return Reading(
            self._reader,
            MAIN,
            self._tally.read,
            pages=pages,
            stop=recipe.rows_max,
            cut_rows=cut_rows,
            on_batch=self._first_rows.add if self._work.notices.wants_advice and recipe.may_lack_a_key else None,
            few_rows=self._trial.rows if self._trial else None,
        )

    def _rows_in_a_short_batch(self) -> int | None:
        """Limits a batch so that the steps take less time on it than a request, as none can start while they work."""
        steps = self._recipe.steps
        sizes = [source.row_bytes for source in self._reader.plan.group().values()]
        streams = not any(step.traits & (Trait.HOLDS_ROWS | Trait.IMPURE) for step in steps)
        is_sent = self._recipe.sink.writes_rows and not self._delivery.door.output
        if len(steps) > 1 and streams and is_sent and any(sizes):
            return max(_SHORT_BATCH_ROWS_MIN, _SHORT_BATCH_BYTES // max(sizes))
        return None

    async def _call_on_the_lists(self, *, only_stored: bool) -> None:
        """Passes the lists of rows to leave out through the pre function, and has the steps read its result."""
        steps = self._recipe.list_steps
        pages = self._new_pages()
        stage = self._new_stage(LISTS_STAGE, None, pages)
        if not (stage.manifest.is_done or only_stored):
            tally = Tally(len(steps))
            reading = Reading(self._reader, FILTER, tally.read, pages=pages)
            stations = [Station(step, counts, step.run) for step, counts in zip(steps, tally.steps, strict=True)]
            await stage.fill(Leg(reading, stations, stage, self._work_for(stage), tally))
        self._work = replace(self._work, sources=Sources(self._reader, {FILTER: stage.look_ahead}))

    async def _fill(self, stage: Stage, source: LegSource, staged: StagedLeg) -> None:
        work = self._work_for(stage)
        await stage.fill(await self._checked_leg(source, staged.steps, stage, work, is_by_pages=staged.is_by_pages))
        if work.worker and staged.is_last_to_need_node:
            await work.worker.node.close()

    async def _deliver(self, source: LegSource, stages: list[Stage]) -> None:
        legs = self._recipe.staged_legs
        span = range(legs[-1].steps.stop if legs else 0, len(self._recipe.steps))
        if any(counts.has_reordered for counts in self._tally.steps):
            self._delivery.outbox.keep_order()
        try:
            leg = await self._checked_leg(source, span, self._writer, self._work, is_by_pages=False)
            await leg.run()
        except Exception:
            for stage in stages:
                await stage.let_the_call_end()
            raise
        for stage in stages:
            async for batch in stage.rejected():
                await self._writer.reject(batch.lines())

    def _work_for(self, stage: Stage) -> Work:
        worker = self._work.worker
        return replace(self._work, worker=worker and replace(worker, before_calling=stage.before_calling))

    async def _checked_leg(
        self, source: LegSource, span: range, target: LegTarget, work: Work, *, is_by_pages: bool
    ) -> Leg:
        """Has a function's result checked as it comes."""
        steps = self._recipe.steps
        trial = None if span.start else self._trial
        stations = []
        for number in span:
            step = steps[number]
            station = Station(step, self._tally.steps[number], step.run)
            if isinstance(step, ClosingJob):
                station = station._replace(run=partial(step.close, delivery=self._delivery))
            if step.footprint.is_opaque and (check := ColumnCheck(steps, number + 1, work)).has_names:
                station = station._replace(check=partial(check.watch, self._reader, is_by_pages=is_by_pages))
            if trial and number + 1 == trial.steps:
                station = station._replace(check=trial.check)
            stations.append(station)
        return Leg(source, stations, target, work, self._tally, proven=trial.steps if trial else 0)

    def _advise_on_a_key(self) -> None:
        self._tally.read.details[ADVICE] = self._first_rows.on_the_likely_key(
            only_with_duplicates=bool(self._recipe.steps)
        )

    def _give_an_empty_file_its_header(self) -> None:
        output = self._delivery.door.output
        if output and not self._tally.write.rows_out and not self._recipe.sink.is_dry:
            examples = self._reader.examples() + self._reader.shaped(list(self._reader.last_rows.values()))
            output.write_header(outline_of(examples, self._recipe.steps, self._work))
