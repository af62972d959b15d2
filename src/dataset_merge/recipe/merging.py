"""The inputs that say which rows are duplicates, what to leave out and remember, and the functions around that."""

from collections.abc import Iterator
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BeforeValidator, Field

from dataset_merge.matching.choosing import GROUP_ROWS_MAX
from dataset_merge.recipe.common import CommonInputs, Files, OneReference, References
from dataset_merge.recipe.form import READ_DATASET, UNCHANGED, FunctionSource, Names, as_a_list, setting
from dataset_merge.rows.contacts import Region
from dataset_merge.rows.keys import WHOLE_ROW
from dataset_merge.rows.normalisers import Normalisers
from dataset_merge.rows.presets import rules_of
from dataset_merge.rows.settings import KEPT_BY_A_FIELD, Gives, Keep, MatchLevel, Preset, RowsWithoutKey, Rule
from dataset_merge.sources.references import parse_reference

_RULE_IN_THE_FORM = {
    'type': 'object',
    'properties': {
        'name': {
            'title': 'Name',
            'description': 'Such as "email".',
            'type': 'string',
            'editor': 'textfield',
            'nullable': True,
        },
        'conditions': {
            'title': 'Conditions that must all hold',
            'description': 'Such as [{"field": "email", "normalize": ["email"]}].',
            'type': 'array',
            'editor': 'json',
            'items': {'type': 'object'},
        },
    },
    'required': ['conditions'],
}


def _check_store(text: str) -> str:
    if '://' in text or not parse_reference(text).candidates:
        raise ValueError('should be a name of up to 63 letters, digits and inner hyphens')
    return parse_reference(text).text


class MergingInputs(CommonInputs):
    fields: Names = setting(
        [], 'Fields that identify a row',
        'Rows are duplicates when all of these are equal, such as "url", or "author.id" for a nested field. "*" is the '
        'whole row. If empty, every row is kept.',
    )  # fmt: skip
    normalize: Normalisers = setting(
        [], 'Ignore differences in',
        'For matching only: rows are written as they are. With "case", "Acme" and "ACME" match.',
        enumTitles=[
            'Spaces at either end', 'All spacing, and invisible marks', 'How a number is written',
            'Letter case', 'Accents', 'Punctuation', "The order of an object's keys",
            'How a link is written, and its tracking parameters', "All but a website's domain",
            'How an email address is written', 'How a phone number is written',
        ],
    )  # fmt: skip
    phone_region: Region | None = setting(
        None, 'Country of phone numbers', 'For numbers with no country code, such as "US".'
    )
    ignore_fields: Names = setting(
        [], 'Fields to ignore',
        'Left out when whole rows are compared, with "*" or by the job "changes", such as "scrapedAt".',
    )  # fmt: skip
    memory_name: Annotated[str, AfterValidator(_check_store)] | None = setting(
        None, 'Memory',
        'Writes only rows that no earlier run with this memory wrote. It is a key-value store, created on first use, '
        'such as "seen-listings".',
        resourceType='keyValueStore', resourcePermissions=['READ', 'WRITE'], editor='textfield',
    )  # fmt: skip
    compare_with: OneReference | None = setting(
        None, 'Or compare with this dataset',
        'An earlier snapshot, such as "last-week". The run writes the rows that are new or changed since, and needs no '
        'memory.',
        **READ_DATASET,
    )  # fmt: skip
    compare_with_file: Annotated[Files, BeforeValidator(as_a_list)] = setting(
        [], 'Or compare with this file', 'The same, as an upload or a link such as "https://example.com/old.csv".',
        editor='fileupload',
    )  # fmt: skip
    forget_after_days: float | None = setting(
        None, 'Forget after', 'A row counts as new again after this long, such as 90. If empty, never.',
        minimum=0, unit='days',
    )  # fmt: skip
    output: Gives = setting(
        'unique-items', 'Rows to write',
        'For rows a, b, a: "unique-items" writes a, b; "duplicate-items" writes the second a; "pairs" writes it '
        'beside the first; '
        '"questions" writes similar pairs for you to judge; "nothing" only counts.',
        enumTitles=['Unique rows', 'The duplicates', 'Pairs of copies', 'Questions about pairs', 'Nothing, only count'],
    )  # fmt: skip
    keep: Keep = setting(
        'first', 'Copy to keep',
        'First and last follow the order of the sources. For the newest copy, take the highest by a field such as '
        '"scrapedAt".',
        enumTitles=[
            'The first', 'The last', 'The highest by a field', 'The lowest by a field',
            'The one with most fields filled',
            'The first, with its blanks filled from the others',
        ],
    )  # fmt: skip
    keep_by: str | None = setting(
        None, 'Highest or lowest by', 'A field that holds numbers or dates, such as "likesCount".'
    )
    match_preset: Preset | None = setting(
        None, 'Match similar rows of this kind',
        'In place of the identifying fields. Ready rules for the columns that scrapers and CRM exports give, such as '
        '"places" for Google Maps.',
        enumTitles=['Places and businesses', 'People and contacts', 'Products', 'Web pages'],
    )  # fmt: skip
    match_level: MatchLevel = setting(
        'sure', 'Remove a similar row when it is',
        '"sure" removes only rows that are almost certainly copies. "likely" finds more, and makes more mistakes.',
        enumTitles=['Surely a copy', 'Likely a copy'],
    )  # fmt: skip
    match_decisions: Annotated[Files, BeforeValidator(as_a_list)] = setting(
        [], 'Your answers about pairs',
        'Files of pairs or questions from an earlier run, such as "answers.csv", with yes or no in the column "same". '
        'They always win, and teach the run about other pairs.',
        editor='fileupload',
    )  # fmt: skip
    sources_are_unique: bool = setting(
        False, 'No source repeats a thing',
        'For similar rows in sources such as two catalogues. Each row goes to its best partner in each other source, '
        'which finds more copies and makes fewer mistakes.',
    )  # fmt: skip
    match_rules: Annotated[list[Rule], Field(max_length=20)] = setting(
        [], 'Match rules',
        'In place of the identifying fields. Rows match when any one rule holds, such as [{"name": "email", '
        '"conditions": [{"field": "email", "normalize": ["email"]}]}, {"name": "place", "conditions": [{"fields": '
        '["name", "address"], "similarity": "auto"}]}].',
        editor='schemaBased', formItems=_RULE_IN_THE_FORM,
    )  # fmt: skip
    max_group_size: int = setting(
        GROUP_ROWS_MAX, 'Largest believable group',
        'When match rules put more rows than this in one group, such as all with the phone "ask us", '
        'those rows are kept and the run warns.',
        minimum=2,
    )  # fmt: skip
    rows_without_key: RowsWithoutKey | None = setting(
        None, 'Rows without a key',
        'A row whose identifying fields are all missing, null or empty, such as a failed scrape. If not given: "match" '
        'when "nullAsUnique" is given, otherwise "keep".',
        enumTitles=['Keep them all', 'Treat them as duplicates of each other', 'Drop them'], prefill='keep',
    )  # fmt: skip
    null_as_unique: bool | None = setting(
        None, 'A null makes a row unique',
        'A row is never a duplicate when any identifying field is null or missing, such as a name with no address.',
    )  # fmt: skip
    dataset_ids_of_filter_items: References = setting(
        [], 'Leave out rows that are in',
        'Datasets of rows that you already have, such as "all-leads". They count as seen, and are not written.',
        **READ_DATASET,
    )  # fmt: skip
    filter_files: Files = setting(
        [], 'Leave out rows that are in these files',
        'Uploads or https links of rows that you already have, such as a CRM export "https://example.com/crm.csv".',
        editor='fileupload',
    )  # fmt: skip
    filter_field_names: dict[str, Annotated[str, Field(min_length=1)]] = setting(
        {}, 'Their columns for the identifying fields',
        'Where the rows to leave out have a field under another name, such as {"phone": "Phone Number"}.',
    )  # fmt: skip
    pre_dedup_transform_function: FunctionSource = setting(
        None, 'Before deduplicating',
        'Gets an array of rows and returns one, such as (items) => items.filter((row) => row.price). Not sandboxed.',
        editor='javascript', prefill=UNCHANGED,
    )  # fmt: skip
    post_dedup_transform_function: FunctionSource = setting(
        None, 'After deduplicating',
        'Gets the rows that were kept and returns those to write, such as (items) => items.slice(0, 10).',
        editor='javascript', prefill=UNCHANGED,
    )  # fmt: skip
    custom_input_data: dict[Any, Any] | None = setting(
        None, 'Data for the functions', 'They get it as customInputData, such as {"tag": "new"}.'
    )
    mode: Literal['dedup-after-load', 'dedup-as-loading'] = setting(
        'dedup-after-load', 'Functions see',
        'With "dedup-after-load" all rows at once, for example to sort them. With "dedup-as-loading" a page at a '
        'time, in far less memory.',
        enumTitles=['All rows at once (after load)', 'One page at a time (as loading)'],
    )  # fmt: skip
    batch_size_load: int = setting(
        50_000, 'Rows in a page',
        'The pages of "dedup-as-loading", such as 50000. When "uploadBatchSize" is given, it is the page size instead. '
        'At the default, a page also ends at 16 MB.',
        minimum=1,
    )  # fmt: skip

    @property
    def by_pages(self) -> bool:
        return self.mode == 'dedup-as-loading'

    @property
    def page_rows(self) -> int:
        return self.upload_batch_size or self.batch_size_load

    @property
    def has_a_snapshot(self) -> bool:
        return bool(self.compare_with or self.compare_with_file)

    @property
    def has_lists(self) -> bool:
        return bool(self.dataset_ids_of_filter_items or self.filter_files)

    @property
    def rules(self) -> tuple[Rule, ...]:
        return (*(rules_of(self.match_preset) if self.match_preset else ()), *self.match_rules)

    @property
    def has_key(self) -> bool:
        return bool(self.fields or self.rules)

    @property
    def key_columns(self) -> list[str]:
        return [*self.fields, *(name for rule in self.match_rules for name in rule.names)]

    @property
    def ranked_by(self) -> str | None:
        return self.keep_by if self.keep in KEPT_BY_A_FIELD else None

    def problems(self) -> Iterator[tuple[str, str]]:
        yield from super().problems()
        has_function = self.pre_dedup_transform_function or self.post_dedup_transform_function
        for is_wrong, name, problem in (
            (self.fields and self.match_rules, 'matchRules', 'takes the place of "fields". Give one of the two'),
            (
                self.output == 'pairs' and not self.has_key,
                'output',
                'is "pairs", which needs "fields", "matchPreset" or "matchRules"',
            ),
            (self.match_preset and self.fields, 'matchPreset', 'takes the place of "fields". Give one of the two'),
            (
                (self.match_decisions or self.output == 'questions') and not self.rules,
                'matchDecisions' if self.match_decisions else 'output',
                'needs "matchPreset" or "matchRules" to ask about. Give one of them',
            ),
            (
                self.match_decisions and self.memory_name,
                'matchDecisions',
                'cannot be combined with "memoryName", which would still take the rows for one. Use a filter source',
            ),
            (
                self.sources_are_unique and not self.rules,
                'sourcesAreUnique',
                'needs "matchPreset" or "matchRules". Give one of them, or turn it off',
            ),
            (
                WHOLE_ROW in self.fields and len(self.fields) > 1,
                'fields',
                'has "*", the whole row, beside other fields. Give it alone',
            ),
            (self.keep in KEPT_BY_A_FIELD and not self.keep_by, 'keepBy', f'is needed to keep the {self.keep}'),
            (self.keep_by and self.keep == 'first', 'keepBy', 'needs "keep" to be "highest" or "lowest"'),
            (
                self.uses_sample and self.memory_name,
                'datasetIds',
                'is needed with "memoryName", as the sample is never remembered',
            ),
            (
                self.forget_after_days == 0,
                'forgetAfterDays',
                'is 0, which would forget everything. Leave it empty to forget nothing',
            ),
            (self.forget_after_days and not self.memory_name, 'forgetAfterDays', 'needs "memoryName"'),
            (
                self.memory_name and not all(rule.is_exact for rule in self.rules),
                'memoryName',
                'cannot be combined with "similarity", "withinMeters" or "matchPreset", as a memory holds no '
                'values. Use a filter source',
            ),
            (
                self.by_pages and has_function and (self.keep != 'first' or self.rules or self.output == 'pairs'),
                'mode',
                'calls functions page by page, but "keep", pairs and match rules must see all rows. Use '
                '"dedup-after-load"',
            ),
        ):
            if is_wrong:
                yield name, problem

    def warnings(self) -> Iterator[str]:
        yield from super().warnings()
        has_function = self.pre_dedup_transform_function or self.post_dedup_transform_function
        for is_idle, name, reason in (
            (self.keep_by and not self.ranked_by, 'keepBy', '"keep" is not "highest" or "lowest"'),
            (
                self.filter_field_names and not self.has_lists,
                'filterFieldNames',
                'there is no list of rows to leave out',
            ),
            (
                self.max_group_size != GROUP_ROWS_MAX and not self.rules,
                'maxGroupSize',
                '"matchRules" is not given',
            ),
            (self.null_as_unique and not self.fields, 'nullAsUnique', '"fields" is empty'),
            (
                self.rows_without_key in ('match', 'drop') and not self.has_key,
                'rowsWithoutKey',
                '"fields" is empty',
            ),
            (
                self.rows_without_key == 'match' and self.rules,
                'rowsWithoutKey',
                'a blank never matches in a rule',
            ),
            (self.custom_input_data and not has_function, 'customInputData', 'no function was given'),
        ):
            if is_idle:
                yield f'"{name}" was ignored, as {reason}.'
