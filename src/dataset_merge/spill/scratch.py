"""Space on disk, for work that must see all the rows."""

from __future__ import annotations

import asyncio
import sys
from array import array
from collections.abc import AsyncIterator
from contextlib import suppress
from typing import Protocol

import zstandard

from dataset_merge.machine import MB, Machine
from dataset_merge.rows.batch import QUICK_COMPRESSION, Batch, decoded, encoded

_CHECK_EVERY_BYTES = 8 * MB


class Closable(Protocol):
    def close(self) -> None: ...


class Scratch:
    def __init__(self, machine: Machine) -> None:
        self.machine = machine
        self._open = list[Closable]()

    def spill(self) -> Spill:
        self.close_later(spill := Spill(self.machine))
        return spill

    def close_later(self, held: Closable) -> None:
        self._open.append(held)

    def close(self) -> None:
        """Frees the disk."""
        while self._open:
            self._open.pop().close()


class Spill:
    """Pieces of bytes on the disk. They are compressed only once the disk is getting full."""

    def __init__(self, machine: Machine) -> None:
        self._machine = machine
        self._path = machine.new_file('.spill')
        self._file = self._path.open('w+b')
        self._ends = array('q', [0])
        self._checked_at = 0
        self._compressed_from = sys.maxsize

    def __len__(self) -> int:
        return len(self._ends) - 1

    def add(self, piece: bytes) -> int:
        """Stores a piece, and gives the number by which to get it."""
        if self._ends[-1] >= self._checked_at:
            if self._machine.is_short_of_disk():
                self._compressed_from = min(self._compressed_from, len(self))
            self._checked_at = self._ends[-1] + _CHECK_EVERY_BYTES
        self._file.seek(self._ends[-1])
        self._file.write(zstandard.compress(piece, QUICK_COMPRESSION) if len(self) >= self._compressed_from else piece)
        self._ends.append(self._file.tell())
        return len(self) - 1

    def get(self, number: int) -> bytes:
        piece = self._file.read(self._ends[number + 1] - self._file.seek(self._ends[number]))
        return zstandard.decompress(piece) if number >= self._compressed_from else piece

    @property
    def size(self) -> int:
        return self._ends[-1]

    def close(self) -> None:
        with suppress(OSError):  # what it could not write is not needed any more
            self._file.close()
        self._path.unlink(missing_ok=True)


class Spool:
    """Batches kept on disk, to be read again in order and as they were cut."""

    def __init__(self, scratch: Scratch) -> None:
        self._spill = scratch.spill()

    @property
    def size(self) -> int:
        return self._spill.size

    def add(self, batch: Batch) -> None:
        self._spill.add(encoded([batch]))

    async def batches(self, *, last_use: bool = False) -> AsyncIterator[Batch]:
        for number in range(len(self._spill)):
            yield decoded(self._spill.get(number))[0]
            await asyncio.sleep(0)
        if last_use:
            self._spill.close()
