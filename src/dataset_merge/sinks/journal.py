"""The run's `DEDUP-` records: the frozen input and plan, progress, and staged blobs."""

import asyncio
import hashlib
import json
import secrets
from collections import deque
from collections.abc import AsyncIterator, Iterable
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Any, NamedTuple

import msgspec

from dataset_merge.concurrency import abandon, together
from dataset_merge.errors import Code, RunError
from dataset_merge.machine import MB, Machine
from dataset_merge.rows import codec
from dataset_merge.rows.batch import Batch, pack, unpack
from dataset_merge.sinks.recovery import (
    PROGRESS_PREFIX,
    ProgressKey,
    latest_progress,
    next_generation,
    progress_keys,
)
from dataset_merge.sinks.state import FORMAT_VERSION, Blob, Part, Progress
from dataset_merge.storages.interface import BINARY, Storage, reading, writing

STATE_KEY = 'DEDUP-STATE'
_PLAN_PREFIX = 'DEDUP-PLAN-'
_BLOB_PREFIX = 'DEDUP-BLOB-'
PART_BYTES = 4 * MB
_PARALLEL_UPLOADS = 8


class _State(msgspec.Struct):
    frozen: dict[str, Any]
    latest: str | None
    """The key of a progress record that has been written. It reveals when the newest one has been deleted."""


class _Step(msgspec.Struct):
    frozen: str
    """The hash of the input and plan, as a dead process's late write can put another plan in `DEDUP-STATE`."""
    progress: dict[str, Any]


class Older(NamedTuple):
    """A journal as an earlier format stored it."""

    version: int
    frozen: dict[str, Any]
    progress: dict[str, Any]


def digest(value: Any) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True, separators=(',', ':')).encode()).hexdigest()


class Journal:
    def __init__(self, storage: Storage, store_id: str) -> None:
        self._storage = storage
        self._store_id = store_id
        self.plan: Any = None
        """The frozen plan, which is set before the first commit and never changed after it."""
        self.older: Older | None = None
        """Set if the journal has an earlier format. For format 1, the upgrade provides the plan and `progress`."""
        self.is_read_only = False
        """An older journal takes no commit until it is known that this build can carry on, as its own still can."""
        self._inputs: dict[str, str] = {}
        self._keys: list[ProgressKey] = []
        self.progress = Progress()
        """The progress as it was when this process started."""
        self.resumed = False
        self.read_at = 0.0
        self._next = ProgressKey(1, 0, secrets.token_hex(4))
        self._plan_is_stored = False
        self._looking: asyncio.Future[list[Any]] | None = None

    def look(self) -> 'asyncio.Future[list[Any]]':
        """Starts to ask for the state and the keys of the progress, which it can do before the input is known."""
        self._looking = self._looking or asyncio.ensure_future(self._look())
        return self._looking

    async def _look(self) -> list[Any]:
        with _reading():
            return await together(
                self._storage.get_record(self._store_id, STATE_KEY),
                self._storage.list_keys(self._store_id, PROGRESS_PREFIX),
            )

    async def open(self, given: dict[str, Any]) -> None:
        """Reads what earlier processes left, and refuses it if the given input is not theirs."""
        inputs = {name: digest(value)[:16] for name, value in given.items()}
        self._inputs = inputs
        body, listed = await self.look()
        self._keys = progress_keys(listed)
        self.resumed = body is not None or bool(self._keys)
        self._next = self._next._replace(generation=next_generation(self._keys, has_state=self.resumed))
        before = await self._load(body) if self.resumed else inputs
        self.read_at = asyncio.get_running_loop().time()
        names = before.keys() | inputs
        if self.older and self.older.version == 1:  # it knew only its job's inputs
            names = before.keys() - {'job'}
        elif self.older:  # the platform filled in a default for this input, and no default was stored
            names -= {'decimalMark'} - before.keys()
        if changed := sorted(name for name in names if before.get(name) != inputs.get(name)):
            raise RunError(
                Code.STATE_MISMATCH,
                f'The input has changed since this run began ({", ".join(changed)}). Put it back, or start a new run.',
            )

    async def commit(self, progress: Progress) -> None:
        """Stores the progress. Calls must not overlap."""
        if self.is_read_only:
            return
        frozen = {'input': self._inputs, 'plan': self.plan}
        if not self._next.step:
            claim = self._put(str(self._next), {}) if self.resumed else self._put(STATE_KEY, _State(frozen, None))
            await together(claim, *([] if self._plan_is_stored else [self._put(_PLAN_PREFIX + digest(frozen), frozen)]))
        key = self._next._replace(step=self._next.step + 1)
        self._next = key
        await self._put(str(key), _Step(digest(frozen), msgspec.to_builtins(progress)))
        await self._put(STATE_KEY, _State(frozen, str(key)))

    async def history(self) -> AsyncIterator[dict[str, Any]]:
        """The progress of each earlier commit, as it was stored, from the first on."""
        for key in sorted(key for key in self._keys if key.step):
            yield _unseal(str(key), await self._get(str(key)), _Step)[1].progress

    async def stage(self, body: bytes) -> Blob:
        blob = Blob.of(body)
        with _writing():
            await self._storage.put_record(self._store_id, _BLOB_PREFIX + blob.sha256, body, BINARY)
        return blob

    async def fetch(self, blob: Blob) -> bytes:
        body = await self._get(_BLOB_PREFIX + blob.sha256)
        if body is None or Blob.of(body) != blob:
            raise _corrupt(_BLOB_PREFIX + blob.sha256, body)
        return body

    async def _load(self, state_body: bytes | None) -> dict[str, str]:
        """Loads the plan and the latest progress, and gives the hashes of the inputs that the run began with."""
        version, state = _unseal(STATE_KEY, state_body, _State)
        if state.latest and state.latest not in map(str, self._keys):
            raise _corrupt(state.latest, None)
        frozen = state.frozen
        progress = {}
        if latest := latest_progress(self._keys):
            version, step = _unseal(str(latest), await self._get(str(latest)), _Step)
            progress = step.progress
            if step.frozen != digest(frozen):
                _, frozen = _unseal(_PLAN_PREFIX + step.frozen, await self._get(_PLAN_PREFIX + step.frozen), dict)
        if version < FORMAT_VERSION:
            self.older = Older(version, frozen, progress)
            self.is_read_only = True
        if version > 1:
            self.plan = frozen['plan']
            self.progress = msgspec.convert(progress, Progress)
            self._plan_is_stored = latest is not None
        return frozen['input']  # type: ignore[no-any-return]

    async def _get(self, key: str) -> bytes | None:
        with _reading():
            return await self._storage.get_record(self._store_id, key, compressible=not key.startswith(_BLOB_PREFIX))

    async def _put(self, key: str, value: Any) -> None:
        content = msgspec.to_builtins(value)
        sealed = {'formatVersion': FORMAT_VERSION, 'sha256': digest(content), 'content': content}
        with _writing():
            await self._storage.put_record(self._store_id, key, codec.dumps(sealed))


def _unseal(key: str, body: bytes | None, kind: type) -> tuple[int, Any]:
    try:
        sealed = codec.loads(body or b'')
        if sealed['formatVersion'] > FORMAT_VERSION:
            raise RunError(
                Code.STATE_MISMATCH,
                f'The record {key} is from a newer build. Resurrect the run with the latest build, or start a new run.',
            )
        if sealed['sha256'] == digest(sealed['content']):
            return sealed['formatVersion'], msgspec.convert(sealed['content'], kind)
    except (ValueError, KeyError, TypeError):
        pass
    raise _corrupt(key, body)


def _corrupt(key: str, body: bytes | None) -> RunError:
    return RunError(
        Code.STATE_CORRUPT,
        f'The journal record {key} is {"missing" if body is None else "damaged"}, so the run cannot tell which rows it '
        'has delivered, and wrote nothing more. Restore the record, or start a new run with a new output.',
    )


def _reading() -> AbstractContextManager[None]:
    return reading("read the run's journal")


def _writing() -> AbstractContextManager[None]:
    return writing("save the run's journal")


class Parts:
    """A sequence of staged batches. A copy stays on the disk while there is room, which spares the download."""

    def __init__(self, journal: Journal, machine: Machine, stored: Iterable[Part] = ()) -> None:
        self._journal = journal
        self._machine = machine
        self._stored = list(stored)
        self._on_disk: dict[Blob, Path] = {}
        self._uploads: deque[asyncio.Task[Part]] = deque()
        self._waiting: list[Batch] = []
        self._size = 0

    async def add(self, batch: Batch) -> None:
        if len(batch):
            batch = batch.part()
            self._waiting.append(batch)
            self._size += sum(map(len, batch.lines()))
        if self._size >= PART_BYTES:
            self._cut()
        if len(self._uploads) > _PARALLEL_UPLOADS:
            self._stored.append(await self._uploads.popleft())

    async def flush(self) -> tuple[Part, ...]:
        """Gives all the parts, once the store holds them."""
        self._cut()
        while self._uploads:
            self._stored.append(await self._uploads.popleft())
        return tuple(self._stored)

    async def read(self, part: Part, *, last_use: bool = True) -> list[Batch]:
        path = self._on_disk.pop(part.blob, None) if last_use else self._on_disk.get(part.blob)
        body = path.read_bytes() if path else await self._journal.fetch(part.blob)
        if path and last_use:
            path.unlink()
        return unpack(body)

    def close(self) -> None:
        abandon(self._uploads)

    def _cut(self) -> None:
        if self._waiting:
            body = pack(self._waiting)
            rows = sum(map(len, self._waiting))
            self._waiting = []
            self._size = 0
            self._uploads.append(asyncio.create_task(self._upload(body, rows)))

    async def _upload(self, body: bytes, rows: int) -> Part:
        blob = await self._journal.stage(body)
        if self._machine.free_disk_bytes() > len(body):
            path = self._machine.new_file('.part')
            self._on_disk[blob] = path
            path.write_bytes(body)
        return Part(blob, rows)
