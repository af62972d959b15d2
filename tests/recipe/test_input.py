"""Input is checked as a whole, before anything is read."""

import json
import re

import pytest

from scripts.generate import generated_files
from tests.helpers import PRICES, ROOT, ats, keyed

SAVED_FOR_THE_ORIGINAL = {
    'output': 'unique-items',
    'mode': 'dedup-after-load',
    'outputTo': 'dataset',
    'preDedupTransformFunction': 'async (items, { Apify }) => {\n    return items;\n}',
    'postDedupTransformFunction': 'async (items, { Apify }) => {\n    return items;\n}',
    'parallelLoads': 10,
    'parallelPushes': 5,
    'uploadBatchSize': 500,
    'batchSizeLoad': 50000,
    'verboseLog': False,
    'nullAsUnique': False,
    'customInputData': {},
    'appendDatasetIds': False,
    'datasetIdsOfFilterItems': [],
    'fieldsToLoad': [],
    'outputDatasetId': '',
    'offset': None,
    'debugPlatform': True,
}


def test_an_input_saved_for_the_original_runs_unchanged(world):
    run = world.run(datasetIds=[world.source(keyed('aab'))], fields=['key', ''], **SAVED_FOR_THE_ORIGINAL)
    assert (len(run.rows), run.summary['warnings']) == (2, [])


def test_half_an_emoji_in_a_refused_value_is_named(world):
    message = world.refusal('INVALID_INPUT', datasetIds=['https://\ud83d'])
    assert 'half of a character' in message
    assert r'"https://\ud83d" is not a link' in message


def test_every_problem_is_reported_at_once_and_nothing_is_read(world):
    message = world.refusal(
        'INVALID_INPUT',
        datasetIds=['a'],
        feilds=['x'],
        output='uniqe-items',
        uploadBatchSize=5,
        onlyRunsNewerThan='last week',
        fields=['url'],
        fieldsToLoad=['title'],
    )
    for expected in ('5 problems', 'mean "fields"', 'mean "unique-items"', 'uploadBatchSize', '3 days', 'out "url"'):
        assert expected in message
    assert world.usage['requests'] <= 6  # the input, two for the journal, the prices, the summary and the report


@pytest.mark.parametrize(
    'wrong',
    [
        {'datasetIds': []},
        {'datasetIds': [], 'rawData': []},
        {'rawData': [{}], 'job': 'check-duplicates', 'fields': ['*']},
        {
            'rawData': [{}],
            'job': 'filter',
            'filterColumn': 'a',
            'filterComparison': 'gt',
            'filterValue': '10/01/2026',
        },
        {'datasetIds': 'one'},
        {'datasetIds': ['https://example.com/datasets/1']},
        {'eventType': 'TEST', 'resource': {}},
        {'userId': 'someUser000000000', 'eventData': {'actorRunId': 'someRun0000000000'}},
        {'outputDatasetId': 'mine'},
        {'rawData': [1]},
        {'rawData': [{}], 'outputDatasetId': 'not a name'},
        {'rawData': [{}], 'batchSizeLoad': 0},
        {'rawData': [{}], 'offset': -1},
        {'rawData': [{}], 'job': 'merj'},
        {'keyValueStoreRecord': 'no-key'},
        {'actorOrTaskId': 'a/b', 'onlyRunsNewerThan': '1 day', 'onlyRunsOlderThan': '2 days'},
    ],
)
def test_invalid_input(world, wrong):
    world.refusal('INVALID_INPUT', **wrong)


@pytest.mark.parametrize('body', [b'[]', b'{"fields":', b'"text"'])
def test_input_that_is_not_an_object(world, body):
    run = world.prepare({})
    run.store.records['INPUT'] = body
    assert run.start().status == 'INVALID_INPUT'


def test_an_unknown_input_is_a_warning(world):
    assert 'proxy' in world.run(rawData=[{}], proxy={}).summary['warnings'][0]


def test_the_form_as_it_opens_runs_the_sample_for_free(world):
    form = json.loads((ROOT / 'INPUT_SCHEMA.json').read_text())['properties']
    filled = {name: field[key] for name, field in form.items() for key in ('default', 'prefill') if key in field}
    run = world.prepare(filled, prices=PRICES).start()
    assert (run.status, len(run.rows), run.charged) == ('SUCCEEDED', 4, 0)
    assert 'sample' in run.summary['message']


def test_the_form_is_short_and_gives_examples():
    form = json.loads((ROOT / 'INPUT_SCHEMA.json').read_text())['properties']
    shown = [field for field in form.values() if field['editor'] != 'hidden']
    assert list(form)[:3] == ['datasetIds', 'files', 'fields']
    assert (len(shown) <= 65, sum('sectionDescription' in field for field in shown) <= 12) == (True, True)
    assert all('items' in field or 'resourceType' in field for field in form.values() if field['type'] == 'array')
    assert max(len(field['description']) for field in form.values()) <= 500, 'the MCP server cuts it there'
    assert not [
        name
        for name, field in form.items()
        if not re.search(r'such as|example|\d|"', field['description'], re.IGNORECASE)
    ]


def test_the_schema_leaves_a_raw_call_able_to_omit_what_changes_meaning():
    form = json.loads((ROOT / 'INPUT_SCHEMA.json').read_text())['properties']
    assert not [
        name
        for name in ('uploadBatchSize', 'parallelPushes', 'nullAsUnique', 'rowsWithoutKey')
        if 'default' in form[name]
    ]


@pytest.mark.parametrize(('name', 'text'), generated_files().items(), ids=list(generated_files()))
def test_generated_files_match_the_models(name, text):
    assert (ROOT / name).read_text(encoding='utf-8') == text, 'Run scripts/generate.py'


def test_every_input_that_names_a_dataset_grants_access_to_it():
    form = json.loads((ROOT / 'INPUT_SCHEMA.json').read_text())['properties']
    read = ('datasetIds', 'datasetId', 'additionalDatasetIds', 'datasetIdsOfFilterItems')
    for name, access in (dict.fromkeys(read, ('READ',)) | {'outputDatasetId': ('READ', 'WRITE')}).items():
        assert (form[name]['resourceType'], tuple(form[name]['resourcePermissions'])) == ('dataset', access)


def test_the_form_prefills_what_it_gives_no_default():
    form = json.loads((ROOT / 'INPUT_SCHEMA.json').read_text())['properties']
    assert [form[name]['prefill'] for name in ('uploadBatchSize', 'parallelPushes', 'rowsWithoutKey')] == [
        500,
        5,
        'keep',
    ]


@pytest.mark.parametrize(
    ('name', 'value'),
    [('parallelLoads', 101), ('parallelPushes', 0), ('parallelPushes', 51), ('uploadBatchSize', 1001)],
)
def test_a_size_out_of_range_is_refused(world, name, value):
    assert name in world.refusal('INVALID_INPUT', rawData=[{}], **{name: value})


@pytest.mark.parametrize(
    ('given', 'named'),
    [
        ({'limit': 0}, '"limit"'),
        ({'fields': ['key'], 'ignoreFields': ['at']}, '"ignoreFields"'),
        ({'outputDatasetId': 'mine', 'outputTo': 'key-value-store'}, '"outputDatasetId"'),
        ({'onlyRunsNewerThan': '3 days'}, '"actorOrTaskId"'),
        ({'fileEncoding': 'cp1252'}, '"fileEncoding"'),
        ({'slicingScope': 'combined'}, '"slicingScope"'),
        ({'outputDatasetId': 'mine', 'output': 'nothing'}, '"outputDatasetId"'),
        ({'outputTo': 'key-value-store', 'output': 'nothing'}, '"outputTo"'),
    ],
)
def test_an_input_that_can_do_nothing_gets_a_warning(world, given, named):
    [warning] = world.run(rawData=keyed('aa'), **given).summary['warnings']
    assert named in warning


@pytest.mark.parametrize('job', [{'fields': ['*']}, {'job': 'changes', 'fields': ['key'], 'memoryName': 'seen'}])
def test_a_misspelt_field_to_ignore_is_refused_and_an_absent_one_is_not(world, job):
    rows = [{'key': 1, 'scrapedAt': at} for at in range(2)]
    assert '"scrapedAt"?' in world.refusal('FIELD_NOT_FOUND', rawData=rows, ignoreFields=['scrapedat'], **job)
    assert len(world.run(rawData=rows, ignoreFields=['scrapedAt', 'debug'], **job).rows) == 1


@pytest.mark.parametrize('operation', [{'type': 'trim', 'column': 'name'}, {'type': 'select', 'columns': ['name']}])
def test_a_pipeline_does_not_excuse_a_key_field_that_is_not_loaded(world, operation):
    given = {'fields': ['name', 'city'], 'fieldsToLoad': ['name'], 'nullAsUnique': False}
    rows = [{'name': 'Deli', 'city': city} for city in ('Brno', 'Oslo')]
    message = world.refusal('INVALID_INPUT', rawData=rows, pipeline={'operations': [operation]}, **given)
    assert 'leaves out "city"' in message


@pytest.mark.parametrize(
    ('operation', 'key'),
    [
        ({'type': 'rename', 'column': 'place', 'to': 'site'}, 'site.city'),
        ({'type': 'extract', 'column': 'place.city', 'pattern': '(.)', 'into': 'initial'}, 'initial'),
        ({'type': 'flatten', 'separator': '_'}, 'place_city'),
    ],
)
def test_a_key_field_that_the_pipeline_makes_need_not_be_loaded(world, operation, key):
    rows = [{'at': at, 'place': {'city': city}} for at, city in enumerate(['Brno', 'Brno', 'Oslo'])]
    written = world.output(rows, fields=[key], fieldsToLoad=['at', 'place'], pipeline={'operations': [operation]})
    assert ats(written) == [0, 2]


@pytest.mark.parametrize(('offset', 'expected'), [(0, ['2 problems']), (-1, ['3 problems', '"offset"'])])
def test_problems_that_only_the_steps_show_come_with_the_others(world, offset, expected):
    message = world.refusal(
        'INVALID_INPUT',
        rawData=keyed('a'),
        fields=['key'],
        datasetIdsOfFilterItems=['known'],
        filterFieldNames={'kye': 'Key'},
        outputDatasetId='all',
        outputWrite='upsert',
        columns=['at'],
        offset=offset,
    )
    assert all(part in message for part in [*expected, '"kye"', 'removes "key"'])


def test_a_refused_source_is_not_also_called_absent(world):
    join = {'additionalDatasetIds': ['owners'], 'joinKeys': ['id'], 'joinCardinality': 'many-to-one'}
    assert '"datasetIds" is needed' in world.refusal('INVALID_INPUT', **join)
    assert 'is needed' not in world.refusal('INVALID_INPUT', datasetIds='leads', **join)


def test_an_unknown_input_is_an_error_when_it_may_have_been_meant_as_the_source(world):
    assert '"startUrls"' in world.refusal('INVALID_INPUT', startUrls=['https://shop.example'])


def test_null_is_let_through_and_means_not_given(world):
    form = json.loads((ROOT / 'INPUT_SCHEMA.json').read_text())['properties']
    assert all(field['nullable'] for field in form.values())
    for nothing in (None, ''):
        run = world.run(**dict.fromkeys(form, nothing) | {'rawData': keyed('aa')})
        assert (ats(run.rows), run.summary['warnings']) == ([0, 1], [])
