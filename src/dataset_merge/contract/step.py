"""The interface that every step has. The runner works out how to run a step from what it declares here."""

from collections.abc import AsyncGenerator, AsyncIterator, Callable, Iterable, Iterator, Sequence
from enum import Enum, Flag, auto
from typing import ClassVar, NamedTuple, Protocol

from dataset_merge.contract.work import Counts, Work
from dataset_merge.rows.batch import Batch

Wanted = Sequence[str] | None
"""The names of some columns, or None for the whole row."""
Batches = AsyncGenerator[Batch]


class Trait(Flag):
    NONE = 0
    HOLDS_ROWS = auto()
    """The step takes in every row before it gives any."""
    LOOKS_AHEAD = auto()
    HAS_STATE = auto()
    """What the step does with a row depends on earlier rows, so a resumed run shows it those again."""
    IMPURE = auto()
    """The step may not give the same rows twice, so they are staged before they are sent."""
    MAY_FAIL = auto()
    """A value can stop the run, which must happen before any row is written."""
    MULTIPLIES = auto()
    SETS_ORDER = auto()
    NEEDS_WHOLE_ROWS = auto()
    """The step decides from a few columns, but needs whole rows for what it rejects or remembers."""
    CLOSES = auto()
    """The step describes the final rows, so it comes last and is never staged."""
    REPORTS = auto()
    """The step writes the record OUTPUT itself, in place of the run's counts."""


class Use(Enum):
    """What a step does with the columns that it names. `absences.py` judges an absent one by this."""

    PLAIN = auto()
    DECIDING = auto()
    """Rows can be deleted or merged for lack of the column, and the step says when that happens."""
    KEY = auto()
    """The run's own key. It decides too, and it must be something that the lists to leave out can match."""
    WRITTEN_KEY = auto()
    """The run's own key once more, at a point where the rows that had it must still have it."""
    KEPT = auto()
    """The rows keep only these columns, which are therefore the key of a later step that compares whole rows."""
    WHOLE_ROW = auto()
    """The step names no column, and decides by all that the rows have."""
    WATCHED = auto()
    """The column may be absent from all the rows, but that is worth a warning."""
    OPTIONAL = auto()
    REPORTED = auto()
    """The step reports on the column, so its absence is a finding and never an error."""


class Need(NamedTuple):
    """Columns that one input names."""

    names: Sequence[str]
    setting: str
    use: Use = Use.PLAIN


class Rows(Protocol):
    """A step's input, which can be iterated once."""

    def __aiter__(self) -> AsyncIterator[Batch]: ...

    def look_ahead(self, columns: Wanted) -> Batches:
        """Gives the same rows ahead of the iteration, as often as is needed. Other columns may be left out."""
        ...


class Step:
    """A step holds only frozen settings. What it must remember while it runs stays inside `run`, or in its counts."""

    NAME: ClassVar[str] = ''
    TRAITS: ClassVar[Trait] = Trait.NONE

    @property
    def name(self) -> str:
        """The step's `type` in the summary."""
        return self.NAME

    @property
    def label(self) -> str:
        """The step's `id` in reports."""
        return self.name

    @property
    def traits(self) -> Trait:
        return self.TRAITS

    @property
    def reads(self) -> Wanted:
        return ()

    @property
    def needs(self) -> Iterable[Need]:
        return ()

    @property
    def notes(self) -> Sequence[str]:
        """The columns that it adds to explain a row, such as `_change`."""
        return ()

    @property
    def input_names(self) -> Sequence[str]:
        """The other datasets that it reads."""
        return ()

    @property
    def passes_on_its_inputs(self) -> bool:
        """Whether rows of its other datasets can come out as rows of their own."""
        return False

    @property
    def reads_of_inputs(self) -> Sequence[str]:
        """The columns that it names in its other datasets, or in the lists of rows to leave out."""
        return ()

    @property
    def can_go_by_pages(self) -> bool:
        """Whether it can finish with one page before the next is read."""
        return not self.traits & (Trait.HOLDS_ROWS | Trait.LOOKS_AHEAD | Trait.MAY_FAIL | Trait.CLOSES)

    @property
    def baselines_of(self) -> Callable[[Batch], list[bytes]] | None:
        """A function with which the memory makes the baselines of rows as they are sent. Only a last step has one."""
        return None

    def with_an_empty_memory(self) -> 'Step':
        """The step to run in its place, if the memory held nothing when the run began."""
        return self

    def asks_for(self, wanted: Wanted) -> Wanted:
        """The columns that the step must be given, in order to give the `wanted` ones."""
        return None if wanted is None or self.reads is None else list(dict.fromkeys([*wanted, *self.reads]))

    def adds_as_a_note(self, column: str) -> bool:
        return column in self.notes

    def writes(self, column: str) -> bool:
        """Whether the column may come out with another value."""
        return False

    def removes(self, column: str) -> bool:
        return False

    def creates(self, column: str) -> bool:
        """Whether the column may come out though no row went in with it."""
        return False

    async def run(self, rows: Rows, work: Work) -> Batches:
        async for batch in rows:
            self.apply(batch, work)
            yield batch

    def apply(self, batch: Batch, work: Work) -> None:
        """Changes one batch in place. A step that needs more overrides `run`."""
        raise NotImplementedError

    def outline(self, batch: Batch, work: Work) -> Iterable[Batch]:
        """Gives the rows with the step's edits, but with none lost and no error raised. It may change the batch."""
        return [batch]

    def outline_of_input(self, batch: Batch) -> Batch:
        """Gives what a batch from one of the step's other datasets adds to the outline."""
        return batch

    def removed(self, counts: Counts) -> int:
        """How many rows the step says that it left out without rejecting them."""
        return counts.dropped + counts.duplicates

    def totals(self, counts: Counts) -> dict[str, int]:
        """The numbers that the step adds to the summary's `rows`."""
        return {}

    async def report(self, counts: Counts, work: Work, failure: str | None) -> None:
        """Saves the step's own records, once the rows are delivered or the run has failed with the code `failure`."""

    def describe(self, counts: Counts, work: Work, usual: str) -> str:
        """Gives the sentence that says how the run went, which is `usual` unless the step has a better one."""
        return usual


def outlined(batch: Batch, steps: Sequence[Step], work: Work) -> Iterator[Batch]:
    """The outline after several steps. It comes a piece at a time, as a step may make far more rows than it gets."""
    if not steps:
        yield batch
        return
    for piece in steps[0].outline(batch, work):
        yield from outlined(piece, steps[1:], work)
