"""Rows as an XLSX workbook, in which text is always text."""

import json
from collections.abc import Sequence
from typing import Any, BinaryIO

import xlsxwriter
from xlsxwriter.exceptions import FileCreateError

from dataset_merge.errors import Code, RunError
from dataset_merge.formats.cell_values import encodable
from dataset_merge.formats.json.writer import HeldRows
from dataset_merge.formats.options import WriteOptions
from dataset_merge.formats.tables.flattening import check_width, flat_pieces, unfit
from dataset_merge.formats.tables.nesting import side_by_side
from dataset_merge.formats.tables.table import Table
from dataset_merge.formats.workbook.markup import OWN_CREATOR
from dataset_merge.rows import codec
from dataset_merge.rows.forms import Form
from dataset_merge.rows.paths import MISSING
from dataset_merge.rows.values import SPOILT_FROM

_ROWS_MAX = 2**20 - 1  # Excel's limit, less the header
_CELL_LENGTH_MAX = 32_767
_ADVISED_LENGTH = 32_000
_WIDTHS = range(10, 41)


class _Exact(float):
    """A float that is written with all its digits. XlsxWriter would round a plain one to 16."""

    def __format__(self, _: str) -> str:
        return float.__repr__(self)


class WorkbookWriter:
    def __init__(self, file: BinaryIO, options: WriteOptions) -> None:
        self._file = file
        self._options = options
        self._held = HeldRows(options)
        self._names: dict[str, None] = {}
        self._count = 0

    def write(self, rows: Form) -> None:
        for number, line in enumerate(rows.lines(), self._count + 1):
            if len(line) > _CELL_LENGTH_MAX:
                _refuse_long_text(line, number)
        self._count += len(rows)
        if self._count > _ROWS_MAX:
            raise unfit(f'A sheet holds at most {_ROWS_MAX:,} rows')
        if isinstance(rows, Table):
            self._names |= dict.fromkeys(rows.header.names[at] for at in sorted(rows.shown))
        self.add_columns(rows.lines())
        self._held.write(rows)

    def add_columns(self, examples: list[bytes]) -> None:
        for columns in flat_pieces(examples):
            self._names |= dict.fromkeys(columns)
        check_width(len(self._names))

    def finish(self) -> None:
        settings = {'constant_memory': True, 'use_zip64': True, 'tmpdir': str(self._options.machine.scratch)}
        workbook = xlsxwriter.Workbook(self._file, settings)
        places = {}
        workbook.set_properties({'author': OWN_CREATOR})
        sheet = workbook.add_worksheet(self._options.sheet_name)
        self._sheet = sheet
        sheet.freeze_panes(1, 0)
        sheet.set_row(0, None, workbook.add_format({'bold': True}))
        for at, name in enumerate(side_by_side(list(self._names))):
            places[name] = at
            sheet.set_column(at, at, min(max(len(name) + 2, _WIDTHS.start), _WIDTHS[-1]))
        self._write_row(0, range(len(places)), list(places))
        number = 0
        for rows in self._held.blocks():
            for columns in flat_pieces(rows):
                columns_at = [places[name] for name in columns]
                for values in zip(*columns.values(), strict=True):
                    number += 1
                    self._write_row(number, columns_at, values)
        try:
            workbook.close()
        except FileCreateError as error:
            raise error.args[0] from None

    def _write_row(self, row: int, columns: Sequence[int], values: Sequence[Any]) -> None:
        for column, value in zip(columns, values, strict=True):
            kind = type(value)
            if kind is bool:
                self._sheet.write_boolean(row, column, value)
            elif kind is int and abs(value) < SPOILT_FROM:
                self._sheet.write_number(row, column, value)
            elif kind is float and value - value == 0:
                self._sheet.write_number(row, column, _Exact(value))
            elif value not in ('', None, MISSING):
                self._write_text(row, column, str(value))

    def _write_text(self, row: int, column: int, text: str) -> None:
        text = encodable(text)
        if text.startswith('<r>') and text.endswith('</r>'):  # XlsxWriter would take it for its own markup
            self._sheet.write_rich_string(row, column, text[0], text[1], text[2:])
        else:
            self._sheet.write_string(row, column, text)


def _refuse_long_text(line: bytes, row_number: int) -> None:
    for name, [value] in next(flat_pieces([line])).items():
        if _length_in_a_cell(name) > _CELL_LENGTH_MAX:
            raise unfit(f'Output row {row_number:,} has a field whose name is too long for a cell')
        if type(value) is str and _length_in_a_cell(value) > _CELL_LENGTH_MAX:
            field = name if name in codec.parse_row(line) else name.replace('/', '.')
            fits = _length_in_a_cell(value[:_ADVISED_LENGTH]) <= _CELL_LENGTH_MAX
            length = _ADVISED_LENGTH if fits else _ADVISED_LENGTH // 2
            column = '"{}"'.format(field.replace('"', '""'))
            cutting = json.dumps({field: f'substr({column}, 1, {length})'}, ensure_ascii=False)
            raise RunError(
                Code.WRITE_REJECTED,
                f'A workbook\'s cell holds at most {_CELL_LENGTH_MAX:,} characters, and "{field}" has more in output '
                f'row {row_number:,}. Write .csv or .jsonl to keep it whole, or cut it with "compute": {cutting}.',
            )


def _length_in_a_cell(text: str) -> int:
    """A spreadsheet counts in UTF-16, where an emoji is two characters."""
    return len(encodable(text).encode('utf-16-le')) // 2
