"""Reads rows one at a time. That is slow, but it can mend an odd row, or say just what is wrong with it."""

import codecs
import io
import re
from collections.abc import Iterator
from importlib.util import find_spec, module_from_spec
from itertools import islice
from typing import Any, BinaryIO, NamedTuple

from dataset_merge.formats.limits import FILE_ROW_BYTES_MAX, BadFileError, needs_an_encoding, too_long
from dataset_merge.formats.lines import line_number

_BOM = codecs.BOM_UTF8.decode('latin-1')
_QUOTE_FIX = 'Put the whole cell in quotes, and double each quote inside it'
_BLANK = b' \t\r\n,;|"\x1a'


def _own_csv_module() -> Any:
    """Loads a private copy of `_csv`, so that our limit on a cell's size does not change a calling program's."""
    spec: Any = find_spec('_csv')
    module = module_from_spec(spec)
    spec.loader.exec_module(module)
    module.field_size_limit(FILE_ROW_BYTES_MAX)
    return module


csv = _own_csv_module()


class FileRow(NamedTuple):
    cells: list[str]
    start: int
    end: int


class CarefulReader:
    def __init__(self, file: BinaryIO, separator: str, stop: int) -> None:
        self._file = file
        self._separator = separator
        self._stop = stop
        self._text = io.TextIOWrapper(file, 'latin-1', newline='')  # a character for each byte, so offsets hold
        mark = re.escape(separator)
        self._opening_quotes = re.compile(rf'{mark} *(?:(")[^"]*"(?:"[^"]*")*|[^{mark}]*)').findall
        self._lines: list[str] = []
        self._start = 0
        self._end = 0
        self.whole_row_tabs: int | None = None
        """The number of tabs in a line that is a whole row. Only a TSV file with an unquoted header has this."""

    def close(self) -> None:
        if not self._file.closed:
            self._text.detach()

    def file_rows(self, start: int) -> Iterator[FileRow]:
        self._text.seek(start)
        self._end = start
        rows = csv.reader(self._feed(), delimiter=self._separator, skipinitialspace=True, strict=True)
        while True:
            self._start = self._end
            self._lines = []
            try:
                cells = next(rows)
            except StopIteration:
                return
            except csv.Error:
                cells = self._as_it_stands()
            if len(self._lines) > 1 and all(map(self._is_a_whole_row, self._lines)):
                raise BadFileError(
                    f'{self.place(self._start)} has a quote that would join it to later lines, which look like rows '
                    f'of their own. Remove that quote. {_QUOTE_FIX} if it belongs there'
                )
            yield FileRow(self._trimmed(cells), self._start, self._end)

    def ends_a_line(self, row: FileRow) -> bool:
        self._text.seek(row.end - 1)
        return self._text.read(1) in '\r\n'

    def place(self, offset: int) -> str:
        return f'line {line_number(self._file, offset)}'

    def _feed(self) -> Iterator[str]:
        while self._end < self._stop and (line := self._text.readline(FILE_ROW_BYTES_MAX + 1)):
            start = self._end
            self._end += len(line)
            if self._end - self._start > FILE_ROW_BYTES_MAX:
                raise too_long(f'the row at {self.place(self._start)}')
            try:
                unmarked = line if self._lines else line.removeprefix(_BOM)  # joined exports have one mid-file
                self._lines.append(unmarked.encode('latin-1').decode())
            except UnicodeDecodeError:
                raise needs_an_encoding(f'{self.place(start)} is not UTF-8 text', 'cp1252') from None
            yield self._lines[-1]

    def _is_a_whole_row(self, line: str) -> bool:
        return line.count('\t') == self.whole_row_tabs

    def _as_it_stands(self) -> list[str]:
        """Splits a line with bad quotes at its tabs if it is a whole row, and refuses any other.

        Many programs write TSV with no quoting at all, so a cell can be `"Great" value`.
        """
        if len(self._lines) == 1 and self._is_a_whole_row(line := self._lines.pop()):
            return line.split('\t')
        raise BadFileError(
            f'{self.place(self._start)} has a quote that is never closed, or text after a closing quote. {_QUOTE_FIX}. '
            'If the line is a title or a footer, give "headerLine" or "footerLines" in "fileOptions"'
        ) from None

    def _trimmed(self, cells: list[str]) -> list[str]:
        """Removes the spaces around each cell, unless they are inside its quotes."""
        trimmed = list(map(str.strip, cells))
        if trimmed == cells or '"' not in (written := ''.join(self._lines)):
            return trimmed
        quotes = self._opening_quotes(self._separator + written)
        return [cell if quote else bare for cell, bare, quote in zip(cells, trimmed, quotes, strict=False)]


def start_of_line(file: BinaryIO, number: int) -> int:
    """The offset of a line, counted from 1, or the file's size if it has no such line."""
    file.seek(0)
    text = io.TextIOWrapper(file, 'latin-1', newline='')  # a character for each byte, so offsets hold
    try:
        return sum(map(len, islice(iter(lambda: text.readline(FILE_ROW_BYTES_MAX), ''), number - 1)))
    finally:
        text.detach()


def start_of_footer(file: BinaryIO, footer_lines: int) -> int:
    """The offset of the last so many lines. Blank lines after the last filled one are not counted."""
    size = file.seek(0, io.SEEK_END)
    if not footer_lines:
        return size
    start = file.seek(max(0, size - FILE_ROW_BYTES_MAX))
    lines = file.read().rstrip(_BLANK).splitlines(keepends=True)
    return start + sum(map(len, lines[:-footer_lines]))
