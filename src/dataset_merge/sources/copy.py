"""A record, a file or inline rows on this machine's disk, which can be read as often as is needed."""

import pickle
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from itertools import chain
from pathlib import Path
from typing import BinaryIO

from dataset_merge.errors import Code, RunError
from dataset_merge.formats.json.reader import NotLinesError, json_blocks, utf8_line_blocks
from dataset_merge.formats.json.unchecked import UncheckedLines
from dataset_merge.formats.limits import BadFileError, check_rows
from dataset_merge.formats.lines import line_blocks
from dataset_merge.formats.options import as_input
from dataset_merge.machine import is_disk_full
from dataset_merge.rows.forms import Form, Lines

ReadBlocks = Callable[[BinaryIO], Iterator[Form]]


@dataclass(frozen=True)
class Copy:
    label: str
    path: Path
    """The file to read, which may be the user's own."""
    version: tuple[int, int]
    read: ReadBlocks
    count: int
    example: bytes
    """A row that shows the columns, or empty bytes if there is none."""
    sha256: str | None = None
    is_estimate: bool = False
    """The file has not been read through, so the count is a guess, and its rows are checked as the job reads them."""
    is_table: bool = False
    fills_every_column: bool = False
    file_name: str = ''
    """The file's name in `fileOptions`."""
    sheets: tuple[tuple[str, int], ...] = ()
    """If several sheets of a workbook were read, the name of each and its number of rows."""

    def blocks(self) -> Iterator[Form]:
        with explained_file(self.label, self.file_name), self.path.open('rb') as file:
            # The empty block at the end forces one more check, as the file may have been cut short.
            for rows in chain(self.read(file), [Lines([])]):
                if version_of(self.path) != self.version:
                    raise RunError(
                        Code.SOURCE_GAP, f'"{self.label}" changed while it was read. Run again once it is complete.'
                    )
                yield rows


def version_of(path: Path) -> tuple[int, int]:
    status = path.stat()
    return status.st_size, status.st_mtime_ns


def read_lines(block_bytes: int, file: BinaryIO) -> Iterator[Form]:
    return map(Lines, line_blocks(file, block_bytes))


def read_pickled(file: BinaryIO) -> Iterator[Form]:
    while file.read(1):
        yield pickle.load(file)  # noqa: S301 - this process wrote it


def write_pickled(file: BinaryIO, rows: Form) -> None:
    file.write(b'+')
    pickle.dump(rows, file, pickle.HIGHEST_PROTOCOL)


def read_unchecked_lines(block_bytes: int, label: str, file: BinaryIO) -> Iterator[Form]:
    explained = partial(_explained_lines, label, Path(file.name))
    count = 0
    with explained():
        for rows in utf8_line_blocks(file, block_bytes):
            check_rows(rows, count)
            yield UncheckedLines(rows, count, explained)
            count += len(rows)


def within_limits(blocks: Iterator[Form]) -> Iterator[Form]:
    """Checks JSON rows against the limits on a row. A table's reader has already checked its own rows."""
    count = 0
    for rows in blocks:
        check_rows(rows.lines() if isinstance(rows, Lines) else [], count)
        count += len(rows)
        yield rows


@contextmanager
def _explained_lines(label: str, path: Path) -> Iterator[None]:
    with explained_file(label):
        try:
            yield
        except NotLinesError:
            with path.open('rb') as file:
                deque(json_blocks(file), maxlen=0)  # the full parser can say more about what is wrong
            raise


@contextmanager
def explained_file(label: str, file_name: str = '') -> Iterator[None]:
    """`file_name` is the file's name in `fileOptions`, for an error that an option mends."""
    try:
        yield
    except BadFileError as error:
        example = f', as in {as_input(file_name or label, **error.options)}' if error.options else ''
        raise RunError(Code.SOURCE_ERROR, f'"{label}" cannot be read: {error}{example}.') from None
    except PermissionError:
        raise RunError(Code.PERMISSION_DENIED, f'"{label}" may not be read. Check its permissions.') from None
    except OSError as error:
        if is_disk_full(error):
            raise
        raise RunError(Code.SOURCE_ERROR, f'"{label}" cannot be read: {error.strerror}. Check the file.') from None
