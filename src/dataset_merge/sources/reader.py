"""The plan as a stream of batches. Every run reads through this."""

import asyncio
import logging
import sys
from collections.abc import AsyncGenerator, Iterator, Sequence
from contextlib import aclosing
from dataclasses import dataclass
from itertools import groupby, pairwise, zip_longest
from operator import attrgetter
from typing import NamedTuple

from msgspec.structs import asdict

from dataset_merge.machine import MB, Machine
from dataset_merge.rows import codec
from dataset_merge.rows.batch import Batch, Place
from dataset_merge.rows.forms import Form, Lines
from dataset_merge.rows.renaming import give_new_names
from dataset_merge.sources.copies import Copies
from dataset_merge.sources.downloaded import Downloaded
from dataset_merge.sources.plan import Extent, Plan, PlanWithAnotherMain, extents_of
from dataset_merge.sources.read_ahead import ROW_OVERHEAD_BYTES, ReadAhead, Span
from dataset_merge.sources.wanted import DECISIONS, FILTER, MAIN, MASTER, SourceRequest
from dataset_merge.storages.interface import Page, Storage

log = logging.getLogger(__name__)

SOURCE_FIELD = '__datasetId__'
FEW_BYTES = 2 * MB
"""So little comes as quickly whole as in parts."""
_KEPT_WHOLE_BELOW_BYTES = 32 * MB


@dataclass
class Pass:
    """One reading of a group of sources, for the status line."""

    purpose: str
    total: int
    started: float
    done: int = 0


class _Read(NamedTuple):
    source: int
    offset: int
    rows: Form
    projected: bool = False


class Reader:
    def __init__(
        self,
        storage: Storage,
        plan: Plan,
        request: SourceRequest,
        copies: Copies,
        machine: Machine,
        downloaded: Downloaded,
        last_rows: dict[int, bytes],
    ) -> None:
        self.last_rows = last_rows
        """A row of each main dataset that planning has read, by its index in the plan."""
        self.plan = plan
        self.current_pass: Pass | None = None
        self._storage = storage
        self._request = request
        self._copies = copies
        self._machine = machine
        self._open: dict[ReadAhead, AsyncGenerator[tuple[Span, Page]]] = {}
        self._downloaded = downloaded
        self._deciding: Sequence[str] | None = None

    def batches(
        self,
        group: str = MAIN,
        *,
        start: int = 0,
        stop: int | None = None,
        only: Sequence[str] = (),
        purpose: str = 'Reading',
        again: bool = False,
        as_stored: bool = False,
    ) -> AsyncGenerator[Batch]:
        """Gives the rows from position `start` to `stop`. With `only`, any other column may be left out.

        `again` says that the rows will be read once more, so they are kept. A small group is then read whole at once.
        `as_stored` gives the rows without applying `renameColumns`, `fieldsToLoad` or `appendDatasetIds`.
        """
        if again and group == MAIN and self._deciding and only and set(only) <= set(self._deciding):
            only = self._deciding
        elif again and self._is_best_read_whole(group):
            only = ()
        keeps = again or (self._deciding is not None and group in (MAIN, FILTER))
        return self._read(group, [(start, stop)], None if as_stored else only, purpose, keeps=keeps)

    async def batches_at(self, ranges: Sequence[range], only: Sequence[str]) -> AsyncGenerator[Batch]:
        """Gives the main rows at these positions, which must be in order."""
        bounds: list[tuple[int, int | None]] = [(each.start, each.stop) for each in ranges]
        await self._download_by_turns([span for start, stop in bounds for span in self._spans(MAIN, start, stop, only)])
        async with aclosing(self._read(MAIN, bounds, only, 'Fetching', keeps=False)) as batches:
            async for batch in batches:
                yield batch

    def bytes_in(self, group: str = MAIN) -> int:
        """A guess from one row of each dataset."""
        return sum((source.row_bytes + ROW_OVERHEAD_BYTES) * source.size for source in self.plan.group(group).values())

    def keep_the_columns(self, deciding: Sequence[str]) -> None:
        """From now on a look at one of these columns gets them all, and they and the lists are downloaded only once."""
        self._deciding = deciding

    async def stop_keeping(self) -> None:
        """Ends the passes that are under way. The pages that they have asked for are still kept."""
        self._deciding = None
        for read_ahead, pages in list(self._open.items()):
            read_ahead.ask_for_no_more()
            async for span, page in pages:
                self._downloaded.keep(span, page.rows)

    async def _download_by_turns(self, spans: list[Span]) -> None:
        """The API's limit on reads is for each dataset, so many short spans come soonest if datasets take turns."""
        by_source = [list(alike) for _, alike in groupby(spans, attrgetter('index'))]
        if len(by_source) == len(spans):
            return
        by_turns = [span for turn in zip_longest(*by_source) for span in turn if span]
        async with aclosing(self._dataset_pages(by_turns, keeps=True)) as pages:
            async for _ in pages:
                if self._downloaded.is_full:
                    return

    def _is_best_read_whole(self, group: str) -> bool:
        is_wanted_whole = self._request.columns_read_first is None
        return self.bytes_in(group) < (_KEPT_WHOLE_BELOW_BYTES if is_wanted_whole else FEW_BYTES)

    async def _read(
        self, group: str, bounds: list[tuple[int, int | None]], only: Sequence[str] | None, purpose: str, *, keeps: bool
    ) -> AsyncGenerator[Batch]:
        """If `only` is None, the rows come whole and as they are stored."""
        spans = [span for start, stop in bounds for span in self._spans(group, start, stop, only)]
        progress = Pass(purpose, sum(span.size for span in spans), asyncio.get_running_loop().time())
        next_starts = {stop: start for (_, stop), (start, _) in pairwise(bounds)}
        position = bounds[0][0] if bounds else 0
        for is_dataset, alike in groupby(spans, lambda span: bool(span.source.dataset_id)):
            its_spans = list(alike)
            pages = self._dataset_pages(its_spans, keeps=keeps) if is_dataset else self._copy_pages(its_spans)
            async with aclosing(pages):
                async for index, offset, rows, projected in pages:
                    self._machine.check_memory()
                    label = self.plan.sources[index].label
                    log.debug('Read rows %d to %d of "%s".', offset, offset + len(rows) - 1, label)
                    batch = Batch(rows, range(position, position + len(rows)), place=Place(index, offset))
                    position = next_starts.get(position + len(rows), position + len(rows))
                    if self._request.reshapes_rows and only is not None and group not in (MASTER, DECISIONS):
                        self._shape(batch, group, label, projected=projected)
                    self.current_pass = progress
                    progress.done += len(rows)
                    progress.total = max(progress.total, progress.done)
                    yield batch

    def shaped(self, rows: list[bytes]) -> list[bytes]:
        """Some rows of the main sources, as a step would get them."""
        batch = Batch(rows)
        self._shape(batch, MAIN, '', projected=False)
        return batch.lines()

    def _shape(self, batch: Batch, group: str, label: str, *, projected: bool) -> None:
        """Applies `renameColumns`, `fieldsToLoad` and `appendDatasetIds`."""
        names = self._request.fields_loaded(group)
        if self._request.new_names:
            give_new_names(batch, self._request.new_names)
        if names and (not projected or self._request.new_names or any('.' in name for name in names)):
            batch.pick(names)
        if self._request.tag_rows and batch.table_names() is not None:
            batch.put(SOURCE_FIELD, [label] * len(batch))
        elif self._request.tag_rows:
            batch.rewrite(codec.all_with_last_fields(batch.lines(), {SOURCE_FIELD: label}))

    async def try_renaming(self) -> None:
        """Renames the columns of every row once, so that a clash between two of them comes before any write."""
        if new_names := list(self._request.new_names.values()):
            for group in self._request.groups.keys() - {MASTER, DECISIONS}:
                async for _ in self.batches(group, only=new_names, purpose='Checking the names', again=group == MAIN):
                    pass

    def with_another_main(self, group: str) -> 'Reader':
        plan = PlanWithAnotherMain(**asdict(self.plan), main=group)
        reader = Reader(self._storage, plan, self._request, self._copies, self._machine, self._downloaded, {})
        reader._open = self._open
        return reader

    def extents(self, group: str = MAIN) -> list[Extent]:
        return extents_of(self.plan, group, by_number=self._request.hides_names)

    def examples(self, group: str = MAIN) -> list[bytes]:
        """A row from each of the group's files, which shows its columns even if it has no rows."""
        rows = list(filter(None, map(self._copies.example, self.plan.group(group).values())))
        return self.shaped(rows) if group == MAIN else rows

    def close(self) -> None:
        """Ends the requests of any pass that was left half-way."""
        for read_ahead in self._open:
            read_ahead.close()

    def _spans(self, group: str, start: int, stop: int | None, only: Sequence[str] | None) -> Iterator[Span]:
        position = 0
        for index, source in self.plan.group(group).items():
            first = source.start + max(0, start - position)
            last = source.stop if stop is None else min(source.stop, source.start + stop - position)
            position += source.size
            if first < last:
                fields = [] if only is None else self._request.fields_to_ask_for(group, source.row_bytes, only)
                yield Span(index, source, first, last, fields)

    async def _dataset_pages(self, spans: list[Span], *, keeps: bool) -> AsyncGenerator[_Read]:
        parts = [part for span in spans for part in self._downloaded.parts_of(span)]
        read_ahead = ReadAhead(self._storage, self._machine, self._request.parallel_loads)
        pages = read_ahead.pages(part for part, kept in parts if kept is None)
        self._open[read_ahead] = pages
        try:
            for part, kept in parts:
                for offset, rows in kept or ():
                    yield _Read(part.index, offset, Lines(rows))
                    await asyncio.sleep(0)
                left = part.size if kept is None else 0
                while left:
                    span, page = await anext(pages)
                    left -= len(page.rows)
                    if keeps:
                        self._downloaded.keep(span, page.rows)
                    yield _Read(span.index, span.start, Lines(page.rows), page.projected)
        finally:
            read_ahead.close()
            await self._open.pop(read_ahead).aclose()

    async def _copy_pages(self, spans: list[Span]) -> AsyncGenerator[_Read]:
        stops = [
            sys.maxsize if span.source.is_estimate and span.stop == span.source.stop else span.stop for span in spans
        ]
        for span, stop in zip(spans, stops, strict=True):
            offset = 0
            for rows in self._copies.blocks(span.source):
                if wanted := range(len(rows))[max(0, span.start - offset) : stop - offset]:
                    part = rows if len(wanted) == len(rows) else rows.taken(wanted)
                    yield _Read(span.index, max(offset, span.start), part)
                offset += len(rows)
                if offset >= stop:
                    break
                await asyncio.sleep(0)  # a disk never makes the loop wait, and events must still get through
