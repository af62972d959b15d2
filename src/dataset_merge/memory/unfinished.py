"""Lets the next run remember the rows that a killed one had appended to a dataset, and had not yet remembered."""

from collections.abc import Callable
from contextlib import closing

import msgspec

from dataset_merge.door import Door
from dataset_merge.memory.identities import IdentityMemory
from dataset_merge.memory.store import MemoryStore
from dataset_merge.rows.batch import Batch
from dataset_merge.sinks.read_back import ReadBack
from dataset_merge.sinks.state import DestinationState
from dataset_merge.storages.interface import absent_if_forbidden, reading


class _Note(msgspec.Struct):
    """A run has begun to append to this dataset, from this row on."""

    dataset: str
    offset: int


async def leave_a_note(store: MemoryStore, output: DestinationState) -> None:
    await store.write_note(msgspec.json.encode(_Note(output.target, output.offset)))


async def take_back_own_notes(store: MemoryStore) -> None:
    for key in filter(store.is_own_note, store.notes):
        await store.delete_note(key)


async def remember_for_dead_runs(
    store: MemoryStore, memory: IdentityMemory, identify: Callable[[Batch], list[bytes]], door: Door
) -> None:
    """Call it during the run's turn, when every other run that has left a note has stopped."""
    notes = [key for key in store.notes if not store.is_own_note(key)]
    for key in notes:
        body = await store.read_note(key)
        if body is None:
            continue
        # A run that may not read the dataset leaves the note for one that may.
        with reading('read the output of an unfinished run'), absent_if_forbidden():
            if identities := await _appended(msgspec.json.decode(body, type=_Note), identify, door):
                await memory.remember(identities, is_own=False)
            await store.delete_note(key)
    if notes:
        await store.list_segments()


async def _appended(note: _Note, identify: Callable[[Batch], list[bytes]], door: Door) -> list[bytes]:
    pieces = list[bytes]()
    if await door.storage.find_dataset(note.dataset):
        count = (await door.storage.sure_tail(note.dataset, note.offset)).count
        with closing(ReadBack(door.storage, note.dataset, door.machine.scratch)) as dataset:
            await dataset.read(note.offset, count, lambda rows: pieces.append(b''.join(identify(Batch(rows)))))
    return pieces
