"""Turns a journal of an earlier format into the current structure. Its staged rows are used as they are."""

from dataclasses import replace as replace_field
from typing import Any

import msgspec
import zstandard
from msgspec.structs import replace

from dataset_merge.closing.provenance.step import Provenance
from dataset_merge.contract.step import Step
from dataset_merge.errors import Code, RunError
from dataset_merge.machine import Machine
from dataset_merge.memory.store import STORED_IDENTITY_BYTES
from dataset_merge.recipe.recipe import Recipe
from dataset_merge.rows import codec
from dataset_merge.rows.batch import Batch, Place, Tag
from dataset_merge.sinks.journal import Journal, Older, Parts
from dataset_merge.sinks.ledger import Ledger
from dataset_merge.sinks.state import (
    LISTS_STAGE,
    Answers,
    Blob,
    Bookmark,
    DestinationState,
    Manifest,
    Position,
    Progress,
)
from dataset_merge.sources.plan import Plan
from dataset_merge.sources.wanted import FILTER, MAIN
from dataset_merge.steps.changes import Changes
from dataset_merge.steps.deduplicate import Deduplicate
from dataset_merge.steps.watching import Watch
from dataset_merge.upgrade.spellings import SeenInFormat1

_HEX_DIGITS = 2 * STORED_IDENTITY_BYTES
_COUNTS = {
    'duplicates': 'duplicates',
    'withoutKey': 'withoutKey',
    'dropped': 'dropped',
    'quarantined': 'rejected',
    'added': 'added',
}
_MADE_WHEN_SENT = b'?'


def older_plan(older: Older) -> Plan:
    pipeline = {'pipeline': older.frozen.get('pipeline'), 'inputGroups': older.frozen.get('pipelineInputs', {})}
    plan = msgspec.convert(older.frozen['plan'] | pipeline, Plan)
    for source in plan.sources:  # this build copies a file to other bytes, so only its row count can be checked
        source.sha256 = None
    if 'other' in plan.input_groups:  # the join section's name for its dataset
        plan.input_groups[''] = plan.input_groups['other']
    return plan


async def upgraded(older: Older, journal: Journal, recipe: Recipe, plan: Plan, machine: Machine) -> Progress:
    frozen = older.frozen
    stored = older.progress
    states = msgspec.convert(stored.get('lanes', {}), dict[str, DestinationState])
    job = stored.get('job', {})
    answers = Answers(
        memory_secret=frozen.get('memory'),
        remembered=Blob(*frozen['remembered']) if 'remembered' in frozen else None,
        source_runs=frozen.get('runs'),
        conclusion=job if 'totals' in job else None,
        upgraded_from=older.version,
    )
    if result := stored.get('result'):
        return Progress(states, None, answers, _tally(result, recipe, job.get('job', {})))
    if recipe.rows_max is not None:
        return Progress(states, _provenance_bookmark(stored.get('bookmark'), recipe, plan), answers)
    if recipe.staged_legs and job:
        shared = msgspec.convert(job.get('shared'), Blob | None)
        answers = replace(answers, stages=await _stages(job, journal, recipe, plan, machine), shared_object=shared)
    return Progress(states, None, answers)


async def steps_as_they_were(recipe: Recipe, ledger: Ledger, plan: Plan) -> tuple[Step, ...]:
    """Provenance had no profile to fall back on, and a stage kept the identities of earlier rows and not the rows."""
    steps = [
        replace_field(step, may_fall_back=False) if isinstance(step, Provenance) else step for step in recipe.steps
    ]
    for number, leg in enumerate(recipe.staged_legs):
        manifest = ledger.answers.stages.get(str(number), Manifest())
        packed = [await ledger.journal.fetch(blob) for blob in manifest.identities]
        for at in leg.steps:
            if packed and isinstance(step := steps[at], Deduplicate):
                secret = ledger.answers.memory_secret if step.only_new else None
                seen = SeenInFormat1(step.key, plan.secret if secret is None else secret, packed)
                steps[at] = replace_field(step, was_seen_before=seen.holds)
    return tuple(steps)


def _tally(old: dict[str, Any], recipe: Recipe, details: dict[str, Any], rows_out: int = 0) -> dict[str, Any]:
    """Converts the counts. Format 1 had one set for the whole run, so they go to the reading and the last step."""
    read = old.get('read', 0)
    totals = {new: old.get(name, 0) for name, new in _COUNTS.items()}
    rows_out = rows_out or read + totals['added'] - totals['duplicates'] - totals['dropped'] - totals['rejected']
    counts = {str(number): {'rowsIn': read, 'rowsOut': read} for number in range(len(recipe.steps) + 1)}
    last = next((at for at in range(len(recipe.steps), 0, -1) if recipe.steps[at - 1].name != 'check-duplicates'), 0)
    counts[str(last)] |= totals | ({'rowsOut': rows_out, 'details': details} if last else {})
    return {'counts': counts, 'warnings': old.get('warnings', []), 'shortfalls': old.get('shortfalls', [])}


def _provenance_bookmark(old: dict[str, Any] | None, recipe: Recipe, plan: Plan) -> Bookmark | None:
    if old is None:
        return None
    place = old['job']
    rows = old.get('rows', {})
    tally = _tally(place['tally'], recipe, place['counts'])
    totals = place['counts']
    sent = rows.get('output', 0)
    tally['counts']['0']['lostSources'] = [*totals['unreadable'], *place['unreported']][len(plan.unreadable) :]
    last = tally['counts'][str(len(recipe.steps))]
    last |= {'rowsOut': sent, 'added': last['rejected'] + len(totals['unreadable'])}
    tally['counts'][str(len(recipe.steps) + 1)] = {'rowsIn': sent, 'rowsOut': sent}
    return Bookmark(Position(place['position'], tally), rows, old.get('freeRows', 0))


async def _stages(
    job: dict[str, Any], journal: Journal, recipe: Recipe, plan: Plan, machine: Machine
) -> dict[str, Manifest]:
    parts = Parts(journal, machine)
    positions = job.get('positions', {})
    legs = recipe.staged_legs
    untraced = [await journal.fetch(blob) for blob in msgspec.convert(job.get('toRemember', []), list[Blob])]
    blobs = msgspec.convert(job.get('parts', []), list[Blob])
    count = 0
    for blob in blobs:
        batches = _batches(zstandard.decompress(await journal.fetch(blob)), recipe, plan)
        if untraced and batches and blob is blobs[-1]:  # format 1 remembered these entries after the last row
            entries = batches[-1].tags.setdefault(Tag.ENTRIES, [None] * len(batches[-1]))
            entries[-1] = [*(entries[-1] or ()), *untraced]
        for batch in batches:
            first = recipe.sources.offset + count
            batch.origins = range(first, first + len(batch))
            count += len(batch)
            await parts.add(batch)
    tally = _tally(job.get('job', {}).get('tally', {}), recipe, job.get('job', {}), count)
    tally['counts']['0'] |= dict.fromkeys(['rowsIn', 'rowsOut'], positions[MAIN]) if MAIN in positions else {}
    main = Manifest(
        await parts.flush(),
        identities=msgspec.convert(job.get('identities', []), tuple[Blob, ...]),
        position=Position(positions.get(MAIN, 0), tally) if job.get('done') or MAIN in positions else None,
        is_calling=job.get('calling', False),
        is_done=job.get('done', False),
    )
    return {str(len(legs) - 1): main, LISTS_STAGE: Manifest(position=Position(positions.get(FILTER, 0)))}


def _batches(body: bytes, recipe: Recipe, plan: Plan) -> list[Batch]:
    """Reads a part of format 1: a line that lists its sections, then their rows. Some hold memory entries, in hex."""
    header, *lines = body.split(b'\n')
    batches = list[Batch]()
    start = 0
    waiting = None
    watch = next((step.watch for step in recipe.steps if isinstance(step, Changes)), None)
    for stem, source, count in codec.loads(header):
        rows = lines[start : start + count]
        start += count
        if stem == 'to remember':
            waiting = {Tag.ENTRIES: [(bytes.fromhex(row.decode()),) if row else None for row in rows]}
        elif stem == 'entries' and watch:
            baselines = [
                entry[_HEX_DIGITS:] or made for entry, made in zip(rows, watch.baselines(batches[-1]), strict=True)
            ]
            identities = (bytes.fromhex(entry[:_HEX_DIGITS].decode()) for entry in rows)
            batches[-1].tags[Tag.ENTRIES] = list(zip(map(bytes.__add__, identities, baselines)))
        # A section of unreported rows only puts off forgetting them, and the next run notes them again.
        elif stem != 'unreported':
            batches.append(Batch(rows, None, waiting, _place(stem, source, plan)))
            waiting = None
    return batches


def _place(stem: str, source: int, plan: Plan) -> Place | None:
    if not stem.startswith('OUTPUT-'):
        return None
    names = {f'OUTPUT-{name}' for name in (plan.sources[source].label, plan.sources[source].dataset_id)}
    return Place(source, 0 if stem in names else int(stem.rpartition('-')[2]))


async def with_whole_baselines(journal: Journal, recipe: Recipe, machine: Machine) -> Progress:
    """Formats 2 and 3 staged no baseline for a new row of `changes`, and made it from the row as that was sent."""
    progress = journal.progress
    last = recipe.steps[-1] if recipe.steps else None
    name = str(len(recipe.staged_legs) - 1)
    if progress.result or not isinstance(last, Changes) or name not in progress.answers.stages:
        return progress
    manifest = progress.answers.stages[name]
    parts = Parts(journal, machine)
    for part in manifest.parts:
        for batch in await parts.read(part):
            _add_baselines(batch, last.watch)
            await parts.add(batch)
    stages = progress.answers.stages | {name: replace(manifest, parts=await parts.flush())}
    return replace(progress, answers=replace(progress.answers, stages=stages))


def _add_baselines(batch: Batch, watch: Watch) -> None:
    tagged = batch.tags.get(Tag.ENTRIES, [])
    lacking = [
        at for at, entries in enumerate(tagged) if entries and entries[0][STORED_IDENTITY_BYTES:] == _MADE_WHEN_SENT
    ]
    for at, baseline in zip(lacking, watch.baselines(batch.take(lacking)), strict=True):
        tagged[at] = (tagged[at][0][:STORED_IDENTITY_BYTES] + baseline,)


def check_the_stages(progress: Progress, recipe: Recipe) -> None:
    """A stage's rows can be used only if this build ends their leg at the same step."""
    ends = {str(number): leg.steps.stop for number, leg in enumerate(recipe.staged_legs)}
    for name, manifest in progress.answers.stages.items():
        counted_steps = manifest.position.tally.get('counts') if manifest.position else None
        if (
            counted_steps
            and name != LISTS_STAGE
            and not progress.result
            and max(map(int, counted_steps)) != ends.get(name)
        ):
            raise RunError(
                Code.STATE_MISMATCH, 'The rows that it has staged went through other steps than they would now.'
            )
