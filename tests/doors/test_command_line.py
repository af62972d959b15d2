"""The `dataset-merge` command, as a real process."""

import asyncio
import contextlib
import csv
import json
import os
import pty
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest
from pyarrow import parquet

from dataset_merge.doors.local.job import BIG_FROM_BYTES
from tests.files import workbook, written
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


def test_wildcards_that_the_shell_left_are_expanded():
    assert ats(rows_of(command('?.json*').stdout)) == [0, 1, 2, 3, 4, 5]
    assert ats(rows_of(command('a.json', '-f', 'key', '--exclude', '*.jsonl').stdout)) == [0, 1]
    assert b'There is no file' in command('*.csv').stderr


def test_the_version_is_that_of_the_changelog():
    name, version = command('--version').stdout.decode().split()
    assert name == 'dataset-merge'
    assert f'## {version}' in (Path(__file__).parents[2] / 'CHANGELOG.md').read_text().splitlines()[:3]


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
        (['a.json', 'b.jsnl'], 1, 'Did you mean "b.jsonl"'),
        (['.'], 2, 'is a folder'),
        (['-', '-'], 2, 'only once'),
        (['x' * 300 + '.json'], 1, 'too long'),
        (['http://127.0.0.1:8/rows.csv?key=secret'], 2, '"http://127.0.0.1:8/rows.csv" is not an https link'),
        (['https://console.apify.com/storage/datasets/leads'], 2, 'APIFY_TOKEN'),
        (['a.json', '--records', 'b.jsonl'], 1, 'b.jsonl'),
        (['a.json', '-f', 'key', '--exclude', 'out.jsonl', '-o', 'out.jsonl'], 2, '--in-place'),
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


@pytest.fixture
def ctrl_c_is_heard():
    """A test run that was started in the background ignores it, and so would the command."""
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield
    signal.signal(signal.SIGINT, before)


def test_ctrl_c_leaves_no_file(ctrl_c_is_heard):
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


@pytest.mark.parametrize(
    'words',
    ['a.json b.jsonl -f key at', 'a.json b.jsonl -f key,at', '-f key at a.json b.jsonl', 'a.json -f key b.jsonl -f at'],
)
def test_ways_to_name_several_fields(words):
    assert ats(rows_of(command(*words.split()).stdout)) == [0, 1, 2, 3, 4, 5]
    assert ats(rows_of(command(*words.replace(' at', ' key').replace(',at', '').split()).stdout)) == [0, 1, 2, 5]


def test_a_piped_table_is_recognised_and_is_named_in_messages():
    assert rows_of(command('-', stdin=b'id;zip\n1;007\n').stdout) == [{'id': '1', 'zip': '007'}]
    assert b'"standard input" cannot be read: line 2' in command('-', stdin=b'id,zip\n1,2,3\n').stderr


async def test_a_link_is_a_source_and_an_upload_gets_the_token(server):
    store = server.add_store('uploads')
    store.records['crm'] = b'key\na\nb\n'
    link = f'{server.url}/v2/key-value-stores/{store.id}/records/crm'
    done = await asyncio.to_thread(
        command, 'a.json', '-f', 'key', '--exclude', link, APIFY_TOKEN=TOKEN, APIFY_API_BASE_URL=server.url
    )
    assert ats(rows_of(done.stdout)) == [2]


def as_csv(rows):
    assert command('-', '-o', 'out.csv', stdin=json.dumps(rows).encode()).returncode == 0
    with Path('out.csv').open(encoding='utf-8-sig', newline='') as file:
        return list(csv.reader(file))


def test_csv_output_is_flat_and_keeps_long_integers():
    rows = [
        {'id': 7301234567890123456, 'tags': ['a'], 'by': {'ok': True}, 'text': 'x\n"y"'},
        {'tags': ['b', {'c': -1.5}], 'id': None, 'text': '\ud83d', 'none': []},
    ]
    assert as_csv(rows) == [
        ['id', 'tags/0', 'tags/1/c', 'by/ok', 'text'],
        ['7301234567890123456', 'a', '', 'true', 'x\n"y"'],
        ['', 'b', '-1.5', '', '\\ud83d'],
    ]


def test_text_that_looks_like_a_formula_stays_text_and_reads_back_the_same():
    rows = [{'=name': text} for text in ('=1+1', '+420 777', '@me', '-x', '\t=1', "'=1", '-5', "'tis", ' a ')]
    written = [cells[0] for cells in as_csv(rows)]
    assert written == ["'=name", "'=1+1", "'+420 777", "'@me", "'-x", "'\t=1", "''=1", '-5', "'tis", ' a ']
    assert rows_of(command('out.csv').stdout) == rows


@pytest.mark.parametrize('row', [{'a/b': 1, 'a': {'b': 2}}, {'list': list(range(20_000))}])
def test_rows_that_do_not_fit_a_table_leave_no_file(row):
    done = command('-', '-o', 'out.csv', stdin=json.dumps(row).encode())
    assert (done.returncode, done.stderr.startswith(b'DATA_ERROR'), list(Path().glob('*out*'))) == (1, True, [])


def test_a_dry_run_does_not_empty_the_output():
    Path('job.json').write_text('{"dryRun": true}')
    before = Path('a.json').read_bytes()
    assert command('a.json', '--input', 'job.json', '-o', 'a.json', '--in-place').returncode == 0
    assert Path('a.json').read_bytes() == before


def test_a_source_is_not_overwritten_through_another_name_or_by_the_shell():
    before = Path('b.jsonl').read_bytes()
    Path('alias.jsonl').symlink_to('b.jsonl')
    assert command('b.jsonl', '-o', 'alias.jsonl').returncode == 2
    with Path('b.jsonl').open('ab') as appended:
        assert subprocess.run([COMMAND, 'b.jsonl'], stdout=appended, env=ENVIRONMENT, check=False).returncode == 2
    assert Path('b.jsonl').read_bytes() == before


@pytest.mark.parametrize('fields', [[], ['-f', 'key']])
@pytest.mark.parametrize('broken', [b'{"key": 1, "x": tru}', b'[1]', b'{"key": 1, "x": "\xe9"}'])
def test_a_broken_line_far_into_a_big_file_is_named(fields, broken):
    line = b'{"key": 1, "text": "%b"}\n' % (b'x' * 900)
    count = BIG_FROM_BYTES // len(line) + 1
    Path('big.jsonl').write_bytes(line * count + broken + b'\n' + line)
    done = command('big.jsonl', *fields, '-o', 'out.jsonl')
    Path('big.jsonl').unlink()
    assert (done.returncode, list(Path().glob('*out*'))) == (1, [])
    assert done.stderr.startswith(b'SOURCE_ERROR: "big.jsonl"')
    assert b'line %d' % (count + 1) in done.stderr


@pytest.mark.parametrize('suffix', ['.csv', '.json', '.jsonl'])
def test_a_big_file_is_read_to_its_end_though_its_rows_were_not_counted(suffix):
    """Its first rows are the longest, so the guess is far too low."""
    rows = [{'at': str(at), 'text': 'x' * (9000 if at <= BIG_FROM_BYTES // 9000 else 1)} for at in range(30_000)]
    Path(name := f'big{suffix}').write_bytes(written(suffix, rows))
    Path('count.json').write_text('{"job": "summarise"}')
    assert rows_of(command(name, '--input', 'count.json').stdout) == [{'count': 30_000}]
    done = command(name, '-f', 'text', '--keep', 'last', '--sort-by', '-at', '--top', '1')
    Path(name).unlink()
    assert rows_of(done.stdout) == rows[-1:]


@pytest.mark.parametrize('suffix', ['.csv', '.tsv', '.xlsx', '.parquet'])
def test_a_table_with_no_rows_has_its_header(suffix):
    Path('a.csv').write_text('id,by/name\n1,Ana\n')
    Path('none.csv').write_text('id,by/name\n')
    for source in (['a.csv', '--where', 'id > 1', '--sort-by', 'id'], ['none.csv']):
        assert command(*source, '-o', f'out{suffix}').returncode == 0
        if suffix == '.parquet':
            assert parquet.read_schema('out.parquet').names == ['id', 'by']
        else:
            assert command(f'out{suffix}', '-o', 'again.tsv').returncode == 0
            assert Path('again.tsv').read_text() == 'id\tby/name\n'


def test_the_flags_for_files():
    Path('a.csv').write_bytes('name,phone\nMüller,+49\n'.encode('cp1252'))
    assert b'--encoding' in command('a.csv').stderr
    assert command('a.csv', '--encoding', 'cp1252', '--no-formula-guard', '-o', 'out.tsv').returncode == 0
    assert Path('out.tsv').read_text() == 'name\tphone\nMüller\t+49\n'
    Path('a.xlsx').write_bytes(workbook([['a'], [1]], [['a'], [2]]))
    assert rows_of(command('a.xlsx', '--sheet', 'Sheet1').stdout) == [{'a': 2}]


@pytest.mark.parametrize('header', ['shop/stock code', 'Shop/Stock Code'])
def test_a_list_in_a_table_is_updated_by_a_nested_key_with_a_space(header):
    Path('list.csv').write_text(f'{header},price\nk,0\nj,5\n')
    for price in (1, 2):
        Path('a.json').write_text(json.dumps([{'shop': {'stock code': 'k'}, 'price': price}]))
        assert command('a.json', '--fields', 'shop.stock code', '-o', 'list.csv', '--upsert').returncode == 0
    assert Path('list.csv').read_text('utf-8-sig').splitlines() == [f'"{header}","price"', '"k","2"', '"j","5"']


def test_a_source_that_changes_while_it_is_read_stops_the_run():
    Path('many.jsonl').write_text('{"a": 1}\n' * 200_000)
    process = subprocess.Popen([COMMAND, 'many.jsonl'], stdout=subprocess.PIPE, stderr=subprocess.PIPE, env=ENVIRONMENT)
    process.stdout.read(1)  # it now waits for the pipe to empty
    Path('many.jsonl').write_text('{"a": 2}\n')
    assert b'changed while it was read' in process.communicate()[1]
    assert process.returncode == 1


@pytest.mark.parametrize('stop', [signal.SIGINT, signal.SIGTERM])
def test_a_signal_ends_a_blocked_write(stop, tmp_path_factory, ctrl_c_is_heard):
    Path('many.jsonl').write_text('{"a": 1}\n' * 200_000)
    scratch = tmp_path_factory.mktemp('scratch')
    with subprocess.Popen(
        [COMMAND, 'many.jsonl'], stdout=subprocess.PIPE, stderr=subprocess.PIPE, env=ENVIRONMENT | {'TMPDIR': scratch}
    ) as process:
        process.stdout.read(1)
        process.send_signal(stop)
        assert (process.wait(30), process.stderr.read(), list(scratch.iterdir())) == (130, b'Interrupted.\n', [])


def test_a_terminal_gets_a_bar_that_the_summary_replaces():
    Path('slow.json').write_text(
        json.dumps({'postDedupTransformFunction': '(rows) => new Promise((done) => setTimeout(done, 900, rows))'})
    )
    screen, terminal = pty.openpty()
    subprocess.run(
        [COMMAND, 'a.json', '--input', 'slow.json', '-o', 'o.csv'], stderr=terminal, env=ENVIRONMENT, check=True
    )
    os.close(terminal)
    shown = b''
    with os.fdopen(screen, 'rb', buffering=0) as file, contextlib.suppress(OSError):  # Linux ends it with an error
        while piece := file.read(4096):
            shown += piece
    assert b'[####################] ' in shown
    assert shown.endswith(b'\r\x1b[KRead 4 rows and wrote 4.\r\n')


def test_rows_are_remembered_only_once_their_file_is_written():
    Path('wide.jsonl').write_text(json.dumps({'key': 'c', 'list': list(range(20_000))}))
    assert command('wide.jsonl', '-f', 'key', '--memory', 'seen', '-o', 'out.csv').returncode == 1
    assert ats(rows_of(command('a.json', '-f', 'key', '--memory', 'seen').stdout)) == [0, 1, 2]
    assert ats(rows_of(command('b.jsonl', '-f', 'key', '--memory', 'seen').stdout)) == [5]


def test_it_runs_with_its_output_streams_closed():
    subprocess.run(f'{COMMAND} a.json -o out.json >&- 2>&-', shell=True, env=ENVIRONMENT, check=True)
    assert ats(json.loads(Path('out.json').read_text())) == [0, 1, 2, 3]


def test_a_big_file_is_read_to_its_end_however_wrong_the_guess_of_its_length():
    long_rows = [b'{"key": %d, "text": "%b"}\n' % (key, b'x' * 50_000) for key in range(700)]
    Path('big.jsonl').write_bytes(b''.join([*long_rows, *(b'{"key": %d}\n' % key for key in range(5000))]))
    done = command('big.jsonl', 'b.jsonl', '-f', 'key', '-o', 'out.jsonl')
    assert done.stderr == b'Read 5,702 rows and wrote 5,002 (700 duplicates).\n'
    with Path('big.jsonl').open('ab') as file:
        file.write(b'{"key": 1, "text": "caf\xe9"}\n')
    assert b'UTF-8' in command('big.jsonl', '-f', 'key', '-o', 'out.jsonl').stderr


def test_the_options_for_matching_and_keeping():
    rows = json.dumps(keyed([' A', 'a', 'b'])).encode()
    options = '--ignore-fields at --normalize trim,case --keep highest --keep-by at --quiet'
    done = command('-', '--fields', '*', *options.split(), stdin=rows)
    assert (ats(rows_of(done.stdout)), done.stderr) == ([1, 2], b'')


def test_an_input_file_can_choose_another_job():
    Path('job.json').write_text('{"job": "columns", "columns": ["key"]}')
    assert rows_of(command('b.jsonl', '--input', 'job.json').stdout) == [{'key': 'c'}, {'key': 'd'}]


def test_the_other_side_of_a_join_may_be_a_file_which_is_never_overwritten():
    Path('names.csv').write_text('key,name\nc,Cleo\n')
    join = {'job': 'join', 'joinKeys': ['key'], 'joinCardinality': 'one-to-one', 'additionalDatasetIds': ['names.csv']}
    Path('job.json').write_text(json.dumps(join))
    assert [row['name'] for row in rows_of(command('b.jsonl', '--input', 'job.json').stdout)] == ['Cleo', None]
    assert command('b.jsonl', '--input', 'job.json', '-o', 'names.csv').returncode == 2


@pytest.mark.parametrize('unbuffered', ['', '1'])
def test_a_short_write_is_a_failure(unbuffered):
    Path('big.jsonl').write_text(f'{{"text": "{"x" * 1000}"}}\n' * 150)
    done = subprocess.run(
        ['bash', '-c', f'ulimit -f 100; {COMMAND} big.jsonl > out.jsonl'],
        env=ENVIRONMENT | {'PYTHONUNBUFFERED': unbuffered},
        capture_output=True,
        check=False,
    )
    assert (done.returncode, done.stderr.startswith(b'WRITE_REJECTED')) == (1, True)


@pytest.mark.parametrize(
    'job',
    [
        {'job': 'check-duplicates', 'fields': ['key'], 'showItems': False},
        {'pipeline': {'operations': [], 'sink': {'dataset_name': 'elsewhere'}}},
        {'output': 'nothing'},
        {'outputDatasetId': 'elsewhere'},
    ],
)
def test_a_job_whose_rows_go_elsewhere_or_nowhere_leaves_the_output_file_alone(job):
    Path('job.json').write_text(json.dumps(job))
    before = Path('a.json').read_bytes()
    done = command('a.json', '--input', 'job.json', '-o', 'a.json', '--in-place')
    assert (done.returncode, Path('a.json').read_bytes(), Path('storage').exists()) == (2, before, False)


@pytest.mark.parametrize(('dry_run', 'written'), [('false', 3), ('true', 0)])
def test_the_memory_holds_just_what_the_file_does(dry_run, written):
    Path('job.json').write_text(json.dumps({'dryRun': dry_run}))
    Path('out.jsonl').touch()
    command('a.json', '-f', 'key', '--memory', 'seen', '--input', 'job.json', '-o', 'out.jsonl')
    later = command('a.json', '-f', 'key', '--memory', 'seen')
    assert (len(rows_of(Path('out.jsonl').read_text())), len(rows_of(later.stdout))) == (written, 3 - written)


async def test_a_mistyped_dataset_leaves_the_output_file_alone(server):
    before = Path('b.jsonl').read_bytes()
    done = await asyncio.to_thread(
        command, 'laeds', 'a.json', '-o', 'b.jsonl', APIFY_TOKEN=TOKEN, APIFY_API_BASE_URL=server.url
    )
    assert (done.returncode, b'"laeds"' in done.stderr, Path('b.jsonl').read_bytes()) == (1, True, before)


async def test_a_late_ctrl_c_admits_that_the_output_is_written(server, ctrl_c_is_heard):
    server.add_store('seen')
    environment = ENVIRONMENT | {'APIFY_TOKEN': TOKEN, 'APIFY_API_BASE_URL': server.url}
    arguments, handle = ['a.json', '-f', 'key', '--memory', 'seen', '-o', 'b.jsonl'], server.handle

    def interrupt_when_the_memory_is_saved(request):
        if request.method == 'PUT' and '/MEMORY' in request.path:
            process.send_signal(signal.SIGINT)
        return handle(request)

    server.handle = interrupt_when_the_memory_is_saved
    process = await asyncio.create_subprocess_exec(COMMAND, *arguments, stderr=subprocess.PIPE, env=environment)
    errors = (await process.communicate())[1]
    assert (process.returncode, ats(rows_of(Path('b.jsonl').read_text()))) == (130, [0, 1, 2])
    assert b'after the output file was written' in errors


@pytest.mark.parametrize('name', ['list.jsonl', 'list.csv', 'list.xlsx', 'list.parquet'])
def test_upsert_into_a_file(name):
    for day in ('id,price\n007,a\nb,a\n', 'note,price,id\nx,b,b\ny,b,c\n'):
        Path('day.csv').write_text(day)
        done = command('day.csv', '-f', 'id', '-o', name, '--upsert')
    assert b'1 added, 1 updated, 1 carried' in done.stderr
    assert [(row['id'], row['price']) for row in rows_of(command(name).stdout)] == [
        ('b', 'b'),
        ('c', 'b'),
        ('007', 'a'),
    ]


def test_upsert_leaves_a_file_that_it_cannot_carry_over():
    Path('list.csv').write_text(before := 'other\n1\n2\n')
    done = command('a.json', '-f', 'key', '-o', 'list.csv', '--upsert')
    assert (b'FIELD_NOT_FOUND' in done.stderr, Path('list.csv').read_text()) == (True, before)


def test_inspect_prints_the_columns_and_ends_with_an_input():
    Path('c.json').write_text(json.dumps([{'url': f'https://a.example/{at % 20}', 'n': at} for at in range(30)]))
    lines = command('c.json', '--inspect').stdout.decode().splitlines()
    assert (lines[3].split(), lines[-4]) == (['url', 'link', '30', '20'], '  --fields url removes 10 rows')
    Path('job.json').write_text(lines[-1])
    assert len(rows_of(command('--input', 'job.json').stdout)) == 20
    assert b'Advice: No duplicates were removed' in command('c.json').stderr


def test_messages_name_the_flag():
    assert b'"keepBy" is --keep-by' in command('a.json', '-f', 'key', '--keep', 'highest').stderr


def test_upsert_into_a_table_in_the_encoding_of_the_sources():
    name = 'list.csv'
    Path(name).write_text('id\né\n', encoding='cp1252')
    for letter in 'ñü':
        Path('day.csv').write_text(f'id\n{letter}\n', encoding='cp1252')
        assert command('day.csv', '-f', 'id', '-o', name, '--upsert', '--encoding', 'cp1252').returncode == 0
    assert [row['id'] for row in rows_of(command(name).stdout)] == [*'üñé']
