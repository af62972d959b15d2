"""What a run lends to a step."""

from __future__ import annotations

from collections.abc import AsyncGenerator, Callable, Mapping
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

from dataset_merge.contract.absences import Absences
from dataset_merge.contract.counts import Counts, Notices
from dataset_merge.contract.footprint import Wanted
from dataset_merge.contract.quarantine import Quarantine
from dataset_merge.contract.readers import Readers
from dataset_merge.rows.batch import Batch
from dataset_merge.sources.reader import Reader
from dataset_merge.spill.scratch import Scratch

if TYPE_CHECKING:
    from dataset_merge.javascript.worker import Worker
    from dataset_merge.memory.remembering import Remembering

Batches = AsyncGenerator[Batch]


class Sources:
    """The run's frozen plan, and a way to read its groups of sources other than the main one."""

    def __init__(self, reader: Reader, made_anew: Mapping[str, Callable[[Wanted], Batches]] | None = None) -> None:
        """`made_anew` gives the rows of the groups that go through some steps of their own first."""
        self._reader = reader
        self._made_anew = made_anew or {}
        self.plan = reader.plan
        self.extents = reader.extents

    def read(self, group: str, only: Wanted = None, start: int = 0, stop: int | None = None) -> Batches:
        if group in self._made_anew and stop is None:
            return self._made_anew[group](only)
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

    def for_an_outline(self, *, may_guess: bool = True, is_gathering: bool = False) -> Work:
        """A copy under which a step rejects no value, and whose counts are thrown away.

        An outline that only shows which columns there are may guess at a number or a date. One that makes keys may not.
        """
        readers = Readers(self.readers.stated, is_strict=not may_guess, is_gathering=is_gathering)
        return replace(self, is_outline=True, counts=Counts(), quarantine=None, readers=readers)
