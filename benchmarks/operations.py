"""Times every operation and SQL function on CSV, Parquet and JSON Lines, beside Polars if that is installed."""

import argparse
import asyncio
import json
import os
import random
import sys
import tempfile
from datetime import datetime, timedelta
from pathlib import Path

from benchmarks import shapes
from benchmarks.harness import COMMAND, PYTHON
from benchmarks.operation_cases import CASES
from tests.stand_in.server import measure

SCANS = {
    'csv': "scan_csv('{}.csv', infer_schema=False)",
    'parquet': "scan_parquet('{}.parquet')",
    'jsonl': "scan_ndjson('{}.jsonl')",
}
SINKS = {'csv': 'sink_csv', 'parquet': 'sink_parquet', 'jsonl': 'sink_ndjson'}
POLARS = """
import polars as p
c = p.col
rows, other = p.{rows}, p.{other}
price, likes, at = c('price').cast(p.Float64), c('likes').cast(p.Int64, strict=False), c('at').str.to_datetime('%Y-%m-%dT%H:%M:%SZ')
result = {expression}
(rows.with_columns(result) if isinstance(result, p.Expr) else result).{sink}('out.{suffix}')
"""


def order(number: int, rng: random.Random) -> shapes.Row:
    at = datetime.fromisoformat('2024-01-01') + timedelta(seconds=rng.randrange(90_000_000))
    return {
        'id': number,
        'url': f'https://www.shop.example/item/{rng.randrange(300_000)}?utm_source=feed',
        'title': f' {shapes.text(rng, 36)} ',
        'html': f'<p>{shapes.text(rng, 30)}</p>',
        'city': shapes.text(random.Random(rng.randrange(500)), 9).title(),
        'email': f'user{number}@mail.example',
        'phone': f'(212) {rng.randrange(200, 1000)}-{rng.randrange(10_000):04}',
        'price': rng.randrange(1, 300_000) / 100,
        'likes': rng.randrange(20_000) if number % 50 else None,
        'amount': f'${rng.randrange(300_000) / 100:,.2f}',
        'at': f'{at.isoformat()}Z',
        'day': f'{at:%d/%m/%Y}',
        'json': json.dumps({'n': number % 977}),
        'tags': shapes.text(rng, 14).split(),
        'seller': {'id': number % 40_000, 'name': shapes.text(rng, 10)},
    }


async def write_sources(folder: Path, count: int, seed: int) -> None:
    rng = random.Random(seed)
    (folder / 'rows.jsonl').write_text(''.join(f'{json.dumps(order(number, rng))}\n' for number in range(count)))
    (folder / 'other.jsonl').write_text(
        ''.join(f'{{"id": {number}, "stock": {number % 90}}}\n' for number in range(count))
    )
    for name in ('rows', 'other'):
        for suffix in ('csv', 'parquet'):
            await measure((*COMMAND, f'{name}.jsonl', '-o', f'{name}.{suffix}'), {}, cwd=folder)


async def cpu_secs(command: tuple[str, ...], folder: Path, core: int) -> float | None:
    environment = {'POLARS_MAX_THREADS': '1', 'PYTHONPATH': os.environ.get('PYTHONPATH', '')}
    for stale in folder.glob('out.*'):
        stale.unlink()
    cost = await measure(('taskset', '-c', str(core), *command), environment, cwd=folder)
    if cost.exit_code and 'polars' not in cost.log:
        raise SystemExit(cost.log)
    return None if cost.exit_code else cost.cpu_secs


async def main() -> None:
    parser = argparse.ArgumentParser(prog='python -m benchmarks.operations', description=__doc__)
    parser.add_argument('cases', nargs='*', metavar='CASE', help=', '.join(CASES))
    parser.add_argument('--rows', type=int, default=400_000)
    parser.add_argument('--seed', type=int, default=1)
    parser.add_argument('--formats', nargs='+', choices=list(SCANS), default=list(SCANS))
    parser.add_argument('--only-the-command', action='store_true')
    parser.add_argument('--core', type=int, default=max(os.sched_getaffinity(0)))
    parser.add_argument('--folder', type=Path, help='where the rows are kept for another time')
    options = parser.parse_args()
    programs = [COMMAND] if options.only_the_command else [COMMAND, PYTHON]
    print('| Case | Format | CPU s, command and Python | Polars | Times Polars |\n|---|---|---|---|---|')
    with tempfile.TemporaryDirectory() as scratch:
        folder = options.folder or Path(scratch)
        if not (folder / 'other.parquet').exists():
            await write_sources(folder, options.rows, options.seed)
        for name in options.cases or CASES:
            given, expression = CASES[name]
            for suffix in options.formats:
                (folder / 'job.json').write_text(json.dumps(given).replace('OTHER', f'other.{suffix}'))
                arguments = ('--input', 'job.json', '-o', f'out.{suffix}', f'rows.{suffix}')
                ours = [await cpu_secs((*program, *arguments), folder, options.core) or 0 for program in programs]
                scans = {each: SCANS[suffix].format(each) for each in ('rows', 'other')}
                script = POLARS.format(**scans, expression=expression, sink=SINKS[suffix], suffix=suffix)
                peer = await cpu_secs((sys.executable, '-c', script), folder, options.core) if expression else None
                against = f'{peer:.2f} | {max(ours) / peer:.1f}' if peer else ' | '
                print(f'| `{name}` | {suffix} | {", ".join(f"{secs:.2f}" for secs in ours)} | {against} |', flush=True)


asyncio.run(main())
