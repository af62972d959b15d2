"""Users' JavaScript, on real Node."""

import logging

import pytest

from tests.helpers import PRICES, ats, is_append, keyed
from tests.stand_in.server import ProcessRun
from tests.stand_in.simulation import Fault

PRE, POST = 'preDedupTransformFunction', 'postDedupTransformFunction'
MARK = '(items, { persistedSharedObject: s }) => items.map((row) => ({ ...row, mark: Math.random(), nth: s.n = (s.n ?? 0) + 1 }))'
PAGES = {'mode': 'dedup-as-loading', 'uploadBatchSize': 10}


def test_after_load_functions_get_the_whole_array_once(world):
    run = world.run(
        datasetIds=[world.source(keyed('Ba')), world.source(keyed('Ac'))],
        datasetIdsOfFilterItems=[world.source(keyed('c'))],
        fields=['key'],
        customInputData={'tag': 't'},
        preDedupTransformFunction='(items, c) => { c.persistedSharedObject.size = items.length; return items.map((r) => ({ key: r.key.toLowerCase() })); }',
        postDedupTransformFunction='async function (items, c) { return items.reverse().map((r) => ({ ...r, ...c.customInputData })); };',
    )
    assert run.rows == [{'key': 'a', 'tag': 't'}, {'key': 'b', 'tag': 't'}]
    assert (run.store.json('PERSISTED-OBJECT'), run.summary['rows']['duplicates']) == ({'size': 4}, 2)


def test_pages_are_aligned_and_filter_pages_come_first_without_diff(world):
    world.source(keyed(range(25)), name='main')
    world.source(keyed([12]), name='known')
    note = '(items, c) => { (c.persistedSharedObject.calls ??= []).push([c.datasetId, c.datasetOffset, items.length, "diff" in c]); return items.slice(); }'
    run = world.run(
        datasetIds=['main'], datasetIdsOfFilterItems=['known'], fields=['key'], offset=3, **PAGES, **{PRE: note}
    )
    assert run.store.json('PERSISTED-OBJECT')['calls'] == [
        ['known', 0, 1, False],
        ['main', 3, 7, True],
        ['main', 10, 10, True],
        ['main', 20, 5, True],
    ]
    assert len(run.rows) == 21


def test_values_that_json_lacks_reach_the_key_and_the_post_function(world):
    written = world.output(
        keyed([0, 0, 1, 1, 2, 2]),
        fields=['key'],
        output='duplicate-items',
        nullAsUnique=False,
        preDedupTransformFunction='(items) => items.map((r) => ({ key: [new Date(0), NaN, 5n][r.key], tags: new Set([r.at]) }))',
        postDedupTransformFunction='(items) => items.map((r) => ({ shown: r.duplicationKey, tags: [...r.tags] }))',
    )
    assert [(row['shown'], row['tags']) for row in written] == [
        ('"1970-01-01T00:00:00.000Z"', [1]),
        ('NaN', [3]),
        ('5', [5]),
    ]


@pytest.mark.parametrize(
    'source',
    [
        'async (items, { Apify }) => {\n    return items;\n}',
        'rows => rows',
        '(async (items, { Apify: sdk, ...rest }) => (items));',
        '(items, ...rest) => { return (items); }',
        'function keep(a, b) { /* nothing yet */ return a; }',
        '// a note\n(items) => { // another\n return items }',
    ],
)
def test_a_function_that_does_nothing_needs_no_node(world, monkeypatch, source):
    monkeypatch.setenv('PATH', '')
    rows = keyed([2**60 + 1, 2**60 + 2])
    assert world.output(rows, fields=['key'], **{PRE: source, POST: source}) == rows


@pytest.mark.parametrize(
    'source', ['(a, b) => b', '(a) => { return\n a; }', '(a, { x = a.pop() }) => a', 'a => a.slice(1)', '(a => a)(b)']
)
def test_any_other_function_needs_node_and_says_so(world, monkeypatch, source):
    monkeypatch.setenv('PATH', '')
    assert 'Node.js 20' in world.refusal('TRANSFORM_ERROR', rawData=[{}], **{PRE: source})


@pytest.mark.parametrize('mode', [{}, PAGES])
def test_long_integers_that_stay_in_place_keep_their_digits(world, mode):
    rows = [{'key': 2**60 + at // 2, 'deep': [{'id': -(2**70) - at}], f'a.{at % 3}': 10**18 + at} for at in range(30)]
    spread = '(rows) => rows.map((row) => ({ ...row, seen: true }))'
    run = world.run(rawData=rows, fields=['key'], parallelPushes=1, **mode, **{PRE: spread, POST: spread})
    assert (run.rows, run.summary['warnings']) == ([row | {'seen': True} for row in rows[::2]], [])


@pytest.mark.parametrize('key', [2**60 + 1, 2**53 + 1, 2**75 + 1])
@pytest.mark.parametrize('made', ['{ key: row.key }', '{ ...row, copy: row.key }', '{ ...row, key: String(row.key) }'])
def test_long_integers_that_a_function_moves_get_a_warning(world, made, key):
    function = {PRE: f'(rows) => rows.map((row) => ({made}))'}
    assert '2^53' in world.run(rawData=keyed([key]), **function).summary['warnings'][0]
    assert world.run(rawData=keyed([2**53 - 1, str(2**60), 10**18]), **function).summary['warnings'] == []


@pytest.mark.parametrize(
    ('made', 'job'),
    [
        ('{ id: row.key }', {}),
        ('{ ...row, id: String(row.key) }', {}),
        ('{ ...row, id: "tw-" + row.key }', {}),
        ('{ id: { inner: row.key } }', {}),
        ('{ id: row.key }', {'fields': ['*']}),
        ('{ id: row.key }', {'mode': 'dedup-as-loading', 'batchSizeLoad': 1}),
    ],
    ids=str,
)
def test_rounding_deletes_no_row(world, made, job):
    given = {PRE: f'(rows) => rows.map((row) => ({made}))', 'fields': ['id'], **job}
    assert '2^53' in world.refusal('DATA_ERROR', rawData=keyed([2**60 + 1, 2**60 + 2]), **given)
    assert len(world.run(rawData=keyed([2**60 + 1, 2**61 + 1, 2**60 + 1]), **given).rows) == 2


def test_rounding_in_a_list_deletes_no_row(world):
    given = {PRE: '(rows) => rows.map((row) => ({ id: row.key }))', 'fields': ['id'], 'mode': 'dedup-as-loading'}
    given['datasetIds'] = [world.source(keyed([2**60 + 3]))]
    lists = [world.source(keyed([2**60 + 1, 2**60 + 2]))]
    assert '2^53' in world.refusal('DATA_ERROR', datasetIdsOfFilterItems=lists, **given)


def test_an_edit_between_the_functions_leaves_other_values_as_they_were(world):
    dated = (
        '(rows) => rows.map((row) => { const made = { ...row, on: new Date(0) }; made.self = [made]; return made; })'
    )
    read = '(rows) => rows.map(({ key, on }) => ({ key, year: on.getUTCFullYear() }))'
    trim = {'operations': [{'type': 'trim', 'column': 'key'}]}
    assert world.output(keyed([' a', 'b']), pipeline=trim, **{PRE: dated, POST: read}) == [
        {'key': key, 'year': 1970} for key in 'ab'
    ]


@pytest.mark.parametrize('mode', [{}, {'mode': 'dedup-as-loading', 'batchSizeLoad': 5000}])
def test_a_functions_order_arrives(world, mode):
    assert (
        ats(world.run(rawData=keyed(range(5000)), **mode, **{POST: '(a) => a.reverse()'}).rows) == [*range(5000)][::-1]
    )


def test_a_function_keeps_its_own_output_record(world):
    run = world.prepare({'rawData': [{}], POST: '(a) => [...a]'})
    run.store.records['OUTPUT'] = b'{"mine":1}'
    assert (run.start().status, run.store.json('OUTPUT')) == ('SUCCEEDED', {'mine': 1})


@pytest.mark.parametrize(
    ('source', 'code', 'hint'),
    [
        ('(items) => {\n  return items.map(;\n}', 'INVALID_INPUT', 'line 2'),
        ('42', 'INVALID_INPUT', 'not a function'),
        ('(items) => {\n\n  return items[5].name;\n}', 'TRANSFORM_ERROR', 'line 3'),
        ('(items) => { items.pop(); }', 'TRANSFORM_ERROR', 'returned undefined'),
        ('() => [{}, null]', 'TRANSFORM_ERROR', 'entry 1'),
        ('() => [{ big: 1n }]', 'TRANSFORM_ERROR', 'JSON'),
        ('() => process.exit(0)', 'TRANSFORM_ERROR', 'process.exit'),
        ('() => process.kill(process.pid, "SIGKILL")', 'TRANSFORM_ERROR', 'was killed'),
        ('() => new Promise(() => {})', 'TRANSFORM_ERROR', 'never settles'),
        ('() => new Promise(() => setTimeout(() => {\n throw new Error("late"); }))', 'TRANSFORM_ERROR', 'line 2'),
    ],
)
def test_broken_functions(world, source, code, hint):
    assert hint in world.refusal(code, rawData=[{}], **{POST: source})


def test_an_error_that_quotes_a_row_stays_out_of_the_summary(world):
    parse = {'rawData': [{'mail': 'ann@secret.example'}], PRE: '(rows) => rows.map((row) => JSON.parse(row.mail))'}
    assert 'secret' not in world.refusal('TRANSFORM_ERROR', **parse)
    assert 'secret' in world.refusal('TRANSFORM_ERROR', redactValues=False, **parse)
    assert 'no luck' in world.refusal('TRANSFORM_ERROR', rawData=[{}], **{PRE: '() => { throw new Error("no luck"); }'})
    assert "reading 'y'" in world.refusal('TRANSFORM_ERROR', rawData=[{}], **{PRE: '([row]) => row.x.y'})


def test_an_abort_does_not_wait_for_ever_on_a_function(world):
    world.fail(lambda request: b'"isCalling":true' in request.body, 1, Fault.ABORT)
    run = world.prepare({'rawData': [{}], PRE: '() => new Promise((done) => setTimeout(done, 1e6))'}).start()
    assert (run.status, run.start().status) == ('CHECKPOINTED', 'TRANSFORM_UNKNOWN')


def test_a_key_that_the_pre_function_misspells(world):
    given = {'rawData': keyed('ab'), 'fields': ['email'], PRE: '(a) => a.map((r) => ({ emial: r.key }))'}
    assert '"emial"' in world.refusal('FIELD_NOT_FOUND', **given)
    assert '"emial"' in world.refusal('FIELD_NOT_FOUND', **given, **PAGES)


def test_what_a_function_prints_reaches_the_log_and_nothing_else(world, caplog):
    caplog.set_level(logging.INFO)
    noisy = '(items) => { console.log("hello"); process.stdout.write("{not json"); setInterval(() => {}, 9); return [...items]; }'
    assert world.output([{}], **{PRE: noisy}) == [{}]
    assert {'hello', '{not json'} <= set(caplog.messages)


def test_a_factory_runs_once_and_nothing_needs_no_rows_back(world):
    factory = 'let calls = 0;\n(items, c) => { c.persistedSharedObject.calls = ++calls; }'
    run = world.run(rawData=keyed(range(25)), output='nothing', **PAGES, **{POST: factory})
    assert run.store.json('PERSISTED-OBJECT') == {'calls': 3}


@pytest.mark.parametrize('mode', [{}, PAGES])
def test_a_staged_result_is_never_computed_again(world, mode):
    world.fail(is_append, 1, Fault.KILL_AFTER)
    run = world.prepare({'rawData': keyed(range(30)), 'uploadBatchSize': 10, POST: MARK} | mode, prices=PRICES).finish()
    assert (sorted(row['nth'] for row in run.rows), run.charged) == (list(range(1, 31)), 30)


def test_identities_and_the_shared_object_survive_a_migration_between_pages(world):
    world.fail(lambda request: b'"isCalling":true' in request.body, 1, Fault.MIGRATE)
    run = world.prepare({'rawData': keyed(at % 15 for at in range(40)), 'fields': ['key'], PRE: MARK} | PAGES).start()
    assert run.status == 'CHECKPOINTED'
    assert ats(run.start().rows) == list(range(15))
    assert (run.store.json('PERSISTED-OBJECT'), run.summary['rows']['duplicates']) == ({'n': 40}, 25)


def test_a_call_that_was_cut_off_is_unknown_until_the_user_allows_a_rerun(world):
    world.fail(lambda request: 'DEDUP-BLOB' in request.path, 1, Fault.KILL_BEFORE)
    run = world.prepare({'rawData': keyed('ab'), PRE: MARK}).finish()
    assert (run.status, run.rows) == ('TRANSFORM_UNKNOWN', [])
    run.set_input(run.input | {'onUnknownTransform': 'rerun'})
    assert ats(run.start().rows) == [0, 1]


def test_a_damaged_staged_part_is_corrupt(world):
    world.fail(is_append, 1, Fault.KILL_BEFORE)
    run = world.prepare({'rawData': keyed('ab'), PRE: '(a) => [...a]'}).start()
    [key] = [key for key in run.store.records if key.startswith('DEDUP-BLOB')]
    run.store.records[key] += b'!'
    assert (run.start().status, run.rows) == ('STATE_CORRUPT', [])


async def test_the_sdk_and_diff_are_the_real_ones(server):
    source = """async (items, { Apify, diff }) => {
        log.info('through the log');
        await Apify.setValue('MINE', { version: require('apify/package.json').version });
        return [{ changes: diff('red', 'bed') }];
    }"""
    run = ProcessRun(server, {'rawData': [{}], POST: source})
    cost = await run.start()
    assert (run.rows, run.store.json('MINE')) == ([{'changes': [[-1, 'r'], [1, 'b'], [0, 'ed']]}], {'version': '2.3.2'})
    assert 'through the log' in cost.log


async def test_an_array_that_does_not_fit_stops_with_advice_and_carries_on_with_more_memory(server):
    hungry = '(items) => [{ size: Array.from({ length: 3e6 }, (_, n) => ({ n, text: `row ${n}` })).length }]'
    run = ProcessRun(server, {'rawData': [{}], PRE: hungry}, memory_mb=256)
    await run.start()
    assert (run.status, 'dedup-as-loading' in run.summary['message']) == ('RESOURCE_LIMIT', True)
    run.memory_mb = 2048
    assert ((await run.start()).exit_code, run.rows) == (0, [{'size': 3_000_000}])


def test_after_load_has_no_page_in_its_context_and_leaves_the_sdk_unloaded(world):
    look = """(items, { Apify, diff, ...rest }) => [{
        given: Object.keys(rest).filter((name) => rest[name] !== undefined),
        packages: Object.keys(require.cache).filter((path) => path.includes('node_modules')),
    }]"""
    assert world.output([{}], **{POST: look}) == [{'given': ['persistedSharedObject'], 'packages': []}]


def test_rows_are_sliced_cut_and_tagged_before_a_pre_function_that_may_supply_the_key(world):
    scraped = world.add_dataset(keyed('abcd'))
    run = world.run(
        datasetIds=[world.add_run(scraped)['id']],
        fields=['parity'],
        fieldsToLoad=['at'],
        limit=3,
        appendDatasetIds=True,
        preDedupTransformFunction='(items) => items.map((r) => ({ parity: r.at % 2, got: r, of: items.length }))',
    )
    assert run.rows == [{'parity': at, 'got': {'at': at, '__datasetId__': scraped.id}, 'of': 3} for at in (0, 1)]


def test_a_post_function_gets_pages_of_the_load_size_and_a_runs_dataset_id(world):
    scraped = world.add_dataset(keyed('aabac'))
    run = world.run(
        datasetIds=[world.add_run(scraped)['id']],
        datasetIdsOfFilterItems=[world.source(keyed('c'))],
        fields=['key'],
        mode='dedup-as-loading',
        batchSizeLoad=2,
        postDedupTransformFunction='(items, c) => [{ page: [c.datasetId, c.datasetOffset, items.map((r) => r.key)] }]',
    )
    assert [row['page'] for row in run.rows] == [[scraped.id, 0, ['a']], [scraped.id, 2, ['b']], [scraped.id, 4, []]]


@pytest.mark.parametrize(('mode', 'kept'), [({}, ['a', 'b']), (PAGES, ['b'])])
def test_filter_rows_go_through_the_pre_function_only_by_pages(world, mode, kept):
    lower = '(items) => items.map((r) => ({ key: r.key.toLowerCase() }))'
    known = [world.source(keyed('A'))]
    written = world.output(keyed('AB'), fields=['key'], datasetIdsOfFilterItems=known, **mode, **{PRE: lower})
    assert [row['key'] for row in written] == kept


def test_the_rows_that_a_function_returns_are_the_ones_charged(world):
    run = world.prepare({'rawData': keyed('ab'), POST: '(a) => [...a, ...a, {}]'}, prices=PRICES).start()
    assert (len(run.rows), run.charged) == (5, 5)


def test_a_shared_object_that_json_cannot_hold_is_an_error(world):
    circular = '(items, { persistedSharedObject: s }) => { s.self = s; return items; }'
    assert 'persistedSharedObject' in world.refusal('TRANSFORM_ERROR', rawData=[{}], **{PRE: circular})


def test_syntax_errors_come_with_the_other_problems_before_any_read(world):
    broken = {PRE: '(a) => {', POST: '\n(a) => a.map(;'}
    message = world.refusal('INVALID_INPUT', datasetIds=[world.source(keyed('a'))], offset=-1, **broken)
    assert all(
        part in message
        for part in ('3 problems', '"offset"', PRE, f'{POST}" is not a valid JavaScript function at line 2')
    )
    assert world.usage['rows read'] == 0


@pytest.mark.parametrize(('given', 'sizes'), [({}, [5, 5, 2]), ({'batchSizeLoad': 9}, [9, 3])])
def test_at_the_default_size_a_page_also_ends_at_a_number_of_bytes(world, monkeypatch, given, sizes):
    monkeypatch.setattr('dataset_merge.recipe.compile.PAGE_BYTES_MAX', 4500)
    function = '(rows, { datasetOffset }) => [{ size: rows.length, datasetOffset }]'
    pages = world.output(
        [{'text': 'x' * 1000}] * 12, mode='dedup-as-loading', preDedupTransformFunction=function, **given
    )
    assert pages == [{'size': size, 'datasetOffset': sum(sizes[:at])} for at, size in enumerate(sizes)]


def test_undefined_is_a_missing_key_and_reaches_the_post_function(world):
    written = world.output(
        keyed('aaa'),
        fields=['key'],
        nullAsUnique=False,
        preDedupTransformFunction='(rows) => rows.map(({ at }) => ({ at, key: [undefined, "", null][at] }))',
        postDedupTransformFunction='(rows) => rows.map((row) => ({ at: row.at, names: Object.keys(row) }))',
    )
    assert written == [{'at': at, 'names': ['at', 'key']} for at in (0, 2)]


def test_a_nested_value_that_json_lacks_reaches_the_key(world):
    function = '(rows) => rows.map(({ at }) => ({ at, o: { d: [NaN, Infinity, null, NaN][at] } }))'
    assert ats(world.output(keyed('abcd'), fields=['o.d'], nullAsUnique=False, **{PRE: function})) == [0, 1, 2]


def test_a_long_integer_keeps_its_digits_in_a_key_beside_a_date(world):
    function = '(rows) => rows.map((row) => ({ ...row, on: new Date(0) }))'
    assert ats(world.output(keyed([2**62 + 1, 2**62 + 2]), fields=['key', 'on'], **{PRE: function})) == [0, 1]
