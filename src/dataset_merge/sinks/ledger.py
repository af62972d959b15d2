"""How far delivery has got, and the commits that store it. They run in the background, so sending seldom waits."""

import asyncio
from array import array
from bisect import bisect_left
from collections import deque
from collections.abc import Awaitable, Callable
from typing import Any

from msgspec.structs import replace

from dataset_merge.concurrency import abandon
from dataset_merge.sinks.destination import Destination
from dataset_merge.sinks.journal import Journal
from dataset_merge.sinks.state import Bookmark, DestinationState, Position, Progress

OUTPUT = 'output'
"""The one destination whose rows are charged for."""
LIST = 'list'
"""The new version of a master list."""
QUARANTINE = 'quarantine'
MIRROR = 'mirror'
"""The destination that gets each output row that is not free, after the output. Its failure does not end the run."""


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


class Ledger:
    def __init__(self, journal: Journal) -> None:
        self.journal = journal
        self.stored = journal.progress
        self.answers = journal.progress.answers
        """The answers that the next commit will store."""
        self.bookmarks = Bookmarks(journal.progress.bookmark)
        self.destinations: dict[str, Destination] = {}
        """The destinations that this process has opened."""
        self.reserved: dict[str, int] = {}
        """For each destination, the rows that the next commit allows to be sent."""
        self.before_commit: Callable[[int], Awaitable[None]] | None = None
        """Called before each commit, with the number below which all the output's rows are delivered."""
        self.after_commit: Callable[[Progress], None] = lambda _: None
        self._may_send: dict[str, int] = {}
        """The rows that this process's own commits allow to be sent. An inherited window gives it no right to send."""
        self._tasks: deque[asyncio.Task[None]] = deque()

    @property
    def is_finished(self) -> bool:
        return self.stored.result is not None

    @property
    def states(self) -> dict[str, DestinationState]:
        return self.stored.destinations | {name: each.state for name, each in self.destinations.items()}

    def delivered(self, name: str = OUTPUT) -> int:
        known = self.states[name].acked if name in self.states else 0
        return max(known, self.destinations[name].acked) if name in self.destinations else known

    def emitted(self) -> dict[str, int]:
        """For each destination, the number that its next row will have."""
        return self.bookmarks.start.rows | {name: each.emitted for name, each in self.destinations.items()}

    def bookmark(self, position: Position) -> None:
        """Notes that the steps could carry on from here. The bookmark is stored once the rows so far are delivered."""
        self.bookmarks.add(position, self.emitted())

    async def keep(self, **answers: Any) -> None:
        """Sets these answers, and returns once no row can be sent without the journal holding them."""
        self.answers = replace(self.answers, **answers)
        if self.destinations:
            await self.commit_now()

    def commit(self, result: dict[str, Any] | None = None, *, closing: bool = False) -> None:
        """Takes a snapshot of the progress, and stores it in the background after the earlier commits."""
        # Until a resumed run has caught up, it is not known which of the rows already sent are free.
        if (output := self.destinations.get(OUTPUT)) and output.emitted >= output.launched:
            billable = output.acked - self.bookmarks.free_below(output.launched)
            output.state = replace(output.state, billable=max(billable, output.state.billable))
        states = self.stored.destinations | {
            name: each.state if closing else each.with_window(self.reserved.get(name, 0))
            for name, each in self.destinations.items()
        }
        progress = Progress(states, self.bookmarks.last_passed(states), self.answers, result)
        storing = self._store(progress, dict(self.reserved), output.unbroken if output else 0, list(self._tasks))
        self._tasks.append(asyncio.create_task(storing))

    async def commit_now(self, result: dict[str, Any] | None = None, *, closing: bool = False) -> None:
        """Commits, and waits until that is stored. Cancelling the wait does not stop the commit."""
        self.commit(result, closing=closing)
        await asyncio.shield(self._tasks[-1])

    async def until_reserved(self, name: str, end: int) -> None:
        """Waits until the journal allows the rows below `end` to be sent. Raises the error of any failed commit."""
        while self._tasks and (self._tasks[0].done() or self._may_send.get(name, 0) < end):
            await asyncio.shield(self._tasks[0])
            self._tasks.popleft()

    async def drain(self) -> None:
        if self._tasks:
            await asyncio.wait(self._tasks)

    def close(self) -> None:
        abandon(self._tasks)

    async def _store(
        self, progress: Progress, reserved: dict[str, int], delivered_below: int, earlier: list[asyncio.Task[None]]
    ) -> None:
        if earlier:
            await asyncio.wait(earlier)
        if self.before_commit:
            await self.before_commit(delivered_below)
        if progress.result is None or progress != self.stored:
            await self.journal.commit(progress)
        self.stored = progress
        self._may_send = reserved
        self.after_commit(progress)
