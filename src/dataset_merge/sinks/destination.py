"""What all destinations share: numbering the rows, cutting them into requests, and bounding those in flight."""

import asyncio
from abc import ABC, abstractmethod
from bisect import bisect_right
from collections import deque
from collections.abc import Callable, Coroutine
from dataclasses import dataclass
from itertools import accumulate

from msgspec.structs import replace

from dataset_merge.concurrency import abandon, now
from dataset_merge.rows.forms import Form
from dataset_merge.sinks.rules import WINDOW_BYTES, WINDOW_SECS, Rules
from dataset_merge.sinks.state import DestinationState

_BRACKETS = 2


@dataclass(frozen=True)
class Section:
    """Rows that get records of their own, named `<stem>-<index>`."""

    stem: str = 'OUTPUT'
    source: int = 0


WHOLE = Section()


@dataclass(frozen=True)
class Chunk:
    first: int
    rows: list[bytes]
    size: int
    section: Section


class Destination(ABC):
    """A place that rows go to. Any await can be cancelled, so counters change only as a request starts or ends."""

    def __init__(self, state: DestinationState, rules: Rules, emitted: int) -> None:
        self.state = state
        """The state at the last quiet point, which is a moment when no request is in flight."""
        self.emitted = emitted
        """The number of the next row that the steps make."""
        self.launched = state.settled
        """The number of the next row to send."""
        self.acked = state.settled
        self._rules = rules
        self.begin_window()
        self._waiting: deque[tuple[Section, list[bytes]]] = deque()
        self._in_flight: dict[asyncio.Task[None], Chunk] = {}
        self._failure: BaseException | None = None
        self._unfinished: set[int] = set()

    @property
    def unbroken(self) -> int:
        """Every row below this number is delivered."""
        return min(self._unfinished, default=self.launched)

    @property
    def _parallel(self) -> int:
        return self._rules.parallel_records if self.state.holds_records else self._rules.parallel_appends

    def follow(self, rules: Rules) -> None:
        self._rules = rules

    def begin_window(self) -> None:
        self._window_first = self.launched
        self._window_bytes = 0
        self._window_began = now()

    def would_pass_its_window(self, chunk: Chunk) -> bool:
        return self.launched > self._window_first and (
            self.launched + len(chunk.rows) - self._window_first > self._rules.window_rows
            or self._window_bytes > WINDOW_BYTES
            or now() - self._window_began > WINDOW_SECS
        )

    def take(self, rows: Form, section: Section) -> None:
        """Queues rows for sending. Those that an earlier process settled are only counted."""
        fresh = rows.lines()[max(0, self.state.settled - self.emitted) :]
        self.emitted += len(rows)
        if self._waiting and self._waiting[-1][0] == section:
            self._waiting[-1][1].extend(fresh)
        elif fresh:
            self._waiting.append((section, fresh))

    def cut(self, *, flush: bool = False) -> Chunk | None:
        """Gives the next request's rows, or None if they do not fill a request yet and `flush` is not set."""
        if not self._waiting:
            return None
        section, waiting = self._waiting[0]
        rows_max, bytes_max = self._request_limits()
        rows = waiting[:rows_max]
        size = sum(map(len, rows)) + len(rows) - 1 + _BRACKETS
        if size > bytes_max:
            ends = list(accumulate((len(row) + 1 for row in rows), initial=_BRACKETS - 1))
            count = max(1, bisect_right(ends, bytes_max) - 1)
            rows = rows[:count]
            size = ends[count]
        elif len(rows) < rows_max and len(self._waiting) == 1 and not flush:
            return None
        del waiting[: len(rows)]
        if not waiting:
            self._waiting.popleft()
        return Chunk(self.launched, rows, size, section)

    async def send(self, chunk: Chunk) -> None:
        """Returns once the request has started. The journal must already cover its rows."""
        while self._in_flight and (
            len(self._in_flight) >= self._parallel
            or chunk.size + sum(other.size for other in self._in_flight.values()) > self._rules.bytes_in_flight
        ):
            await asyncio.wait(self._in_flight, return_when=asyncio.FIRST_COMPLETED)
        await self._get_ready()
        self._launch(chunk)
        self.launched += len(chunk.rows)
        self._window_bytes += chunk.size
        await asyncio.sleep(0)

    async def drain(self, patience_secs: float | None = None) -> None:
        """Waits for the requests in flight. Those that outlast `patience_secs` are given up on, as unanswered."""
        if self._in_flight:
            _, slow = await asyncio.wait(self._in_flight, timeout=patience_secs)
            abandon(slow)
            if slow:
                await asyncio.wait(slow)

    def release(self) -> None:
        abandon(self._in_flight)

    def with_window(self, reserved: int) -> DestinationState:
        """The state to store while rows are being sent."""
        return replace(self.state, reserved=max(reserved, self.state.reserved))

    @abstractmethod
    async def settle(self, *, last: bool = False) -> None:
        """Waits for a quiet point, clears up any doubt, and moves `state` there. `last` says that no more rows come."""

    @abstractmethod
    async def close(self) -> None:
        """Brings `state` up to date without sending anything. It is called after `drain`, when the run stops early."""

    def _request_limits(self) -> tuple[int, int]:
        """The most rows and the most bytes that one request may hold, for a destination that makes requests."""
        raise NotImplementedError

    def _launch(self, chunk: Chunk) -> None:
        raise NotImplementedError

    async def _get_ready(self) -> None:
        if self._failure:
            raise self._failure

    def _start(self, request: Coroutine[None, None, None], chunk: Chunk) -> None:
        task = asyncio.create_task(request)
        self._in_flight[task] = chunk
        self._unfinished.add(chunk.first)
        task.add_done_callback(self._ended)

    def _ended(self, task: asyncio.Task[None]) -> None:
        del self._in_flight[task]
        if not task.cancelled():
            error = task.exception()
            self._failure = self._failure or error


class FileDestination(Destination):
    """A write is never in flight or in doubt, so rows are delivered as they are taken, in the form that they have."""

    def __init__(self, write: Callable[[Form], None], state: DestinationState, rules: Rules) -> None:
        super().__init__(state, rules, emitted=0)
        self._write = write

    def take(self, rows: Form, section: Section) -> None:
        self._write(rows)
        self.emitted += len(rows)
        self.launched = self.emitted
        self.acked = self.emitted

    async def settle(self, *, last: bool = False) -> None:
        self.state = replace(self.state, settled=self.acked, reserved=self.acked, acked=self.acked)

    async def close(self) -> None:
        await self.settle()
