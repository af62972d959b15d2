"""What a step says about itself: how it must be driven, and what it does with columns and other datasets."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from enum import Enum, Flag, auto
from typing import NamedTuple

from dataset_merge.rows.batch import Batch
from dataset_merge.rows.paths import lies_in, overlap

Wanted = Sequence[str] | None
"""The names of some columns, or None for the whole row."""


class Trait(Flag):
    NONE = 0
    HOLDS_ROWS = auto()
    """The step takes in every row before it gives any."""
    LOOKS_AHEAD = auto()
    """The step calls `look_ahead` on its input."""
    HAS_STATE = auto()
    """What the step does with a row depends on earlier rows, so a resumed run shows it those again."""
    IMPURE = auto()
    """The step may not give the same rows twice, so they are staged before they are sent."""
    MAY_FAIL = auto()
    """A value can stop the run, which must happen before any row is written."""
    MULTIPLIES = auto()
    """The step can make several rows from one."""


class Use(Enum):
    """What a step does with the columns that it names. `absences.py` judges an absent one by this."""

    PLAIN = auto()
    """No row is lost for lack of the column."""
    DECIDING = auto()
    """Rows can be deleted for lack of the column, and the step says when that happens."""
    GROUPING = auto()
    """The rows that agree in these columns become one, so rows can be merged for lack of a column."""
    ORDERING = auto()
    """The rows are put in the order of these columns, and the output must keep that order."""
    KEY = auto()
    """The run's own key. Rows can be deleted for lack of it, and the lists to leave out must have it too."""
    WRITTEN_KEY = auto()
    """The run's own key in a master list. No step may have taken it from the rows that had it."""
    KEPT = auto()
    """The rows keep only these columns, which are therefore the key of a later step that compares whole rows."""
    WHOLE_ROW = auto()
    """The step names no column, and decides by all that the rows have."""
    WATCHED = auto()
    """The column may be absent from all the rows, but that is worth a warning."""
    OPTIONAL = auto()
    """The column may be absent from all the rows, unless another nearly spells it."""
    REPORTED = auto()
    """The step reports on the column, so its absence is a finding and never an error."""


class Need(NamedTuple):
    """Columns that one input names."""

    names: Sequence[str]
    setting: str
    """How a message names that input."""
    use: Use = Use.PLAIN


@dataclass(frozen=True)
class Footprint:
    """What a step does with the columns of its rows. A name stands for all that lies inside that column too."""

    needs: Sequence[Need] = ()
    reads: Wanted = ()
    """The columns that it looks at. Where nothing later wants the others, they may not even be downloaded."""
    edits: Sequence[str] = ()
    makes: Sequence[str] = ()
    drops: Sequence[str] = ()
    keeps_only: Sequence[str] | None = None
    """If given, it passes on no other column of its input. The columns in `makes` come beside these."""
    notes: Sequence[str] = ()
    """The columns that it adds to explain a row, such as `_change.type`. A choice of columns keeps them."""
    stores_whole_rows: bool = False
    """It decides from `reads` alone, but needs whole rows for what it rejects, remembers or looks ahead at."""
    may_keep_few: bool = False
    """It may well drop nearly all rows, so that it pays to find out which it keeps before they are downloaded."""
    cannot_be_tried: bool = False
    """It needs more than `reads` of the rows that it drops, or is too slow to run a second time for that."""
    reads_meanings: bool = False
    """It reads numbers or dates out of text, for which it may have to look at all the rows."""
    is_opaque: bool = False
    """Nothing can be known of the columns that it gives, as with a user's function."""

    @property
    def named(self) -> list[str]:
        return [name for need in self.needs for name in need.names]

    def has_a_use(self, *uses: Use) -> bool:
        return any(need.use in uses for need in self.needs)

    def asks_for(self, wanted: Wanted) -> Wanted:
        """The columns that the step must be given, in order to give the `wanted` ones."""
        if self.keeps_only is not None:
            return self.reads
        if wanted is None or self.reads is None:
            return None
        return list(dict.fromkeys([*wanted, *self.reads]))

    def writes(self, column: str) -> bool:
        """Whether the column may come out otherwise than it went in."""
        return _overlaps(column, [*self.edits, *self.makes]) or self.removes(column)

    def removes(self, column: str) -> bool:
        if self.keeps_only is None:
            return _overlaps(column, self.drops)
        return not lies_in(column, self.keeps_only)

    def creates(self, column: str) -> bool:
        """Whether the column may come out though no row went in with it, and so is not merely made from itself."""
        is_made_from_itself = _overlaps(column, self.named) and not self.removes(column)
        return _overlaps(column, self.makes) and not is_made_from_itself

    def is_a_note(self, column: str) -> bool:
        return _overlaps(column, self.notes)


@dataclass(frozen=True)
class OtherDatasets:
    """The datasets that a step reads beside its rows."""

    names: Sequence[str]
    adds_their_rows: bool
    """Whether their rows can come out as rows of their own."""
    keys: Sequence[str] = ()
    """Their columns by which the step finds a row's partners, if it does."""
    columns_added_by: Callable[[Batch], Batch] = lambda _: Batch([])
    """Takes some of their rows, and gives the columns that a row would gain from such partners."""


def _overlaps(column: str, names: Iterable[str]) -> bool:
    return any(overlap(column, name) for name in names)
