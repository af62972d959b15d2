"""What is written reads back as the same rows, as far as the format can hold them."""

import csv
import io
import json
import random

import openpyxl
import pytest
from pyarrow import parquet

from dataset_merge.errors import RunError
from dataset_merge.formats.workbook import writer as workbook_writer
from tests.files import blocks, read, written
from tests.helpers import DEPTH

TEXTS = [
    '',
    ' ',
    'a',
    'é',
    '😀',
    '=1+1',
    "'=1",
    '="01"',
    '+420',
    '-5',
    '@',
    '"',
    ',',
    ';',
    '\t',
    '\n',
    '\r\n',
    '\\',
    '007',
]
TEXTS += ['\x01', '\u00a0', '\ufeff', '_x0041_', '<r>', '</r>', '&amp;', '1\t2\t3', 'true', '#N/A']
NUMBERS = [0, -7, 10**15 + 1, 2**63 - 1, 2**70, 0.1 + 0.2, -1e-7, 2.5, True, False]


def random_rows(rng):
    def text():
        return ''.join(rng.choices(TEXTS, k=rng.randint(1, 3)))

    def maker(depth):
        kind = rng.choice(['text', 'text', 'number', 'any', *(['list', 'object'] * (depth < 2))])
        if kind == 'list':
            item = maker(depth + 1)
            return lambda: [item() for _ in range(rng.randint(0, 3))]
        if kind == 'object':
            parts = {name: maker(depth + 1) for name in rng.sample('xyz', 2)}
            return lambda: {name: part() for name, part in parts.items()}
        numbers = rng.sample(NUMBERS, 2)
        return {
            'text': text,
            'number': lambda: rng.choice(numbers),
            'any': lambda: rng.choice([text(), *numbers, None]),
        }[kind]

    columns = {name: maker(0) for name in rng.sample(['a', 'b', '=x', 'é "q"'], 2)} | {'Price / unit': maker(2)}
    return [
        {'id': f'row {at}'} | {name: make() for name, make in columns.items() if rng.random() < 0.9} for at in range(12)
    ]


def cells(value, as_held, place=()):
    """The filled values by their place, which is all that a table keeps."""
    if isinstance(value, dict | list):
        parts = value.items() if isinstance(value, dict) else enumerate(value)
        return {at: cell for step, part in parts for at, cell in cells(part, as_held, (*place, str(step))).items()}
    return {} if value is None or value == '' else {place: as_held(value)}


def as_text(value):
    return value if isinstance(value, str) else json.dumps(value).replace('e-07', 'e-7')


def as_in_a_workbook(value):
    return (
        str(value)
        if type(value) is int and value >= 10**15
        else (type(value), value)
        if type(value) is not str
        else value
    )


@pytest.mark.parametrize(
    ('suffix', 'seed'),
    [
        (suffix, seed)
        for suffix in ('.jsonl', '.json', '.csv', '.tsv', '.parquet', '.xlsx')
        for seed in range(DEPTH * (10 if suffix in ('.xlsx', '.parquet') else 40))
    ],
)
def test_rows_read_back_the_same(suffix, seed):
    rows = random_rows(random.Random(seed))
    content = written(suffix, rows[:1], rows[1:5], [], rows[5:])
    back = read(content, f'rows{suffix}')[0]
    if suffix in ('.jsonl', '.json'):
        assert back == rows
    elif suffix == '.parquet':
        assert back == [{name: row.get(name) for each in rows for name in each} for row in rows]
    else:
        as_held = as_in_a_workbook if suffix == '.xlsx' else as_text
        assert cells(back, as_held) == cells(rows, as_held)
        assert read(written(suffix, *blocks(content)[0]))[0] == back


def test_columns_that_turn_up_late_stand_beside_their_field():
    content = written('.csv', [{'tags': ['a'], 'id': 1}], [{'tags': ['b', '=c'], 'id': 2}], [{'new': '"'}])
    assert content.startswith(b'\xef\xbb\xbf"tags/0","tags/1","id","new"\r\n')
    assert list(csv.reader(io.StringIO(content.decode())))[1:] == [
        ['a', '', '1', ''],
        ['b', "'=c", '2', ''],
        ['', '', '', '"'],
    ]


def test_tsv_has_quotes_only_where_they_are_needed():
    assert (
        written('.tsv', [{'id': 1, 'phone': '+420'}, {'id': 2, 'phone': 'a\nb'}], guards_formulas=False)
        == b'id\tphone\n1\t+420\n2\t"a\nb"\n'
    )


def test_a_workbook_holds_text_as_text():
    row = {'id': 732822797798539265, 'note': '=1+1', 'link': 'https://a.example', 'price': 9.5, 'page': '😀' * 16_383}
    _, found = openpyxl.load_workbook(io.BytesIO(written('.xlsx', [row]))).active.rows
    assert [(cell.value, cell.data_type) for cell in found] == [
        *[(text, 's') for text in ('732822797798539265', '=1+1', 'https://a.example')],
        *[(9.5, 'n'), ('😀' * 16_383, 's')],
    ]


def test_parquet_keeps_nesting_and_types():
    rows = [
        {'id': 2**62, 'by': {'name': 'Ana'}, 'tags': [], 'mixed': 1},
        {'id': 2, 'by': None, 'tags': [1.5], 'mixed': 'a'},
    ]
    table = parquet.read_table(io.BytesIO(written('.parquet', rows[:1], rows[1:])))
    assert list(map(str, table.schema.types)) == [
        'int64',
        'struct<name: string>',
        'list<element: double>',
        'extension<arrow.json>',
    ]


@pytest.mark.parametrize('suffix', ['.csv', '.xlsx'])
@pytest.mark.parametrize(
    ('row', 'problem'), [({'a': [0] * 16_385}, '16,384 columns'), ({'a/b': 1, 'a': {'b': 2}}, 'same column')]
)
def test_rows_that_a_table_cannot_hold(suffix, row, problem):
    with pytest.raises(RunError, match=problem):
        written(suffix, [row])


def test_a_sheet_has_a_last_row(monkeypatch):
    monkeypatch.setattr(workbook_writer, '_ROWS_MAX', 2)
    with pytest.raises(RunError, match='at most 2 rows'):
        written('.xlsx', [{'a': 1}] * 2, [{'a': 1}])
