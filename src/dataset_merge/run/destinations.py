"""Finds or creates the places that a run writes to."""

from functools import partial

from dataset_merge.door import Door
from dataset_merge.recipe.recipe import Sink
from dataset_merge.sinks.dataset import WRITE_FIX
from dataset_merge.sinks.ledger import MIRROR, OUTPUT, QUARANTINE
from dataset_merge.sinks.outbox import Finder
from dataset_merge.sinks.state import DestinationState
from dataset_merge.sources.access import find_destination
from dataset_merge.sources.references import Reference
from dataset_merge.storages.interface import DatasetInfo, writing


def finders(sink: Sink, door: Door) -> dict[str, Finder]:
    async def records() -> DestinationState:
        return DestinationState(door.store_id, holds_records=True)

    output: Finder = records if sink.to_records else partial(_dataset, door, sink.dataset)
    others = {QUARANTINE: sink.quarantine, MIRROR: sink.mirror}
    return {OUTPUT: output} | {
        name: partial(_dataset, door, reference) for name, reference in others.items() if reference
    }


async def _dataset(door: Door, reference: Reference | None) -> DestinationState:
    """Finds or creates the dataset and counts its rows. With no reference, it is the run's own dataset."""
    found = await find_destination(door.storage, reference) if reference else DatasetInfo(door.dataset_id, 0)
    with writing(f'write to the dataset "{reference.text if reference else door.dataset_id}"', WRITE_FIX):
        found = found or await door.storage.open_dataset((reference and reference.name) or '')
        return DestinationState(found.id, offset=(await door.storage.tail(found.id, found.stated_rows)).count)
