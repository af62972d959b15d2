"""Cuts the rows into the pages that a function gets, and hands them on in units.

A unit is a group of pages that are all read before any is handed on, so that a failed read never leaves a function's
call in doubt.
"""

import sys
from bisect import bisect_left
from collections import deque
from collections.abc import AsyncGenerator
from contextlib import aclosing
from itertools import accumulate

from dataset_merge.machine import MB
from dataset_merge.rows.batch import Batch
from dataset_merge.sources.plan import Plan

_UNIT_BYTES = 12 * MB
_UNIT_ROWS = 50_000


class Pages:
    def __init__(self, plan: Plan, page_rows: int, page_bytes_max: int | None) -> None:
        self._plan = plan
        self._page_rows = page_rows
        self._page_bytes_max = page_bytes_max or sys.maxsize
        self._unit = deque[Batch]()

    def is_between_units(self) -> bool:
        """Whether every page of the current unit has been handed on."""
        return not self._unit

    async def whole(self, batches: AsyncGenerator[Batch]) -> AsyncGenerator[Batch]:
        """Regroups batches into pages. One ends at a multiple of its size, at its most bytes, or with its source."""
        pieces: list[Batch] = []
        room = self._page_bytes_max
        async with aclosing(batches):
            async for batch in batches:
                waiting = deque(batch.pages(self._page_rows))
                while waiting:
                    piece = waiting.popleft()
                    ends = list(accumulate(map(len, piece.lines())))
                    fitting = bisect_left(ends, room) + 1
                    if fitting < len(piece):
                        waiting.appendleft(piece.part(fitting))
                        piece = piece.part(0, fitting)
                    pieces.append(piece)
                    room -= ends[len(piece) - 1]
                    if room <= 0 or self._ends_a_page(piece):
                        yield Batch.joined(pieces, pieces[0].place)
                        pieces = []
                        room = self._page_bytes_max
        if pieces:
            yield Batch.joined(pieces, pieces[0].place)

    async def in_units(self, pages: AsyncGenerator[Batch]) -> AsyncGenerator[Batch]:
        size = 0
        rows = 0
        async with aclosing(pages):
            async for page in pages:
                self._unit.append(page)
                size += sum(map(len, page.lines()))
                rows += len(page)
                if size >= _UNIT_BYTES or rows >= _UNIT_ROWS:
                    size = 0
                    rows = 0
                    while self._unit:
                        yield self._unit.popleft()
        while self._unit:
            yield self._unit.popleft()

    def _ends_a_page(self, piece: Batch) -> bool:
        assert piece.place  # noqa: S101
        end = piece.place.offset + len(piece)
        return end % self._page_rows == 0 or end == self._plan.sources[piece.place.source].stop
