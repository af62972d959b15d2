"""A memory's store: one head record, and segments that are written once and named by their hash.

No segment is ever overwritten with other content, so a dead process's late write erases nothing.
"""

import asyncio
import hashlib
import re
import secrets
import time
from collections import deque
from collections.abc import AsyncIterator, Iterable
from contextlib import AbstractContextManager
from dataclasses import dataclass
from typing import Any

from dataset_merge.concurrency import abandon, map_together
from dataset_merge.errors import Code, RunError
from dataset_merge.rows import codec
from dataset_merge.sinks.journal import digest
from dataset_merge.storages.interface import BINARY, Storage, reading, writing
from dataset_merge.storages.turn import MARKER_PREFIX

FORMAT_VERSION = 2
HEAD_KEY = 'MEMORY'
NOTE_PREFIX = 'UNFINISHED-'
STORED_IDENTITY_BYTES = 12
TIME_BYTES = 4
_SEGMENT_KEY = re.compile(r'MEMORY-(?P<secs>\d{10})\d{3}-(?P<count>\d+)-(?P<fill>full|part)-(?P<hash>[0-9a-f]{32})')
_HASH_DIGITS = 32
_PARALLEL_REQUESTS = 5
_LISTINGS_MAX = 20
_FIX = 'Choose another "memoryName", or run with full permissions.'


def now_secs() -> int:
    return int(time.time())


@dataclass(frozen=True)
class SegmentName:
    key: str
    count: int
    is_full: bool
    written_secs: int


@dataclass(frozen=True)
class Segment:
    name: SegmentName
    identities: memoryview
    times: memoryview
    details: memoryview
    is_own: bool
    generation: int
    """How its keys were spelt: 0 in format 1, and otherwise the place of its definition in `definitions`, from 1."""


class MemoryStore:
    def __init__(self, storage: Storage, name: str, definition: dict[str, Any], signature: str = '') -> None:
        """The signature starts the nonce of each segment that this run writes, so that it can tell them later."""
        self._storage = storage
        self.name = name
        self._definition = definition
        self._signature = signature
        self._store_id: str | None = None
        self._has_head = False
        self._earlier: list[dict[str, Any]] = []
        self.stored_definition = definition
        """The definition in the head, which differs from the run's until a run with a changed key has written."""
        self._names: list[SegmentName] = []
        self.notes: list[str] = []
        """The keys of the notes that runs leave while they append to a dataset."""
        self.secret = 0
        self.first_version = FORMAT_VERSION
        """The format version with which the memory was started. No segment has an older one."""

    @property
    def definitions(self) -> list[dict[str, Any]]:
        """The key definitions that the memory has had, from the first to this run's."""
        return [*self._earlier, self._definition]

    @property
    def generation(self) -> int:
        """That of the segments in which this run stores rows."""
        return len(self.definitions)

    @property
    def is_empty(self) -> bool:
        return not self._names

    @property
    def names(self) -> list[SegmentName]:
        """The segments that the last listing showed."""
        return self._names

    @property
    def is_found(self) -> bool:
        """Whether there is a store, even an empty one."""
        return self._store_id is not None

    @property
    def exists(self) -> bool:
        return self._has_head

    @property
    def holds_baselines(self) -> bool:
        return bool(self._definition['job'] == 'changes')

    async def open(self, references: Iterable[str], create_as: str | None, *, of_any_job: bool = False) -> None:
        with self._reading():
            self._store_id = await self._storage.find_or_create_store(references, create_as)
            # The head is written with the first segment, so the secret must be the same until then.
            self.secret = int(digest(self._store_id)[:16], 16)
            await self.list_segments()
            head = await self._storage.get_record(self._store_id, HEAD_KEY) if self._store_id else None
        if head is not None or self._names:
            self._read_head(head, of_any_job=of_any_job)

    async def list_segments(self) -> list[SegmentName]:
        with self._reading():
            keys = await self._storage.list_keys(self._store_id, '') if self._store_id else []
        self.notes = [key for key in keys if key.startswith(NOTE_PREFIX)]
        matches = [
            _SEGMENT_KEY.fullmatch(key)
            for key in keys
            if key != HEAD_KEY and not key.startswith((MARKER_PREFIX, NOTE_PREFIX))
        ]
        if not all(matches):
            raise RunError(
                Code.STATE_MISMATCH,
                f'The store "{self.name}" holds records that are not a memory, and was left alone. Choose another '
                '"memoryName".',
            )
        self._names = [SegmentName(m[0], int(m['count']), m['fill'] == 'full', int(m['secs'])) for m in matches if m]
        return self._names

    async def all_segments(self, written_since_secs: int = 0) -> AsyncIterator[Segment]:
        """A dry run takes no turn, so a compaction can take a segment away. Another listing shows its successor."""
        read: set[str] = set()
        for _ in range(_LISTINGS_MAX):
            wanted = [name for name in self._names if name.key not in read and name.written_secs >= written_since_secs]
            async for segment in self.segments(wanted):
                read.add(segment.name.key)
                yield segment
            if all(name.key in read for name in wanted):
                return
            await self.list_segments()
        raise self._corrupt('a segment is listed and cannot be read')

    async def segments(self, names: list[SegmentName]) -> AsyncIterator[Segment]:
        """Reads these segments, and passes over any that has been deleted meanwhile."""
        waiting = deque(names)
        running = deque[asyncio.Task[Segment | None]]()
        try:
            while waiting or running:
                while waiting and len(running) < _PARALLEL_REQUESTS:
                    running.append(asyncio.create_task(self._read(waiting.popleft())))
                segment = await running[0]
                running.popleft()
                if segment:
                    yield segment
        finally:
            abandon(running)

    async def write(
        self,
        identities: bytes,
        times: bytes,
        details: bytes = b'',
        *,
        is_full: bool,
        generation: int,
        is_own: bool = True,
    ) -> str:
        """Writes a segment, and gives its key."""
        assert self._store_id  # noqa: S101 - only runs that leave the memory as it was open it without creating it
        count = len(identities) // STORED_IDENTITY_BYTES
        # The nonce keeps two equal segments from sharing a key, where a late delete of one would take the other.
        header = {
            'formatVersion': FORMAT_VERSION if generation else 1,
            'definition': digest(self.definitions[max(0, generation - 1)]),
            'nonce': (self._signature if is_own else '') + secrets.token_hex(8),
        }
        body = b''.join([codec.dumps(header), b'\n', identities, times, details])
        key = f'MEMORY-{int(time.time() * 1000):013}-{count}-{"full" if is_full else "part"}-{_hash(body)}'
        with self._writing():
            if not self._has_head or self.stored_definition != self._definition:
                await self._write_head(self._store_id)
            await self._storage.put_record(self._store_id, key, body, BINARY)
        return key

    async def delete(self, names: list[SegmentName]) -> None:
        """Call it only once other segments hold what these do."""
        store_id = self._store_id or ''
        with self._writing():
            await map_together(lambda name: self._storage.delete_record(store_id, name.key), names, _PARALLEL_REQUESTS)
        if names:
            await self.list_segments()

    async def write_note(self, body: bytes) -> None:
        key = f'{NOTE_PREFIX}{self._signature}-{secrets.token_hex(4)}'
        self.notes.append(key)
        with self._writing():
            await self._storage.put_record(self._store_id or '', key, body)

    def is_own_note(self, key: str) -> bool:
        return key.startswith(f'{NOTE_PREFIX}{self._signature}-')

    async def read_note(self, key: str) -> bytes | None:
        with self._reading():
            return await self._storage.get_record(self._store_id or '', key)

    async def delete_note(self, key: str) -> None:
        with self._writing():
            await self._storage.delete_record(self._store_id or '', key)

    def other_definition(self) -> RunError:
        return RunError(
            Code.STATE_MISMATCH,
            f'The memory "{self.name}" was made by another job or with other key settings '
            f'({codec.dumps(self.stored_definition).decode()}). Use those, or choose a new "memoryName".',
        )

    async def _write_head(self, store_id: str) -> None:
        head = {'formatVersion': self.first_version, 'definition': self._definition, 'secret': f'{self.secret:x}'}
        if self._earlier:
            head['earlierDefinitions'] = self._earlier
        await self._storage.put_record(store_id, HEAD_KEY, codec.dumps(head | {'sha256': digest(head)}))
        self._has_head = True
        self.stored_definition = self._definition

    def _read_head(self, body: bytes | None, *, of_any_job: bool) -> None:
        try:
            head = codec.loads(body or b'')
            self._check_version(head)
            is_intact = head.pop('sha256') == digest(head)
        except (ValueError, KeyError, TypeError):
            is_intact = False
        if not is_intact:
            raise self._corrupt(f'its record {HEAD_KEY} is missing or damaged')
        if of_any_job:
            self._definition = self._definition | {'job': head['definition']['job']}
        self.stored_definition = head['definition']
        self._earlier = head.get('earlierDefinitions', [])
        if self.stored_definition != self._definition:
            if not _may_follow(self._definition, self.stored_definition):
                raise self.other_definition()
            self._earlier.append(self.stored_definition)
        self.secret = int(head['secret'], 16)
        self._has_head = True
        self.first_version = head['formatVersion']

    async def _read(self, name: SegmentName) -> Segment | None:
        with self._reading():
            body = await self._storage.get_record(self._store_id or '', name.key, compressible=False)
        if body is None:
            return None
        start = body.find(b'\n') + 1
        times = start + name.count * STORED_IDENTITY_BYTES
        details = start + name.count * (STORED_IDENTITY_BYTES + TIME_BYTES)
        if not name.key.endswith(_hash(body)) or len(body) < details:
            raise self._corrupt(f'its record {name.key} is damaged')
        header = codec.loads(body[:start])
        view = memoryview(body)
        self._check_version(header)
        definitions = list(map(digest, self.definitions))
        if header['definition'] not in definitions:
            raise self.other_definition()
        return Segment(
            name,
            view[start:times],
            view[times:details],
            view[details:],
            header['nonce'].startswith(self._signature),
            0 if header['formatVersion'] == 1 else 1 + definitions.index(header['definition']),
        )

    def _check_version(self, header: dict[str, Any]) -> None:
        if header['formatVersion'] > FORMAT_VERSION:
            raise RunError(
                Code.STATE_MISMATCH, f'The memory "{self.name}" is from a newer build. Run with the latest build.'
            )

    def _corrupt(self, reason: str) -> RunError:
        return RunError(
            Code.STATE_CORRUPT,
            f'The memory "{self.name}" cannot be trusted: {reason}. Restore it, or choose a new "memoryName".',
        )

    def _reading(self) -> AbstractContextManager[None]:
        action = f'read the memory "{self.name}"'
        return reading(action, _FIX)

    def _writing(self) -> AbstractContextManager[None]:
        action = f'write to the memory "{self.name}"'
        return writing(action, _FIX)


def _may_follow(definition: dict[str, Any], earlier: dict[str, Any]) -> bool:
    """Whether the key differs only by an added `phoneRegion` or by dropped fields, which a refusal can ask for."""
    fields = definition.get('fields', [])
    allowed = dict(earlier)
    if 'phoneRegion' in definition:
        allowed.setdefault('phoneRegion', definition['phoneRegion'])
    if fields and 'fields' in earlier:
        allowed['fields'] = [name for name in earlier['fields'] if name in fields]
    return definition == allowed


def _hash(body: bytes) -> str:
    return hashlib.sha256(body).hexdigest()[:_HASH_DIGITS]
