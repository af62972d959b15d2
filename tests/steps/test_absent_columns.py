"""A column that a source lacks costs no row, and a failed scrape stops nothing."""

import pytest

from dataset_merge import MergeError, merge
from dataset_merge.sources import read_ahead
from tests.files import workbook
from tests.helpers import ats, keyed
from tests.stand_in.simulation import Fault

GOOD = [{'title': f'good {at % 35}', 'score': at, 'town': 'Brno'} for at in range(70)]
OTHERWISE = [{'business': f'other {at % 35}', 'rating': at, 'town': 'Oslo'} for at in range(70)]
SAME = '(rows) => rows.slice()'
WHOLE, PAGES = {'preDedupTransformFunction': SAME}, {'preDedupTransformFunction': SAME, 'mode': 'dedup-as-loading'}


def pipeline(*operations):
    return {'pipeline': {'operations': list(operations)}}


def join(kind):
    return {'joinKeys': ['title'], 'joinKind': kind, 'joinCardinality': 'many-to-one', 'additionalDatasetIds': ['side']}


COSTLY = {
    'where': {'where': 'score >= 0'},
    'where with equality': {'where': "title = 'good 1' OR town = 'Brno'"},
    'where on a computed column': {'compute': {'twice': 'score * 2'}, 'where': 'twice >= 0'},
    'where on a choice': {'compute': {'ok': 'CASE WHEN score >= 0 THEN 1 ELSE 0 END'}, 'where': 'ok = 1'},
    'whole rows of the loaded fields': {'fieldsToLoad': ['title', 'town'], 'fields': ['*']},
    'whole rows of the chosen columns': pipeline(
        {'type': 'select', 'columns': ['title', 'town']}, {'type': 'deduplicate', 'columns': ['*']}
    ),
    'filter': {'filterColumn': 'title', 'filterComparison': 'contains', 'filterValue': 'o'},
    'drop_nulls': pipeline({'type': 'drop_nulls', 'column': 'title'}),
    'a key under match': {'fields': ['title'], 'nullAsUnique': False},
    'a key under drop': {'fields': ['title'], 'rowsWithoutKey': 'drop'},
    'a part of a key': {'fields': ['title', 'town']},
    "an operation's key": pipeline({'type': 'deduplicate', 'columns': ['title', 'town']}),
    'keepBy': {'fields': ['town'], 'keep': 'highest', 'keepBy': 'score'},
    'groupBy': {'groupBy': ['title']},
    'topRowsPer': {'topRows': 2, 'topRowsPer': ['title']},
    'the top of a sort': {'sortBy': ['-score'], 'topRows': 5},
    'an inner join': join('inner'),
    'an anti join': join('anti'),
    'a list': {'fields': ['title'], 'datasetIdsOfFilterItems': ['side']},
    'a list under rules': {
        'matchRules': [{'conditions': [{'field': name}]} for name in ('title', 'rating')],
        'datasetIdsOfFilterItems': ['side'],
    },
}
HARMLESS = {
    'a key whose rows are all kept': ({'fields': ['title']}, 105),
    'a part of a key under match': ({'fields': ['title', 'town'], 'nullAsUnique': False}, 36),
    'a rule that matches nothing': ({'matchRules': [{'conditions': [{'field': 'title'}]}]}, 105),
    'a condition beside a false one': ({'where': "town = 'Brno' AND score >= 10"}, 60),
    'rows that an earlier step drops': ({'where': "town = 'Brno'", 'groupBy': ['title']}, 35),
    'a sort': ({'sortBy': ['score']}, 140),
    'a left join': (join('left'), 140),
    'columns': ({'columns': ['title', 'town']}, 140),
    'an edit': (pipeline({'type': 'trim', 'column': 'title'}), 140),
    'a test for a value': ({'where': 'title IS NOT NULL'}, 70),
}


@pytest.fixture
def sources(world, monkeypatch):
    monkeypatch.setattr(read_ahead, '_FIRST_PAGE_ROWS_MAX', 11)
    world.source([{'title': 'good 1'}, {'title': 'other 1'}], 'side')
    world.source(GOOD, 'good')
    world.source(OTHERWISE, 'otherwise')
    return {'datasetIds': ['good', 'otherwise'], 'uploadBatchSize': 10, 'parallelPushes': 1}


@pytest.mark.parametrize('function', [{}, WHOLE], ids=['plain', 'function'])
@pytest.mark.parametrize('job', COSTLY)
def test_a_source_that_names_a_column_otherwise_stops_the_run_before_it_writes(world, sources, job, function):
    message = world.refusal('FIELD_NOT_FOUND', **sources, **COSTLY[job], **function)
    assert '"otherwise"' in message
    assert 'renameColumns' in message


@pytest.mark.parametrize('job', COSTLY)
def test_following_the_advice_gives_what_the_same_names_would(world, sources, job):
    renamed = world.run(**sources, **COSTLY[job], renameColumns={'business': 'title', 'rating': 'score'})
    alike = world.source([{'title': row['business'], 'score': row['rating'], 'town': 'Oslo'} for row in OTHERWISE])
    assert renamed.rows == world.run(**sources | {'datasetIds': ['good', alike]}, **COSTLY[job]).rows != []


@pytest.mark.parametrize('case', HARMLESS)
def test_where_it_costs_no_row_it_is_a_warning(world, sources, case):
    job, count = HARMLESS[case]
    run = world.run(**sources, **job)
    assert len(run.rows) == count
    assert any('"otherwise"' in warning for warning in run.summary['warnings'])


@pytest.mark.parametrize(
    'where', ['error IS NULL', "error = ''", "error IS NULL OR error = 'x'", 'coalesce(error, 1) = 1']
)
def test_a_column_that_is_tested_for_a_blank_may_be_absent(world, where):
    run = world.run(rawData=GOOD, where=where)
    assert (len(run.rows), run.summary['warnings']) == (70, [])


@pytest.mark.parametrize('job', [{'where': 'titel IS NULL'}, {'columns': ['town', 'titel']}, {'sortBy': ['nothing']}])
def test_a_slip_or_an_input_with_no_real_column_stops_the_run(world, job):
    world.refusal('FIELD_NOT_FOUND', rawData=GOOD, **job)


def test_a_source_that_nearly_spells_the_column_stops_the_run(world):
    sources = [world.source(keyed('ab', 'email')), world.source(keyed('cd', 'Email'))]
    assert '{"Email": "email"}' in world.refusal('FIELD_NOT_FOUND', datasetIds=sources, fields=['email'])


def test_one_failed_row_and_a_failed_run_of_a_history_are_not_judged(world):
    task = world.add_owner('task', 'me/daily')
    for rows in (GOOD, [{'error': 'blocked'}] * 3):
        world.add_run(world.add_dataset(rows), actorTaskId=task)
    assert len(world.run(actorOrTaskId='me/daily', rawData=[{'error': 'gone'}], where='score >= 0').rows) == 70


def test_a_column_that_comes_late_in_a_source_counts(world, sources):
    world.dataset_named('otherwise').lines[61] = b'{"score":1}'
    for function in ({}, WHOLE, PAGES):
        assert len(world.run(**sources, where='score IN (1, 2)', **function).rows) == 3


def test_each_sheet_is_judged_by_itself(tmp_path):
    (book := tmp_path / 'a.xlsx').write_bytes(
        workbook([['id', 'score'], [1, 5], [2, 5]], [['id', 'mark'], [3, 5], [4, 5]])
    )
    with pytest.raises(MergeError, match=r'FIELD_NOT_FOUND.*sheet "Sheet1"'):
        merge(book, file_sheets=['*'], where='score > 1')
    with pytest.raises(MergeError, match=r'FIELD_NOT_FOUND.*sheet "Sheet1"'):
        merge(keyed([5, 6], 'score'), fields=['score'], exclude=[book])


def test_a_union_is_judged_by_itself(world, sources):
    job = pipeline({'type': 'union', 'inputs': ['more']}, {'type': 'where', 'expression': 'score >= 0'})
    job['pipeline']['inputs'] = {'more': {'dataset_id': 'otherwise'}}
    assert '"otherwise"' in world.refusal(
        'FIELD_NOT_FOUND', datasetIds=['good'], additionalDatasetIds=['otherwise'], **job
    )


def test_a_column_that_a_later_step_makes_is_named_as_such(world):
    job = pipeline({'type': 'compute', 'id': 'double', 'into': 'twice', 'expression': 'score * 2'})
    assert '"double" makes it' in world.refusal('FIELD_NOT_FOUND', rawData=GOOD, where='twice > 1', **job)


def test_on_pages_the_key_is_looked_for_in_each_sources_first_result(world, sources):
    world.refusal('FIELD_NOT_FOUND', **sources, **PAGES, fields=['name'], nullAsUnique=False)
    run = world.prepare(sources | PAGES | COSTLY['a key under match']).start()
    assert (run.status, {row['town'] for row in run.rows} <= {'Brno'}) == ('FIELD_NOT_FOUND', True)


@pytest.mark.parametrize('nth', range(1, 16, 2))
def test_on_pages_no_restart_turns_a_deleted_source_into_a_success(world, sources, monkeypatch, nth):
    monkeypatch.setattr('dataset_merge.javascript.pages._UNIT_ROWS', 10)
    world.fail(lambda request: '/DEDUP-PROGRESS' in request.path, 2 * nth, Fault.KILL_AFTER)
    run = world.prepare(sources | PAGES | COSTLY['where with equality'] | {'onUnknownTransform': 'rerun'})
    assert run.finish().status == 'FIELD_NOT_FOUND'


def test_a_preset_needs_each_source_to_share_a_rule_with_the_list(world):
    sources = [world.source(keyed(['Ann Lee', 'Bo Ray'], name)) for name in ('name', 'Kontakt')]
    lists = [world.source([{'name': 'Ann Lee', 'company': 'Acme'}])]
    job = {
        'datasetIds': sources,
        'matchPreset': 'contacts',
        'datasetIdsOfFilterItems': lists,
        'compute': {'company': "'Acme'"},
    }
    assert sources[1] in world.refusal('FIELD_NOT_FOUND', **job)
    assert ats(world.run(**job, renameColumns={'Kontakt': 'name'}).rows) == [1]


@pytest.mark.parametrize(
    ('row', 'names', 'renamed'),
    [
        ({'a': 1, 'b': 2, 'c': 3}, {'b': 'x'}, {'a': 1, 'x': 2, 'c': 3}),
        ({'a': 1, 'b': 2}, {'a': 'b', 'b': 'a'}, {'b': 1, 'a': 2}),
        ({'a': '', 'b': 2, 'x': '2'}, {'a': 'x', 'b': 'x'}, {'x': 2}),
        ({'p': {'value': 9, 'unit': 'kg'}, 'z': 0}, {'p.value': 'p', 'p.unit': 'unit'}, {'p': 9, 'z': 0, 'unit': 'kg'}),
        ({'p': 9}, {'p.value': 'p'}, {'p': 9}),
        ({'id': 1, 'user': {'name': 'a'}}, {'id': 'user.id'}, {'user': {'name': 'a', 'id': 1}}),
    ],
)
def test_renaming(world, row, names, renamed):
    assert [list(row.items()) for row in world.output([row], renameColumns=names)] == [list(renamed.items())]


def test_a_clash_of_renamed_columns_comes_before_any_write(world, sources):
    world.dataset_named('otherwise').lines[-2] = b'{"business":"a","title":"b"}'
    assert '"business" and "title"' in world.refusal('DATA_ERROR', **sources, renameColumns={'business': 'title'})


def test_fields_to_load_and_keys_use_the_new_names(world):
    rows = [{'business': name, 'text': 'long enough for the server to be asked for columns ' * 9} for name in 'aab']
    job = {'renameColumns': {'business': 'title'}, 'fields': ['title'], 'keep': 'last', 'fieldsToLoad': ['title']}
    assert world.output(rows, **job) == [{'title': 'a'}, {'title': 'b'}]


def test_a_choice_may_take_each_sources_own_column(world, sources):
    stars = {'stars': "CASE WHEN town = 'Brno' THEN score ELSE rating END"}
    assert len(world.run(**sources, compute=stars, where='stars >= 60').rows) == 20


@pytest.mark.parametrize('order', [1, -1])
def test_renaming_items_of_one_list_leaves_the_others(world, order):
    names = dict([('tags.0', 'a'), ('tags.2', 'c'), ('tags.10', 'k')][::order])
    operation = pipeline({'type': 'rename', 'columns': list(names), 'to': list(names.values())})
    for job in ({'renameColumns': names}, operation):
        renamed = world.output([{'tags': list('abcdefghijkl')}], **job)
        assert renamed == [{'tags': list('bdefghijl'), 'a': 'a', 'c': 'c', 'k': 'k'}]
