"""Runs awaitables side by side, and lets none outlive a failure."""

import asyncio
from collections.abc import Awaitable, Callable, Iterable
from typing import Any, TypeVar

Item = TypeVar('Item')
Result = TypeVar('Result')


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
