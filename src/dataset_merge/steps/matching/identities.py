"""One rule's identities for all the rows of a run. Beyond a few megabytes they wait on the disk."""

from collections.abc import Iterator
from functools import partial
from io import BytesIO
from itertools import chain
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from dataset_merge.machine import MB, Machine
from dataset_merge.rows.keys import IDENTITY_BYTES, Identities, split_identities
from dataset_merge.spill.sorted_runs import first_of_equals
from dataset_merge.steps.matching.links import Groups

_NOTHING = bytes(IDENTITY_BYTES)
_HELD_BYTES_MAX = 4 * MB
_SORTED_AT_ONCE = 1_000_000
_WORKING_BYTES_FOR_A_ROW = 64


class PackedIdentities:
    def __init__(self, machine: Machine) -> None:
        self._machine = machine
        self._latest = bytearray()
        self._usable = bytearray()
        self._earlier: Path | None = None

    def add(self, identities: Identities) -> None:
        self._latest += b''.join([identity or _NOTHING for identity in identities])
        self._usable += bytes(map(bool, identities))
        if len(self._latest) > _HELD_BYTES_MAX:
            self._machine.check_disk()
            self._earlier = self._earlier or self._machine.new_file()
            with self._earlier.open('ab') as file:
                file.write(self._latest)
            self._latest.clear()

    @property
    def usable(self) -> NDArray[np.bool_]:
        """Marks the rows that have an identity."""
        return np.frombuffer(self._usable, bool)

    def groups(self) -> Groups:
        """Groups equal identities. It sorts a share at a time, so that little more than the answer is in memory."""
        shares = 1 + len(self._usable) // _SORTED_AT_ONCE
        groups = np.arange(len(self._usable))
        self._machine.check_memory(_WORKING_BYTES_FOR_A_ROW * len(groups) // shares)
        for share in range(shares):
            rows = [groups[:0]]
            packed = bytearray()
            for start, piece in self._pieces():
                chosen = np.flatnonzero(self.usable[start : start + len(piece)] & (piece[:, 1] % shares == share))
                rows.append(start + chosen)
                packed += piece[chosen].tobytes()
            members = np.concatenate(rows)
            groups[members] = members[first_of_equals(packed)]
        return groups

    def of_rows(self, rows: Groups) -> list[bytes]:
        found = []
        if len(rows):
            for start, piece in self._pieces():
                found += split_identities(piece[rows[(rows >= start) & (rows < start + len(piece))] - start].tobytes())
        return found

    def _pieces(self) -> Iterator[tuple[int, NDArray[np.uint64]]]:
        """Yields the number of a piece's first row, and its identities as pairs of 64-bit halves."""
        start = 0
        with self._earlier.open('rb') if self._earlier else BytesIO() as file:
            for packed in chain(iter(partial(file.read, _HELD_BYTES_MAX), b''), [bytes(self._latest)]):
                yield start, np.frombuffer(packed, np.uint64).reshape(-1, 2)
                start += len(packed) // IDENTITY_BYTES
