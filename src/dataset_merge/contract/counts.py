"""What a step counts, and what it tells the user."""

import logging
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple, Self

import msgspec

from dataset_merge.sources.plan import Unreadable

log = logging.getLogger(__name__)

ADVICE = 'advice'
"""The detail under which a step leaves sentences that suggest another input."""
UNSURE = 'unsure'
"""The detail that counts the rows which are only likely to be copies."""


class Counts(msgspec.Struct, rename='camel', omit_defaults=True):
    """What a step has counted. It is saved at each checkpoint, so that a resumed run counts no row twice.

    The runner fills in `rows_in` and `rows_out`.
    """

    rows_in: int = 0
    rows_out: int = 0
    added: int = 0
    dropped: int = 0
    rejected: int = 0
    set_null: int = 0
    duplicates: int = 0
    excluded: int = 0
    remembered: int = 0
    without_key: int = 0
    reasons: dict[str, int] = {}
    """How many rows failed a check, by reason."""
    top_keys: list[tuple[str, int]] = []
    has_reordered: bool = False
    """Whether a function has changed the order of the rows. Other steps declare that they do, by `Use.ORDERING`."""
    lost_sources: list[Unreadable] = []
    details: dict[str, Any] = {}
    """Anything else that the step counts or notes."""

    def add_to(self, detail: str, count: int) -> None:
        self.details[detail] = self.details.get(detail, 0) + count

    def note_totals(self, rows_in: int, rows_out: int) -> None:
        """Counts the difference as added or dropped, for a step that cannot say which rows those were."""
        self.added += max(0, rows_out - rows_in)
        self.dropped += max(0, rows_in - rows_out)

    def saved(self) -> dict[str, Any]:
        return msgspec.to_builtins(self)  # type: ignore[no-any-return]

    def restore(self, saved: dict[str, Any]) -> None:
        earlier = msgspec.convert(msgspec.to_builtins(saved), Counts)
        for name in self.__struct_fields__:
            setattr(self, name, getattr(earlier, name))


class Account(NamedTuple):
    """What became of a step's rows, in the words of the report. A run checks that all the accounts add up."""

    left_out: Mapping[str, int]
    """The rows that it left out without rejecting them, by the reason."""
    word_for_added: str = 'added'
    word_for_rejected: str = 'quarantined'

    @classmethod
    def of(cls, counts: Counts, word_for_dropped: str = 'dropped', word_for_added: str = 'added') -> Self:
        left_out = {
            'duplicates': counts.duplicates - counts.excluded - counts.remembered,
            'in a list to leave out': counts.excluded,
            'delivered before': counts.remembered,
            word_for_dropped: counts.dropped,
        }
        return cls(left_out, word_for_added)

    @property
    def removed(self) -> int:
        return sum(self.left_out.values())


class Ending(NamedTuple):
    """How a run has ended, for a step that has something to say about that."""

    sentence: str
    """What the summary says so far."""
    read: int
    written: int
    is_dry: bool


@dataclass
class Notices:
    """The sentences that a run has for its user. Each is said only once."""

    redacts_values: bool = True
    """Whether a sentence, a report or a rejection must leave out the rows' values."""
    wants_advice: bool = False
    is_logged: bool = True
    warnings: list[str] = field(default_factory=list)
    shortfalls: list[str] = field(default_factory=list)
    """Why the result is partial, if it is."""

    def warn(self, sentence: str) -> None:
        if sentence not in self.warnings:
            self.warnings.append(sentence)
            if self.is_logged:
                log.warning('%s', sentence)

    def mark_as_partial(self, sentence: str) -> None:
        self.warn(sentence)
        if sentence not in self.shortfalls:
            self.shortfalls.append(sentence)

    def unheard(self) -> Self:
        """Gives notices that reach nobody, for rows that are made a second time."""
        return replace(self, is_logged=False, warnings=[], shortfalls=[])
