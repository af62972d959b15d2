"""Where the rows go. A file is written whole or not at all."""

import os
import shutil
import stat
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from secrets import token_hex
from typing import BinaryIO

from dataset_merge.errors import Code, RunError
from dataset_merge.formats.catalogue import WORKBOOK, WRITTEN_AS
from dataset_merge.formats.limits import BadFileError
from dataset_merge.formats.options import RowWriter, WriteOptions, writer_for
from dataset_merge.formats.reading import binary_format
from dataset_merge.formats.round_trip import round_trip_of
from dataset_merge.recipe.problems import invalid
from dataset_merge.rows import codec
from dataset_merge.rows.content import RoundTrip, named_as
from dataset_merge.rows.forms import Form, Lines
from dataset_merge.sources.copier import explained_file, version_of


class FileOutput:
    """Nothing reaches a named file until `publish`."""

    def __init__(
        self, file: BinaryIO, options: WriteOptions, path: Path | None = None, draft: '_Draft | None' = None
    ) -> None:
        self.path = path
        self.is_a_draft = draft is not None
        self._file = file
        self._options = options
        self._draft = draft
        self._is_up_to_date = False
        self._suffix = path.suffix.lower() if path else '.jsonl'
        self._format = WRITTEN_AS[self._suffix]
        self.error: OSError | None = None
        self._header: codec.Row = {}
        self.awaits_the_list = False

    @cached_property
    def _writer(self) -> RowWriter:
        return writer_for(self._suffix, self._file, self._options)

    def write(self, rows: Form) -> None:
        try:
            self._writer.write(self._under_the_header(rows))
        except OSError as error:
            self.error = error
            raise RunError(Code.WRITE_REJECTED, f'The output cannot be written: {error.strerror}.') from None

    def write_header(self, examples: list[bytes]) -> None:
        """The first call of an upsert gives the list's own header, whose spelling a table then keeps."""
        if examples and self.awaits_the_list and self._format.is_table:
            self._header = codec.parse_row(examples[0])
            self.awaits_the_list = False
        self._writer.add_columns(self._under_the_header(Lines(examples)).lines())

    def note_its_version(self) -> None:
        """Call it just before the sources are read."""
        if self._draft:
            self._draft.note_the_target()

    def keep_as_it_is(self) -> None:
        self._is_up_to_date = bool(self.path and self.path.exists())

    def keep_spelling(self, example: bytes) -> None:
        if not self._header and self._format.is_table:
            self._header = codec.parse_row(example)

    def keep_separator(self, separator: str, is_declared: bool, *, has_an_encoding: bool) -> None:
        self._options = replace(
            self._options, separator=separator, states_separator=is_declared, states_utf8=has_an_encoding
        )

    def keep_types(self, schema: str, *, is_upserted: bool = False) -> None:
        (self._options.upserted_schemas if is_upserted else self._options.source_schemas).append(schema)

    def prepare_to_rewrite(self, path: Path) -> None:
        """Keeps the name of a workbook's sheet, and refuses one that holds more than would be written back."""
        with explained_file(str(path)):
            if binary_format(path) is not WORKBOOK:
                return
            from dataset_merge.formats.workbook.checks import name_of_the_only_sheet  # noqa: PLC0415

            try:
                self._options = replace(self._options, sheet_name=name_of_the_only_sheet(path))
            except BadFileError as error:
                raise RunError(Code.SOURCE_ERROR, f'"{path}" cannot be written again: {error}.') from None

    def _under_the_header(self, rows: Form) -> Form:
        """Without this, "Name" in the list and "name" in the new rows would become two columns."""
        if not self._header:
            return rows
        samples = [*({name: ''} for name in rows.names()), codec.parse_row(rows.example() or b'{}')]
        if all(named_as(sample, self._header) == sample for sample in samples):
            return rows
        return Lines(codec.dump_rows([named_as(row, self._header) for row in codec.parse_rows(rows.lines())]))

    @property
    def round_trip(self) -> RoundTrip | None:
        return round_trip_of(self._format, guards_formulas=self._options.guards_formulas)

    def publish(self) -> None:
        if self._is_up_to_date:
            return
        self._writer.finish()
        self._file.flush()
        if self._draft:
            self._file.close()
            self._draft.put_in_place()


class _Draft:
    """A hidden file that takes the place of its target once it is whole."""

    def __init__(self, shown: Path, *, is_read: bool) -> None:
        self._shown = shown
        self._is_read = is_read
        self.target = Path(os.path.realpath(shown))
        self.path = _draft_of(self.target)
        self._as_it_was = _state_of(self.target)

    def note_the_target(self) -> None:
        self._as_it_was = _state_of(self.target)

    def put_in_place(self) -> None:
        if self._is_read and _state_of(self.target) != self._as_it_was:
            raise RunError(
                Code.STATE_MISMATCH, f'"{self._shown}" has changed since it was read, and was left alone. Run again.'
            )
        if self._is_read and self._as_it_was:
            _keep_a_backup(self.target)
        self.path.replace(self.target)


def file_number(path: Path | None) -> int | None:
    """The inode, which changes exactly when a draft replaces the file, and so tells whether that has happened."""
    with suppress(OSError):
        return path.stat().st_ino if path else None
    return None


def refuse_to_overwrite(target: Path | None, sources: list[str], fix: str) -> None:
    """With no target it checks standard output, since the shell may have redirected that to a source."""
    for source in sources:
        with suppress(OSError, ValueError):  # one of the two is not there
            written = target.stat() if target else os.fstat(sys.stdout.fileno())
            if stat.S_ISREG(written.st_mode) and os.path.samestat(written, Path(source).stat()):
                raise invalid([f'The output would replace the source "{source}". {fix}'])


@contextmanager
def open_output(path: Path | None, options: WriteOptions, *, is_read: bool = False) -> Iterator[FileOutput]:
    """With `is_read`, the run may read the file that it replaces, so that file is first kept as a backup."""
    if path is None:
        # A buffer of our own, as under PYTHONUNBUFFERED `sys.stdout` writes what fits and says nothing of the rest.
        stdout = open(sys.stdout.fileno(), 'wb', closefd=False)  # noqa: SIM115 - closing could block after Ctrl-C
        yield FileOutput(stdout, options)
        return
    if path.suffix.lower() not in WRITTEN_AS:
        raise invalid([f'The output "{path}" should end in one of {", ".join(WRITTEN_AS)}'])
    draft = _Draft(path, is_read=is_read)
    try:
        _start_draft(draft.path, draft.target, path)
        with draft.path.open('r+b') as file:  # not 'wb': file systems sync a truncated file when it is closed
            yield FileOutput(file, options, path, draft)
    finally:
        with suppress(OSError):
            draft.path.unlink()


def backup_of(path: Path) -> Path:
    return Path(f'{os.path.realpath(path)}.bak')


def _keep_a_backup(target: Path) -> None:
    """An earlier backup is replaced only by a whole one."""
    draft = _draft_of(target)
    try:
        shutil.copy2(target, draft)
        draft.replace(backup_of(target))
    finally:
        draft.unlink(missing_ok=True)


def _draft_of(target: Path) -> Path:
    return target.with_name(f'.{target.name[:50]}.{token_hex(4)}.draft')  # beside it, so that the move is atomic


def _state_of(path: Path) -> tuple[int, ...] | None:
    return (path.stat().st_ino, *version_of(path)) if os.path.isfile(path) else None  # noqa: PTH113 - this never raises


def _start_draft(draft: Path, target: Path, shown: Path) -> None:
    try:
        if target.exists() and not (target.is_file() and os.access(target, os.W_OK)):
            raise invalid([f'The output "{shown}" is a folder, a device or read-only. Choose another'])
        draft.touch()
        if target.exists():
            target.open('r+b').close()  # on Windows this fails while a spreadsheet has the file open
            shutil.copymode(target, draft)
    except OSError as error:
        fix = '. If a program has it open, close it' if isinstance(error, PermissionError) else ''
        raise invalid([f'The output "{shown}" cannot be written: {error.strerror}{fix}']) from None
