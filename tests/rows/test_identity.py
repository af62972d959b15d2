"""When two rows are the same."""

import json
import random
import subprocess

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from dataset_merge.rows.batch import Batch
from dataset_merge.rows.keys import Key, KeyReader
from dataset_merge.spill import seen
from tests.helpers import ABSENT, ats, keyed

# The rule of the JavaScript Actor, for one field: objects through JSON.stringify, and the rest through Array#join.
JAVASCRIPT_RULE = """
const lines = require('fs').readFileSync(0, 'utf8').split('\\n');
const spell = (value) => [typeof value === 'object' ? JSON.stringify(value) : value].join('');
console.log(JSON.stringify(lines.map((line) => spell(JSON.parse(line).key))));
"""
texts = st.text(st.characters() | st.sampled_from('\ud83d\udc00\u2028"\\\x00\x7f'), max_size=6)
numbers = (
    st.integers(-(2**53), 2**53)
    | st.floats(allow_nan=False, allow_infinity=False)
    | st.builds(lambda digits, power: float(f'{digits}e{power}'), st.integers(-999, 999), st.integers(-12, 25))
)
names = texts | st.sampled_from(['0', '1', '7', '10', '01', '-1', '4294967294', '4294967295', '__proto__'])
values = st.recursive(
    st.none() | st.booleans() | numbers | texts,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(names, inner, max_size=4),
    max_leaves=8,
)


@settings(max_examples=15)
@given(st.lists(values, min_size=120, max_size=120))
def test_keys_are_spelt_and_matched_as_node_does_it(drawn):
    as_text = [json.dumps(value, separators=(',', ':')) for value in drawn[:30]]  # so that text meets its value
    lines = [json.dumps({'key': value}) for value in drawn + as_text] + ['{}', '{"key":1e999}', '{"key":[-0.0,1E2]}']
    node = subprocess.run(
        ['node', '-e', JAVASCRIPT_RULE], input='\n'.join(lines).encode(), capture_output=True, check=True
    )
    expected = json.loads(node.stdout)
    keys = KeyReader(Key(('key',), rows_without_key='match'), secret=1).read(Batch([line.encode() for line in lines]))
    assert [keys.display(index) for index in range(len(lines))] == expected
    assert list(map(keys.by_rule[0].index, keys.by_rule[0])) == list(map(expected.index, expected))


def test_identities_never_change_because_stored_state_holds_them():
    keys = KeyReader(Key(('a', 'b')), secret=7).read(Batch(['{"a":"é","b":[1.0]}'.encode()]))
    assert keys.by_rule[0][0].hex() == '79108571dcf7c518fafd0f5dd7e9b3d6'


@given(st.lists(st.lists(st.integers(0, 300), max_size=80), max_size=20))
def test_the_compact_set_agrees_with_a_plain_one(batches):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(seen, '_SMALL_SET_MAX', 40)
        compact, plain = seen.Seen(), set()
        for batch in batches:
            # Many share their first half, which is all that the quick paths look at.
            identities = [bytes([number % 3] * 8) + number.to_bytes(8, 'little') for number in batch]
            assert compact.holds(identities) == [number in plain for number in batch]
            assert compact.add(identities) == [not (number in plain or plain.add(number)) for number in batch]


def test_the_compact_set_agrees_with_a_plain_one_on_evenly_spread_identities():
    draw, compact, plain = random.Random(5), seen.Seen(), set()
    pool = [draw.randbytes(16) for _ in range(150_000)]
    for _ in range(30):
        batch = draw.choices(pool, k=8000)
        assert compact.add(batch) == [not (identity in plain or plain.add(identity)) for identity in batch]


def test_long_integers_are_compared_by_all_their_digits(world):
    rows = keyed([2**63 + 1, 2**63 + 2, str(2**63 + 1), 10**40, [10**40 + 1], [10**40]])
    assert ats(world.output(rows, fields=['key'])) == [0, 1, 3, 4, 5]


def test_components_do_not_run_together(world):
    rows = [{'at': 0, 'a': 'ab', 'b': 'c'}, {'at': 1, 'a': 'a', 'b': 'bc'}, {'at': 2, 'b': 'c', 'a': 'ab'}]
    assert ats(world.output(rows, fields=['a', 'b'])) == [0, 1]


def test_a_path_reaches_into_objects_and_arrays_unless_the_name_is_literal(world):
    rows = [{'at': 0, 'a': [{'b': 1}]}, {'at': 1, 'a.0.b': 1, 'a': [{'b': 2}]}, {'at': 2, 'a': [{'b': 2}]}]
    assert ats(world.output(rows, fields=['a.0.b'])) == [0, 2]


@pytest.mark.parametrize('name', ['say "hi"', 'a,b', 'back\\slash', ' padded ', '#hidden', 'ключ'])
def test_any_name_can_be_a_key(world, name):
    rows = [row | {'long': 'x' * 300} for row in keyed('aab', name)]
    known = world.source(rows[2:])
    assert ats(world.output(rows, fields=[name], datasetIdsOfFilterItems=[known])) == [0]


@pytest.mark.parametrize(
    ('given_input', 'kept'),
    [
        ({}, [0, 1, 2, 3, 4, 5]),
        ({'nullAsUnique': False}, [0, 2, 5]),
        ({'nullAsUnique': True}, [0, 1, 2, 3, 4, 5]),
        ({'nullAsUnique': False, 'rowsWithoutKey': 'keep'}, [0, 1, 2, 3, 4, 5]),
        ({'rowsWithoutKey': 'match'}, [0, 2, 5]),
        ({'rowsWithoutKey': 'drop'}, [5]),
    ],
)
def test_rows_without_a_key(world, given_input, kept):
    rows = keyed([ABSENT, '', None, None, 'null', 0])
    run = world.run(datasetIds=[world.source(rows)], fields=['key'], **given_input)
    assert ats(run.rows) == kept
    counts = run.summary['rows']
    assert (counts['withoutKey'], counts['written'] + counts['duplicates'] + counts['dropped']) == (5, 6)


def test_one_null_component_is_enough_for_null_as_unique(world):
    rows = [{'a': 1, 'b': None}] * 2
    assert len(world.output(rows, fields=['a', 'b'])) == 1
    assert len(world.output(rows, fields=['a', 'b'], nullAsUnique=True)) == 2


def test_a_misspelt_field_stops_the_run_with_a_suggestion(world):
    source = [world.source([{'name': 'A', 'owner': {'email': n}} for n in range(3)])]
    assert '"owner.email"' in world.refusal('FIELD_NOT_FOUND', datasetIds=source, fields=['name', 'owner.emial'])
    assert '"name", "owner"' in world.refusal('FIELD_NOT_FOUND', datasetIds=source, fields=['placeId'])


def test_an_absent_part_of_a_key_stops_a_run_that_would_delete_rows(world):
    twins, fields = [{'phone': 1}, {'phone': 1}], ['phone', 'phone2']
    assert '"phone2"' in world.refusal('FIELD_NOT_FOUND', rawData=twins, fields=fields)
    for source, written in (
        ({'rawData': twins, 'nullAsUnique': False}, 1),
        ({'rawData': [{'phone': 1}, {'phone': 2}]}, 2),
    ):
        run = world.run(fields=fields, **source)
        assert (len(run.rows), len(run.summary['warnings'])) == (written, 1)


def test_a_field_is_found_however_late_it_appears(world):
    assert len(world.output(keyed([ABSENT] * 3000 + ['a', 'a', ABSENT]), fields=['key'])) == 3002


def test_scalars_match_their_text_and_the_order_of_an_objects_keys_matters(world):
    values = [b'1', b'1.0', b'"1"', b'true', b'"true"', b'{"a":1,"b":2}', b'{"b":2,"a":1}', b'{"a":1.0,"b":2}']
    rows = [b'{"at":%d,"key":%b}' % pair for pair in enumerate(values)]
    assert ats(world.output(rows, fields=['key'])) == [0, 3, 5, 6]


def test_one_row_is_too_few_to_call_a_field_wrong(world):
    run = world.run(rawData=[{'error': 'blocked'}], fields=['placeId'])
    assert (run.rows, 'placeId' in run.summary['warnings'][0]) == ([{'error': 'blocked'}], True)
