"""Random recipes, cut into many batches and stopped half-way, against an independent model."""

import logging
import random

import pytest

from dataset_merge.sinks import journal, rules
from dataset_merge.sources import read_ahead
from tests.helpers import DEPTH, PRICES, spill_at_once
from tests.recipe_model import could_cut_a_remembered_row, expected
from tests.stand_in.simulation import Fault, World

SEEDS = 125 * DEPTH
TWO_COPIES = '(rows) => rows.flatMap((row) => [{ ...row, copy: 1 }, { ...row, copy: 2 }])'


@pytest.fixture(autouse=True)
def small_batches(monkeypatch):
    monkeypatch.setattr(rules, 'WINDOW_ROWS_MAX', 10)
    monkeypatch.setattr(read_ahead, 'PAGE_ROWS_MAX', 7)
    monkeypatch.setattr(read_ahead, '_FIRST_PAGE_ROWS_MAX', 11)
    monkeypatch.setattr(journal, 'PART_BYTES', 2000)
    logging.disable(logging.CRITICAL)
    yield
    logging.disable(logging.NOTSET)


def random_rows(rng, first):
    def row(at):
        key, value = f'k{rng.randrange(60)}', rng.randint(1, 12)
        return {
            'at': at,
            'key': rng.choice([key, key, key, key.upper(), f' {key}', None]),
            'group': rng.choice('abc'),
            'value': rng.choice([value, value, str(value), f'${value}.50', None, 'N/A']),
            'tags': rng.sample('xyz', rng.randint(0, 3)),
            'padding': 'so that the server is asked for some columns only ' * 4,
        }

    return [row(at) for at in range(first, first + rng.randint(60, 120))]


def random_operation(rng):
    return rng.choice(
        [
            {'type': 'trim', 'column': 'key'},
            {'type': 'lowercase', 'column': 'key'},
            {'type': 'explode', 'column': 'tags'},
            {'type': 'filter', 'column': 'value', 'comparison': 'gt', 'value': rng.randint(1, 3)},
            {'type': 'validate_range', 'column': 'place', 'max': rng.randint(50, 110)},
            {'type': 'sort', 'column': rng.choice(['value', 'group']), 'descending': rng.random() < 0.5},
            {'type': 'deduplicate', 'column': 'key', 'keep': rng.choice(['first', 'last'])},
            {'type': 'limit', 'count': rng.randint(5, 70)},
            {'type': 'limit', 'count': rng.randint(5, 25), 'per': ['group']},
        ]
    )


def random_input(rng):
    def sometimes(odds, inputs):
        return inputs if rng.random() < odds else {}

    operations = [random_operation(rng) for _ in range(rng.randint(0, 4))]
    given = sometimes(0.8, {'pipeline': {'operations': operations, 'quarantine': {'dataset_name': 'rejects'}}})
    given |= sometimes(0.2, {'compute': {'twice': '"at" * 2'}}) | sometimes(
        0.3, {'where': '"group" <> \'b\' OR value >= 5'}
    )
    if rng.random() < 0.75:
        given |= {'fields': ['key']} | sometimes(0.5, {'memoryName': 'seen'})
        given |= sometimes(0.4, {'datasetIdsOfFilterItems': ['known']})
        given |= sometimes(0.4, rng.choice([{'keep': 'last'}, {'keep': 'highest', 'keepBy': 'value'}]))
    given |= sometimes(0.12, {'groupBy': ['group']})
    orders = [['-count', 'group']] if 'groupBy' in given else [['-value'], ['group', 'value'], ['-at']]
    given |= sometimes(0.3, {'sortBy': rng.choice(orders)}) | sometimes(0.25, {'columns': ['group']})
    given |= sometimes(0.25, {'topRows': rng.randint(2, 30)} | sometimes(0.5, {'topRowsPer': ['group']}))
    mode = {} if 'keep' in given else sometimes(0.5, {'mode': 'dedup-as-loading'})
    return given | sometimes(0.08, {'postDedupTransformFunction': TWO_COPIES, 'onUnknownTransform': 'rerun'} | mode)


def run_with_a_stop(world, given, rng, memory_mb):
    """It is killed, moved or stopped by its maximum charge, at a random place."""
    cap = 0.005 + 0.0001 * rng.randint(1, 40) if rng.random() < 0.4 else None
    run = world.prepare(given, prices=PRICES, cap=cap, memory_mb=memory_mb)
    world.fail(
        lambda request: request.method != 'GET', rng.randint(2, 25), rng.choice([Fault.KILL_AFTER, Fault.MIGRATE])
    )
    if run.finish().status == 'FEE_LIMIT':
        run.set_cap(None)
        run.finish()
    assert run.status == 'SUCCEEDED', run.summary
    return run


@pytest.mark.parametrize('seed', range(SEEDS))
def test_a_random_recipe_gives_what_the_model_does(seed, monkeypatch):
    rng, world = random.Random(seed), World(seed)
    memory_mb = spill_at_once(monkeypatch) if seed % 2 else None
    given, listed = random_input(rng), [{'key': rng.choice(['k{}', 'K{} ']).format(at)} for at in range(0, 60, 7)]
    world.source(listed, 'known')
    if could_cut_a_remembered_row(given):
        assert 'could cut' in world.refusal('INVALID_INPUT', **given, datasetIds=['known'])
        del given['memoryName']
    memory, rejected, yesterday = set(), [], []
    for day in range(2):
        rows = [row | {'place': row['at'] % 1000} for row in yesterday[:30] + random_rows(rng, 1000 * day)]
        sources = {'datasetIds': [world.source(rows[:40]), world.source(rows[40:])]}
        run = run_with_a_stop(
            world,
            given | sources | {'parallelPushes': 1, 'uploadBatchSize': 10, 'unknownWriteWaitSecs': 1},
            rng,
            memory_mb,
        )
        model = expected(rows, given, listed if 'datasetIdsOfFilterItems' in given else (), memory)
        assert (run.rows, run.charged) == (model.rows, len(model.rows)), given
        rejected += model.rejected
        quarantine = world.dataset_named('rejects')
        assert [{**row, '__errors': 0} for row in (quarantine.rows if quarantine else [])] == [
            {**row, '__errors': 0} for row in rejected
        ], given
        steps = run.summary['steps']
        assert [step['rowsIn'] for step in steps] == [len(rows), *(step['rowsOut'] for step in steps[:-1])], given
        assert run.store.json('OUTPUT')['reconciles'], given
        memory, yesterday = model.remembered, rows
