"""The one table of file formats. It names readers and writers without importing them, as some are slow to import."""

from pkgutil import resolve_name
from typing import Any, NamedTuple


class Format(NamedTuple):
    suffixes: tuple[str, ...]
    reader: str
    """A function that takes the file and the `ReadOptions`, and gives blocks of rows."""
    writers: dict[str, str]
    """A `RowWriter` for each suffix that can be written."""
    options: tuple[str, ...] = ()
    """The fields of `FileOptions` that the reader heeds."""
    unpacker: str | None = None
    """A function that first rewrites the file into what the reader takes."""
    is_table: bool = False
    fills_every_column: bool = False
    """Whether each row has every column, so that an empty cell may stand for a field that it lacks."""


JSON = Format(
    suffixes=('.json', '.jsonl', '.ndjson'),
    reader='json.reader:json_forms',
    writers={
        '.jsonl': 'json.writer:JsonLinesWriter',
        '.ndjson': 'json.writer:JsonLinesWriter',
        '.json': 'json.writer:JsonArrayWriter',
    },
    options=('rows_at',),
)
DELIMITED = Format(
    suffixes=('.csv', '.tsv'),
    reader='delimited.reader:delimited_tables',
    writers={'.csv': 'delimited.writer:csv_writer', '.tsv': 'delimited.writer:tsv_writer'},
    options=('encoding', 'separator', 'header_line', 'footer_lines', 'short_rows'),
    is_table=True,
    fills_every_column=True,
)
WORKBOOK = Format(
    suffixes=('.xlsx', '.xls', '.ods'),
    reader='workbook.reader:workbook_tables',
    writers={'.xlsx': 'workbook.writer:WorkbookWriter'},
    options=('sheets', 'header_line', 'footer_lines'),
    is_table=True,
    fills_every_column=True,
)
PARQUET = Format(
    suffixes=('.parquet',),
    unpacker='parquet.reader:unpack',
    reader='parquet.reader:unpacked_tables',
    writers={'.parquet': 'parquet.writer:ParquetWriter'},
    fills_every_column=True,
)
_FORMATS = (JSON, DELIMITED, WORKBOOK, PARQUET)

FILE_SUFFIXES = (*(suffix for kind in _FORMATS for suffix in kind.suffixes), '.gz', '.zip')
WRITTEN_AS = {suffix: kind for kind in _FORMATS for suffix in kind.writers}


def loaded(name: str) -> Any:
    """Imports a reader or a writer."""
    return resolve_name(f'{__package__}.{name}')
