"""What a run lends to a step, and what the step counts."""

from __future__ import annotations

from collections.abc import AsyncGenerator, AsyncIterator, Awaitable, Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any, NamedTuple, NoReturn, Protocol

import msgspec

from dataset_merge.door import Door
from dataset_merge.rows.batch import Batch
from dataset_merge.rows.values import DecimalMark, Meanings
from dataset_merge.sinks.ledger import Ledger
from dataset_merge.sources.plan import Plan, Unreadable
from dataset_merge.spill.scratch import Scratch

if TYPE_CHECKING:
    from dataset_merge.contract.absences import Absences
    from dataset_merge.javascript.worker import Worker
    from dataset_merge.memory.remembering import Remembering

OUTPUT_KEY = 'OUTPUT'
"""The record that holds a job's own report, or else the counts of each step."""
ERRORS_FIELD = '__errors'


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


class Rejection(NamedTuple):
    operation_id: str
    column: str
    reason: str
    value: Any


class Delivery(Protocol):
    """What a step with the trait CLOSES may ask of the output."""

    is_dry: bool
    is_preview: bool

    @property
    def charged(self) -> int: ...

    def written(self, destination: str = ...) -> int: ...

    def room(self) -> int | None: ...

    async def stop_at_the_cap(self) -> NoReturn: ...

    async def rows_before(self) -> int: ...

    async def catch_up(self, *, with_charges: bool) -> None: ...

    async def save_record(self, key: str, body: bytes | Iterable[bytes]) -> None: ...


class Read(Protocol):
    def __call__(
        self, group: str, only: Sequence[str] | None = None, start: int = 0, stop: int | None = None
    ) -> AsyncGenerator[Batch]: ...


async def _nothing() -> None:
    pass


async def _no_rows() -> AsyncIterator[Batch]:
    yield Batch([])


@dataclass(frozen=True)
class Work:
    door: Door
    plan: Plan
    ledger: Ledger
    scratch: Scratch
    delivery: Delivery
    read: Read
    """Reads a group of sources other than the main one."""
    warn: Callable[[str], None]
    fall_short: Callable[[str], None]
    """Marks the result as partial, with a sentence that says why."""
    redact: bool
    decimal_mark: DecimalMark
    read_counts: Counts
    absences: Absences
    memory: Remembering | None = None
    worker: Worker | None = None
    counts: Counts = field(default_factory=Counts)
    reject: Callable[[Batch, list[Rejection]], None] = lambda *_: None
    read_rejected: Callable[[], AsyncIterator[Batch]] = _no_rows
    """Gives the rows that checks have sent to the quarantine so far, each with its `__errors`."""
    before_calling: Callable[[], Awaitable[None]] = _nothing
    seen_before: Sequence[bytes] = ()
    """The packed identities of earlier rows, from a journal of format 1, which stored them in place of the rows."""
    is_outline: bool = False
    is_staged: bool = False
    is_by_pages: bool = False
    has_resumed: bool = False

    def for_an_outline(self) -> Work:
        """A copy under which a step raises no error for a value, and whose counts are thrown away."""
        return replace(self, is_outline=True, counts=Counts())

    def meanings(self, name: str, *, is_strict: bool = True) -> Meanings:
        return Meanings(name, self.decimal_mark, self.warn, is_strict=is_strict and not self.is_outline)

    def read_input(self, name: str) -> AsyncGenerator[Batch]:
        return self.read(self.plan.input_groups[name])
