"""Finds out whether this build can carry on a run that an older one began, before anything is written.

It makes the output again, and looks in it for every row that the run has delivered. If one is not there, the journal
stays as it is, so that the older build can finish the run.
"""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping
from contextlib import closing
from dataclasses import replace

from msgspec import structs

from dataset_merge.concurrency import now
from dataset_merge.door import Door
from dataset_merge.errors import Code, RunError
from dataset_merge.recipe.recipe import Recipe
from dataset_merge.rows import codec
from dataset_merge.rows.batch import Batch
from dataset_merge.sinks.journal import Journal
from dataset_merge.sinks.ledger import MIRROR, Ledger
from dataset_merge.sinks.read_back import ReadBack
from dataset_merge.sinks.recovery import Gains
from dataset_merge.sinks.state import DestinationState, Progress
from dataset_merge.spill.scratch import Scratch, Spool
from dataset_merge.storages.interface import reading

_REFUSALS = (Code.INVALID_INPUT, Code.SOURCE_ERROR, Code.FIELD_NOT_FOUND, Code.DATA_ERROR, Code.STATE_MISMATCH)


class DeliveredBefore:
    """One destination's rows. The others wait on the disk until all that were delivered have been made again."""

    def __init__(self, delivered: Gains, count: int, scratch: Scratch) -> None:
        """`delivered` may also hold the rows of other writers, and `count` of them are this run's."""
        self._delivered = delivered
        self._to_find = count
        self._waiting = Spool(scratch)
        self.rows_waiting = 0
        self.has_reordered = False

    async def in_order(self, batch: Batch) -> AsyncIterator[Batch]:
        if not self._to_find:
            yield batch
            return
        found = list[int]()
        others = list[int]()
        for index, line in enumerate(batch.lines()):
            is_found = len(found) < self._to_find and self._delivered.claim([line]).landed
            (found if is_found else others).append(index)
            self.has_reordered |= bool(is_found and (others or self.rows_waiting))
        self._to_find -= len(found)
        self._waiting.add(batch.take(others))
        self.rows_waiting += len(others)
        yield batch.take(found)
        if not self._to_find:
            self.rows_waiting = 0
            async for waiting in self._waiting.batches(last_use=True):
                yield waiting

    def check_that_all_were_found(self) -> None:
        if self._to_find:
            raise RunError(Code.STATE_MISMATCH, f'{self._to_find:,} of the rows that it delivered would now differ.')


async def read_gains(state: DestinationState, start: int, stop: int | None, door: Door) -> Gains:
    """The destination's rows, or the rows of its records, from `start` up to `stop` or to its end."""
    gains = Gains()

    def add(rows: list[bytes]) -> None:
        gains.add(rows)
        door.machine.check_memory()

    if state.holds_records:
        for record in state.records[start:stop]:
            with reading(f'read the record {record.key} back'):
                body = await door.storage.get_record(state.target, record.key)
            add(list(map(codec.dumps, codec.loads(body or b'[]'))))
    else:
        with closing(ReadBack(door.storage, state.target, door.machine.scratch)) as dataset:
            await dataset.read(start, await dataset.count(start) if stop is None else stop, add)
    return gains


async def rows_to_put_first(ledger: Ledger, door: Door, scratch: Scratch) -> dict[str, DeliveredBefore]:
    """For each destination whose rows an older build sent in another order than this one makes them."""
    return {
        name: DeliveredBefore(await read_gains(ledger.stored.destinations[name], start, stop, door), count, scratch)
        for name, (start, stop, count) in ledger.answers.reordered.items()
    }


def as_a_mismatch(error: RunError) -> RunError:
    """What this build refuses of an older build's run, that build can still finish."""
    if error.code not in _REFUSALS or error.may_pass:
        return error
    return RunError(
        Code.STATE_MISMATCH,
        'An earlier release began this run, and this one cannot carry it on, so it wrote nothing. Resurrect it with '
        f'the build that began it. {error.message}',
    )


class _Search(DeliveredBefore):
    """Also looks for the rows that arrived after the last checkpoint, which the journal does not count."""

    def __init__(self, delivered: Gains, in_doubt: Gains, state: DestinationState, scratch: Scratch) -> None:
        super().__init__(delivered, state.settled, scratch)
        self._in_doubt = in_doubt
        self._settled = state.settled
        self._made = 0
        self.window_end = state.reserved
        self._found_in_doubt = 0
        self.has_a_gap = False
        """A row that has not arrived now comes before one that has."""

    async def in_order(self, batch: Batch) -> AsyncIterator[Batch]:
        async for piece in super().in_order(batch):
            if self._in_doubt.unclaimed:
                for made, line in enumerate(piece.lines(), self._made + 1):
                    if made > self._settled and self._in_doubt.claim([line]).landed:
                        self.window_end = max(self.window_end, made)
                        self._found_in_doubt += 1
                        self.has_a_gap |= made > self._settled + self._found_in_doubt
            self._made += len(piece)
            yield piece

    def check_that_all_were_found(self) -> None:
        super().check_that_all_were_found()
        if rows := self._in_doubt.unclaimed:
            raise RunError(Code.STATE_MISMATCH, f'{rows:,} of the rows that it may have delivered would now differ.')


MakeRows = Callable[[Recipe, Mapping[str, DeliveredBefore]], Awaitable[bool]]
"""Runs a dry recipe on the journal's progress, and says whether its rows would be sent in their order."""


async def rehearsed(recipe: Recipe, door: Door, journal: Journal, make_rows: MakeRows) -> Progress:
    """Gives the progress from which this build carries on, or raises."""
    progress = journal.progress
    only_enriches = recipe.is_read_on_demand  # its rows are the same in every build
    if progress.result or only_enriches:
        return progress
    answers = progress.answers
    states = {name: state for name, state in progress.destinations.items() if name != MIRROR}
    ranges = {name: await _where_delivered(name, state, journal) for name, state in states.items()}
    if any(state.unknown for state in states.values()):  # a write that got no answer may still land
        await asyncio.sleep(journal.read_at + recipe.sink.rules.unknown_wait_secs - now())
    in_doubt = {name: await _in_doubt(state, door) for name, state in states.items()}
    if not any(state.settled or in_doubt[name].unclaimed for name, state in states.items()):
        return Progress(progress.destinations, None, structs.replace(answers, remembered=None))

    journal.progress = Progress(progress.destinations, None, answers)
    with closing(Scratch(door.machine)) as scratch:
        searches = {
            name: _Search(await read_gains(state, *ranges[name], door), in_doubt[name], state, scratch)
            for name, state in states.items()
        }
        keeps_order = await make_rows(_as_a_dry_run(recipe), searches)
    for search in searches.values():
        search.check_that_all_were_found()
        if search.has_a_gap and keeps_order:
            raise RunError(Code.STATE_MISMATCH, 'The rows that it was delivering would now come in another order.')
    widened = {name: structs.replace(states[name], reserved=search.window_end) for name, search in searches.items()}
    reordered = {name: (*ranges[name], states[name].settled) for name in states if searches[name].has_reordered}
    return Progress(progress.destinations | widened, None, structs.replace(answers, reordered=reordered))


def _as_a_dry_run(recipe: Recipe) -> Recipe:
    memory = recipe.memory and replace(recipe.memory, may_write=False)
    return replace(recipe, sink=replace(recipe.sink, is_dry=True), memory=memory)


async def _in_doubt(state: DestinationState, door: Door) -> Gains:
    """A record in doubt is simply written again, so only a dataset has such rows."""
    is_open = state.reserved > state.settled and not state.holds_records
    return await read_gains(state, state.offset, None, door) if is_open else Gains()


async def _where_delivered(name: str, state: DestinationState, journal: Journal) -> tuple[int, int]:
    """The rows that a dataset gained from the run's start to its last checkpoint, or all of the run's records."""
    if state.holds_records:
        return 0, len(state.records)
    if state.settled:
        async for progress in journal.history():
            if first := progress.get('destinations', progress.get('lanes', {})).get(name):
                return first.get('offset', 0) - first.get('settled', 0), state.offset
    return state.offset - state.settled, state.offset
