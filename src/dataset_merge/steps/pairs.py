"""Gives pairs of rows side by side, in place of the rows that deduplicating would keep."""

from collections.abc import Iterable
from dataclasses import dataclass, replace

from dataset_merge.contract.counts import Account, Counts
from dataset_merge.contract.footprint import Footprint, Need, Trait, Use
from dataset_merge.contract.step import Rows
from dataset_merge.contract.work import Batches, Work
from dataset_merge.rows import codec
from dataset_merge.rows.batch import Batch
from dataset_merge.steps.deduplicate import Deduplicate

_PAIRS_AT_ONCE = 100


@dataclass(frozen=True)
class ShowPairs(Deduplicate):
    @property
    def traits(self) -> Trait:
        return Trait.HOLDS_ROWS | Trait.LOOKS_AHEAD

    @property
    def footprint(self) -> Footprint:
        footprint = super().footprint
        needs = [*footprint.needs, Need((), '"output"', Use.ORDERING)]
        return replace(footprint, needs=needs, reads=None, keeps_only=(), makes=[*self._note_names, 'first', 'second'])

    @property
    def _note_names(self) -> list[str]:
        return ['pair', *(['same'] if self.gives == 'questions' else []), 'matchedBy', 'matchScore']

    async def run(self, rows: Rows, work: Work) -> Batches:
        chooser = self.new_chooser(work)
        store = work.scratch.store(starts_in_memory=True)
        async for batch, _ in self.selections(chooser, rows, work):
            store.add(batch.lines())
        pairs = chooser.pairs()
        for start in range(0, len(pairs), _PAIRS_AT_ONCE):
            some = pairs[start : start + _PAIRS_AT_ONCE]
            yield Batch([_side_by_side(notes, *store.get([first, second])) for first, second, notes in some])
        store.close()

    def outline(self, batch: Batch, work: Work) -> Iterable[Batch]:
        batch.rewrite([_side_by_side(dict.fromkeys(self._note_names), line, line) for line in batch.lines()])
        return [batch]

    def account(self, counts: Counts) -> Account:
        return Account({f'not in the {self.gives}': counts.rows_in - counts.rows_out})


def _side_by_side(notes: codec.Row, first: bytes, second: bytes) -> bytes:
    return b'%b,"first":%b,"second":%b}' % (codec.dumps(notes)[:-1], first.strip(), second.strip())
