"""Holds the rows that checks reject, and sorts them into the order of the source, wherever the batches were cut."""

import struct
from collections.abc import AsyncIterator, Awaitable, Callable
from typing import Any, NamedTuple

from dataset_merge.rows import codec
from dataset_merge.rows.batch import Batch
from dataset_merge.spill.scratch import Scratch
from dataset_merge.spill.sorter import Sorter

ERRORS_FIELD = '__errors'
_by_origin_and_step = struct.Struct('>QI').pack


class Rejection(NamedTuple):
    operation_id: str
    column: str
    reason: str
    value: Any


class Quarantine:
    def __init__(self, scratch: Scratch, labels: list[str], read_earlier: Callable[[], AsyncIterator[Batch]]) -> None:
        """`labels` are those of a leg's steps, in order. `read_earlier` gives what the leg before has rejected."""
        self._scratch = scratch
        self._labels = labels
        self._read_earlier = read_earlier
        self._sorter = Sorter(scratch)

    def add(self, batch: Batch, rejections: list[Rejection]) -> None:
        """Takes the rows that one step has rejected, and the reason for each."""
        step_number = self._labels.index(rejections[0].operation_id)
        keys = [_by_origin_and_step(origin, step_number) for origin in batch.origins]
        self._sorter.add(keys, Batch(list(map(_with_errors, batch.lines(), rejections))))

    async def rows(self) -> AsyncIterator[Batch]:
        """Gives the rows of the leg before and those that wait here, each with its `__errors`. It keeps them."""
        async for batch in self._read_earlier():
            yield batch
        for keys, batch in self._emptied().keyed_batches():
            self._sorter.add(keys, batch)
            yield batch.part()

    async def flush(self, send: Callable[[list[bytes]], Awaitable[None]]) -> None:
        async for batch in self._emptied().batches():
            await send(batch.lines())

    def _emptied(self) -> Sorter:
        """Gives the sorter that has the rows, and starts a new one."""
        sorter = self._sorter
        self._sorter = Sorter(self._scratch)
        return sorter


def _with_errors(line: bytes, rejection: Rejection) -> bytes:
    operation_id, column, reason, value = rejection
    errors = {'operation_id': operation_id, 'column': column, 'reason': f'The value {reason}.', 'original_value': value}
    return codec.with_last_fields(line, {ERRORS_FIELD: errors})
