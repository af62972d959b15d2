"""Storage in a folder, laid out as the Apify SDK and `apify run` do it.

The files are written here and not through the SDK, which would serialise each row and record again, and so refuse a
lone surrogate and change a record's hash.
"""

import logging
import shutil
from collections.abc import Iterable, Sequence
from datetime import UTC, datetime
from http import HTTPStatus
from itertools import count
from pathlib import Path
from secrets import token_hex
from typing import Any, NamedTuple
from urllib.parse import quote, unquote

from dataset_merge.errors import Code, RunError
from dataset_merge.rows import codec
from dataset_merge.storages.interface import (
    JSON,
    Billing,
    DatasetInfo,
    Exchange,
    OnProgress,
    Page,
    RefusedError,
    RunInfo,
    RunOwner,
    RunPage,
    Storage,
)
from dataset_merge.storages.turn import MARKER_PREFIX

DEFAULT = 'default'
_METADATA = '__metadata__.json'
log = logging.getLogger(__name__)


class LocalStorage(Storage):
    """A storage's ID is the name of its folder. What is not in the folder is read from `remote`, if there is one."""

    def __init__(self, root: Path, remote: Storage | None = None) -> None:
        self._datasets = root / 'datasets'
        self._stores = root / 'key_value_stores'
        self.remote = remote
        self._row_files: dict[str, list[str]] = {}
        self._former_names: dict[str, str] = {}
        """A folder that this process has renamed keeps its ID."""

    def empty_default_dataset(self) -> None:
        """The SDK does this when it opens the dataset, which it never does here."""
        shutil.rmtree(self._datasets / DEFAULT, ignore_errors=True)

    async def find_dataset(self, reference: str) -> DatasetInfo | None:
        if name := _folder_of(self._datasets, reference):
            return DatasetInfo(self._former_names.get(name, name), len(self._files(name)))
        return await self.remote.find_dataset(reference) if self.remote else None

    async def open_dataset(self, name: str) -> DatasetInfo:
        name = _folder_of(self._datasets, name) or name
        (self._datasets / name).mkdir(parents=True, exist_ok=True)
        self._describe_dataset(name)
        return DatasetInfo(name, len(self._files(name)))

    async def create_dataset(self) -> DatasetInfo:
        return await self.open_dataset(f'unnamed-{token_hex(4)}')

    async def update_dataset(self, dataset_id: str, *, name: str | None = None, access: str | None = None) -> None:
        old = self._own_folder(dataset_id)
        if not name or name.casefold() == old.name.casefold():
            return
        new = self._datasets / name
        if new.exists():
            raise RefusedError(HTTPStatus.BAD_REQUEST, 'name-not-unique')
        old.rename(new)
        (new / _METADATA).unlink(missing_ok=True)
        self._row_files.clear()
        self._former_names.pop(old.name, None)
        self._former_names[new.name] = dataset_id
        self._describe_dataset(new.name)

    async def delete_dataset(self, dataset_id: str) -> None:
        shutil.rmtree(self._own_folder(dataset_id))

    def _own_folder(self, dataset_id: str) -> Path:
        """A list on the platform cannot be replaced by a folder here."""
        name = next((new for new, old in self._former_names.items() if old == dataset_id), dataset_id)
        if _is_elsewhere(self._datasets, name):
            raise RefusedError(HTTPStatus.METHOD_NOT_ALLOWED, 'only a run on the platform can replace a list there')
        (self._datasets / name).mkdir(parents=True, exist_ok=True)
        return self._datasets / name

    async def read_rows(
        self, dataset_id: str, offset: int, limit: int, *, enough_bytes: int, fields: Sequence[str] = ()
    ) -> Page:
        if self.remote and _is_elsewhere(self._datasets, dataset_id):
            return await self.remote.read_rows(dataset_id, offset, limit, enough_bytes=enough_bytes, fields=fields)
        rows: list[bytes] = []
        for name in self._files(dataset_id)[offset : offset + limit]:
            if enough_bytes <= 0:
                return Page(rows, cut=True)
            rows.append(_read_row(self._datasets / dataset_id / name))
            enough_bytes -= len(rows[-1])
        return Page(rows)

    async def append_rows(self, dataset_id: str, rows: list[bytes]) -> None:
        if self.remote and _is_elsewhere(self._datasets, dataset_id):
            return await self.remote.append_rows(dataset_id, rows)
        (self._datasets / dataset_id).mkdir(parents=True, exist_ok=True)
        files = self._files(dataset_id)
        first = 1 + max(len(files), _number(files[-1]) if files else 0)
        for number, row in enumerate(rows, first):
            (self._datasets / dataset_id / f'{number:09}.json').write_bytes(row)
            files.append(f'{number:09}.json')
        return self._describe_dataset(dataset_id)

    async def find_store(self, reference: str) -> str | None:
        if name := _folder_of(self._stores, reference):
            return name
        return await self.remote.find_store(reference) if self.remote else None

    async def open_store(self, name: str) -> str:
        name = _folder_of(self._stores, name) or name
        (self._stores / name).mkdir(parents=True, exist_ok=True)
        return name

    async def delete_record(self, store_id: str, key: str) -> None:
        if self.remote and _is_elsewhere(self._stores, store_id):
            await self.remote.delete_record(store_id, key)
            return
        for suffix in ('', f'.{_METADATA}'):
            Path(f'{self._record_path(store_id, key)}{suffix}').unlink(missing_ok=True)

    async def get_record(self, store_id: str, key: str, *, compressible: bool = True) -> bytes | None:
        if self.remote and _is_elsewhere(self._stores, store_id):
            return await self.remote.get_record(store_id, key, compressible=compressible)
        file = self._record_file(store_id, key)
        return file.read_bytes() if file else None

    async def download_record(self, store_id: str, key: str, path: Path, on_progress: OnProgress) -> bool:
        if self.remote and _is_elsewhere(self._stores, store_id):
            return await self.remote.download_record(store_id, key, path, on_progress)
        if file := self._record_file(store_id, key):
            shutil.copyfile(file, path)
        return file is not None

    async def put_record(self, store_id: str, key: str, body: bytes, content_type: str = JSON) -> None:
        if self.remote and _is_elsewhere(self._stores, store_id):
            await self.remote.put_record(store_id, key, body, content_type)
            return
        path = self._record_path(store_id, key)
        path.parent.mkdir(parents=True, exist_ok=True)
        _replace(path, body)
        _replace(
            Path(f'{path}.{_METADATA}'), codec.dumps({'key': key, 'content_type': content_type, 'size': len(body)})
        )

    async def list_keys(self, store_id: str, prefix: str) -> list[str]:
        if self.remote and _is_elsewhere(self._stores, store_id):
            return await self.remote.list_keys(store_id, prefix)
        keys = [unquote(path.name) for path in (self._stores / store_id).glob('[!.]*')]
        return sorted(key for key in keys if key.startswith(prefix) and not key.endswith(_METADATA))

    async def find_run(self, run_id: str) -> RunInfo | None:
        return await self.remote.find_run(run_id) if self.remote else None

    async def find_run_owner(self, reference: str) -> RunOwner | None:
        return await self.remote.find_run_owner(reference) if self.remote else None

    async def list_runs(self, owner: RunOwner, offset: int, limit: int) -> RunPage:
        return await self.remote.list_runs(owner, offset, limit) if self.remote else RunPage([])

    async def billing(self) -> Billing | None:
        return None

    async def charge(self, event: str, count: int, idempotency_key: str) -> Exchange:
        raise RefusedError(HTTPStatus.METHOD_NOT_ALLOWED, 'cannot-charge-non-pay-per-event-actor')

    def _record_path(self, store_id: str, key: str) -> Path:
        return self._stores / store_id / quote(key, safe='')

    def _record_file(self, store_id: str, key: str) -> Path | None:
        path = self._record_path(store_id, key)
        return next((file for file in (path, Path(f'{path}.json')) if file.is_file()), None)

    def _files(self, dataset_id: str) -> list[str]:
        if dataset_id not in self._row_files:
            names = [path.name for path in (self._datasets / dataset_id).glob('*.json') if path.name != _METADATA]
            self._row_files[dataset_id] = sorted(names, key=lambda name: (_number(name), name))
        return self._row_files[dataset_id]

    def _describe_dataset(self, name: str) -> None:
        path = self._datasets / name / _METADATA
        now = datetime.now(UTC).isoformat()
        new: dict[str, Any] = {'id': name, 'name': None if name == DEFAULT else name, 'created_at': now}
        metadata = codec.loads(path.read_bytes()) if path.exists() else new
        metadata |= {'accessed_at': now, 'modified_at': now, 'item_count': len(self._files(name))}
        _replace(path, codec.dumps_indented(metadata))


def _folder_of(parent: Path, reference: str) -> str | None:
    name = reference.removeprefix('~')
    if (parent / name).is_dir():
        return name
    return next((path.name for path in parent.glob('*') if path.name.casefold() == name.casefold()), None)


def _is_elsewhere(parent: Path, storage_id: str) -> bool:
    return storage_id != DEFAULT and not (parent / storage_id).is_dir()


def _number(file_name: str) -> int:
    stem = file_name.removesuffix('.json')
    return int(stem) if stem.isdecimal() else 0


def _read_row(path: Path) -> bytes:
    try:
        return codec.dumps(codec.loads(path.read_bytes()))
    except ValueError as error:
        raise RunError(Code.SOURCE_ERROR, f'{path} is not JSON: {error}. Mend or remove the file.') from None


def _replace(path: Path, body: bytes) -> None:
    draft = path.with_name(f'.{token_hex(8)}.draft')
    draft.write_bytes(body)
    draft.replace(path)


def _without_markers(keys: Iterable[str]) -> set[str]:
    return {key for key in keys if not key.startswith(MARKER_PREFIX)}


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
        self._last_listed: dict[str, set[str]] = {}

    async def find_store(self, reference: str) -> str | None:
        """A folder that holds only the markers of turns is no memory yet."""
        found = await super().find_store(reference)
        if found and not _is_elsewhere(self._stores, found):
            return found if _without_markers(await self.list_keys(found, '')) else None
        return found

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
        if not prefix:
            self._last_listed[store_id] = _without_markers(is_there)
        is_there |= {key: bool(held) for (store, key), held in self._held.items() if store == store_id}
        return sorted(key for key, there in is_there.items() if there and key.startswith(prefix))

    @property
    def holds_changes(self) -> bool:
        return bool(self._held)

    async def is_outdated(self) -> bool:
        """Whether a store that has changes waiting has gained or lost a record since it was listed."""
        for store_id in {store_id for store_id, _ in self._held}:
            if _without_markers(await super().list_keys(store_id, '')) != self._last_listed[store_id]:
                return True
        return False

    async def release_held(self) -> None:
        """Deletes come last, as what they remove has moved into the new records."""
        for (store_id, key), held in sorted(self._held.items(), key=lambda change: change[1] is None):
            if held:
                await super().put_record(store_id, key, held.file.read_bytes(), held.content_type)
            else:
                await super().delete_record(store_id, key)
        self._held.clear()
