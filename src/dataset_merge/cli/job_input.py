"""Turns the command's options into the Actor's input."""

import shutil
import sys
from argparse import Namespace
from pathlib import Path
from typing import Any

from dataset_merge.errors import Code, RunError
from dataset_merge.inputs.problems import invalid
from dataset_merge.rows import codec

_FILE_SUFFIXES = ('.json', '.jsonl', '.ndjson')


def job_input(options: Namespace, scratch: Path, *, has_token: bool) -> dict[str, Any]:
    given = _read_input_file(options.input) if options.input else {}
    for sources, files, datasets in (
        (options.sources, 'files', 'datasetIds'),
        (options.exclude, 'filterFiles', 'datasetIdsOfFilterItems'),
    ):
        for source in sources:
            location = _file_location(source, scratch, has_token=has_token)
            name = files if location else datasets
            given[name] = [*_listed(given.get(name)), location or source]
    chosen = {'fields': options.fields, 'output': options.duplicates and 'duplicate-items'}
    given |= {name: value for name, value in chosen.items() if value}
    if given.get('outputTo') == 'key-value-store' and not options.records:
        raise invalid(['"outputTo" is "key-value-store", so add --records to say which folder the records go to'])
    if options.output and given.get('outputDatasetId'):
        raise invalid(['The rows go to "outputDatasetId", so leave -o out, or remove that input'])
    _refuse_to_overwrite_a_source(options, given)
    return given


def _read_input_file(path: Path) -> dict[str, Any]:
    try:
        given = codec.loads(path.read_bytes())
    except OSError as error:
        raise invalid([f'"{path}" cannot be read: {error.strerror}']) from None
    except ValueError as error:
        raise invalid([f'"{path}" is not valid JSON: {error}']) from None
    if not isinstance(given, dict):
        raise invalid([f'"{path}" should hold a JSON object. To read rows from it, give it without --input'])
    return given


def _file_location(source: str, scratch: Path, *, has_token: bool) -> str | None:
    """None for what must be a dataset."""
    path = Path(source)
    if source == '-' or path.is_fifo() or path.is_char_device():
        copy = scratch / f'standard-input-{len(list(scratch.iterdir()))}'  # a job may read its rows more than once
        with sys.stdin.buffer if source == '-' else path.open('rb') as stream, copy.open('wb') as file:
            shutil.copyfileobj(stream, file)
        return str(copy)
    if path.is_file():
        return source
    if has_token and path.suffix.lower() not in _FILE_SUFFIXES and not path.is_dir():
        return None
    fix = 'Check the path.' if path.suffix else 'Check the path, or set APIFY_TOKEN if it is a dataset.'
    raise RunError(Code.SOURCE_NOT_FOUND, f'There is no file "{source.partition("?")[0]}". {fix}')


def _refuse_to_overwrite_a_source(options: Namespace, given: dict[str, Any]) -> None:
    if options.output and options.output.exists() and not options.in_place:
        for source in [*_listed(given.get('files')), *_listed(given.get('filterFiles')), options.input]:
            if isinstance(source, str | Path) and Path(source).is_file() and options.output.samefile(source):
                raise invalid([f'The output would replace the source "{source}". Choose another, or add --in-place'])


def _listed(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [value] if value else []
