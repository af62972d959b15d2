"""Runs that share a memory, and that crash, overlap and compact it: no row is skipped, and none is forgotten."""

import random

import pytest

from dataset_merge.memory import baselines, identities
from tests.helpers import keyed
from tests.stand_in.simulation import LATE_BY_SECS, Fault, World, run_together


@pytest.mark.parametrize('job', ['merge', 'changes'])
@pytest.mark.parametrize('seed', range(20))
def test_sequences_of_runs(monkeypatch, job, seed):
    monkeypatch.setattr(identities, 'PART_SEGMENTS_MAX', 2)
    monkeypatch.setattr(identities, 'SEGMENT_IDENTITIES', 60)
    monkeypatch.setattr(baselines, 'PART_SEGMENTS_MAX', 2)
    rng, world = random.Random(seed), World(seed)
    runs, remembered = [], set()

    def prepare(keys):
        given = {'job': job, 'fields': ['key'], 'ignoreFields': ['at'], 'memoryName': 'seen', 'uploadBatchSize': 10}
        runs.append(world.prepare(given | {'datasetIds': [world.source(keyed(keys))]}))
        return runs[-1]

    def delivered():
        return {row['key'] for run in runs for row in run.rows}

    def strike(request):
        odds = 0.12 if '/MEMORY' in request.path else 0.02
        return rng.choice(list(Fault)) if rng.random() < odds else None

    world.intercept = strike
    for _ in range(7):
        asked = {prepare(keys): set(keys) for keys in (rng.sample(range(150), 35) for _ in range(rng.randint(1, 3)))}
        stopped = [run for run in runs if run not in asked and run.outcome != 'SUCCEEDED']
        run_together(*asked, *rng.sample(stopped, min(1, len(stopped))))
        for run, keys in asked.items():
            assert run.outcome not in ('STATE_CORRUPT', 'STATE_MISMATCH', 'INTERNAL_ERROR'), run.summary
            assert remembered.isdisjoint(row['key'] for row in run.rows), 'an identity was forgotten'
            assert run.outcome != 'SUCCEEDED' or keys <= delivered(), 'a row was skipped'
        remembered |= {row['key'] for run in runs if run.outcome == 'SUCCEEDED' for row in run.rows}
    world.intercept = lambda request: None
    world.wait(LATE_BY_SECS)
    last = prepare(range(150)).start()
    assert (last.outcome, delivered()) == ('SUCCEEDED', set(range(150)))
    assert remembered.isdisjoint(row['key'] for row in last.rows)
