"""Nested values as columns such as `authorMeta/id` and `tags/0`, the way Apify exports them."""

from collections.abc import Iterator, Sequence
from typing import Any

from dataset_merge.errors import Code, RunError
from dataset_merge.rows import codec
from dataset_merge.rows.paths import MISSING, nested_columns

COLUMNS_MAX = 16_384  # Excel's limit
_ROWS_AT_ONCE = 1000  # kept small, as even a sparse column has a slot for every row

FlatColumns = dict[str, Sequence[Any]]
"""Each column's values by its name, with MISSING where a row has none."""


def flat_pieces(lines: list[bytes]) -> Iterator[FlatColumns]:
    """Flattens the rows into columns, some rows at a time. An empty list or object gets no column."""
    for start in range(0, len(lines), _ROWS_AT_ONCE):
        rows = codec.parse_rows(lines[start : start + _ROWS_AT_ONCE])
        columns = FlatColumns()
        for name, values in nested_columns(rows, '/', into_lists=True):
            if any(value is not MISSING for value in values):
                columns[name] = list(map(_only_one, columns[name], values)) if name in columns else values
                check_width(len(columns))
        yield columns


def check_width(columns: int) -> None:
    if columns > COLUMNS_MAX:
        raise unfit(f'The rows need more than the limit of {COLUMNS_MAX:,} columns')


def unfit(problem: str) -> RunError:
    return RunError(Code.DATA_ERROR, f'{problem}. Write .jsonl or .json instead, or pick fields with "fieldsToLoad".')


def _only_one(value: Any, other: Any) -> Any:
    if value is not MISSING and other is not MISSING:
        raise unfit('An output row has a name with a slash and a nested value that need the same column')
    return other if value is MISSING else value
