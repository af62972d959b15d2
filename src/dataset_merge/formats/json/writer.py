"""Rows as JSON Lines, or as an array with a row on each line."""

from typing import BinaryIO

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
