"""A value is edited the same way by itself as among many, where a library takes the whole column."""

from hypothesis import given, settings
from hypothesis import strategies as st

from dataset_merge.rows.patterns import compiled
from dataset_merge.steps.text import without_html


def texts_of(*pieces):
    return st.lists(st.lists(st.sampled_from(pieces), max_size=7).map(''.join), min_size=1, max_size=20)


HTML = '<p> </p> <b> </b> <wbr> <script> </script> <style> <template> <!-- --> < </ <a > " = & &amp; &copy &# a é \0'
PATTERNS = r'a a* \s* \b ^ $ .* ^a a$ (?m)^ (a)|b é? (?i)É [^a] a|ab \B'


@settings(max_examples=150)
@given(texts_of(*HTML.split(' '), ' ', '\r', '\ufeff', '\ud83d'))
def test_html_that_is_left_open_does_not_reach_the_next_row(texts):
    assert without_html(texts) == [without_html([text])[0] for text in texts]


@settings(max_examples=150)
@given(
    st.sampled_from(PATTERNS.split()),
    st.sampled_from(['', '-', '<$1>', '$0$$', '\\', r'\n$', 'é']),
    texts_of('a', 'b', ' ', '\n', 'é', '😀', '\0'),
)
def test_a_regular_expression_replaces_the_same(pattern, replacement, texts):
    replace = compiled(f'({pattern})').replacer(replacement)
    assert replace(texts * 400)[: len(texts)] == [replace([text])[0] for text in texts]


@settings(max_examples=300)
@given(st.sampled_from(PATTERNS.split()), texts_of('a', 'b', ' ', '\n', 'é', '😀', '\0'))
def test_a_regular_expression_finds_the_same(source, texts):
    pattern = compiled(source)
    many = texts * 400
    assert pattern.is_in_each(many)[: len(texts)] == list(map(pattern.is_in, texts))
    for group in range(pattern.groups + 1):
        assert pattern.group_of_each(group, many)[: len(texts)] == [pattern.group(group, text) for text in texts]
    replace_the_first = pattern.replacer('<$0>', is_for_all=False)
    assert replace_the_first(many)[: len(texts)] == [replace_the_first([text])[0] for text in texts]
