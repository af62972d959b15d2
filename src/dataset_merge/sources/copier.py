"""Makes a record, a file or inline rows into a `Copy` on the disk, which is checked, and quick to read again."""

import hashlib
import pickle
from collections import deque
from collections.abc import Awaitable, Callable, Iterator
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass, field, replace
from datetime import datetime
from functools import partial
from itertools import chain, takewhile
from pathlib import Path
from typing import BinaryIO

from dataset_merge.door import Door
from dataset_merge.errors import Code, RunError
from dataset_merge.formats import unpacking
from dataset_merge.formats.catalogue import JSON, WORKBOOK, Format, loaded
from dataset_merge.formats.json.reader import (
    NotLinesError,
    UncheckedLines,
    checked_line_blocks,
    json_blocks,
    starts_with_an_object,
    utf8_line_blocks,
)
from dataset_merge.formats.limits import BadFileError, check_rows
from dataset_merge.formats.lines import line_blocks
from dataset_merge.formats.options import ReadOptions, as_input
from dataset_merge.formats.reading import Packing, binary_format, format_of, needs_decoding
from dataset_merge.formats.unpacking import place_of_rows, unwrap
from dataset_merge.machine import MB, is_disk_full
from dataset_merge.rows import codec, paths
from dataset_merge.rows.forms import Form, Lines

ReadBlocks = Callable[[BinaryIO], Iterator[Form]]
_BLOCK_SHARE = 1 / 80
_BLOCK_BYTES_MAX = 6 * MB  # identities are looked up faster in large batches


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
    changed_at: datetime | None = None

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
        for rows in utf8_line_blocks(file, block_bytes, checks_limits=True):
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


@dataclass
class Copier:
    door: Door
    label: str
    options: ReadOptions
    warn: Callable[[str], None]
    keep_watch: Callable[[str, int, int], Awaitable[None]]
    """Called with what is being done, the bytes done so far, and the total bytes."""
    found: Format | None = None
    """The file's format, once `of_file` has looked."""
    _own_files: set[Path] = field(default_factory=set)

    def new_file(self) -> Path:
        path = self.door.machine.new_file()
        self._own_files.add(path)
        return path

    @property
    def _block_bytes(self) -> int:
        return min(_BLOCK_BYTES_MAX, self.door.machine.share_of_memory(_BLOCK_SHARE))

    def of_lines(self, path: Path, count: int, example: bytes) -> Copy:
        copy = Copy(self.label, path, version_of(path), partial(read_lines, self._block_bytes), count, example)
        if not self.door.can_resume:
            return copy
        with path.open('rb') as file:
            return replace(copy, sha256=hashlib.file_digest(file, 'sha256').hexdigest())

    async def of_file(self, path: Path, name: str) -> Copy:
        path, found = await self._as_plain_rows(path, name)
        self.found = found
        version = version_of(path)
        # A run that can be resumed must not depend on a file that others may change.
        may_stay = not self.door.can_resume or path in self._own_files
        if found is JSON and may_stay:
            with suppress(NotLinesError):
                return replace(await self._in_place(path), version=version)
        read: ReadBlocks = lambda file: within_limits(loaded(found.reader)(file, self.options))  # noqa: E731
        copy = self._estimated(path, read, read) if found is not WORKBOOK else None
        if not copy:
            copy = await self._converted(path, read)
            self._discard(path)
        sheets = self.options.sheets_read
        return replace(
            copy,
            is_table=found.is_table,
            fills_every_column=found.fills_every_column,
            file_name=self.options.file_name,
            sheets=tuple(sheets.items()) if len(sheets) > 1 else (),
        )

    async def _as_plain_rows(self, path: Path, name: str) -> tuple[Path, Format]:
        """Unpacks, decodes and unwraps the file, as far as it needs that."""
        stated = self.options.stated
        if binary_format(path) is Packing.ZIP:
            part = unpacking.only_file_in(path)
            name = part.filename
            path = await self._rewritten(path, partial(unpacking.unzip, part=part))
        if binary_format(path) is Packing.GZIP:
            path = await self._rewritten(path, unpacking.gunzip)
        encoding = stated.encoding if needs_decoding(path, name) else None
        if encoding:
            path = await self._rewritten(path, partial(unpacking.decode, encoding=encoding))
        found = format_of(path, name, was_decoded=bool(encoding))
        if found is JSON and stated.rows_at:
            if self.options.is_rewritten:
                raise BadFileError(
                    'the object around its rows would be lost when it is written again. Write to another'
                )
            path = await self._rewritten(path, partial(unwrap, rows_at=stated.rows_at))
        if found.unpacker:
            path = await self._rewritten(path, partial(loaded(found.unpacker), options=self.options))
        return path, found

    async def _rewritten(self, source: Path, rewrite: Callable[[Path, Path], Iterator[int]]) -> Path:
        target = self.new_file()
        size = source.stat().st_size
        for done in rewrite(source, target):
            await self.keep_watch('Unpacking', done, size)
        self._discard(source)
        return target

    async def _in_place(self, path: Path) -> Copy:
        """Makes a copy that reads a JSON Lines file where it is, without converting it."""

        def checked(file: BinaryIO) -> Iterator[Form]:
            return within_limits(map(Lines, checked_line_blocks(file)))

        estimated = self._estimated(path, checked, partial(read_unchecked_lines, self._block_bytes, self.label))
        return estimated or self.of_lines(path, *await self._pass(path, checked, lambda _: None))

    def _estimated(self, path: Path, read_first: ReadBlocks, read: ReadBlocks) -> Copy | None:
        """Makes a copy whose row count is estimated from the first block, which also settles the layout.

        Gives None for a file that is short, or that must be counted.
        """
        if not self.door.checks_rows_late:
            return None
        version = version_of(path)
        with path.open('rb') as file, closing(read_first(file)) as blocks:  # type: ignore[type-var]
            rows = next(blocks, Lines([]))
            done = file.tell()
        if not len(rows) or 2 * done > version[0]:
            return None
        return Copy(
            self.label, path, version, read, len(rows) * version[0] // done + 1, rows.example(), is_estimate=True
        )

    async def _converted(self, path: Path, read: ReadBlocks) -> Copy:
        """Converts the file once: to JSON Lines if the run can resume, as its rows go to a dataset, else to pickles."""
        target = self.new_file()
        with target.open('wb') as file:
            if self.door.can_resume:
                count, example = await self._pass(path, read, lambda rows: file.write(b'\n'.join([*rows.lines(), b''])))
            else:
                count, example = await self._pass(path, read, partial(write_pickled, file))
        copy = self.of_lines(target, count, example)
        return copy if self.door.can_resume else replace(copy, read=read_pickled)

    async def _pass(self, path: Path, read: ReadBlocks, keep: Callable[[Form], object]) -> tuple[int, bytes]:
        count = 0
        example = b''
        size = path.stat().st_size
        with path.open('rb') as file, closing(read(file)) as blocks:  # type: ignore[type-var]
            for rows in blocks:
                if len(rows):
                    keep(rows)
                count += len(rows)
                example = example or rows.example()
                await self.keep_watch('Checking', file.tell(), size)
        if not count:
            self.warn(f'"{self.label}" has no rows.')
        elif count == 1 and self.found is JSON and starts_with_an_object(path):
            self._judge_a_lone_object(codec.parse_row(example))
        return count, example

    def _judge_a_lone_object(self, row: codec.Row) -> None:
        """It may be a row, or an API's reply with the rows inside. The first named column that it has tells which."""
        file_name = self.options.file_name
        named = () if self.options.goes_to_a_function else self.options.named_columns  # a function may unwrap it
        for name in takewhile(lambda name: paths.get(row, name) is paths.MISSING, named):
            for inside, items in paths.lists_of_objects(row):
                if paths.get(items[0], name) is not paths.MISSING:
                    raise RunError(
                        Code.FIELD_NOT_FOUND,
                        f'"{self.label}" is one object, which has "{name}" only inside "{inside}". If the rows are '
                        f'there, say so with {as_input(file_name, rowsAt=inside)}. If not, put the object in an array.',
                    )
        if likely := place_of_rows(row):
            self.warn(
                f'"{self.label}" is one object, and was read as one row. If the rows are inside it, say where, as in '
                f'{as_input(file_name, rowsAt=likely)}.'
            )

    def _discard(self, path: Path) -> None:
        if path in self._own_files:
            path.unlink()
