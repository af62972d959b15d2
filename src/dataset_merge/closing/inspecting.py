"""The job `inspect`. A first look takes the sample, and a second counts each likely key's duplicates in all rows."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from dataset_merge.contract.closing import OUTPUT_KEY, ClosingJob, Delivery
from dataset_merge.contract.counts import Account, Counts, Ending, Notices
from dataset_merge.contract.footprint import Trait
from dataset_merge.contract.step import Rows
from dataset_merge.contract.work import Batches, Work
from dataset_merge.inspection.candidates import Candidate, likely_keys
from dataset_merge.inspection.columns import COLUMNS_MAX, Sample, columns_of
from dataset_merge.rows import codec
from dataset_merge.rows.keys import Identities, Key, KeyReader
from dataset_merge.spill.index import count_distinct
from dataset_merge.spill.scratch import Scratch
from dataset_merge.wording import counted, listed

FINDINGS = 'findings'
_KEYS_MAX = 3


@dataclass(frozen=True)
class Inspect(ClosingJob):
    name = 'inspect'
    traits = Trait.HOLDS_ROWS | Trait.LOOKS_AHEAD
    SAVES_A_REPORT = True

    source_inputs: dict[str, Any]
    """The user's sources, which go into the input that the job suggests."""

    async def close(self, rows: Rows, work: Work, delivery: Delivery) -> Batches:
        sample = Sample(work.sources.plan.size())
        async for batch in rows.look_ahead(None):
            sample.add(batch)
        if sample.lacks_columns:
            work.notices.warn(f'The rows have more than {COLUMNS_MAX} columns, and only the first were looked at.')
        columns = columns_of(sample.columns)
        total = sample.rows_seen
        described = [
            {
                'name': column.name,
                'kind': column.kind,
                'filled': round(len(column.filled) * total / max(1, sample.rows)),
                'distinct': column.distinct_among(total),
            }
            for column in columns
        ]
        keys = await _with_duplicate_counts(likely_keys(columns)[:_KEYS_MAX], rows, work)
        async for batch in rows:
            work.counts.dropped += len(batch)
            yield batch.part(0, 0)
        best = {name: keys[0][name] for name in ('fields', 'normalize') if keys[0][name]} if keys else {'fields': ['*']}
        work.counts.details[FINDINGS] = {
            'rows': total,
            'estimated': not sample.is_whole,
            'columns': described,
            'keys': keys,
            'input': self.source_inputs | best,
        }

    async def report(self, counts: Counts, notices: Notices, delivery: Delivery, failure: str | None) -> None:
        if FINDINGS in counts.details:
            await delivery.save_record(OUTPUT_KEY, codec.dumps_indented(counts.details[FINDINGS]))

    def account(self, counts: Counts) -> Account:
        return Account.of(counts, 'looked at')

    def describe(self, counts: Counts, ending: Ending) -> str:
        read = ending.read
        keys = counts.details[FINDINGS]['keys']
        left = f', which the other inputs left of the {read:,} that were read' if counts.rows_in < read else ''
        inspected = f'Inspected {counted(counts.rows_in, "row")}{left}.'
        if not keys:
            return f'{inspected} No field identifies a row, so compare whole rows, with "*" as the key.'
        removed = counted(keys[0]['duplicates'], 'duplicate')
        return f'{inspected} The likely key is {listed(keys[0]["fields"])}, which would remove {removed}.'


async def _with_duplicate_counts(candidates: Sequence[Candidate], rows: Rows, work: Work) -> list[dict[str, Any]]:
    # "phone" is left out, as a number beyond the sample could make it stop the run.
    keys = [
        Key(candidate.fields, normalize=tuple(name for name in candidate.normalize if name != 'phone'))
        for candidate in candidates
    ]
    readers = [KeyReader(key, work.sources.plan.secret) for key in keys]
    counters = [_DuplicateCounter(work.scratch) for _ in keys]
    if names := list(dict.fromkeys(name for key in keys for name in key.fields)):
        async for batch in rows.look_ahead(names):
            columns = dict(zip(names, batch.columns(names), strict=True))
            for reader, counter in zip(readers, counters, strict=True):
                counter.add(reader.of_columns(columns).by_rule[0])
    return [
        {'fields': list(key.fields), 'normalize': list(key.normalize), 'duplicates': counter.count()}
        for key, counter in zip(keys, counters, strict=True)
    ]


class _DuplicateCounter:
    """Counts repeated identities on the disk. Half of each identity is enough for a count."""

    def __init__(self, scratch: Scratch) -> None:
        self._budget = scratch.budget
        self._halves = scratch.store()
        self._count = 0

    def add(self, identities: Identities) -> None:
        halves = np.frombuffer(b''.join(filter(None, identities)), np.uint64)[::2]
        self._halves.add([halves.tobytes()])
        self._count += len(halves)

    def count(self) -> int:
        return self._count - count_distinct(self._halves, range(len(self._halves)), self._budget)
