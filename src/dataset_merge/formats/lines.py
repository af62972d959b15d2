"""A file as text, or as lines that each hold a row."""

import codecs
import io
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import BinaryIO, TextIO

from dataset_merge.formats.limits import BLOCK_BYTES, FILE_ROW_BYTES_MAX, JSON_IS_UTF8, BadFileError

_PIECE_BYTES = 2**16  # small enough to stay in the processor's cache
BLOCK_ROWS_MAX = 20_000


@contextmanager
def as_text(file: BinaryIO) -> Iterator[TextIO]:
    text = io.TextIOWrapper(file, 'utf-8-sig', newline='')
    try:
        yield text
    except UnicodeDecodeError as error:
        line = line_number(file, file.tell() - len(error.object) + error.start)
        raise BadFileError(f'line {line} is not UTF-8 text. {JSON_IS_UTF8}') from None
    finally:
        if not file.closed:
            text.detach()


def line_number(file: BinaryIO, offset: int) -> int:
    position = file.tell()
    feeds = 0
    returns = 0
    file.seek(0)
    for start in range(0, offset, BLOCK_BYTES):
        piece = file.read(min(BLOCK_BYTES, offset - start))
        feeds += piece.count(b'\n')
        returns += piece.count(b'\r')
    file.seek(position)
    return 1 + (feeds or returns)


def line_blocks(
    file: BinaryIO, block_bytes: int = BLOCK_BYTES, check: Callable[[bytes, list[bytes], int], object] | None = None
) -> Iterator[list[bytes]]:
    """Yields blocks of the lines that are not blank. A line that is longer than a row may be is cut short.

    `check` gets each piece of the file while that is in the cache, with its lines and the number of lines before.
    """
    rows: list[bytes] = []
    count = 0
    size = 0
    piece = file.read(_PIECE_BYTES).removeprefix(codecs.BOM_UTF8)
    while piece:
        piece += file.readline(FILE_ROW_BYTES_MAX)
        lines = list(filter(None, map(bytes.strip, io.BytesIO(piece))))  # three times as fast as `split`
        if check:
            check(piece, lines, count)
        rows += lines
        count += len(lines)
        size += len(piece)
        if size >= block_bytes or len(rows) >= BLOCK_ROWS_MAX:
            yield rows
            rows = []
            size = 0
        piece = file.read(_PIECE_BYTES)
    if rows:
        yield rows
