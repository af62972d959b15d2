"""A program that copies a workbook's sheets into plain files. Calamine holds a whole sheet in memory meanwhile."""

import marshal
import math
import shutil
import sys
import zipfile
from collections import deque
from collections.abc import Iterator
from contextlib import suppress
from datetime import date, time, timedelta
from itertools import dropwhile, islice
from pathlib import Path
from typing import Any

import python_calamine as calamine
from isal import isal_zlib

from dataset_merge.formats.confined import serve
from dataset_merge.formats.workbook.markup import OWN_CREATOR, Markup

_SAMPLE_ROWS = 30
_BLOCK_CELLS = 100_000
_BLOCK_ROWS_MIN = 50
_ROUNDED_FROM = 10**15  # Excel keeps 15 digits


NumberedRows = Iterator[tuple[int, list[Any]]]


class _TooManyCellsError(Exception):
    pass


def extract(path: str, folder: str, **choices: Any) -> dict[str, Any]:
    """Describes the sheets, or names the problem. It prints each sheet's name first, in case that sheet ends it."""
    vars(zipfile).update(zlib=isal_zlib, crc32=isal_zlib.crc32)  # three times as fast, and this process is ours
    try:
        return _extracted(Path(path), Path(folder), **choices)
    except calamine.PasswordError:
        return {'problem': 'password'}
    except MemoryError:
        return {'problem': 'memory'}
    except OSError as error:
        return {'problem': 'damaged', 'errno': error.errno}
    except _TooManyCellsError:
        return {'problem': 'cells'}
    except calamine.CalamineError as error:
        return {'problem': 'cells' if 'limit' in str(error) else 'damaged'}


def _extracted(
    path: Path, folder: Path, *, named: list[str], first_row: int, footer_rows: int, cells_max: int
) -> dict[str, Any]:
    markup = Markup(path)
    sheets = []
    is_own = False
    workbook = _opened(path, folder / f'workbook{markup.suffix}')
    with suppress(calamine.CalamineError):
        is_own = workbook.workbook_properties.creator == OWN_CREATOR
    needs_all = not any(name.casefold() in named for name in workbook.sheet_names)
    for number, about in enumerate(workbook.sheets_metadata):
        if about.typ == calamine.SheetTypeEnum.WorkSheet and (needs_all or about.name.casefold() in named):
            sys.stdout.buffer.write(f'{about.name}\n'.encode())
            sys.stdout.flush()
            rows = _rows(workbook, number, markup, cells_max, is_own=is_own)
            rows = dropwhile(lambda row: row[0] < first_row, rows)
            uncalculated = [cell for cell in markup.cells_with_no_result(about.name) if cell[0] >= first_row]
            last_formula, _ = max(uncalculated, default=(0, 0))  # a row of only such formulas looks empty
            if footer_rows:
                rows = _without_a_footer(rows, footer_rows, last_formula)
            last_row = max(_save_sheet(rows, folder / str(number), keeps_spaces=is_own), last_formula - footer_rows)
            first_in_column = {column: row for row, column in reversed(uncalculated) if row <= last_row}
            sheets.append(
                {
                    'name': about.name,
                    'file': str(number),
                    'is_visible': about.visible == calamine.SheetVisibleEnum.Visible,
                    'uncalculated': sorted((row, column) for column, row in first_in_column.items()),
                }
            )
    return {'sheets': sheets, 'names': workbook.sheet_names}


def _save_sheet(rows: NumberedRows, path: Path, *, keeps_spaces: bool) -> int:
    """Saves the first rows with their numbers, and then blocks of columns. Gives the last row's number."""
    first = []
    filled = 0
    row_number = 0
    for row_number, row in rows:
        first.append((row_number, _values(row, keeps_spaces=keeps_spaces)))
        filled += any(cell != '' for cell in first[-1][1])
        if filled == _SAMPLE_ROWS:
            break
    with path.open('wb') as file:
        _save(first, file)
        at_once = max(_BLOCK_ROWS_MIN, _BLOCK_CELLS // len(first[0][1])) if first else 0
        while block := list(islice(rows, at_once)):
            row_number = block[-1][0]
            columns = zip(*(row for _, row in block), strict=True)
            _save([_values(column, keeps_spaces=keeps_spaces) for column in columns], file)
    return row_number


def _without_a_footer(rows: NumberedRows, footer_rows: int, last_formula: int) -> NumberedRows:
    """Leaves out the last so many rows. Blank rows after the last filled one, or the last formula, are not counted."""
    held: deque[tuple[int, list[Any]]] = deque()
    for number, row in rows:
        held.append((number, row))
        if any(str(cell).strip() for cell in row):
            while held and held[0][0] <= max(number, last_formula) - footer_rows:
                yield held.popleft()


def _opened(path: Path, copy: Path) -> calamine.CalamineWorkbook:
    """Opens a copy with the right suffix, as Calamine says what is wrong with a file only if it has one."""
    shutil.copyfile(path, copy)
    try:
        return calamine.load_workbook(copy)
    except calamine.ZipError:  # Calamine is stricter about zip records than spreadsheets are, so zip it again
        with zipfile.ZipFile(path) as old, zipfile.ZipFile(copy, 'w') as new:
            for name in old.namelist():
                new.writestr(name, old.read(name))
        return calamine.load_workbook(copy)


def _save(value: Any, file: Any) -> None:
    body = marshal.dumps(value, 2)  # later marshal versions look for shared objects, taking twice as long
    file.write(len(body).to_bytes(8) + body)


def _rows(
    workbook: calamine.CalamineWorkbook, number: int, markup: Markup, cells_max: int, *, is_own: bool
) -> NumberedRows:
    """Yields each row's number and its cells from column A on. A run of empty rows gives only its first."""
    name = workbook.sheet_names[number]
    has_merged_cells = markup.may_have_merged_cells(name)
    sheet = workbook.get_sheet_by_index(number, load_merged_cells=has_merged_cells)
    if not sheet.start:
        return
    if (sheet.start[1] + sheet.width) * sheet.height > cells_max:
        raise _TooManyCellsError
    merged = sheet.merged_cell_ranges if has_merged_cells else markup.merged_cells_of_ods(name)
    starting: dict[int, list[tuple[int, int]]] = {}
    for (top, column), (bottom, _) in merged:
        starting.setdefault(top, []).append((column, bottom))
    margin = [''] * sheet.start[1]
    as_text = markup.numbers_that_are_text(name, is_own=is_own)
    empty = [''] * sheet.width
    carried: list[tuple[int, int, Any]] = []
    was_empty = True
    rows: Iterator[Any] = sheet.iter_rows(preserve_errors=True)
    for at, cells in enumerate(rows):
        follows_an_empty_row = was_empty
        was_empty = cells == empty
        if follows_an_empty_row and was_empty:
            continue
        row: list[Any] = margin + cells if margin else cells
        for column, form in as_text.get(at, ()):
            if column < len(row) and type(row[column]) is float and abs(row[column]) < _ROUNDED_FROM:
                shown = format(row[column], form)
                row[column] = shown if float(shown) == row[column] else row[column]
        if (carried or at in starting) and not was_empty:  # a row of only merged cells is no row of its own
            carried = [each for each in carried if each[1] >= at]
            for column, _, value in carried:
                row[column] = value
            carried += [(column, bottom, row[column]) for column, bottom in starting.get(at, ()) if column < len(row)]
        yield at + 1, row


def _values(cells: Any, *, keeps_spaces: bool) -> list[Any]:
    """The cells as JSON values. Text is trimmed, except in our own workbooks, where the spaces are data."""
    kinds = set(map(type, cells))
    if kinds == {str}:
        return list(cells if keeps_spaces else map(str.strip, cells))
    if (
        kinds == {float}
        and all(map(float.is_integer, cells))
        and -_ROUNDED_FROM < min(cells) <= max(cells) < _ROUNDED_FROM
    ):
        return list(map(int, cells))
    as_text = str if keeps_spaces else str.strip
    return [as_text(cell) if type(cell) is str else _value(cell) for cell in cells]


def _value(cell: Any) -> Any:
    if type(cell) is float:
        if cell.is_integer() and abs(cell) < _ROUNDED_FROM:
            return int(cell)
        return cell if math.isfinite(cell) else str(cell)
    if isinstance(cell, date | time):
        return cell.isoformat().removesuffix('T00:00:00')
    if isinstance(cell, timedelta):
        minutes, secs = divmod(round(abs(cell.total_seconds())), 60)
        return f'{"-" if cell.days < 0 else ""}{minutes // 60}:{minutes % 60:02}:{secs:02}'
    return cell.value if isinstance(cell, calamine.CellError) else cell


if __name__ == '__main__':
    serve(extract)
