"""What the platform knows about the run that made a dataset."""

from datetime import UTC, datetime

from dataset_merge.concurrency import map_together
from dataset_merge.errors import RunError
from dataset_merge.sources.access import reading_source
from dataset_merge.sources.plan import Obstacle, Source
from dataset_merge.sources.planner import PARALLEL_LOOKUPS
from dataset_merge.storages.interface import Storage

RunFacts = dict[str, str | None]
"""What is known of a run, keyed by provenance field."""


async def find_runs(storage: Storage, sources: list[Source]) -> dict[str, RunFacts]:
    """Gives the facts of each dataset's own run by dataset ID, leaving out those whose run cannot be read."""
    by_dataset = {source.dataset_id: source for source in sources if source.dataset_id}
    found = await map_together(lambda source: _find_run(storage, source), by_dataset.values(), PARALLEL_LOOKUPS)
    return {dataset_id: facts for dataset_id, facts in zip(by_dataset, found, strict=True) if facts}


def timestamp(moment: datetime) -> str:
    return moment.astimezone(UTC).isoformat(timespec='milliseconds').replace('+00:00', 'Z')


async def _find_run(storage: Storage, source: Source) -> RunFacts | None:
    try:
        with reading_source(f'the run behind source {source.number}'):
            run = await storage.find_run(source.run_id) if source.run_id else None
    except RunError as error:
        if Obstacle.behind(error):
            return None
        raise
    # A named dataset cites the run that created it, though any other may have written its rows.
    if run is None or run.dataset_id != source.dataset_id:
        return None
    return {
        'actorId': run.actor_id,
        'taskId': run.task_id,
        'runId': run.id,
        'buildId': run.build_id,
        'buildNumber': run.build_number,
        'runStatus': run.status,
        'runStartedAt': timestamp(run.started_at),
        'runFinishedAt': timestamp(run.finished_at) if run.finished_at else None,
    }
