"""Brings the journal of an earlier release up to today's format. Most runs have none, so the rest is loaded late."""

# ruff: noqa: PLC0415

from dataclasses import replace

import msgspec
from msgspec import structs

from dataset_merge.errors import Code, RunError
from dataset_merge.machine import Machine
from dataset_merge.recipe.recipe import Recipe
from dataset_merge.sinks.journal import Journal
from dataset_merge.sinks.ledger import LIST, OUTPUT, Ledger
from dataset_merge.sinks.state import Progress
from dataset_merge.sources.plan import Plan


def stored_plan(journal: Journal) -> Plan | None:
    if journal.older and journal.older.version == 1:
        from dataset_merge.upgrade.older_journals import older_plan

        return older_plan(journal.older)
    return msgspec.convert(journal.plan, Plan | None)


async def upgraded_progress(journal: Journal, recipe: Recipe, plan: Plan, machine: Machine) -> Progress:
    assert journal.older  # noqa: S101
    if journal.older.version == 1:
        from dataset_merge.upgrade.older_journals import upgraded

        progress = await upgraded(journal.older, journal, recipe, plan, machine)
    else:
        from dataset_merge.upgrade.older_journals import check_the_stages, with_whole_baselines

        if not journal.progress.answers.upgraded_from:
            check_the_stages(journal.progress, recipe)
        progress = await with_whole_baselines(journal, recipe, machine)
    if recipe.memory and recipe.sink.master and not progress.answers.is_published:
        # Nothing was kept from which to save such a run's memory, so its rows must be made once more.
        progress = structs.replace(progress, result=None)
    return _with_a_list_of_its_own(progress, recipe) if recipe.sink.master else progress


def _with_a_list_of_its_own(progress: Progress, recipe: Recipe) -> Progress:
    """Earlier formats wrote a master list to the run's own dataset. If that is whole, it is still what is published."""
    output = progress.destinations.get(OUTPUT)
    if output and progress.result is not None:
        carried = output.acked - output.billable if recipe.sink.master and recipe.sink.master.is_upsert else 0
        answers = structs.replace(progress.answers, carried_rows=carried)
        return structs.replace(progress, destinations=progress.destinations | {LIST: output}, answers=answers)
    if output and recipe.is_read_on_demand:
        raise RunError(Code.STATE_MISMATCH, 'Its rows would now be written to a new list too, from the first on.')
    return progress


async def as_it_began(recipe: Recipe, ledger: Ledger, plan: Plan) -> Recipe:
    """Gives a recipe that goes on making the rows that the run's first process did."""
    if not ledger.answers.upgraded_from:
        return recipe
    from dataset_merge.upgrade.older_journals import steps_as_they_were

    return replace(recipe, steps=await steps_as_they_were(recipe, ledger, plan))
