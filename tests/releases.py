"""Plays scenes on a release, and stores all that the platform then holds, for later releases to open.

Copy this file into the `tests` folder of the release, and run `python -m tests.releases VERSION FOLDER` there. It
writes the scenes that `SCENES` lists for that version.
"""

import base64
import json
import sys
import tempfile
from functools import partial
from importlib import import_module
from pathlib import Path

from tests.stand_in.simulation import Fault, World

PRICES = {'delivered-row': 1, 'enriched-row': 1, 'carried-row': 0.5}
ROWS = [{'at': at, 'key': f'user{at % 30}@x.example', 'spot': [at, at + 1]} for at in range(40)]
SAME = '(rows) => rows.map((row) => ({ ...row }))'
MEMORY, CHANGES = {'memoryName': 'seen'}, {'memoryName': 'seen', 'job': 'changes'}
UPSERT = {'outputDatasetId': 'list', 'outputWrite': 'upsert'}
RULES = {'fields': [], 'matchRules': [{'conditions': [{'field': 'key'}]}]}
WITH_JUNK = [row | {'key': 'TBC'} if row['at'] in (2, 4, 6) else row for row in ROWS[:30]]
OLD_LIST = [{'at': at, 'key': f'user{at}@x.example', 'spot': []} for at in range(20, 50)]
LONG_IDS = [{'at': at, 'key': 732822797798539265 + 2000 * (at % 30)} for at in range(60)]
PAGES = {'mode': 'dedup-as-loading', 'onUnknownTransform': 'rerun'}
PHONES = [{'key': '(212) 555-0142'}, {'key': '+1 212 555 0199'}]
NULL_PARTS = [{'key': 1, 'part': None}, {'key': 2}, {'key': 3, 'part': 'x'}, {'key': 4, 'part': None}]
CODES = 'key,part\n"=""0123""",a\n"=""0456""",b\n'


def prepared(world, job, rows=ROWS, **options):
    given = {'datasetIds': [world.source(rows)], 'fields': ['key'], 'uploadBatchSize': 10, 'parallelPushes': 1}
    return world.prepare(given | job, prices=PRICES, **options)


def capped(job, world, rows=ROWS, cap=12):
    run = prepared(world, job, rows, cap=cap).start()
    assert run.status == 'FEE_LIMIT', run.summary
    return run


def killed(job, world, rows=ROWS, *, at=lambda request: request.is_append, nth=2):
    world.fail(at, nth, Fault.KILL_AFTER)
    run = prepared(world, job, rows).start()
    assert run.outcome is None
    return run


def finished(job, world, rows=ROWS):
    run = prepared(world, job, rows).start()
    assert run.status == 'SUCCEEDED', run.summary
    return run


def after(prelude, scene):
    def play(world):
        prelude(world)
        return scene(world)

    return play


def named(rows, name):
    return lambda world: world.source(rows, name)


def overtaken(world):
    """Another run delivers some of its rows to the same dataset, and then it is stopped a second time."""
    job = MEMORY | {'outputDatasetId': 'all'}
    run = capped(job, world, cap=5)
    finished(job, world, ROWS[8:12])
    run.set_cap(12)
    assert run.start().status == 'FEE_LIMIT'
    return run


def from_a_table(job, world):
    with tempfile.TemporaryDirectory() as folder:
        (path := Path(folder, 'codes.csv')).write_text(CODES)
        return finished(job | {'files': [str(path)]}, world, [])


def is_a_rename(request):
    return request.method == 'PUT' and request.path.startswith('datasets/')


def memories(prefix, job):
    return {
        f'{prefix}-with-phones': partial(finished, job | {'normalize': ['phone']}, rows=PHONES[:1]),
        f'{prefix}-with-a-field-that-no-row-had': partial(finished, job | {'fields': ['key', 'part']}, rows=ROWS[:5]),
        f'{prefix}-with-wrapped-codes': partial(from_a_table, job | {'fields': ['key', 'part']}),
        f'{prefix}-with-null-parts': partial(
            finished, job | {'fields': ['key', 'part'], 'nullAsUnique': True}, rows=NULL_PARTS
        ),
    }


EVERY_RELEASE = (
    memories('memory', MEMORY)
    | memories('baselines', CHANGES)
    | {
        'memory-with-long-ids': partial(finished, MEMORY | {'preDedupTransformFunction': SAME}, rows=LONG_IDS[:3]),
        'memory-with-long-ids-and-a-post-function': partial(
            finished, MEMORY | {'postDedupTransformFunction': SAME}, rows=LONG_IDS[:3]
        ),
        'killed-pages-with-long-ids': partial(
            killed, PAGES | {'preDedupTransformFunction': SAME}, rows=LONG_IDS, nth=1
        ),
        'capped-merge': partial(capped, MEMORY | {'keep': 'last'}),
        'killed-merge': partial(killed, {'parallelPushes': 2}),
        'capped-merged-copies': partial(capped, {'keep': 'merged'}),
        'killed-merged-copies': partial(killed, {'keep': 'merged'}),
        'capped-with-a-list': after(
            named([{'key': 'USER3@x.example'}], 'out'), partial(capped, {'datasetIdsOfFilterItems': ['out']})
        ),
    }
)
QUARANTINE = {
    'operations': [{'type': 'validate_range', 'column': 'at', 'min': 4}],
    'quarantine': {'dataset_name': 'bad'},
}
MIRROR = {'job': 'provenance', 'outputMode': 'default_and_named', 'outputDatasetName': 'copy'}
SCENES = {
    '0.1.0': EVERY_RELEASE,
    '0.2.0': EVERY_RELEASE
    | {
        'capped-with-junk-keys': partial(capped, RULES, rows=WITH_JUNK),
        'killed-with-junk-keys': partial(killed, RULES, rows=WITH_JUNK),
        'killed-with-junk-keys-in-any-order': partial(killed, RULES | {'parallelPushes': 2}, rows=WITH_JUNK),
        'capped-first-changes': partial(capped, CHANGES),
        'capped-later-changes': after(partial(finished, CHANGES, rows=ROWS[:5]), partial(capped, CHANGES)),
        'capped-pages': partial(capped, MEMORY | {'preDedupTransformFunction': SAME, 'mode': 'dedup-as-loading'}),
        'capped-quarantine': partial(capped, {'pipeline': QUARANTINE}),
        'capped-records': partial(capped, {'outputTo': 'key-value-store'}),
        'capped-provenance': partial(capped, MIRROR),
        'capped-and-overtaken': overtaken,
        'capped-while-carrying': after(named(OLD_LIST, 'list'), partial(capped, UPSERT | MEMORY, cap=34)),
        'killed-between-the-renames': after(
            named(OLD_LIST, 'list'), partial(killed, UPSERT | MEMORY, at=is_a_rename, nth=1)
        ),
        'killed-between-the-renames-with-no-memory': after(
            named(OLD_LIST, 'list'), partial(killed, UPSERT, at=is_a_rename, nth=1)
        ),
        'capped-replace': partial(capped, UPSERT | {'outputWrite': 'replace'}),
        'capped-while-erasing-notes': after(
            named([row | {'note': 'keep'} for row in ROWS[:9]], 'list'), partial(capped, UPSERT)
        ),
        'capped-changes-into-a-list': partial(capped, UPSERT | CHANGES),
        'master-list': after(partial(finished, UPSERT, rows=ROWS[:5]), partial(finished, UPSERT, rows=ROWS[3:8])),
    },
}
UNITS_ARE_SET_IN = {'0.1.0': 'dataset_merge.jobs.functions', '0.2.0': 'dataset_merge.run.reading'}


def stored(world, run):
    return {
        'run': run.record['id'],
        'runs': world.runs,
        'datasets': [
            {'id': each.id, 'name': each.name, 'lines': [line.decode() for line in each.lines]}
            for each in world.datasets.values()
        ],
        'stores': [
            {
                'id': each.id,
                'name': each.name,
                'records': {
                    key: base64.b64encode(body).decode() for key, body in each.records.items() if key != 'REPORT.html'
                },
            }
            for each in world.stores.values()
        ],
    }


if __name__ == '__main__':
    version, folder = sys.argv[1:]
    import_module(UNITS_ARE_SET_IN[version])._UNIT_ROWS = 10  # so that a run stops between two calls of a function
    Path(folder, version).mkdir(exist_ok=True)
    for name, scene in SCENES[version].items():
        world = World()
        Path(folder, version, f'{name}.json').write_text(json.dumps(stored(world, scene(world))) + '\n')
