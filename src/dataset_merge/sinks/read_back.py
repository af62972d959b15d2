"""Reads a destination dataset, to see what has really arrived."""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager
from math import ceil
from pathlib import Path
from tempfile import SpooledTemporaryFile

from dataset_merge.concurrency import together
from dataset_merge.errors import Code
from dataset_merge.machine import MB
from dataset_merge.sinks.recovery import Gains
from dataset_merge.storages.interface import Storage, UnansweredError, explained

_FIRST_PAGE_ROWS = 1000
_PAGE_ROWS_MAX = 50_000
_PAGE_BYTES = 2 * MB
_READERS = 5


class ReadBack:
    """Reads a dataset back. It keeps the window's acknowledged rows on the disk, to tell them from those in doubt."""

    def __init__(self, storage: Storage, dataset_id: str, scratch: Path) -> None:
        self._storage = storage
        self._dataset_id = dataset_id
        self._acknowledged = SpooledTemporaryFile(MB, dir=str(scratch))  # noqa: SIM115 - `close` does it

    def note(self, rows: list[bytes]) -> None:
        self._acknowledged.write(b'\n'.join([*rows, b'']))

    def start_window(self) -> None:
        self._acknowledged.seek(0)  # writing over the old rows is cheaper than a new file

    def close(self) -> None:
        self._acknowledged.close()

    async def count(self, at_least: int) -> int:
        with self._explained():
            return (await self._storage.tail(self._dataset_id, at_least)).count

    async def gains(self, offset: int, count: int) -> Gains:
        gains = Gains()
        await self.read(offset, count, gains.add)
        for rows in self._noted():
            gains.account_for(rows)
        return gains

    async def read(self, offset: int, count: int, take: Callable[[list[bytes]], object]) -> None:
        """Hands the rows from `offset` up to `count` to `take`, a page at a time and in no particular order."""
        stretch = max(_FIRST_PAGE_ROWS, ceil((count - offset) / _READERS))
        await together(*(self._read(take, at, min(at + stretch, count)) for at in range(offset, count, stretch)))

    async def _read(self, take: Callable[[list[bytes]], object], offset: int, stop: int) -> None:
        page_rows = _FIRST_PAGE_ROWS
        while offset < stop:
            with self._explained():
                page = await self._storage.read_rows(
                    self._dataset_id, offset, min(page_rows, stop - offset), enough_bytes=2 * _PAGE_BYTES
                )
                if not page.rows:
                    raise UnansweredError('it gave fewer rows than it had a moment before')
                try:
                    take(page.rows)
                except ValueError:
                    raise UnansweredError('it gave a row that is not JSON') from None
            offset += len(page.rows)
            page_rows = max(1, min(_PAGE_ROWS_MAX, _PAGE_BYTES * len(page.rows) // sum(map(len, page.rows))))

    def _noted(self) -> Iterator[list[bytes]]:
        file = self._acknowledged
        end = self._acknowledged.tell()
        file.seek(0)
        while file.tell() < end:
            yield [file.readline()]

    @staticmethod
    def _explained() -> AbstractContextManager[None]:
        return explained('read the output dataset back', refused=Code.WRITE_UNKNOWN, unanswered=Code.WRITE_UNKNOWN)
