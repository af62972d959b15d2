"""Runs some steps from a source to a target. It reads only the columns they need, and looks ahead and resumes for them.

Steps pull their rows. When the source is asked for another batch, everything made from the earlier batches has
therefore reached the target, unless a step holds rows back. A resumed run could carry on from that point.
"""

from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import aclosing
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple, Protocol

from dataset_merge.contract.closing import ClosingJob
from dataset_merge.contract.counts import ADVICE, Counts
from dataset_merge.contract.footprint import Trait, Wanted
from dataset_merge.contract.quarantine import Quarantine
from dataset_merge.contract.readers import Readers
from dataset_merge.contract.step import Rows, Step, asked_for_by, read_for
from dataset_merge.contract.work import Batches, Work
from dataset_merge.report.tally import Tally
from dataset_merge.rows.batch import Batch
from dataset_merge.run.column_check import outline_by_source
from dataset_merge.sinks.state import Position
from dataset_merge.spill.scratch import Spool

_CANNOT_BE_REPEATED = Trait.HOLDS_ROWS | Trait.LOOKS_AHEAD | Trait.IMPURE
_HELD_SHARE_OF_DISK = 1 / 4


class LegSource(Protocol):
    counts: Sequence[Counts]
    """The source's own counts, which are saved with those of the steps."""

    def batches(self, start: int, wanted: Wanted) -> AsyncIterator[tuple[Batch, int]]:
        """Gives the rows from position `start` on, each batch with the position that follows it."""
        ...

    def look_ahead(self, wanted: Wanted, stop: int | None = None) -> Batches: ...

    def rejected(self) -> AsyncIterator[Batch]:
        """Gives the rows that were rejected on their way to this source."""
        ...


class LegTarget(Protocol):
    counts: Sequence[Counts]
    wanted: Wanted
    position: Position | None
    """Where an earlier process left off, or None to start from the first row."""
    is_for_good: bool
    """Whether a row that it takes stays written even if the run then fails."""
    keeps_history: bool
    """Whether `with_history` lets steps catch up, so that the source need not give earlier rows again."""

    async def write(self, batch: Batch) -> None: ...

    async def reject(self, lines: list[bytes]) -> None: ...

    async def bookmark(self, position: Position) -> None: ...

    def with_history(self, number: int, step: Step, batches: AsyncIterator[Batch]) -> AsyncIterator[Batch]:
        """Gives a step's input, after the rows that it saw in earlier processes if those cannot be made again."""
        ...


class Station(NamedTuple):
    """A step in its place."""

    step: Step
    counts: Counts
    run: Callable[[Rows, Work], Batches]
    check: Callable[[AsyncIterator[Batch]], Batches] | None = None
    """What its rows pass through as they come out."""


class Leg:
    def __init__(
        self,
        source: LegSource,
        stations: Sequence[Station],
        target: LegTarget,
        work: Work,
        tally: Tally,
        proven: int = 0,
    ) -> None:
        """All rows are known to pass the first `proven` steps."""
        self._source = source
        self._stations = stations
        self._target = target
        self._tally = tally
        self._steps = [station.step for station in stations]
        self._counts = [*source.counts, *(station.counts for station in stations), *target.counts]
        self._quarantine = Quarantine(work.scratch, [step.label for step in self._steps], source.rejected)
        self._can_resume_between_batches = not any(Trait.HOLDS_ROWS in step.traits for step in self._steps)
        self._last_with_state = max(self._steps_with(Trait.HAS_STATE), default=0)
        self._proven_up_to = proven
        self.work = work
        self._readers = [
            Readers(work.readers.stated, partial(self._every_row, count)) for count in range(len(stations))
        ]
        self._links = [_Link(self, 0, self._read())]
        """The link at index n gives the rows that have been through n steps."""
        for number, station in enumerate(stations, 1):
            self._links.append(_Link(self, number, self._live(number, station)))

    def position(self, rows: int) -> Position:
        return Position(rows, self._tally.saved(self._counts))

    def results(self) -> AsyncIterator[Batch]:
        return aiter(self._links[-1])

    async def run(self) -> None:
        async for batch in self.results():
            await self._target.write(batch)
        await self._quarantine.flush(self._target.reject)

    def can_repeat(self, count: int) -> bool:
        return not any(
            step.traits & _CANNOT_BE_REPEATED or isinstance(step, ClosingJob) for step in self._steps[:count]
        )

    async def repeat(self, count: int, wanted: Wanted) -> Batches:
        """Makes the rows that come out of the first `count` steps once more, counting and rejecting nothing."""
        if count:
            station = self._stations[count - 1]
            work = replace(
                self.work, counts=Counts(), notices=self.work.notices.unheard(), readers=self._readers[count - 1]
            )
            earlier = self.repeat(count - 1, station.step.footprint.asks_for(wanted))
            batches = _through(station, _Input(earlier, self._links[count - 1], work.counts), work)
        else:
            earlier = self._source.look_ahead(wanted)
            batches = earlier
        async with aclosing(earlier), aclosing(batches):
            async for batch in batches:
                yield batch
        self._proven_up_to = max(self._proven_up_to, count)

    def stop_bookmarking(self) -> None:
        """Once rows wait on the disk, a batch that has been read has not yet reached the target."""
        self._can_resume_between_batches = False

    def must_prove(self, count: int) -> bool:
        """Whether all rows must first pass the first `count` steps, so that an error comes before any write."""
        if self._target.position or not self._target.is_for_good:
            return False
        can_cost_rows = self.work.absences.can_cost_rows
        lack_a_column = [number for number, step in enumerate(self._steps, 1) if can_cost_rows(step)]
        last_risk = max([*self._steps_with(Trait.MAY_FAIL), *lack_a_column], default=0)
        last_hold = max(self._steps_with(Trait.HOLDS_ROWS), default=0)
        # A step that holds all the rows, or a look ahead, has already made them pass the steps before it.
        return count == last_risk and count > max(last_hold, self._proven_up_to)

    def must_keep(self, count: int) -> bool:
        """Whether a function's rows come out here, and a later step may have to look at all of them."""
        follows_a_function = count > 0 and self._steps[count - 1].footprint.is_opaque
        return follows_a_function and any(step.footprint.reads_meanings for step in self._steps[count:])

    def is_costly_to_repeat(self, count: int) -> bool:
        """Whether repeating the first `count` steps means reading whole rows, or parsing and editing a file, again."""
        reads_only_files = not any(source.dataset_id for source in self.work.sources.plan.group().values())
        return asked_for_by(self._steps[:count], ()) is None or (count > 1 and reads_only_files)

    def _steps_with(self, trait: Trait) -> list[int]:
        return [number for number, step in enumerate(self._steps, 1) if trait in step.traits]

    async def _read(self) -> Batches:
        start = self._target.position.rows if self._target.position else 0
        if start and self._last_with_state and not self._target.keeps_history:
            async for batch in self._source.look_ahead(asked_for_by(self._steps[: self._last_with_state], ()), start):
                batch.is_past = True
                yield batch
        async for batch, end in self._source.batches(start, read_for(self._steps, self._target.wanted)):
            yield batch
            if self._can_resume_between_batches:
                await self._quarantine.flush(self._target.reject)
                await self._target.bookmark(self.position(end))

    async def _live(self, number: int, station: Station) -> Batches:
        link = self._links[number - 1]
        work = replace(self.work, counts=station.counts, quarantine=self._quarantine, readers=self._readers[number - 1])
        batches = aiter(link)
        if Trait.HAS_STATE in station.step.traits:
            batches = self._target.with_history(number, station.step, batches)
        results = _through(station, _Input(batches, link, work.counts), work)
        if station.check:
            results = station.check(results)
        # Rows that come only for catching up go as far as the last step that depends on them.
        passes_on_the_past = number < self._last_with_state and not self._target.keeps_history
        async for batch in results:
            if passes_on_the_past or not batch.is_past:
                yield batch
        if advice := work.readers.advice:
            work.counts.details[ADVICE] = [*work.counts.details.get(ADVICE, ()), *advice]

    async def _every_row(self, count: int, columns: Sequence[str]) -> AsyncIterator[tuple[str, Batch]]:
        """Gives the outline after the first `count` steps, of the source's rows or of the last function's."""
        start = max(
            (number for number in range(1, count + 1) if self._steps[number - 1].footprint.is_opaque), default=0
        )
        steps = self._steps[start:count]
        wanted = asked_for_by(steps, columns)
        batches = self._links[start].look_ahead(wanted) if start else self._source.look_ahead(wanted)
        async for label, batch in outline_by_source(batches, steps, self.work):
            yield label, batch


class _Link:
    """The rows between two steps. To look ahead it makes them again if it can, and otherwise keeps them on the disk."""

    def __init__(self, leg: Leg, count: int, live: Batches) -> None:
        self._leg = leg
        self._count = count
        self._live = live
        self._spool: Spool | None = None

    async def __aiter__(self) -> AsyncIterator[Batch]:
        leg = self._leg
        count = self._count
        is_kept = leg.must_keep(count)
        if is_kept or (leg.must_prove(count) and not (leg.is_costly_to_repeat(count) and await self._hold_all())):
            async for _ in self.look_ahead(()):
                pass
        if self._spool:
            async for batch in self._spool.batches(last_use=not is_kept):
                yield batch
        async for batch in self._live:
            yield batch

    def look_ahead(self, columns: Wanted) -> Batches:
        return self._leg.repeat(self._count, columns) if self._leg.can_repeat(self._count) else self._spooled()

    async def _hold_all(self) -> bool:
        """Keeps the rows on the disk while there is ample room, and says whether all of them fitted."""
        room = _HELD_SHARE_OF_DISK * self._leg.work.scratch.machine.free_disk_bytes()
        async with aclosing(self._spooled()) as batches:
            async for _ in batches:
                if self._spool and self._spool.size > room:
                    return False
        return True

    async def _spooled(self) -> Batches:
        self._leg.stop_bookmarking()
        spool = self._spool or Spool(self._leg.work.scratch)
        self._spool = spool
        async for batch in spool.batches():
            yield batch
        async for batch in self._live:
            spool.add(batch)
            yield batch


@dataclass
class _Input:
    """A step's input. It counts the rows, and undoes the step's counts for rows that come only to let it catch up."""

    batches: AsyncIterator[Batch]
    link: Rows
    counts: Counts
    is_in_the_past: bool = False

    def look_ahead(self, columns: Wanted) -> Batches:
        return self.link.look_ahead(columns)

    async def __aiter__(self) -> AsyncIterator[Batch]:
        async for batch in self.batches:
            self.is_in_the_past = batch.is_past
            before = self.counts.saved() if batch.is_past else None
            self.counts.rows_in += len(batch)
            yield batch
            if before is not None:
                self.counts.restore(before)
        self.is_in_the_past = False


async def _through(station: Station, rows: _Input, work: Work) -> Batches:
    async for batch in station.run(rows, work):
        batch.is_past = rows.is_in_the_past
        work.counts.rows_out += len(batch)
        yield batch


class Nowhere:
    """The target of a leg whose rows are only looked at. Those that it rejects are not the run's own."""

    counts: Sequence[Counts] = ()
    position: Position | None = None
    is_for_good = False
    keeps_history = False

    def __init__(self, wanted: Wanted) -> None:
        self.wanted = wanted

    async def write(self, batch: Batch) -> None:
        pass

    async def reject(self, lines: list[bytes]) -> None:
        pass

    async def bookmark(self, position: Position) -> None:
        pass

    def with_history(self, number: int, step: Step, batches: AsyncIterator[Batch]) -> AsyncIterator[Batch]:
        return batches
