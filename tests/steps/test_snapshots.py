"""`compareWith` reports in one run what a memory reports in two."""

import random

import pytest

from dataset_merge.sources import read_ahead
from tests.stand_in.simulation import World

CHECK = {'type': 'validate_range', 'column': 'price', 'max': 95}
CHOICES = [
    {'watchFields': ['price']},
    {'ignoreFields': ['seen']},
    {'minChangePercent': 10},
    {'where': 'price > 10'},
    {'compute': {'cheap': 'price < 50'}},
    {'keep': 'last'},
    {'normalize': ['case']},
    {'appendDatasetIds': True},
    {'pipeline': {'operations': [CHECK], 'quarantine': {'dataset_name': 'rejects'}}},
    {'datasetIdsOfFilterItems': ['excluded']},
]


def scrape(rng, day):
    rows = []
    for _ in range(150):
        number = rng.randrange(100)
        key = rng.choice([f'a{number}'] * 8 + [f'A{number}', None])
        price = rng.choice([number] * 5 + [str(number), number + 3, None])
        rows.append({'id': key, 'price': price, 'seen': day * (number % 9 == 0)})
    return rows


def news(rows):
    """A memory has only the key of a removed row, and gives such rows in an order of its own."""
    removed = sorted(row['id'] for row in rows if row['_change']['type'] == 'removed')
    return [row for row in rows if row['_change']['type'] != 'removed'], removed


@pytest.mark.parametrize('seed', range(20))
def test_a_snapshot_gives_what_a_memory_of_it_gives(monkeypatch, seed):
    monkeypatch.setattr(read_ahead, '_FIRST_PAGE_ROWS_MAX', 11)
    rng = random.Random(seed)
    world = World()
    world.source([{'id': f'a{number}'} for number in range(10)], 'excluded')
    old, new = (world.source(scrape(rng, day)) for day in (1, 2))
    job = {'fields': ['id'], 'reportRemoved': True, 'maxRemovedPercent': 100, 'parallelPushes': 1}
    for choice in rng.sample(CHOICES, 3):
        job |= choice
    world.run(datasetIds=[old], memoryName='seen', **job)
    remembered = world.run(datasetIds=[new], memoryName='seen', **job)
    compared = world.run(datasetIds=[new], compareWith=old, **job)
    assert news(compared.rows) == news(remembered.rows)
    assert all(news(compared.rows))
    assert compared.summary['rows'] == remembered.summary['rows']


def test_a_table_with_other_names_is_a_snapshot_and_its_removed_rows_are_whole(world, tmp_path):
    (tmp_path / 'old.csv').write_text('SKU,price,shop/name\n1,"$1,299.00",Elm\n2,5,Oak\n3,7,Ash\n')
    rows = [{'id': 1, 'price': 1299, 'shop': {'name': 'Elm'}}, {'id': 2, 'price': 4, 'shop': {'name': 'Oak'}}]
    job = {'fields': ['id'], 'renameColumns': {'SKU': 'id'}, 'reportRemoved': True}
    assert world.output(rows, compareWithFile=str(tmp_path / 'old.csv'), **job) == [
        rows[1] | {'_change': {'type': 'changed', 'fields': {'price': {'old': '5', 'new': 4}}}},
        {'id': '3', 'price': '7', 'shop': {'name': 'Ash'}, '_change': {'type': 'removed', 'fields': {}}},
    ]


ROWS = [{'id': number, 'price': number} for number in range(4)]


def test_a_removed_row_comes_from_the_snapshot(world):
    world.source(ROWS, 'old')
    job = {'fields': ['id'], 'compareWith': 'old', 'reportRemoved': True, 'query': 'SELECT id, source()'}
    run = world.run(rawData=[{'id': 9}, *ROWS[1:]], **job)
    assert run.rows == [{'id': 9, 'source()': 'rawData'}, {'id': 0, 'source()': 'old'}]


def test_a_broken_scrape_reports_no_removals(world):
    run = world.run(rawData=ROWS[:1], fields=['id'], compareWith=world.source(ROWS), reportRemoved=True)
    assert (run.summary['status'], run.rows) == ('PARTIAL', [])


@pytest.mark.parametrize(
    ('code', 'old', 'more', 'named'),
    [
        ('SOURCE_NOT_FOUND', None, {}, '"old"'),
        ('FIELD_NOT_FOUND', [{'sku': 1}, {'sku': 2}], {}, '"old"'),
        ('FIELD_NOT_FOUND', [{'id': 1, 'cost': 1}, {'id': 2, 'cost': 2}], {'where': 'price > 0'}, '"old"'),
        ('INVALID_INPUT', ROWS, {'outputDatasetId': 'old'}, 'another dataset'),
        ('INVALID_INPUT', ROWS, {'memoryName': 'seen'}, 'memoryName'),
        ('INVALID_INPUT', ROWS, {'preDedupTransformFunction': '(rows) => rows.slice(1)'}, 'preDedup'),
        ('INVALID_INPUT', ROWS, {'outputWrite': 'replace', 'outputDatasetId': 'list'}, 'outputWrite'),
    ],
)
def test_a_snapshot_that_cannot_work_stops_the_run(world, code, old, more, named):
    if old:
        world.source(old, 'old')
    assert named in world.refusal(code, rawData=ROWS, fields=['id'], compareWith='old', **more)
