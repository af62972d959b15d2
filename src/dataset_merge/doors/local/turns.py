"""Keeps a local job's turns until its output and its memory are in place, which is after its run has ended.

They have a thread of their own, because reading or writing a large file can keep the run's thread busy for minutes.
"""

import asyncio
import secrets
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
        self._owner = owner or secrets.token_hex(8)
        self._turns = Turns(self._storage, self._owner)
        self._keepers: list[tuple[asyncio.Task[None], Thread]] = []
        self.when_taken: Callable[[], None] = lambda: None

    @property
    def waiting_for(self) -> str | None:
        return self._turns.waiting_for

    async def take(self, wanted: Sequence[Shared]) -> None:
        """Turns that it still has are taken back at once, as a restarted run's are."""
        if wanted:
            self._turns = Turns(self._storage, self._owner)
            taken = Future[None]()
            taken.set_running_or_notify_cancel()  # so that it can still be resolved if this wait is cancelled
            keeping = asyncio.new_event_loop().create_task(self._keep(self._turns, wanted, taken))
            thread = Thread(target=_host, args=[keeping], daemon=True)
            self._keepers.append((keeping, thread))
            thread.start()
            await asyncio.wrap_future(taken)
        self.when_taken()

    async def confirm(self) -> None:
        for keeping, _ in self._keepers[-1:]:
            await asyncio.wrap_future(asyncio.run_coroutine_threadsafe(self._turns.confirm(), keeping.get_loop()))

    async def end(self, *, may_go_on: bool) -> None:
        """The turns outlast the run, until `release`."""

    def release(self) -> None:
        """Any thread may call it, any number of times."""
        keepers = self._keepers
        self._keepers = []
        for keeping, thread in keepers:
            keeping.get_loop().call_soon_threadsafe(keeping.cancel)
            if thread is not current_thread():
                thread.join()

    async def _keep(self, turns: Turns, wanted: Sequence[Shared], taken: Future[None]) -> None:
        async with AsyncExitStack() as stack:
            try:
                await stack.enter_async_context(connected(self._storage, self._token))
                stack.push_async_callback(turns.end, may_go_on=False)
                await turns.take(wanted)
            except Exception as error:  # noqa: BLE001 - the run's own thread raises it
                taken.set_exception(error)
            else:
                taken.set_result(None)
            await asyncio.Event().wait()


def _host(keeping: asyncio.Task[None]) -> None:
    with asyncio.Runner(loop_factory=keeping.get_loop) as runner:
        runner.run(asyncio.wait([keeping]))
