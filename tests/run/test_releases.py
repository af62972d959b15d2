"""A run of an earlier release carries on exactly or stops before it writes, and its memories know their rows."""

import base64
import json

import pytest

from tests.helpers import ROOT, ats
from tests.releases import CODES, LONG_IDS, NULL_PARTS, OLD_LIST, PHONES, ROWS, SCENES
from tests.stand_in.platform import Dataset, Store
from tests.stand_in.runs import PlatformRun
from tests.stand_in.simulation import Fault, SimulatedRun

FIRSTS = list(range(30))
JUNK_LATER = [0, 1, 2, 3, 5, *range(7, 14), 4, 6, *range(14, 30)]
CARRY_ON = {
    'capped-merge': list(range(10, 40)),
    'killed-merge': FIRSTS,
    'killed-pages-with-long-ids': FIRSTS,
    'capped-merged-copies@0.2.0': FIRSTS,
    'killed-merged-copies@0.2.0': FIRSTS,
    'capped-with-junk-keys': JUNK_LATER,
    'killed-with-junk-keys-in-any-order': FIRSTS,
    'capped-first-changes': FIRSTS,
    'capped-later-changes': FIRSTS[5:],
    'capped-pages': FIRSTS,
    'capped-quarantine': [*range(4, 34)],
    'capped-records': FIRSTS,
    'capped-provenance': FIRSTS,
    'capped-and-overtaken': FIRSTS,
    'killed-between-the-renames-with-no-memory': list(range(50)),
    'capped-replace': FIRSTS,
}
STOP = [
    'capped-merged-copies@0.1.0',
    'killed-merged-copies@0.1.0',
    'killed-with-junk-keys',
    'capped-with-a-list',
    'capped-while-erasing-notes',
    'capped-changes-into-a-list',
    'capped-while-carrying',
    'killed-between-the-renames',
]


def each_release_of(cases):
    """A case is the name of a scene, and after "@" the only version that it is meant for."""
    found = [
        pytest.param(version, case, id=f'{version}-{name}')
        for case in cases
        for name, _, only in [case.partition('@')]
        for version, scenes in SCENES.items()
        if name in scenes and only in ('', version)
    ]
    assert {each.values[1] for each in found} == set(cases)
    return pytest.mark.parametrize(('version', 'case'), found)


def opened(world, version, case):
    """Puts the platform as the release left it, and gives the scene's run."""
    stored = json.loads((ROOT / 'tests/stored' / version / f'{case.partition("@")[0]}.json').read_text())
    world._ids, world.runs = 1000, stored['runs']
    for each in stored['datasets']:
        world.datasets[each['id']] = Dataset(each['id'], each['name'], [line.encode() for line in each['lines']])
    for each in stored['stores']:
        records = {key: base64.b64decode(body) for key, body in each['records'].items()}
        world.stores[each['id']] = Store(each['id'], each['name'], records)
    run = PlatformRun.__new__(SimulatedRun)
    run.platform, run.memory_mb, run.record = world, None, world.runs[stored['run']]
    run.dataset, run.store = (
        world.datasets[run.record['defaultDatasetId']],
        world.stores[run.record['defaultKeyValueStoreId']],
    )
    run.input = run.store.json('INPUT')
    run.set_cap(None)
    return run


def again(world, run, rows, **changes):
    """What the scene's input writes on a later day, for these rows."""
    return world.run(**run.input | {'datasetIds': [world.source(rows)]} | changes).rows


@pytest.mark.parametrize('killed_at', [None, 1, 2, 3, 5, 8])
@each_release_of(CARRY_ON)
def test_a_stopped_run_carries_on_exactly(world, version, case, killed_at):
    run = opened(world, version, case)
    world.fail(lambda request: request.method != 'GET', killed_at, Fault.KILL_AFTER)
    if 'Function' in str(run.input):
        run.set_input(run.input | {'onUnknownTransform': 'rerun'})
    assert run.finish().status == 'SUCCEEDED', run.summary
    world.intercept = lambda _: None

    output = world.dataset_named(run.input.get('outputDatasetId', '-')) or run.dataset
    rows = output.rows or [row for _, record in sorted(run.output_records.items()) for row in record]
    delivered = ats(row.get('original', row) for row in rows if row.get('recordType', 'result') == 'result')
    assert sorted(delivered) == sorted(CARRY_ON[case])
    assert delivered == CARRY_ON[case] or case.startswith('killed') or 'overtaken' in case
    assert run.charged == min(30, len(delivered)) - 4 * ('overtaken' in case)
    if run.input.get('outputWrite') == 'upsert':
        assert run.record['chargedEventCounts']['carried-row'] == 20
    if mirror := world.dataset_named('copy'):
        assert ats(row['original'] for row in mirror.rows) == FIRSTS
    if quarantine := world.dataset_named('bad'):
        assert ats(quarantine.rows) == [0, 1, 2, 3]
    if 'memoryName' in run.input:
        assert again(world, run, ROWS, outputDatasetId=None, outputWrite=None) == []


@each_release_of(STOP)
def test_a_run_whose_rows_would_differ_is_left_for_its_own_build(world, version, case):
    run = opened(world, version, case)

    def all_but_the_reports():
        stores = {
            store.id: {
                key: body for key, body in store.records.items() if key.startswith(('DEDUP-STATE', 'DEDUP-P', 'MEMORY'))
            }
            for store in world.stores.values()
            if store.records
        }
        return stores, [(each.name, each.lines.copy()) for each in world.datasets.values()], run.charged

    before = all_but_the_reports()
    assert run.finish().status == 'STATE_MISMATCH'
    assert 'the build that began it' in run.summary['message']
    assert all_but_the_reports() == before


def both_kinds(scene):
    return each_release_of([f'memory-{scene}', f'baselines-{scene}'])


@both_kinds('with-phones')
def test_a_memory_takes_a_phone_region(world, version, case):
    run = opened(world, version, case)
    assert [row['key'] for row in again(world, run, PHONES, phoneRegion='US')] == [PHONES[1]['key']]
    assert again(world, run, PHONES, phoneRegion='US') == []
    for other in ({'phoneRegion': 'GB'}, {}):
        world.refusal('STATE_MISMATCH', **run.input | other)


@both_kinds('with-a-field-that-no-row-had')
def test_a_memory_lets_go_of_a_field_that_no_row_had(world, version, case):
    run = opened(world, version, case)
    world.refusal('STATE_MISMATCH', **run.input | {'fields': ['key'], 'rawData': [{'key': 'a', 'part': 1}]})
    assert ats(again(world, run, ROWS[:7], fields=['key'])) == [5, 6]
    assert again(world, run, ROWS[:7], fields=['key']) == []
    forgetting = world.run(job='forget', rawData=ROWS[:1], fields=['key'], memoryName='seen')
    assert (forgetting.summary['memory'], ats(again(world, run, ROWS[:7], fields=['key']))) == ({'identities': 6}, [0])


@both_kinds('with-wrapped-codes')
def test_a_memory_knows_codes_that_an_export_wraps(world, tmp_path, version, case):
    run = opened(world, version, case)
    (path := tmp_path / 'codes.csv').write_text(CODES + '"=""0789""",c\n')
    removals = {'reportRemoved': True} if 'baselines' in case else {}
    assert [row['key'] for row in again(world, run, [], files=[str(path)], **removals)] == ['0789']


@both_kinds('with-null-parts')
def test_a_key_with_a_null_part_is_neither_new_nor_removed(world, version, case):
    run = opened(world, version, case)
    removals = {'reportRemoved': True, 'maxRemovedPercent': 100} if 'baselines' in case else {}
    assert again(world, run, NULL_PARTS, **removals) == []


@each_release_of(['memory-with-long-ids', 'memory-with-long-ids-and-a-post-function'])
def test_a_memory_knows_long_ids_that_a_function_rounded(world, version, case):
    assert again(world, opened(world, version, case), LONG_IDS[:4]) == LONG_IDS[3:4]


@each_release_of(['master-list'])
def test_a_master_list_carries_on(world, version, case):
    again(world, opened(world, version, case), OLD_LIST[:1])
    lists = [sorted(ats(world.dataset_named(name).rows)) for name in ('list', 'list-before-merge')]
    assert lists == [[*range(8), 20], [*range(8)]]
