"""`from dataset_merge import merge`."""

import asyncio
import gc
import json
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from datetime import date
from pathlib import Path

import pytest

from dataset_merge import MergeError, merge
from tests.helpers import ats, keyed
from tests.stand_in.platform import TOKEN


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv('APIFY_TOKEN', raising=False)
    monkeypatch.setenv('APIFY_API_BASE_URL', 'http://127.0.0.1:9')
    Path('a.json').write_text(json.dumps(keyed('aba')))


def test_sources_are_files_and_iterables_in_their_order():
    more = ({'at': 9, 'key': key, 'on': date(2026, 3, 1), 'id': 2**70} for key in 'bc')
    result = merge(Path('a.json'), more, [], fields=('key',), keep='last', exclude=[[{'key': 'c'}]])
    assert (
        list(result) == list(result) == [{'at': 2, 'key': 'a'}, {'at': 9, 'key': 'b', 'on': '2026-03-01', 'id': 2**70}]
    )
    assert result.summary['rows']['written'] == 2


def test_it_writes_a_file_and_can_keep_it_up_to_date():
    merge('a.json', fields=['key'], to='list.xlsx')
    result = merge([{'at': 7, 'key': 'b'}], fields=['key'], to='list.xlsx', output_write='upsert')
    assert ats(result) == [7, 0]


def test_reports_and_previews():
    assert merge('a.json', job='check-duplicates', field='key').report['a']['count'] == 2
    assert ats(merge('a.json', preview_rows=2)) == [0, 1]
    assert list(merge('a.json', dry_run=True)) == []


def test_a_memory_is_saved_only_once_the_rows_are_all_taken():
    job = {'fields': ['key'], 'memory_name': 'seen'}
    next(iter(merge('a.json', **job)))
    assert (ats(merge('a.json', **job)), ats(merge('a.json', **job))) == ([0, 1], [])
    merge(keyed('z'), to='out.csv', **job)
    assert list(merge(keyed('z'), **job)) == []


@pytest.mark.parametrize(
    ('code', 'said', 'sources', 'keywords'),
    [
        ('FIELD_NOT_FOUND', '"key"', ['a.json'], {'fields': ['kye']}),
        ('SOURCE_NOT_FOUND', 'a.json', ['a.jsno'], {}),
        ('INVALID_INPUT', 'sort_by', ['a.json'], {'sortBy': ['key']}),
        ('INVALID_INPUT', 'at least one source', [], {}),
        ('INVALID_INPUT', 'should give dicts', [{'key': 1}], {}),
        ('INVALID_INPUT', 'Row 2', [[{}, {'key': object()}]], {}),
        ('INVALID_INPUT', 'would replace', ['a.json'], {'to': 'a.json'}),
        ('INVALID_INPUT', 'should end in', ['a.json'], {'to': 'out.txt'}),
    ],
)
def test_a_failure_has_a_code_and_leaves_nothing(code, said, sources, keywords, tmp_path_factory, monkeypatch):
    monkeypatch.setattr(tempfile, 'tempdir', str(scratch := tmp_path_factory.mktemp('scratch')))
    with pytest.raises(MergeError, match=said) as raised:
        merge(*sources, **{'to': 'out.json'} | keywords)
    assert (raised.value.code, [*Path().iterdir(), *scratch.iterdir()]) == (code, [Path('a.json')])


def test_the_disk_is_freed_with_the_result(tmp_path_factory, monkeypatch):
    monkeypatch.setattr(tempfile, 'tempdir', str(scratch := tmp_path_factory.mktemp('scratch')))
    assert len(list(merge('a.json'))) == 3
    gc.collect()
    assert list(scratch.iterdir()) == []


async def test_inside_a_loop_and_from_threads():
    def job(size):
        return ats(merge(keyed(at % size for at in range(3000)), fields=['key'], sort_by=['-at'], where='at >= 0'))

    with ThreadPoolExecutor(4) as threads:
        assert [job(9), *threads.map(job, range(1, 9))] == [list(range(size))[::-1] for size in (9, *range(1, 9))]


async def test_with_a_token_it_reads_datasets_and_saves_a_memory_there(server, monkeypatch):
    monkeypatch.setenv('APIFY_TOKEN', TOKEN)
    monkeypatch.setenv('APIFY_API_BASE_URL', server.url)
    server.add_dataset(keyed('aba'), 'posts')
    server.add_store('seen')
    for expected in ([0, 1], []):
        assert await asyncio.to_thread(lambda: ats(merge('posts', fields=['key'], memory_name='seen'))) == expected


def test_it_prints_nothing_and_changes_nothing_that_the_process_shares():
    Path('odd.csv').write_text('key,note\na,5" nail\na, "x"\n')
    script = """
import csv, gc, logging, os, random, signal, sys, threading, warnings
def shared():
    handlers = list(map(signal.getsignal, signal.Signals))
    levels = logging.root.level, logging.root.handlers[:], logging.getLogger('dataset_merge').level
    return csv.field_size_limit(), gc.get_threshold(), dict(os.environ), random.getstate(), handlers, levels, sys.getrecursionlimit(), os.getcwd()
before = shared()
from dataset_merge import merge
merge('odd.csv', [], fields=['key'], memory_name='new', verbose_log=True, to='out.csv',
      post_dedup_transform_function='(rows) => { console.error(1); console.log(2); return [...rows]; }')
assert shared() == before
"""
    done = subprocess.run([sys.executable, '-c', script], capture_output=True, check=False)
    assert (done.returncode, done.stdout, done.stderr) == (0, b'', b'')


@pytest.mark.parametrize('name', ['list.jsonl', 'list.csv', 'list.tsv', 'list.xlsx', 'list.parquet'])
@pytest.mark.parametrize(('fields', 'guard'), [(['id'], True), (['id'], False), (['*'], True)])
def test_an_upsert_knows_its_rows_however_the_file_spells_them(name, fields, guard):
    keys = ["''=x", '="01"', 'half \ud83d', 'long' * 8000, 1000000000000001.0, [1, 2], {'a': 1}, {'b': True}]
    keyless = [{'km/h': 5}, {'a': {'b c': 1}}, {'tags': [1, None]}, {' padded ': "'@x"}, {'big': 1e16}]
    for _ in range(2):
        rows = [*({'id': key} for key in keys), *keyless]
        result = merge(rows, fields=fields, to=name, output_write='upsert', formula_guard=guard)
    assert result.summary['rows']['carried'] == 0


def test_an_upsert_keeps_keys_apart_that_the_file_keeps_apart():
    for keys in (['=x', {'a': 1}, [1, 2], 7.3e18], [7.3e18, "'=x", {'a': 2}, [2, 1]]):
        result = merge(keyed(keys), fields=['key'], to='list.csv', output_write='upsert')
    assert result.summary['rows']['carried'] == 4


@pytest.mark.parametrize('key', ['email', 'Email', 'state/region', 'firm.id'])
@pytest.mark.parametrize('new_rows', ['a,A2,x,1\nb,B,y,2\n', ''])
def test_an_upsert_keeps_the_header_of_a_table_as_it_is_spelt(key, new_rows):
    header = 'Email,Name,State/Region,Firm/ID'
    Path('list.csv').write_text(f'{header}\na,A,x,1\nc,C,z,3\n')
    Path('day.csv').write_text(f'{header.lower()}\n{new_rows}')
    merge('day.csv', fields=[key], to='list.csv', output_write='upsert')
    lines = Path('list.csv').read_text('utf-8-sig').replace('"', '').splitlines()
    assert lines == [header, *(new_rows.split() or ['a,A,x,1']), 'c,C,z,3']


def test_an_upsert_loses_no_line_of_its_file():
    Path('list.csv').write_text('id,n\na,1\nb,2\nTotal,3\n')
    assert merge([{'id': 'c'}], fields=['id'], to='list.csv', output_write='upsert').summary['rows']['carried'] == 3


def test_a_rounded_id_is_still_no_key_after_it_has_been_written_to_a_table():
    rows = keyed([7.30123e18] * 2 + [1.2345678901234568e18] * 2)
    for _ in range(2):
        merge(rows, fields=['key'], to='list.csv', output_write='upsert')
    assert ats(merge('list.csv', fields=['key'])) == [*'0123']


@pytest.mark.parametrize('more', [{}, {'sort_by': ['name']}, {'where': "name = 'nobody'"}])
def test_a_table_keeps_the_spelling_of_its_sources_header(more):
    Path('crm.csv').write_text('Email,Name,Firm/ID\na,A,1\n')
    merge('crm.csv', fields=['email', 'firm.id'], to='out.tsv', **more)
    assert Path('out.tsv').read_text().splitlines()[0] == 'Email\tName\tFirm/ID'
