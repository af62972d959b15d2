"""The `SUMMARY` record, the sentence that says the same, and the live status line."""

from typing import Any

import msgspec

from dataset_merge.contract.closing import ClosingJob
from dataset_merge.contract.counts import ADVICE, UNSURE, Ending
from dataset_merge.errors import Code
from dataset_merge.recipe.recipe import Recipe
from dataset_merge.report.tally import Tally
from dataset_merge.sinks.ledger import OUTPUT, Ledger
from dataset_merge.sources.reader import Pass
from dataset_merge.wording import counted

SUMMARY_KEY = 'SUMMARY'
MEMORY_SIZE = 'memoryIdentities'
SOURCES_SHOWN = 30
SUCCEEDED = 'SUCCEEDED'
PARTIAL = 'PARTIAL'
CHECKPOINTED = 'CHECKPOINTED'
_OTHER_COUNTS = {'without_key': 'without a key', 'dropped': 'dropped', 'rejected': 'quarantined'}
_SECS_BEFORE_AN_ESTIMATE = 2


class Summary(msgspec.Struct, rename='camel', kw_only=True):
    status: str
    complete: bool
    message: str
    rows: dict[str, int]
    steps: list[dict[str, Any]]
    memory: dict[str, int] | msgspec.UnsetType
    delivered_rows_acked: int
    unknown_rows_upper_bound: int
    missing_sources: list[str]
    output_dataset_id: str | None
    output_records: list[Any]
    warnings: list[str]
    advice: list[str]
    match_rules: list[dict[str, Any]] | msgspec.UnsetType

    @property
    def exit_code(self) -> int:
        """Apify asks that a run which stops at the user's maximum charge succeeds, so that its rows are handed over."""
        has_delivered_up_to_the_cap = self.status == Code.FEE_LIMIT and self.delivered_rows_acked
        return 0 if self.status in (SUCCEEDED, PARTIAL) or has_delivered_up_to_the_cap else 1


def summarise(
    status: str, message: str, tally: Tally, recipe: Recipe | None, ledger: Ledger | None, missing: list[str]
) -> Summary:
    states = ledger.states if ledger else {}
    output = states.get(OUTPUT)
    written = ledger.delivered() if ledger else 0
    unsure = [counts.details[UNSURE] for counts in tally.steps if UNSURE in counts.details]
    names = ['read', *(step.name for step in recipe.steps), 'write'] if recipe else []
    return Summary(
        status=status,
        complete=status == SUCCEEDED,
        message=message,
        rows={
            'read': tally.read.rows_out,
            'written': written,
            'duplicates': tally.total('duplicates'),
            'excluded': tally.total('excluded'),
            'remembered': tally.total('remembered'),
            'withoutKey': tally.total('without_key'),
            'dropped': tally.total('dropped'),
            'quarantined': tally.total('rejected'),
            **({UNSURE: sum(unsure)} if unsure else {}),
            **(_totals_of_closing_jobs(recipe, tally) if recipe else {}),
        },
        memory={'identities': size} if (size := tally.write.details.get(MEMORY_SIZE)) is not None else msgspec.UNSET,
        steps=[
            {
                'type': name,
                'rowsIn': counts.rows_in,
                'rowsOut': written if counts is tally.write and output else counts.rows_out,
            }
            for name, counts in zip(names, tally.all, strict=False)
        ],
        delivered_rows_acked=written,
        unknown_rows_upper_bound=sum(state.unknown for state in states.values()),
        missing_sources=missing,
        output_dataset_id=output.target if output and not output.holds_records else None,
        output_records=msgspec.to_builtins([*output.records, *output.later_records]) if output else [],
        warnings=tally.notices.warnings,
        advice=list(dict.fromkeys(tally.gathered(ADVICE))),
        match_rules=tally.gathered('matchRules') or msgspec.UNSET,
    )


def _totals_of_closing_jobs(recipe: Recipe, tally: Tally) -> dict[str, int]:
    totals = dict[str, int]()
    for step, counts in zip(recipe.steps, tally.steps, strict=True):
        if isinstance(step, ClosingJob):
            totals |= step.totals(counts)
    return totals


def describe_result(recipe: Recipe, tally: Tally, written: int) -> str:
    """Each step may add to the usual sentence, or put its own in its place."""
    is_dry = recipe.sink.is_dry
    sentence = _usual_sentence(tally, written, is_dry=is_dry)
    for step, counts in zip(recipe.steps, tally.steps, strict=True):
        sentence = step.describe(counts, Ending(sentence, tally.read.rows_out, written, is_dry))
    return sentence


def _usual_sentence(tally: Tally, written: int, *, is_dry: bool) -> str:
    excluded = tally.total('excluded')
    remembered = tally.total('remembered')
    repeats = tally.total('duplicates') - excluded - remembered
    counts = [
        (repeats, counted(repeats, 'duplicate')),
        (excluded, f'{excluded:,} excluded'),
        (remembered, f'{remembered:,} delivered before'),
        *((tally.total(name), f'{tally.total(name):,} {label}') for name, label in _OTHER_COUNTS.items()),
    ]
    details = ', '.join(text for count, text in counts if count)
    outcome = f'Read {counted(tally.read.rows_out, "row")} and {"would write" if is_dry else "wrote"} {written:,}'
    return f'{outcome} ({details}).' if details else f'{outcome}.'


def status_line(reading: Pass | None, written: int, now: float) -> str:
    if reading is None:
        return 'Finding the sources.'
    line = f'{reading.purpose}: {reading.done:,} of {reading.total:,} rows ({100 * reading.done // reading.total}%)'
    line += f', {written:,} written.' if written else '.'
    elapsed = now - reading.started
    if elapsed >= _SECS_BEFORE_AN_ESTIMATE and 0 < reading.done < reading.total:
        line += f' About {_duration(elapsed * (reading.total - reading.done) / reading.done)} left.'
    return line


def _duration(secs: float) -> str:
    for unit, size in (('h', 3600), ('min', 60)):
        if secs >= 1.5 * size:
            return f'{secs / size:.0f} {unit}'
    return f'{max(1, secs):.0f} s'
