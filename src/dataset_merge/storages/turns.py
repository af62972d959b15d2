"""The turns of a run: at its memory, and then at its master list."""

import asyncio
import logging
import secrets
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from glob import escape
from pathlib import Path
from typing import Protocol

from dataset_merge.concurrency import together
from dataset_merge.errors import Code, RunError
from dataset_merge.storages.interface import RefusedError, Storage, UnansweredError, writing
from dataset_merge.storages.turn import MARKER_PREFIX, Markers, Turn

log = logging.getLogger(__name__)

_RELEASE_PATIENCE_SECS = 10
_FIX = 'Give it another name, or run with full permissions.'


@dataclass(frozen=True)
class Shared:
    """Something that only one run may work on at a time, and where its markers are."""

    label: str
    stores: tuple[str, ...] = ()
    """The references by which to look for the store."""
    new_store: str | None = None
    """The name under which to create the store, if there is none."""
    beside_file: Path | None = None
    """If given, the markers are hidden files beside this one."""


class TurnKeeper(Protocol):
    @property
    def waiting_for(self) -> str | None:
        """The label of what the run is waiting for, if it is."""

    async def take(self, wanted: Sequence[Shared]) -> None:
        """Waits for each turn in order. Every run uses the same order, so no two wait for each other."""

    async def confirm(self) -> None:
        """Raises if a turn has passed to another run. Call it before a write that the turn protects."""

    async def end(self, *, may_go_on: bool) -> None:
        """Called as the run ends. `may_go_on` says that it is about to restart, or that a write may still land."""


class Turns:
    def __init__(self, storage: Storage, owner: str | None) -> None:
        self._storage = storage
        self._owner = owner or secrets.token_hex(8)
        self._turns: dict[str, Turn] = {}
        self.waiting_for: str | None = None

    async def take(self, wanted: Sequence[Shared]) -> None:
        for shared in wanted:
            with writing(f'take a turn at {shared.label}', _FIX):
                if markers := await self._markers_of(shared):
                    turn = Turn(markers, self._owner)
                    self._turns[shared.label] = turn
                    await turn.take(partial(self._announce, shared.label))
            self.waiting_for = None

    async def confirm(self) -> None:
        for label, turn in self._turns.items():
            with writing(f'keep its turn at {label}', _FIX):
                is_held = await turn.confirm()
            if not is_held:
                raise RunError(
                    Code.STATE_MISMATCH,
                    f'This run gave no sign of life for so long that another took its turn at {label}, so it stopped. '
                    'If it was short of CPU, give it more memory.',
                    may_pass=True,
                )

    async def end(self, *, may_go_on: bool) -> None:
        leaving = []
        for turn in self._turns.values():
            turn.let_lapse()
            if not (may_go_on and turn.is_held):
                leaving.append(turn)
        with suppress(RefusedError, UnansweredError, OSError):  # a marker that stays behind lapses by itself
            async with asyncio.timeout(_RELEASE_PATIENCE_SECS):
                await together(*(turn.release() for turn in leaving))

    def _announce(self, label: str) -> None:
        if not self.waiting_for:
            log.warning('Another run is using %s. Waiting for its turn to end.', label)
        self.waiting_for = label

    async def _markers_of(self, shared: Shared) -> Markers | None:
        if shared.beside_file:
            return _Files(shared.beside_file)
        store_id = await self._storage.find_or_create_store(shared.stores, shared.new_store)
        return _Records(self._storage, store_id) if store_id else None


@dataclass(frozen=True)
class _Records:
    storage: Storage
    store_id: str

    async def put(self, key: str) -> None:
        await self.storage.put_record(self.store_id, key, b'true')

    async def listed(self) -> list[str]:
        return await self.storage.list_keys(self.store_id, MARKER_PREFIX)

    async def delete(self, key: str) -> None:
        await self.storage.delete_record(self.store_id, key)


class _Files:
    def __init__(self, shared: Path) -> None:
        real = shared.resolve()
        self._folder = real.parent
        self._prefix = f'.{real.name[:50]}.'

    async def put(self, key: str) -> None:
        (self._folder / f'{self._prefix}{key}').touch()

    async def listed(self) -> list[str]:
        files = self._folder.glob(f'{escape(self._prefix)}{MARKER_PREFIX}*')
        return [file.name.removeprefix(self._prefix) for file in files]

    async def delete(self, key: str) -> None:
        (self._folder / f'{self._prefix}{key}').unlink(missing_ok=True)
