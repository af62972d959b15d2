"""Time comes from the event loop, so that the simulation can run it on a fake clock."""

import asyncio
from collections.abc import AsyncIterator

_FIRST_PAUSE_SECS = 0.5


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
