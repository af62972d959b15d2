"""A workbook's sheets as tables."""

import marshal
import shutil
from collections.abc import Generator, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import chain
from pathlib import Path
from typing import Any, BinaryIO

from dataset_merge.formats.confined import confined
from dataset_merge.formats.limits import BadFileError
from dataset_merge.formats.options import EVERY_SHEET, NO_HEADER, ReadOptions, as_input
from dataset_merge.formats.tables.cells import Cells
from dataset_merge.formats.tables.first_lines import HeaderPlace, Line, first_lines, header_place
from dataset_merge.formats.tables.layout import header_of, tables
from dataset_merge.formats.workbook.checks import cells_max, unpacked_size
from dataset_merge.machine import MB
from dataset_merge.rows.forms import Form, Lines
from dataset_merge.wording import listed

_MEMORY_BYTES_MIN = 96 * MB
_MEMORY_FOR_A_STORED_BYTE = 10
_MEMORY_FOR_A_CELL = 32  # Calamine takes this for every cell of a sheet's rectangle, filled or not
_PROBLEMS = {
    'password': 'it has a password. Save it with none',
    'damaged': 'it is a damaged workbook, or a file of another kind. Unpack it, or save it again as XLSX or CSV',
}
_WORDS_IN_A_NAME_MAX = 2


@dataclass(frozen=True)
class Sheet:
    name: str
    path: Path
    sample: list[Line]
    header_line: int | None
    is_visible: bool
    uncalculated: list[tuple[int, int]]
    """The row's number and the column's index of each column's first formula that has no result, and so looks empty."""

    @cached_property
    def header_place(self) -> HeaderPlace:
        return header_place(self.sample) if self.header_line is None else HeaderPlace(0)

    @cached_property
    def columns(self) -> set[str]:
        if self.header_line == NO_HEADER:
            return {'column1'}
        at = self.header_place.at
        possible_headers = self.sample[: at + 1] if self.header_place.may_lose_rows else [self.sample[at]]
        return {name.casefold().replace('/', '.') for line in possible_headers for name in line.names if name}

    @property
    def has_rows(self) -> bool:
        if not self.sample:
            return False
        place = self.header_place
        may_hold_more = self.header_line == NO_HEADER or place.is_like_a_row or place.may_lose_rows
        return may_hold_more or place.at + 1 < len(self.sample)

    def may_be_in(self, fields: Sequence[str], row: int, column: int) -> bool:
        """False only for a cell that plainly lies under the name of another field."""
        if not self.has_rows or self.header_line == NO_HEADER:
            return True
        header = self.sample[self.header_place.at]
        name = ''.join(header.names[column : column + 1]).casefold().partition('/')[0]
        return row <= header.number or any(field.casefold().startswith(name) for field in fields)

    @property
    def may_be_notes(self) -> bool:
        first_text = ''.join(self.sample[0].names)
        return all(line.filled == 1 for line in self.sample) and len(first_text.split()) > _WORDS_IN_A_NAME_MAX


def workbook_tables(file: BinaryIO, options: ReadOptions) -> Iterator[Form]:
    path = Path(file.name)
    folder = options.machine.new_file()
    folder.mkdir()
    try:
        extracted = yield from _extracted(path, folder, options)
        options.sheets_seen.update(extracted['names'])
        sheets = []
        for about in extracted['sheets']:
            file = folder / about.pop('file')
            first = next(_saved(file))
            sample = first_lines(Line(*row) for row in first)
            sheets.append(Sheet(path=file, sample=sample, header_line=options.stated.header_line, **about))
        for sheet in chosen_sheets(sheets, options):
            where = f'in the sheet "{sheet.name}", ' if len(extracted['names']) > 1 else ''
            options.sheets_read[sheet.name] = 0
            for table in _tables(sheet, where, options):
                options.sheets_read[sheet.name] += len(table)
                yield table
    finally:
        shutil.rmtree(folder, ignore_errors=True)


def _tables(sheet: Sheet, where: str, options: ReadOptions) -> Iterator[Form]:
    in_the_sheet = replace(options, warn=lambda note: options.warn(where + note))
    try:
        header, line = header_of(sheet.sample, sheet.header_place, 'row', in_the_sheet)
        saved = _saved(sheet.path)
        first_rows = [cells for number, cells in next(saved) if not line or number > line.number]
        first = list(zip(*first_rows, strict=True))
        blocks = (dict(enumerate(map(Cells.of, columns))) for columns in chain([first], saved) if columns)
        yield from tables(header, blocks, in_the_sheet)
    except BadFileError as error:
        raise BadFileError(f'{where}{error}', **error.options) from None


def _saved(path: Path) -> Iterator[Any]:
    with path.open('rb') as file:
        while size := file.read(8):
            yield marshal.loads(file.read(int.from_bytes(size)))  # noqa: S302 - our own program wrote it


def _extracted(path: Path, folder: Path, options: ReadOptions) -> Generator[Form, None, dict[str, Any]]:
    """Runs `extraction` and returns its reply. Meanwhile it yields empty blocks, so the run can attend to events."""
    machine = options.machine
    stated = options.stated
    unpacked = unpacked_size(path)
    cells = cells_max(unpacked)
    allowed = _MEMORY_BYTES_MIN + _MEMORY_FOR_A_CELL * cells + _MEMORY_FOR_A_STORED_BYTE * unpacked
    named = [name.casefold() for name in stated.sheets or ()]
    task = {
        'path': str(path),
        'folder': str(folder),
        'named': [] if EVERY_SHEET in named else named,
        'first_row': stated.header_line or 1,
        'footer_rows': stated.footer_lines or 0,
        'cells_max': cells,
    }
    memory = min(allowed, machine.free_memory_bytes() or allowed)
    result = yield from confined(f'{__package__}.extraction', task, memory, machine, meanwhile=Lines([]))
    if result.get('problem') == 'cells' or result.get('bytes', 0) > _MEMORY_FOR_A_CELL * cells:
        sheet = f'the sheet "{result["printed"][-1]}"' if result['printed'] else 'a sheet'
        raise BadFileError(
            f'{sheet} spans more than {cells:,} cells, which is the limit for a workbook of this size. Delete any '
            'stray cell far from its table, which Ctrl+End finds, or save the sheet as CSV'
        )
    if result.get('problem') == 'memory':
        raise machine.out_of('memory', ', or save the workbook as CSV')
    if 'problem' in result:
        raise BadFileError(_PROBLEMS[result['problem']])
    return result


def chosen_sheets(sheets: list[Sheet], options: ReadOptions) -> list[Sheet]:
    named = {name.casefold() for name in options.stated.sheets or ()}
    wanted = [sheet for sheet in sheets if sheet.name.casefold() in named]
    if wanted and EVERY_SHEET not in named:
        return _with_a_header(wanted, options)
    with_rows = [sheet for sheet in sheets if sheet.has_rows]
    data = [sheet for sheet in with_rows if sheet.is_visible] or with_rows
    if not data:
        return _with_a_header(sheets, options)[:1]
    if options.is_a_list or EVERY_SHEET in named:
        chosen = [sheet for sheet in with_rows if sheet in data or sheet in wanted]
        _refuse_uncalculated([sheet for sheet in sheets if sheet.is_visible or sheet in chosen], options)
    else:
        _refuse_to_choose(data)
        chosen = data[:1]
        passed_over = [sheet for sheet in sheets[: sheets.index(data[0])] if sheet.is_visible]
        _refuse_uncalculated([*passed_over, *chosen], options)
    if others := [sheet.name for sheet in with_rows if sheet not in chosen]:
        options.warn(
            f'the sheet {listed([sheet.name for sheet in chosen])} was read, and not {listed(others)}. To read others, '
            f'name them, as in {as_input(options.file_name, sheets=[*(sheet.name for sheet in chosen), others[0]])}'
        )
    return chosen


def _with_a_header(sheets: list[Sheet], options: ReadOptions) -> list[Sheet]:
    """If "headerLine" is past the end of them all, gives the first, whose reading then says so."""
    _refuse_uncalculated(sheets, options)
    filled = [sheet for sheet in sheets if sheet.sample]
    return sheets[:1] if options.stated.header_line and not filled else filled


def _refuse_uncalculated(sheets: list[Sheet], options: ReadOptions) -> None:
    for sheet in sheets:
        for row, column in sheet.uncalculated:
            if options.key_fields is None or sheet.may_be_in(options.key_fields, row, column):
                raise BadFileError(
                    f'the sheet "{sheet.name}" holds formulas with no saved results, first in row {row}, column '
                    f'{column + 1}. Open it in a spreadsheet and save it, or have its program write values'
                )


def _refuse_to_choose(data: list[Sheet]) -> None:
    """Refuses if the first sheet of data is not plainly the one with the rows."""
    first, *others = data
    fix = f'Name the sheets to read, or "{EVERY_SHEET}" for all, in "fileSheets" or for this file alone'
    if alike := [sheet.name for sheet in others if sheet.columns & first.columns]:
        names = [first.name, *alike]
        raise BadFileError(f'the sheets {listed(names)} have a column in common. {fix}', sheets=names)
    if others and first.may_be_notes:
        raise BadFileError(f'its first sheet, "{first.name}", could be notes or rows. {fix}', sheets=[others[0].name])
