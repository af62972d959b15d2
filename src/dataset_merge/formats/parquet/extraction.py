"""A program that saves a Parquet file's rows as an Arrow stream, once it has checked them."""

import base64
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import pyarrow as pa
from pyarrow import parquet

from dataset_merge.formats.confined import serve
from dataset_merge.formats.limits import (
    ARCHIVE_ANY_RATIO_UP_TO_BYTES,
    FILE_ROW_BYTES_MAX,
    NESTING_MAX,
    BadFileError,
    too_deep,
    too_long,
)
from dataset_merge.formats.parquet.nested_types import retyped
from dataset_merge.formats.tables.sizes import json_bytes
from dataset_merge.machine import MB, is_disk_full
from dataset_merge.rows.codec import is_deeper_than

_TYPES_THAT_ALWAYS_FIT = ('bool', 'int', 'uint', 'float', 'double', 'decimal', 'string', 'large_string', 'null')
_ROWS_AT_ONCE_MAX = 50_000
_SMALLER_BATCH = 50
_BUFFER_BYTES = 2**16
_BATCH_BYTES = 3 * MB
_ANY_RATIO_UP_TO_VALUES = 5_000_000
_VALUES_FOR_A_BYTE = 1000
_PACKING_RATIO_MAX = 10_000  # far above gzip's, as JSON repeats each name, and spells out each null


def save_rows(path: str, target: str, wanted: list[str] | None) -> dict[str, Any]:
    """A column that is not `wanted` is not unpacked, and holds nulls."""
    try:
        schema = _save_within_limits(Path(path), Path(target), wanted)
    except BadFileError as error:
        message = str(error)
    except MemoryError:
        return {'problem': 'memory'}
    except pa.ArrowNotImplementedError:
        message = 'it uses a feature of Parquet that cannot be read here. Save it as JSON Lines'
    except (OverflowError, TypeError, KeyError):
        message = 'it holds a date or a map key that JSON has no form for, or a key twice. Save that column as text'
    except (pa.ArrowException, OSError, ValueError) as error:
        if isinstance(error, OSError) and is_disk_full(error):
            return {'errno': error.errno}
        message = 'it is a damaged or encrypted Parquet file, or is cut short. Export it again'
    else:
        return {'schema': base64.b64encode(schema.remove_metadata().serialize()).decode()}
    return {'problem': 'refused', 'message': message}


def _save_within_limits(path: Path, target: Path, wanted: list[str] | None) -> Any:
    """Gives the file's schema."""
    stored_bytes = path.stat().st_size
    bytes_max = max(ARCHIVE_ANY_RATIO_UP_TO_BYTES, _PACKING_RATIO_MAX * stored_bytes)
    count = 0
    size = 0
    with pa.OSFile(str(path)) as file, pa.OSFile(str(target), 'w') as output:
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
        stated = _changed(source.schema_arrow, _without_views)
        schema = _changed(stated, _without_codes)
        read = pa.schema([field for field in schema if _is_needed(field, wanted)] or list(schema)[:1])
        sent = pa.schema([field if field.name in read.names else pa.field(field.name, pa.null()) for field in schema])
        stream = pa.ipc.new_stream(output, sent)
        for batch, its_size in _batches(source, read):
            if its_size > FILE_ROW_BYTES_MAX:
                raise too_long(f'row {count + 1}')
            count += len(batch)
            size += its_size
            if size > bytes_max:
                raise BadFileError(
                    f'it unpacks to more than the limit of {ARCHIVE_ANY_RATIO_UP_TO_BYTES // MB} MB and '
                    f'{_PACKING_RATIO_MAX:,} times its own size. Save it as JSON Lines'
                )
            batch.validate(full=True)
            for column in batch.columns:
                _check_that_json_holds(column)
            by_name = dict(zip(read.names, batch.columns, strict=True))
            stream.write_batch(pa.record_batch([by_name.get(name, pa.nulls(len(batch))) for name in names], sent))
        stream.close()
    return stated


def _is_needed(field: Any, wanted: list[str] | None) -> bool:
    """Where a path is named, any nested column may hold the name that it misspells."""
    if wanted is None or field.name in wanted:
        return True
    may_be_nested = field.type.num_fields or isinstance(field.type, pa.BaseExtensionType)
    return bool(may_be_nested) and any('.' in name for name in wanted)


def _check_the_number_of_values(metadata: Any, stored_bytes: int) -> None:
    values = 0
    for group in map(metadata.row_group, range(metadata.num_row_groups)):
        values += max(group.num_rows, sum(group.column(at).num_values for at in range(group.num_columns)))
    if values > max(_ANY_RATIO_UP_TO_VALUES, _VALUES_FOR_A_BYTE * stored_bytes):
        raise BadFileError(
            f'it unpacks to {values:,} values, and the limit is {_ANY_RATIO_UP_TO_VALUES:,} or '
            f'{_VALUES_FOR_A_BYTE:,} for each of its bytes. Save it as JSON Lines'
        )


def _batches(source: Any, schema: Any) -> Iterator[tuple[Any, int]]:
    """Gives each batch with about the size of its JSON."""
    # A repeated value is stored once, so the stated size of a row can be far too low.
    first_row_bytes = next(_read(source, schema, None, 1), pa.table({})).nbytes + 1
    for group in range(source.num_row_groups):
        about = source.metadata.row_group(group)
        row_bytes = max(first_row_bytes, about.total_byte_size // max(1, about.num_rows))
        yield from _batches_of_a_group(source, schema, group, min(_BATCH_BYTES // row_bytes, _ROWS_AT_ONCE_MAX) or 1)


def _batches_of_a_group(source: Any, schema: Any, group: int, at_once: int) -> Iterator[tuple[Any, int]]:
    """If later rows are so large that a batch does not fit, reads the group again in smaller ones."""
    done = 0
    while True:
        try:
            to_skip = done
            for read in _read(source, schema, [group], at_once):
                if to_skip < len(read):
                    batch = read.slice(to_skip)
                    batch = batch if batch.schema == schema else _as_in(schema, batch)
                    size = json_bytes(batch.to_struct_array())
                    if len(batch) > 1 and size > FILE_ROW_BYTES_MAX:
                        raise MemoryError  # noqa: TRY301 - it was read, but a step might need all of it as JSON
                    done += len(batch)
                    yield batch, size
                to_skip = max(0, to_skip - len(read))
        except MemoryError:
            if at_once == 1:
                raise
            at_once = at_once // _SMALLER_BATCH or 1
        else:
            return


def _as_in(schema: Any, batch: Any) -> Any:
    """Arrow casts JSON to another kind of JSON only by way of its text."""
    columns = [getattr(column, 'storage', column) for column in batch.columns]
    return pa.record_batch(columns, names=schema.names).cast(schema)


def _read(source: Any, schema: Any, groups: list[int] | None, at_once: int) -> Iterator[Any]:
    """Arrow takes a name for a path too, and so may give more columns than were asked for."""
    names = schema.names if len(schema) < len(source.schema_arrow) else None
    for batch in source.iter_batches(at_once, groups, names, use_threads=False):
        yield batch.select(schema.names)


def _check_that_json_holds(column: Any) -> None:
    """Raises here, and so before any row is written, whatever making the column's JSON would raise later."""
    if _is_always_fit(column.type):
        return
    if pa.types.is_timestamp(column.type) or pa.types.is_date(column.type):
        from pyarrow import compute  # noqa: PLC0415 - slow to import

        column = pa.array(list(compute.min_max(column).values()), column.type)
        if pa.types.is_date(column.type):
            column.to_pylist()  # raises for a year that has no ISO form
    from dataset_merge.formats.parquet.typed import column_as_json  # noqa: PLC0415

    if is_deeper_than(column_as_json(column), NESTING_MAX):
        raise too_deep('a row')


def _is_always_fit(kind: Any) -> bool:
    if pa.types.is_nested(kind) and not pa.types.is_map(kind):
        fields = list(map(kind.field, range(kind.num_fields)))
        return len({field.name for field in fields}) == len(fields) and all(
            _is_always_fit(field.type) for field in fields
        )
    return str(kind).startswith(_TYPES_THAT_ALWAYS_FIT)


def _without_views(kind: Any) -> Any:
    """Arrow can do little with them."""
    if pa.types.is_dictionary(kind):
        return pa.dictionary(kind.index_type, _without_views(kind.value_type), kind.ordered)
    if isinstance(kind, pa.JsonType):
        return pa.json_(_without_views(kind.storage_type))
    return {pa.string_view(): pa.string(), pa.binary_view(): pa.binary()}.get(kind, kind)


def _without_codes(kind: Any) -> Any:
    """Each small piece of a coded column would carry all its categories."""
    return kind.value_type if pa.types.is_dictionary(kind) else kind


def _changed(schema: Any, change: Callable[[Any], Any]) -> Any:
    return pa.schema([field.with_type(retyped(field.type, change)) for field in schema])


if __name__ == '__main__':
    serve(save_rows)
