"""The interface of a job that ends a recipe. Only such a job is lent the delivery."""

from collections.abc import AsyncIterator, Iterable
from typing import ClassVar, NoReturn, Protocol

from dataset_merge.contract.counts import Counts, Notices
from dataset_merge.contract.step import Rows, Step
from dataset_merge.contract.work import Batches, Work
from dataset_merge.door import Door
from dataset_merge.rows.batch import Batch
from dataset_merge.sinks.ledger import Ledger
from dataset_merge.sources.plan import Plan, Unreadable

OUTPUT_KEY = 'OUTPUT'
"""The record that holds a job's own report, or else the counts of each step."""


class Delivery(Protocol):
    """The way of the rows from the plan to the destinations."""

    door: Door
    plan: Plan
    ledger: Ledger
    is_preview: bool

    @property
    def lost_sources(self) -> list[Unreadable]:
        """The sources that were skipped, as they became unreadable after the plan was made."""

    @property
    def charged(self) -> int: ...

    def written(self, destination: str = ...) -> int: ...

    def room(self) -> int | None:
        """How many more rows the maximum charge allows, or None if there is no limit."""

    async def stop_at_the_cap(self) -> NoReturn: ...

    async def rows_before(self) -> int:
        """How many rows the output dataset held before this run's."""

    async def catch_up(self, *, with_charges: bool) -> None:
        """Returns once the rows so far are delivered."""

    async def write_the_list(self, batches: AsyncIterator[Batch], size: int, news: int, *, is_last: bool) -> None:
        """Writes a whole new master list. The output is to get `news` of its rows, or fewer unless the step is last."""

    async def save_record(self, key: str, body: bytes | Iterable[bytes]) -> None: ...


class ClosingJob(Step):
    """It works on final rows, so any function's rows are staged before it. The runner calls `close` in place of `run`.

    It comes last, except that later steps may shape the changes to a master list.
    """

    SAVES_A_REPORT: ClassVar[bool] = False
    """Whether it writes the record OUTPUT itself, in place of the run's counts."""

    def close(self, rows: Rows, work: Work, delivery: Delivery) -> Batches:
        raise NotImplementedError

    async def report(self, counts: Counts, notices: Notices, delivery: Delivery, failure: str | None) -> None:
        """Saves the job's own records, once the rows are delivered or the run has failed with the code `failure`."""

    def totals(self, counts: Counts) -> dict[str, int]:
        """The numbers that the job adds to the summary's `rows`."""
        return {}
