"""The frozen plan. A run without user code is a pure function of its input and this."""

from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterator, Sequence
from datetime import datetime
from enum import StrEnum
from http import HTTPStatus
from itertools import accumulate, groupby
from typing import NamedTuple

import msgspec

from dataset_merge.errors import RunError
from dataset_merge.rows.batch import NO_ORIGIN, Batch
from dataset_merge.sources.wanted import MAIN
from dataset_merge.storages.interface import RefusedError

A_SHEET = 'the sheet'


class Source(msgspec.Struct, rename='camel', omit_defaults=True, kw_only=True):
    group: str
    label: str
    """What `__datasetId__` holds: the reference as the user wrote it, or for a run its dataset's ID."""
    count: int
    start: int = 0
    stop: int
    row_bytes: int = 0
    """A first guess, for sizing reads."""
    dataset_id: str | None = None
    run_id: str | None = None
    time: datetime | None = None
    """When its dataset was created or its file last changed, if that is known."""
    copy_of: int | None = None
    """For a source that is not a dataset: its index in its group of the `SourceRequest`."""
    sha256: str | None = None
    is_estimate: bool = False
    """Whether `count` is a guess, as it is on the command line for a big file that is not counted first."""
    is_table: bool = False
    fills_every_column: bool = False
    """Whether its format gives each row every column, so that an empty cell may stand for a field that it lacks."""
    sheets: tuple[tuple[str, int], ...] = ()
    """If several sheets of a workbook were read, the name of each and its number of rows."""
    is_own_output: bool = False
    number: int = 0
    """The entry of its group that it came from, counted from 1. The datasets of one history share a number."""

    @property
    def size(self) -> int:
        return self.stop - self.start


class Obstacle(StrEnum):
    NOT_FOUND = 'not-found'
    FORBIDDEN = 'forbidden'

    @classmethod
    def behind(cls, error: RunError) -> 'Obstacle | None':
        """None for any other failure, as trying again may mend it."""
        status = error.__cause__.status if isinstance(error.__cause__, RefusedError) else 0
        return {HTTPStatus.NOT_FOUND.value: cls.NOT_FOUND, HTTPStatus.FORBIDDEN.value: cls.FORBIDDEN}.get(status)


class Unreadable(msgspec.Struct):
    number: int
    obstacle: Obstacle

    @property
    def label(self) -> str:
        return f'source {self.number}' + (' (no access)' if self.obstacle is Obstacle.FORBIDDEN else '')

    @property
    def explanation(self) -> str:
        advice = 'It does not exist, or has expired. Check its spelling.'
        if self.obstacle is Obstacle.FORBIDDEN:
            advice = (
                'This run may not read it. Check that your account can open it, and under limited permissions pick the '
                'dataset itself in "datasetIds".'
            )
        return f'Source {self.number} could not be read. {advice}'


class Plan(msgspec.Struct, rename='camel'):
    sources: list[Source]
    missing: list[str]
    secret: int
    """Seeds the hashes of identities, so that nobody can craft two keys that collide."""
    made_at: datetime
    unreadable: list[Unreadable] = []
    is_own_output_listed: bool = False
    """The dataset that the run appends to is also one of its lists, whether or not it exists yet."""
    pipeline: str | None = None
    """As it was downloaded."""
    input_groups: dict[str, str] = {}
    """For each other dataset that a step names, its group."""

    def group(self, name: str = MAIN) -> dict[int, Source]:
        return {index: source for index, source in enumerate(self.sources) if source.group == name}

    def size(self, name: str = MAIN) -> int:
        return sum(source.size for source in self.group(name).values())


class PlanWithAnotherMain(Plan, kw_only=True):
    """A view of a plan, in which another group stands where the main sources do."""

    main: str

    def group(self, name: str = MAIN) -> dict[int, Source]:
        return super().group(self.main if name == MAIN else name)


def keep_first(sources: list[Source], rows: int) -> None:
    for source in sources:
        source.stop = min(source.stop, source.start + rows)
        rows -= source.size


def apply_slice(sources: list[Source], offset: int, limit: int | None, *, combined: bool) -> None:
    before = 0
    for source in sources:
        source.start = min(source.count, max(0, offset - before))
        source.stop = source.count if limit is None else min(source.count, max(0, offset + limit - before))
        before += source.count if combined else 0


class Extent(NamedTuple):
    label: str
    """How a message names it, such as `the sheet "May" of "crm.xlsx"`."""
    start: int
    """The position of its first row among the rows of its group."""
    stop: int
    sources: dict[int, Source]
    """The plan's sources that it covers, by their index."""

    @property
    def is_own_output(self) -> bool:
        return any(source.is_own_output for source in self.sources.values())


def extents_of(plan: Plan, group: str, *, by_number: bool = False) -> list[Extent]:
    """`by_number` calls each by its place in the input, for records that must not name a dataset.

    Ask again when a file has been read, as the size of a big one is only an estimate until then.
    """
    extents = []
    start = 0
    for number, entry in groupby(plan.group(group).items(), lambda item: item[1].number):
        sources = dict(entry)
        first = next(iter(sources.values()))
        label = f'source {number}' if by_number else f'"{first.label}"'
        if len(sources) > 1:
            label = 'the runs of "actorOrTaskId"'
        stop = start + sum(source.size for source in sources.values())
        if first.sheets:
            sheet_start = start - first.start
            for name, rows in first.sheets:
                within = max(start, sheet_start), min(stop, sheet_start + rows)
                extents.append(Extent(f'{A_SHEET} "{name}" of {label}', *within, sources))
                sheet_start += rows
        else:
            extents.append(Extent(label, start, stop, sources))
        start = stop
    return [extent for extent in extents if extent.start < extent.stop]


def split_by_extent(batch: Batch, extents: Sequence[Extent]) -> Iterator[tuple[Extent | None, Batch]]:
    """Gives the batch's rows by where they were read. None stands for rows that come from no row of these."""
    if not len(batch):
        return
    if batch.place:  # positions can be off while a size is an estimate, but the place never is
        extents = [extent for extent in extents if batch.place.source in extent.sources]
        if len(extents) == 1:
            yield extents[0], batch
            return
    starts = [*(extent.start for extent in extents), NO_ORIGIN]
    indexes = defaultdict(list)
    for index, origin in enumerate(batch.origins):
        indexes[bisect_right(starts, origin) - 1].append(index)
    for number, chosen in indexes.items():
        extent = extents[number] if 0 <= number < len(extents) else None
        yield extent, batch if len(chosen) == len(batch) else batch.take(chosen)


def sources_of(batch: Batch, plan: Plan) -> list[Sequence[Source]]:
    """For each row, the main source that it was read from, or all of them if a step made it anew."""
    sources = list(plan.group().values())
    ends = list(accumulate(source.size for source in sources))
    return [sources if origin == NO_ORIGIN else [sources[bisect_right(ends, origin)]] for origin in batch.origins]
