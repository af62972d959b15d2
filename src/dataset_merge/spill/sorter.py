"""Sorts more rows than memory holds: it writes sorted runs to disk in small pages, and merges them."""

import asyncio
from bisect import bisect_left, bisect_right
from collections import deque
from collections.abc import AsyncIterator, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import chain
from math import ceil
from typing import Any, NamedTuple

from dataset_merge.machine import MB
from dataset_merge.rows.batch import Batch, cut_by_size
from dataset_merge.rows.forms import Packed, items_at, packed, unpacked
from dataset_merge.spill.scratch import RowStore, Scratch, pickled, unpickled

Keys = Any
"""Bytes for each row: a list, or a NumPy array of them that is padded with zeros."""
_ROW_OVERHEAD_BYTES = 200
_TABLE_ROW_OVERHEAD_BYTES = 50
_RUN_BYTES_MIN = 6 * MB
_SHORT_RUNS = 40
_PAGES_IN_A_PIECE = 64
_LARGER_FOR_A_TABLE = 4  # each of a table's runs and pages has a cost for every column


class Keyed(NamedTuple):
    keys: Keys
    batch: Batch

    def part(self, start: int, stop: int | None = None) -> 'Keyed':
        return Keyed(self.keys[start:stop], self.batch.part(start, stop))


@dataclass
class _Run:
    pages: deque[int]
    loaded: deque[Keyed] = field(default_factory=deque)
    wanted: int = 1
    """The run loads its next page when it has fewer rows loaded than this."""


class Sorter:
    """A stable sort: rows with equal keys keep their order. The result can be read only once."""

    def __init__(self, scratch: Scratch) -> None:
        self._scratch = scratch
        self._budget = scratch.budget
        self._runs: list[_Run] = []
        self._held: list[Keyed] = []
        self._held_bytes = 0
        self._spilled_bytes = 0

    @cached_property
    def _pages(self) -> RowStore:
        return self._scratch.store()

    def add(self, keys: Keys, batch: Batch) -> None:
        if not len(batch):
            return
        batch = batch.in_form(packed)
        self._held.append(Keyed(keys, batch))
        is_a_table = isinstance(batch.form, Packed)
        if isinstance(keys, list):
            self._held_bytes += sum(map(len, keys)) + _ROW_OVERHEAD_BYTES * len(keys)
        else:
            self._held_bytes += _TABLE_ROW_OVERHEAD_BYTES * len(keys)
        self._held_bytes += _size(batch)
        # A short run sorts within the processor's cache. Later runs are longer, so that few need merging.
        run_bytes = max(_RUN_BYTES_MIN * (_LARGER_FOR_A_TABLE if is_a_table else 1), self._spilled_bytes // _SHORT_RUNS)
        if self._held_bytes > min(self._budget.sorted_run_bytes, run_bytes):
            self._spill_a_run()

    async def batches(self) -> AsyncIterator[Batch]:
        for _, batch in self.keyed_batches():
            yield batch
            await asyncio.sleep(0)

    def keyed_batches(self) -> Iterator[Keyed]:
        """Yields the rows in order."""
        for rows, size in self._in_order():
            for keys, batch in _pieces(rows, size, self._budget.piece_bytes):
                yield Keyed(keys, batch.in_form(unpacked))

    def _in_order(self) -> Iterator[tuple[Keyed, int]]:
        """Gives the rows with about their size."""
        if self._held and not self._runs:
            rows = self._sorted_held()
            yield rows, _size(rows.batch)
        if self._held:
            self._spill_a_run()
        runs = self._runs
        while runs := [run for run in runs if run.pages or run.loaded]:
            size = self._load_pages(runs)
            rows = _sorted(_next_rows(runs))
            yield rows, _size(rows.batch) if isinstance(rows.batch.form, Packed) else size
        if self._runs:
            self._pages.close()

    def _sorted_held(self) -> Keyed:
        held = self._held
        self._held = []
        self._spilled_bytes += self._held_bytes
        self._held_bytes = 0
        return _sorted(held)

    def _spill_a_run(self) -> None:
        rows = self._sorted_held()
        page_bytes = self._budget.piece_bytes // _PAGES_IN_A_PIECE
        run = _Run(deque())
        for page in _as_pages(rows, page_bytes):
            run.pages += self._pages.add([page])
        self._runs.append(run)

    def _load_pages(self, runs: list[_Run]) -> int:
        """Gives the bytes that it has loaded."""
        size = 0
        for run in runs:
            if run.pages and sum(len(page.keys) for page in run.loaded) < run.wanted:
                page = self._pages.one(run.pages.popleft())
                size += len(page)
                run.loaded.append(unpickled(page))
                run.wanted = len(run.loaded[-1].keys)
        return size


def _next_rows(runs: list[_Run]) -> list[Keyed]:
    """Takes the loaded rows that no row still on the disk can come before."""
    lasts = ((bytes(run.loaded[-1].keys[-1]), number) for number, run in enumerate(runs) if run.pages)
    bound = min(lasts, default=None)
    taken: list[Keyed] = []
    for number, run in enumerate(runs):
        cut = bisect_left if bound and number > bound[1] else bisect_right
        while run.loaded:
            page = run.loaded[0]
            count = cut(page.keys, bound[0]) if bound else len(page.keys)
            if count == len(page.keys):
                taken.append(run.loaded.popleft())
                continue
            if count:
                taken.append(page.part(0, count))
                run.loaded[0] = page.part(count)
            break
    return taken


def as_listed(keys: Keys) -> list[bytes]:
    return keys if isinstance(keys, list) else keys.tolist()


def _sorted(parts: Sequence[Keyed]) -> Keyed:
    batch = Batch.joined([part.batch for part in parts], None)
    if any(isinstance(part.keys, list) for part in parts):
        keys = list(chain.from_iterable(as_listed(part.keys) for part in parts))
        order = sorted(range(len(keys)), key=keys.__getitem__)
        return Keyed(items_at(keys, order), batch.take(order))
    import numpy as np  # noqa: PLC0415 - the keys are its arrays

    padded = np.concatenate([part.keys for part in parts])
    each_byte = padded.view(np.uint8).reshape(len(padded), -1)
    varying = [at for at in range(padded.itemsize) if (each_byte[:, at] != each_byte[0, at]).any()]
    words = np.zeros((len(padded), max(8, ceil(len(varying) / 8) * 8)), np.uint8)  # eight bytes compare as one integer
    words[:, : len(varying)] = each_byte[:, varying]
    indexes: Any = np.lexsort(words.view('>u8').astype(np.uint64).T[::-1])
    return Keyed(padded[indexes], batch.take(indexes))


def _size(batch: Batch) -> int:
    return batch.form.size if isinstance(batch.form, Packed) else sum(map(len, batch.lines()))


def _as_pages(rows: Keyed, page_bytes: int) -> Iterator[bytes]:
    """Encodes the rows as pages. Each is sized from the one before, as measuring rows in their sorted order is slow."""
    start = 0
    count = 1
    total = len(rows.keys)
    if isinstance(rows.batch.form, Packed):  # each page repeats the table's layout, which may be large
        page_bytes = _LARGER_FOR_A_TABLE * max(page_bytes, len(pickled(rows.part(0, 0))))
    while start < total:
        page = pickled(rows.part(start, start + count))
        if count == 1 or len(page) < 2 * page_bytes:
            start += count
            yield page
        count = max(1, min(16 * count, count * page_bytes // len(page), total))


def _pieces(rows: Keyed, size: int, piece_bytes: int) -> Iterator[Keyed]:
    if size <= 2 * piece_bytes:
        yield rows
    elif isinstance(rows.batch.form, Packed):
        count = max(1, len(rows.keys) * piece_bytes // size)
        yield from (rows.part(start, start + count) for start in range(0, len(rows.keys), count))
    else:
        start = 0
        for lines in cut_by_size(rows.batch.lines(), piece_bytes):
            yield rows.part(start, start + len(lines))
            start += len(lines)
