"""Holds what is to be remembered, on the disk, until its rows are delivered."""

from collections import deque
from collections.abc import Awaitable, Callable, Iterator, Sequence
from itertools import islice
from typing import NamedTuple

import msgspec

from dataset_merge.concurrency import together
from dataset_merge.spill.scratch import RowStore, Scratch

_PIECES_IN_A_STORE = 8
_PARALLEL_WRITES = 2

Entries = list[Sequence[bytes] | None]
"""For each row, what the memory is to learn with it."""


class _Piece(NamedTuple):
    first_row: int
    rows: int
    store: RowStore
    number: int


class Pending:
    def __init__(
        self, remember: Callable[[list[bytes]], Awaitable[None]], already_below: int, scratch: Scratch
    ) -> None:
        self._remember = remember
        self._done = already_below
        self._scratch = scratch
        self._pieces = deque[_Piece]()
        self._store = scratch.store()
        self._remembered_below = 0

    def expect(self, first_row: int, entries: Entries) -> None:
        """Takes the entries of the output rows that are numbered from `first_row` on."""
        if first_row + len(entries) > self._done:
            if (
                self._store.size > _PIECES_IN_A_STORE * self._scratch.budget.piece_bytes
            ):  # so that the disk is freed as rows are delivered
                self._store = self._scratch.store()
            [number] = self._store.add([msgspec.msgpack.encode(entries)])
            self._pieces.append(_Piece(first_row, len(entries), self._store, number))

    async def delivered(self, below: int) -> None:
        """Runs before the journal moves on, so a crash can only make a run remember a row twice."""
        due = self._due([piece for piece in self._pieces if piece.first_row < below], below)
        while some := list(islice(due, _PARALLEL_WRITES)):
            await together(*map(self._remember, some))
        self._remembered_below = max(self._remembered_below, below)
        self._done = max(self._done, below)
        while self._pieces and self._pieces[0].first_row + self._pieces[0].rows <= below:
            store = self._pieces.popleft().store
            if store is not (self._pieces[0].store if self._pieces else self._store):
                store.close()

    def _due(self, pieces: list[_Piece], below: int) -> Iterator[list[bytes]]:
        due = list[bytes]()
        size = 0
        for first, rows, store, number in pieces:
            if (start := max(0, self._remembered_below - first)) < min(rows, below - first):
                entries: Entries = msgspec.msgpack.decode(store.one(number))
                more = [entry for row in entries[start : below - first] for entry in row or ()]
                due += more
                size += sum(map(len, more))
            if size > self._scratch.budget.piece_bytes:
                yield due
                due = []
                size = 0
        if due:
            yield due
