"""What a way in lends a run. The Actor, the command and the Python function each supply a `Door`."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Protocol

from dataset_merge.concurrency import Stop
from dataset_merge.errors import RunError
from dataset_merge.machine import Machine
from dataset_merge.rows.content import RoundTrip
from dataset_merge.rows.forms import Form
from dataset_merge.storages.interface import Storage
from dataset_merge.storages.turns import TurnKeeper


class Output(Protocol):
    @property
    def round_trip(self) -> RoundTrip | None:
        """What writing a value and reading it back does to it, or None if the file keeps rows exactly."""

    def write(self, rows: Form) -> None:
        """Writes any number of rows, in whichever form a batch holds them."""

    def write_header(self, examples: list[bytes]) -> None:
        """Adds the columns of the example rows to the file, without writing the rows themselves."""

    def keep_as_it_is(self) -> None:
        """Says that the file, if there is one, already holds the result."""

    def keep_spelling(self, example: bytes) -> None:
        """Makes a table's header spell these columns in the letter case that the example row has."""

    def keep_separator(self, separator: str, is_declared: bool, *, has_an_encoding: bool) -> None:
        """Makes a text table look like the one that it replaces, and read the same under the same options."""

    def keep_types(self, schema: str, *, is_upserted: bool = False) -> None:
        """Gives the columns of a Parquet file the types that they have in a source, wherever the values still fit."""


@dataclass(frozen=True)
class Door:
    storage: Storage
    dataset_id: str
    store_id: str
    machine: Machine
    turns: TurnKeeper
    run_id: str | None = None
    """The run's ID on the platform, or None anywhere else."""
    token: str = ''
    api_urls: tuple[str, ...] = ()
    public_api_url: str | None = None
    """The base of the report's links to the output, or None if the output cannot be linked to."""
    stop: Stop = field(default_factory=Stop)
    show_status: Callable[[str, float], Awaitable[None]] | None = None
    """Gets the status line, and the share of the current pass that is done."""
    status_every_secs: float = 5
    can_resume: bool = True
    owns_the_process: bool = True
    wants_report: bool = True
    wants_advice: bool = True
    """False where nobody would see it, as under `--quiet`."""
    checks_rows_late: bool = False
    """Whether to skip checking a big text file beforehand, so that a broken row is found only when it is reached."""

    needs_every_source: bool = False
    """Whether a missing source is an error, because a partial result would replace a whole file."""
    output: Output | None = None
    """If set, it takes the place of the run's own dataset."""
    write_news: Callable[[Form], None] | None = None
    """Where the output is a master list, this takes the place of the run's own dataset instead."""
    replaced_file: Path | None = None
    """The file that the output will replace. If the run reads it too, it may skip nothing in it."""
    is_all_or_nothing: bool = False
    """Whether a run that fails half-way leaves nothing behind, and so need not look for errors before it writes."""

    def advice_on(self, error: RunError) -> str:
        how = 'Then resurrect the run, and it carries on.' if self.can_resume else 'Then run it again.'
        return f'{error.message} {how}' if error.may_pass else error.message
