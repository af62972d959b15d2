"""Streams the rows of JSON and JSON Lines files, each kept as it was written."""

import io
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager
from functools import partial
from itertools import chain
from pathlib import Path
from typing import Any, BinaryIO

import msgspec

from dataset_merge.errors import RunError
from dataset_merge.formats.json.scanner import Scanner, on_one_line, scan_value
from dataset_merge.formats.limits import BLOCK_BYTES, FILE_ROW_BYTES_MAX, BadFileError, check_rows
from dataset_merge.formats.lines import BLOCK_ROWS_MAX, as_text, line_blocks, line_number
from dataset_merge.formats.options import ReadOptions
from dataset_merge.rows import codec
from dataset_merge.rows.forms import Lines

_check_object = msgspec.json.Decoder(msgspec.defstruct('Anything', [], gc=False)).decode
_split_array = msgspec.json.Decoder(list[msgspec.Raw]).decode
_OPENS_AN_ARRAY = re.compile(rb'(?:\xef\xbb\xbf)?\s*\[(?=\s*\{ *(?P<line_break>[\r\n])?)')
_BETWEEN_ROWS = re.compile(r'(?P<gap>\}\s*,\s*\{)(?P<name>\s*"[^"]*"|)')
_PIECE_BYTES = 2**17  # small enough to stay in the processor's cache
_ARRAY_BLOCK_BYTES = 4 * BLOCK_BYTES
_OPENING_BRACE = ord('{')


class NotLinesError(BadFileError):
    """A line is not one whole object. The file may still be JSON in another layout."""


def checked_line_blocks(file: BinaryIO) -> Iterator[list[bytes]]:
    rows_done = 0
    for rows in utf8_line_blocks(file):
        check_objects(rows, rows_done)
        rows_done += len(rows)
        yield rows


def utf8_line_blocks(
    file: BinaryIO, block_bytes: int = BLOCK_BYTES, *, checks_limits: bool = False
) -> Iterator[list[bytes]]:
    """`checks_limits` is for a file that is known to have one row on each line."""

    def check(piece: bytes, lines: list[bytes], lines_before: int) -> None:
        _check_utf8(piece)
        if checks_limits:
            check_rows(lines, lines_before)

    try:
        yield from line_blocks(file, block_bytes, check)
    except UnicodeDecodeError:
        raise NotLinesError('it is not UTF-8 text') from None


def starts_with_an_object(path: Path) -> bool:
    with path.open('rb') as file:
        return not _OPENS_AN_ARRAY.match(file.read(_PIECE_BYTES))


def json_forms(file: BinaryIO, _: ReadOptions) -> Iterator[Lines]:
    return map(Lines, json_blocks(file))


def json_blocks(file: BinaryIO) -> Iterator[list[bytes]]:
    """The objects of a file in any layout. The scanner takes over wherever the fast parser gives up."""
    opening = _OPENS_AN_ARRAY.match(file.read(_PIECE_BYTES))
    is_an_array = bool(opening)
    is_indented = bool(opening and opening['line_break'])
    rows_done = 0
    bytes_done = file.seek(opening.end() if opening else 0)
    try:
        for rows in _array_blocks(file, is_indented=is_indented) if is_an_array else checked_line_blocks(file):
            rows_done = rows_done + len(rows)
            bytes_done = file.tell()
            yield rows
    except NotLinesError:
        pass
    else:
        if not is_an_array:
            return
    file.seek(bytes_done)
    with as_text(file) as text:
        yield from Scanner(text, rows_done, partial(line_number, file, bytes_done)).blocks(in_array=is_an_array)


def _array_blocks(file: BinaryIO, *, is_indented: bool) -> Iterator[list[bytes]]:
    """Reads an array in blocks, cut at text like that between its first two rows. Parsing confirms each cut."""
    rows: list[bytes] = []
    start = file.tell()
    size = 0
    boundary = b''
    piece_bytes = _PIECE_BYTES
    while piece_bytes <= FILE_ROW_BYTES_MAX and len(piece := file.read(piece_bytes)) == piece_bytes:
        boundary = boundary or _boundary_in(piece)
        cut = piece.rfind(boundary) + 1
        found = _rows_in(piece[:cut], is_indented=is_indented) if boundary else None
        if found:
            rows += found
            start = start + piece.index(b',', cut) + 1
            size += cut
        piece_bytes = _PIECE_BYTES if found else 2 * piece_bytes
        file.seek(start)
        if size >= _ARRAY_BLOCK_BYTES or len(rows) >= BLOCK_ROWS_MAX:
            yield rows
            rows = []
            size = 0
    file.seek(start)
    yield rows


def _boundary_in(piece: bytes) -> bytes:
    """The text between the first two rows, such as `}, {`, plus the second row's first name if both start with it."""
    text = piece.decode('latin-1').lstrip()
    try:
        between = _BETWEEN_ROWS.match(text, scan_value(text)[1] - 1)
    except (ValueError, RecursionError):
        return b''
    if not between:
        return b''
    name = between['name'] if '\n' not in between['gap'] and text.startswith('{' + between['name']) else ''
    return (between['gap'] + name).encode('latin-1')


def _rows_in(piece: bytes, *, is_indented: bool) -> list[bytes] | None:
    array = b'[%b]' % piece
    try:
        _check_utf8(piece)
        rows = list(map(bytes, _split_array(msgspec.json.format(array, indent=-1) if is_indented else array)))
    except codec.REFUSALS:
        try:  # the fast parser also refuses valid JSON with half an emoji
            return list(chain.from_iterable(Scanner(io.StringIO(array.decode()), 0, int).blocks(in_array=False)))
        except ValueError:
            return None
    if not is_indented and (b'\n' in piece or b'\r' in piece):
        rows = list(map(on_one_line, rows))
    return rows if rows and min(rows)[0] == max(rows)[0] == _OPENING_BRACE else None


def _check_utf8(piece: bytes) -> None:
    """Raises for invalid UTF-8, which the fast parser does not notice inside the strings that it skips."""
    if not piece.isascii():
        piece.decode()


def check_objects(rows: list[bytes], rows_before: int) -> None:
    try:
        list(map(_check_object, rows))
    except codec.REFUSALS:
        for number, row in enumerate(rows, rows_before + 1):
            if not _is_object(row):
                raise NotLinesError(
                    f'row {number} is not one whole object on a line. Give each row its own line'
                ) from None


def _is_object(row: bytes) -> bool:
    try:
        return row.startswith(b'{') and len(row) <= FILE_ROW_BYTES_MAX and codec.loads(row) is not None
    except ValueError:
        return False


class UncheckedLines:
    def __init__(
        self, lines: list[bytes], rows_before: int, explained: Callable[[], AbstractContextManager[None]]
    ) -> None:
        self._lines = Lines(lines)
        self._rows_before = rows_before
        self._explained = explained
        self._is_checked = False

    def __len__(self) -> int:
        return len(self._lines)

    def columns(self, names: Sequence[str]) -> list[list[Any]]:
        try:
            columns = self._lines.columns(names)
        except RunError:
            self._checked()  # raises a better error, which names the file and the line
            raise
        self._is_checked = True
        return columns

    def names(self) -> Iterable[str]:
        return self._checked().names()

    def kept(self, mask: Sequence[object]) -> Lines:
        return self._checked().kept(mask)

    def taken(self, indexes: Sequence[int]) -> Lines:
        return self._checked().taken(indexes)

    def lines(self) -> list[bytes]:
        return self._checked().lines()

    def example(self) -> bytes:
        return self._checked().example()

    def _checked(self) -> Lines:
        if not self._is_checked:
            with self._explained():
                check_objects(self._lines.held, self._rows_before)
            self._is_checked = True
        return self._lines
