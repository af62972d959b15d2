"""A scheduled input runs for days in a row. Each day's result is held against a model that shares no code with it."""

import random

import pytest

from tests.helpers import DEPTH
from tests.stand_in.simulation import LATE_BY_SECS, Fault, World

DAYS = 4
PRICES = {'delivered-row': 1, 'carried-row': 0.5}
ON_A_READ = [Fault.KILL_BEFORE, Fault.ERROR_BEFORE, Fault.REFUSE]
ON_A_WRITE = [fault for fault in Fault if fault is not Fault.LAND_IN_PART]
STOPS = (None, 'CHECKPOINTED')


def scrape(rng, day):
    """Some copies, some prices that moved, and some rows that lack the price or the title."""
    rows = [
        {'id': key, 'title': f'Title {key}', 'price': 10 + key + rng.choice([0, 0, day])}
        for key in rng.choices(range(3 * day, 40 + 3 * day), k=45)
    ]
    for row in rows[2:]:
        row.pop(rng.choice(['title', 'price', *['nothing'] * 8]), None)
    return rows


def first_copies(rows):
    return {row['id']: row for row in reversed(rows)}


class ListOfPrices:
    """People have put notes in the list, and one more of its rows opts out each day."""

    job = {'outputDatasetId': 'list', 'outputWrite': 'upsert'}

    def __init__(self, world):
        self.world, self.opted_out = world, set()
        self.rows = {key: {'id': key, 'note': f'Note {key}'} for key in range(0, 60, 4)}
        world.source(list(self.rows.values()), 'list')

    def input_for(self, day):
        self.opted_out.add(4 * day + 8)
        return self.job | {'datasetIdsOfFilterItems': [self.world.source([{'id': key} for key in self.opted_out])]}

    def due(self, rows):
        return {key: row for key, row in first_copies(rows).items() if key not in self.opted_out}

    def check(self, run, rows):
        before, due = self.rows, self.due(rows)
        updated = {key: before.get(key, {}) | row for key, row in due.items()}
        self.rows = {key: row for key, row in (before | updated).items() if key not in self.opted_out}
        for name, expected in (('list', self.rows), ('list-before-merge', before)):
            held = sorted(self.world.dataset_named(name).rows, key=lambda row: row['id'])
            assert held == [expected[key] for key in sorted(expected)], name
        counts = {name: run.summary['rows'][name] for name in ('added', 'updated', 'carried')}
        carried = len(self.rows) - len(due)
        assert counts == {'added': len(due.keys() - before), 'updated': len(due.keys() & before), 'carried': carried}
        news = [row for key, row in sorted(updated.items()) if row != before.get(key)]
        assert sorted(run.rows, key=lambda row: row['id']) == news
        charged = run.record['chargedEventCounts']
        assert (charged['delivered-row'], charged['carried-row']) == (len(news), len(self.rows) - len(news))


class ListOfNewRows(ListOfPrices):
    job = ListOfPrices.job | {'memoryName': 'seen'}

    def __init__(self, world):
        super().__init__(world)
        self.seen = set()

    def due(self, rows):
        return {key: row for key, row in super().due(rows).items() if key not in self.seen}

    def check(self, run, rows):
        super().check(run, rows)
        self.seen |= self.due(rows).keys()
        assert run.summary['memory'] == {'identities': len(self.seen)}


class FeedOfNewRows:
    def __init__(self, world):
        self.world, self.rows = world, {}

    def input_for(self, day):
        return {'memoryName': 'seen', 'outputDatasetId': 'feed'}

    def check(self, run, rows):
        held_before = len(self.rows)
        self.rows = first_copies(rows) | self.rows
        held = sorted(self.world.dataset_named('feed').rows, key=lambda row: row['id'])
        assert held == [self.rows[key] for key in sorted(self.rows)]
        assert (run.charged, run.summary['memory']) == (len(held) - held_before, {'identities': len(held)})


class FeedOfChanges:
    """The sort and the choice of columns come after the comparison, so removals have to pass them."""

    def __init__(self, world):
        self.prices = {}

    def input_for(self, day):
        watching = {'job': 'changes', 'watchFields': ['price'], 'reportRemoved': True, 'maxRemovedPercent': 100}
        return watching | {'memoryName': 'seen', 'sortBy': ['id'], 'columns': ['id', 'price']}

    def check(self, run, rows):
        before, news = self.prices, {}
        self.prices = {key: row.get('price', before.get(key)) for key, row in first_copies(rows).items()}
        for key in before | self.prices:
            if key not in before or key not in self.prices:
                news[key] = 'removed' if key in before else 'new'
            elif before[key] != self.prices[key]:
                news[key] = 'changed'
        assert [(row['id'], row['_change']['type']) for row in run.rows] == sorted(news.items())
        assert (run.charged, run.summary['memory']) == (len(news), {'identities': len(self.prices)})


MODELS = [ListOfPrices, ListOfNewRows, FeedOfNewRows, FeedOfChanges]


def finish(run, faults):
    """Resurrects the run until its summary says that it has succeeded. A fault can keep that record from it."""
    for _ in range(30):
        if run.start().outcome == 'SUCCEEDED':
            run.platform.wait(LATE_BY_SECS)
            if 'SUMMARY' in run.store.records and run.status == 'SUCCEEDED':
                return
        else:
            assert run.outcome in STOPS or Fault.REFUSE in faults, run.summary
    raise AssertionError(f'The run never succeeded: {run.summary}')


def play(model_type, seed, fault_for, days=DAYS):
    """`fault_for(day, number, request)` gives a fault or None. Gives each day's requests."""
    random.seed(seed)
    rng, world = random.Random(seed), World(seed)
    model, made = model_type(world), []
    for day in range(days):
        rows, requests, faults = scrape(rng, day), [], set()

        def intercept(request, day=day, requests=requests, faults=faults):
            requests.append(request)
            faults.add(fault := fault_for(day, len(requests), request))
            return fault

        world.intercept = intercept
        given = {'datasetIds': [world.source(rows)], 'fields': ['id'], 'uploadBatchSize': 10}
        run = world.prepare(given | model.input_for(day), prices=PRICES)
        finish(run, faults)
        model.check(run, rows)
        made.append(requests)
    return made


@pytest.mark.parametrize('model', MODELS)
def test_a_fault_at_each_request_of_a_day(model):
    """The ending meets all kinds of fault, and what comes before it a kill. The next day shows what was remembered."""
    requests = play(model, 0, lambda *_: None)[1]
    last_append = max(number for number, request in enumerate(requests, 1) if request.is_append)
    assert any(request.method != 'GET' for request in requests[last_append:])
    for at, request in enumerate(requests, 1):
        every_fault = ON_A_READ if request.method == 'GET' else ON_A_WRITE
        at_the_ending = list(every_fault)[at % 2 :: 2] if DEPTH == 1 else every_fault
        for fault in at_the_ending if at > last_append else [Fault.KILL_AFTER]:
            schedule = {(1, at): fault}
            try:
                play(model, 0, lambda day, number, _, schedule=schedule: schedule.get((day, number)), days=3)
            except AssertionError as error:
                error.add_note(f'{fault} at request {at}: {request.method} {request.path}')
                raise


@pytest.mark.parametrize('seed', range(10))
@pytest.mark.parametrize('model', MODELS)
def test_faults_on_every_day(model, seed):
    rng = random.Random(seed)
    waiting = [[rng.choice(list(Fault)) for _ in range(4)] for _ in range(DAYS)]

    def fault_for(day, _, request):
        strikes = waiting[day] and rng.random() < (0.02 if request.method == 'GET' else 0.15)
        return waiting[day].pop() if strikes else None

    play(model, seed, fault_for)
