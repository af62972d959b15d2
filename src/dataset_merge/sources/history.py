"""The runs of an Actor or Task."""

from dataset_merge.errors import Code, RunError
from dataset_merge.sources.wanted import History
from dataset_merge.storage.interface import RunInfo, Storage

PAGE_RUNS = 1000


async def list_history(storage: Storage, history: History) -> list[RunInfo] | None:
    """Newest first, within inclusive bounds. None when there is no such Task or Actor."""
    reference = history.owner.replace('/', '~')
    owner = await storage.find_run_owner(reference)
    if owner is None and '~' not in reference:  # the API takes a bare name for an ID
        owner = await storage.find_run_owner(f'~{reference}')
    if owner is None:
        return None
    page = await storage.list_runs(owner, 0, PAGE_RUNS)
    runs, offset = list(page), 0
    while len(page) == PAGE_RUNS and not (history.newer_than and runs[-1].started_at < history.newer_than):
        # A run that starts meanwhile shifts every offset, so each page overlaps the last and is anchored in it.
        offset += PAGE_RUNS - 1
        page = await storage.list_runs(owner, offset, PAGE_RUNS)
        ids = [run.id for run in page]
        if runs[-1].id not in ids:
            raise RunError(
                Code.SOURCE_GAP, f'The runs of "{history.owner}" changed while they were being listed. Run again.'
            )
        runs += page[ids.index(runs[-1].id) + 1 :]
    return [run for run in runs if _is_within(run, history)]


def _is_within(run: RunInfo, history: History) -> bool:
    return (history.newer_than or run.started_at) <= run.started_at <= (history.older_than or run.started_at)
