"""Picks a file's writer by its name."""

from typing import BinaryIO

from dataset_merge.formats.json.writer import JsonArrayWriter, JsonLinesWriter
from dataset_merge.formats.options import RowWriter, WriteOptions

JSON_SUFFIXES = ('.jsonl', '.ndjson', '.json')
SUFFIXES = (*JSON_SUFFIXES, '.csv', '.tsv', '.xlsx', '.parquet')


def writer_for(suffix: str, file: BinaryIO, options: WriteOptions) -> RowWriter:
    """The writer for this suffix. The writers that need Arrow are imported on demand, as it is slow to import."""
    if suffix in JSON_SUFFIXES:
        return (JsonArrayWriter if suffix == '.json' else JsonLinesWriter)(file, options)
    if suffix == '.parquet':
        from dataset_merge.formats.parquet.writer import ParquetWriter  # noqa: PLC0415

        return ParquetWriter(file, options)
    if suffix == '.xlsx':
        from dataset_merge.formats.workbook.writer import WorkbookWriter  # noqa: PLC0415

        return WorkbookWriter(file, options)
    from dataset_merge.formats.delimited.writer import DelimitedWriter  # noqa: PLC0415

    return DelimitedWriter(file, options, options.separator or (',' if suffix == '.csv' else '\t'))
