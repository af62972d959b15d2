"""Data frames, through Arrow's stream interface. They pass through Parquet, so they are read as such a file is."""

from pathlib import Path
from typing import Any

import pyarrow as pa
from pyarrow import parquet

from dataset_merge.recipe.problems import invalid

_UNNAMED_INDEX = '__index_level_'  # pandas adds such a column for the row numbers of a filtered frame


def save_frame(frame: Any, path: Path) -> None:
    try:
        batches = pa.RecordBatchReader.from_stream(frame)
        kept = [at for at, name in enumerate(batches.schema.names) if not name.startswith(_UNNAMED_INDEX)]
        schema = pa.schema([_for_parquet(batches.schema.field(at)) for at in kept])
        with parquet.ParquetWriter(path, schema, compression='none', use_dictionary=False) as writer:
            for batch in batches:
                writer.write_batch(batch.select(kept).cast(schema))
    except (pa.ArrowException, ValueError) as error:
        raise invalid([f'"{path.stem}" is no table that Arrow can hold: {error}. Give its rows as dicts']) from None


def _for_parquet(field: Any) -> Any:
    """Arrow cannot write the categories of Polars as they come."""
    kind = field.type
    if pa.types.is_dictionary(kind) and kind.value_type == pa.string_view():
        return field.with_type(pa.dictionary(kind.index_type, pa.string(), kind.ordered))
    return field


def stream_of(path: Path, requested_schema: object) -> object:
    with path.open('rb') as file:
        table = parquet.ParquetFile(file, arrow_extensions_enabled=True).read()
    return table.__arrow_c_stream__(requested_schema)
