"""An even sample of the rows, held as columns, in bounded memory."""

import random
from collections.abc import Sequence
from itertools import compress
from typing import Any
from zlib import crc32

from dataset_merge.machine import MB
from dataset_merge.rows import codec
from dataset_merge.rows.batch import Batch
from dataset_merge.rows.paths import nested_columns
from dataset_merge.rows.values import is_blank

COLUMNS_MAX = 500
_DEPTH_MAX = 3
_ROWS_MAX = 10_000
_BYTES_MAX = 14 * MB
_CELL_BYTES = 56
_TEXT_LENGTH_MAX = 160
_LINK_LENGTH_MAX = 1000


class Nested(str):
    """Stands for a list, or for an object that lies too deep to have columns of its own."""

    __slots__ = ()


class Sample:
    def __init__(self, rows_expected: int = 0) -> None:
        self.columns: dict[str, list[Any]] = {}
        """None is a blank. A long value is cut short, with a checksum of the rest."""
        self.rows = self.rows_seen = 0
        self.lacks_columns = False
        self._share = min(1, _ROWS_MAX / max(1, rows_expected))
        self._bytes = 0
        self._draw = random.Random(0).random  # noqa: S311 - every nth row would miss the copies in a second source

    @property
    def is_whole(self) -> bool:
        return self.rows == self.rows_seen

    def add(self, batch: Batch) -> None:
        self.rows_seen += len(batch)
        if self._share < 1:
            batch = batch.take([at for at in range(len(batch)) if self._draw() < self._share])
        for name, values in _as_columns(codec.parse_rows(batch.lines())):
            if name not in self.columns and len(self.columns) == COLUMNS_MAX:
                self.lacks_columns = True
                break
            column = self.columns.setdefault(name, [None] * self.rows)
            if len(column) == self.rows:  # a top-level "a.b" and a nested one share a name, and the first wins
                short = list(map(_shortened, values))
                column += short
                self._bytes += _CELL_BYTES * len(short) + sum(len(value) for value in short if type(value) is str)
        self.rows += len(batch)
        for column in self.columns.values():
            column.extend([None] * (self.rows - len(column)))
        while self._bytes > _BYTES_MAX or self.rows > 2 * _ROWS_MAX:
            self._halve()

    def _halve(self) -> None:
        stays = [self._draw() < 1 / 2 for _ in range(self.rows)]
        self.columns = {name: list(compress(column, stays)) for name, column in self.columns.items()}
        self.rows = sum(stays)
        self._share /= 2
        self._bytes //= 2


def _as_columns(rows: list[codec.Row]) -> list[tuple[str, Sequence[Any]]]:
    """A column of objects is left out for their parts, unless it has other values too."""
    columns = list(nested_columns(rows, '.', into_lists=False, depth_max=_DEPTH_MAX))
    parents = {name.rpartition('.')[0] for name, _ in columns}
    return [(name, values) for name, values in columns if name not in parents or not all(map(is_blank, values))]


def _shortened(value: Any) -> Any:
    kind = type(value)
    if kind is int or kind is float or kind is bool:
        return value
    if is_blank(value):
        return None
    if kind is not str:
        return Nested(f'{kind.__name__} {crc32(codec.dumps(value))}')
    if len(value) <= (_LINK_LENGTH_MAX if value.startswith('http') else _TEXT_LENGTH_MAX):
        return value
    return f'{value[:_TEXT_LENGTH_MAX]}{crc32(value.encode(errors="replace"))}'
