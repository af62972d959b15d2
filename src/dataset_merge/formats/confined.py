"""Runs a reader in a process of its own, with a limit on its memory.

The libraries that read workbooks and Parquet unpack whatever a file asks for, and a few hundred bytes can ask for
gigabytes. Under a limit they fail at once, and only their own process ends.
"""

import json
import os
import re
import subprocess
import sys
from collections.abc import Callable, Generator
from contextlib import suppress
from pathlib import Path
from typing import Any, TypeVar

from dataset_merge.machine import Machine, is_disk_full
from dataset_merge.process import keep_freed_memory

_SECS_BETWEEN_LOOKS = 0.1
_FAILED_ALLOCATION = re.compile(r'allocation of (\d+) bytes|memory|alloc', re.IGNORECASE)

Filler = TypeVar('Filler')


def confined(
    module: str, task: dict[str, Any], memory_bytes: int, machine: Machine, *, meanwhile: Filler
) -> Generator[Filler, None, dict[str, Any]]:
    """Runs a module that calls `serve`, and returns its result, with the lines that it `printed`.

    After a crash, the `problem` is "damaged", or "memory" with the `bytes` that it wanted. Until then it yields
    `meanwhile`, so that the run can attend to events.
    """
    command = [sys.executable, '-P', '-m', module, json.dumps(task), str(memory_bytes)]
    # Arrow's own allocator and a pool of threads would reserve more than the limit before any was used.
    environment = os.environ | {'ARROW_DEFAULT_MEMORY_POOL': 'system', 'OPENBLAS_NUM_THREADS': '1'}
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, env=environment) as process:  # noqa: S603
        try:
            while not (streams := _streams_once_it_ends(process)):
                yield meanwhile
        finally:
            process.kill()
    printed, said = (stream.decode(errors='replace') for stream in streams)
    result = _after_a_crash(said) if process.returncode else json.loads(said.splitlines()[-1])
    if is_disk_full(OSError(result.get('errno'), '')):
        raise machine.out_of('disk')
    return result | {'printed': printed.splitlines()}


def _streams_once_it_ends(process: 'subprocess.Popen[bytes]') -> tuple[bytes, bytes] | None:
    try:
        return process.communicate(timeout=_SECS_BETWEEN_LOOKS)
    except subprocess.TimeoutExpired:
        return None


def _after_a_crash(said: str) -> dict[str, Any]:
    if wanted := _FAILED_ALLOCATION.findall(said):
        return {'problem': 'memory', 'bytes': max(int(size or 0) for size in wanted)}
    return {'problem': 'damaged'}


def serve(work: Callable[..., dict[str, Any]]) -> None:
    """Does the task that `confined` was given."""
    keep_freed_memory()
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
