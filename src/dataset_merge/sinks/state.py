"""What the journal holds. A change here, or in which rows a recipe makes, needs a new FORMAT_VERSION."""

import hashlib
from typing import Any

import msgspec

FORMAT_VERSION = 4
LISTS_STAGE = 'lists'
"""The stage of the lists to leave out. The other stages are named by their number."""


class Stored(msgspec.Struct, rename='camel', frozen=True, omit_defaults=True):
    pass


class Blob(Stored, frozen=True):
    """Bytes that are staged in the run's store, under a key made from their hash."""

    sha256: str
    size: int

    @classmethod
    def of(cls, body: bytes) -> 'Blob':
        return cls(hashlib.sha256(body).hexdigest(), len(body))


class OutputRecord(Stored, frozen=True):
    key: str
    count: int
    sha256: str


class DestinationState(Stored, frozen=True):
    """One destination. Its rows are numbered from 0 in the order in which the recipe makes them."""

    target: str
    holds_records: bool = False
    settled: int = 0
    """Rows below this number are delivered. It moves only when nothing is in flight."""
    offset: int = 0
    """The dataset's true row count when `settled` last moved, other writers' rows included."""
    reserved: int = 0
    """No row from this number on has been sent. The rows from `settled` up to it are the window."""
    acked: int = 0
    """How many rows are known to be delivered, those in the window included."""
    unknown: int = 0
    """At most this many rows besides `acked` may have been delivered."""
    billable: int = 0
    suspects: Blob | None = None
    """Fingerprints of rows that may have been sent twice."""
    doubled: int = 0
    records: tuple[OutputRecord, ...] = ()
    later_records: tuple[OutputRecord, ...] = ()
    """Records that were written while an earlier one was not. They are reported, and written again on resume."""
    section: str = ''
    section_records: int = 0
    cut_at: int = 0
    """The maximum charge ended a record early at this row, so a resumed run must end it there too."""
    failure: str = ''
    """The error code with which a mirror was given up on."""


class Position(Stored, frozen=True):
    """How many rows some steps have taken from their source, and what they had counted by then."""

    rows: int = 0
    tally: dict[str, Any] = {}


class Bookmark(Stored, frozen=True):
    """A place from which the steps can make their rows again."""

    position: Position | None = None
    rows: dict[str, int] = {}
    """For each destination, the number of the next row."""
    free_rows: int = 0


class Part(Stored, frozen=True):
    """Some staged batches."""

    blob: Blob
    rows: int


class Manifest(Stored, frozen=True):
    """What one stage has stored. One write of it commits everything that a unit of calls has made."""

    parts: tuple[Part, ...] = ()
    rejected: tuple[Part, ...] = ()
    seen_by_step: dict[str, tuple[Part, ...]] = {}
    """For each step that depends on earlier rows, the columns that it read from those rows."""
    identities: tuple[Blob, ...] = ()
    """Format 1 stored the identities of earlier rows in place of their columns."""
    position: Position | None = None
    is_calling: bool = False
    is_done: bool = False


class SentByOthers(Stored, frozen=True):
    """What other runs delivered while this one was stopped. It is left out of the output from this row on."""

    from_row: int
    remembered: Blob | None = None
    listed: Blob | None = None


class Answers(Stored, frozen=True):
    """What a later process could not work out again, or would find changed."""

    memory_secret: int | None = None
    memory_was_empty: bool = False
    remembered: Blob | None = None
    stages: dict[str, Manifest] = {}
    shared_object: Blob | None = None
    sent_by_others: tuple[SentByOthers, ...] = msgspec.field(default=(), name='overtaken')
    source_runs: dict[str, dict[str, str | None]] | None = None
    conclusion: dict[str, Any] | None = None
    """What the last row of provenance says."""
    is_published: bool = False
    """The master list holds this run's result."""
    carried_rows: int = 0
    """How many rows of the new master list are not in the output."""
    to_remember: tuple[Blob, ...] | None = None
    """What the memory is to learn once the master list is published, or None if it is owed nothing."""
    upgraded_from: int | None = None
    """It is 1 for a run that began in format 1, whose counts and provenance rows are as that format had them."""
    reordered: dict[str, tuple[int, int, int]] = {}
    """For each destination to which an older build wrote rows that this one does not make first: the range of rows or
    records that it gained meanwhile, and how many of those rows are this run's."""


class Progress(Stored, frozen=True):
    destinations: dict[str, DestinationState] = {}
    bookmark: Bookmark | None = None
    answers: Answers = Answers()
    result: dict[str, Any] | None = None
    """The tally of a run that has finished."""
