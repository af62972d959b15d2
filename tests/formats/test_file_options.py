"""No row is dropped by a guess. What a file leaves in doubt is refused, and the option that the message shows mends it."""

import io
import json
import re
import zipfile

import openpyxl
import pytest

from dataset_merge.errors import RunError
from dataset_merge.formats.delimited import reader as delimited_reader
from dataset_merge.formats.limits import FILE_ROW_BYTES_MAX
from dataset_merge.sources.wanted import FILTER
from tests.files import copied, read, with_part, workbook


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def save(tmp_path):
    def save(name, content):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return name

    return save


def advice_in(message):
    return json.JSONDecoder().raw_decode(message.rpartition('"fileOptions": ')[2])[0]


def values(rows):
    return [list(row.values()) for row in rows]


def as_a_sheet(text):
    return workbook([[cell or None for cell in line.split(',')] for line in text.splitlines()])


def zipped(**files):
    with zipfile.ZipFile(file := io.BytesIO(), 'w', zipfile.ZIP_DEFLATED) as archive:
        for name, content in files.items():
            archive.writestr(name, content)
    return file.getvalue()


@pytest.mark.parametrize(
    'text',
    [
        'Page title\nHome | Alder\nAbout | Alder\nJobs | Alder\n',
        'Page title\nHome; Alder\nAbout; Alder\nJobs; Alder\n',
        'Page title\nHome\nAbout;Alder\nJobs\n',
        'Links\nAlder;https://a.example\nBirch;https://b.example\n',
    ],
)
def test_a_column_of_text_is_not_split(text):
    name, *cells = text.splitlines()
    assert read(text) == ([{name: cell} for cell in cells], '')


@pytest.mark.parametrize('form', [str, as_a_sheet])
@pytest.mark.parametrize(
    'text',
    [
        'firm,town,,,\nAlder,Brno,a,b,c\nBirch,Oslo,d,e,f\n',
        'firm,,\nAlder,5,x\nBirch,12,y\n',
        'firm,\nAlder,Brno\n',
        ',firm\na,Alder\nb,Birch\n',
        'email,\na@x.example,\nb@x.example,called\nc@x.example,called\nd@x.example,gone\n',
        'firm,town,\nAlder,Brno,\nBirch,Oslo,note\nCedar,Rome,\nDune,Bern,\n',
        'shop,2025,2026-01-01\nAlder,3,4\n',
    ],
)
def test_a_first_line_that_can_be_a_header_is_one(text, form):
    rows, warnings = read(form(text))
    filled = [[cell for cell in line.split(',') if cell] for line in text.splitlines()[1:]]
    assert ([list(filter(None, row)) for row in values(rows)], warnings) == (filled, '')


@pytest.mark.parametrize('form', [str, as_a_sheet])
@pytest.mark.parametrize('notes', ['Staff\n', 'Staff list,\n', 'Staff list\nMay 2026\n', 'Staff\n\n'])
def test_one_filled_cell_over_a_wider_table_is_a_note(notes, form):
    rows, warnings = read(form(f'{notes}name,age\nAna,31\n'))
    assert (rows, 'title above it was left out' in warnings) == ([{'name': 'Ana', 'age': '31'}], True)


BANK = '18.09.2017;Grocer;-33,87\n19.09.2017;Baker;-4,10\n'
DOUBTS = {
    'dates': ('2026-03-01,a\n2026-03-02,b\n', [['2026-03-01', 'a'], ['2026-03-02', 'b']]),
    'amounts': ('pen,$5\nlamp,$20\n', [['pen', '$5'], ['lamp', '$20']]),
    'decimals': ('pen;1,5\nlamp;2,25\n', [['pen', '1,5'], ['lamp', '2,25']]),
    'typed cells': (workbook([['pen', 1.5], ['lamp', 2.25]]), [['pen', 1.5], ['lamp', 2.25]]),
    'one address': ('a@x.example\n', [['a@x.example']]),
    'phones': ('Ana,+420777123456\nBo,+420777123457\n', [['Ana', '+420777123456'], ['Bo', '+420777123457']]),
    'wide notes': ('Exported,May,\n,,\nid,name,town\n1,Ana,Brno\n', [['1', 'Ana', 'Brno']]),
    'two tables': ('a,b\nc,d\n\nid,name,town\n1,Ana,Brno\n', [['1', 'Ana', 'Brno']]),
    'notes or rows': (as_a_sheet('Staff\nMay\nname,town\nAna,Brno'), [['Ana', 'Brno']]),
    'bare commas': ('Full name\nDoe, John\nRoe, Jane\n', [['Doe, John'], ['Roe, Jane']]),
    'encoding': ('name\nMüller\n'.encode('cp1252'), [['Müller']]),
    'utf-16': ('name\nMüller\n'.encode('utf-16'), [['Müller']]),
    'one more column': (workbook([['id'], [1]], [['ID', 'phone'], [2, 3]]), [[1], [2, 3]]),
    'cover sheet': (workbook([['Read this first please'], ['Thanks']], [['id'], [1]]), [[1]]),
}


@pytest.mark.parametrize('doubt', DOUBTS)
def test_a_doubt_is_refused_and_its_advice_reads_the_file(world, save, doubt):
    content, rows = DOUBTS[doubt]
    files = [save('in/the table', content)]
    options = advice_in(world.refusal('SOURCE_ERROR', files=files))
    assert list(options) == ['the table']
    assert values(world.run(files=files, fileOptions=options).rows) == rows


def test_a_line_of_values_can_be_stated_to_be_the_header():
    assert read(BANK, header_line=1)[0] == [{'18.09.2017': '19.09.2017', 'Grocer': 'Baker', '-33,87': '-4,10'}]
    assert read(BANK, header_line=0)[0][0] == {'column1': '18.09.2017', 'column2': 'Grocer', 'column3': '-33,87'}


@pytest.mark.parametrize('line_end', ['\n', '\r\n', '\r'])
@pytest.mark.parametrize('block_bytes', [7, 60, 9000])
def test_stated_lines_need_not_be_csv_wherever_a_block_ends(monkeypatch, block_bytes, line_end):
    monkeypatch.setattr(delimited_reader, '_BLOCK_BYTES', block_bytes)
    monkeypatch.setattr(delimited_reader, '_BLOCK_BYTES_FOR_A_COLUMN', 1)
    lines = ['\ufeff"Export; of, May', '', 'id|name', *(f'{at}|é' for at in range(80)), '', '"a|b|c|d', 'End', '|', '']
    expected = [{'id': str(at), 'name': 'é'} for at in range(80)]
    assert read(line_end.join(lines), header_line=3, footer_lines=3) == (expected, '')


def test_stated_rows_of_a_sheet_beyond_its_first_lines():
    notes, rows = [['a', 'b', 'c']] * 40, [[at, 'x'] for at in range(70)]
    content = workbook([*notes, ['id', 'name'], *rows, [], ['Total', 9], [' ']])
    assert values(read(content, header_line=41, footer_lines=2)[0]) == rows


@pytest.mark.parametrize('form', [str, as_a_sheet])
@pytest.mark.parametrize('line', [2, 9])
def test_a_stated_header_that_is_not_there(form, line):
    with pytest.raises(RunError, match=f'"headerLine" is {line}'):
        read(form('Title\n\nid,name\n1,Ana\n'), header_line=line)


@pytest.mark.parametrize('block_bytes', [7, 60, 9000])
def test_a_row_named_total_stays_wherever_a_block_ends(monkeypatch, block_bytes):
    monkeypatch.setattr(delimited_reader, '_BLOCK_BYTES', block_bytes)
    monkeypatch.setattr(delimited_reader, '_BLOCK_BYTES_FOR_A_COLUMN', 1)
    text = 'a,b\n' + 'Total,1\nx,1\n' * 25
    rows, warnings = read(f'{text}Total,50\n\n')
    assert (len(rows), rows[-1], '"footerLines": 1' in warnings) == (51, {'a': 'Total', 'b': '50'}, True)
    assert read(f'{text}Summit,50\n', is_summarised=True)[1] == read(f'{text}Sum,50\n', group=FILTER)[1] == ''


@pytest.mark.parametrize('form', [str, as_a_sheet])
@pytest.mark.parametrize('last', [',Total (2 items),30', '3,Grand total:,30', 'SUM,,30'])
def test_a_calculation_waits_to_be_told_about_a_total(world, save, form, last):
    job = {'files': [save('a', form(f'no,item,n\n1,pen,10\n2,lamp,20\n{last}\n'))]}
    job |= {'calculation': 'sum', 'calculationColumn': 'n'}
    options = advice_in(world.refusal('SOURCE_ERROR', **job))
    assert world.run(**job, fileOptions=options).rows == [{'n_sum': 30}]
    assert world.run(**job, fileOptions={'*': {'footerLines': 0}}).rows == [{'n_sum': 60}]


def test_a_list_has_every_visible_sheet_and_each_is_counted():
    def hide(book):
        book.worksheets[2].sheet_state = 'hidden'

    sheets = [[['id'], [1], [2]], [['Do not ever call'], ['Ana']], [['id'], [3]], [['id', 'x'], *[[4, 5]] * 40]]
    copy, _, warnings = copied(workbook(*sheets, change=hide), group=FILTER, sheets=('Sheet',))
    assert (copy.sheets, 'and not "Sheet2"' in warnings) == ((('Sheet', 2), ('Sheet1', 1), ('Sheet3', 40)), True)
    assert copied(workbook(*sheets), sheets=('sheet3',))[0].sheets == ()


def test_a_list_is_narrowed_only_by_its_own_name(world, save):
    files = [save('out.xlsx', workbook([['id'], [1]], [['id'], [2]]))]
    job = {'rawData': [{'id': 1}, {'id': 2}], 'fields': ['id'], 'filterFiles': files}
    assert world.run(**job, fileOptions={'*': {'sheets': ['Sheet']}}).rows == []
    assert world.run(**job, fileOptions={'out.xlsx': {'sheets': ['Sheet']}}).rows == [{'id': 2}]
    assert '"May"' in world.refusal('SOURCE_ERROR', **job, fileOptions={'out.xlsx': {'sheets': ['May']}})


def test_an_encoding_spoils_neither_json_nor_marked_utf8(world, save):
    files = [
        save('a.jsonl', '{"name": "Café"}\n'),
        save('no ending', '[{"name": "Café"}]'),
        save('marked.csv', '\ufeffname\nCafé\n'),
        save('old.csv', 'name\nCafé\n'.encode('cp1252')),
        save('own.csv', 'name\nCafé\n'.encode('utf-16')),
    ]
    run = world.run(files=files, fileEncoding='cp1252', fileOptions={'own.csv': {'encoding': 'utf-16'}})
    assert run.rows == [{'name': 'Café'}] * 5


def test_files_of_one_name_are_told_apart(world, save):
    files = [save('may/a.csv', 'id\nx\ny\n'), save('june/a.csv', BANK)]
    options = advice_in(world.refusal('SOURCE_ERROR', files=files))
    assert options == {'june/a.csv': {'headerLine': 0}}
    rows = world.run(files=files, fileOptions=options | {'a.csv': {'footerLines': 1}}).rows
    assert values(rows) == [['x'], ['18.09.2017', 'Grocer', '-33,87']]


@pytest.mark.parametrize(
    ('options', 'hint'),
    [
        ({'b.csv': {'separator': ';'}}, 'no such file. Name one of "a.csv"'),
        ({'a.csv': {'separator': ';;'}}, 'one ASCII character'),
        ({'a.csv': {'headerline': 2}}, 'Did you mean "headerLine"'),
        ({'a.csv': {'footerLines': -1}}, 'footerLines'),
        ({'a.csv': {'encoding': 'nope'}}, 'text encoding'),
        ({'separator': ';'}, 'should be an object'),
    ],
)
def test_wrong_options_are_refused_before_a_file_is_read(world, save, options, hint):
    assert hint in world.refusal('INVALID_INPUT', files=[save('a.csv', b'\xff')], fileOptions=options)


@pytest.mark.parametrize('name', ['*', 'a.json'])
def test_an_option_with_nothing_to_act_on_is_a_warning(world, save, name):
    run = world.run(files=[save('a.json', '[{"a": 1}]')], fileOptions={name: {'footerLines': 1, 'sheets': None}})
    assert run.rows == [{'a': 1}]
    assert re.search('"footerLines".* was ignored', run.summary['warnings'][0])


WHOLE_ROWS = 'id,note,price\n' + '1,plain,5\n' * 150_000


@pytest.mark.parametrize(
    ('ending', 'job'),
    [
        ('2,line one\nline two,6\n3,x,7\n', {}),
        ('2,one\n\ntwo\nthree,6\n', {}),
        ('2,High St\nFlat 2,6\n3,Low St\nFlat 9,7\n', {}),
        ('2,cut sh', {}),
        ('Exported by Ann\n', {'query': 'SELECT count(*) AS n'}),
    ],
)
def test_a_short_row_that_looks_like_damage_is_refused(world, save, ending, job):
    given = {'files': [save('a.csv', WHOLE_ROWS + ending)], 'output': 'nothing', **job}
    message = world.refusal('SOURCE_ERROR', **given)
    assert 'line 150002' in message.replace(',', '')
    summary = world.run(**given, fileOptions=advice_in(message)).summary
    assert (summary['rows']['read'], summary['warnings']) == (150_000 + len(list(filter(None, ending.split('\n')))), [])


@pytest.mark.parametrize(
    'rows', ['1,x\n2,y\n', '1,x,5\n2,y\n', '1,x\n2,y,5\n3', '1,x,5\n2\n3\n4,z,6\n', '\n1,x\n2,y\n']
)
def test_rows_may_leave_out_their_empty_last_cells(rows):
    found, warnings = read('id,note,price\n' + rows)
    assert [','.join(row.values()).rstrip(',') for row in found] == rows.split()
    assert 'fewer cells' in warnings


@pytest.mark.parametrize('before', ['', '1,plain,5\n' * 150_000], ids=['near', 'far'])
def test_a_harmless_short_row_does_not_excuse_a_broken_one(before):
    with pytest.raises(RunError, match='with the next it would be a whole row'):
        read('id,note,price\n1,short\n1,plain,5\n' + before + '2,line one\nline two,6\n')


def test_a_list_may_repeat_a_column_that_it_is_not_matched_by(world, save):
    rows = [{'email': 'a@x.example', 'phone': '5'}, {'email': 'b@x.example', 'phone': '6'}]
    lists = [save('a.csv', 'email,phone,phone\na@x.example,1,2\n')]
    assert world.output(rows, fields=['email'], filterFiles=lists, where="phone <> ''") == rows[1:]


def test_a_list_that_has_its_key_twice_is_refused(world, save):
    given = {'rawData': [{'email': 'a@x.example'}, {'email': 'b@x.example'}], 'fields': ['email']}
    given['filterFiles'] = [save('a.csv', 'id,email,email\n1,c@x.example,a@x.example\n2,b@x.example,\n')]
    assert '"email_2"' in world.refusal('SOURCE_ERROR', **given)
    assert world.run(**given, renameColumns={'email_2': 'other'}).rows == [{'email': 'a@x.example'}]


def test_a_formula_that_was_never_calculated_is_not_read_as_empty(world, save):
    def saved(last_row):
        book = openpyxl.Workbook()
        for row in [['email', 'n'], *([f'{at}@x.example', at] for at in range(5000)), last_row]:
            book.active.append(row)
        book.save('a.xlsx')
        return ['a.xlsx']

    listed = {'rawData': [{'email': 'b@x.example'}], 'fields': ['email']}
    assert 'no saved results' in world.refusal(
        'SOURCE_ERROR', **listed, filterFiles=saved(['=LOWER("B@x.example")', 1])
    )
    files = saved(['All', '=SUM(B2:B9)'])
    assert 'no saved results' in world.refusal('SOURCE_ERROR', files=files)
    for footer in (['All', '=SUM(B2:B9)'], [None, '=SUM(B2:B9)']):
        assert len(world.run(files=saved(footer), fileOptions={'*': {'footerLines': 1}}).rows) == 5000
    assert world.run(**listed, filterFiles=saved(['b@x.example', '=HYPERLINK("x")'])).rows == []


@pytest.mark.parametrize(
    'cell',
    [
        b'<c r="B2" t="str"><f>A2</f></c>',
        b'<c r="B2"><f t="shared" si="0"/><v/></c><c r="C2"><f t="shared" ref="B2:C2" si="0">A2</f><v>1</v></c>',
        b'<x:c xmlns:x="http://schemas.openxmlformats.org/spreadsheetml/2006/main" r="B2"><x:f>A2</x:f><x:v /></x:c>',
    ],
)
def test_a_formula_with_no_result_is_found_however_it_is_written(cell):
    book = with_part(
        workbook([['a', 'b'], ['x', 7]]), 'xl/worksheets/sheet1.xml', lambda xml: re.sub(b'<c r="B2".*?</c>', cell, xml)
    )
    with pytest.raises(RunError, match='row 2, column 2'):
        read(book)


def test_a_formula_whose_result_is_empty_text_is_calculated():
    cell = b'<c r="B2" t="str"><f>""</f><v></v></c>'
    book = with_part(
        workbook([['a', 'b'], ['x', 7]]), 'xl/worksheets/sheet1.xml', lambda xml: re.sub(b'<c r="B2".*?</c>', cell, xml)
    )
    assert read(book)[0] == [{'a': 'x', 'b': ''}]


@pytest.mark.parametrize('pages', [1, 2])
def test_wrapped_rows(world, save, pages):
    rows = [{'id': 7301234567890123456123}, {'id': 'é'}]
    files = [save('a.json', '\ufeff' + json.dumps({'data': {'items': rows}, 'next': None}, indent=1) * pages)]
    options = advice_in(world.refusal('SOURCE_ERROR', files=files, fileOptions={'a.json': {'rowsAt': 'data'}}))
    assert world.run(files=files, fileOptions=options).rows == rows * pages


@pytest.mark.parametrize('beside', [[], [{'id': 5}, {'id': 6}]], ids=['alone', 'beside other rows'])
@pytest.mark.parametrize(
    'job',
    [{'fields': ['id']}, {'where': 'id > 0'}, {'sortBy': ['id']}, {'columns': ['id']}, {'fieldsToLoad': ['id']}],
    ids=str,
)
def test_a_job_does_not_take_the_object_around_its_rows_for_a_row(world, save, job, beside):
    wrapped = {'data': {'errors': [{'code': 1}], 'items': [{'id': 1}, {'id': 2}]}, 'next': None}
    given = {'files': [save('a.json', json.dumps(wrapped)), save('b.json', json.dumps(beside))], **job}
    options = advice_in(world.refusal('FIELD_NOT_FOUND', **given))
    assert world.run(**given, fileOptions=options).rows == [{'id': 1}, {'id': 2}, *beside]


def test_one_row_with_a_list_in_it_is_still_a_row(world, save):
    place = {'id': 1, 'reviews': [{'id': 7, 'stars': 4}, {'id': 8, 'stars': 5}]}
    failed = {'error': 'blocked', 'requests': [{'id': 9}]}
    datasets = [world.source([failed]), world.source([{'id': 2, 'stars': 3}] * 2)]
    run = world.run(datasetIds=datasets, files=[save('a.json', json.dumps(place))], fields=['id'], sortBy=['stars'])
    assert run.rows == [{'id': 2, 'stars': 3}, failed, place]


@pytest.mark.parametrize(
    ('name', 'text'), [('b.json', '[{"n": "2", "images": [{"url": "i"}]}]'), ('b.csv', 'n,images/0/url\n2,i\n')]
)
def test_the_only_row_of_an_array_or_a_table_wraps_nothing(world, save, name, text):
    files = [save('a.json', '[{"url": "a"}, {"url": "b"}]'), save(name, text)]
    assert world.run(files=files, fields=['url']).rows[2:] == [{'n': '2', 'images': [{'url': 'i'}]}]


def test_wrapped_rows_may_be_larger_than_one_row():
    rows = [{'at': at, 'text': 'x' * (FILE_ROW_BYTES_MAX // 40)} for at in range(41)]
    with pytest.raises(RunError, match='rowsAt'):
        read(json.dumps({'items': rows}))
    assert read(json.dumps({'items': rows}), rows_at='items')[0] == rows


def test_a_zip_archive_of_one_file():
    extras = {'in/': '', '__MACOSX/in/._a.csv': 'x'}
    assert read(zipped(**{'in/a.csv': '[id]\né\n'.encode('cp1252')}, **extras), encoding='cp1252')[0] == [{'[id]': 'é'}]
    assert read(zipped(book=workbook([['id'], [1]])))[0] == [{'id': 1}]
    with pytest.raises(RunError, match='archive of 2 files'):
        read(zipped(a='id\n1\n', b='id\n2\n'))


@pytest.mark.parametrize('form', [str, as_a_sheet])
def test_a_calculation_also_sees_a_total_above_notes(world, save, form):
    job = {'files': [save('a', form('item,n\npen,10\nlamp,20\nTotal,30\n,\nExported on Monday,\n'))]}
    job |= {'calculation': 'sum', 'calculationColumn': 'n'}
    assert '"footerLines"' in world.refusal('SOURCE_ERROR', **job)
    assert world.run(**job, fileOptions={'*': {'footerLines': 3}}).rows == [{'n_sum': 30}]


@pytest.mark.parametrize('name', ['name', 'Full name'])
def test_a_tsv_file_of_one_column_keeps_its_commas(world, save, name):
    people = ['Doe,John', 'Roe,Ann', 'Poe;Ed']
    assert world.run(files=[save('a.tsv', '\n'.join([name, *people]))]).rows == [{name: each} for each in people]
