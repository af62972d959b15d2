"""Start and end of the process. On an eighth of a core, each tenth of a second here is most of a second."""

import gc
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import NoReturn

_ALLOCATIONS_BETWEEN_COLLECTIONS = 100_000


@contextmanager
def quick_start() -> Iterator[None]:
    """For imports, which make many objects and no garbage. Rows hold no cycles either, so collections stay rare."""
    os.environ.setdefault('OPENBLAS_NUM_THREADS', '1')  # numpy would start a thread for each core of the host
    gc.disable()
    yield
    gc.freeze()
    gc.set_threshold(_ALLOCATIONS_BETWEEN_COLLECTIONS)
    gc.enable()


def quit_now(exit_code: int) -> NoReturn:
    """Skips the interpreter's teardown, which frees every object one by one."""
    for stream in (sys.stdout, sys.stderr):
        with suppress(OSError, ValueError):
            stream.flush()
    os._exit(exit_code)
