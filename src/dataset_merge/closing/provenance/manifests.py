"""What is known of runs: those behind the sources, and this one, whose manifests name sources only by hash."""

from datetime import UTC, datetime
from hashlib import sha256
from typing import Any

from dataset_merge.closing.provenance.enricher import CANONICAL_BYTES_MAX, DEPTH_MAX
from dataset_merge.closing.provenance.profiles import (
    APIFY,
    AUTO,
    GENERIC,
    MARKED,
    MARKERS,
    NORMALIZER_VERSION,
    SCHEMA_VERSION,
    TABLES,
    RunFacts,
)
from dataset_merge.concurrency import map_together
from dataset_merge.errors import RunError
from dataset_merge.rows import codec
from dataset_merge.sources.access import reading_source
from dataset_merge.sources.plan import Obstacle, Plan, Source
from dataset_merge.sources.planner import PARALLEL_LOOKUPS
from dataset_merge.storages.interface import JSON, Storage

PROFILE_KEY = 'PROVENANCE_PROFILE.json'
RUN_KEY = 'RUN_MANIFEST.json'
ARTIFACTS_KEY = 'ARTIFACT_MANIFEST.json'
_GENERATION_RULES = {
    PROFILE_KEY: 'Made from the chosen profile and the field mappings alone.',
    RUN_KEY: 'Made from the input, the frozen plan and the counts, when the run ends.',
}
_SELF_EXCLUSION = 'Not listed, as a record cannot hold the hash of its own bytes.'


def profile_manifest(profile: str, mappings: dict[str, str]) -> dict[str, Any]:
    return {
        'profile': profile,
        'markers': MARKERS,
        'pointers': {name: TABLES[name] for name in ([*MARKED, GENERIC, APIFY] if profile == AUTO else [profile])},
        'fieldMappings': mappings,
        'limits': {'canonicalBytes': CANONICAL_BYTES_MAX, 'depth': DEPTH_MAX},
        'hashAlgorithm': 'sha256',
        'canonicalization': 'RFC 8785, with long integers kept whole and lone surrogates escaped',
    }


def run_manifest(run_id: str | None, echo: dict[str, Any], plan: Plan, result: dict[str, Any]) -> dict[str, Any]:
    sources = [
        {
            'sourceNumber': source.number,
            'datasetIdHash': hashed(source.dataset_id) if source.dataset_id else None,
            'contentHash': source.sha256,
            'rows': source.count,
            'firstOffset': source.start,
        }
        for source in plan.group().values()
    ]
    return {'runId': run_id, 'plannedAt': timestamp(plan.made_at), 'input': echo, 'sources': sources} | result


def as_records(profile: dict[str, Any], run: dict[str, Any]) -> dict[str, bytes]:
    """Gives the three records by key, in the order in which to write them."""
    records = {PROFILE_KEY: _versioned(profile), RUN_KEY: _versioned(run)}
    artifacts = [
        {
            'key': key,
            'contentType': JSON,
            'byteLength': len(body),
            'sha256': sha256(body).hexdigest(),
            'schemaVersion': SCHEMA_VERSION,
            'generationRule': _GENERATION_RULES[key],
        }
        for key, body in records.items()
    ]
    listing = {'artifacts': artifacts, 'selfExclusion': {'key': ARTIFACTS_KEY, 'rule': _SELF_EXCLUSION}}
    return records | {ARTIFACTS_KEY: _versioned(listing)}


def hashed(text: str) -> str:
    return sha256(text.encode(errors='backslashreplace')).hexdigest()


def _versioned(content: dict[str, Any]) -> bytes:
    return codec.dumps_indented({'schemaVersion': SCHEMA_VERSION, 'normalizerVersion': NORMALIZER_VERSION} | content)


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
