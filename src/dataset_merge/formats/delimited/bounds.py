"""Where a text file's table starts and stops, when the input counts its lines. They need not be valid CSV."""

import io
from itertools import islice
from typing import BinaryIO

from dataset_merge.formats.limits import FILE_ROW_BYTES_MAX

_BLANK = b' \t\r\n,;|"\x1a'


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
