"""Short texts, such as names and addresses, and what two of them have that the other lacks."""

import re
from collections.abc import Callable, Collection, Mapping
from itertools import product
from typing import NamedTuple

from rapidfuzz.distance import OSA

from dataset_merge.matching.similar.vocabulary import (
    BEFORE_A_VERSION,
    BESIDE_A_COUNT,
    COLOURS,
    EDITIONS,
    FILLERS,
    LENGTHS,
    NEGATIONS,
    QUANTITIES,
    SPELT_NUMBERS,
    UNITS,
)
from dataset_merge.matching.similar.words import CURRENCY_SIGNS, POINT

_parts_of = re.compile(rf'\d+(?:{POINT}\d+)?|[^\d\s{POINT}]+').findall
_codes_of = re.compile(r'\b(?:[a-z]+\d\w*|\d+[a-z]+\d\w*|\d+[a-z]\b)').findall
_VOWELS = frozenset('aeiou')
_ORDINAL_ENDINGS = frozenset(('st', 'nd', 'rd', 'th'))
_START = '^'
_END = '$'
_YEAR_DIGITS = 4
_PART_NUMBER_DIGITS_MIN = 5
_SLIP_FROM_LETTERS = 7
_SHORT_NAME_WORDS_MAX = 3
_USUAL_SPELLINGS = SPELT_NUMBERS | COLOURS | UNITS
_ONE_TYPO_FROM_LETTERS = 3
_TWO_TYPOS_FROM_LETTERS = 10

IsRare = Callable[[str, str], bool]
"""Whether the first spelling is so rare, by itself or beside the second, that it must be a typo."""


class _NumberContext(NamedTuple):
    """The words on either side of a number, and how many digits it has."""

    before: str
    after: str
    digits: int


class _Measure(NamedTuple):
    number: str
    unit: str

    def contradicts(self, other: '_Measure') -> bool:
        """Of two unequal measures, 30 cm may be 12 in, but it is neither 40 cm nor 30 in."""
        is_one_quantity = QUANTITIES.get(self.unit, self.unit) == QUANTITIES.get(other.unit, other.unit)
        return is_one_quantity or (self.number == other.number and {self.unit, other.unit} <= LENGTHS)


class ShortText:
    __slots__ = ('currencies', 'numbers', 'parts', 'text', 'unspaced')

    def __init__(self, text: str) -> None:
        self.text = text.rstrip(f' {CURRENCY_SIGNS}')
        self.unspaced, self.currencies = self.text.replace(' ', ''), text[len(self.text) :].strip()
        written = [_START, *_parts_of(self.text), _END]
        self.parts = list(map(_in_its_usual_spelling, written, written[1:], written[2:]))
        """The words, with letters and digits cut apart, so that "128GB" is "128 GB"."""
        if len(self.parts) > 1 and self.parts[-1] == 'i':
            self.parts[-1] = '1'
        self.numbers = {part for part in self.parts if part[0].isdigit()}

    def contexts_of(self, numbers: Collection[str]) -> list[_NumberContext]:
        parts = [_START, *self.parts, _END]
        return [
            _NumberContext(parts[at - 1], UNITS.get(parts[at + 1], parts[at + 1]), len(part))
            for at, part in enumerate(parts)
            if part in numbers
        ]

    def measures(self) -> set[_Measure]:
        units = ((self.parts[at], UNITS[part]) for at, part in enumerate(self.parts[1:]) if part in UNITS)
        return {_Measure(number, unit) for number, unit in units if number in self.numbers}


class Contrast:
    """Compares two unequal texts. `only_ours` and `only_theirs` are the words of each that the other lacks."""

    def __init__(self, one: ShortText, other: ShortText, is_rare: IsRare) -> None:
        self.one = one
        self.other = other
        self._is_rare = is_rare
        self.only_ours = [part for part in one.parts if part not in other.parts and part not in FILLERS]
        self.only_theirs = [part for part in other.parts if part not in one.parts and part not in FILLERS]
        own = one.numbers - other.numbers
        others = other.numbers - one.numbers
        self.each_has_its_own_number = bool(own and others)
        self._contexts = (one.contexts_of(own), other.contexts_of(others)) if own and others else ([], [])

    def measures_differ(self) -> bool:
        """Tells 128 GB from 256 GB, 1 TB from 1 GB, and "Size 9" from "Size 10"."""
        if not (self.one.numbers and self.other.numbers):
            return False
        ours = self.one.measures()
        theirs = self.other.measures()
        contradict = any(this.contradicts(that) for this, that in product(ours - theirs, theirs - ours))
        return contradict or any(this[:2] == that[:2] for this, that in product(*self._contexts))

    def numbers_differ(self) -> bool:
        """Each has a number that the other lacks, beside the same word."""
        alike = (pair for pair in product(*self._contexts) if _are_of_a_kind(*pair))
        return any(this.before == that.before or this.after == that.after != _END for this, that in alike)

    def differ_only_in_codes(self) -> bool:
        """Only a number, letter or code differs, as in "5 5th Ave" and "7 5th Ave", or "6" and "6s"."""
        ours = self.one.text.split()
        theirs = self.other.text.split()
        if len(ours) != len(theirs) or self.one.parts == self.other.parts:
            return False
        return all(this == that or _are_two_codes(this, that) for this, that in zip(ours, theirs, strict=True))

    def first_numbers_differ(self) -> bool:
        """Neither text has the other's first number, which in an address is that of the house."""
        if not self.each_has_its_own_number:
            return False
        ours, theirs = (next(part for part in text.parts if part in text.numbers) for text in (self.one, self.other))
        return ours not in self.other.numbers and theirs not in self.one.numbers

    def currencies_differ(self) -> bool:
        ours = self.one.currencies
        theirs = self.other.currencies
        return bool(ours and theirs) and set(ours).isdisjoint(theirs)

    def one_negates_the_other(self) -> bool:
        pairs = product(self.only_ours, self.only_theirs, NEGATIONS)
        return any(this == prefix + that or that == prefix + this for this, that, prefix in pairs)

    def go_opposite_ways(self) -> bool:
        """Tells "HDMI to VGA" from "VGA to HDMI"."""
        if 'to' not in self.one.parts or 'to' not in self.other.parts:
            return False
        (our_start, our_end), (their_start, their_end) = (
            (set(parts[: parts.index('to')]), set(parts[parts.index('to') :]))
            for parts in (self.one.parts, self.other.parts)
        )
        moved_back = (our_start - their_start) & their_end
        moved_forward = (their_start - our_start) & our_end
        return bool(moved_back and moved_forward)

    def codes_differ(self) -> bool:
        """Each has a model code that the other lacks, and they look like two of one range."""
        if not (self.one.numbers and self.other.numbers):
            return False
        own = [code for code in _codes_of(self.one.text) if code not in self.other.unspaced]
        others = [code for code in _codes_of(self.other.text) if code not in self.one.unspaced] if own else []
        return any(2 * OSA.distance(this, that) <= max(len(this), len(that)) for this in own for that in others)

    def options_differ(self, kind: Mapping[str, str]) -> bool:
        if kind.keys().isdisjoint(self.only_ours):
            return False
        ours, theirs = ({kind[part] for part in text.parts if part in kind} for text in (self.one, self.other))
        return bool(ours - theirs and theirs - ours)

    def is_another_edition(self) -> bool:
        """All that one adds to the other is a word such as "Pro", a second colour, or a sequel's or pack's number."""
        if not (self.only_ours or self.only_theirs):
            return self._one_repeats_a_digit()
        added = [part for part in (*self.only_ours, *self.only_theirs) if part not in BESIDE_A_COUNT]
        return bool(added) and all(map(self._makes_an_edition, added))

    def own_words(self, fillers: Collection[str] = ()) -> tuple[list[str], list[str]]:
        """Gives the words of each text that the other has in no spelling. Numbers are left to the other tests."""
        ours, theirs = ([word for word in words if word not in fillers] for words in (self.only_ours, self.only_theirs))
        if len(ours) == len(theirs) == 1 and ours[0].isdigit() != theirs[0].isdigit():  # "Model 3" and "Model Y"
            return (ours, theirs) if len(ours[0]) == len(theirs[0]) else ([], [])
        return (
            [word for word in ours if not self._is_spelt_in(word, self.only_theirs)],
            [word for word in theirs if not self._is_spelt_in(word, self.only_ours)],
        )

    def differ_in_more_than_slips(self) -> bool:
        """Tim and Tom may be two people. Two swapped letters, or one wrong in a long word, are a slip."""
        ours, theirs = (
            [word for word in words if not word[0].isdigit()] for words in (self.only_ours, self.only_theirs)
        )
        if not (self.only_ours or self.only_theirs):  # one may still repeat a word
            return len({sum(part not in FILLERS for part in text.parts) for text in (self.one, self.other)}) > 1
        if ''.join(ours) == ''.join(theirs):
            return False
        return len(ours) != len(theirs) or not all(map(_is_a_slip, ours, theirs))

    def are_two_known_words(self) -> bool:
        """Two short names differ in one word, and that is no mere typo, as with Tim and Tom or Mario and Maria."""
        if not len(self.only_ours) == len(self.only_theirs) == 1 or len(self.one.parts) > _SHORT_NAME_WORDS_MAX:
            return False
        short, long = sorted([*self.only_ours, *self.only_theirs], key=len)
        if len(short) == 1 or not long.isalpha() or OSA.distance(short, long) > 2 or _is_a_slip(short, long):
            return False
        has_another_ending = short[-1] != long[-1] and 'a' in (short[-1], long[-1]) and len(self.one.parts) <= 2
        return has_another_ending or not (self._is_rare(short, long) or self._is_rare(long, short))

    def one_has_more_numbers(self) -> bool:
        """A year in brackets is said of a name, and does not count."""
        added = self.one.numbers ^ self.other.numbers
        return self.each_has_its_own_number or not all(map(self._is_its_year, added))

    def words_replaced(self) -> int:
        """Counts the words that remain once the shared start and the shared end are taken off."""
        ours, theirs = ([part for part in text.parts if part not in FILLERS] for text in (self.one, self.other))
        for end in (0, -1):
            while ours and theirs and ours[end] == theirs[end]:
                del ours[end], theirs[end]
        return max(len(ours), len(theirs))

    def _one_repeats_a_digit(self) -> bool:
        """Finds the whole number in "1 1/2" beside "1/2", which adds no new word."""
        short, long = sorted((self.one.parts, self.other.parts), key=len)
        return len(long) == len(short) + 1 and any(
            len(word) == 1 and word.isdigit() and long[:at] + long[at + 1 :] == short for at, word in enumerate(long)
        )

    def _is_its_year(self, number: str) -> bool:
        return len(number) == _YEAR_DIGITS and f'of {number}' in f'{self.one.text} {self.other.text}'

    def _makes_an_edition(self, word: str) -> bool:
        if word.isdigit():
            return len(word) < _PART_NUMBER_DIGITS_MIN and not self._is_its_year(word)
        if word in COLOURS:
            ours, theirs = (
                {COLOURS[part] for part in text.parts if part in COLOURS} for text in (self.one, self.other)
            )
            return bool(ours and theirs) and ours != theirs
        return word in EDITIONS

    def _is_spelt_in(self, word: str, other_words: list[str]) -> bool:
        return (
            word[0].isdigit()
            or any(self._are_one_word(word, each) for each in other_words)
            or (len(word) > 1 and word in ''.join(other_words))
        )

    def _are_one_word(self, one: str, other: str) -> bool:
        """Allows for typing errors and abbreviations. "Lemon" and "Melon" are two words unless one is rare."""
        short, long = (one, other) if len(one) <= len(other) else (other, one)
        typos = OSA.distance(short, long)
        if (typos == 1 and len(short) >= _ONE_TYPO_FROM_LETTERS) or (
            typos == 2 and len(long) >= _TWO_TYPOS_FROM_LETTERS
        ):
            return True
        if typos <= 2 and 2 * typos <= len(long) > 2 and (self._is_rare(one, other) or self._is_rare(other, one)):
            return True
        return _abbreviates(short, long)


def _is_a_slip(one: str, other: str) -> bool:
    is_telling = min(len(one), len(other)) >= _SLIP_FROM_LETTERS or sorted(one) == sorted(other)
    return is_telling and one[0] == other[0] and one[-1] == other[-1] and OSA.distance(one, other) == 1


def _are_two_codes(one: str, other: str) -> bool:
    if len(one) == len(other) == 1:
        return True
    ours = _parts_of(one)
    theirs = _parts_of(other)
    if one.isalpha() or other.isalpha() or not any(word[0].isdigit() for word in ours):
        return False
    ours, theirs = (
        [UNITS.get(part, part) for part in parts if part not in _ORDINAL_ENDINGS] for parts in (ours, theirs)
    )
    return ours != theirs and not (UNITS.keys() & {*ours} ^ UNITS.keys() & {*theirs})


def _are_of_a_kind(one: _NumberContext, other: _NumberContext) -> bool:
    """A part number does not contradict a version or a size."""
    return abs(one.digits - other.digits) <= 1 or (one.digits < _PART_NUMBER_DIGITS_MIN) == (
        other.digits < _PART_NUMBER_DIGITS_MIN
    )


def _abbreviates(short: str, long: str) -> bool:
    """ "Ave", "Blvd" and "Dept" are abbreviations, but "Red" is none of "Rosewood"."""
    letters = iter(long)
    is_apt = long.startswith(short[:3]) or (short[0] == long[0] and _VOWELS.isdisjoint(short[1:]))
    return is_apt and all(letter in letters for letter in short)


def _in_its_usual_spelling(before: str, word: str, after: str) -> str:
    if not word[0].isdigit():
        return _USUAL_SPELLINGS.get(word, word)
    return word if before != _START and _is_a_version(before, word, after) else _as_number(word)


def _is_a_version(before: str, number: str, after: str) -> bool:
    """Zeros count in a version: 1.50 l is 1.5 l, but Python 3.10 is not Python 3.1. "In" need not mean inches."""
    if before in BEFORE_A_VERSION:
        return bool(number.partition(POINT)[2].strip('0'))
    return number.endswith(f'{POINT}10') and not number.startswith('0') and (after == 'in' or after not in UNITS)


def _as_number(digits: str) -> str:
    bare = (digits.rstrip('0').rstrip(POINT) if POINT in digits else digits).lstrip('0')
    return bare if bare[:1].isdigit() else f'0{bare}'
