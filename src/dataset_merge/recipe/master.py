"""The inputs that keep a master list, and what they add to a recipe."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

from dataset_merge.sinks.master import BEFORE, MasterList
from dataset_merge.sources.references import parse_reference
from dataset_merge.steps.deduplicate import Deduplicate
from dataset_merge.steps.step import Step

if TYPE_CHECKING:
    from dataset_merge.recipe.inputs import Inputs

_NAME_LENGTH_MAX = 63 - len(BEFORE)


def master_problems(inputs: 'Inputs') -> Iterator[tuple[str, str]]:
    how = f'"outputWrite" "{inputs.output_write}"'
    text = inputs.output_dataset_id
    is_upsert = inputs.output_write == 'upsert'
    reference = parse_reference(text or '')
    if inputs.upsert_file and (text or not is_upsert):
        yield 'upsertFile', 'goes only with "outputWrite" "upsert" and no "outputDatasetId"'
    if inputs.output_write == 'append':
        return
    other_job = next((job for job in ('provenance', 'check-duplicates') if job in inputs.jobs), None)
    for is_wrong, name, problem in (
        (not (text or inputs.upsert_file), 'outputDatasetId', f'is needed with {how}, as the name of the list'),
        (
            text and not reference.is_a_name_alone,
            'outputDatasetId',
            f'should be a name alone with {how}, as the ID keeps changing',
        ),
        (len(reference.name or '') > _NAME_LENGTH_MAX, 'outputDatasetId', f'may have {_NAME_LENGTH_MAX} characters'),
        (str(text).lower().endswith(BEFORE), 'outputDatasetId', 'names an earlier list. Give the list itself'),
        (inputs.output_to != 'dataset', 'outputTo', f'should be "dataset" with {how}'),
        (not inputs.writes_rows, 'outputWrite', 'should be "append" in a run that writes no rows'),
        (
            inputs.memory_name and not is_upsert and 'changes' not in inputs.jobs,
            'memoryName',
            f'cannot be combined with {how}, which would leave the list with only the new rows. Use "upsert"',
        ),
        (
            inputs.memory_name and 'changes' in inputs.jobs,
            'outputWrite',
            'cannot keep a list in a run that writes only changes, as the list would go stale. Use one run for the '
            'list, and another with "memoryName" for the changes',
        ),
        (is_upsert and not inputs.fields, 'fields', f'is needed with {how}, to say which row replaces which'),
        (is_upsert and inputs.output == 'duplicate-items', 'output', f'should be "unique-items" with {how}'),
        (is_upsert and other_job, 'outputWrite', f'cannot be "upsert" with the job "{other_job}". Use "replace"'),
    ):
        if is_wrong:
            yield name, problem


def master_of(inputs: 'Inputs') -> MasterList | None:
    if inputs.output_write == 'append':
        return None
    name = parse_reference(inputs.output_dataset_id or '').name
    return MasterList(name, inputs.output_write == 'upsert', inputs.max_removed_percent)


def carrying(keyed: Deduplicate) -> Step:
    from dataset_merge.steps.carrying import Carry  # noqa: PLC0415

    return Carry(keyed.key, keyed.lists, keeps_filled_values=keyed.keep == 'merged')
