"""Finding, counting and reading sources."""

import json
from datetime import UTC, datetime, timedelta
from urllib.parse import unquote

import pytest

from tests.helpers import ats, keyed
from tests.stand_in.platform import to_json
from tests.stand_in.simulation import Fault


@pytest.mark.parametrize(
    'form',
    [
        '{id}',
        ' Leads ',
        '~leads',
        'me~leads',
        'me/leads',
        '{run}',
        'https://console.apify.com/storage/datasets/{id}',
        'https://console.apify.com/organization/x/actors/someActor00000000/runs/{run}#output',
        'https://api.apify.com/v2/datasets/me~leads/items?format=csv',
        'https://api.apify.com/v2/actor-runs/{run}/dataset/items',
    ],
)
def test_ways_to_name_a_dataset(world, form):
    dataset = world.add_dataset([{'a': 1}], 'leads')
    assert world.run(datasetIds=[form.format(id=dataset.id, run=world.add_run(dataset)['id'])]).rows == [{'a': 1}]


def test_a_name_can_look_like_an_id(world):
    world.source([{'a': 1}], name='seventeenletters1')
    assert world.run(datasetIds=['seventeenletters1']).rows == [{'a': 1}]


def test_every_kind_of_source_is_read_in_the_documented_order(world):
    world.add_run(world.add_dataset([{'at': 3}]), actId=world.add_owner('actor', 'me/scraper'))
    world.add_store('exports').records['ROWS'] = b'[\n  {"at": 4}\n]'
    run = world.run(
        inlineItems=[{'at': 6}],
        rawData=[{'at': 5}],
        keyValueStoreRecord='exports+ROWS',
        actorOrTaskId='https://apify.com/me/scraper/?from=search',
        additionalDatasetIds=[world.source([{'at': 2}])],
        datasetId=world.source([{'at': 1}]),
        datasetIds=[world.source([{'at': 0}])],
        resource={'defaultDatasetId': world.source([{'at': 'only when there is nothing else'}])},
    )
    assert ats(run.rows) == list(range(7))


@pytest.mark.parametrize('wrap', [dict, lambda body: {'payload': body}])
@pytest.mark.parametrize('uncounted', [1, 999, 1000, 7321])
def test_a_webhook_reads_the_rows_that_the_count_does_not_show_yet(world, wrap, uncounted):
    source = world.add_dataset(keyed('ab'))
    source.lines += [b'{}'] * uncounted
    body = {
        'eventType': 'ACTOR.RUN.SUCCEEDED',
        'eventData': {},
        'userId': 'u',
        'resource': {'defaultDatasetId': source.id},
    }
    run = world.run(**wrap(body))
    assert (len(run.rows), run.summary['warnings']) == (2 + uncounted, [])


def test_rows_added_after_planning_are_left_out(world):
    source = world.add_dataset(keyed(range(50)))
    world.fail(lambda request: request.is_append, 2, Fault.KILL_AFTER)
    run = world.prepare({'datasetIds': [source.id], 'uploadBatchSize': 10}).start()
    source.lines.append(b'{"at":50}')
    assert sorted(ats(run.finish().rows)) == list(range(50))


@pytest.mark.parametrize(
    ('slicing', 'kept'),
    [
        ({'offset': 1, 'limit': 2}, 'bcfg'),
        ({'offset': 3, 'limit': 2, 'slicingScope': 'combined'}, 'de'),
        ({'offset': 5, 'slicingScope': 'combined'}, 'fgh'),
        ({'limit': 0}, ''),
    ],
)
def test_slicing(world, slicing, kept):
    run = world.run(datasetIds=[world.source(keyed('abcd'))], rawData=keyed('efgh'), **slicing)
    assert ''.join(row['key'] for row in run.rows) == kept


def add_runs(world, times, **link):
    for at, started in enumerate(times):
        world.add_run(world.add_dataset([{'at': at}]), startedAt=started.isoformat(), status='FAILED', **link)


def test_history_bounds_are_inclusive_and_a_date_is_its_first_moment(world):
    start = datetime(2026, 3, 1, tzinfo=UTC)
    add_runs(
        world, [start + timedelta(hours=12 * n) for n in range(7)], actorTaskId=world.add_owner('task', 'me/daily')
    )
    run = world.run(actorOrTaskId='me/daily', onlyRunsNewerThan='2026-03-02T02:00+02:00', onlyRunsOlderThan='2026-3-3')
    assert ats(run.rows) == [4, 3, 2]
    assert world.run(actorOrTaskId='me/daily', onlyRunsNewerThan='2026-12-01').summary['complete']


def test_history_bounds_can_be_ages_and_leave_out_the_run_itself(world):
    now, actor = datetime.now(UTC), world.add_owner('actor', 'me/scraper')
    add_runs(world, [now - timedelta(days=days) for days in (40, 5, 1)], actId=actor)
    run = world.prepare({'actorOrTaskId': 'me/scraper', 'onlyRunsNewerThan': '1 month'})
    run.record |= {'actId': actor, 'startedAt': now.isoformat()}
    run.dataset.lines.append(b'{"at":"already here"}')
    assert ats(run.start().rows) == ['already here', 2, 1]


def test_a_long_history_is_whole_even_when_a_run_starts_between_its_pages(world):
    actor, start = world.add_owner('actor', 'me/scraper'), datetime(2026, 3, 1, tzinfo=UTC)
    add_runs(world, [start + timedelta(minutes=n) for n in range(1005)], actId=actor)

    def start_another(request):
        if request.path.endswith('/runs') and request.query['offset'] != '0':
            world.add_run(world.add_dataset([{'at': 'new'}]), actId=actor, startedAt='2026-09-01T00:00:00Z')

    world.intercept = start_another
    assert ats(world.run(actorOrTaskId='me/scraper', parallelPushes=1).rows) == list(reversed(range(1005)))
    assert world.clock.now < 15  # one by one, the 3,000 requests would take 80 s


def test_a_missing_source_makes_the_result_partial_and_is_not_created(world):
    run = world.run(datasetIds=[world.source([{}]), 'gone', 'no such name!'])
    assert (run.status, run.summary['complete'], run.summary['missingSources']) == (
        'PARTIAL',
        False,
        ['gone', 'no such name!'],
    )
    assert world.dataset_named('gone') is None


@pytest.mark.parametrize(
    'source', [{'datasetIds': ['gone']}, {'actorOrTaskId': 'me/gone'}, {'keyValueStoreRecord': 'gone+KEY'}]
)
def test_with_every_source_missing_nothing_is_created(world, source):
    assert 'gone' in world.refusal('SOURCE_NOT_FOUND', outputDatasetId='out', **source)
    assert world.dataset_named('out') is None


def test_a_forbidden_source_names_itself_and_the_fix(world):
    world.add_dataset([{}], 'theirs').forbidden = True
    message = world.refusal('PERMISSION_DENIED', datasetIds=['theirs'])
    assert '"theirs"' in message
    assert '{{resource.defaultDatasetId}}' in message


@pytest.mark.parametrize('body', [b'[1]', b'[{"a":1},', b'<html>', b'[{"a":NaN}]'])
def test_a_record_must_hold_objects(world, body):
    world.add_store('exports').records['ROWS'] = body
    assert 'exports+ROWS' in world.refusal('SOURCE_ERROR', keyValueStoreRecord='exports+ROWS')


def test_a_record_that_changed_before_a_resume_is_refused(world):
    store = world.add_store('exports')
    store.records['ROWS'] = to_json(keyed(range(30)))
    world.fail(lambda request: request.is_append, 1, Fault.KILL_AFTER)
    run = world.prepare({'keyValueStoreRecord': 'exports+ROWS', 'uploadBatchSize': 10, 'parallelPushes': 1}).start()
    store.records['ROWS'] = to_json(keyed(range(1, 31)))
    assert (run.start().status, len(run.rows)) == ('STATE_MISMATCH', 10)


@pytest.mark.parametrize(('outage_secs', 'status'), [(100, 'SUCCEEDED'), (200, 'SOURCE_ERROR')])
def test_reads_are_retried_for_about_two_minutes(world, outage_secs, status):
    world.intercept = lambda request: Fault.ERROR_BEFORE if request.is_read and world.clock.now < outage_secs else None
    assert world.prepare({'datasetIds': [world.source([{}])]}).start().status == status


@pytest.mark.parametrize('reply', [b'{"at":0}\n', b'{"at":0}\n{"at":1}\n{"at":', b'<html>\n<p>\n</html>\n'])
def test_a_short_or_malformed_page_is_a_gap(world, reply):
    source = world.source(keyed('abc'))
    world.intercept = lambda request: (200, reply) if request.is_read and request.query['limit'] == '3' else None
    world.refusal('SOURCE_GAP', datasetIds=[source])


@pytest.mark.parametrize('nth', range(1, 8))
def test_a_gateways_own_page_is_retried(world, nth):
    world.fail(lambda request: request.method == 'GET' and request.path.startswith('datasets/'), nth, (200, b'<html>'))
    assert world.output([{}]) == [{}]


def test_a_projection_that_drops_empty_rows_is_read_again_whole(world):
    rows = [{'a': 1}, {'b': 2}, {'a': 3}]
    world.intercept = lambda request: (200, b'{"a":1}\n{"a":3}\n') if 'fields' in request.query else None
    assert world.output(rows, fieldsToLoad=['a']) == [{'a': 1}, {}, {'a': 3}]


def test_rows_of_wildly_different_sizes_arrive_once_and_in_order(world):
    sizes = [10] * 2500 + [300_000] * 40 + [10] * 3000 + [5_000_000] + [10] * 5
    assert ats(world.output(keyed('x' * size for size in sizes))) == list(range(len(sizes)))


def test_a_dataset_is_tried_before_a_run_and_a_task_before_an_actor(world):
    dataset = world.add_dataset([{'at': 'dataset'}])
    world.add_run(world.add_dataset([{'at': 'run'}]), id=dataset.id)
    world.add_run(world.add_dataset([{'at': 'actor'}]), actId=world.add_owner('actor', 'me/scraper'))
    task = world.add_owner('task', 'me/scraper')
    world.add_run(world.add_dataset([{'at': 'task'}]), actorTaskId=task)
    for owner in ('me/scraper', task):
        assert ats(world.run(datasetIds=[dataset.id], actorOrTaskId=owner).rows) == ['dataset', 'task']


def test_a_history_repeats_a_dataset_that_was_also_named_and_reports_one_that_expired(world):
    actor, named, expired = world.add_owner('actor', 'me/scraper'), world.add_dataset([{}]), world.add_dataset()
    for dataset in (named, expired):
        world.add_run(dataset, actId=actor)
    del world.datasets[expired.id]
    run = world.run(datasetIds=[named.id], actorOrTaskId='me/scraper')
    assert (run.rows, run.status, run.summary['missingSources']) == ([{}, {}], 'PARTIAL', [expired.id])


def test_a_history_is_frozen_with_the_plan(world):
    actor, now = world.add_owner('actor', 'me/scraper'), datetime.now(UTC)
    add_runs(world, [now - timedelta(hours=1)], actId=actor)
    world.fail(lambda request: request.is_append, 1, Fault.KILL_BEFORE)
    run = world.prepare({'actorOrTaskId': 'me/scraper', 'onlyRunsNewerThan': '1 day'}).start()
    world.add_run(world.add_dataset([{'at': 'later'}]), actId=actor, startedAt=now.isoformat())
    assert ats(run.finish().rows) == [0]


def test_a_history_that_loses_its_place_between_pages_is_a_gap(world):
    actor = world.add_owner('actor', 'me/scraper')
    runs = [world.add_run(world.add_dataset(), actId=actor) for _ in range(1005)]

    def delete_one(request):
        if request.path.endswith('/runs') and request.query['offset'] != '0':
            del world.runs[runs[0]['id']]

    world.intercept = delete_one
    assert 'me/scraper' in world.refusal('SOURCE_GAP', actorOrTaskId='me/scraper')


@pytest.mark.parametrize('path', ['actor-runs/theirRun000000000', 'actors/me~daily'])
def test_a_run_or_a_history_that_is_out_of_reach_asks_for_full_permissions(world, path):
    world.intercept = lambda request: (403, b'') if unquote(request.path) == path else None
    message = world.refusal('PERMISSION_DENIED', datasetIds=['theirRun000000000'], actorOrTaskId='me/daily')
    assert 'full permissions' in message


def test_an_empty_dataset_is_a_complete_result(world):
    run = world.run(datasetIds=[world.source([])], fields=['key'])
    assert (run.rows, run.summary['complete'], run.summary['warnings']) == ([], True, [])


def test_a_filter_is_no_stand_in_for_missing_sources(world):
    world.refusal('SOURCE_NOT_FOUND', datasetIds=['gone'], fields=['key'], datasetIdsOfFilterItems=[world.source([{}])])


def test_a_run_whose_read_failed_carries_on_when_resurrected(world):
    sources = [world.source(keyed(range(30))), world.source(keyed(range(20, 50)))]
    run = world.prepare({'datasetIds': sources, 'fields': ['key'], 'uploadBatchSize': 10, 'parallelPushes': 1})
    world.intercept = lambda request: (
        Fault.ERROR_BEFORE if sources[1] in request.path and request.query.get('offset') == '0' else None
    )
    assert (run.start().status, bool(run.rows)) == ('SOURCE_ERROR', True)
    world.intercept = lambda request: None
    assert [row['key'] for row in run.start().rows] == list(range(50))


@pytest.mark.parametrize('loads', [-1, 0, 1, 100])
def test_parallel_reads_change_nothing_in_the_result(world, loads):
    sources = [world.source([{'at': at}]) for at in range(12)]
    assert ats(world.run(datasetIds=sources, parallelLoads=loads).rows) == list(range(12))


def test_an_empty_list_of_datasets_is_fine_beside_a_history(world):
    world.add_run(world.add_dataset([{'at': 0}]), actId=world.add_owner('actor', 'me/scraper'))
    assert ats(world.run(datasetIds=[], actorOrTaskId='me/scraper').rows) == [0]


def test_replies_need_only_the_fields_that_are_used(world):
    scraped = world.add_run(world.add_dataset(keyed('ab')), actId=world.add_owner('actor', 'me/scraper'))
    run = world.prepare({'actorOrTaskId': 'me/scraper'})
    for record in (scraped, run.record):
        record |= {'pricingInfo': {'pricingModel': 'FREE'}, 'stats': None, 'meta': 'new'}
        del record['usageTotalUsd'], record['buildId']
    assert (run.start().status, ats(run.rows)) == ('SUCCEEDED', [0, 1])


def test_a_reply_that_lacks_a_used_field_is_a_named_error(world):
    source = world.source(keyed('a'))
    world.intercept = lambda request: (200, b'{"data":{"id":"x"}}') if request.path == f'datasets/{source}' else None
    assert 'itemCount' in world.refusal('SOURCE_ERROR', datasetIds=[source])


def test_an_actor_of_ones_own_needs_no_username(world):
    world.add_run(world.add_dataset(keyed('a')), actId=world.add_owner('actor', 'me/scraper'))
    assert ats(world.run(actorOrTaskId='scraper').rows) == [0]


def test_a_history_with_no_runs_is_a_source_that_was_found(world):
    world.add_owner('actor', 'me/scraper')
    summary = world.run(actorOrTaskId='me/scraper', datasetIds=['gone']).summary
    assert (summary['status'], summary['missingSources']) == ('PARTIAL', ['gone'])


def test_a_filter_with_the_new_outputs_name_is_missing_only_if_it_is_anothers(world):
    given = {'rawData': keyed('a'), 'fields': ['key']}
    assert world.run(**given, outputDatasetId='all', datasetIdsOfFilterItems=['me/all']).summary['complete']
    world.refusal('SOURCE_NOT_FOUND', **given, outputDatasetId='new', datasetIdsOfFilterItems=['other/new'])


def rejecting_to(dataset):
    check = {'type': 'validate_email', 'column': 'key'}
    return {'pipeline': {'operations': [check], 'quarantine': {'dataset_name': dataset}}}


@pytest.mark.parametrize(
    ('destination', 'fix'),
    [
        ({'outputDatasetId': 'all'}, '"outputWrite"'),
        (rejecting_to('all'), '"quarantine"'),
        ({'outputMode': 'default_and_named', 'outputDatasetName': 'all'}, '"outputDatasetName"'),
    ],
)
def test_no_dataset_that_the_run_appends_to_can_be_its_source(world, destination, fix):
    assert fix in world.refusal('INVALID_INPUT', datasetIds=[world.source(keyed('a'), 'all')], **destination)


@pytest.mark.parametrize('dry_run', [False, True])
@pytest.mark.parametrize('writing_to', [lambda dataset: {'outputDatasetId': dataset}, rejecting_to])
def test_a_destination_that_cannot_be_used_fails_a_dry_run_too(world, writing_to, dry_run):
    theirs, given = world.add_dataset(), {'rawData': keyed(['ann@mail.example', 'b']), 'dryRun': dry_run}
    theirs.forbidden = True
    assert 'other/gone' in world.refusal('WRITE_REJECTED', **given, **writing_to('other/gone'))
    assert theirs.id in world.refusal('PERMISSION_DENIED', **given, **writing_to(theirs.id))


def test_a_list_is_not_excused_as_the_output_when_rows_go_to_records(world):
    given = {'rawData': keyed('a'), 'fields': ['key'], 'outputTo': 'key-value-store'}
    given |= {'outputDatasetId': 'all', 'datasetIdsOfFilterItems': ['all']}
    world.refusal('SOURCE_NOT_FOUND', **given)
    listed = world.add_dataset([{'Key': 'a'}], 'all')
    world.refusal('FIELD_NOT_FOUND', **given)
    listed.forbidden = True
    world.refusal('PERMISSION_DENIED', **given)


@pytest.mark.parametrize(
    ('kept', 'status', 'written'), [(3, 'SUCCEEDED', 6), (1, 'SOURCE_GAP', 0), (0, 'SOURCE_GAP', 0)]
)
def test_a_short_page_of_a_history_is_not_taken_for_its_end(world, kept, status, written):
    start = datetime(2026, 3, 1, tzinfo=UTC)
    add_runs(world, [start - timedelta(days=n) for n in range(6)], actId=world.add_owner('actor', 'me/scraper'))

    def cut_short(request):
        if not request.path.endswith('/runs'):
            return None
        page = json.loads(world.handle(request)[1])['data']
        return 200, to_json({'data': page | {'items': page['items'][:kept]}})

    world.intercept = cut_short
    run = world.prepare({'actorOrTaskId': 'me/scraper'}).start()
    assert (run.status, ats(run.rows)) == (status, list(range(written)))


@pytest.mark.parametrize(
    'link',
    [
        'https://apify.com/me/scraper/input-schema',
        'https://console.apify.com/actors/{actor}/runs',
        'https://console.apify.com/organization/x/actors/{actor}',
        'https://console.apify.com/actors/tasks/{task}/input',
        'https://api.apify.com/v2/acts/me~scraper/runs?desc=1',
    ],
)
def test_a_history_can_be_named_by_a_link_to_any_of_its_pages(world, link):
    actor, task = world.add_owner('actor', 'me/scraper'), world.add_owner('task', 'me/daily')
    world.add_run(world.add_dataset(keyed('a')), actId=actor, actorTaskId=task)
    assert ats(world.run(actorOrTaskId=link.format(actor=actor, task=task)).rows) == [0]
    absent = link.format(actor='gone', task='gone').replace('scraper', 'gone')
    assert world.run(actorOrTaskId=absent, rawData=[{}]).summary['missingSources'] == [absent.partition('?')[0]]


@pytest.mark.parametrize(
    'job',
    [
        {'job': 'provenance'},
        {'job': 'inspect'},
        {'job': 'summarise'},
        {'job': 'check-duplicates', 'fields': ['key']},
        {'job': 'changes', 'fields': ['key'], 'memoryName': 'seen'},
    ],
)
def test_other_jobs_read_histories_records_and_webhooks_too(world, job):
    world.add_run(world.add_dataset(keyed('a')), actId=world.add_owner('actor', 'me/scraper'))
    world.add_store('exports').records['ROWS'] = to_json(keyed('bc'))
    run = world.run(actorOrTaskId='me/scraper', keyValueStoreRecord='exports+ROWS', inlineItems=keyed('defg'), **job)
    hooked = world.run(resource={'defaultDatasetId': world.source(keyed('xy'))}, **job)
    assert (run.summary['rows']['read'], hooked.summary['rows']['read']) == (7, 2)


def test_the_last_rows_of_a_run_that_has_just_finished_are_waited_for(world):
    scraped = world.add_dataset(keyed('a'))
    scraper = world.add_run(scraped, finishedAt=(datetime.now(UTC) + timedelta(minutes=1)).isoformat())
    world.at(3, lambda: scraped.lines.append(b'{"at":1}'))
    assert ats(world.run(datasetIds=[scraper['id']]).rows) == [0, 1]


def test_a_missing_list_is_named_in_the_summary_and_not_created(world):
    run = world.prepare({'rawData': keyed('a'), 'fields': ['key'], 'datasetIdsOfFilterItems': ['gone']}).start()
    assert (run.status, run.summary['missingSources'], run.rows) == ('SOURCE_NOT_FOUND', ['gone'], [])
    assert world.dataset_named('gone') is None


def test_the_runs_own_output_may_lack_the_key_as_a_list(world):
    output = world.add_dataset([{'at': 'old'}], 'all')
    world.run(rawData=keyed('a'), fields=['key'], outputDatasetId='all', datasetIdsOfFilterItems=[output.id])
    assert ats(output.rows) == ['old', 0]
