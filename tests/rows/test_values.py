"""A value means one thing, in every step and every format."""

import csv
import json
import random

import pytest
from hypothesis import given as for_any
from hypothesis import settings
from hypothesis import strategies as st
from openpyxl import Workbook

from dataset_merge.matching import merging
from dataset_merge.memory import identities
from dataset_merge.rows import values
from dataset_merge.rows.meanings import Notation, Sought, likely_meaning_of, read_text, read_value, style_of
from dataset_merge.rows.spelling import spell_all
from tests.helpers import ROOT, ats, keyed
from tests.stand_in.simulation import World

NO_KEY = [
    None,
    '',
    ' ' * 40,
    '\u00a0',
    [],
    [None, ''],
    {'lat': None, 'lng': ' '},
    'N/A',
    ' n/a ',
    'N.A.',
    '-',
    '\u2014',
    '?',
]
NO_KEY += [
    'null',
    'NULL',
    'None',
    'Unknown',
    'NaN',
    '#N/A',
    '#REF!',
    '(not set)',
    '[object Object]',
    '=""',
    '000-000-0000',
]
NO_KEY += ['7.30123E+18', '7,30123E+18', 7.30123e18]
KEYS = [
    'NA',
    'Nan',
    'Nil',
    'na',
    '$$',
    '000',
    '0',
    0,
    False,
    'Nonesuch',
    'unknown pleasures',
    1e21,
    1234567890123456.0,
    '1E5',
    ['a', None],
]


def steps(*operations):
    return {'pipeline': {'operations': list(operations)}}


def table(folder, text, name='rows.csv'):
    (folder / name).write_text(text, encoding='utf-8')
    return str(folder / name)


@pytest.mark.parametrize('among', [[], ['https://a.example'], ['12'], [3]])
def test_the_quick_search_finds_just_what_is_no_key(among):
    for value in [*NO_KEY, *KEYS]:
        batch = [*among, value]
        assert values.without_a_key(batch, spell_all(batch)) == [len(among)] * any(value is it for it in NO_KEY), value


@pytest.mark.parametrize(
    'how',
    [
        {'fields': ['key']},
        {'fields': ['key'], 'normalize': ['punctuation']},
        {'matchRules': [{'conditions': [{'field': 'key'}]}]},
    ],
)
def test_what_is_no_key_deletes_no_row(world, how):
    assert len(world.output(keyed(NO_KEY * 2), **how)) == 2 * len(NO_KEY)
    assert len(world.output(keyed(['NA', 'Nan', 'NA', 'Nan']), **how)) == 2


def test_what_is_no_key_joins_nothing_and_breaks_no_cardinality(world):
    other = world.source([{'key': key, 'owner': 'somebody'} for key in NO_KEY * 2])
    rows = world.output(keyed(NO_KEY), joinKeys=['key'], joinCardinality='one-to-one', additionalDatasetIds=[other])
    assert {row['owner'] for row in rows} == {None}


def test_a_blank_part_of_a_key_is_the_same_in_json_and_in_a_table(world, tmp_path):
    given = {'rawData': [{'name': 'Ann', 'phone': None}], 'filterFiles': [table(tmp_path, 'name,phone\nAnn,\n')]}
    assert world.run(**given, fields=['name', 'phone']).rows == []


@pytest.mark.parametrize(
    ('text', 'meaning'),
    [
        *[
            ('42', 42),
            (' -1.5 ', -1.5),
            ('$1,299.00', 1299),
            ('1.299,00 €', 1299),
            ('1 234 567', 1234567),
            ('12,5', 12.5),
        ],
        *[
            ('(5.00)', -5),
            ('1e-05', 1e-5),
            ('0.125', 0.125),
            ('1,200', 1200),
            ('1.200', 1.2),
            ('USD 7', 7),
            ('TRUE', True),
        ],
        *[
            (text, text)
            for text in ('007', '+420 777 123 456', '+14155551234', '1.2.3', '12 apples', '1\n2', '1e999', '١٢')
        ],
    ],
)
def test_the_number_that_a_text_spells(text, meaning):
    assert likely_meaning_of(text) == meaning


@settings(max_examples=1500)
@for_any(
    st.text('0129.,-( )$€e', max_size=9)
    | st.from_regex(r'-?\$?[1-9]{1,3}([., ][019]{3}){0,2}([.,][019]{1,3})?( kr\.)?', fullmatch=True),
    st.sampled_from('.,'),
)
def test_reading_a_number_by_its_shape_gives_what_reading_it_does(text, mark):
    style = style_of(Notation(mark), Notation(mark), Sought.VALUES)
    clues = set()
    meaning = read_value(text, style, clues.add)
    in_full = read_text(text, style)
    assert repr(meaning) == repr(in_full.meaning)
    assert clues <= {in_full.clue}


@pytest.mark.parametrize(
    'step',
    [
        {'sortBy': ['key']},
        {'where': 'key > 1'},
        {'compute': {'x': 'key * 2'}},
        {'filterColumn': 'key', 'filterComparison': 'lt', 'filterValue': '1'},
        {'calculation': 'max', 'calculationColumn': 'key'},
        {'fields': ['at'], 'keep': 'highest', 'keepBy': 'key'},
    ],
)
@pytest.mark.parametrize(
    ('column', 'fix'),
    [
        (['1.200', '950'], 'decimalMark'),
        (['1.200', '12,5', '0.125'], 'decimalMark'),
        (['03/04/2026'], 'dateOrder'),
        (['03/04/2026', '23/04/2026', '04/23/2026'], 'dateOrder'),
        (['04.03.26'], 'dateOrder'),
        (['23/04/26', '04/03/26'], 'dateOrder'),
        (['4 March 2026 10:00 IST'], 'offset'),
        ([5, '2026-03-04'], 'one kind'),
    ],
)
def test_what_is_ambiguous_stops_every_step_that_orders_or_calculates(world, step, column, fix):
    message = world.refusal('DATA_ERROR', rawData=keyed(column), **step)
    assert fix in message
    assert '"key"' in message


@pytest.mark.parametrize('spoilt', ['7.30123E+18', '1E+18'])
def test_a_spoilt_id_makes_a_key_of_several_fields_match_nothing(world, tmp_path, spoilt):
    source = table(tmp_path, f'id,site,at\n{spoilt},x,0\n{spoilt},x,1\n')
    assert ats(world.run(files=[source], fields=['id', 'site']).rows) == ['0', '1']


def test_the_whole_row_is_the_same_in_json_and_in_a_table(world, tmp_path):
    rows = [{'id': 1, 'ok': True, 'tags': ['a'], 'note': None}, {'id': 2, 'ok': True, 'tags': []}]
    listed = table(tmp_path, 'id,ok,tags/0,tags/1,town\n1,true,a,,\n')
    assert world.run(rawData=rows, fields=['*'], filterFiles=[listed]).rows == rows[1:]


@pytest.mark.parametrize(
    ('earlier', 'later'),
    [
        ('2026-03-04 10:00:00', '2026-03-05 9:05:00'),
        ('2026-03-04 10:00:00 +0200', '2026-03-04 09:00:00 UTC'),
        ('2026/03/04 11:00 AM', '2026/03/04 1:00 PM'),
        ('Sep 4, 2025 3:00 PM EDT', 'Dec 4, 2026 3:00 PM EST'),
        ('25-Jan-26', '04-Mar-26'),
    ],
)
def test_dates_as_spreadsheets_and_sites_write_them(earlier, later):
    assert likely_meaning_of(earlier) < likely_meaning_of(later)


def filtering(comparison, value):
    return {'filterColumn': 'key', 'filterComparison': comparison, 'filterValue': value}


def test_the_value_of_a_filter_is_read_beside_its_column(world):
    assert 'decimalMark' in world.refusal('DATA_ERROR', rawData=keyed(['950,00 €']), **filtering('gt', '1.000'))
    assert 'Give' in world.refusal('DATA_ERROR', rawData=keyed([5, 6]), **filtering('gt', '7 days'))
    for value in ('N/A', 'Free', '01067'):
        assert ats(world.output(keyed(['10', '$20']), **filtering('ne', value))) == [0, 1]


def test_the_decimal_mark_reaches_every_step(world):
    rows, comma = keyed(['1.200', '12,5', '1200']), {'decimalMark': ','}
    assert world.output(rows, calculation='sum', calculationColumn='key', **comma) == [{'key_sum': 2412.5}]
    assert ats(world.output(rows, fields=['key'], normalize=['number'], **comma)) == [0, 1]
    assert [
        row['key']
        for row in world.output(rows, **steps({'type': 'parse_number', 'column': 'key', 'on_error': 'fail'}), **comma)
    ] == [1200, 12.5, 1200]


@pytest.mark.parametrize('sign', ['', '-'])
def test_text_follows_numbers_and_blanks_come_last_either_way(world, sign):
    order = ats(world.output(keyed([None, 'N/A', 'soon', '$10', 9, '']), sortBy=[f'{sign}key']))
    assert order == [*([3, 4] if sign else [4, 3]), 2, 0, 1, 5]


@pytest.mark.parametrize(
    ('normalize', 'same', 'different'),
    [
        ('spaces', ['Café 1', ' Cafe\u0301 \u00a01\u200b', 'Ｃａｆé １'], ['Café1', 'Café ¹']),
        (
            'number',
            [1299, '1299.00', '1,299'],
            ['01299', '$1,299', '€1,299', '12345678901234567.1', '12345678901234567.2'],
        ),
        (
            'phone',
            ['(212) 555-0142', '212.555.0142', 2125550142],
            ['212 555 0142 x5', '12-34', '1234', '1299.000', '129.9000'],
        ),
        (
            'url',
            ['/p/1?utm_source=x', '/p/./1/', '/q/../p/1#top'],
            ['../p/1', '/p/2', 'a.example/p/1', '1.5', '1.0.0.5'],
        ),
        (
            'url',
            ['https://faß.example/a', 'xn--fa-hia.example\\b/../a'],
            ['fass.example/a', 'a@faß.example', 'A@faß.example'],
        ),
    ],
)
def test_normalisers(world, normalize, same, different):
    assert ats(world.output(keyed(same + different), fields=['key'], normalize=[normalize])) == [
        0,
        *range(len(same), len(same + different)),
    ]


@pytest.mark.parametrize('more', [{}, {'keep': 'last'}, {'memoryName': 'seen'}, {'showItems': True}])
def test_phones_of_both_kinds_need_a_region_before_any_write(world, more):
    rows = keyed([f'212 555 {at:04}' for at in range(3000)] + ['+1 212 555 0142'])
    given = {'datasetIds': [world.source(rows)], 'fields': ['key'], 'normalize': ['phone']} | more
    assert 'phoneRegion' in world.refusal('INVALID_INPUT', **given)
    assert world.run(**given, phoneRegion='US').summary['rows']['duplicates'] == 1


@pytest.mark.parametrize(
    ('first', 'later', 'result'),
    [
        (['50.1', '14.4'], ['50.2', '14.4'], ['50.1', '14.4']),
        ([[1, 2]], [[3, 4]], [[1, 2]]),
        (['+14155551234'], ['94107'], ['+14155551234', '94107']),
        (['a', 7], ['7', 'b', '', 'b'], ['a', 7, 'b']),
        ({'value': 10, 'currency': None}, {'value': 250, 'currency': 'CZK'}, {'value': 10, 'currency': None}),
        ({'value': 10, 'currency': None}, {'value': '10.0', 'currency': 'CZK'}, {'value': 10, 'currency': 'CZK'}),
        ({'in': {'id': 1}, 'name': ''}, {'in': {'id': 2}, 'name': 'Bo'}, {'in': {'id': 1}, 'name': ''}),
        ({'lat': '', 'lng': ''}, {'lat': 1, 'lng': 2}, {'lat': 1, 'lng': 2}),
    ],
)
def test_merged_invents_no_value(world, first, later, result):
    assert world.output([{'id': 1, 'x': first}, {'id': 1, 'x': later}], fields=['id'], keep='merged') == [
        {'id': 1, 'x': result}
    ]


def test_merged_looks_at_each_element_once(world, monkeypatch):
    spelt, spelling = [], merging._spelling
    monkeypatch.setattr(merging, '_spelling', lambda value: spelt.append(value) or spelling(value))
    [row] = world.output([{'id': 1, 'of': {'tags': [f't{at}']}} for at in range(2000)], fields=['id'], keep='merged')
    assert len(row['of']['tags']) == len(spelt) == 2000


@pytest.mark.parametrize(
    ('old', 'new', 'is_a_change'),
    [
        *[(1299, '$1,299.00', False), ('$5', '€5', True), (True, 'TRUE', False), (None, [], False), (5, 'N/A', True)],
        *[('2026-03-01T12:00:00+02:00', '2026-03-01T10:00:00.000Z', False), ('007', 7, True), ('Ann', 'ann', True)],
        *[('+14155551234', '+14155559999', True), ('Nice place ', 'Nice place', False)],
        *[({'a': [100, 5]}, {'a': ['104', '5', ''], 'b': ''}, False), ({'a': [100]}, {'a': [105]}, True)],
    ],
)
def test_what_counts_as_a_change(world, old, new, is_a_change):
    given = {'job': 'changes', 'fields': ['id'], 'memoryName': 'seen', 'minChangePercent': 5}
    assert [len(world.output([{'id': 1, 'x': value}], **given)) for value in (old, new)] == [1, is_a_change]


def test_a_join_across_names_spellings_and_formats(world, tmp_path):
    given = {'joinKeys': ['site'], 'joinOtherKeys': ['domain'], 'joinCardinality': 'many-to-one', 'joinKind': 'full'}
    owners = table(tmp_path, 'Domain,owner\nalder.example,Ann\nbirch.example,Bo\n')
    assert world.output(
        [{'site': 'https://www.alder.example/about'}], joinFile=owners, normalize=['domain'], **given
    ) == [
        {'site': 'https://www.alder.example/about', 'domain': 'alder.example', 'owner': 'Ann'},
        {'site': 'birch.example', 'domain': 'birch.example', 'owner': 'Bo'},
    ]


@pytest.mark.parametrize('name', ['State/Region', 'state/region', 'State.Region', 'STATE.region'])
def test_a_column_answers_to_its_header_in_any_letter_case(world, tmp_path, name):
    source = {'files': [table(tmp_path, 'at,State/Region\n0,Utah\n1,Ohio\n2,Utah\n')], 'parallelPushes': 1}
    for given, kept in [
        ({'sortBy': [name]}, '102'),
        ({'where': f'"{name}" = \'Ohio\''}, '1'),
        ({'topRows': 1, 'topRowsPer': [name]}, '01'),
        (steps({'type': 'deduplicate', 'column': name}), '01'),
    ]:
        assert ats(world.run(**source, **given).rows) == list(kept)
    assert world.run(**source, fieldsToLoad=[name]).rows[0] != {}


def test_a_computed_column_does_not_take_over_a_header_in_another_case(world, tmp_path):
    run = world.run(files=[table(tmp_path, 'Score,n\n5,1\n')], compute={'score': 'n + 1'}, sortBy=['score'])
    assert run.rows == [{'Score': '5', 'n': '1', 'score': 2}]


def test_fill_null_builds_the_path_unless_the_names_are_flat(world):
    rows = [{'seller': None}, {}, {'seller': {'name': ' '}}, {'seller.id': 1}]
    filled = world.output(rows, **steps({'type': 'fill_null', 'column': 'seller.name', 'value': '?'}))
    assert filled == [{'seller': {'name': '?'}}] * 3 + [{'seller.id': 1, 'seller.name': '?'}]


OLDER = json.loads((ROOT / 'tests/stored/spellings/memory-1.json').read_text())


@pytest.mark.parametrize('case', OLDER, ids=lambda case: json.dumps(case['input']))
def test_a_memory_of_format_1_knows_its_rows_through_many_runs(world, monkeypatch, case):
    """Its keys are spelt otherwise today. It is compacted on the way."""
    monkeypatch.setattr(identities, 'PART_SEGMENTS_MAX', 2)
    world.add_store('seen').records = {key: bytes.fromhex(body) for key, body in case['memory'].items()}
    rows = case['rows']
    for day in range(3):
        rows = [*rows, {'key': f'https://new{day}.example', 'other': day}]
        assert [row['key'] for row in world.output(rows, memoryName='seen', **case['input'])] == [rows[-1]['key']]


def scrape(rng):
    def sometimes_blank(value):
        return rng.choice([value] * 5 + [None, 'N/A'])

    return [
        {
            'at': at,
            'id': sometimes_blank(rng.randrange(1, 25)),
            'price': sometimes_blank(rng.choice([rng.randrange(2000), rng.randrange(1, 9999) / 4 + 0.05])),
            'on': sometimes_blank(f'2026-0{rng.randint(1, 9)}-{rng.randint(10, 28)}T0{rng.randint(1, 9)}:30:00'),
            'sold': rng.choice([True, False, None]),
            'seller': {
                'name': sometimes_blank(rng.choice(['Ann', 'ann', 'Émile', 'Bo', 'NA'])),
                'stars': rng.choice([3, 4.5, None]),
            },
            'tags': rng.sample(['x', 'y', 'z'], rng.randint(0, 2)),
        }
        for at in range(50)
    ]


def saved_in_each_format(rows, folder, rng):
    """Tables are written as Apify exports them, by other code than the product's."""
    header = ['at', 'id', 'price', 'on', 'sold', 'seller/name', 'seller/stars', 'tags/0', 'tags/1']
    cells = [[*list(row.values())[:5], *row['seller'].values(), *[*row['tags'], None, None][:2]] for row in rows]
    (folder / 'rows.json').write_text(json.dumps(rows, indent=1))
    money = rng.choice(['{}', '${:,.2f}'])
    with (folder / 'rows.csv').open('w', newline='', encoding='utf-8') as file:
        as_text = [
            [*row[:2], money.format(row[2]) if row[2] not in (None, 'N/A') else row[2], *row[3:]] for row in cells
        ]
        csv.writer(file).writerows(
            [header, *([str(it).lower() if type(it) is bool else it for it in row] for row in as_text)]
        )
    book = Workbook()
    for row in [header, *cells]:
        book.active.append(row)
    book.save(folder / 'rows.xlsx')
    return [str(folder / f'rows.{suffix}') for suffix in ('json', 'csv', 'xlsx')]


CHOICES = [
    [
        *(
            {'where': it}
            for it in (
                'price > 500',
                '"on" < \'2026-05-01\' OR sold',
                'seller.stars IN (3, 4.5)',
                'id IS NULL OR NOT sold',
            )
        ),
        *(
            {'where': it}
            for it in ('price * 2 BETWEEN 100 AND 2000', "seller.name > 'b'", 'length(tags) = 2', 'id <> 3')
        ),
        {'filterColumn': 'price', 'filterComparison': 'lte', 'filterValue': '1,000.00'},
        {'filterColumn': 'tags', 'filterComparison': 'contains', 'filterValue': 'x'},
    ],
    [
        steps({'type': 'drop_nulls', 'columns': ['sold', 'tags']}),
        steps(
            {'type': 'null_if', 'column': 'seller.stars', 'values': [3]},
            {'type': 'drop_nulls', 'column': 'seller.stars'},
        ),
        steps(
            {'type': 'validate_range', 'column': 'price', 'max': 900, 'on_error': 'set_null'},
            {'type': 'drop_nulls', 'column': 'price'},
        ),
        steps(
            {'type': 'validate_enum', 'column': 'sold', 'values': [True], 'on_error': 'set_null'},
            {'type': 'drop_nulls', 'column': 'sold'},
        ),
        steps({'type': 'explode', 'column': 'tags'}, {'type': 'limit', 'count': 9, 'per': 'tags'}),
    ],
    [
        *({'fields': fields} for fields in (['id'], ['id', 'sold'], ['seller.name', 'seller.stars'], ['tags'])),
        *({'fields': ['id'], 'keep': 'highest', 'keepBy': name} for name in ('price', 'on')),
        {'fields': ['id'], 'keep': 'most-complete'},
        {
            'matchRules': [
                {'conditions': [{'field': 'id'}]},
                {'conditions': [{'field': 'price', 'normalize': ['number']}, {'field': 'on'}]},
            ]
        },
    ],
    [
        *({'sortBy': order} for order in (['-price'], ['on'], ['seller.name', '-id'], ['sold', 'seller.stars'])),
        {'sortBy': ['-price'], 'topRows': 2, 'topRowsPer': ['seller.stars']},
        *(
            {'groupBy': ['sold'], 'calculation': it, 'calculationColumn': 'price', 'resultColumn': 'at'}
            for it in ('sum', 'median', 'max')
        ),
    ],
]


@pytest.mark.parametrize('seed', range(25))
def test_a_scrape_gives_the_same_rows_in_every_format(tmp_path, seed):
    rng, world = random.Random(seed), World()
    rows = scrape(rng)
    sources = [
        {'datasetIds': [world.source(rows)]},
        *({'files': [it]} for it in saved_in_each_format(rows, tmp_path, rng)),
    ]
    for _ in range(4):
        given = {
            name: value for options in CHOICES if rng.random() < 0.7 for name, value in rng.choice(options).items()
        }
        first, *others = (
            [float(row['at'] or 0) for row in world.run(**it, **given, parallelPushes=1).rows] for it in sources
        )
        assert others == [first] * 3, given
