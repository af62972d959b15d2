"""The steps that the inputs ask for, in the one order that they can have, and the legs that they fall into."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import pairwise, takewhile
from typing import TYPE_CHECKING, cast

from dataset_merge.contract.closing import ClosingJob
from dataset_merge.contract.footprint import Trait, Use
from dataset_merge.contract.step import Step
from dataset_merge.javascript.settings import POST, PRE
from dataset_merge.recipe import sections
from dataset_merge.recipe.inputs import Inputs
from dataset_merge.recipe.recipe import StagedLeg
from dataset_merge.rows.keys import WHOLE_ROW, Key
from dataset_merge.rows.paths import top_level_names
from dataset_merge.sources.wanted import SAMPLE_KEY
from dataset_merge.steps.deduplicate import Deduplicate
from dataset_merge.steps.functions import Function
from dataset_merge.steps.lists import Lists, OtherNames
from dataset_merge.steps.pairs import ShowPairs

if TYPE_CHECKING:
    from dataset_merge.steps.changes import Changes

_NEEDS_ALL_THE_ROWS = Trait.HOLDS_ROWS | Trait.LOOKS_AHEAD | Trait.MAY_FAIL


def steps_of(inputs: Inputs, pipeline: list[Step]) -> list[Step]:
    key = key_of(inputs)
    early_operations = 0
    if key:
        deciding = [*key.columns, *filter(None, [inputs.ranked_by]), *inputs.watch_fields]
        early_operations = _operations_before_the_key(pipeline, deciding)
    before = [*sections.before_the_pipeline(inputs), *pipeline[:early_operations]]
    after = [*pipeline[early_operations:], *sections.after_the_key(inputs)]
    edits = _edits_of(key, before) if key else []
    if not inputs.compares_with_the_list:
        after += sections.choice_of_columns(inputs)
    if key and 'forget' in inputs.jobs:
        before = before + after
        after = []
    keyed = list(_key_steps(inputs, key, edits, before)) if key else []
    if notes := list(dict.fromkeys(name.partition('.')[0] for step in keyed for name in step.footprint.notes)):
        after = [sections.keeping(step, notes) for step in after]
    if inputs.pre_dedup_transform_function:
        key_fields = tuple(key.columns) if key and not edits else ()
        hands_over = bool(inputs.post_dedup_transform_function)
        before.insert(0, Function(PRE, _page_rows(inputs), key_fields, hands_over, is_before_a_key=bool(key)))
    multiplies = any(Trait.MULTIPLIES in step.traits for step in after)
    if inputs.post_dedup_transform_function:
        writes_rows = inputs.output != 'nothing'
        after.append(Function(POST, _page_rows(inputs), gets_rows=writes_rows or not key, gives_rows=writes_rows))
    if inputs.memory_name and inputs.output == 'unique-items' and (multiplies or inputs.post_dedup_transform_function):
        from dataset_merge.steps.due_entries import FindDueEntries  # noqa: PLC0415 - it needs numpy

        after.append(FindDueEntries(are_in_one_page=inputs.by_pages and not multiplies))
    if inputs.output_write == 'upsert' and not inputs.compares_with_the_list and (found := own_key_step(keyed)):
        after.append(_updating_the_list(inputs, found[1], None))
    return [*sections.before_the_report(inputs), *before, *keyed, *after, *sections.closing(inputs)]


def list_steps_of(inputs: Inputs) -> Iterator[Step]:
    """As in the original, only a pre function that goes by pages sees the lists too."""
    if inputs.has_lists and inputs.by_pages and inputs.pre_dedup_transform_function:
        yield _other_names(inputs)
        key_fields = tuple(top_level_names(inputs.key_columns))
        yield Function(PRE, inputs.page_rows, key_fields, is_for_lists=True, is_before_a_key=True)


def key_of(inputs: Inputs) -> Key | None:
    fields = (SAMPLE_KEY,) if inputs.takes_the_samples_key else tuple(inputs.fields)
    if 'check-duplicates' in inputs.jobs or not (fields or inputs.rules):
        return None
    return Key(
        fields,
        inputs.rules,
        tuple(inputs.normalize),
        inputs.phone_region,
        # Every input saved for the original states nullAsUnique, and expects the original's rule.
        inputs.rows_without_key or ('keep' if inputs.null_as_unique is None else 'match'),
        bool(inputs.null_as_unique),
        (*inputs.ignore_fields, *inputs.added_on_reading),  # the source is not the row's content
        inputs.decimal_mark or '.',
        preset=inputs.match_preset,
    )


def own_key_step(steps: Sequence[Step]) -> tuple[int, Deduplicate] | None:
    """The step that applies the run's own key, as opposed to an operation's, and its index."""
    return next(
        ((at, step) for at, step in enumerate(steps) if isinstance(step, Deduplicate) and not step.operation_id), None
    )


def _other_names(inputs: Inputs) -> OtherNames:
    return OtherNames(tuple(inputs.filter_field_names.items()), WHOLE_ROW in inputs.fields)


def _page_rows(inputs: Inputs) -> int | None:
    return inputs.page_rows if inputs.by_pages else None


def _operations_before_the_key(pipeline: list[Step], columns: Sequence[str]) -> int:
    """How many. The key applies once it is made, and before an operation cuts rows off or takes the key away."""
    made_by = [at for at, step in enumerate(pipeline) if any(map(step.footprint.creates, columns))]
    for at in range(max(made_by, default=-1) + 1, len(pipeline)):
        footprint = pipeline[at].footprint
        if pipeline[at].name == 'limit' or footprint.has_a_use(Use.GROUPING) or any(map(footprint.removes, columns)):
            return at
    return len(pipeline)


def _edits_of(key: Key, steps: list[Step]) -> list[Step]:
    """The steps that the key's values depend on."""
    edits: list[Step] = []
    columns = None if key.reads_whole_rows else key.columns
    for step in reversed(steps):
        footprint = step.footprint
        # A row of a list stands for one row, so what a summary would make of it says nothing.
        if columns is None or (any(map(footprint.writes, columns)) and not footprint.has_a_use(Use.GROUPING)):
            edits.insert(0, step)
            columns = None if columns is None else [*columns, *(footprint.reads or ())]
    return edits


def _key_steps(inputs: Inputs, key: Key, edits: list[Step], before: list[Step]) -> Iterator[Step]:
    if 'forget' in inputs.jobs:
        from dataset_merge.closing.forgetting import Forget  # noqa: PLC0415

        yield Forget(key)
        return
    lists = Lists(_other_names(inputs), tuple(edits), any(list_steps_of(inputs))) if inputs.has_lists else None
    kind = ShowPairs if inputs.output in ('pairs', 'questions') else Deduplicate
    step = kind(
        key,
        inputs.keep,
        inputs.ranked_by,
        inputs.max_group_size,
        inputs.output,
        level=inputs.match_level,
        has_decisions=bool(inputs.match_decisions),
        lists=lists,
    )
    if 'changes' not in inputs.jobs:
        yield replace(step, only_new=bool(inputs.memory_name), sources_are_unique=inputs.sources_are_unique)
        return
    from dataset_merge.steps.changes import Changes, ChangesSinceEarlierRuns  # noqa: PLC0415
    from dataset_merge.steps.snapshots import ChangesSinceASnapshot  # noqa: PLC0415
    from dataset_merge.steps.watching import Watch  # noqa: PLC0415

    yield step
    watch = Watch(
        inputs.fields,
        inputs.watch_fields,
        key.ignored,
        inputs.min_change_percent,
        inputs.notation,
        key.normalize,
        fills_gaps=inputs.output_write != 'upsert',
    )
    settings = (key, watch, inputs.report_removed, inputs.max_removed_percent, lists, tuple(before))
    if inputs.compares_with_the_list:
        yield from sections.choice_of_columns(inputs)  # the list has those columns too, unlike what later steps make
        yield _updating_the_list(inputs, step, Changes(*settings))
    else:
        yield ChangesSinceASnapshot(*settings) if inputs.has_a_snapshot else ChangesSinceEarlierRuns(*settings)


def _updating_the_list(inputs: Inputs, keyed: Deduplicate, changes: 'Changes | None') -> Step:
    from dataset_merge.closing.upserting import UpdateTheList  # noqa: PLC0415
    from dataset_merge.steps.watching import Watch  # noqa: PLC0415

    key = keyed.key
    ignored = key.ignored if key.is_whole_row else tuple(inputs.added_on_reading)
    return UpdateTheList(
        key,
        keyed.lists,
        is_upsert=inputs.output_write == 'upsert',
        keeps_filled_values=keyed.keep == 'merged',
        every_field=Watch(inputs.fields, (), ignored, 0, inputs.notation, key.normalize, fills_gaps=False),
        changes=changes,
    )


def staged_legs(steps: Sequence[Step]) -> tuple[StagedLeg, ...]:
    """A leg can end where the first steps stop going by pages, before a closing job, and after the last step."""
    legs = []
    start = 0
    ends = [(len(list(takewhile(_can_go_by_pages, steps))), True)]
    ends += [(at, False) for at, step in enumerate(steps) if isinstance(step, ClosingJob)]
    for stop, is_by_pages in [*ends, (len(steps), False)]:
        if any(Trait.IMPURE in step.traits for step in steps[start:stop]):
            has_a_later_function = any(isinstance(step, Function) for step in steps[stop:])
            legs.append(StagedLeg(range(start, stop), is_by_pages, is_last_to_need_node=not has_a_later_function))
            start = stop
    return tuple(legs)


def placed_in(legs: Sequence[StagedLeg], steps: Sequence[Step]) -> tuple[Step, ...]:
    """Tells each sort what follows it, and each deduplication its kind of leg, which decides how it asks the memory."""
    placed = list(steps)
    for at, (step, following) in enumerate(pairwise(steps)):
        if step.footprint.is_opaque:  # whether its rows lack a column is known only once all have come
            break
        if step.name == 'sort':
            from dataset_merge.steps.rows import Sort  # noqa: PLC0415

            placed[at] = cast(Sort, step).before(following)
    for leg in legs:
        for at in leg.steps:
            if isinstance(step := steps[at], Deduplicate):
                placed[at] = replace(step, is_staged=True, is_by_pages=leg.is_by_pages)
    return tuple(placed)


def _can_go_by_pages(step: Step) -> bool:
    if isinstance(step, Deduplicate):
        return step.keeps_first_exact_copies
    return not (step.traits & _NEEDS_ALL_THE_ROWS or step.other_datasets or isinstance(step, ClosingJob))
