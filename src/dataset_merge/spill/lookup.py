"""Finds rows by their identity. Memory holds the identities and each row's place, and the disk the rows."""

import io
import sys
from array import array
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import accumulate, repeat
from typing import Any, BinaryIO

import numpy as np
import zstandard
from numpy.typing import NDArray

from dataset_merge.machine import Machine
from dataset_merge.rows.keys import IDENTITY_BYTES, Identities
from dataset_merge.spill.sorted_runs import as_sortable, read_at, stable_order

Numbers = NDArray[np.intp]
_NO_IDENTITY = bytes(IDENTITY_BYTES)  # it sorts first, and no hash is ever 0
_WORKING_COPIES = 4
_HELD_SHARE = 1 / 16
_DICTIONARY_BYTES = 2**15
_TRAINING_ROWS_MIN = 200
_TRAINING_ROWS_MAX = 1500


def packed(identities: Identities) -> bytes:
    return b''.join(identities if all(identities) else [identity or _NO_IDENTITY for identity in identities])  # type: ignore[arg-type]


class KeyIndex:
    def __init__(self, identities: bytearray, machine: Machine) -> None:
        """Empties `identities`, to save memory."""
        machine.check_memory(_WORKING_COPIES * len(identities))
        unsorted = as_sortable(identities)
        identities.clear()
        self.rows: Numbers = stable_order(unsorted)[len(unsorted) - np.count_nonzero(unsorted) :]
        """The numbers of the rows that have an identity, sorted by their identity."""
        self._identities = unsorted[self.rows]
        self._repeats = np.flatnonzero(self._identities[1:] == self._identities[:-1])

    def starts(self) -> Numbers:
        """Where each identity's rows start in `rows`."""
        return np.delete(np.arange(len(self.rows)), self._repeats + 1)

    def first_repeat(self) -> tuple[int, int] | None:
        """The first row whose identity comes again, and the next that has it."""
        if not len(self._repeats):
            return None
        at = self._repeats[self.rows[self._repeats].argmin()]
        return int(self.rows[at]), int(self.rows[at + 1])

    def find(self, identities: bytes) -> tuple[Numbers, Numbers]:
        """For each of these identities, gives where its rows start in `rows`, and how many there are."""
        wanted = as_sortable(identities)
        order = stable_order(wanted)  # sorted searches keep to the cache
        starts = np.zeros_like(order)
        counts = np.zeros_like(order)
        starts[order] = self._identities.searchsorted(wanted[order])
        if len(self._repeats):
            counts[order] = self._identities.searchsorted(wanted[order], 'right') - starts[order]
        elif len(self._identities):
            counts[:] = self._identities.take(starts, mode='clip') == wanted
        return starts, counts


class _Packer:
    """Compresses rows one by one, so that any can be fetched alone. A shared dictionary makes up for that."""

    def __init__(self) -> None:
        self._is_trained = False
        self._use(None)

    def pack(self, rows: Sequence[bytes]) -> list[bytes]:
        if not self._is_trained and len(rows) >= _TRAINING_ROWS_MIN:
            self._is_trained = True
            samples: list[Any] = [row[:4096] for row in rows[:_TRAINING_ROWS_MAX]]
            with suppress(zstandard.ZstdError):  # too little to learn from
                self._use(zstandard.train_dictionary(_DICTIONARY_BYTES, samples, k=200, d=8, level=1))
        return list(map(self._compress, rows))

    def _use(self, dictionary: zstandard.ZstdCompressionDict | None) -> None:
        self._compress = zstandard.ZstdCompressor(level=1, dict_data=dictionary, write_dict_id=False).compress
        self.unpack = zstandard.ZstdDecompressor(dict_data=dictionary).decompress


class NumberedRows:
    """Rows that are fetched by number. They move from memory to the disk, and are compressed if that gets full."""

    def __init__(self, machine: Machine) -> None:
        self._machine = machine
        self._ends = array('q', [0])
        self._sizes = array('i')
        self._file: BinaryIO = io.BytesIO()
        self._path = machine.new_file('.rows')
        self._packer = _Packer()
        self._compressed_from = sys.maxsize

    def add(self, rows: list[bytes]) -> None:
        stored = self._packer.pack(rows) if len(self._sizes) >= self._compressed_from else rows
        self._sizes.extend(map(len, rows))
        self._ends.extend(accumulate(map(len, stored), initial=self._ends.pop()))
        self._file.write(b''.join(stored))
        if not isinstance(self._file, io.BytesIO):
            if self._machine.is_short_of_disk():
                self._compressed_from = min(self._compressed_from, len(self._sizes))
        elif self._ends[-1] > self._machine.share_of_memory(_HELD_SHARE):
            held = self._file
            self._file = self._path.open('w+b')
            self._file.write(held.getbuffer())

    def sizes(self, numbers: Numbers) -> Numbers:
        return np.frombuffer(self._sizes, np.int32)[numbers].astype(np.intp)

    def get(self, numbers: Numbers) -> list[bytes]:
        ends = np.frombuffer(self._ends, np.int64)
        starts = ends[numbers]
        stops = ends[numbers + 1]
        if isinstance(self._file, io.BytesIO):
            stored = map(self._file.getvalue().__getitem__, map(slice, starts.tolist(), stops.tolist()))
        else:
            self._file.flush()
            stored = map(read_at, repeat(self._file.fileno()), (stops - starts).tolist(), starts.tolist())
        rows = list(stored)
        unpack = self._packer.unpack
        for at in np.flatnonzero(numbers >= self._compressed_from).tolist():
            rows[at] = unpack(rows[at])
        return rows

    def close(self) -> None:
        self._file.close()
        self._path.unlink(missing_ok=True)


def within_size(sizes: Numbers, bytes_max: int) -> Iterator[slice]:
    """Cuts rows of these sizes into runs of about that many bytes."""
    cuts = [0, *(np.flatnonzero(np.diff(np.cumsum(sizes) // bytes_max)) + 1).tolist(), len(sizes)]
    return map(slice, cuts, cuts[1:]) if len(sizes) else iter(())
