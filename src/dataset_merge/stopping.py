"""A request from outside to stop: a migration, an abort, or the approaching timeout."""

import asyncio
from collections.abc import Coroutine
from contextlib import suppress
from enum import StrEnum

from dataset_merge.concurrency import abandon

_PATIENCE_SECS = 15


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
