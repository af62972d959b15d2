"""A Parquet file's rows, which `extraction` unpacks in a process of its own."""

import os
from collections.abc import Iterator
from typing import Any, BinaryIO

from dataset_merge.formats.confined import confined, outcome
from dataset_merge.formats.limits import BadFileError
from dataset_merge.formats.lines import line_blocks
from dataset_merge.formats.options import ReadOptions
from dataset_merge.machine import MB
from dataset_merge.rows.forms import Lines

_MEMORY_BYTES_MIN = 384 * MB
_MEMORY_FOR_A_STORED_BYTE = 30


def parquet_blocks(file: BinaryIO, options: ReadOptions) -> Iterator[Lines]:
    machine = options.machine
    allowed = _MEMORY_BYTES_MIN + _MEMORY_FOR_A_STORED_BYTE * os.fstat(file.fileno()).st_size
    memory = min(allowed, machine.free_memory_bytes() or allowed)
    log = machine.new_file()
    with confined(f'{__package__}.extraction', {'path': file.name}, memory, log) as process:
        rows: Any = process.stdout
        yield from map(Lines, line_blocks(rows))
        result = outcome(process, log)
    if 'schema' in result:
        options.on_schema(result['schema'])
    match result.get('problem'):
        case 'memory' if memory < allowed:
            raise machine.out_of('memory', ', or save the file as JSON Lines')
        case 'memory':
            raise BadFileError(
                f'unpacking one of its rows takes more than the limit of {allowed // MB:,} MB of memory. Leave out '
                'its longest values and lists, or save it as JSON Lines'
            )
        case 'damaged':
            raise BadFileError('it is damaged, or one of its rows is too large to unpack. Save it as JSON Lines')
        case 'refused':
            raise BadFileError(result['message'])
