"""The inputs for what to read, where to write, and how to recover."""

import re
from collections.abc import Iterator
from datetime import UTC, datetime
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, PlainSerializer

from dataset_merge.formats.options import FileSettings
from dataset_merge.recipe.file_options import Encoding, OptionsByFile, file_settings
from dataset_merge.recipe.form import READ_DATASET, WRITE_DATASET, Model, Names, setting
from dataset_merge.rows.dates import in_utc, time_span, with_iso_date
from dataset_merge.sources.references import check_locations, parse_reference, parse_run_owner, without_query
from dataset_merge.sources.wanted import File, History, Inline, Record, WantedSource, sample_rows

MAY_CHANGE_ON_RESUME = {'onUnknownWrite', 'onUnknownTransform', 'unknownWriteWaitSecs', 'parallelLoads', 'verboseLog'}
PARALLEL_LOADS_MAX = 100
NO_WEBHOOK_DATASET = "is needed, as the webhook's body names no dataset. Use an event of a finished run"
_RECORD_KEY = re.compile(r"[a-zA-Z0-9!\-_.'()]{1,256}")


def _check_reference(text: str) -> str:
    parse_reference(text)
    return text


def _check_references(texts: list[str]) -> list[str]:
    return list(map(_check_reference, texts))


def _check_destination(text: str) -> str:
    if not parse_reference(text).candidates:
        raise ValueError('should be a dataset ID, or a name of up to 63 letters, digits and inner hyphens')
    return text


def _check_record(text: str) -> str:
    store, _, key = text.strip().partition('+')
    if not (parse_reference(store).candidates and _RECORD_KEY.fullmatch(key)):
        raise ValueError('should be a store and a key joined by "+", such as "my-exports+LEADS"')
    return text.strip()


def _parse_bound(text: str, now: datetime) -> datetime:
    """UTC unless it carries an offset. A date alone is the midnight at its start."""
    try:
        if (age := time_span(text)) is not None:
            return now - age
        moment = datetime.fromisoformat(with_iso_date(text.strip()))
    except (ValueError, OverflowError):
        raise ValueError(
            'should be a date such as "2026-03-01" or "2026-03-01T12:00:00Z", or an age such as "3 days"'
        ) from None
    return in_utc(moment)


def _check_run_owner(text: str) -> str:
    parse_run_owner(text)
    return without_query(text.strip())


def _check_bound(text: str) -> str:
    _parse_bound(text, datetime.now(UTC))
    return text


def _check_rows(rows: list[Any]) -> list[Any]:
    for number, row in enumerate(rows, 1):
        if not isinstance(row, dict):
            raise ValueError(f'should hold only objects, and entry {number} is not one')  # noqa: TRY004 - for pydantic
    return rows


References = Annotated[Names, AfterValidator(_check_references)]
OneReference = Annotated[str, AfterValidator(_check_reference)]
Files = Annotated[Names, AfterValidator(check_locations)]
DatasetToWrite = Annotated[str, AfterValidator(_check_destination)]
Bound = Annotated[str, AfterValidator(_check_bound)]
RunOwnerText = Annotated[str, AfterValidator(_check_run_owner), PlainSerializer(parse_run_owner)]
"""Messages show it as it was written. The journal has the ID or name in it, so any link to that may resume a run."""
InlineRows = Annotated[list[Any], AfterValidator(_check_rows)]
_DATE: dict[str, Any] = {'editor': 'datepicker', 'dateType': 'absoluteOrRelative'}
SOURCE_INPUTS = {'dataset_ids', 'dataset_id', 'actor_or_task_id', 'key_value_store_record', 'files', 'raw_data'}
SOURCE_INPUTS |= {'inline_items', 'payload', 'resource', 'event_type', 'additional_dataset_ids'}


class CommonInputs(Model):
    dataset_ids: References = setting(
        [], 'Datasets',
        'The datasets to read, in order: IDs, names, run IDs or links, such as "my-leads". Leave every source out to '
        'try the job on a small sample.',
        **READ_DATASET,
    )  # fmt: skip

    output_dataset_id: DatasetToWrite | None = setting(
        None, 'Output dataset',
        'An ID or a name to append to, such as "all-leads". A new name is created. If empty, the run\'s own dataset.',
        **WRITE_DATASET,
    )  # fmt: skip
    output_write: Literal['append', 'replace', 'upsert'] = setting(
        'append', 'What happens to the rows that are there',
        '"replace" and "upsert" keep one up-to-date list under that name, such as "all-leads", and the run\'s own '
        'dataset gets the news. The list before it stays as "all-leads-before-merge".',
        enumTitles=['Keep them, and append', 'Replace them all', 'Update those with the same key, and keep the rest'],
    )  # fmt: skip
    output_to: Literal['dataset', 'key-value-store'] = setting(
        'dataset', 'Write rows to',
        'Records are JSON arrays in the run\'s key-value store, such as "OUTPUT-0". They cost far less to write.',
        enumTitles=['A dataset', 'Key-value records'],
    )  # fmt: skip

    dataset_id: OneReference | None = setting(
        None, 'One more dataset', 'Read after the datasets above, such as "my-leads".',
        **READ_DATASET,
    )  # fmt: skip
    additional_dataset_ids: References = setting(
        [], 'Dataset to join',
        'Such as "owners". A pipeline also gets its other datasets here. With neither, they are read as sources.',
        **READ_DATASET,
    )  # fmt: skip
    actor_or_task_id: RunOwnerText | None = setting(
        None, 'Runs of an Actor or Task',
        'Reads the dataset of each of its runs, newest first, such as "username/daily-scrape". Needs full permissions.',
    )  # fmt: skip
    only_runs_newer_than: Bound | None = setting(
        None, 'Only runs started since',
        'A UTC date or time, or an age, such as "2026-03-01" or "3 days". Inclusive.', **_DATE,
    )  # fmt: skip
    only_runs_older_than: Bound | None = setting(
        None, 'Only runs started until',
        'Inclusive. A date alone, such as "2026-03-31", is the midnight at its start.', **_DATE,
    )  # fmt: skip
    key_value_store_record: Annotated[str, AfterValidator(_check_record)] | None = setting(
        None, 'Key-value record',
        'A record that holds an array of objects, as store+key, such as "my-exports+LEADS".',
    )  # fmt: skip
    files: Files = setting(
        [], 'Files',
        'JSON, JSON Lines, CSV, TSV, Parquet, Excel or ODS files to read: uploads, a shared Google Sheet, or https '
        'links such as "https://example.com/leads.csv". A column such as "author/id" becomes the nested field '
        '"author.id".',
        editor='fileupload',
    )  # fmt: skip
    file_sheets: Names = setting(
        [], 'Sheets',
        'The sheets of a workbook to read, such as "January", or "*" for all. If empty, the first that holds data.',
    )  # fmt: skip
    file_encoding: Encoding | None = setting(
        None, 'Encoding of CSV and TSV files',
        'If they are not UTF-8: such as "cp1252", which Excel for Windows often saves, or "utf-16".',
    )  # fmt: skip
    file_options: OptionsByFile = setting(
        {}, 'How to read each file',
        'By a file\'s name, or "*" for all: "encoding", "separator", "headerLine" (0 for none), "footerLines", '
        '"shortRows", "sheets" and "rowsAt", such as {"crm.csv": {"separator": ";", "headerLine": 3}}.',
    )  # fmt: skip
    raw_data: InlineRows | None = setting(
        None, 'Rows typed in', 'An array of objects, such as [{"url": "https://example.com"}].'
    )
    inline_items: InlineRows | None = setting(None, 'More rows typed in', 'Read after "rawData", such as [{"id": 1}].')

    fields_to_load: Names = setting(
        [], 'Fields to load', 'Keeps only these fields of each row, such as "url". If empty, all.'
    )
    offset: int = setting(0, 'Skip rows', 'How many rows to skip, such as 1000.', minimum=0)
    limit: int | None = setting(None, 'Read at most', 'How many rows to read, such as 500.', minimum=0)
    slicing_scope: Literal['per-dataset', 'combined'] = setting(
        'per-dataset', 'Skip and limit apply to',
        'With two datasets and a limit of 10, "per-dataset" reads 20 rows and "combined" reads 10.',
        enumTitles=['Each source', 'All sources together'],
    )  # fmt: skip
    append_dataset_ids: bool = setting(
        False, "Add each row's source", 'Adds a field such as "__datasetId__": "my-leads".'
    )

    dry_run: bool = setting(
        False, 'Dry run',
        'Reads everything and reports what would happen, such as "would write 1,200 rows". Writes and charges no row.',
    )  # fmt: skip
    preview_rows: int | None = setting(
        None, 'Preview',
        'Runs on this many rows, such as 20, and saves the result as the record PREVIEW. Writes and charges no row.',
        minimum=1, maximum=1000,
    )  # fmt: skip
    redact_values: bool = setting(
        True, 'Keep values out of reports',
        'Reports and rejection reasons name a place, such as "row 12", and not the value that is there.',
    )  # fmt: skip

    on_unknown_write: Literal['verify', 'stop'] = setting(
        'verify', 'When a write gets no answer',
        'For example after a timeout. "verify" reads the output back and sends only the rows that are absent.',
        enumTitles=['Verify, and carry on', 'Stop the run'],
    )  # fmt: skip
    on_unknown_transform: Literal['stop', 'rerun'] = setting(
        'stop', 'When a function is cut off',
        'Choose "rerun" unless your function does something that must not happen twice, such as sending mail.',
        enumTitles=['Stop the run', 'Call it again'],
    )  # fmt: skip
    unknown_write_wait_secs: float = setting(
        30, 'Wait for a late write',
        'How long an unanswered write gets to land before it is sent again, such as 30.',
        minimum=0, maximum=3600, unit='seconds',
    )  # fmt: skip

    parallel_loads: int = setting(
        10, 'Parallel reads', 'Such as 10. With 0, as many as memory allows.',
        maximum=PARALLEL_LOADS_MAX,
    )  # fmt: skip
    parallel_pushes: int | None = setting(
        None, 'Parallel writes',
        'Such as 5, which is also the default. Only 1 keeps the rows of a dataset in order.',
        minimum=1, maximum=50, prefill=5,
    )  # fmt: skip
    upload_batch_size: int | None = setting(
        None, 'Rows in a write', 'Such as 500. If empty, 1000.', minimum=10, maximum=1000, prefill=500
    )
    verbose_log: bool = setting(
        False, 'Verbose log', 'Logs each read and checkpoint, such as "Read rows 0 to 999", and no row.'
    )

    upsert_file: Files = []  # noqa: RUF012 - the command's output, whose rows it carries over
    # A webhook's body, bare or wrapped by an integration.
    payload: Any = None
    resource: Any = None
    event_type: Any = None

    @property
    def uses_sample(self) -> bool:
        given = self.model_fields_set & SOURCE_INPUTS
        return not (given if self.additional_dataset_ids else given - {'additional_dataset_ids'})

    @property
    def additional_files(self) -> list[str]:
        """The entries of `additionalDatasetIds` that are paths. No dataset's name has a dot."""
        references = {text: parse_reference(text) for text in self.additional_dataset_ids}
        return [
            text
            for text, reference in references.items()
            if '.' in text and not (reference.candidates or reference.run_id)
        ]

    @property
    def file_settings(self) -> FileSettings:
        return file_settings(self.file_options, self.file_encoding, self.file_sheets)

    @property
    def is_dry(self) -> bool:
        return self.dry_run or self.preview_rows is not None

    def as_frozen(self) -> dict[str, Any]:
        """What a resumed run must be given too. Defaults are left out, so that a later build may add inputs."""
        given = self.model_dump(by_alias=True, exclude_defaults=True)
        return {name: value for name, value in given.items() if name not in MAY_CHANGE_ON_RESUME}

    def problems(self) -> Iterator[tuple[str, str]]:
        now = datetime.now(UTC)
        has_source = self.main_sources(now, with_additional=True)
        if self.uses_sample and self.output_dataset_id:
            yield 'datasetIds', 'is needed with "outputDatasetId", as the sample is never written to your datasets'
        elif not has_source and self.model_fields_set & {'payload', 'resource', 'event_type'}:
            yield 'datasetIds', NO_WEBHOOK_DATASET
        elif not has_source:
            yield 'datasetIds', 'is empty. Add a dataset, or leave it out to run the sample'
        if self.dry_run and self.preview_rows:
            yield 'previewRows', 'cannot be combined with "dryRun". Choose one'
        newer, older = self._bounds(now)
        if newer and older and newer > older:
            yield 'onlyRunsNewerThan', 'is later than "onlyRunsOlderThan", so no run can match. Swap the two'

    def warnings(self) -> Iterator[str]:
        if (self.only_runs_newer_than or self.only_runs_older_than) and not self.actor_or_task_id:
            yield 'The dates of runs were ignored, as "actorOrTaskId" is not given.'
        if self.slicing_scope == 'combined' and not self.offset and self.limit is None:
            yield '"slicingScope" was ignored, as neither "offset" nor "limit" is given.'
        if self.limit == 0:
            yield '"limit" is 0, so no row was read. Leave it empty to read all.'

    def main_sources(self, now: datetime, *, with_additional: bool) -> list[WantedSource]:
        if self.uses_sample:
            return [Inline('sample', sample_rows())]
        named = [*self.dataset_ids, *filter(None, [self.dataset_id]), *(self.additional_dataset_ids * with_additional)]
        sources: list[WantedSource] = list(map(parse_reference, named))
        if self.actor_or_task_id:
            sources.append(History(self.actor_or_task_id, *self._bounds(now)))
        if self.key_value_store_record:
            store, _, key = self.key_value_store_record.partition('+')
            sources.append(Record(parse_reference(store), key))
        sources += map(File, self.files)
        inline = {'rawData': self.raw_data, 'inlineItems': self.inline_items}
        # The form sends an empty array for an editor that was opened and left, which is no source beside another.
        sources += [Inline(label, rows) for label, rows in inline.items() if rows]
        empty = [label for label in inline if inline[label] == [] and 'dataset_ids' not in self.model_fields_set]
        return sources or self._webhook_sources() or [Inline(label, []) for label in empty]

    def _webhook_sources(self) -> list[WantedSource]:
        for resource in (self.payload.get('resource') if isinstance(self.payload, dict) else None, self.resource):
            dataset_id = resource.get('defaultDatasetId') if isinstance(resource, dict) else None
            if dataset_id and isinstance(dataset_id, str) and '/' not in dataset_id:
                return [parse_reference(dataset_id)]
        return []

    def _bounds(self, now: datetime) -> tuple[datetime | None, datetime | None]:
        newer = self.only_runs_newer_than
        older = self.only_runs_older_than
        return _parse_bound(newer, now) if newer else None, _parse_bound(older, now) if older else None
