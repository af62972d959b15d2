"""Passes the rows to compare with through the same first steps as the sources, and the same check of their columns."""

from collections.abc import AsyncIterator, Sequence
from dataclasses import replace

from dataset_merge.contract.absences import Absences
from dataset_merge.contract.counts import Counts
from dataset_merge.contract.footprint import Wanted
from dataset_merge.contract.step import Step
from dataset_merge.contract.work import Batches, Sources, Work
from dataset_merge.recipe.recipe import Recipe
from dataset_merge.report.tally import Tally
from dataset_merge.rows.batch import Batch
from dataset_merge.run.column_check import ColumnCheck
from dataset_merge.run.leg import Leg, Station
from dataset_merge.run.reading import Reading
from dataset_merge.sinks.state import Position
from dataset_merge.sources.reader import Reader
from dataset_merge.sources.wanted import COMPARED, MAIN


async def compared_rows(recipe: Recipe, main_reader: Reader, main_work: Work, wanted: Wanted) -> Batches:
    reader = main_reader.with_another_main(COMPARED)
    steps = recipe.steps[: recipe.steps_for_compared_rows]
    with_the_comparing = recipe.steps[: len(steps) + 1]
    tally = Tally(len(steps))
    absences = Absences(with_the_comparing, recipe.sources.fields_to_load, reader, tally.read, main_work.notices)
    work = replace(main_work, sources=Sources(reader), absences=absences)
    await ColumnCheck(with_the_comparing, 0, work).read_the_sources(reader, None)
    stations = [Station(step, counts, step.run) for step, counts in zip(steps, tally.steps, strict=True)]
    async for batch in Leg(Reading(reader, MAIN, tally.read), stations, _Nowhere(wanted), work, tally).results():
        yield batch


class _Nowhere:
    """The target of a leg whose rows are only looked at. Those that it rejects are not the run's own."""

    counts: Sequence[Counts] = ()
    position: Position | None = None
    is_for_good = False
    keeps_history = False

    def __init__(self, wanted: Wanted) -> None:
        self.wanted = wanted

    async def write(self, batch: Batch) -> None:
        pass

    async def reject(self, lines: list[bytes]) -> None:
        pass

    async def bookmark(self, position: Position) -> None:
        pass

    def with_history(self, number: int, step: Step, batches: AsyncIterator[Batch]) -> AsyncIterator[Batch]:
        return batches
