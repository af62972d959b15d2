"""The job `forget`, which takes the identities of its source rows out of a memory."""

from collections.abc import Iterable
from dataclasses import dataclass

from dataset_merge.contract.step import Batches, Need, Rows, Step, Trait, Use, Wanted
from dataset_merge.contract.work import Counts, Work
from dataset_merge.rows.keys import Key
from dataset_merge.rows.paths import MISSING
from dataset_merge.steps.watching import CHANGE_FIELD
from dataset_merge.wording import counted


@dataclass(frozen=True)
class Forget(Step):
    """It forgets only after the last row, so it declares HOLDS_ROWS, and a resumed run starts from the first."""

    NAME = 'forget'
    TRAITS = Trait.CLOSES | Trait.HOLDS_ROWS

    key: Key

    @property
    def reads(self) -> Wanted:
        return None  # a row with no key is remembered by its content

    @property
    def needs(self) -> Iterable[Need]:
        yield Need(self.key.columns, '"matchRules"' if self.key.rules else '"fields"', Use.KEY)

    async def run(self, rows: Rows, work: Work) -> Batches:
        assert work.memory  # noqa: S101
        identities = bytearray()
        async for batch in rows:
            work.door.machine.check_memory(4 * len(identities))
            identities += work.memory.in_every_spelling(batch)
            as_read = batch.part()
            as_read.put(CHANGE_FIELD, [MISSING] * len(batch))  # these may be rows that `changes` wrote
            identities += work.memory.in_every_spelling(as_read)
            work.counts.dropped += len(batch)
            yield batch.part(0, 0)
        work.counts.details['forgotten'] = await work.memory.forget(bytes(identities))

    def describe(self, counts: Counts, work: Work, usual: str) -> str:
        forgotten = f'{counts.details.get("forgotten", 0):,} of the identities in the memory'
        verb = 'would forget' if work.delivery.is_dry else 'forgot'
        return f'Read {counted(counts.rows_in, "row")} and {verb} {forgotten}.'
