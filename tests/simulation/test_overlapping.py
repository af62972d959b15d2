"""Runs that share a memory or a list overlap and meet faults, and the result is as if they had come one by one."""

import random
from collections import Counter

import pytest

from dataset_merge.storages.turn import LAPSE_SECS
from tests.helpers import DEPTH
from tests.stand_in.simulation import LATE_BY_SECS, Fault, World, run_together

SEEDS = range(20 * DEPTH)
PRICES = {'delivered-row': 1, 'carried-row': 1}
ENDINGS = ('SUCCEEDED', 'STATE_MISMATCH')


class Shared:
    """Each run brings 25 rows: ten that all have, ten that it shares with the next, and five that only it has."""

    job = {}

    def __init__(self, seed):
        random.seed(seed)
        self.world, self.runs = World(seed), []
        self.world.after_each_effect = self.check_at_any_moment

    def ids_of(self, author):
        return [*range(10), *range(100 + 5 * author, 110 + 5 * author), *range(1000 + 5 * author, 1005 + 5 * author)]

    def prepare(self, author):
        source = self.world.source([{'id': each, 'price': each} for each in self.ids_of(author)])
        given = {'datasetIds': [source], 'fields': ['id'], 'uploadBatchSize': 10, 'parallelPushes': 2}
        self.runs.append(run := self.world.prepare(given | self.job, prices=PRICES))
        run.author = author
        return run

    def check_at_any_moment(self):
        pass

    def end(self, rng):
        """A stopped run is resurrected, or given up and followed by the next scheduled run with the same rows."""
        self.world.intercept = lambda _: None
        for run in self.runs.copy():
            if run.outcome != 'SUCCEEDED' and rng.random() < 0.6:
                assert run.finish().outcome in ENDINGS, run.summary
            if run.outcome != 'SUCCEEDED':
                assert self.prepare(run.author).finish().outcome == 'SUCCEEDED'
                if rng.random() < 0.5:
                    assert run.finish().outcome in ENDINGS, run.summary
        self.world.wait(LATE_BY_SECS)
        self.check_at_the_end({each for run in self.runs for each in self.ids_of(run.author)})


class AMemory(Shared):
    job = {'memoryName': 'seen', 'outputDatasetId': 'all'}

    def check_at_any_moment(self):
        rows = output.rows if (output := self.world.dataset_named('all')) else []
        assert len({row['id'] for row in rows}) == len(rows), 'a row was doubled'
        assert sum(run.charged for run in self.runs) <= len(rows), 'a row was charged twice'

    def check_at_the_end(self, ids):
        assert {row['id'] for row in self.world.dataset_named('all').rows} == ids
        assert all(run.outcome != 'STATE_MISMATCH' for run in self.runs)
        assert self.prepare(0).finish().summary['memory'] == {'identities': len(ids)}


class AList(Shared):
    job = {'outputDatasetId': 'list', 'outputWrite': 'upsert'}

    def __init__(self, seed):
        super().__init__(seed)
        self.world.source([{'id': 'older'}], 'list-before-merge')
        self.world.source([{'id': each} for each in range(-20, 5)], 'list')
        self.published = set(range(-20, 5))

    def check_at_any_moment(self):
        world = self.world
        assert all(dataset.name == 'list-before-merge' for dataset in world.deleted)
        assert world.dataset_named('list') or world.dataset_named('list-before-merge')
        if present := world.dataset_named('list'):
            ids = [row['id'] for row in present.rows]
            authors = [author for author in range(4) if 1000 + 5 * author in ids]
            whole = {*range(-20, 5), *(each for author in authors for each in self.ids_of(author))}
            assert sorted(ids) == sorted(whole), 'the list is not whole'
            assert whole >= self.published, 'a published row was lost'
            self.published = whole

    def check_at_the_end(self, ids):
        assert self.published == ids | set(range(-20, 0))
        assert {dataset.name for dataset in self.world.datasets.values()} == {None, 'list', 'list-before-merge'}
        charged_for = Counter(row['id'] for run in self.runs if run.charged for row in run.rows)
        assert set(charged_for.values()) <= {1}, 'a row was charged twice'
        assert {row['id'] for run in self.runs for row in run.rows} == ids, 'some news reached no feed'
        assert all(run.charged == len(run.rows) for run in self.runs if run.outcome == 'SUCCEEDED')


class AListAndAMemory(AList):
    job = AList.job | {'memoryName': 'seen'}


KINDS = [AMemory, AList, AListAndAMemory]


def overlap(shared, authors, fault_for):
    """`fault_for(run, number, request)` counts each run's requests by themselves. Gives how many each has made."""
    made, world = Counter(), shared.world

    def intercept(request):
        made[request.sender] += 1
        return fault_for(request.sender, made[request.sender], request)

    world.intercept = intercept
    began = world.clock.now
    run_together(*map(shared.prepare, authors))
    assert world.clock.now - began < len(authors) * 2 * LAPSE_SECS, 'a run waited too long'
    return made


@pytest.mark.parametrize('seed', SEEDS)
@pytest.mark.parametrize('kind', KINDS)
def test_three_runs_overlap_with_a_fault_in_each(kind, seed):
    rng, shared, struck = random.Random(seed), kind(seed), set()

    def fault_for(run, _, request):
        is_a_marker = 'TURN-' in request.url
        if run not in struck and rng.random() < (0.02 if request.method == 'GET' or is_a_marker else 0.15):
            struck.add(run)
            return rng.choice(list(Fault))
        return None

    overlap(shared, range(3), fault_for)
    shared.end(rng)


@pytest.mark.parametrize('kind', KINDS)
def test_runs_that_meet_no_fault_all_succeed_and_leave_no_marker(kind):
    shared = kind(0)
    overlap(shared, range(4), lambda *_: None)
    assert [run.outcome for run in shared.runs] == ['SUCCEEDED'] * 4
    assert not [key for store in shared.world.stores.values() for key in store.records if key[:4] in ('TURN', 'UNFI')]
    shared.end(random.Random(0))


@pytest.mark.parametrize('kind', KINDS)
def test_a_fault_at_each_request_of_one_run_while_another_overlaps(kind):
    clean = kind(0)
    requests = overlap(clean, range(2), lambda *_: None)
    for index, run in enumerate(clean.runs):
        for at in range(1, requests[run] + 1, 2 if DEPTH == 1 else 1):
            shared, rng = kind(0), random.Random(at)
            fault = rng.choice([Fault.KILL_AFTER, Fault.KILL_AND_LAND_LATE, rng.choice(list(Fault))])

            def fault_for(run, number, _, wanted=(index, at), fault=fault):
                return fault if (run.author, number) == wanted else None

            overlap(shared, range(2), fault_for)
            shared.end(rng)
