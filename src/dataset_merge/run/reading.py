"""A group of the plan's sources, as the source of a leg."""

from collections.abc import AsyncGenerator, AsyncIterator, Callable, Iterable, Sequence
from contextlib import aclosing
from itertools import accumulate
from typing import NamedTuple

from dataset_merge.contract.counts import Counts
from dataset_merge.contract.footprint import Wanted
from dataset_merge.contract.work import Batches
from dataset_merge.errors import Code, RunError
from dataset_merge.javascript.pages import Pages
from dataset_merge.report.tally import Tally
from dataset_merge.rows.batch import Batch
from dataset_merge.run.delivery import RunDelivery
from dataset_merge.sinks.state import Position
from dataset_merge.sources.plan import Obstacle, Unreadable
from dataset_merge.sources.reader import Reader
from dataset_merge.sources.wanted import MAIN

_EMPTY_ROWS_AT_ONCE = 50_000


class FewRows(NamedTuple):
    """The positions of the rows that must be whole. The others need only the columns that will have them dropped."""

    ranges: Sequence[range]
    deciding: Sequence[str]


class Reading:
    def __init__(
        self,
        reader: Reader,
        group: str,
        counts: Counts,
        *,
        pages: Pages | None = None,
        stop: int | None = None,
        cut_rows: int | None = None,
        on_batch: Callable[[Batch], None] | None = None,
        few_rows: FewRows | None = None,
    ) -> None:
        """With `pages`, each batch is one whole page. With `cut_rows`, none spans two runs of that many rows."""
        self._few_rows = few_rows
        self._reader = reader
        self._group = group
        self._counts = counts
        self._pages = pages
        self._stop = stop
        self._cut_rows = cut_rows
        self._on_batch = on_batch
        self.counts: Sequence[Counts] = [counts]

    def look_ahead(self, wanted: Wanted, stop: int | None = None) -> Batches:
        if stop is None:
            return self._read(0, self._stop, wanted, 'Looking ahead', again=True)
        return self._read(0, stop, wanted, 'Catching up')

    async def batches(self, start: int, wanted: Wanted) -> AsyncIterator[tuple[Batch, int]]:
        if start < self._end(self._stop):
            async with aclosing(self._counted(start, self._stop, wanted)) as batches:
                async for batch, position in batches:
                    yield batch, position

    async def rejected(self) -> AsyncIterator[Batch]:
        yield Batch([])

    def _end(self, stop: int | None) -> int:
        size = self._reader.plan.size(self._group)
        return min(size, stop) if stop else size

    async def _counted(self, start: int, stop: int | None, wanted: Wanted) -> AsyncGenerator[tuple[Batch, int]]:
        position = start
        batches = self._mixed(self._few_rows, wanted) if self._few_rows else self._read(start, stop, wanted, 'Working')
        async with aclosing(self._pages.in_units(batches) if self._pages else batches) as batches:
            async for batch in batches:
                position += len(batch)
                if self._on_batch and not self._few_rows:
                    self._on_batch(batch)
                self._counts.rows_out += len(batch)
                self._counts.rows_in = self._counts.rows_out
                yield batch, position

    async def _mixed(self, few_rows: FewRows, wanted: Wanted) -> Batches:
        """Gives every row from the first on, but with the wanted columns only where it lies in one of the ranges."""
        done = 0
        async with (
            aclosing(self._read(0, None, few_rows.deciding, 'Working')) as all_rows,
            aclosing(self._reader.batches_at(few_rows.ranges, wanted or ())) as fetched,
        ):
            whole = await anext(fetched, None)
            async for batch in all_rows:
                first = batch.origins[0]
                while done < first + len(batch):
                    if whole is not None and whole.origins[0] == done:
                        done += len(whole)
                        if self._on_batch:
                            self._on_batch(whole)
                        for piece in self._cut(whole):
                            yield piece
                        whole = await anext(fetched, None)
                    else:
                        gap = batch.part(done - first, None if whole is None else whole.origins[0] - first)
                        done += len(gap)
                        yield gap

    def _cut(self, batch: Batch) -> Iterable[Batch]:
        return batch.pages(self._cut_rows) if self._cut_rows else [batch]

    async def _read(
        self, start: int, stop: int | None, wanted: Wanted, purpose: str, *, again: bool = False
    ) -> Batches:
        is_counted = not any(source.is_estimate for source in self._reader.plan.sources)
        # No column is wanted, so only the number of rows matters, and the plan has that.
        if wanted is not None and not wanted and is_counted:
            end = self._end(stop)
            for first in range(start, end, _EMPTY_ROWS_AT_ONCE):
                origins = range(first, min(end, first + _EMPTY_ROWS_AT_ONCE))
                yield Batch([b'{}'] * len(origins), origins)
            return
        only = wanted or ()
        batches = self._reader.batches(self._group, start=start, stop=stop, only=only, purpose=purpose, again=again)
        async with aclosing(self._pages.whole(batches) if self._pages else batches) as batches:
            async for batch in batches:
                for piece in self._cut(batch):
                    yield piece


class ReadingOnDemand(Reading):
    """Reads no more rows than the maximum charge allows, and skips a source that becomes unreadable."""

    def __init__(
        self, reader: Reader, tally: Tally, delivery: RunDelivery, *, stop: int | None, cut_rows: int | None
    ) -> None:
        super().__init__(reader, MAIN, tally.read, stop=stop, cut_rows=cut_rows)
        self._tally = tally
        self._delivery = delivery

    async def batches(self, start: int, wanted: Wanted) -> AsyncIterator[tuple[Batch, int]]:
        position = start
        end = self._end(self._stop)
        while position < end:  # some rows may prove to be free, which leaves room for more
            room = self._delivery.room()
            if room == 0:
                await self._delivery.stop_at_the_cap()
            stop = self._stop if room is None else min(end, position + room)
            try:
                async with aclosing(self._counted(position, stop, wanted)) as batches:
                    async for batch, position in batches:
                        yield batch, position
                position = stop or end
            except RunError as error:
                position = await self._skip_the_source(error, position)
                yield Batch([]), position

    async def _skip_the_source(self, error: RunError, position: int) -> int:
        """Gives the position of its end, once the journal holds that. Any error but a lost source is raised."""
        obstacle = Obstacle.behind(error)
        if obstacle is None:
            raise error
        sources = list(self._reader.plan.group().values())
        ends = zip(sources, accumulate(source.size for source in sources), strict=True)
        source, end = next((source, end) for source, end in ends if end > position)
        lost = Unreadable(source.number, obstacle)
        self._counts.lost_sources.append(lost)
        if not await self._delivery.outbox.skip_to(Position(end, self._tally.saved())):
            self._counts.lost_sources.pop()
            code = Code.PERMISSION_DENIED if obstacle is Obstacle.FORBIDDEN else Code.SOURCE_NOT_FOUND
            advice = 'Some of its rows may be half-way to the output. Restore it, or start anew.'
            raise RunError(code, f'{lost.explanation} {advice}', may_pass=True) from None
        return end
