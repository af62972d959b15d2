"""Which character separates a file's cells."""

import csv
import io
import re
from collections import Counter
from contextlib import suppress
from itertools import islice

_SEPARATORS = '\t;,|'  # in a tie the earlier wins, as cells hold commas far more often than tabs
_SAMPLE_ROWS = 50
_ONE_COLUMN = re.compile(r'"?[\w/.-]+"?(?:\r\n?|\n)\S')


def separator_of(sample: str) -> str:
    """Guesses the separator. `csv.Sniffer` is misled by titles and decimal commas, and is very slow on long cells."""
    fits = {separator: _fit(sample, separator) for separator in _SEPARATORS}
    best = max(fits, key=fits.__getitem__)
    return best if fits[best][0] and not _ONE_COLUMN.match(sample) else ','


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
