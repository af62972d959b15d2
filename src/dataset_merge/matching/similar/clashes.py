"""What speaks against two alike rows being one thing, such as two sizes of a product or two branches of a chain."""

import re
from collections import Counter
from collections.abc import Callable, Sequence
from enum import IntFlag, auto
from functools import lru_cache
from itertools import accumulate, takewhile
from math import log

from rapidfuzz.distance import OSA

from dataset_merge.matching.similar.fields import IMAGINED_ROWS, Field, Role
from dataset_merge.matching.similar.short_texts import Contrast, IsRare, ShortText
from dataset_merge.matching.similar.vocabulary import DIRECTIONS, FILLERS, OPTIONS, PARTS_OF_A_HOUSE, STREETS
from dataset_merge.matching.similar.words import POINT, WRITTEN_WITHOUT_SPACES

_SHORT_TEXTS_CACHED = 4096
_ROWS_TO_TELL_A_RARE_WORD = 500
_ROWS_FOR_A_USE_OF_A_RARE_WORD = 2000
_USES_FOR_A_TYPO = 30
_DETAIL_WORDS_MAX = 6
_DEGREES_APART_MAX = 0.003
_DEGREES_APART_AT_ONE_HOUSE_MAX = 0.03
_PRICE_RATIO_MAX = 8
_SPLIT_NUMBER_DIGITS_MAX = 4
_find_split_numbers = re.compile(r'\d++(?: \d++)+').findall
_find_letters_in_numbers = re.compile(r'\b(\d+)([a-z])(\d+)\b').findall
_is_in_thousands = re.compile(r'\d \d{3}').fullmatch
_NOT_A_STREETS_NAME = FILLERS | STREETS | DIRECTIONS.keys()


class Clash(IntFlag):
    ANOTHER_THING = auto()
    """An ID, a position, a price or an option is another."""
    VARIANT = auto()
    """A measure, a model code, a colour or the like is another."""
    HOUSE = auto()
    STREET = auto()
    NUMBER = auto()
    """This and the next six are about the first field."""
    EDITION = auto()
    REPLACED_WORD = auto()
    OTHER_WORDS = auto()
    ADDED_NUMBER = auto()
    RESPELT = auto()
    TWO_KNOWN_WORDS = auto()
    DETAIL = auto()
    """Another field differs in more than its spelling."""


_NONE = Clash(0)


def _are_variants(pair: Contrast) -> bool:
    return (
        pair.measures_differ()
        or pair.codes_differ()
        or pair.currencies_differ()
        or pair.one_negates_the_other()
        or pair.go_opposite_ways()
        or any(map(pair.options_differ, OPTIONS))
    )


def _in_names(pair: Contrast, own: list[str], others: list[str]) -> Clash:
    """A word or two in place of others make another name, whatever the words are. Free rewording does not."""
    is_one_for_one = len(own) == len(others) == 1 and len(pair.only_ours) == len(pair.only_theirs)
    tests = {
        Clash.VARIANT: len(pair.one.parts) + len(pair.other.parts) > 2 and _are_variants(pair),
        Clash.NUMBER: pair.numbers_differ() or pair.differ_only_in_codes(),
        Clash.EDITION: pair.is_another_edition(),
        Clash.REPLACED_WORD: own and others and (is_one_for_one or pair.words_replaced() <= 2),
        Clash.OTHER_WORDS: own or others,
        Clash.ADDED_NUMBER: pair.one_has_more_numbers(),
        Clash.RESPELT: pair.differ_in_more_than_slips(),
        Clash.TWO_KNOWN_WORDS: pair.are_two_known_words(),
    }
    return Clash(sum(clash.value for clash, holds in tests.items() if holds))


def _in_details(pair: Contrast) -> Clash:
    if max(len(pair.one.parts), len(pair.other.parts)) <= _DETAIL_WORDS_MAX and _are_variants(pair):
        return Clash.VARIANT
    differ = pair.one_has_more_numbers() or pair.differ_in_more_than_slips()
    return Clash.DETAIL if differ else _NONE


def _in_options(pair: Contrast) -> Clash:
    return Clash.ANOTHER_THING if _in_details(pair) else _NONE


def _in_towns(pair: Contrast) -> Clash:
    return Clash.DETAIL if all(pair.own_words()) else _NONE


def _in_models(pair: Contrast) -> Clash:
    """A shop may put a prefix before a code, or another word after it. But "R50" is not "R5"."""
    short, long = sorted((pair.one, pair.other), key=lambda text: len(text.unspaced))
    if any(start.endswith(short.unspaced) for start in accumulate(long.text.split())):
        return _NONE
    return Clash.VARIANT if _in_stock_codes(pair) else Clash.DETAIL


def _in_stock_codes(pair: Contrast) -> Clash:
    ours = pair.one.unspaced
    theirs = pair.other.unspaced
    return Clash.VARIANT if 2 * OSA.distance(ours, theirs) <= max(len(ours), len(theirs)) else _NONE


def _in_ids(pair: Contrast) -> Clash:
    return Clash.ANOTHER_THING if pair.one.unspaced.lstrip('0') != pair.other.unspaced.lstrip('0') else _NONE


def _in_prices(pair: Contrast) -> Clash:
    """An accessory often has the product's whole name in its own, and a small part of its price."""
    (ours, _, our_currency), (theirs, _, their_currency) = (text.text.partition(' ') for text in (pair.one, pair.other))
    low, high = sorted(map(_amount, (ours, theirs)))
    return Clash.ANOTHER_THING if our_currency == their_currency and high > _PRICE_RATIO_MAX * low > 0 else _NONE


def _in_addresses(pair: Contrast) -> Clash:
    if WRITTEN_WITHOUT_SPACES.search(pair.one.text):  # its words do not show which number is the house's
        return Clash.DETAIL
    if pair.numbers_differ() or pair.first_numbers_differ() or pair.differ_only_in_codes() or _houses_differ(pair):
        return Clash.HOUSE
    own, others = pair.own_words(_NOT_A_STREETS_NAME)
    is_another_name = len(own) == len(others) == 1 or (_street(pair.one) in own and _street(pair.other) in others)
    if is_another_name or pair.options_differ(DIRECTIONS):
        return Clash.STREET
    return Clash.DETAIL if all(pair.own_words()) or pair.codes_differ() or pair.each_has_its_own_number else _NONE


def _houses_differ(pair: Contrast) -> bool:
    """Tells "12 Main St" from "14 Main St, Suite 12", although that has a 12 too."""
    if pair.one.numbers == pair.other.numbers:
        return False
    short, long = sorted((list(filter(_locates, text.parts)) for text in (pair.one, pair.other)), key=len)
    street = next((word for word in short if word.isalpha() and word not in PARTS_OF_A_HOUSE), None)
    ours = _numbers_beside(street, short)
    theirs = _numbers_beside(street, long)
    return bool(ours and theirs) and ours.isdisjoint(theirs)


def _locates(word: str) -> bool:
    return _is_a_number(word) or word in PARTS_OF_A_HOUSE or (len(word) > 1 and word not in _NOT_A_STREETS_NAME)


def _is_a_number(word: str) -> bool:
    return word[0].isdigit()


def _numbers_beside(street: str | None, words: list[str]) -> set[str]:
    """The numbers that may be the house's. If the address starts with some, those after the street are not."""
    numbers = set[str]()
    for at in (at for at, word in enumerate(words) if word == street):
        before = list(takewhile(_is_a_number, reversed(words[:at])))
        start = at - len(before)
        numbers.update(before[:-1] if start and words[start - 1] in PARTS_OF_A_HOUSE and len(before) > 1 else before)
        numbers.update(takewhile(_is_a_number, words[at + 1 :]) if start or not before else ())
    return numbers


def _street(address: ShortText) -> str | None:
    return next(
        (part for part in address.parts if part not in _NOT_A_STREETS_NAME and part not in address.numbers), None
    )


_TESTS: dict[Role, Callable[[Contrast], Clash]] = {
    Role.ADDRESS: _in_addresses,
    Role.TOWN: _in_towns,
    Role.OTHER: _in_details,
    Role.OPTION: _in_options,
    Role.MODEL: _in_models,
    Role.CATALOGUE_ID: _in_ids,
    Role.STOCK_CODE: _in_stock_codes,
    Role.PRICE: _in_prices,
}


class Clashes:
    """Reads the fields of one condition word by word, which is slow."""

    def __init__(self, fields: Sequence[Field]) -> None:
        self._names = fields[0].texts
        self._tested = [field for field in fields[1:] if field.role in _TESTS]
        self._coordinates = [field.texts for field in fields if field.role is Role.COORDINATE]
        self._addresses = [field.texts for field in fields if field.role is Role.ADDRESS]
        self._short_text = lru_cache(_SHORT_TEXTS_CACHED)(ShortText)
        self._uses = Counter(word for text in self._names for word in set(text.split()))
        self._rows = len(self._names) + IMAGINED_ROWS

    def between(self, one: int, other: int) -> tuple[int, int, int, float, float]:
        """Gives the clashes, and how many words each name has of its own and how rare those are, the lesser first."""
        clashes = Clash.ANOTHER_THING if self._coordinates and self._are_far_apart(one, other) else _NONE
        for field in self._tested:
            ours = field.texts[one]
            theirs = field.texts[other]
            if field.role is Role.ADDRESS:
                ours = _without_stray_letters(ours, theirs)
                theirs = _without_stray_letters(theirs, ours)
            if pair := self._contrast(ours, theirs, lambda *_: False):
                clash = _TESTS[field.role](pair)
                # A street of the same name in another town is another street.
                clashes |= Clash.STREET if clash and field.role is Role.TOWN and self._addresses else clash
        if not (pair := self._contrast(self._names[one], self._names[other], self._is_rare)):
            return clashes, 0, 0, 0, 0
        own, others = pair.own_words()
        fewer, more = sorted(map(len, (own, others)))
        lower, higher = sorted(max(map(self._rarity, words), default=0) for words in (own, others))
        return clashes | _in_names(pair, own, others), fewer, more, lower, higher

    def are_variants(self, one: int, other: int) -> bool:
        pair = self._contrast(self._names[one], self._names[other], self._is_rare)
        return pair is not None and _are_variants(pair)

    def rarity_of_name(self, row: int) -> float:
        """It is 1 or more if no other row is likely to have all its words by chance."""
        return sum(map(self._rarity, set(self._names[row].split())))

    def _rarity(self, word: str) -> float:
        return log(self._rows / max(1, self._uses[word])) / log(self._rows)

    def _is_rare(self, word: str, other: str) -> bool:
        rows = len(self._names)
        uses_max = max(1 + rows // _ROWS_FOR_A_USE_OF_A_RARE_WORD, self._uses[other] // _USES_FOR_A_TYPO)
        return rows >= _ROWS_TO_TELL_A_RARE_WORD and self._uses[word] <= uses_max

    def _are_far_apart(self, one: int, other: int) -> bool:
        """Rows with the same house number may lie further apart, as two maps can put one address in two spots."""
        pairs = ((_amount(texts[one]), _amount(texts[other])) for texts in self._coordinates)
        apart = max((abs(ours - theirs) for ours, theirs in pairs if ours and theirs), default=0)
        numbers = (
            self._short_text(texts[one]).numbers & self._short_text(texts[other]).numbers for texts in self._addresses
        )
        return apart > (_DEGREES_APART_AT_ONE_HOUSE_MAX if any(numbers) else _DEGREES_APART_MAX)

    def _contrast(self, ours: str, theirs: str, is_rare: IsRare) -> Contrast | None:
        """Gives None if either text is blank, or if they differ only in harmless spaces."""
        if ours == theirs or not (ours and theirs):
            return None
        is_respaced = ours.replace(' ', '') == theirs.replace(' ', '')
        if is_respaced and _short_numbers_in_parts(ours) == _short_numbers_in_parts(theirs):
            return None
        return Contrast(self._short_text(ours), self._short_text(theirs), is_rare)


def _without_stray_letters(text: str, model: str) -> str:
    """Reads "16u4" as "1654" if the other text has that number."""
    for before, letter, after in _find_letters_in_numbers(text):
        if found := re.search(rf'\b{before}\d{after}\b', model):
            text = text.replace(before + letter + after, found[0])
    return text


def _short_numbers_in_parts(text: str) -> list[str]:
    """In these a break has a meaning, as "1/2" is not "12". Long numbers, such as phones, are broken up at will."""
    short = (
        number for number in _find_split_numbers(text) if len(number) - number.count(' ') <= _SPLIT_NUMBER_DIGITS_MAX
    )
    return [word for word in short if not _is_in_thousands(word)]


def _amount(text: str) -> float:
    """Reads a number from plain text, which has lost its sign. It gives 0 for anything else."""
    whole, _, fraction = text.replace(POINT, ' ').removeprefix('+').partition(' ')
    return float(f'{whole}.{fraction}') if f'{whole}{fraction}'.isdecimal() else 0
