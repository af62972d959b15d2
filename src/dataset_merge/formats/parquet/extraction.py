"""A program that prints a Parquet file's rows, as the JSON Lines that hold the same values."""

import base64
import sys
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

import msgspec
import pyarrow as pa
from pyarrow import compute, parquet

from dataset_merge.formats.confined import serve
from dataset_merge.formats.limits import (
    ARCHIVE_ANY_RATIO_UP_TO_BYTES,
    BLOCK_BYTES,
    FILE_ROW_BYTES_MAX,
    BadFileError,
    too_long,
)
from dataset_merge.machine import MB
from dataset_merge.rows import codec

_encode = msgspec.json.Encoder(decimal_format='number').encode
_ROWS_AT_ONCE_MAX = 2000
_SMALLER_BATCH = 50
_BUFFER_BYTES = 2**16
_BATCH_BYTES_MAX = 16 * MB
_ANY_RATIO_UP_TO_VALUES = 5_000_000
_VALUES_FOR_A_BYTE = 1000
_PACKING_RATIO_MAX = 10_000  # far above gzip's, as JSON repeats each name, and spells out each null


def print_rows(path: str) -> dict[str, Any]:
    try:
        schema = _print_within_limits(Path(path))
    except BadFileError as error:
        message = str(error)
    except MemoryError:
        return {'problem': 'memory'}
    except pa.ArrowNotImplementedError:
        message = 'it uses a feature of Parquet that cannot be read here. Save it as JSON Lines'
    except (OverflowError, TypeError, KeyError):
        message = 'it holds a date or a map key that JSON has no form for, or a key twice. Save that column as text'
    except (pa.ArrowException, OSError, ValueError):
        message = 'it is a damaged or encrypted Parquet file, or is cut short. Export it again'
    else:
        return {'schema': base64.b64encode(schema.remove_metadata().serialize()).decode()}
    return {'problem': 'refused', 'message': message}


def _print_within_limits(path: Path) -> Any:
    """Gives the file's schema."""
    stored_bytes = path.stat().st_size
    bytes_max = max(ARCHIVE_ANY_RATIO_UP_TO_BYTES, _PACKING_RATIO_MAX * stored_bytes)
    count = 0
    size = 0
    with path.open('rb') as file, open(sys.stdout.fileno(), 'wb', closefd=False) as output:
        source = parquet.ParquetFile(
            file,
            buffer_size=_BUFFER_BYTES,
            pre_buffer=False,
            arrow_extensions_enabled=True,
            coerce_int96_timestamp_unit='us',  # in nanoseconds, Spark's 9999-12-31 overflows
        )
        names = source.schema_arrow.names
        if len(set(names)) < len(names):
            raise BadFileError('several of its columns have one name. Rename them')
        _check_the_number_of_values(source.metadata, stored_bytes)
        for rows in _blocks(source):
            lengths = list(map(len, rows))
            if (longest := max(lengths, default=0)) > FILE_ROW_BYTES_MAX:
                raise too_long(f'row {count + lengths.index(longest) + 1}')
            count += len(rows)
            size += sum(lengths)
            if size > bytes_max:
                raise BadFileError(
                    f'it unpacks to more than the limit of {ARCHIVE_ANY_RATIO_UP_TO_BYTES // MB} MB and '
                    f'{_PACKING_RATIO_MAX:,} times its own size. Save it as JSON Lines'
                )
            output.write(b'\n'.join([*rows, b'']))
    return source.schema_arrow


def _check_the_number_of_values(metadata: Any, stored_bytes: int) -> None:
    values = 0
    for group in map(metadata.row_group, range(metadata.num_row_groups)):
        values += max(group.num_rows, sum(group.column(at).num_values for at in range(group.num_columns)))
    if values > max(_ANY_RATIO_UP_TO_VALUES, _VALUES_FOR_A_BYTE * stored_bytes):
        raise BadFileError(
            f'it unpacks to {values:,} values, and the limit is {_ANY_RATIO_UP_TO_VALUES:,} or '
            f'{_VALUES_FOR_A_BYTE:,} for each of its bytes. Save it as JSON Lines'
        )


def _blocks(source: Any) -> Iterator[list[bytes]]:
    # A repeated value is stored once, so the stated size of a row can be far too low.
    first_row_bytes = next(source.iter_batches(1, use_threads=False), pa.table({})).nbytes + 1
    for group in range(source.num_row_groups):
        about = source.metadata.row_group(group)
        row_bytes = max(first_row_bytes, about.total_byte_size // max(1, about.num_rows))
        yield from _blocks_of_a_group(source, group, min(BLOCK_BYTES // row_bytes, _ROWS_AT_ONCE_MAX) or 1)


def _blocks_of_a_group(source: Any, group: int, at_once: int) -> Iterator[list[bytes]]:
    """If later rows are so large that a batch does not fit, reads the group again in smaller ones."""
    names = source.schema_arrow.names
    done = 0
    while True:
        try:
            to_skip = done
            for batch in source.iter_batches(at_once, [group], use_threads=False):
                if len(batch) > 1 and batch.nbytes > _BATCH_BYTES_MAX:
                    raise MemoryError  # noqa: TRY301 - it was read, but its JSON would take several times as much
                if to_skip < len(batch):
                    rows = zip(*map(_values, batch.slice(to_skip).columns), strict=True)
                    lines = [_encode(dict(zip(names, row, strict=True))) for row in rows]
                    done += len(lines)
                    yield lines
                to_skip = max(0, to_skip - len(batch))
        except MemoryError:
            if at_once == 1:
                raise
            at_once = at_once // _SMALLER_BATCH or 1
        else:
            return


def column_as_json(column: Any) -> bytes:
    return _encode(_values(column))


def _values(column: Any) -> list[Any]:
    if isinstance(column.type, pa.JsonType):
        return [text and msgspec.Raw(codec.dumps(codec.loads(text.encode()))) for text in column.to_pylist()]
    # Arrow spells dates and decimals far more quickly than it makes Python's objects of them.
    if pa.types.is_date32(column.type):
        compute.min_max(column).as_py()  # raises for a year that has no ISO form
        return column.cast(pa.string()).to_pylist()  # type: ignore[no-any-return]
    if pa.types.is_decimal(column.type):
        return [text and msgspec.Raw(text) for text in column.cast(pa.string()).to_pylist()]
    as_text = _retyped(column.type, lambda kind: pa.string() if kind == pa.float32() else kind)
    if as_text != column.type:  # so that 0.1 does not become 0.10000000149
        column = column.cast(as_text).cast(
            _retyped(column.type, lambda kind: pa.float64() if kind == pa.float32() else kind)
        )
    if (coarser := _retyped(column.type, _in_microseconds)) != column.type:
        with suppress(pa.ArrowInvalid):
            column = column.cast(coarser)
        column = column.cast(
            _retyped(column.type, lambda kind: kind if _in_microseconds(kind) == kind else pa.string())
        )
    return column.to_pylist(maps_as_pydicts='strict' if 'map<' in str(column.type) else None)  # type: ignore[no-any-return]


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


if __name__ == '__main__':
    serve(print_rows)
