"""The places from which the steps could carry on, and which rows are free of charge."""

from array import array
from bisect import bisect_left
from collections import deque

from dataset_merge.sinks.state import Bookmark, DestinationState, Position


class Bookmarks:
    def __init__(self, inherited: Bookmark | None) -> None:
        self.start = inherited or Bookmark()
        self._passed = inherited
        self._ahead: deque[Bookmark] = deque()
        self._free_rows = array('q')

    @property
    def all_are_passed(self) -> bool:
        return not self._ahead

    def add(self, position: Position, emitted: dict[str, int]) -> None:
        if self._ahead and self._ahead[-1].rows == emitted:
            self._ahead.pop()
        self._ahead.append(Bookmark(position, emitted, self.start.free_rows + len(self._free_rows)))

    def last_passed(self, states: dict[str, DestinationState]) -> Bookmark | None:
        """Gives the latest bookmark before which every row is settled."""
        while self._ahead and all(
            row <= states[name].settled or states[name].failure for name, row in self._ahead[0].rows.items()
        ):
            self._passed = self._ahead.popleft()
        return self._passed

    def note_free(self, rows: range) -> None:
        self._free_rows.extend(rows)

    def free_below(self, row: int) -> int:
        return self.start.free_rows + bisect_left(self._free_rows, row)
