"""A column settles how its numbers and dates are written, or the run stops. It never gives another answer."""

import csv
import random
from datetime import date, timedelta
from decimal import Decimal

import pytest

from dataset_merge.sources import read_ahead
from tests.helpers import DEPTH, ats, keyed
from tests.stand_in.simulation import World


def marked(amount, thousands, point):
    return f'{amount:,}'.translate({ord(','): thousands, ord('.'): point})


NUMBER_STYLES = {
    'United States': ('.', lambda amount: marked(amount, ',', '.')),
    'dollars': ('.', lambda amount: '-' * (amount < 0) + '$' + marked(abs(amount), ',', '.')),
    'accountants': ('.', lambda amount: f'({marked(-amount, ",", ".")})' if amount < 0 else marked(amount, ',', '.')),
    'Switzerland': ('.', lambda amount: 'CHF ' + marked(amount, "'", '.')),
    'a program': ('.', str),
    'Germany': (',', lambda amount: marked(amount, '.', ',') + ' €'),
    'SAP': (',', lambda amount: marked(abs(amount), '.', ',') + ' EUR' + '-' * (amount < 0)),
    'Brazil': (',', lambda amount: 'R$ ' + marked(amount, '.', ',')),
    'France': (',', lambda amount: marked(amount, '\u202f', ',')),
    'Czechia': (',', lambda amount: marked(amount, '\u00a0', ',') + ' Kč'),
}
DATE_STYLES = {
    'United States': ('month-first', '{0.month}/{0.day}/{0.year}'),
    'a bank': ('month-first', '{0:%m/%d/%Y}'),
    'a short year': ('month-first', '{0:%m/%d/%y}'),
    'Britain': ('day-first', '{0:%d/%m/%Y}'),
    'Britain with a time': ('day-first', '{0:%d/%m/%Y} 00:00'),
    'Germany': ('day-first', '{0:%d.%m.%Y}'),
    'Czechia': ('day-first', '{0.day}. {0.month}. {0.year}'),
    'the Netherlands': ('day-first', '{0:%d-%m-%y}'),
    'Japan': ('day-first', '{0:%Y/%m/%d}'),
    'in words': ('day-first', '{0:%b %d, %Y}'),
}


def pipeline(*operations):
    return {'pipeline': {'operations': list(operations)}}


def checked(**check):
    return pipeline(check | {'column': 'amount', 'on_error': 'set_null'}, {'type': 'drop_nulls', 'column': 'amount'})


WITHOUT_CURRENCIES = {
    'type': 'replace',
    'column': 'amount',
    'pattern': ' ?[A-Zč$€]+ ?',
    'replacement': '',
    'regex': True,
}
STEPS = [
    {'sortBy': ['amount', 'at']},
    {'sortBy': ['-on', 'at']},
    {'sortBy': ['-amount', 'at'], 'topRows': 1, 'topRowsPer': ['shop']},
    {'where': 'amount > 100'},
    {'where': 'amount = 1200 OR amount IN (1.2, 950)'},
    {'where': 'shop = 1 AND amount BETWEEN 2 AND 2000'},
    {'where': """"on" >= '2026-06-06'"""},
    {'compute': {'result': 'amount * 2'}},
    {'compute': {'result': """"on" - '2026-01-01'"""}},
    {'filterColumn': 'amount', 'filterComparison': 'lte', 'filterValue': '999'},
    {'filterColumn': 'on', 'filterComparison': 'lt', 'filterValue': '2026-05-05'},
    {'fields': ['shop'], 'keep': 'highest', 'keepBy': 'amount'},
    {'fields': ['shop'], 'keep': 'lowest', 'keepBy': 'on'},
    {'query': 'SELECT at, shop, number(amount) AS result WHERE CAST(amount AS INTEGER) > 1 ORDER BY "on", at'},
    {'query': 'SELECT shop, sum(amount * 2) || max(date("on")) AS result GROUP BY shop HAVING min(amount) < 100'},
    {'query': '''SELECT at, shop, strftime(date_trunc('week', "on"), '%m %d') || greatest(amount, 5) AS result'''},
    {'fields': ['shop'], 'sortBy': ['amount', 'at']},
    *(
        {'groupBy': ['shop'], 'calculation': name, 'calculationColumn': 'amount', 'resultColumn': 'result'}
        for name in ('sum', 'mean', 'median', 'max')
    ),
    checked(type='validate_range', min=2, max=1500),
    pipeline({'type': 'parse_number', 'column': 'amount', 'on_error': 'fail'}, {'type': 'rename', 'column': 'amount', 'to': 'result'}),
    pipeline(WITHOUT_CURRENCIES, {'type': 'cast', 'column': 'amount', 'to': 'float64', 'on_error': 'fail'}, {'type': 'rename', 'column': 'amount', 'to': 'result'}),
]  # fmt: skip


def clean_rows(rng):
    """Most values can be read in two ways, so that a few rows, or none, settle a column."""
    doubtful = [Decimal(1200), Decimal(2500), Decimal(950), Decimal(-1000), Decimal('1.125'), Decimal(7)]
    telling = [Decimal('12.5'), Decimal('0.125'), Decimal(1234567), Decimal('-1299.99')]
    rarely = rng.choice([0, 0.05, 0.3])
    rows = []
    for at in range(rng.choice([4, 40])):
        day = date(2026, rng.randint(1, 12), rng.randint(1, 12)) + timedelta(12 * (rng.random() < rarely))
        amount = rng.choice(telling if rng.random() < rarely else doubtful)
        rows.append({'at': at, 'shop': rng.randrange(3), 'amount': amount, 'on': day})
    return rows


def is_read_as_the_spec_says(texts, mark):
    """With nothing to show the mark, "1,125" is a thousand and more, though it was written with a decimal comma."""
    shows_the_mark = any(text for text in texts if '12,5' in text or '0,125' in text or ',99' in text)
    has_a_point = any('.' in text for text in texts)
    return mark == '.' or shows_the_mark or has_a_point or not any('1,125' in text for text in texts)


def outcome(world, **given):
    run = world.prepare(given | {'parallelPushes': 1}).start()
    if run.summary['status'] != 'SUCCEEDED':
        assert (run.summary['status'], run.rows) == ('DATA_ERROR', []), run.summary
        return run.summary['message']
    return [(int(row.get('at', row['shop'])), row.get('result')) for row in run.rows]


@pytest.mark.parametrize('seed', range(20 * DEPTH))
def test_every_step_gives_the_clean_answer_or_stops(monkeypatch, tmp_path, seed):
    monkeypatch.setattr(read_ahead, '_FIRST_PAGE_ROWS_MAX', 3)
    rng = random.Random(seed)
    world = World()
    rows = clean_rows(rng)
    mark, spelt = rng.choice(list(NUMBER_STYLES.values()))
    order, layout = rng.choice(list(DATE_STYLES.values()))
    clean = world.source([row | {'amount': float(row['amount']), 'on': str(row['on'])} for row in rows])
    local = [row | {'amount': spelt(row['amount']), 'on': layout.format(row['on'])} for row in rows]
    with (tmp_path / 'rows.csv').open('w', newline='', encoding='utf-8') as file:
        csv.writer(file, delimiter=rng.choice(',;')).writerows([local[0], *(row.values() for row in local)])
    half = len(local) // 2
    sources = [
        {'files': [str(tmp_path / 'rows.csv')]},
        {'datasetIds': [world.source(local)]},
        {'datasetIds': [world.source(local[:half]), world.source(local[half:])]},
    ]
    for step in STEPS:
        expected = outcome(world, datasetIds=[clean], **step)
        assert type(expected) is list
        source = rng.choice(sources)
        assert outcome(world, **source, **step, decimalMark=mark, dateOrder=order) == expected, step
        unaided = outcome(world, **source, **step)
        if type(unaided) is str:
            assert 'decimalMark' in unaided or 'dateOrder' in unaided
        elif is_read_as_the_spec_says([row['amount'] for row in local], mark):
            assert unaided == expected, step


def test_the_last_row_of_many_settles_a_column_though_a_filter_drops_it(world):
    source = world.source(keyed(['1.200'] * 5000 + ['12,5']))
    run = world.run(datasetIds=[source], where='at < 5000', calculation='sum', calculationColumn='key')
    assert run.rows == [{'key_sum': 6_000_000}]
    assert '"decimalMark" to ","' in ' '.join(run.summary['advice'])


@pytest.mark.parametrize(
    ('one', 'other', 'fix'),
    [
        (['12,5', '1.200'], ['0.5', '1.200'], 'decimalMark'),
        (['12,5'], ['1.200'], 'decimalMark'),
        (['12,5'], ['1,200'], 'decimalMark'),
        (['23/04/2026'], ['03/04/2026'], 'dateOrder'),
        (['23/04/2026'], ['04/23/2026'], 'dateOrder'),
    ],
)
def test_one_source_does_not_settle_another(world, one, other, fix):
    sources = [world.source(keyed(one)), world.source(keyed(other))]
    assert fix in world.refusal('DATA_ERROR', datasetIds=sources, sortBy=['key'])


EUROS = ['1.200 €', '950 €', '2.500 €']
SUM = {'calculation': 'sum', 'calculationColumn': 'key'}


@pytest.mark.parametrize(
    ('values', 'step'),
    [
        ([f'{amount} Kaltmiete im Monat' for amount in EUROS], {'sortBy': ['key']}),
        ([*EUROS, 'ab 2.5'], {'sortBy': ['key']}),
        ([*EUROS, ''], SUM | pipeline({'type': 'fill_null', 'column': 'key', 'value': '0.00'})),
        ([*EUROS, ''], SUM | {'compute': {'key': "coalesce(key, '0.00')"}}),
        ([*EUROS, ''], {'where': "coalesce(key, '0.00') > 1000"}),
        (['950 €', '2500 €'], {'where': "key > '1.200'"}),
    ],
)
def test_a_stray_text_or_a_value_of_the_users_own_settles_nothing(world, values, step):
    assert 'decimalMark' in world.refusal('DATA_ERROR', rawData=keyed(values), **step)


def test_the_rows_that_a_choice_passes_over_settle_the_column_too(world):
    choice = {'key': 'CASE WHEN at < 2 THEN key ELSE 0 END'}
    assert world.output(keyed(['1,200', '2,500', '12,5']), compute=choice, **SUM) == [{'key_sum': 3.7}]


@pytest.mark.parametrize('fraction', [0.5, '0.5'])
def test_a_column_with_fractions_bears_out_the_point_in_a_value_to_compare_with(world, fraction):
    assert ats(world.output(keyed([fraction, 2]), where="key > '1.200'")) == [1]


def test_a_stated_order_reads_short_dates_unless_they_contradict_it(world):
    given = {'sortBy': ['key'], 'dateOrder': 'month-first'}
    assert ats(world.output(keyed(['3-23-26', '12-24-25', '4-1-26']), **given)) == [1, 0, 2]
    assert 'day-first' in world.refusal('DATA_ERROR', rawData=keyed(['03/04/26', '23/04/26']), **given)


def test_a_stated_mark_that_the_column_contradicts_stops_the_run(world):
    given = {'rawData': keyed(['12,5', '1.200']), 'sortBy': ['key'], 'decimalMark': '.'}
    assert 'can be read only with ","' in world.refusal('DATA_ERROR', **given)


@pytest.mark.parametrize(
    'in_order',
    [
        ['950', '15K', '1.2M'],
        ['9%', '12.5%', '100%'],
        ['00501', '02134', '10001'],
        ['5.00-', '$(4.00)', '0'],
        ['$950/mo', '$2,400/mo'],
        ['950 views', '15K views', '1.2M views'],
        ['$95,000/yr', '$120K/yr'],
        ['Rs.75', 'Rs.500', 'Rs.1,299'],
        ['Seat 12K', 'Seat 13A'],
        ['950 € par mois CC', '1 200 € par mois CC'],
        ['12,50 € Kaltmiete', '950 € Kaltmiete', '1.200 € Kaltmiete', '2.500 € Kaltmiete zzgl. NK'],
        ['10.000 Maniacs', 'Apple', 'Zed'],
        ['1000-', '7', '499,- Kč', '1.299,- Kč'],
        ['14 Apr 25', '15-Mar-26 10:00', '16Mar2026', '01 Jan 27'],
        ['23.03.2026, 9:30 Uhr', '23.03.2026 14.30', '01.04.2026'],
        ['host2', 'Host12', 'hóst13'],
        ['v1.9.0', 'v1.10.0'],
        ['03/23/2013', '04/01/2013', '01/02/2014'],
        ['Wed, 04 Mar 2026 10:30:00 CET', 'Wed, 04 Mar 2026 10:00:00 GMT'],
    ],
)
def test_values_sort_as_people_expect(world, in_order):
    assert [row['key'] for row in world.output(keyed(in_order[::-1]), sortBy=['key'])] == in_order
    assert [row['key'] for row in world.output(keyed(in_order), sortBy=['-key'])] == in_order[::-1]


@pytest.mark.parametrize(
    'step',
    [
        {'calculation': 'sum', 'calculationColumn': 'key'},
        {'calculation': 'min', 'calculationColumn': 'key'},
        {'sortBy': ['key']},
        {'fields': ['shop'], 'keep': 'lowest', 'keepBy': 'key'},
        {'compute': {'x': 'key - other'}},
        {'where': 'key < other'},
        {'query': 'SELECT sum(round(key * shop))'},
        {'query': 'SELECT key * 2 AS twice WHERE twice > 0 ORDER BY twice'},
        {'compute': {'a': 'key * shop', 'b': 'a + 1'}, 'calculation': 'sum', 'calculationColumn': 'b'},
        {'compute': {'key': 'round(key * 1.2, 2)'}, 'sortBy': ['key']},
        {'compute': {'x': 'key * 2'}, 'fields': ['shop'], 'keep': 'lowest', 'keepBy': 'x'},
        {'query': 'SELECT greatest(key, other)'},
    ],
)
def test_two_currencies_stop_the_run(world, step):
    rows = [{'shop': 1, 'key': price, 'other': '$5'} for price in ('$10', '€8')]
    assert 'currencies' in world.refusal('DATA_ERROR', rawData=rows, **step)


def test_currencies_may_differ_where_they_never_meet(world):
    rows = [{'shop': shop, 'key': price} for shop, price in [(1, '$10'), (2, '8 €'), (1, '$2'), (2, 'EUR 1'), (2, 3)]]
    sums = world.output(rows, groupBy=['shop'], calculation='sum', calculationColumn='key')
    assert [row['key_sum'] for row in sums] == [12, 12]
    assert world.output(rows, query='SELECT sum(key * 2) AS x GROUP BY shop') == [{'x': 24}, {'x': 24}]
    assert world.output(rows, query='SELECT sum(number(key) * shop) AS x') == [{'x': 36}]
    assert world.output(rows, compute={'x': 'key * 2', 'y': 'number(x)'}, query='SELECT sum(y) AS x') == [{'x': 48}]
    assert [row['key'] for row in world.output(rows, fields=['shop'], keep='lowest', keepBy='key')] == ['$2', 'EUR 1']
    assert [row['key'] for row in world.output(rows, sortBy=['shop', 'key'])] == ['$2', '$10', 'EUR 1', 3, '8 €']


@pytest.mark.parametrize(
    ('values', 'where', 'kept'),
    [
        (['closed', 'open', '', None], "key <> 'closed'", [1, 2, 3]),
        ([404, 200, None, 'N/A'], 'key <> 404', [1, 2, 3]),
        (['1.10', '1.1'], "key = '1.10'", [0]),
        (['1.10', '1.1'], 'key = 1.1', [0, 1]),
        (['yes', 'no', 'TRUE', 1, ''], 'key = TRUE', [0, 2, 3]),
        (['yes', 'no', 'TRUE', 1, ''], 'key', [0, 2, 3]),
    ],
)
def test_what_a_condition_keeps(world, values, where, kept):
    assert ats(world.output(keyed(values), where=where)) == kept


@pytest.mark.parametrize(
    ('values', 'step'),
    [
        (['soon', 'later'], {'where': 'key > 5'}),
        ([5, 6], {'where': "key > '2026-01-01'"}),
        ([['a'], ['b']], {'where': "key = 'a'"}),
        ([['a'], ['b']], {'where': "key LIKE 'a%'"}),
        ([['a'], ['b']], {'filterColumn': 'key', 'filterComparison': 'eq', 'filterValue': 'a'}),
        (['soon', 'later'], {'compute': {'x': 'key * 2'}}),
    ],
)
def test_a_comparison_that_no_value_can_meet_stops_the_run_before_it_writes(world, values, step):
    assert 'key' in world.refusal('DATA_ERROR', datasetIds=[world.source(keyed(values))], **step)


def test_changes_compares_doubtful_values_by_their_spelling(world):
    given = {'job': 'changes', 'fields': ['id'], 'memoryName': 'seen'}
    days = ['1.200', '1.200', '1.2', '03/04/2026', '03/04/2026', '04/03/2026']
    assert [len(world.output([{'id': 1, 'x': value}], **given)) for value in days] == [1, 0, 1, 1, 0, 1]


def test_a_parse_that_empties_values_and_a_join_without_partners_say_so(world):
    parse = pipeline({'type': 'parse_number', 'column': 'key', 'on_error': 'set_null'})
    assert '2 values' in ' '.join(world.run(rawData=keyed(['a', 'b', None]), **parse).summary['warnings'])
    other = world.source([{'key': 'ANN', 'town': 'Brno'}])
    run = world.run(rawData=keyed(['ann']), joinKeys=['key'], additionalDatasetIds=[other])
    assert 'partner' in ' '.join(run.summary['warnings'])
    assert 'normalize' in ' '.join(run.summary['advice'])


def test_groups_are_normalised(world):
    rows = world.output(keyed(['Brno', 'brno ', 'Oslo']), groupBy=['key'], normalize=['trim', 'case'])
    assert rows == [{'key': 'Brno', 'count': 2}, {'key': 'Oslo', 'count': 1}]
