"""The inputs of the jobs `changes`, `check-duplicates` and `provenance`."""

from typing import Annotated, Any, Literal

from pydantic import AfterValidator

from dataset_merge.closing.provenance.profiles import MAPPABLE, MARKED, Pointer, ProfileChoice
from dataset_merge.recipe.common import DatasetToWrite
from dataset_merge.recipe.form import WRITE_DATASET, FunctionSource, Model, Names, setting
from dataset_merge.wording import did_you_mean


def _check_mappings(mappings: dict[Any, Any]) -> dict[Any, Any]:
    given = {name: pointer for name, pointer in mappings.items() if pointer not in (None, '')}
    problems = []
    for name, pointer in given.items():
        if name not in MAPPABLE:
            advice = did_you_mean(name, MAPPABLE) or f' Choose from {", ".join(MAPPABLE)}.'
            problems.append(f'"{name}" is not a provenance field.{advice}')
        try:
            Pointer(pointer if isinstance(pointer, str) else '')
        except ValueError as error:
            problems.append(f'"{name}" {error}.')
    if problems:
        raise ValueError(' '.join(problems))
    return given


class ReportInputs(Model):
    watch_fields: Names = setting(
        [], 'Fields to watch',
        'Such as "price". If empty, all but the fields to ignore. The job also needs identifying fields and a memory.',
    )  # fmt: skip
    min_change_percent: float = setting(
        0, 'Smallest change of a number',
        'Measured from the last value reported. With 2, a price that goes from 100 to 101 is no change.',
        minimum=0, unit='%',
    )  # fmt: skip
    report_removed: bool = setting(
        False, 'Report removed rows', 'Rows that are no longer in the sources, such as sold listings.'
    )
    max_removed_percent: float = setting(
        50, 'Most that can be removed at once',
        'When more rows than this are gone, such as after a failed scrape, none is reported as removed, and a list is '
        'not replaced.',
        minimum=0, maximum=100, unit='%',
    )  # fmt: skip
    field: str | None = setting(
        None, 'One more field to check',
        'Such as "url". This job checks it, and each of the identifying fields, by itself.',
    )  # fmt: skip
    min_duplications: int = setting(
        2, 'Report a value from', 'How often it must occur, such as 2.', minimum=1, unit='times'
    )
    show_indexes: bool = setting(True, 'List positions', 'Such as "originalIndexes": [166, 202].')
    show_items: bool = setting(
        True,
        'Write the duplicate rows',
        'With their places in the output, such as "outputIndexes": [0, 1].',
    )
    show_missing: bool = setting(
        True, 'Report blank values', 'A value such as null or "" is then listed under "MISSING!".'
    )
    check_only_clean_items: bool = setting(
        False, 'Only clean rows', 'Leaves out empty rows, and hidden fields such as "#debug".'
    )
    pre_check_function: FunctionSource = setting(
        None, 'Function to run first',
        'Gets rows and returns those to check, such as (rows) => rows.map((row) => ({ url: row.url.trim() })).',
        editor='javascript',
    )  # fmt: skip
    batch_size: int = setting(
        1000,
        'Rows in a call',
        'How many rows of a dataset the function gets at once, such as 1000.',
        minimum=1,
    )
    profile: ProfileChoice = setting(
        'auto', 'Profile',
        'Where the evidence is. "auto" goes by a marker in each row, such as "actorId": "AP-003", then by the field '
        'mappings, and is otherwise "apify", which takes the Actor, Task, run and build from the dataset\'s own run.',
        enumTitles=['By each row', "From the dataset's run", 'By the field mappings alone', *MARKED],
    )  # fmt: skip
    field_mappings: Annotated[dict[Any, Any], AfterValidator(_check_mappings)] | None = setting(
        None, 'Field mappings',
        'A JSON Pointer for each provenance field that your rows hold, such as {"entityKey": "/id"}. The fields are '
        f'{", ".join(MAPPABLE)}.',
    )  # fmt: skip
    max_rows: int = setting(
        10_000, 'Enrich at most',
        'How many rows to read from all sources together, such as 50000. A run that this cuts short ends as PARTIAL.',
        minimum=1,
    )  # fmt: skip
    start_offset: int = setting(
        0, 'Start at row',
        'Counted from 0 in each source, such as 10000. A row has the same ID wherever the run starts.', minimum=0,
    )  # fmt: skip
    include_original: bool = setting(
        True, 'Include the original row',
        'Must stay on: each result holds its row, such as "original": {"id": 1}, so that its hashes can be checked.',
    )  # fmt: skip
    output_mode: Literal['default', 'default_and_named'] = setting(
        'default', 'Mirror',
        'With "default_and_named", each enriched row is also copied to a dataset, such as "all-traced", for no fee.',
        enumTitles=['Only the output', 'The output and a named dataset'],
    )  # fmt: skip
    output_dataset_name: DatasetToWrite | None = setting(
        None, 'Mirror dataset',
        'A name to append the copies to, such as "all-traced". A new name is created.', **WRITE_DATASET,
    )  # fmt: skip
