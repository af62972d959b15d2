"""Makes values that mean the same look the same, for matching only. What is written never changes."""

import re
import unicodedata
from collections.abc import Callable, Collection
from functools import partial
from math import isfinite
from typing import Annotated, Any, Final, Literal

from pydantic import BeforeValidator

from dataset_merge.rows.collation import without_accents
from dataset_merge.rows.contacts import PhoneKeys, email_key
from dataset_merge.rows.numbers import amounts_by_mark, signs_around, taken_apart
from dataset_merge.rows.spelling import plain_number, spell
from dataset_merge.rows.urls import domain_key, url_key
from dataset_merge.rows.values import DecimalMark, is_placeholder

Normaliser = Literal[
    'trim', 'spaces', 'number', 'case', 'accents', 'punctuation', 'sort-keys', 'url', 'domain', 'email', 'phone'
]
Normalisers = Annotated[
    list[Normaliser], BeforeValidator(lambda given: [given] if isinstance(given, str) else given or [])
]

Normalise = Callable[[Any], Any]
UNMATCHABLE: Final = object()
"""What a normaliser makes of a value that says nothing about whose row it is."""

_MARK_WITH_A_MEANING = re.compile(
    r'([.,/#-])(?:'
    r'(?<=\d[.,])(?=\d\d?(?![\d.,-]))'  # 1.5
    r'|(?<!\S-)(?<=-)(?=\d)'  # -5
    r'|(?<=\d/)(?<![\d/]\d/)(?=\d\d?(?![\d/]))'  # 1/2
    r'|(?<=\b[A-Za-z]#)(?!\w))'  # C#
)
_INVISIBLE = re.compile(
    '[\u00ad\u034f\u061c\u180e\u200b-\u200f\u202a-\u202e\u2060-\u2064\u2066-\u2069\ufe0e\ufe0f\ufeff]'
)
_WIDE_OR_NARROW = re.compile('[\uff00-\uffef]+')  # only these get NFKC, which would also make 10² the same as 102
_LONG_NUMBER = re.compile(r'(-?[1-9]\d{14,})(?:\.0*|(\.\d*?[1-9])0*)?')
_DIGITS_OF_A_FLOAT = 15
_NUMBER_LENGTH_MAX = 80
_has_a_digit = re.compile(r'[0-9]').search
_is_plainly_whole = re.compile(r'[1-9][0-9]*').fullmatch
_is_a_code = re.compile(r'\D*?(?<![.,])0\d|\+(?:\d ?){8,}\Z').match  # such as "007", or a phone number


class _Punctuation(dict[int, str | None]):
    def __missing__(self, code: int) -> str | None:
        self[code] = None if unicodedata.category(chr(code)).startswith('P') else chr(code)
        return self[code]


_WITHOUT_PUNCTUATION = _Punctuation()


def _fold_case(text: str) -> str:
    return text.lower() if text.isascii() else unicodedata.normalize('NFC', text.casefold())


def _without_punctuation(text: str) -> str:
    parts = _MARK_WITH_A_MEANING.split(text)
    parts[::2] = [part.translate(_WITHOUT_PUNCTUATION) for part in parts[::2]]
    return ' '.join(''.join(parts).split()) or text  # text that is all punctuation is kept, so "?" differs from "!"


def _plainly_spaced(text: str) -> str:
    if not text.isascii():
        text = _WIDE_OR_NARROW.sub(lambda wide: unicodedata.normalize('NFKC', wide[0]), _INVISIBLE.sub('', text))
        text = unicodedata.normalize('NFC', text)
    return ' '.join(text.split())


def _number_key(text: str, decimal_mark: DecimalMark) -> str | None:
    """The key of a number, or None for other text. It keeps the currency, and any digits that a float would lose.

    Memories hold these keys, so it reads no more forms than it ever did, and never asks the rest of the column.
    """
    if _is_plainly_whole(text):
        return text
    if long := _LONG_NUMBER.fullmatch(text.strip()):
        return long[1] + (long[2] or '')
    bare = text.strip()
    if len(text) > _NUMBER_LENGTH_MAX or _is_a_code(bare) or not _has_a_digit(bare):
        return None
    written = taken_apart(bare)
    amounts = amounts_by_mark(written) if written and not (written.unit or written.has_an_inner_sign) else {}
    number = amounts.get(decimal_mark, next(iter(amounts.values()), plain_number(bare)))
    if number is None or (type(number) is float and not isfinite(number)):
        return None
    is_exact = type(number) is int or sum(map(str.isdigit, text)) <= _DIGITS_OF_A_FLOAT
    return signs_around(text) + spell(number) if is_exact else None


_EDITS: dict[Normaliser, Callable[[str], str]] = {
    'trim': str.strip,
    'case': _fold_case,
    'accents': without_accents,
    'punctuation': _without_punctuation,
}

Parsers = dict[Normaliser, Callable[[str], str | None]]
"""The normalisers that parse text. Each gives None if it cannot parse it, and "" if the text identifies nothing."""


def parsers_for(phone_region: str | None, decimal_mark: DecimalMark) -> Parsers:
    """New parsers for one column, in the order in which they are tried."""
    number = partial(_number_key, decimal_mark=decimal_mark)
    return {
        'email': email_key,
        'domain': domain_key,
        'url': url_key,
        'phone': PhoneKeys(phone_region),
        'number': number,
    }


def normaliser(names: Collection[Normaliser], known_parsers: Parsers) -> Normalise | None:
    """A function that applies the named normalisers, or None if there are none. Their order does not matter."""
    if not names:
        return None
    normalise_text = _text_normaliser(names, known_parsers)
    order = sorted if 'sort-keys' in names else list

    def normalise_inside(value: Any) -> Any:
        normal = normalise(value)
        return value if normal is UNMATCHABLE else normal

    def normalise(value: Any) -> Any:
        if type(value) is str:
            return normalise_text(value)
        if type(value) is list:
            return list(map(normalise_inside, value))
        if type(value) is dict:
            return {key: normalise_inside(value[key]) for key in order(value)}
        return normalise_text(str(value)) if type(value) is int and 'phone' in names else value

    return normalise


def _text_normaliser(names: Collection[Normaliser], known_parsers: Parsers) -> Callable[[str], Any]:
    parsers = [parse for name, parse in known_parsers.items() if name in names]
    edits = [edit for name, edit in _EDITS.items() if name in names]

    def normalise(text: str) -> Any:
        if 'spaces' in names:
            as_written = text
            text = _plainly_spaced(text)
            if text and text != as_written and is_placeholder(text) and not is_placeholder(as_written):
                return UNMATCHABLE  # such as "N/A" with an invisible mark
        for parse in parsers:
            if (parsed := parse(text)) is not None:
                if not parsed:
                    return UNMATCHABLE
                return _fold_case(parsed) if 'case' in names else parsed  # its punctuation matters, so no other edits
        for edit in edits:
            text = edit(text)
        return text

    return normalise


def normalised_where_possible(values: list[Any], normalise: Normalise | None) -> list[Any]:
    """For putting rows in groups, where a value that can match nothing stands for itself."""
    if not normalise:
        return values
    return [value if (normal := normalise(value)) is UNMATCHABLE else normal for value in values]
