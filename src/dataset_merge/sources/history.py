"""The runs of an Actor or Task."""

from dataset_merge.errors import Code, RunError
from dataset_merge.sources.references import parse_run_owner
from dataset_merge.sources.wanted import History
from dataset_merge.storages.interface import RunInfo, Storage

PAGE_RUNS = 1000
_RUNS_TO_MOVE_ON = 2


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
