"""Sorts rejected rows into the order of the source, so that their order does not depend on where batches were cut."""

import struct
from collections.abc import Awaitable, Callable, Iterator

from dataset_merge.contract.work import ERRORS_FIELD, Rejection
from dataset_merge.rows import codec
from dataset_merge.rows.batch import Batch
from dataset_merge.spill.scratch import Scratch
from dataset_merge.spill.sorter import Sorter

_by_origin_and_step = struct.Struct('>QI').pack


class Rejects:
    def __init__(self, scratch: Scratch) -> None:
        self._scratch = scratch
        self._sorter = Sorter(scratch)

    def add(self, step_number: int, batch: Batch, rejections: list[Rejection]) -> None:
        """Takes the rejected rows, and the reason for each."""
        keys = [_by_origin_and_step(origin, step_number) for origin in batch.origins]
        self._sorter.add(keys, Batch(list(map(_with_errors, batch.lines(), rejections))))

    def held(self) -> Iterator[Batch]:
        """Gives the rows that wait to be flushed, and goes on holding them."""
        sorter = self._sorter
        self._sorter = Sorter(self._scratch)
        for rows in sorter.keyed_rows():
            keys, lines, _, _ = zip(*rows, strict=True)
            self._sorter.add(keys, Batch(list(lines)))
            yield Batch(list(lines))

    async def flush(self, send: Callable[[list[bytes]], Awaitable[None]]) -> None:
        sorter = self._sorter
        self._sorter = Sorter(self._scratch)
        async for batch in sorter.batches():
            await send(batch.lines())


def _with_errors(line: bytes, rejection: Rejection) -> bytes:
    operation_id, column, reason, value = rejection
    errors = {'operation_id': operation_id, 'column': column, 'reason': f'The value {reason}.', 'original_value': value}
    return codec.with_last_fields(line, {ERRORS_FIELD: errors})
