"""Keeps a resumed run from repeating rows that other runs delivered while it was stopped."""

from collections.abc import Iterator
from contextlib import closing

from dataset_merge.contract.work import Counts, Work
from dataset_merge.memory.store import STORED_IDENTITY_BYTES
from dataset_merge.recipe.recipe import Recipe
from dataset_merge.rows.batch import Batch, Tag
from dataset_merge.rows.keys import IDENTITY_BYTES, Identities, Key, KeyReader, split_identities, widened
from dataset_merge.sinks.ledger import OUTPUT
from dataset_merge.sinks.read_back import ReadBack
from dataset_merge.sinks.state import Blob, DestinationState, Overtaken
from dataset_merge.spill.seen import Seen
from dataset_merge.steps.deduplicate import Deduplicate


class DeliveredMeanwhile:
    """Leaves the rows that are already delivered out of the output.

    What other runs added is frozen in the journal, and applies only to rows that no process can have sent. Every later
    process therefore still numbers the rows alike.
    """

    def __init__(self, recipe: Recipe, work: Work) -> None:
        self._recipe = recipe
        self._work = work
        self._overtaken: list[tuple[int, Seen, Seen]] = []

    async def open(self) -> None:
        ledger = self._work.ledger
        output = ledger.stored.destinations.get(OUTPUT)
        latest = Overtaken(output.reserved if output else 0, await self._remembered(), await self._listed(output))
        earlier = ledger.answers.overtaken[-1] if ledger.answers.overtaken else Overtaken(0)
        if (latest.remembered, latest.listed) not in ((earlier.remembered, earlier.listed), (None, None)):
            await ledger.keep(overtaken=(*ledger.answers.overtaken, latest))
        for each in ledger.answers.overtaken:
            sets = [
                await self._load(blob, size)
                for blob, size in ((each.remembered, STORED_IDENTITY_BYTES), (each.listed, IDENTITY_BYTES))
            ]
            self._overtaken.append((each.from_row, sets[0], sets[1]))

    def leave_out(self, batch: Batch, next_row: int, counts: Counts) -> None:
        verdicts = [
            (row, list(self._verdicts(batch, remembered, listed))) for row, remembered, listed in self._overtaken
        ]
        mask = []
        for index in range(len(batch) if verdicts else 0):
            reason = next((each[index] for from_row, each in verdicts if next_row >= from_row and each[index]), None)
            mask.append(reason is None)
            next_row += reason is None
            counts.duplicates += reason is not None
            counts.remembered += reason == 'remembered'
            counts.excluded += reason == 'excluded'
        if verdicts:
            batch.keep(mask)

    def _verdicts(self, batch: Batch, remembered: Seen, listed: Seen) -> Iterator[str | None]:
        key = self._recipe.key
        memory = self._work.memory
        by_rule = map(listed.holds, self._keys(key, batch)) if key and listed else ()
        is_listed = [any(each) for each in zip([False] * len(batch), *by_rule, strict=True)]
        tagged = (batch.tags.get(Tag.ENTRIES) if remembered else None) or [None] * len(batch)
        identities = [[memory.identities_in(entry) for entry in entries or ()] if memory else [] for entries in tagged]
        is_held = iter(
            remembered.holds(widened([identity for row in identities for entry in row for identity in entry]))
        )
        for row, is_excluded in zip(identities, is_listed, strict=True):
            known = [max([next(is_held) for _ in entry]) for entry in row]
            yield 'excluded' if is_excluded else 'remembered' if known and all(known) else None

    def _keys(self, key: Key, batch: Batch) -> list[Identities]:
        """Gives the identities of output rows for each rule, reading the rows as if they were a list to leave out."""
        batch = batch.part()
        for lists in (step.lists for step in self._recipe.steps if isinstance(step, Deduplicate) and step.lists):
            lists.other_names.apply(batch, self._work)
        return KeyReader(key, self._work.plan.secret).read(batch).by_rule

    async def _remembered(self) -> Blob | None:
        memory = self._work.memory
        return await self._stage(await memory.added_by_others() if memory and memory.follows_rows else b'')

    async def _listed(self, output: DestinationState | None) -> Blob | None:
        """Stages the keys that the output has gained since the last checkpoint, if it is also a list to leave out."""
        work = self._work
        key = self._recipe.key
        last = self._recipe.steps[-1] if self._recipe.steps else None
        if not (output and key and work.plan.is_own_output_listed) or output.holds_records:
            return None
        # After a kill, the output's gains may include this run's own rows. Their keys would wrongly leave out later
        # rows, unless no two rows of the run can share a key.
        has_distinct_keys = (
            isinstance(last, Deduplicate) and last.key == key and not (key.rules or last.gives_duplicates)
        )
        if output.reserved > output.settled and not has_distinct_keys:
            return None
        found: set[bytes | None] = set()
        with closing(ReadBack(work.door.storage, output.target, work.door.machine.scratch)) as dataset:
            count = await dataset.count(output.offset)
            await dataset.read(
                output.offset,
                count,
                lambda rows: found.update(*self._keys(key, Batch(rows))),
            )
        return await self._stage(b''.join(sorted(filter(None, found))))

    async def _stage(self, identities: bytes) -> Blob | None:
        return await self._work.ledger.journal.stage(identities) if identities else None

    async def _load(self, blob: Blob | None, size: int) -> Seen:
        seen = Seen()
        seen.add(widened(split_identities(await self._work.ledger.journal.fetch(blob), size)) if blob else [])
        return seen
