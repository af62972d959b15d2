"""Tries the first steps on only the columns by which they decide, to learn which rows are worth downloading whole.

The steps then run as usual. They get the wanted rows whole, and the others as the trial had them, and drop those again.
"""

from bisect import bisect_right
from collections.abc import AsyncIterator, Iterable, Sequence
from dataclasses import dataclass, replace
from operator import attrgetter

from dataset_merge.contract.footprint import Wanted
from dataset_merge.contract.step import Step, asked_for_by, deciding_steps, read_for
from dataset_merge.contract.work import Batches, Work
from dataset_merge.report.tally import Tally
from dataset_merge.rows.batch import Batch
from dataset_merge.rows.columns import picked
from dataset_merge.rows.paths import top_level_names
from dataset_merge.run.leg import Leg, Nowhere, Station
from dataset_merge.run.reading import FewRows, Reading
from dataset_merge.sources.reader import FEW_BYTES, Reader
from dataset_merge.sources.wanted import MAIN

REQUEST_BYTES = 300_000
"""About what could be downloaded in the time that one more request takes, as the API allows only 60 in a second."""
_SHARE_THAT_PAYS = 1 / 3


@dataclass(frozen=True)
class Trial:
    steps: int
    """How many were tried. All rows have passed them."""
    rows: FewRows

    async def check(self, batches: AsyncIterator[Batch]) -> Batches:
        """Makes sure that the steps keep no row now that they dropped in the trial, as that would not be whole."""
        ranges = self.rows.ranges
        async for batch in batches:
            for origin in batch.origins:
                at = bisect_right(ranges, origin, key=attrgetter('start'))
                if not (at and origin in ranges[at - 1]):
                    raise AssertionError('A row was kept that its trial had dropped.')
            yield batch


async def tried(steps: Sequence[Step], wanted: Wanted, reader: Reader, work: Work) -> Trial | None:
    """None if the rows are best read whole. `wanted` are the columns that must come out of the last step."""
    deciding = deciding_steps(steps)
    columns = asked_for_by(deciding, ()) or ()
    needed = read_for(steps, wanted)
    are_datasets = all(source.dataset_id for source in reader.plan.group().values())
    needs_more = needed is None or not set(needed) <= set(columns)
    if not (deciding and are_datasets and needs_more and reader.bytes_in() >= FEW_BYTES):
        return None
    examples = reader.shaped(list(reader.last_rows.values()))
    if 2 * sum(map(len, picked(examples, top_level_names(columns)))) > sum(map(len, examples)):
        return None  # those columns are most of a row
    wanted_rows = _Ranges(reader.bytes_in(), reader.plan.size())
    tally = Tally(len(deciding))
    stations = [Station(step, counts, step.run) for step, counts in zip(deciding, tally.steps, strict=True)]
    reading = Reading(reader, MAIN, tally.read, few_rows=FewRows([], columns))
    reader.keep_the_columns(columns)
    leg = Leg(reading, stations, Nowhere(()), replace(work, notices=work.notices.unheard()), tally)
    async for batch in leg.results():
        wanted_rows.add(batch.origins)
        if not wanted_rows.may_be_few(tally.read.rows_out):
            await reader.stop_keeping()
            return None
    return Trial(len(deciding), FewRows(wanted_rows.ranges, columns))


class _Ranges:
    """The wanted rows, with those between them that are quicker to read than to skip."""

    def __init__(self, total_bytes: int, rows: int) -> None:
        self._row_bytes = total_bytes / rows
        self._total_bytes = total_bytes
        self._gap_max = REQUEST_BYTES / 2 / self._row_bytes
        self.ranges: list[range] = []

    def may_be_few(self, rows_read: int) -> bool:
        """It allows for a run of wanted rows at the start, as in a history with the newest first."""
        cost = sum(len(each) * self._row_bytes + REQUEST_BYTES for each in self.ranges)
        return cost <= _SHARE_THAT_PAYS * max(rows_read * self._row_bytes, _SHARE_THAT_PAYS * self._total_bytes)

    def add(self, origins: Sequence[int]) -> None:
        added = self._joined((origin, origin + 1) for origin in sorted(origins))
        self.ranges = self._joined(sorted((each.start, each.stop) for each in [*self.ranges, *added]))

    def _joined(self, bounds: Iterable[tuple[int, int]]) -> list[range]:
        starts: list[int] = []
        stops: list[int] = []
        for start, stop in bounds:
            if not stops or start - stops[-1] > self._gap_max:
                starts.append(start)
                stops.append(stop)
            elif stop > stops[-1]:
                stops[-1] = stop
        return list(map(range, starts, stops))
