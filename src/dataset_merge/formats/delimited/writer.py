"""Rows as plain TSV, or as CSV in the form of Apify's exports: a byte-order mark, CRLF, every cell in quotes."""

import codecs
import shutil
from collections.abc import Iterator, Sequence
from itertools import groupby
from typing import BinaryIO, NamedTuple

import pyarrow.compute as pc

from dataset_merge.formats.delimited.cells import guarded, parsed
from dataset_merge.formats.options import WriteOptions
from dataset_merge.formats.tables.cells import Cells, Texts, bytes_of, either, joined
from dataset_merge.formats.tables.flattening import check_width, flat_pieces
from dataset_merge.formats.tables.nesting import side_by_side
from dataset_merge.formats.tables.table import Table
from dataset_merge.rows.forms import Form

_CELLS_AT_ONCE = 2**22
_QUOTE, _TAB = b'"\t'
_NEEDS_QUOTES = r'[\t\r\n"]|^[\s\v\pZ\x1c-\x1f\x85\x{feff}]|[\s\v\pZ\x1c-\x1f\x85]$'


class _Stretch(NamedTuple):
    names: list[str]
    start: int
    size: int


class DelimitedWriter:
    """Writes each batch under the columns known so far. If more turn up, it writes the file again at the end."""

    def __init__(self, file: BinaryIO, options: WriteOptions, separator: str) -> None:
        self._file = file
        self._options = options
        self._separator = separator
        self._is_csv = separator != '\t'
        self._names: list[str] = []
        self._stretches: list[_Stretch] = []
        self._is_final = True
        self._has_quoted_tabs = False

    def write(self, rows: Form) -> None:
        if isinstance(rows, Table) and (lines := rows.each_row(self._noted_lines)) is not None:
            self._add(lines)
        else:
            self._write_flattened(rows)

    def _write_flattened(self, rows: Form) -> None:
        for columns in filter(None, flat_pieces(rows.lines())):
            self._add(self._noted_lines({name: Cells.of(values) for name, values in columns.items()}))

    def _noted_lines(self, columns: dict[str, Cells]) -> Texts:
        self._note(list(columns))
        return self._lines(columns)

    def add_columns(self, examples: list[bytes]) -> None:
        self._note([name for columns in flat_pieces(examples) for name in columns])

    def finish(self) -> None:
        if self._is_final and not self._has_quoted_tabs:
            return
        file = self._file
        path = self._options.machine.new_file('.csv')
        with path.open('w+b') as again:
            stretches = self._stretches
            self._stretches = []
            self._file = again
            self._write_header()
            for number, (names, start, size) in enumerate(stretches):
                file.seek(start)
                if names == self._names:
                    again.write(file.read(size))
                else:
                    for columns in self._read_back(file.read(size), names):
                        self._add(self._lines(columns, is_guarded=True))
                self._options.show_progress(number / len(stretches))
            again.seek(0)
            file.seek(0)
            shutil.copyfileobj(again, file, 2**20)
            file.truncate()
        path.unlink()

    def _note(self, names: list[str]) -> None:
        if set(self._names).issuperset(names):
            return
        self._is_final = not self._names
        self._names = side_by_side([*self._names, *names])
        check_width(len(self._names))
        if self._is_final:
            self._write_header()

    def _write_header(self) -> None:
        """Writes the header. In TSV it is quoted if a cell holds a tab, which tells a reader to trust all quotes."""
        names = Cells.of(self._names)
        texts = (guarded(names) if self._options.guards_formulas else names).texts
        cells = _quoted(texts) if self._is_csv or self._has_quoted_tabs else self._as_in_tsv(texts)
        if self._is_csv or self._options.states_utf8:
            self._file.write(codecs.BOM_UTF8)
        line_end = '\r\n' if self._is_csv else '\n'
        if self._options.states_separator:
            self._file.write(f'sep={self._separator}{line_end}'.encode())
        self._file.write((self._separator.join(cells.to_pylist()) + line_end).encode())

    def _add(self, lines: Texts) -> None:
        self._stretches.append(_Stretch(self._names, self._file.tell(), self._file.write(bytes_of(lines).data)))

    def _lines(self, columns: dict[str, Cells], *, is_guarded: bool = False) -> Texts:
        if self._options.guards_formulas and not is_guarded:
            columns = {name: guarded(cells) for name, cells in columns.items()}
        as_written = _with_quotes_doubled if self._is_csv else self._as_in_tsv
        start, between, end = ('"', f'"{self._separator}"', '"\r\n') if self._is_csv else ('', '\t', '\n')
        cells: list[Texts | str] = []
        for are_there, run in groupby(self._names, columns.__contains__):
            names = list(run)
            cells += [as_written(columns[name].texts) for name in names] if are_there else [between * (len(names) - 1)]
        if isinstance(cells[0], str) or isinstance(cells[-1], str):
            return joined([start, joined(cells, between), end])
        cells[0] = joined([start, cells[0]])  # so that the whole line is copied only once
        cells[-1] = joined([cells[-1], end])
        return joined(cells, between)

    def _as_in_tsv(self, texts: Texts) -> Texts:
        needs_quotes = pc.match_substring_regex(texts, _NEEDS_QUOTES)
        if not needs_quotes.true_count:
            return texts
        self._has_quoted_tabs |= bool((bytes_of(texts) == _TAB).any())
        return either(needs_quotes, _quoted(texts), texts)

    def _read_back(self, rows: bytes, names: Sequence[str]) -> Iterator[dict[str, Cells]]:
        columns = list(parsed(rows, self._separator, len(names), range(len(names))).values())
        at_once = max(1, _CELLS_AT_ONCE // len(self._names))
        for start in range(0, len(columns[0].texts), at_once):
            yield {name: Cells(cells.texts.slice(start, at_once)) for name, cells in zip(names, columns, strict=True)}


def csv_writer(file: BinaryIO, options: WriteOptions) -> DelimitedWriter:
    return DelimitedWriter(file, options, options.separator or ',')


def tsv_writer(file: BinaryIO, options: WriteOptions) -> DelimitedWriter:
    return DelimitedWriter(file, options, options.separator or '\t')


def _with_quotes_doubled(texts: Texts) -> Texts:
    return pc.replace_substring(texts, '"', '""') if (bytes_of(texts) == _QUOTE).any() else texts


def _quoted(texts: Texts) -> Texts:
    return joined(['"', _with_quotes_doubled(texts), '"'])
