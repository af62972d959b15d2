import json
import struct

import pytest
import rfc8785
from hypothesis import given
from hypothesis import strategies as st

from dataset_merge.closing.provenance.canonical import canonical, spell_out
from dataset_merge.closing.provenance.profiles import Pointer
from dataset_merge.rows import codec
from dataset_merge.rows.paths import MISSING

# RFC 8785, appendix B.
NUMBERS = {
    '0000000000000000': '0',
    '8000000000000000': '0',
    '0000000000000001': '5e-324',
    '8000000000000001': '-5e-324',
    '7fefffffffffffff': '1.7976931348623157e+308',
    'ffefffffffffffff': '-1.7976931348623157e+308',
    '4340000000000000': '9007199254740992',
    'c340000000000000': '-9007199254740992',
    '4430000000000000': '295147905179352830000',
    '44b52d02c7e14af5': '9.999999999999997e+22',
    '44b52d02c7e14af6': '1e+23',
    '44b52d02c7e14af7': '1.0000000000000001e+23',
    '444b1ae4d6e2ef4e': '999999999999999700000',
    '444b1ae4d6e2ef4f': '999999999999999900000',
    '444b1ae4d6e2ef50': '1e+21',
    '3eb0c6f7a0b5ed8c': '9.999999999999997e-7',
    '3eb0c6f7a0b5ed8d': '0.000001',
    '41b3de4355555553': '333333333.3333332',
    '41b3de4355555554': '333333333.33333325',
    '41b3de4355555555': '333333333.3333333',
    '41b3de4355555556': '333333333.3333334',
    '41b3de4355555557': '333333333.33333343',
    'becbf647612f3696': '-0.0000033333333333333333',
    '43143ff3c1cb0959': '1424953923781206.2',
}

TEXT = st.text() | st.text('01a"\\:[]{}\n\x7f\xe9\u2028\ue000\ufb33\uffff\U0001f600', max_size=4)
SCALARS = st.none() | st.booleans() | st.integers(1 - 2**53, 2**53 - 1) | TEXT
VALUES = st.recursive(
    SCALARS | st.floats(allow_nan=False, allow_infinity=False),
    lambda inner: st.lists(inner, max_size=4) | st.dictionaries(TEXT, inner, max_size=5),
)


def by_both_paths(text):
    quick = spell_out(text.encode()).canonical
    assert quick == canonical(json.loads(text))
    return quick.decode()


@pytest.mark.parametrize(('bits', 'expected'), NUMBERS.items())
def test_the_rfcs_numbers(bits, expected):
    assert by_both_paths(repr(struct.unpack('>d', bytes.fromhex(bits))[0])) == expected


def test_the_rfcs_example_of_values():
    text = r"""{
        "numbers": [333333333.33333329, 1E30, 4.50, 2e-3, 0.000000000000000000000000001],
        "string": "\u20ac$\u000F\u000aA'\u0042\u0022\u005c\\\"\/",
        "literals": [null, true, false]
    }"""
    assert by_both_paths(text) == (
        r"""{"literals":[null,true,false],"numbers":[333333333.3333333,1e+30,4.5,0.002,1e-27],"""
        r""""string":"€$\u000f\nA'B\"\\\\\"/"}"""
    )


def test_the_rfcs_example_of_sorting():
    keys = ['\u20ac', '\r', '\ufb33', '1', '\U0001f600', '\x80', '\xf6']
    ordered = json.loads(by_both_paths(json.dumps(dict.fromkeys(keys))))
    assert list(ordered) == ['\r', '1', '\x80', '\xf6', '\u20ac', '\U0001f600', '\ufb33']


@given(VALUES, st.booleans())
def test_it_agrees_with_an_independent_implementation(value, escaped):
    assert by_both_paths(json.dumps(value, ensure_ascii=escaped)) == rfc8785.dumps(value).decode()


@given(st.dictionaries(st.text('ab"\\\ue000\ufb33\U0001f600', max_size=3), st.none(), min_size=2))
def test_keys_beyond_the_basic_plane_sort_as_utf16(value):
    assert by_both_paths(json.dumps(value)) == rfc8785.dumps(value).decode()


@pytest.mark.parametrize('digits', [str(2**53 + 1), str(-(2**63) - 1), str(2**64), '9' * 40])
def test_long_integers_keep_their_digits(digits):
    assert by_both_paths(f'{{"n": {digits}}}') == f'{{"n":{digits}}}'


def test_half_an_emoji_is_escaped():
    assert by_both_paths(r'{"b": "\uD83D", "a": 1.0}') == r'{"a":1,"b":"\ud83d"}'


@pytest.mark.parametrize('more', ['', r', "c": "\ud83d"'])
def test_the_plain_form_is_what_javascript_writes(more):
    text = f'{{"b": 1.0, "10": 1e21, "a": 1E-7, "2": -0.0{more}}}'
    expected = '{"2":0,"10":1e+21,"b":1,"a":1e-7' + more.replace(' ', '') + '}'
    assert spell_out(text.encode()).plain.decode() == expected


@pytest.mark.parametrize('text', [b'{"a":1e999}', b'{"a":NaN}', b'{"a":', b'{"a":"\xff"}', rb'["\ud83d",1e999]'])
def test_what_has_no_canonical_form_is_refused(text):
    with pytest.raises(ValueError):  # noqa: PT011
        spell_out(text)


def depth(value):
    parts = list(value.values()) if isinstance(value, dict) else value
    return 1 + max(map(depth, parts), default=0) if isinstance(parts, list) else 0


@given(VALUES, st.integers(0, 4))
def test_depth_is_found_without_parsing(value, levels):
    text = json.dumps(value).encode()
    assert codec.is_deeper_than(text, levels) == (depth(value) > levels)
    assert codec.is_closed(text)
    assert not codec.is_closed(b'[' + text)


@pytest.mark.parametrize(
    ('pointer', 'expected'),
    [('/a~1b', 1), ('/~01', 2), ('/', 3), ('/list/1', None), ('/0', 4)]
    + [(absent, MISSING) for absent in ('/list/01', '/list/-', '/list/2', '/list/0/0', '/a/b')],
)
def test_pointers(pointer, expected):
    assert Pointer(pointer).find({'a/b': 1, '~1': 2, '': 3, '0': 4, 'list': ['text', None]}) == expected
