"""What a run tells the reader or the writer of a file."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, field
from typing import Protocol

from dataset_merge.machine import Machine
from dataset_merge.rows.forms import Form

EVERY_SHEET = '*'


@dataclass(frozen=True)
class ReadOptions:
    machine: Machine
    warn: Callable[[str], None]
    """Takes a sentence that continues "In <file>, "."""
    named_columns: Sequence[str] = ()
    """A header is read so that it answers to these."""
    sheets: Sequence[str] = ()
    sheets_seen: set[str] = field(default_factory=set)
    """Gains the name of every sheet of a workbook."""
    list_keys: Sequence[Collection[str]] = ()
    """For a list of rows to leave out: each set of columns that is enough to match by."""
    is_rewritten: bool = False
    """The output will take its place, so nothing in it may be passed over."""
    on_respelt: Callable[[bytes], None] = lambda _: None
    """Gets an example row with the header's own spelling of the columns that were read under the input's."""


@dataclass(frozen=True)
class WriteOptions:
    machine: Machine
    warn: Callable[[str], None]
    show_progress: Callable[[float], None] = lambda _: None
    guards_formulas: bool = True


class RowWriter(Protocol):
    def write(self, rows: Form) -> None: ...

    def add_columns(self, examples: list[bytes]) -> None:
        """Those that these rows have, without the rows."""

    def finish(self) -> None: ...
