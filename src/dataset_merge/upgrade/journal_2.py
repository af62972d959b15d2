"""Format 2 staged no baseline for a new row of `changes`, and made it from the row as that was sent."""

from msgspec.structs import replace

from dataset_merge.machine import Machine
from dataset_merge.memory.store import STORED_IDENTITY_BYTES
from dataset_merge.recipe.recipe import Recipe
from dataset_merge.rows.batch import Batch, Tag
from dataset_merge.sinks.journal import Journal
from dataset_merge.sinks.staging import Parts
from dataset_merge.sinks.state import Progress
from dataset_merge.steps.changes import Changes
from dataset_merge.steps.watching import Watch

_MADE_WHEN_SENT = b'?'


async def with_whole_baselines(journal: Journal, recipe: Recipe, machine: Machine) -> Progress:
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
