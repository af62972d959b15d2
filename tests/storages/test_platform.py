"""What the live platform may do, and its documentation leaves open."""

import json
import ssl
import subprocess

import pytest
from aiohttp import web

from dataset_merge.errors import RunError
from dataset_merge.sources.download import Downloader
from dataset_merge.storages.api import ApiStorage
from dataset_merge.storages.interface import RefusedError
from dataset_merge.storages.transport import AiohttpTransport
from tests.helpers import PRICES, ats, keyed
from tests.stand_in.platform import TOKEN
from tests.stand_in.server import ProcessRun
from tests.stand_in.simulation import LATE_BY_SECS, Fault


@pytest.fixture
def limited(world):
    """What does not exist is forbidden."""

    def intercept(request):
        is_a_look_up = (
            request.method == 'GET'
            and request.path.count('/') == 1
            and ('~' in request.path or 'tasks' in request.path)
        )
        return (403, b'') if is_a_look_up and world.handle(request)[0] == 404 else None

    world.intercept = intercept
    return world


@pytest.mark.parametrize('how', ['append', 'upsert'])
def test_a_name_that_the_run_creates_may_be_answered_with_403(limited, how):
    job = {'fields': ['key'], 'memoryName': 'seen', 'outputDatasetId': 'all', 'datasetIdsOfFilterItems': ['all']}
    limited.run(rawData=keyed('aab'), outputWrite=how, dryRun=True, **job)
    limited.run(rawData=keyed('aab'), outputWrite=how, **job)
    assert ats(limited.dataset_named('all').rows) == [0, 2]


def test_a_run_and_an_actor_are_found_past_probes_that_are_answered_with_403(limited):
    run = limited.add_run(limited.add_dataset(keyed('a')), actId=limited.add_owner('actor', 'me/scraper'))
    assert len(limited.run(datasetIds=[run['id']], actorOrTaskId='me/scraper').rows) == 2


def test_a_tier_with_no_price_never_passes_the_maximum_charge(world):
    run = world.prepare({'rawData': keyed(range(9))}, prices={'delivered-row': None}, cap=6)
    tiers = {'FREE': {'tieredEventPriceUsd': 2}, 'GOLD': {'tieredEventPriceUsd': 1}}
    run.record['pricingInfo']['pricingPerEvent']['actorChargeEvents']['delivered-row']['eventTieredPricingUsd'] = tiers
    assert (run.start().status, run.charged) == ('FEE_LIMIT', 3)


def test_the_sample_warns_of_wrong_pricing(world):
    run = world.prepare({}, prices=PRICES | {'apify-default-dataset-item': 0.001}).start()
    assert (run.status, len(run.rows), 'each row twice' in str(run.summary['warnings'])) == ('SUCCEEDED', 4, True)


@pytest.mark.parametrize('indent', [None, 2])
def test_rows_may_come_as_an_array(world, monkeypatch, indent):
    rows, handle = (
        [row | {'text': 'x' * (1 if row['at'] < 2900 else 90_000)} for row in keyed(range(3000))],
        world.handle,
    )
    rows[-1]['text'] = ''

    def as_an_array(request):
        status, body = handle(request)
        return status, json.dumps(
            list(map(json.loads, body.splitlines())), indent=indent
        ).encode() if request.is_read else body

    monkeypatch.setattr(world, 'handle', as_an_array)
    assert world.output(rows, fields=['key']) == rows


@pytest.mark.parametrize(('nth', 'kept'), [(1, 0), (1, 1), (1, 5), (2, 0), (3, 0)])
@pytest.mark.parametrize('stated', [0, 3])
def test_a_short_reply_while_counting_loses_no_row(world, stated, nth, kept):
    source = world.add_dataset(keyed(range(20)))
    source.stated_count = stated
    world.fail(
        lambda it: it.is_read and source.id in it.path,
        nth,
        (200, b''.join(it + b'\n' for it in source.lines[max(0, stated - 1) :][:kept])),
    )
    assert ats(world.run(datasetIds=[source.id]).rows) == list(range(20))


def test_a_dead_process_does_not_have_the_last_word(world):
    run, faults = world.prepare({'rawData': keyed(range(50)), 'uploadBatchSize': 10}), {}

    def intercept(request):
        kind = Fault.MIGRATE if request.is_append else Fault.KILL_AND_LAND_LATE if 'SUMMARY' in request.path else None
        return faults.setdefault(kind, kind) if kind not in faults else None

    world.intercept = intercept
    run.finish()
    world.wait(LATE_BY_SECS)
    assert (run.status, len(faults)) == ('SUCCEEDED', 3)


def test_a_query_is_quoted_nowhere(world):
    world.source(keyed('a'), 'posts')
    given = {'datasetIds': ['posts?token=hush', 'gone?token=hush'], 'fields': ['key'], 'memoryName': 'seen?token=hush'}
    run = world.run(appendDatasetIds=True, **given)
    del run.store.records['INPUT']
    assert (run.summary['missingSources'], 'hush' in str([run.store.records, run.rows])) == (['gone'], False)


async def test_it_runs_when_the_sdk_cannot_start(server):
    run = ProcessRun(server, {'rawData': keyed('ab')})
    cost = await run.start(ACTOR_EVENTS_WEBSOCKET_URL=server.url.replace('http', 'ws') + '/nowhere')
    assert (cost.exit_code, run.status, 'Traceback' in cost.log) == (0, 'SUCCEEDED', False), cost.log


async def serve(handler, context=None):
    runner = web.ServerRunner(web.Server(handler))
    await runner.setup()
    await web.TCPSite(runner, '127.0.0.1', 0, ssl_context=context).start()
    return runner, runner.addresses[0][1]


async def read_a_row(api_url):
    transport = AiohttpTransport()
    try:
        return (await ApiStorage(transport, api_url, TOKEN).read_rows('posts', 0, 1, enough_bytes=99)).rows
    finally:
        await transport.aclose()


async def test_reads_go_through_the_proxy(monkeypatch):
    async def proxy(request):
        return web.json_response({'for': request.host})

    runner, port = await serve(proxy)
    monkeypatch.setenv('http_proxy', f'http://127.0.0.1:{port}')
    monkeypatch.setenv('no_proxy', '')
    assert await read_a_row('http://127.0.0.1:9') == [b'{"for": "127.0.0.1"}']
    await runner.cleanup()


async def test_an_untrusted_certificate_is_refused_at_once(tmp_path, monkeypatch):
    monkeypatch.setenv('no_proxy', '*')
    making = 'openssl req -x509 -newkey rsa:2048 -nodes -subj /CN=127.0.0.1 -keyout key.pem -out cert.pem'
    subprocess.run(making.split(), cwd=tmp_path, check=True, capture_output=True)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(tmp_path / 'cert.pem', tmp_path / 'key.pem')
    runner, port = await serve(None, context)
    with pytest.raises(RefusedError, match='certificate'):
        await read_a_row(f'https://127.0.0.1:{port}')
    with pytest.raises(RunError, match='certificate'):
        await Downloader().download(f'https://127.0.0.1:{port}/a.csv', tmp_path / 'a', bytes_max=9, secs_max=60)
    await runner.cleanup()


@pytest.mark.parametrize(
    ('method', 'key', 'named'),
    [('PUT', 'OUTPUT-0', 'OUTPUT-0'), ('GET', 'DEDUP-', 'journal'), ('PUT', 'DEDUP-', 'journal')],
)
def test_a_forbidden_record_is_a_matter_of_permissions(world, method, key, named):
    world.intercept = lambda request: (403, b'') if request.method == method and key in request.path else None
    message = world.refusal('PERMISSION_DENIED', rawData=[{}], outputTo='key-value-store')
    assert (named in message, 'full permissions' in message) == (True, True)
