"""The job `forget`, which takes the identities of its source rows out of a memory."""

from dataclasses import dataclass

from dataset_merge.contract.closing import ClosingJob, Delivery
from dataset_merge.contract.counts import Account, Counts, Ending
from dataset_merge.contract.footprint import Footprint, Need, Trait, Use
from dataset_merge.contract.step import Rows
from dataset_merge.contract.work import Batches, Work
from dataset_merge.rows.keys import Key
from dataset_merge.rows.paths import MISSING
from dataset_merge.steps.watching import CHANGE_FIELD
from dataset_merge.wording import counted


@dataclass(frozen=True)
class Forget(ClosingJob):
    """It forgets only after the last row, so it declares HOLDS_ROWS, and a resumed run starts from the first."""

    name = 'forget'
    traits = Trait.HOLDS_ROWS

    key: Key

    @property
    def footprint(self) -> Footprint:
        need = Need(self.key.columns, '"matchRules"' if self.key.rules else '"fields"', Use.KEY)
        return Footprint([need], reads=None)  # a row with no key is remembered by its content

    async def close(self, rows: Rows, work: Work, delivery: Delivery) -> Batches:
        assert work.memory  # noqa: S101
        identities = bytearray()
        async for batch in rows:
            work.scratch.machine.check_memory(4 * len(identities))
            identities += work.memory.in_every_spelling(batch)
            as_read = batch.part()
            as_read.put(CHANGE_FIELD, [MISSING] * len(batch))  # these may be rows that `changes` wrote
            identities += work.memory.in_every_spelling(as_read)
            work.counts.dropped += len(batch)
            yield batch.part(0, 0)
        work.counts.details['forgotten'] = await work.memory.forget(bytes(identities))

    def account(self, counts: Counts) -> Account:
        return Account.of(counts, 'looked up')

    def describe(self, counts: Counts, ending: Ending) -> str:
        forgotten = f'{counts.details.get("forgotten", 0):,} of the identities in the memory'
        verb = 'would forget' if ending.is_dry else 'forgot'
        return f'Read {counted(counts.rows_in, "row")} and {verb} {forgotten}.'
