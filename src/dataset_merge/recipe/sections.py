"""The steps that single inputs and sections of the form stand for."""

# ruff: noqa: PLC0415 - a step is imported only when it is used, as start-up time is paid for on every run

import sys
from collections.abc import Iterator, Sequence
from typing import Any

from dataset_merge.contract.step import Step
from dataset_merge.javascript.settings import BEFORE_THE_REPORT
from dataset_merge.recipe.inputs import Inputs
from dataset_merge.sources.references import without_query
from dataset_merge.sources.wanted import SAMPLE_KEY
from dataset_merge.steps.functions import Function

JOINED = ''
"""The name of the join section's other dataset."""
_SAMPLE_MAPPINGS = {'entityKey': f'/{SAMPLE_KEY}', 'sourceUrl': '/url', 'retrievedAt': '/scrapedAt'}
_SOURCES = {'dataset_ids', 'dataset_id', 'actor_or_task_id', 'key_value_store_record', 'files', 'file_sheets'}
_SOURCES |= {'only_runs_newer_than', 'only_runs_older_than', 'file_encoding', 'file_options', 'rename_columns'}
_ECHOED = {'profile', 'field_mappings', 'max_rows', 'start_offset', 'include_original', 'output_mode'}
_ECHOED |= {'offset', 'limit', 'slicing_scope', 'fields_to_load', 'append_dataset_ids', 'dry_run', 'preview_rows'}


def before_the_report(inputs: Inputs) -> Iterator[Step]:
    if inputs.check_only_clean_items:
        from dataset_merge.closing.duplicate_report import OnlyCleanRows

        yield OnlyCleanRows()
    if inputs.pre_check_function:
        has_a_dataset = (
            inputs.dataset_ids or inputs.dataset_id or inputs.actor_or_task_id or inputs.payload or inputs.resource
        )
        yield Function(
            BEFORE_THE_REPORT, inputs.batch_size if has_a_dataset else sys.maxsize, first_number=inputs.offset
        )


def before_the_pipeline(inputs: Inputs) -> Iterator[Step]:
    if inputs.compute or inputs.where:
        from dataset_merge.steps.formulas import Compute, Where

        for name, expression in inputs.compute.items():
            yield Compute.for_input('compute', type='compute', id=f'compute {name}', into=name, expression=expression)
        if inputs.where:
            yield Where.for_input('where', type='where', id='where', expression=inputs.where)
    if 'filter' in inputs.jobs:
        from dataset_merge.steps.formulas import Filter

        column = inputs.filter_column
        comparison = inputs.filter_comparison
        value = inputs.filter_value
        yield Filter.for_input(
            'filterColumn', type='filter', id='filter', column=column, comparison=comparison, value=value
        )


def after_the_key(inputs: Inputs) -> Iterator[Step]:
    if 'join' in inputs.jobs:
        from dataset_merge.steps.joining import Join

        yield Join.for_input(
            'joinKeys',
            type='join',
            id='join',
            input=JOINED,
            keys=inputs.join_keys,
            other_keys=inputs.join_other_keys,
            normalize=inputs.normalize,
            kind=inputs.join_kind,
            cardinality=inputs.join_cardinality or 'many-to-one',
            keys_as_text=inputs.join_keys_as_text,
            suffix=inputs.join_suffix,
        ).as_step(inputs.decimal_mark or '.', inputs.phone_region)
    if 'summarise' in inputs.jobs:
        from dataset_merge.steps.grouping import Aggregation, GroupBy

        result = Aggregation(function=inputs.calculation, column=inputs.calculation_column, into=inputs.result_name)
        groups = list(dict.fromkeys(inputs.group_by))
        name = 'calculationColumn' if inputs.calculation_column and not groups else 'groupBy'
        yield GroupBy.for_input(
            name, type='group_by', id='summarise', columns=groups, aggregations=[result], normalize=inputs.normalize
        ).as_step(inputs.decimal_mark or '.', inputs.phone_region)
    if inputs.query:
        from dataset_merge.recipe.query import query_steps

        yield from query_steps(inputs.query, notes_what_it_drops='changes' in inputs.jobs and bool(inputs.memory_name))
    if inputs.sort_by or inputs.top_rows:
        from dataset_merge.steps.rows import Limit, Sort

        if order := inputs.sort_by:
            columns = [name.removeprefix('-') for name in order]
            descending = [name[0] == '-' for name in order]
            yield Sort.for_input('sortBy', type='sort', id='sortBy', columns=columns, descending=descending)
        if inputs.top_rows:
            yield Limit.for_input(
                'topRowsPer', type='limit', id='topRows', count=inputs.top_rows, per=inputs.top_rows_per
            )


def choice_of_columns(inputs: Inputs) -> Iterator[Step]:
    if 'columns' in inputs.jobs:
        from dataset_merge.steps.shapes import Drop, Select

        kind, name = (Select, 'select') if inputs.columns_mode == 'keep' else (Drop, 'drop')
        yield kind.for_input('columns', type=name, id='columns', columns=inputs.columns)


def keeping(step: Step, notes: Sequence[str]) -> Step:
    from dataset_merge.steps.shapes import Select

    return step.keeping(notes) if isinstance(step, Select) else step


def _without_queries(value: Any) -> Any:
    """A link's query can hold a secret, and the findings repeat the sources."""
    if type(value) is list:
        return list(map(_without_queries, value))
    if type(value) is dict:
        return {_without_queries(name): _without_queries(part) for name, part in value.items()}
    return without_query(value) if type(value) is str and '/' in value else value


def closing(inputs: Inputs) -> Iterator[Step]:
    if 'check-duplicates' in inputs.jobs:
        from dataset_merge.closing.duplicate_report import DuplicateReport

        yield DuplicateReport(
            fields=tuple(inputs.checked_fields or [SAMPLE_KEY]),
            normalize=tuple(inputs.normalize),
            phone_region=inputs.phone_region,
            at_least=inputs.min_duplications,
            shows_indexes=inputs.show_indexes,
            shows_rows=inputs.show_items,
            shows_blanks=inputs.show_missing,
            origins_are_indexes=bool(inputs.pre_check_function),
        )
    if 'inspect' in inputs.jobs:
        from dataset_merge.closing.inspecting import Inspect

        given = inputs.model_dump(by_alias=True, include=_SOURCES, exclude_defaults=True)
        yield Inspect({name: _without_queries(value) for name, value in given.items()})
    if 'provenance' in inputs.jobs:
        from dataset_merge.closing.provenance.manifests import hashed
        from dataset_merge.closing.provenance.step import Provenance

        echo = inputs.model_dump(by_alias=True, include=_ECHOED)
        echo['datasetIdHashes'] = list(map(hashed, [*inputs.dataset_ids, *filter(None, [inputs.dataset_id])]))
        mappings = inputs.field_mappings or (_SAMPLE_MAPPINGS if inputs.uses_sample else {})
        yield Provenance(inputs.profile, mappings, inputs.max_rows, echo)
