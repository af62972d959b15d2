"""Whatever is worked out for a whole column at once is what the general rule gives for each of its values."""

from datetime import datetime
from itertools import product

import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from dataset_merge.expressions.functions import FUNCTIONS
from dataset_merge.expressions.whole_columns import ON_AMOUNTS
from dataset_merge.formats.cell_values import as_a_cell
from dataset_merge.formats.parquet.typed import Typed, column_as_json
from dataset_merge.formats.tables.cells import Cells, joined, parsed_json
from dataset_merge.formats.tables.columns import Calculated
from dataset_merge.formats.tables.table import Layout, Table
from dataset_merge.rows import codec
from dataset_merge.rows.amounts import as_amounts, as_numbers, sort_keys_of
from dataset_merge.rows.column_meanings import BY_SHAPE_FROM_VALUES, read_column
from dataset_merge.rows.meanings import Notation, Sought, read_text, read_value, style_of
from dataset_merge.rows.notations import AT_ONCE_FROM_ROWS, ColumnReader
from dataset_merge.rows.ordering import sort_keys
from dataset_merge.rows.spelling import spell

NOTATIONS = [Notation(*each) for each in product([None, '.', ','], [None, 'day-first', 'month-first'])]
SOUGHT = [Sought.NUMBERS, Sought.DATES, Sought.NUMBERS | Sought.CODES, Sought.TO_CALCULATE, Sought.TO_SORT]


def made_of(*choices):
    return st.tuples(*(st.sampled_from(each.split('|')) for each in choices)).map(''.join)


plain_texts = made_of('||-', '0|7|12|999|1000|123456789', '||.0|.5|.25|.200|.000|.1234')
odd_numbers = made_of('|-|+|$| ', '|0|00|0000000|1,200|1.200|10.0.0.1|9007199254740993', '|.|.5|,5|e3|K|%|-|\n|\0')
iso_dates = made_of(
    '2026-03-04|0000-00-00|2026-02-30|0999-12-31', '|T09:05| 23:59:59|T24:00|T10:00:00.1234567', '|Z|+05:30|-0100'
)
clock_dates = made_of(
    'March 04, 2026|4 Mar 26|Wed, 04 Mar 2026|Wed Mar 04|03/04/2026|13/04/26|2026/3/4|31.12.2026|Room 4|Feb 30, 2026',
    ' |, | at ',
    '0|00|9|12|13|23|24',
    ':00|:22|:59:59|:60',
    '|| PM|am| a.m.',
    '|| GMT| EST| IST| +0530| +0000 2026| 2026| Uhr',
)
prose = made_of(
    '|École |plain words at length |N/A|true|not available', '|7|1.10|1,200 kr|2026|12 Mar 2026', '| more|\n|\u0301'
)
texts = st.one_of(plain_texts, odd_numbers, iso_dates, clock_dates, prose)
columns = st.one_of(
    *(st.lists(kind, min_size=1, max_size=8) for kind in (plain_texts, iso_dates, clock_dates, prose)),
    st.lists(st.one_of(texts, st.sampled_from([None, 3, 2.5, [], True])), min_size=1, max_size=12),
)
decimals = st.builds(lambda units, places: units / 10**places, st.integers(-(10**7), 10**7), st.integers(0, 5))
numbers = st.one_of(decimals, st.integers(-1000, 1000), st.sampled_from([None, 0, -0.0, 0.5, 2.5, 1.005, 2.0, 1e-5]))
any_numbers = st.one_of(numbers, st.floats(allow_nan=False, allow_infinity=False), st.integers(-(2**70), 2**70))
number_columns = st.one_of(*(st.lists(kind, min_size=6, max_size=6) for kind in (numbers, numbers, any_numbers)))


def exactly(values):
    return [(type(value), value, value.utcoffset() if type(value) is datetime else None) for value in values]


def telling(clues):
    return {clue for clue in clues if clue.shows or clue.needs or clue.currency}


@settings(max_examples=1500)
@given(columns, st.sampled_from(NOTATIONS), st.sampled_from(SOUGHT))
def test_a_column_means_what_each_of_its_values_means(values, notation, sought):
    style = style_of(notation, notation, sought)
    clues_at_once, clues = set(), set()
    many = values * BY_SHAPE_FROM_VALUES
    at_once = read_column(many, set(map(type, many)), style, clues_at_once.add)
    assert exactly(at_once) == exactly([read_value(value, style, clues.add) for value in values] * BY_SHAPE_FROM_VALUES)
    assert telling(clues_at_once) == telling(clues)


@settings(max_examples=500)
@given(texts, st.sampled_from(NOTATIONS), st.sampled_from(SOUGHT))
def test_no_number_or_date_is_passed_over_as_prose(text, notation, sought):
    style = style_of(notation, notation, sought)
    assert exactly([read_value(text, style, id)]) == exactly([read_text(text, style).meaning])


@settings(max_examples=400)
@given(
    st.one_of(st.lists(kind, min_size=1, max_size=6) for kind in (plain_texts, plain_texts | odd_numbers)),
    st.sampled_from(NOTATIONS),
    st.sampled_from([Sought.TO_CALCULATE, Sought.TO_SORT]),
)
def test_cells_that_become_an_array_are_those_numbers(cells, notation, sought):
    cells = [*cells, ''] * AT_ONCE_FROM_ROWS
    quick, general = (ColumnReader('x', notation, sought, is_strict=False) for _ in range(2))
    amounts = quick.read_plainly(Table.of(Layout.flat(['x']), {0: Cells.of(cells)}, len(cells)))
    meanings = general.read(cells)
    if amounts is not None:
        assert as_numbers(amounts) == meanings
        assert (telling(quick.clues), quick.kinds) == (telling(general.clues), general.kinds)


def test_usual_numbers_do_become_an_array():
    cells = ['12.5', '', '-3', '0.25'] * AT_ONCE_FROM_ROWS
    table = Table.of(Layout.flat(['x']), {0: Cells.of(cells)}, len(cells))
    amounts = ColumnReader('x', Notation(), Sought.TO_SORT).read_plainly(table)
    assert as_numbers(ON_AMOUNTS['multiply'](amounts, amounts))[:4] == [156.25, None, 9, 0.0625]


@pytest.mark.parametrize('name', ON_AMOUNTS)
@settings(max_examples=250)
@given(number_columns, number_columns, st.integers(-1, 6))
def test_a_calculation_on_arrays_is_exact(name, left, right, places):
    columns = {'floor': [left], 'ceil': [left], 'round': [left, [places] * len(left)]}.get(name, [left, right])
    arrays = [as_amounts(left), places] if name == 'round' else list(map(as_amounts, columns))
    if all(array is not None for array in arrays) and (results := ON_AMOUNTS[name](*arrays)) is not None:
        assert exactly(as_numbers(results)) == exactly(FUNCTIONS[name].call(*columns))


@settings(max_examples=300)
@given(number_columns, st.booleans())
def test_numbers_get_the_same_keys_for_sorting_in_every_way(values, is_descending):
    def keys(meanings):
        return sort_keys(meanings, is_descending=is_descending, has_values=True)

    assert keys(values) == keys([*values, None])[:-1]
    sizes = [abs(value) if value else value or 0 for value in values]
    assert keys(sizes) == keys([*sizes, None])[:-1]
    if (amounts := as_amounts(values)) is not None:
        assert sort_keys_of(amounts, is_descending=is_descending).tolist() == keys(values)


@settings(max_examples=300)
@given(number_columns)
def test_numbers_are_spelt_the_same_in_every_way(values):
    def spelt(numbers):
        return ['' if number is None else spell(as_a_cell(number)) for number in numbers]

    assert Cells.of(values).texts.to_pylist() == spelt(values)
    if (amounts := as_amounts(values)) is not None:
        column = Calculated(amounts)
        assert column.as_cells().texts.to_pylist() == spelt(column.values())
        assert joined(column.as_json()).to_pylist() == [codec.dumps(value).decode() for value in column.values()]


@settings(max_examples=200)
@given(
    st.one_of(
        st.tuples(st.lists(st.none() | values, max_size=6), st.just(kind))
        for values, kind in [
            (st.text('a"\\\n\0é😀1.'), pa.large_string()),
            (st.integers(0, 2**64 - 1), pa.uint64()),
            (st.booleans(), pa.bool_()),
            (st.floats(), pa.float64()),
            (st.floats(width=32), pa.float32()),
            (st.decimals(-(10**9), 10**9, places=9), pa.decimal128(20, 9)),
            (st.sampled_from([0, 1000, 1001]), pa.timestamp('ns')),
        ]
    )
)
def test_a_typed_column_gives_what_the_json_of_each_cell_holds(given_column):
    array = pa.array(*given_column)
    column = Typed(array)
    values = [codec.loads(column_as_json(array[at : at + 1]))[0] for at in range(len(array))]
    assert exactly(column.values()) == exactly(values)
    assert column.as_cells().texts.to_pylist() == Cells.of(values).texts.to_pylist()
    if values:
        assert exactly(parsed_json(joined(column.as_json()))) == exactly(values)
    if (numbers := column.plain_numbers()) and array.type != pa.large_string():
        assert as_numbers(numbers.amounts) == values
