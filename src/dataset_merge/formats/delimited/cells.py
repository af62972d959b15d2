"""The cells of a text table: parsing them with Arrow, and the apostrophe that stops one from running as a formula."""

import re
from collections.abc import Collection, Iterator, Mapping
from functools import partial
from typing import Any

import pyarrow as pa
from pyarrow import csv

from dataset_merge.formats.tables.cells import Cells, any_of

_COLUMNS_AT_ONCE = 4000  # Arrow takes some 12 KB for each column while it parses
_LOOKS_LIKE_A_FORMULA = re.compile(r"(?!-\d+(?:[.,]\d+)*\Z)'*(?:[\t\r]|\s*[=+\-@])")
_TEXT_AS_A_FORMULA = re.compile(r'="((?:[^"]|"")*)"')  # exports write ="007" so that a spreadsheet keeps the zeros
_MAY_START_A_FORMULA = any_of(
    b"'=+-@\xc2\xe1\xe2\xe3" + bytes(range(33))
)  # including the first bytes of Unicode's spaces
_MAY_START_A_GUARD = any_of(b"'=")


class Block(Mapping[int, Cells]):
    """Some rows' columns, by their index. Most of a wide table is often never looked at, and so is never parsed."""

    def __init__(self, rows: bytes | memoryview, separator: str, width: int, likely: Collection[int]) -> None:
        """Parses the `likely` columns at once, and all the others when one is asked for. Raises as `parsed` does."""
        self._parse = partial(parsed, rows, separator, width)
        self._width = width
        self._parsed = self._parse(likely)
        self.asked_for: dict[int, Cells] = {}

    def __len__(self) -> int:
        return self._width

    def __iter__(self) -> Iterator[int]:
        return iter(range(self._width))

    def __getitem__(self, at: int) -> Cells:
        if at not in self.asked_for:
            if at not in self._parsed:
                self._parsed |= self._parse([other for other in self if other not in self._parsed])
            self.asked_for[at] = unguarded(self._parsed[at])
        return self.asked_for[at]

    def __reduce__(self) -> tuple[Any, ...]:
        return dict, (dict(self),)


def parsed(rows: bytes | memoryview, separator: str, width: int, wanted: Collection[int]) -> dict[int, Cells]:
    """Parses the wanted columns as text. Raises ArrowInvalid for a row that does not have `width` cells."""
    names = list(map(str, wanted))
    columns = []
    reading = csv.ReadOptions(use_threads=False, column_names=list(map(str, range(width))), block_size=len(rows) + 1)
    parsing = csv.ParseOptions(delimiter=separator, newlines_in_values=True)
    for start in range(0, len(names), _COLUMNS_AT_ONCE):
        types = dict.fromkeys(names[start : start + _COLUMNS_AT_ONCE], pa.string())
        as_text = csv.ConvertOptions(column_types=types, include_columns=list(types), check_utf8=False)
        table = csv.read_csv(pa.py_buffer(rows or b'\n'), reading, parsing, as_text)
        columns += [column.chunk(0) if column.num_chunks == 1 else column.combine_chunks() for column in table.columns]
    return dict(zip(wanted, map(Cells, columns), strict=True))


def guarded(cells: Cells) -> Cells:
    return cells.edited(_MAY_START_A_FORMULA, lambda text: f"'{text}" if _LOOKS_LIKE_A_FORMULA.match(text) else text)


def unguarded(cells: Cells) -> Cells:
    return cells.edited(_MAY_START_A_GUARD, without_a_guard)


def without_a_guard(text: str) -> str:
    if wrapped := _TEXT_AS_A_FORMULA.fullmatch(text):
        return wrapped[1].replace('""', '"')
    return text[1:] if text.startswith("'") and _LOOKS_LIKE_A_FORMULA.match(text, 1) else text
