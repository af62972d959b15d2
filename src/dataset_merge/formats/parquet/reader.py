"""A Parquet file's rows, which `extraction` unpacks into an Arrow stream in a process of its own."""

from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO

import pyarrow as pa

from dataset_merge.formats.confined import confined
from dataset_merge.formats.limits import BadFileError
from dataset_merge.formats.options import ReadOptions
from dataset_merge.formats.parquet.typed import table_of
from dataset_merge.formats.tables.table import Layout, Table
from dataset_merge.machine import MB

_MEMORY_BYTES_MIN = 384 * MB
_MEMORY_FOR_A_STORED_BYTE = 30


def unpack(source: Path, target: Path, options: ReadOptions) -> Iterator[int]:
    """Yields now and then, like the other unpackers, but cannot tell how far it has got."""
    machine = options.machine
    allowed = _MEMORY_BYTES_MIN + _MEMORY_FOR_A_STORED_BYTE * source.stat().st_size
    memory = min(allowed, machine.free_memory_bytes() or allowed)
    task = {'path': str(source), 'target': str(target), 'wanted': options.fields_used}
    result = yield from confined(f'{__package__}.extraction', task, memory, machine, meanwhile=0)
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
    options.on_schema(result['schema'])


def unpacked_tables(file: BinaryIO, _: ReadOptions) -> Iterator[Table]:
    """Like any table's reader, it gives an empty one for a file with no rows, so that its columns are known."""
    stream = pa.ipc.open_stream(file)
    layout = Layout.flat(stream.schema.names)
    is_empty = True
    for batch in stream:
        is_empty = False
        yield table_of(layout, batch)
    if is_empty:
        yield table_of(layout, pa.RecordBatch.from_pylist([], stream.schema))
