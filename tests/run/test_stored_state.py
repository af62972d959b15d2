"""What a release stored must open whole in every later one.

`tests/stored/` holds runs that each release left half-way, with their memories. Never change those files. The folders
that are named after a version come from `tests/releases.py`, and `test_releases.py` opens them.
"""

import base64
import json
from itertools import chain

import pytest

from tests.helpers import PRICES, ROOT, ats, keyed
from tests.stand_in.simulation import Fault

KEYS = [f'https://a.example/{at % 30}' for at in range(40)]
JOBS = {
    'merge': {'memoryName': 'seen', 'normalize': ['url']},
    'changes': {'job': 'changes', 'memoryName': 'seen'},
    'function': {'memoryName': 'seen', 'postDedupTransformFunction': '(rows) => [...rows]'},
    'pages': {'memoryName': 'seen', 'preDedupTransformFunction': '(rows) => [...rows]', 'mode': 'dedup-as-loading'},
    'afresh': {'memoryName': 'seen', 'postDedupTransformFunction': '(rows) => rows.map(({ at }) => ({ at }))'},
    'keyless': {'memoryName': 'seen', 'fields': ['key', 'other'], 'normalize': ['url']},
    'records': {'memoryName': 'seen', 'outputTo': 'key-value-store'},
    'pipeline': {'pipeline': {'operations': [{'id': 'tidy', 'type': 'trim', 'column': 'key'}]}},
    'provenance': {'job': 'provenance', 'profile': 'apify', 'fields': []},
}
DELIVERED = {'pipeline': range(30), 'provenance': range(40)}
"""The others leave out the five rows that an earlier run remembered. Format 1 ignored `fields` beside a pipeline."""


def is_a_delivery(request):
    return request.is_append or '/OUTPUT-' in request.path


def unfinished_run(world, job):
    """Gives the same IDs each time."""
    world.add_store('seen')
    given = {'fields': ['key'], 'uploadBatchSize': 10, 'parallelPushes': 1} | JOBS[job]
    rows = keyed(KEYS)
    if job == 'keyless':  # the same row many times, of which the first is remembered before the run stops
        rows = [*rows[:5], *[{'other': None}] * 25, *rows[5:]]
    return world.prepare(given | {'datasetIds': [world.source(rows)]}, prices=PRICES)


@pytest.mark.parametrize('path', sorted((ROOT / 'tests/stored').glob('*.json')), ids=lambda path: path.stem)
def test_a_stored_run_carries_on_and_its_memory_is_whole(world, path):
    stored = json.loads(path.read_text())
    run = unfinished_run(world, stored['job'])
    run.dataset.lines = [line.encode() for line in stored['rows']]
    for target, records in ((run.store, stored['journal']), (world.store_named('seen'), stored['memory'])):
        target.records = {key: base64.b64decode(body) for key, body in records.items()}
    run.record['chargedEventCounts'] |= stored.get('charged', {})
    world.fail(is_a_delivery, 1, Fault.KILL_AFTER)  # so that the upgraded journal is read too
    assert run.finish().status == 'SUCCEEDED'
    rows = [row.get('original', row) for row in run.rows or chain(*run.output_records.values())]
    expected = list(DELIVERED.get(stored['job'], range(5, 30)))
    assert (ats(row for row in rows if 'at' in row), run.charged) == (
        expected,
        len(expected) + 25 * (stored['job'] == 'keyless'),
    )
    assert (
        'memoryName' not in run.input
        or stored['job'] == 'afresh'
        or world.run(**run.input).summary['rows']['written'] == 0
    )
