"""A small file that unpacks to a great deal is refused, and one that is only well compressed is read."""

import io
import json
import sys

import pyarrow as pa
import pytest
from pyarrow import parquet

from dataset_merge.errors import RunError
from dataset_merge.machine import MB
from tests.files import blocks, read, workbook

needs_a_memory_limit = pytest.mark.skipif(sys.platform != 'linux', reason='others do not enforce the limit')


def packed(column):
    parquet.write_table(
        pa.table({'a': column}), file := io.BytesIO(), compression='zstd', store_schema=False, write_statistics=False
    )
    return file.getvalue()


def picked(indexes, *texts):
    return pa.DictionaryArray.from_arrays(pa.array(indexes, pa.int8()), pa.array(texts))


@needs_a_memory_limit
@pytest.mark.parametrize(
    ('column', 'problem'),
    [
        (lambda: pa.ListArray.from_arrays([0, 6_000_000], pa.nulls(6_000_000, pa.bool_())), '6,000,000 values'),
        (lambda: picked([0] + [1] * 5000, '', 'x' * MB), 'more than the limit of 256 MB'),
        (lambda: pa.ListArray.from_arrays([0, 5000], picked([0] * 5000, 'x' * MB)), 'one of its rows takes more'),
    ],
)
def test_a_parquet_file_that_unpacks_to_too_much(column, problem):
    with pytest.raises(RunError, match=problem) as refusal:
        blocks(packed(column()))
    assert refusal.value.code == 'SOURCE_ERROR'


def test_a_parquet_file_of_one_repeated_value():
    assert sum(map(len, blocks(packed(picked([0] * 300_000, 'the same')))[0])) == 300_000


@needs_a_memory_limit
def test_parquet_rows_that_grow_too_large_for_a_batch_are_each_read_once():
    lengths = [1] * 2100 + [MB] * 240
    forms, _ = blocks(packed(picked([0] * 2100 + [1] * 240, 'x', 'x' * MB)))
    assert [len(json.loads(line)['a']) for form in forms for line in form.lines()] == lengths


def with_a_stray_cell(place):
    def add(book):
        book.worksheets[1][place] = 'stray'

    return workbook([['id'], [1]], [['a', 'b'], [1, 2]], change=add)


@needs_a_memory_limit
@pytest.mark.parametrize('place', ['XFD1048576', 'CQ1048576', 'XFD400'])
def test_a_stray_cell_far_from_its_table(place):
    with pytest.raises(RunError, match='the sheet "Sheet1" spans more than 5,000,000 cells'):
        read(with_a_stray_cell(place))
    assert read(with_a_stray_cell(place), sheets=('Sheet',))[0] == [{'id': 1}]


def test_a_stray_cell_within_the_limit_is_a_row():
    assert read(with_a_stray_cell('B90000'), sheets=('Sheet1',))[0] == [{'a': 1, 'b': 2}, {'a': '', 'b': 'stray'}]
