"""Only new rows, and what changed."""

import time

import pytest

from dataset_merge.memory import baselines, identities
from dataset_merge.memory.remembering import Remembering
from tests.helpers import ABSENT, PRICES, ats, is_append, keyed
from tests.stand_in.simulation import Fault

ONLY_NEW = {'fields': ['key'], 'memoryName': 'seen'}
CHANGES = {'job': 'changes', 'fields': ['id'], 'memoryName': 'prices'}


def new_keys(world, keys, **more):
    return [row.get('key') for row in world.output(keyed(keys), **ONLY_NEW | more)]


@pytest.fixture
def days_ago(monkeypatch):
    """Makes the memory believe that it is being written that long ago."""
    real = time.time

    def go(days):
        monkeypatch.setattr(time, 'time', lambda: real() - days * 86_400)

    return go


def test_only_new_rows_are_written(world):
    assert [new_keys(world, letters) for letters in ('aab', 'bc', 'cba')] == [['a', 'b'], ['c'], []]


@pytest.mark.parametrize(
    'rehearsal', [{'dryRun': True}, {'previewRows': 5}, {'output': 'nothing'}, {'output': 'duplicate-items'}]
)
def test_what_delivers_no_new_row_leaves_the_memory_as_it_was(world, rehearsal):
    new_keys(world, 'aa', **rehearsal)
    assert world.store_named('seen') is None
    new_keys(world, 'a')
    before = dict(world.store_named('seen').records)
    run = world.run(rawData=keyed('abb'), **ONLY_NEW, **rehearsal)
    assert (run.summary['rows']['duplicates'], world.store_named('seen').records) == (2, before)


def test_a_row_with_no_key_is_remembered_by_its_content(world):
    assert new_keys(world, ['a', None, ABSENT]) == ['a', None, None]
    assert ats(world.output(keyed(['b', None, None, None]), **ONLY_NEW)) == [0, 3]


def test_it_works_with_normalisers_keep_and_chained_rules(world):
    assert new_keys(world, 'aA', normalize=['case'], keep='last') == ['A']
    assert new_keys(world, 'ab', normalize=['case']) == ['b']
    given = {'memoryName': 'leads', 'matchRules': [{'conditions': [{'field': name}]} for name in ('mail', 'phone')]}
    world.output([{'mail': 'a', 'phone': 1}], **given)
    rows = [{'at': 0, 'mail': 'b'}, {'at': 1, 'mail': 'b', 'phone': 1}, {'at': 2, 'mail': 1}]
    assert ats(world.output(rows, **given)) == [2]


@pytest.mark.parametrize('mode', ['dedup-after-load', 'dedup-as-loading'])
@pytest.mark.parametrize(
    ('functions', 'second'),
    [
        ({'preDedupTransformFunction': '(a) => a.map((r) => ({ key: r.key.toLowerCase() }))'}, [{'key': 'c'}]),
        ({'postDedupTransformFunction': '(a) => a.slice(0, 1).map(({ key }) => ({ key }))'}, [{'key': 'b'}]),
        ({'postDedupTransformFunction': '(a) => a.map((r) => ({ name: r.key }))'}, [{'name': 'c'}]),
    ],
)
def test_with_functions_only_what_was_delivered_is_remembered(world, mode, functions, second):
    world.output(keyed('ab'), mode=mode, **ONLY_NEW, **functions)
    assert world.output(keyed('abc'), mode=mode, **ONLY_NEW, **functions) == second


def test_a_function_that_hides_the_keys_never_gets_an_undelivered_row_remembered(world):
    made_up = {'rawData': keyed('ab'), 'postDedupTransformFunction': '(a) => [{ key: "made up" }]'} | ONLY_NEW
    assert [len(world.run(**made_up).rows) for _ in range(2)] == [1, 0]
    assert new_keys(world, ['a', 'b', 'made up']) == ['a', 'b', 'made up']


def test_a_runaway_value_is_not_remembered(world):
    given = {'memoryName': 'leads', 'matchRules': [{'conditions': [{'field': name}]} for name in ('mail', 'phone')]}
    days = [[{'mail': number, 'phone': 'ask us'} for number in range(first, first + 300)] for first in (0, 200)]
    assert [len(world.output(rows, **given)) for rows in days] == [300, 200]


def test_a_merged_row_is_not_written_again(world):
    given = {'keep': 'merged', 'normalize': ['case']}
    assert [new_keys(world, [['a'], ['A']], **given) for _ in range(2)] == [[['a', 'A']], []]


def test_a_run_that_stops_early_remembers_what_it_delivered(world):
    assert world.prepare({'rawData': keyed('abcd')} | ONLY_NEW, prices=PRICES, cap=0.0052).start().status == 'FEE_LIMIT'
    assert new_keys(world, 'abcd') == ['c', 'd']
    world.fail(is_append, 2, Fault.REFUSE)
    world.prepare({'rawData': keyed(range(30)), 'uploadBatchSize': 10, 'parallelPushes': 1} | ONLY_NEW).start()
    assert new_keys(world, range(30)) == list(range(10, 30))


def test_an_identity_expires_after_it_was_delivered_not_after_it_was_seen(world, days_ago):
    days_ago(10)
    new_keys(world, 'a')
    days_ago(2)
    new_keys(world, 'ab')
    days_ago(0)
    assert [new_keys(world, 'ab', forgetAfterDays=5) for _ in range(2)] == [['a'], []]


def test_many_runs_leave_few_records_and_lose_nothing(world, monkeypatch):
    monkeypatch.setattr(identities, 'SEGMENT_IDENTITIES', 100)
    for run in range(60):
        assert new_keys(world, range(3 * run + 3)) == [3 * run, 3 * run + 1, 3 * run + 2]
        assert len(world.store_named('seen').records) <= 10


@pytest.mark.parametrize('other', [{'fields': ['at']}, {'normalize': ['case']}, {'job': 'changes'}])
def test_another_key_definition_is_refused(world, other):
    new_keys(world, 'a')
    world.refusal('STATE_MISMATCH', rawData=keyed('b'), **ONLY_NEW | other)


@pytest.mark.parametrize(
    'damage', [lambda body: body[:-1], lambda body: body[:-5] + b'\x01' + body[-4:], lambda body: b'']
)
@pytest.mark.parametrize('record', [0, 1])
def test_a_damaged_memory_is_never_an_empty_one(world, damage, record):
    new_keys(world, 'ab')
    records = world.store_named('seen').records
    key = sorted(records)[record]
    before, records[key] = records[key], damage(records[key])
    if records[key] == before:
        records[key] += b'!'
    world.refusal('STATE_CORRUPT', rawData=keyed('ab'), **ONLY_NEW)


def test_a_store_that_holds_something_else_is_left_alone(world):
    store = world.add_store('seen')
    store.records['INPUT'] = b'{}'
    world.refusal('STATE_MISMATCH', rawData=keyed('a'), **ONLY_NEW)
    assert store.records == {'INPUT': b'{}'}
    store.forbidden = True
    world.refusal('PERMISSION_DENIED', rawData=keyed('a'), **ONLY_NEW)


def test_a_small_source_is_downloaded_once(world):
    new_keys(world, range(500))
    assert world.usage['rows read'] < 510


def changes(world, rows, **more):
    return [(row['id'], *row['_change'].values()) for row in world.output(rows, **CHANGES | more)]


def test_a_change_says_what_it_was_and_what_it_is(world):
    assert changes(world, [{'id': 1, 'price': 5, 'seen': 1, 'tags': {'a': 1, 'b': 2}}], ignoreFields=['seen']) == [
        (1, 'new', {})
    ]
    assert (
        changes(
            world, [{'tags': {'b': 2, 'a': 1}, 'id': 1, 'price': 5.0, 'seen': 2, 'note': None}], ignoreFields=['seen']
        )
        == []
    )
    assert changes(world, [{'id': 1, 'price': 0, 'note': 'x'}, {'id': 1, 'price': 9}], ignoreFields=['seen']) == [
        (1, 'changed', {'price': {'old': 5, 'new': 0}, 'note': {'old': None, 'new': 'x'}})
    ]


def test_small_moves_add_up_and_a_failed_scrape_is_no_change(world):
    watch = {'watchFields': ['offer.price'], 'minChangePercent': 2}
    days = [{'offer': {'price': 100}}, {'offer': {'price': 101}}, {}, {'offer': {'shop': 'x'}}]
    days += [{'offer': {'price': 101.9}}, {'offer': {'price': 102}}]
    reported = [changes(world, [{'id': 1} | day], **watch) for day in days]
    assert reported[1:] == [[], [], [], [], [(1, 'changed', {'offer.price': {'old': 100, 'new': 102}})]]


def test_watching_one_more_field_does_not_report_every_row(world):
    changes(world, [{'id': 1, 'a': 1, 'b': 1}], watchFields=['a'])
    assert changes(world, [{'id': 1, 'a': 1, 'b': 1}], watchFields=['a', 'b']) == []
    assert changes(world, [{'id': 1, 'a': 1, 'b': 2}]) == [(1, 'changed', {'b': {'old': 1, 'new': 2}})]


def test_a_field_that_is_not_watched_for_a_while_keeps_its_baseline(world):
    reported = [changes(world, [{'id': 1, 'a': run, 'b': run}], watchFields=[name]) for run, name in enumerate('aba')]
    assert reported[1:] == [[], [(1, 'changed', {'a': {'old': 0, 'new': 2}})]]


@pytest.mark.parametrize('watch', [{}, {'watchFields': ['sale.price']}, {'watchFields': ['sale']}])
@pytest.mark.parametrize('ended', [None, {'price': None}, {'price': ''}])
def test_the_end_of_a_sale_is_reported_once_and_so_is_its_return(world, watch, ended):
    sales = [{'price': 5}, ended, {'price': ' '}, ended, {'price': 5}]
    reported = [len(changes(world, [{'id': 1, 'sale': sale}], **watch)) for sale in sales]
    assert reported == [1, 1, 0, 0, 1]


@pytest.mark.parametrize('watch', [{}, {'watchFields': ['price']}])
def test_a_field_that_a_row_lacks_keeps_its_baseline(world, watch):
    days = [{'price': 5}, {}, {'price': 5}, {}, {'price': 6}]
    reported = [changes(world, [{'id': 1, 'shop': 'x'} | day], **watch) for day in days]
    assert reported[1:] == [[], [], [], [(1, 'changed', {'price': {'old': 5, 'new': 6}})]]


def test_rows_with_no_key_do_not_count_towards_the_share_removed(world):
    world.output([*ids(10), *({'error': number} for number in range(20))], **CHANGES)
    assert changes(world, ids(1), reportRemoved=True) == []


def ids(count):
    return [{'id': number, 'v': 0} for number in range(count)]


@pytest.mark.parametrize(('count', 'more'), [(4, {}), (9, {'limit': 8}), (9, {'datasetId': 'gone'})])
def test_removals_are_held_back_when_the_run_may_have_seen_too_little(world, count, more):
    changes(world, ids(10))
    run = world.run(datasetIds=[world.source(ids(count))], reportRemoved=True, **CHANGES, **more)
    assert (run.rows, 'held back' in run.summary['warnings'][0]) == ([], True)


def test_a_removed_row_has_its_key_is_reported_once_and_comes_back_as_new(world):
    changes(world, ids(10))
    assert world.output(ids(10)[1:], reportRemoved=True, **CHANGES) == [
        {'id': 0, '_change': {'type': 'removed', 'fields': {}}}
    ]
    assert changes(world, ids(10)[1:], reportRemoved=True) == []
    assert changes(world, ids(10), reportRemoved=True) == [(0, 'new', {})]


def test_changes_forget_a_row_from_when_it_was_last_seen(world, days_ago):
    days_ago(10)
    changes(world, ids(2))
    days_ago(3)
    changes(world, ids(1))
    days_ago(0)
    assert changes(world, ids(2), forgetAfterDays=5) == [(1, 'new', {})]


def test_baselines_survive_compaction(world, monkeypatch):
    monkeypatch.setattr(baselines, 'SEGMENT_BYTES', 400)
    changes(world, ids(12))
    for run in range(1, 30):
        rows = [{'id': 0, 'v': run}, *ids(12 - run % 2)[1:]]
        expected = [(0, 'changed', {'v': {'old': run - 1, 'new': run}}), (11, 'removed' if run % 2 else 'new', {})]
        assert changes(world, rows, reportRemoved=True) == expected
    assert len(world.store_named('prices').records) <= 12


def test_a_large_memory_of_changes_joins_its_small_segments_and_leaves_the_rest(world, monkeypatch):
    monkeypatch.setattr(baselines, 'SEGMENT_BYTES', 4000)
    monkeypatch.setattr('dataset_merge.sinks.rules.WINDOW_ROWS_MAX', 100)
    changes(world, ids(300), uploadBatchSize=100)
    records = world.store_named('prices').records
    assert len(full := {key for key in records if '-full-' in key}) > 1
    for run in range(1, 20):
        rows = [{'id': 0, 'v': run}, *ids(300 - run % 2)[1:]]
        expected = [(0, 'changed', {'v': {'old': run - 1, 'new': run}}), (299, 'removed' if run % 2 else 'new', {})]
        assert changes(world, rows, reportRemoved=True) == expected
    assert full < records.keys()
    assert len(records) <= len(full) + baselines.PART_SEGMENTS_MAX + 1


def test_a_larger_share_can_be_removed_when_that_is_allowed(world):
    changes(world, ids(4))
    assert changes(world, ids(1), reportRemoved=True, maxRemovedPercent=74) == []
    assert sorted(changes(world, ids(1), reportRemoved=True, maxRemovedPercent=75)) == [
        (number, 'removed', {}) for number in (1, 2, 3)
    ]


@pytest.mark.parametrize('rehearsal', [{'dryRun': True}, {'previewRows': 5}])
def test_a_rehearsal_leaves_a_change_to_be_reported(world, rehearsal):
    changes(world, ids(1))
    assert changes(world, [{'id': 0, 'v': 1}], **rehearsal) == []
    assert changes(world, [{'id': 0, 'v': 1}]) == [(0, 'changed', {'v': {'old': 0, 'new': 1}})]


@pytest.mark.parametrize('needed', ['fields', 'memoryName'])
def test_changes_need_a_key_and_a_memory(world, needed):
    assert f'"{needed}" is needed' in world.refusal('INVALID_INPUT', rawData=ids(1), **CHANGES | {needed: None})


def test_the_sample_is_never_remembered(world):
    world.refusal('INVALID_INPUT', memoryName='seen')
    assert world.store_named('seen') is None


def test_a_misspelt_key_does_not_spoil_a_new_memory(world):
    world.refusal('FIELD_NOT_FOUND', rawData=keyed('ab'), **ONLY_NEW | {'fields': ['kye']})
    assert new_keys(world, 'ab') == ['a', 'b']


WATCHING = {'job': 'changes', 'fields': ['id'], 'memoryName': 'prices', 'reportRemoved': True, 'maxRemovedPercent': 100}


def kinds(rows):
    return [row['_change']['type'] for row in rows]


def checking(*operations):
    return {'job': 'auto', 'pipeline': {'operations': operations, 'quarantine': {'dataset_name': 'rejects'}}}


def test_a_quarantined_row_has_not_been_removed(world):
    job = WATCHING | checking({'type': 'parse_number', 'column': 'price'})
    days = [[{'id': 'a', 'price': '1'}, {'id': 'b', 'price': price}] for price in ('2', 'Call us', '2')]
    assert [kinds(world.output(rows, **job)) for rows in days] == [['new', 'new'], [], []]


def test_a_removal_passes_later_checks(world):
    job = WATCHING | checking({'type': 'rename', 'column': 'id', 'to': 'sku'}, {'type': 'require', 'column': 'price'})
    rows = [{'id': 'a', 'price': 1}, {'id': 'b', 'price': 2}]
    assert [kinds(world.output(day, **job)) for day in (rows, rows[:1], rows[:1])] == [['new', 'new'], ['removed'], []]


def test_a_field_that_an_element_of_a_list_lacks_is_no_change(world):
    days = [[{'id': 'a', 'offers': [{'shop': 'x'} | price]}] for price in ({'price': 1}, {}, {'price': None})]
    assert [kinds(world.output(rows, **WATCHING)) for rows in days] == [['new'], [], ['changed']]


def test_a_function_that_drops_the_key_of_a_change_is_warned_of(world):
    run = world.run(
        rawData=[{'id': 'a'}], postDedupTransformFunction='(rows) => rows.map((r) => ({ text: r.id }))', **WATCHING
    )
    assert 'Keep the fields' in run.summary['warnings'][0]


def test_the_rows_that_changes_wrote_can_be_forgotten(world):
    written = world.output([{'id': 'a'}, {'note': 'no key'}], **WATCHING)
    assert world.run(job='forget', rawData=written, fields=['id'], memoryName='prices').summary['memory'] == {
        'identities': 0
    }


def test_another_accounts_memory_that_is_not_there_is_not_created(world):
    given = ONLY_NEW | {'rawData': keyed('ab'), 'memoryName': 'other/seen'}
    assert 'no memory' in world.refusal('SOURCE_NOT_FOUND', **given)


def test_a_name_in_another_letter_case_is_the_same_field(world):
    changes(world, [{'id': 1, 'price': 5, 'seller': {'name': 'x'}, 'offers': [{'shop': 'y'}]}])
    row = {'id': 1, 'Price': 5, 'Seller': {'NAME': 'x'}, 'offers': [{'Shop': 'y'}]}
    assert changes(world, [row]) == []
    assert changes(world, [{'id': 1, 'PRICE': 6}]) == [(1, 'changed', {'PRICE': {'old': 5, 'new': 6}})]
    assert changes(world, [row | {'Price': 6, 'PRICE': 6}]) == [(1, 'changed', {'Price': {'old': None, 'new': 6}})]


def test_a_name_with_a_slash_is_the_same_field_when_a_table_nests_it(world):
    days = [{'km/h': 5}, {'km': {'h': '5'}}, {'km/h': 5}, {'km/h': 6}]
    assert [changes(world, [{'id': 1} | day]) for day in days][1:] == [
        [],
        [],
        [(1, 'changed', {'km/h': {'old': 5, 'new': 6}})],
    ]


@pytest.mark.parametrize('job', ['merge', 'changes'])
def test_a_row_with_no_key_is_known_in_every_format(world, tmp_path, job):
    (tmp_path / 'a.csv').write_text('id,n,km/h,note\na,1,1,\n,2,5,\n')
    memory, rows = {'job': job, 'fields': ['id'], 'memoryName': 'seen'}, [{'id': 'a', 'n': 1, 'km/h': 1}]
    assert len(world.run(files=[str(tmp_path / 'a.csv')], **memory).rows) == 2
    assert world.output([*rows, {'id': None, 'n': 2, 'km/h': 5}], **memory) == []
    assert len(world.output([*rows, {'n': 3, 'km/h': 5}], **memory)) == 1


@pytest.mark.parametrize('job', ['merge', 'changes'])
def test_a_row_that_was_remembered_by_its_exact_json_is_still_known(world, monkeypatch, job):
    memory, rows = {'fields': ['id'], 'memoryName': 'seen'}, [{'id': 'a'}, {'n': 2}]
    with monkeypatch.context() as older:
        older.setattr(Remembering, '_by_content', Remembering._by_exact_json)
        world.output(rows, job=job, **memory)
    assert world.output(rows, job=job, **memory) == []
    assert world.run(rawData=rows, job='forget', **memory).summary['memory'] == {'identities': 0}


@pytest.mark.parametrize(('lengths', 'caps'), [((3, 1), (32, None)), ((1, 3), (12, 14))])
def test_a_resumed_first_run_remembers_a_row_with_the_last_that_is_made_from_it(world, lengths, caps):
    sources = [[{'id': 10 * half + at, 't': [*range(lengths[half])]} for at in range(10)] for half in (0, 1)]
    operations = [{'type': 'limit', 'count': 99}, {'type': 'explode', 'column': 't'}]
    given = CHANGES | {'datasetIds': list(map(world.source, sources)), 'pipeline': {'operations': operations}}
    run = world.prepare(given, prices={'delivered-row': 1}, cap=caps[0]).start()
    run.set_cap(caps[1])
    rows = run.start().rows + world.run(**given).rows
    assert len({(row['id'], row['t']) for row in rows}) == 40
    assert len(rows) == 40 or caps[1]  # a row that the cap cut through comes again


@pytest.mark.parametrize('more', [{}, {'ignoreFields': ['seen']}])
def test_a_key_inside_a_list_hides_no_other_element(world, more):
    def kinds(*emails):
        rows = world.output([{'emails': emails}], **CHANGES | {'fields': ['emails.0']} | more)
        return [row['_change']['type'] for row in rows]

    assert [kinds(*'abc'), kinds(*'aXc'), kinds(*'aXc')] == [['new'], ['changed'], []]


def test_starting_to_watch_the_key_is_no_change(world):
    changes(world, ids(1))
    assert [changes(world, ids(1), watchFields=['id', 'v']) for _ in range(2)] == [[], []]
