"""Links, uploads and large records as sources."""

import logging

import httpx
import pytest

from dataset_merge.errors import RunError
from dataset_merge.machine import MB
from dataset_merge.sources.download import Downloader
from tests.helpers import ats, keyed
from tests.stand_in.platform import TOKEN, to_json
from tests.stand_in.server import ProcessRun
from tests.stand_in.simulation import Fault

LINK = 'https://files.example/export'
SIGNED = f'{LINK}?signature=s3cr3t'
API = 'https://api.example'


def test_a_link_with_no_extension_is_read_and_its_query_goes_nowhere(world, respx_mock, caplog):
    caplog.set_level(logging.DEBUG)
    respx_mock.get(SIGNED).respond(text='Leads of May\n\nid;name;zip\n1;a;007\n')
    run = world.run(files=[SIGNED], appendDatasetIds=True, verboseLog=True)
    assert run.rows == [{'id': '1', 'name': 'a', 'zip': '007', '__datasetId__': LINK}]
    assert [key for key, body in run.store.records.items() if b's3cr3t' in body] == ['INPUT']
    assert 's3cr3t' not in caplog.text


@pytest.mark.parametrize(
    ('reply', 'code', 'hint'),
    [
        (httpx.Response(404), 'SOURCE_NOT_FOUND', LINK),
        (httpx.Response(403), 'PERMISSION_DENIED', 'sign-in'),
        (httpx.Response(400), 'SOURCE_ERROR', 'HTTP 400'),
        (httpx.Response(503), 'SOURCE_ERROR', 'HTTP 503'),
        (httpx.ConnectError(SIGNED), 'SOURCE_ERROR', 'ConnectError'),
        (httpx.Response(200, html='<html>Sign in</html>'), 'SOURCE_ERROR', 'web page'),
        (httpx.Response(200, headers={'Content-Length': str(2**40)}), 'SOURCE_ERROR', 'larger than the limit'),
        (httpx.Response(302, headers={'Location': 'http://files.example/?s3cr3t'}), 'SOURCE_ERROR', 'only https'),
        (httpx.Response(302, headers={'Location': SIGNED}), 'SOURCE_ERROR', 'TooManyRedirects'),
    ],
)
def test_a_link_that_fails(world, respx_mock, reply, code, hint):
    respx_mock.get(SIGNED).mock(**{'side_effect' if isinstance(reply, Exception) else 'return_value': reply})
    message = world.refusal(code, files=[SIGNED])
    assert (hint in message, 's3cr3t' in message) == (True, False)


def test_options_for_a_link_and_its_query_goes_nowhere(world, respx_mock):
    other = f'{LINK}?signature=s3cr3t2'
    respx_mock.get(SIGNED).respond(text='a@x.example\n')
    respx_mock.get(other).respond(text='id\n7\n')
    messages = [
        world.refusal('SOURCE_ERROR', files=[SIGNED]),
        world.refusal('SOURCE_ERROR', files=[SIGNED, other]),
        world.refusal('INVALID_INPUT', files=[SIGNED], fileOptions={other: {'headerLine': 0}}),
        world.refusal('INVALID_INPUT', files=[SIGNED], fileOptions={SIGNED: {'headerLine': 'x', 'separator': ''}}),
    ]
    assert ('{"export": {' in messages[0], 'whole link' in messages[1], 's3cr3t' in str(messages)) == (
        True,
        True,
        False,
    )
    run = world.run(files=[SIGNED, other], fileOptions={SIGNED: {'headerLine': 0}})
    assert run.rows == [{'column1': 'a@x.example'}, {'id': '7'}]
    assert [key for key, body in run.store.records.items() if b's3cr3t' in body] == ['INPUT']


def test_a_download_that_breaks_off_starts_again(world, respx_mock):
    async def broken():
        yield b'{"at": "lost"}\n' * MB
        raise httpx.ReadError('reset')

    respx_mock.get(LINK).side_effect = [httpx.Response(200, content=broken()), httpx.Response(200, json=keyed('ab'))]
    assert ats(world.run(files=[LINK]).rows) == [0, 1]


@pytest.mark.parametrize(('later', 'status', 'count'), [(0, 'SUCCEEDED', 30), (1, 'STATE_MISMATCH', 10)])
def test_a_resumed_run_needs_the_same_file(world, respx_mock, later, status, count):
    respx_mock.get(LINK).side_effect = [httpx.Response(200, json=keyed(range(at, at + 30))) for at in (0, later)]
    world.fail(lambda request: request.is_append, 1, Fault.KILL_AFTER)
    run = world.prepare({'files': [LINK], 'uploadBatchSize': 10, 'parallelPushes': 1}).finish()
    assert (run.status, len(run.rows)) == (status, count)


async def test_the_token_goes_only_to_the_api(respx_mock, tmp_path):
    respx_mock.get(f'{API}/upload').respond(302, headers={'Location': f'{API}.files.example/stored'})
    respx_mock.get(f'{API}.files.example/stored').respond(text='rows')
    assert await Downloader(TOKEN, (API,)).download(f'{API}/upload', tmp_path / 'file', bytes_max=MB, secs_max=60)
    assert [call.request.headers.get('Authorization') for call in respx_mock.calls] == [f'Bearer {TOKEN}', None]


async def test_a_download_of_no_stated_size_stops_at_the_limit(respx_mock, tmp_path):
    async def endless():
        while True:
            yield b'x' * 2**16

    respx_mock.get(LINK).mock(httpx.Response(200, content=endless()))
    with pytest.raises(RunError, match='limit of 2 MB'):
        await Downloader().download(LINK, tmp_path / 'file', bytes_max=2 * MB, secs_max=60)


def test_on_the_platform_a_path_is_reported_with_the_other_problems(world, monkeypatch):
    monkeypatch.setenv('APIFY_IS_AT_HOME', '1')
    message = world.refusal('INVALID_INPUT', files=['leads.csv'], filterFiles=['http://files.example/a'], offset=-1)
    assert ('3 problems' in message, 'Upload the file' in message, 'not an https link' in message) == (True,) * 3


async def test_the_actor_reads_an_upload(server):
    store = server.add_store('uploads')
    store.records['leads.csv'] = b'id\n1\n1\n'
    upload = f'{server.url}/v2/key-value-stores/{store.id}/records/leads.csv'
    run = ProcessRun(server, {'files': [upload], 'fields': ['id']})
    await run.start()
    assert run.rows == [{'id': '1'}]


async def test_a_record_is_streamed_and_stops_when_the_disk_is_full(server):
    row = to_json({'key': 1, 'text': 'x' * 100_000})
    server.add_store('exports').records['ROWS'] = b'[%b]' % b','.join([row] * 1500)
    run = ProcessRun(server, {'keyValueStoreRecord': 'exports+ROWS', 'fields': ['key']}, memory_mb=256)
    cost = await run.start()
    assert (run.status, len(run.rows)) == ('SUCCEEDED', 1)
    assert cost.peak_mb < 200
    small = ProcessRun(server, run.input, memory_mb=160)
    await small.start()
    assert (small.status, 'disk' in small.summary['message']) == ('RESOURCE_LIMIT', True)


async def test_a_signed_link_to_the_api_goes_without_the_token(respx_mock, tmp_path):
    route = respx_mock.get(url__startswith=API).respond(text='[]')
    await Downloader(TOKEN, (API,)).download(f'{API}/v2/a?signature=s', tmp_path / 'a', bytes_max=MB, secs_max=5)
    assert 'authorization' not in route.calls.last.request.headers


def test_a_suppression_lists_header_is_matched_to_a_rules_field_in_any_case(world, respx_mock):
    respx_mock.get(LINK).respond(text='Key,Name\na,Ann\n')
    assert ats(world.output(keyed('ab'), matchRules=[{'conditions': [{'field': 'key'}]}], filterFiles=[LINK])) == [1]
