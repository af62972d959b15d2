"""The one rule for each kind of comparison, which `where`, `filter` and the checks share.

A verdict is True, False, UNLIKE where the kinds cannot be compared, or None where a blank meets something filled.
"""

import operator
from collections.abc import Callable, Sequence
from contextlib import suppress
from datetime import datetime
from itertools import repeat
from typing import Any, Final

from dataset_merge.expressions.results import as_json
from dataset_merge.rows.dates import time_span
from dataset_merge.rows.meanings import (
    BOOLEANS,
    Sought,
    currency_of,
    likely_meaning_of,
    sure_meaning_of,
    truth_of,
)
from dataset_merge.rows.notations import ColumnReader, two_currencies
from dataset_merge.rows.ordering import COMPARISONS, UNLIKE, compare, identity_of
from dataset_merge.rows.paths import MISSING
from dataset_merge.rows.spelling import plain_number, spell, spell_sorted
from dataset_merge.rows.values import NUMBERS, is_blank, is_placeholder, with_blanks_as

ReaderFor = Callable[[Sought], ColumnReader]
"""Gives the reader of one side of a comparison."""

BOTH_BLANK: Final = object()
"""The verdict on two blanks. They are equal, but show nothing about what their columns can be compared with."""

_COMPARED_BY_MEANING = {*NUMBERS, datetime}

SEARCHES: dict[str, Callable[[str, str], bool]] = {
    'contains': operator.contains,
    'starts_with': str.startswith,
    'ends_with': str.endswith,
}


class Among:
    """Says whether values are among some constants. Text goes by its spelling, and all else by what it means."""

    def __init__(self, constants: Sequence[Any], reader_for: ReaderFor, *, text_may_be_a_number: bool = False) -> None:
        self._reader_for = reader_for
        self._has_a_blank = any(map(is_blank, constants))
        self._texts: set[str] = set()
        self._truths: set[bool] = set()
        self._seeks_a_truth = False
        """Whether true or false was given as such, so that "yes" counts as true."""
        self._numbers_as_text: set[Any] = set()
        """What the texts spell, for the values that are numbers and so have no spelling of their own."""
        self._meanings: set[Any] = set()
        self._currencies: set[str] = set()
        self._containers: set[str] = set()
        self._sought = Sought(0)
        for constant in constants:
            if not is_blank(constant):
                self._add(constant, text_may_be_a_number)
        self._verdict_by_text = self._verdicts_by_text()

    def verdicts(self, values: list[Any]) -> list[Any]:
        if not self._sought and not self._seeks_a_truth and set(map(type, values)) == {str}:
            blank = BOTH_BLANK if self._has_a_blank else None
            known = self._verdict_by_text.get
            return [known(text, False) if text.strip() else blank for text in values]
        meanings = self._reader_for(self._sought).read(values) if self._sought else repeat(None)
        if set(map(type, values)) <= {str, int, type(None)}:  # no two of these kinds are equal, so each is judged once
            pairs = dict(zip(values, meanings, strict=False)).items()
            return list(map({value: self._verdict(value, meaning) for value, meaning in pairs}.__getitem__, values))
        return list(map(self._verdict, values, meanings))

    def _add(self, constant: Any, text_may_be_a_number: bool) -> None:
        if type(constant) is bool:
            self._truths.add(constant)
            self._seeks_a_truth = True
        elif type(constant) in (list, dict):
            self._containers.add(spell_sorted(constant))
        elif type(constant) is not str:
            self._meanings.add(constant)
            self._sought |= Sought.DATES if type(constant) is datetime else Sought.NUMBERS
        else:
            self._add_text(constant, text_may_be_a_number)

    def _add_text(self, text: str, may_be_a_number: bool) -> None:
        self._texts.add(text)
        likely = likely_meaning_of(text)
        if type(likely) is bool:
            self._truths.add(likely)
        elif type(likely) in NUMBERS and not may_be_a_number:
            self._numbers_as_text.add(plain_number(text))
        elif type(likely) in NUMBERS:
            self._sought |= Sought.NUMBERS
            self._meanings.add(self._reader_for(self._sought).read_constant(text))
            self._currencies.add(currency_of(text))
        elif type(likely) is datetime:
            meaning = sure_meaning_of(text, self._reader_for(Sought.DATES).stated)
            if type(meaning) is datetime:
                self._sought |= Sought.DATES
                self._meanings.add(meaning)

    def _verdicts_by_text(self) -> dict[str, Any]:
        return {text: self._of_a_truth(truth) for text, truth in BOOLEANS.items()} | dict.fromkeys(self._texts, True)

    def _verdict(self, value: Any, meaning: Any) -> Any:
        kind = type(value)
        if is_blank(value):
            return BOTH_BLANK if self._has_a_blank else None
        if kind is list or kind is dict:
            return spell_sorted(value) in self._containers if self._containers else UNLIKE
        if kind is bool:
            return self._of_a_truth(value)
        if kind is str and value in self._verdict_by_text:
            return self._verdict_by_text[value]
        if kind in NUMBERS and value in self._numbers_as_text:
            return True
        if type(meaning) in _COMPARED_BY_MEANING and meaning in self._meanings:
            return not self._currencies or len({*self._currencies, currency_of(value)} - {''}) <= 1
        if not self._seeks_a_truth:
            return False
        if (truth := truth_of(value)) is not None:
            return truth in self._truths
        if is_placeholder(value):
            return None
        return False if self._texts or self._meanings else UNLIKE

    def _of_a_truth(self, truth: bool) -> Any:
        return truth in self._truths if self._truths else UNLIKE


def any_is_more_than_text(constants: Sequence[Any]) -> bool:
    return any(type(likely_meaning_of(constant)) in (*NUMBERS, datetime) for constant in constants)


def are_equal(left: list[Any], right: list[Any], left_reader: ColumnReader, right_reader: ColumnReader) -> list[Any]:
    """Compares two columns. Only the pairs that are spelt differently have to be read."""
    verdicts: list[Any] = list(map(_by_spelling, left, right))
    differing = [at for at, verdict in enumerate(verdicts) if verdict is False]
    ours = left_reader.read([left[at] for at in differing])
    theirs = right_reader.read([right[at] for at in differing])
    for at, one, other in zip(differing, ours, theirs, strict=True):
        if type(one) in NUMBERS and type(other) in NUMBERS and one != other:
            continue
        if isinstance(one, list | dict) != isinstance(other, list | dict):
            verdicts[at] = UNLIKE
        elif identity_of(one) == identity_of(other):
            verdicts[at] = len({currency_of(left[at]), currency_of(right[at])} - {''}) <= 1
    return verdicts


def _by_spelling(one: Any, other: Any) -> Any:
    if is_blank(one) or is_blank(other):
        return BOTH_BLANK if is_blank(one) and is_blank(other) else None
    return type(one) is type(other) and one == other


class OrderingWithAConstant:
    def __init__(self, ordering: str, constant: Any, reader_for: ReaderFor, now: datetime) -> None:
        """Against dates, an age such as "7 days" is the moment that long ago."""
        self._ordering = ordering
        if type(constant) is str and (age := time_span(constant)) is not None:
            with suppress(OverflowError, ValueError):
                constant = now - age
        self._currency = currency_of(constant)
        self._reader = reader_for(Sought.TO_RANK)
        self._given = self._reader.read_constant(constant)
        if isinstance(self._given, str):
            self._reader = reader_for(Sought.TO_SORT)
            self._given = self._reader.read_constant(constant)

    def verdicts(self, values: list[Any]) -> list[Any]:
        meanings = self._reader.read(values)
        if self._currency and len(currencies := self._reader.currencies | {self._currency}) > 1:
            raise two_currencies(f'The comparison with "{self._reader.name}"', currencies, 'Give a plain number.')
        if type(self._given) in NUMBERS and self._reader.kinds <= NUMBERS:  # the usual case needs no look at each kind
            return list(map(COMPARISONS[self._ordering], meanings, repeat(self._given)))
        return compare(self._ordering, meanings, [self._given] * len(meanings))


def in_order(
    ordering: str, left: list[Any], right: list[Any], left_reader: ColumnReader, right_reader: ColumnReader
) -> list[Any]:
    ours = left_reader.read(left)
    theirs = right_reader.read(right)
    if len(left_reader.currencies | right_reader.currencies) > 1:
        where = f'The comparison of "{left_reader.name}" with "{right_reader.name}"'
        one_currency_each(where, [list(map(currency_of, left)), list(map(currency_of, right))])
    verdicts = compare(ordering, ours, theirs)
    if ordering in ('gte', 'lte') and None in ours:
        for at, (one, other) in enumerate(zip(ours, theirs, strict=True)):
            if one is None and other is None:
                verdicts[at] = BOTH_BLANK
    return verdicts


def one_currency_each(where: str, currencies_by_part: list[list[str]]) -> list[str]:
    """Gives each row's currency, and raises if the parts of one row have two."""
    found = []
    for currencies in zip(*currencies_by_part, strict=True):
        named = set(currencies) - {''}
        if len(named) > 1:
            raise two_currencies(
                where, named, 'Leave those rows out earlier, in a pipeline, or drop the currencies with number().'
            )
        found.append(named.pop() if named else '')
    return found


def searched_in_each(search: str, cells: list[Any], sought: list[Any]) -> list[Any]:
    if {*map(type, cells), *map(type, sought)} == {str} and with_blanks_as(None, cells) is cells:
        return list(map(SEARCHES[search], cells, sought))
    return list(map(_searched, repeat(search), cells, sought))


def _searched(search: str, cell: Any, sought: Any) -> Any:
    """On a list, "contains" looks for an element."""
    if is_blank(cell) or sought is None or sought is MISSING:
        return None
    if type(cell) is list and search == 'contains':
        return spell(sought) in map(spell, cell)
    return UNLIKE if type(cell) in (list, dict) else SEARCHES[search](spell(as_json(cell)), spell(as_json(sought)))
