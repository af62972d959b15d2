"""What a run lends to a step."""

from __future__ import annotations

from collections.abc import AsyncGenerator, Callable
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

from dataset_merge.contract.absences import Absences
from dataset_merge.contract.counts import Counts, Notices
from dataset_merge.contract.footprint import Wanted
from dataset_merge.contract.quarantine import Quarantine
from dataset_merge.contract.readers import Readers
from dataset_merge.rows.batch import Batch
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
    readers: Readers
    memory: Remembering | None = None
    worker: Worker | None = None
    quarantine: Quarantine | None = None
    """None while rows are only being looked at, as they must not be rejected twice."""
    is_outline: bool = False

    def for_an_outline(self, *, may_guess: bool = True) -> Work:
        """A copy under which a step rejects no value, and whose counts are thrown away.

        An outline that only shows which columns there are may guess at a number or a date. One that makes keys may not.
        """
        readers = Readers(self.readers.stated, is_strict=not may_guess)
        return replace(self, is_outline=True, counts=Counts(), quarantine=None, readers=readers)
