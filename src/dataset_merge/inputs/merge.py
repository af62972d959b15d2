"""The inputs of the job `merge`."""

from collections.abc import Iterator
from typing import Any, ClassVar, Literal

from dataset_merge.inputs.common import References, RunInput
from dataset_merge.inputs.form import READ_DATASET, Names, Section, setting
from dataset_merge.inputs.functions import UNCHANGED, Function
from dataset_merge.rows.identity import KeyRule, RowsWithoutKey
from dataset_merge.sources.reader import SOURCE_FIELD
from dataset_merge.sources.references import parse_reference
from dataset_merge.sources.sample import SAMPLE_KEY
from dataset_merge.sources.wanted import FILTER, File, Wanted


class MergeInput(RunInput):
    JOB = 'merge'
    TITLE = 'Merge and deduplicate'
    SOURCE_FIELDS: ClassVar[tuple[str, ...]] = (*RunInput.SOURCE_FIELDS, 'additional_dataset_ids')

    fields: Names = setting(
        [], Section.MAIN, 'Fields that identify a row',
        'Rows are duplicates when all of these are equal, such as "url", or "author.id" for a nested field. If empty, '
        'every row is kept.',
    )  # fmt: skip

    output: Literal['unique-items', 'duplicate-items', 'nothing'] = setting(
        'unique-items', Section.DUPLICATES, 'Rows to write',
        'For rows a, b, a: "unique" writes a, b; "duplicates" writes the second a; "nothing" only counts.',
        enumTitles=['Unique rows', 'The duplicates', 'Nothing, only count'],
    )  # fmt: skip
    rows_without_key: RowsWithoutKey | None = setting(
        None, Section.DUPLICATES, 'Rows without a key',
        'A row whose identifying fields are all missing, null or empty, such as a failed scrape. If not given: "match" '
        'when "nullAsUnique" is given, otherwise "keep".',
        enumTitles=['Keep them all', 'Treat them as duplicates of each other', 'Drop them'], prefill='keep',
    )  # fmt: skip
    null_as_unique: bool | None = setting(
        None, Section.DUPLICATES, 'A null makes a row unique',
        'A row is never a duplicate when any identifying field is null or missing, such as a name with no address.',
    )  # fmt: skip
    dataset_ids_of_filter_items: References = setting(
        [], Section.DUPLICATES, 'Leave out rows that are in',
        'Datasets of rows that you already have, such as "all-leads". They count as seen, and are not written.',
        **READ_DATASET,
    )  # fmt: skip
    filter_files: Names = setting(
        [], Section.DUPLICATES, 'Leave out rows that are in these files', 'Such as "customers.json".', editor='hidden'
    )
    additional_dataset_ids: References = setting(
        [], Section.SOURCES, 'Additional datasets', 'Read after the other datasets, such as "more-leads".',
        **READ_DATASET,
    )  # fmt: skip

    pre_dedup_transform_function: Function = setting(
        None, Section.FUNCTIONS, 'Before deduplicating',
        'Gets an array of rows and returns one, such as (items) => items.filter((row) => row.price). Not sandboxed.',
        editor='javascript', prefill=UNCHANGED,
    )  # fmt: skip
    post_dedup_transform_function: Function = setting(
        None, Section.FUNCTIONS, 'After deduplicating',
        'Gets the rows that were kept and returns those to write, such as (items) => items.slice(0, 10).',
        editor='javascript', prefill=UNCHANGED,
    )  # fmt: skip
    custom_input_data: dict[Any, Any] | None = setting(
        None, Section.FUNCTIONS, 'Data for the functions', 'They get it as customInputData, such as {"tag": "new"}.'
    )
    mode: Literal['dedup-after-load', 'dedup-as-loading'] = setting(
        'dedup-after-load', Section.FUNCTIONS, 'Functions see',
        'All rows at once, for example to sort them, or a page at a time, in far less memory.',
        enumTitles=['All rows at once (after load)', 'One page at a time (as loading)'],
    )  # fmt: skip
    batch_size_load: int = setting(
        50_000, Section.TUNING, 'Rows in a page',
        'The pages of "as loading", such as 50000. When "uploadBatchSize" is given, it is the page size instead.',
        minimum=1,
    )  # fmt: skip

    @property
    def has_functions(self) -> bool:
        return bool(self.pre_dedup_transform_function or self.post_dedup_transform_function)

    @property
    def by_pages(self) -> bool:
        return self.mode == 'dedup-as-loading'

    @property
    def page_rows(self) -> int:
        return self.upload_batch_size or self.batch_size_load

    @property
    def keeps_order(self) -> bool:
        return self.by_pages and self.parallel_pushes is not None

    @property
    def key_rule(self) -> KeyRule | None:
        fields = self.fields or ([SAMPLE_KEY] if self.uses_sample else [])
        # Every input saved for the original states nullAsUnique, and expects the original's rule.
        without_key = self.rows_without_key or ('keep' if self.null_as_unique is None else 'match')
        return KeyRule(tuple(fields), without_key, bool(self.null_as_unique)) if fields else None

    def dataset_references(self) -> list[str]:
        return [*super().dataset_references(), *self.additional_dataset_ids]

    def other_groups(self) -> dict[str, list[Wanted]]:
        return {FILTER: [*map(parse_reference, self.dataset_ids_of_filter_items), *map(File, self.filter_files)]}

    def problems(self) -> Iterator[tuple[str, str]]:
        yield from super().problems()
        if self.fields_to_load and not self.pre_dedup_transform_function:
            loaded = [*self.fields_to_load, *([SOURCE_FIELD] if self.append_dataset_ids else [])]
            for name in self.fields:
                if not any(f'{name}.'.startswith(f'{column}.') for column in loaded):
                    yield 'fieldsToLoad', f'leaves out "{name}", which "fields" needs. Add it'
