"""Rows as JSON Lines or as an array, and on the disk for a format that must first know all the columns."""

from collections.abc import Iterator
from typing import BinaryIO

from dataset_merge.formats.lines import line_blocks
from dataset_merge.formats.options import WriteOptions
from dataset_merge.rows.forms import Form

_ROWS_IN_A_WRITE = 200  # few enough to stay in the processor's cache when joined


class JsonLinesWriter:
    def __init__(self, file: BinaryIO, _: WriteOptions) -> None:
        self._file = file

    def write(self, rows: Form) -> None:
        lines = rows.lines()
        for start in range(0, len(lines), _ROWS_IN_A_WRITE):
            self._file.write(self._joined(lines[start : start + _ROWS_IN_A_WRITE]))

    def add_columns(self, examples: list[bytes]) -> None:
        pass

    def finish(self) -> None:
        pass

    def _joined(self, lines: list[bytes]) -> bytes:
        return b'\n'.join([*lines, b''])


class JsonArrayWriter(JsonLinesWriter):
    _is_open = False

    def finish(self) -> None:
        self._file.write(b'\n]\n' if self._is_open else b'[\n]\n')

    def _joined(self, lines: list[bytes]) -> bytes:
        self._file.write(b',\n' if self._is_open else b'[\n')
        self._is_open = True
        return b',\n'.join(lines)


class HeldRows(JsonLinesWriter):
    def __init__(self, options: WriteOptions) -> None:
        self._path = options.machine.new_file('.jsonl')
        self._show_progress = options.show_progress
        super().__init__(self._path.open('wb'), options)

    def blocks(self) -> Iterator[list[bytes]]:
        """Reads the rows back in blocks. No more can be written after this."""
        self._file.close()
        size = self._path.stat().st_size
        with self._path.open('rb') as file:
            for rows in line_blocks(file):
                self._show_progress(file.tell() / size)
                yield rows
