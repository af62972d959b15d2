"""A file that a run reads and then replaces loses nothing, and the old one is kept."""

import json
from pathlib import Path

import openpyxl
import pytest
from openpyxl.chart import BarChart, Reference
from openpyxl.comments import Comment
from openpyxl.worksheet.datavalidation import DataValidation

from dataset_merge import MergeError, merge
from tests.doors.test_command_line import command
from tests.files import with_part, workbook

WAYS = ['new.csv --upsert', '{} --in-place']
TABLE = [['id', 'n'], ['a', 'x'], ['a', 'x']]


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path('new.csv').write_text('id,n\na,x\n')


def rewrite(name, way, *more):
    return command(*way.format(name).split(), '-f', 'id', '-o', name, *more)


def files():
    return {path.name: path.read_bytes() for path in Path().iterdir()}


@pytest.mark.parametrize('way', WAYS)
@pytest.mark.parametrize(
    ('name', 'before', 'after'),
    [
        ('list.csv', 'id;n\na;x\na;x\n', '\ufeff"id";"n"\r\n"a";"x"\r\n'),
        ('list.csv', 'sep=:\nid:n\na:x\n', '\ufeffsep=:\r\n"id":"n"\r\n"a":"x"\r\n'),
        ('list.csv', 'id\tn\na\tx\n', 'id\tn\na\tx\n'),
        ('list.jsonl', '{"id":"a","n":"x"}\n\n', '{"id":"a","n":"x"}\n'),
    ],
)
def test_a_file_keeps_its_separator_and_a_backup(way, name, before, after):
    before = before.replace('x', 'w') if 'upsert' in way else before
    Path(name).write_bytes(before.encode())
    assert rewrite(name, way).returncode == 0
    assert files() == {'new.csv': b'id,n\na,x\n', name: after.encode(), f'{name}.bak': before.encode()}


@pytest.mark.parametrize('name', ['list.csv', 'list.xlsx', 'list.jsonl', 'list.parquet'])
def test_when_nothing_differs_the_file_and_its_backup_stay(name):
    rows = [{'id': '007', 'price': 1.5, 'tags': ['a', 'b'], 'seller': {'is': True}, 'note': '=1+1', 'none': None}, {}]
    for day in ([{'id': 'old'}], rows[:1], [{'note': 'no key'}]):
        merge(day, fields=['id'], to=name, output_write='upsert')
    before = files()
    for day in ([], rows[:1], [{'note': 'no key'}]):
        result = merge(day, fields=['id'], to=name, output_write='upsert')
        assert (files(), result.summary['rows']['written'], len(list(result))) == (before, 0, 3)


def test_an_upsert_prints_its_changes_and_python_iterates_them():
    Path('list.csv').write_text('id,n,note\na,w,keep\nb,w,\n')
    Path('job.json').write_text('{"job": "changes"}')
    change = {'type': 'changed', 'fields': {'n': {'old': 'w', 'new': 'x'}}}
    assert json.loads(rewrite('list.csv', WAYS[0], '--input', 'job.json').stdout)['_change'] == change
    news = merge([{'id': 'b', 'n': 'x'}], job='changes', fields=['id'], to='list.csv', output_write='upsert')
    assert list(news) == [{'id': 'b', 'n': 'x', '_change': change}]
    assert list(merge('list.csv')) == [{'id': 'b', 'n': 'x', 'note': ''}, {'id': 'a', 'n': 'x', 'note': 'keep'}]


def test_a_separator_is_kept_when_columns_turn_up_late():
    Path('list.csv').write_text('id;n\nb;"1;2"\n')
    merge([{'id': 'a', 'more': 'x,y'}], fields=['id'], to='list.csv', output_write='upsert')
    assert Path('list.csv').read_text('utf-8-sig').split() == ['"id";"n";"more"', '"a";"";"x,y"', '"b";"1;2";""']
    assert Path('list.csv.bak').read_text() == 'id;n\nb;"1;2"\n'


def test_a_table_in_another_encoding_can_be_rewritten_twice():
    Path('list.tsv').write_text('id\tn\né\tx\n', 'cp1252')
    for _ in range(2):
        assert rewrite('list.tsv', WAYS[1], '--encoding', 'cp1252').returncode == 0
    assert list(merge('list.tsv')) == [{'id': 'é', 'n': 'x'}]


def test_options_for_all_files_do_not_cut_the_list():
    Path('day.csv').write_text('Export\nid:n\nb:y\nEnd\n')
    options = {'*': {'headerLine': 2, 'footerLines': 1, 'separator': ':'}}
    merge('day.csv', fields=['id'], to='new.csv', output_write='upsert', file_options=options)
    assert list(merge('new.csv')) == [{'id': 'b', 'n': 'y'}, {'id': 'a', 'n': 'x'}]


@pytest.mark.parametrize('way', WAYS)
def test_a_workbook_keeps_its_sheets_name(way):
    content = workbook(TABLE, change=lambda book: setattr(book.active, 'title', 'Leads & more'))
    Path('list.xlsx').write_bytes(content := with_part(content, 'xl/drawings/drawing1.xml', lambda _: b'<xdr:wsDr/>'))
    assert rewrite('list.xlsx', way).returncode == 0
    assert openpyxl.load_workbook('list.xlsx').sheetnames == ['Leads & more']
    assert (list(merge('list.xlsx')), files()['list.xlsx.bak']) == ([{'id': 'a', 'n': 'x'}], content)


def add_a_chart(book):
    (chart := BarChart()).add_data(Reference(book.active, 2, 1, 2, 3))
    book.active.add_chart(chart)


ADDITIONS = {
    'a formula': lambda book: book.active.append(['b', '=1+1']),
    'the sheets': lambda book: book.create_sheet('Notes'),
    'a comment': lambda book: setattr(book.active['A2'], 'comment', Comment('call', 'Ana')),
    'a link': lambda book: setattr(book.active['A2'], 'hyperlink', 'https://a.example'),
    'a chart': add_a_chart,
    'a drop-down': lambda book: book.active.add_data_validation(DataValidation('list', '"x,y"', sqref='B2')),
    'the title': lambda book: (book.active.insert_rows(1, 2), book.active.cell(1, 1, 'My leads')),
}


@pytest.mark.parametrize('way', WAYS)
@pytest.mark.parametrize('addition', ADDITIONS)
def test_a_workbook_with_more_than_rows_is_left_alone(way, addition):
    Path('list.xlsx').write_bytes(workbook(TABLE, change=ADDITIONS[addition]))
    before, done = files(), rewrite('list.xlsx', way)
    assert (done.returncode, addition in done.stderr.decode(), files()) == (1, True, before)


@pytest.mark.parametrize('way', WAYS)
@pytest.mark.parametrize(
    ('name', 'text', 'options', 'problem'),
    [
        ('list.csv', 'My leads\n\nid,n\na,x\n', {}, 'the title'),
        ('list.csv', 'My,leads\nid,n\na,x\n', {'headerLine': 2}, 'the title'),
        ('list.csv', 'id,n\na,x\nEnd\n', {'footerLines': 1}, 'its footer'),
        ('list.csv', 'a,x\n', {'headerLine': 0}, 'gain a header'),
        ('list.json', '{"rows": [{"id": "a"}]}', {'rowsAt': 'rows'}, 'the object around'),
    ],
)
def test_what_reading_skips_is_not_lost(way, name, text, options, problem):
    Path(name).write_text(text)
    before, done = files(), rewrite(name, way, '--file-options', json.dumps({name: options}))
    assert (done.returncode, problem in done.stderr.decode(), files()) == (1, True, before)


def test_a_backup_that_is_a_source_is_not_replaced():
    Path('new.csv.bak').write_text('id,n\nb,y\n')
    before = files()
    with pytest.raises(MergeError, match='It is the backup'):
        merge('new.csv.bak', fields=['id'], to='new.csv', output_write='upsert')
    assert files() == before


@pytest.mark.parametrize(('text', 'length'), [('x' * 32_768, 32_000), ('😀' * 16_384, 16_000)], ids=['x', 'emoji'])
def test_text_too_long_for_a_cell_is_refused_with_a_way_to_cut_it(text, length):
    rows = [{'id': 1, 'page': {'body text': 'x' * 32_767}}, {'id': 2, 'page': {'body text': text}}]
    job = {'fields': ['id'], 'memory_name': 'seen', 'to': 'out.xlsx'}
    with pytest.raises(MergeError, match='output row 2') as refusal:
        merge(rows, **job)
    assert (refusal.value.code, Path('out.xlsx').exists()) == ('WRITE_REJECTED', False)
    merge(rows, **job, compute=json.loads(refusal.value.message.rpartition('"compute": ')[2][:-1]))
    cells = [row[1] for row in openpyxl.load_workbook('out.xlsx').active.values]
    assert cells == ['page/body text', 'x' * length, text[:length]]
