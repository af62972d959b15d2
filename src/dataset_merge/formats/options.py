"""What a run tells the reader or the writer of a file."""

import json
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import BinaryIO, Protocol

from dataset_merge.formats.catalogue import WRITTEN_AS, loaded
from dataset_merge.machine import Machine
from dataset_merge.rows.forms import Form

EVERY_FILE = '*'
EVERY_SHEET = '*'
NO_HEADER = 0


@dataclass(frozen=True)
class FileOptions:
    """How to read one file. None leaves an option to the file's contents."""

    encoding: str | None = None
    separator: str | None = None
    header_line: int | None = None
    footer_lines: int | None = None
    sheets: tuple[str, ...] | None = None
    rows_at: str | None = None
    short_rows: bool | None = None

    @property
    def given(self) -> dict[str, object]:
        return {option: value for option, value in vars(self).items() if value is not None}

    def over(self, general: 'FileOptions') -> 'FileOptions':
        return FileOptions(**general.given | self.given)  # type: ignore[arg-type]


@dataclass(frozen=True)
class FileSettings:
    """What the input says about how to read its files."""

    for_every_file: FileOptions = field(default_factory=FileOptions)
    by_name: Mapping[str, FileOptions] = field(default_factory=dict)


def as_input(file_name: str, **options: object) -> str:
    """The input that gives these options to one file alone, for a message to end with."""
    return f'"fileOptions": {json.dumps({file_name: options}, ensure_ascii=False)}'


@dataclass(frozen=True)
class ReadOptions:
    machine: Machine
    warn: Callable[[str], None]
    """Takes a sentence that continues "In <file>, "."""
    file_name: str
    """The name by which `fileOptions` would mean this file alone."""
    stated: FileOptions
    named_columns: Sequence[str] = ()
    """The columns that the input names. A header's name that differs only in letter case gets the input's spelling."""
    fields_used: Sequence[str] | None = None
    """If given, a reader may put nulls in all other top-level fields."""
    sheets_seen: set[str] = field(default_factory=set)
    """The reader adds the name of every sheet of a workbook to this set."""
    sheets_read: dict[str, int] = field(default_factory=dict)
    """The reader counts here the rows of each sheet that it reads."""
    is_a_list: bool = False
    """Whether the file is a list of rows to leave out."""
    key_fields: Sequence[str] | None = None
    """For such a list, the only top-level fields by which it is matched, if those are known."""
    is_calculated_over: bool = False
    goes_to_a_function: bool = False
    is_upserted: bool = False
    """Whether the file is the list that an upsert updates."""
    is_rewritten: bool = False
    """Whether the output will replace this file, so that nothing in it may be skipped."""
    on_separator: Callable[[str, bool], None] = lambda *_: None
    """Is called with a text table's separator, and with whether a line such as "sep=;" states it."""
    on_respelt: Callable[[bytes], None] = lambda _: None
    """Is called with an example row that has the header's own spelling of the columns that were respelt."""
    on_schema: Callable[[str], None] = lambda _: None
    """Is called with a Parquet file's Arrow schema, in Base64."""


@dataclass(frozen=True)
class WriteOptions:
    machine: Machine
    show_progress: Callable[[float], None] = lambda _: None
    guards_formulas: bool = True
    sheet_name: str = 'Rows'
    separator: str | None = None
    """For CSV and TSV, if it is not the one that the file's name implies."""
    states_separator: bool = False
    states_utf8: bool = False
    """Whether TSV starts with a byte-order mark, as CSV always does."""
    source_schemas: list[str] = field(default_factory=list)
    """The schemas of the Parquet sources, which are added as those are read."""
    upserted_schemas: list[str] = field(default_factory=list)
    """The schema of the Parquet file that an upsert updates. Its types also take text that spells such a value."""


class RowWriter(Protocol):
    def write(self, rows: Form) -> None: ...

    def add_columns(self, examples: list[bytes]) -> None:
        """Adds the columns of the example rows to the file, without writing the rows themselves."""

    def finish(self) -> None: ...


def writer_for(suffix: str, file: BinaryIO, options: WriteOptions) -> RowWriter:
    return loaded(WRITTEN_AS[suffix].writers[suffix])(file, options)  # type: ignore[no-any-return]
