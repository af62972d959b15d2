"""The command that an owner runs after deploying, here against the stand-in."""

import json
import sys

import pytest

from tests.helpers import PRICES, ROOT
from tests.stand_in.platform import TOKEN, to_json
from tests.stand_in.server import ProcessRun, measure


@pytest.mark.parametrize(('may_rename', 'failed'), [(True, 0), (False, 7)])
async def test_it_says_what_holds_and_deletes_what_it_made(server, monkeypatch, may_rename, failed):
    handle, kept, started = server.handle, server.add_dataset([{}], 'mine'), []

    async def start_runs(request):
        if request.method == 'POST' and request.path == 'actors/me~dataset-merge/runs':
            started.append(
                run := ProcessRun(server, json.loads(request.body), prices=PRICES | {'carried-row': 0.00001})
            )
            run.record['status'] = 'FAILED' if (await run.start()).exit_code else 'SUCCEEDED'

    def with_runs(request):
        if request.path.endswith('/runs'):
            return 201, to_json({'data': started[-1].record})
        if request.method == 'PUT' and request.path.startswith('datasets/') and not may_rename:
            return 403, b''
        return handle(request)

    server.before_request = start_runs
    monkeypatch.setattr(server, 'handle', with_runs)
    script = 'from scripts import confirm; confirm.SETTLING_SECS = 0; raise SystemExit(confirm.main())'
    environment = {'APIFY_TOKEN': TOKEN, 'APIFY_API_BASE_URL': server.url}
    cost = await measure([sys.executable, '-c', script, 'me/dataset-merge'], environment, cwd=ROOT)
    assert (cost.exit_code, cost.log.count('ok  '), TOKEN in cost.log) == (bool(failed), 10 - failed, False), cost.log
    left = [dataset for dataset in server.datasets.values() if dataset.name or dataset.lines]
    assert (left, server.stores, server.runs) == ([kept], {}, {})
