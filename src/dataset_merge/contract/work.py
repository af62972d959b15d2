"""What a run lends to a step."""

from __future__ import annotations

from collections.abc import AsyncGenerator, Callable
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

from dataset_merge.contract.absences import Absences
from dataset_merge.contract.counts import Counts, Notices
from dataset_merge.contract.footprint import Wanted
from dataset_merge.contract.quarantine import Quarantine
from dataset_merge.rows.batch import Batch
from dataset_merge.rows.values import DecimalMark, Meanings
from dataset_merge.sources.reader import Reader
from dataset_merge.sources.wanted import FILTER
from dataset_merge.spill.scratch import Scratch

if TYPE_CHECKING:
    from dataset_merge.javascript.worker import Worker
    from dataset_merge.memory.remembering import Remembering

Batches = AsyncGenerator[Batch]


class Sources:
    """The run's frozen plan, and a way to read its groups of sources other than the main one."""

    def __init__(self, reader: Reader, read_lists: Callable[[Wanted], Batches] | None = None) -> None:
        """`read_lists` gives the lists of rows to leave out, if a function has made them anew."""
        self._reader = reader
        self._read_lists = read_lists
        self.plan = reader.plan
        self.extents = reader.extents

    def read(self, group: str, only: Wanted = None, start: int = 0, stop: int | None = None) -> Batches:
        if self._read_lists and group == FILTER and stop is None:
            return self._read_lists(only)
        return self._reader.batches(group, start=start, stop=stop, only=only or (), purpose='Reading the other sources')


@dataclass(frozen=True)
class Work:
    sources: Sources
    scratch: Scratch
    counts: Counts
    notices: Notices
    absences: Absences
    decimal_mark: DecimalMark
    memory: Remembering | None = None
    worker: Worker | None = None
    quarantine: Quarantine | None = None
    """None while rows are only being looked at, as they must not be rejected twice."""
    is_outline: bool = False

    def for_an_outline(self) -> Work:
        """A copy under which a step raises no error for a value, and whose counts are thrown away."""
        return replace(self, is_outline=True, counts=Counts(), quarantine=None)

    def meanings(self, name: str, *, is_strict: bool = True) -> Meanings:
        """Gives a reader of what the column's values mean as numbers and dates."""
        return Meanings(name, self.decimal_mark, self.notices.warn, is_strict=is_strict and not self.is_outline)
