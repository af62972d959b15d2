"""Keeps the start, the end and the garbage collection of the process cheap, as a run may have an eighth of a core."""

import gc
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import NoReturn

_ALLOCATIONS_BETWEEN_COLLECTIONS = 5_000_000
_SECS_BETWEEN_COLLECTIONS = 3
_TURNS_TO_A_FULL_COLLECTION = 20
_M_TRIM_THRESHOLD = -1
_M_MMAP_THRESHOLD = -3


@contextmanager
def quick_start() -> Iterator[None]:
    """Turns garbage collection off around imports, which make many objects and no garbage.

    Collections stay rare afterwards too, because rows hold no cycles.
    """
    os.environ.setdefault('OPENBLAS_NUM_THREADS', '1')  # numpy would start a thread for each core of the host
    os.environ.setdefault('PYDANTIC_DISABLE_PLUGINS', '__all__')  # pydantic would search every package for plugins
    gc.disable()
    yield
    gc.freeze()
    gc.set_threshold(_ALLOCATIONS_BETWEEN_COLLECTIONS)
    gc.enable()


def collect_between_batches() -> None:
    """Collects garbage on a timer of the running event loop, which fires only between batches.

    A collection in the middle of parsing a batch would walk through all its values for nothing.
    """
    import asyncio  # noqa: PLC0415 - the command's --help does not need it

    def collect(turn: int) -> None:
        gc.collect(1 if turn % _TURNS_TO_A_FULL_COLLECTION else 2)
        asyncio.get_running_loop().call_later(_SECS_BETWEEN_COLLECTIONS, collect, turn + 1)

    asyncio.get_running_loop().call_later(_SECS_BETWEEN_COLLECTIONS, collect, 1)


def keep_freed_memory() -> None:
    """Stops glibc from returning freed memory, which would cost a page fault for each page of a file's next block."""
    if sys.platform == 'linux':
        import ctypes  # noqa: PLC0415

        if set_option := getattr(ctypes.CDLL(None), 'mallopt', None):
            set_option(_M_TRIM_THRESHOLD, 32 * 2**20)
            set_option(_M_MMAP_THRESHOLD, 8 * 2**20)


def quit_now(exit_code: int) -> NoReturn:
    """Skips the interpreter's teardown, which frees every object one by one."""
    for stream in (sys.stdout, sys.stderr):
        with suppress(OSError, ValueError):
            stream.flush()
    os._exit(exit_code)
