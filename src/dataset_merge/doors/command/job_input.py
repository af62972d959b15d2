"""Turns the command's options into the Actor's input."""

import codecs
from argparse import Namespace
from pathlib import Path
from typing import Any

from dataset_merge.doors.local.locations import with_sources
from dataset_merge.recipe.problems import invalid
from dataset_merge.rows import codec

_FLAGS = {
    'fields': '--fields',
    'keep': '--keep',
    'keepBy': '--keep-by',
    'normalize': '--normalize',
    'ignoreFields': '--ignore-fields',
    'memoryName': '--memory',
    'phoneRegion': '--phone-region',
    'where': '--where',
    'sortBy': '--sort-by',
    'topRows': '--top',
    'fileEncoding': '--encoding',
    'fileSheets': '--sheet',
    'fileOptions': '--file-options',
    'dryRun': '--dry-run',
}
_OTHER_FLAGS = {'filterFiles': '--exclude', 'datasetIdsOfFilterItems': '--exclude', 'outputWrite': '--upsert'}


def job_input(options: Namespace, scratch: Path) -> dict[str, Any]:
    given = _read_input_file(options.input) if options.input else {}
    chosen = {name: getattr(options, flag[2:].replace('-', '_')) for name, flag in _FLAGS.items()}
    chosen |= {'output': options.duplicates and 'duplicate-items', 'job': options.inspect and 'inspect'}
    if options.upsert:
        if not options.output:
            raise invalid(['--upsert needs -o, the file to keep up to date'])
        chosen |= {'outputWrite': 'upsert', 'upsertFile': [str(options.output)]}
    given = with_sources(given, options.sources, options.exclude, scratch)
    return given | {name: value for name, value in chosen.items() if value or type(value) is int}


def with_flags(message: str) -> str:
    """Adds a note that gives the command's flag for each Actor input that the message names."""
    flags = [f'"{name}" is {flag}' for name, flag in (_FLAGS | _OTHER_FLAGS).items() if f'"{name}"' in message]
    return f'{message} (Here {", ".join(flags)}.)' if flags else message


def _read_input_file(path: Path) -> dict[str, Any]:
    try:
        given = codec.loads(path.read_bytes().removeprefix(codecs.BOM_UTF8))
    except OSError as error:
        raise invalid([f'"{path}" cannot be read: {error.strerror}']) from None
    except ValueError as error:
        raise invalid([f'"{path}" is not valid JSON: {error}. To read rows from it, leave --input out']) from None
    if not isinstance(given, dict):
        raise invalid([f'"{path}" should hold a JSON object. To read rows from it, give it without --input'])
    return given
