"""An event loop on which waiting takes no time."""

import asyncio
import selectors


class Clock:
    def __init__(self):
        self.now = 0.0

    def __call__(self):
        return self.now


class FakeClockLoop(asyncio.SelectorEventLoop):
    """Jumps to the next timer whenever it would sleep, unless a thread or a child process is doing real work."""

    def __init__(self, clock):
        self._clock, self._threads, self._children = clock, 0, []
        super().__init__(_JumpingSelector(self))

    def time(self):
        return self._clock.now

    def run_in_executor(self, executor, func, *args):
        future = super().run_in_executor(executor, func, *args)
        self._threads += 1
        future.add_done_callback(self._thread_ended)
        return future

    async def subprocess_exec(self, *args, **kwargs):
        transport, protocol = await super().subprocess_exec(*args, **kwargs)
        self._children.append(transport)
        return transport, protocol

    def _thread_ended(self, _):
        self._threads -= 1


class _JumpingSelector(selectors.DefaultSelector):
    def __init__(self, loop):
        super().__init__()
        self._loop = loop

    def select(self, timeout=None):
        loop = self._loop
        if any(child.get_returncode() is None for child in loop._children):
            events = super().select(timeout if timeout is None else timeout / 10)  # time only runs faster
        elif loop._threads:
            return super().select(None if timeout else timeout)
        else:
            events = super().select(0 if timeout is not None else 5)
            assert events or timeout is not None, 'The run is waiting for something that will never happen'
        if not events:
            loop._clock.now += timeout or 0
        return events
