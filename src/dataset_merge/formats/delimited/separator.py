"""Which character separates a file's cells."""

import csv
import io
import re
from collections import Counter
from contextlib import suppress
from itertools import islice

_SEPARATORS = '\t;,|'  # in a tie the earlier wins, as cells hold commas far more often than tabs
_SAMPLE_ROWS = 50
_NAME_OVER_TEXT = re.compile(r'"?[\w/.-]+"?(?:\r\n?|\n)[^\t\r\n]+[\r\n]|[^\r\n]+(?:\r\n?|\n)[^\t\r\n]*[,;] ')


def separator_of(sample: str, *, starts_at_the_header: bool) -> str:
    """Finds the separator. `csv.Sniffer` is misled by titles and decimal commas, and is very slow on long cells."""
    first_line = _first_line(sample)
    # A title may stand above a table, but not above one with bars, which are common in the titles of web pages.
    possible = [mark for mark in _SEPARATORS if mark in first_line or not (mark == '|' or starts_at_the_header)]
    fits = {separator: _fit(sample, separator) for separator in possible}
    best = max(fits, key=fits.__getitem__, default=None)
    return best if best and fits[best][0] else ','


def separator_by_name(file_name: str, sample: str) -> str | None:
    """A TSV file of one column has no tab to go by, and does not quote the commas in its cells."""
    first_line = _first_line(sample)
    is_one_column = '\t' not in sample and not any(mark in first_line for mark in _SEPARATORS)
    return '\t' if is_one_column and file_name.lower().removesuffix('.gz').endswith('.tsv') else None


def reads_as_one_column(sample: str) -> bool:
    """Whether a first line of one cell is a single word, or has a sentence with a comma or semicolon right below."""
    return bool(_NAME_OVER_TEXT.match(sample.lstrip('\r\n')))


def _first_line(sample: str) -> str:
    return re.split(r'[\r\n]', sample.lstrip('\r\n'), maxsplit=1)[0]


def _fit(sample: str, separator: str) -> tuple[int, int, int]:
    """Scores a separator by how many rows it splits, how many of them agree on a width, and that width."""
    rows = csv.reader(io.StringIO(sample, newline=''), delimiter=separator, skipinitialspace=True, strict=True)
    widths: list[int] = []
    with suppress(csv.Error):  # with the wrong separator, text seems to follow a closing quote
        widths.extend(map(len, islice(filter(None, rows), _SAMPLE_ROWS)))
    split = Counter(width for width in widths if width > 1)
    if not split or (widths[0] == 1 and 2 * split.total() < len(widths)):
        return 0, 0, 0
    width, agreeing = split.most_common(1)[0]
    return split.total(), agreeing, width
