"""Rows with fewer cells than the header. Some programs leave out a row's empty last cells, but damage looks alike."""

from collections.abc import Iterable

from dataset_merge.formats.delimited.careful_reader import CarefulReader, FileRow
from dataset_merge.formats.limits import BadFileError
from dataset_merge.formats.options import ReadOptions

_OR_SAY_SO = 'If the rows only leave out their empty last cells, say so'
_LINES_OF_A_BROKEN_ROW_MAX = 100


class ShortRows:
    """Among whole rows, one that looks broken over lines, cut short or a footer is refused. Others get a warning."""

    def __init__(self, careful: CarefulReader, width: int, offsets: range, options: ReadOptions) -> None:
        self._careful = careful
        self._width = width
        self._stop = offsets.stop
        self._options = options
        self._offset = offsets.start
        self._has_a_whole_row = False
        self._first: FileRow | None = None
        self._has_several = False
        self._joined: list[tuple[int, int]] = []
        """Each place from which the short rows up to here could be one row, with the cells that it would have."""
        self._broken_at: int | None = None

    def judge(self, rows: Iterable[FileRow], up_to: int) -> None:
        """Takes the short and blank rows before that offset. Whatever lies between them is whole."""
        if self._options.stated.short_rows:
            return
        for row in rows:
            self._pass_whole_rows(row.start)
            self._offset = row.end
            if any(row.cells):
                self._take(row)
        self._pass_whole_rows(up_to)
        if not self._first:
            return
        if self._has_a_whole_row and self._broken_at is not None:
            raise BadFileError(
                f'{self._careful.place(self._broken_at)} has too few cells, and with the next it would be a whole row. '
                f'Put quotes around a cell that holds a line break. {_OR_SAY_SO}',
                shortRows=True,
            )
        if up_to >= self._stop:
            self._judge_the_first(self._first)

    def _pass_whole_rows(self, up_to: int) -> None:
        if up_to > self._offset:
            self._has_a_whole_row = True
            self._joined = []
            self._offset = up_to

    def _take(self, row: FileRow) -> None:
        self._has_several = self._first is not None
        self._first = self._first or row
        longer = [(start, cells + len(row.cells) - 1) for start, cells in self._joined[-_LINES_OF_A_BROKEN_ROW_MAX:]]
        if self._broken_at is None:
            self._broken_at = next((start for start, cells in longer if cells == self._width), None)
        self._joined = [*(each for each in longer if each[1] < self._width), (row.start, len(row.cells))]

    def _judge_the_first(self, row: FileRow) -> None:
        place = self._careful.place(row.start)
        is_only_the_last = self._has_a_whole_row and bool(self._joined) and not self._has_several
        if is_only_the_last and (self._options.is_calculated_over or not self._careful.ends_a_line(row)):
            raise BadFileError(
                f'only its last row, at {place}, has too few cells, so the file may be cut short. If that is a footer, '
                f'give "footerLines". {_OR_SAY_SO}',
                shortRows=True,
            )
        self._options.warn(
            f'{place} has fewer cells than the header, so its last columns were read as empty. '
            'There may be more like it'
        )
