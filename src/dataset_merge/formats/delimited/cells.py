"""The cells of a text table: parsing them with Arrow, and the apostrophe that stops one from running as a formula."""

import re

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


def guarded(cells: Cells) -> Cells:
    return cells.edited(_MAY_START_A_FORMULA, lambda text: f"'{text}" if _LOOKS_LIKE_A_FORMULA.match(text) else text)


def unguarded(cells: Cells) -> Cells:
    return cells.edited(_MAY_START_A_GUARD, without_a_guard)


def without_a_guard(text: str) -> str:
    if wrapped := _TEXT_AS_A_FORMULA.fullmatch(text):
        return wrapped[1].replace('""', '"')
    return text[1:] if text.startswith("'") and _LOOKS_LIKE_A_FORMULA.match(text, 1) else text
