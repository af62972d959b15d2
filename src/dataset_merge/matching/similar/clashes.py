"""Whether two alike rows name different things, such as two sizes of a product or two branches of a chain."""

import re
from collections import Counter
from collections.abc import Callable, Sequence
from enum import IntEnum
from functools import cached_property, lru_cache
from itertools import accumulate, takewhile

from rapidfuzz.distance import OSA

from dataset_merge.matching.similar.short_texts import Contrast, IsRare, ShortText
from dataset_merge.matching.similar.typos import (
    TYPOS_IN_A_FIELD_MAX,
    is_a_digit_dropped_or_swapped,
    without_stray_letters,
)
from dataset_merge.matching.similar.vocabulary import (
    DIRECTIONS,
    FILLERS,
    OPTIONS,
    PARTS_OF_A_HOUSE,
    STREET_KINDS,
    STREETS,
    TITLES,
    Role,
)
from dataset_merge.matching.similar.words import POINT

_SHORT_TEXTS_CACHED = 4096
_ROWS_WITH_AN_IDENTIFIER_MAX = 8
_ROWS_TO_TELL_A_RARE_WORD = 500
_ROWS_FOR_A_USE_OF_A_RARE_WORD = 2000
_ROWS_WITH_A_RARE_NAME_MAX = 4
_DETAIL_WORDS_MAX = 6
_SHORT_NAME_LETTERS_MAX = 6
_DEGREES_APART_MAX = 0.003
_DEGREES_APART_AT_ONE_HOUSE_MAX = 0.03
_SPLIT_NUMBER_DIGITS_MAX = 4
_find_split_numbers = re.compile(r'\d++(?: \d++)+').findall
_is_in_thousands = re.compile(r'\d \d{3}').fullmatch
_NOT_A_STREETS_NAME = FILLERS | STREETS | DIRECTIONS.keys()


class Clash(IntEnum):
    NONE = 0
    UNLESS_MISTYPED = 1
    """The two rows are not joined directly, but both may be mistyped copies of a third."""
    CERTAIN = 2


def _are_variants(pair: Contrast) -> bool:
    return (
        pair.measures_differ()
        or pair.codes_differ()
        or pair.currencies_differ()
        or pair.one_negates_the_other()
        or any(map(pair.options_differ, OPTIONS))
    )


def _are_editions(pair: Contrast) -> bool:
    return pair.is_another_edition() or pair.differ_only_in_codes()


def _have_nothing_in_common(pair: Contrast) -> bool:
    own, _ = pair.own_words()
    return bool(own) and len(own) == sum(
        part not in FILLERS and part not in pair.one.numbers for part in pair.one.parts
    )


def _names_differ(pair: Contrast) -> bool:
    """A word or two in place of others make another name, whatever the words are. Free rewording does not."""
    if pair.numbers_differ() or _are_editions(pair):
        return True
    own, others = pair.own_words()
    if not own:
        return False
    is_one_for_one = len(own) == len(others) == 1 and len(pair.only_ours) == len(pair.only_theirs)
    return is_one_for_one or pair.words_replaced() <= 2 or _have_nothing_in_common(pair)


def _names_sharing_a_code_differ(pair: Contrast) -> bool:
    """Names with the same rare model code must differ more clearly, as shops word one product in many ways."""
    return _are_editions(pair) or (pair.words_replaced() == 1 and bool(pair.own_words()[0]))


def _people_differ(pair: Contrast) -> bool:
    """Names that differ only in their ending, as Mario and Maria or Paul and Paula do, are two people."""
    if len(pair.only_ours) == len(pair.only_theirs) == 1:
        short, long = sorted([*pair.only_ours, *pair.only_theirs], key=len)
        if len(short) > 2 and short[: len(long) - 1] == long[:-1]:
            return True
    return _names_differ(pair) or pair.options_differ(TITLES)


def _mailboxes_differ(pair: Contrast) -> bool:
    """Two mailboxes at one company belong to two people, even if those have the same name."""
    return pair.one.parts[-2:] == pair.other.parts[-2:] and (
        pair.one.numbers != pair.other.numbers or OSA.distance(pair.one.unspaced, pair.other.unspaced) > 2
    )


def _may_be_two_people(pair: Contrast, is_rare: IsRare) -> bool:
    """Tim and Tom may be two people. Swapped letters, or a spelling that is rare among many rows, are a typo."""
    if not len(pair.only_ours) == len(pair.only_theirs) == 1:
        return False
    short, long = sorted([*pair.only_ours, *pair.only_theirs], key=len)
    if len(short) == 1 or OSA.distance(short, long) > 2 or is_rare(short) or is_rare(long):
        return False
    if short[-1] != long[-1] and {short[-1], long[-1]} & {'a', 'e'}:  # Christian and Christina
        return True
    return len(long) <= _SHORT_NAME_LETTERS_MAX and sorted(short) != sorted(long)


def _models_differ(pair: Contrast) -> bool:
    """A shop may put a prefix before a code, or another word after it. But "R50" is not "R5"."""
    short, long = sorted((pair.one, pair.other), key=lambda text: len(text.unspaced))
    return not any(start.endswith(short.unspaced) for start in accumulate(long.text.split()))


def _stock_codes_differ(pair: Contrast) -> bool:
    ours = pair.one.unspaced
    theirs = pair.other.unspaced
    return 2 * OSA.distance(ours, theirs) <= max(len(ours), len(theirs))


def _addresses_differ(pair: Contrast) -> bool:
    return (
        pair.numbers_differ()
        or pair.first_numbers_differ()
        or _houses_differ(pair)
        or pair.codes_differ()
        or pair.differ_only_in_codes()
        or _streets_differ(pair)
    )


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


def _streets_differ(pair: Contrast) -> bool:
    if pair.options_differ(DIRECTIONS):
        return True
    own, others = pair.own_words(_NOT_A_STREETS_NAME)
    return bool(own) and (len(own) == len(others) == 1 or (_street(pair.one) in own and _street(pair.other) in others))


def _street(address: ShortText) -> str | None:
    return next(
        (part for part in address.parts if part not in _NOT_A_STREETS_NAME and part not in address.numbers), None
    )


_DIFFER: dict[Role, Callable[[Contrast], bool]] = {
    Role.NAME: _names_differ,
    Role.TITLE: lambda pair: _are_variants(pair) or pair.numbers_differ() or _are_editions(pair),
    Role.PERSON: _people_differ,
    Role.MAKER: _have_nothing_in_common,
    Role.MODEL: _models_differ,
    Role.STOCK_CODE: _stock_codes_differ,
    Role.EMAIL: _mailboxes_differ,
    Role.ADDRESS: _addresses_differ,
    Role.TOWN: _have_nothing_in_common,
    Role.OPTION: lambda pair: _are_variants(pair) or _names_differ(pair) or pair.no_number_is_shared(),
    Role.NUMBER: Contrast.no_number_is_shared,
    Role.SERIAL: Contrast.no_number_is_shared,
    Role.DATE: lambda pair: pair.each_has_its_own_number,
    Role.OTHER: lambda pair: (
        max(len(pair.one.parts), len(pair.other.parts)) <= _DETAIL_WORDS_MAX and _are_variants(pair)
    ),
}
"""The test by which each kind of column tells two things apart. Other kinds never do."""


class _Column:
    def __init__(self, role: Role, texts: list[str]) -> None:
        self.role = role
        self.texts = texts

    @cached_property
    def rows_with(self) -> Counter[str]:
        return Counter(self.texts)

    @cached_property
    def _common_words(self) -> set[str]:
        uses = Counter(word for text in self.texts for word in text.split())
        return {word for word, count in uses.items() if count > 1 + len(self.texts) // _ROWS_FOR_A_USE_OF_A_RARE_WORD}

    def is_rare(self, word: str) -> bool:
        return len(self.texts) >= _ROWS_TO_TELL_A_RARE_WORD and word not in self._common_words


class Clashes:
    """Looks for clashes in the columns of one condition, which are given as plain text."""

    def __init__(self, columns: Sequence[tuple[Role, list[str]]]) -> None:
        everything = [_Column(*parts) for parts in columns]
        self._short_text = lru_cache(_SHORT_TEXTS_CACHED)(ShortText)
        self._first = everything[0]
        is_about_people = self._first.role is Role.PERSON
        self._compared = [
            column for column in everything if column.role in _DIFFER and (is_about_people or column.role != Role.EMAIL)
        ]
        self._by_role = {role: [column for column in everything if column.role is role] for role in Role}

    def between(self, one: int, other: int, *, share_a_code: bool) -> Clash:
        for column in self._by_role[Role.CATALOGUE_ID]:
            ours, theirs = (column.texts[row].replace(' ', '').lstrip('0') for row in (one, other))
            if ours and theirs and ours != theirs:
                return Clash.CERTAIN
        if self._by_role[Role.COORDINATE] and self._are_far_apart(one, other):
            return Clash.CERTAIN
        differing: list[tuple[Role, Contrast]] = []
        for column in self._compared:
            if (pair := self._contrast(column, one, other)) is None:
                continue
            is_a_name = column.role is Role.NAME
            if is_a_name and len(pair.one.parts) + len(pair.other.parts) > 2 and _are_variants(pair):
                return Clash.CERTAIN
            differ = _names_sharing_a_code_differ if is_a_name and share_a_code else _DIFFER[column.role]
            if (differ(pair) or self._is_an_unexcused_near_miss(column, pair, one, other)) and not self._is_explained(
                column, pair, one, other
            ):
                differing.append((column.role, pair))
        if not differing or self._are_typing_errors({role for role, _ in differing}, one, other):
            return Clash.NONE
        return Clash.UNLESS_MISTYPED if all(_may_be_two_mistypings(*both) for both in differing) else Clash.CERTAIN

    def names_have_other_words(self, one: int, other: int) -> bool:
        """Says whether the names differ in a word or two. It never holds for places, which addresses tell apart."""
        if self._first.role is not Role.NAME or self._by_role[Role.ADDRESS]:
            return False
        pair = self._contrast(self._first, one, other)
        return pair is not None and pair.differ_in_a_few_words()

    def _are_far_apart(self, one: int, other: int) -> bool:
        """Rows with the same house number may lie further apart, as two maps can put one address in two spots."""
        pairs = (
            (_degrees(column.texts[one]), _degrees(column.texts[other])) for column in self._by_role[Role.COORDINATE]
        )
        apart = max((abs(ours - theirs) for ours, theirs in pairs if ours and theirs), default=0)
        if _DEGREES_APART_MAX < apart <= _DEGREES_APART_AT_ONE_HOUSE_MAX:
            return not any(self._share_a_house(column, one, other) for column in self._by_role[Role.ADDRESS])
        return apart > _DEGREES_APART_MAX

    def _is_an_unexcused_near_miss(self, column: _Column, pair: Contrast, one: int, other: int) -> bool:
        """A small difference, such as Road for Avenue, counts unless another field shows it to be a mistake."""
        if column.role is Role.ADDRESS and pair.options_differ(STREET_KINDS):
            return not any(_is_shared_and_rare(column, one, other) for column in self._by_role[Role.CONTACT])
        return column.role is Role.PERSON and self._are_two_people(column, pair, one, other)

    def _are_two_people(self, names: _Column, pair: Contrast, one: int, other: int) -> bool:
        """Decides between nearly equal names. A shared email address or date of birth shows them to be one person."""
        if any(
            _is_shared_and_rare(column, one, other)
            for column in (*self._by_role[Role.DATE], *self._by_role[Role.EMAIL])
        ):
            return False
        has_own_email = any(self._contrast(column, one, other) for column in self._by_role[Role.EMAIL])
        return _may_be_two_people(pair, (lambda _: False) if has_own_email else names.is_rare)

    def _is_explained(self, column: _Column, pair: Contrast, one: int, other: int) -> bool:
        """Says whether the other columns show a difference in this one to be harmless."""
        if column.role is Role.MODEL:  # one row may give the shop's own number, and have the maker's in its name
            ours, theirs = (self._first.texts[row].replace(' ', '') for row in (one, other))
            return pair.one.unspaced in theirs or pair.other.unspaced in ours
        if column.role is Role.TOWN:  # one row may give the city, and the other its district
            return any(self._share_a_house(column, one, other) for column in self._by_role[Role.ADDRESS])
        return column.role is Role.ADDRESS and column is not self._first and self._is_a_mistyped_house(pair, one, other)

    def _contrast(self, column: _Column, one: int, other: int) -> Contrast | None:
        """Gives None if either text is blank, or if they differ only in harmless spaces and stray letters."""
        ours = column.texts[one]
        theirs = column.texts[other]
        if ours == theirs or not (ours and theirs):
            return None
        ours, theirs = without_stray_letters(ours, theirs)
        if ours.replace(' ', '') == theirs.replace(' ', '') and _short_numbers_in_parts(
            ours
        ) == _short_numbers_in_parts(theirs):
            return None
        return Contrast(self._short_text(ours), self._short_text(theirs), column.is_rare)

    def _is_a_mistyped_house(self, pair: Contrast, one: int, other: int) -> bool:
        """Among many rows, a name that hardly any other has is no chain's, and so it identifies the place."""
        names = self._first
        if len(names.texts) < _ROWS_TO_TELL_A_RARE_WORD:
            return False
        return (
            is_a_digit_dropped_or_swapped(pair.one.numbers, pair.other.numbers)
            and all(
                names.texts[row] and names.rows_with[names.texts[row]] <= _ROWS_WITH_A_RARE_NAME_MAX
                for row in (one, other)
            )
            and OSA.distance(names.texts[one], names.texts[other]) <= TYPOS_IN_A_FIELD_MAX
            and OSA.distance(pair.one.text, pair.other.text) <= TYPOS_IN_A_FIELD_MAX
            and not _streets_differ(pair)
        )

    def _share_a_house(self, addresses: _Column, one: int, other: int) -> bool:
        return not self._short_text(addresses.texts[one]).numbers.isdisjoint(
            self._short_text(addresses.texts[other]).numbers
        )

    def _are_typing_errors(self, differing: set[Role], one: int, other: int) -> bool:
        """A shared serial number excuses any difference. A shared date of birth excuses no name, as twins have one."""
        if any(_is_shared_and_rare(column, one, other) for column in self._by_role[Role.SERIAL]):
            return True
        if not any(_is_shared_and_rare(column, one, other) for column in self._by_role[Role.DATE]):
            return False
        nearly_equal = (_is_mistyped(column.texts[one], column.texts[other]) for column in self._by_role[Role.SERIAL])
        return differing.isdisjoint((Role.NAME, Role.PERSON, Role.OPTION)) or any(nearly_equal)


def _short_numbers_in_parts(text: str) -> list[str]:
    """In these a break has a meaning, as "1/2" is not "12". Long numbers, such as phones, are broken up at will."""
    short = (
        number for number in _find_split_numbers(text) if len(number) - number.count(' ') <= _SPLIT_NUMBER_DIGITS_MAX
    )
    return [word for word in short if not _is_in_thousands(word)]


def _degrees(text: str) -> float:
    """Reads a coordinate from plain text, which has lost its sign. It gives 0 for anything else."""
    whole, _, fraction = text.replace(POINT, ' ').removeprefix('+').partition(' ')
    return float(f'{whole}.{fraction}') if f'{whole}{fraction}'.isdecimal() else 0


def _may_be_two_mistypings(role: Role, pair: Contrast) -> bool:
    is_close = OSA.distance(pair.one.text, pair.other.text) <= 2 * TYPOS_IN_A_FIELD_MAX
    return is_close and role is not Role.PERSON and not pair.each_has_its_own_number and not _are_editions(pair)


def _is_shared_and_rare(column: _Column, one: int, other: int) -> bool:
    text = column.texts[one]
    return bool(text) and text == column.texts[other] and column.rows_with[text] <= _ROWS_WITH_AN_IDENTIFIER_MAX


def _is_mistyped(one: str, other: str) -> bool:
    """One edit is a typing error, except in the last digit, which is where consecutive numbers differ."""
    return OSA.distance(one, other) == 1 and one[-1:] == other[-1:]
