"""The endings that mark a source as a file. This module imports nothing, so the command's help starts quickly."""

FILE_SUFFIXES = ('.json', '.jsonl', '.ndjson', '.csv', '.tsv', '.xlsx', '.xls', '.ods', '.parquet', '.gz', '.zip')
