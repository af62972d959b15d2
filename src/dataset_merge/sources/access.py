"""Finds a dataset or the runs of an Actor or Task, and says what to do when a source cannot be read."""

import re
from contextlib import AbstractContextManager, nullcontext

from dataset_merge.errors import Code, RunError
from dataset_merge.sinks.dataset import WRITE_FIX
from dataset_merge.sinks.master import BEFORE, find_named
from dataset_merge.sources.references import Reference, parse_run_owner
from dataset_merge.sources.wanted import MAIN, History, SourceRequest
from dataset_merge.storages.interface import DatasetInfo, RunInfo, Storage, absent_if_forbidden, reading, writing

_DATASET_FIX = (
    'Check that your account can open it. Under limited permissions, pick the dataset itself in "datasetIds": run IDs '
    'need full permissions, and a webhook must pass "datasetIds": ["{{resource.defaultDatasetId}}"]. A shareable '
    'link with a signature goes in "files".'
)
_OTHER_FIX = 'Check that your account can open it, and run with full permissions, or pick datasets in "datasetIds".'
PAGE_RUNS = 1000
_RUNS_TO_MOVE_ON = 2


def reading_dataset(label: str) -> AbstractContextManager[None]:
    return reading(f'read the dataset "{label}"', _DATASET_FIX)


def without_dataset_names(message: str, request: SourceRequest) -> str:
    """For provenance, whose records may be shared. It calls a source by its place in the input."""
    sources = enumerate(request.groups[MAIN], 1)
    places = {source.text: f'source {number}' for number, source in sources if isinstance(source, Reference)}
    return re.sub(r'read the dataset "([^"]*)"', lambda named: f'read {places.get(named[1], "a dataset")}', message)


def reading_source(what: str) -> AbstractContextManager[None]:
    return reading(f'read {what}', _OTHER_FIX)


async def find_dataset(
    storage: Storage, reference: Reference, *, may_be_new: bool = False, replaced_list: str | None = None
) -> DatasetInfo | None:
    """With `may_be_new`, a forbidden name counts as absent. If it does exist, the attempt to create it is refused."""
    for candidate in reference.candidates:
        with absent_if_forbidden() if may_be_new and candidate.startswith('~') else nullcontext():
            if dataset := await storage.find_dataset(candidate):
                if candidate == dataset.id:
                    _refuse_an_earlier_list(dataset, replaced_list)
                return dataset
    if reference.name and not reference.names_an_owner:  # a master list has this name between its two renames
        return await find_named(storage, reference.name + BEFORE)
    return None


def _refuse_an_earlier_list(dataset: DatasetInfo, replaced_list: str | None) -> None:
    """Console's picker stores an ID, and a master list gets a new one whenever it changes."""
    name = (dataset.name or '').removesuffix(BEFORE)
    if dataset.name not in (None, name) and name.casefold() != (replaced_list or '').casefold():
        raise RunError(
            Code.INVALID_INPUT,
            f'The ID "{dataset.id}" now leads to an earlier version of the master list "{name}". Give the name '
            f'"{name}" in its place, or "{dataset.name}" if you do want the earlier version.',
        )


async def find_destination(storage: Storage, reference: Reference) -> DatasetInfo | None:
    """None for a name that the run can create. Raises if the dataset can be neither opened nor created."""
    with writing(f'write to the dataset "{reference.text}"', WRITE_FIX):
        found = await find_dataset(storage, reference, may_be_new=True)
    if found or reference.is_a_name_alone:
        return found
    raise RunError(
        Code.WRITE_REJECTED,
        f'The dataset "{reference.text}" does not exist. To have it created, give its name alone, with no username.',
    )


async def list_history(storage: Storage, history: History) -> list[RunInfo] | None:
    """Newest first, within inclusive bounds. None when there is no such Task or Actor."""
    reference = parse_run_owner(history.owner).replace('/', '~')
    owner = await storage.find_run_owner(reference)
    if owner is None and '~' not in reference:  # the API takes a bare name for an ID
        owner = await storage.find_run_owner(f'~{reference}')
    if owner is None:
        return None
    runs = list[RunInfo]()
    offset = 0
    while True:
        page = await storage.list_runs(owner, offset, PAGE_RUNS)
        ids = [run.id for run in page.items]
        if runs and runs[-1].id not in ids:
            raise _gap(history)
        runs += page.items[ids.index(runs[-1].id) + 1 :] if runs else page.items
        is_the_end = len(ids) < PAGE_RUNS and offset + len(ids) >= page.total
        if is_the_end or (runs and history.newer_than and runs[-1].started_at < history.newer_than):
            break
        if len(ids) < _RUNS_TO_MOVE_ON:
            raise _gap(history)
        # A run that starts meanwhile shifts every offset, so each page begins with the last run of the one before.
        offset += len(ids) - 1
    return [run for run in runs if _is_within(run, history)]


def _gap(history: History) -> RunError:
    return RunError(
        Code.SOURCE_GAP, f'The list of the runs of "{history.owner}" changed or broke off while it was read. Run again.'
    )


def _is_within(run: RunInfo, history: History) -> bool:
    return (history.newer_than or run.started_at) <= run.started_at <= (history.older_than or run.started_at)
