"""What the merge job writes, and where."""

import hashlib
import logging

import pytest

from dataset_merge.matching.choosing import FirstCopies
from tests.helpers import PRICES, ats, keyed
from tests.stand_in.platform import TOKEN


def test_sources_are_stacked_in_order_and_the_first_copy_is_kept(world):
    one, two = world.source(keyed('abc')), world.source(keyed('cda'))
    assert [row['key'] for row in world.run(datasetIds=[one, two, one], parallelPushes=1).rows] == list('abccdaabc')
    run = world.run(datasetIds=[one, two], fields=['key'])
    assert ats(run.rows) == [0, 1, 2, 1]
    assert run.summary == {
        'status': 'SUCCEEDED',
        'complete': True,
        'message': 'Read 6 rows and wrote 4 (2 duplicates).',
        'rows': {'read': 6, 'written': 4, 'duplicates': 2}
        | dict.fromkeys(['excluded', 'remembered', 'withoutKey', 'dropped', 'quarantined'], 0),
        'steps': [
            {'type': 'read', 'rowsIn': 6, 'rowsOut': 6},
            {'type': 'deduplicate', 'rowsIn': 6, 'rowsOut': 4},
            {'type': 'write', 'rowsIn': 4, 'rowsOut': 4},
        ],
        'deliveredRowsAcked': 4,
        'unknownRowsUpperBound': 0,
        'missingSources': [],
        'outputDatasetId': run.dataset.id,
        'outputRecords': [],
        'warnings': [],
        'advice': [],
    }


def test_rows_pass_through_byte_for_byte(world):
    world.respell = False
    lines = [b'{"z":1.10,"key":123456789012345678901234567890,"a":"\\u00e9"}', b'{"key":"x","y":1e999}']
    assert world.run(datasetIds=[world.source(lines)], fields=['key']).dataset.lines == lines


def test_half_an_emoji_is_a_value_like_any_other(world):
    rows = keyed(['cut \ud83d', 'cut \ud83e', 'cut \ud83d'])
    assert world.output(rows, fields=['key'], fieldsToLoad=['at', 'key']) == rows[:2]
    assert world.output(rows, fields=['key'], output='duplicate-items') == [{'duplicationKey': 'cut \ud83d'} | rows[2]]


def test_duplicates_lead_with_their_key_and_keep_one_that_they_had(world):
    rows = [{'a': 'x', 'b': None}, {'a': 'x', 'b': None}, {'a': 'x', 'b': None, 'duplicationKey': 'mine'}]
    written = world.output(rows, fields=['a', 'b'], output='duplicate-items')
    assert [next(iter(row.items())) for row in written] == [('duplicationKey', 'xnull'), ('duplicationKey', 'mine')]


def test_counting_writes_nothing_and_downloads_only_keys(world):
    source = world.source([row | {'text': 'x' * 500} for row in keyed('aabac' * 40)])
    run = world.run(datasetIds=[source], fields=['key'], output='nothing')
    assert (run.rows, run.summary['rows']['duplicates']) == ([], 197)
    assert world.usage['whole rows read'] == 1  # the last row, when the dataset was counted


def test_filter_rows_count_as_seen_and_are_not_sliced(world):
    known = world.source(keyed('bxyc'))
    run = world.run(
        datasetIds=[world.source(keyed('abcde'))], fields=['key'], datasetIdsOfFilterItems=[known], offset=1, limit=3
    )
    assert (ats(run.rows), run.summary['rows']['read']) == ([3], 3)


def test_whole_filter_rows_are_cut_as_the_main_rows_are(world):
    known = [world.source(keyed('xa'))]
    assert world.output(keyed('ab'), fields=['*'], fieldsToLoad=['key'], datasetIdsOfFilterItems=known) == [
        {'key': 'b'}
    ]


def test_a_broken_row_never_reaches_a_record(world):
    world.refusal('SOURCE_GAP', datasetIds=[world.source([b'{}', b'{"a":,', b'{}'])], outputTo='key-value-store')


def test_an_output_can_be_its_own_filter_from_the_first_run(world):
    for letters in ('ab', 'bc'):
        run = world.run(
            datasetIds=[world.source(keyed(letters))],
            fields=['key'],
            outputDatasetId='all',
            datasetIdsOfFilterItems=['me/all'],
        )
        assert run.summary['complete']
    assert [row['key'] for row in world.dataset_named('all').rows] == list('abc')


def test_projection_keeps_the_given_order_and_nested_values(world):
    row = {'a': 1, 'b': {'c': 2, 'd': 3}, 'e': 4, 'x,y': 5}
    assert [list(row.items()) for row in world.output([row], fieldsToLoad=['e', 'a', 'nope'])] == [[('e', 4), ('a', 1)]]
    assert world.output([row, {}], fieldsToLoad=['b.c', 'x,y']) == [{'b': {'c': 2}, 'x,y': 5}, {}]


def test_rows_can_carry_their_source_as_it_was_written(world):
    world.source([{}, {'__datasetId__': 'old', 'a': 1}], name='leads')
    scraped = world.add_dataset([{'a': 2}])
    run = world.run(datasetIds=['me/leads', world.add_run(scraped)['id']], appendDatasetIds=True)
    assert [row['__datasetId__'] for row in run.rows] == ['me/leads', 'me/leads', scraped.id]


def test_after_load_records_hold_a_whole_upload_group(world):
    run = world.run(
        datasetIds=[world.source(keyed(range(45)))], outputTo='key-value-store', uploadBatchSize=10, parallelPushes=2
    )
    assert {key: len(rows) for key, rows in run.output_records.items()} == {
        'OUTPUT-0': 20,
        'OUTPUT-1': 20,
        'OUTPUT-2': 5,
    }
    assert run.summary['outputRecords'][2] == {
        'key': 'OUTPUT-2',
        'count': 5,
        'sha256': hashlib.sha256(run.store.records['OUTPUT-2']).hexdigest(),
    }


def test_as_loading_records_are_named_after_pages_and_never_collide(world):
    world.source(keyed(range(15)), name='posts')
    run = world.run(
        datasetIds=['me~posts', 'me~posts'],
        outputTo='key-value-store',
        mode='dedup-as-loading',
        uploadBatchSize=10,
        offset=3,
    )
    assert {key: len(rows) for key, rows in run.output_records.items()} == {
        'OUTPUT-me-posts-3-0': 7,
        'OUTPUT-me-posts-10-0': 5,
        'OUTPUT-me-posts-3-0-source-1': 7,
        'OUTPUT-me-posts-10-0-source-1': 5,
    }


@pytest.mark.parametrize('output_to', ['dataset', 'key-value-store'])
def test_large_rows_are_split_by_bytes_and_an_oversized_one_is_set_aside(world, output_to):
    run = world.run(datasetIds=[world.source(keyed(['x' * 3_000_000] * 5))], outputTo=output_to)
    assert run.summary['rows']['written'] == 5
    assert len(run.rows) == 5 or [len(rows) for _, rows in sorted(run.output_records.items())] == [2, 2, 1]
    rows = keyed(['a', 'x' * 9_400_000, 'y' * 9_440_000, 'b'])
    run = world.prepare({'datasetIds': [world.source(rows)], 'outputTo': output_to}, prices=PRICES).start()
    written = run.rows or [row for rows in run.output_records.values() for row in rows]
    assert (run.status, sorted(ats(written)), run.charged) == ('PARTIAL', [0, 1, 3], 3)
    assert (run.store.json('OVERSIZED-0'), run.store.json('OUTPUT')['reconciles']) == (rows[2], True)


@pytest.mark.parametrize(('mode', 'sizes'), [('dedup-after-load', {10}), ('dedup-as-loading', {30})])
def test_as_loading_sends_one_request_of_the_whole_group(world, mode, sizes):
    appends = world.fail(lambda request: request.is_append, 0, None)
    world.run(datasetIds=[world.source(keyed(range(90)))], mode=mode, uploadBatchSize=10, parallelPushes=3)
    assert {request.body.count(b'{') for request in appends} == sizes


def test_a_forbidden_output_names_the_fix(world):
    world.add_dataset(name='theirs').forbidden = True
    message = world.refusal('PERMISSION_DENIED', datasetIds=[world.source([{}])], outputDatasetId='theirs')
    assert '"theirs"' in message
    assert 'outputDatasetId' in message


def test_the_token_reaches_no_record(world):
    link = f'https://api.apify.com/v2/datasets/gone/items?token={TOKEN}'
    run = world.run(datasetIds=[world.source([{}]), link], appendDatasetIds=True)
    assert not [key for key, body in run.store.records.items() if key != 'INPUT' and TOKEN.encode() in body]


def test_a_named_output_keeps_its_rows_and_the_runs_own_dataset_stays_empty(world):
    master = world.add_dataset([{'at': 'old'}], 'master')
    for reference in ('master', master.id):
        run = world.run(rawData=keyed('a'), outputDatasetId=reference)
        assert (run.rows, run.summary['outputDatasetId']) == ([], master.id)
    assert ats(master.rows) == ['old', 0, 0]


def test_a_duplicate_of_a_filter_row_is_a_duplicate(world):
    known = [world.source(keyed('aa'))]
    assert ats(world.output(keyed('ba'), fields=['key'], datasetIdsOfFilterItems=known, output='duplicate-items')) == [
        1
    ]


@pytest.mark.parametrize(
    ('given', 'records'),
    [
        ({}, {'0': 5000, '1': 100}),
        ({'parallelPushes': 5, 'batchSizeLoad': 4000, 'limit': 1100}, {'0': 1000, '1': 100}),
        ({'batchSizeLoad': 3000}, {'0': 3000, '3000-0': 2100}),
        ({'batchSizeLoad': 3000, 'uploadBatchSize': 500, 'limit': 600}, {'0': 500, '500-0': 100}),
    ],
)
def test_as_loading_pages_and_records_depend_on_which_sizes_are_given(world, given, records):
    world.source([b'{}'] * 5100, name='posts')
    run = world.run(datasetIds=['posts'], mode='dedup-as-loading', outputTo='key-value-store', **given)
    assert {key.removeprefix('OUTPUT-posts-'): len(rows) for key, rows in run.output_records.items()} == records


@pytest.mark.parametrize('mode', ['dedup-after-load', 'dedup-as-loading'])
def test_no_more_rows_are_in_flight_than_one_upload_group(world, mode):
    sources, sent, in_flight = [world.source(keyed(range(200)))], [], []
    run = world.prepare({'datasetIds': sources, 'mode': mode, 'uploadBatchSize': 10, 'parallelPushes': 3})

    def count(request):
        if request.is_append:
            sent.append(request.body.count(b'{'))
            in_flight.append(sum(sent) - len(run.dataset.lines))

    world.intercept = count
    assert (sorted(ats(run.start().rows)), max(in_flight)) == (list(range(200)), 30)


def test_the_verbose_log_has_ranges_and_no_rows(world, caplog):
    caplog.set_level(logging.INFO, 'dataset_merge')
    caplog.handler.setLevel(logging.DEBUG)
    rows = keyed(['secret', 'secret'])
    world.output(rows, fields=['key'])
    assert 'Read rows' not in caplog.text
    world.output(rows, fields=['key'], verboseLog=True)
    assert ('Read rows 0 to 1' in caplog.text, 'secret' in caplog.text) == (True, False)


def test_an_unforeseen_fault_still_gets_a_summary_that_quotes_no_row(world, monkeypatch):
    def select(self, batch):
        raise KeyError(batch.lines()[0])

    monkeypatch.setattr(FirstCopies, 'select', select)
    assert 'secret' not in world.refusal('INTERNAL_ERROR', rawData=keyed(['secret']), fields=['key'])
