"""A run that wants a few rows of many downloads little else, and writes what it would have written anyway."""

import json
import random
from datetime import UTC, datetime

import pytest

from tests.helpers import DEPTH, ats
from tests.stand_in.simulation import Fault, World

COUNT = 3000
ROWS = [{'at': at, 'url': f'u{at}', 'score': at * 7919 % COUNT, 'text': 'x' * 4000} for at in range(COUNT)]
FEW = {
    'top': ({'sortBy': ['-score'], 'topRows': 5}, lambda row: row['score'] >= COUNT - 5),
    'rare': ({'where': 'score < 6'}, lambda row: row['score'] < 6),
    'first': ({'topRows': 5}, lambda row: row['at'] < 5),
    'query': ({'query': 'SELECT at, text WHERE score * 2 < 9'}, lambda row: row['score'] < 5),
    'renamed': ({'where': 'points < 6', 'renameColumns': {'score': 'points'}}, lambda row: row['score'] < 6),
}


def bytes_read(world, **given):
    """Gives the run, and the bytes that it has downloaded from datasets."""
    sizes = []
    handle = world.handle

    def measured(request):
        status, body = handle(request)
        sizes.append(len(body) * request.is_read)
        return status, body

    world.handle = measured
    return world.run(**given), sum(sizes)


@pytest.mark.parametrize('job', FEW)
def test_only_the_wanted_rows_are_downloaded_whole(world, job):
    given, is_wanted = FEW[job]
    run, size = bytes_read(world, datasetIds=[world.source(ROWS[:1700]), world.source(ROWS[1700:])], **given)
    assert sorted(ats(run.rows)) == ats(filter(is_wanted, ROWS))
    assert all(row['text'] == ROWS[0]['text'] for row in run.rows)
    assert run.summary['rows']['read'] == COUNT
    assert size < COUNT * 4000 / 10


def test_a_run_with_nothing_new_reads_the_keys_once_and_no_row(world):
    given = {'datasetIds': [world.source(ROWS)], 'fields': ['url'], 'where': 'score >= 0', 'memoryName': 'seen'}
    world.run(**given)
    world.usage.clear()
    assert world.run(**given).rows == []
    assert world.usage['whole rows read'] == 1  # the last one, by which the rows are counted
    assert world.usage['rows read'] == COUNT + 1


def test_a_row_with_no_key_is_remembered_after_a_sort(world):
    rows = [{'at': at, 'score': at, 'text': 'x' * 4000} | ({'url': at} if at > 5 else {}) for at in range(COUNT)]
    steps = [{'id': 'first', 'type': 'sort', 'column': 'score'}]
    given = {
        'datasetIds': [world.source(rows)],
        'fields': ['url'],
        'memoryName': 'seen',
        'pipeline': {'operations': steps},
    }
    assert len(world.run(**given).rows) == COUNT
    assert world.run(**given).rows == []


@pytest.mark.parametrize('cut', [{'topRows': 5}, {'columns': ['phone', 'text']}, {'columns': ['phone']}])
def test_a_group_that_is_too_large_is_compared_by_whole_rows(world, cut):
    rows = [row | {'phone': str(max(row['at'], 300))} for row in ROWS[:1000]]
    given = {
        'matchRules': [{'conditions': [{'field': 'phone'}]}],
        'pipeline': {'operations': [{'type': 'sort', 'column': 'phone'}]},
    }
    assert world.run(datasetIds=[world.source(rows)], **given, **cut).summary['rows']['duplicates'] == 0


def test_scattered_rows_are_read_in_one_go(world):
    assert len(world.output(ROWS, where='score < 300')) == 300
    assert world.usage['requests'] < 60


def some_job(rng):
    steps = [
        {'type': 'where', 'expression': rng.choice(['score < 30', 'at > 110 AND score < 90', 'url IS NULL'])},
        {'type': 'compute', 'into': 'score', 'expression': 'score % 50'},
        {'type': 'sort', 'column': 'score', 'descending': True},
        {'type': 'limit', 'count': 4, 'per': rng.choice([[], 'kind'])},
        {'type': 'deduplicate', 'column': 'kind', 'keep': rng.choice(['first', 'last', 'merged'])},
        {'type': 'explode', 'column': 'tags'},
        {'type': 'require', 'column': 'url'},
        {'type': 'drop', 'column': 'tags'},
        {'type': 'uppercase', 'column': 'text'},
    ]
    operations = [{'id': str(at)} | step for at, step in enumerate(rng.sample(steps, rng.randint(1, 4)))]
    others = [
        {}, {'fields': ['url'], 'memoryName': 'seen'}, {'fields': ['url'], 'keep': 'last', 'topRows': 7},
        {'offset': 9, 'limit': 30}, {'appendDatasetIds': True}, {'outputTo': 'key-value-store'},
    ]  # fmt: skip
    return {'pipeline': {'operations': operations, 'quarantine': {'dataset_name': 'rejects'}}} | rng.choice(others)


def outcome(seed, kill_at=None):
    rng = random.Random(seed)
    world = World()
    rows = [
        {'at': at, 'score': rng.randrange(200), 'kind': rng.randrange(4), 'tags': ['a', 'b'], 'text': f'{at} ' * 300}
        | ({'url': f'u{rng.randrange(140)}'} if rng.random() < 0.95 else {})
        for at in range(150)
    ]
    sources = [world.source(rows[start : start + 50]) for start in range(0, 150, 50)]
    given = some_job(rng) | {'parallelPushes': 1}
    world.prepare(given | {'datasetIds': sources[:2]}).start()
    world.fail(lambda request: True, kill_at, Fault.KILL_BEFORE)
    run = world.prepare(given | {'datasetIds': sources}).finish()
    records = [json.loads(body) for key, body in sorted(run.store.records.items()) if key.startswith('OUTPUT-')]
    rejects = world.dataset_named('rejects')
    return run.status, run.summary['rows'], run.rows, records, rejects.rows if rejects else None


@pytest.mark.parametrize('seed', range(40 * DEPTH))
def test_any_recipe_gives_the_same_whether_or_not_its_rows_are_tried_first(seed, monkeypatch):
    read_whole = outcome(seed)
    monkeypatch.setattr('dataset_merge.run.trial.FEW_BYTES', 0)
    monkeypatch.setattr('dataset_merge.run.trial.REQUEST_BYTES', 2000)
    monkeypatch.setattr('dataset_merge.run.trial._SHARE_THAT_PAYS', 0.8)
    assert outcome(seed) == read_whole
    assert outcome(seed, kill_at=random.Random(seed).randrange(15, 60)) == read_whole


def just_scraped(world, rows):
    dataset = world.add_dataset(rows)
    dataset.modified_at = datetime.now(UTC).isoformat()
    return dataset


def test_rows_are_read_while_the_count_settles(world):
    dataset = just_scraped(world, ROWS[:2500])
    read_by_then = []
    world.at(2, lambda: read_by_then.append(world.usage['rows read']))
    assert ats(world.run(datasetIds=[dataset.id], parallelPushes=1).rows) == list(range(2500))
    assert read_by_then[0] >= 2500
    assert world.usage['rows read'] < 2520


def test_a_row_that_shows_late_among_the_others_is_neither_lost_nor_doubled(world):
    rows = [*ROWS[:20], {'error': 'x'}, {'error': 'x'}]
    dataset = just_scraped(world, rows[:10] + rows[11:])
    world.at(3, lambda: dataset.lines.insert(10, json.dumps(rows[10]).encode()))
    assert world.run(datasetIds=[dataset.id], parallelPushes=1).rows == rows


def test_reads_of_a_dataset_stay_within_the_rate_that_the_api_allows(world, monkeypatch):
    monkeypatch.setattr('dataset_merge.run.trial.REQUEST_BYTES', 1)
    source = world.source(ROWS)
    times = []
    world.intercept = lambda request: times.append(world.clock.now) if source in request.path else None
    assert len(world.run(datasetIds=[source], where='score < 300').rows) == 300
    assert len(times) > 300
    assert max(sum(start <= time < start + 1 for time in times) for start in times) <= 60


def test_the_api_is_not_asked_for_large_rows_that_are_then_left_unread(world):
    rows = [{'at': at, 'text': 'x' * 40_000} for at in range(300)]
    assert len(world.output(rows)) == len(rows)
    assert world.usage['whole rows read'] < len(rows) + 5
