"""A run's destinations: finding and opening them, and what they have been sent."""

from collections import Counter
from collections.abc import AsyncIterator, Awaitable, Iterable
from functools import partial
from typing import NoReturn

from dataset_merge.contract.counts import Counts
from dataset_merge.door import Door
from dataset_merge.recipe.recipe import Sink
from dataset_merge.rows.batch import Batch
from dataset_merge.sinks.dataset import WRITE_FIX
from dataset_merge.sinks.ledger import LIST, MIRROR, OUTPUT, QUARANTINE, Ledger
from dataset_merge.sinks.master import Present, Publisher
from dataset_merge.sinks.outbox import Finder, Outbox, WriteToAFile
from dataset_merge.sinks.state import DestinationState
from dataset_merge.sources.access import find_destination
from dataset_merge.sources.plan import Plan, Unreadable
from dataset_merge.sources.references import Reference
from dataset_merge.sources.wanted import MASTER
from dataset_merge.storages.interface import DatasetInfo, writing


class RunDelivery:
    """In a dry run it opens nothing, and the rows are only counted."""

    def __init__(
        self,
        sink: Sink,
        door: Door,
        plan: Plan,
        ledger: Ledger,
        read_counts: Counts,
        own_dataset: Awaitable[DestinationState] | None,
    ) -> None:
        """`own_dataset` is given if the output is the run's own dataset, and is being counted already."""
        self._sink = sink
        self._read_counts = read_counts
        self._is_open = False
        self.door = door
        self.plan = plan
        self.ledger = ledger
        self.is_preview = sink.is_preview
        self.file = door.output if sink.is_own_dataset else None
        self.would_write = Counter[str]()
        self.publisher = _publisher(sink, door, plan)
        finders = _finders(sink, door, self.publisher)
        if own_dataset:
            finders[OUTPUT] = lambda: own_dataset
        self.outbox = Outbox(door, ledger, sink.rules.fitted_to(door.machine), finders, _files(sink, door))

    @property
    def lost_sources(self) -> list[Unreadable]:
        return self._read_counts.lost_sources

    @property
    def charged(self) -> int:
        return self.outbox.allowance.charged

    def written(self, destination: str = OUTPUT) -> int:
        return self.would_write[destination] if self._sink.is_dry else self.ledger.delivered(destination)

    def room(self) -> int | None:
        return self.outbox.allowance.room()

    async def open(self) -> None:
        """Opens the destinations.

        This is done as late as possible, so that an error in the sources creates nothing, but before any function is
        called.
        """
        if not self._is_open and not self._sink.is_dry:
            self._is_open = True
            if self._sink.master and not self._sink.master.is_compared_with:
                await self.outbox.open(LIST)
            if self._sink.writes_rows:
                await self.outbox.open()
            else:
                self.ledger.commit()  # the first commit freezes the plan
            if self._sink.mirror:
                await self.outbox.open(MIRROR)

    async def stop_at_the_cap(self) -> NoReturn:
        await self.open()
        await self.outbox.stop_at_the_cap()

    async def rows_before(self) -> int:
        await self.open()
        state = self.ledger.states.get(OUTPUT)
        return state.offset - state.settled if state and not state.holds_records else 0

    async def catch_up(self, *, with_charges: bool) -> None:
        await self.open()
        await self.outbox.deliver()
        if with_charges:
            self.outbox.allowance.stop_waiting()
            await self.ledger.commit_now()
            await self.outbox.allowance.settle()

    async def write_the_list(self, batches: AsyncIterator[Batch], size: int, news: int, *, is_last: bool) -> None:
        assert self._sink.master  # noqa: S101
        self._sink.master.check_size(self.plan.size(MASTER), size)
        if self._sink.is_dry:
            self.would_write[LIST] = size
            return
        # News for a list that cannot be published would be news again in the next run, and be charged again.
        self.outbox.allowance.check_room_to_carry(size - news, delivered=news if is_last else 0)
        await self.outbox.open(LIST)
        async for batch in batches:
            await self.outbox.send(batch.form, LIST)
        await self.outbox.end(LIST)

    async def save_record(self, key: str, body: bytes | Iterable[bytes]) -> None:
        with writing(f'write the record {key}'):
            await self.door.storage.put_pieces(self.door.store_id, key, [body] if isinstance(body, bytes) else body)


def _publisher(sink: Sink, door: Door, plan: Plan) -> Publisher | None:
    if not (sink.master and sink.master.name):
        return None
    present = next((Present(source.dataset_id or '', source.count) for source in plan.group(MASTER).values()), None)
    return Publisher(door.storage, sink.master.name, present)


def _files(sink: Sink, door: Door) -> dict[str, WriteToAFile]:
    if not (door.output and door.write_news and sink.is_own_dataset):
        return {}
    return {LIST: door.output.write, OUTPUT: door.write_news} if sink.master else {OUTPUT: door.output.write}


def _finders(sink: Sink, door: Door, publisher: Publisher | None) -> dict[str, Finder]:
    async def records() -> DestinationState:
        return DestinationState(door.store_id, holds_records=True)

    async def file() -> DestinationState:
        return DestinationState(door.dataset_id)

    async def new_list() -> DestinationState:
        return DestinationState(await publisher.create() if publisher else LIST)

    output: Finder = partial(counted_dataset, door, sink.dataset)
    if sink.to_records:
        output = records
    elif door.output and sink.is_own_dataset:
        output = file
    others = {QUARANTINE: sink.quarantine, MIRROR: sink.mirror}
    return {OUTPUT: output, LIST: new_list} | {
        name: partial(counted_dataset, door, reference) for name, reference in others.items() if reference
    }


async def counted_dataset(door: Door, reference: Reference | None) -> DestinationState:
    """Finds or creates the dataset and counts its rows. With no reference, it is the run's own dataset."""
    found = await find_destination(door.storage, reference) if reference else DatasetInfo(door.dataset_id, 0)
    with writing(f'write to the dataset "{reference.text if reference else door.dataset_id}"', WRITE_FIX):
        found = found or await door.storage.open_dataset((reference and reference.name) or '')
        return DestinationState(found.id, offset=(await door.storage.tail(found.id, found.stated_rows)).count)
