"""The `dataset-merge` command, as a real process."""

import asyncio
import json
import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest

from tests.helpers import ats, keyed
from tests.stand_in.platform import TOKEN

COMMAND = str(Path(sys.executable).with_name('dataset-merge'))
ENVIRONMENT = {'PATH': os.environ['PATH'], 'APIFY_API_BASE_URL': 'http://127.0.0.1:9'}


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path('a.json').write_text(json.dumps(keyed('abca'), indent=2))
    Path('b.jsonl').write_text('{"at": 4, "key": "c"}\n{"at": 5, "key": "d"}\n')


def command(*arguments, stdin=b'', **environment):
    return subprocess.run(
        [COMMAND, *arguments], input=stdin, capture_output=True, env=ENVIRONMENT | environment, check=False
    )


def rows_of(text):
    return [json.loads(line) for line in text.splitlines()]


def test_rows_go_to_standard_output_and_the_summary_to_standard_error():
    done = command('a.json', 'b.jsonl', '--fields', 'key')
    assert (done.returncode, ats(rows_of(done.stdout))) == (0, [0, 1, 2, 5])
    assert done.stderr == b'Read 6 rows and wrote 4 (2 duplicates).\n'
    assert sorted(os.listdir()) == ['a.json', 'b.jsonl']  # noqa: PTH208


@pytest.mark.parametrize(('name', 'parse'), [('out.jsonl', rows_of), ('out.json', json.loads)])
def test_output_files(name, parse):
    assert command('a.json', '-f', 'key', '--exclude', 'b.jsonl', '-o', name).returncode == 0
    assert ats(parse(Path(name).read_text())) == [0, 1]


@pytest.mark.parametrize('piped', ['a.json', 'b.jsonl'])
def test_standard_input(piped):
    assert command('-', stdin=Path(piped).read_bytes()).stdout == command(piped).stdout != b''


def test_any_input_of_the_actor_and_its_records():
    Path('job.json').write_text('{"files": ["a.json"], "fields": ["key"], "output": "duplicate-items"}')
    done = command('--input', 'job.json', '--records', 'kept')
    assert rows_of(done.stdout) == [{'duplicationKey': 'a', 'at': 3, 'key': 'a'}]
    assert json.loads(Path('kept/SUMMARY.json').read_text())['complete']


@pytest.mark.parametrize(
    ('arguments', 'exit_code', 'hint'),
    [
        (['a.json', '-f', 'kye', '-o', 'out.jsonl'], 1, 'Did you mean "key"'),
        (['a.json', 'gone.json', '-o', 'out.jsonl'], 1, 'gone.json'),
        (['a.json', 'bad.jsonl', '-o', 'out.jsonl'], 1, 'row 2'),
        (['a.json', '-o', 'out.txt'], 2, '.jsonl'),
        (['a.json', '-o', 'nowhere/out.jsonl'], 2, 'nowhere'),
        (['a.json', 'out.jsonl', '-o', './out.jsonl'], 2, '--in-place'),
        (['--input', 'a.json'], 2, 'JSON object'),
        ([], 2, 'at least one source'),
    ],
)
def test_a_mistake_gets_a_message_and_leaves_the_files_alone(arguments, exit_code, hint):
    Path('bad.jsonl').write_text('{"key": 1}\n{"key": \n')
    Path('out.jsonl').write_text('{"old": 1}\n')
    before = {path: path.read_bytes() for path in Path().iterdir()}
    done = command(*arguments)
    assert (done.returncode, done.stdout, b'Traceback' in done.stderr) == (exit_code, b'', False)
    assert hint in done.stderr.decode()
    assert {path: path.read_bytes() for path in Path().iterdir()} == before


def test_a_source_can_be_replaced_on_purpose():
    assert command('a.json', '-f', 'key', '-o', 'a.json', '--in-place').returncode == 0
    assert ats(json.loads(Path('a.json').read_text())) == [0, 1, 2]


def test_ctrl_c_leaves_no_file():
    Path('slow.json').write_text(
        json.dumps({'postDedupTransformFunction': '() => new Promise((r) => setTimeout(r, 60000))'})
    )
    process = subprocess.Popen(
        [COMMAND, 'a.json', '--input', 'slow.json', '-o', 'out.jsonl'], stderr=subprocess.PIPE, env=ENVIRONMENT
    )
    while not list(Path().glob('.out*')):
        time.sleep(0.01)
    process.send_signal(signal.SIGINT)
    errors = process.communicate()[1]
    assert (process.returncode, b'Traceback' in errors, list(Path().glob('*out*'))) == (130, False, [])


def test_a_closed_pipe_ends_it_quietly():
    Path('many.jsonl').write_text('{"a": 1}\n' * 100_000)
    piped = subprocess.run(
        f'{COMMAND} many.jsonl | head -1', shell=True, capture_output=True, env=ENVIRONMENT, check=False
    )
    assert (piped.stdout, piped.stderr) == (b'{"a": 1}\n', b'')


async def test_with_a_token_a_source_can_be_a_dataset(server):
    server.add_dataset([{'at': 'cloud', 'key': 'c'}], 'leads')
    done = await asyncio.to_thread(
        command, 'leads', 'b.jsonl', '-f', 'key', APIFY_TOKEN=TOKEN, APIFY_API_BASE_URL=server.url
    )
    assert ats(rows_of(done.stdout)) == ['cloud', 5]
