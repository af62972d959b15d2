"""Pairs side by side, the questions that a run asks, and what it makes of the answers."""

import random

import pytest

from dataset_merge import merge
from tests.helpers import ats, keyed
from tests.stand_in.simulation import Fault
from tests.steps.test_similar_rows import messy_places, prose, similar, table

BY_PHONE = {'matchRules': [{'conditions': [{'field': 'phone'}]}, {'conditions': [{'field': 'email'}]}]}


@pytest.fixture
def answers(tmp_path):
    """Gives the input for a file with these answers."""

    def write(*pairs):
        (path := tmp_path / 'answers.csv').write_text(''.join(f'{a},{b}\n' for a, b in [('pair', 'same'), *pairs]))
        return {'matchDecisions': [str(path)]}

    return write


def names_of(world, rows, **given):
    shown = (row for output in ('pairs', 'questions') for row in world.output(rows, output=output, **given))
    return {(row['first']['at'], row['second']['at']): row['pair'] for row in shown}


@pytest.mark.parametrize(('keep', 'expected'), [('first', [(0, 2), (0, 3)]), ('last', [(3, 0), (3, 2)])])
def test_each_copy_stands_beside_the_row_that_is_kept(world, keep, expected):
    rows = keyed('abaa')
    pairs = world.output(rows, fields=['key'], keep=keep, output='pairs')
    assert [(pair['first'], pair['second']) for pair in pairs] == [(rows[one], rows[other]) for one, other in expected]
    assert list(pairs[0]) == ['pair', 'matchedBy', 'matchScore', 'first', 'second']


@pytest.mark.parametrize('output', ['pairs', 'questions'])
def test_an_interrupted_run_gives_the_same_pairs(world, output):
    given = {
        'rawData': messy_places(random.Random(1)),
        'matchPreset': 'places',
        'output': output,
        'uploadBatchSize': 10,
    }
    given['parallelPushes'] = 1
    whole = world.run(**given).rows
    world.fail(lambda request: request.is_append, 2, Fault.KILL_AFTER)
    assert world.prepare(given).finish().rows == whole
    assert output == 'pairs' or (len(whole), {row['same'] for row in whole}) == (50, {''})


def test_questions_go_through_a_spreadsheet_and_back(tmp_path):
    rows = keyed(['Harbour Dental Clinic', 'Harbour Dental Clinic of Hull', 'Iron Gym'])
    job = {'match_rules': similar('key')}
    merge(rows, output='questions', to=(path := tmp_path / 'questions.xlsx'), **job)
    [question] = merge(path)
    assert len(list(merge(rows, match_decisions=[path], **job))) == 3
    merge([question | {'same': True}], to=path)
    assert ats(merge(reversed(rows), match_decisions=[path], **job)) == [2, 1]
    assert list(merge(rows, match_decisions=[path], output='questions', **job)) == []


def test_a_no_holds_against_an_exact_rule_and_a_chain(world, answers):
    rows = table('phone email', (1, 'a'), (1, 'b'), (2, 'b'), (1, 'b'))
    names = names_of(world, rows, **BY_PHONE)
    assert ats(world.output(rows, **BY_PHONE | answers((names[0, 1], 'No')))) == [0, 1]
    assert len(world.output(rows, **BY_PHONE | answers((names[0, 2], 'false')))) == 2


def test_a_yes_joins_no_row_that_has_the_same_value_in_another_column(world, answers):
    rows = table('phone email', (7, None), (7, None), (None, 7))
    agreed = answers((names_of(world, rows, **BY_PHONE)[0, 1], 'yes'))
    assert ats(world.output(rows, **BY_PHONE | agreed)) == [0, 2]


def test_a_yes_joins_no_row_with_another_price(world, answers):
    rows = table('title price', *(('Gift Card Classic', price) for price in ('25', '25.00', '500')))
    given = {'matchPreset': 'products'}
    assert ats(world.output(rows, **given | answers((names_of(world, rows, **given)[0, 1], 'yes')))) == [0, 2]


def test_a_yes_holds_against_a_clash(world, answers):
    rows = table('name address', ('Iron Gym', '12 Quay St'), ('Iron Gym', '21 Quay St'))
    given = {'matchPreset': 'places'}
    [copy] = world.output(rows, output='pairs', **given | answers((names_of(world, rows, **given)[0, 1], 'yes')))
    assert (copy['second']['at'], copy['matchedBy'], copy['matchScore']) == (1, 'answer', 1)


def test_answers_teach_the_run_about_other_pairs(world, answers):
    """Here a shared first word means nothing, and the code in the last field decides."""
    rng = random.Random(3)
    things = [(prose(rng, 3), prose(rng, 1)) for _ in range(300)]
    rows = table('name code', *things, *((f'{name} {prose(rng, 1)}', code if at % 2 else prose(rng, 1)) for at, (name, code) in enumerate(things)))  # fmt: skip
    given = {'matchRules': similar('name code'), 'matchLevel': 'likely'}

    def is_same(pair):
        return pair['first']['code'] == pair['second']['code']

    asked = [(pair['pair'], is_same(pair)) for pair in world.output(rows, output='questions', **given)[:15]]
    before, after = (list(map(is_same, world.output(rows, output='pairs', **given | more))) for more in ({}, answers(*asked)))  # fmt: skip
    assert (before.count(False) > 50, after.count(False) < 10, after.count(True)) == (True, True, 150)


PAIR = f'p{"0" * 16}-{"1" * 16}'


@pytest.mark.parametrize(
    ('code', 'text', 'said'),
    [
        ('DATA_ERROR', f'pair,same\n{PAIR},maybe', 'yes, no or nothing'),
        ('DATA_ERROR', 'pair,same\np12,yes', 'no run has written'),
        ('DATA_ERROR', f'pair,same\n{PAIR},yes\n{PAIR},no', 'Row 2 of'),
        ('FIELD_NOT_FOUND', f'pair,answer\n{PAIR},yes', '"same"'),
        ('SOURCE_NOT_FOUND', None, 'answers.csv'),
    ],
)
def test_answers_that_cannot_be_used_stop_the_run(world, tmp_path, code, text, said):
    if text:
        (tmp_path / 'answers.csv').write_text(text)
    given = {'rawData': table('phone email', (1, 'a')), 'matchDecisions': [str(tmp_path / 'answers.csv')]}
    assert said in world.refusal(code, **BY_PHONE | given)


def test_answers_about_other_rows_are_pointed_out(world, answers):
    run = world.run(rawData=table('phone email', (1, 'a')), **BY_PHONE | answers((PAIR, 'yes')))
    assert '1 answer in "matchDecisions" had no effect' in run.summary['advice'][0]
