"""All the inputs together: which jobs they ask for, and which of them cannot be combined."""

from collections.abc import Iterable, Iterator
from functools import cached_property
from itertools import combinations
from typing import Any

from pydantic.alias_generators import to_camel

from dataset_merge.closing.provenance.profiles import GENERIC
from dataset_merge.recipe.cleaning import CleaningInputs
from dataset_merge.recipe.form import setting
from dataset_merge.recipe.jobs import ADDED_TO_AUTO, COULD_MEAN_ANYTHING, FILL_NO_SECTION, JOBS, JobName, job_of
from dataset_merge.recipe.merging import MergingInputs
from dataset_merge.recipe.reports import ReportInputs
from dataset_merge.rows.keys import WHOLE_ROW
from dataset_merge.rows.paths import overlap
from dataset_merge.sinks.master import BEFORE
from dataset_merge.sources.reader import SOURCE_FIELD
from dataset_merge.sources.references import parse_reference
from dataset_merge.sources.wanted import SAMPLE_KEY

Problems = Iterator[tuple[str, str]]
_LIST_NAME_MAX = 63 - len(BEFORE)

_CAN_BE_ONE_RUN = {'changes', 'provenance'}


class Inputs(ReportInputs, CleaningInputs, MergingInputs):
    job: JobName | None = setting(
        None, 'Job',
        'With "auto", every section that you fill in applies. Name a job, such as "provenance", when it has nothing '
        'to set.',
        enumTitles=[job.title for job in JOBS.values()],
        prefill='auto',
    )  # fmt: skip

    @cached_property
    def jobs(self) -> dict[str, str]:
        """The jobs that apply besides merging, each with the input that asks for it."""
        if self.job in ADDED_TO_AUTO:
            return self._sections(by_presence=False) | {str(self.job): 'job'}
        if self.job not in (None, 'auto'):
            return {} if self.job == 'merge' else {str(self.job): 'job'}
        # With no job stated, an input at its default asks for its job too, unless that job cannot run on defaults.
        present = {job: name for job, name in self._sections(by_presence=True).items() if not JOBS[job].needs}
        return (present if self.job is None else {}) | self._sections(by_presence=False)

    @property
    def has_pipeline(self) -> bool:
        return self.pipeline is not None or self.pipeline_url is not None

    @property
    def writes_rows(self) -> bool:
        if 'check-duplicates' in self.jobs:
            return self.show_items
        return self.output != 'nothing' and self.jobs.keys().isdisjoint(['forget', 'inspect'])

    @property
    def checked_fields(self) -> list[str]:
        return list(dict.fromkeys([*self.fields, *filter(None, [self.field])]))

    @property
    def takes_the_samples_key(self) -> bool:
        is_plain = not self.has_pipeline and self.jobs.keys() <= {'check-duplicates'}
        return self.uses_sample and is_plain and not (self.checked_fields or self.rules)

    @property
    def code(self) -> dict[str, str]:
        """The JavaScript that was given, by the name of its input."""
        names = ('pre_dedup_transform_function', 'post_dedup_transform_function', 'pre_check_function')
        return {to_camel(name): getattr(self, name) for name in names if getattr(self, name)}

    @property
    def added_on_reading(self) -> list[str]:
        return [SOURCE_FIELD] if self.append_dataset_ids else []

    def is_set(self, name: str) -> bool:
        """Whether the input differs from its default. An empty value does not."""
        value = getattr(self, name)
        default = type(self).model_fields[name].default
        return value != default and (default is not None or value not in ({}, []))

    def as_frozen(self) -> dict[str, Any]:
        """An input at its default is no default when its presence alone asks for a job."""
        filled = self._sections(by_presence=False)
        asking = {name: job for job, name in self.jobs.items() if name != 'job' and job not in filled}
        return super().as_frozen() | asking

    def unloaded(self, names: Iterable[str]) -> list[str]:
        """Those that `fieldsToLoad` leaves out, and that neither a function nor `compute` could supply."""
        if not self.fields_to_load or self.pre_dedup_transform_function or self.pre_check_function:
            return []
        loaded = [*self.fields_to_load, *self.compute, WHOLE_ROW, *self.added_on_reading]
        return [name for name in dict.fromkeys(names) if not any(overlap(name, column) for column in loaded)]

    def problems(self) -> Problems:
        yield from super().problems()
        yield from self._job_problems()
        yield from self._key_problems()
        yield from self._cleaning_problems()
        if 'changes' in self.jobs:
            yield from self._comparing_problems()
        if 'provenance' in self.jobs:
            yield from self._provenance_problems()
        yield from self._loading_problems()
        yield from self._master_problems()

    def warnings(self) -> Iterator[str]:
        yield from super().warnings()
        yield from self._storage_warnings()
        compares_rows = WHOLE_ROW in self.fields or ('changes' in self.jobs and not self.watch_fields)
        if self.ignore_fields and not (compares_rows or 'forget' in self.jobs):
            yield '"ignoreFields" was ignored, as no whole rows are compared.'
        in_rules = (name for rule in self.rules for each in rule.conditions for name in each.normalize)
        if self.phone_region and 'phone' not in [*self.normalize, *in_rules] and not self.has_pipeline:
            yield '"phoneRegion" was ignored, as "normalize" does not have "phone".'
        if self.is_set('max_removed_percent') and not self.report_removed and self.output_write != 'replace':
            yield '"maxRemovedPercent" was ignored, as "reportRemoved" is off and "outputWrite" is not "replace".'
        if self.output_dataset_name and self.output_mode == 'default':
            yield '"outputDatasetName" was ignored, as "outputMode" is not "default_and_named".'
        if self.output == 'duplicate-items' and not (self.has_key or self.takes_the_samples_key):
            yield '"output" was ignored, as "fields" is empty. No row counts as a duplicate, and every row is kept.'
        if self.match_level != 'sure' and not (self.has_pipeline or any(rule.is_auto for rule in self.rules)):
            yield '"matchLevel" was ignored, as no rule has "similarity": "auto".'
        if self.is_set('batch_size') and not self.pre_check_function:
            yield '"batchSize" was ignored, as "preCheckFunction" is not given.'
        if 'check-duplicates' in self.jobs and (self.null_as_unique or self.rows_without_key in ('match', 'drop')):
            yield '"nullAsUnique" and "rowsWithoutKey" were ignored, as the report has "showMissing" for blank values.'

    def _storage_warnings(self) -> Iterator[str]:
        if not self.writes_rows:
            for name in filter(self.is_set, ('output_dataset_id', 'output_to')):
                yield f'"{to_camel(name)}" was ignored, as this run writes no rows.'
        elif self.output_dataset_id and self.output_to != 'dataset':
            yield '"outputDatasetId" was ignored, as "outputTo" sends the rows to records.'

    def _sections(self, *, by_presence: bool) -> dict[str, str]:
        given = (name for name in type(self).model_fields if name in self.model_fields_set - FILL_NO_SECTION)
        filled = [name for name in given if job_of(name) and (by_presence or self.is_set(name))]
        return {job_of(name) or '': to_camel(name) for name in reversed(filled)}

    def _job_problems(self) -> Problems:
        filled = self._sections(by_presence=False)
        # Counting all the rows fills no input, so under "auto" it takes one to keep that job on.
        also = ' and "resultColumn" to "count"' if self.job == 'summarise' and self.job not in filled else ''
        for job, name in filled.items():
            if job not in self.jobs:
                yield (
                    name,
                    f'belongs to the job "{job}", and "job" is "{self.job}". Remove it, or set "job" to "auto"{also} '
                    'to have both',
                )
        for name, instead in COULD_MEAN_ANYTHING.items():
            if self.is_set(name) and job_of(name) not in self.jobs:
                yield to_camel(name), f'belongs to the job "{job_of(name)}". {instead}'
        for one, other in combinations(self.jobs, 2):
            if one in ADDED_TO_AUTO and other in ADDED_TO_AUTO and {one, other} != _CAN_BE_ONE_RUN:
                yield (
                    self.jobs[one],
                    f'asks for the job "{one}" and "{self.jobs[other]}" for "{other}", which cannot be one run. '
                    'Remove one',
                )
        for job, asked_by in self.jobs.items():
            why = f'the job "{job}"' + ('' if asked_by == 'job' else f', which "{asked_by}" asks for')
            for name in JOBS[job].needs:
                if not self.is_set(name):
                    yield to_camel(name), f'is needed by {why}'
            for name in filter(self.is_set, JOBS[job].cannot_have):
                yield to_camel(name), f'cannot be combined with {why}. Remove it, or use two runs'

    def _key_problems(self) -> Problems:
        if 'check-duplicates' in self.jobs:
            if not (self.checked_fields or self.takes_the_samples_key):
                yield 'fields', 'is needed by the job "check-duplicates"'
            if WHOLE_ROW in self.checked_fields:
                yield 'fields', 'should name fields here. For whole rows, use "merge" with "output": "duplicate-items"'
        elif not (self.has_key or self.takes_the_samples_key):
            need_a_key = ['keep', 'memory_name', 'dataset_ids_of_filter_items', 'filter_files']
            for name in filter(
                self.is_set, need_a_key if 'join' in self.jobs or self.group_by else [*need_a_key, 'normalize']
            ):
                yield (
                    'fields',
                    f'is needed with "{to_camel(name)}", to say which rows are the same. ["*"] is the whole row',
                )
        if 'changes' in self.jobs and WHOLE_ROW in self.fields:
            yield 'fields', 'should name what stays the same when a row changes, such as its ID, and not "*"'

    @property
    def compares_with_the_list(self) -> bool:
        return 'changes' in self.jobs and self.output_write != 'append'

    def _problems_of_changes_to_a_list(self, other_baselines: list[str]) -> Problems:
        for name in other_baselines:
            yield name, 'cannot be combined with "outputWrite", as changes are measured from the list itself. Remove it'
        if self.report_removed and self.output_write == 'upsert':
            yield 'reportRemoved', 'needs "outputWrite" "replace", as an upsert keeps the rows that are gone'

    def _comparing_problems(self) -> Problems:
        given = [to_camel(name) for name in ('memory_name', 'compare_with', 'compare_with_file') if self.is_set(name)]
        if self.compares_with_the_list:
            yield from self._problems_of_changes_to_a_list(given)
        elif not given:
            yield (
                'memoryName',
                'is needed by the job "changes", unless it has "compareWith", "compareWithFile" or a master list to '
                'compare with',
            )
        elif given[1:]:
            yield given[0], f'cannot be combined with "{given[1]}", as changes are measured from one thing. Remove one'
        elif not self.memory_name and self.pre_dedup_transform_function:
            yield (
                given[0],
                'cannot be combined with "preDedupTransformFunction", which would not be called on its rows. Use '
                '"compute" or a pipeline, or "memoryName" in two runs',
            )

    def _cleaning_problems(self) -> Problems:
        counts_rows = self.calculation == 'count'
        additional = len(self.additional_dataset_ids)
        others = additional + bool(self.join_file)
        is_another_job = self.job not in (None, 'auto', 'merge', 'join', *ADDED_TO_AUTO)
        for is_wrong, name, problem in (
            (self.top_rows_per and not self.top_rows, 'topRows', 'is needed with "topRowsPer"'),
            (
                self.pipeline is not None and self.pipeline_url,
                'pipelineUrl',
                'cannot be combined with "pipeline". Give one of the two',
            ),
            (
                'join' in self.jobs and (not others or (others > 1 and not self.has_pipeline)),
                'additionalDatasetIds',
                'should hold exactly one dataset, the one to join, unless "joinFile" is that',
            ),
            (
                len(self.join_other_keys) not in (0, len(self.join_keys)),
                'joinOtherKeys',
                'should have a name for each of "joinKeys"',
            ),
            (
                additional and is_another_job and not self.has_pipeline,
                'additionalDatasetIds',
                f'may be left over from a join, as "job" is "{self.job}". Move its datasets to "datasetIds", or '
                'remove it',
            ),
            (
                not counts_rows and not self.calculation_column,
                'calculationColumn',
                f'is needed for "{self.calculation}"',
            ),
            (
                counts_rows and self.calculation_column,
                'calculationColumn',
                'should be empty when rows are counted. For its values, use "count_distinct"',
            ),
            (
                'summarise' in self.jobs and self.result_name in self.group_by,
                'resultColumn',
                'is also in "groupBy". Choose another name',
            ),
        ):
            if is_wrong:
                yield name, problem

    @property
    def result_name(self) -> str:
        return self.result_column or '_'.join(filter(None, [self.calculation_column, self.calculation]))

    def _master_problems(self) -> Problems:
        how = f'"outputWrite" "{self.output_write}"'
        text = self.output_dataset_id
        is_upsert = self.output_write == 'upsert'
        reference = parse_reference(text or '')
        if self.upsert_file and (text or not is_upsert):
            yield 'upsertFile', 'goes only with "outputWrite" "upsert" and no "outputDatasetId"'
        if self.output_write == 'append':
            return
        other_job = next((job for job in ('provenance', 'check-duplicates') if job in self.jobs), None)
        for is_wrong, name, problem in (
            (not (text or self.upsert_file), 'outputDatasetId', f'is needed with {how}, as the name of the list'),
            (
                text and not reference.is_a_name_alone,
                'outputDatasetId',
                f'should be a name alone with {how}, as the ID keeps changing',
            ),
            (len(reference.name or '') > _LIST_NAME_MAX, 'outputDatasetId', f'may have {_LIST_NAME_MAX} characters'),
            (str(text).lower().endswith(BEFORE), 'outputDatasetId', 'names an earlier list. Give the list itself'),
            (self.output_to != 'dataset', 'outputTo', f'should be "dataset" with {how}'),
            (not self.writes_rows, 'outputWrite', 'should be "append" in a run that writes no rows'),
            (
                self.memory_name and not is_upsert and 'changes' not in self.jobs,
                'memoryName',
                f'cannot be combined with {how}, which would leave the list with only the new rows. Use "upsert"',
            ),
            (is_upsert and not self.fields, 'fields', f'is needed with {how}, to say which row replaces which'),
            (
                is_upsert and self.output not in ('unique-items', 'nothing'),
                'output',
                f'should be "unique-items" with {how}',
            ),
            (is_upsert and other_job, 'outputWrite', f'cannot be "upsert" with the job "{other_job}". Use "replace"'),
        ):
            if is_wrong:
                yield name, problem

    def _provenance_problems(self) -> Problems:
        mirror = self.output_dataset_name if self.output_mode == 'default_and_named' else None
        if not self.include_original:
            yield 'includeOriginal', 'must be true, as the hashes cannot be checked without the row. Leave it out'
        if self.profile == GENERIC and not (self.field_mappings or self.uses_sample):
            yield 'fieldMappings', 'is needed with the profile "generic", such as {"entityKey": "/id"}'
        if self.start_offset and (self.offset or self.slicing_scope == 'combined'):
            yield 'startOffset', 'skips rows of each source, so "offset" and a combined "slicingScope" must be left out'
        if self.output_mode == 'default_and_named' and not mirror:
            yield 'outputDatasetName', 'is needed with "default_and_named", such as "all-traced"'
        if (
            mirror
            and self.output_dataset_id
            and parse_reference(mirror).same_name_as(parse_reference(self.output_dataset_id))
        ):
            yield 'outputDatasetName', 'is the same as "outputDatasetId", which would get each row twice. Change one'
        if mirror and self.uses_sample:
            yield 'datasetIds', 'is needed with "outputDatasetName", as the sample is never written to your datasets'

    def _loading_problems(self) -> Problems:
        if self.has_pipeline:  # it may make columns, which its steps show
            return
        needed = [
            *([SAMPLE_KEY] if self.takes_the_samples_key else self.key_columns),
            self.field,
            self.ranked_by,
            *self.watch_fields,
            self.filter_column,
            *self.join_keys,
        ]
        needed += [] if 'join' in self.jobs else [*self.group_by, self.calculation_column]
        for name in self.unloaded(filter(None, needed)):
            yield 'fieldsToLoad', f'leaves out "{name}", which the run needs. Add it'
