"""A group of the plan's sources, as the source of a leg."""

from collections import deque
from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from contextlib import aclosing
from itertools import accumulate
from typing import NamedTuple

from dataset_merge.closing.provenance.free_rows import explain
from dataset_merge.contract.step import Batches, Wanted
from dataset_merge.contract.work import Counts, Delivery
from dataset_merge.errors import Code, RunError
from dataset_merge.machine import MB
from dataset_merge.rows.batch import Batch
from dataset_merge.sources.plan import Obstacle, Unreadable
from dataset_merge.sources.reader import Reader, whole_pages

_UNIT_BYTES = 12 * MB
_UNIT_ROWS = 50_000
_EMPTY_ROWS_AT_ONCE = 50_000


class Pages(NamedTuple):
    """The size of the pages that a function gets."""

    rows: int
    bytes_max: int | None


class Reading:
    def __init__(
        self,
        reader: Reader,
        group: str,
        counts: Counts,
        *,
        pages: Pages | None,
        stop: int | None = None,
        cut_rows: int | None = None,
        on_batch: Callable[[Batch], None] | None = None,
    ) -> None:
        """With `pages`, each batch is one whole page. With `cut_rows`, none spans two runs of that many rows."""
        self._reader = reader
        self._group = group
        self._counts = counts
        self._pages = pages
        self._stop = stop
        self._cut_rows = cut_rows
        self._on_batch = on_batch
        self.counts: Sequence[Counts] = [counts]
        self.within_the_cap: Delivery | None = None
        """If set, no more rows are read than the maximum charge allows. If some prove to be free, more are read."""
        self.change_course: Callable[[int], Awaitable[bool]] | None = None
        """If set, a source that becomes unreadable is skipped. The callback first stores the position after it."""
        self._unit: deque[Batch] = deque()

    def is_between_units(self) -> bool:
        """Whether every page of the current unit has been handed on.

        A unit is a group of pages that are all read before any is handed on, so that a failed read never leaves a
        function's call in doubt.
        """
        return not self._unit

    async def look_ahead(self, wanted: Wanted, stop: int | None = None) -> Batches:
        purpose = 'Looking ahead' if stop is None else 'Catching up'
        async with aclosing(
            self._read(0, self._stop if stop is None else stop, wanted, purpose, again=stop is None)
        ) as batches:
            async for batch in batches:
                yield batch

    async def batches(self, start: int, wanted: Wanted) -> AsyncIterator[tuple[Batch, int]]:
        position = start
        end = min(self._reader.plan.size(self._group), self._stop or 2**62)
        while position < end:
            room = self.within_the_cap.room() if self.within_the_cap else None
            if self.within_the_cap and room == 0:
                await self.within_the_cap.stop_at_the_cap()
            stop = self._stop if room is None else min(end, position + room)
            async with aclosing(self._in_units(self._read(position, stop, wanted, 'Working'))) as batches:
                while True:
                    try:
                        batch = await anext(batches)
                    except StopAsyncIteration:
                        position = stop or end
                        break
                    except RunError as error:
                        position = await self._passed_over(error, position)
                        yield Batch([]), position
                        break
                    position += len(batch)
                    if self._on_batch:
                        self._on_batch(batch)
                    self._counts.rows_in = self._counts.rows_out = self._counts.rows_out + len(batch)
                    yield batch, position

    async def _read(
        self, start: int, stop: int | None, wanted: Wanted, purpose: str, *, again: bool = False
    ) -> Batches:
        is_counted = not any(source.is_estimate for source in self._reader.plan.sources)
        # No column is wanted, so only the number of rows matters, and the plan has that.
        if wanted is not None and not wanted and is_counted:
            end = min(self._reader.plan.size(self._group), stop or 2**62)
            for first in range(start, end, _EMPTY_ROWS_AT_ONCE):
                origins = range(first, min(end, first + _EMPTY_ROWS_AT_ONCE))
                yield Batch([b'{}'] * len(origins), origins)
            return
        async with aclosing(
            self._reader.batches(self._group, start=start, stop=stop, only=wanted or (), purpose=purpose, again=again)
        ) as batches:
            whole: AsyncIterator[Batch] = batches
            if self._pages:
                whole = whole_pages(batches, self._reader.plan, self._pages.rows, self._pages.bytes_max)
            async for batch in whole:
                for piece in batch.pages(self._cut_rows) if self._cut_rows else [batch]:
                    yield piece

    async def _in_units(self, batches: Batches) -> Batches:
        size = rows = 0
        async with aclosing(batches):
            async for batch in batches:
                self._unit.append(batch)
                if self._pages:
                    size += sum(map(len, batch.lines()))
                    rows += len(batch)
                    if size < _UNIT_BYTES and rows < _UNIT_ROWS:
                        continue
                size = rows = 0
                while self._unit:
                    yield self._unit.popleft()
        while self._unit:
            yield self._unit.popleft()

    async def _passed_over(self, error: RunError, position: int) -> int:
        """Skips a source that has become unreadable, and gives the position of its end. Other errors are raised."""
        if not self.change_course or (obstacle := Obstacle.behind(error)) is None:
            raise error
        sources = list(self._reader.plan.group(self._group).values())
        ends = zip(sources, accumulate(source.size for source in sources), strict=True)
        source, end = next((source, end) for source, end in ends if end > position)
        self._counts.lost_sources.append(lost := Unreadable(source.number, obstacle))
        if not await self.change_course(end):
            self._counts.lost_sources.pop()
            code = Code.PERMISSION_DENIED if obstacle is Obstacle.FORBIDDEN else Code.SOURCE_NOT_FOUND
            advice = 'Some of its rows may be half-way to the output. Restore it, or start anew.'
            raise RunError(code, f'{explain(lost)} {advice}', may_pass=True) from None
        return end
