"""What the user asked to read, before any of it is looked up."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import datetime

from dataset_merge.formats.options import FileSettings
from dataset_merge.rows.codec import Row
from dataset_merge.rows.paths import top_level_names
from dataset_merge.rows.renaming import names_before
from dataset_merge.sources.references import Reference

MAIN = 'main'
FILTER = 'filter'
MASTER = 'master'
DECISIONS = 'decisions'
COMPARED = 'compared'
SAMPLE_KEY = 'postId'

_PROJECT_FROM_ROW_BYTES = 200  # below this, whole rows cost no more than their keys
_POSTS = [
    ('p-101', 'harbour-bakery', 'Rye loaves are back on Fridays.', 42),
    ('p-102', 'city-cycles', 'Free brake checks all week.', 17),
    ('p-103', 'corner-books', 'The poetry shelf has moved upstairs.', 8),
    ('p-104', 'harbour-bakery', 'Closed on Monday while the oven is mended.', 23),
]


def additional_group(number: int) -> str:
    return f'additional-{number}'


@dataclass(frozen=True)
class History:
    owner: str
    """The Actor or Task as the user wrote it, less any query."""
    newer_than: datetime | None = None
    older_than: datetime | None = None


@dataclass(frozen=True)
class Record:
    store: Reference
    key: str


@dataclass(frozen=True)
class File:
    location: str


@dataclass(frozen=True)
class Inline:
    label: str
    rows: list[Row]


Copied = Record | File | Inline
"""Sources that can change, so the run reads them from a copy on disk and keeps their hash."""
WantedSource = Reference | History | Copied


@dataclass(frozen=True)
class SourceRequest:
    groups: dict[str, list[WantedSource]]
    """Only MAIN is sliced."""
    offset: int = 0
    limit: int | None = None
    slice_combined: bool = False
    preview_rows: int | None = None
    new_names: dict[str, str] = field(default_factory=dict)
    """The input `renameColumns`."""
    fields_to_load: list[str] = field(default_factory=list)
    columns_used: Sequence[str] | None = None
    """If given, nothing but the name of any other column of the main sources matters."""
    list_columns: Sequence[str] | None = None
    """The columns by which the lists of rows to leave out are matched, or None if any may count."""
    columns_read_first: Sequence[str] | None = None
    """What the run's first pass over the main sources will ask for, or None for whole rows."""
    projected_groups: tuple[str, ...] = (MAIN,)
    tag_rows: bool = False
    own_output: Reference | None = None
    """The output dataset, if the input names one."""
    appends_to_output: bool = True
    may_create_output: bool = False
    replaced_list: str | None = None
    """The name of the master list that the run replaces. Only that may be filled from the ID of its earlier version."""
    quarantine: Reference | None = None
    mirror: Reference | None = None
    parallel_loads: int = 10
    file_settings: FileSettings = field(default_factory=FileSettings)
    is_summarised: bool = False
    """Whether a step calculates over the rows, so that a row of totals among them would be counted twice."""
    goes_to_a_function: bool = False
    """Whether a function gets the rows before any step looks for a column in them."""
    skip_unreadable: bool = False
    """A missing or forbidden main source goes in the plan's `unreadable`, by number and not name, and is no error."""
    hides_names: bool = False
    """Whether messages and reports call a source by its number, as their readers must not learn its name."""

    def fields_loaded(self, group: str) -> list[str]:
        return self.fields_to_load if group in self.projected_groups else []

    def fields_to_ask_for(self, group: str, row_bytes: int, columns: Sequence[str]) -> list[str]:
        """The stored fields to download in order to have these columns. With none, whole rows come."""
        names = self.fields_loaded(group) or (columns if row_bytes >= _PROJECT_FROM_ROW_BYTES else ())
        return self.stored_fields(names)

    def stored_fields(self, columns: Sequence[str]) -> list[str]:
        """The top-level fields from which these columns come, under their names in a source."""
        return top_level_names(names_before(self.new_names, columns))

    @property
    def is_sliced(self) -> bool:
        return bool(self.offset or self.limit is not None or self.preview_rows)

    @property
    def reshapes_rows(self) -> bool:
        return bool(self.new_names or self.fields_to_load or self.tag_rows)


def sample_rows() -> list[Row]:
    return [
        {
            SAMPLE_KEY: post_id,
            'url': f'https://social.example/{account}/{post_id}',
            'account': account,
            'text': text,
            'likes': likes + 5 * day,
            'scrapedAt': f'2026-03-0{day + 1}T08:00:00Z',
        }
        for day in range(2)
        for post_id, account, text, likes in _POSTS
    ]
