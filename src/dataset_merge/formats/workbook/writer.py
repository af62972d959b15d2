"""Rows as an XLSX workbook, in which text is never a formula."""

import json
from collections.abc import Callable, Iterable, Sequence
from functools import cache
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
from dataset_merge.formats.workbook.typed_text import TextsOfAColumn, date_in
from dataset_merge.rows import codec
from dataset_merge.rows.forms import Form
from dataset_merge.rows.paths import MISSING
from dataset_merge.rows.values import SPOILT_FROM

_ROWS_MAX = 2**20 - 1  # Excel's limit, less the header
_CELL_LENGTH_MAX = 32_767
_ADVISED_LENGTH = 32_000
_WIDTHS = range(10, 41)
_WITH_A_TIME = 'yyyy-mm-dd hh:mm:ss'


class _Exact(float):
    """A float that is written with all its digits. XlsxWriter would round a plain one to 16."""

    def __format__(self, _: str) -> str:
        return float.__repr__(self)


class WorkbookWriter:
    def __init__(self, file: BinaryIO, options: WriteOptions) -> None:
        self._file = file
        self._options = options
        self._held = HeldRows(options)
        self._columns = dict[str, TextsOfAColumn]()
        self._count = 0

    def write(self, rows: Form) -> None:
        for number, line in enumerate(rows.lines(), self._count + 1):
            if len(line) > _CELL_LENGTH_MAX:
                _refuse_long_text(line, number)
        self._count += len(rows)
        if self._count > _ROWS_MAX:
            raise unfit(f'A sheet holds at most {_ROWS_MAX:,} rows')
        if isinstance(rows, Table):
            self._add_names(rows.cells_by_name() or ())
        for columns in flat_pieces(rows.lines()):
            self._add_names(columns)
            for name, values in columns.items():
                self._columns[name].add(values)
        self._held.write(rows)

    def add_columns(self, examples: list[bytes]) -> None:
        for columns in flat_pieces(examples):
            self._add_names(columns)

    def _add_names(self, names: Iterable[str]) -> None:
        self._columns.update({name: TextsOfAColumn() for name in names if name not in self._columns})
        check_width(len(self._columns))

    def finish(self) -> None:
        settings = {'constant_memory': True, 'use_zip64': True, 'tmpdir': str(self._options.machine.scratch)}
        workbook = xlsxwriter.Workbook(self._file, settings)
        places = {}
        workbook.set_properties({'author': OWN_CREATOR})
        sheet = workbook.add_worksheet(self._options.sheet_name)
        self._sheet = sheet
        sheet.freeze_panes(1, 0)
        sheet.set_row(0, None, workbook.add_format({'bold': True}))
        self._shown_as = cache(lambda code: workbook.add_format({'num_format': code}))
        self._text_writers = list[Callable[[int, int, str], None]]()
        for at, name in enumerate(side_by_side(list(self._columns))):
            places[name] = at
            self._start_column(at, name)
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

    def _start_column(self, at: int, name: str) -> None:
        texts = self._columns[name]
        width = len(name) + 2
        if texts.are_numbers:
            self._text_writers.append(self._write_as_a_number)
        elif texts.are_dates:
            self._text_writers.append(self._write_as_a_date)
            width = max(width, len(_WITH_A_TIME))  # a date that does not fit shows as ####
        else:
            self._text_writers.append(self._write_text)
        self._sheet.set_column(at, at, min(max(width, _WIDTHS.start), _WIDTHS[-1]))
        if name:
            self._write_text(0, at, name)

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
                write = self._text_writers[column] if kind is str else self._write_text
                write(row, column, str(value))

    def _write_as_a_number(self, row: int, column: int, text: str) -> None:
        """The format shows the number as it was written, and lets the reader give the same text again."""
        decimals = len(text.partition('.')[2])
        self._sheet.write_number(row, column, float(text), self._shown_as(f'{0:.{decimals}f}'))

    def _write_as_a_date(self, row: int, column: int, text: str) -> None:
        self._sheet.write_datetime(row, column, date_in(text), self._shown_as(_WITH_A_TIME[: len(text)]))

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
