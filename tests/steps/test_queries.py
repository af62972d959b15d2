"""A query gives what DuckDB gives, wherever the manual does not say otherwise, and combines with the other steps."""

import csv
import json
import os
import random
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal

import duckdb
import pytest

from dataset_merge import merge
from dataset_merge.sources import read_ahead
from tests.helpers import DEPTH, keyed
from tests.stand_in.simulation import World

TYPES = {'id': 'INTEGER', 'shop': 'VARCHAR', 'title': 'VARCHAR', 'units': 'INTEGER', 'price': 'DOUBLE'}
TYPES |= {'stars': 'INTEGER', 'seen': 'TIMESTAMP'}
NUMBERS = [
    'units', 'price', 'price * units - 3', 'price / 4', 'units % 3', '-units', 'abs(price - 10)', 'floor(price)',
    'ceil(price / 3)', 'round(price / 2, 3)', 'greatest(units, price, stars)', 'least(units, stars, 4)',
    'coalesce(stars, 0)', 'length(title)', 'year(seen)', 'month(seen)', 'extract(dow FROM seen)',
    'extract(quarter FROM seen)', 'extract(week FROM seen)', 'CAST(price + 0.1 AS INTEGER)',
    'CASE WHEN price > 9 THEN units ELSE 0 END', "CAST(seen AS DATE) - DATE '2026-01-01'",
]  # fmt: skip
WITH_NULLS = ['stars', 'stars * 2', 'nullif(units, 2)']
TEXTS = [
    'shop', 'lower(title)', 'left(title, 2)', 'concat(shop, right(title, -2))', "split_part(title, ' ', 1)",
    "split_part(title, ' ', -1)", "shop || substr(title, 2, 3)", "replace(title, 'a', 'oo')",
    "regexp_replace(title, '([ae])', '\\1x')", "regexp_replace(title, '[ae]', 'o', 'g')",
    "regexp_extract(title, '([a-z]+) ', 1)", "strftime(seen, '%Y-%m')", 'CAST(seen AS DATE)',
    "CAST(date_trunc('week', seen) AS DATE)", "CAST(date_trunc('quarter', seen) AS DATE)", "date_trunc('hour', seen)",
]  # fmt: skip
CONDITIONS = [
    'price > 8', 'units IN (1, 2, 5)', "shop <> 'elm'", "title LIKE '%a%'", "regexp_matches(title, '^[A-O]', 'i')",
    "contains(title, 'tea')", "starts_with(shop, 'b')", "seen >= DATE '2026-04-01'", 'stars IS NULL', 'stars >= 3',
    'stars IS DISTINCT FROM 4', 'units BETWEEN 2 AND 4', "seen < TIMESTAMP '2026-03-01 12:00:00' + INTERVAL 40 DAY",
]  # fmt: skip


def clean_rows(rng):
    return [
        {
            'id': number,
            'shop': rng.choice(['alder', 'birch', 'elm']),
            'title': rng.choice(['oak tray', 'clay teapot', 'enamel mug', 'steel kettle']),
            'units': rng.randint(1, 6),
            'price': rng.randint(1, 80) / 4,
            'stars': rng.choice([None, 1, 3, 4, 5]),
            'seen': (datetime(2026, 1, 1, tzinfo=UTC) + timedelta(minutes=rng.randrange(300_000))).isoformat()[:19],
        }
        for number in range(60)
    ]


def random_query(rng):
    """Each has a whole order, so that both engines must give the rows in the same one."""

    def direction():
        return rng.choice(['', ' DESC'])

    joined = rng.choice([' AND ', ' OR ']).join(rng.sample(CONDITIONS, rng.randint(1, 2)))
    where = rng.choice(['', f' WHERE {joined}'])
    limit = rng.choice(['', '', ' LIMIT 5'])
    one, other = rng.sample(TEXTS + NUMBERS + WITH_NULLS, 2)
    number = rng.choice(NUMBERS + WITH_NULLS)
    calculation = f'{rng.choice(["sum", "avg", "median", "min", "max", "count"])}({number})'
    sort = rng.choice([number, 'a', '1'])
    return rng.choice(
        [
            f'SELECT {one} AS a, md5(title) AS b, id FROM rows{where} ORDER BY {sort}{direction()}, id{limit}',
            f'SELECT * EXCLUDE (title, seen), {one} AS a FROM rows{where} ORDER BY {number}{direction()}, id{limit}',
            f'SELECT id, {rng.choice(NUMBERS)} AS a FROM rows WHERE a > 3 ORDER BY price{direction()}, id{limit}',
            f'SELECT DISTINCT {one} AS a, {other} AS b FROM rows{where} ORDER BY 1{direction()}, b{limit}',
            f'SELECT count(*) AS n, {calculation} AS c, count(DISTINCT {one}) AS d FROM rows{where}',
            f'SELECT {one} AS a, {calculation} AS c FROM rows{where} GROUP BY {rng.choice([one, "a", "1"])} '
            f'ORDER BY {rng.choice(["count(*)", "max(price)"])}{direction()}, a{limit}',
            f"SELECT shop, {one} AS a, {calculation} + count(*) AS c, string_agg(title, '; ') AS titles "
            f'FROM rows{where} GROUP BY ALL HAVING count(*) > 1 AND sum(units) < 40 ORDER BY shop, 2{limit}',
        ]
    )


def comparable(value):
    """A CSV file's cells stay text, and DuckDB has types for dates."""
    if isinstance(value, date):
        return value.isoformat()
    if value is None or value == '':
        return None
    try:
        return round(float(Decimal(str(value))), 9)
    except ArithmeticError:
        return value.removesuffix('Z')


@pytest.mark.parametrize('seed', range(15 * DEPTH))
def test_random_queries_agree_with_duckdb(monkeypatch, tmp_path, seed):
    monkeypatch.setattr(read_ahead, '_FIRST_PAGE_ROWS_MAX', 7)
    rng = random.Random(seed)
    world = World()
    rows = clean_rows(rng)
    with (tmp_path / 'rows.csv').open('w', newline='') as file:
        csv.writer(file).writerows([TYPES, *(row.values() for row in rows)])
    (tmp_path / 'rows.json').write_text(json.dumps(rows))
    sources = [{'datasetIds': [world.source(rows)]}, *({'files': [str(path)]} for path in sorted(tmp_path.iterdir()))]
    with duckdb.connect(config={'threads': 1}) as db:
        db.execute('CREATE TABLE rows AS FROM read_csv(?, columns = ?)', [str(tmp_path / 'rows.csv'), TYPES])
        for _ in range(6):
            query = random_query(rng)
            answer = db.sql(query)
            expected = [list(zip(answer.columns, map(comparable, row), strict=True)) for row in answer.fetchall()]
            for source in sources:
                ours = world.run(**source, query=query).rows
                assert [[(name, comparable(value)) for name, value in row.items()] for row in ours] == expected, query


ROWS = [
    {'id': 1, 'shop': {'name': 'Alder'}, 'price': '$10.00', 'tags': ['a']},
    {'id': 2, 'shop': {'name': 'Birch'}, 'price': '$3.00'},
    {'id': 3, 'shop': {'name': 'Alder'}, 'price': '$10.00', 'tags': ['b']},
]


@pytest.mark.parametrize(
    ('query', 'rows'),
    [
        ('select shop.name, price * 1.5, tags.0 limit 1;', [{'shop.name': 'Alder', 'price * 1.5': 15, 'tags.0': 'a'}]),
        ('SELECT id AS price, price AS id, tags WHERE id = 2', [{'price': 2, 'id': '$3.00', 'tags': None}]),
        ('SELECT id * 2 AS a, a + 1 AS b ORDER BY price, -id LIMIT 2', [{'a': 4, 'b': 5}, {'a': 6, 'b': 7}]),
        ('SELECT 0 AS n, * EXCEPT (shop, price), -id AS price WHERE id = 2', [{'n': 0, 'id': 2, 'price': -2}]),
        ('SELECT * EXCEPT (shop, tags, price) ORDER BY price, 0 - id', [{'id': 2}, {'id': 3}, {'id': 1}]),
        ('SELECT DISTINCT * EXCEPT (id, tags, shop) ORDER BY price', [{'price': '$3.00'}, {'price': '$10.00'}]),
        ('SELECT sum(price) AS price WHERE price > 5 HAVING price > 15', [{'price': 20}]),
        ('SELECT id % 2 AS id, count(*) GROUP BY id', [{'id': 1, 'count(*)': 2}, {'id': 0, 'count(*)': 1}]),
        ('SELECT shop.name AS shop GROUP BY 1 ORDER BY sum(price)', [{'shop': 'Birch'}, {'shop': 'Alder'}]),
        ('SELECT array_agg(price) AS a, string_agg(DISTINCT price) AS b WHERE id <> 2', [{'a': ['$10.00'] * 2, 'b': '$10.00'}]),
        ('SELECT count(*) AS a, count(*) AS b, sum(id) AS c WHERE id > 9', [{'a': 0, 'b': 0, 'c': None}]),
        ('SELECT * LIMIT 0', []),
        ('SELECT tags, id LIMIT 2', [{'tags': ['a'], 'id': 1}, {'tags': None, 'id': 2}]),
        ('SELECT id, id AS same LIMIT 1', [{'id': 1, 'same': 1}]),
        ('SELECT * EXCEPT (shop, tags), price / 2 AS half WHERE half < 2', [{'id': 2, 'price': '$3.00', 'half': 1.5}]),
        ('SELECT DISTINCT price / 2 AS half WHERE half > 1 ORDER BY half', [{'half': 1.5}, {'half': 5}]),
        ('SELECT id % 2 AS id GROUP BY id % 2 HAVING id = 0', [{'id': 0}]),
        ('SELECT 4 - id AS id ORDER BY abs(4 - id) LIMIT 1', [{'id': 1}]),
        ("SELECT shop.name AS shop WHERE shop = 'Birch'", [{'shop': 'Birch'}]),
    ],
)  # fmt: skip
def test_what_a_query_writes(world, query, rows):
    assert json.dumps(world.output(ROWS, query=query)) == json.dumps(rows)


def test_a_selected_value_keeps_every_digit(tmp_path):
    (tmp_path / 'a.jsonl').write_text('{"n":12345678901234567890123,"x":0.10000000000000000001}\n')
    merge(tmp_path / 'a.jsonl', query='SELECT x AS y, n', to=tmp_path / 'b.jsonl')
    assert (tmp_path / 'b.jsonl').read_text() == '{"y":0.10000000000000000001,"n":12345678901234567890123}\n'


@pytest.mark.parametrize(
    ('query', 'hint'),
    [
        ('SELECT * FROM rows JOIN other USING (id)', 'joinKeys'),
        ('SELECT * FROM rows, other', 'join'),
        ('SELECT * FROM (SELECT 1)', 'subquery'),
        ('SELECT id WHERE id IN (SELECT 1)', 'subquery'),
        ('SELECT (SELECT max(id))', 'subquery'),
        ('SELECT rank() OVER (ORDER BY id)', 'window'),
        ('WITH a AS (SELECT 1) SELECT 2', 'WITH'),
        ('SELECT 1 UNION SELECT 2', 'UNION'),
        ('DELETE FROM rows', 'SELECT'),
        ('id > 1', 'SELECT'),
        ('SELECT 1; SELECT 2', 'several'),
        ('SELECT * FROM other', 'FROM rows'),
        ('SELECT * INTO other', 'INTO'),
        ('SELECT id LIMIT 1 OFFSET 1', 'OFFSET'),
        ('SELECT id LIMIT -1', 'whole number'),
        ('SELECT id FETCH FIRST 1 ROWS ONLY', 'supported'),
        ('SELECT DISTINCT ON (id) id', 'supported'),
        ('SELECT id GROUP BY ROLLUP (id)', 'supported'),
        ('SELECT id ORDER BY id NULLS FIRST', 'NULLS FIRST'),
        ("SELECT id ORDER BY 'id'", 'double quotes'),
        ('SELECT id ORDER BY 2', 'column 2'),
        ('SELECT id, count(*)', 'GROUP BY'),
        ('SELECT *, count(*)', 'name its columns'),
        ('SELECT count(*) AS n WHERE n > 1', 'HAVING'),
        ('SELECT sum(count(*))', 'inside another'),
        ('SELECT count(*) AS n, sum(n)', 'inside another'),
        ('SELECT sum(DISTINCT id)', 'supported'),
        ('SELECT sum(*)', 'supported'),
        ('SELECT string_agg(id ORDER BY id)', 'supported'),
        ('SELECT DISTINCT id ORDER BY price', 'DISTINCT'),
        ('SELECT id, price AS id', 'twice'),
        ('SELECT id FROM', 'character'),
        pytest.param('SELECT id AS a0, ' + ', '.join(f'a{n} + a{n} AS a{n + 1}' for n in range(600)), 'levels', id='deep'),
    ],
)  # fmt: skip
def test_what_a_query_cannot_do_is_refused_by_name(world, query, hint):
    assert hint in world.refusal('INVALID_INPUT', rawData=ROWS, query=query)


@pytest.mark.parametrize(
    'query',
    [
        'SELECT id WHERE score > 1',
        'SELECT id ORDER BY score DESC LIMIT 1',
        'SELECT id ORDER BY -score LIMIT 1',
        'SELECT score, count(*) GROUP BY score',
        'SELECT round(score), count(*) GROUP BY 1',
        'SELECT DISTINCT score',
    ],
)
def test_a_source_that_lacks_a_deciding_column_stops_the_run(world, query):
    sources = [world.source([{'id': at, name: 5} for at in range(3)]) for name in ('score', 'points')]
    assert 'renameColumns' in world.refusal('FIELD_NOT_FOUND', datasetIds=sources, query=query)


@pytest.mark.parametrize('query', ['SELECT id AS price WHERE price > 2', 'SELECT id AS price, price - id AS gap'])
def test_a_name_that_could_be_an_alias_or_a_column_stops_the_run(world, query):
    assert 'another name' in world.refusal('DATA_ERROR', rawData=ROWS, query=query)


def test_a_later_step_is_told_what_the_query_has_done_to_its_column(world):
    assert '"query select"' in world.refusal('FIELD_NOT_FOUND', rawData=ROWS, query='SELECT id', sortBy=['price'])
    upsert = {'rawData': ROWS, 'fields': ['id'], 'outputWrite': 'upsert', 'outputDatasetId': 'list'}
    assert '"compute"' in world.refusal('INVALID_INPUT', **upsert, query='SELECT id % 2 AS id')
    world.run(**upsert, query='SELECT id, number(price) AS price')
    assert [row['price'] for row in world.dataset_named('list').rows] == [10, 3, 10]


def test_a_query_sees_the_copy_that_is_kept_and_where_does_not(world):
    rows = [{'id': 1, 'stars': 5}, {'id': 2, 'stars': 5}, {'id': 1, 'stars': 3}]
    assert world.output(rows, fields=['id'], keep='last', query='SELECT id WHERE stars > 4') == [{'id': 2}]
    assert len(world.output(rows, fields=['id'], keep='last', where='stars > 4')) == 2


DROPS = {
    'fields': ['id'],
    'memoryName': 'prices',
    'watchFields': ['price'],
    'query': 'SELECT id, price, _change.fields.price.old AS was WHERE price < was',
}


@pytest.mark.parametrize(
    ('prices', 'others'),
    [
        ([10, 12, 11, 11], 5),
        (['$1,100', '$1,300', '$999', '$999'], '$5'),
        (['1.100 €', '1.299 €', '999,00 €', '999,00 €'], '12,50 €'),
        (['1,709 €', '1,799 €', '1,789 €', '1,789 €'], '1,80 €'),
    ],
)
def test_an_alert_on_drops_alone_measures_from_the_latest_price(world, prices, others):
    rest = [{'id': number, 'price': others} for number in range(2, 3000)]
    days = [world.output([*rest, {'id': 1, 'price': price}], **DROPS) for price in prices]
    assert days == [[], [], [{'id': 1, 'price': prices[2], 'was': prices[1]}], []]


@pytest.mark.parametrize('watched', [[], ['offer'], ['offer.price']])
@pytest.mark.parametrize('old', ['offer.price.old', 'offer.old.price'])
def test_the_old_value_of_a_nested_field_is_found_however_it_is_watched(world, watched, old):
    job = DROPS | {'job': 'changes', 'watchFields': watched}
    job['query'] = f'SELECT _change.fields.{old} AS was WHERE offer.price < was'
    days = [world.output([{'id': 1, 'offer': {'price': price}}], **job) for price in (10, 8, 9)]
    assert days == [[], [{'was': 10}], []]


@pytest.mark.parametrize(
    ('code', 'watched', 'old'),
    [('FIELD_NOT_FOUND', [], 'prise.old'), ('FIELD_NOT_FOUND', [], 'price.was'), ('INVALID_INPUT', ['tags'], 'price.old')],
)  # fmt: skip
def test_an_alert_that_could_never_fire_is_refused(world, code, watched, old):
    job = DROPS | {'job': 'changes', 'watchFields': watched, 'query': f'SELECT id WHERE price < _change.fields.{old}'}
    assert old.partition('.')[0] in world.refusal(code, rawData=ROWS, **job)


def test_a_change_that_a_limit_cuts_comes_again_and_a_removal_is_like_any_row(world):
    job = DROPS | {'reportRemoved': True, 'query': 'SELECT id WHERE price > 1 LIMIT 1'}
    rows = [{'id': number, 'price': number} for number in (1, 2, 3)]
    days = [world.output(day, **job) for day in (rows, rows, rows, rows[:2], rows)]
    assert days == [[{'id': 2}], [{'id': 3}], [], [], [{'id': 3}]]


def test_a_row_that_a_query_drops_is_not_remembered_by_a_plain_memory(world):
    job = {'fields': ['id'], 'memoryName': 'seen', 'query': 'SELECT DISTINCT shop WHERE stars > 4'}
    days = [[{'id': at, 'shop': 'a', 'stars': stars} for at in (1, 2)] for stars in (3, 5, 5)]
    assert [world.output(rows, **job) for rows in days] == [[], [{'shop': 'a'}], []]


def test_reviews_by_month(world):
    reviews = [(1, 'Mar 4, 2026', 5), (2, '2026-02-27T08:00:00Z', 2), (1, 'Mar 4, 2026', 5), (3, '2026-03-31', '4')]
    rows = [{'id': number, 'on': day, 'stars': stars} for number, day, stars in reviews]
    query = """SELECT strftime("on", '%Y-%m') AS month, count(*) AS n, avg(stars) AS stars GROUP BY 1 ORDER BY 1"""
    assert world.output(rows, fields=['id'], query=query) == [
        {'month': '2026-02', 'n': 1, 'stars': 2},
        {'month': '2026-03', 'n': 2, 'stars': 4.5},
    ]


def test_the_posts_of_two_networks_become_one_table(world):
    world.source([{'caption': 'Rye is back', 'likesCount': 40}, {'caption': 'Closed', 'likesCount': 3}], 'photos')
    world.source([{'text': 'New oven', 'stats': {'diggs': '1.2K'}}, {'text': 'Hi', 'stats': {'diggs': 7}}], 'clips')
    names = {'caption': 'text', 'likesCount': 'likes', 'stats.diggs': 'likes'}
    query = 'SELECT source() AS network, text, likes ORDER BY likes DESC LIMIT 2'
    assert world.run(datasetIds=['photos', 'clips'], renameColumns=names, query=query).rows == [
        {'network': 'clips', 'text': 'New oven', 'likes': '1.2K'},
        {'network': 'photos', 'text': 'Rye is back', 'likes': 40},
    ]


def test_places_get_an_email_from_a_second_scraper_by_domain(world):
    places = [{'title': name, 'website': f'https://www.{name}.example/?utm_source=maps'} for name in ('elm', 'oak')]
    contacts = [{'domain': 'elm.example', 'emails': ['hi@elm.example']}, {'domain': 'oak.example', 'emails': []}]
    join = {'additionalDatasetIds': [world.source(contacts)], 'joinKeys': ['website'], 'joinOtherKeys': ['domain']}
    query = 'SELECT title, emails.0 AS email WHERE email IS NOT NULL'
    assert world.output(places, **join, normalize=['domain'], query=query) == [
        {'title': 'elm', 'email': 'hi@elm.example'}
    ]


def test_past_runs_become_a_history_of_prices(world):
    task = world.add_owner('task', 'me/prices')
    for day, price in [(1, 10), (2, 8), (3, 9)]:
        dataset = world.add_dataset([{'url': 'a', 'price': price}, {'url': 'b', 'price': 1}])
        dataset.created_at = f'2026-03-0{day}T06:00:00.000Z'
        world.add_run(dataset, actorTaskId=task, startedAt=dataset.created_at)
    query = "SELECT date(source_time()) AS day, price WHERE url = 'a' ORDER BY day"
    assert [tuple(row.values()) for row in world.run(actorOrTaskId='me/prices', query=query).rows] == [
        ('2026-03-01', 10),
        ('2026-03-02', 8),
        ('2026-03-03', 9),
    ]


def test_a_file_has_the_time_of_its_last_change_and_typed_rows_have_none(world, tmp_path):
    (tmp_path / 'a.csv').write_text('id\n1\n')
    os.utime(tmp_path / 'a.csv', (0, 86_400))
    query = 'SELECT source_time() AS time'
    assert world.run(files=[str(tmp_path / 'a.csv')], query=query).rows == [{'time': '1970-01-02T00:00:00Z'}]
    assert 'rawData' in world.refusal('DATA_ERROR', rawData=keyed('a'), query=query)


def test_a_crawl_that_is_remembered_by_its_text_never_sends_a_text_twice(world):
    job = {'where': 'text IS NOT NULL', 'fields': ['text'], 'memoryName': 'pages'}
    crawls = [{'/b': 'same', '/c': 'old'}, {'/a': 'same', '/b': 'same', '/c': 'new', '/d': ''}, {'/moved': 'new'}]
    sent = [world.output([{'url': url, 'text': text} for url, text in crawl.items()], **job) for crawl in crawls]
    assert [[row['url'] for row in rows] for rows in sent] == [['/b', '/c'], ['/c'], []]
