"""A table that keeps its columns through the steps gives what the same rows give as JSON, value by value."""

import csv
import json
import random
from datetime import date
from decimal import Decimal
from pathlib import Path

import duckdb
import openpyxl
import pyarrow as pa
import pytest
from pyarrow import parquet

from dataset_merge import MergeError, merge
from dataset_merge.rows.batch import Batch
from dataset_merge.rows.forms import packed
from dataset_merge.spill.scratch import pickled
from tests.files import blocks
from tests.helpers import DEPTH, spill_at_once

ROWS = 700
THRESHOLDS = [
    'rows.notations.AT_ONCE_FROM_ROWS',
    'expressions.evaluation.AT_ONCE_FROM_ROWS',
    'rows.column_meanings.BY_SHAPE_FROM_VALUES',
    'steps.grouping._AT_ONCE_FROM_VALUES',
    'steps.aggregates._NUMPY_FROM_VALUES',
    'rows.patterns._TOGETHER_FROM',
]
CALCULATIONS = ['count', 'count_distinct', 'sum', 'mean', 'median', 'min', 'max', 'first', 'list']
EXPRESSIONS = [
    'round(price * n, 1)', 'n / price', 'price - n % 7', 'round(n / price * 100, 2)', 'floor(price) + 0.1', '-abs(n)',
    'greatest(price, n)', "CASE WHEN price > n THEN name ELSE 'none' END", 'coalesce(n, price)', 'CAST(price AS INT)',
    "left(name, 2) || substr(name, 3, 2) || split_part(name, ' ', 2)", "concat(shop, length(name), right(name, 1))",
    "date_trunc('month', day)", "regexp_extract(name, '[a-z]+')", "strftime(day, '%d %b')", 'number(name)',
]  # fmt: skip
CONDITIONS = ['price > 20', 'n IN (1, 2, 30)', 'price = n', 'price <= n', "name LIKE '%a_%'", "day > '2026-02-01'", 'n IS NULL', "contains(name, 'a')", "regexp_matches(name, '^ ')", 'price BETWEEN -5 AND 5']  # fmt: skip


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def source_rows(rng):
    def perhaps(value):
        return None if rng.random() < 0.1 else value

    return [
        {
            'id': number,
            'shop': perhaps(rng.choice(['a', 'A', 'b "c"', ' ', '=x', 'é'])),
            'name': rng.choice([' Ann Lee ', 'bo 12', 'Cy,\nDee', '', 'ß 1.5']),
            'price': perhaps(Decimal(rng.randrange(-2000, 9000)) / 100),
            'n': perhaps(rng.randrange(40)),
            'day': date(2026, rng.randint(1, 3), rng.randint(1, 28)),
            'tags': ['x', 'y'][: rng.randrange(3)],
            'owner': {'id': rng.randrange(5), 'city': rng.choice(['Brno ', 'Oslo'])},
        }
        for number in range(ROWS)
    ]


def write_source(rows, suffix, rng):
    if suffix == 'parquet':
        parquet.write_table(pa.Table.from_pylist(rows), 'in.parquet', row_group_size=250)
        return
    rows[rng.randrange(ROWS)]['price'] = rng.choice(['N/A', '7', ' 8.5'])
    with Path('in.csv').open('w', newline='', encoding='utf-8') as file:
        writer = csv.writer(file, quoting=csv.QUOTE_ALL)
        writer.writerow([*list(rows[0])[:-2], 'tags/0', 'tags/1', 'owner/id', 'owner/city'])
        writer.writerows(
            [*list(row.values())[:-2], *[*row['tags'], '', ''][:2], *row['owner'].values()] for row in rows
        )


def some_job(rng):
    text = rng.choice(['name', 'shop', 'owner.city'])
    number = rng.choice(['price', 'n'])
    edits = [
        {'type': rng.choice(['trim', 'uppercase', 'collapse_whitespace']), 'column': text},
        {'type': 'compute', 'into': rng.choice(['result', 'id', 'owner.sum']), 'expression': rng.choice(EXPRESSIONS)},
        {'type': 'where', 'expression': rng.choice(CONDITIONS)},
        {'type': 'null_if', 'column': number, 'values': [0, 3, 'N/A']},
        {'type': 'fill_null', 'column': number, 'value': 1},
        {'type': 'cast', 'column': number, 'to': rng.choice(['int64', 'float64']), 'on_error': 'set_null'},
        {'type': 'validate_range', 'column': number, 'min': 0, 'max': 60, 'on_error': 'set_null'},
        {'type': 'rename', 'column': 'id', 'to': 'number'},
        {'type': 'sort', 'columns': rng.sample([number, text], rng.randint(1, 2)), 'descending': rng.random() < 0.5},
        {'type': 'deduplicate', 'columns': [text, 'n'], 'keep': rng.choice(['first', 'last'])},
    ]
    aggregations = [{'function': each, 'column': number} for each in rng.sample(CALCULATIONS, 4)]
    last = [
        {'type': 'group_by', 'columns': rng.sample([text, 'day'], rng.randint(0, 2)), 'aggregations': aggregations},
        {'type': 'group_by', 'columns': ['n', text], 'aggregations': aggregations},
        {'type': 'select', 'columns': [number, text]},
        {'type': 'drop', 'columns': ['day', text]},
        {'type': 'split', 'column': 'name', 'separator': ' '},
        {'type': 'flatten'},
        {'type': 'explode', 'columns': rng.sample(['tags', 'name'], rng.randint(1, 2))},
        {
            'type': 'join',
            'input': 'other',
            'keys': ['n'],
            'kind': rng.choice(['left', 'inner', 'full']),
            'keys_as_text': True,
        },
        {'type': 'drop_nulls'},
        {'type': 'limit', 'count': 30},
    ]
    operations = [*rng.sample(edits, rng.randint(0, 3)), rng.choice(last)]
    job = {'pipeline': {'operations': [{'id': str(at)} | each for at, each in enumerate(operations)]}}
    if operations[-1]['type'] == 'join':
        Path('other.jsonl').write_text(
            ''.join(f'{{"n": {n}, "name": {n}.50, "big": 1.00000000000000001}}\n' for n in range(30, 45))
        )
        job['pipeline']['inputs'] = {'other': {'dataset_id': 'other.jsonl'}}
        job['additional_dataset_ids'] = ['other.jsonl']
    queries = [f'SELECT price AS n, {rng.choice(EXPRESSIONS)} AS result, n AS price ORDER BY price DESC LIMIT 40', 'SELECT n * 2 AS twice, *']  # fmt: skip
    return rng.choice([job, job, job, job, {'query': rng.choice(queries)}])


def outcome(source, job, suffix):
    try:
        summary = merge(source, to=f'out.{suffix}', decimal_mark='.', **job).summary
    except MergeError as error:
        return str(error) if error.code == 'INVALID_INPUT' else error.code
    if suffix == 'csv':
        with Path('out.csv').open(newline='', encoding='utf-8-sig') as file:
            return summary['rows'], [{name: cell for name, cell in row.items() if cell} for row in csv.DictReader(file)]
    return summary['rows'], [list(json.loads(line).items()) for line in Path('out.jsonl').read_bytes().splitlines()]


@pytest.mark.parametrize('seed', range(50 * DEPTH))
def test_a_table_gives_what_its_rows_give_as_json(seed, monkeypatch):
    rng = random.Random(seed)
    suffix = 'parquet' if seed % 4 == 0 else 'csv'
    write_source(source_rows(rng), suffix, rng)
    merge(f'in.{suffix}', to='in.jsonl')
    job = some_job(rng)
    output = rng.choice(['csv', 'jsonl'])
    for threshold in THRESHOLDS:
        monkeypatch.setattr(f'dataset_merge.{threshold}', 10**9)
    one_by_one = outcome('in.jsonl', job, output)
    assert one_by_one == 'DATA_ERROR' or isinstance(one_by_one, tuple)
    for threshold in THRESHOLDS:
        monkeypatch.setattr(f'dataset_merge.{threshold}', 2)
    monkeypatch.setattr('dataset_merge.formats.delimited.reader.BLOCK_BYTES', 6000)
    if seed % 3 == 0:
        spill_at_once(monkeypatch)
    assert outcome(f'in.{suffix}', job, output) == one_by_one, job
    assert outcome('in.jsonl', job, output) == one_by_one, job


@pytest.mark.parametrize('spills', [False, True])
def test_parquet_keeps_the_types_of_columns_that_steps_only_move(spills, monkeypatch):
    write_source(source_rows(random.Random(1)), 'parquet', None)
    if spills:
        spill_at_once(monkeypatch)
    query = 'SELECT day AS sold_on, price AS cost, owner, n * 2 AS twice ORDER BY price, id'
    merge('in.parquet', query=query, to='out.parquet')
    expected = duckdb.sql(query.replace('ORDER', "FROM 'in.parquet' ORDER"))
    written = duckdb.sql("FROM 'out.parquet'")
    assert (written.columns, written.types, written.fetchall()) == (
        expected.columns,
        expected.types,
        expected.fetchall(),
    )


def test_a_column_that_only_later_rows_need_is_still_read(monkeypatch):
    """A block parses only the columns that were asked of the one before it."""
    monkeypatch.setattr('dataset_merge.doors.local.job.BIG_FROM_BYTES', 0)
    monkeypatch.setattr('dataset_merge.formats.delimited.reader.BLOCK_BYTES', 200)
    lines = [f'{number if number < 150 else ""},x,{"late" if number % 2 else ""}' for number in range(200)]
    Path('in.csv').write_text('\n'.join(['a,b,c', *lines, ',,', 'a,b,c', ',,last']))
    rows = list(merge('in.csv', where='a IS NULL', columns=['c']))
    assert rows == [{'c': ''}, {'c': 'late'}] * 25 + [{'c': 'last'}]


@pytest.mark.parametrize(
    'later', [{'id': [9], 'more': ['x']}, {'id': ['nine']}, {'day': [date(2026, 1, 2)], 'id': [9]}]
)
def test_parquet_whose_later_rows_have_other_columns_is_written_whole(later):
    first = {'id': list(range(9)), 'day': [date(2026, 1, 1)] * 9}
    parquet.write_table(pa.table(first), 'first.parquet')
    parquet.write_table(pa.table(later), 'later.parquet')
    merge('first.parquet', 'later.parquet', to='out.parquet')
    written = duckdb.sql("SELECT id::VARCHAR, day FROM 'out.parquet'").fetchall()
    assert written[:9] == [(str(number), date(2026, 1, 1)) for number in range(9)]
    assert [(text.strip('"'), day) for text, day in written[9:]] == [(str(later['id'][0]), later.get('day', [None])[0])]


def test_a_parquet_column_that_no_step_uses_is_still_named_in_a_hint():
    parquet.write_table(pa.table({'price': [1, 2], 'a': [{'b': 1}] * 2, 'a.b': [3, 4]}), 'in.parquet')
    with pytest.raises(MergeError, match='Did you mean "price"'):
        merge('in.parquet', query='SELECT sum(pirce)')
    assert list(merge('in.parquet', query='SELECT sum("a.b") AS total')) == [{'total': 7}]


def test_an_edited_column_keeps_its_place_in_a_workbook():
    Path('in.csv').write_text('a,b,c\n1,2,x y\n3,4,z\n')
    steps = [
        {'id': '1', 'type': 'split', 'column': 'a'},
        {'id': '2', 'type': 'compute', 'into': 'b', 'expression': 'b * 2'},
    ]
    merge('in.csv', pipeline={'operations': steps}, to='out.xlsx')
    assert list(openpyxl.load_workbook('out.xlsx').active.values) == [('a/0', 'b', 'c'), (1, 4, 'x y'), (3, 8, 'z')]


def test_rows_that_are_left_out_add_no_column():
    parquet.write_table(pa.table({'id': [1, 2, 3], 'tags': [['a'], ['b'], ['c', 'd']]}), 'in.parquet')
    merge('in.parquet', where='id < 3', to='out.csv')
    assert duckdb.sql("FROM 'out.csv'").columns == ['id', 'tags/0']


def test_an_empty_result_of_parquet_keeps_its_columns_and_types():
    write_source(source_rows(random.Random(1)), 'parquet', None)
    merge('in.parquet', where='id < 0', to='out.parquet')
    written, source = duckdb.sql("FROM 'out.parquet'"), duckdb.sql("FROM 'in.parquet'")
    assert (written.columns, written.types, written.fetchall()) == (source.columns, source.types, [])


def test_a_misspelt_path_is_refused_though_its_column_is_not_used():
    parquet.write_table(pa.table({'id': [1, 2], 'author': [{'name': 'x'}, {'name': None}]}), 'in.parquet')
    with pytest.raises(MergeError, match=r'Did you mean "author\.name"'):
        merge('in.parquet', query='SELECT id WHERE Author.name IS NULL')


def test_views_of_text_can_be_sorted_at_any_depth():
    text = pa.string_view()
    columns = {
        'map': pa.array([{'a': 'b'}] * 2, pa.map_(text, text)),
        'json': pa.array(['[1]'] * 2, text).cast(pa.json_(text)),
    }
    parquet.write_table(pa.table({'id': [2, 1], **columns}), 'in.parquet')
    assert list(merge('in.parquet', sort_by=['id'])) == [{'id': n, 'map': {'a': 'b'}, 'json': [1]} for n in (1, 2)]


@pytest.mark.parametrize(
    'column',
    [pa.StructArray.from_arrays([[1], [2]], names=['a', 'a']), pa.array(['[' * 600 + ']' * 600], pa.json_())],
    ids=['a name twice', 'too deep'],
)
def test_parquet_that_json_cannot_hold_is_refused(column):
    parquet.write_table(pa.table({'x': column}), 'in.parquet')
    with pytest.raises(MergeError) as raised:
        merge('in.parquet', to='out.parquet')
    assert raised.value.code == 'SOURCE_ERROR'


def test_match_rules_see_every_column_of_parquet():
    parquet.write_table(pa.table({'id': range(300), 'phone': ['555'] * 300}), 'in.parquet')
    assert len(list(merge('in.parquet', match_rules=[{'conditions': [{'field': 'phone'}]}], columns=['phone']))) == 300


def test_an_empty_part_of_a_table_stores_none_of_its_rows():
    """A sort sizes its pages by one, and would hold whole runs in memory."""
    [table, *_], _ = blocks('id,name\n' + '1,a name\n' * 20_000)
    assert len(pickled(Batch(packed(table)).part(0, 0))) < 5000


@pytest.mark.parametrize('seed', range(10))
def test_the_top_rows_are_the_first_of_the_whole_sort(seed):
    rng = random.Random(seed)
    numbers = [-2, -0.0, 0, 0.5, 3, 3.0, 2**60, 2**60 + 1, float(2**60), *rng.choice([[], [None, 'N/A', '7']])]
    sources = [
        [{'n': rng.choice(numbers), 'tie': rng.randrange(3), 'id': rng.random()} for _ in range(60)] for _ in 'abc'
    ]
    order = [rng.choice(['n', '-n']), *rng.choice([[], ['-tie']])]
    count = rng.choice([1, 7, 40])
    top = merge(*sources, sort_by=order, top_rows=count)
    assert list(top) == list(merge(*sources, sort_by=order))[:count]
    assert top.summary['rows']['dropped'] == 180 - count
