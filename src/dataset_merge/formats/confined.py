"""Runs a reader in a process of its own, with a limit on its memory.

The libraries that read workbooks and Parquet unpack whatever a file asks for, and a few hundred bytes can ask for
gigabytes. Under a limit they fail at once, and only their own process ends.
"""

import json
import os
import re
import subprocess
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

_PIPE_BYTES = 2**20
_FAILED_ALLOCATION = re.compile(r'allocation of (\d+) bytes|memory|alloc', re.IGNORECASE)


@contextmanager
def confined(module: str, task: dict[str, Any], memory_bytes: int, log: Path) -> Iterator['subprocess.Popen[bytes]']:
    """Starts a module that calls `serve`. Its standard output is a pipe, and `outcome` reads the log afterwards."""
    command = [sys.executable, '-P', '-m', module, json.dumps(task), str(memory_bytes)]
    # Arrow's own allocator and a pool of threads would reserve more than the limit before any was used.
    environment = os.environ | {'ARROW_DEFAULT_MEMORY_POOL': 'system', 'OPENBLAS_NUM_THREADS': '1'}
    with (
        log.open('wb') as errors,
        subprocess.Popen(  # noqa: S603
            command, stdout=subprocess.PIPE, stderr=errors, env=environment, pipesize=_PIPE_BYTES
        ) as process,
    ):
        try:
            yield process
        finally:
            process.kill()


def outcome(process: 'subprocess.Popen[bytes]', log: Path) -> dict[str, Any]:
    """What the work returned. After a crash, the `problem` is "damaged", or "memory" with the `bytes` it wanted."""
    has_died = process.wait() != 0
    said = log.read_text(errors='replace')
    if not has_died:
        return json.loads(said.splitlines()[-1])  # type: ignore[no-any-return]
    if wanted := _FAILED_ALLOCATION.findall(said):
        return {'problem': 'memory', 'bytes': max(int(size or 0) for size in wanted)}
    return {'problem': 'damaged'}


def serve(work: Callable[..., dict[str, Any]]) -> None:
    """Does the task that `confined` was given."""
    task = json.loads(sys.argv[1])
    memory_bytes = int(sys.argv[2])
    with suppress(OSError, ValueError):  # only Linux has this file, and enforces the limit
        pages = Path('/proc/self/statm').read_text().split()
        import resource  # noqa: PLC0415

        # Libraries reserve far more than they use as they load, and the limit counts what is reserved.
        used_pages = int(pages[1]) - int(pages[2])
        reserved_pages = int(pages[5])
        limit = memory_bytes + max(0, reserved_pages - used_pages) * resource.getpagesize()
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        resource.setrlimit(resource.RLIMIT_DATA, (limit, limit))
    sys.stderr.write(f'\n{json.dumps(work(**task))}\n')
