"""Puts the rows that an older build delivered first, so that they keep the numbers that the journal gave them."""

from collections.abc import AsyncIterator
from contextlib import closing

from dataset_merge.door import Door
from dataset_merge.errors import Code, RunError
from dataset_merge.rows import codec
from dataset_merge.rows.batch import Batch
from dataset_merge.sinks.ledger import Ledger
from dataset_merge.sinks.read_back import ReadBack
from dataset_merge.sinks.recovery import Gains
from dataset_merge.sinks.state import DestinationState
from dataset_merge.spill.scratch import Scratch, Spool
from dataset_merge.storages.interface import reading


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
