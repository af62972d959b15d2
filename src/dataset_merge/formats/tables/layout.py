"""Tells a table's rows from its layout: notes, the header, blank rows, repeats of the header and a footer."""

import re
from collections.abc import Iterable, Iterator, Mapping

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from dataset_merge.formats.limits import BadFileError
from dataset_merge.formats.options import NO_HEADER, ReadOptions, as_input
from dataset_merge.formats.tables.cells import Cells, Mask, bytes_of
from dataset_merge.formats.tables.first_lines import HeaderPlace, Line
from dataset_merge.formats.tables.header import Header
from dataset_merge.formats.tables.table import Table
from dataset_merge.rows.values import is_spoilt_id

_NAMES_A_TOTAL = re.compile(r'\W*(?:(?:grand |sub-?)?totals?|sum)\b', re.IGNORECASE)
_HAS_A_WORD = re.compile(r'[^\W\d]{2}')
_MAY_BE_SPOILT = r'^(?:[\d.,]+[Ee]\+\d\d|\d{16}\.0)$'
_ROWS_SEARCHED_FOR_SPOILT_IDS = 1000
_NOTES_BELOW_A_TOTAL_MAX = 5
_WOULD_BE_LOST = 'would be lost when the file is written again. Delete that from the file, or write to another'


def header_of(sample: list[Line], place: HeaderPlace, unit: str, options: ReadOptions) -> tuple[Header, Line | None]:
    """Gives the header, and its line if it has one. A stated `headerLine` is where the sample starts.

    `unit` is the word for messages: "line" in a text file, and "row" in a workbook.
    """
    stated = options.stated.header_line
    if options.is_rewritten and options.stated.footer_lines:
        raise BadFileError(f'its footer {_WOULD_BE_LOST}')
    if options.is_rewritten and stated == NO_HEADER:
        raise BadFileError(
            f'it would gain a header when it is written again. Add a {unit} of names, or write to another'
        )
    if stated == NO_HEADER:
        return Header.of(_numbered_names(sample), options), None
    if stated and not (sample and sample[0].number == stated):
        raise BadFileError(
            f'"headerLine" is {stated}, and that {unit} is blank or in the footer. Count from 1, blank {unit}s too',
            headerLine=sample[0].number if sample else 1,
        )
    line = sample[0 if stated else place.at]
    if not stated:
        _refuse_a_doubtful_header(line, place, unit)
    has_notes = stated > 1 if stated else place.at > 0
    if has_notes and options.is_rewritten:
        raise BadFileError(f'the title above {unit} {line.number} {_WOULD_BE_LOST}')
    if has_notes and not stated:
        options.warn(
            f'{unit} {line.number} was taken as the header, and the title above it was left out. If the header is '
            f'further up, say so, as in {as_input(options.file_name, headerLine=sample[0].number)}'
        )
    return Header.of(line.names, options), line


def _refuse_a_doubtful_header(line: Line, place: HeaderPlace, unit: str) -> None:
    if place.is_like_a_row:
        raise BadFileError(
            f'{unit} {line.number} holds values like those of a row, so it may not be a header. Give "headerLine": '
            f'{line.number} if it is one, or {NO_HEADER} if the table has none',
            headerLine=NO_HEADER,
        )
    if place.may_lose_rows:
        raise BadFileError(
            f'a wider table starts at {unit} {line.number}, and what is above it could be notes or rows. Say which '
            f'{unit} is the header',
            headerLine=line.number,
        )


def _numbered_names(sample: list[Line]) -> list[str]:
    """Names for a table with no header. A column that seems empty gets none, so it shows only where it is filled."""
    filled = {at for line in sample for at, cell in enumerate(line.cells) if cell != ''}
    width = max(len(line.cells) for line in sample)
    return [f'column{at + 1}' if at in filled else '' for at in range(width)]


def tables(header: Header, blocks: Iterable[Mapping[int, Cells]], options: ReadOptions) -> Iterator[Table]:
    """Yields the blocks as tables, without blank rows or repeated headers. A block has its columns by their index.

    There is always at least one table, so that a file with no rows still shows its header.
    """
    last: tuple[Mapping[int, Cells], NDArray[np.intp]] | None = None
    for block in blocks:
        repeats = _repeats_of_the_header(header, block)
        if repeats.any():
            options.warn('a row repeats the header, and was left out')
        if len(rows := np.flatnonzero(_is_filled(block) & ~repeats)):
            if last is None:
                _warn_of_spoilt_ids(header, block.values(), options)
            last = block, rows
            yield Table(header.layout, block, rows, len(repeats))
    if last is None:
        yield Table.of(header.layout, dict.fromkeys(range(len(header.names)), Cells.of([])), 0)
    elif options.stated.footer_lines != 0 and not options.is_a_list:
        _look_for_a_total(*last, options)


def _look_for_a_total(block: Mapping[int, Cells], rows: NDArray[np.intp], options: ReadOptions) -> None:
    """Looks at the last row, and above any notes at the end, which have one filled cell."""
    for notes, row in enumerate(reversed(rows[-_NOTES_BELOW_A_TOTAL_MAX - 1 :])):
        filled = [cells for cells in block.values() if cells.texts[row].as_py()]
        if _names_a_total(filled, row):
            _point_out_the_total(options, has_notes_below=bool(notes))
            return
        if len(filled) > 1 or len(block) == 1:
            return


def _names_a_total(columns: list[Cells], row: int) -> bool:
    """Whether the row's name, which is its first cell with a word, begins with "Total" or "Sum"."""
    for cells in columns:
        text = cells.texts[row].as_py()
        if _HAS_A_WORD.search(text) and not (cells.is_literal is not None and cells.is_literal[row]):
            return bool(_NAMES_A_TOTAL.match(text))
    return False


def _point_out_the_total(options: ReadOptions, *, has_notes_below: bool) -> None:
    """Only the user knows whether it holds totals, as "Total" is also a company."""
    stated = options.stated.footer_lines
    if has_notes_below:
        problem = (
            'a row near the end is named like a row of totals. In "fileOptions", give "footerLines": 0 if it is data, '
            'or else the number of lines from it to the last filled one'
        )
        if options.is_calculated_over and stated is None:
            raise BadFileError(problem)
        options.warn(problem)
        return
    if options.is_calculated_over and stated is None:
        raise BadFileError(
            'the last row is named like a row of totals, which a calculation would count twice. Give "footerLines": 0 '
            'if it is data, or 1 to leave it out',
            footerLines=1,
        )
    options.warn(
        'the last row is named like a row of totals, and was kept. To leave it out, count it as a footer, as in '
        + as_input(options.file_name, footerLines=(stated or 0) + 1)
    )


def _is_filled(block: Mapping[int, Cells]) -> Mask:
    """Like the search for repeats, it looks at no more columns than it must, as the others may not be parsed yet."""
    is_filled = block[0].is_filled
    for at in range(1, len(block)):
        if is_filled.all():
            break
        is_filled |= block[at].is_filled
    return is_filled


def _repeats_of_the_header(header: Header, block: Mapping[int, Cells]) -> Mask:
    repeats = np.full(len(block[0]), len(set(header.written) - {''}) > 1)
    for at, name in enumerate(header.written):
        if not repeats.any():
            break
        repeats &= pc.equal(block[at].texts, pa.scalar(name, pa.string())).to_numpy(zero_copy_only=False)
    return repeats


def _warn_of_spoilt_ids(header: Header, columns: Iterable[Cells], options: ReadOptions) -> None:
    """Warns of rounded IDs. Only the first rows are searched, as a spreadsheet rounds a whole column."""
    for name, cells in zip(header.names, columns, strict=True):
        first = cells.texts.slice(0, _ROWS_SEARCHED_FOR_SPOILT_IDS)
        is_literal = cells.is_literal
        if is_literal is None and b'E+' not in bytes_of(first).tobytes():
            continue
        for at in np.flatnonzero(pc.match_substring_regex(first, _MAY_BE_SPOILT).to_numpy(zero_copy_only=False)):
            text = first[at].as_py()
            if is_spoilt_id(float(text) if is_literal is not None and is_literal[at] else text):
                options.warn(f'"{name}" has a long number that a spreadsheet has rounded. IDs like it are no key')
                break
