"""Which copy is kept, normalisers and match rules."""

import pytest

from tests.helpers import ABSENT, ats, keyed, spill_at_once


def copies(values):
    return [row | {'id': 1} for row in keyed(values, 'rank')]


@pytest.mark.parametrize(
    ('keep', 'values', 'kept'),
    [
        ('last', [1, 2, 3], 2),
        ('highest', [None, 4, '51', 51, ABSENT], 2),
        ('lowest', ['', 0, -1.5, 'unknown'], 2),
        ('lowest', [None, ''], 0),
        ('highest', [2**62, 2**62 + 1, 2**62], 1),
        ('highest', ['2026-03-01T12:00:00+05:00', '2026-03-01T08:00:00Z', '2026-02-28'], 1),
        ('lowest', ['Mon, 02 Mar 2026 08:00:00 GMT', 'Sun Mar 01 08:00:00 +0000 2026'], 1),
        ('highest', [None, -5], 1),
        ('highest', ['$999', '$1,299.00', 1000], 1),
        ('most-complete', [None, [], False, 'x'], 2),
    ],
)
def test_which_copy_is_kept_and_which_lose(world, keep, values, kept):
    given = {'fields': ['id'], 'keep': keep} | ({'keepBy': 'rank'} if keep.endswith('est') else {})
    assert ats(world.output(copies(values), **given)) == [kept]
    assert ats(world.output(copies(values), output='duplicate-items', **given)) == [
        at for at in range(len(values)) if at != kept
    ]


def test_a_kept_row_holds_its_own_place_and_filter_rows_take_the_whole_group(world):
    rows = keyed(['a', 'b', None, 'c', 'a', None, 'c'])
    assert ats(world.output(rows, fields=['key'], keep='last', datasetIdsOfFilterItems=[world.source(keyed('c'))])) == [
        1,
        2,
        4,
        5,
    ]
    assert ats(world.output(rows, fields=['key'], keep='last', rowsWithoutKey='drop')) == [1, 4, 6]


@pytest.mark.parametrize(('keep', 'month'), [('first', '02'), ('last', '01')])
def test_in_a_history_the_first_copy_is_the_newest(world, keep, month):
    actor = world.add_owner('actor', 'me/scraper')
    for each in ('01', '02'):
        dataset = world.add_dataset([{'id': 1, 'month': each}])
        world.add_run(dataset, actId=actor, startedAt=f'2026-{each}-01T00:00:00Z')
    assert world.run(actorOrTaskId='me/scraper', fields=['id'], keep=keep).rows == [{'id': 1, 'month': month}]


def test_a_value_that_cannot_be_ranked_loses_with_a_warning(world):
    run = world.run(rawData=copies(['nine', 5]), fields=['id'], keep='highest', keepBy='rank')
    assert (ats(run.rows), '"rank"' in run.summary['warnings'][0]) == ([1], True)


def test_values_that_cannot_be_ranked_are_an_error(world):
    given = {'fields': ['id'], 'keep': 'highest', 'rawData': copies(['01/02/2026', '02/01/2026'])}
    assert 'dateOrder' in world.refusal('DATA_ERROR', keepBy='rank', **given)
    assert '"rank"' in world.refusal('FIELD_NOT_FOUND', keepBy='rnak', **given)


def test_merged_fills_blanks_at_any_depth_and_unites_lists(world):
    rows = [
        {'id': 1, 'n': 0, 'ok': False, 'phone': '', 'tags': ['a', 1], 'owner': {'name': 'Ann', 'age': None}},
        {'id': 2},
        {
            'id': 1,
            'n': 5,
            'ok': True,
            'phone': '1',
            'tags': ['1', 'a', 'b', 'b'],
            'owner': {'name': 'Ann', 'age': 3},
            'new': 0,
        },
    ]
    assert world.output(rows, fields=['id'], keep='merged') == [
        {
            'id': 1,
            'n': 0,
            'ok': False,
            'phone': '1',
            'tags': ['a', 1, 'b'],
            'owner': {'name': 'Ann', 'age': 3},
            'new': 0,
        },
        {'id': 2},
    ]


@pytest.mark.parametrize(
    ('lists', 'result'), [([[50.1, 'N/A'], ['N/A', 14.4]], [50.1, 'N/A']), ([['N/A'], ['a']], ['N/A', 'a'])]
)
def test_a_placeholder_does_not_hide_that_a_list_holds_numbers(world, lists, result):
    assert [row['rank'] for row in world.output(copies(lists), fields=['id'], keep='merged')] == [result]


def test_the_rows_that_lose_a_merge_are_given_as_they_were(world):
    losers = world.output(copies([None, 4, 5]), fields=['id'], keep='merged', output='duplicate-items')
    assert [(row['at'], row['rank']) for row in losers] == [(1, 4), (2, 5)]


@pytest.mark.parametrize('keep', ['last', 'merged'])
def test_keep_works_on_what_a_function_returns(world, keep):
    lower = '(items) => items.map((row) => ({ ...row, key: row.key.toLowerCase(), [row.key]: 1 }))'
    [row] = world.output(keyed('aA'), fields=['key'], keep=keep, preDedupTransformFunction=lower)
    assert row == ({'at': 1, 'key': 'a', 'A': 1} if keep == 'last' else {'at': 0, 'key': 'a', 'a': 1, 'A': 1})


def test_the_whole_row_in_any_key_order_without_some_fields(world):
    rows = [
        {'at': 0, 'a': {'x': 1, 'y': 2, 't': 0}},
        {'a': {'t': 1, 'y': 2, 'x': 1.0}, 'at': 1},
        {'at': 2, 'a': {'x': 1}},
    ]
    run = world.run(
        rawData=rows[:1], inlineItems=rows[1:], fields=['*'], ignoreFields=['at', 'a.t'], appendDatasetIds=True
    )
    assert ats(run.rows) == [0, 2]


@pytest.mark.parametrize(
    ('normalize', 'same', 'different'),
    [
        (['case', 'accents', 'trim'], ['Łódź STRASSE', ' lodz straße '], ['lodz  strasse', 'か', 'が']),
        (['punctuation'], ['A.B.C., Inc.', 'ABC Inc'], ['?', '!', 'C++', 'C', '1.5 L', '15 L', '-5', '5']),
        (['sort-keys'], [{'a': 1, 'b': [{'c': 1, 'd': 2}]}, {'b': [{'d': 2, 'c': 1}], 'a': 1}], [[1, 2], [2, 1]]),
        (
            ['url'],
            ['a.example/é/x?b=2&a=1+1', 'HTTPS://WWW.A.example:443/%C3%A9/%78/?UTM_Source=x&a=1%201&FBCLID=y&b=2#top'],
            ['a.example/é/X?b=2&a=1+1', 'a.example/é%2Fx?b=2&a=1+1', 'a.example/é/x?b=2', 'a.example?ref=1', 'a.example?ref=2', 'a.example/#/1', 'a.example/#/2', 'not a link', 'Not a link'],
        ),
        (
            ['domain'],
            ['https://shop.acme.co.uk/x', 'ACME.co.uk', 'sales@acme.co.uk'],
            ['other.co.uk', 'facebook.com/one', 'https://m.facebook.com/two', 'facebook.com', 'facebook.com', 'maps.google.com', 'maps.google.com', 'bit.ly/a', 'bit.ly/b', 'a@gmail.com', 'b@gmail.com', 'a.github.io', 'b.github.io', 'a.wixsite.com', 'b.wixsite.com'],
        ),
        (['email'], ['Ann.Lee+x@Gmail.com', 'mailto:annlee@googlemail.com'], ['a.b@shop.example', 'ab@shop.example', 'ab+1@shop.example']),
        (['phone'], ['(212) 555-0123', '+1 212 555 0123', 2125550123], ['212 555 0123 ext. 4', '555', '556']),
    ],
)  # fmt: skip
def test_normalisers(world, normalize, same, different):
    rows = keyed(same + different)
    assert world.output(rows, fields=['key'], normalize=normalize, phoneRegion='us') == rows[:1] + rows[len(same) :]


@pytest.mark.parametrize('normalize', ['url', 'domain', 'email', 'phone'])
def test_a_value_that_cannot_be_parsed_is_compared_as_it_is(world, normalize):
    assert ats(world.output(keyed(['ask us', 'Ask us', 'ask us']), fields=['key'], normalize=[normalize])) == [0, 1]


def test_a_normaliser_covers_every_key_field_and_the_text_inside_it(world):
    rows = [{'a': 'X', 'b': [{'c': 'Y'}]}, {'a': 'x', 'b': [{'c': 'y'}]}]
    assert world.output(rows, fields=['a', 'b'], normalize=['case']) == rows[:1]


def rules(*fields):
    return [{'name': field, 'conditions': [{'field': field}]} for field in fields]


def test_rules_chain_and_each_duplicate_says_why(world):
    rows = [
        {'at': 0},
        {'at': 1, 'mail': 'a'},
        {'at': 2, 'phone': 1},
        {'at': 3, 'mail': 'a', 'phone': '1'},
        {'at': 4, 'phone': 'a'},
    ]
    assert ats(world.output(rows, matchRules=rules('mail', 'phone'))) == [0, 1, 4]
    losers = world.output(rows, matchRules=rules('phone', 'mail'), output='duplicate-items')
    assert [(row['at'], row['duplicateOf'], row['matchedBy']) for row in losers] == [(2, 1, 'phone'), (3, 1, 'mail')]
    known = [world.source([{'phone': 1}])]
    assert ats(world.output(rows, matchRules=rules('mail', 'phone'), datasetIdsOfFilterItems=known)) == [0, 4]


def test_duplicate_of_points_at_the_row_that_was_kept_or_at_none_for_a_filter_row(world):
    given = {'matchRules': rules('key'), 'keep': 'last', 'datasetIdsOfFilterItems': [world.source(keyed('b'))]}
    losers = world.output(keyed('aba'), output='duplicate-items', **given)
    assert [(row['at'], row['duplicateOf'], row['matchedBy']) for row in losers] == [(0, 2, 'key'), (1, None, 'key')]


def test_similarity_on_one_field_follows_its_threshold(world):
    def kept(similarity):
        rule = {'conditions': [{'field': 'key', 'similarity': similarity}]}
        return ats(
            world.output(keyed(['Old Mill Bakery', 'The Old Mill Bakery', 'old mill bakery!']), matchRules=[rule])
        )

    assert (kept(0.6), kept(1)) == ([0], [0, 1])


def test_keep_and_normalize_apply_to_rules_too(world):
    rows = [{'key': key, 'offer': {'price': price}} for key, price in [('a', 1), ('b', 1), ('A', 2)]]
    given = {'matchRules': rules('key'), 'normalize': ['case'], 'keep': 'highest', 'keepBy': 'offer.price'}
    assert world.output(rows, **given) == rows[1:]


def test_only_the_first_group_of_a_pattern_is_compared(world):
    rule = {'conditions': [{'field': 'key', 'pattern': r'([a-z])?(\d)'}]}
    assert ats(world.output(keyed(['a1', 'a2', 'b1', '3', '3']), matchRules=[rule])) == [0, 2, 3, 4]


@pytest.mark.parametrize('key', [{'fields': ['key']}, {'matchRules': rules('key')}])
def test_a_list_with_the_other_kind_of_phone_number_needs_a_region(world, key):
    lists = [world.source(keyed(['+1 212 555 0123']))]
    given = {'rawData': keyed(['212 555 0123']), 'datasetIdsOfFilterItems': lists, 'normalize': ['phone']} | key
    assert 'phoneRegion' in world.refusal('INVALID_INPUT', **given)
    assert world.run(**given, phoneRegion='US').rows == []


def test_as_loading_without_a_function_can_keep_any_copy(world):
    assert ats(world.output(keyed('aba'), fields=['key'], keep='last', mode='dedup-as-loading')) == [1, 2]


def test_blanks_and_placeholders_never_match(world):
    rows = keyed(
        [None, ABSENT, '', ' ', 'N/A', 'n.a.', '-', '—', 'None', 'not available', '000-000-0000', []] * 2 + [0, 0]
    )
    assert len(world.output(rows, matchRules=rules('key'))) == len(rows) - 1


def test_all_of_a_rules_conditions_must_hold_and_a_pattern_compares_its_group(world):
    rows = [
        {'at': at, 'url': url, 'shop': shop}
        for at, (url, shop) in enumerate(
            [('/dp/B1?x', 'a'), ('/x/dp/B1', 'A'), ('/dp/B1', 'b'), ('/', 'a'), ('/', 'a')]
        )
    ]
    conditions = [{'field': 'url', 'pattern': r'/dp/(\w+)'}, {'field': 'shop', 'normalize': 'case'}]
    assert ats(world.output(rows, matchRules=[{'conditions': conditions}])) == [0, 2, 3, 4]


def test_a_runaway_value_is_ignored_with_a_warning_and_the_other_rules_still_work(world):
    rows = [{'at': at, 'phone': 'ask in store', 'mail': at // 2} for at in range(300)]
    run = world.run(rawData=rows, matchRules=rules('phone', 'mail'))
    assert (len(run.rows), 'maxGroupSize' in run.summary['warnings'][0]) == (150, True)
    assert len(world.run(rawData=rows, matchRules=rules('phone'), maxGroupSize=300).rows) == 1


def test_a_runaway_chain_is_kept_whole_but_a_row_in_every_source_is_no_runaway(world):
    chain = [{'a': at // 2, 'b': (at + 1) // 2} for at in range(300)]
    assert len(world.run(rawData=chain, matchRules=rules('a', 'b')).rows) == 300
    assert len(world.run(datasetIds=[world.source(keyed('a'))] * 250, matchRules=rules('key')).rows) == 1


def test_a_runaway_is_seen_across_sources_and_lets_no_excluded_row_through(world):
    sources = [world.source([row | {'day': day} for row in keyed(['ask us'] * 30)]) for day in range(10)]
    assert len(world.run(datasetIds=sources, matchRules=rules('key')).rows) == 300
    run = world.run(datasetIds=sources[:1], datasetIdsOfFilterItems=sources[1:], matchRules=rules('key'))
    assert (run.rows, run.summary['rows']['excluded'], run.summary['warnings']) == ([], 30, [])


def test_rows_are_not_similar_by_one_of_two_fields(world):
    rows = [{'name': 'N/A', 'city': 'Prague'}, {'name': None, 'city': 'Prague'}, {'name': 'Prague'}]
    assert world.output(rows, matchRules=[{'conditions': [{'fields': ['name', 'city'], 'similarity': 0.6}]}]) == rows


def test_similar_text_matches_within_an_exact_condition(world):
    places = [('1', 'Café Mañana', '12 High St.'), ('1', 'cafe manana', '12 High Street'), ('2', 'Café Mañana', '12 High St.'), ('1', 'Iron Gym', '12 High St.'), ('1', '', None), ('1', '', None)]  # fmt: skip
    rows = [{'at': at, 'zip': code, 'name': name, 'street': street} for at, (code, name, street) in enumerate(places)]
    conditions = [{'field': 'zip'}, {'fields': ['name', 'street'], 'similarity': 0.6}]
    assert ats(world.output(rows, matchRules=[{'conditions': conditions}])) == [0, 2, 3, 4, 5]


@pytest.mark.parametrize(
    'wrong',
    [
        {'fields': ['key'], 'matchRules': rules('key')},
        {'keep': 'last'},
        {'fields': ['key'], 'keep': 'highest'},
        {'fields': ['*', 'key']},
        {'fields': ['key'], 'normalize': ['phone'], 'phoneRegion': 'Narnia'},
        {'matchRules': [{'conditions': []}]},
        {'matchRules': [{'conditions': [{'field': 'key', 'similarty': 0.5}]}]},
        {'matchRules': [{'conditions': [{'field': 'key', 'pattern': '('}]}]},
        {'matchRules': [{'conditions': [{'field': 'key', 'similarity': 0.5}]}], 'memoryName': 'seen'},
        {'fields': ['key'], 'keep': 'last', 'mode': 'dedup-as-loading', 'postDedupTransformFunction': '(a) => [...a]'},
        {'matchRules': rules('key'), 'mode': 'dedup-as-loading', 'preDedupTransformFunction': '(a) => [...a]'},
        {'matchRules': [{'conditions': [{'field': 'key', 'similarity': 1.5}]}]},
        {'matchRules': [{'conditions': [{'field': 'key', 'similarity': 'high'}]}]},
        {'matchRules': [{'conditions': [{'field': 'key', 'withinMeters': 5}]}]},
        {'matchRules': [{'conditions': [{'fields': ['key', 'at'], 'withinMeters': 5, 'similarity': 1}]}]},
        {'matchRules': [{'conditions': [{'fields': ['key', 'at'], 'withinMeters': 5}]}], 'memoryName': 'seen'},
        {'matchPreset': 'places', 'mode': 'dedup-as-loading', 'postDedupTransformFunction': '(a) => [...a]'},
        {'matchPreset': 'places', 'fields': ['key']},
        {'fields': ['key'], 'output': 'questions'},
        {'output': 'pairs'},
        {'matchPreset': 'places', 'memoryName': 'seen'},
        {'fields': ['key'], 'sourcesAreUnique': True},
    ],
)
def test_combinations_that_cannot_work(world, wrong):
    world.refusal('INVALID_INPUT', rawData=keyed('a'), **wrong)


@pytest.mark.parametrize(
    ('earlier', 'later'),
    [
        ('March 1, 2026 10:00 AM', 'March 1, 2026 9:00 PM'),
        ('28 Feb 2026', 'Mar 1, 2026'),
        ('Sun Mar 01 2026 12:00:00 GMT+0500 (PKT)', 'Sun Mar 01 08:00:00 +0000 2026'),
        ('Sun, 01 Mar 2026 12:00:00 GMT', 'Sun, 01 Mar 2026 08:00:00 EST'),
    ],
)
def test_written_dates_are_ranked_by_their_moment(world, earlier, later):
    run = world.run(rawData=copies([earlier, later]), fields=['id'], keep='highest', keepBy='rank')
    assert (ats(run.rows), run.summary['warnings']) == ([1], [])


@pytest.mark.parametrize('unclear', ['1 March 2026 09:00 IST', '01/03/2026', 'March 1'])
def test_a_date_that_reads_two_ways_is_not_ranked(world, unclear):
    world.refusal('DATA_ERROR', rawData=copies([unclear] * 2), fields=['id'], keep='highest', keepBy='rank')


@pytest.mark.parametrize('blank', [{'lat': None, 'lng': None}, [''], [None, 'N/A']])
def test_a_value_that_holds_only_blanks_matches_no_rule(world, blank):
    assert ats(world.output(keyed([blank, blank, [1], [1]]), matchRules=[{'conditions': [{'field': 'key'}]}])) == [
        0,
        1,
        2,
    ]


def test_punctuation_that_changes_the_meaning_counts(world):
    rows = keyed(['C#', 'C', '1/2 inch', '12 inch', '1/2/2026', '1-2-2026', '#1', '1'])
    assert ats(world.output(rows, fields=['key'], normalize=['punctuation'])) == [0, 1, 2, 3, 4, 6]


def test_rules_give_the_same_groups_when_identities_wait_on_the_disk(world, monkeypatch):
    rows = [{'at': at, 'email': at % 70 or None, 'phone': at % 50 if at % 3 else None} for at in range(200)]
    rules = [{'conditions': [{'field': name}]} for name in ('email', 'phone')]
    given = {'datasetIds': [world.source(rows[start : start + 15]) for start in range(0, 200, 15)], 'matchRules': rules}
    in_memory = world.run(**given, output='duplicate-items').rows
    spill_at_once(monkeypatch)
    assert world.run(**given, output='duplicate-items').rows == in_memory != []


def test_a_placeholder_that_a_pattern_or_an_invisible_mark_hid_is_no_key(world):
    rule = {'conditions': [{'field': 'key', 'pattern': r'SKU:(.+)'}]}
    rows = keyed(['SKU:N/A', 'x SKU:N/A', 'SKU: ', 'x SKU: ', 'SKU:7', 'x SKU:7'])
    assert ats(world.output(rows, matchRules=[rule])) == [0, 1, 2, 3, 4]
    assert ats(world.output(keyed(['N/A\u200b'] * 2), fields=['key'], normalize=['spaces'])) == [0, 1]


def test_the_notes_of_an_earlier_run_give_way(world):
    rows, rule = [{'key': 1}, {'key': 1, 'duplicateOf': 9}], {'conditions': [{'field': 'key'}]}
    assert world.output(rows, matchRules=[rule], output='duplicate-items')[0]['duplicateOf'] == 0


def test_object_keys_match_across_many_rows(world):
    rows = keyed([None if at % 10 == 9 else {'id': [at % 100]} for at in range(3000)])
    run = world.run(datasetIds=[world.source(rows)], fields=['key'], rowsWithoutKey='drop', parallelPushes=1)
    assert (ats(run.rows), run.summary['rows']['withoutKey']) == ([at for at in range(100) if at % 10 < 9], 300)
