"""Sorts more rows than memory holds: it writes sorted runs to disk in small pages, and merges them."""

import asyncio
from bisect import bisect_left, bisect_right
from collections import deque
from collections.abc import AsyncIterator, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from operator import itemgetter

import msgspec

from dataset_merge.machine import MB
from dataset_merge.rows.batch import Batch, RowTags, cut_by_size
from dataset_merge.spill.scratch import RowStore, Scratch

KeyedRow = tuple[bytes, bytes, int, RowTags]
"""A key, a row, its origin and its tags."""
_key = itemgetter(0)
_row = itemgetter(1)
_decode = msgspec.msgpack.Decoder(list[KeyedRow]).decode
_ROW_OVERHEAD_BYTES = 200
_RUN_BYTES_MIN = 6 * MB
_SHORT_RUNS = 40
_PAGES_IN_A_PIECE = 64


@dataclass
class _Run:
    pages: deque[int]
    loaded: list[KeyedRow] = field(default_factory=list)
    wanted: int = 1
    """The run loads its next page when it has fewer rows loaded than this."""


class Sorter:
    """A stable sort: rows with equal keys keep their order. The result can be read only once."""

    def __init__(self, scratch: Scratch) -> None:
        self._scratch = scratch
        self._budget = scratch.budget
        self._runs: list[_Run] = []
        self._held: list[KeyedRow] = []
        self._held_bytes = 0
        self._spilled_bytes = 0

    @cached_property
    def _pages(self) -> RowStore:
        return self._scratch.store()

    def add(self, keys: Sequence[bytes], batch: Batch) -> None:
        lines = batch.lines()
        self._held += zip(keys, lines, batch.origins, batch.tags_by_row(), strict=True)
        self._held_bytes += sum(map(len, lines)) + sum(map(len, keys)) + _ROW_OVERHEAD_BYTES * len(lines)
        # A short run sorts within the processor's cache. Later runs are longer, so that few need merging.
        run_bytes = max(_RUN_BYTES_MIN, self._spilled_bytes // _SHORT_RUNS)
        if self._held_bytes > min(self._budget.sorted_run_bytes, run_bytes):
            self._spill_a_run()

    def _spill_a_run(self) -> None:
        self._held.sort(key=_key)
        run = _Run(deque())
        for page in _as_pages(self._held, self._budget.piece_bytes // _PAGES_IN_A_PIECE):
            run.pages += self._pages.add([page])
        self._runs.append(run)
        self._spilled_bytes += self._held_bytes
        self._held = []
        self._held_bytes = 0

    async def batches(self) -> AsyncIterator[Batch]:
        for rows in self.keyed_rows():
            _, lines, origins, tags = zip(*rows, strict=True)
            yield Batch.of_rows(list(lines), origins, tags)
            await asyncio.sleep(0)

    def keyed_rows(self) -> Iterator[list[KeyedRow]]:
        """Yields the rows in order, about a batch at a time."""
        self._held.sort(key=_key)
        runs = [*self._runs, _Run(deque(), self._held)]
        self._held = []
        ready: list[KeyedRow] = []
        size = 0
        piece_bytes = self._budget.piece_bytes
        while runs := [run for run in runs if run.pages or run.loaded]:
            more = self._next_rows(runs)
            ready += more
            size += sum(map(len, map(_row, more)))
            if size > piece_bytes or not any(run.pages for run in runs):
                yield from _pieces(ready, piece_bytes) if size > 2 * piece_bytes else filter(None, [ready])
                ready = []
                size = 0
        if self._runs:
            self._pages.close()

    def _next_rows(self, runs: list[_Run]) -> list[KeyedRow]:
        """Takes the loaded rows that no row still on the disk can come before, and sorts them."""
        for run in runs:
            if run.pages and len(run.loaded) < run.wanted:
                page = _decode(self._pages.one(run.pages.popleft()))
                run.loaded = run.loaded + page
                run.wanted = len(page)
        bound = min(((_key(run.loaded[-1]), number) for number, run in enumerate(runs) if run.pages), default=None)
        rows: list[KeyedRow] = []
        for number, run in enumerate(runs):
            cut = bisect_left if bound and number > bound[1] else bisect_right
            count = cut(run.loaded, bound[0], key=_key) if bound else len(run.loaded)
            rows += run.loaded[:count]
            del run.loaded[:count]
        rows.sort(key=_key)
        return rows


def _as_pages(rows: list[KeyedRow], page_bytes: int) -> Iterator[bytes]:
    """Encodes the rows as pages. Each is sized from the one before, as measuring rows in their sorted order is slow."""
    start = 0
    count = 1
    while start < len(rows):
        page = msgspec.msgpack.encode(rows[start : start + count])
        if count == 1 or len(page) < 2 * page_bytes:
            start += count
            yield page
        count = max(1, min(4 * count, count * page_bytes // len(page), len(rows)))


def _pieces(rows: list[KeyedRow], piece_bytes: int) -> Iterator[list[KeyedRow]]:
    start = 0
    for lines in cut_by_size(list(map(_row, rows)), piece_bytes):
        yield rows[start : start + len(lines)]
        start += len(lines)
