"""Reads JSON a row at a time. That is slow, but it takes any layout, and can say just what is wrong."""

import json
import re
from collections.abc import Callable, Iterator
from typing import TextIO

import msgspec

from dataset_merge.formats.limits import BLOCK_BYTES, FILE_ROW_BYTES_MAX, BadFileError, too_deep, too_long_an_object
from dataset_merge.rows import codec

scan_value = json.JSONDecoder(parse_constant=codec.refuse_constant, parse_int=len, parse_float=len).raw_decode
_next_mark = re.compile(r'[^\s\ufeff]|\Z').search  # files that were joined can have a byte-order mark between rows
_TOKENS = re.compile(rb'"[^"\\]*(?:\\.[^"\\]*)*"|[^\s"]+')
_CUT_TOKEN_CHARS_MAX = len('\\ud83d\\ude00')


def on_one_line(row: bytes) -> bytes:
    """Puts a row on one line. That is safe because a JSON string cannot hold a raw line break."""
    if b'\n' not in row and b'\r' not in row:
        return row
    try:
        return msgspec.json.format(row, indent=-1)
    except codec.REFUSALS:
        return b''.join(_TOKENS.findall(row))


class Scanner:
    """Reads an array of objects, or several arrays or bare objects in a row. Memory does not grow with the file."""

    def __init__(self, file: TextIO, rows_before: int, first_line: Callable[[], int]) -> None:
        self._file = file
        self._rows_before = rows_before
        self._first_line = first_line
        self._lines_before = 0
        self._text = ''
        self._at = 0
        self._ended = False

    def blocks(self, *, in_array: bool) -> Iterator[list[bytes]]:
        expected = '{]' if in_array else '[{'
        rows: list[bytes] = []
        while True:
            found = _next_mark(self._text, self._at)
            assert found  # noqa: S101 - the end of the text matches too
            mark = found[0]
            self._at = found.start()
            if mark not in expected:
                raise self._unexpected(mark, expected)
            if mark == '{' and (row := self._take_object()):
                rows.append(row)
                expected = ',]' if in_array else '[{'
            elif mark in ('[', ']', ','):
                self._at += 1
                in_array = mark != ']'
                expected = '[{' if mark == ']' else '{]'
            elif not self._ended:
                yield rows
                rows = []
                self._read_more()
            elif in_array:
                raise BadFileError(f'it is cut short after row {self._rows_before}, in mid-array. Export it again')
            else:
                yield rows
                return

    def _read_more(self) -> None:
        rest = self._text[self._at :]
        if len(rest) > FILE_ROW_BYTES_MAX:
            raise too_long_an_object(self._place(self._at))
        self._lines_before += self._text.count('\n', 0, self._at)
        more = self._file.read(max(BLOCK_BYTES, min(len(rest), FILE_ROW_BYTES_MAX + 1 - len(rest))))
        self._text = rest + more
        self._at = 0
        self._ended = not more

    def _take_object(self) -> bytes | None:
        """Takes the object at the current position, or gives None if more text is needed to complete it."""
        try:
            end = scan_value(self._text, self._at)[1]
        except json.JSONDecodeError as error:
            near_the_end = error.pos >= len(self._text) - _CUT_TOKEN_CHARS_MAX or error.msg.startswith('Unterminated')
            if near_the_end and not self._ended:
                return None
            raise self._not_json(error.pos, error.msg.removesuffix(' at').removesuffix(' starting')) from None
        except ValueError as error:
            raise self._not_json(self._at, f'{error}, so write null') from None
        except RecursionError:
            raise too_deep(self._place(self._at)) from None
        row = self._text[self._at : end]
        self._at = end
        self._rows_before = self._rows_before + 1
        return on_one_line(row.encode())

    def _place(self, at: int) -> str:
        line = self._lines_before + self._text.count('\n', 0, min(at, len(self._text.rstrip()))) + self._first_line()
        return f'row {self._rows_before + 1} (line {line})'

    def _not_json(self, at: int, reason: str) -> BadFileError:
        return BadFileError(f'{self._place(at)} is not valid JSON: {reason}. Mend or remove that row')

    def _unexpected(self, mark: str, expected: str) -> BadFileError:
        place = self._place(self._at)
        if mark in '/#':
            return BadFileError(f'there is a comment before {place}, and JSON has none. Remove it')
        if expected == ',]':
            return BadFileError(f'a comma or a closing bracket is missing before {place}. Add it')
        if mark == ',':
            return BadFileError(f'there is a stray comma before {place}. Remove it')
        return BadFileError(f'{place} is not an object. Give an array of objects, or one object on each line')
