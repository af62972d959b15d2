"""Finds how many rows a dataset has. If it must wait for that to settle, it downloads the first rows meanwhile."""

import asyncio
from contextlib import aclosing, suppress
from datetime import UTC, datetime

from dataset_merge.concurrency import now
from dataset_merge.door import Door
from dataset_merge.errors import RunError
from dataset_merge.sources.downloaded import Downloaded
from dataset_merge.sources.plan import Source
from dataset_merge.sources.read_ahead import ReadAhead, Span
from dataset_merge.sources.wanted import MAIN, SourceRequest
from dataset_merge.storages.interface import DatasetInfo, RefusedError, RunInfo, Tail, UnansweredError

COUNT_LAG_SECS = 5


class Counting:
    def __init__(self, door: Door, request: SourceRequest, downloaded: Downloaded) -> None:
        self._door = door
        self._storage = door.storage
        self._request = request
        self._downloaded = downloaded
        self._one_at_a_time = asyncio.Lock()  # each reading takes the whole budget for pages on their way

    async def tail(self, group: str, dataset: DatasetInfo, run: RunInfo | None) -> Tail:
        """Rows pushed a moment ago may not be readable yet, and that is just when a webhook fires."""
        settled_at = now()
        if changed := max(filter(None, [dataset.modified_at, run.finished_at if run else None]), default=None):
            settled_at += COUNT_LAG_SECS - max(0.0, (datetime.now(UTC) - changed).total_seconds())
        early = None
        if settled_at > now() and self._may_read_early(group):
            with suppress(RefusedError, UnansweredError):  # the count below meets the same obstacle, and explains it
                early = await self._storage.tail(dataset.id, dataset.stated_rows)
        if early and early.last_row:
            await self._read_early(dataset.id, early, settled_at)
        await asyncio.sleep(max(0.0, settled_at - now()))
        tail = await self._storage.sure_tail(dataset.id, dataset.stated_rows)
        if early and early != tail:  # a row that showed late may stand before those that were read
            self._downloaded.forget(dataset.id)
        return tail

    def _may_read_early(self, group: str) -> bool:
        columns = self._request.columns_read_first
        is_read_through = not (self._request.is_sliced or self._request.skip_unreadable)
        return group == MAIN and is_read_through and (columns is None or bool(columns))

    async def _read_early(self, dataset_id: str, early: Tail, until: float) -> None:
        row_bytes = len(early.last_row or b'')
        fields = self._request.fields_to_ask_for(MAIN, row_bytes, self._request.columns_read_first or ())
        count = early.count
        source = Source(group=MAIN, label='', count=count, stop=count, row_bytes=row_bytes, dataset_id=dataset_id)
        span = Span(0, source, 0, count, fields)
        read_ahead = ReadAhead(self._storage, self._door.machine, self._request.parallel_loads)
        async with self._one_at_a_time:
            with suppress(RunError):  # the rest is read later, when a failure can be explained
                async with aclosing(read_ahead.pages([span] if now() < until else [])) as pages:
                    async for part, page in pages:
                        self._downloaded.keep(part, page.rows)
                        if now() > until or self._downloaded.is_full:
                            read_ahead.ask_for_no_more()
