"""The real code on a fake clock and network, where any request can meet a fault."""

import asyncio
import contextlib
import heapq
import itertools
import random
import tempfile
from enum import Enum, auto
from pathlib import Path

from isal import isal_zlib

from dataset_merge.concurrency import Reason
from dataset_merge.door import Door
from dataset_merge.machine import Machine
from dataset_merge.run.run import Run
from dataset_merge.storages.api import ApiStorage
from dataset_merge.storages.interface import UnansweredError
from dataset_merge.storages.transport import NotSentError, Reply
from dataset_merge.storages.turns import Turns
from tests.stand_in.fake_clock import Clock, FakeClockLoop
from tests.stand_in.platform import TOKEN, Platform, Request
from tests.stand_in.runs import PlatformRun

API = 'http://127.0.0.1:9'
LATE_BY_SECS = 12
"""Within the default wait for a late write."""


class Fault(Enum):
    KILL_BEFORE = auto()
    KILL_AFTER = auto()
    KILL_AND_LAND_LATE = auto()
    ERROR_BEFORE = auto()
    ERROR_AFTER = auto()
    ERROR_AND_LAND_LATE = auto()
    LAND_IN_PART = auto()
    DROP_THE_REPLY = auto()
    NO_CONNECTION = auto()
    THROTTLE = auto()
    REFUSE = auto()
    MIGRATE = auto()
    ABORT = auto()


_NO_EFFECT = {Fault.KILL_BEFORE, Fault.ERROR_BEFORE, Fault.NO_CONNECTION, Fault.THROTTLE, Fault.REFUSE}
_LATE = {Fault.KILL_AND_LAND_LATE, Fault.ERROR_AND_LAND_LATE}
_KILLS = {Fault.KILL_BEFORE, Fault.KILL_AFTER, Fault.KILL_AND_LAND_LATE}
_STATUSES = {
    Fault.ERROR_BEFORE: 502,
    Fault.ERROR_AFTER: 502,
    Fault.LAND_IN_PART: 500,
    Fault.ERROR_AND_LAND_LATE: 504,
    Fault.THROTTLE: 429,
    Fault.REFUSE: 402,
}
_SIGNALS = {Fault.MIGRATE: Reason.MIGRATION, Fault.ABORT: Reason.ABORT}


class World(Platform):
    """A platform whose requests take effect at set times, even when their sender has died."""

    def __init__(self, seed=0):
        super().__init__()
        self.clock, self.random = Clock(), random.Random(seed)
        self.intercept = lambda request: None
        """Sees each request as it is sent. It may return a Fault, or a (status, body) to answer with instead."""
        self.after_each_effect = lambda: None
        self._due, self._order = [], itertools.count()

    def at(self, delay, effect):
        heapq.heappush(self._due, (self.clock.now + delay, next(self._order), effect))

    def catch_up(self):
        while self._due and self._due[0][0] <= self.clock.now + 1e-6:
            heapq.heappop(self._due)[2]()
            self.after_each_effect()

    def wait(self, secs):
        self.clock.now += secs
        self.catch_up()

    def prepare(self, actor_input, **options):
        return SimulatedRun(self, actor_input, **options)

    def run(self, **actor_input):
        run = self.prepare(actor_input).start()
        assert run.summary['status'] in ('SUCCEEDED', 'PARTIAL'), run.summary
        return run

    def source(self, rows, name=None):
        return self.add_dataset(rows, name).id

    def output(self, rows, **actor_input):
        return self.run(**{'datasetIds': [self.source(rows)], 'parallelPushes': 1} | actor_input).rows

    def refusal(self, code, **actor_input):
        """Insists that the run fails with this code and writes no row. Gives its message."""
        written = self.usage['rows written']
        run = self.prepare(actor_input).start()
        assert (run.status, run.summary['complete'], self.usage['rows written']) == (code, False, written), run.summary
        return run.summary['message']

    def fail(self, matches, nth, fault):
        """The nth request that matches meets this fault. Gives the list of those that matched."""
        matched = []

        def intercept(request):
            if matches(request):
                matched.append(request)
                return fault if len(matched) == nth else None
            return None

        self.intercept = intercept
        return matched


class SimulatedRun(PlatformRun):
    outcome = None
    """Of the last process: its summary's status, or None if it was killed."""

    def start(self):
        """Runs one process to its end."""
        return run_together(self)[0]

    def finish(self, starts=6):
        """Starts it again for as long as the platform is what stops it."""
        for _ in range(starts):
            if self.start().outcome not in (None, 'CHECKPOINTED'):
                return self
        raise AssertionError('The run never ended')


def run_together(*runs):
    """One process of each run, at the same time."""
    world = runs[0].platform
    with asyncio.Runner(loop_factory=lambda: FakeClockLoop(world.clock)) as runner:

        async def side_by_side():
            await asyncio.gather(*(_Process(run).live() for run in runs))

        runner.run(side_by_side())
    world.wait(2)
    return runs


class _Process:
    def __init__(self, run):
        self._run, self._world, self._dead = run, run.platform, False

    async def live(self):
        run = self._run
        with tempfile.TemporaryDirectory() as scratch:
            storage = ApiStorage(self, API, TOKEN, run.record['id'])
            machine = Machine(Path(scratch), run.memory_mb)
            turns = Turns(storage, run.record['id'])
            self._door = Door(
                storage, run.dataset.id, run.store.id, machine, turns, run.record['id'], TOKEN, public_api_url=API
            )
            self._task, run.outcome = asyncio.create_task(Run(self._door).execute()), None
            with contextlib.suppress(asyncio.CancelledError):
                run.outcome = (await self._task).status
            self._dead = True

    async def exchange(self, method, url, headers, body, enough_bytes):
        world = self._world
        if self._dead:
            await asyncio.Event().wait()
        if headers.get('Content-Encoding') == 'gzip':
            body = isal_zlib.decompress(body, 31)
        request, replies = Request(method, url, headers, body or b''), []
        request.sender = self._run
        fault = world.intercept(request)
        if isinstance(fault, tuple):
            return Reply(*fault)
        if fault is Fault.LAND_IN_PART:
            request.keep_rows = slice(3)
        travel = world.random.uniform(0.005, 0.03)  # so that concurrent requests land in any order
        if fault not in _NO_EFFECT:
            world.at(LATE_BY_SECS if fault in _LATE else travel, lambda: replies.append(world.handle(request)))
        if fault in _SIGNALS:
            self._door.stop.request(_SIGNALS[fault])
        if fault is Fault.KILL_BEFORE:
            self._kill()
        await asyncio.sleep(travel)
        world.catch_up()
        if fault in _KILLS:
            self._kill()
        await asyncio.sleep(0.01)
        if self._dead:
            await asyncio.Event().wait()
        return _reply(fault, replies, enough_bytes)

    async def download(self, url, headers, path, on_progress):
        reply = await self.exchange('GET', url, headers, None, None)
        path.write_bytes(reply.content)
        return reply

    def _kill(self):
        if not self._dead:
            self._dead = True
            self._world.forget_charge_keys()  # the restart may come minutes later
            self._task.cancel()


def _reply(fault, replies, enough_bytes):
    if fault is Fault.NO_CONNECTION:
        raise NotSentError('no connection')
    if fault is Fault.DROP_THE_REPLY:
        raise UnansweredError('no reply')
    if fault in _STATUSES:
        return Reply(_STATUSES[fault], b'')
    status, body = replies[0]
    cut_at = len(body) if enough_bytes is None else max(enough_bytes, body.find(b'\n') + 1)
    return Reply(status, body[:cut_at], cut=cut_at < len(body))
