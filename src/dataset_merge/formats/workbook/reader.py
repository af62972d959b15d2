"""A workbook's sheets as tables."""

import marshal
import shutil
import subprocess
import sys
import zipfile
from collections.abc import Generator, Iterator
from contextlib import suppress
from dataclasses import replace
from itertools import chain
from pathlib import Path
from typing import Any

from dataset_merge.formats.limits import PACKING_RATIO_MAX, UNPACKED_BYTES_MAX, BadFileError
from dataset_merge.formats.options import ReadOptions
from dataset_merge.formats.tables.cells import Cells
from dataset_merge.formats.tables.header import Line, first_lines
from dataset_merge.formats.tables.layout import named_header, tables
from dataset_merge.formats.workbook.sheets import Sheet, chosen_sheets
from dataset_merge.machine import MB, Machine, is_disk_full
from dataset_merge.rows import codec
from dataset_merge.rows.forms import Form, Lines

_ANY_RATIO_UP_TO_BYTES = 16 * MB
_MEMORY_BYTES_MAX = 8192 * MB
_SECS_BETWEEN_LOOKS = 0.1
_PROBLEMS = {
    'password': 'it has a password. Save it with none',
    'cells': 'a sheet spans more than the limit of 100 million cells. Delete any stray cell far from its table',
    'damaged': 'it is a damaged workbook, or a file of another kind. Unpack it, or save it again as XLSX or CSV',
}


def workbook_tables(path: Path, options: ReadOptions) -> Iterator[Form]:
    _check_size(path)
    folder = options.machine.new_file()
    folder.mkdir()
    try:
        sheets = []
        for about in (yield from _extracted(path, folder, options.machine)):
            first = next(_saved(file := folder / about.pop('file')))
            sheets.append(Sheet(path=file, sample=first_lines(Line(*row) for row in first), **about))
        chosen = chosen_sheets(sheets, options)
        for sheet in chosen:
            where = f'in the sheet "{sheet.name}", ' * (len(chosen) > 1)
            yield from _tables(sheet, replace(options, warn=lambda note, where=where: options.warn(where + note)))  # type: ignore[misc]
    finally:
        shutil.rmtree(folder, ignore_errors=True)


def _tables(sheet: Sheet, options: ReadOptions) -> Iterator[Form]:
    line, saved = sheet.sample[sheet.header_at], _saved(sheet.path)
    header = named_header(line, sheet.header_at, 'row', options)
    first = list(zip(*(cells for number, cells in next(saved) if number > line.number), strict=True))
    blocks = (list(map(Cells.of, columns)) for columns in chain([first], saved) if columns)
    return tables(header, blocks, options)


def _saved(path: Path) -> Iterator[Any]:
    with path.open('rb') as file:
        while size := file.read(8):
            yield marshal.loads(file.read(int.from_bytes(size)))  # noqa: S302 - our own program wrote it


def _check_size(path: Path) -> None:
    """Refuses a workbook whose stated unpacked size is too large. One that understates it hits the memory limit."""
    unpacked = 0
    with suppress(zipfile.BadZipFile, ValueError, NotImplementedError), zipfile.ZipFile(path) as archive:
        unpacked = sum(part.file_size for part in archive.infolist())
    if unpacked > min(UNPACKED_BYTES_MAX, max(_ANY_RATIO_UP_TO_BYTES, PACKING_RATIO_MAX * path.stat().st_size)):
        raise BadFileError(
            f'it unpacks to {unpacked // MB:,} MB, and the limit is {UNPACKED_BYTES_MAX // MB:,} MB or '
            f'{PACKING_RATIO_MAX} times its own size. Save the sheet as CSV'
        )


def _extracted(path: Path, folder: Path, machine: Machine) -> Generator[Form, None, list[dict[str, Any]]]:
    """Runs `extraction` and returns its sheets. Meanwhile it yields empty blocks, so the run can attend to events."""
    memory = machine.free_memory_bytes() or _MEMORY_BYTES_MAX
    command = [sys.executable, '-P', '-m', f'{__package__}.extraction', str(path), str(folder), str(memory)]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:  # noqa: S603
        try:
            while True:
                try:
                    reply, complaint = process.communicate(timeout=_SECS_BETWEEN_LOOKS)
                    break
                except subprocess.TimeoutExpired:
                    yield Lines([])
        finally:
            process.kill()
    outcome: dict[str, Any] = (
        codec.loads(reply) if reply else {'problem': 'memory' if b'memory' in complaint.lower() else 'damaged'}
    )
    if outcome.get('problem') == 'memory':
        raise machine.out_of('memory', ', or save the workbook as CSV')
    if is_disk_full(OSError(outcome.get('errno'), '')):
        raise machine.out_of('disk')
    if 'problem' in outcome:
        raise BadFileError(_PROBLEMS[outcome['problem']])
    return outcome['sheets']  # type: ignore[no-any-return]
