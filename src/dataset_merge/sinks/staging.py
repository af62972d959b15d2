"""Rows that cannot be made again, such as what a function returns, are stored in the journal before they are sent."""

import asyncio
from collections import deque
from collections.abc import Iterable
from pathlib import Path

from dataset_merge.concurrency import abandon
from dataset_merge.machine import MB, Machine
from dataset_merge.rows.batch import Batch, pack, unpack
from dataset_merge.sinks.journal import Journal
from dataset_merge.sinks.state import Blob, Part

PART_BYTES = 4 * MB
_PARALLEL_UPLOADS = 8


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
            self._waiting.append(batch := batch.part())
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
            path = self._on_disk[blob] = self._machine.new_file('.part')
            path.write_bytes(body)
        return Part(blob, rows)
