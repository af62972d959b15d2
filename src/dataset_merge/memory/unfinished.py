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
from dataset_merge.sources.access import find_destination
from dataset_merge.sources.references import Reference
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
    store: MemoryStore,
    memory: IdentityMemory,
    identify: Callable[[Batch], list[bytes]],
    door: Door,
    only_in: Reference | None,
) -> None:
    """Call it during the run's turn, when every other run that has left a note has stopped.

    Other writers' rows cannot be told from the dead run's. Skipping them loses nothing if they are in the run's own
    output, which is `only_in`. With None, every note is taken up, so that none can later undo a `forget`.
    """
    notes = [key for key in store.notes if not store.is_own_note(key)]
    if not notes:
        return
    output = await find_destination(door.storage, only_in) if only_in else None
    for key in notes:
        body = await store.read_note(key)
        note = msgspec.json.decode(body, type=_Note) if body else None
        if note and (not only_in or (output and output.id == note.dataset)):
            with reading('read the output of an unfinished run'), absent_if_forbidden():
                if identities := await _appended(note, identify, door):
                    await memory.remember(identities, is_own=False)
                await store.delete_note(key)
    await store.list_segments()


async def _appended(note: _Note, identify: Callable[[Batch], list[bytes]], door: Door) -> list[bytes]:
    pieces = list[bytes]()
    if await door.storage.find_dataset(note.dataset):
        count = (await door.storage.sure_tail(note.dataset, note.offset)).count
        with closing(ReadBack(door.storage, note.dataset, door.machine.scratch)) as dataset:
            await dataset.read(note.offset, count, lambda rows: pieces.append(b''.join(identify(Batch(rows)))))
    return pieces
