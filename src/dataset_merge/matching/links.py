"""Links between rows, and the groups that they make. A group is known by the number of its first row."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

Groups = NDArray[np.intp]
"""Holds a number for each row, which is usually that of its group."""

NO_SOURCE = -1
"""Stands for the source of a filter row, or of one that a step made anew. It may share a group with any other."""


class RowFacts(NamedTuple):
    """What is known of each row before a rule compares them."""

    blocks: Groups
    """Rows in one block meet the rule's exact conditions."""
    usable: NDArray[np.bool_]
    """Marks the rows that have the values which the rule needs."""
    sources: Groups
    are_sources_unique: bool
    first_main: int
    """The rows before this one are filter rows."""


class Links(NamedTuple):
    """Pairs of rows that match, each with a certainty from 0 to 1."""

    one: Groups
    other: Groups
    certainty: NDArray[np.float64]

    @classmethod
    def none(cls) -> Self:
        return cls.within(np.arange(0))

    @classmethod
    def within(cls, groups: Groups) -> Self:
        """Links each copy to the first row of its group."""
        copies = np.flatnonzero(groups != np.arange(len(groups)))
        return cls(copies, groups[copies], np.ones(len(copies)))

    @classmethod
    def joined(cls, parts: Sequence['Links']) -> Self:
        return cls(*map(np.concatenate, zip(*parts, strict=True)))

    def each(self) -> Iterator[tuple[int, int, float]]:
        return zip(self.one.tolist(), self.other.tolist(), self.certainty.tolist(), strict=True)

    def where(self, chosen: NDArray[np.bool_] | Groups) -> 'Links':
        return Links(self.one[chosen], self.other[chosen], self.certainty[chosen])


Answered = Links
"""Pairs that a person has judged. The certainty is 1 for yes and 0 for no."""


class Found(NamedTuple):
    """What one rule makes of the rows."""

    sure: Links
    unsure: Links
    """The further links of the level `likely`."""
    excluded: NDArray[np.bool_]
    """Marks the rows that match a filter row directly, whichever group they end up in."""
    questions: Links
    equals: Groups
    """Groups the rows that the rule cannot tell apart."""


def chained(count: int, links: Iterable[Links]) -> Groups:
    """Gives the groups that the links make among `count` rows."""
    groups = np.arange(count)
    for each in links:
        groups = _with_links(groups, groups[each.one], groups[each.other])
    return groups


def _with_links(groups: Groups, one: Groups, other: Groups) -> Groups:
    while len(one):
        np.minimum.at(groups, np.maximum(one, other), np.minimum(one, other))
        while not np.array_equal(groups, shortened := groups[groups]):
            groups = shortened
        one = groups[one]
        other = groups[other]
        are_apart = one != other
        one = one[are_apart]
        other = other[are_apart]
    return groups


def touching(groups: Groups, rows: NDArray[np.bool_]) -> NDArray[np.bool_]:
    """Marks every row whose group has one of the marked rows."""
    has_one = np.zeros(len(groups), bool)
    has_one[groups[rows]] = True
    return has_one[groups]


def split_by_source(groups: Groups, sources: Groups) -> Groups:
    """Splits groups that hold several rows of one source.

    The first row of each source stays, the second rows form a new group, and so on.
    """
    if (sources == NO_SOURCE).all():
        return groups
    order = np.lexsort((sources, groups))
    is_first = np.ones(len(order), bool)
    is_first[1:] = (np.diff(groups[order]) != 0) | (np.diff(sources[order]) != 0) | (sources[order][1:] == NO_SOURCE)
    places = np.arange(len(order))
    turns = np.empty_like(order)
    turns[order] = places - np.maximum.accumulate(places * is_first)
    _, firsts, numbers = np.unique(turns * len(groups) + groups, return_index=True, return_inverse=True)
    return firsts[numbers]


def links_without_conflict(
    links: Links, marks: Groups, conflict: Callable[[frozenset[int], frozenset[int]], bool]
) -> NDArray[np.bool_]:
    """Takes the links in order, and says which of them join no two groups whose marks conflict. No mark is -1."""
    marks_of_groups = dict[int, frozenset[int]]()
    is_taken = np.zeros(len(links.one), bool)
    joined = _GrowingGroups()
    for index, (one, other, _) in enumerate(links.each()):
        first, last = joined.groups_of(one, other)
        ours, theirs = (marks_of_groups.get(group) or frozenset({int(marks[group])} - {-1}) for group in (first, last))
        is_taken[index] = first == last or not (ours and theirs and conflict(ours, theirs))
        if first != last and is_taken[index]:
            joined.leaders[last] = first
            marks_of_groups[first] = ours | theirs
    return is_taken


class _GrowingGroups:
    """A union-find structure, for links that are taken one at a time."""

    def __init__(self) -> None:
        self.leaders: dict[int, int] = {}

    def groups_of(self, *rows: int) -> list[int]:
        return sorted(map(self._group_of, rows))

    def _group_of(self, row: int) -> int:
        while row in self.leaders:
            leader = self.leaders[row]
            self.leaders[row] = self.leaders.get(leader, leader)  # this halves the way for later look-ups
            row = self.leaders[row]
        return row
