"""Small jobs, each with a judge that looks only at what the destinations hold and what was charged."""

import hashlib
from collections import Counter

from tests.helpers import PRICES, ats, keyed
from tests.stand_in.platform import to_json

SOURCE = [row | {'half': row['at'] / 2} for row in keyed(at * 37 % 70 for at in range(100))]
FIRSTS = list(range(70))
OTHER_WRITER = {'other': 'writer'}


class Scenario:
    settings = {}
    prices = PRICES
    cap = 10

    def __init__(self, world):
        self.world = world
        sources = [world.source(self.source()[:55]), world.source(self.source()[55:])]
        actor_input = {'datasetIds': sources, 'fields': ['key'], 'uploadBatchSize': 10, 'parallelPushes': 3}
        self.run = world.prepare(actor_input | self.settings, prices=self.prices, cap=self.cap)

    def source(self):
        return SOURCE

    def delivered(self):
        return self.run.rows

    def count_chargeable(self):
        return len(self.run.dataset.lines)

    def on_request(self, request):
        pass

    def on_stop(self):
        """What a user does before resurrecting a run that stopped."""

    def check_at_any_moment(self):
        assert self.run.charged <= self.count_chargeable(), 'charged for a row that was not delivered'

    def check_rows(self):
        assert sorted(ats(self.delivered())) == FIRSTS

    def check_at_the_end(self):
        self.check_rows()
        assert self.run.charged == self.count_chargeable()
        assert self.run.summary['deliveredRowsAcked'] == len(self.delivered())
        assert self.run.summary['rows']['read'] == len(self.source())


class Parallel(Scenario):
    def check_rows(self):
        super().check_rows()
        assert self.run.summary['rows']['duplicates'] == len(SOURCE) - len(FIRSTS)


class Ordered(Scenario):
    settings = {'parallelPushes': 1}

    def check_rows(self):
        assert ats(self.delivered()) == FIRSTS


class Identical(Scenario):
    """Only counting can tell these rows apart, and the dataset already holds some more of them."""

    settings = {'fields': []}

    def __init__(self, world):
        super().__init__(world)
        self.run.dataset.lines += [to_json({'same': 1})] * 15

    def source(self):
        return [{'same': 1.0}] * 70

    def delivered(self):
        return self.run.rows[15:]

    def count_chargeable(self):
        return len(self.run.dataset.lines) - 15

    def check_rows(self):
        assert len(self.delivered()) == 70


class Shared(Scenario):
    """Another writer keeps appending to the same dataset."""

    settings = {'outputDatasetId': 'shared'}

    def __init__(self, world):
        super().__init__(world)
        self.shared = world.add_dataset([OTHER_WRITER] * 7, 'shared')

    def on_request(self, request):
        if self.world.random.random() < 0.3:
            self.shared.lines.append(to_json(OTHER_WRITER))

    def delivered(self):
        return [row for row in self.shared.rows if row != OTHER_WRITER]

    def count_chargeable(self):
        return len(self.shared.lines) - self.shared.lines.count(to_json(OTHER_WRITER))


class Capped(Ordered):
    """The cap allows 25 rows, then 43, then all."""

    cap = 0.0075

    def on_stop(self):
        if self.run.outcome == 'FEE_LIMIT':
            assert self.run.charged == self.count_chargeable() == round((self.cap - 0.005) / 0.0001)
            self.cap = 0.0093 if self.cap < 0.0093 else 1
            self.run.set_cap(self.cap)

    def check_at_any_moment(self):
        super().check_at_any_moment()
        assert 0.005 + self.count_chargeable() * 0.0001 <= self.cap + 1e-9


class Records(Scenario):
    settings = {'outputTo': 'key-value-store', 'mode': 'dedup-as-loading'}

    def __init__(self, world):
        super().__init__(world)
        self.bodies = {}

    def on_request(self, request):
        if request.method == 'PUT' and '/OUTPUT-' in request.path:
            assert self.bodies.setdefault(request.path, request.body) == request.body, 'a record was rewritten'

    def delivered(self):
        return [row for rows in self.run.output_records.values() for row in rows]

    def count_chargeable(self):
        return len(self.delivered())

    def check_rows(self):
        assert sorted(ats(self.delivered())) == FIRSTS
        listed = {record['key']: record['sha256'] for record in self.run.summary['outputRecords']}
        assert listed == {
            key: hashlib.sha256(self.run.store.records[key]).hexdigest() for key in self.run.output_records
        }


class CappedRecords(Records, Capped):
    settings = {'outputTo': 'key-value-store', 'parallelPushes': 2}


class Duplicates(Scenario):
    settings = {'output': 'duplicate-items', 'mode': 'dedup-as-loading', 'parallelPushes': 2}

    def check_rows(self):
        assert ats(self.delivered()) == list(range(70, 100))
        assert Counter(row['duplicationKey'] == str(row['key']) for row in self.delivered()) == {True: 30}


class KeepLast(Scenario):
    settings = {'keep': 'last', 'parallelPushes': 1}

    def check_rows(self):
        assert ats(self.delivered()) == list(range(30, 100))


class MatchRules(Scenario):
    settings = {
        'fields': [],
        'keep': 'merged',
        'matchRules': [{'conditions': [{'field': name}]} for name in ('key', 'at')],
    }


class Quarantine(Scenario):
    """Two checks, whose rejected rows must be numbered the same wherever the reads are cut."""

    settings = {
        'fields': [],
        'pipeline': {
            'operations': [
                {'id': 'early', 'type': 'validate_range', 'column': 'at', 'max': 84},
                {'id': 'small', 'type': 'validate_range', 'column': 'half', 'max': 34.5},
            ],
            'quarantine': {'dataset_name': 'rejects'},
        },
    }

    def check_rows(self):
        super().check_rows()
        assert sorted(ats(self.world.dataset_named('rejects').rows)) == list(range(70, 100))
        assert self.run.store.json('OUTPUT')['outcome'] == 'completed_with_rejects'


class DuplicateReport(Scenario):
    settings = {'job': 'check-duplicates'}

    def check_rows(self):
        written, report = ats(self.delivered()), self.run.store.json('OUTPUT')
        assert (len(written), len(report)) == (60, 30)
        for group in report.values():
            assert [written[index] for index in group['outputIndexes']] == group['originalIndexes']


class Remembered(Scenario):
    settings = {'memoryName': 'seen'}

    def check_rows(self):
        super().check_rows()
        self.world.intercept = self.world.after_each_effect = lambda *_: None
        assert self.world.run(**self.run.input).rows == []


class Changes(Remembered):
    settings = {'memoryName': 'seen', 'job': 'changes'}


class LaterChanges(Changes):
    """The memory is not empty, so the rows are staged."""

    def __init__(self, world):
        world.run(rawData=[{'key': 'of an earlier day'}], fields=['key'], **self.settings)
        super().__init__(world)


class QueriedChanges(Scenario):
    """The memory notes the changes that the query drops, and those that it keeps once they are delivered."""

    settings = Changes.settings | {'query': 'SELECT at WHERE at < 50'}

    def check_rows(self):
        assert sorted(ats(self.delivered())) == FIRSTS[:50]
        self.world.intercept = lambda request: None
        assert self.world.output(SOURCE, fields=['key'], **Changes.settings) == []


class Queried(Scenario):
    settings = {'query': 'SELECT key, min(at) AS at GROUP BY key HAVING at < 60 ORDER BY -at'}

    def check_rows(self):
        assert ats(self.delivered()) == FIRSTS[:60][::-1]


class Compared(Scenario):
    settings = {'compareWith': 'before', 'reportRemoved': True, 'parallelPushes': 1}

    def __init__(self, world):
        world.source([*SOURCE[:20], *({'key': f'gone {at}', 'at': at} for at in range(200, 215))], 'before')
        super().__init__(world)

    def check_rows(self):
        assert ats(self.delivered()) == [*FIRSTS[20:], *range(200, 215)]


class SeveralSteps(Remembered):
    """Steps that stream, two of which must catch up after a restart."""

    settings = Remembered.settings | {
        'where': 'half >= 0',
        'pipeline': {
            'operations': [{'type': 'validate_range', 'column': 'at', 'max': 89}, {'type': 'limit', 'count': 80}],
            'quarantine': {'dataset_name': 'rejects'},
        },
        'columns': ['at'],
    }

    def check_rows(self):
        assert sorted(ats(self.world.dataset_named('rejects').rows)) == list(range(90, 100))
        assert [step['rowsOut'] for step in self.run.summary['steps']] == [100, 100, 90, 70, 70, 70, 70]
        super().check_rows()


class Sorted(Remembered):
    settings = Remembered.settings | {'compute': {'rank': '-half'}, 'sortBy': ['rank'], 'topRows': 70}

    def check_rows(self):
        assert ats(self.delivered()) == FIRSTS[::-1]
        super().check_rows()


class WithAFunction(Sorted):
    """Each row gets another mark whenever the function is called."""

    settings = Sorted.settings | {
        'postDedupTransformFunction': '(rows) => rows.map((row) => ({ ...row, mark: Math.random() }))',
        'onUnknownTransform': 'rerun',
    }


class WithFunctionsByPages(Remembered):
    settings = Remembered.settings | {
        'mode': 'dedup-as-loading',
        'preDedupTransformFunction': '(rows) => rows.map((row) => ({ ...row, mark: Math.random() }))',
        'postDedupTransformFunction': '(rows, { persistedSharedObject: s }) => rows.map((row) => ({ ...row, nth: s.n = (s.n ?? 0) + 1 }))',
        'topRows': 70,
        'onUnknownTransform': 'rerun',
    }

    def check_rows(self):
        assert [row['nth'] for row in self.delivered()] == list(range(1, 71))
        super().check_rows()


class Upsert(Scenario):
    """The cap is met among the news, and then when the rows that it carries over are counted in."""

    settings = {'outputDatasetId': 'list', 'outputWrite': 'upsert', 'parallelPushes': 1}
    prices = PRICES | {'carried-row': 0.00005}
    cap = 0.01

    def __init__(self, world):
        super().__init__(world)
        self.present = world.add_dataset([{'key': key, 'at': key} for key in range(60, 110)], 'list')

    def on_stop(self):
        if self.run.outcome == 'FEE_LIMIT':
            assert self.world.dataset_named('list') is self.present
            self.cap += 0.003
            self.run.set_cap(self.cap)

    def check_at_any_moment(self):
        super().check_at_any_moment()
        carried = self.run.record['chargedEventCounts']['carried-row']
        assert not carried or self.present.name != 'list'
        assert 0.005 + self.run.charged * 0.0001 + carried * 0.00005 <= self.cap + 1e-9

    def check_rows(self):
        assert ats(self.delivered()) == FIRSTS
        assert ats(self.world.dataset_named('list').rows) == list(range(110))
        assert self.run.record['chargedEventCounts']['carried-row'] == self.run.summary['rows']['carried'] == 40


class Replace(Scenario):
    settings = {'outputDatasetId': 'list', 'outputWrite': 'replace'}

    def check_rows(self):
        super().check_rows()
        assert sorted(ats(self.world.dataset_named('list').rows)) == FIRSTS


ON_NODE = [WithAFunction, WithFunctionsByPages]
SCENARIOS = [
    SeveralSteps,
    Sorted,
    KeepLast,
    MatchRules,
    Quarantine,
    DuplicateReport,
    Remembered,
    Changes,
    LaterChanges,
    QueriedChanges,
    Queried,
    Compared,
    Parallel,
    Ordered,
    Identical,
    Shared,
    Capped,
    Records,
    CappedRecords,
    Duplicates,
    Upsert,
    Replace,
]
