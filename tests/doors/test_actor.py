"""The Actor as a real process: on the stand-in platform over HTTP, and on local storage."""

import asyncio
import json
import subprocess
import sys
from datetime import UTC, datetime, timedelta

import pytest

from dataset_merge.errors import Code
from dataset_merge.report.summary import status_line, summarise
from dataset_merge.report.tally import Tally
from dataset_merge.sources.reader import Pass
from tests.helpers import ats, keyed
from tests.stand_in.platform import TOKEN
from tests.stand_in.server import ProcessRun

ALL = list(range(300))


def prepare(server, **more):
    source = server.add_dataset(keyed(ALL + ALL))
    return ProcessRun(
        server, {'datasetIds': [source.id], 'fields': ['key'], 'uploadBatchSize': 10, 'parallelPushes': 1} | more
    )


def at_the_third_append(server, action):
    appends = []

    async def before_request(request):
        if request.is_append:
            appends.append(request)
            await asyncio.sleep(0.01)
            if len(appends) == 3:
                await action()

    server.before_request = before_request


async def killed_once_checkpointed(run, **environment):
    async def kill_it():
        while run.record.get('isStatusMessageTerminal') is not True:
            await asyncio.sleep(0.02)
        await asyncio.sleep(0.2)
        run.kill()

    cost, _ = await asyncio.wait_for(asyncio.gather(run.start(**environment), kill_it()), 60)
    return cost


async def test_a_run_ends_with_its_summary_as_the_status_and_no_token_in_the_log(server):
    run = prepare(server, verboseLog=True)
    cost = await run.start()
    assert (cost.exit_code, ats(run.rows)) == (0, ALL)
    assert run.record['statusMessage'] == run.summary['message']
    assert TOKEN not in cost.log


async def test_a_failure_exits_with_1_and_no_traceback(server):
    cost = await prepare(server, fields=['kye']).start()
    assert (cost.exit_code, 'Traceback' in cost.log, 'FIELD_NOT_FOUND' in cost.log) == (1, False, True)


async def test_a_migration_drains_saves_and_reboots(server):
    run = prepare(server)
    at_the_third_append(server, lambda: server.send_event('migrating'))
    assert (await run.start()).exit_code < 0
    assert (run.status, run.summary['deliveredRowsAcked']) == ('CHECKPOINTED', len(run.rows))
    assert ((await run.start()).exit_code, ats(run.rows)) == (0, ALL)


async def test_after_an_abort_it_saves_and_waits_for_the_platform(server):
    run = prepare(server)
    at_the_third_append(server, lambda: server.send_event('aborting'))
    assert ((await killed_once_checkpointed(run)).exit_code < 0, run.status) == (True, 'CHECKPOINTED')
    assert ((await run.start()).exit_code, ats(run.rows)) == (0, ALL)


async def test_it_checkpoints_before_the_timeout(server):
    run, deadline = prepare(server), datetime.now(UTC) + timedelta(seconds=4)
    at_the_third_append(server, lambda: asyncio.sleep((deadline - datetime.now(UTC)).total_seconds()))
    await killed_once_checkpointed(run, ACTOR_TIMEOUT_AT=deadline.isoformat())
    assert (run.status, 'time out' in run.summary['message']) == ('CHECKPOINTED', True)


async def test_a_jump_in_row_size_does_not_run_it_out_of_memory(server):
    server.respell = False
    rows = [b'{"key":%d,"text":"%b"}' % (n, b'x' * (80 if n < 30_000 or n > 30_250 else 2**20)) for n in range(30_300)]
    run = ProcessRun(server, {'datasetIds': [server.add_dataset(rows).id], 'fields': ['key']}, memory_mb=256)
    cost = await run.start()
    assert (cost.exit_code, len(run.dataset.lines), cost.peak_mb < 256) == (0, len(rows), True)


def test_on_local_storage_it_starts_afresh_each_time_and_reads_named_datasets(tmp_path):
    (store := tmp_path / 'storage/key_value_stores/default').mkdir(parents=True)
    (source := tmp_path / 'storage/datasets/leads').mkdir(parents=True)
    for number, row in enumerate(keyed(['a', 'a', 'cut \ud83d']), 1):
        (source / f'{number:09}.json').write_text(json.dumps(row, indent=2))
    (store / 'INPUT.json').write_text('{"datasetIds": ["leads"], "fields": ["key"]}')
    for _ in range(2):
        environment = {'APIFY_API_BASE_URL': 'http://127.0.0.1:9'}
        subprocess.run([sys.executable, '-m', 'dataset_merge'], cwd=tmp_path, env=environment, check=True)
        written = sorted((tmp_path / 'storage/datasets/default').glob('0*.json'))
        assert [json.loads(path.read_text())['at'] for path in written] == [0, 2]
    assert json.loads((store / 'SUMMARY').read_text())['complete']


def test_the_status_line_gives_progress_and_time_left():
    line = status_line(Pass('Merging', total=400_000, started=0, done=100_000), written=70_000, now=60)
    assert line == 'Merging: 100,000 of 400,000 rows (25%), 70,000 written. About 3 min left.'


@pytest.mark.parametrize('status', ['SUCCEEDED', 'PARTIAL', 'CHECKPOINTED', *Code])
def test_the_exit_code_is_0_only_for_a_whole_or_partial_result(status):
    assert (summarise(status, '', Tally(), None, None, []).exit_code == 0) == (status in ('SUCCEEDED', 'PARTIAL'))


@pytest.mark.parametrize(('delivered', 'exit_code'), [(0, 1), (25, 0)])
def test_reaching_the_maximum_charge_exits_with_0_once_rows_were_delivered(delivered, exit_code):
    summary = summarise(Code.FEE_LIMIT, '', Tally(), None, None, [])
    summary.delivered_rows_acked = delivered
    assert summary.exit_code == exit_code
