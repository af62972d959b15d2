"""Finding the key, and advice. The scrapes are made up, in the shapes that real scrapers give."""

import random
import uuid

import pytest

from tests.helpers import keyed, spill_at_once


def scraped(shape, things=150, copies=50):
    """`shape` gets a generator that repeats for each thing, one that never does, and the row's position."""
    noise = random.Random(1)
    order = [*range(things), *noise.choices(range(things), k=copies)]
    return [shape(random.Random(thing), noise, at) for at, thing in enumerate(order)]


def code(rng, length=10):
    return ''.join(rng.choices('ABCDEFGHJKLMNPQRSTUVWXYZ0123456789', k=length - 1)) + '7'


def words(rng, count=3):
    return ' '.join(''.join(rng.choices('aeioustrnlkm', k=5)) for _ in range(count))


def place(thing, noise, at):
    place_id, name = code(thing, 27), thing.choice(['Big Chain', words(thing), words(thing)])
    return {
        'rank': at % 60 + 1,
        'searchString': noise.choice(['cafe', 'bar']),
        'title': name,
        'address': f'{thing.randint(1, 999)} {words(thing)}',
        'countryCode': thing.choice(['US', 'CA']),
        'website': 'https://chain.example/' if name == 'Big Chain' else f'https://{code(thing)}.example/',
        'location': {'lat': thing.random(), 'lng': thing.random()},
        'imageUrl': f'https://cdn.example/{place_id}.jpg?Expires={at}&Signature={code(noise)}',
        'placeId': place_id,
        'scrapedAt': f'2026-03-01T09:{at // 60 % 60:02}:{at % 60:02}Z',
    }


def review(thing, noise, at):
    review_id = code(thing, 30)
    return place(random.Random(thing.randrange(12)), noise, at) | {
        'reviewId': review_id,
        'reviewerId': str(thing.randrange(10**20, 10**21)),
        'name': words(thing, 2),
        'text': thing.choice([None, words(thing, 12)]),
        'stars': thing.randint(1, 5),
    }


def product(thing, noise, at):
    asin = code(thing)
    return {
        'title': words(random.Random(thing.randrange(90))),
        'url': f'https://shop.example/dp/{asin}/ref=sr_1_{at}?qid={noise.getrandbits(30)}',
        'asin': asin,
        'price': {'value': thing.randint(10, 99) + noise.choice([0.5, 0.99]), 'currency': '$'},
        'description': words(thing, 30),
    }


def variant(thing, noise, at):
    parent = random.Random(thing.randrange(40))
    shared = {name: words(parent) for name in ('title', 'seller', 'description', 'brand', 'material', 'care')}
    return {'parentId': code(parent), **shared, 'sku': code(thing)}


def advert(thing, noise, at):
    number = thing.randrange(3_900_000_000, 4_000_000_000)
    return {
        'trackingId': code(noise, 22),
        'refId': code(noise, 22),
        'id': str(number),
        'link': f'https://jobs.example/view/{number}?position={at}&refId={code(noise)}',
        'title': thing.choice(['Cook', 'Driver', words(thing)]),
        'companyName': words(random.Random(thing.randrange(60)), 2),
        'descriptionText': words(thing, 50),
    }


def with_a_new_id_each_time(thing, noise, at):
    made = str(uuid.UUID(int=noise.getrandbits(128)))
    return {
        'id': made,
        'address': f'https://news.example/{code(thing)}',
        'headline': words(thing),
        'views': at * 7 % 90,
    }


def unnamed(thing, noise, at):
    return {
        'a': at,
        'b': 1_770_000_000 + at,
        'c': words(random.Random(thing.randrange(40))),
        'd': code(thing),
        'e': words(thing),
    }


def order(thing, noise, at):
    customer = random.Random(thing.randrange(40))
    return {
        'email': f'{code(customer)}@mail.example',
        'name': words(customer, 2),
        'orderId': thing.randrange(10**7, 10**8),
        'total': thing.randint(5, 900),
        'placed': f'2026-0{thing.randint(1, 9)}-1{thing.randint(0, 9)}',
    }


def branch(thing, noise, at):
    return {
        'name': f'Chain {thing.choice("ABCDEFGHIJKL")}',
        'town': words(random.Random(thing.randrange(90)), 1),
        'n': at,
    }


def sized(thing, noise, at):
    item = random.Random(thing.randrange(60))
    return {
        'url': f'https://shop.example/{code(item)}',
        'title': words(item),
        'size': thing.choice('SML'),
        'stock': at % 7,
    }


def edited(thing, noise, at):
    post = code(thing)
    day = f'2026-0{thing.randint(1, 9)}-1{thing.randint(0, 9)}'
    return {
        'url': f'https://social.example/{post}',
        'shortCode': post,
        'postedAt': day,
        'caption': words(noise),
        'by': words(noise),
    }


def anchored(thing, noise, at):
    return {'url': f'https://forum.example/t/{thing.randrange(20)}#post{code(thing)}', 'text': words(thing)}


def tracked(thing, noise, at):
    link = f'https://jobs.example/{code(thing)}?position={at}&refId={code(noise)}'
    return {'link': link, 'description': words(thing, 20), 'company': words(thing)}


def lead(thing, noise, at):
    email = f'{code(thing)}@mail.example'
    return {
        'Name': words(random.Random(thing.randrange(99)), 2),
        'E-mail': noise.choice([email, email.lower()]),
        'Firm': words(thing),
    }


@pytest.mark.parametrize('copies', [0, 50, 1500])
@pytest.mark.parametrize(
    ('shape', 'fields'),
    [
        (place, ['placeId']),
        (review, ['reviewId']),
        (product, ['asin']),
        (variant, ['sku']),
        (advert, ['id']),
        (unnamed, ['d']),
        (order, ['orderId']),
    ],
)
def test_it_finds_the_key_and_what_it_would_remove(world, shape, fields, copies):
    run = world.run(job='inspect', rawData=scraped(shape, copies=copies))
    keys = run.store.json('OUTPUT')['keys']
    assert (keys[0], run.rows) == ({'fields': fields, 'normalize': [], 'duplicates': copies}, [])
    assert {'rank', 'scrapedAt', 'imageUrl', 'trackingId', 'a', 'b'}.isdisjoint(
        it for key in keys for it in key['fields']
    )


@pytest.mark.parametrize(
    ('shape', 'best'),
    [
        (with_a_new_id_each_time, {'fields': ['address']}),
        (lead, {'fields': ['E-mail'], 'normalize': ['email']}),
        (sized, {'fields': ['url', 'size']}),
        (edited, {'fields': ['url']}),
        (anchored, {'fields': ['url']}),
        (tracked, {'fields': ['description']}),
        (lambda thing, noise, at: {'url': f'https://a.example/{at % 9}', 'price': 50 + at % 7}, {'fields': ['url']}),
        (branch, {'fields': ['name', 'town']}),
        (lambda thing, noise, at: {'n': at, 'on': at % 2 == 0}, {'fields': ['*']}),
    ],
)
def test_it_ends_with_an_input_that_runs(world, shape, best):
    world.source(scraped(shape), 'scrape')
    report = world.run(job='inspect', datasetIds=['scrape']).store.json('OUTPUT')
    assert report['input'] == {'datasetIds': ['scrape']} | best
    assert world.run(**report['input']).summary['rows']['duplicates'] == sum(
        it['duplicates'] for it in report['keys'][:1]
    )


def test_it_describes_the_columns(world):
    rows = [{'a': '1.5', 'b': {'c': 'https://x.example/1'}, 'd': [1], 'e': ' '}, {'a': 2, 'f': '2026-03-01'}, {'a': 2}]
    columns = world.run(job='inspect', rawData=rows).store.json('OUTPUT')['columns']
    assert [tuple(column.values()) for column in columns] == [
        ('a', 'number', 3, 2),
        ('b.c', 'link', 1, 1),
        ('d', 'list', 1, 1),
        ('e', 'blank', 0, 0),
        ('f', 'date', 1, 1),
    ]
    assert world.run(job='inspect', datasetIds=[world.source([])]).store.json('OUTPUT')['keys'] == []


def test_past_its_sample_it_estimates_columns_and_still_counts_duplicates_exactly(world, monkeypatch):
    monkeypatch.setattr('dataset_merge.inspection.columns._BYTES_MAX', 600_000)
    spill_at_once(monkeypatch)
    report = world.run(job='inspect', datasetIds=[world.source(scraped(review, 3000, 1000))]).store.json('OUTPUT')
    columns = {column['name']: column for column in report['columns']}
    assert (report['estimated'], report['keys'][0]['fields'], report['keys'][0]['duplicates']) == (
        True,
        ['reviewId'],
        1000,
    )
    assert (columns['text']['filled'], columns['reviewId']['distinct']) == pytest.approx((2000, 3000), rel=0.25)


def advice(world, *sources, **given):
    return ' '.join(world.run(datasetIds=list(map(world.source, sources)), **given).summary['advice'])


def test_with_no_key_it_names_the_likely_one(world):
    assert '"fields" to ["E-mail"] and "normalize" to ["email"]' in advice(world, scraped(lead))
    assert (
        advice(world, scraped(place, copies=0), sortBy=['title'])
        == advice(world, scraped(place), groupBy=['title'])
        == ''
    )


def test_a_key_that_leaves_few_rows_is_doubted_unless_they_are_copies(world):
    said = advice(world, scraped(place), fields=['countryCode'])
    assert ('leaves only 2 of 200' in said, '["placeId"]' in said, 'US' in said) == (True, True, False)
    assert 'reviewId' in advice(world, scraped(review), fields=['placeId'])
    assert advice(world, scraped(place, 20, 600), fields=['placeId']) == ''


@pytest.mark.parametrize(
    ('one', 'other', 'normaliser'),
    [
        ('Acme {}', 'ACME {}', 'case'),
        ('acme {}', ' acme {}', 'trim'),
        ('https://a.example/{}', 'http://www.a.example/{}/?utm_source=x', 'url'),
        ('a{}@b.example', 'A{}@B.example', 'email'),
        ('+1 415 555 01{}', '+1 (415) 555-01{}', 'phone'),
        ('{}', '{}.0', 'number'),
        ('Café {}', 'Cafe {}', 'accents'),
        ('https://a.example/?id={}', 'https://a.example/?id=1{}', None),
    ],
)
def test_it_names_a_normaliser_that_would_find_more(world, one, other, normaliser):
    first, second = (keyed(map(text.format, range(10, 40))) for text in (one, other))
    among_copies = advice(world, first, second, fields=['key'])
    in_a_list = advice(world, first, fields=['key'], datasetIdsOfFilterItems=[world.source(second)])
    if not normaliser:
        assert among_copies == in_a_list == ''
        return
    assert among_copies.endswith(f'more duplicates, add "{normaliser}" to "normalize".')
    assert in_a_list.endswith(f'more rows to leave out, add "{normaliser}" to "normalize".')
    assert advice(world, first, second, fields=['key'], normalize=[normaliser]) == ''


def test_it_names_a_field_that_changes_in_nearly_every_row(world):
    rows, job = scraped(product, copies=0), {'job': 'changes', 'fields': ['asin'], 'memoryName': 'seen'}
    assert advice(world, [row | {'seen': 1} for row in rows], **job) == ''
    rows[0]['title'] = 'another'
    assert advice(world, [row | {'seen': 2} for row in rows], **job).startswith('"seen" changed in nearly every row')


@pytest.mark.parametrize('copies', [0, 40, 2000])
def test_a_key_that_joins_a_few_different_rows_comes_after_one_that_joins_none(world, copies):
    """Eight people have reviewed twice, and the link that the scraper calls "url" leads to the person."""
    rng = random.Random(1)
    people = [f'https://maps.example/contrib/{code(rng)}' for _ in range(2400)]
    places = [
        {'title': words(rng), 'address': words(rng, 5), 'website': f'https://{code(rng)}.example'} for _ in range(30)
    ]
    rows = [
        {
            'url': person,
            'review': {'id': code(rng, 20)},
            'text': words(rng, 12),
            'publishedAt': f'2025-{rng.randint(1, 12):02}-{rng.randint(1, 28):02}T{rng.randint(10, 23)}:{rng.randint(10, 59)}:00Z',
            **places[at % 30],
        }
        for at, person in enumerate([*people, *people[:8]])
    ]  # fmt: skip
    rows += rng.sample(rows, copies)
    first = world.run(datasetIds=[world.source(rows)], job='inspect').store.json('OUTPUT')['keys'][0]
    assert (first['fields'], first['duplicates']) == (['review.id'], copies)
