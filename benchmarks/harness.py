"""Runs one job on one core, as the Actor against the stand-in platform or as the command, and measures it."""

import json
import os
import sys
import tempfile
from itertools import pairwise
from pathlib import Path
from typing import Any

from tests.stand_in.server import Cost, ProcessRun, Server, measure

FORM = {'uploadBatchSize': 500, 'parallelPushes': 5}
LATENCY_SECS, BYTES_PER_SEC = 0.03, 20e6
ON_ONE_CORE = ('taskset', '-c', str(max(os.sched_getaffinity(0))))
ACTOR = (sys.executable, '-m', 'dataset_merge')


def new_server() -> Server:
    """It does its own work on another core."""
    os.sched_setaffinity(0, {min(os.sched_getaffinity(0))})
    server = Server(LATENCY_SECS, BYTES_PER_SEC)
    server.respell = False
    return server


def in_parts(rows: list[bytes], count: int) -> list[list[bytes]]:
    return [rows[start:stop] for start, stop in pairwise(len(rows) * part // count for part in range(count + 1))]


def prepare(
    server: Server, actor_input: dict[str, Any], memory_mb: int = 512, command: tuple[str, ...] = ACTOR
) -> ProcessRun:
    run = ProcessRun(server, FORM | actor_input, memory_mb=memory_mb)
    run.command = (*ON_ONE_CORE, *command)
    return run


async def through_the_command(actor_input: dict[str, Any], parts: list[list[bytes]], folder: Path) -> Cost:
    with tempfile.TemporaryDirectory() as scratch:
        files = [Path(scratch, f'{number}.jsonl') for number in range(len(parts))]
        for file, rows in zip(files, parts, strict=True):
            file.write_bytes(b'\n'.join(rows))
        Path(scratch, 'job.json').write_text(json.dumps(actor_input))
        program = str(Path(sys.executable).with_name('dataset-merge'))
        command = (*ON_ONE_CORE, program, *files, '--input', f'{scratch}/job.json', '-o', f'{scratch}/out.jsonl')
        return await measure(command, {}, cwd=folder)


def figures(cost: Cost) -> str:
    """Table cells for wall time, CPU and peak memory."""
    if cost.exit_code:
        reason = 'RESOURCE_LIMIT' if 'RESOURCE_LIMIT' in cost.log else f'FAILED: {cost.log[-600:]!r}'
        return f'{reason} | | {cost.peak_mb:.0f}'
    return f'{cost.wall_secs:.1f} | {cost.cpu_secs:.1f} | {cost.peak_mb:.0f}'
