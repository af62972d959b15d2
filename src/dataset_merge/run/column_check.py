"""Shows each source's rows to the rule for absent columns.

It works on an outline: the rows read, with each step's edits but with no row left out. A day with nothing new is
therefore no error.
"""

from collections.abc import AsyncIterator, Sequence
from contextlib import aclosing
from itertools import islice, takewhile

from dataset_merge.contract.absences import FROM_A_FUNCTION, READING
from dataset_merge.contract.closing import ClosingJob
from dataset_merge.contract.footprint import OtherDatasets
from dataset_merge.contract.step import Step, outlined
from dataset_merge.contract.work import Batches, Work
from dataset_merge.rows.batch import Batch
from dataset_merge.rows.survey import FIRST_LOOK_ROWS
from dataset_merge.sources.plan import Extent, split_by_extent
from dataset_merge.sources.reader import Reader
from dataset_merge.sources.wanted import MAIN

_PURPOSE = 'Checking the fields'


class ColumnCheck:
    """Covers the steps from the one numbered `first` up to the next function, whose result needs a check of its own."""

    def __init__(self, steps: Sequence[Step], first: int, work: Work) -> None:
        self._steps = steps
        self._absences = work.absences
        self._work = work.for_an_outline()
        covered = takewhile(lambda number: not steps[number].footprint.is_opaque, range(first, len(steps)))
        self._numbers = list(covered) if first else [READING, *covered]

    @property
    def has_names(self) -> bool:
        return any(map(self._absences.names_at, self._numbers))

    async def read_the_sources(self, reader: Reader, rows_max: int | None) -> None:
        """Reads as little as settles each source."""
        for extent in self._extents(rows_max):
            self._set_size(extent.label, extent.stop - extent.start, self._numbers)
            rows = [reader.last_rows[index] for index in extent.sources if index in reader.last_rows]
            self._look_at(extent.label, Batch(reader.shaped(rows)), self._numbers)
        numbers = await self._read_other_datasets(reader) if self._extents(rows_max) else []
        for at, planned in enumerate(self._extents(rows_max)):
            if not self._is_unsettled(planned.label, numbers):
                continue
            extent = self._extents(rows_max)[at]  # reading an earlier file may have corrected its size
            await self._read_until_settled(reader, MAIN, extent, numbers)
            if (loading := self._absences.survey(READING, extent.label)).absent:  # the columns that were not loaded
                stop = min(extent.stop, extent.start + FIRST_LOOK_ROWS)
                async for batch in reader.batches(start=extent.start, stop=stop, purpose=_PURPOSE, as_stored=True):
                    loading.note_what_is_there(batch)
        self._absences.judge(self._numbers)

    async def watch(self, reader: Reader, batches: AsyncIterator[Batch], *, is_by_pages: bool) -> Batches:
        """Passes on a function's result, and judges it as soon as that can be done."""
        before_any_join = list(takewhile(lambda number: not self._steps[number].other_datasets, self._numbers))
        async for batch in batches:
            for extent, rows in split_by_extent(batch, self._work.sources.extents()):
                label = extent.label if extent else FROM_A_FUNCTION
                for number in self._numbers:
                    self._absences.survey(number, label).rows += len(rows)
                self._look_at(label, rows, self._numbers)
            if is_by_pages:
                self._absences.judge_the_key(before_any_join)
            yield batch
        if self._absences.surveys(self._numbers[0]):
            await self._read_other_datasets(reader)
        self._absences.judge(self._numbers)

    def _extents(self, rows_max: int | None) -> list[Extent]:
        extents = self._work.sources.extents()
        if rows_max is None:
            return extents
        return [extent._replace(stop=min(extent.stop, rows_max)) for extent in extents if extent.start < rows_max]

    async def _read_other_datasets(self, reader: Reader) -> list[int]:
        """The rows of a union are a source of their own, while the columns of a join go to every source.

        Gives the steps that can be judged. Nothing is known of an empty dataset's columns, so those after its join
        cannot.
        """
        for at, number in enumerate(self._numbers):
            others = None if number == READING else self._steps[number].other_datasets
            if not others:
                continue
            later = self._numbers[at + 1 :]
            for name in others.names:
                group = reader.plan.input_groups[name]
                extents = reader.extents(group)
                if others.keys and not extents:
                    for unknown in later:
                        self._absences.surveys(unknown).clear()
                    return self._numbers[: at + 1]
                for extent in extents:
                    if others.keys:
                        await self._read_joined_columns(_first_rows_first(reader, group, extent), others, later)
                    else:
                        self._set_size(extent.label, extent.stop - extent.start, later)
                        await self._read_until_settled(reader, group, extent, later)
        return self._numbers

    async def _read_joined_columns(self, batches: Batches, others: OtherDatasets, later: list[int]) -> None:
        labels = list(self._absences.surveys(later[0])) if later else []
        async with aclosing(batches):
            while unsettled := [label for label in labels if self._is_unsettled(label, later)]:
                if (batch := await anext(batches, None)) is None:
                    return
                added = others.columns_added_by(batch)
                for label in unsettled:
                    self._follow(label, added.part(), later)

    async def _read_until_settled(self, reader: Reader, group: str, extent: Extent, numbers: list[int]) -> None:
        async with aclosing(_first_rows_first(reader, group, extent)) as batches:
            while self._is_unsettled(extent.label, numbers) and (batch := await anext(batches, None)) is not None:
                self._look_at(extent.label, batch, numbers)

    def _set_size(self, label: str, rows: int, numbers: list[int]) -> None:
        for number in numbers:
            self._absences.survey(number, label).rows = rows

    def _look_at(self, label: str, batch: Batch, numbers: list[int]) -> None:
        """Surveys the batch in growing pieces, because the first few rows usually show every column."""
        start = 0
        size = FIRST_LOOK_ROWS
        while start < len(batch) and self._is_unsettled(label, numbers):
            piece = batch.part(start, start + size)
            start += size
            size *= 4
            rows = len(piece)
            self._follow(label, piece, numbers)
            for number in numbers:
                self._absences.survey(number, label).rows_looked_at += rows

    def _follow(self, label: str, batch: Batch, numbers: list[int]) -> None:
        """Shows the rows to the first of these steps, and their outline to the next, for as long as any needs them."""
        number, *later = numbers
        self._absences.survey(number, label).look_for_columns(batch)
        if self._is_unsettled(label, later):
            for piece in [batch] if number == READING else self._steps[number].outline(batch, self._work):
                self._follow(label, piece, later)
                if not self._is_unsettled(label, later):
                    return

    def _is_unsettled(self, label: str, numbers: list[int]) -> bool:
        return any(self._absences.is_unsettled(number, label) for number in numbers)


def outline_of(rows: list[bytes], steps: Sequence[Step], work: Work) -> list[bytes]:
    """Gives the rows with the columns that the steps would give them, or no rows if that cannot be known."""
    if any(step.other_datasets or isinstance(step, ClosingJob) or step.footprint.is_opaque for step in steps):
        return []
    pieces = outlined(Batch(rows), steps, work.for_an_outline())
    return [line for piece in islice(pieces, 1) for line in piece.lines()]


async def outline_by_source(batches: Batches, steps: Sequence[Step], work: Work) -> AsyncIterator[tuple[str, Batch]]:
    """Gives the rows as the steps would edit them, and then those of the steps' other datasets, each with its label."""
    outlining = work.for_an_outline(is_gathering=True)
    async for whole in batches:
        for extent, batch in split_by_extent(whole, work.sources.extents()):
            for piece in outlined(batch, steps, outlining):
                yield extent.label if extent else FROM_A_FUNCTION, piece
    for at, step in enumerate(steps):
        if not (others := step.other_datasets):
            continue
        for group in map(work.sources.plan.input_groups.__getitem__, others.names):
            for extent in work.sources.extents(group):
                async for batch in work.sources.read(group, None, extent.start, extent.stop):
                    added = others.columns_added_by(batch) if others.keys else batch
                    for piece in outlined(added, steps[at + 1 :], outlining):
                        yield extent.label, piece


async def _first_rows_first(reader: Reader, group: str, extent: Extent) -> Batches:
    """Gives all of the rows, but reads ahead only once the caller has asked for more than the first few."""
    middle = min(extent.stop, extent.start + FIRST_LOOK_ROWS)
    for start, stop in ((extent.start, middle), (middle, extent.stop)):
        async with aclosing(reader.batches(group, start=start, stop=stop, purpose=_PURPOSE)) as batches:
            async for batch in batches:
                yield batch
