"""One list at a fixed name, kept up to date by replace or upsert, and forgetting rows of a memory."""

import pytest

from dataset_merge import merge
from tests.helpers import PRICES, ats, keyed
from tests.stand_in.simulation import Fault

UPSERT = {'fields': ['id'], 'outputDatasetId': 'list', 'outputWrite': 'upsert', 'parallelPushes': 1}
REPLACE = {'outputDatasetId': 'list', 'outputWrite': 'replace', 'parallelPushes': 1}


def priced(**prices):
    return [{'id': name, 'price': price} for name, price in prices.items()]


def listed(world, name='list'):
    return world.dataset_named(name).rows


def test_upsert_keeps_the_list_and_the_one_before(world):
    for day in (priced(a=1, b=1), priced(b=2, c=2), priced(c=3, d=3)):
        run = world.run(rawData=day, **UPSERT)
    assert listed(world) == priced(c=3, d=3, b=2, a=1)
    assert listed(world, 'list-before-merge') == priced(b=2, c=2, a=1)
    assert [dataset.rows for dataset in world.deleted] == [priced(a=1, b=1)]
    assert run.summary['rows'].items() >= {'added': 1, 'updated': 1, 'carried': 2}.items()


def test_a_run_can_be_undone(world):
    for day in (priced(a=1), priced(a=2, b=2)):
        world.run(rawData=day, **UPSERT)
    world.run(datasetIds=['list-before-merge'], maxRemovedPercent=100, **REPLACE)
    assert (listed(world), listed(world, 'list-before-merge')) == (priced(a=1), priced(a=2, b=2))


def test_carried_rows_pass_no_step_but_the_lists_to_leave_out(world):
    world.source([*priced(a=1, B=1, out=1), {'note': 'no key'}, {'note': 'also new'}], 'list')
    world.source([{'id': 'OUT'}], 'optout')
    job = {'normalize': ['case'], 'where': 'price IS NULL OR price > 5', 'datasetIdsOfFilterItems': ['optout']}
    world.run(rawData=[*priced(b=9, c=2), {'note': 'also new'}], **UPSERT | job)
    assert listed(world) == [*priced(b=9), {'note': 'also new'}, *priced(a=1), {'note': 'no key'}]


def test_with_itself_as_a_list_to_leave_out_it_only_grows(world):
    for day in (priced(a=1), priced(a=2, b=2)):
        world.run(rawData=day, datasetIdsOfFilterItems=['list'], **UPSERT)
    assert listed(world) == priced(b=2, a=1)


def test_with_a_memory_the_rows_seen_before_are_carried(world):
    for day in (priced(a=1, b=1), priced(a=2, c=2)):
        run = world.run(rawData=day, memoryName='seen', **UPSERT)
    assert listed(world) == priced(c=2, a=1, b=1)
    assert run.summary['memory'] == {'identities': 3}


OLD = {'id': 'a', 'price': 1, 'tags': ['x', 'y'], 'seller': {'id': 7, 'note': 'rude'}, 'status': 'do not call'}


@pytest.mark.parametrize(
    ('new', 'more', 'differences'),
    [
        ({'price': 2}, {}, {'price': 2}),
        ({'error': 'blocked'}, {}, {'error': 'blocked'}),
        ({'price': None, 'status': '', 'tags': []}, {}, {'price': None, 'status': '', 'tags': []}),
        ({'price': None, 'status': '', 'tags': [], 'more': 1}, {'keep': 'merged'}, {'more': 1}),
        ({'tags': ['z'], 'seller': {'id': 8}}, {}, {'tags': ['z'], 'seller': {'id': 8, 'note': 'rude'}}),
        ({'price': 2, 'status': 'new'}, {'columns': ['id', 'price']}, {'price': 2}),
    ],
)
def test_an_upsert_updates_field_by_field(world, new, more, differences):
    world.source([OLD], 'list')
    world.run(rawData=[{'id': 'a'} | new], **UPSERT | more)
    assert listed(world) == [OLD | differences]


@pytest.mark.parametrize('suffix', ['csv', 'parquet'])
@pytest.mark.parametrize('list_name', ['list.jsonl', 'list.csv', 'list.xlsx'])
def test_a_tables_empty_cell_blanks_nothing(tmp_path, suffix, list_name):
    master, new = tmp_path / list_name, tmp_path / f'new.{suffix}'
    merge([{'id': name, 'price': 'old', 'note': 'keep', 'sale': 'yes'} for name in 'abc'], to=master)
    merge([{'id': 'a', 'price': 'new'}, {'id': 'b', 'note': 'new'}], to=new)
    merge(new, [{'id': 'c', 'sale': ''}], fields=['id'], sort_by=['-id'], output_write='upsert', to=master)
    assert [list(row.values()) for row in merge(master)] == [
        ['c', 'old', 'keep', ''],
        ['b', 'old', 'new', 'yes'],
        ['a', 'new', 'keep', 'yes'],
    ]


def test_a_header_in_another_letter_case_updates_the_same_column(tmp_path):
    (master := tmp_path / 'list.csv').write_text('ID,Price,Note\na,1,keep\n')
    merge([{'id': 'a', 'price': 2}], fields=['id'], output_write='upsert', to=master)
    assert list(merge(master)) == [{'ID': 'a', 'Price': '2', 'Note': 'keep'}]


def test_what_any_copy_in_the_list_holds_survives(world):
    world.source([{'id': 'a', 'owner': 'Ann', 'note': ''}, {'id': 'a', 'owner': '', 'note': 'do not call'}], 'list')
    run = world.run(rawData=priced(a=2), **UPSERT)
    assert listed(world) == [{'id': 'a', 'owner': 'Ann', 'note': 'do not call', 'price': 2}]
    assert run.summary['rows'].items() >= {'added': 0, 'updated': 1, 'carried': 0}.items()


def test_old_rows_lose_their_change(world):
    world.source([row | {'_change': {'type': 'new'}} for row in priced(a=1, b=1)], 'list')
    world.run(rawData=priced(b=2), **UPSERT)
    assert listed(world) == priced(b=2, a=1)


def test_the_list_can_be_its_own_source(world):
    world.source(priced(a=1, b=1) + priced(a=2), 'list')
    world.run(datasetIds=['list'], fields=['id'], **REPLACE)
    assert listed(world) == priced(a=1, b=1)


@pytest.mark.parametrize(
    ('code', 'job', 'said'),
    [
        ('INVALID_INPUT', UPSERT | {'fields': []}, 'fields'),
        ('INVALID_INPUT', UPSERT | {'columns': ['price']}, 'removes "id"'),
        ('INVALID_INPUT', UPSERT | {'outputDatasetId': None}, 'outputDatasetId'),
        ('INVALID_INPUT', REPLACE | {'outputDatasetId': 'other/list'}, 'a name alone'),
        ('INVALID_INPUT', REPLACE | {'outputDatasetId': 'id000000000000001'}, 'is an ID'),
        ('INVALID_INPUT', REPLACE | {'output': 'nothing'}, 'writes no rows'),
        (
            'INVALID_INPUT',
            REPLACE | {'datasetIds': ['list'], 'fields': ['id'], 'memoryName': 'seen'},
            'only the new rows',
        ),
        ('INVALID_INPUT', UPSERT | {'job': 'changes', 'memoryName': 'seen'}, 'from the list itself'),
        ('INVALID_INPUT', REPLACE | {'fields': ['id'], 'compareWith': 'list'}, 'from the list itself'),
        ('INVALID_INPUT', UPSERT | {'reportRemoved': True}, '"replace"'),
        ('INVALID_INPUT', UPSERT | {'watchFields': ['price'], 'columns': ['id']}, 'next comparison'),
        ('INVALID_INPUT', UPSERT | {'job': 'changes', 'columns': ['id'], 'query': 'SELECT id'}, 'could mean'),
        ('DATA_ERROR', REPLACE | {'fields': ['id'], 'reportRemoved': True, 'limit': 2}, 'only a part'),
        ('DATA_ERROR', REPLACE | {'fields': ['id'], 'reportRemoved': True, 'compute': {'id': 'id || 1'}}, 'are gone'),
        ('SOURCE_NOT_FOUND', REPLACE | {'datasetIds': ['gone']}, 'gone'),
        ('DATA_ERROR', REPLACE | {'limit': 1}, 'maxRemovedPercent'),
        ('FIELD_NOT_FOUND', UPSERT | {'fields': ['sku']}, 'the list to be updated'),
    ],
)
def test_guards_that_stop_before_any_write(world, code, job, said):
    before = priced(a=1, b=1, c=1)
    world.source(before, 'list')
    assert said in world.refusal(code, rawData=[row | {'sku': row['id']} for row in before], **job)
    assert listed(world) == before


def test_a_result_that_shrinks_in_a_step_does_not_take_the_name(world):
    world.source(before := priced(a=1, b=1, c=1), 'list')
    run = world.prepare({'rawData': priced(a=2, b=1, c=1), 'where': 'price > 1', **REPLACE}).start()
    assert (run.status, listed(world)) == ('DATA_ERROR', before)


@pytest.mark.parametrize('scraped', [[], priced(b='1.0'), [{'id': 'a', 'note': None}], [{'note': 'no key'}]])
def test_when_nothing_differs_nothing_is_written_charged_or_renamed(world, scraped):
    world.source(priced(z=1), 'list-before-merge')
    world.source([*priced(a=1, b=1), {'note': 'no key'}], 'list')
    job = {'datasetIds': [world.source([*scraped, *priced(a=1)] if scraped else [])], **UPSERT}
    writes = world.fail(lambda it: it.method != 'GET' and it.path.startswith('datasets'), None, None)
    run = world.prepare(job, prices={'delivered-row': 1, 'carried-row': 1}).start()
    assert (run.status, writes, sum(run.record['chargedEventCounts'].values())) == ('SUCCEEDED', [], 0)
    assert 'Nothing differs' in run.summary['message']


def test_a_run_with_no_news_gives_back_a_name_that_was_left_free(world):
    present = world.add_dataset(priced(a=1), 'list-before-merge')
    world.run(rawData=priced(a=1), **UPSERT)
    assert present.name == 'list'


@pytest.mark.parametrize(('scraped', 'is_rewritten'), [('ab', False), ('aa', True), ('a', True)])
def test_a_key_that_the_list_has_twice_is_compared_as_a_whole(world, scraped, is_rewritten):
    present = world.add_dataset([{'id': 1, 'tag': tag} for tag in 'ab'], 'list')
    explode = {'operations': [{'type': 'limit', 'count': 9}, {'type': 'explode', 'column': 'tag'}]}
    world.run(rawData=[{'id': 1, 'tag': list(scraped)}], pipeline=explode, **UPSERT)
    assert ([row['tag'] for row in listed(world)], present.name != 'list') == (list(scraped), is_rewritten)


def test_the_runs_own_dataset_gets_the_news_and_the_list_keeps_its_sharing(world):
    present = world.add_dataset([{'id': name, 'price': 1, 'note': name} for name in 'abc'], 'list')
    present.access = 'ANYONE_WITH_NAME_CAN_READ'
    job = {'rawData': priced(b=2, c=1, d=1), **UPSERT}
    run = world.prepare(job, prices={'delivered-row': 1, 'carried-row': 1}).start()
    assert (run.rows, run.dataset.name) == ([{'id': 'b', 'price': 2, 'note': 'b'}, *priced(d=1)], None)
    assert run.summary['rows'].items() >= {'written': 2, 'added': 1, 'updated': 2, 'unchanged': 1, 'carried': 1}.items()
    assert run.record['chargedEventCounts'] == {'delivered-row': 2, 'carried-row': 2}
    assert world.dataset_named('list').access == 'ANYONE_WITH_NAME_CAN_READ'


@pytest.mark.parametrize('more', [{}, {'postDedupTransformFunction': '(rows) => rows.map((row) => ({ ...row }))'}])
def test_later_steps_shape_the_changes_and_the_list_takes_every_value(world, more):
    world.source([{'id': name, 'price': 100, 'stock': 5} for name in 'abc'], 'list')
    today = [{'id': name, 'price': price, 'stock': 0} for name, price in zip('abc', (99, 80, 120), strict=True)]
    drops = 'SELECT id WHERE price < _change.fields.price.old'
    job = {'rawData': today, 'watchFields': ['price'], 'minChangePercent': 5, 'query': drops, **UPSERT, **more}
    run = world.prepare(job, prices={'delivered-row': 1, 'carried-row': 1}).start()
    assert (run.rows, listed(world)) == ([{'id': 'b'}], today)
    assert run.record['chargedEventCounts'] == {'delivered-row': 1, 'carried-row': 2}


def test_a_list_and_its_changes_have_the_chosen_columns(world):
    rows = world.output([{'id': 'a', 'price': 1, 'html': '<p>'}], job='changes', columns=['id', 'price'], **UPSERT)
    assert (rows, listed(world)) == ([{'id': 'a', 'price': 1, '_change': {'type': 'new', 'fields': {}}}], priced(a=1))


def test_a_replaced_list_reports_only_the_rows_that_are_really_gone(world):
    world.source([*priced(same=1, gone=1, bad=1, out=1), {'note': 'no key'}], 'list')
    check = {'type': 'validate_range', 'column': 'price', 'min': 0, 'on_error': 'reject_row'}
    job = REPLACE | {
        'rawData': priced(same=1, bad=-1, new=1),
        'fields': ['id'],
        'reportRemoved': True,
        'datasetIdsOfFilterItems': [world.source([{'id': 'out'}])],
        'pipeline': {'operations': [check], 'quarantine': {'dataset_name': 'rejects'}},
    }
    run = world.prepare(job, prices={'delivered-row': 1, 'carried-row': 1}).start()
    assert [(row['id'], row['price'], row['_change']['type']) for row in run.rows] == [
        ('new', 1, 'new'),
        ('gone', 1, 'removed'),
    ]
    assert listed(world) == priced(same=1, new=1, bad=1)
    assert run.record['chargedEventCounts'] == {'delivered-row': 2, 'carried-row': 2}


def test_a_row_too_large_to_write_leaves_its_old_copy(world):
    world.source(before := [{'id': 'a', 'text': 'x' * 5_000_000}], 'list')
    run = world.run(datasetIds=[world.source([{'id': 'a', 'more': 'x' * 5_000_000}, {'id': 'b'}])], **UPSERT)
    assert (run.status, listed(world)) == ('PARTIAL', [{'id': 'b'}, *before])


@pytest.mark.parametrize('name', ['datasetIds', 'datasetIdsOfFilterItems', 'outputDatasetId'])
def test_an_id_that_has_gone_stale_is_refused_with_the_lists_name(world, name):
    picked = world.source(priced(a=1), 'list')
    world.run(rawData=priced(b=2), **UPSERT)
    given = {name: picked if name == 'outputDatasetId' else [picked]}
    assert 'Give the name "list"' in world.refusal('INVALID_INPUT', rawData=priced(c=1), fields=['id'], **given)
    world.run(datasetIds=[picked], **REPLACE)
    assert listed(world) == priced(a=1)


def test_a_dry_run_counts_and_moves_nothing(world):
    world.source(before := priced(a=1, b=1), 'list')
    run = world.run(rawData=priced(b=2), dryRun=True, **UPSERT)
    assert (listed(world), run.rows, run.summary['rows']['carried']) == (before, [], 1)


@pytest.mark.parametrize(('price', 'charged'), [({}, None), ({'carried-row': 0.00001}, 2)])
def test_carried_rows_have_their_own_price(world, price, charged):
    world.source(priced(a=1, b=1, c=1), 'list')
    run = world.prepare({'rawData': priced(b=2), **UPSERT}, prices=PRICES | price).start()
    assert (run.status, run.charged, run.record['chargedEventCounts'].get('carried-row')) == ('SUCCEEDED', 1, charged)


def test_at_the_maximum_charge_the_name_stays_and_the_memory_learns_nothing(world):
    world.source(before := priced(a=1, b=1, c=1), 'list')
    job = {'rawData': priced(d=2), 'memoryName': 'seen', **UPSERT}
    run = world.prepare(job, prices={'delivered-row': 1, 'carried-row': 0.5}, cap=2).start()
    assert (run.status, len(run.rows), listed(world)) == ('FEE_LIMIT', 0, before)
    assert (
        world.run(rawData=priced(d=2), fields=['id'], memoryName='seen', dryRun=True).summary['rows']['remembered'] == 0
    )
    run.set_cap(3)
    assert (run.start().status, listed(world)) == ('SUCCEEDED', priced(d=2) + before)
    assert run.record['chargedEventCounts'] == {'delivered-row': 1, 'carried-row': 3}


def test_a_list_that_the_maximum_charge_cannot_cover_is_not_begun(world):
    world.source(priced(a=1, b=1, c=1), 'list')
    run = world.prepare({'rawData': priced(d=2), **UPSERT}, prices={'delivered-row': 1, 'carried-row': 1}, cap=2)
    assert (run.start().status, world.usage['rows written']) == ('FEE_LIMIT', 0)


@pytest.mark.parametrize(('refused_name', 'written'), [(b'"list"', 0), (b'"list-before-merge"', 3)])
def test_a_refused_rename_costs_nothing_and_names_the_fix(world, refused_name, written):
    world.source(before := priced(a=1), 'list')
    world.intercept = lambda it: (403, b'') if it.path.startswith('datasets/') and refused_name in it.body else None
    run = world.prepare({'rawData': priced(b=2), **UPSERT}, prices=PRICES).start()
    assert (run.status, listed(world), run.charged) == ('PERMISSION_DENIED', before, 0)
    assert ('full permissions' in run.summary['message'], world.usage['rows written']) == (True, written)
    world.intercept = lambda _: None
    assert (run.start().status, listed(world)) == ('SUCCEEDED', priced(b=2, a=1))


def test_rows_appended_to_the_list_meanwhile_are_not_lost(world):
    present = world.add_dataset(priced(a=1), 'list')
    world.fail(lambda it: it.is_append, 1, Fault.KILL_AFTER)
    run = world.prepare({'rawData': priced(b=2), **UPSERT}).start()
    present.lines.append(b'{"id":"z"}')
    assert (run.finish().status, world.dataset_named('list')) == ('STATE_MISMATCH', present)


@pytest.mark.parametrize('job', ['merge', 'changes'])
def test_forgotten_rows_are_new_again(world, job):
    memory, rows = {'fields': ['key'], 'normalize': ['case'], 'memoryName': 'seen'}, keyed('abc')
    assert world.run(rawData=rows, job=job, **memory).summary['memory'] == {'identities': 3}
    run = world.run(job='forget', rawData=[{'key': 'B'}, {'key': 'never seen'}], **memory)
    assert (run.rows, run.summary['memory']) == ([], {'identities': 2})
    assert ats(world.output(rows, job=job, **memory)) == [1]
    assert world.output(rows, job=job, **memory) == []


def test_forgetting_needs_the_memory_and_creates_none(world):
    assert 'memoryName' in world.refusal(
        'SOURCE_NOT_FOUND', job='forget', rawData=keyed('a'), fields=['key'], memoryName='sen'
    )
    assert world.store_named('sen') is None


def test_one_row_whose_key_a_function_drops_is_not_added_beside_its_copy(world):
    world.source(before := priced(a=1), 'list')
    run = world.prepare(
        {'rawData': priced(a=2), 'postDedupTransformFunction': '(r) => r.map(({ id }) => ({ sku: id }))'} | UPSERT
    )
    assert (run.start().status, listed(world)) == ('FIELD_NOT_FOUND', before)


def test_a_row_with_no_key_is_not_doubled_by_its_note_of_change(world):
    world.source(rows := [*priced(a=1), {'note': 'no key'}], 'list')
    world.run(rawData=[row | {'_change': {'type': 'new'}} for row in rows], **UPSERT)
    assert len(listed(world)) == 2


def test_removals_that_another_run_reported_keep_their_values_through_a_restart(world):
    world.source([{'id': at, 'price': at} for at in range(30)], 'list')
    gone = {'_change': {'type': 'removed', 'fields': {}}}
    world.fail(lambda it: it.is_append, 2, Fault.KILL_AFTER)
    run = world.prepare({'rawData': [{'id': at} | gone for at in range(5, 31)], 'uploadBatchSize': 10, **UPSERT})
    assert run.finish().status == 'SUCCEEDED'
    assert listed(world)[:26] == [*({'id': at, 'price': at} | gone for at in range(5, 30)), {'id': 30} | gone]
    assert len(listed(world)) == 31


@pytest.mark.parametrize('killed_at', [None, 2, 4, 5])
def test_copies_in_the_list_that_disagree_are_both_updated_and_kept(world, killed_at):
    notes = ['called', 'do not call', 'called']
    world.source([{'id': at, 'price': price, 'note': notes[price]} for price in range(3) for at in range(30)], 'list')
    world.fail(lambda request: request.is_append, killed_at, Fault.KILL_AFTER)
    for price in (5, 6):
        scraped = [{'id': at, 'price': price} for at in range(30)]
        run = world.prepare(UPSERT | {'rawData': scraped, 'uploadBatchSize': 10}).finish()
        assert listed(world) == [row | {'note': note} for note in notes[:2] for row in scraped]
        assert '30 rows' in run.summary['warnings'][0]


def test_a_name_with_a_slash_is_updated_beside_one_with_a_dot(tmp_path):
    (path := tmp_path / 'list.csv').write_text('id,State/Region,No.\n1,CA,q\n')
    merge([{'id': 1, 'State/Region': 'TX', 'No.': 'z'}], fields=['id'], output_write='upsert', to=path)
    assert path.read_text('utf-8-sig').split() == ['"id","State/Region","No."', '"1","TX","z"']


@pytest.mark.parametrize('more', [{}, {'job': 'changes'}])
@pytest.mark.parametrize(
    ('new', 'is_news', 'after'),
    [
        ({'offers': [{'x': 1}]}, True, {'Price': 1, 'offers': [{'x': 1}]}),
        ({'price': 1}, False, {'Price': 1, 'offers': [{'x': 1, 'y': 2}]}),
        ({'price': 2}, True, {'Price': 2, 'offers': [{'x': 1, 'y': 2}]}),
    ],
)
def test_a_row_is_news_exactly_when_the_list_changes(world, more, new, is_news, after):
    world.source([{'id': 'a', 'Price': 1, 'offers': [{'x': 1, 'y': 2}]}], 'list')
    run = world.run(rawData=[{'id': 'a'} | new], **UPSERT | more)
    assert (len(run.rows), listed(world)) == (is_news, [{'id': 'a'} | after])


def test_a_tables_column_inside_a_list_survives(tmp_path):
    (master := tmp_path / 'list.csv').write_text('id,o/0/x,o/0/note\na,1,keep\n')
    (new := tmp_path / 'new.csv').write_text('id,o/0/x\na,2\n')
    assert list(merge(new, fields=['id'], output_write='upsert', to=master)) == [
        {'id': 'a', 'o': [{'x': '2', 'note': 'keep'}]}
    ]


def test_a_key_that_the_list_has_twice_is_removed_once(world):
    world.source([*priced(a=1), *priced(a=1, b=1)], 'list')
    rows = world.output(priced(b=1), fields=['id'], reportRemoved=True, maxRemovedPercent=100, **REPLACE)
    assert [row['id'] for row in rows] == ['a']


def test_a_failed_first_scrape_does_not_block_the_list(world):
    for day in ([{'error': 'blocked'}], priced(a=1, b=1)):
        world.run(rawData=day, **UPSERT)
    assert listed(world) == [*priced(a=1, b=1), {'error': 'blocked'}]
