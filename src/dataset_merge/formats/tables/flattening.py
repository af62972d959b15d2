"""Nested values as columns such as `authorMeta/id` and `tags/0`, the way Apify exports them."""

from collections.abc import Iterator, Sequence
from itertools import chain, repeat, zip_longest
from typing import Any

from dataset_merge.errors import Code, RunError
from dataset_merge.rows import codec
from dataset_merge.rows.paths import MISSING

COLUMNS_MAX = 16_384  # Excel's limit
_ROWS_AT_ONCE = 1000  # kept small, as even a sparse column has a slot for every row
_NO_CELL = {dict, list, type(MISSING)}

FlatColumns = dict[str, Sequence[Any]]
"""Each column's values by its name, with MISSING where a row has none."""


def flat_pieces(lines: list[bytes]) -> Iterator[FlatColumns]:
    """Flattens the rows into columns, some rows at a time. An empty list or object gets no column."""
    for start in range(0, len(lines), _ROWS_AT_ONCE):
        rows = codec.parse_rows(lines[start : start + _ROWS_AT_ONCE])
        columns = FlatColumns()
        waiting = [_fields('', rows)]
        while waiting:
            if (found := next(waiting[-1], None)) is None:
                waiting.pop()
                continue
            name, values = found
            kinds = set(map(type, values))
            if kinds - _NO_CELL:
                own = (
                    [MISSING if type(value) in _NO_CELL else value for value in values]
                    if kinds & {dict, list}
                    else values
                )
                columns[name] = list(map(_only_one, columns[name], own)) if name in columns else own
                check_width(len(columns))
            if list in kinds:
                waiting.append(_items(f'{name}/', _of_kind(list, values, kinds)))
            if dict in kinds:
                waiting.append(_fields(f'{name}/', _of_kind(dict, values, kinds)))
        yield columns


def check_width(columns: int) -> None:
    if columns > COLUMNS_MAX:
        raise unfit(f'The rows need more than the limit of {COLUMNS_MAX:,} columns')


def unfit(problem: str) -> RunError:
    return RunError(Code.DATA_ERROR, f'{problem}. Write .jsonl or .json instead, or pick fields with "fieldsToLoad".')


def _fields(prefix: str, objects: Sequence[Any]) -> Iterator[tuple[str, Sequence[Any]]]:
    for name in dict.fromkeys(chain.from_iterable(objects)):
        yield prefix + name, list(map(dict.get, objects, repeat(name), repeat(MISSING)))


def _items(prefix: str, lists: Sequence[Any]) -> Iterator[tuple[str, Sequence[Any]]]:
    for at, items in enumerate(zip_longest(*lists, fillvalue=MISSING)):
        yield f'{prefix}{at}', items


def _of_kind(kind: type, values: Sequence[Any], kinds: set[type]) -> Sequence[Any]:
    empty = kind()
    return values if len(kinds) == 1 else [value if type(value) is kind else empty for value in values]


def _only_one(value: Any, other: Any) -> Any:
    if value is not MISSING and other is not MISSING:
        raise unfit('An output row has a name with a slash and a nested value that need the same column')
    return other if value is MISSING else value
