"""Which of a table's first lines is its header. Where the lines leave that in doubt, the input has to say."""

import re
from collections.abc import Iterator
from datetime import datetime
from enum import Enum, auto
from typing import Any, NamedTuple

from dataset_merge.formats.limits import BLOCK_BYTES
from dataset_merge.rows.meanings import currency_of, likely_meaning_of
from dataset_merge.rows.values import NUMBERS

SAMPLE_LINES = 30
_VALUE_LENGTH_MAX = 2000
_COLUMNS_COMPARED = 200
_ADDRESS = re.compile(r'https?://\S+|[^\s@]+@[^\s@]+\.\w+')
_YEAR = re.compile(r'(?:19|20)\d\d')
_LONG_NUMBER = re.compile(r'\+?\d[\d ]{4,}')


class Line(NamedTuple):
    number: int
    cells: list[Any]
    """The line's cells, with '' for a blank one."""
    follows_a_gap: bool = False
    end: int = 0
    """In a text file, the offset of the next line."""

    @property
    def filled(self) -> int:
        return len(self.cells) - self.cells.count('')

    @property
    def reach(self) -> int:
        """The number of the last filled cell."""
        return max(number for number, cell in enumerate(self.cells, 1) if cell != '')

    @property
    def names(self) -> list[str]:
        return [str(cell).strip() for cell in self.cells]


class HeaderPlace(NamedTuple):
    at: int
    """The header's index among the first lines, or in doubt, the index of the likeliest line."""
    is_like_a_row: bool = False
    may_lose_rows: bool = False
    """Whether the lines above it could be a header and rows as well as notes."""


class _Kind(Enum):
    ADDRESS = auto()
    DATE = auto()
    AMOUNT = auto()
    LONG_NUMBER = auto()
    YEAR = auto()
    COUNT = auto()


_NO_NAMES = {_Kind.ADDRESS, _Kind.DATE, _Kind.AMOUNT, _Kind.LONG_NUMBER}
"""Years and small numbers are not among these, as they often name the columns of a table of numbers."""


def first_lines(lines: Iterator[Line]) -> list[Line]:
    """A sample of the first lines that are not blank."""
    sample: list[Line] = []
    follows_a_gap = False
    for line in lines:
        if line.filled:
            sample.append(line._replace(follows_a_gap=follows_a_gap))
        follows_a_gap = not line.filled
        if len(sample) == SAMPLE_LINES or (len(sample) > 2 and line.end - sample[0].end > BLOCK_BYTES):
            break
    return sample


def header_place(sample: list[Line], *, may_be_one_column: bool = False) -> HeaderPlace:
    """The header is the first line, unless a wider table starts further down and the lines above it are notes."""
    starts = [at for at in range(1, len(sample)) if _starts_a_wider_table(sample, at)]
    if marked := [at for at in starts if _is_marked_as_a_header(sample, at)]:
        return HeaderPlace(marked[-1], may_lose_rows=not _are_notes(sample[: marked[-1]], sample[marked[-1]]))
    if starts and not may_be_one_column:
        at = starts[0]
        if at + 1 < len(sample) and _are_notes(sample[:at], sample[at]):
            return HeaderPlace(at, may_lose_rows=at > 1)  # several could be a name and rows with one filled cell
    return HeaderPlace(0, is_like_a_row=_is_like_a_row(sample, 0, _NO_NAMES))


def _starts_a_wider_table(sample: list[Line], at: int) -> bool:
    width_above = max(line.filled for line in sample[:at])
    if sample[at].filled <= width_above:
        return False
    are_wider = [line.filled > width_above for line in sample[at:]]
    return 2 * sum(are_wider) > len(are_wider) and not _is_like_a_row(sample, at, set(_Kind))


def _is_marked_as_a_header(sample: list[Line], at: int) -> bool:
    """Whether a blank line sets the line apart, or it has a word over a column of numbers, dates or addresses."""
    if sample[at].follows_a_gap and not all(line.follows_a_gap for line in sample[at + 1 :] or sample[:1]):
        return True
    return any(below and None not in below and not _kind(name) for name, below in _columns(sample, at))


def _are_notes(lines: list[Line], header: Line) -> bool:
    """Whether none of the lines can be the header, or a row, of the table that starts below them."""
    wide = [line for line in lines if line.filled > 1]
    if not wide:
        return all(line.reach < header.reach for line in lines)  # ",name" is a header whose first column has no name
    # In a text file, a comma in a title makes two cells. Rows may not be longer than their header, so it is none.
    return len(wide) == 1 and len(wide[0].cells) < header.filled and header.follows_a_gap


def _is_like_a_row(sample: list[Line], at: int, kinds: set[_Kind]) -> bool:
    if not any(_kind(cell) in kinds for cell in sample[at].cells[:_COLUMNS_COMPARED]):
        return False
    is_last = at + 1 == len(sample)
    return is_last or any(_kind(name) in kinds & below for name, below in _columns(sample, at))


def _columns(sample: list[Line], at: int) -> Iterator[tuple[Any, set[_Kind | None]]]:
    """Each filled cell of a line, with the kinds of the filled cells below it."""
    for column, name in enumerate(sample[at].cells[:_COLUMNS_COMPARED]):
        if name != '':
            below = (line.cells[column] for line in sample[at + 1 :] if column < len(line.cells))
            yield name, {_kind(cell) for cell in below if cell != ''}


def _kind(cell: Any) -> _Kind | None:
    """The kind of value in a cell, or None for other text."""
    text = str(cell)
    if len(text) > _VALUE_LENGTH_MAX:
        return None
    if _ADDRESS.fullmatch(text):
        return _Kind.ADDRESS
    if not any(map(str.isdigit, text)):
        return None
    if _LONG_NUMBER.fullmatch(text):
        return _Kind.LONG_NUMBER
    if text.lstrip('+-').isdigit():
        return _Kind.YEAR if _YEAR.fullmatch(text) else _Kind.COUNT
    meaning = likely_meaning_of(text)
    if type(meaning) in NUMBERS:
        return _Kind.AMOUNT if currency_of(text) or '.' in text or ',' in text else _Kind.COUNT
    return _Kind.DATE if type(meaning) is datetime else None
