"""The budget that all stores share, and the one store that keeps rows on the disk."""

from __future__ import annotations

import asyncio
import io
import os
import pickle
import sys
from array import array
from collections.abc import AsyncIterator, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import accumulate
from typing import TYPE_CHECKING, Any, BinaryIO, Self

import zstandard

from dataset_merge.machine import MB, Machine
from dataset_merge.rows.batch import QUICK_COMPRESSION, Batch
from dataset_merge.rows.forms import packed, unpacked

if TYPE_CHECKING:
    import numpy as np
    from numpy.typing import NDArray

SHARE_OF_MEMORY = 1.0
"""Tests make this tiny, so that every store goes to the disk at once, and in many small pieces."""
_CHECK_THE_DISK_EVERY_BYTES = 8 * MB
_DICTIONARY_BYTES = 2**15
_TRAINING_ROWS_MIN = 200
_TRAINING_ROWS_MAX = 1500
_TRAINING_ROW_BYTES_MAX = 4096


@dataclass(frozen=True)
class Budget:
    total_bytes: int

    @classmethod
    def of(cls, machine: Machine) -> Self:
        return cls(machine.share_of_memory(SHARE_OF_MEMORY))

    @property
    def piece_bytes(self) -> int:
        """How much is fetched from the disk, or made into a batch, at once."""
        return min(4 * MB, self.total_bytes // 32)

    @property
    def row_store_bytes(self) -> int:
        return self.total_bytes // 16

    @property
    def sorted_run_bytes(self) -> int:
        return min(256 * MB, self.total_bytes // 12)

    @property
    def grouped_value_bytes(self) -> int:
        return self.total_bytes // 7

    @property
    def identity_bytes(self) -> int:
        return self.total_bytes // 4

    @property
    def identities_in_a_python_set(self) -> int:
        return min(50_000, self.total_bytes // 2000)

    @property
    def identities_sorted_at_once(self) -> int:
        return min(1_000_000, self.total_bytes // 128)


class Scratch:
    """Makes stores, and frees their disk when the run ends."""

    def __init__(self, machine: Machine) -> None:
        self.machine = machine
        self.budget = Budget.of(machine)
        self._stores: list[RowStore] = []

    def store(self, *, starts_in_memory: bool = False) -> RowStore:
        store = RowStore(self.machine, self.budget.row_store_bytes if starts_in_memory else 0)
        self._stores.append(store)
        return store

    def close(self) -> None:
        while self._stores:
            self._stores.pop().close()


class RowStore:
    """Rows, or any other pieces of bytes, numbered from 0 as they are added.

    They move from memory to the disk, and are compressed only once that is getting full.
    """

    def __init__(self, machine: Machine, held_bytes_max: int) -> None:
        self._machine = machine
        self._held_bytes_max = held_bytes_max
        self._file: BinaryIO = io.BytesIO()
        self._path = machine.new_file('.rows')
        self._ends = array('q', [0])
        self._sizes = array('i')
        self._next_check_at = 0
        self._compressor = _Compressor()
        self._compressed_from = sys.maxsize

    def __len__(self) -> int:
        return len(self._sizes)

    @property
    def size(self) -> int:
        """The bytes that the store takes up."""
        return self._ends[-1]

    def add(self, rows: Sequence[bytes]) -> range:
        """Gives the numbers of the rows."""
        first = len(self)
        sizes = list(map(len, rows))
        size = self.size + sum(sizes)
        if size > self._held_bytes_max and size >= self._next_check_at:
            self._use_the_disk()
            self._next_check_at = size + _CHECK_THE_DISK_EVERY_BYTES
        self._sizes.fromlist(sizes)
        if first >= self._compressed_from:
            rows = self._compressor.compress(rows)
            sizes = list(map(len, rows))
        self._ends.fromlist(list(accumulate(sizes, initial=self._ends.pop())))
        self._file.seek(0, os.SEEK_END)
        self._file.write(b''.join(rows))
        return range(first, len(self))

    def get(self, numbers: Sequence[int]) -> list[bytes]:
        ends = self._ends
        if isinstance(self._file, io.BytesIO):
            held = self._file.getvalue()
            rows = [held[ends[number] : ends[number + 1]] for number in numbers]
        else:
            self._file.flush()
            descriptor = self._file.fileno()
            rows = [read_at(descriptor, ends[number + 1] - ends[number], ends[number]) for number in numbers]
        if self._compressed_from < len(self):
            for at, number in enumerate(numbers):
                if number >= self._compressed_from:
                    rows[at] = self._compressor.decompress(rows[at])
        return rows

    def one(self, number: int) -> bytes:
        return self.get([number])[0]

    def __iter__(self) -> Iterator[bytes]:
        return map(self.one, range(len(self)))

    def sizes(self, numbers: NDArray[np.intp]) -> NDArray[np.intp]:
        import numpy as np  # noqa: PLC0415 - a small run never gets here, and is spared the import

        return np.frombuffer(self._sizes, np.int32)[numbers].astype(np.intp)

    def close(self) -> None:
        with suppress(OSError):  # what it could not write is not needed any more
            self._file.close()
        self._path.unlink(missing_ok=True)

    def _use_the_disk(self) -> None:
        if self._machine.is_short_of_disk():
            self._compressed_from = min(self._compressed_from, len(self))
        if isinstance(held := self._file, io.BytesIO):
            self._file = self._path.open('w+b')
            self._file.write(held.getbuffer())


class Spool:
    """Batches kept on the disk, to be read again in order and as they were cut."""

    def __init__(self, scratch: Scratch) -> None:
        self._store = scratch.store()
        self.rows = 0

    @property
    def size(self) -> int:
        return self._store.size

    def add(self, batch: Batch) -> None:
        self.rows += len(batch)
        self._store.add([pickled(batch.in_form(packed))])

    async def batches(self, *, last_use: bool = False) -> AsyncIterator[Batch]:
        for body in self._store:
            yield unpickled(body).in_form(unpacked)
            await asyncio.sleep(0)
        if last_use:
            self._store.close()


def pickled(value: Any) -> bytes:
    """For this process alone. The value must hold no circle, as nothing is remembered by its identity."""
    file = io.BytesIO()
    pickler = pickle.Pickler(file, pickle.HIGHEST_PROTOCOL)
    pickler.fast = True
    pickler.dump(value)
    return file.getvalue()


def unpickled(body: bytes) -> Any:
    return pickle.loads(body)  # noqa: S301 - this process wrote it


class _Compressor:
    """Compresses rows one by one, so that any can be fetched alone. A shared dictionary makes up for that."""

    def __init__(self) -> None:
        self._is_trained = False
        self._compress = zstandard.ZstdCompressor(level=QUICK_COMPRESSION).compress
        self.decompress = zstandard.ZstdDecompressor().decompress

    def compress(self, rows: Sequence[bytes]) -> list[bytes]:
        if not self._is_trained and len(rows) >= _TRAINING_ROWS_MIN:
            self._is_trained = True
            with suppress(zstandard.ZstdError):  # too little to learn from
                self._train([row[:_TRAINING_ROW_BYTES_MAX] for row in rows[:_TRAINING_ROWS_MAX]])
        return list(map(self._compress, rows))

    def _train(self, samples: list[Any]) -> None:
        dictionary = zstandard.train_dictionary(_DICTIONARY_BYTES, samples, k=200, d=8, level=1)
        self._compress = zstandard.ZstdCompressor(level=1, dict_data=dictionary, write_dict_id=False).compress
        self.decompress = zstandard.ZstdDecompressor(dict_data=dictionary).decompress


def _seek_and_read(file: int, size: int, offset: int) -> bytes:
    os.lseek(file, offset, os.SEEK_SET)
    return os.read(file, size)


read_at = getattr(os, 'pread', _seek_and_read)  # Windows lacks it
