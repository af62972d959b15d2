"""The plan as a stream of batches. Every run reads through this."""

import asyncio
import logging
import sys
from collections.abc import AsyncGenerator, Iterator, Sequence
from contextlib import aclosing
from dataclasses import dataclass
from itertools import groupby
from typing import NamedTuple

from msgspec.structs import asdict

from dataset_merge.machine import MB, Machine
from dataset_merge.rows import codec, paths
from dataset_merge.rows.batch import Batch, Place
from dataset_merge.rows.forms import Form, Lines
from dataset_merge.rows.renaming import give_new_names, names_before
from dataset_merge.sources.copies import Copies
from dataset_merge.sources.plan import Extent, Plan, PlanWithAnotherMain, extents_of
from dataset_merge.sources.read_ahead import ROW_OVERHEAD_BYTES, ReadAhead, Span
from dataset_merge.sources.wanted import DECISIONS, MAIN, MASTER, SourceRequest
from dataset_merge.storages.interface import Storage

log = logging.getLogger(__name__)

SOURCE_FIELD = '__datasetId__'
_READ_AHEAD_SHARE = 1 / 18
_READ_AHEAD_BYTES_MAX = 256 * MB
_KEPT_SHARE = 1 / 20
_PROJECT_FROM_ROW_BYTES = 200  # below this, whole rows cost no more than their keys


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
    is_projected: bool = False


class Reader:
    def __init__(
        self,
        storage: Storage,
        plan: Plan,
        request: SourceRequest,
        copies: Copies,
        machine: Machine,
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
        self._open: set[ReadAhead] = set()
        self._kept: dict[str, list[Batch]] = {}

    async def batches(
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

        `again` says that all the rows will be read once more, so that a small group is kept and downloaded only once.
        `as_stored` gives the rows without applying `renameColumns`, `fieldsToLoad` or `appendDatasetIds`.
        """
        is_whole = not start and stop is None and not as_stored
        if group in self._kept and is_whole:
            for batch in self._kept[group]:
                yield batch.part()
                await asyncio.sleep(0)
            return
        room = self._machine.share_of_memory(_KEPT_SHARE)
        sizes = ((source.row_bytes + ROW_OVERHEAD_BYTES) * source.size for source in self.plan.group(group).values())
        is_remote = any(source.dataset_id for source in self.plan.group(group).values())
        keep = again and is_whole and is_remote and sum(sizes) < room
        kept: list[Batch] = []
        async with aclosing(self._read(group, start, stop, () if keep else only, purpose, as_stored)) as batches:
            async for batch in batches:
                room -= sum(map(len, batch.lines())) if keep else 0
                keep = keep and room > 0
                kept = [*kept, batch.part()] if keep else []
                yield batch
        if keep:
            self._kept[group] = kept

    async def _read(
        self, group: str, start: int, stop: int | None, only: Sequence[str], purpose: str, as_stored: bool
    ) -> AsyncGenerator[Batch]:
        spans = list(self._spans(group, start, stop, None if as_stored else only))
        progress = Pass(purpose, sum(span.size for span in spans), asyncio.get_running_loop().time())
        for is_dataset, alike in groupby(spans, lambda span: bool(span.source.dataset_id)):
            async with aclosing((self._dataset_pages if is_dataset else self._copy_pages)(list(alike))) as pages:
                async for index, offset, rows, projected in pages:
                    self._machine.check_memory()
                    label = self.plan.sources[index].label
                    log.debug('Read rows %d to %d of "%s".', offset, offset + len(rows) - 1, label)
                    first = start + progress.done
                    batch = Batch(rows, range(first, first + len(rows)), place=Place(index, offset))
                    if self._request.reshapes_rows and not as_stored and group not in (MASTER, DECISIONS):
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
        names = self._request.fields_to_load if group in self._request.projected_groups else []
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
        reader = Reader(self._storage, plan, self._request, self._copies, self._machine, {})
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
        loaded = self._request.fields_to_load if group in self._request.projected_groups else []
        for index, source in self.plan.group(group).items():
            first = source.start + max(0, start - position)
            last = source.stop if stop is None else min(source.stop, source.start + stop - position)
            position += source.size
            names = () if only is None else loaded or (only if source.row_bytes >= _PROJECT_FROM_ROW_BYTES else ())
            if first < last:
                yield Span(
                    index, source, first, last, paths.top_level_names(names_before(self._request.new_names, names))
                )

    async def _dataset_pages(self, spans: list[Span]) -> AsyncGenerator[_Read]:
        budget = min(_READ_AHEAD_BYTES_MAX, self._machine.share_of_memory(_READ_AHEAD_SHARE))
        read_ahead = ReadAhead(self._storage, budget, self._request.parallel_loads)
        self._open.add(read_ahead)
        async with aclosing(read_ahead.pages(spans)) as pages:
            async for span, page in pages:
                yield _Read(span.index, span.start, Lines(page.rows), page.projected)
        self._open.discard(read_ahead)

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
