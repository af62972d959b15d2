"""The cleaning jobs and pipeline documents."""

import json
import tracemalloc

import jsonschema
import pytest
import respx

from dataset_merge.machine import Machine
from dataset_merge.steps.catalogue import OPERATIONS
from dataset_merge.steps.operation import Check
from dataset_merge.steps.rows import DropNulls
from tests.helpers import ABSENT, PRICES, ROOT, ats, is_append, keyed
from tests.stand_in.simulation import Fault

SCHEMA = json.loads((ROOT / 'docs/schemas/pipeline.json').read_text())
REJECTED = object()
CHECK = {'id': 'check', 'type': 'validate_email', 'column': 'key'}
JOIN = {'job': 'join', 'joinKeys': ['key']}


def pipeline(world, rows, *operations, other=None, **more):
    document = {
        'operations': [{'id': f'step-{number}'} | operation for number, operation in enumerate(operations)],
        'quarantine': {'dataset_name': 'rejects'},
    }
    actor_input = {'datasetIds': [world.source(rows)], 'pipeline': document, 'parallelPushes': 1} | more
    if other is not None:
        actor_input['additionalDatasetIds'] = [world.source(other, name='theirs')]
        document['inputs'] = {'other': {'format': 'apify_dataset', 'dataset_id': 'theirs'}}
    return actor_input


@pytest.mark.parametrize('name', OPERATIONS)
def test_each_example_in_the_reference(world, name):
    example = OPERATIONS[name].EXAMPLE
    actor_input = pipeline(world, example.rows, {'type': name, **example.settings}, other=example.other)
    jsonschema.validate(actor_input['pipeline'], SCHEMA)
    run = world.run(**actor_input)
    assert json.dumps(run.rows) == json.dumps(example.result)
    assert run.store.json('OUTPUT')['reconciles']


@pytest.mark.parametrize(
    ('operation', 'cases'),
    [
        ({'type': 'cast', 'to': 'int64'}, [(True, 1), ('1e3', 1000), (2**63, REJECTED), ('1e999999999', REJECTED), ([1], REJECTED)]),
        ({'type': 'cast', 'to': 'float64'}, [('0.1', 0.1), (2**53 + 1, REJECTED), ('nan', None), ('inf', REJECTED), ('1_0', REJECTED)]),
        ({'type': 'cast', 'to': 'bool'}, [(' TRUE', True), (0, False), (2, REJECTED)]),
        ({'type': 'cast', 'to': 'string'}, [(2**70, str(2**70)), (False, 'false'), (None, None)]),
        (
            {'type': 'parse_number'},
            [('$1,299.50', 1299.5), ('1,234,567', 1234567), ('1,234', 1234), ('(5.00)', -5), ('-US$ 3', -3), ('.5', 0.5), ('12 CZK', 12), ('5k', 5000), ('3-4', REJECTED), ('1,2,3', REJECTED), ('', None)],
        ),
        ({'type': 'parse_number', 'thousands': ','}, [('₹1,23,456', 123456), ('1,234', 1234), ('1 234', REJECTED)]),
        ({'type': 'parse_number', 'decimal': ','}, [('1\u00a0234,5', 1234.5), ('1.234', 1234), ('1.5', REJECTED)]),
        ({'type': 'parse_date', 'format': 'unix_ms'}, [(86_400_000, '1970-01-02T00:00:00Z'), (1e30, REJECTED)]),
        ({'type': 'parse_date', 'format': '%Y%m%d %H:%M%z'}, [('20260301 10:00+0100', '2026-03-01T10:00:00+01:00'), ('20260230 10:00+0100', REJECTED)]),
        ({'type': 'normalize_url'}, [('HTTP://münchen.example:80/../a#/b', 'http://xn--mnchen-3ya.example/a#/b'), ('ann@shop.example', REJECTED), ('ftp://a.example', REJECTED)]),
        ({'type': 'validate_email'}, [('józef+a@b.co.uk',) * 2, ('a..b@c.example', REJECTED), ('a@b.example\n', REJECTED), (5, REJECTED)]),
        ({'type': 'replace', 'pattern': '.', 'replacement': '$1'}, [('a.b', 'a$1b')]),
        ({'type': 'replace', 'pattern': '(?P<n>x*)y', 'replacement': '$$${n}', 'regex': True}, [('\ud83dxxy y', '\ud83d$xx $')]),
        ({'type': 'replace', 'pattern': r'\s*', 'replacement': '-', 'regex': True}, [('éa', '-é-a-')]),
        ({'type': 'validate_regex', 'pattern': '^(a+)+$'}, [('a' * 5000 + 'b', REJECTED), ('aa', 'aa')]),
    ],
)  # fmt: skip
def test_values(world, operation, cases):
    run = world.run(**pipeline(world, keyed(before for before, _ in cases), {'column': 'key', **operation}))
    written = {row['at']: row['key'] for row in run.rows}
    assert [written.get(at, REJECTED) for at in range(len(cases))] == [after for _, after in cases]


def example_of(name):
    return {'type': name, **OPERATIONS[name].EXAMPLE.settings}


@pytest.mark.parametrize('name', [name for name, model in OPERATIONS.items() if issubclass(model, Check)])
def test_only_require_rejects_a_null_or_a_missing_value(world, name):
    rows = keyed([None, ABSENT], 'x')
    assert world.run(**pipeline(world, rows, example_of(name))).rows == ([] if name == 'require' else rows)


def test_edits_and_checks_take_several_columns(world):
    rows = [{'a': ' 1', 'b': '2 ', 'c': ' 3'}, {'a': '4', 'b': 'x'}, {'b': ' 5'}]
    both = {'columns': ['a', 'b']}
    run = world.run(**pipeline(world, rows, {'type': 'trim', **both}, {'type': 'cast', 'to': 'int64', **both}))
    assert run.rows == [{'a': 1, 'b': 2, 'c': ' 3'}, {'b': 5}]
    assert [row['__errors']['column'] for row in world.dataset_named('rejects').rows] == ['b']


@pytest.mark.parametrize(
    ('operation', 'rows', 'result'),
    [
        ({'type': 'drop_nulls'}, [{'a': 1, 'b': None}, {'a': 0}], [{'a': 0}]),
        ({'type': 'deduplicate'}, [{'a': 1, 'b': 2}, {'b': 2, 'a': 1}, {'a': 1}], [{'a': 1, 'b': 2}, {'a': 1}]),
        ({'type': 'explode', 'columns': ['a', 'b']}, [{'a': [1, 2], 'b': [3]}], [{'a': 1, 'b': 3}, {'a': 2, 'b': None}]),
        ({'type': 'extract', 'column': 'a', 'pattern': r'\d+'}, [{'a': 'no. 42'}, {}], [{'a': '42'}, {}]),
        ({'type': 'filter', 'columns': ['a', 'b'], 'comparison': 'eq', 'value': 1}, [{'a': 1, 'b': 2}, {'a': 1, 'b': 1}], [{'a': 1, 'b': 1}]),
        ({'type': 'flatten', 'column': 'a'}, [{'a': {'x': 1}, 'b': {'x': 2}}], [{'a.x': 1, 'b': {'x': 2}}]),
        ({'type': 'sort', 'column': 'a'}, [{}, {'a': 'x'}, {'a': 2}, {'a': '1'}], [{'a': '1'}, {'a': 2}, {'a': 'x'}, {}]),
    ],
)  # fmt: skip
def test_other_ways_to_use_an_operation(world, operation, rows, result):
    assert world.run(**pipeline(world, rows, operation)).rows == result


def test_untouched_values_keep_their_spelling_and_nested_ones_can_be_changed(world):
    world.respell = False
    line = b'{"n":1.10000000000000000001,"a":{"list":[{"s":" x "}]},"big":1e999}'
    run = world.run(**pipeline(world, [line, b'{"n":2}'], {'type': 'trim', 'column': 'a.list.0.s'}))
    assert run.dataset.lines == [line.replace(b' x ', b'x'), b'{"n":2}']


@pytest.mark.parametrize(('redact', 'shown'), [(True, None), (False, 'nope')])
def test_a_rejected_row_goes_to_the_quarantine_with_its_reason_and_for_free(world, redact, shown):
    actor_input = pipeline(
        world, keyed([' a@b.example', ' nope ']), {'type': 'trim', 'column': 'key'}, CHECK, redactValues=redact
    )
    run = world.prepare(actor_input, prices=PRICES).start()
    errors = {
        'operation_id': 'check',
        'column': 'key',
        'reason': 'The value is not an email address.',
        'original_value': shown,
    }
    assert world.dataset_named('rejects').rows == [{'at': 1, 'key': 'nope', '__errors': errors}]
    report = run.store.json('OUTPUT')
    assert (report['outcome'], report['outputs']['quarantined']['dataset'], run.charged) == (
        'completed_with_rejects',
        'rejects',
        1,
    )
    assert report['rows'] == {'read': 2, 'added': 0, 'written': 1, 'dropped': 0, 'quarantined': 1}
    assert b'nope' not in b''.join(run.store.records.values())


def test_each_run_adds_its_rejects_to_the_same_quarantine(world):
    for bad in ('one', 'two'):
        world.run(**pipeline(world, keyed([bad]), CHECK))
    assert [row['key'] for row in world.dataset_named('rejects').rows] == ['one', 'two']


def test_a_check_that_rejects_nothing_creates_no_quarantine(world):
    run = world.run(**pipeline(world, keyed(['a@b.example']), CHECK))
    assert (world.dataset_named('rejects'), run.store.json('OUTPUT')['outputs']['quarantined']['dataset']) == (
        None,
        None,
    )


def test_a_row_that_goes_missing_makes_the_run_unreconciled(world, monkeypatch):
    monkeypatch.setattr(DropNulls, 'apply', lambda self, batch, work: batch.keep([True, False]))
    run = world.run(**pipeline(world, keyed('ab'), {'type': 'drop_nulls'}))
    report = run.store.json('OUTPUT')
    assert (run.status, report['outcome'], report['reconciles']) == ('PARTIAL', 'unreconciled', False)


def test_the_report_stands_when_only_the_last_charge_fails(world):
    world.fail(lambda request: request.is_charge, 1, Fault.REFUSE)
    run = world.prepare(pipeline(world, keyed(['a@b.example']), CHECK), prices=PRICES).start()
    assert (run.status, run.start().status, run.store.json('OUTPUT')['outcome']) == (
        'CHARGE_REJECTED',
        'SUCCEEDED',
        'completed',
    )


def test_set_null_keeps_the_row_and_creates_no_quarantine(world):
    run = world.run(**pipeline(world, keyed(['x', ABSENT]), CHECK | {'on_error': 'set_null'}))
    assert (run.rows, world.dataset_named('rejects')) == ([{'at': 0, 'key': None}, {'at': 1}], None)


def test_fail_stops_before_any_write_however_late_the_bad_row_is(world):
    rows = keyed(['a@b.example'] * 5000 + ['secret'])
    run = world.prepare(pipeline(world, rows, CHECK | {'on_error': 'fail'}, uploadBatchSize=10)).start()
    assert (run.status, run.rows, run.store.json('OUTPUT')['outcome']) == ('DATA_ERROR', [], 'failed')
    assert ('5,000' in run.summary['message'], 'secret' in run.summary['message']) == (True, False)


def test_a_broken_join_stops_before_even_the_quarantine_is_written(world):
    join = {'type': 'join', 'input': 'other', 'keys': ['key'], 'cardinality': 'many-to-one'}
    world.refusal(
        'DATA_ERROR', **pipeline(world, keyed(['bad'] * 3000), CHECK, join, other=keyed('aa'), uploadBatchSize=10)
    )


def test_a_column_is_checked_where_it_is_used(world):
    rename, keep_none = {'type': 'rename', 'column': 'key', 'to': 'name'}, {'type': 'limit', 'count': 0}
    assert world.run(**pipeline(world, keyed('a'), keep_none, rename, {'type': 'trim', 'column': 'name'})).rows == []
    message = world.refusal('FIELD_NOT_FOUND', **pipeline(world, keyed('a'), rename, {'type': 'trim', 'column': 'key'}))
    assert 'step-1' in message
    late = keyed([ABSENT] * 3000 + ['a'])
    assert len(world.run(**pipeline(world, late, {'type': 'drop_nulls', 'column': 'key'})).rows) == 1


def test_later_operations_can_use_what_a_join_or_a_group_adds(world):
    run = world.run(
        **pipeline(
            world,
            keyed('aab'),
            {'type': 'join', 'input': 'other', 'keys': ['key'], 'cardinality': 'many-to-one'},
            {'type': 'group_by', 'column': 'owner.name', 'aggregations': [{'function': 'sum', 'column': 'at_right'}]},
            {'type': 'filter', 'column': 'at_right_sum', 'comparison': 'gt', 'value': 0},
            other=[{'key': 'a', 'at': 7, 'owner': {'name': 'Ann'}}],
        )
    )
    assert run.rows == [{'owner.name': 'Ann', 'at_right_sum': 14}]


def test_a_rename_never_overwrites_a_value_and_can_swap_names(world):
    world.refusal('DATA_ERROR', **pipeline(world, keyed('a'), {'type': 'rename', 'column': 'key', 'to': 'at'}))
    swap = {'type': 'rename', 'columns': ['key', 'at'], 'to': ['at', 'key']}
    assert world.run(**pipeline(world, keyed('a'), swap)).rows == [{'key': 0, 'at': 'a'}]


def test_rows_that_an_earlier_operation_removes_cause_no_error(world):
    rows, only_first = [{'e': 'a'}, {'e': 'b', 'email': 'c'}], {'type': 'limit', 'count': 1}
    assert world.run(**pipeline(world, rows, only_first, {'type': 'rename', 'column': 'e', 'to': 'email'})).rows == [
        {'email': 'a'}
    ]


def test_sorted_rows_land_in_order_even_with_parallel_writes(world):
    keys = [2**63 + (at * 37) % 400 for at in range(400)]
    run = world.run(
        **pipeline(world, keyed(keys), {'type': 'sort', 'column': 'key'}, parallelPushes=5, uploadBatchSize=10)
    )
    assert [row['key'] for row in run.rows] == sorted(keys)


def test_a_documents_errors_come_all_at_once(world):
    operations = [
        {'id': 'one', 'type': 'trimm', 'column': 'a'},
        {'id': 'two', 'type': 'replace', 'column': 'a', 'pattern': '(?=x)', 'regex': True},
        {'id': 'three', 'type': 'limit', 'cuont': 1},
        CHECK,
        {'id': 'between', 'type': 'union', 'inputs': ['nowhere']},
        CHECK,
    ]
    message = world.refusal('INVALID_INPUT', rawData=[{}], pipeline=json.dumps({'operations': operations}))
    for expected in (
        'mean "trim"',
        '"two"',
        'lookaround',
        'mean "count"',
        'id "check"',
        '"nowhere"',
        'quarantine',
    ):
        assert expected in message


@pytest.mark.parametrize('name', sorted(OPERATIONS))
def test_any_operation_may_stand_between_two_checks(world, name):
    example = OPERATIONS[name].EXAMPLE
    check = {'type': 'validate_regex', 'column': next(iter(example.result[0])), 'pattern': ''}
    first = {'type': 'validate_regex', 'column': next(iter(example.rows[0])), 'pattern': '^[^!]'}
    unfit = dict.fromkeys(example.rows[0], '!')
    run = world.run(**pipeline(world, [unfit, *example.rows], first, example_of(name), check, other=example.other))
    assert run.rows == example.result
    assert run.store.json('OUTPUT')['operations'][0]['rejected'] == 1


def test_a_document_as_text_can_name_its_source_and_leave_its_sink_unnamed(world):
    document = {
        'version': '1',
        'source': {'format': 'apify_dataset', 'dataset_id': 'leads'},
        'operations': [{'id': 'loud', 'type': 'uppercase', 'column': 'key'}],
        'sink': {'format': 'apify_dataset', 'dataset_name': None},
    }
    assert world.run(datasetId=world.source(keyed('a'), 'leads'), pipeline=json.dumps(document)).rows == keyed('A')


def test_a_document_can_read_only_what_the_run_was_given(world):
    actor_input = pipeline(world, keyed('a'), {'type': 'union', 'inputs': ['other']}, other=[{}])
    assert 'additionalDatasetIds' in world.refusal('INVALID_INPUT', **actor_input | {'additionalDatasetIds': []})
    actor_input['pipeline']['source'] = {'dataset_id': 'theirs'}
    assert '"source"' in world.refusal('INVALID_INPUT', **actor_input)


def test_a_sink_names_the_output(world):
    world.run(rawData=keyed('a'), pipeline={'operations': [], 'sink': {'dataset_name': 'clean'}})
    assert world.dataset_named('clean').rows == keyed('a')


@respx.mock
def test_a_downloaded_document_is_frozen_with_the_plan(world):
    link = respx.get('https://files.example/clean.json').respond(
        json={'operations': [{'id': 'few', 'type': 'limit', 'count': 25}]}
    )
    world.fail(is_append, 2, Fault.KILL_AFTER)
    actor_input = {
        'rawData': keyed(range(50)),
        'pipelineUrl': 'https://files.example/clean.json',
        'uploadBatchSize': 10,
    }
    run = world.prepare(actor_input).start()
    link.respond(content=b' ' * 2**21)
    assert sorted(ats(run.finish().rows)) == list(range(25))
    assert '1 MB' in world.refusal('SOURCE_ERROR', **actor_input)
    world.refusal('INVALID_INPUT', **actor_input | {'pipelineUrl': 'http://files.example/clean.json'})


def test_a_dry_run_and_a_preview_write_and_charge_no_row(world):
    rows = keyed(['a@b.example', 'bad', 'c@d.example'])
    dry = world.prepare(pipeline(world, rows, CHECK, dryRun=True), prices=PRICES, cap=0.005).start()
    assert (dry.store.json('OUTPUT')['rows']['written'], dry.store.json('OUTPUT')['columns']) == (2, ['at', 'key'])
    assert (dry.status, dry.summary['rows']['written'], dry.charged) == ('SUCCEEDED', 0, 0)
    assert world.run(**pipeline(world, rows, CHECK, previewRows=2)).store.json('PREVIEW') == rows[:1]
    merged = world.run(rawData=keyed('aabc'), fields=['key'], previewRows=3, outputDatasetId='out')
    assert ats(merged.store.json('PREVIEW')) == [0, 2]
    assert (world.usage['rows written'], world.dataset_named('rejects'), world.dataset_named('out')) == (0, None, None)


@pytest.mark.parametrize(
    ('wrong', 'named'),
    [
        ({'job': 'join', 'joinCardinality': 'one-to-one', 'additionalDatasetIds': ['b']}, 'joinKeys'),
        (JOIN | {'joinCardinality': 'one-to-one', 'additionalDatasetIds': ['b', 'c']}, 'exactly one'),
        (
            JOIN | {'joinCardinality': 'one-to-one', 'additionalDatasetIds': ['b'], 'rawData': None},
            '"datasetIds" is needed',
        ),
        ({'job': 'filter', 'filterColumn': 'key'}, 'filterValue'),
        ({'job': 'filter', 'filterValue': 'a'}, 'filterColumn'),
        ({'job': 'columns'}, '"columns" is needed'),
        ({'job': 'summarise', 'calculation': 'sum'}, 'calculationColumn'),
        ({'job': 'summarise', 'calculationColumn': 'key'}, 'calculationColumn'),
        ({'pipeline': {'operations': []}, 'pipelineUrl': 'https://files.example/clean.json'}, 'pipelineUrl'),
        ({'pipeline': {'operations': [], 'source': {'format': 'csv', 'dataset_id': 'a'}}}, 'apify_dataset'),
        ({'pipeline': {'operations': [], 'quarantine': {'dataset_name': 'a'}}, 'outputDatasetId': 'a'}, 'of its own'),
        ({'dryRun': True, 'previewRows': 1}, 'dryRun'),
        ({'previewRows': 0}, 'previewRows'),
        ({'previewRows': 1001}, 'previewRows'),
    ],
)
def test_invalid_input(world, wrong, named):
    assert named in world.refusal('INVALID_INPUT', **{'rawData': keyed('a')} | wrong)


def test_a_full_disk_is_a_resource_limit(world, monkeypatch):
    monkeypatch.setattr(Machine, 'free_disk_bytes', lambda self: 0)
    monkeypatch.setattr('dataset_merge.spill.scratch.SHARE_OF_MEMORY', 1e-6)
    assert 'disk' in world.refusal('RESOURCE_LIMIT', **pipeline(world, keyed('ba'), {'type': 'sort', 'column': 'key'}))


@pytest.mark.parametrize(
    ('values', 'comparison', 'value', 'kept'),
    [
        ([10, 9, None, ABSENT], 'gt', '9', [0]),
        (['10', '9'], 'lt', '10', [1]),
        ([1, 'N/A', None, 2, 'two'], 'ne', 1, [1, 3, 4]),
        ([2**60, 2**60 + 1], 'eq', str(2**60 + 1), [1]),
        ([True, False], 'eq', False, [1]),
        ([['ab'], ['b'], 'abc'], 'contains', 'b', [1, 2]),
    ],
)
def test_the_filter_job(world, values, comparison, value, kept):
    assert (
        ats(
            world.output(
                keyed(values), job='filter', filterColumn='key', filterComparison=comparison, filterValue=value
            )
        )
        == kept
    )


def test_a_filter_value_that_compares_with_nothing_is_an_error(world):
    job = {'job': 'filter', 'filterColumn': 'key', 'filterComparison': 'gt'}
    ordering = job | {'filterComparison': 'gt'}
    assert 'Give a number' in world.refusal('DATA_ERROR', rawData=keyed([5, 6, None]), filterValue='many', **ordering)
    assert 'month' in world.refusal('INVALID_INPUT', rawData=keyed(['01/02/2026']), filterValue='01/03/2026', **job)


def test_dates_are_filtered_in_a_stated_format(world):
    later = {'type': 'filter', 'column': 'key', 'comparison': 'gte', 'value': '2026-02-01', 'format': '%d/%m/%Y'}
    assert ats(world.run(**pipeline(world, keyed(['31/01/2026', '01/02/2026', 'soon']), later)).rows) == [1]


def test_the_join_job(world):
    job = JOIN | {'joinCardinality': 'one-to-one', 'rawData': keyed([1, 2])}
    theirs = [world.source([{'key': '1', 'at': 'x'}])]
    assert 'joinKeysAsText' in world.refusal('DATA_ERROR', additionalDatasetIds=theirs, **job)
    run = world.run(additionalDatasetIds=theirs, joinKeysAsText=True, joinSuffix='2', **job)
    assert run.rows == [{'at': 0, 'key': 1, 'at2': 'x'}, {'at': 1, 'key': 2, 'at2': None}]
    world.refusal('SOURCE_NOT_FOUND', additionalDatasetIds=['gone'], **job)
    world.refusal('FIELD_NOT_FOUND', additionalDatasetIds=[world.source([{'id': 1}])], **job)
    world.refusal('DATA_ERROR', additionalDatasetIds=[world.source([{'key': 1, 'at': 1, 'at_right': 1}])], **job)
    world.refusal('INVALID_INPUT', **job)


@pytest.mark.parametrize(
    ('ours', 'theirs', 'allowed'),
    [('aa', 'a', 'many-to-one'), ('a', 'aa', 'one-to-many')],
)
def test_a_key_may_repeat_only_on_the_side_that_is_declared(world, ours, theirs, allowed):
    job = JOIN | {'rawData': keyed(ours), 'additionalDatasetIds': [world.source(keyed(theirs))]}
    assert len(world.run(joinCardinality=allowed, **job).rows) == 2
    for broken in sorted({'one-to-one', 'many-to-one', 'one-to-many'} - {allowed}):
        world.refusal('DATA_ERROR', joinCardinality=broken, **job)


def test_null_keys_neither_match_nor_count_as_repeats(world):
    rows = keyed([None, None, ABSENT, 'a'])
    job = JOIN | {'joinCardinality': 'one-to-one', 'additionalDatasetIds': [world.source(rows)]}
    assert world.output(rows, joinKind='inner', **job) == [{'at': 3, 'key': 'a', 'at_right': 3}]


def test_the_columns_job_can_drop(world):
    assert world.output(keyed('a'), job='columns', columnsMode='drop', columns=['key']) == [{'at': 0}]


def test_the_columns_job_keeps_what_each_row_has(world):
    assert world.output([{'a': 1, 'b': 2}, {'b': 3}], job='columns', columns=['a']) == [
        {'a': 1},
        {},
    ]


def test_the_summarise_job(world):
    run = world.run(rawData=keyed([2**63, 2**63, None]), job='summarise', calculation='sum', calculationColumn='key')
    assert (run.rows, run.summary['message']) == ([{'key_sum': 2**64}], 'Summarised 3 rows into 1 row (2 combined).')
    assert world.output([], job='summarise') == [{'count': 0}]
    assert 'parse_number' in world.refusal(
        'DATA_ERROR', rawData=keyed(['five']), job='summarise', calculation='mean', calculationColumn='key'
    )


def test_a_summary_names_its_result_and_counts_combined_rows_as_dropped(world):
    run = world.run(rawData=keyed('aaab'), job='summarise', groupBy=['key'], resultColumn='times')
    assert run.rows == [{'key': 'a', 'times': 3}, {'key': 'b', 'times': 1}]
    assert (run.store.json('OUTPUT')['rows']['dropped'], '2 combined' in run.summary['message']) == (2, True)


@pytest.mark.parametrize(
    ('text', 'number'),
    [('$1,299', 1299), ('0.125 BTC', 0.125), ('12 CHF', 12), ('1.5 MIL', None), ('APR 2024', None)],
)
def test_an_amount_is_read_only_where_it_can_mean_one_thing(world, text, number):
    operation = {'type': 'parse_number', 'column': 'key', 'on_error': 'set_null'}
    assert world.run(**pipeline(world, keyed([text]), operation)).rows[0]['key'] == number


@pytest.mark.parametrize(
    ('html', 'text'),
    [
        ('<td>a</td><td>b</td><OPTION>c', 'a b c'),
        ('<a title="1 > 0">x</a>y<!-- <p> --><SCRIPT>if (a<b) "<p>"</script>', 'xy'),
        ('/?a=1&copy=2 &copy;', '/?a=1&copy=2 ©'),
        pytest.param('<ul><li>' * 50_000 + 'deep', 'deep', id='deep'),
    ],
)
def test_strip_html_keeps_words_and_links_as_they_read(world, html, text):
    assert world.run(**pipeline(world, keyed([html]), {'type': 'strip_html', 'column': 'key'})).rows[0]['key'] == text


@pytest.mark.parametrize('by_id', [False, True])
def test_rejected_rows_never_land_among_the_clean_ones(world, by_id):
    dataset = world.add_dataset(name='rejects')
    given = pipeline(world, keyed(['a', 'a@b.example']), CHECK, outputDatasetId=dataset.id if by_id else '~Rejects')
    assert world.prepare(given).start().status == 'INVALID_INPUT'
    assert not any('__errors' in row for row in dataset.rows)


@pytest.mark.parametrize(
    'operation',
    [
        {'type': 'union', 'inputs': ['other']},
        {'type': 'join', 'input': 'other', 'keys': ['id'], 'kind': 'full', 'cardinality': 'one-to-one'},
    ],
)
def test_the_outputs_own_rows_are_not_appended_to_it(world, operation):
    given = pipeline(world, [{'id': 1}], operation, other=[{'id': 2}], outputDatasetId='theirs')
    assert 'doubled' in world.refusal('INVALID_INPUT', **given)


@pytest.mark.parametrize('share_of_the_disk', [0, 1 / 4])
def test_a_clash_in_the_last_row_stops_a_flatten_whether_or_not_the_rows_fit_the_disk(
    world, monkeypatch, share_of_the_disk
):
    monkeypatch.setattr('dataset_merge.run.leg._HELD_SHARE_OF_DISK', share_of_the_disk)
    monkeypatch.setattr('dataset_merge.sources.read_ahead.PAGE_ROWS_MAX', 7)
    rows, given = [{'a': {'b': at}} for at in range(3000)], {'pipeline': {'operations': [{'type': 'flatten'}]}}
    assert world.output(rows, **given) == [{'a.b': at} for at in range(3000)]
    clash = world.source([*rows, {'a': {'b': 1}, 'a.b': 2}])
    assert 'same name' in world.refusal('DATA_ERROR', datasetIds=[clash], **given)


def test_checking_the_columns_after_an_explode_holds_few_of_its_rows(world):
    pages = [{'url': at, 'html': 'x' * 100_000, 'links': list(range(1000))} for at in range(2)]
    job = pipeline(world, pages, {'type': 'explode', 'column': 'links'}, {'type': 'select', 'columns': ['links', 'no']})
    tracemalloc.start()
    try:
        run = world.run(**job)
        peak_mb = tracemalloc.get_traced_memory()[1] / 2**20
    finally:
        tracemalloc.stop()
    assert (len(run.rows), peak_mb < 50) == (2000, True), peak_mb  # all of them together are 200 MB


def test_many_groups_are_delivered_in_order_of_first_appearance(world):
    run = world.run(datasetIds=[world.source(keyed(range(3000)))], groupBy=['key'], uploadBatchSize=20)
    assert [row['key'] for row in run.rows] == list(range(3000))
