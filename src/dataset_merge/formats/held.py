"""Holds rows on the disk, for formats that must know all the columns before they write the first row."""

from collections.abc import Iterator

from dataset_merge.formats.json.writer import JsonLinesWriter
from dataset_merge.formats.lines import line_blocks
from dataset_merge.formats.options import WriteOptions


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
