"""A row that has gone is reported once, whatever follows, and no other row is."""

import pytest

from tests.stand_in.simulation import Fault

REMOVALS = {'job': 'changes', 'fields': ['id.n'], 'memoryName': 'seen', 'reportRemoved': True}
GONE = {'type': 'removed', 'fields': {}}
FIRST = {'type': 'limit', 'count': 99}  # the key is applied just before it, so the other operations come later


def shops(*numbers):
    return [{'id': {'n': number}, 'shop': 's', 'stock': 1} for number in numbers]


def pipeline(*operations):
    return {'pipeline': {'operations': list(operations), 'quarantine': {'dataset_name': 'rejects'}}}


def join(kind, key='shop'):
    return {'additionalDatasetIds': ['side'], 'joinKeys': [key], 'joinKind': kind, 'joinCardinality': 'many-to-one'}


@pytest.mark.parametrize(
    'later',
    [
        pipeline(FIRST, {'type': 'sort', 'column': 'shop'}, {'type': 'require', 'column': 'shop'}),
        pipeline(FIRST, {'type': 'where', 'expression': 'stock > 0'}, {'type': 'drop_nulls', 'column': 'shop'}),
        pipeline(FIRST, {'type': 'filter', 'column': 'shop', 'comparison': 'eq', 'value': 's'}),
        pipeline(FIRST, {'type': 'cast', 'column': 'id.n', 'to': 'string', 'on_error': 'fail'}),
        {'columns': ['shop'], 'sortBy': ['-stock']},
        {'columnsMode': 'drop', 'columns': ['id']},
        *map(join, ['inner', 'left', 'semi']),
        join('left', 'id.n'),
        join('anti', 'id.n'),
    ],
    ids=str,
)
def test_a_removal_arrives_untouched_and_once(world, later):
    world.source([{'shop': 's', 'id': {'n': 3}, 'town': 'Brno'}], 'side')
    world.output(shops(1, 2, 3), **REMOVALS)
    days = [world.output(shops(1, 2), **REMOVALS, **later) for _ in range(2)]
    assert days == [[{'id': {'n': 3}, '_change': GONE}], []]


CHECKS = pipeline({'type': 'validate_range', 'column': 'stock', 'max': 8}, {'type': 'trim', 'column': 'id.n'})


@pytest.mark.parametrize('mode', ['dedup-after-load', 'dedup-as-loading', None])
@pytest.mark.parametrize('killed_at', [None, 3, 6])
def test_a_quarantined_row_is_no_removal(world, mode, killed_at):
    function = {'preDedupTransformFunction': '(rows) => rows.map((row) => ({ ...row }))', 'onUnknownTransform': 'rerun'}
    job = REMOVALS | CHECKS | (function | {'mode': mode} if mode else {})
    rows = shops(' a', ' b', ' c', ' d')
    world.output(rows, **job)
    world.fail(lambda request: '/DEDUP-' in request.path and request.method == 'PUT', killed_at, Fault.KILL_AFTER)
    run = world.prepare(job | {'rawData': [*rows[:2], rows[2] | {'stock': 9}]}).finish()
    assert (run.status, run.rows) == ('SUCCEEDED', [{'id': {'n': 'd'}, '_change': GONE}])
    assert [row['stock'] for row in world.dataset_named('rejects').rows] == [9]


def test_held_removals_make_the_run_partial(world):
    world.output(shops(*range(10)), **REMOVALS)
    renamed = world.source([{'number': 8}, {'number': 9}])
    for day in (
        {'rawData': shops(0)},
        {'rawData': shops(*range(10)), 'limit': 9},
        {'rawData': shops(*range(8)), 'datasetIds': [renamed]},
    ):
        run = world.run(**REMOVALS, **day)
        assert (run.status, 'held back' in run.summary['message']) == ('PARTIAL', True)
        assert GONE not in [row['_change'] for row in run.rows]


def test_a_row_whose_key_has_a_null_part_is_never_reported_as_removed(world):
    job = REMOVALS | {'fields': ['a', 'b'], 'nullAsUnique': True}
    days = [world.output([{'a': 1, 'b': None, 'price': price}, {'a': 2, 'b': 2}], **job) for price in (1, 2)]
    assert [row['_change']['type'] for row in days[1]] == ['new']


@pytest.mark.parametrize(
    ('more', 'said'),
    [
        (join('full'), 'write them again'),
        (join('full') | {'job': 'changes'}, 'write them again'),
        ({'outputDatasetId': 'list', 'outputWrite': 'replace'}, 'only the new rows'),
        ({'reportRemoved': True, 'groupBy': ['shop']}, 'removals would be lost'),
        (join('left') | {'joinCardinality': 'many-to-many', 'topRows': 5}, 'could cut'),
        (pipeline(FIRST, {'type': 'explode', 'column': 'shop'}, FIRST), 'could cut'),
    ],
)
def test_pairs_that_cannot_work_are_refused(world, more, said):
    assert said in world.refusal('INVALID_INPUT', rawData=shops(1), fields=['id.n'], memoryName='seen', **more)


def test_naming_changes_turns_it_on_beside_other_sections(world):
    job = {'job': 'changes', 'fields': ['id'], 'memoryName': 'seen', 'columns': ['id', 'price']}
    days = [world.output([{'id': 1, 'price': price, 'more': 0}], **job) for price in (1, 2, 2)]
    assert days[1:] == [
        [{'id': 1, 'price': 2, '_change': {'type': 'changed', 'fields': {'price': {'old': 1, 'new': 2}}}}],
        [],
    ]


def test_the_advice_beside_a_bare_count_keeps_the_count(world):
    job = {'rawData': shops(1, 2), 'filterColumn': 'shop', 'filterValue': 's'}
    assert '"resultColumn" to "count"' in world.refusal('INVALID_INPUT', job='summarise', **job)
    assert world.run(job='auto', resultColumn='count', **job).rows == [{'count': 2}]
