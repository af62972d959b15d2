"""What a file may not exceed, and the error for one that cannot be read."""

from dataset_merge.machine import MB
from dataset_merge.rows.codec import is_deeper_than

BLOCK_BYTES = MB
DOWNLOAD_BYTES_MAX = 4096 * MB
DOWNLOAD_SECS_MAX = 1800
FILE_ROW_BYTES_MAX = 16 * MB
NESTING_MAX = 500
"""This is half of Python's recursion limit, so that any later step can parse the row."""
UNPACKED_BYTES_MAX = 1024 * MB
ARCHIVE_ANY_RATIO_UP_TO_BYTES = 256 * MB
PACKING_RATIO_MAX = 100
JSON_IS_UTF8 = 'JSON is always read as UTF-8, so save it as that'


class BadFileError(ValueError):
    """The message says where, what and the fix, quotes no value, and continues "<file> cannot be read: ".

    `options` are the entries of `fileOptions` that would mend it. They are shown after the message, as an example.
    """

    def __init__(self, message: str, **options: object) -> None:
        super().__init__(message)
        self.options = options


def too_long(place: str) -> BadFileError:
    return BadFileError(
        f'{place} is longer than the limit of {FILE_ROW_BYTES_MAX // MB} MB. Shorten it, or look for a quote that is '
        'never closed'
    )


def too_long_an_object(place: str) -> BadFileError:
    return BadFileError(f'{too_long(place)}. If one object wraps all the rows, give their path', rowsAt='data.items')


def needs_an_encoding(problem: str, example: str) -> BadFileError:
    return BadFileError(
        f'{problem}. Name its encoding, for all tables in "fileEncoding", or for this one alone', encoding=example
    )


def too_deep(place: str) -> BadFileError:
    return BadFileError(f'{place} is nested deeper than the limit of {NESTING_MAX} levels. Flatten or remove it')


def check_rows(rows: list[bytes], rows_before: int) -> None:
    if max(map(len, rows), default=0) > 2 * NESTING_MAX:  # each level takes two brackets
        for number, row in enumerate(rows, rows_before + 1):
            if len(row) > FILE_ROW_BYTES_MAX:
                raise too_long_an_object(f'row {number}')
            if len(row) > 2 * NESTING_MAX and is_deeper_than(row, NESTING_MAX):
                raise too_deep(f'row {number}')
