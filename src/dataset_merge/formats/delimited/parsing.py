"""Arrow's parser, for rows that are known to be well formed and UTF-8."""

import pyarrow as pa
from pyarrow import csv

from dataset_merge.formats.tables.cells import Cells

_COLUMNS_AT_ONCE = 4000  # Arrow takes some 12 KB for each column while it parses


def parsed(rows: bytes | memoryview, separator: str, width: int) -> list[Cells]:
    """Parses the rows into `width` columns of text. Raises ArrowInvalid for a row of another width."""
    names = list(map(str, range(width)))
    columns = []
    reading = csv.ReadOptions(use_threads=False, column_names=names, block_size=len(rows) + 1)
    parsing = csv.ParseOptions(delimiter=separator, newlines_in_values=True)
    for start in range(0, width, _COLUMNS_AT_ONCE):
        types = dict.fromkeys(names[start : start + _COLUMNS_AT_ONCE], pa.string())
        as_text = csv.ConvertOptions(column_types=types, include_columns=list(types), check_utf8=False)
        table = csv.read_csv(pa.py_buffer(rows or b'\n'), reading, parsing, as_text)
        columns += [column.chunk(0) if column.num_chunks == 1 else column.combine_chunks() for column in table.columns]
    return list(map(Cells, columns))
