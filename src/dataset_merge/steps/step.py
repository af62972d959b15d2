"""The one shape that every verb has. The runner works out how to run a step from what it declares here."""

from collections.abc import AsyncGenerator, AsyncIterator, Callable, Iterable, Sequence
from enum import Enum, Flag, auto
from typing import ClassVar, NamedTuple, Protocol

from dataset_merge.rows.batch import Batch
from dataset_merge.steps.work import Counts, Work

Wanted = Sequence[str] | None
"""Some columns, or with None the whole row."""
Batches = AsyncGenerator[Batch]


class Trait(Flag):
    NONE = 0
    HOLDS_ROWS = auto()
    """It takes in every row before it gives any."""
    LOOKS_AHEAD = auto()
    HAS_STATE = auto()
    """What it does with a row depends on the rows before, so a resumed run shows it those again."""
    IMPURE = auto()
    """It may not give the same rows twice, so they are staged before they are sent."""
    MAY_FAIL = auto()
    """A value can stop the run, which must happen before any row is written."""
    MULTIPLIES = auto()
    SETS_ORDER = auto()
    NEEDS_WHOLE_ROWS = auto()
    """Not to decide anything, but for what it passes on or notes."""
    CLOSES = auto()
    """It describes the final rows, so it comes last and is never staged."""
    REPORTS = auto()
    """The record OUTPUT is its own."""


class Strictness(Enum):
    ALL = auto()
    """Some row must have each of the columns."""
    KEY = auto()
    """Some row must have one of them."""
    USUAL = auto()
    """Their absence is a warning, as a failed scrape looks like that."""
    OPTIONAL = auto()


class Need(NamedTuple):
    """Columns that a user named. One that another column nearly spells is an error, whatever the strictness."""

    names: Sequence[str]
    setting: str
    strictness: Strictness = Strictness.ALL


class Rows(Protocol):
    """A step's input, which can be iterated once."""

    def __aiter__(self) -> AsyncIterator[Batch]: ...

    def look_ahead(self, columns: Wanted) -> Batches:
        """The same rows, before that and as often as is needed. Other columns may be left out."""
        ...


class Step:
    """Frozen settings. What it must remember while it runs stays inside `run`, or in its counts."""

    NAME: ClassVar[str] = ''
    TRAITS: ClassVar[Trait] = Trait.NONE

    @property
    def name(self) -> str:
        """Its `type` in the summary."""
        return self.NAME

    @property
    def label(self) -> str:
        """Its `id` in reports."""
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
        """Whether rows of those datasets come out as rows of their own."""
        return False

    @property
    def reads_of_inputs(self) -> Sequence[str]:
        """The columns that it names in those, or in the lists of rows to leave out."""
        return ()

    @property
    def can_go_by_pages(self) -> bool:
        """Whether it can finish with one page before the next is read."""
        return not self.traits & (Trait.HOLDS_ROWS | Trait.LOOKS_AHEAD | Trait.MAY_FAIL | Trait.CLOSES)

    @property
    def baselines_of(self) -> Callable[[Batch], list[bytes]] | None:
        """For a last step that leaves it to the memory to make the baselines of its rows as they are sent."""
        return None

    def with_an_empty_memory(self) -> 'Step':
        """The step to run in its place, if the memory held nothing when the run began."""
        return self

    def asks_for(self, wanted: Wanted) -> Wanted:
        """The columns that it must be given, in order to give these."""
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

    def outline(self, batch: Batch, work: Work) -> Batch:
        """The rows with its edits, but with none lost and no error raised. It may change the batch."""
        return batch

    def outline_of_input(self, batch: Batch) -> Batch:
        """What rows of its other datasets add to the outline."""
        return batch

    def removed(self, counts: Counts) -> int:
        """By its own account, how many rows it left out without rejecting them."""
        return counts.dropped + counts.duplicates

    def totals(self, counts: Counts) -> dict[str, int]:
        """What it adds to the summary's `rows`."""
        return {}

    async def report(self, counts: Counts, work: Work, failure: str | None) -> None:
        """Saves its own records, once the rows are delivered or the run has failed with this code."""

    def describe(self, counts: Counts, work: Work, usual: str) -> str:
        """The sentence that says how the run went."""
        return usual
