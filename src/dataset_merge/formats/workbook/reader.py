"""A workbook's sheets as tables."""

import marshal
import shutil
import subprocess
from collections.abc import Generator, Iterator
from dataclasses import replace
from itertools import chain
from pathlib import Path
from typing import Any, BinaryIO

from dataset_merge.formats.confined import confined, outcome
from dataset_merge.formats.limits import BadFileError
from dataset_merge.formats.options import EVERY_SHEET, ReadOptions
from dataset_merge.formats.tables.cells import Cells
from dataset_merge.formats.tables.first_lines import Line, first_lines
from dataset_merge.formats.tables.layout import header_of, tables
from dataset_merge.formats.workbook.sheets import Sheet, chosen_sheets
from dataset_merge.formats.workbook.size import cells_max, unpacked_size
from dataset_merge.machine import MB, is_disk_full
from dataset_merge.rows.forms import Form, Lines

_MEMORY_BYTES_MIN = 96 * MB
_MEMORY_FOR_A_STORED_BYTE = 10
_MEMORY_FOR_A_CELL = 32  # Calamine takes this for every cell of a sheet's rectangle, filled or not
_SECS_BETWEEN_LOOKS = 0.1
_PROBLEMS = {
    'password': 'it has a password. Save it with none',
    'damaged': 'it is a damaged workbook, or a file of another kind. Unpack it, or save it again as XLSX or CSV',
}


def workbook_tables(file: BinaryIO, options: ReadOptions) -> Iterator[Form]:
    path = Path(file.name)
    folder = options.machine.new_file()
    folder.mkdir()
    try:
        extracted = yield from _extracted(path, folder, options)
        options.sheets_seen.update(extracted['names'])
        sheets = []
        for about in extracted['sheets']:
            first = next(_saved(file := folder / about.pop('file')))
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
        blocks = (list(map(Cells.of, columns)) for columns in chain([first], saved) if columns)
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
    with confined(f'{__package__}.extraction', task, memory, folder / 'log') as process:
        while True:
            try:
                begun = process.communicate(timeout=_SECS_BETWEEN_LOOKS)[0].decode().splitlines()
                break
            except subprocess.TimeoutExpired:
                yield Lines([])
        result = outcome(process, folder / 'log')
    if result.get('problem') == 'cells' or result.get('bytes', 0) > _MEMORY_FOR_A_CELL * cells:
        sheet = f'the sheet "{begun[-1]}"' if begun else 'a sheet'
        raise BadFileError(
            f'{sheet} spans more than {cells:,} cells, which is the limit for a workbook of this size. Delete any '
            'stray cell far from its table, which Ctrl+End finds, or save the sheet as CSV'
        )
    if result.get('problem') == 'memory':
        raise machine.out_of('memory', ', or save the workbook as CSV')
    if is_disk_full(OSError(result.get('errno'), '')):
        raise machine.out_of('disk')
    if 'problem' in result:
        raise BadFileError(_PROBLEMS[result['problem']])
    return result
