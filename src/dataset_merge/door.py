"""Where a run takes place. The Actor, the command line and the simulation each supply one."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field
from typing import Protocol

from dataset_merge.errors import RunError
from dataset_merge.machine import Machine
from dataset_merge.rows.content import RoundTrip
from dataset_merge.rows.forms import Form
from dataset_merge.stopping import Stop
from dataset_merge.storage.interface import Storage


class Output(Protocol):
    @property
    def round_trip(self) -> RoundTrip | None:
        """None if the file keeps rows exactly."""

    def write(self, rows: Form) -> None:
        """Of any size, and in whatever form they are."""

    def write_header(self, examples: list[bytes]) -> None:
        """The columns that these have, without the rows."""

    def keep_spelling(self, example: bytes) -> None:
        """A table is to spell these columns as the example does."""


@dataclass(frozen=True)
class Door:
    storage: Storage
    dataset_id: str
    store_id: str
    machine: Machine
    run_id: str | None = None
    """Only on the platform."""
    token: str = ''
    api_urls: tuple[str, ...] = ()
    public_api_url: str | None = None
    """For links to the output, where it has any."""
    stop: Stop = field(default_factory=Stop)
    show_status: Callable[[str, float], Awaitable[None]] | None = None
    """Gets the status line, and the share of the current pass that is done."""
    status_every_secs: float = 5
    can_resume: bool = True
    owns_the_process: bool = True
    wants_report: bool = True
    checks_rows_late: bool = False
    """A big text file is then not read through beforehand, so a broken row is found only when the job gets there."""

    needs_every_source: bool = False
    """A missing source is then an error, as a part of the result would take the place of a whole file."""
    output: Output | None = None
    """Takes the rows of the run's own dataset, which then only counts them."""
    is_all_or_nothing: bool = False
    """A run that fails half-way leaves nothing behind, so it need not look for errors before it writes."""

    def advice_on(self, error: RunError) -> str:
        how = 'Then resurrect the run, and it carries on.' if self.can_resume else 'Then run it again.'
        return f'{error.message} {how}' if error.may_pass else error.message
