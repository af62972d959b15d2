import hashlib
import json

import pytest
import rfc8785
from jsonschema import Draft202012Validator

from dataset_merge.closing.provenance.profiles import MARKED
from dataset_merge.sources import read_ahead
from tests.helpers import PRICES, ROOT, is_append
from tests.stand_in.simulation import Fault

SCHEMA = Draft202012Validator(json.loads((ROOT / 'docs/schemas/enriched-row.schema.json').read_text()))
BY_ID = {'fieldMappings': {'entityKey': '/id'}}
MIRRORED = {'outputMode': 'default_and_named', 'outputDatasetName': 'mirror'}
MANIFESTS = ['PROVENANCE_PROFILE.json', 'RUN_MANIFEST.json', 'ARTIFACT_MANIFEST.json']
ENVELOPE = {
    'actor': {'id': 'AP-003', 'name': 'monitor'},
    'entity': {'key': 'doi-1', 'kind': 'paper'},
    'sources': [{'sourceId': 'registry', 'retrievedAt': '2026-07-14T00:00:00Z', 'rights': None}, {'sourceId': 'b'}],
    'data': {'status': 'fresh'},
    'new/field': None,
}


def numbered(count):
    return [{'id': n} for n in range(count)]


def prepare(world, rows=None, cap=None, **actor_input):
    source = {} if rows is None else {'datasetIds': [world.source(rows)]}
    return world.prepare({'job': 'provenance', 'parallelPushes': 1} | source | actor_input, prices=PRICES, cap=cap)


def enrich(world, rows=None, **actor_input):
    run = prepare(world, rows, **actor_input).start()
    assert run.status in ('SUCCEEDED', 'PARTIAL'), run.summary
    for row in results(run)[:10]:
        SCHEMA.validate(row)
    return run


def results(run):
    return [row for row in run.rows if row['recordType'] == 'result']


def kinds(run):
    return [row['error']['code'] if 'error' in row else row['recordType'] for row in run.rows]


def fields(row):
    return row['_provenance']['fields']


def sha256(body):
    return hashlib.sha256(body).hexdigest()


def everything_written(run):
    return b''.join([*run.dataset.lines, *(body for key, body in run.store.records.items() if key != 'INPUT')]).decode()


def nested(levels):
    return b'{"id":1,"deep":' + b'[' * (levels - 1) + b']' * (levels - 1) + b'}'


@pytest.mark.parametrize('profile', MARKED)
def test_each_marker_selects_its_profile(world, profile):
    rows = [{'actor': {'id': profile}}, {'actorId': profile}, {'schema': {'actorId': profile}}]
    found = [row['_provenance'] for row in results(enrich(world, rows))]
    assert [(each['profile'], each['fields']['actorId']['value']) for each in found] == [(profile, profile)] * 3
    assert [each['evidence']['pointer'] for each in found] == ['/actor/id', '/actorId', '/schema/actorId']


def test_fields_are_classed_and_missing_is_not_null(world):
    [row] = results(enrich(world, [ENVELOPE], fieldMappings={'status': '/entity/kind'}))
    assert row['original'] == ENVELOPE
    assert {name: tuple(fields(row)[name].values()) for name in ('entityKey', 'status', 'rights', 'sourceUrl')} == {
        'entityKey': ('observed', '/entity/key', 'present', 'doi-1'),
        'status': ('user_supplied', '/entity/kind', 'present', 'paper'),
        'rights': ('observed', '/sources/0/rights', 'null', None),
        'sourceUrl': ('unknown', 'missing'),
    }


def test_the_envelopes_fields_and_the_rows_lineage(world):
    sources = [{'sourceId': 'registry', 'sourceUrl': 'https://a.example', 'retrievedAt': 'noon', 'rights': 'CC0'}]
    source = world.source([{}, ENVELOPE | {'run': {'id': 'theirs'}, 'sources': sources}])
    run = enrich(world, datasetIds=[world.source([]), source])
    [_, row] = results(run)
    assert {name: each['value'] for name, each in fields(row).items() if 'value' in each} == sources[0] | {
        'actorId': 'AP-003',
        'actorName': 'monitor',
        'runId': 'theirs',
        'entityKey': 'doi-1',
        'status': 'fresh',
    }
    lineage = row['_provenance']['lineage']
    assert (lineage['datasetId'], lineage['sourceNumber'], lineage['offset']) == (source, 2, 1)
    assert lineage['enrichmentRunId'] == run.record['id']


def test_a_field_stays_unmapped_until_it_is_mapped(world):
    [before] = results(enrich(world, [ENVELOPE]))
    [after] = results(enrich(world, [ENVELOPE], fieldMappings={'sourceUrl': '/new~1field', 'rights': '/sources'}))
    assert before['_provenance']['unmappedSourceFields'] == ['/entity/kind', '/new~1field', '/sources/1']
    assert after['_provenance']['unmappedSourceFields'] == ['/entity/kind']


def test_the_schema_refuses_a_missing_field_with_a_value(world):
    [row] = results(enrich(world, [ENVELOPE]))
    fields(row)['sourceUrl']['value'] = None
    assert not SCHEMA.is_valid(row)


def test_a_row_with_no_marker_gets_the_profile_apify_and_a_name_is_no_marker(world):
    rows = [{'plain': 'words'}, {'actorId': ['AP-003']}, {'actorId': 'AP-999'}, ENVELOPE]
    run = enrich(world, datasetIds=[world.add_dataset(rows, 'AP-003').name])
    assert ([row['_provenance']['profile'] for row in results(run)], run.charged) == (['apify'] * 3 + ['AP-003'], 4)


def test_a_row_with_no_evidence_is_a_free_error(world):
    rows = [{'plain': 'private words'}, ENVELOPE]
    run = enrich(world, rows, fieldMappings={'entityKey': '/id'})
    assert (kinds(run), run.charged, run.status) == (['nothing-mapped', 'result', 'run-summary'], 1, 'SUCCEEDED')
    assert run.rows[0]['canonicalOriginalHash'] == sha256(rfc8785.dumps(rows[0]))
    assert 'private words' not in everything_written(run)


def test_a_chosen_profile_needs_no_marker_and_refuses_another(world):
    run = enrich(world, [{'entity': {'key': 1}}, ENVELOPE, {'other': 1}], profile='AP-014')
    assert kinds(run) == ['result', 'other-profile', 'nothing-mapped', 'run-summary']
    assert run.rows[0]['_provenance']['profile'] == 'AP-014'


def test_generic_reads_the_mappings_alone(world):
    run = enrich(world, [ENVELOPE | {'id': 7}, ENVELOPE], profile='generic', **BY_ID)
    assert [name for name, field in fields(run.rows[0]).items() if field['state'] != 'missing'] == ['entityKey']
    assert run.rows[1]['error']['missingRequirements'] == ['/id']


def test_the_apify_profile_freezes_the_datasets_own_run(world):
    dataset = world.add_dataset([{'url': 'https://example.com/a'}, {}])
    scraper = world.add_run(dataset, actorTaskId='someTask000000000', status='RUNNING')
    run = prepare(world, datasetIds=[dataset.id], profile='apify', cap=0.006).start()
    scraper.update(status='SUCCEEDED', finishedAt='2026-01-02T00:00:00.000Z')
    run.set_cap(1)
    first, second = results(run.start())
    for row in (first, second):
        SCHEMA.validate(row)
        assert {name: each['value'] for name, each in fields(row).items() if each['classification'] == 'derived'} == {
            'actorId': scraper['actId'],
            'taskId': 'someTask000000000',
            'runId': scraper['id'],
            'buildId': scraper['buildId'],
            'buildNumber': '1.2.3',
            'runStatus': 'RUNNING',
            'runStartedAt': scraper['startedAt'],
            'runFinishedAt': None,
        }
    assert fields(first)['sourceUrl']['value'] == 'https://example.com/a'
    assert first['_provenance']['lineage']['enrichedAt'] == second['_provenance']['lineage']['enrichedAt']


def test_the_apify_profile_claims_no_run_that_it_cannot_vouch_for(world):
    named, hidden = world.add_dataset([{}], 'named'), world.add_dataset([{}])
    named.run_id = world.add_run(world.add_dataset())['id']
    hidden_run = world.add_run(hidden)['id']
    world.intercept = lambda request: (403, b'{}') if hidden_run in request.path else None
    run = enrich(world, datasetIds=[named.id, hidden.id], inlineItems=[{}], profile='apify')
    assert [fields(row)['runId']['classification'] for row in results(run)] == ['unknown'] * 3
    assert '3 sources' in run.summary['warnings'][0]


@pytest.mark.parametrize('profile', ['auto', 'apify'])
def test_each_hash_can_be_recomputed_from_the_output(world, profile):
    respelt = '{"z": 1.0, "id": {"b": 2.50, "a": 1e2}, "7": "\\u00e9", "\U0001f600": 1, "\ufb33": -0.0}'.encode()
    dataset = world.add_dataset([ENVELOPE, respelt, b'{"id":1.0,"url":"a\\/b"}'])
    world.add_run(dataset)
    rows = results(enrich(world, datasetIds=[dataset.id], inlineItems=[{'id': 0.5}], profile=profile, **BY_ID))
    assert len(rows) == 4
    for row in rows:
        found = row['_provenance']
        hashes, lineage, original = found['hashes'], found['lineage'], sha256(rfc8785.dumps(row['original']))
        content = {key: found[key] for key in ('schemaVersion', 'normalizerVersion', 'profile', 'unmappedSourceFields')}
        content['fields'] = {
            name: field
            for name, field in found['fields'].items()
            if 'pointer' in field and name not in ('runId', 'retrievedAt')
        }
        identity = [lineage['datasetId'] or lineage['sourceNumber'], lineage['offset'], found['profile'], original]
        served = json.dumps(row['original'], ensure_ascii=False, separators=(',', ':')).encode()
        assert hashes['rawOriginal'] == sha256(served)
        assert hashes['canonicalOriginal'] == original
        assert hashes['canonicalEnriched'] == sha256(rfc8785.dumps(content | {'canonicalOriginal': original}))
        assert row['enrichedRowId'] == sha256(rfc8785.dumps(identity))


def test_the_enriched_hash_follows_the_content_and_the_id_the_place(world):
    row = {'url': 'u', 'b': 1, 'a': 2}
    datasets = [world.add_dataset([row, row]), world.add_dataset([dict(reversed(row.items())), row | {'a': 3}])]
    for dataset in datasets:
        world.add_run(dataset)
    rows = results(enrich(world, datasetIds=[dataset.id for dataset in datasets], profile='apify'))
    hashes = [row['_provenance']['hashes'] for row in rows]
    assert [each['canonicalEnriched'] == hashes[0]['canonicalEnriched'] for each in hashes] == [True, True, True, False]
    assert hashes[2]['rawOriginal'] != hashes[0]['rawOriginal']
    assert len({row['enrichedRowId'] for row in rows}) == 4


def test_long_integers_are_hashed_by_all_their_digits(world):
    rows = [b'{"id":%d}' % (2**70 + step) for step in (0, 1)]
    hashes = [row['_provenance']['hashes']['canonicalOriginal'] for row in results(enrich(world, rows))]
    assert hashes == list(map(sha256, rows))


def test_the_size_limit_counts_canonical_bytes(world):
    rows = [b'{"id": "%b"}' % (b'\\u00e9' * count) for count in (499_995, 499_996)]
    assert kinds(enrich(world, rows)) == ['result', 'too-large', 'run-summary']


def test_a_run_changes_no_source_and_leaves_no_state_for_the_next(world):
    source = world.add_dataset([ENVELOPE])
    first, second = (enrich(world, datasetIds=[source.id]) for _ in range(2))
    assert (source.rows, set(world.stores)) == ([ENVELOPE], {first.store.id, second.store.id})
    assert first.rows[0]['enrichedRowId'] == second.rows[0]['enrichedRowId']


def test_the_original_is_kept_to_the_byte(world):
    appends = world.fail(is_append, 0, None)
    original = rb'{"z":1.50,"id":"\ud83d","long":123456789012345678901234567890,"\ud83d":"%b"}'
    run = enrich(world, [original], **BY_ID)
    assert original in appends[0].body
    assert fields(run.rows[0])['entityKey']['value'] == '\ud83d'


def test_start_offset_applies_to_each_dataset_and_keeps_the_ids(world):
    source = {'datasetIds': [world.source(numbered(3)), world.source(numbered(4))]} | BY_ID
    whole, rest = ([row['enrichedRowId'] for row in results(enrich(world, **source, startOffset=n))] for n in (0, 2))
    assert rest == [whole[2], *whole[5:]]


def test_max_rows_cuts_the_reads_and_says_so(world):
    run = enrich(world, numbered(10_050), **BY_ID, parallelPushes=5)
    assert (run.status, run.charged, run.rows[-1]['rowsBeyondMaxRows']) == ('PARTIAL', 10_000, 50)
    assert 'maxRows' in run.summary['message']
    assert world.usage['rows read'] < 10_010
    assert enrich(world, numbered(3), **BY_ID, maxRows=3).status == 'SUCCEEDED'


def test_max_rows_counts_all_sources_and_rejected_rows(world):
    run = enrich(world, datasetIds=[world.source([{}, {'id': 1}]) for _ in range(2)], maxRows=3, **BY_ID)
    assert kinds(run) == ['nothing-mapped', 'result', 'nothing-mapped', 'run-summary']


def test_many_sources_and_inline_rows_and_a_high_max_rows_are_allowed(world):
    datasets = [world.source(numbered(1)) for _ in range(6)]
    run = enrich(world, datasetIds=datasets, inlineItems=numbered(101), maxRows=10**6, **BY_ID)
    assert (len(results(run)), run.status) == (107, 'SUCCEEDED')


def test_rows_beyond_the_limits_are_free_errors_and_the_rest_go_on(world):
    def sized(size):
        return {'id': 1, 'pad': 'x' * (size - len('{"id":1,"pad":""}'))}

    rows = [nested(100_000), nested(40), nested(41), sized(10**6), sized(10**6 + 1), sized(9 * 2**20)]
    rows += [b'{"id":1e999}', {'id': '[' * 99}, nested(5000)]
    run = enrich(world, rows, **BY_ID)
    assert kinds(run) == [
        *('too-deep', 'result', 'too-deep', 'result', 'too-large', 'too-large'),
        *('invalid-json', 'result', 'too-deep', 'run-summary'),
    ]
    assert run.charged == run.rows[-1]['chargedRows'] == 3


def test_a_broken_row_among_others_is_a_free_error(world):
    run = enrich(world, [{'id': 1}, b'{"id":tru}', b'[1]', {'id': 2}], **BY_ID)
    assert kinds(run) == ['result', 'invalid-json', 'invalid-json', 'result', 'run-summary']


@pytest.mark.parametrize('levels', [41, 300, 900])
def test_a_deep_inline_row_is_a_free_error(world, levels):
    run = prepare(world)
    run.store.records['INPUT'] = b'{"job":"provenance","profile":"apify","inlineItems":[%b,{}]}' % nested(levels)
    assert kinds(run.start()) == ['too-deep', 'result', 'run-summary'], run.summary


def test_a_row_that_outgrows_a_write_is_a_free_error(world):
    names = ['actorId', 'runId', 'entityKey', 'sourceId', 'sourceUrl', 'retrievedAt', 'rights', 'status']
    run = enrich(world, [{'id': 'x' * 990_000}, {'id': 1}], fieldMappings=dict.fromkeys(names, '/id'))
    assert (kinds(run), run.charged) == (['enriched-too-large', 'result', 'run-summary'], 1)


def test_unreadable_datasets_are_rows_that_do_not_name_them(world):
    forbidden, gone = world.add_dataset(numbered(1)), world.new_id()
    forbidden.forbidden = True
    run = enrich(world, datasetIds=[forbidden.id, world.source(numbered(1)), gone], **BY_ID)
    assert (kinds(run), run.status, run.charged) == (['forbidden', 'not-found', 'result', 'run-summary'], 'PARTIAL', 1)
    assert [row['sourceNumber'] for row in run.rows[:2]] == [1, 3]
    assert run.summary['missingSources'] == ['source 1 (no access)', 'source 3']
    assert forbidden.id not in everything_written(run)
    assert gone not in everything_written(run)


def test_a_run_with_no_readable_source_is_partial(world):
    run = enrich(world, datasetIds=['no-such-name'])
    assert (kinds(run), run.status, run.rows[-1]['status']) == (['not-found', 'run-summary'], 'PARTIAL', 'PARTIAL')


def test_one_forbidden_run_does_not_hide_the_rest_of_a_history(world):
    actor, datasets = world.add_owner('actor', 'me/scraper'), [world.add_dataset(numbered(1)) for _ in range(2)]
    for dataset in datasets:
        world.add_run(dataset, actId=actor)
    datasets[0].forbidden = True
    run = enrich(world, actorOrTaskId='me/scraper', profile='apify')
    assert kinds(run) == ['forbidden', 'result', 'run-summary']
    assert datasets[0].id not in everything_written(run)


def test_a_dataset_that_is_deleted_half_way_does_not_hide_the_next(world, monkeypatch):
    monkeypatch.setattr(read_ahead, '_FIRST_PAGE_ROWS_MAX', 2)
    doomed = world.source(numbered(9))
    world.intercept = lambda request: (404, b'{}') if doomed in request.path and 'offset=2' in request.url else None
    run = enrich(world, datasetIds=[doomed, world.source(numbered(1))], **BY_ID, **MIRRORED)
    assert (kinds(run), run.status) == (['result', 'result', 'not-found', 'result', 'run-summary'], 'PARTIAL')
    assert world.dataset_named('mirror').rows == results(run)
    assert doomed not in str(run.summary)


def test_a_dataset_once_given_up_on_stays_so_after_a_crash(world, monkeypatch):
    monkeypatch.setattr(read_ahead, '_FIRST_PAGE_ROWS_MAX', 2)
    doomed = world.source(numbered(9))
    run = prepare(world, datasetIds=[doomed, world.source(numbered(1))], **BY_ID)

    def intercept(request):
        if request.is_append and b'source-error' in request.body:
            return Fault.KILL_AFTER
        return (403, b'{}') if doomed in request.path and 'offset=2' in request.url else None

    world.intercept = intercept
    assert run.start().outcome is None
    world.intercept = lambda request: None
    assert (kinds(run.start()), run.charged) == (['result', 'result', 'forbidden', 'result', 'run-summary'], 3)


def test_a_dataset_lost_with_rows_in_flight_stops_the_run_unnamed(world):
    dataset = world.add_dataset(numbered(5))
    run = prepare(world, datasetIds=[dataset.id], **BY_ID)
    world.fail(is_append, 1, Fault.KILL_AFTER)
    run.start()
    dataset.forbidden = True
    assert run.start().status == 'PERMISSION_DENIED'
    assert dataset.id not in str(run.summary)
    dataset.forbidden = False
    assert (kinds(run.start()), run.charged) == (['result'] * 5 + ['run-summary'], 5)


def test_the_summary_row_is_last_and_counts_everything(world):
    run = enrich(world, [ENVELOPE, {}, {'id': None}] * 40, **BY_ID, parallelPushes=5, uploadBatchSize=10)
    summary = run.rows[-1]
    assert (summary['enrichedRows'], summary['rejectedRows'], summary['chargedRows'], run.charged) == (80, 40, 80, 80)
    assert summary['profileCounts'] == {'AP-003': 40, 'generic': 40}
    assert summary['fieldCompleteness']['entityKey'] == {'present': 40, 'null': 40, 'missing': 0}
    assert summary['fieldCompleteness']['rights'] == {'present': 0, 'null': 40, 'missing': 40}
    assert run.summary['message'] == 'Read 120 rows and enriched 80 (40 rejected).'


def test_each_kind_of_row_says_whether_it_is_charged(world):
    run = enrich(world, datasetIds=['gone', world.source([{}, ENVELOPE])], profile='AP-003', **MIRRORED)
    assert [(row['recordType'], row['charge']['chargeable']) for row in run.rows] == [
        ('source-error', False),
        ('mapping-error', False),
        ('result', True),
        ('run-summary', False),
    ]
    assert run.record['chargedEventCounts'] == {'apify-actor-start': 1, 'delivered-row': 0, 'enriched-row': 1}


def test_nothing_is_charged_without_pay_per_event(world):
    run = world.run(job='provenance', inlineItems=[ENVELOPE])
    assert (run.rows[-1]['enrichedRows'], run.rows[-1]['chargedRows']) == (1, 0)


def test_the_cap_bounds_the_reads_and_the_mirror(world):
    source, reads = world.source([{'id': 0}, {}, *numbered(50)]), []
    world.intercept = lambda request: (
        reads.append(request.query) if request.is_read and source in request.path else None
    )
    run = prepare(world, datasetIds=[source], **BY_ID, **MIRRORED, cap=0.008).start()
    assert (run.status, run.charged, kinds(run)) == ('FEE_LIMIT', 3, ['result', 'nothing-mapped', 'result', 'result'])
    assert [(query['offset'], query['limit']) for query in reads[2:]] == [('0', '3'), ('3', '1')]
    assert world.dataset_named('mirror').rows == results(run)
    manifest = run.store.json('RUN_MANIFEST.json')
    assert (manifest['chargeLimitReached'], manifest['enrichedRows'], manifest['chargedRows']) == (True, 3, 3)
    run.set_cap(0.056)  # to the row
    assert (run.start().status, run.rows[-1]['chargedRows']) == ('SUCCEEDED', 51)
    assert world.dataset_named('mirror').rows == results(run)
    assert not run.store.json('RUN_MANIFEST.json')['chargeLimitReached']


@pytest.mark.parametrize('answer', [(400, b'{}'), (403, b'{}'), Fault.ERROR_BEFORE])
def test_a_mirror_that_breaks_is_counted_and_the_output_is_whole(world, answer):
    mirror = world.add_dataset(name='mirror')
    world.intercept = lambda request: (
        answer if request.is_append and mirror.id in request.path and mirror.lines else None
    )
    run = enrich(world, numbered(45), **BY_ID, **MIRRORED, uploadBatchSize=10)
    assert ([row['original'] for row in results(run)], run.charged, run.status) == (numbered(45), 45, 'PARTIAL')
    assert mirror.rows == results(run)[:10]
    assert (run.rows[-1]['mirror']['written'], run.rows[-1]['mirror']['failed']) == (10, 35)
    assert 'mirror' in run.summary['message']


def test_a_name_alone_makes_no_mirror_and_says_so(world):
    run = enrich(world, [ENVELOPE], outputDatasetName='mirror')
    assert (world.dataset_named('mirror'), 'outputMode' in run.summary['warnings'][0]) == (None, True)


def test_a_mirror_that_cannot_be_opened_is_counted(world):
    world.add_dataset(name='mirror').forbidden = True
    run = enrich(world, numbered(3), **BY_ID, **MIRRORED)
    assert run.rows[-1]['mirror'] == {'written': 0, 'failed': 3, 'doubled': 0, 'error': 'PERMISSION_DENIED'}
    assert (run.start().status, len(run.rows), run.charged) == ('PARTIAL', 4, 3)


def test_a_write_that_doubles_the_mirror_is_counted(world):
    mirror = world.add_dataset(name='mirror')
    world.fail(lambda request: request.is_append and mirror.id in request.path, 1, Fault.ERROR_AND_LAND_LATE)
    appended = world.intercept
    # The next write is held up for so long that the first lands before the run ends.
    world.intercept = lambda request: world.wait(20 * (len(mirror.lines) == 10)) or appended(request)
    run = enrich(world, numbered(30), **BY_ID, **MIRRORED, uploadBatchSize=10, unknownWriteWaitSecs=1)
    assert (len(results(run)), len(mirror.lines), run.rows[-1]['mirror']['doubled']) == (30, 40, 10)
    assert run.status == 'PARTIAL'


def test_the_output_is_never_its_own_mirror(world):
    output = world.add_dataset(name='mirror')
    run = enrich(world, numbered(3), **BY_ID, **MIRRORED, outputDatasetId=output.id)
    assert (len(output.rows), output.rows[-1]['mirror']['failed'], run.status) == (4, 3, 'PARTIAL')


def test_the_mirror_gets_no_row_that_the_output_refused(world):
    run = prepare(world, numbered(30), **BY_ID, **MIRRORED, uploadBatchSize=10)
    world.fail(lambda request: request.is_append and run.dataset.id in request.path, 2, Fault.REFUSE)
    assert (run.start().status, len(run.rows)) == ('WRITE_REJECTED', 10)
    mirrored = world.dataset_named('mirror').rows
    assert mirrored == run.rows[: len(mirrored)]


def test_the_manifests_hash_each_other_and_hold_no_id_or_row(world):
    source = world.source([ENVELOPE])
    run = enrich(world, datasetIds=[source], inlineItems=[ENVELOPE])
    records, listing = run.store.records, run.store.json(MANIFESTS[2])
    assert [(each['key'], each['byteLength'], each['sha256']) for each in listing['artifacts']] == [
        (key, len(records[key]), sha256(records[key])) for key in MANIFESTS[:2]
    ]
    assert listing['selfExclusion']['key'] == MANIFESTS[2]
    assert run.store.json(MANIFESTS[1])['input']['datasetIdHashes'] == [sha256(source.encode())]
    assert run.store.json(MANIFESTS[0])['pointers']['AP-003']['entityKey'] == ['/entity/key']
    assert not [key for key in MANIFESTS for private in (source, 'doi-1') if private.encode() in records[key]]


def test_the_manifests_describe_each_artifact_and_know_inline_rows_by_their_hash(world):
    stores = [enrich(world, inlineItems=[{'id': n}], **BY_ID).store for n in (1, 1, 2)]
    first, same, other = (store.json(MANIFESTS[1])['sources'][0]['contentHash'] for store in stores)
    assert first == same != other
    for artifact in stores[0].json(MANIFESTS[2])['artifacts']:
        assert artifact['contentType'].startswith('application/json')
        assert artifact['schemaVersion'] == stores[0].json(artifact['key'])['schemaVersion']
        assert artifact['generationRule']


@pytest.mark.parametrize('rehearsal', [{'dryRun': True}, {'previewRows': 2}])
def test_a_rehearsal_writes_and_charges_no_row(world, rehearsal):
    run = enrich(world, numbered(5), **BY_ID, **MIRRORED, **rehearsal)
    assert (world.usage['rows written'], run.charged, world.dataset_named('mirror')) == (0, 0, None)
    assert f'would enrich {rehearsal.get("previewRows", 5)}' in run.summary['message']
    assert run.store.json('RUN_MANIFEST.json')['enrichedRows'] == rehearsal.get('previewRows', 5)
    if 'previewRows' in rehearsal:
        assert [row['recordType'] for row in run.store.json('PREVIEW')] == ['result', 'result', 'run-summary']


def test_the_sample_is_enriched_for_free(world):
    run = enrich(world)
    assert (len(results(run)), run.charged) == (8, 0)


@pytest.mark.parametrize(
    ('wrong', 'named'),
    [
        ({'includeOriginal': False}, 'includeOriginal'),
        ({'profile': 'generic'}, 'fieldMappings'),
        ({'profile': 'AP-004'}, 'profile'),
        ({'fieldMappings': {'entitykey': '/id'}}, 'entityKey'),
        ({'fieldMappings': {'entityKey': 'id'}}, 'JSON Pointer'),
        ({'fieldMappings': {'entityKey': '/a~b'}}, 'JSON Pointer'),
        ({'fieldMappings': {'entityKey': 1}}, 'JSON Pointer'),
        ({'maxRows': 0}, 'maxRows'),
        ({'startOffset': 1, 'offset': 1}, 'startOffset'),
        ({'outputMode': 'default_and_named'}, 'outputDatasetName'),
        (MIRRORED | {'outputDatasetId': 'Mirror'}, 'twice'),
    ],
)
def test_invalid_input(world, wrong, named):
    assert named in world.refusal('INVALID_INPUT', job='provenance', inlineItems=[ENVELOPE], **wrong)


@pytest.mark.parametrize('status', [401, 500])
def test_a_failure_does_not_name_the_dataset(world, status):
    source = world.source(numbered(3))
    world.intercept = lambda request: (status, b'') if source in request.path else None
    run = prepare(world, datasetIds=[world.source(numbered(2)), source]).start()
    assert 'source 2' in run.summary['message']
    assert not any(source.encode() in run.store.records[key] for key in ('SUMMARY', 'REPORT.html'))


def test_the_actor_is_the_one_that_the_marker_names(world):
    [row] = results(enrich(world, [{'actor': {'id': None}, 'actorId': 'AP-014'}]))
    assert row['_provenance']['fields']['actorId']['value'] == 'AP-014'


def test_the_manifest_has_the_pointers_of_the_profile_that_was_used(world):
    run = enrich(world, [{'url': 'a'}])
    assert results(run)[0]['_provenance']['profile'] in run.store.json('PROVENANCE_PROFILE.json')['pointers']
