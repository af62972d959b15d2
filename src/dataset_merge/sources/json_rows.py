"""Streams the rows of JSON and JSON Lines files, each kept as it was written."""

import codecs
import json
import re
from collections.abc import Iterator
from pathlib import Path
from typing import TextIO

import msgspec

from dataset_merge.rows import codec

BLOCK_BYTES = 2**20
ROW_BYTES_MAX = 64 * 2**20

_check_object = msgspec.json.Decoder(msgspec.defstruct('Anything', [], gc=False)).decode
_scan_value = json.JSONDecoder(parse_constant=codec.refuse_constant, parse_int=str, parse_float=str).raw_decode
_skip_space = re.compile(r'\s*').match
_LINE_BREAK = re.compile(r'[\r\n]\s*')  # JSON strings cannot hold one, so it is always layout


class BadFileError(ValueError):
    """The message says where and what, and continues "<file> cannot be read: "."""


def line_blocks(path: Path) -> Iterator[list[bytes]]:
    """The lines that are not blank, a block at a time."""
    with path.open('rb') as file:
        block = file.read(BLOCK_BYTES).removeprefix(codecs.BOM_UTF8)
        while block:
            rest_of_line = file.readline(ROW_BYTES_MAX)
            if len(rest_of_line) == ROW_BYTES_MAX:
                raise _too_long()
            lines = block.split(b'\n')
            lines[-1] += rest_of_line
            yield list(filter(None, map(bytes.strip, lines)))
            block = file.read(BLOCK_BYTES)


def check_objects(rows: list[bytes], rows_before: int) -> None:
    try:
        list(map(_check_object, rows))
        list(map(bytes.decode, rows))
    except codec.REFUSALS:
        for number, row in enumerate(rows, rows_before + 1):
            _check_one(row, number)


def json_blocks(file: TextIO) -> Iterator[list[bytes]]:
    """The objects of an array, or of several arrays or bare objects in a row. Memory does not grow with the file."""
    text, at, number, ended = '', 0, 0, False
    expected = '[{'
    in_array = False
    rows: list[bytes] = []
    while True:
        at = _skip_space(text, at).end()  # type: ignore[union-attr]
        mark = text[at : at + 1]
        if mark and mark not in expected:
            raise _unexpected(expected, number)
        if mark == '{' and (end := _end_of_object(text, at, number + 1, ended=ended)):
            rows.append(_LINE_BREAK.sub('', text[at:end]).encode())
            at, number, expected = end, number + 1, ',]' if in_array else '[{'
        elif mark in ('[', ']', ','):
            at, in_array, expected = at + 1, mark != ']', {'[': '{]', ']': '[{', ',': '{'}[mark]
        elif not ended:
            yield rows
            if len(text) - at > ROW_BYTES_MAX:
                raise _too_long()
            more = file.read(max(BLOCK_BYTES, len(text) - at))
            text, at, rows, ended = text[at:] + more, 0, [], not more
        elif in_array:
            raise BadFileError(f'it ends after row {number} with its array still open. It may have been cut short')
        else:
            yield rows
            return


def _end_of_object(text: str, at: int, number: int, *, ended: bool) -> int | None:
    """None when more text may complete it."""
    try:
        return _scan_value(text, at)[1]
    except json.JSONDecodeError as error:
        near_the_end = error.pos >= len(text) - len('\\ud83d\\ude00') or error.msg.startswith('Unterminated')
        if near_the_end and not ended:
            return None
        raise BadFileError(f'row {number} is not valid JSON ({error.msg.removesuffix(" at")})') from None
    except ValueError as error:
        raise BadFileError(f'row {number} is not valid JSON ({error})') from None
    except RecursionError:
        raise BadFileError(f'row {number} is nested too deeply') from None


def _check_one(row: bytes, number: int) -> None:
    row.decode()
    try:
        value = codec.loads(row)
    except ValueError as error:
        raise BadFileError(f'row {number} is not valid JSON ({getattr(error, "msg", error)})') from None
    if not isinstance(value, dict):
        raise BadFileError(f'row {number} is not an object')


def _unexpected(expected: str, number: int) -> BadFileError:
    if expected == ',]':
        return BadFileError(f'row {number} is not followed by a comma or a closing bracket')
    return BadFileError(f'row {number + 1} is not an object. It should hold an array of objects')


def _too_long() -> BadFileError:
    return BadFileError(f'a row is longer than {ROW_BYTES_MAX // 2**20} MB')
