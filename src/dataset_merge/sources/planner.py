"""Looks up what the user asked for, counts it, and freezes the result."""

import asyncio
import os
import random
from collections.abc import Awaitable
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import datetime

from dataset_merge.concurrency import map_together, together
from dataset_merge.door import Door
from dataset_merge.errors import Code, RunError
from dataset_merge.sinks.master import find_list
from dataset_merge.sources.access import find_dataset, find_destination, list_history, reading_dataset, reading_source
from dataset_merge.sources.copies import Copies
from dataset_merge.sources.counting import Counting
from dataset_merge.sources.downloaded import Downloaded
from dataset_merge.sources.plan import Obstacle, Plan, Source, Unreadable, apply_slice, keep_first
from dataset_merge.sources.references import Reference
from dataset_merge.sources.wanted import (
    COMPARED,
    DECISIONS,
    FILTER,
    MAIN,
    MASTER,
    Copied,
    History,
    SourceRequest,
    WantedSource,
)
from dataset_merge.storages.interface import DatasetInfo, RefusedError, RunInfo, Tail, writing
from dataset_merge.wording import listed

PARALLEL_LOOKUPS = 24
_INSTEAD_OF_APPENDING = (
    'To keep it as a master list, set "outputWrite" to "upsert" or "replace". To add only what it lacks, move it from '
    'the sources to "datasetIdsOfFilterItems".'
)


@dataclass
class _Found:
    sources: list[Source] = field(default_factory=list)
    missing: list[str] = field(default_factory=list)
    unreadable: list[Unreadable] = field(default_factory=list)
    has_empty_history: bool = False


class Planner:
    def __init__(self, door: Door, request: SourceRequest, copies: Copies, downloaded: Downloaded) -> None:
        self._counting = Counting(door, request, downloaded)
        self._storage = door.storage
        self._request = request
        self._copies = copies
        self._own_run_id = door.run_id
        self._own_dataset = DatasetInfo(door.dataset_id, 0) if door.run_id else None
        self._counted: dict[str, asyncio.Future[Tail]] = {}
        self._lists_absent_output = False
        self._master: DatasetInfo | None = None
        self.missing: list[str] = []
        self.last_rows: dict[int, bytes] = {}
        """Each main dataset's last row, by its index in the plan. Counting read it anyway, and it shows the columns."""

    async def make_plan(self, now: datetime) -> Plan:
        groups = self._request.groups
        self._master = await self._find_master()
        output, quarantine, mirror, *found = await together(
            self._find_output(),
            self._find_quarantine(),
            self._find_mirror(),
            *(self._find_group(*group) for group in groups.items()),
        )
        by_group = dict(zip(groups, found, strict=True))
        whole = _joined(found)
        main = by_group[MAIN]
        self.missing = whole.missing
        if main.missing and not (main.sources or main.has_empty_history or self._request.skip_unreadable):
            raise none_found(main.missing)
        if missing_lists := by_group.get(FILTER, _Found()).missing:
            raise none_found(missing_lists, 'A list of rows to leave out must work, so nothing was written. ')
        if missing_snapshots := by_group.get(COMPARED, _Found()).missing:
            raise none_found(missing_snapshots, 'There is nothing to compare with, so nothing was written. ')
        if missing_answers := by_group.get(DECISIONS, _Found()).missing:
            raise none_found(missing_answers, 'Without its answers the wrong rows could go, so nothing was written. ')
        self._copies.check_settings()
        _refuse_as_a_source(output if self._request.appends_to_output else None, main, _INSTEAD_OF_APPENDING)
        if self._request.appends_to_output:
            _refuse_as_a_source(output, by_group.get(COMPARED, _Found()), 'Write the changes to another dataset.')
        _refuse_as_a_source(self._own_dataset, whole, 'It is the dataset of this run. Name another.')
        _refuse_as_a_source(quarantine, main, 'Give the pipeline\'s "quarantine" a dataset of its own.')
        _refuse_as_a_source(mirror, main, 'Give "outputDatasetName" a dataset of its own.')
        for source in whole.sources:
            source.is_own_output = _is_dataset(source, output)
        is_output_listed = self._lists_absent_output or any(
            source.is_own_output and source.group == FILTER for source in whole.sources
        )
        for master in by_group.get(MASTER, _Found()).sources:
            for source in by_group[FILTER].sources:
                source.is_own_output = _are_the_same(source, master)
        apply_slice(main.sources, self._request.offset, self._request.limit, combined=self._request.slice_combined)
        if self._request.preview_rows:
            keep_first(main.sources, self._request.preview_rows)
        for index, source in enumerate(whole.sources):
            is_read_to_its_end = source.group == MAIN and source.start < source.stop == source.count
            if is_read_to_its_end and source.dataset_id and (row := self._counted[source.dataset_id].result().last_row):
                self.last_rows[index] = row
        secret = random.SystemRandom().getrandbits(64)
        return Plan(whole.sources, whole.missing, secret, now, whole.unreadable, is_output_listed)

    @property
    def _master_name(self) -> Reference | None:
        return next(
            (reference for reference in self._request.groups.get(MASTER, ()) if isinstance(reference, Reference)), None
        )

    async def _find_master(self) -> DatasetInfo | None:
        """It is looked up once, so that every input that names it gets the same dataset."""
        if not (reference := self._master_name):
            return None
        with reading_dataset(reference.text):
            found = await find_list(self._storage, reference.name or '')
            has_that_id = False
            with suppress(RefusedError):
                has_that_id = bool(not found and reference.run_id and await self._storage.find_dataset(reference.text))
        if has_that_id:
            raise RunError(
                Code.INVALID_INPUT,
                '"outputDatasetId" is an ID, and with this "outputWrite" the list gets a new one in each run. Give the '
                "list's name.",
            )
        return found

    async def _find_output(self) -> DatasetInfo | None:
        """A destination that cannot be used fails here, so that a dry run fails as the real run would."""
        if not (output := self._request.own_output):
            return None
        if self._request.appends_to_output:
            return await find_destination(self._storage, output)
        with reading_dataset(output.text), suppress(RefusedError):
            return await find_dataset(self._storage, output)
        return None

    async def _find_quarantine(self) -> DatasetInfo | None:
        quarantine = self._request.quarantine
        return await find_destination(self._storage, quarantine) if quarantine else None

    async def _find_mirror(self) -> DatasetInfo | None:
        with suppress(RunError):  # a mirror that fails does not stop the run
            return await find_destination(self._storage, self._request.mirror) if self._request.mirror else None
        return None

    async def _find_group(self, group: str, wanted: list[WantedSource]) -> _Found:
        return _joined(await map_together(lambda item: self._find(group, *item), enumerate(wanted), PARALLEL_LOOKUPS))

    async def _find(self, group: str, index: int, wanted: WantedSource) -> _Found:
        found = await self._unless_unreadable(group, self._look_up(group, index, wanted))
        number = index + 1
        for source in found.sources:
            source.number = number
        if self._request.skip_unreadable and group == MAIN:
            obstacles = [Obstacle.NOT_FOUND for _ in found.missing] + [each.obstacle for each in found.unreadable]
            found.unreadable = [Unreadable(number, obstacle) for obstacle in obstacles]
            found.missing = [each.label for each in found.unreadable]
        return found

    async def _unless_unreadable(self, group: str, finding: Awaitable[_Found]) -> _Found:
        try:
            return await finding
        except RunError as error:
            if self._request.skip_unreadable and group == MAIN and (obstacle := Obstacle.behind(error)):
                return _Found(unreadable=[Unreadable(0, obstacle)])  # `_find` numbers it
            raise

    async def _look_up(self, group: str, index: int, wanted: WantedSource) -> _Found:
        if isinstance(wanted, Reference):
            return await self._find_reference(group, wanted)
        if isinstance(wanted, History):
            return await self._find_history(group, wanted)
        return await self._copy(group, index, wanted)

    async def _find_reference(self, group: str, reference: Reference) -> _Found:
        is_the_master = reference.same_name_as(self._master_name)
        if is_the_master and not self._master and group in (MASTER, FILTER) and not reference.names_an_owner:
            return _Found()
        with reading_dataset(reference.text):
            if is_the_master and self._master and not reference.names_an_owner:
                return await self._count(group, reference.text, self._master)
            is_the_output = group == FILTER and reference.same_name_as(self._request.own_output)
            may_be_absent = is_the_output or bool(reference.run_id)
            dataset = await find_dataset(
                self._storage, reference, may_be_new=may_be_absent, replaced_list=self._request.replaced_list
            )
            run = await self._storage.find_run(reference.run_id) if reference.run_id and not dataset else None
            if reference.run_id and not (dataset or run or is_the_output):
                # A 403 on the name was passed over in case this was a run ID. It is not, so ask again and report it.
                dataset = await find_dataset(self._storage, reference)
            if dataset:
                return await self._count(group, reference.text, dataset)
        if run and (found := await self._find_run_dataset(group, run)).sources:
            return found
        if group == FILTER and await self._is_the_absent_output(reference):
            self._lists_absent_output = True
            return _Found()
        return _Found(missing=[reference.text])

    async def _is_the_absent_output(self, reference: Reference) -> bool:
        output = self._request.own_output
        if not (output and reference.same_name_as(output)) or await self._find_output():
            return False
        if not (reference.names_an_owner and self._request.may_create_output and output.name) or output.names_an_owner:
            return True
        # A run cannot ask for its own username. Only once the output exists does it show whose name that is.
        with writing(f'create the dataset "{output.text}"'):
            await self._storage.open_dataset(output.name)
            return await find_dataset(self._storage, reference) is not None

    async def _find_history(self, group: str, history: History) -> _Found:
        with reading_source(f'the runs of "{history.owner}"'):
            runs = await list_history(self._storage, history)
        if runs is None:
            return _Found(missing=[history.owner])
        others = [run for run in runs if run.id != self._own_run_id]
        found = await map_together(
            lambda run: self._unless_unreadable(group, self._find_run_dataset(group, run)), others, PARALLEL_LOOKUPS
        )
        return _joined(found) if found else _Found(has_empty_history=True)

    async def _find_run_dataset(self, group: str, run: RunInfo) -> _Found:
        if not run.dataset_id:
            return _Found()
        with reading_dataset(run.dataset_id):
            dataset = await self._storage.find_dataset(run.dataset_id)
            return await self._count(group, dataset.id, dataset, run) if dataset else _Found(missing=[run.dataset_id])

    async def _count(self, group: str, label: str, dataset: DatasetInfo, run: RunInfo | None = None) -> _Found:
        if dataset.id not in self._counted:  # a dataset that is named twice has the same rows both times
            self._counted[dataset.id] = asyncio.ensure_future(self._counting.tail(group, dataset, run))
        tail = await self._counted[dataset.id]
        source = Source(
            group=group,
            label=label,
            count=tail.count,
            stop=tail.count,
            row_bytes=len(tail.last_row or b''),
            dataset_id=dataset.id,
            run_id=run.id if run else dataset.run_id,
            time=dataset.created_at,
        )
        return _Found([source])

    async def _copy(self, group: str, index: int, wanted: Copied) -> _Found:
        label, copy = await self._copies.make(group, index, wanted)
        if copy is None:
            return _Found(missing=[] if group == MASTER else [label])
        source = Source(group=group, label=label, count=copy.count, stop=copy.count, copy_of=index)
        source.sha256 = copy.sha256
        source.is_estimate = copy.is_estimate
        source.is_table = copy.is_table
        source.fills_every_column = copy.fills_every_column
        source.sheets = copy.sheets
        source.time = copy.changed_at
        return _Found([source])


def _refuse_as_a_source(destination: DatasetInfo | None, main: _Found, fix: str) -> None:
    for source in main.sources:
        if _is_dataset(source, destination):
            raise doubled(source, fix)


def _is_dataset(source: Source, dataset: DatasetInfo | None) -> bool:
    return dataset is not None and source.dataset_id == dataset.id


def _are_the_same(one: Source, other: Source) -> bool:
    if one.dataset_id or other.dataset_id:
        return one.dataset_id == other.dataset_id
    return os.path.realpath(one.label) == os.path.realpath(other.label)


def doubled(source: Source, fix: str) -> RunError:
    return RunError(
        Code.INVALID_INPUT,
        f'"{source.label}" is both a source and a dataset to append to, so its rows would be doubled. {fix}',
    )


def none_found(missing: list[str], consequence: str = '') -> RunError:
    return RunError(
        Code.SOURCE_NOT_FOUND,
        f'Not found: {listed(missing)}. {consequence}Check the spelling. A dataset of another account is '
        '"username~name", and unnamed datasets and uploads expire after some days.',
    )


def _joined(parts: list[_Found]) -> _Found:
    return _Found(
        [source for part in parts for source in part.sources],
        [name for part in parts for name in part.missing],
        [each for part in parts for each in part.unreadable],
        any(part.has_empty_history for part in parts),
    )
