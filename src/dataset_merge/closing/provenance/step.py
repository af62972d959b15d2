"""Wraps each row with the evidence of where it came from."""

from bisect import bisect_right
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache
from itertools import accumulate, groupby
from operator import attrgetter
from typing import Any

import msgspec

from dataset_merge.closing.provenance import manifests
from dataset_merge.closing.provenance.enricher import Enricher, Outcome, run_summary, source_error
from dataset_merge.closing.provenance.fields import ABSENT, NULL, PRESENT
from dataset_merge.closing.provenance.manifests import find_runs, timestamp
from dataset_merge.closing.provenance.profiles import APIFY, AUTO, FIELDS
from dataset_merge.contract.closing import ClosingJob, Delivery
from dataset_merge.contract.counts import Account, Counts, Ending, Notices
from dataset_merge.contract.footprint import Footprint
from dataset_merge.contract.step import Rows
from dataset_merge.contract.work import Batches, Work
from dataset_merge.errors import Code
from dataset_merge.rows.batch import NO_ORIGIN, Batch
from dataset_merge.sinks.ledger import MIRROR
from dataset_merge.sources.plan import Unreadable
from dataset_merge.wording import counted

_what_is_counted = attrgetter('rejection', 'profile', 'states')
_ROWS_AT_A_TIME = 1000  # a page of tiny rows grows many times over when it is enriched
_SOURCES_EXPLAINED = 3


def _no_states() -> dict[str, dict[str, int]]:
    return {name: dict.fromkeys((PRESENT, NULL, ABSENT), 0) for name in FIELDS}


class Totals(msgspec.Struct):
    profiles: dict[str, int] = {}
    rejections: dict[str, int] = {}
    states: dict[str, dict[str, int]] = msgspec.field(default_factory=_no_states)
    unreadable: list[Unreadable] = []

    @property
    def enriched(self) -> int:
        return sum(self.profiles.values())

    @property
    def rejected(self) -> int:
        return sum(self.rejections.values())

    def add(self, outcomes: list[Outcome]) -> None:
        for (rejection, profile, states), rows in Counter(map(_what_is_counted, outcomes)).items():
            if rejection:
                self.rejections[rejection.value] = self.rejections.get(rejection.value, 0) + rows
            else:
                self.profiles[profile] = self.profiles.get(profile, 0) + rows
                for name, state in zip(FIELDS, states, strict=True):
                    self.states[name][state] += rows

    def as_reported(self) -> dict[str, Any]:
        return {
            'enrichedRows': self.enriched,
            'rejectedRows': self.rejected,
            'sourceErrors': len(self.unreadable),
            'profileCounts': dict(sorted(self.profiles.items())),
            'rejectionCounts': dict(sorted(self.rejections.items())),
            'fieldCompleteness': self.states,
        }


@dataclass(frozen=True)
class Provenance(ClosingJob):
    name = 'provenance'

    profile: str
    mappings: dict[str, str]
    rows_max: int
    echo: dict[str, Any]
    """What the run's manifest says of the input."""
    may_fall_back: bool = True
    """Whether a row with no marker gets the profile "apify". It did not in the first release."""

    @property
    def footprint(self) -> Footprint:
        return Footprint(reads=None)

    async def close(self, rows: Rows, work: Work, delivery: Delivery) -> Batches:
        enrich = await self._enricher(delivery)
        yield self._source_errors(work.counts, delivery)
        async for batch in rows:
            start = 0
            while start < len(batch):
                if (room := delivery.room()) == 0:  # so that what is counted here is also delivered
                    await delivery.stop_at_the_cap()
                piece = batch.part(start, start + min(room or _ROWS_AT_A_TIME, _ROWS_AT_A_TIME))
                outcomes = list(map(enrich, piece.lines(), piece.origins))
                start += len(piece)
                are_free = [outcome.rejection is not None for outcome in outcomes]
                for is_free, alike in groupby(range(len(piece)), are_free.__getitem__):
                    indexes = list(alike)
                    lines = [outcomes[index].row for index in indexes]
                    yield _free(lines) if is_free else piece.made_from(indexes, lines)
                self._count(outcomes, work, delivery)
            yield self._source_errors(work.counts, delivery)
        # The last row depends on how the run went, so it is stored before it is sent.
        await delivery.catch_up(with_charges=not delivery.ledger.answers.conclusion)
        if not (conclusion := delivery.ledger.answers.conclusion):
            conclusion = {'status': self._status(work.counts, delivery), 'totals': self._totals(work.counts, delivery)}
            await delivery.ledger.keep(conclusion=conclusion)
        work.counts.added += 1
        yield _free([run_summary(**conclusion)])

    async def report(self, counts: Counts, notices: Notices, delivery: Delivery, failure: str | None) -> None:
        if not failure:
            for shortfall in self._shortfalls(counts, delivery):
                notices.mark_as_partial(shortfall)
        status = failure or self._status(counts, delivery)
        result = {'status': status, 'chargeLimitReached': status == Code.FEE_LIMIT} | self._totals(counts, delivery)
        records = manifests.as_records(
            manifests.profile_manifest(self.profile, self.mappings),
            manifests.run_manifest(delivery.door.run_id, self.echo, delivery.plan, result),
        )
        for key, body in records.items():
            await delivery.save_record(key, body)

    def account(self, counts: Counts) -> Account:
        return Account({}, word_for_rejected='rejected')

    def describe(self, counts: Counts, ending: Ending) -> str:
        totals = _totals_in(counts)
        verb = 'would enrich' if ending.is_dry else 'enriched'
        rejected = f' ({totals.rejected:,} rejected)' if totals.rejected else ''
        return f'Read {counted(ending.read, "row")} and {verb} {totals.enriched:,}{rejected}.'

    async def _enricher(self, delivery: Delivery) -> Callable[[bytes, int], Outcome]:
        """Gives a function that enriches a row, given the row and its origin."""
        plan = delivery.plan
        answers = delivery.ledger.answers
        sources = list(delivery.plan.group().values())
        falls_back = self.profile == AUTO and not self.mappings and self.may_fall_back
        runs = answers.source_runs
        if runs is None and (falls_back or self.profile == APIFY):
            runs = await find_runs(delivery.door.storage, [source for source in sources if source.size])
            await delivery.ledger.keep(source_runs=runs)
        starts = list(accumulate((source.size for source in sources), initial=0))

        @lru_cache(maxsize=256)
        def enricher(index: int) -> Enricher:
            source = sources[index] if index < len(sources) else None
            number, dataset_id = (source.number, source.dataset_id) if source else (None, None)
            lineage = {'enrichmentRunId': delivery.door.run_id, 'enrichedAt': timestamp(plan.made_at)}
            lineage_of_source = lineage | {'sourceNumber': number, 'datasetId': dataset_id}
            run = (runs or {}).get(dataset_id or '', {})
            return Enricher(self.profile, self.mappings, run, lineage_of_source, falls_back=falls_back)

        def enrich(line: bytes, origin: int) -> Outcome:
            index = bisect_right(starts, origin) - 1
            return enricher(index).enrich(
                line, None if origin == NO_ORIGIN else sources[index].start + origin - starts[index]
            )

        return enrich

    def _count(self, outcomes: list[Outcome], work: Work, delivery: Delivery) -> None:
        totals = _totals_in(work.counts)
        totals.add(outcomes)
        work.counts.details = msgspec.to_builtins(totals)
        work.counts.rejected = totals.rejected
        work.counts.added = totals.rejected + len(totals.unreadable)
        if totals.rejected:
            work.notices.warn('Some rows could not be enriched. The "mapping-error" rows say why, and are free.')
        runs = delivery.ledger.answers.source_runs or {}
        sources = delivery.plan.group().values()
        if APIFY in totals.profiles and (
            without_run := sum(source.dataset_id not in runs for source in sources if source.size)
        ):
            work.notices.warn(
                f'No run was found behind {counted(without_run, "source")}, so the Actor, run and build are unknown '
                "there. They need a run's own dataset, and full permissions."
            )

    def _source_errors(self, counts: Counts, delivery: Delivery) -> Batch:
        """Gives an error row for each source that has turned out to be unreadable since the last call."""
        totals = _totals_in(counts)
        unreported = [*delivery.plan.unreadable, *delivery.lost_sources][len(totals.unreadable) :]
        totals.unreadable += unreported
        counts.details = msgspec.to_builtins(totals)
        counts.added += len(unreported)
        return _free(list(map(source_error, unreported)))

    def _status(self, counts: Counts, delivery: Delivery) -> str:
        return 'PARTIAL' if self._shortfalls(counts, delivery) else 'SUCCEEDED'

    def _totals(self, counts: Counts, delivery: Delivery) -> dict[str, Any]:
        return _totals_in(counts).as_reported() | {
            'chargedRows': delivery.charged,
            'rowsBeyondMaxRows': max(0, delivery.plan.size() - self.rows_max),
            'mirror': _mirror_totals(counts, delivery),
        }

    def _shortfalls(self, counts: Counts, delivery: Delivery) -> list[str]:
        sentences = [source.explanation for source in _totals_in(counts).unreadable[:_SOURCES_EXPLAINED]]
        if (left := delivery.plan.size() - self.rows_max) > 0:
            # An offset applies to every source, so it can only take up where a single one left off.
            other_fix = ', or carry on in a new run with "startOffset"' if len(delivery.plan.group()) == 1 else ''
            sentences.append(
                f'"maxRows" cut the run short at {counted(self.rows_max, "row")}, with {left:,} more to read. Raise it'
                f'{other_fix}.'
            )
        mirror = _mirror_totals(counts, delivery)
        if mirror and mirror['failed']:
            sentences.append(
                f'The mirror failed ({mirror["error"]}), and up to {counted(mirror["failed"], "row")} did not reach '
                'it. Check that "outputDatasetName" is another dataset that this run may write to, and copy them over '
                'from the output.'
            )
        if mirror and mirror['doubled']:
            sentences.append(f'A late write doubled {counted(mirror["doubled"], "row")} in the mirror. Deduplicate it.')
        return sentences


def _totals_in(counts: Counts) -> Totals:
    return msgspec.convert(counts.details, Totals)


def _mirror_totals(counts: Counts, delivery: Delivery) -> dict[str, Any] | None:
    if (state := delivery.ledger.states.get(MIRROR)) is None:
        return None
    written = delivery.written(MIRROR)
    failed = max(0, _totals_in(counts).enriched - written) if state.failure else 0
    return {'written': written, 'failed': failed, 'doubled': state.doubled, 'error': state.failure or None}


def _free(lines: list[bytes]) -> Batch:
    return Batch(lines).mark_as_free()
