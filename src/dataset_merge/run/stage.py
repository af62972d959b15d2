"""The target of a leg whose rows cannot be made again, and then the source of the next leg."""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Sequence
from contextlib import AsyncExitStack
from typing import TYPE_CHECKING

from msgspec.structs import replace

from dataset_merge.concurrency import abandon, now
from dataset_merge.contract.counts import Counts
from dataset_merge.contract.footprint import Wanted
from dataset_merge.contract.step import Step
from dataset_merge.contract.work import Batches
from dataset_merge.errors import Code, RunError
from dataset_merge.javascript.pages import Pages
from dataset_merge.rows import paths
from dataset_merge.rows.batch import Batch, Tag
from dataset_merge.rows.columns import picked
from dataset_merge.run.delivery import RunDelivery
from dataset_merge.run.leg import Leg
from dataset_merge.sinks.journal import Parts
from dataset_merge.sinks.state import Manifest, Part, Position

if TYPE_CHECKING:
    from dataset_merge.javascript.worker import Worker

_UNIT_SECS = 30


class Stage:
    """Stores rows in the journal. Functions are called in units: groups of calls that are committed together.

    The journal says when a unit has begun, and a stop waits until the unit is committed.
    """

    counts: Sequence[Counts] = ()
    is_for_good = False
    keeps_history = True

    def __init__(
        self,
        name: str,
        delivery: RunDelivery,
        worker: 'Worker | None',
        wanted: Wanted,
        pages: Pages | None,
    ) -> None:
        """With `pages`, the stage commits after each unit of them. Otherwise it commits once, at the end."""
        self._name = name
        self._delivery = delivery
        self._ledger = delivery.ledger
        self._stop = delivery.door.stop
        self._worker = worker
        self._pages = pages
        self._may_call_again = not worker or worker.functions.may_be_called_again
        self.wanted = wanted
        self.manifest = self._ledger.answers.stages.get(name, Manifest())
        self.position = self.manifest.position
        self._rows = self._parts(self.manifest.parts)
        self._rejected = self._parts(self.manifest.rejected)
        self._seen_by_step = {number: self._parts(parts) for number, parts in self.manifest.seen_by_step.items()}
        self._committed = self.manifest.parts
        self._unit = AsyncExitStack()
        self._unit_ends_at: float | None = None
        self._filling: asyncio.Task[None] | None = None
        self._commits = asyncio.Queue[None](1)
        if self.manifest.is_calling and not self._may_call_again:
            raise RunError(
                Code.TRANSFORM_UNKNOWN,
                'A function was called and its result was never saved, so it may have done part of its work. If it is '
                'safe to call again, set "onUnknownTransform" to "rerun" and resurrect the run.',
            )

    async def fill(self, leg: Leg) -> None:
        async with self._unit:
            try:
                await leg.run()
            except RunError as error:
                # Memory or disk ran out. The call is not left in doubt, so that a run with more can make it again.
                if error.code is Code.RESOURCE_LIMIT and self.manifest.is_calling:
                    await self._store(replace(self.manifest, is_calling=False))
                raise
            await self._commit(leg.position(0), is_done=True)

    def fill_while_read(self, filling: Awaitable[None]) -> None:
        """Fills the stage in the background, at most two units ahead of the leg that reads it."""
        self._filling = asyncio.ensure_future(filling)

    async def before_calling(self) -> None:
        if self._unit_ends_at is None:
            await self._delivery.open()
            await self._unit.enter_async_context(self._stop.postponed)
            self._unit_ends_at = now() + _UNIT_SECS
            if not self._may_call_again:
                before = self.manifest
                try:
                    await self._store(replace(before, is_calling=True))
                except BaseException:  # no function has been called yet
                    self._note(before)
                    raise

    async def write(self, batch: Batch) -> None:
        if self.wanted is not None and not self.wanted:
            batch.rewrite([b'{}'] * len(batch))
        batch.tags.pop(Tag.HELD, None)
        await self._rows.add(batch)

    async def reject(self, lines: list[bytes]) -> None:
        await self._rejected.add(Batch(lines))

    async def bookmark(self, position: Position) -> None:
        is_over = self._unit_ends_at is not None and (self._stop.reason or now() > self._unit_ends_at)
        if self._pages and (is_over or self._pages.is_between_units()):
            await self._commit(position)
            if self._filling:
                await self._commits.put(None)

    async def with_history(self, number: int, step: Step, batches: AsyncIterator[Batch]) -> AsyncIterator[Batch]:
        seen = self._seen_by_step.setdefault(str(number), self._parts(())) if self._pages else None
        if seen:
            for part in self.manifest.seen_by_step.get(str(number), ()):
                for batch in await self._rows.read(part):
                    batch.is_past = True
                    yield batch
        async for batch in batches:
            if seen:
                await seen.add(_only(batch, step.footprint.reads))
            yield batch

    async def batches(self, start: int, wanted: Wanted) -> AsyncIterator[tuple[Batch, int]]:
        async for batch, end in self._read(start, last_use=True):
            yield batch, end

    async def look_ahead(self, wanted: Wanted, stop: int | None = None) -> Batches:
        async for batch, end in self._read(0, last_use=False):
            if stop is not None and end > stop:
                return
            yield batch

    async def rejected(self) -> AsyncIterator[Batch]:
        for part in self.manifest.rejected:
            for batch in await self._rejected.read(part):
                yield batch

    async def let_the_call_end(self) -> None:
        """Stops filling after an error elsewhere, but lets a call end first, as cutting it short leaves it in doubt."""
        if self._filling:
            async with self._stop.postponed:
                abandon([self._filling])

    def close(self) -> None:
        abandon([self._filling] if self._filling else [])
        for parts in (self._rows, self._rejected, *self._seen_by_step.values()):
            parts.close()

    def _parts(self, stored: Sequence[Part]) -> Parts:
        return Parts(self._ledger.journal, self._delivery.door.machine, stored)

    async def _read(self, start: int, *, last_use: bool) -> AsyncIterator[tuple[Batch, int]]:
        number = 0
        end = 0
        while number < len(self._committed) or await self._wait_for_more():
            for part in self._committed[number:]:
                number += 1
                if end + part.rows <= start:
                    end += part.rows
                    continue
                for batch in await self._rows.read(part, last_use=last_use):
                    end += len(batch)
                    if end > start:
                        yield batch, end

    async def _wait_for_more(self) -> bool:
        """Waits for the next commit. Gives False when there will be no more."""
        if not self._filling or self._filling.done():
            if self._filling:
                self._filling.result()
            return False
        commit = asyncio.ensure_future(self._commits.get())
        try:
            await asyncio.wait([commit, self._filling], return_when=asyncio.FIRST_COMPLETED)
        finally:
            abandon([commit])
        return True

    async def _commit(self, position: Position, *, is_done: bool = False) -> None:
        ledger = self._ledger
        worker = self._worker
        parts = await self._rows.flush()
        rejected = await self._rejected.flush()
        seen = {number: await each.flush() for number, each in self._seen_by_step.items()}
        shared = await worker.stage_shared_object() if worker else None
        ledger.answers = replace(ledger.answers, shared_object=shared)
        await self._store(Manifest(parts, rejected, seen, self.manifest.identities, position, is_done=is_done))
        self._committed = parts
        self._unit_ends_at = None
        await self._unit.aclose()

    async def _store(self, manifest: Manifest) -> None:
        self._note(manifest)
        await self._ledger.commit_now()

    def _note(self, manifest: Manifest) -> None:
        ledger = self._ledger
        self.manifest = manifest
        ledger.answers = replace(ledger.answers, stages=ledger.answers.stages | {self._name: manifest})


def _only(batch: Batch, columns: Wanted) -> Batch:
    if columns is None:
        return batch
    lines = picked(batch.lines(), paths.top_level_names(columns))
    views = batch.tags.get(Tag.KEY_VIEW)
    return Batch(lines, range(len(lines)), {Tag.KEY_VIEW: views} if views else None)
