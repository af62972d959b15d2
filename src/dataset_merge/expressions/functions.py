"""The one table of functions, which expressions and operations share. None is SQL's NULL.

A function gives UNLIKE for values of a kind that it cannot work on, so that the run can count them.
"""

import math
import operator
from collections.abc import Callable
from functools import partial
from itertools import repeat
from typing import Any, NamedTuple

from dataset_merge.expressions import arithmetic, calendar, texts
from dataset_merge.expressions.results import as_json
from dataset_merge.rows import paths
from dataset_merge.rows.meanings import Placeholder, Sought, likely_meaning_of, truth_of
from dataset_merge.rows.ordering import UNLIKE
from dataset_merge.rows.paths import MISSING
from dataset_merge.rows.patterns import compiled
from dataset_merge.rows.values import NUMBERS, is_blank, is_placeholder


class Function(NamedTuple):
    call: Callable[..., list[Any]]
    """Takes its setting if it has one, and a column for each argument. Gives a column."""
    seeks: Sought | None = None
    """If given, it gets what the values mean as numbers or dates, and not the values as they are."""
    gets_values_too: bool = False
    """Whether each meaning comes in a pair with its value."""
    is_a_test: bool = False
    may_meet_unlike_values: bool = False


def truth(value: Any) -> Any:
    """What a value says as a condition. Any number but 0 is true, as in SQL."""
    if (known := truth_of(value)) is not None:
        return known
    meaning = likely_meaning_of(value)
    if meaning is None or type(meaning) is Placeholder:
        return None
    return meaning != 0 if type(meaning) in NUMBERS else UNLIKE


def chosen(*parts: Any) -> Any:
    """Evaluates CASE or IF. `parts` are tests and their results in turn, and then the default."""
    for at in range(0, len(parts) - 1, 2):
        if parts[at]:
            return parts[at + 1]
    return parts[-1]


def first_filled(*values: Any) -> Any:
    """Gives the first value that is not blank, or else the last one, as in coalesce(name, '')."""
    for value in values:
        if not is_blank(value):
            return value
    return values[-1]


def on_text(function: Callable[..., Any]) -> Function:
    """Makes a function that spells other values first, and gives null if any argument is null."""

    def of_columns(*columns: list[Any]) -> list[Any]:
        if all(set(map(type, values)) <= {str} for values in columns):
            return list(map(function, *columns))
        rows = zip(*map(texts.as_texts, columns), strict=True)
        return [None if None in spelt else function(*spelt) for spelt in rows]

    return Function(of_columns)


def _all_hold(*verdicts: list[bool]) -> list[bool]:
    return verdicts[0] if len(verdicts) == 1 else list(map(all, zip(*verdicts, strict=True)))


def _of_each_row(function: Callable[..., Any]) -> Function:
    return Function(lambda *columns: list(map(function, *columns)))


def _test(function: Callable[..., Any]) -> Function:
    return _of_each_row(function)._replace(is_a_test=True)


def _calculation(function: Callable[..., Any], seeks: Sought = Sought.TO_CALCULATE) -> Function:
    return _of_each_row(function)._replace(seeks=seeks, may_meet_unlike_values=True)


def _extreme(choose: Callable[..., Any]) -> Function:
    return _of_each_row(partial(arithmetic.extreme, choose))._replace(seeks=Sought.TO_SORT, gets_values_too=True)


def _on_dates(function_for: Callable[[Any], Callable[..., Any]]) -> Function:
    """`function_for` takes the setting, and gives the function of one date."""

    def of_a_column(setting: Any, meanings: list[Any]) -> list[Any]:
        return list(map(calendar.on_a_date, repeat(function_for(setting)), meanings))

    return Function(of_a_column, Sought.DATES, may_meet_unlike_values=True)


def _truth_or_nothing(value: Any) -> Any:
    if (known := truth_of(value)) is not None:
        return known
    return None if is_placeholder(value) else UNLIKE


def _part_of_a_change(setting: tuple[str, str], changes: list[Any], _: list[Any]) -> list[Any]:
    """A change is listed under the field that is watched, which may be the one asked for or may hold it."""
    name, side = setting
    splits = [(name, '')] + [(name[:at], name[at:]) for at, character in enumerate(name) if character == '.']

    def part_of(fields: Any) -> Any:
        for watched, rest in splits if type(fields) is dict else ():
            if type(change := fields.get(watched)) is dict:
                sides = {each: as_json(paths.get(change, each + rest)) for each in ('old', 'new')}
                return sides[side] if side else sides if sides['old'] != sides['new'] else None
        return None

    return list(map(part_of, changes))


def _matches(pattern: str, values: list[Any]) -> list[Any]:
    return texts.hold_for(compiled(pattern).is_in_each, values)


def _extracted(setting: tuple[str, int], values: list[Any]) -> list[Any]:
    pattern, group = setting
    return _for_texts(lambda spelt: [found or '' for found in compiled(pattern).group_of_each(group, spelt)], values)


def _replaced_by_pattern(setting: tuple[str, str, bool], values: list[Any]) -> list[Any]:
    pattern, replacement, is_for_all = setting
    return _for_texts(compiled(pattern).replacer(replacement, is_for_all=is_for_all), values)


def _for_texts(function: Callable[[list[str]], list[str]], values: list[Any]) -> list[Any]:
    spelt = texts.as_texts(values)
    results = iter(function([text for text in spelt if text is not None]))
    return [None if text is None else next(results) for text in spelt]


def _like(*, ignoring_case: bool) -> Function:
    return Function(partial(texts.are_like, ignoring_case=ignoring_case), is_a_test=True, may_meet_unlike_values=True)


FUNCTIONS: dict[str, Function] = {
    'and': _test(operator.and_),
    'or': _test(lambda *verdicts: any(verdicts)),
    'all': Function(_all_hold, is_a_test=True),
    'not': _test(operator.not_),
    'truth': _test(truth)._replace(may_meet_unlike_values=True),
    'is_blank': _test(is_blank),
    'is_null': _test(lambda value: value is None or value is MISSING),
    'is_true': _test(lambda value: truth(value) is True),
    'is_false': _test(lambda value: truth(value) is False),
    'like': _like(ignoring_case=False),
    'ilike': _like(ignoring_case=True),
    'regexp_matches': Function(_matches, is_a_test=True, may_meet_unlike_values=True),
    'case': _of_each_row(chosen),
    'coalesce': _of_each_row(first_filled),
    'as_truth': _of_each_row(_truth_or_nothing)._replace(may_meet_unlike_values=True),
    'change': Function(_part_of_a_change),
    'side_by_side': Function(lambda *columns: list(columns)),
    # Numbers
    'add': _calculation(partial(arithmetic.calculate, operator.add)),
    'subtract': _calculation(partial(arithmetic.calculate, operator.sub)),
    'multiply': _calculation(partial(arithmetic.calculate, operator.mul)),
    'divide': _calculation(partial(arithmetic.calculate, operator.truediv)),
    'remainder': _calculation(arithmetic.remainder),
    'negate': _calculation(arithmetic.on_a_number(operator.neg)),
    'abs': _calculation(arithmetic.on_a_number(abs)),
    'floor': _calculation(arithmetic.on_a_number(math.floor)),
    'ceil': _calculation(arithmetic.on_a_number(math.ceil)),
    'round': _calculation(arithmetic.rounded),
    'greatest': _extreme(max),
    'least': _extreme(min),
    'as_number': _calculation(arithmetic.as_a_number, Sought.NUMBERS | Sought.CODES),
    'first_amount': _of_each_row(arithmetic.first_amount),
    # Dates
    'date': _calculation(partial(calendar.on_a_date, calendar.day_of), Sought.DATES),
    'as_moment': _calculation(partial(calendar.on_a_date, lambda moment: moment), Sought.DATES),
    'date_trunc': _on_dates(calendar.BEGINNINGS.__getitem__),
    'date_part': _on_dates(calendar.PARTS.__getitem__),
    'strftime': _on_dates(partial(operator.methodcaller, 'strftime')),
    'to_timestamp': _calculation(calendar.from_seconds, Sought.NUMBERS),
    'as_precise_as': _of_each_row(calendar.as_precise_as),
    'date_in_format': _of_each_row(calendar.date_in_format)._replace(may_meet_unlike_values=True),
    # Texts and lists
    'length': _of_each_row(texts.length),
    'substr': _of_each_row(texts.substring),
    'text_to_join': _of_each_row(texts.text_to_join),
    'concat': _of_each_row(texts.joined),
    'as_text': on_text(str),
    'lower': on_text(str.lower),
    'upper': on_text(str.upper),
    'trim': on_text(str.strip),
    'replace': on_text(texts.replaced),
    'left': on_text(texts.left),
    'right': on_text(texts.right),
    'split_part': on_text(texts.split_part),
    'md5': on_text(texts.md5),
    'regexp_extract': Function(_extracted),
    'regexp_replace': Function(_replaced_by_pattern),
    'as_list': _of_each_row(texts.elements_of),
    'array_to_string': _of_each_row(texts.list_as_text),
}
