"""When steps make several rows from one, the memory learns of that row only once the last of them is delivered."""

from array import array
from dataclasses import dataclass

import numpy as np

from dataset_merge.contract.footprint import Trait
from dataset_merge.contract.step import Rows, Step
from dataset_merge.contract.work import Batches, Work
from dataset_merge.rows.batch import Batch, Tag


@dataclass(frozen=True)
class FindDueEntries(Step):
    """Marks the last row that carries each memory entry. Python's hash tells entries apart, as it is never stored."""

    name = 'remember'

    are_in_one_page: bool

    @property
    def traits(self) -> Trait:
        """It counts entries from the first row, so it declares HOLDS_ROWS, and a resumed run starts from there."""
        return Trait.NONE if self.are_in_one_page else Trait.LOOKS_AHEAD | Trait.HOLDS_ROWS

    async def run(self, rows: Rows, work: Work) -> Batches:
        hashes = array('q')
        if not self.are_in_one_page:
            async for batch in rows.look_ahead(()):
                hashes += _hashes(batch)
        is_due = iter(_is_last(hashes))
        async for batch in rows:
            if self.are_in_one_page:
                is_due = iter(_is_last(_hashes(batch)))
            if tagged := batch.tags.get(Tag.ENTRIES):
                batch.tags[Tag.DUE] = [[entry for entry in entries or () if next(is_due)] for entries in tagged]
            yield batch


def _hashes(batch: Batch) -> 'array[int]':
    return array('q', [hash(entry) for entries in batch.tags.get(Tag.ENTRIES, ()) for entry in entries or ()])


def _is_last(hashes: 'array[int]') -> bytes:
    backwards = np.asarray(hashes)[::-1]
    is_last = np.zeros(len(hashes), bool)
    is_last[np.unique(backwards, return_index=True)[1]] = True
    return is_last[::-1].tobytes()
