"""Times an order-keeping dedup of one big file on one core, beside other tools that can do it. Linux only.

    python benchmarks/big_file.py [--megabytes 1000] [--folder FOLDER] [--python OTHER_PYTHON] [--miller MLR]

DuckDB and Polars are looked for in `--python`. A tool that is not installed is skipped. Every output is checked.
"""

import argparse
import hashlib
import json
import os
import random
import re
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator, Sequence
from pathlib import Path

COMMAND = str(Path(sys.executable).with_name('dataset-merge'))
DUPLICATE_SHARE = 0.3
POSITION = re.compile(rb'"at": ?(\d+)')

COPY = """
import sys
with open(sys.argv[1], 'rb') as source, open(sys.argv[2], 'wb') as target:
    while block := source.read(2**20):
        target.write(block)
"""
DUCKDB = """
import sys, duckdb
duckdb.sql('SET threads = 1; SET enable_progress_bar = false')
duckdb.sql(f'''
    COPY (
        WITH lines AS MATERIALIZED (SELECT row_number() OVER () AS n, json FROM read_ndjson_objects('{sys.argv[1]}'))
        SELECT json FROM lines WHERE n IN (SELECT min(n) FROM lines GROUP BY json->>'url') ORDER BY n
    ) TO '{sys.argv[2]}' (FORMAT csv, HEADER false, QUOTE '', ESCAPE '')
''')
"""
POLARS = """
import sys, polars
polars.scan_ndjson(sys.argv[1]).unique('url', keep='first', maintain_order=True).sink_ndjson(sys.argv[2])
"""


def generate(folder: Path, megabytes: int) -> str:
    """Writes the same rows as JSON Lines and as an array. Gives a digest of the positions that must be kept."""
    chance, kept = random.Random(1), hashlib.sha256()
    words = [''.join(chance.choices('abcdefghijklmnopqrstuvwxyz', k=chance.randint(3, 9))) for _ in range(5000)]
    texts = [' '.join(chance.choices([*words, *['café', '"new"'] * 10], k=62)) for _ in range(5000)]
    at = unique = 0
    with (folder / 'rows.jsonl').open('wb') as lines, (folder / 'rows.json').open('wb') as array:
        while lines.tell() < megabytes * 10**6:
            if unique and chance.random() < DUPLICATE_SHARE:
                item = chance.randrange(unique)
            else:
                item, unique = unique, unique + 1
                kept.update(b'%d,' % at)
            row = {
                'at': at,
                'url': f'https://shop.example/items/{item}',
                'title': ' '.join(chance.choices(words, k=6)),
                'price': chance.randrange(100_000) / 100,
                'inStock': chance.random() < 0.8,
                'seller': {'id': chance.randrange(10**6), 'name': chance.choice(words), 'rating': 4.5},
                'tags': chance.choices(words, k=4),
                'text': chance.choice(texts),
            }
            text = json.dumps(row, separators=(',', ':'), ensure_ascii=False).encode()
            lines.write(text + b'\n')
            array.write((b',\n' if at else b'[\n') + text)
            at += 1
        array.write(b'\n]\n')
    with (folder / 'rows.jsonl').open('rb') as lines:
        (folder / 'small.jsonl').write_bytes(b''.join(lines.readline() for _ in range(100)))
    return kept.hexdigest()


def positions_in(path: Path) -> str:
    kept = hashlib.sha256()
    with path.open('rb') as lines:
        for line in lines:
            kept.update(POSITION.search(line)[1] + b',')
    return kept.hexdigest()


def measure(command: Sequence[str | Path], printed: Path) -> tuple[float, float, float]:
    """CPU seconds, wall seconds and peak megabytes."""
    began = time.monotonic()
    with printed.open('wb') as stdout:
        process = subprocess.Popen(command, stdout=stdout)
        _, status, usage = os.wait4(process.pid, 0)
    process.returncode = os.waitstatus_to_exitcode(status)
    if process.returncode:
        sys.exit(f'{command[0]} ended with the exit code {process.returncode}.')
    return usage.ru_utime + usage.ru_stime, time.monotonic() - began, usage.ru_maxrss / 1024


def contenders(folder: Path, options: argparse.Namespace) -> Iterator[tuple[str, list[str | Path] | None, bool]]:
    """Each one's name, its command unless it is not installed, and whether it removes the big file's duplicates."""
    lines, output = str(folder / 'rows.jsonl'), str(folder / 'out.jsonl')
    yield 'read and write', [sys.executable, '-c', COPY, lines, output], False
    for name, file in (('JSON Lines', 'rows.jsonl'), ('JSON array', 'rows.json'), ('100 rows', 'small.jsonl')):
        yield f'dataset-merge, {name}', [COMMAND, folder / file, '-f', 'url', '-q', '-o', output], 'rows' in file
    miller = shutil.which(options.miller)
    yield 'Miller', [miller, '--jsonl', 'head', '-n', '1', '-g', 'url', lines] if miller else None, True
    for name, script in (('DuckDB', DUCKDB), ('Polars', POLARS)):
        tried = subprocess.run([options.python, '-c', f'import {name.lower()}'], capture_output=True, check=False)
        yield name, None if tried.returncode else [options.python, '-c', script, lines, output], True


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument('--megabytes', type=int, default=1000)
    parser.add_argument('--repeats', type=int, default=3, help='the run with the least CPU time is shown')
    parser.add_argument('--folder', help='where to make the files, which take three times the size')
    parser.add_argument('--python', default=sys.executable)
    parser.add_argument('--miller', default='mlr')
    options = parser.parse_args()
    os.sched_setaffinity(0, {max(os.sched_getaffinity(0))})
    with tempfile.TemporaryDirectory(dir=options.folder) as made:
        folder, output = Path(made), Path(made, 'out.jsonl')
        expected = generate(folder, options.megabytes)
        print('| Tool | CPU s | Wall s | Peak MB |\n|---|---|---|---|')
        for name, command, deduplicates in contenders(folder, options):
            if not command:
                print(f'| {name} | not installed | | |')
                continue
            costs = []
            for _ in range(options.repeats):
                output.unlink(missing_ok=True)
                costs.append(measure(command, output if name == 'Miller' else Path(os.devnull)))
            if deduplicates and positions_in(output) != expected:
                sys.exit(f'{name} kept the wrong rows.')
            print('| {} | {:.2f} | {:.2f} | {:.0f} |'.format(name, *min(costs)), flush=True)


if __name__ == '__main__':
    main()
