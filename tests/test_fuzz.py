"""Whatever the run is given to parse, a failure has a name, and is never INTERNAL_ERROR."""

import gzip
import random

import pytest
import respx
from hypothesis import given, settings
from hypothesis import strategies as st

from dataset_merge.errors import RunError
from dataset_merge.recipe.parse import known_inputs
from dataset_merge.rows.meanings import Notation, Sought, read_value, style_of
from dataset_merge.rows.notations import ColumnReader
from dataset_merge.rows.ordering import are_alike, sort_keys
from dataset_merge.steps.catalogue import OPERATIONS
from tests.files import read, written
from tests.helpers import DEPTH, is_append, keyed
from tests.stand_in.simulation import Fault, World
from tests.steps.test_cleaning import pipeline

fuzzing = settings(max_examples=100 * DEPTH)
pieces = st.sampled_from(
    [
        *('key', 'at', 'a', 'b', '0', '-1', '.', '*', '/', '~', '+', '%', '%Y', '(', '[', '\\', '$1', ' ', '\0', '\ud83d', 'é', '²'),
        *('https://', 'console.apify.com/', '/datasets/', '/runs/', '?', '#', '@', ':', '::1]', 'id000000000000001', 'a.example'),
        *('2026-03-01', 'T', '00:00', 'Z', '9999', '0001-01-01', ' days', ' years', '1e999', '1,5', 'N/A', '<p>', '&', '{}'),
    ]
)  # fmt: skip
texts = st.lists(pieces, max_size=4).map(''.join)
scalars = st.none() | st.booleans() | texts | st.sampled_from([0, 1, -1, 2, 10, 0.5, -0.0, 1e308, 2**63, 10**400])
values = st.recursive(
    scalars, lambda inner: st.lists(inner, max_size=3) | st.dictionaries(texts, inner, max_size=3), max_leaves=5
)
names = st.sampled_from(['key', 'a', 'key.0', 'key.a', 'a.b']) | texts
rows = st.lists(st.dictionaries(st.sampled_from(['key', 'a', 'a.b']), values), min_size=1, max_size=5)
ELSEWHERE = {
    'files',
    'filterFiles',
    'pipelineUrl',
    'preDedupTransformFunction',
    'postDedupTransformFunction',
    'preCheckFunction',
}
"""These need a mock of the network or start Node, and have tests of their own."""
JOBS = [
    {'fields': ['key']},
    {'fields': ['*'], 'memoryName': 'seen'},
    {
        'fields': ['key'],
        'normalize': ['url', 'domain', 'email', 'phone', 'case', 'accents', 'punctuation', 'sort-keys'],
    },
    {'fields': ['a'], 'keep': 'highest', 'keepBy': 'key', 'redactValues': False},
    {'fields': ['a'], 'keep': 'merged', 'output': 'duplicate-items', 'rowsWithoutKey': 'match'},
    {
        'matchRules': [
            {'conditions': [{'field': 'key', 'similarity': 0.5}]},
            {'conditions': [{'field': 'a', 'pattern': '.'}]},
        ]
    },
    {'job': 'changes', 'fields': ['a'], 'memoryName': 'seen', 'minChangePercent': 1, 'reportRemoved': True},
    {'job': 'check-duplicates', 'fields': ['key', 'a.b'], 'checkOnlyCleanItems': True, 'redactValues': False},
    {'job': 'provenance', 'fieldMappings': {'entityKey': '/key'}},
    {'job': 'inspect'},
    {'matchPreset': 'contacts'},
    {'fields': ['key'], 'outputWrite': 'upsert', 'outputDatasetId': 'list'},
    {'sortBy': ['-key', 'a'], 'topRows': 1, 'topRowsPer': ['a']},
    {'job': 'filter', 'filterColumn': 'key', 'filterValue': '1'},
    {'job': 'columns', 'columns': ['key.0', 'key.a', 'key']},
    {'job': 'summarise', 'groupBy': ['a'], 'calculation': 'median', 'calculationColumn': 'key'},
    {
        'job': 'join',
        'joinKeys': ['key'],
        'joinKind': 'full',
        'joinCardinality': 'many-to-many',
        'additionalDatasetIds': ['rows'],
    },
]


def ends_with_a_name(run):
    assert run.start().outcome not in (None, 'INTERNAL_ERROR'), run.input
    return run


@fuzzing
@given(
    st.sampled_from(JOBS),
    st.dictionaries(st.sampled_from(sorted(known_inputs() - ELSEWHERE)), values | st.lists(names), max_size=2),
)
def test_inputs(job, changed):
    world = World()
    ends_with_a_name(world.prepare({'datasetIds': [world.source(keyed('aab'), 'rows')]} | job | changed))


@fuzzing
@given(
    st.sampled_from(
        ['datasetId', 'outputDatasetId', 'actorOrTaskId', 'keyValueStoreRecord', 'onlyRunsNewerThan', 'memoryName']
    ),
    texts,
)
def test_references_and_dates(name, text):
    world = World()
    world.add_run(world.add_dataset([{}]), actId=world.add_owner('actor', 'me/scraper'))
    ends_with_a_name(world.prepare({'actorOrTaskId': 'me/scraper', 'fields': ['key'], name: text}))


@fuzzing
@given(
    st.sampled_from(['files', 'filterFiles', 'pipelineUrl']),
    st.sampled_from(['https://', 'https://a.example/']),
    texts,
    st.lists(texts | st.sampled_from(['\n', '\r', '\t', ',', ';', '"', '{"key":', '}', ']', 'PK\3\4']), max_size=8),
)
def test_links_and_what_they_hold(name, start, rest, body):
    link = start + rest
    with respx.mock(assert_all_called=False) as everywhere:
        everywhere.route().respond(content=''.join(body).encode(errors='surrogatepass'))
        given_input = {'rawData': keyed('ab'), 'fields': ['key'], name: link if name == 'pipelineUrl' else [link]}
        ends_with_a_name(World().prepare(given_input))


@fuzzing
@given(st.sampled_from(JOBS), rows, rows)
def test_rows(job, first, second):
    world = World()
    world.source(second, 'rows')
    for source in (first, second):
        ends_with_a_name(world.prepare({'datasetIds': [world.source(source)]} | job))


@settings(fuzzing, max_examples=3 * fuzzing.max_examples)
@given(st.sampled_from(sorted(OPERATIONS)), rows, st.data())
def test_pipelines_and_paths(name, source, data):
    model = OPERATIONS[name]
    operation = {'type': name, **model.EXAMPLE.settings}
    if 'column' in model.model_fields:
        operation |= {'column': data.draw(names), 'columns': []}
    operation |= data.draw(st.dictionaries(st.sampled_from(sorted(model.model_fields)), values, max_size=1))
    world = World()
    ends_with_a_name(world.prepare(pipeline(world, source, operation, other=source)))


tokens = st.sampled_from(
    [
        *('key', 'a', '"a.b"', 'key.0', '1', '0', '-2.5', '1e999', '9' * 30, "'x'", "''", "'%_'", "'2026-03-01'", 'NULL', 'TRUE'),
        *('+', '-', '*', '/', '%', '||', '=', '<>', '<', '>=', 'AND', 'OR', 'NOT', 'IN', 'BETWEEN', 'LIKE', 'ILIKE', 'IS'),
        *('(', ')', ',', ';', '.', '[', "'", '--', 'CASE', 'WHEN', 'THEN', 'ELSE', 'END', 'INTERVAL', "'7 days'", 'now()', 'SELECT'),
    ]
)  # fmt: skip
FORMS = [
    *(f'{{}} {sign} {{}}' for sign in ('+', '-', '*', '/', '%', '||', '=', '<', 'AND', 'OR', 'LIKE', 'ILIKE')),
    *(f'{name}({{}})' for name in ('lower', 'upper', 'trim', 'length', 'abs', 'round', '-', 'NOT ')),
    *('round({}, {})', 'substr({}, {}, {})', 'replace({}, {}, {})', 'coalesce({}, {})', '{} IN ({}, {})', '{} IS NULL'),
    *(
        '{} BETWEEN {} AND {}',
        'CASE WHEN {} THEN {} ELSE {} END',
        "{} - INTERVAL '9999 years'",
        "{} + INTERVAL '1 day'",
    ),
]
expressions = st.recursive(
    st.sampled_from(['key', 'a', 'key.a', '1', '0', '-400', '1e308', '9' * 30, "'x'", "'%'", 'NULL', 'TRUE', 'now()']),
    lambda inner: st.builds(
        lambda form, *parts: f'({form.format(*parts)})', st.sampled_from(FORMS), inner, inner, inner
    ),
    max_leaves=7,
)


@settings(fuzzing, max_examples=3 * fuzzing.max_examples)
@given(expressions | st.lists(tokens, max_size=7).map(' '.join), rows, st.booleans())
def test_expressions(expression, source, is_a_condition):
    job = {'where': expression} if is_a_condition else {'compute': {'made': expression}}
    ends_with_a_name(World().prepare({'rawData': [{'key': {'a': 1}, 'a': 2}, *source]} | job))


parts_of_values = st.sampled_from(
    [
        *('0', '1', '12', '31', '000', '2026', '9999', '9' * 20, '٣', '²', '.', ',', ' ', "'", '-', '\u2212', '+', '/', ':', 'e', 'E+'),
        *('$', '€', 'USD', 'Kč', '%', 'K', '(', ')', 'T', 'Z', 'GMT', 'Mar', 'March', 'Sat', 'pm', '+24:00', 'true', 'N/A', '\n', '\ud83d'),
    ]
)  # fmt: skip


@settings(fuzzing, max_examples=20 * fuzzing.max_examples)
@given(st.lists(st.lists(parts_of_values, max_size=8).map(''.join), max_size=3), st.sampled_from('.,'))
def test_values(column, mark):
    notation = Notation(mark)
    meanings = ColumnReader('column', notation, Sought.TO_SORT, is_strict=False).read(column)
    style = style_of(notation, notation, Sought.TO_SORT)
    assert meanings == [read_value(value, style, id) for value in column]
    assert len(sort_keys(meanings, is_descending=True, has_values=True)) == len(column)
    assert all(are_alike(value, value, notation, within_percent=1) for value in column)


@pytest.mark.parametrize('suffix', ['.parquet', '.xlsx', '.csv', '.json', '.gz'])
def test_damaged_files(suffix):
    source = [{'key': f'row {at}', 'n': at / 2, 'inner': {'list': [at]}} for at in range(30)]
    whole, rng = (
        gzip.compress(written('.csv', source)) if suffix == '.gz' else written(suffix, source),
        random.Random(suffix),
    )
    for _ in range(fuzzing.max_examples // (10 if suffix in ('.xlsx', '.parquet') else 1)):  # they take a process
        at = rng.randrange(len(whole))
        damaged = whole[:at] + rng.choice([b'', rng.randbytes(1) + whole[at + 1 :], whole[at + 9 :]])
        try:
            read(damaged, f'rows{suffix}')
        except RunError as error:
            assert error.code in ('SOURCE_ERROR', 'DATA_ERROR'), (at, error)  # noqa: PT017


@pytest.mark.parametrize('job', [{}, {'job': 'changes'}])
@settings(fuzzing, max_examples=fuzzing.max_examples // 3)
@given(st.data())
def test_journal_and_memory_records(job, data):
    world, given_input = World(), {'fields': ['key'], 'memoryName': 'seen', 'uploadBatchSize': 10} | job
    world.run(rawData=keyed(range(5)), **given_input)
    world.fail(is_append, 2, Fault.ABORT)
    run = world.prepare({'rawData': keyed(range(40)), 'parallelPushes': 1} | given_input).start()
    records = data.draw(st.sampled_from([run.store.records, world.store_named('seen').records]))
    stored = [key for key in records if key.startswith(('DEDUP-', 'MEMORY'))]
    key = stored[data.draw(st.integers(0, 50)) % len(stored)]
    at, body = data.draw(st.integers(0, 2000)) % len(records[key]), records[key]
    records[key] = data.draw(
        st.sampled_from([body[:at], body[:at] + b'7' + body[at + 1 :], b'null', b'{"formatVersion":1}'])
    )
    keys = [row['key'] for row in ends_with_a_name(run).rows]
    assert keys == list(range(5, 5 + len(keys)))
    assert run.status != 'SUCCEEDED' or len(keys) == 35
