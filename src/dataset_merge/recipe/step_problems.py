"""The problems with an input that show only once its steps are in order."""

from collections.abc import Iterator, Sequence
from itertools import takewhile

from dataset_merge.contract.closing import ClosingJob
from dataset_merge.contract.footprint import Trait, Use
from dataset_merge.contract.step import Step
from dataset_merge.recipe.inputs import Inputs
from dataset_merge.recipe.order import own_key_step
from dataset_merge.rows.paths import lies_in
from dataset_merge.steps.deduplicate import Deduplicate
from dataset_merge.wording import listed


def step_problems(inputs: Inputs, steps: Sequence[Step]) -> Iterator[str]:
    yield from _dates_that_read_two_ways(inputs, steps)
    yield from _changes_that_are_not_watched(inputs)
    if not (found := own_key_step(steps)):
        return
    at, keyed = found
    yield from _unloaded_key_fields(inputs, steps[:at])
    yield from _other_names_of_no_key_field(inputs, keyed)
    yield from _later_steps_that_cannot_work(inputs, keyed, steps[at + 1 :])
    if inputs.output_write == 'upsert' or inputs.compares_with_the_list:
        before_the_list = list(takewhile(lambda step: not isinstance(step, ClosingJob), steps[at + 1 :]))
        yield from _removed_key_fields(inputs, keyed, before_the_list)
        if inputs.compares_with_the_list and before_the_list:
            yield from _columns_of_a_list_and_its_changes(inputs, before_the_list[0], steps[at + 3 :])


def _dates_that_read_two_ways(inputs: Inputs, steps: Sequence[Step]) -> Iterator[str]:
    for step in steps:
        if step.name == 'filter' and not inputs.date_order:
            from dataset_merge.steps.formulas import Filter  # noqa: PLC0415

            if isinstance(step, Filter) and step.orders_by_a_doubtful_date:
                whose = '"filterValue"' if step.label == 'filter' else f'The "value" of {step.setting}'
                yield (
                    f'{whose} is a date in which the day or the month may come first. Write it as "2026-03-04", or set '
                    '"dateOrder"'
                )


def _changes_that_are_not_watched(inputs: Inputs) -> Iterator[str]:
    if inputs.query and 'changes' in inputs.jobs:
        from dataset_merge.recipe.query import fields_whose_change_is_asked  # noqa: PLC0415

        for name in fields_whose_change_is_asked(inputs.query):
            if inputs.watch_fields and not lies_in(name, inputs.watch_fields):
                yield f'"query" asks how "{name}" has changed, which "watchFields" does not name. Add it there'
            elif not inputs.watch_fields and lies_in(name, inputs.ignore_fields):
                yield f'"query" asks how "{name}" has changed, which "ignoreFields" leaves out. Remove it there'


def _unloaded_key_fields(inputs: Inputs, earlier: Sequence[Step]) -> Iterator[str]:
    """Without a pipeline, the inputs alone show this."""
    if inputs.has_pipeline:
        for name in inputs.unloaded(inputs.key_columns):
            if not any(_may_supply(step, name) for step in earlier):
                yield f'"fieldsToLoad" leaves out "{name}", which the key needs and the pipeline does not make. Add it'


def _may_supply(step: Step, column: str) -> bool:
    """The columns that these two types make depend on the rows."""
    footprint = step.footprint
    return footprint.creates(column) or step.name == 'join' or (step.name == 'flatten' and footprint.writes(column))


def _other_names_of_no_key_field(inputs: Inputs, keyed: Deduplicate) -> Iterator[str]:
    key = keyed.key
    lists = keyed.lists
    if not lists or key.reads_whole_rows or inputs.pre_dedup_transform_function:  # any column may then count
        return
    if unknown := sorted(inputs.filter_field_names.keys() - {*key.columns, *lists.source_columns(key)}):
        yield f'"filterFieldNames" names {listed(unknown)}, which should be among the identifying fields'


def _later_steps_that_cannot_work(inputs: Inputs, keyed: Deduplicate, later: Sequence[Step]) -> Iterator[str]:
    multiplying = None
    for step in later:
        adds_rows = step.other_datasets and step.other_datasets.adds_their_rows
        if adds_rows and inputs.memory_name:
            yield (
                f'"{step.label}" adds rows of another dataset after "memoryName" has done its work, so every run would '
                'write them again. Use a left join, or combine the datasets in a run of their own first'
            )
        elif adds_rows and 'changes' in inputs.jobs:
            yield (
                f'"{step.label}" adds rows of another dataset after the changes are found, so they would pass for '
                'changes. Use a left join, or put it at the start of a pipeline'
            )
        elif adds_rows and keyed.lists and _adds_rows_with_the_key(step, keyed):
            yield (
                f'"{step.label}" adds rows of another dataset after the rows in "filterFiles" or '
                '"datasetIdsOfFilterItems" are left out, so it would bring those back. Use a left join, or put it at '
                'the start of a pipeline'
            )
        if step.footprint.has_a_use(Use.GROUPING) and inputs.report_removed:
            yield (
                f'"reportRemoved" cannot be combined with the summary "{step.label}", in which the removals would be '
                'lost. Summarise the changes in a second run'
            )
        if step.name == 'limit' and multiplying and inputs.memory_name:
            yield (
                f'"{step.label}" could cut between the rows that "{multiplying.label}" makes from one row, and '
                f'"memoryName" cannot remember a part of a row. Put a "limit" before "{multiplying.label}" in a '
                'pipeline, or leave it out'
            )
        if Trait.MULTIPLIES in step.traits:
            multiplying = step


def _adds_rows_with_the_key(step: Step, keyed: Deduplicate) -> bool:
    """The rows that a full join adds have only its own keys filled among the first dataset's columns."""
    is_a_join = step.other_datasets and step.other_datasets.keys
    return not is_a_join or any(name in keyed.key.columns for name in step.footprint.named)


def _removed_key_fields(inputs: Inputs, keyed: Deduplicate, later: Sequence[Step]) -> Iterator[str]:
    for name in keyed.key.columns:
        lost_in = None
        for step in later:
            if name in step.footprint.makes and step.label.startswith('query') and not lost_in:
                yield f'"query" changes "{name}" of "fields", by which "upsert" finds a row. Change it in "compute"'
            if step.footprint.creates(name):
                lost_in = None
            elif step.footprint.removes(name):
                lost_in = step.label
        if lost_in:
            how = f'"outputWrite" "{inputs.output_write}"'
            yield f'"{lost_in}" removes "{name}" of "fields", which {how} needs in the list. Keep it'


def _columns_of_a_list_and_its_changes(inputs: Inputs, choice: Step, later: Sequence[Step]) -> Iterator[str]:
    """The choice of columns applies before the comparison, so that the list has it too."""
    for name in filter(choice.footprint.removes, inputs.watch_fields):
        yield f'"columns" removes "{name}" of "watchFields", which the list needs for the next comparison. Keep it'
    if other := next((step for step in later if step.label not in ('sortBy', 'topRows', 'provenance')), None):
        yield (
            f'"columns" could mean those of the list, or those of the changes after "{other.label}". Choose the '
            'list\'s with "fieldsToLoad" or a pipeline, and those of the changes with "query"'
        )
