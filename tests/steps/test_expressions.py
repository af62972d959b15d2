"""SQL in `where` and `compute`."""

import duckdb
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.helpers import ats, keyed
from tests.stand_in.simulation import World

ROW = {'n': 7, 'price': '$1,299.50', 'name': ' Émile ', 'Two Words': 'x', 'a': {'b': [5]}, 'none': None, 'blank': ' '}
ROW |= {'on': '2026-03-01T12:00:00+02:00', 'flag': 'TRUE', 'junk': 'N/A', 'id': 2**62 + 1, 'zip': '01234'}
VALUES = [
    ('n / 2', 3.5),
    ('n / 0', None),
    ('-n % 4', -3),
    ('0.1 + 0.2', 0.3),
    ('price * 2', 2599),
    ('id + 1', 2**62 + 2),
    ('junk + 1', None),
    ('round(2.5) + round(1.005, 2) + abs(-1)', 5.01),
    ('round(1250, -2)', 1300),
    ('upper(trim(name)) || "Two Words" || n', 'ÉMILEx7'),
    ('trim(name) || none', 'Émile'),
    ('length(name) + length(a.b)', 8),
    ("substr('abcde', 2, 2) || substr('abcde', -2) || replace('aXa', 'a', '')", 'bcdeX'),
    ("coalesce(none, blank, 'else')", 'else'),
    ('"a.b.0"', 5),
    ("CASE WHEN n > 9 THEN 'many' WHEN n > 1 THEN 'some' END", 'some'),
    ("CASE n WHEN 1 THEN 'one' ELSE 'more' END", 'more'),
    ('"on" + INTERVAL \'1 month\'', '2026-04-01T12:00:00+02:00'),
    ('"on" = \'2026-03-01T10:00:00Z\'', True),
    ('"on" < \'7 days\'', True),
    ('flag AND flag = TRUE AND flag IS TRUE', True),
    ("blank IS NULL AND blank = '' AND name <> '' AND junk IS NOT NULL", True),
    ("zip = '01234' AND zip <> 1234 AND n = '7.0'", True),
    ("trim(name) > 'Ebony' AND trim(name) < 'fig'", True),
    ("name ILIKE '_émi%' AND name NOT LIKE '%émi%' AND '5%' LIKE '5\\%' AND 'a.c' NOT LIKE 'a\\_c'", True),
    ("price IN (1299.5, 'x') AND n NOT IN (1, n + 1)", True),
    ('n IN (1, NULL)', False),
    ('NOT none > 1', True),
    ("none <> 'x' AND none NOT IN ('x', 1) AND none NOT LIKE 'x%' AND none = blank", True),
    ('junk <> 1', True),
    ('length(none)', 0),
    ("number('from $1,200.50/mo') + number('about 1.5K likes') + number('now -3 points') + number('A-1')", 2698.5),
    ("number('call us')", None),
    ("CAST('007' AS INTEGER) + CAST('$2.50' AS INTEGER) + CAST(1.256 AS DECIMAL(9, 2))", 11.26),
    ("CAST('yes' AS BOOLEAN) AND n::text = '7'", True),
    ("date('2026-03-01T23:30:00-05:00')", '2026-03-02'),
    ("DATE '2026-01-31' + INTERVAL '1 month' - 7", '2026-02-21'),
    ("DATE '2026-01-31' + INTERVAL '1 hour'", '2026-01-31T01:00:00Z'),
    ("date_trunc('hour', '2026-03-01T00:30:00Z')", '2026-03-01T00:00:00Z'),
    ('current_date - date(now())', 0),
    ("greatest('host2', 'Host12', none) || least('2026-03-01', 'Jan 5, 2027')", 'Host122026-03-01'),
    ("list_contains(a.b, 5) AND list_contains('ab', 'ab') AND NOT list_contains('ab', 'a')", True),
    ('a.b.0 + a."b".0', 10),
    ('source()', 'rawData'),
]


@pytest.mark.parametrize(('expression', 'value'), VALUES)
def test_the_value_of_an_expression(world, expression, value):
    run = world.run(rawData=[ROW], compute={'x': expression}, columns=['x'])
    assert (repr(run.rows), run.summary['warnings']) == (repr([{'x': value}]), [])


@pytest.mark.parametrize(
    ('expression', 'hint'),
    [
        ('n >', 'character 3'),
        ("name = 'x", 'never closed'),
        ('n > 1 n', 'character'),
        ('n > 1; DROP TABLE x', 'should'),
        ("read_text('/etc/passwd')", 'supported'),
        ('n IN (SELECT 1)', 'supported'),
        ('sum(n)', '"query"'),
        ('lenght(name) > 1', '"length"'),
        ("split_part(name, '/')", 'separator, place'),
        ("date_trunc('fortnight', n)", 'week'),
        ("strftime(n, '%Q')", '%Y'),
        ("regexp_matches(name, '(?=a)')", 'RE2'),
        ('regexp_matches(name, name)', 'single quotes'),
        ("regexp_extract(name, 'a', 1)", 'groups'),
        ("n > DATE '03/04/2026'", '2026-03-04'),
        ('CAST(n AS JSON)', 'INTEGER'),
        ("name = 'a' OR 'b'", 'IN'),
        ('1 < n < 9', 'AND'),
        ('n > 1 || n < 0', 'OR'),
        ('"on" > 2026-03-01', 'single quotes'),
        ("trim(LEADING 'x' FROM name)", 'supported'),
        ("now() - INTERVAL '3 fortnights'", 'supported'),
        pytest.param('(' * 5000 + 'n' + ')' * 5000, '150 levels', id='deep'),
        pytest.param('(' * 30 + 'n' + ' BETWEEN 1 AND 2)' * 30, 'BETWEEN', id='betweens'),
        pytest.param('struct(' * 40 + 'n' + ')' * 40, 'simpler', id='a parser that goes back'),
        pytest.param(' OR '.join(['n = 1'] * 2000), 'IN', id='long'),
    ],
)
def test_a_bad_expression_is_refused_with_its_place(world, expression, hint):
    assert hint in world.refusal('INVALID_INPUT', rawData=[ROW], where=expression)


def test_text_in_double_quotes_is_a_column(world):
    assert '"Brno"' in world.refusal('FIELD_NOT_FOUND', rawData=[ROW], where='name = "Brno"')


def test_a_condition_must_be_true_or_false(world):
    assert 'IS NOT NULL' in world.refusal('DATA_ERROR', rawData=[ROW], where='name')


def test_text_that_is_no_number_matches_no_ordering_and_is_counted(world):
    run = world.run(rawData=keyed(['call us', '12', 'N/A', 3, 'soon']), where='key > 5')
    assert (ats(run.rows), '2 of the values' in run.summary['warnings'][0]) == ([1], True)


numbers = st.recursive(
    st.sampled_from(['a', 'b', '0', '2', '1.5']),
    lambda inner: (
        st.builds('({} {} {})'.format, inner, st.sampled_from('+-*'), inner)
        | st.builds('coalesce({}, {})'.format, inner, inner)
    ),
    max_leaves=4,
)


def in_both(ours, theirs):
    """Gives a maker of a pair: a condition, and the same in DuckDB, whose null is not false and equals nothing."""
    return lambda *parts: (ours.format(*parts), theirs.format(*parts))


AT_LEAST = '(coalesce({%d} >= {%d}, false) OR {%d} IS NOT DISTINCT FROM {%d})'
TESTS = {
    '{0} = {1}': '{0} IS NOT DISTINCT FROM {1}',
    '{0} <> {1}': '{0} IS DISTINCT FROM {1}',
    '{0} < {1}': 'coalesce({0} < {1}, false)',
    '{0} >= {1}': AT_LEAST % (0, 1, 0, 1),
    '{0} BETWEEN {1} AND {2}': f'{AT_LEAST % (0, 1, 0, 1)} AND {AT_LEAST % (2, 0, 2, 0)}',
    '{0} IN ({1}, {2})': '{0} IS NOT DISTINCT FROM {1} OR {0} IS NOT DISTINCT FROM {2}',
    '{0} NOT IN ({1}, {2})': '{0} IS DISTINCT FROM {1} AND {0} IS DISTINCT FROM {2}',
    '{0} IS NULL': '{0} IS NULL',
}
conditions = st.recursive(
    st.one_of(st.builds(in_both(*pair), numbers, numbers, numbers) for pair in TESTS.items()),
    lambda inner: st.builds(
        lambda form, one, other: tuple(map(form.format, one, other)),
        st.sampled_from(['({}) AND ({})', '({}) OR ({})', 'NOT ({})']),
        inner,
        inner,
    ),
    max_leaves=4,
)


@settings(max_examples=80)
@given(conditions)
def test_conditions_agree_with_duckdb(pair):
    ours, theirs = pair
    pairs = [(a, b) for a in (None, -1, 0, 2) for b in (None, 0, 2, 3)]
    table = ', '.join(f'({at}, {a}, {b})' for at, (a, b) in enumerate(pairs)).replace('None', 'NULL')
    expected = duckdb.sql(f'SELECT n FROM (VALUES {table}) t(n, a, b) WHERE {theirs} ORDER BY n').fetchall()
    rows = [{'at': at, 'a': a, 'b': b if b is None else str(b)} for at, (a, b) in enumerate(pairs)]
    assert ats(World().output(rows, where=ours)) == [at for (at,) in expected]


@pytest.mark.parametrize(
    ('form', 'levels'),
    [
        ('({})', 150),
        ('abs({})', 149),
        ('CASE {} WHEN 1 THEN 1 WHEN 7 THEN 7 END', 100),
        ('CASE WHEN {} BETWEEN 1 AND 9 THEN 7 END', 45),
        ("CASE WHEN {} IN (7, NULL, '') THEN 7 END", 45),
    ],
)
def test_nesting_works_up_to_the_stated_limit(world, form, levels):
    expression = 'n'
    for _ in range(levels):
        expression = form.format(expression)
    assert world.run(rawData=[{'n': 7}], compute={'x': expression}).rows == [{'n': 7, 'x': 7}]


@pytest.mark.parametrize('where', ["phone NOT IN ('', 'N/A')", "CASE phone WHEN '' THEN false ELSE true END"])
def test_a_blank_among_other_values_does_not_allow_for_an_absent_column(world, where):
    assert '"phone"' in world.refusal('FIELD_NOT_FOUND', rawData=keyed('ab'), where=where)


def test_a_negated_test_for_a_blank_says_that_its_column_is_absent(world):
    run = world.run(rawData=keyed('ab'), where="NOT (phone IS NULL OR key = 'a')")
    assert (run.rows, '"phone"' in run.summary['warnings'][0]) == ([], True)
