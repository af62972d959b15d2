"""Finds or creates the places that a job writes to."""

from dataset_merge.delivery.dataset_lane import WRITE_FIX
from dataset_merge.delivery.outbox import Destination
from dataset_merge.delivery.state import LaneState
from dataset_merge.errors import Code, RunError
from dataset_merge.host import Host
from dataset_merge.sources.planner import find_dataset
from dataset_merge.sources.references import Reference
from dataset_merge.storage.interface import DatasetInfo, writing


def records(host: Host) -> Destination:
    async def open_store() -> LaneState:
        return LaneState(host.store_id, holds_records=True)

    return open_store


def dataset(host: Host, reference: Reference | None) -> Destination:
    """The run's own dataset, if there is no reference."""

    async def open_dataset() -> LaneState:
        action = f'write to the dataset "{reference.text if reference else host.dataset_id}"'
        with writing(action, WRITE_FIX):
            found = await _find_or_create(host, reference) if reference else DatasetInfo(host.dataset_id, 0)
            return LaneState(found.id, offset=(await host.storage.tail(found.id, found.stated_rows)).count)

    return open_dataset


async def _find_or_create(host: Host, reference: Reference) -> DatasetInfo:
    if found := await find_dataset(host.storage, reference):
        return found
    if reference.name and not reference.names_an_owner and '/' not in reference.text:
        return await host.storage.open_dataset(reference.name)
    raise RunError(
        Code.WRITE_REJECTED,
        f'The dataset "{reference.text}" does not exist. To have it created, give its name alone, with no username.',
    )
