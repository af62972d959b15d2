"""The types in what is written, as another program reads them."""

import csv
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from pathlib import Path

import duckdb
import numpy as np
import openpyxl
import pyarrow as pa
import pytest
from pyarrow import parquet

from dataset_merge import merge

MOMENT = datetime.fromisoformat('2026-03-01T09:30')
TYPED = {
    'small': (pa.int16(), 7),
    'single': (pa.float32(), 0.1),
    'day': (pa.date32(), date(9999, 12, 31)),
    'moment': (pa.timestamp('ms'), MOMENT),
    'zoned': (pa.timestamp('ns', 'Europe/Prague'), MOMENT),
    'clock': (pa.time64('us'), time(9, 30)),
    'span': (pa.duration('us'), timedelta(hours=-3)),
    'sum': (pa.decimal128(20, 2), Decimal('12345678901234567.80')),
    'raw': (pa.binary(), b'\xff'),
    'kind': (pa.dictionary(pa.int32(), pa.string()), 'a'),
    'days': (pa.list_(pa.date32()), [date(2026, 3, 1), None]),
    'paid': (pa.struct({'on': pa.date32(), 'sum': pa.decimal128(5, 2)}), {'on': None, 'sum': Decimal('1.50')}),
    'counts': (pa.map_(pa.string(), pa.int8()), {'a': 1}),
}


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def typed_table(pairs):
    columns = {name: pa.array([value, None] * pairs, kind) for name, (kind, value) in TYPED.items()}
    return pa.table({'id': pa.array(range(2 * pairs), pa.int32()), **columns})


def cells_of(path):
    return [list(row) for row in openpyxl.load_workbook(path).active.rows][1:]


def test_parquet_keeps_the_types_of_the_columns_that_no_step_changed():
    parquet.write_table(typed_table(5000), 'a.parquet')
    merge('a.parquet', fields=['id'], where='id > 0', compute={'small': "'none'"}, to='out.parquet')
    before, after = (parquet.read_table(name) for name in ('a.parquet', 'out.parquet'))
    assert after.drop(['small']) == before.drop(['small']).slice(1)
    assert after['small'].unique().to_pylist() == ['none']


def test_a_late_value_that_does_not_fit_changes_the_type_and_no_value():
    merge(typed_table(5000), [{'small': 70_000, 'day': 'soon', 'single': 0.123456789012}], to='out.parquet')
    rows = duckdb.sql("SELECT small, day, single FROM 'out.parquet'").fetchall()
    assert (rows[0], rows[-1]) == ((7, '9999-12-31', 0.1), (70_000, 'soon', 0.123456789012))


def test_an_upsert_from_text_keeps_the_types_and_adds_each_row_once():
    parquet.write_table(typed_table(1), 'list.parquet')
    schema = parquet.read_schema('list.parquet')
    Path('new.csv').write_text('id,day,sum,small\n2,2026-03-02,1.5,\n')
    for _ in range(2):
        merge('new.csv', fields=['id'], output_write='upsert', to='list.parquet')
    rows = duckdb.sql("SELECT id, day, sum FROM 'list.parquet' ORDER BY id").fetchall()
    assert (parquet.read_schema('list.parquet'), rows[2:]) == (schema, [(2, date(2026, 3, 2), Decimal('1.50'))])


def test_the_last_day_that_spark_writes():
    table = pa.table({'until': [datetime.fromisoformat('9999-12-31')]})
    parquet.write_table(table, 'a.parquet', use_deprecated_int96_timestamps=True, store_schema=False)
    assert list(merge('a.parquet')) == [{'until': '9999-12-31T00:00:00'}]


def test_a_frame_comes_back_as_it_went_in():
    table = typed_table(2)
    with_row_numbers = table.append_column('__index_level_0__', [[5, 6, 7, 9]])
    back = pa.table(merge(with_row_numbers, table, fields=['id']))
    assert back.cast(table.schema) == table
    assert back.schema.types[:10] == table.schema.types[:10]


def test_numpy_values_are_taken_for_what_they_show():
    row = {'a': np.int64(7), 'b': np.float32(0.1), 'c': np.datetime64('2026-03-01T09:30', 'ns'), 'd': np.arange(2)}
    assert list(merge([row])) == [{'a': 7, 'b': 0.1, 'c': '2026-03-01T09:30:00', 'd': [0, 1]}]


def test_a_workbook_has_numbers_and_dates_and_reads_back_as_the_text_did():
    rows = [{'price': '89.10', 'day': '2026-03-01T09:30:00'}, {'price': '-5', 'day': '2026-03-14'}]
    merge(rows, to='out.xlsx')
    assert [[(cell.value, cell.number_format) for cell in row] for row in cells_of('out.xlsx')] == [
        [(89.1, '0.00'), (MOMENT, 'yyyy-mm-dd hh:mm:ss')],
        [(-5, '0'), (datetime.fromisoformat('2026-03-14'), 'yyyy-mm-dd')],
    ]
    assert list(merge('out.xlsx')) == rows


@pytest.mark.parametrize(
    ('usual', 'last'),
    [
        *(('12', last) for last in ('02134', '1234567890123456', '1.200', '1,5', '+1', '1e3', '-0', 'n/a')),
        *(('2026-03-01', last) for last in ('2026-02-30', '1899-12-31', '2026-03-01T09:30:00Z', '12')),
    ],
)
def test_one_late_value_keeps_a_column_of_a_workbook_text(usual, last):
    merge([{'it': usual}] * 3000, [{'it': last}], to='out.xlsx')
    assert {cell.value for [cell] in cells_of('out.xlsx')} == {usual, last}


def test_an_upsert_into_a_workbook_tells_its_keys_apart_and_finds_no_change():
    rows = [{'version': it, 'at': '2026-03-01 09:30', 'price': '1.50'} for it in ('3.1', '3.10')]
    job = {'fields': ['version'], 'output_write': 'upsert', 'to': 'list.xlsx'}
    merge(rows, **job)
    before = Path('list.xlsx').stat().st_ino
    merge(rows, **job)
    assert [row['version'] for row in merge('list.xlsx')] == ['3.1', '3.10']
    assert Path('list.xlsx').stat().st_ino == before


def test_a_negative_number_needs_no_guard():
    merge([{'a': '-1,234.56', 'b': '-1,2+A1'}], to='out.csv')
    assert list(csv.reader(Path('out.csv').read_text().splitlines()))[1] == ['-1,234.56', "'-1,2+A1"]
