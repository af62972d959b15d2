"""Lines that are checked for valid JSON on first use. Reading a column checks them anyway, which saves a pass."""

from collections.abc import Callable, Iterable, Sequence
from contextlib import AbstractContextManager
from typing import Any

from dataset_merge.errors import RunError
from dataset_merge.formats.json.reader import check_objects
from dataset_merge.rows.forms import Lines


class UncheckedLines:
    def __init__(
        self, lines: list[bytes], rows_before: int, explained: Callable[[], AbstractContextManager[None]]
    ) -> None:
        self._lines = Lines(lines)
        self._rows_before = rows_before
        self._explained = explained
        self._is_checked = False

    def __len__(self) -> int:
        return len(self._lines)

    def columns(self, names: Sequence[str]) -> list[list[Any]]:
        try:
            columns = self._lines.columns(names)
        except RunError:
            self._checked()  # raises a better error, which names the file and the line
            raise
        self._is_checked = True
        return columns

    def names(self) -> Iterable[str]:
        return self._checked().names()

    def kept(self, mask: Sequence[object]) -> Lines:
        return self._checked().kept(mask)

    def taken(self, indexes: Sequence[int]) -> Lines:
        return self._checked().taken(indexes)

    def lines(self) -> list[bytes]:
        return self._checked().lines()

    def example(self) -> bytes:
        return self._checked().example()

    def _checked(self) -> Lines:
        if not self._is_checked:
            with self._explained():
                check_objects(self._lines.held, self._rows_before)
            self._is_checked = True
        return self._lines
