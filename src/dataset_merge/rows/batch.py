"""The unit in which rows travel."""

from bisect import bisect_left
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import accumulate


@dataclass(frozen=True)
class Batch:
    """Consecutive rows of one source, each a JSON object on one line.

    Where batches are cut depends on timing and memory, so nothing that is written may depend on it.
    """

    rows: list[bytes]
    source: int
    """The source's place in the plan."""
    offset: int
    """Of the first row, within its source."""
    position: int
    """Of the first row, among all the rows that the plan reads."""

    @property
    def end(self) -> int:
        return self.position + len(self.rows)

    def cut_at_multiples(self, size: int) -> Iterator['Batch']:
        """Pieces that each lie within one page of this size."""
        start = 0
        while start < len(self.rows):
            stop = start + size - (self.offset + start) % size
            yield replace(self, rows=self.rows[start:stop], offset=self.offset + start, position=self.position + start)
            start = stop


def cut_by_size(rows: list[bytes], size: int) -> Iterator[list[bytes]]:
    """Pieces of about this many bytes."""
    ends, start = list(accumulate(map(len, rows), initial=0)), 0
    while start < len(rows):
        stop = bisect_left(ends, ends[start] + size)
        yield rows[start:stop]
        start = stop
