"""The sources as users think of them: each dataset, file or sheet by itself, and a whole history as one."""

from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import accumulate, groupby
from typing import NamedTuple

from dataset_merge.rows.batch import NO_ORIGIN, Batch
from dataset_merge.sources.plan import Plan, Source

A_SHEET = 'the sheet'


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
