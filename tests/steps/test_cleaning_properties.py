"""Joins, filters, groups and sorts against DuckDB, which shares no code with them; and counts that always add up."""

import json
from collections import Counter

import duckdb
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.stand_in.simulation import World
from tests.steps.test_cleaning import pipeline

TYPES = {'id': 'INTEGER', 'tag': 'VARCHAR', 'amount': 'DOUBLE'}
rows = st.lists(
    st.fixed_dictionaries(
        {
            'id': st.none() | st.integers(0, 4),
            'tag': st.none() | st.sampled_from(['a', 'ab', 'b', 'b a', 'z']),
            'amount': st.none() | st.integers(-40, 40).map(lambda quarters: quarters / 4),
        }
    ),
    min_size=1,
    max_size=14,
)
quick = settings(max_examples=40)


def ask_duckdb(query, **tables):
    with duckdb.connect(config={'threads': 1}) as db:
        for name, records in tables.items():
            columns = ', '.join(f"(value->>'{column}')::{kind} AS {column}" for column, kind in TYPES.items())
            db.execute(
                f'CREATE TABLE {name} AS SELECT key::INTEGER AS n, {columns} FROM json_each(?)', [json.dumps(records)]
            )
        result = db.execute(query)
        return [dict(zip([column[0] for column in result.description], row, strict=True)) for row in result.fetchall()]


def ours(source, *operations, other=None):
    world = World()
    run = world.run(**pipeline(world, source, *operations, other=other))
    assert run.store.json('OUTPUT')['reconciles']
    return run.rows


@quick
@given(rows, rows, st.sampled_from(['inner', 'left', 'full', 'semi', 'anti']), st.sampled_from([['id'], ['id', 'tag']]))
def test_joins(left, right, kind, keys):
    added = [f'r.{name} AS {name}_right' for name in TYPES if name not in keys and kind not in ('semi', 'anti')]
    selected = ', '.join([*(name if name in keys else f'l.{name}' for name in TYPES), *added])
    order = 'l.n NULLS LAST, r.n' if added else 'l.n'
    expected = ask_duckdb(
        f'SELECT {selected} FROM l {kind} JOIN r USING ({", ".join(keys)}) ORDER BY {order}', l=left, r=right
    )
    join = {'type': 'join', 'input': 'other', 'keys': keys, 'kind': kind, 'cardinality': 'many-to-many'}
    assert ours(left, join, other=right) == expected


SQL = {'eq': '{} = {}', 'ne': '{} <> {}', 'gt': '{} > {}', 'gte': '{} >= {}', 'lt': '{} < {}', 'lte': '{} <= {}'}
SEARCHES = {name: name + '({}, {})' for name in ('contains', 'starts_with', 'ends_with')}
conditions = st.tuples(
    st.sampled_from(['id', 'amount']), st.sampled_from(list(SQL)), st.sampled_from([0, 2, -1.5])
) | st.tuples(st.just('tag'), st.sampled_from([*SQL, *SEARCHES]), st.sampled_from(['c', 'a', 'b']))


@quick
@given(rows, conditions)
def test_filters(source, condition):
    column, comparison, value = condition
    where = (SQL | SEARCHES)[comparison].format(column, repr(value))
    expected = ask_duckdb(f'SELECT id, tag, amount FROM t WHERE {where} ORDER BY n', t=source)
    assert ours(source, {'type': 'filter', 'column': column, 'comparison': comparison, 'value': value}) == expected


@quick
@given(rows, st.sampled_from([[], ['tag'], ['tag', 'id']]))
def test_groups(source, columns):
    calls = {'count': 'count(amount)', 'count_distinct': 'count(DISTINCT amount)', 'mean': 'avg(amount)'}
    calls |= {name: f'{name}(amount)' for name in ('sum', 'median', 'min', 'max')}
    selected = ', '.join([*columns, 'count(*) AS count', *(f'{call} AS amount_{name}' for name, call in calls.items())])
    expected = ask_duckdb(f'SELECT {selected} FROM t GROUP BY {", ".join(columns) or "()"} ORDER BY min(n)', t=source)
    aggregations = [{'function': 'count'}, *({'function': name, 'column': 'amount'} for name in calls)]
    assert ours(source, {'type': 'group_by', 'columns': columns, 'aggregations': aggregations}) == list(
        map(pytest.approx, expected)
    )


@quick
@given(rows, st.permutations(list(TYPES)), st.lists(st.booleans(), min_size=2, max_size=2))
def test_sorts(source, columns, descending):
    order = [f'{name} {"DESC" * down} NULLS LAST' for name, down in zip(columns, descending, strict=False)]
    expected = ask_duckdb(f'SELECT id, tag, amount FROM t ORDER BY {", ".join(order)}, n', t=source)
    assert ours(source, {'type': 'sort', 'columns': columns[:2], 'descending': descending}) == expected


CHECKS = [
    {'type': 'require', 'column': 'tag'},
    {'type': 'validate_range', 'column': 'amount', 'min': 0},
    {'type': 'cast', 'column': 'amount', 'to': 'int64', 'on_error': 'set_null'},
    {'type': 'sort', 'column': 'amount'},
    {'type': 'fill_null', 'column': 'id', 'value': 1},
]
COUNT_CHANGERS = [
    {'type': 'deduplicate', 'column': 'id'},
    {'type': 'deduplicate', 'column': 'id', 'keep': 'merged'},
    {'type': 'filter', 'column': 'id', 'comparison': 'gt', 'value': 1},
    {'type': 'limit', 'count': 5},
    {'type': 'drop_nulls'},
    {'type': 'split', 'column': 'tag', 'separator': 'a'},
    {'type': 'explode', 'column': 'tag'},
    {'type': 'union', 'inputs': ['other']},
    {'type': 'join', 'input': 'other', 'keys': ['id'], 'kind': 'full', 'cardinality': 'many-to-many'},
    {'type': 'join', 'input': 'other', 'keys': ['id'], 'kind': 'inner', 'cardinality': 'many-to-many', 'suffix': '2'},
]
some_changers = st.lists(st.sampled_from(COUNT_CHANGERS), max_size=4, unique_by=str)


@settings(max_examples=80)
@given(rows, rows, st.lists(st.sampled_from(CHECKS), max_size=3), some_changers, st.integers(0, 4))
def test_the_counts_of_any_pipeline_match_what_the_destinations_hold(source, other, checks, changers, split):
    world = World()
    run = world.run(**pipeline(world, source, *changers[:split], *checks, *changers[split:], other=other))
    report, rejects = run.store.json('OUTPUT'), world.dataset_named('rejects')
    counts, rejected = report['rows'], rejects.rows if rejects else []
    assert (counts['read'], counts['written'], counts['quarantined']) == (len(source), len(run.rows), len(rejected))
    assert counts['read'] + counts['added'] == counts['written'] + counts['dropped'] + counts['quarantined']
    by_operation = Counter(row['__errors']['operation_id'] for row in rejected)
    for step in report['operations']:
        assert step['rows_in'] + step['added'] == step['rows_out'] + step['dropped'] + by_operation[step['id']]
