"""The interface that every step has. The runner works out how to run a step from what it declares here."""

from collections.abc import AsyncIterator, Iterable, Iterator, Sequence
from functools import partial
from typing import Protocol

from dataset_merge.contract.counts import Account, Counts, Ending
from dataset_merge.contract.footprint import Footprint, OtherDatasets, Trait, Use, Wanted
from dataset_merge.contract.work import Batches, Work
from dataset_merge.rows.batch import Batch


class Rows(Protocol):
    """A step's input, which can be iterated once."""

    def __aiter__(self) -> AsyncIterator[Batch]: ...

    def look_ahead(self, columns: Wanted) -> Batches:
        """Gives the same rows ahead of the iteration, as often as is needed. Other columns may be left out."""
        ...


class Step:
    """A step holds only frozen settings. What it must remember while it runs stays inside `run`, or in its counts."""

    @property
    def name(self) -> str:
        """The step's `type` in the summary."""
        raise NotImplementedError

    @property
    def label(self) -> str:
        """The step's `id` in reports."""
        return self.name

    @property
    def traits(self) -> Trait:
        return Trait.NONE

    @property
    def footprint(self) -> Footprint:
        return Footprint()

    @property
    def other_datasets(self) -> OtherDatasets | None:
        return None

    async def run(self, rows: Rows, work: Work) -> Batches:
        async for batch in rows:
            await work.readers.settling(partial(self.apply, batch, work))
            yield batch

    def apply(self, batch: Batch, work: Work) -> None:
        """Changes one batch in place. A step that needs more overrides `run`."""
        raise NotImplementedError

    def outline(self, batch: Batch, work: Work) -> Iterable[Batch]:
        """Gives the rows with the step's edits, but with none lost and no error raised. It may change the batch."""
        return [batch]

    def account(self, counts: Counts) -> Account:
        return Account.of(counts)

    def describe(self, counts: Counts, ending: Ending) -> str:
        """Gives the sentence that says how the run went."""
        return ending.sentence


def asked_for_by(steps: Sequence[Step], wanted: Wanted) -> Wanted:
    """The columns that must go into the first of the steps, for the `wanted` ones to come out of the last."""
    for step in reversed(steps):
        wanted = step.footprint.asks_for(wanted)
    return wanted


def read_for(steps: Sequence[Step], wanted: Wanted) -> Wanted:
    """The same for a live pass, in which a step may also put whole rows aside."""
    for step in reversed(steps):
        footprint = step.footprint
        wanted = None if footprint.stores_whole_rows else footprint.asks_for(wanted)
    return wanted


def deciding_steps(steps: Sequence[Step]) -> Sequence[Step]:
    """The first steps, up to the last that may keep few rows, as far as a few columns show which rows they keep."""
    count = 0
    can_read_again = True
    for number, step in enumerate(steps, 1):
        footprint = step.footprint
        if Trait.LOOKS_AHEAD in step.traits and not can_read_again:  # it could then not be given whole rows
            break
        can_read_again &= not step.traits & (Trait.HOLDS_ROWS | Trait.LOOKS_AHEAD)
        makes_other_rows = footprint.is_opaque or step.other_datasets or footprint.has_a_use(Use.GROUPING)
        if makes_other_rows or footprint.reads is None or footprint.cannot_be_tried:
            break
        if footprint.may_keep_few:
            count = number
    return steps[:count]


def outlined(batch: Batch, steps: Sequence[Step], work: Work) -> Iterator[Batch]:
    """The outline after several steps. It comes a piece at a time, as a step may make far more rows than it gets."""
    if not steps:
        yield batch
        return
    for piece in steps[0].outline(batch, work):
        yield from outlined(piece, steps[1:], work)
