"""The job `check-duplicates`."""

from collections import defaultdict

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from dataset_merge.sources import read_ahead
from tests.helpers import ABSENT, ats, keyed
from tests.stand_in.platform import to_json
from tests.stand_in.simulation import World

JOB = {'job': 'check-duplicates', 'fields': ['key']}


def by_the_plain_rule(rows, fields, at_least):
    """Every row in memory, one after another."""
    output, seen, report = [], defaultdict(list), {field: {} for field in fields}
    for row in rows:
        for field in fields:
            label = str(row[field] or 'MISSING!')
            group = seen[field, label]
            group.append(row['at'])
            if len(group) >= at_least:
                due = group if len(group) == at_least else group[-1:]
                entry = report[field].setdefault(label, {'outputIndexes': []})
                entry |= {'count': len(group), 'originalIndexes': list(group)}
                entry['outputIndexes'] += range(len(output), len(output) + len(due))
                output += due
    return output, report


@settings(max_examples=40)
@given(st.lists(st.tuples(*[st.sampled_from([None, '', 1, '1', 'a', 'b', 'c'])] * 2), max_size=40), st.integers(1, 4))
def test_the_report_and_the_order_of_the_rows(values, at_least):
    world, rows = World(), [{'at': at, 'x': x, 'y': y} for at, (x, y) in enumerate(values)]
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(read_ahead, '_FIRST_PAGE_ROWS_MAX', 7)
        run = world.run(
            job='check-duplicates',
            datasetId=world.source(rows),
            fields=['x'],
            field='y',
            minDuplications=at_least,
            uploadBatchSize=10,
        )
    assert (ats(run.rows), run.store.json('OUTPUT')) == by_the_plain_rule(rows, ['x', 'y'], at_least)


def test_indexes_include_the_offset_and_the_rows_already_in_the_output(world):
    world.source([{}] * 3, name='out')
    run = world.run(rawData=keyed('aabab'), offset=1, limit=3, outputDatasetId='out', **JOB)
    assert run.store.json('OUTPUT') == {'a': {'count': 2, 'originalIndexes': [1, 3], 'outputIndexes': [3, 4]}}


def test_the_show_options(world):
    run = world.run(
        rawData=keyed(['a', 'a', None, ABSENT]), showIndexes=False, showItems=False, showMissing=False, **JOB
    )
    assert (run.store.json('OUTPUT'), run.rows) == ({'a': {'count': 2}}, [])


def test_each_show_option_works_by_itself(world):
    def report(**options):
        return world.run(rawData=keyed(['a', 'a']), **JOB, **options).store.json('OUTPUT')['a']

    assert report(showItems=False) == {'count': 2, 'originalIndexes': [0, 1]}
    assert report(showIndexes=False) == {'count': 2, 'outputIndexes': [0, 1]}


def test_one_field_can_be_given_alone_and_as_a_path_but_none_is_refused(world):
    job = {'job': 'check-duplicates', 'rawData': keyed([[{'src': name}] for name in 'aba'], 'images')}
    assert ats(world.run(field='images.0.src', **job).rows) == [0, 2]
    assert '"fields"' in world.refusal('INVALID_INPUT', **job)


def test_indexes_run_on_from_one_source_to_the_next(world):
    run = world.run(datasetIds=[world.source(keyed('ab')), world.source(keyed('ca'))], **JOB)
    assert run.store.json('OUTPUT')['a']['originalIndexes'] == [0, 3]


@pytest.mark.parametrize(('rehearsal', 'count'), [({'dryRun': True}, 3), ({'previewRows': 2}, 2)])
def test_a_rehearsal_saves_the_report_and_writes_no_row(world, rehearsal, count):
    run = world.run(rawData=keyed('aaa'), **JOB, **rehearsal)
    assert (run.store.json('OUTPUT')['a']['count'], run.rows) == (count, [])
    if 'previewRows' in rehearsal:
        assert run.store.json('PREVIEW') == keyed('aa')


def test_clean_rows_keep_their_positions_in_the_source(world):
    run = world.run(
        rawData=[{'key': 'a', '#debug': 1}, {'#debug': 1}, {}, {'key': 'a'}], checkOnlyCleanItems=True, **JOB
    )
    assert run.store.json('OUTPUT') == {'a': {'count': 2, 'originalIndexes': [0, 3], 'outputIndexes': [0, 1]}}
    assert run.rows == [{'key': 'a'}] * 2


def test_the_function_gets_batches_and_indexes_count_what_it_returns(world):
    function = '(rows) => [{ key: rows.length }]'
    run = world.run(datasetId=world.source([{}] * 7), batchSize=3, preCheckFunction=function, **JOB)
    assert run.store.json('OUTPUT') == {'3': {'count': 2, 'originalIndexes': [0, 1], 'outputIndexes': [0, 1]}}


def test_the_function_gets_a_record_whole(world):
    world.add_store('exports').records['ROWS'] = to_json([{}] * 3)
    function = '(rows) => rows.map(() => ({ key: rows.length }))'
    run = world.run(keyValueStoreRecord='exports+ROWS', batchSize=2, preCheckFunction=function, **JOB)
    assert run.rows == [{'key': 3}] * 3


def test_a_field_that_no_row_has_is_reported_as_missing_with_a_warning(world):
    run = world.run(rawData=keyed('ab', 'kye'), **JOB)
    assert (run.store.json('OUTPUT')['MISSING!']['count'], '"kye"' in run.summary['warnings'][0]) == (2, True)
