"""Leaves out the rows of a table that are only layout, and says which those were."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dataset_merge.formats.limits import BadFileError
from dataset_merge.formats.options import ReadOptions
from dataset_merge.formats.tables.cells import Cells, Mask, bytes_of
from dataset_merge.formats.tables.header import Header, Line
from dataset_merge.formats.tables.table import Table
from dataset_merge.rows.values import NUMBERS, DecimalMark, is_spoilt_id, meaning_of

_TOTALS = re.compile(r'(grand |sub)?totals?:?|sum:?', re.IGNORECASE)
_MAY_BE_SPOILT = r'^(?:[\d.,]+[Ee]\+\d\d|\d{16}\.0)$'
_ROWS_SEARCHED_FOR_SPOILT_IDS = 1000
_ROUNDING_SHARE, _ROWS_ADDED_UP_MIN = 0.0001, 100


def named_header(line: Line, lines_above: int, unit: str, options: ReadOptions) -> Header:
    if lines_above and options.is_rewritten:
        raise BadFileError(f'--upsert would lose the title above {unit} {line.number}. Move it out of the file')
    if lines_above:
        options.warn(f'{unit} {line.number} was taken as the header, and the title above it was left out')
    return Header.of(line, unit, options)


def tables(header: Header, blocks: Iterable[list[Cells]], options: ReadOptions) -> Iterator[Table]:
    """Yields the blocks as tables, without blank rows, repeated headers or a last row of totals.

    There is always at least one table, so that a file with no rows still shows its header.
    """
    held, above, count = list[Table](), list[Table](), 0
    may_leave_out_totals = not (options.is_rewritten or options.is_a_list)
    for cells in blocks:
        repeats = _repeats_of_the_header(header, cells)
        if repeats.any():
            options.warn('a row repeats the header, and was left out')
        if not len(table := Table(header, cells, np.flatnonzero(_is_filled(cells) & ~repeats))):
            continue
        if not (count or held):
            _warn_of_spoilt_ids(table, options)
        ready, held = [*held, table], []
        if may_leave_out_totals and _TOTALS.fullmatch(_first_text_of_the_last_row(table)):
            ready[-1], held = replace(table, chosen=table.chosen[:-1]), [replace(table, chosen=table.chosen[-1:])]
        above, count = above + ready, count + sum(map(len, ready))
        while sum(map(len, above[1:])) >= _ROWS_ADDED_UP_MIN:
            del above[0]
        yield from filter(len, ready)
    if held and any(_adds_up(held[0], above, count, mark) for mark in ('.', ',')):
        if sum(map(len, above)) < count:  # the earlier rows are gone, so the sum could not be checked
            raise BadFileError('its last row seems to hold the totals. Delete that row, or move it up if it is data')
        options.warn('the last row holds the totals of the others, and was left out')
    elif held:
        options.warn('the last row is named like a row of totals, but does not add up, so it was read as data')
        yield held[0]
    elif not count:
        yield Table.of(header, [Cells.of([])] * len(header.names))


def _first_text_of_the_last_row(table: Table) -> str:
    return next(filter(None, (each.texts[table.chosen[-1]].as_py() for each in table.cells)))  # type: ignore[no-any-return]


def _adds_up(row: Table, above: list[Table], count: int, mark: DecimalMark) -> bool:
    """Whether the row has no other text and at least half of its numbers are sums, as "Total" is also a company.

    `above` has only the last of the `count` rows of a large file. It is then enough that the number exceeds their sum.
    """

    def numbers(table: Table, at: int) -> list[Any]:
        meanings = (meaning_of(text, mark) for text in table.cells[at].texts.take(table.chosen).to_pylist())
        return [meaning for meaning in meanings if type(meaning) in NUMBERS]

    def is_a_sum(total: float, at: int) -> bool:
        parts = [number for table in above for number in numbers(table, at) if number]
        excess, has_all = (total - sum(parts)) / total, sum(map(len, above)) == count
        return len(parts) > 1 and (abs(excess) <= _ROUNDING_SHARE if has_all else -_ROUNDING_SHARE <= excess < 1)

    words = sum(type(meaning_of(cells.texts[row.chosen[0]].as_py(), mark)) is str for cells in row.cells)
    verdicts = [is_a_sum(total, at) for at in range(len(row.cells)) for total in numbers(row, at) if total]
    return words == 1 and any(verdicts) and 2 * sum(verdicts) >= len(verdicts)


def _is_filled(columns: list[Cells]) -> Mask:
    is_filled = columns[0].is_filled
    for cells in columns[1:]:
        if is_filled.all():
            break
        is_filled |= cells.is_filled
    return is_filled


def _repeats_of_the_header(header: Header, columns: list[Cells]) -> Mask:
    repeats = np.full(len(columns[0].texts), len(set(header.written) - {''}) > 1)
    for name, cells in zip(header.written, columns, strict=True):
        if not repeats.any():
            break
        repeats &= pc.equal(cells.texts, pa.scalar(name, pa.string())).to_numpy(zero_copy_only=False)
    return repeats


def _warn_of_spoilt_ids(table: Table, options: ReadOptions) -> None:
    """Warns of rounded IDs. Only the first rows are searched, as a spreadsheet rounds a whole column."""
    for name, (texts, is_literal) in zip(table.header.names, table.cells, strict=True):
        first = texts.slice(0, _ROWS_SEARCHED_FOR_SPOILT_IDS)
        if is_literal is None and b'E+' not in bytes_of(first).tobytes():
            continue
        for at in np.flatnonzero(pc.match_substring_regex(first, _MAY_BE_SPOILT).to_numpy(zero_copy_only=False)):
            text = first[at].as_py()
            if is_spoilt_id(float(text) if is_literal is not None and is_literal[at] else text):
                options.warn(f'"{name}" has a long number that a spreadsheet has rounded. IDs like it are no key')
                break
