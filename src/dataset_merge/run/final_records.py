"""Saves the records that say how a run ended, so that a dead process's late write does not take their place."""

import asyncio
import logging
from collections.abc import Sequence
from contextlib import suppress
from typing import NamedTuple

from dataset_merge.concurrency import now, together
from dataset_merge.door import Door
from dataset_merge.logs import without_token
from dataset_merge.storages.interface import JSON, RefusedError, UnansweredError

log = logging.getLogger(__name__)

_IN_FLIGHT_KEY = 'DEDUP-CLOSING'
"""This record exists while a process that has not finished the run is saving its final records."""


class FinalRecord(NamedTuple):
    key: str
    text: str
    content_type: str = JSON


async def save_records(
    door: Door, records: Sequence[FinalRecord], *, is_final: bool, may_go_on: bool, quiet_from: float | None
) -> None:
    """Saves the records, and does so a second time if an earlier process's write could still replace them.

    `quiet_from` is the time by which the last write of any earlier process must have landed.
    """
    storage = door.storage
    is_in_doubt = False
    with suppress(RefusedError, UnansweredError):
        is_in_doubt = bool(is_final and quiet_from and await storage.get_record(door.store_id, _IN_FLIGHT_KEY))
        if may_go_on:
            await storage.put_record(door.store_id, _IN_FLIGHT_KEY, b'true')
    are_saved = await together(*(_save(door, record) for record in records))
    if is_in_doubt and quiet_from:
        await asyncio.sleep(quiet_from - now())
        await together(*(_save(door, record) for record in records))
    if all(are_saved) and (is_in_doubt or may_go_on):
        with suppress(RefusedError, UnansweredError):
            await storage.delete_record(door.store_id, _IN_FLIGHT_KEY)


async def _save(door: Door, record: FinalRecord) -> bool:
    body = without_token(record.text, door.token).encode(errors='replace')
    try:
        await door.storage.put_record(door.store_id, record.key, body, record.content_type)
    except (RefusedError, UnansweredError, OSError) as error:
        log.error('%s could not be saved: %s.', record.key, error)  # noqa: TRY400
        return False
    return True
