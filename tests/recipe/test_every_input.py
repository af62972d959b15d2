"""No input is dropped in silence: beside every job, it changes the recipe, is refused, or is named in a warning."""

from datetime import UTC, datetime

import pytest

from dataset_merge.errors import RunError
from dataset_merge.recipe.compile import compile_recipe
from dataset_merge.recipe.parse import known_inputs, parse_input

FUNCTION = '(rows) => rows.slice(1)'
JOBS = {
    'merge': {},
    'merge by a key': {'job': 'merge', 'fields': ['id']},
    'auto': {'job': 'auto', 'fields': ['id']},
    'pipeline': {'pipeline': {'operations': [{'type': 'trim', 'column': 'id'}]}},
    'join': {'job': 'join', 'joinKeys': ['id'], 'joinCardinality': 'many-to-one', 'additionalDatasetIds': ['other']},
    'filter': {'job': 'filter', 'filterColumn': 'id', 'filterValue': '1'},
    'columns': {'job': 'columns', 'columns': ['id']},
    'summarise': {'job': 'summarise'},
    'changes': {'job': 'changes', 'fields': ['id'], 'memoryName': 'seen'},
    'check-duplicates': {'job': 'check-duplicates', 'fields': ['id']},
    'provenance': {'job': 'provenance'},
    'inspect': {'job': 'inspect'},
    'forget': {'job': 'forget', 'fields': ['id'], 'memoryName': 'seen'},
}
VALUES = {
    **dict.fromkeys(['datasetIds', 'additionalDatasetIds', 'datasetIdsOfFilterItems'], ['more']),
    **dict.fromkeys(['datasetId', 'outputDatasetId', 'outputDatasetName', 'memoryName'], 'more'),
    **dict.fromkeys(['files', 'filterFiles', 'joinFile'], ['https://files.example/more.csv']),
    **dict.fromkeys(['rawData', 'inlineItems'], [{'id': 1}]),
    **dict.fromkeys(['onlyRunsNewerThan', 'onlyRunsOlderThan'], '3 days'),
    **dict.fromkeys(['fields', 'fieldsToLoad', 'ignoreFields', 'watchFields', 'joinKeys', 'columns'], ['name']),
    **dict.fromkeys(['joinOtherKeys', 'groupBy', 'sortBy', 'topRowsPer'], ['name']),
    **dict.fromkeys(['field', 'keepBy', 'filterColumn', 'filterValue', 'calculationColumn', 'resultColumn'], 'name'),
    **dict.fromkeys(['offset', 'limit', 'previewRows', 'topRows', 'maxRows', 'startOffset', 'batchSize'], 17),
    **dict.fromkeys(['parallelLoads', 'parallelPushes', 'uploadBatchSize', 'batchSizeLoad', 'maxGroupSize'], 17),
    **dict.fromkeys(['unknownWriteWaitSecs', 'forgetAfterDays', 'minChangePercent', 'maxRemovedPercent'], 17),
    **dict.fromkeys(['appendDatasetIds', 'dryRun', 'verboseLog', 'nullAsUnique', 'joinKeysAsText'], True),
    **dict.fromkeys(['reportRemoved', 'checkOnlyCleanItems'], True),
    **dict.fromkeys(['redactValues', 'showIndexes', 'showItems', 'showMissing', 'includeOriginal'], False),
    **dict.fromkeys(['preDedupTransformFunction', 'postDedupTransformFunction', 'preCheckFunction'], FUNCTION),
    **dict.fromkeys(['payload', 'resource'], {'defaultDatasetId': 'more', 'resource': {'defaultDatasetId': 'more'}}),
    'fileSheets': ['May'],
    'fileEncoding': 'cp1252',
    'fileOptions': {'*': {'headerLine': 2}},
    'renameColumns': {'Name': 'name'},
    'outputWrite': 'replace',
    'upsertFile': ['list.csv'],
    'eventType': 'ACTOR.RUN.SUCCEEDED',
    'actorOrTaskId': 'me/scraper',
    'keyValueStoreRecord': 'store+KEY',
    'slicingScope': 'combined',
    'outputTo': 'key-value-store',
    'onUnknownWrite': 'stop',
    'onUnknownTransform': 'rerun',
    'normalize': ['case'],
    'phoneRegion': 'US',
    'output': 'duplicate-items',
    'keep': 'last',
    'matchRules': [{'conditions': [{'field': 'name'}]}],
    'matchPreset': 'places',
    'sourcesAreUnique': True,
    'matchLevel': 'likely',
    'matchDecisions': ['answers.csv'],
    'rowsWithoutKey': 'drop',
    'filterFieldNames': {'id': 'ID'},
    'customInputData': {'tag': 1},
    'mode': 'dedup-as-loading',
    'compute': {'rate': 'likes / views'},
    'where': 'likes > 1',
    'query': 'SELECT id, likes',
    'compareWith': 'last-week',
    'compareWithFile': ['old.csv'],
    'decimalMark': ',',
    'dateOrder': 'day-first',
    'joinKind': 'inner',
    'joinCardinality': 'one-to-one',
    'joinSuffix': '_other',
    'filterComparison': 'gt',
    'columnsMode': 'drop',
    'calculation': 'sum',
    'pipeline': {'operations': [{'type': 'lowercase', 'column': 'id'}]},
    'pipelineUrl': 'https://files.example/clean.json',
    'minDuplications': 3,
    'profile': 'apify',
    'fieldMappings': {'entityKey': '/id'},
    'outputMode': 'default_and_named',
}
WITHOUT_EFFECT = {
    **dict.fromkeys(['payload', 'resource', 'eventType'], "A webhook's body is the source only when no other is given"),
    **dict.fromkeys(['mode', 'batchSizeLoad'], 'Pages are seen only by functions, and in the names of records'),
    'onUnknownTransform': 'It is about functions, and a Task may set it before it has one',
}
DOWNLOADED = '{"operations": [{"type": "uppercase", "column": "id"}]}'


async def compiled(given):
    inputs, warnings = await parse_input({'datasetIds': ['leads']} | given)
    return compile_recipe(inputs, DOWNLOADED, datetime(2026, 3, 1, tzinfo=UTC)), warnings


def test_there_is_a_value_for_every_input():
    assert VALUES.keys() == known_inputs() - {'job'}


@pytest.mark.parametrize('job', JOBS)
async def test_every_input_beside_a_job(job):
    plain, silent = (await compiled(JOBS[job]))[0], set()
    for name, value in VALUES.items():
        try:
            recipe, warnings = await compiled(JOBS[job] | {name: value})
        except RunError as error:
            assert error.code == 'INVALID_INPUT'  # noqa: PT017
            continue
        if recipe == plain and not any(name in warning or 'dates of runs' in warning for warning in warnings):
            silent.add(name)
    for_its_operations = {'phoneRegion', 'matchLevel'} if job == 'pipeline' else set()
    assert silent - for_its_operations == WITHOUT_EFFECT.keys()
