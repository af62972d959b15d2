"""Storage for the command and for Python: a local folder, in which a memory changes only once the output is whole."""

import logging
from itertools import count
from pathlib import Path
from typing import NamedTuple

from dataset_merge.storages.interface import JSON
from dataset_merge.storages.local import LocalStorage

log = logging.getLogger(__name__)


class _Held(NamedTuple):
    file: Path
    content_type: str


class HoldingStorage(LocalStorage):
    """Changes to stores other than the run's own wait for `release_held`. Until the output is whole, its rows are not
    really delivered, and a memory that had them would skip them for ever."""

    def __init__(self, root: Path, own_store: Path) -> None:
        super().__init__(root)
        self._own_store = own_store
        self._file_numbers = count()
        self._held: dict[tuple[str, str], _Held | None] = {}
        """None for a record that is to be deleted."""

    async def open_store(self, name: str) -> str:
        """Only a memory creates one. In another folder or under a mistyped name, it would silently start afresh."""
        log.warning('Starting the new memory "%s" in %s.', name, (self._stores / name).absolute())
        return await super().open_store(name)

    async def put_record(self, store_id: str, key: str, body: bytes, content_type: str = JSON) -> None:
        if store_id == str(self._own_store):
            await super().put_record(store_id, key, body, content_type)
            return
        file = self._own_store.with_name(f'held-{next(self._file_numbers)}')
        file.write_bytes(body)
        self._held[store_id, key] = _Held(file, content_type)

    async def delete_record(self, store_id: str, key: str) -> None:
        if store_id == str(self._own_store):
            await super().delete_record(store_id, key)
        else:
            self._held[store_id, key] = None

    async def get_record(self, store_id: str, key: str, *, compressible: bool = True) -> bytes | None:
        if (store_id, key) not in self._held:
            return await super().get_record(store_id, key, compressible=compressible)
        held = self._held[store_id, key]
        return held.file.read_bytes() if held else None

    async def list_keys(self, store_id: str, prefix: str) -> list[str]:
        is_there = dict.fromkeys(await super().list_keys(store_id, prefix), True)
        is_there |= {key: bool(held) for (store, key), held in self._held.items() if store == store_id}
        return sorted(key for key, there in is_there.items() if there and key.startswith(prefix))

    @property
    def holds_changes(self) -> bool:
        return bool(self._held)

    async def release_held(self) -> None:
        """Deletes come last, as what they remove has moved into the new records."""
        for (store_id, key), held in sorted(self._held.items(), key=lambda change: change[1] is None):
            if held:
                await super().put_record(store_id, key, held.file.read_bytes(), held.content_type)
            else:
                await super().delete_record(store_id, key)
        self._held.clear()
