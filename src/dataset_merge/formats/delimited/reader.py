"""CSV and TSV files as tables.

Arrow parses every row. It is quick, but takes any quote at its word and cannot tell padding from quoted spaces. So a
pattern first passes the rows that are plainly well formed, and the others are mended into such rows or refused.
"""

import codecs
import re
from collections.abc import Collection, Iterator
from contextlib import closing
from itertools import islice
from typing import BinaryIO

import pyarrow as pa
import re2

from dataset_merge.formats.delimited.careful_reader import CarefulReader, FileRow, start_of_footer, start_of_line
from dataset_merge.formats.delimited.cells import Block, without_a_guard
from dataset_merge.formats.delimited.separator import reads_as_one_column, separator_by_name, separator_of
from dataset_merge.formats.delimited.short_rows import ShortRows
from dataset_merge.formats.limits import BLOCK_BYTES, FILE_ROW_BYTES_MAX, BadFileError
from dataset_merge.formats.lines import line_number
from dataset_merge.formats.options import ReadOptions
from dataset_merge.formats.tables.first_lines import HeaderPlace, Line, first_lines, header_place
from dataset_merge.formats.tables.header import Header
from dataset_merge.formats.tables.layout import header_of, tables
from dataset_merge.formats.tables.table import Table

_SAMPLE_BYTES = 2**18
_DECLARED_SEPARATOR = re.compile(r'"?sep=([\t!#-~])"?[,;\t ]*(?:\r\n?|\n)', re.IGNORECASE)
_BLOCK_BYTES = 3 * BLOCK_BYTES
_BLOCK_BYTES_FOR_A_COLUMN = 400  # each column of a block has a fixed cost
_NARROW_BELOW_COLUMNS = 10  # such rows may be so short that a full block would hold too many
_MENDED_AT_ONCE_MAX = 256
_PADDING = r'\s\v\pZ\x1c-\x1f\x85\x{feff}'


def delimited_tables(file: BinaryIO, options: ReadOptions) -> Iterator[Table]:
    stated = options.stated
    head = file.read(_SAMPLE_BYTES)
    declared = _DECLARED_SEPARATOR.match(head.decode('utf-8-sig', 'ignore'))
    start = len(codecs.BOM_UTF8) * head.startswith(codecs.BOM_UTF8) + (declared.end() if declared else 0)
    start = max(start, start_of_line(file, stated.header_line or 1))
    stop = start_of_footer(file, stated.footer_lines or 0)
    file.seek(start)
    text = file.read(max(0, min(_SAMPLE_BYTES, stop - start))).decode(errors='ignore')

    given = stated.separator or (declared[1] if declared else None) or separator_by_name(options.file_name, text)
    separator = given or separator_of(text, starts_at_the_header=bool(stated.header_line))
    sample = _first_lines(file, separator, text, range(start, stop))
    if not sample and not stated.header_line:
        return
    place = HeaderPlace(0)
    if stated.header_line is None:
        may_be_one_column = not given and len(sample[0].cells) == 1 and reads_as_one_column(text)
        place = header_place(sample, may_be_one_column=may_be_one_column)
    header, line = header_of(sample, place, 'line', options)
    if len(header.names) == 1 and not given:  # nothing separates its names, so a semicolon in a row is only text
        separator = ','
    if len(header.names) > 1 or given:
        options.on_separator(separator, bool(declared))
    with closing(_careful_reader(file, separator, text, stop)) as careful:
        blocks = _Blocks(file, separator, header, careful, options).between(line.end if line else start, stop)
        yield from tables(header, blocks, options)


def _first_lines(file: BinaryIO, separator: str, text: str, offsets: range) -> list[Line]:
    with closing(_careful_reader(file, separator, text, offsets.stop)) as careful:
        rows = careful.file_rows(offsets.start)
        sample = first_lines(Line(row.start, row.cells, end=row.end) for row in rows)
    return [
        line._replace(number=line_number(file, line.number), cells=list(map(without_a_guard, line.cells)))
        for line in sample
    ]


def _careful_reader(file: BinaryIO, separator: str, text: str, stop: int) -> CarefulReader:
    careful = CarefulReader(file, separator, stop)
    careful.whole_row_tabs = _tabs_of_a_bare_header(text) if separator == '\t' else None
    return careful


def _tabs_of_a_bare_header(text: str) -> int | None:
    header = re.search(r'[^\r\n\t]*\t[^\r\n]*', text)
    return header[0].count('\t') if header and not header[0].startswith('"') else None


def _plain_rows(separator: str, *, may_quote_tabs: bool) -> bytes:
    """A pattern for a run of well-formed rows.

    Naming the surrogates makes RE2 strict about UTF-8, so that Arrow need not check it again.
    """
    mark = rf'\x{ord(separator):02x}'
    invalid = r'\x{d800}-\x{dfff}'
    quoted = '"[^"' + invalid + ('' if may_quote_tabs else mark) + ']*"'
    first, inner, last = (f'[^{mark}{invalid}{others}]' for others in (f'{_PADDING}"', r'\r\n', _PADDING))
    cell = f'(?:(?:{quoted})+|{first}(?:{inner}*{last})?)?'
    return rf'(?:{cell}(?:{mark}{cell})*(?:\r\n?|\n))*'.encode()


class _Blocks:
    def __init__(
        self, file: BinaryIO, separator: str, header: Header, careful: CarefulReader, options: ReadOptions
    ) -> None:
        self._file = file
        self._separator = separator
        self._careful = careful
        self._options = options
        self._width = len(header.names)
        usual = BLOCK_BYTES if self._width < _NARROW_BELOW_COLUMNS else _BLOCK_BYTES
        self._size = min(FILE_ROW_BYTES_MAX, max(usual, _BLOCK_BYTES_FOR_A_COLUMN * self._width))
        self._plain_rows = re2.compile(_plain_rows(separator, may_quote_tabs=not careful.whole_row_tabs)).match
        self._short_or_blank: dict[int, FileRow] = {}
        """Such rows of the current block, by their offsets."""

    def between(self, start: int, stop: int) -> Iterator[Block]:
        likely: Collection[int] = range(self._width)
        short_rows = ShortRows(self._careful, self._width, range(start, stop), self._options)
        while self._file.seek(start) < stop and (text := self._file.read(min(self._size, stop - start))):
            rows, end = self._mostly_plain(text, start)
            try:
                block = Block(rows, self._separator, self._width, likely)
            except pa.ArrowInvalid:  # some row has too few or too many cells
                rows, end = self._mended(start, end, len(text))
                block = Block(rows, self._separator, self._width, likely)
            short_rows.judge((row for _, row in sorted(self._short_or_blank.items())), end)
            self._short_or_blank.clear()
            start = self._file.seek(end)
            yield block
            likely = sorted({0, *block.asked_for})

    def _mostly_plain(self, block: bytes, start: int) -> tuple[bytes | memoryview, int]:
        """The block's rows, mended where they are not well formed, and the offset in the file at which they end."""
        pieces: list[bytes | memoryview] = []
        at = 0
        at_once = 1
        while at < len(block):
            end = self._plain_rows(block, at).end()
            pieces.append(memoryview(block)[at:end])
            if not at and 2 * end > len(block):  # most likely the rest is a row that the block cuts in two
                return pieces[0], start + end
            at_once = min(2 * at_once, _MENDED_AT_ONCE_MAX) if end == at else 1
            mended, end = self._mended(start + end, start + len(block), at_once)
            pieces.append(mended)
            at = end - start
        return b''.join(pieces), start + at

    def _mended(self, start: int, stop: int, count: int) -> tuple[bytes, int]:
        rows = []
        between = f'"{self._separator}"'
        for row in islice(self._careful.file_rows(start), count):
            if len(row.cells) < self._width or not any(row.cells):
                self._short_or_blank[row.start] = row
            if any(row.cells):
                cells = [cell.replace('"', '""') for cell in self._fitted(row)]
                rows.append(f'"{between.join(cells)}"\n')
            if (start := row.end) >= stop or len(rows) * self._width > self._size:
                break
        return ''.join(rows).encode(), start

    def _fitted(self, row: FileRow) -> list[str]:
        cells = row.cells
        width = self._width
        if any(cells[width:]):
            column = next(number for number, cell in enumerate(cells, 1) if cell and number > width)
            raise BadFileError(
                f'{self._careful.place(row.start)} has a value in column {column}, past the end of the header. Put '
                'quotes around a cell that holds the separator, or name that column. If the file has another '
                '"separator", a title or a footer, give that or "headerLine" or "footerLines"',
                **({'separator': '\t'} if width == 1 else {'headerLine': line_number(self._file, row.start)}),
            )
        return cells[:width] + [''] * (width - len(cells))
