"""A Parquet file's rows, as the JSON that holds the same values."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import Any, BinaryIO

import msgspec
import pyarrow as pa
from pyarrow import parquet

from dataset_merge.formats.limits import BLOCK_BYTES, BadFileError
from dataset_merge.rows import codec
from dataset_merge.rows.forms import Lines

_encode = msgspec.json.Encoder(decimal_format='number').encode
_ROWS_AT_ONCE_MAX = 2000
_BUFFER_BYTES = 2**16


def parquet_blocks(file: BinaryIO) -> Iterator[Lines]:
    try:
        source = parquet.ParquetFile(file, buffer_size=_BUFFER_BYTES, pre_buffer=False, arrow_extensions_enabled=True)
        names = source.schema_arrow.names
        if len(set(names)) < len(names):
            raise BadFileError('several of its columns have one name. Rename them')  # noqa: TRY301
        row_bytes = 1
        for group in range(source.num_row_groups):
            about = source.metadata.row_group(group)
            if not group:  # a repeated value is stored once, so the stated size can be far too low
                row_bytes = next(source.iter_batches(1, use_threads=False), pa.table({})).nbytes + 1
            at_once = BLOCK_BYTES // max(row_bytes, about.total_byte_size // max(1, about.num_rows))
            for batch in source.iter_batches(max(1, min(at_once, _ROWS_AT_ONCE_MAX)), [group], use_threads=False):
                rows = zip(*map(_values, batch.columns), strict=True)
                yield Lines([_encode(dict(zip(names, row, strict=True))) for row in rows])
    except BadFileError:
        raise
    except pa.ArrowNotImplementedError:
        raise BadFileError('it uses a feature of Parquet that cannot be read here. Save it as JSON Lines') from None
    except (OverflowError, TypeError):
        raise BadFileError('it holds a date or a map key that JSON has no form for. Save that column as text') from None
    except (pa.ArrowException, OSError, ValueError):
        raise BadFileError('it is a damaged or encrypted Parquet file, or is cut short. Export it again') from None


def _values(column: Any) -> list[Any]:
    if isinstance(column.type, pa.JsonType):
        return [text and msgspec.Raw(codec.dumps(codec.loads(text.encode()))) for text in column.to_pylist()]
    as_text = _retyped(column.type, lambda it: pa.string() if it == pa.float32() else it)
    if as_text != column.type:  # so that 0.1 does not become 0.10000000149
        column = column.cast(as_text).cast(_retyped(column.type, lambda it: pa.float64() if it == pa.float32() else it))
    if (coarser := _retyped(column.type, _in_microseconds)) != column.type:
        with suppress(pa.ArrowInvalid):
            column = column.cast(coarser)
        column = column.cast(_retyped(column.type, lambda it: it if _in_microseconds(it) == it else pa.string()))
    return column.to_pylist(maps_as_pydicts='lossy' if 'map<' in str(column.type) else None)  # type: ignore[no-any-return]


def _in_microseconds(kind: Any) -> Any:
    """The type with microseconds in place of nanoseconds, which Python's times cannot hold."""
    if getattr(kind, 'unit', None) != 'ns':
        return kind
    if pa.types.is_timestamp(kind):
        return pa.timestamp('us', kind.tz)
    return pa.time64('us') if pa.types.is_time(kind) else pa.duration('us')


def _retyped(kind: Any, change: Callable[[Any], Any]) -> Any:
    if pa.types.is_struct(kind):
        return pa.struct([field.with_type(_retyped(field.type, change)) for field in kind])
    if pa.types.is_list(kind) or pa.types.is_large_list(kind):
        as_list = pa.list_ if pa.types.is_list(kind) else pa.large_list
        return as_list(kind.value_field.with_type(_retyped(kind.value_type, change)))
    return change(kind)
