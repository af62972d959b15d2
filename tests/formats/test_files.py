"""Files as people save them: each gives the rows of a clean one, or a message that says where and what."""

import bz2
import gzip
import io
import json
import random
import sys
import zipfile
from datetime import date, datetime, time, timedelta
from decimal import Decimal

import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pyarrow import parquet

from dataset_merge.errors import RunError
from dataset_merge.formats import unpacking
from dataset_merge.formats.delimited import reader as delimited_reader
from dataset_merge.formats.json import reader as json_reader
from dataset_merge.formats.limits import FILE_ROW_BYTES_MAX, NESTING_MAX
from dataset_merge.machine import MB, Machine
from dataset_merge.rows import paths
from dataset_merge.sources.references import download_link
from tests.files import blocks, read, with_part, workbook
from tests.helpers import ats, keyed

CLEAN = 'id,name,price\n007,Café,"1,5"\n7301234567890123456,Mug,2\n'
ROWS = [{'id': '007', 'name': 'Café', 'price': '1,5'}, {'id': '7301234567890123456', 'name': 'Mug', 'price': '2'}]


@pytest.mark.parametrize('name', ['', 'a.json', 'a.JSONL', 'a.csv'])
@pytest.mark.parametrize(
    'text',
    [
        json.dumps(ROWS),
        '\ufeff' + json.dumps(ROWS, indent=2).replace('\n', '\r\n'),
        '\n\n'.join(map(json.dumps, ROWS)),
        '\r'.join(map(json.dumps, ROWS)),
        '\ufeff'.join(json.dumps(row, indent=1) for row in ROWS),
        json.dumps(ROWS[:1]) + json.dumps(ROWS[1:]),
        json.dumps(ROWS)[:-1] + ',]',
    ],
)
def test_json_in_any_layout_under_any_name(text, name):
    assert read(text, name) == (ROWS, '')


def test_json_that_changes_layout_far_into_the_file():
    rows = keyed(['é' * 300] * 4000 + ['\ud83d'])
    text = '\n'.join(map(json.dumps, rows[:3000])) + json.dumps(rows[3000:], indent=1)
    assert read(text)[0] == rows
    with pytest.raises(RunError, match=r'row 3001 \(line 3002\)'):
        read('\n'.join(map(json.dumps, rows[:3000])) + '\n\n{"a": ?}\n')


@pytest.mark.parametrize(
    'text',
    [
        CLEAN,
        '\ufeff' + CLEAN.replace('\n', '\r\n'),
        CLEAN.replace('\n', '\r'),
        CLEAN.replace('\n', '\n\n,,\n  \n'),
        CLEAN.replace('\n', ',\n'),
        'id;name;price\n007;Café;1,5\n7301234567890123456;Mug;2',
        'id\tname\tprice\n007\tCafé\t1,5\n7301234567890123456\tMug\t2\n',
        'sep=:\nid:name:price\n007:Café:1,5\n7301234567890123456:Mug:2\n',
        'id , name, price\n007, Café , "1,5"\n7301234567890123456, Mug, 2 \n',
    ],
)
def test_tables_as_people_save_them(text):
    assert read(text) == (ROWS, '')


@pytest.mark.parametrize(
    ('text', 'warning'),
    [
        ('Sales report,,\n,,\n' + CLEAN, 'line 3 was taken as the header'),
        ('Notes:\n"Some may be missing, as members choose."\n\n' + CLEAN, 'line 4 was taken as the header'),
        ('Exported on May 3, 2026\n\n' + CLEAN, 'line 3 was taken as the header'),
        ('# Exported: May\n# By: me\n' + CLEAN, 'line 3 was taken as the header'),
        (CLEAN.replace('\n73', '\n\ufeffid,name,price\n73'), 'repeats the header'),
        (CLEAN.replace('id', 'ID'), '"ID" was read as "id"'),
    ],
)
def test_what_is_left_out_or_renamed_is_said(text, warning):
    rows, warnings = read(text, fields=['id'])
    assert rows == ROWS
    assert warning in warnings


@pytest.mark.parametrize(
    ('text', 'rows', 'warning'),
    [
        ('a,a,a_2\n1,2,3', [{'a': '1', 'a_3': '2', 'a_2': '3'}], 'one name'),
        ('a,b\n1', [{'a': '1', 'b': ''}], 'line 2 has fewer cells'),
        ('id\n7.30123E+18', [{'id': '7.30123E+18'}], '"id" has a long number'),
        (',a\n0,x', [{'column1': '0', 'a': 'x'}], ''),
        ('a,,c\n1,x,3\n1,,3', [{'a': '1', 'column2': 'x', 'c': '3'}, {'a': '1', 'c': '3'}], ''),
        (',,a\n0,,1\n,1,2\n,,3', [{'column1': '0', 'a': '1'}, {'column2': '1', 'a': '2'}, {'a': '3'}], ''),
        ('a,b\n"=""0123""",="007"\n', [{'a': '0123', 'b': '007'}], ''),
        ('a\tb\n"Great" value\t27"\n', [{'a': '"Great" value', 'b': '27"'}], ''),
        ('a\tb\n1\t"two\nlines"\n', [{'a': '1', 'b': 'two\nlines'}], ''),
        ('t/0,t/0/a,t/1\n1,2,\n,2,3', [{'t': {'0': '1', '0/a': '2', '1': ''}}, {'t': [{'a': '2'}, '3']}], ''),
        ('tags\na;b\nc;d', [{'tags': 'a;b'}, {'tags': 'c;d'}], ''),
        ('a,b\n" x ", y ', [{'a': ' x ', 'b': 'y'}], ''),
        ('Price / unit,sales/2026\n1,2', [{'Price / unit': '1', 'sales': {'2026': '2'}}], ''),
        ('Zip/Postal code,Phone Numbers/0\n1,2', [{'Zip/Postal code': '1', 'Phone Numbers': ['2']}], ''),
        ('a,a/b\n1,\n,2\n1,2', [{'a': '1'}, {'a': {'b': '2'}}, {'a': '1', 'a/b': '2'}], ''),
    ],
)
def test_odd_tables_lose_nothing(text, rows, warning):
    found, warnings = read(text)
    assert (found, warning in warnings, bool(warnings)) == (rows, True, bool(warning))


def test_an_apify_export():
    long = 'word, "quoted"\r\n' * 50_000
    cell = long.replace('"', '""')
    text = (
        f'\ufeff"authorMeta/id","tags/0","tags/1","text"\r\n"7301234567890123456","a","","{cell}"\r\n"2","","",""\r\n'
    )
    assert read(text)[0] == [
        {'authorMeta': {'id': '7301234567890123456'}, 'tags': ['a'], 'text': long},
        {'authorMeta': {'id': '2'}, 'tags': [], 'text': ''},
    ]
    assert read(text, fields=['authorMeta/id'])[0][1]['authorMeta/id'] == '2'


def test_a_csv_suppression_list_matches_nested_rows(world, tmp_path):
    (tmp_path / 'crm.csv').write_text('Author/ID,note\n7301234567890123456,called\n')
    rows = keyed([{'id': 7301234567890123456}, {'id': 7301234567890123457}], 'author')
    assert ats(world.output(rows, fields=['author.id'], filterFiles=[str(tmp_path / 'crm.csv')])) == [1]


@pytest.mark.parametrize('seed', range(12))
def test_odd_rows_among_plain_ones_wherever_a_block_ends(monkeypatch, seed):
    rng, separator = random.Random(seed), ',;\t'[seed % 3]
    monkeypatch.setattr(delimited_reader, '_BLOCK_BYTES', rng.choice([7, 60, 900]))
    monkeypatch.setattr(delimited_reader, '_BLOCK_BYTES_FOR_A_COLUMN', 1)
    spellings = {
        'x': 'x',
        ' é ': 'é',
        '" é "': ' é ',
        '"a""b"': 'a"b',
        '27"': '27"',
        '"1\r\n2"': '1\r\n2',
        '': '',
        '\\': '\\',
    }
    text, rows = separator.join('nab') + '\n', []
    for at in range(300):
        cells = rng.choices(list(spellings), [30, 1, 2, 2, 1, 2, 2, 1], k=rng.choice([2] * 30 + [1]))
        text += separator.join([str(at), *cells]) + rng.choice(['\n', '\r\n', '\n\n'])
        rows.append(dict(zip('nab', [str(at), *map(spellings.get, cells), ''], strict=False)))
    assert read(text, short_rows=True)[0] == rows


@pytest.mark.parametrize('indent', [None, 0, 2])
def test_an_array_is_cut_only_between_its_rows(monkeypatch, indent):
    monkeypatch.setattr(json_reader, '_PIECE_BYTES', 300)
    rng, lures = random.Random(1), ['}, {"at": 1', '\n  },\n  {', '\ud83d', [{'at': 1}, {'at': 2}], 'é' * 700, 2**70]
    rows = [{'at': at, 'x': rng.choice([*lures, *range(20)])} for at in range(500)]
    text = json.dumps(rows, indent=indent)
    assert read(text)[0] == rows
    with pytest.raises(RunError, match=r'row 401 \(line \d+\) is not valid JSON'):
        read(text.replace('"at": 400,', '"at": 400,,'))


@given(
    st.lists(st.sampled_from(['a', 'a/b', 'a/0', 'a/0/b', 'a/1', 'a.b', 'c/b', 'c/d/e', '']), min_size=2, unique=True),
    st.data(),
)
def test_a_column_of_a_table_is_what_its_rows_hold(header, data):
    cells = data.draw(
        st.lists(st.lists(st.sampled_from(['', '1', '2']), min_size=len(header), max_size=len(header)), max_size=4)
    )
    names = ['a', 'a.b', 'a.0', 'a.0.b', 'a.1', 'a/b', 'c.b', 'c.d', 'c.d.e', 'column1', 'x']
    for table in blocks('\n'.join(map(','.join, [header, *cells])), 'a.csv')[0]:
        assert table.columns(names) == [[paths.get(json.loads(row), name) for row in table.lines()] for name in names]


@pytest.mark.parametrize('encoding', ['cp1252', 'utf-16', 'utf-8'])
def test_text_in_a_named_encoding_and_gzipped(encoding):
    assert read(gzip.compress(CLEAN.encode(encoding)), 'rows.gz', encoding=encoding) == (ROWS, '')
    assert read(SMALL, encoding=encoding) == read(SMALL)


@pytest.mark.parametrize('encoding', ['cp1252', 'utf-16'])
@pytest.mark.parametrize('name', ['rows', 'rows.json'])
def test_json_is_utf8_whatever_the_tables_are(encoding, name):
    with pytest.raises(RunError, match='JSON is always read as UTF-8'):
        read(json.dumps(ROWS, ensure_ascii=False).encode(encoding), name, encoding=encoding)


def test_a_wrong_encoding_is_named(world):
    assert 'fileEncoding' in world.refusal('INVALID_INPUT', rawData=ROWS, fileEncoding='base64')
    with pytest.raises(RunError, match='line 2 is not ascii text'):
        read(CLEAN, encoding='ascii')


def test_the_cells_of_a_workbook():
    cells = {
        'text': (' 007 ', '007'),
        'whole': (12.0, 12),
        'price': (1.5, 1.5),
        'zip': (501, '00501'),
        'sold': (False, False),
        'day': (date(2026, 3, 1), '2026-03-01'),
        'moment': (datetime(2026, 3, 1, 9, 30), '2026-03-01T09:30:00'),  # noqa: DTZ001 - sheets have no time zone
        'clock': (time(9, 30), '09:30:00'),
        'spent': (timedelta(hours=26), '26:00:00'),
        'note': (None, ''),
    }

    def pad_the_zip(book):
        book.active['D2'].number_format = '00000'

    content = workbook([list(cells), [stored for stored, _ in cells.values()]], change=pad_the_zip)
    assert read(content) == ([{name: expected for name, (_, expected) in cells.items()}], '')


def test_the_table_is_found_among_notes_and_titles():
    table = [['Sales report'], [], [None, 'id', 'name'], [None, 1, 'a'], [], [None, 7.301234567890123e18, 'b']]
    rows, warnings = read(workbook([['Exported from the shop']], table, [['x', 'y'], [1, 2]]))
    assert [row['name'] for row in rows] == ['a', 'b']
    for expected in ('sheet "Sheet1"', 'row 3 was taken as the header', '"id" has a long number'):
        assert expected in warnings


SHEET, SMALL = 'xl/worksheets/sheet1.xml', workbook([['a', 'b'], [1, 'x'], [2, 'y']])


def test_a_wrong_stated_size_cuts_no_row_off():
    assert len(read(with_part(SMALL, SHEET, lambda xml: xml.replace(b'A1:B3', b'A1:A1')))[0]) == 2


def test_a_strict_workbook_and_one_with_an_unknown_style():
    def strict(xml):
        return xml.replace(b'schemas.openxmlformats.org/spreadsheetml/2006', b'purl.oclc.org/ooxml/spreadsheetml')

    unknown_style = with_part(SMALL, SHEET, lambda xml: xml.replace(b'r="A2"', b'r="A2" s="77"'))
    assert (
        read(with_part(with_part(SMALL, SHEET, strict), 'xl/workbook.xml', strict))
        == read(unknown_style)
        == read(SMALL)
    )


MERGED = [{'firm': 'Alder', 'role': 'Chef'}, {'firm': 'Alder', 'role': 'Cook'}, {'firm': '', 'role': 'Host'}]


def test_a_merged_cell_is_in_each_of_its_rows():
    def merge(book):
        book.active.merge_cells('B1:C1')
        book.active.merge_cells('B3:B4')

    table = [
        [None, 'Staff list'],
        [None, 'firm', 'role'],
        [None, 'Alder', 'Chef'],
        [None, None, 'Cook'],
        [None, None, 'Host'],
    ]
    assert read(workbook(table, change=merge))[0] == MERGED
    assert len(read(workbook([['a', 'b'], [1, 2]], change=lambda book: book.active.merge_cells('A2:A4')))[0]) == 1


def test_an_ods_file_with_a_merged_cell():
    def cell(text, more=''):
        return f'<table:table-cell office:value-type="string" {more}><text:p>{text}</text:p></table:table-cell>'

    firsts = [
        cell('firm'),
        cell('Alder', 'table:number-rows-spanned="2"'),
        '<table:covered-table-cell/>',
        '<table:table-cell/>',
    ]
    rows = (
        f'<table:table-row>{first}{cell(role)}</table:table-row>'
        for first, role in zip(firsts, ['role', 'Chef', 'Cook', 'Host'], strict=True)
    )
    spaces = ' '.join(
        f'xmlns:{it}="urn:oasis:names:tc:opendocument:xmlns:{it}:1.0"' for it in ('office', 'table', 'text')
    )
    with zipfile.ZipFile(file := io.BytesIO(), 'w') as archive:
        archive.writestr('mimetype', 'application/vnd.oasis.opendocument.spreadsheet')
        archive.writestr('META-INF/manifest.xml', '<manifest/>')
        archive.writestr(
            'content.xml',
            f'<office:document-content {spaces}><table:table table:name="S">{"".join(rows)}</table:table></office:document-content>',
        )
    assert read(file.getvalue())[0] == MERGED


def test_which_sheets_are_read(world, tmp_path):
    months = [[['id', 'name'], [1, 'Ana']], [['Name', 'ID'], ['Bo', 2]], [['name', 'town'], ['Cy', 'Brno']]]
    (tmp_path / 'months.xlsx').write_bytes(workbook(*months))
    files = [str(tmp_path / 'months.xlsx')]
    assert '"Sheet1"' in world.refusal('SOURCE_ERROR', files=files)
    assert '"May"' in world.refusal('SOURCE_ERROR', files=files, fileSheets=['Sheet', 'May'])
    assert world.run(files=files, fileSheets=['Sheet2']).rows == [{'name': 'Cy', 'town': 'Brno'}]
    assert len(world.run(files=files, fileSheets=['*']).rows) == 3
    leads = [{'name': name} for name in ('Ana', 'Bo', 'Cy', 'Di')]
    assert world.output(leads, fields=['name'], filterFiles=files) == leads[3:]


def test_a_workbook_that_holds_rows_never_reads_as_empty():
    def hide(book):
        book.worksheets[1].sheet_state = 'hidden'

    assert read(workbook([], [['a', 'b'], [1, 2]], change=hide))[0] == [{'a': 1, 'b': 2}]
    assert read(workbook([['a', 'b']], [['a', 'b'], [1, 2]]))[0] == [{'a': 1, 'b': 2}]


def as_parquet(**columns):
    parquet.write_table(pa.table(columns), file := io.BytesIO())
    return file.getvalue()


def test_the_values_of_a_parquet_file():
    columns = {
        'id': (pa.array([2**63 + 1], pa.uint64()), 2**63 + 1),
        'price': (pa.array([Decimal('19.90')]), 19.9),
        'small': (pa.array([[0.1]], pa.list_(pa.float32())), [0.1]),
        'rate': (pa.array([float('nan')]), None),
        'at': (pa.array([1_772_357_400 * 10**9], pa.timestamp('ns', 'UTC')), '2026-03-01T09:30:00Z'),
        'fine': (pa.array([1], pa.timestamp('ns')), '1970-01-01 00:00:00.000000001'),
        'day': (pa.array([date(2026, 3, 1)]), '2026-03-01'),
        'kind': (pa.array(['a']).dictionary_encode(), 'a'),
        'by': (pa.array([[('a', 1)]], pa.map_(pa.string(), pa.int8())), {'a': 1}),
    }
    content = as_parquet(**{name: stored for name, (stored, _) in columns.items()})
    assert read(content) == ([{name: value for name, (_, value) in columns.items()}], '')


@pytest.mark.parametrize(
    ('shared', 'every_sheet', 'export'),
    [
        ('/edit?usp=sharing', False, '/export?format=xlsx'),
        ('/edit?gid=77#gid=77', False, '/export?format=xlsx&gid=77'),
        ('/edit#gid=77', True, '/export?format=xlsx'),
        ('/export?format=csv', False, '/export?format=csv'),
    ],
)
def test_the_link_of_a_shared_google_sheet(shared, every_sheet, export):
    sheet = 'https://docs.google.com/spreadsheets/d/' + 'a-B_1' * 8
    assert download_link(sheet + shared, every_sheet=every_sheet) == sheet + export


REFUSALS = {
    'line 3 is not UTF-8': b'a,b\n1,2\nsecret,caf\xe9\n',
    'line 2 is not UTF-8': b'{"a": 1}\n{"a": "secret\xe9"}\n',
    'not UTF-8 text, Parquet or a workbook. Name its encoding': 'a,b\n1,2'.encode('utf-16'),
    'line 2 has a quote that is never closed': b'a,b\n1,"secret\n2,3\n',
    'line 4 has a value in column 3': b'a,b\n"1\n",2\nsecret,2,3\n',
    'line 2 has a value in column 2': b'name\nsecret, John\nDoe, Jane\n',
    'line 1 holds values': b'secret@example.com\nb@example.com\n',
    r'row 2 \(line 3\) is not valid JSON': b'[\n{"a": 1},\n{"a": secret}]',
    'NaN is not a JSON value': b'{"a": NaN}',
    'row 2 .* is not an object': b'[{}, "secret"]',
    'cut short after row 1': b'[{"a": 1},',
    'web page': b'\n<!DOCTYPE html><p>secret',
    'compressed': bz2.compress(b'{}'),
    'damaged gzip': gzip.compress(b'{"a": "secret"}')[:-9],
    'line 3 is not UTF-8 text. Name': b'a,b\n1,2\n"secret\xed\xa0\xbd",1\n',
    'line 42 is not UTF-8 text': b'a,b\n' + b'1,2\n' * 40 + b'"secret\xe0\x80\x80",1\n',
    'line 2 has a quote that would join': b'id\tname\n1\t"secret\n2\tKettle\n3\tMonitor 27"\n',
    'line 52 has a quote that would join': b'id\tname\n' + b'0\tx\n' * 50 + b'1\t"secret\n3\tMonitor 27"\n',
    'line 52 has a quote that is never': b'id,name\n' + b'0,x\n' * 50 + b'1,"secret\n3,"Monitor"\n',
    'damaged or encrypted Parquet': as_parquet(a=['secret'])[:-9],
    'row 2 is longer than the limit': as_parquet(a=['', 'x' * FILE_ROW_BYTES_MAX]),
    'formulas with no saved results': workbook([['a', 'b'], ['=1+1', '=2+2']]),
    'or a key twice': as_parquet(a=pa.array([[('secret', 1), ('secret', 2)]], pa.map_(pa.string(), pa.int8()))),
    'damaged workbook': SMALL[:-40],
    'Unpack it, or save it again': b'\xd0\xcf\x11\xe0\xa1\xb1',
    'unpacks to 20 MB': with_part(SMALL, SHEET, lambda xml: xml + b' ' * 20 * MB),
    'row 1 is nested deeper': b'{"a":%b}' % (b'[' * NESTING_MAX + b']' * NESTING_MAX),
    r'row 1 \(line 1\) is nested deeper': b'{"a":' * 100_000,
}


@pytest.mark.parametrize('message', REFUSALS)
def test_a_refusal_says_where_and_what_and_quotes_no_value(message):
    with pytest.raises(RunError, match=message) as refusal:
        read(REFUSALS[message])
    assert 'secret' not in str(refusal.value)


@pytest.mark.parametrize('layout', ['{"a": "%s"}', '[{"a": "%s"}]', '[{"a": "%s', 'a\n%s'])
def test_a_row_has_a_size_limit(layout):
    with pytest.raises(RunError, match='longer than the limit'):
        read(layout % ('x' * (FILE_ROW_BYTES_MAX + 1)))


def test_nesting_up_to_the_limit_is_merged_and_brackets_in_text_do_not_count(world, tmp_path):
    deep = '{"a":%s,"b":"\\"%s"}\n' % ('[' * (NESTING_MAX - 1) + '1' + ']' * (NESTING_MAX - 1), '[' * 900)  # noqa: UP031
    (tmp_path / 'deep.json').write_text(deep * 2)
    assert len(world.run(files=[str(tmp_path / 'deep.json')], fields=['a']).rows) == 1


@pytest.mark.skipif(sys.platform != 'linux', reason='others do not enforce the limit')
def test_a_workbook_that_would_not_fit_in_memory(monkeypatch):
    monkeypatch.setattr(Machine, 'free_memory_bytes', lambda _: 100 * MB)
    with pytest.raises(RunError, match='out of memory'):
        read(with_part(SMALL, SHEET, lambda xml: xml.replace(b'r="B3"', b'r="D1000000"')))


def test_a_gzip_file_has_a_limit(monkeypatch):
    monkeypatch.setattr(unpacking, 'ARCHIVE_ANY_RATIO_UP_TO_BYTES', MB)
    with pytest.raises(RunError, match='unpacks to more than the limit'):
        read(gzip.compress(b'{}\n' * MB))


@settings(max_examples=60)
@given(
    st.sampled_from([CLEAN.encode(), json.dumps(ROWS).encode(), SMALL, as_parquet(a=[[1], [2]], b=['x', 'y'])]),
    st.randoms(use_true_random=False),
)
def test_damage_gives_rows_or_a_refusal(content, chance):
    def damaged(whole):
        at = chance.randrange(len(whole))
        return whole[:at] + chance.choice([b'', b'"', b'\0', b'\xff', b'\n', b'9', b'{', b'\r']) + whole[at + 1 :]

    try:
        rows, _ = read(with_part(content, SHEET, damaged) if content == SMALL else damaged(content))
    except RunError:
        rows = []
    assert all(isinstance(row, dict) for row in rows)


@pytest.mark.parametrize(('text', 'warning'), [('', 'has no rows'), ('{"items": [{}, {}]}', 'read as one row')])
def test_a_file_that_is_probably_not_what_was_meant_gets_a_warning(world, tmp_path, text, warning):
    (tmp_path / 'a.json').write_text(text)
    assert warning in world.run(files=[str(tmp_path / 'a.json')]).summary['warnings'][0]


def test_an_object_is_refused_when_the_key_is_only_in_the_rows_that_it_wraps(world, tmp_path):
    (tmp_path / 'a.json').write_text('{"items": [{"id": 1}, {"id": 1}]}')
    given = {'files': [str(tmp_path / 'a.json')], 'fields': ['id']}
    assert 'inside "items"' in world.refusal('FIELD_NOT_FOUND', **given)
    assert world.run(**given, preDedupTransformFunction='(rows) => rows[0].items').rows == [{'id': 1}]


def test_files_of_every_format_are_merged_between_a_record_and_inline_rows(world, tmp_path):
    contents = {
        'a.json': b'[{"id": 1}, {"id": 2}]',
        'b.jsonl': b'{"id": 2}\n{"id": 3}\n',
        'c.csv': b'id,note\n3,x\n4,x\n',
        'd.tsv': b'id\tnote\n4\tx\n5\tx\n',
        'e.xlsx': workbook([['id', 'note'], [5, 'x'], [6, 'x']]),
    }
    for name, content in contents.items():
        (tmp_path / name).write_bytes(content)
    world.add_store('exports').records['ROWS'] = b'[{"id": 0}]'
    files = [str(tmp_path / name) for name in contents]
    run = world.run(rawData=[{'id': 6}, {'id': 7}], files=files, keyValueStoreRecord='exports+ROWS', fields=['id'])
    assert [row['id'] for row in run.rows] == [0, 1, 2, 3, '4', '5', 6, 7]
