"""Reads datasets with several requests at once, in order, in bounded memory.

Requests are for a number of rows, but memory is bounded in bytes. Each request is therefore sized from the rows last
seen, and is cut off if its reply turns out much larger. The rows that it missed are asked for in smaller requests.
"""

import asyncio
from collections import deque
from collections.abc import AsyncGenerator, Iterable, Sequence
from dataclasses import dataclass, replace

from dataset_merge.concurrency import abandon
from dataset_merge.errors import Code, RunError
from dataset_merge.machine import MB, Machine
from dataset_merge.rows import codec
from dataset_merge.sources.access import reading_dataset
from dataset_merge.sources.plan import Source
from dataset_merge.storages.interface import Page, Storage

PAGE_ROWS_MAX = 20_000
_SHARE_OF_MEMORY = 1 / 18
_BYTES_AHEAD_MAX = 256 * MB
_FIRST_PAGE_ROWS_MAX = 2000
_PAGE_BYTES_MIN = MB
_PAGE_BYTES_MAX = 6 * MB
ROW_OVERHEAD_BYTES = 48  # what a bytes object in a list costs besides its content
_PROJECTED_PAGE_GAIN = 8  # pages of a few columns grow by this at most, as the server still reads whole rows
_REREAD_AFTER_SECS = (0.5, 5)
_DEPTH_THAT_ALWAYS_PARSES = 200


@dataclass(frozen=True)
class Span:
    index: int
    source: Source
    start: int
    stop: int
    fields: Sequence[str] = ()

    @property
    def size(self) -> int:
        return self.stop - self.start


class ReadAhead:
    def __init__(self, storage: Storage, machine: Machine, parallel_loads: int) -> None:
        budget_bytes = min(_BYTES_AHEAD_MAX, machine.share_of_memory(_SHARE_OF_MEMORY))
        self._storage = storage
        self._width = max(1, min(parallel_loads, budget_bytes // _PAGE_BYTES_MIN))
        self._page_bytes = min(_PAGE_BYTES_MAX, budget_bytes // self._width)
        self._row_bytes: dict[int, float] = {}
        self._waiting: deque[Span] = deque()
        self._running: deque[tuple[Span, asyncio.Task[Page]]] = deque()

    def pages(self, spans: Iterable[Span]) -> AsyncGenerator[tuple[Span, Page]]:
        """The first requests go out at once. If no page is ever taken, `close` must be called."""
        self._waiting.extend(spans)
        self._fill()
        return self._pages()

    async def _pages(self) -> AsyncGenerator[tuple[Span, Page]]:
        try:
            while self._running:
                page = await self._running[0][1]
                span, _ = self._running.popleft()
                latest = page.rows[-max(1, len(page.rows) // 4) :]
                self._row_bytes[span.index] = sum(map(len, latest)) / len(latest)
                if len(page.rows) < span.size:
                    self._ask_again(replace(span, start=span.start + len(page.rows)))
                self._fill()
                yield span, page
        finally:
            self.close()

    def ask_for_no_more(self) -> None:
        """The pages that are on their way still come."""
        self._waiting.clear()

    def close(self) -> None:
        abandon(task for _, task in self._running)
        self._running.clear()

    def _fill(self) -> None:
        while self._waiting and len(self._running) < self._width:
            span = self._waiting.popleft()
            middle = span.start + self._page_rows(span)
            if middle < span.stop:
                self._waiting.appendleft(replace(span, start=middle))
                span = replace(span, stop=middle)
            self._running.append((span, asyncio.create_task(self._read(span))))

    def _ask_again(self, rest: Span) -> None:
        if rest.size <= 3 * self._page_rows(rest):
            self._running.appendleft((rest, asyncio.create_task(self._read(rest))))
        else:  # rows have become far larger, so the requests behind this one are wrongly sized too
            self._waiting.extendleft(reversed([rest, *(span for span, _ in self._running)]))
            self.close()

    def _page_rows(self, span: Span) -> int:
        stored = self._page_bytes / (span.source.row_bytes + ROW_OVERHEAD_BYTES)
        stored *= _PROJECTED_PAGE_GAIN if span.fields else 1
        if span.index not in self._row_bytes:
            return max(1, int(min(stored, _FIRST_PAGE_ROWS_MAX)))
        seen = self._page_bytes / (self._row_bytes[span.index] + ROW_OVERHEAD_BYTES)
        return max(1, int(min(seen, stored if span.fields else seen, PAGE_ROWS_MAX)))

    async def _read(self, span: Span) -> Page:
        page = await self._request(span, span.fields)
        for delay in _REREAD_AFTER_SECS:
            if _is_sound(page, span):
                break
            # New rows can be slow to show, and a projection may leave out rows that have none of its fields.
            await asyncio.sleep(0 if page.projected else delay)
            page = await self._request(span, ())
        if not _is_sound(page, span):
            raise RunError(
                Code.SOURCE_GAP,
                f'The dataset "{span.source.label}" did not give its rows {span.start:,} to {span.stop - 1:,} whole. '
                'Check that it still holds them.',
                may_pass=True,
            )
        return page

    async def _request(self, span: Span, fields: Sequence[str]) -> Page:
        with reading_dataset(span.source.label):
            return await self._storage.read_rows(
                span.source.dataset_id or '',
                span.start,
                span.size,
                enough_bytes=3 * self._page_bytes // 2,
                fields=fields,
            )


def _is_sound(page: Page, span: Span) -> bool:
    """Whether the page has the rows that were asked for, and is neither an error page nor cut off in mid-row."""
    rows = page.rows
    if not rows or len(rows) > span.size or (len(rows) < span.size and not page.cut):
        return False
    return _is_whole(rows[0]) and _is_whole(rows[-1])


def _is_whole(row: bytes) -> bool:
    try:
        codec.split_fields(row)
    except RunError:  # a row that is too deep to parse is for the job to judge, wherever in a page it falls
        return codec.is_deeper_than(row, _DEPTH_THAT_ALWAYS_PARSES) and codec.is_closed(row)
    return True
