"""Times the cases through the Actor, the command and Python, and ranks them by CPU against the plain merge."""

import argparse
import asyncio
import shlex
import tempfile
from dataclasses import replace
from functools import lru_cache, partial
from pathlib import Path

from benchmarks import shapes
from benchmarks.cases import CASES, LISTS, Case
from benchmarks.harness import ACTOR, COMMAND, PYTHON, figures, in_parts, new_server, on_files, prepare
from tests.stand_in.server import Cost

USUAL_ROWS, SMALL_ROWS = 400_000, 1000
generate = lru_cache(maxsize=1)(shapes.generate)


def other_rows(case: Case, rows: list[bytes], options: argparse.Namespace) -> list[bytes]:
    return shapes.generate(case.shape, int(len(rows) * case.other_size), 0, options.seed + 1)


async def through_the_actor(case: Case, rows: list[bytes], options: argparse.Namespace) -> Cost:
    command = (*shlex.split(options.within), *ACTOR)
    async with new_server() as server:
        server.only_counts_rows = 'outputWrite' not in case.input  # the largest outputs would not fit in this process
        if options.no_delay:
            server.latency_secs, server.bytes_per_sec = 0, float('inf')
        given = case.input | {'datasetIds': [server.add_dataset(part).id for part in in_parts(rows, case.datasets)]}
        if case.other_size:
            other = server.add_dataset(other_rows(case, rows, options)).id
            given[case.other_input] = other if case.other_input == 'compareWith' else [other]
        if case.earlier_run:
            await prepare(
                server, given | {'datasetIds': given['datasetIds'][case.earlier_run]}, case.memory_mb, command
            ).start()
        return await prepare(server, given, case.memory_mb, command).start()


async def through_files(program: tuple[str, ...], case: Case, rows: list[bytes], options: argparse.Namespace) -> Cost:
    with tempfile.TemporaryDirectory() as folder:
        parts, given = in_parts(rows, case.datasets), case.input
        if case.other_size:
            Path(folder, 'other.jsonl').write_bytes(b'\n'.join(other_rows(case, rows, options)))
            name = {LISTS: 'filterFiles', 'compareWith': 'compareWithFile'}.get(case.other_input, case.other_input)
            given = given | {name: ['other.jsonl']}
        if case.earlier_run:
            await on_files(program, given, parts[case.earlier_run], Path(folder))
        return await on_files(program, given, parts, Path(folder))


DOORS = {
    'actor': through_the_actor,
    'command': partial(through_files, COMMAND),
    'python': partial(through_files, PYTHON),
}


async def main() -> int:
    parser = argparse.ArgumentParser(prog='python -m benchmarks', description=__doc__)
    parser.add_argument('cases', nargs='*', metavar='CASE', help=', '.join(CASES))
    parser.add_argument('--rows', type=int, default=USUAL_ROWS, help='the usual size, which some cases scale')
    parser.add_argument('--seed', type=int, default=1)
    parser.add_argument('--only', choices=list(DOORS))
    parser.add_argument('--memory-mb', type=int, help="in place of each case's own")
    parser.add_argument('--within', default='', help='a command to start the Actor with, such as one that caps memory')
    parser.add_argument('--no-delay', action='store_true', help='the stand-in answers at once')
    options = parser.parse_args()
    doors = [door for name, door in DOORS.items() if options.only in (None, name)]
    results: list[tuple[str, int, list[Cost], list[Cost]]] = []
    for name in sorted(options.cases or CASES, key=lambda name: (CASES[name].shape.__name__, CASES[name].duplicates)):
        case = replace(CASES[name], memory_mb=options.memory_mb or CASES[name].memory_mb)
        rows = generate(case.shape, max(2, int(options.rows * case.size)), case.duplicates, options.seed)
        large = [await door(case, rows, options) for door in doors]
        small = [await door(case, rows[:SMALL_ROWS], options) for door in doors]
        results.append((name, len(rows), large, small))
        print(f'{name}: {" ; ".join(map(figures, large))}', flush=True)
    print_table(results, [options.only] if options.only else list(DOORS))
    return any('FAILED' in figures(cost) for _, _, large, small in results for cost in large + small)


def print_table(results: list[tuple[str, int, list[Cost], list[Cost]]], doors: list[str]) -> None:
    cpu = {name: large[0].cpu_secs for name, _, large, _ in results}
    heads = [f'{door.title()} s | CPU s | MB' for door in doors]
    print(f'\n| Case | Rows | CPU ÷ merge | {" | ".join(heads)} | {SMALL_ROWS:,} rows, CPU s |')
    print('|---' * (4 + 3 * len(doors)) + '|')
    for name, count, large, small in sorted(results, key=lambda result: -cpu[result[0]]):
        ratio = f'{cpu[name] / cpu["merge"]:.1f}' if 'merge' in cpu else ''
        small_secs = ', '.join(f'{cost.cpu_secs:.1f}' for cost in small)
        print(f'| `{name}` | {count:,} | {ratio} | {" | ".join(map(figures, large))} | {small_secs} |')


raise SystemExit(asyncio.run(main()))
