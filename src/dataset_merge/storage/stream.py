"""The command line's storage: the output dataset is a stream of JSON Lines, and the rest is a local folder."""

from http import HTTPStatus
from pathlib import Path
from typing import BinaryIO

from dataset_merge.storage.interface import RefusedError, Storage, Tail
from dataset_merge.storage.local import DEFAULT, LocalStorage

_ROWS_IN_A_WRITE = 200  # joined, they stay in the processor's cache


class StreamStorage(LocalStorage):
    def __init__(self, root: Path, remote: Storage | None, stream: BinaryIO) -> None:
        super().__init__(root, remote)
        self.write_error: OSError | None = None
        self._stream = stream
        self._count = 0

    def always_answers(self, dataset_id: str) -> bool:
        return dataset_id == DEFAULT

    async def append_rows(self, dataset_id: str, rows: list[bytes]) -> None:
        if dataset_id != DEFAULT:
            await super().append_rows(dataset_id, rows)
            return
        try:
            for start in range(0, len(rows), _ROWS_IN_A_WRITE):
                self._stream.write(b'\n'.join([*rows[start : start + _ROWS_IN_A_WRITE], b'']))
        except OSError as error:
            self.write_error = error
            raise RefusedError(HTTPStatus.INSUFFICIENT_STORAGE, error.strerror or '') from error
        self._count += len(rows)

    async def tail(self, dataset_id: str, at_least: int) -> Tail:
        return Tail(self._count, None) if dataset_id == DEFAULT else await super().tail(dataset_id, at_least)
