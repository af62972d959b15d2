"""The named cases of recovery and charging. `simulation/` tries all the rest."""

import json
from hashlib import sha256

import pytest

from tests.helpers import PRICES, ats, is_append, is_charge, keyed
from tests.stand_in.simulation import Fault

ALL = list(range(100))


def prepare(world, rows=None, prices=None, cap=None, **more):
    source = world.source(rows or keyed(ALL))
    actor_input = {'datasetIds': [source], 'fields': ['key'], 'uploadBatchSize': 10, 'parallelPushes': 1} | more
    return world.prepare(actor_input, prices=prices, cap=cap)


def test_a_write_that_landed_is_recognised_without_waiting(world):
    world.fail(is_append, 3, Fault.ERROR_AFTER)
    assert (ats(prepare(world).start().rows), world.clock.now < 10) == (ALL, True)


def test_rows_are_recognised_however_the_server_respells_them(world):
    world.round_long_integers = True
    world.fail(is_append, 3, Fault.ERROR_AFTER)
    rows = [b'{"at":%d,"key":%d,"b":1.0,"2":-0.0,"s":"\\ud83d\\u00e9"}' % (at, 2**60 + at) for at in ALL]
    assert ats(prepare(world, rows).start().rows) == ALL


def hold_back(world, nth, until_append):
    """An append that lands long after it was given up on."""
    appends = []

    def intercept(request):
        if request.is_append:
            appends.append(request)
            if len(appends) == until_append:
                world.handle(appends[nth - 1])
            return {nth: Fault.ERROR_BEFORE, until_append - 1: world.then}.get(len(appends))
        return None

    world.intercept = intercept


@pytest.mark.parametrize('meanwhile', [None, Fault.KILL_AFTER, Fault.MIGRATE])
def test_a_very_late_write_is_reported_with_its_number_even_across_a_restart(world, meanwhile):
    world.then = meanwhile
    hold_back(world, 3, until_append=8)
    run = prepare(world).finish()
    assert (len(run.rows), run.status) == (110, 'WRITE_UNKNOWN')
    assert '10 of them twice' in run.summary['message']
    assert (run.start().status, len(run.rows)) == ('WRITE_UNKNOWN', 110)


def test_later_rows_without_earlier_ones_stop_an_ordered_run(world):
    def land_the_end_only(request):
        if request.is_append and b'"at":20' in request.body:
            request.keep_rows = slice(5, None)
            return Fault.ERROR_AFTER
        return None

    world.intercept = land_the_end_only
    assert prepare(world).start().status == 'WRITE_UNKNOWN'


def test_acknowledged_rows_that_are_not_there_are_never_called_complete(world):
    world.fail(is_append, 3, (201, b'{}'))
    assert prepare(world).start().status == 'WRITE_UNKNOWN'


def test_appends_that_are_never_answered_end_the_run_and_it_can_be_resurrected(world):
    world.intercept = lambda request: Fault.ERROR_BEFORE if request.is_append else None
    run = prepare(world).start()
    assert (run.status, run.summary['unknownRowsUpperBound']) == ('WRITE_UNKNOWN', 10)
    world.intercept = lambda request: None
    assert ats(run.start().rows) == ALL


@pytest.mark.parametrize('fault', [Fault.ERROR_BEFORE, Fault.ERROR_AFTER, Fault.KILL_AFTER])
def test_stop_never_sends_again_until_it_is_switched_to_verify(world, fault):
    appends = world.fail(is_append, 3, fault)
    run = prepare(world, onUnknownWrite='stop').start().start()
    summary = run.summary
    assert (run.status, summary['deliveredRowsAcked'], summary['unknownRowsUpperBound']) == ('WRITE_UNKNOWN', 20, 10)
    assert len(appends) == 3
    run.set_input(run.input | {'onUnknownWrite': 'verify', 'unknownWriteWaitSecs': 5, 'verboseLog': True})
    assert ats(run.start().rows) == ALL


def test_a_refused_append_is_not_unknown(world):
    world.fail(is_append, 3, Fault.REFUSE)
    run = prepare(world, prices=PRICES).start()
    assert (run.status, run.summary['unknownRowsUpperBound'], len(run.rows), run.charged) == (
        'WRITE_REJECTED',
        0,
        20,
        20,
    )


def test_a_warned_stop_needs_no_wait_and_no_read_back(world):
    world.fail(is_append, 3, Fault.MIGRATE)
    run = prepare(world).start()
    assert (run.status, run.summary['deliveredRowsAcked']) == ('CHECKPOINTED', len(run.rows))
    assert (ats(run.start().rows), world.clock.now < 10) == (ALL, True)


def test_a_resumed_run_reads_only_the_keys_of_finished_rows(world):
    rows = [row | {'text': 'x' * 400} for row in keyed(range(30_000))]
    world.respell = False
    world.fail(is_append, 27, Fault.MIGRATE)
    run = prepare(world, rows, uploadBatchSize=1000).start()
    world.usage.clear()
    assert (len(run.start().dataset.lines), run.summary['rows']['read']) == (30_000, 30_000)
    assert world.usage['whole rows read'] < 10_000


def test_changed_input_is_refused_by_name(world):
    run = prepare(world).start()
    run.set_input(run.input | {'fields': ['at']})
    assert (run.start().status, len(run.rows)) == ('STATE_MISMATCH', 100)
    assert ('(fields)' in run.summary['message'], run.summary['deliveredRowsAcked']) == (True, 100)


def test_records_written_after_a_refused_one_are_listed(world):
    world.fail(lambda request: request.path.endswith('OUTPUT-1'), 1, Fault.REFUSE)
    run = prepare(world, outputTo='key-value-store', parallelPushes=3).start()
    assert (run.status, {record['key'] for record in run.summary['outputRecords']}) == (
        'WRITE_REJECTED',
        set(run.output_records),
    )


def newest_progress(records):
    return max(key for key in records if key.startswith('DEDUP-PROGRESS'))


def edit(records, key, change):
    records[key] = json.dumps(change(json.loads(records[key]))).encode()


@pytest.mark.parametrize(
    ('damage', 'status'),
    [
        (lambda records: records.pop('DEDUP-STATE'), 'STATE_CORRUPT'),
        (lambda records: records.update({'DEDUP-STATE': b'{"formatV'}), 'STATE_CORRUPT'),
        (lambda records: records.update({'DEDUP-STATE': b'[]'}), 'STATE_CORRUPT'),
        (lambda records: records.pop(newest_progress(records)), 'STATE_CORRUPT'),
        (lambda records: edit(records, newest_progress(records), lambda it: it | {'content': {}}), 'STATE_CORRUPT'),
        (lambda records: edit(records, 'DEDUP-STATE', lambda it: it | {'formatVersion': 99}), 'STATE_MISMATCH'),
    ],
)
@pytest.mark.parametrize('fault', [Fault.KILL_AFTER, Fault.ABORT])
def test_a_damaged_journal_stops_the_run_before_it_writes(world, damage, status, fault):
    world.fail(is_append, 3, fault)
    run = prepare(world).start()
    before = len(run.rows)
    damage(run.store.records)
    assert (run.start().status, len(run.rows)) == (status, before)


def test_the_journal_costs_far_less_than_the_rows(world):
    world.respell = False
    prepare(world, [b'{"key":%d}' % n for n in range(120_000)], uploadBatchSize=500, parallelPushes=5).start()
    assert world.usage['records written'] * 10 < 0.002 * world.usage['rows written']  # a record costs ten rows


def test_the_cap_stops_the_run_exactly_and_a_higher_one_lets_it_finish(world):
    run = prepare(world, prices=PRICES, cap=0.0075).start()
    assert (run.status, ats(run.rows), run.charged) == ('FEE_LIMIT', ALL[:25], 25)
    assert (run.start().status, run.charged) == ('FEE_LIMIT', 25)
    run.set_cap(0.015)
    assert (run.start().status, ats(run.rows), run.charged) == ('SUCCEEDED', ALL, 100)


def test_the_abort_that_follows_the_cap_does_not_hide_it(world):
    world.fail(is_charge, 1, Fault.ABORT)
    assert prepare(world, prices=PRICES, cap=0.0075).start().status == 'FEE_LIMIT'


@pytest.mark.parametrize(
    ('more', 'charged'),
    [({}, 3), ({'output': 'nothing'}, 0), ({'output': 'duplicate-items'}, 2), ({'outputTo': 'key-value-store'}, 3)],
)
def test_only_delivered_rows_are_charged(world, more, charged):
    assert prepare(world, keyed('aabbc'), prices=PRICES, **more).start().charged == charged


@pytest.mark.parametrize('prices', [{'apify-actor-start': 0.005}, PRICES | {'apify-default-dataset-item': 0.001}])
def test_wrong_pricing_stops_the_run_before_it_writes(world, prices):
    run = prepare(world, prices=prices).start()
    assert (run.status, run.rows) == ('PRICING_ERROR', [])


def test_a_refused_charge_stops_the_run_and_is_made_on_resurrection(world):
    world.fail(is_charge, 1, Fault.REFUSE)
    run = prepare(world, prices=PRICES).start()
    assert (run.status, run.charged) == ('CHARGE_REJECTED', 0)
    assert (run.start().status, run.charged, len(run.rows)) == ('SUCCEEDED', 100, 100)


def test_charges_that_never_get_through_are_unknown(world):
    world.intercept = lambda request: Fault.ERROR_BEFORE if request.is_charge else None
    assert prepare(world, prices=PRICES).start().status == 'CHARGE_UNKNOWN'


@pytest.mark.parametrize(('more', 'secs'), [({}, 30), ({'unknownWriteWaitSecs': 90}, 90)])
def test_absent_rows_are_sent_again_only_after_the_wait(world, more, secs):
    world.fail(is_append, 3, Fault.ERROR_BEFORE)
    assert (ats(prepare(world, **more).start().rows), secs < world.clock.now < secs + 15) == (ALL, True)


def test_a_finished_run_may_be_resurrected_with_other_recovery_settings_and_does_nothing_more(world):
    run = prepare(world, prices=PRICES).start()
    summary = run.summary
    run.set_input(run.input | {'parallelLoads': 1, 'onUnknownTransform': 'rerun'})
    assert (run.start().summary, ats(run.rows), run.charged) == (summary, ALL, 100)


def test_the_journal_has_its_own_keys_and_no_copy_of_the_source(world):
    records = prepare(world, keyed(['a value'])).start().store.records
    assert {key for key in records if not key.startswith('DEDUP-')} == {'INPUT', 'OUTPUT', 'SUMMARY', 'REPORT.html'}
    assert not [key for key, body in records.items() if b'a value' in body or key.startswith('DEDUP-BLOB')]


def test_filter_rows_are_free_and_a_named_output_costs_the_same(world):
    more = {'datasetIdsOfFilterItems': [world.source(keyed('axy'))], 'outputDatasetId': 'all'}
    run = prepare(world, keyed('abc'), prices=PRICES, **more).start()
    assert (ats(world.dataset_named('all').rows), run.charged) == ([1, 2], 2)


def test_a_run_that_is_not_pay_per_event_charges_nothing_and_has_no_cap(world):
    charges = world.fail(is_charge, 0, None)
    run = prepare(world, prices=PRICES, cap=0.001)
    run.record['pricingInfo']['pricingModel'] = 'FREE'
    assert (ats(run.start().rows), charges) == (ALL, [])


@pytest.mark.parametrize('event', ['delivered-row', 'unpriced'])
def test_a_charge_that_nothing_explains_stops_the_run_before_it_writes(world, event):
    run = prepare(world, prices=PRICES)
    run.record['chargedEventCounts'][event] = 1
    assert (run.start().status, run.rows) == ('PRICING_ERROR', [])


def test_each_charge_has_a_receipt_even_one_that_got_no_answer(world):
    charges = world.fail(is_charge, 2, Fault.DROP_THE_REPLY)
    run = prepare(world, prices=PRICES, cap=0.008).start()
    run.set_cap(1)
    run.start()
    assert run.store.json('DEDUP-RECEIPTS-0') == [
        {'event': 'delivered-row', 'chargedBefore': 0, 'count': 30, 'status': 200}
        | {'requestSha256': sha256(charges[0].body).hexdigest(), 'responseSha256': sha256(b'{}').hexdigest()}
    ]
    assert [(each['count'], each['status']) for each in run.store.json('DEDUP-RECEIPTS-30')] == [(70, None)]


@pytest.mark.parametrize(('set_by_user', 'charged'), [(True, 0), (None, 0), (False, 100)])
def test_a_cap_of_zero_holds_unless_nobody_set_it(world, set_by_user, charged):
    run = prepare(world, prices=PRICES, cap=0)
    run.record['options']['isMaxTotalChargeUsdSetByUser'] = set_by_user
    assert run.start().charged == len(run.rows) == charged


@pytest.mark.parametrize('added', [{'profile': 'auto'}, {'showIndexes': True}, {'calculation': 'count'}])
def test_a_default_that_asks_for_another_job_is_a_change_of_input(world, added):
    run = prepare(world, prices=PRICES, cap=0.0075).start()
    run.set_cap(None)
    run.set_input(run.input | added)
    assert (run.start().status, ats(run.rows)) == ('STATE_MISMATCH', ALL[:25])
    assert next(iter(added)) in run.summary['message']


def test_a_cap_that_the_last_row_just_fits_is_a_success_despite_the_abort(world):
    world.fail(is_charge, 1, Fault.ABORT)
    run = prepare(world, prices=PRICES, cap=0.015).start()
    assert (run.status, ats(run.rows), run.charged) == ('SUCCEEDED', ALL, 100)


def test_a_partial_run_is_finished_even_if_its_missing_source_turns_up(world):
    run = prepare(world, prices=PRICES, datasetId='late').start()
    world.source(keyed('a'), 'late')
    assert (run.start().status, ats(run.rows), run.charged) == ('PARTIAL', ALL, 100)


@pytest.mark.parametrize(('outage_secs', 'status'), [(100, 'SUCCEEDED'), (200, 'WRITE_UNKNOWN')])
def test_the_write_of_a_record_is_retried_for_about_two_minutes(world, outage_secs, status):
    world.intercept = lambda request: (
        Fault.ERROR_BEFORE if 'OUTPUT-' in request.path and world.clock.now < outage_secs else None
    )
    assert prepare(world, outputTo='key-value-store').start().status == status


@pytest.mark.parametrize(('change', 'code'), [({'dryRun': True}, 'STATE_MISMATCH'), ({'limit': -1}, 'INVALID_INPUT')])
def test_a_refused_resume_still_says_what_was_delivered(world, change, code):
    run = prepare(world, prices=PRICES, cap=0.007).start()
    run.store.records['INPUT'] = json.dumps(run.store.json('INPUT') | change).encode()
    assert (run.start().status, run.summary['deliveredRowsAcked'], len(run.rows)) == (code, 20, 20)


def test_the_runs_own_dataset_is_no_source(world):
    run = prepare(world)
    run.store.records['INPUT'] = json.dumps({'datasetIds': [run.dataset.id]}).encode()
    assert run.start().status == 'INVALID_INPUT'
