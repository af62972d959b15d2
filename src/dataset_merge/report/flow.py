"""The report's picture: a stream that runs down through the steps, and loses or gains rows at each."""

from typing import NamedTuple

from dataset_merge.contract.counts import Counts
from dataset_merge.contract.step import Step
from dataset_merge.recipe.recipe import Recipe
from dataset_merge.report.tally import Tally

_WIDEST = 84
_THINNEST = 1.5


class SideFlow(NamedTuple):
    name: str
    rows: int
    share: float
    """Of the rows that came to the step."""
    width: float
    joins: bool


class Stretch(NamedTuple):
    """One step."""

    label: str
    rows: int
    width_in: float
    width_out: float
    branches: list[SideFlow]


def flow_of(recipe: Recipe, tally: Tally, written: int) -> list[Stretch]:
    most = max(1, written, *(max(counts.rows_in, counts.rows_out) for counts in tally.all))

    def width(rows: int) -> float:
        return round(max(_THINNEST, _WIDEST * rows / most), 1) if rows else 0

    def stretch(label: str, rows_in: int, rows_out: int, changes: dict[str, int]) -> Stretch:
        branches = [
            SideFlow(name, abs(rows), abs(rows) / max(1, rows_in), width(abs(rows)), joins=rows < 0)
            for name, rows in changes.items()
            if rows
        ]
        return Stretch(label, rows_out, width(rows_in), width(rows_out), branches)

    read = tally.read.rows_out
    arrived = tally.write.rows_in
    flow = [stretch('read', read, read, {})]
    for step, counts in zip(recipe.steps, tally.steps, strict=True):
        flow.append(stretch(step.label, counts.rows_in, counts.rows_out, _leaving(step, counts)))
    last = 'would be written' if recipe.sink.is_dry else 'written'
    return [*flow, stretch(last, max(arrived, written), written, {'not written': max(0, arrived - written)})]


def _leaving(step: Step, counts: Counts) -> dict[str, int]:
    """Rows that join the stream count as below zero."""
    account = step.account(counts)
    left_out = {reason: max(0, rows) for reason, rows in account.left_out.items()}
    return {account.word_for_rejected: counts.rejected, **left_out, account.word_for_added: -counts.added}
