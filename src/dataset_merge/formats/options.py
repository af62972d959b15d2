"""What a run tells the reader or the writer of a file."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Protocol

from dataset_merge.machine import Machine
from dataset_merge.rows.forms import Form

EVERY_SHEET = '*'


@dataclass(frozen=True)
class FileSettings:
    """What the input says about how to read its files."""

    encoding: str | None = None
    sheets: tuple[str, ...] = ()


@dataclass(frozen=True)
class ReadOptions:
    machine: Machine
    warn: Callable[[str], None]
    """Takes a sentence that continues "In <file>, "."""
    named_columns: Sequence[str] = ()
    """The columns that the input names. A header's name that differs only in letter case gets the input's spelling."""
    sheets: Sequence[str] = ()
    sheets_seen: set[str] = field(default_factory=set)
    """The reader adds the name of every sheet of a workbook to this set."""
    is_a_list: bool = False
    """Whether the file is a list of rows to leave out."""
    is_rewritten: bool = False
    """Whether the output will replace this file, as in an upsert, so that nothing in it may be skipped."""
    on_respelt: Callable[[bytes], None] = lambda _: None
    """Is called with an example row that has the header's own spelling of the columns that were respelt."""


@dataclass(frozen=True)
class WriteOptions:
    machine: Machine
    warn: Callable[[str], None]
    show_progress: Callable[[float], None] = lambda _: None
    guards_formulas: bool = True


class RowWriter(Protocol):
    def write(self, rows: Form) -> None: ...

    def add_columns(self, examples: list[bytes]) -> None:
        """Adds the columns of the example rows to the file, without writing the rows themselves."""

    def finish(self) -> None: ...
