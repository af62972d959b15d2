"""Keeps a local job's turns until its output and its memory are in place, which is after its run has ended.

They have a thread of their own, because reading or writing a large file can keep the run's thread busy for minutes.
"""

import asyncio
from collections.abc import Callable, Sequence
from concurrent.futures import Future
from contextlib import AsyncExitStack
from pathlib import Path
from threading import Thread, current_thread

from dataset_merge.doors.local.locations import connected
from dataset_merge.storages.local import LocalStorage
from dataset_merge.storages.turns import Shared, Turns


class KeptTurns:
    def __init__(self, root: Path, token: str, owner: str | None) -> None:
        self._storage = LocalStorage(root)
        self._token = token
        self._turns = Turns(self._storage, owner)
        self._keeping: asyncio.Task[None] | None = None
        self._thread: Thread | None = None
        self.when_taken: Callable[[], None] = lambda: None

    @property
    def waiting_for(self) -> str | None:
        return self._turns.waiting_for

    async def take(self, wanted: Sequence[Shared]) -> None:
        if wanted:
            taken = Future[None]()
            taken.set_running_or_notify_cancel()  # so that it can still be resolved if this wait is cancelled
            loop = asyncio.new_event_loop()
            self._keeping = loop.create_task(self._keep(wanted, taken))
            self._thread = Thread(target=_host, args=[self._keeping], daemon=True)
            self._thread.start()
            await asyncio.wrap_future(taken)
        self.when_taken()

    async def confirm(self) -> None:
        if keeping := self._keeping:
            await asyncio.wrap_future(asyncio.run_coroutine_threadsafe(self._turns.confirm(), keeping.get_loop()))

    async def end(self, *, may_go_on: bool) -> None:
        """The turns outlast the run, until `release`."""

    def release(self) -> None:
        """Any thread may call it, any number of times."""
        keeping = self._keeping
        self._keeping = None
        if keeping:
            keeping.get_loop().call_soon_threadsafe(keeping.cancel)
        if self._thread and self._thread is not current_thread():
            self._thread.join()

    async def _keep(self, wanted: Sequence[Shared], taken: Future[None]) -> None:
        async with AsyncExitStack() as stack:
            try:
                await stack.enter_async_context(connected(self._storage, self._token))
                stack.push_async_callback(self._turns.end, may_go_on=False)
                await self._turns.take(wanted)
            except Exception as error:  # noqa: BLE001 - the run's own thread raises it
                taken.set_exception(error)
            else:
                taken.set_result(None)
            await asyncio.Event().wait()


def _host(keeping: asyncio.Task[None]) -> None:
    with asyncio.Runner(loop_factory=keeping.get_loop) as runner:
        runner.run(asyncio.wait([keeping]))
