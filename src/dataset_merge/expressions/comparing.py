"""One comparison, as `filter` and `where` both make it."""

import operator
from collections.abc import Callable
from contextlib import suppress
from datetime import datetime
from itertools import repeat
from typing import Any

from dataset_merge.contract.work import Work
from dataset_merge.rows.dates import time_span
from dataset_merge.rows.ordering import COMPARISONS, ORDERINGS, UNLIKE, compare, kind_of
from dataset_merge.rows.spelling import spell
from dataset_merge.rows.values import NUMBERS, Meaning, is_blank

SEARCHES: dict[str, Callable[[str, str], bool]] = {
    'contains': operator.contains,
    'starts_with': str.startswith,
    'ends_with': str.endswith,
}
_UNLIKE_VALUES = 'unlike'


class Comparer:
    def __init__(self, comparison: str, name: str, other_name: str, work: Work) -> None:
        self._comparison = comparison
        self._work = work
        self.name = name
        is_ordering = comparison in ORDERINGS
        self._left, self._right = (work.meanings(each, is_strict=is_ordering) for each in (name, other_name))
        self.has_compared = False
        self.unlike_kind: str | None = None

    def with_column(self, values: list[Any], others: list[Any]) -> list[bool | None]:
        return self.of_meanings(self._left.read(values), self._right.read(others))

    def with_value(self, values: list[Any], value: Any) -> list[bool | None]:
        """Compares each value with a given one. Against a date, an age such as "7 days" is the moment that long ago."""
        if self._comparison in SEARCHES:
            return [self._search(cell, spell(value)) for cell in values]
        given = self._left.read_given(value)
        left = self._left.read(values)
        if type(given) in NUMBERS and self._left.kinds <= NUMBERS:  # the usual case needs no look at each value's kind
            self.has_compared |= bool(left)
            return list(map(COMPARISONS[self._comparison], left, repeat(given)))
        if type(value) is str and (age := time_span(value)) is not None:
            with suppress(OverflowError, ValueError):
                moment = self._work.sources.plan.made_at - age
                is_ordering = self._comparison in ORDERINGS
                return self.of_meanings(
                    left, [moment if is_ordering or type(value) is datetime else given for value in left]
                )
        return self.of_meanings(left, [given] * len(left))

    def of_meanings(self, left: list[Meaning], right: list[Meaning]) -> list[bool | None]:
        """Gives a verdict for each pair, which is None if either is blank or their kinds cannot be put in order."""
        verdicts = compare(self._comparison, left, right)
        self.has_compared = self.has_compared or True in verdicts or False in verdicts
        if UNLIKE not in verdicts:
            return verdicts
        self.unlike_kind = kind_of(left[verdicts.index(UNLIKE)])
        if self._comparison in ORDERINGS:
            note_unlike(self._work, verdicts.count(UNLIKE))
        instead = {'eq': False, 'ne': True}.get(self._comparison)
        return [instead if verdict is UNLIKE else verdict for verdict in verdicts]

    def _search(self, cell: Any, sought: str) -> bool | None:
        """On a list, "contains" looks for an element."""
        if is_blank(cell):
            return None
        if type(cell) is dict or (type(cell) is list and self._comparison != 'contains'):
            self.unlike_kind = kind_of(cell)
            return None
        self.has_compared = True
        return sought in map(spell, cell) if type(cell) is list else SEARCHES[self._comparison](spell(cell), sought)


def note_unlike(work: Work, count: int) -> None:
    work.counts.add_to(_UNLIKE_VALUES, count)


def warn_of_unlike(work: Work, setting: str) -> None:
    if count := work.counts.details.get(_UNLIKE_VALUES):
        work.notices.warn(
            f'In {setting}, {count:,} of the values could not be compared or calculated with, such as text where a '
            'number or a date was wanted. They counted as blank.'
        )
