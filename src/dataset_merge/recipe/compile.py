"""Turns valid inputs into a recipe, with no I/O. Steps are imported only when used, as start-up time is paid for."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from datetime import UTC, datetime
from typing import TYPE_CHECKING

from dataset_merge.contract.closing import ClosingJob
from dataset_merge.contract.footprint import Trait, Use
from dataset_merge.contract.step import Step, asked_for_by, deciding_steps, read_for
from dataset_merge.javascript.settings import PAGE_BYTES_MAX, Functions
from dataset_merge.memory.settings import MemorySettings
from dataset_merge.recipe.common import PARALLEL_LOADS_MAX
from dataset_merge.recipe.inputs import Inputs
from dataset_merge.recipe.order import key_of, list_steps_of, own_key_step, placed_in, staged_legs, steps_of
from dataset_merge.recipe.problems import invalid
from dataset_merge.recipe.recipe import OwnKey, Recipe, Sink
from dataset_merge.recipe.sections import JOINED
from dataset_merge.recipe.step_problems import step_problems
from dataset_merge.rows.keys import WHOLE_ROW, Key
from dataset_merge.sinks.charging import DELIVERED_ROW, ENRICHED_ROW
from dataset_merge.sinks.master import MasterList
from dataset_merge.sinks.rules import Rules
from dataset_merge.sources.references import Reference, parse_reference
from dataset_merge.sources.wanted import (
    COMPARED,
    DECISIONS,
    FILTER,
    MAIN,
    MASTER,
    File,
    SourceRequest,
    WantedSource,
    additional_group,
)
from dataset_merge.steps.deduplicate import Deduplicate
from dataset_merge.steps.functions import Function

if TYPE_CHECKING:
    from dataset_merge.recipe.document import Document


def compile_recipe(inputs: Inputs, downloaded: str | None, now: datetime) -> Recipe:
    """`downloaded` is what `pipelineUrl` holds."""
    document = _document(inputs, downloaded)
    others = _other_datasets(inputs, document)
    steps = _steps(inputs, document)
    if problems := _problems(inputs, steps, has_other_datasets=bool(others)):
        raise invalid(problems)
    sink = _sink(inputs, document, steps)
    legs = staged_legs(steps)
    recipe = Recipe(
        sources=_sources(inputs, steps, sink, now, has_other_datasets=bool(others)),
        steps=placed_in(legs, steps),
        sink=sink,
        staged_legs=legs,
        own_key=_own_key(steps),
        memory=_memory(inputs, key_of(inputs), steps, sink),
        functions=_functions(inputs, steps),
        list_steps=tuple(list_steps_of(inputs)),
        steps_for_compared_rows=keyed[0] + 1 if (keyed := own_key_step(steps)) and inputs.has_a_snapshot else 0,
        rows_max=inputs.max_rows if 'provenance' in inputs.jobs else None,
        other_datasets=others,
        stated_source=document.head.source.dataset_id if document and document.head.source else None,
        named_columns=tuple(dict.fromkeys([*inputs.rename_columns, *inputs.fields_to_load, *_named_columns(steps)])),
        notation=inputs.notation,
        redacts_values=inputs.redact_values,
        is_verbose=inputs.verbose_log,
        uses_sample=inputs.uses_sample,
        may_lack_a_key=not any(isinstance(step, Deduplicate | ClosingJob) or _combines_rows(step) for step in steps),
        may_add_rows=any(map(_may_add_rows, steps)),
    )
    if 'changes' in inputs.jobs and recipe.memory and not (recipe.functions or inputs.query):
        return replace(recipe, for_an_empty_memory=_for_a_first_run(recipe, steps))
    return recipe


def compiling_problems(inputs: Inputs, document: 'Document | None') -> list[str]:
    """What `compile_recipe` would refuse, so that it can be reported beside other problems."""
    return _problems(inputs, _steps(inputs, document), has_other_datasets=bool(_other_datasets(inputs, document)))


def _problems(inputs: Inputs, steps: list[Step], *, has_other_datasets: bool) -> list[str]:
    problems = list(step_problems(inputs, steps))
    if has_other_datasets and not inputs.main_sources(datetime.now(UTC), with_additional=False):
        problems.append('"datasetIds" is needed, as "additionalDatasetIds" holds only the other datasets')
    return problems


def _other_datasets(inputs: Inputs, document: 'Document | None') -> dict[str, str | None]:
    named = document.head.inputs if document else {}
    return {name: dataset.dataset_id for name, dataset in named.items()} | (
        {JOINED: None} if 'join' in inputs.jobs else {}
    )


def _steps(inputs: Inputs, document: 'Document | None') -> list[Step]:
    operations = document.operations if document else []
    steps = [each.as_step(inputs.decimal_mark or '.', inputs.phone_region) for each in operations]
    return steps_of(
        inputs, [replace(step, level=inputs.match_level) if isinstance(step, Deduplicate) else step for step in steps]
    )


def _named_columns(steps: list[Step]) -> Iterator[str]:
    for at, step in enumerate(steps):
        for name in step.footprint.named:
            if not any(earlier.footprint.creates(name) for earlier in steps[:at]):
                yield name
        if step.other_datasets:
            yield from step.other_datasets.keys
        if isinstance(step, Deduplicate) and step.lists:
            yield from step.key.columns
            yield from step.lists.other_names.footprint.reads or ()


def _own_key(steps: list[Step]) -> OwnKey | None:
    if not (found := own_key_step(steps)):
        return None
    _, keyed = found
    last = steps[-1]
    ends_with_the_key = isinstance(last, Deduplicate) and last.key == keyed.key and last.gives == 'unique-items'
    names_in_lists = keyed.lists.other_names if keyed.lists else None
    return OwnKey(keyed.key, names_in_lists, is_unique_in_the_output=ends_with_the_key and not keyed.key.rules)


def _combines_rows(step: Step) -> bool:
    return step.footprint.has_a_use(Use.GROUPING)


def _may_add_rows(step: Step) -> bool:
    """A summary counts, as it may give one row for none."""
    makes_rows = step.traits & (Trait.MULTIPLIES | Trait.IMPURE) or isinstance(step, ClosingJob)
    return bool(makes_rows or step.other_datasets or _combines_rows(step))


def _for_a_first_run(recipe: Recipe, steps: list[Step]) -> Recipe:
    from dataset_merge.steps.changes import ChangesSinceEarlierRuns  # noqa: PLC0415

    first_steps = [step.for_a_first_run() if isinstance(step, ChangesSinceEarlierRuns) else step for step in steps]
    return replace(recipe, steps=tuple(first_steps), staged_legs=staged_legs(first_steps))


def _document(inputs: Inputs, downloaded: str | None) -> 'Document | None':
    if not inputs.has_pipeline:
        return None
    from dataset_merge.recipe.document import read_document  # noqa: PLC0415

    document, problems = read_document(downloaded if inputs.pipeline is None else inputs.pipeline, inputs)
    if problems:
        raise invalid([f'The pipeline {problem}' for problem in problems])
    return document


def _sources(
    inputs: Inputs, steps: list[Step], sink: Sink, now: datetime, *, has_other_datasets: bool
) -> SourceRequest:
    lists: list[WantedSource] = [
        *map(parse_reference, inputs.dataset_ids_of_filter_items),
        *map(File, inputs.filter_files),
    ]
    named = _reference(inputs.output_dataset_id) if sink.master else None
    master: list[WantedSource] = [named] if named else list(map(File, inputs.upsert_file))
    compared: list[WantedSource] = [
        *filter(None, [_reference(inputs.compare_with)]),
        *map(File, inputs.compare_with_file),
    ]
    deciding = deciding_steps(steps)
    return SourceRequest(
        {
            MAIN: inputs.main_sources(now, with_additional=not has_other_datasets),
            FILTER: lists,
            **({MASTER: master} if master else {}),
            **({COMPARED: compared} if compared else {}),
            **({DECISIONS: list(map(File, inputs.match_decisions))} if inputs.match_decisions else {}),
            **dict(_additional(inputs) if has_other_datasets else ()),
        },
        offset=inputs.start_offset or inputs.offset,
        limit=inputs.limit,
        slice_combined=inputs.slicing_scope == 'combined',
        preview_rows=inputs.preview_rows,
        new_names=inputs.rename_columns,
        fields_to_load=inputs.fields_to_load,
        columns_used=inputs.fields_to_load or read_for(steps, None),
        list_columns=_list_columns(steps),
        columns_read_first=asked_for_by(deciding, ())
        if deciding
        else read_for(steps, None if sink.writes_rows else ()),
        # Whole rows can be equal only if both sides are cut alike. A named key may be a field that only lists have.
        projected_groups=(MAIN, FILTER) if WHOLE_ROW in inputs.fields else (MAIN,),
        tag_rows=inputs.append_dataset_ids,
        own_output=None if sink.to_records else sink.dataset,
        appends_to_output=sink.writes_rows,
        may_create_output=sink.writes_rows and not sink.is_dry,
        replaced_list=named.name if named and inputs.output_write == 'replace' else None,
        quarantine=sink.quarantine,
        mirror=sink.mirror,
        parallel_loads=inputs.parallel_loads if inputs.parallel_loads > 0 else PARALLEL_LOADS_MAX,
        file_settings=inputs.file_settings,
        is_summarised=any(map(_combines_rows, steps)),
        goes_to_a_function=bool(inputs.pre_dedup_transform_function or inputs.pre_check_function),
        skip_unreadable='provenance' in inputs.jobs,
        hides_names='provenance' in inputs.jobs,
    )


def _list_columns(steps: list[Step]) -> Sequence[str] | None:
    if not (found := own_key_step(steps)):
        return None
    _, keyed = found
    return keyed.lists.wanted(keyed.key) if keyed.lists and not keyed.lists.are_from_a_function else None


def _additional(inputs: Inputs) -> Iterator[tuple[str, list[WantedSource]]]:
    for number, text in enumerate(inputs.additional_dataset_ids):
        yield additional_group(number), [File(text) if text in inputs.additional_files else parse_reference(text)]
    if inputs.join_file:
        yield additional_group(len(inputs.additional_dataset_ids)), list(map(File, inputs.join_file))


def _sink(inputs: Inputs, document: 'Document | None', steps: list[Step]) -> Sink:
    rows = inputs.upload_batch_size or 1000
    pushes = inputs.parallel_pushes or 5
    goes_one_by_one = inputs.by_pages and inputs.parallel_pushes is not None  # as the original does
    rules = Rules(
        rows_per_append=rows * pushes if goes_one_by_one else rows,
        parallel_appends=1 if goes_one_by_one else pushes,
        rows_per_record=rows if goes_one_by_one else rows * pushes,
        parallel_records=pushes,
        stop_on_unknown=inputs.on_unknown_write == 'stop',
        unknown_wait_secs=inputs.unknown_write_wait_secs,
    )
    if 'check-duplicates' in inputs.jobs or any(map(_sets_the_order, steps)):
        rules = rules.one_append_at_a_time()
    writes_rows = inputs.writes_rows
    master = _master_of(inputs)
    to_records = inputs.output_to != 'dataset'
    event = ENRICHED_ROW if 'provenance' in inputs.jobs else DELIVERED_ROW
    return Sink(
        writes_rows=writes_rows,
        to_records=to_records,
        dataset=None if master else _reference((document and document.sink) or inputs.output_dataset_id),
        master=master,
        quarantine=_reference(document.quarantine if document else None),
        mirror=_reference(inputs.output_dataset_name if inputs.output_mode == 'default_and_named' else None),
        rules=rules,
        event=event if writes_rows and not inputs.uses_sample and not inputs.is_dry else None,
        is_dry=inputs.is_dry,
        is_preview=inputs.preview_rows is not None,
        record_page_rows=inputs.page_rows if inputs.by_pages and to_records else None,
    )


def _sets_the_order(step: Step) -> bool:
    """A page is sent before the next can show whether the function sorts, so pages always keep their order."""
    return step.footprint.has_a_use(Use.ORDERING) or (isinstance(step, Function) and bool(step.page_rows))


def _memory(inputs: Inputs, key: Key | None, steps: list[Step], sink: Sink) -> MemorySettings | None:
    if not (inputs.memory_name and key):
        return None
    follows_rows = inputs.output == 'unique-items'
    return MemorySettings(
        name=inputs.memory_name,
        key=key,
        ignore_fields=tuple(inputs.ignore_fields),
        holds_baselines='changes' in inputs.jobs,
        forget_after_days=inputs.forget_after_days,
        follows_rows=follows_rows,
        may_write=follows_rows and not inputs.is_dry,
        is_forgetting='forget' in inputs.jobs,
        waits_for_the_end=inputs.output_write != 'append' and not inputs.upsert_file,
        has_a_function=bool(inputs.code),
        output=None if sink.to_records else sink.dataset,
        can_be_read_from_the_output=bool(sink.dataset) and not sink.to_records and _writes_its_keys(steps),
    )


def _writes_its_keys(steps: list[Step]) -> bool:
    """Whether each row that is new to a plain memory is written as one row, with its key as the memory saw it."""
    found = own_key_step(steps)
    if not (found and found[1].only_new):
        return False
    at, keyed = found
    for step in steps[at + 1 :]:
        footprint = step.footprint
        edits_some = footprint.edits or footprint.makes or footprint.drops or footprint.keeps_only is not None
        edits_the_key = edits_some if keyed.key.reads_whole_rows else any(map(footprint.writes, keyed.key.columns))
        is_a_lookup = step.other_datasets and not step.other_datasets.adds_their_rows
        if edits_the_key or Trait.MULTIPLIES in step.traits or (_may_add_rows(step) and not is_a_lookup):
            return False
    return True


def _functions(inputs: Inputs, steps: list[Step]) -> Functions | None:
    if not inputs.code:
        return None
    way = 'a smaller "uploadBatchSize"' if inputs.by_pages else '"mode": "dedup-as-loading"'
    return Functions(
        code=inputs.code,
        custom_data=inputs.custom_input_data,
        get_all_rows=not (inputs.by_pages or inputs.pre_check_function),
        page_rows=next((step.page_rows for step in steps if isinstance(step, Function)), None),
        saves_the_shared_object='check-duplicates' not in inputs.jobs,
        page_bytes_max=None if inputs.is_set('batch_size_load') or inputs.pre_check_function else PAGE_BYTES_MAX,
        may_be_called_again=inputs.on_unknown_transform == 'rerun',
        way_to_need_less=', or start a new run with ' + ('a smaller "batchSize"' if inputs.pre_check_function else way),
    )


def _reference(text: str | None) -> Reference | None:
    return parse_reference(text) if text else None


def _master_of(inputs: Inputs) -> MasterList | None:
    if inputs.output_write == 'append':
        return None
    name = parse_reference(inputs.output_dataset_id or '').name
    return MasterList(
        name,
        file=next(iter(inputs.upsert_file), None),
        is_upsert=inputs.output_write == 'upsert',
        reports_changes=inputs.compares_with_the_list,
        removed_percent_max=inputs.max_removed_percent,
    )
