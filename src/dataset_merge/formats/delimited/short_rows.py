"""Rows with fewer cells than the header. Some programs leave out a row's empty last cells, but damage looks alike."""

from itertools import islice, takewhile

from dataset_merge.formats.delimited.careful_reader import CarefulReader
from dataset_merge.formats.limits import BadFileError
from dataset_merge.formats.options import ReadOptions

_LINES_OF_A_BROKEN_ROW_MAX = 100


def judge_the_first_short_row(
    careful: CarefulReader, start: int, width: int, options: ReadOptions, *, follows_a_whole_row: bool
) -> None:
    """Refuses a row that stands out among whole ones as broken over lines, cut short or a footer, and else warns."""
    if options.stated.short_rows:
        return
    filled = (row for row in careful.file_rows(start) if any(row.cells))
    rows = list(islice(filled, _LINES_OF_A_BROKEN_ROW_MAX))
    short = list(takewhile(lambda row: len(row.cells) < width, rows))
    is_among_whole_rows = follows_a_whole_row or len(short) < len(rows)
    is_cut_short = not careful.ends_a_line(rows[0])
    place = careful.place(start)
    or_say_so = 'If the rows only leave out their empty last cells, say so'
    cells_if_joined = sum(len(row.cells) for row in short) - (len(short) - 1)
    if is_among_whole_rows and cells_if_joined == width:
        raise BadFileError(
            f'{place} has too few cells, and with the next it would be a whole row. Put quotes around a cell that '
            f'holds a line break. {or_say_so}',
            shortRows=True,
        )
    if follows_a_whole_row and len(rows) == 1 and (is_cut_short or options.is_calculated_over):
        raise BadFileError(
            f'only its last row, at {place}, has too few cells, so the file may be cut short. If that is a footer, '
            f'give "footerLines". {or_say_so}',
            shortRows=True,
        )
    options.warn(
        f'{place} has fewer cells than the header, so its last columns were read as empty. There may be more like it'
    )
