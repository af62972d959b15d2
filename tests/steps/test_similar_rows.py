"""Rows that are alike or near: what is matched, what stays apart, and what the run says of it."""

import itertools
import json
import random
from collections import Counter

import pytest

from dataset_merge.matching.similar.judge import Judge
from tests.helpers import ats, keyed

BOTH_WAYS = pytest.mark.parametrize('similarity', ['auto', 0.6])


def similar(fields, similarity='auto', *more):
    return [{'conditions': [{'fields': fields.split(), 'similarity': similarity}, *more]}]


def table(fields, *rows):
    return [{'at': at, **dict(zip(fields.split(), row, strict=True))} for at, row in enumerate(rows)]


def prose(rng, words):
    return ' '.join(''.join(rng.choices('etaoinshrdlucmp', k=rng.randint(4, 8))) for _ in range(words))


def mistyped(rng, text):
    at = rng.choice([at for at, letter in enumerate(text) if letter.isalpha()])
    return text[:at] + rng.choice(['', 'x', f'x{text[at]}']) + text[at + 1 :]


@BOTH_WAYS
@pytest.mark.parametrize(
    'names',
    [
        ['Orbit Phone 15 128GB Black', 'Orbit Phone 15 256 GB Black', 'Black Orbit Phone 15 (1TB)', 'Orbit Phone 15 1GB Black'],
        ['Item number 1000', 'Item number 10000'],
        ['Alder Oak Serving Tray Red', 'Alder Oak Serving Tray Rosewood'],
        ['Volt power bank 1000 mAh', 'Volt power bank 10,000 mAh'],
        ['Spring water bottle 1.5 l', 'Spring water bottle 15 l', 'Spring water bottle 0.5 l'],
        ['Trail Running Shoe Size 9', 'Trail Running Shoe Size 9.5', 'Trail Running Shoe Size 10'],
        [f'Organic Cotton Shirt {size} {colour}' for size in ('S', 'M', 'L', 'XL', 'XXL') for colour in ('Red', 'Sage')],
        ['Organic Cotton Shirt Large', 'Organic Cotton Shirt X-Large'],
        ['Soy Wax Scented Candle Lavender', 'Soy Wax Scented Candle Vanilla', 'Soy Wax Scented Candle Sea Salt'],
        ['Tonar WH1000XM5 Wireless Headphones Midnight', 'Tonar WH1000XM5 Wireless Headphones Starlight'],
        ['Tonar WH1000XM5 Wireless Headphones', 'Tonar WF1000XM5 Wireless Headphones', 'Tonar WH-1000XM4 Wireless Headphones'],
        ['Orbit Phone 15', 'Orbit Phone 15 Pro', 'Orbit Phone 15 Pro Max', 'Orbit Phone 15 Case'],
        ['Volta Motors Model 3', 'Volta Motors Model Y', 'Volta Motors Model S'],
        ['The Long Harbour', 'The Long Harbour 2', 'The Long Harbour III'],
        ['Notes on Joins, Part I', 'Notes on Joins, Part II'],
        ["Northpeak Men's Rain Jacket", "Northpeak Women's Rain Jacket"],
        ['Learning C++ the slow way', 'Learning C# the slow way'],
        ['Senior Python Developer', 'Senior Java Developer'],
        ['東京電機 スマートフォン 128GB 黒', '東京電機 スマートフォン 128GB 白'],
        ['Harbour Runner', 'Harbour Runner 2049', 'Harbour Runner Returns', 'Harbour Runner V', 'Harbour Runner Part 2'],
        ['Long Harbour Season 1 Episode 2', 'Long Harbour Season 2 Episode 1'],
        ['Orbit Galaxy S24', 'Orbit Galaxy S24+', 'Orbit Galaxy S24 (Used)'],
        ['Orbit Phone 6', 'Orbit Phone 6s'],
        ['Tonar P2422H Monitor', 'Tonar P2422HE Monitor'],
        ['Volt AA Batteries 12 pack', 'Volt AAA Batteries 12 pack'],
        ['USB-C to USB-A Cable 2m', 'USB-C to USB-C Cable 2m'],
        ['Cotton Shirt Blue', 'Cotton Shirt Navy Blue', 'Cotton Shirt Blue/White'],
        ['Olive Soap Bar 100g', 'Olive Soap Bar 100g (Pack of 3)'],
        ['Salted Butter Organic 250g', 'Unsalted Butter Organic 250g'],
        [f'Copper Pipe Elbow {size} inch' for size in ('1/2', '12', '1-1/2', '2-1/2', '¼', '¾')],
        ['Kids Rain Jacket Age 1-2', 'Kids Rain Jacket Age 12'],
        ['Steel Rod Polished .5 in', 'Steel Rod Polished 5 in'],
        ['Daily Contact Lenses -1.50', 'Daily Contact Lenses +1.50'],
        ['Oak Wall Shelf 30 cm', 'Oak Wall Shelf 30 in', 'Oak Wall Shelf 30 ft'],
        ['Orbit Phone Case Gold', 'Orbit Phone Case Rose Gold'],
        ['Alder Store Gift Card $25', 'Alder Store Gift Card £25', 'Alder Store Gift Card 25 €'],
        ['Tonar Router Firmware v1.1', 'Tonar Router Firmware v1.10'],
        ['Learning Python 3.1 the slow way', 'Learning Python 3.10 the slow way'],
        ['Python 3.1 in a Nutshell', 'Python 3.10 in a Nutshell'],
        ['Carte cadeau Alder 25\xa0€', 'Carte cadeau Alder 25\xa0£'],
        ['Alder raises $5M in seed funding', 'Alder raises $5 in seed funding'],
        ['Alder Wallet Gift Card $25', 'Alder Wallet Gift Card'],
        ['🙂', '🙁', '?!'],
    ],
    ids=lambda names: ascii(names[1]),
)  # fmt: skip
def test_names_of_different_things_stay_apart(world, names, similarity):
    level = 'likely' if similarity == 'auto' else None
    assert len(world.output(keyed(names), matchRules=similar('key', similarity), matchLevel=level)) == len(names)


@BOTH_WAYS
@pytest.mark.parametrize(
    'names',
    [
        ['Orbit Phone 15 128GB Black', 'ORBIT phone 15, 128 GB (black)', 'Black Orbit Phone 15 128GB'],
        ['Volt power bank 10000 mAh', 'Volt Power Bank 10,000mAh'],
        ['Volt power bank 5000 mAh', 'Volt power bank 5 000 mAh'],
        ['Tonar Stylus 010-00621-10', 'Tonar Stylus 0100062110'],
        ['Copper Pipe Elbow 1 1/2 inch', 'Copper Pipe Elbow 1½ inch'],
        ['Steel Rod Polished .5 in', 'Steel Rod Polished 0.5 in'],
        ['Spring water bottle 1.5 l', 'Spring water bottle 1.50 l'],
        ['Daily Contact Lenses +1.5', 'Daily Contact Lenses +1.50'],
        ['Alder Eau de Parfum 3.4 fl oz', 'Alder Eau de Parfum 3.40 fl oz'],
        ['Daily Contact Lenses -1.5', 'Daily Contact Lenses -1.50'],
        ['Harbour Dental Clinic', 'Harbuor Dental Clinic', 'The Harbour Dental Clinic Ltd'],
        ['Tonar PS-LX250H Turntable', 'Tonar Turntable PSLX250H'],
        ['The Long Harbour (1972)', 'The Long Harbour'],
        ['Cotton Shirt Heather Grey', 'Cotton Shirt Heather Gray'],
        ['Alder Oak Tray 12in Natural', 'Alder Oak Tray 12inch Natural'],
        ['Hearth Cotton Shirt XXL', 'Hearth Cotton Shirt 2XL'],
        ['Café Mañana & Bar', 'Cafe Manana &amp; Bar'],
        ['Кофейня Северное сияние', 'кофейня «Северное сияние»'],
        ['東京駅前歯科クリニック', '東京駅前 歯科クリニック'],
    ],
    ids=lambda names: ascii(names[1]),
)
def test_spellings_of_one_name_match(world, names, similarity):
    assert ats(world.output(keyed(names), matchRules=similar('key', similarity))) == [0]


@BOTH_WAYS
def test_a_row_that_names_no_size_does_not_join_two_sizes(world, similarity):
    names = ['Orbit Phone Unlocked 128GB', 'Orbit Phone Unlocked', 'Orbit Phone Unlocked 256GB']
    assert {0, 2} <= set(ats(world.output(keyed(names), matchRules=similar('key', similarity))))


@BOTH_WAYS
def test_branches_stay_apart_though_they_share_a_phone_and_a_website(world, similarity):
    addresses = [
        *('12 Main St, Springfield', '120 Main St, Springfield', '12A Oak Road, Springfield', '12B Oak Road, Springfield'),
        *('12 Elm St, Springfield', '12 Main St, Shelbyville', '7 N Park Ave, Springfield', '7 S Park Ave, Springfield'),
        '12 Main Street, Springfield',
    ]  # fmt: skip
    fields = 'name address phone website'
    rows = table(fields, *(('Burger Barn', it, '2125550123', 'barn.example') for it in addresses))
    assert ats(world.output(rows, matchRules=similar(fields, similarity))) == list(range(8))


@BOTH_WAYS
@pytest.mark.parametrize(
    ('column', 'values'),
    [('colour', ['Sand', 'Moss']), ('size', [9, 10]), ('year', [1984, 2021]), ('city', ['Hull', 'York']), ('asin', ['B01', 'B02']),
     ('brand', ['Hydra', 'Alder']), ('mpn', ['K1', 'Z7']), ('mpn', ['R5', 'R50']), ('sku', ['KET-RED', 'KET-BLU']), ('lat', [50.08, 50.09]),
     ('title', [f'Unlocked phone with a case, a charger and {size} GB' for size in (128, 256)])],
)  # fmt: skip
def test_a_difference_in_a_column_of_its_own_counts(world, column, values, similarity):
    rows = table(f'name {column}', *(('The Long Harbour Collection', value) for value in values))
    assert len(world.output(rows, matchRules=similar(f'name {column}', similarity))) == 2


def test_one_differing_field_is_evidence_and_no_veto(world):
    fields = 'first_name surname address born'
    rows = table(fields, *(('Maria', 'Okafor', f'{house} Quay Street', '1984-03-07') for house in (12, 21)))
    run = world.run(rawData=rows, matchRules=similar(fields))
    assert (len(run.rows), run.summary['rows']['unsure']) == (2, 1)
    assert '"questions"' in run.summary['advice'][0]
    assert len(world.output(rows, matchRules=similar(fields), matchLevel='likely')) == 1


@pytest.mark.parametrize('added', ['Hülle', 'Screen Protector', '手机壳', 'for kids'])
def test_an_added_word_is_never_sure_by_itself(world, added):
    rng = random.Random(1)
    rows = keyed(['Orbit S24 Ultra 5G', f'Orbit S24 Ultra 5G {added}', *(prose(rng, 4) for _ in range(600))])
    for some in (rows[:2], rows):
        assert world.output(some, matchRules=similar('key')) == some


def test_branches_with_one_phone_of_bare_digits_stay_among_many_rows(world):
    rng = random.Random(1)
    places = [(prose(rng, 2), f'{rng.randrange(1, 99)} {prose(rng, 1)} Road', rng.randrange(10**6, 10**7)) for _ in range(600)]  # fmt: skip
    places += [('Harbour Dental', f'{house} Quay Street', 5550100) for house in (12, 980)]
    rows = table('name address phone', *places)
    assert world.output(rows, matchRules=similar('name address phone')) == rows


def test_branches_with_one_house_number_stay_among_many_rows(world):
    rng = random.Random(1)
    places = [(prose(rng, 2), f'{rng.randrange(1, 99)} {prose(rng, 1)} Road', 'Hull', f'{prose(rng, 1)}.com') for _ in range(600)]  # fmt: skip
    spots = [('12 Oak Street', 'Hull'), ('12 Maple Street', 'Hull'), ('12 Oak Street', 'Leeds')]
    rows = table('name address city website', *places, *(('Burger Barn', *spot, 'barn.com') for spot in spots))
    assert world.output(rows, matchPreset='places') == rows


def test_colleagues_with_nearly_one_name_stay_among_many_rows(world):
    rng = random.Random(1)
    people = [(f'{rng.choice(["Tim", "Tom"])} {prose(rng, 1)}', prose(rng, 2), rng.randrange(10**9, 10**10)) for _ in range(700)]  # fmt: skip
    people += [(f'{name} Baker', 'Acme', 2125550100) for name in ('Tim', 'Tom', 'Mario', 'Maria')]
    rows = table('name company phone', *people)
    assert world.output(rows, matchPreset='contacts') == rows


def test_a_name_of_common_words_is_no_sure_copy_of_its_equal(world):
    rows = keyed([*(f'Episode {at} {word}' for at in range(1, 9) for word in prose(random.Random(1), 60).split()), 'Episode 1', 'Episode 1'])  # fmt: skip
    assert world.output(rows, matchRules=similar('key')) == rows
    assert len(world.output([*rows, rows[-1]], matchRules=similar('key'))) == len(rows)


def messy_places(rng):
    places = [(f'{prose(rng, 2)} {rng.choice(["cafe", "gym"])}', f'{rng.randrange(1, 30)} {prose(rng, 1)} road') for _ in range(250)]  # fmt: skip
    edits = [lambda text: text, lambda text: mistyped(rng, text), lambda text: f'{text} {prose(rng, 1)}', lambda text: text[3:]]  # fmt: skip
    copies = [tuple(rng.choice(edits)(text) for text in rng.choice(places)) for _ in range(250)]
    return table('name address', *places, *copies)


def groups_in(world, rows, **given):
    members = {}
    for pair in world.output(rows, output='pairs', **given):
        members.setdefault(pair['first']['at'], {pair['first']['at']}).add(pair['second']['at'])
    return sorted(map(sorted, members.values()))


@pytest.mark.parametrize('given', [{'matchPreset': 'places'}, {'matchRules': similar('name address'), 'matchLevel': 'likely'}, {'matchRules': similar('name address', 0.6)}])  # fmt: skip
def test_the_groups_do_not_depend_on_the_order_of_the_rows(world, given):
    rng = random.Random(11)
    rows = messy_places(rng)
    groups = groups_in(world, rows, **given)
    assert len(groups) > 50
    for _ in range(2):
        assert groups_in(world, rng.sample(rows, len(rows)), **given) == groups


def test_the_groups_do_not_depend_on_what_a_column_is_called(world):
    rows = messy_places(random.Random(12))
    renamed = table('colour zip', *((row['name'], row['address']) for row in rows))
    assert groups_in(world, renamed, matchRules=similar('colour zip')) == groups_in(world, rows, matchRules=similar('name address'))  # fmt: skip


def test_the_unsure_rows_are_those_that_only_likely_removes(world):
    given = {'rawData': messy_places(random.Random(13)), 'matchPreset': 'places'}
    sure, likely = (world.run(matchLevel=level, **given) for level in ('sure', 'likely'))
    assert sure.summary['rows']['unsure'] == len(sure.rows) - len(likely.rows) > 0
    assert set(ats(likely.rows)) < set(ats(sure.rows))


@BOTH_WAYS
def test_rows_with_only_a_name_are_not_copies_of_each_other(world, similarity):
    rows = table('name address', ('Burger Barn', None), ('Burger Barn', ''), ('Burger Barn', 'N/A'))
    assert world.output(rows, matchRules=similar('name address', similarity)) == rows


@BOTH_WAYS
def test_a_town_does_not_make_up_for_an_address_and_an_address_needs_no_more(world, similarity):
    fields = 'name address city type'
    rows = table(
        fields, *[('Burger Barn', None, 'Hull', 'Diner')] * 2, *[('Iron Gym', '3 Mill Lane', 'Hull', None)] * 2
    )
    assert ats(world.output(rows, matchRules=similar(fields, similarity))) == [0, 1, 2]


@pytest.mark.parametrize(
    ('fields', 'row'),
    [('name address phone website', ('Iron Gym', '3 Mill Lane', '', '')), ('name description', ('Tonar Belt-Drive Turntable, ' * 4, ''))],
)  # fmt: skip
def test_equal_rows_that_say_enough_match_though_half_is_blank(world, fields, row):
    assert ats(world.output(table(fields, row, row), matchRules=similar(fields))) == [0]


@BOTH_WAYS
@pytest.mark.parametrize(
    'addresses',
    [
        ('5 5th Ave', '7 5th Ave'),
        ('100 5th Ave', '5 100th Ave'),
        ('12 Main St', '12A Main St'),
        ('1/12 Main St', '112 Main St'),
        ('Unit 1, 23 Main St', 'Unit 12, 3 Main St'),
        ('12 Main St', '14 Main St Suite 12'),
        ('12 Main St', 'Suite 12, 14 Main St'),
        ('12 Main St', '14 Main St #12'),
        ('12 Main St, Floor 2', '2 Main St'),
        ('Lindenweg 12', 'Lindenweg 14, Whg. 12'),
        ('12 N Main St', '14 North Main St Suite 12'),
        ('1 23rd St', '12 3rd St'),
        ('12 Park Road', '12 Park Avenue'),
        ('12 Main St, Springfield, IL 62701', 'Main St 98, Springfield, IL 62701'),
    ],
    ids=lambda addresses: addresses[1],
)
def test_addresses_of_different_houses_stay_apart(world, addresses, similarity):
    rows = table('name address', *(('Burger Barn', it) for it in addresses))
    assert len(world.output(rows, matchRules=similar('name address', similarity))) == 2


@BOTH_WAYS
def test_a_chain_of_near_matches_does_not_join_unlike_rows(world, similarity):
    words = prose(random.Random(1), 40).split()
    rows = keyed([' '.join(words[start : start + 10]) for start in range(30)])
    copies = world.output(rows, matchRules=similar('key', similarity), output='duplicate-items')
    assert all(abs(row['at'] - row['duplicateOf']) < 8 for row in copies)


@BOTH_WAYS
def test_among_many_rows_mistyped_copies_are_found_and_nothing_else(world, similarity):
    rng = random.Random(2)
    places = [(f'{prose(rng, 2)} cafe', f'{rng.randrange(1, 300)} {prose(rng, 1)} road') for _ in range(1500)]
    rows = table('name address', *places, *((mistyped(rng, name), mistyped(rng, address)) for name, address in places[:500]))  # fmt: skip
    copies = world.output(rows, matchRules=similar('name address', similarity), output='duplicate-items')
    assert (len(copies) > 450, {row['at'] - row['duplicateOf'] for row in copies}) == (True, {1500})


@BOTH_WAYS
def test_a_catalogue_keeps_every_variant_and_loses_its_copies(world, similarity):
    rng = random.Random(9)
    ranges = [
        [['Sage', 'Heather Grey', 'Dark Grey'], ['S', 'M', 'XL', '2XL']],
        [['Size 8', 'Size 9', 'Size 9 Vegan'], ['Men', 'Women']],
    ]
    names = [f'{prose(rng, 2)} Outdoor Classic' for _ in range(60)]
    variants = [(name, *options) for name in names for options in itertools.product(*rng.choice(ranges))]
    rows = keyed([*map(' '.join, variants), *(', '.join(reversed(it)) for it in variants[::3])])
    assert ats(world.output(rows, matchRules=similar('key', similarity))) == list(range(len(variants)))


def test_only_a_few_pairs_are_compared_for_each_row(world, monkeypatch):
    compared, verdicts, rng = [], Judge.verdicts, random.Random(10)
    monkeypatch.setattr(
        Judge, 'verdicts', lambda self, *pairs: compared.append(len(pairs[0])) or verdicts(self, *pairs)
    )
    rows = keyed([f'{prose(rng, 3)} cafe' for _ in range(1000)])
    assert world.output(rows, matchRules=similar('key')) == rows
    assert 0 < sum(compared) < 20 * len(rows)


def test_rows_like_a_filter_row_are_dropped_and_say_how_certain_that_is(world):
    rows = keyed(['Harbour Dental Clinic', 'Iron Gym', 'Harbour Dental Clinic Ltd'])
    given = {'matchRules': similar('key'), 'datasetIdsOfFilterItems': [world.source(keyed(['Harbuor Dental Clinic']))]}
    assert ats(world.output(rows, **given)) == [1]
    dropped = world.output(rows, output='duplicate-items', **given)
    assert [(row['duplicateOf'], 0.5 <= row['matchScore'] < 1) for row in dropped] == [(None, True)] * 2


def test_many_equal_rows_do_not_hide_a_near_copy(world):
    rows = keyed(['Harbour Dental Clinic'] * 40 + ['Harbour Dental Clinic Ltd'] * 40)
    assert ats(world.output(rows, matchRules=similar('key'))) == [0]


def test_two_similar_conditions_over_many_rows(world):
    rng = random.Random(3)
    places = [(prose(rng, 3), rng.choice(['Brno', 'Oslo'])) for _ in range(600)]
    rows = table('name city', *places, *((mistyped(rng, name), city) for name, city in places), (places[0][0], 'Lima'))
    rules = similar('name', 0.6, {'field': 'city', 'similarity': 0.9})
    assert ats(world.output(rows, matchRules=rules)) == [*range(600), 1200]


@pytest.mark.parametrize('pages', [2, 5, 40])
@BOTH_WAYS
def test_long_texts_are_judged_without_what_they_share(world, pages, similarity):
    rng = random.Random(4)
    menu, bodies = prose(rng, 600), [prose(rng, 150) for _ in range(pages)]
    rows = keyed([f'{menu} {body}' for body in [*bodies, f'{bodies[0]} Updated today']])
    assert ats(world.output(rows, matchRules=similar('key', similarity))) == list(range(pages))


def near(meters):
    return {'fields': ['lat', 'lng'], 'withinMeters': meters}


@pytest.mark.parametrize(
    ('points', 'kept'),
    [
        ([(50.08, 14.42), ('50.0805', '14,42'), (50.09, 14.42)], [0, 2]),
        ([(10, 179.9999), (10, -179.9999), (89.9999, 0), (89.9999, 180)], [0, 2]),
        ([(0, 0), (0, 0), (None, 1), (None, 1), (95, 1), (95, 1), ('north', 1), ('north', 1)], list(range(8))),
        ([(50 + step * 0.0018, 14) for step in (0, 0.9, 2)], [0, 2]),
    ],
    ids=['text', 'edges of the map', 'no place', 'no chain'],
)
def test_distance(world, points, kept):
    assert ats(world.output(table('lat lng', *points), matchRules=[{'conditions': [near(250)]}])) == kept


def test_every_near_pair_is_found_wherever_it_lies(world):
    rng = random.Random(5)
    points = [(rng.uniform(-70, 70), rng.uniform(-180, 180)) for _ in range(400)]
    rows = table('lat lng', *points, *((lat + 0.00089, lng) for lat, lng in points), *((lat - 0.00091, lng) for lat, lng in points))  # fmt: skip
    assert ats(world.output(rows, matchRules=[{'conditions': [near(100)]}])) == [*range(400), *range(800, 1200)]


def test_each_branch_of_a_large_chain_finds_its_copy_by_position(world):
    rng = random.Random(6)
    points = [(40 + row / 50 + rng.random() / 200, column / 50) for row in range(40) for column in range(40)]
    rows = table('name lat lng', *(('Burger Barn', *it) for it in points), *(('The Burger Barn', lat + 0.0003, lng) for lat, lng in points))  # fmt: skip
    assert ats(world.output(rows, matchRules=similar('name', 'auto', near(100)))) == list(range(1600))


def sources_of(world, *sources):
    at = itertools.count()
    return [world.source([row | {'at': next(at)} for row in rows]) for rows in sources]


def test_with_unique_sources_a_row_goes_to_its_best_partner(world):
    sources = keyed(['Old Mill Bakery Shop', 'Old Mill Bakery']), keyed(['The Old Mill Bakery'])
    given = {'datasetIds': sources_of(world, *sources), 'sourcesAreUnique': True, 'output': 'duplicate-items'}
    for similarity in ('auto', 0.6):
        [row] = world.run(matchRules=similar('key', similarity), **given).rows
        assert (row['at'], row['duplicateOf'], 'matchScore' in row) == (2, 1, similarity == 'auto')


def test_with_unique_sources_the_nearest_point_is_the_best_partner(world):
    sources = sources_of(world, table('lat lng', (50.0008, 14), (50.0001, 14)), table('lat lng', (50, 14)))
    given = {'matchRules': [{'conditions': [near(200)]}], 'sourcesAreUnique': True, 'output': 'duplicate-items'}
    assert [(row['at'], row['duplicateOf']) for row in world.run(datasetIds=sources, **given).rows] == [(2, 1)]


@pytest.mark.parametrize('seed', range(5))
def test_with_unique_sources_no_group_holds_two_rows_of_one(world, seed):
    rng = random.Random(seed)
    names = [prose(rng, 3) for _ in range(6)]
    sources = [
        [{'name': rng.choice([name, mistyped(rng, name)]), 'phone': rng.randrange(20)} for name in rng.choices(names, k=10)]
        for _ in range(4)
    ]  # fmt: skip
    given = {'matchRules': [{'conditions': [{'field': 'phone'}]}, *similar('name')], 'output': 'duplicate-items'}
    sort = {'operations': [{'type': 'sort', 'columns': ['name']}]} if seed % 2 else None
    copies = world.run(datasetIds=sources_of(world, *sources), sourcesAreUnique=True, pipeline=sort, **given).rows
    members = {(row['duplicateOf'], at) for row in copies for at in (row['at'], row['duplicateOf'])}
    assert set(Counter((group, at // 10) for group, at in members).values()) == {1}


@pytest.mark.parametrize('rules', [similar('key'), similar('key', 0.6), [{'conditions': [{'field': 'key', 'normalize': 'case'}]}]])  # fmt: skip
def test_unique_sources_let_no_excluded_row_through(world, rules):
    sources = sources_of(world, keyed(['Old Mill Bakery', 'OLD MILL BAKERY', 'Iron Gym']), keyed(['Iron Gym']))
    lists = [world.source(keyed(['old mill bakery']))]
    run = world.run(datasetIds=sources, datasetIdsOfFilterItems=lists, matchRules=rules, sourcesAreUnique=True)
    assert ats(run.rows) == [2]


def test_unique_sources_are_not_ignored_for_rows_that_a_function_makes_anew(world):
    sources = sources_of(world, keyed('aab'), keyed('bc'))
    given = {'datasetIds': sources, 'matchRules': [{'conditions': [{'field': 'name'}]}], 'sourcesAreUnique': True}
    anew = '(rows) => rows.map((row) => ({ name: row.key }))'
    assert '...row' in world.refusal('DATA_ERROR', preDedupTransformFunction=anew, **given)
    spread = '(rows) => rows.map((row) => ({ ...row, name: row.key }))'
    assert ats(world.run(preDedupTransformFunction=spread, **given).rows) == [0, 1, 2, 4]


def test_sources_that_look_free_of_duplicates_get_advice(world):
    rng = random.Random(7)
    rows = keyed([prose(rng, 3) for _ in range(10)])

    def advice(*sources, **given):
        return world.run(datasetIds=sources_of(world, *sources), matchRules=similar('key'), **given).summary['advice']

    assert 'sourcesAreUnique' in advice(rows, rows)[0]
    assert advice(rows * 2, rows) == advice(rows * 2) == advice(rows, rows, sourcesAreUnique=True) == []


DOUBTFUL = ['Iron Gym', 'iron gym', 'Harbour Dental Clinic', 'Harbour Dental Clinic of Hull']


def test_a_score_says_how_certain_a_match_is(world):
    given = {'matchRules': similar('key'), 'matchLevel': 'likely', 'output': 'duplicate-items'}
    equal, alike = world.output(keyed(DOUBTFUL), **given)
    assert 0.3 <= alike['matchScore'] < equal['matchScore'] == 1


def test_the_result_does_not_depend_on_how_the_rows_are_cut(world):
    rng = random.Random(8)
    things = [(prose(rng, 3), prose(rng, rng.choice([3, 120]))) for _ in range(60)]
    rows = table('name text', *((mistyped(rng, name), text) for name, text in rng.choices(things, k=150)))
    given = {'matchRules': similar('name text'), 'output': 'duplicate-items', 'parallelPushes': 1}
    parts = [world.source(rows[start : start + 7]) for start in range(0, 150, 7)]
    assert json.dumps(world.run(datasetIds=parts, **given).rows) == json.dumps(world.output(rows, **given))


@pytest.mark.parametrize('values', [[], ['a'], [None, None], ['a', 'b'], ['\ud83d x', '\x00'], [[1, {'a': 2}], True], ['x' * 50_000, 'y ' * 5000]])  # fmt: skip
def test_odd_values_are_kept(world, values):
    assert ats(world.run(datasetIds=[world.source(keyed(values))], matchRules=similar('key')).rows) == ats(
        keyed(values)
    )
