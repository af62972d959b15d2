"""Reports each value that occurs more than once, and gives the rows that have it.

The first pass keeps only a hash for each row. That fixes the whole report and the order of the output, so the second
pass has to hold only the rows that are to be written, and holds them on the disk.
"""

from array import array
from bisect import bisect_right
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import accumulate
from typing import Any

import numpy as np
from numpy.typing import NDArray

from dataset_merge.contract.closing import OUTPUT_KEY, ClosingJob, Delivery
from dataset_merge.contract.counts import Account, Counts, Ending
from dataset_merge.contract.footprint import Footprint, Need, Trait, Use
from dataset_merge.contract.step import Rows, Step
from dataset_merge.contract.work import Batches, Work
from dataset_merge.matching.choosing import TOP_KEYS
from dataset_merge.matching.links import Groups
from dataset_merge.rows import codec
from dataset_merge.rows.batch import NO_ORIGIN, Batch
from dataset_merge.rows.keys import hash_components
from dataset_merge.rows.normalisers import (
    Normalise,
    Normaliser,
    normalised_where_possible,
    normaliser,
    parsers_for,
)
from dataset_merge.rows.spelling import spell
from dataset_merge.rows.values import is_blank
from dataset_merge.spill.index import IdentityGroups, Numbers, fetched_in_pieces
from dataset_merge.spill.scratch import RowStore
from dataset_merge.wording import counted

BLANK = 'MISSING!'
_WORKING_BYTES_FOR_A_MEMBER = 48


@dataclass
class Repeats:
    """One field's reported groups, in order of first occurrence. Rows are numbered as they were checked."""

    members: Numbers
    """The rows of each group in turn."""
    starts: Numbers
    """Where each group begins in `members`, and where the last ends."""
    firsts: Numbers
    output_indexes: Numbers
    """For each member, its place in the output."""

    @classmethod
    def of(cls, groups: Groups, usable: NDArray[np.bool_], at_least: int) -> 'Repeats':
        members = np.flatnonzero(usable & (np.bincount(groups)[groups] >= at_least))
        members = members[np.argsort(groups[members], kind='stable')]
        starts = np.flatnonzero(groups[members] == members)
        return cls(members, np.append(starts, len(members)), members[starts], np.zeros_like(members))

    def due_at(self, at_least: int) -> Numbers:
        """Gives the row at which each member is written. A group's first members wait until there are `at_least`."""
        enough = self.members[self.starts[:-1] + at_least - 1] if len(self.members) else self.members
        return np.maximum(self.members, np.repeat(enough, np.diff(self.starts)))

    def beginning_within(self, start: int, stop: int) -> Iterator[tuple[int, slice]]:
        """Gives the first row and the slice of `members` for each group that begins between `start` and `stop`."""
        low, high = self.firsts.searchsorted([start, stop])
        bounds = self.starts[low : high + 1].tolist()
        return zip(self.firsts[low:high].tolist(), map(slice, bounds, bounds[1:]), strict=True)


class Schedule:
    """Says when each row is written. Only rows in some group are kept, and `due_within` numbers only those."""

    def __init__(self, fields: Sequence[Repeats], at_least: int, row_count: int) -> None:
        due = np.concatenate([repeats.due_at(at_least) for repeats in fields])
        order = np.argsort(due, kind='stable')  # ties stay by field, and then by row
        self._due = due[order]
        rows = np.concatenate([repeats.members for repeats in fields])[order]
        del due
        self._is_a_member = np.zeros(row_count, bool)
        self._is_a_member[rows] = True
        self._numbers = np.flatnonzero(self._is_a_member).searchsorted(rows)
        places = np.argsort(order)
        start = 0
        for repeats in fields:
            repeats.output_indexes = places[start : start + len(repeats.members)]
            start += len(repeats.members)

    def members_within(self, start: int, stop: int) -> Numbers:
        return start + np.flatnonzero(self._is_a_member[start:stop])

    def due_within(self, start: int, stop: int) -> Numbers:
        """Gives the rows to write, in order, while the rows from `start` to `stop` are being read."""
        low, high = self._due.searchsorted([start, stop])
        return self._numbers[low:high]


@dataclass(frozen=True)
class OnlyCleanRows(Step):
    """Leaves out hidden fields, and the rows that then have none."""

    name = 'only-clean-rows'

    @property
    def footprint(self) -> Footprint:
        return Footprint(reads=None)

    def apply(self, batch: Batch, work: Work) -> None:
        batch.rewrite([_without_hidden_fields(line) if b'"#' in line else line for line in batch.lines()])
        before = len(batch)
        batch.keep([b'"' in line for line in batch.lines()])
        work.counts.dropped += before - len(batch)


@dataclass(frozen=True)
class DuplicateReport(ClosingJob):
    name = 'check-duplicates'
    traits = Trait.HOLDS_ROWS | Trait.LOOKS_AHEAD
    SAVES_A_REPORT = True

    fields: tuple[str, ...]
    normalize: tuple[Normaliser, ...]
    phone_region: str | None
    at_least: int
    shows_indexes: bool
    shows_rows: bool
    shows_blanks: bool
    origins_are_indexes: bool
    """True after a function, which numbers its rows. Otherwise an index also counts the rows that slicing skipped."""

    @property
    def footprint(self) -> Footprint:
        return Footprint([Need(self.fields, '"fields"', Use.REPORTED)], reads=self.fields)

    async def close(self, rows: Rows, work: Work, delivery: Delivery) -> Batches:
        repeats, indexes = await self._study(rows, work)
        schedule = Schedule(repeats, self.at_least, len(indexes))
        reports = [work.scratch.store() for _ in self.fields]
        rows_before = await delivery.rows_before()
        start = 0
        waiting = work.scratch.store(starts_in_memory=True)
        async for batch in rows:
            stop = start + len(batch)
            for name, each, report in zip(self.fields, repeats, reports, strict=True):
                report.add([self._entries(name, each, batch, start, indexes, rows_before, work)])
            if self.shows_rows:
                waiting.add(batch.take((schedule.members_within(start, stop) - start).tolist()).lines())
                for lines in fetched_in_pieces(waiting, schedule.due_within(start, stop), work.scratch.budget):
                    yield Batch(lines)
            start = stop
        del repeats, indexes, schedule
        waiting.close()
        await delivery.catch_up(with_charges=False)
        await delivery.save_record(OUTPUT_KEY, self._as_json(reports))

    def _as_json(self, reports: list[RowStore]) -> Iterator[bytes]:
        """Gives the report's JSON in pieces, as it can be larger than the run's memory."""
        for number, (name, report) in enumerate(zip(self.fields, reports, strict=True)):
            yield b'%b%b:{' % (b',' if number else b'{', codec.dumps(name)) if len(reports) > 1 else b'{'
            pieces = filter(None, report)
            yield next(pieces, b'').removeprefix(b',')
            yield from pieces
            yield b'}'
        yield b'}' if len(reports) > 1 else b''

    def account(self, counts: Counts) -> Account:
        return Account({'not duplicates': counts.rows_in - counts.rows_out})

    def describe(self, counts: Counts, ending: Ending) -> str:
        checked = counted(counts.rows_in, 'row')
        found = counted(counts.duplicates, 'duplicate')
        verb = 'Would write' if ending.is_dry else 'Wrote'
        written = f' {verb} {counted(ending.written, "row")}.' if self.shows_rows else ''
        return f'Checked {checked} and found {found}, listed in OUTPUT.{written}'

    async def _study(self, rows: Rows, work: Work) -> tuple[list[Repeats], 'array[int]']:

        identities = [IdentityGroups(work.scratch) for _ in self.fields]
        indexes = array('q')
        normalisers = [
            normaliser(self.normalize, parsers_for(self.phone_region, work.readers.stated.decimal_mark or '.'))
            for _ in self.fields
        ]
        async for batch in rows.look_ahead(self.fields):
            indexes.extend(self._indexes(batch, work))
            for values, each, normalise in zip(batch.columns(self.fields), identities, normalisers, strict=True):
                hashes = hash_components([_compared(values, normalise)], work.sources.plan.secret)
                each.add(
                    [
                        hashed if self.shows_blanks or not is_blank(value) else None
                        for hashed, value in zip(hashes, values, strict=True)
                    ]
                )
        repeats = [Repeats.of(each.groups(), each.usable, self.at_least) for each in identities]
        members = sum(len(each.members) for each in repeats)
        work.scratch.machine.check_memory(_WORKING_BYTES_FOR_A_MEMBER * members)
        work.counts.duplicates = members - sum(len(each.firsts) for each in repeats)
        work.counts.top_keys = []
        return repeats, indexes

    def _indexes(self, batch: Batch, work: Work) -> list[int]:
        sources = work.sources.plan.group().values()
        if self.origins_are_indexes or all(source.size == source.count for source in sources):
            return list(batch.origins)
        starts = list(accumulate((source.size for source in sources), initial=0))
        counted_before = accumulate((source.count for source in sources), initial=0)
        skipped = [
            before + source.start - start
            for source, before, start in zip(sources, counted_before, starts, strict=False)
        ]
        return [
            origin if origin == NO_ORIGIN else origin + skipped[bisect_right(starts, origin) - 1]
            for origin in batch.origins
        ]

    def _entries(
        self,
        name: str,
        repeats: Repeats,
        batch: Batch,
        start: int,
        indexes: 'array[int]',
        rows_before: int,
        work: Work,
    ) -> bytes:
        """Gives the report's entries, as JSON, for the values whose first row is in this batch."""
        groups = list(repeats.beginning_within(start, start + len(batch)))
        entries = []
        top = work.counts.top_keys
        [values] = batch.take([first - start for first, _ in groups]).columns([name])
        for value, (first, members) in zip(values, groups, strict=True):
            count = members.stop - members.start
            entry: codec.Row = {'count': count}
            if self.shows_indexes:
                listed = map(indexes.__getitem__, repeats.members[members].tolist())
                entry['originalIndexes'] = [None if index == NO_ORIGIN else index for index in listed]
            if self.shows_rows:
                entry['outputIndexes'] = (repeats.output_indexes[members] + rows_before).tolist()
            entries.append(b',%b:%b' % (codec.dumps(_label(value)), codec.dumps(entry)))
            if len(top) < TOP_KEYS or count > top[-1][1]:
                label = (
                    f'{name} of row {first if indexes[first] == NO_ORIGIN else indexes[first]:,}'
                    if work.notices.redacts_values
                    else _label(value)
                )
                top[:] = sorted([*top, (label[:200], count)], key=lambda key: -key[1])[:TOP_KEYS]
        return b''.join(entries)


def _compared(values: list[Any], normalise: Normalise | None) -> list[str]:
    return list(map(_label, normalised_where_possible(values, normalise)))


def _label(value: object) -> str:
    return BLANK if is_blank(value) else spell(value)


def _without_hidden_fields(line: bytes) -> bytes:
    return codec.dumps({name: value for name, value in codec.split_fields(line).items() if not name.startswith('#')})
