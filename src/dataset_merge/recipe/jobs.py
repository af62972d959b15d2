"""The one table of jobs: which inputs belong to each, and what it needs and rules out."""

from dataclasses import dataclass
from typing import Literal

JobName = Literal[
    'auto',
    'merge',
    'join',
    'filter',
    'columns',
    'summarise',
    'changes',
    'check-duplicates',
    'provenance',
    'forget',
    'inspect',
]


@dataclass(frozen=True)
class Job:
    title: str
    """What the form calls it."""
    inputs: tuple[str, ...] = ()
    """Its section. Filling in one of these asks for the job."""
    needs: tuple[str, ...] = ()
    cannot_have: tuple[str, ...] = ()
    is_added_to_auto: bool = False
    """Naming it turns it on beside whatever else is filled in. Only "changes" and "provenance" can be one run."""


_LISTS = ('dataset_ids_of_filter_items', 'filter_files')

JOBS: dict[str, Job] = {
    'auto': Job('Whatever is filled in'),
    'merge': Job('Only merge and deduplicate'),
    'join': Job(
        'Join: add columns from another dataset',
        inputs=(
            'join_keys', 'join_other_keys', 'join_file', 'join_kind', 'join_cardinality', 'join_keys_as_text',
            'join_suffix',
        ),
        needs=('join_keys',),
    ),
    'filter': Job(
        'Filter rows',
        inputs=('filter_column', 'filter_comparison', 'filter_value'),
        needs=('filter_column', 'filter_value'),
    ),
    'columns': Job('Keep or drop columns', inputs=('columns_mode', 'columns'), needs=('columns',)),
    'summarise': Job(
        'Summarise: one row for each group', inputs=('group_by', 'calculation', 'calculation_column', 'result_column')
    ),
    'changes': Job(
        'Say what changed since the last run',
        inputs=(
            'compare_with', 'compare_with_file', 'watch_fields', 'min_change_percent', 'report_removed',
            'max_removed_percent',
        ),
        needs=('fields',),
        cannot_have=('match_rules', 'match_preset', 'output'),
        is_added_to_auto=True,
    ),
    'check-duplicates': Job(
        'Report duplicates',
        inputs=(
            'field', 'min_duplications', 'show_indexes', 'show_items', 'show_missing', 'check_only_clean_items',
            'pre_check_function', 'batch_size',
        ),
        cannot_have=(
            'match_rules', 'output', 'keep', 'keep_by', 'memory_name', *_LISTS, 'match_preset',
            'pre_dedup_transform_function', 'post_dedup_transform_function',
        ),
        is_added_to_auto=True,
    ),
    'provenance': Job(
        'Attach provenance',
        inputs=(
            'profile', 'field_mappings', 'max_rows', 'start_offset', 'include_original', 'output_mode',
            'output_dataset_name',
        ),
        cannot_have=('output',),
        is_added_to_auto=True,
    ),
    'forget': Job(
        'Take these rows out of a memory',
        needs=('memory_name',),
        cannot_have=(
            'output', 'keep', 'keep_by', *_LISTS, 'output_dataset_id', 'output_to', 'post_dedup_transform_function',
        ),
        is_added_to_auto=True,
    ),
    'inspect': Job(
        'Inspect: describe the columns, and find the key',
        cannot_have=('output', 'output_dataset_id', 'output_to', 'memory_name'),
        is_added_to_auto=True,
    ),
}  # fmt: skip

ADDED_TO_AUTO = [name for name, job in JOBS.items() if job.is_added_to_auto]

COULD_MEAN_ANYTHING = {
    'batch_size': 'For the rows in a write, use "uploadBatchSize"',
    'max_rows': 'To read fewer rows use "limit", and to write fewer use "topRows"',
    'output_dataset_name': 'To name the output, use "outputDatasetId"',
    'start_offset': 'To skip rows, use "offset"',
}
"""Inputs whose names do not show their job, and what someone who gives one without it probably wants."""

FILL_NO_SECTION = {*COULD_MEAN_ANYTHING, 'max_removed_percent'}


def job_of(input_name: str) -> str | None:
    return next((name for name, job in JOBS.items() if input_name in job.inputs), None)
