"""Where each repeated value occurs, and the order in which those rows are written."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from dataset_merge.matching.links import Groups
from dataset_merge.spill.index import Numbers


@dataclass
class Repeats:
    """One field's reported groups, in order of first occurrence. Rows are numbered as they were checked."""

    members: Numbers
    """The rows of each group in turn."""
    starts: Numbers
    """Where each group begins in `members`, and where the last ends."""
    firsts: Numbers
    output_indexes: Numbers
    """For each member, its place in the output."""

    @classmethod
    def of(cls, groups: Groups, usable: NDArray[np.bool_], at_least: int) -> 'Repeats':
        members = np.flatnonzero(usable & (np.bincount(groups)[groups] >= at_least))
        members = members[np.argsort(groups[members], kind='stable')]
        starts = np.flatnonzero(groups[members] == members)
        return cls(members, np.append(starts, len(members)), members[starts], np.zeros_like(members))

    def due_at(self, at_least: int) -> Numbers:
        """Gives the row at which each member is written. A group's first members wait until there are `at_least`."""
        enough = self.members[self.starts[:-1] + at_least - 1] if len(self.members) else self.members
        return np.maximum(self.members, np.repeat(enough, np.diff(self.starts)))

    def beginning_within(self, start: int, stop: int) -> Iterator[tuple[int, slice]]:
        """Gives the first row and the slice of `members` for each group that begins between `start` and `stop`."""
        low, high = self.firsts.searchsorted([start, stop])
        bounds = self.starts[low : high + 1].tolist()
        return zip(self.firsts[low:high].tolist(), map(slice, bounds, bounds[1:]), strict=True)


class Schedule:
    """Says when each row is written. Only rows in some group are kept, and `due_within` numbers only those."""

    def __init__(self, fields: Sequence[Repeats], at_least: int, row_count: int) -> None:
        due = np.concatenate([repeats.due_at(at_least) for repeats in fields])
        order = np.argsort(due, kind='stable')  # ties stay by field, and then by row
        self._due = due[order]
        rows = np.concatenate([repeats.members for repeats in fields])[order]
        del due
        self._is_a_member = np.zeros(row_count, bool)
        self._is_a_member[rows] = True
        self._numbers = np.flatnonzero(self._is_a_member).searchsorted(rows)
        places = np.argsort(order)
        start = 0
        for repeats in fields:
            repeats.output_indexes = places[start : start + len(repeats.members)]
            start += len(repeats.members)

    def members_within(self, start: int, stop: int) -> Numbers:
        return start + np.flatnonzero(self._is_a_member[start:stop])

    def due_within(self, start: int, stop: int) -> Numbers:
        """Gives the rows to write, in order, while the rows from `start` to `stop` are being read."""
        low, high = self._due.searchsorted([start, stop])
        return self._numbers[low:high]
