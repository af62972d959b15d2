"""Whether some rows have the columns that a user named, and what they have instead."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from itertools import filterfalse

from dataset_merge.rows import codec, paths
from dataset_merge.rows.batch import Batch
from dataset_merge.wording import did_you_mean, listed, nearly_spelt

FIRST_LOOK_ROWS = 50
"""So few rows usually show that the columns are there, so they are read before any more are asked for."""

_KNOWN_NAMES_MAX = 20_000
_NAMES_IN_A_MESSAGE = 20
_LATE_IN_A_LIST = re.compile(r'\.(?:[3-9]|\d\d+)(?:\.|$)')


@dataclass
class Survey:
    absent: list[str]
    """The wanted columns that no row has had so far."""
    rows: int = 0
    known: dict[str, None] = field(default_factory=dict)

    def look_at(self, batch: Batch) -> None:
        self.rows += len(batch)
        self.look_for_columns(batch)

    def look_for_columns(self, batch: Batch) -> None:
        """Counts the batch's columns as present, without counting its rows."""
        self.absent = batch.lacking(self.absent)
        if self.absent and len(batch):
            self.note_what_is_there(batch)

    def note_what_is_there(self, batch: Batch) -> None:
        """Notes the columns to suggest. Nested ones come from the first rows only, as finding them means parsing."""
        if len(self.known) < _KNOWN_NAMES_MAX:
            self.known.update(dict.fromkeys(batch.form.names()))
            depth = 1 + max((name.count('.') for name in self.absent), default=0)
            if depth > 1:
                for row in codec.parse_rows(batch.part(0, FIRST_LOOK_ROWS).lines()):
                    names = (name for name, _ in paths.parts_of(row, '.', depth))
                    self.known.update(dict.fromkeys(filterfalse(_LATE_IN_A_LIST.search, names)))

    def nearly_spelt(self, name: str, named: Iterable[str]) -> str | None:
        """The column that nearly spells an absent one, unless the user has `named` that too."""
        return nearly_spelt(name, self.known.keys() - set(named))

    def columns(self, like: Sequence[str]) -> str:
        """Lists the known columns for a message, starting with those whose names contain a name in `like`."""
        names = sorted(self.known, key=lambda known: not any(name.casefold() in known.casefold() for name in like))
        return listed(names, _NAMES_IN_A_MESSAGE)

    def hint(self, absent: Sequence[str]) -> str:
        """A sentence with its leading space, which names the likely column or lists them all."""
        suggestions = ''.join(did_you_mean(name, self.known) for name in absent)
        return suggestions or (f' The rows have {self.columns(absent)}.' if self.known else '')
