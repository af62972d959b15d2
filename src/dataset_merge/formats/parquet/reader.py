"""A Parquet file's rows, which `extraction` unpacks in a process of its own."""

import os
from collections.abc import Iterator
from contextlib import suppress
from typing import Any, BinaryIO

import pyarrow as pa

from dataset_merge.formats.confined import confined, outcome
from dataset_merge.formats.limits import BadFileError
from dataset_merge.formats.options import ReadOptions
from dataset_merge.formats.parquet.typed import table_of
from dataset_merge.formats.tables.table import Layout, Table
from dataset_merge.machine import MB

_MEMORY_BYTES_MIN = 384 * MB
_MEMORY_FOR_A_STORED_BYTE = 30


def parquet_blocks(file: BinaryIO, options: ReadOptions) -> Iterator[Table]:
    machine = options.machine
    allowed = _MEMORY_BYTES_MIN + _MEMORY_FOR_A_STORED_BYTE * os.fstat(file.fileno()).st_size
    memory = min(allowed, machine.free_memory_bytes() or allowed)
    log = machine.new_file()
    with confined(
        f'{__package__}.extraction', {'path': file.name, 'wanted': options.fields_used}, memory, log
    ) as process:
        with suppress(pa.ArrowInvalid, OSError):  # the stream was cut short, and the outcome says why
            yield from _tables(pa.ipc.open_stream(process.stdout))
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


def _tables(stream: Any) -> Iterator[Table]:
    """Like any table's reader, it gives an empty one for a file with no rows, so that its columns are known."""
    layout = Layout.flat(stream.schema.names)
    is_empty = True
    for batch in stream:
        is_empty = False
        yield table_of(layout, batch)
    if is_empty:
        yield table_of(layout, pa.RecordBatch.from_pylist([], stream.schema))
