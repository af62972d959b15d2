"""Passes the rows to compare with through the same first steps as the sources, and the same check of their columns."""

from dataclasses import replace

from dataset_merge.contract.absences import Absences
from dataset_merge.contract.footprint import Wanted
from dataset_merge.contract.work import Batches, Sources, Work
from dataset_merge.recipe.recipe import Recipe
from dataset_merge.report.tally import Tally
from dataset_merge.run.column_check import ColumnCheck
from dataset_merge.run.leg import Leg, Nowhere, Station
from dataset_merge.run.reading import Reading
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
    async for batch in Leg(Reading(reader, MAIN, tally.read), stations, Nowhere(wanted), work, tally).results():
        yield batch
