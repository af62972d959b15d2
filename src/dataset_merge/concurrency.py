"""Runs awaitables side by side, waits on the event loop's clock, and stops work when asked to."""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable, Coroutine, Iterable
from contextlib import suppress
from enum import StrEnum
from typing import Any, TypeVar

Item = TypeVar('Item')
Result = TypeVar('Result')
_FIRST_PAUSE_SECS = 0.5
_PATIENCE_SECS = 15


async def together(*awaitables: Awaitable[Any]) -> list[Any]:
    """Like `asyncio.gather`, but the first error also cancels the rest."""
    tasks = [asyncio.ensure_future(awaitable) for awaitable in awaitables]
    try:
        return await asyncio.gather(*tasks)
    finally:
        abandon(tasks)


async def map_together(call: Callable[[Item], Awaitable[Result]], items: Iterable[Item], width: int) -> list[Result]:
    slots = asyncio.Semaphore(width)

    async def in_turn(item: Item) -> Result:
        async with slots:
            return await call(item)

    return await together(*map(in_turn, items))


def abandon(tasks: Iterable[asyncio.Future[Any]]) -> None:
    """Cancels tasks whose results, and errors, are no longer wanted."""
    for task in tasks:
        task.cancel()
        task.add_done_callback(lambda done: done.cancelled() or done.exception())


def now() -> float:
    return asyncio.get_running_loop().time()


async def polls_until(deadline: float) -> AsyncIterator[bool]:
    """Yields at once, then ever less often, and once more after the deadline. It yields True only that last time."""
    pause = _FIRST_PAUSE_SECS
    while (left := deadline - now()) > 0:
        yield False
        if left <= pause:
            await asyncio.sleep(deadline - now())
            break
        await asyncio.sleep(pause)
        pause *= 2
    yield True


class Reason(StrEnum):
    MIGRATION = 'The run is moving to another server, and carries on there.'
    ABORT = 'The run was aborted. Resurrect it, and it carries on.'
    TIMEOUT = 'The run is about to time out. Resurrect it, and it carries on.'


class Stop:
    def __init__(self) -> None:
        self.reason: Reason | None = None
        self.postponed = asyncio.Lock()
        """Hold this lock around work that a request to stop should wait for."""
        self._requested = asyncio.Event()

    def request(self, reason: Reason) -> None:
        if self.reason in (None, Reason.MIGRATION):  # a run that is being ended must not reboot
            self.reason = reason
        self._requested.set()

    async def allows(self, work: Coroutine[None, None, None]) -> bool:
        """Does the work, or cancels it when asked to stop. Says whether it got done."""
        task = asyncio.create_task(work)
        watch = asyncio.create_task(self._cancel_on_request(task))
        try:
            await asyncio.wait([task])
        finally:
            abandon([watch, task])
        if not task.cancelled():
            task.result()
        return not task.cancelled()

    async def _cancel_on_request(self, task: asyncio.Task[None]) -> None:
        await self._requested.wait()
        # Waiting costs nothing in a migration. An abort leaves half a minute, and saving needs some of that time.
        with suppress(TimeoutError):
            async with asyncio.timeout(None if self.reason is Reason.MIGRATION else _PATIENCE_SECS):
                await self.postponed.acquire()  # never released, so no new work begins while the task unwinds
        task.cancel()
