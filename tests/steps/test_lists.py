"""A list of rows to leave out works, or the run stops before it writes."""

import pytest

from tests.helpers import ats, keyed

EXACT, SIMILAR = {'field': 'key'}, {'field': 'name', 'similarity': 0.5}
KEYS = {
    'fields': {'fields': ['key']},
    'several fields': {'fields': ['key', 'name']},
    'whole rows': {'fields': ['*'], 'ignoreFields': ['at']},
    'keep last': {'fields': ['key'], 'keep': 'last'},
    'rules': {'matchRules': [{'conditions': [EXACT]}]},
    'a similar rule': {'matchRules': [{'conditions': [EXACT, SIMILAR]}]},
    'changes': {'fields': ['key'], 'job': 'changes', 'memoryName': 'seen'},
    'upsert': {'fields': ['key'], 'outputDatasetId': 'list', 'outputWrite': 'upsert'},
}
SPELLINGS = [
    ('ann@x.example', 'Ann@X.example'),
    ('ANN@x.example', 'ann@x.example'),
    ('ann', '\u00a0ann '),
    (' ann', 'ann'),
    (1234, '1234.0'),
    ('1234.00', 1234),
]


def named(keys):
    return [row | {'name': 'Ann Lee of Brno'} for row in keyed(keys)]


@pytest.mark.parametrize('key', KEYS)
@pytest.mark.parametrize(('scraped', 'listed'), SPELLINGS)
def test_a_list_overlooks_how_people_spell_a_key(world, key, scraped, listed):
    lists = [world.source(named([listed, 'abc', '1.000']))]
    assert ats(world.output(named([scraped, 'aBc', '1']), datasetIdsOfFilterItems=lists, **KEYS[key])) == [1, 2]


def test_deduplicating_stays_as_strict_as_normalize_says(world):
    rows = keyed(['bo@x.example', 'Bo@x.example', 'ann@x.example'])
    assert ats(world.output(rows, fields=['key'], datasetIdsOfFilterItems=[world.source(rows[2:])])) == [0, 1]


def test_someone_who_opts_out_leaves_the_master_list_and_is_no_removal(world):
    rows = keyed(['ann@x.example', 'bo@x.example', 'cy@x.example'])
    lists = {'datasetIdsOfFilterItems': [world.source([{'key': 'Ann@X.example '}])]}
    changes = KEYS['changes'] | {'reportRemoved': True}
    for job in (KEYS['upsert'], changes):
        world.output(rows, **job)
    assert world.output(rows, **changes, **lists) == []
    world.output(rows[1:], **KEYS['upsert'], **lists)
    assert ats(world.dataset_named('list').rows) == [1, 2]


@pytest.mark.parametrize('key', ['fields', 'whole rows', 'rules'])
@pytest.mark.parametrize('rounded', ['7.30123E+18', 7.301234567890123e18, '7301234567890120000'])
def test_a_rounded_id_in_a_list_stops_the_run(world, key, rounded):
    lists = [world.source(keyed([*range(300), rounded]))]
    message = world.refusal(
        'DATA_ERROR', rawData=keyed([7301234567890123457, 1]), datasetIdsOfFilterItems=lists, **KEYS[key]
    )
    assert '"key"' in message


def test_an_id_that_happens_to_end_in_zeros_is_not_taken_for_rounded(world):
    for listed in ([7301234567890120000, 7301234567890123457], [10**18], [1700000001234000000], [7301234567890120]):
        lists = [world.source(keyed(listed))]
        assert ats(world.output(keyed([*listed, 5]), fields=['key'], datasetIdsOfFilterItems=lists)) == [len(listed)]


@pytest.mark.parametrize(
    ('name', 'hint'),
    [('exclude', 'filterFiles'), ('Excludes', 'filterFiles'), ('memory', 'memoryName'), ('upsert', 'outputWrite')],
)
def test_a_flag_of_the_command_is_no_input(world, name, hint):
    assert hint in world.refusal('INVALID_INPUT', rawData=keyed('a'), fields=['key'], **{name: ['x']})


def test_a_full_join_cannot_bring_an_excluded_row_back(world):
    other = world.source([{'key': 'a', 'at': 0}])
    job = {
        'rawData': keyed('ab'),
        'fields': ['key'],
        'datasetIdsOfFilterItems': [other],
        'additionalDatasetIds': [other],
    }
    job |= {'joinKind': 'full', 'joinCardinality': 'one-to-one'}
    assert 'bring those back' in world.refusal('INVALID_INPUT', **job, joinKeys=['key'])


@pytest.mark.parametrize('junk', ['TBC', 'xxx', 'XXXX', '***', 'Missing'])
@pytest.mark.parametrize('key', ['fields', 'rules'])
def test_junk_is_no_key(world, key, junk):
    assert ats(world.output(keyed([junk, junk, 'xx', 'xx']), **KEYS[key])) == [0, 1, 2]


@pytest.mark.parametrize(
    'rules', [[[EXACT]], [[EXACT], [{'field': 'name'}]], [[SIMILAR]]], ids=['one', 'two', 'similar']
)
def test_equal_rows_are_copies_however_many_there_are(world, rules):
    job = {'matchRules': [{'conditions': conditions} for conditions in rules], 'maxGroupSize': 20}
    different = named(['ask us'] * 30)
    run = world.run(rawData=different[:1] * 250, **job)
    assert (run.rows, run.summary['warnings']) == (different[:1], [])
    assert world.output(different * 3, **job) == different


@pytest.mark.parametrize('key', ['fields', 'rules'])
@pytest.mark.parametrize('blank', ['', None])
def test_a_list_whose_key_is_blank_throughout_stops_the_run(world, key, blank):
    lists = [world.source([{'key': blank, 'contact': name} for name in 'ab'])]
    job = {'rawData': keyed('abc'), 'datasetIdsOfFilterItems': lists} | KEYS[key]
    assert '"contact"' in world.refusal('FIELD_NOT_FOUND', **job)
    assert ats(world.run(**job, filterFieldNames={'key': 'contact'}).rows) == [2]
    assert len(world.run(**job | {'datasetIdsOfFilterItems': [world.source([{'key': blank}])]}).rows) == 3


def test_one_row_that_spells_the_key_otherwise_does_not_pass_a_list(world):
    job = {'fields': ['key'], 'datasetIdsOfFilterItems': [world.source(keyed('q'))]}
    world.refusal('FIELD_NOT_FOUND', datasetIds=[world.source(keyed('ab')), world.source([{'Key': 'q'}])], **job)
    assert len(world.run(datasetIds=[world.source(keyed('ab')), world.source([{'error': 403}])], **job).rows) == 3
