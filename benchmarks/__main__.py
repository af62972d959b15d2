"""Times the cases through the Actor and the command line, and ranks them by CPU against the plain merge."""

import argparse
import asyncio
import shlex
import tempfile
from dataclasses import replace
from functools import lru_cache
from pathlib import Path

from benchmarks import shapes
from benchmarks.cases import CASES, Case
from benchmarks.harness import ACTOR, figures, in_parts, new_server, prepare, through_the_command
from tests.stand_in.server import Cost

USUAL_ROWS = 400_000
generate = lru_cache(maxsize=1)(shapes.generate)


async def through_the_actor(case: Case, rows: list[bytes], options: argparse.Namespace) -> Cost:
    command, seed = (*shlex.split(options.within), *ACTOR), options.seed
    async with new_server() as server:
        if options.no_delay:
            server.latency_secs, server.bytes_per_sec = 0, float('inf')
        given = case.input | {'datasetIds': [server.add_dataset(part).id for part in in_parts(rows, case.datasets)]}
        if case.has_other_dataset:
            given['additionalDatasetIds'] = [server.add_dataset(shapes.generate(case.shape, len(rows), 0, seed + 1)).id]
        if case.after_an_earlier_run:
            await prepare(server, given | {'datasetIds': given['datasetIds'][:1:-1]}, case.memory_mb, command).start()
        return await prepare(server, given, case.memory_mb, command).start()


async def through_files(case: Case, rows: list[bytes]) -> Cost | None:
    if case.has_other_dataset:  # the other side of a join cannot be a file
        return None
    with tempfile.TemporaryDirectory() as folder:
        parts = in_parts(rows, case.datasets)
        if case.after_an_earlier_run:
            await through_the_command(case.input, parts[:1:-1], Path(folder))
        return await through_the_command(case.input, parts, Path(folder))


async def main() -> int:
    parser = argparse.ArgumentParser(prog='python -m benchmarks', description=__doc__)
    parser.add_argument('cases', nargs='*', metavar='CASE', help=', '.join(CASES))
    parser.add_argument('--rows', type=int, default=USUAL_ROWS, help='the usual size, which some cases scale')
    parser.add_argument('--seed', type=int, default=1)
    parser.add_argument('--only', choices=['actor', 'command'])
    parser.add_argument('--memory-mb', type=int, help="in place of each case's own")
    parser.add_argument('--within', default='', help='a command to start the Actor with, such as one that caps memory')
    parser.add_argument('--no-delay', action='store_true', help='the stand-in answers at once')
    options = parser.parse_args()
    results: list[tuple[str, int, Cost | None, Cost | None]] = []
    for name in sorted(options.cases or CASES, key=lambda name: (CASES[name].shape.__name__, CASES[name].duplicates)):
        case = replace(CASES[name], memory_mb=options.memory_mb or CASES[name].memory_mb)
        rows = generate(case.shape, max(2, int(options.rows * case.size)), case.duplicates, options.seed)
        actor = None if options.only == 'command' else await through_the_actor(case, rows, options)
        command = None if options.only == 'actor' else await through_files(case, rows)
        results.append((name, len(rows), actor, command))
        print(f'{name}: {" ; ".join(figures(cost) for cost in (actor, command) if cost)}', flush=True)
    cpu = {name: cost.cpu_secs for name, _, actor, command in results if (cost := actor or command)}
    print('\n| Case | Rows | CPU ÷ merge | Actor s | CPU s | MB | Command s | CPU s | MB |\n' + '|---' * 9 + '|')
    for name, count, *costs in sorted(results, key=lambda result: -cpu.get(result[0], 0)):
        ratio = f'{cpu[name] / cpu["merge"]:.1f}' if 'merge' in cpu and name in cpu else ''
        print(f'| `{name}` | {count:,} | {ratio} | {" | ".join(figures(cost) if cost else "| |" for cost in costs)} |')
    return any('FAILED' in figures(cost) for _, _, *costs in results for cost in costs if cost)


raise SystemExit(asyncio.run(main()))
