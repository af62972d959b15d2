"""Keeps a resumed run from repeating rows that other runs delivered while it was stopped."""

from collections.abc import Iterator
from contextlib import closing
from typing import NamedTuple

from dataset_merge.contract.closing import Delivery
from dataset_merge.contract.counts import Counts
from dataset_merge.contract.work import Work
from dataset_merge.memory.store import STORED_IDENTITY_BYTES
from dataset_merge.recipe.recipe import OwnKey
from dataset_merge.rows.batch import Batch, Tag
from dataset_merge.rows.keys import IDENTITY_BYTES, Identities, KeyReader, split_identities, widened
from dataset_merge.sinks.ledger import OUTPUT
from dataset_merge.sinks.read_back import ReadBack
from dataset_merge.sinks.state import Blob, DestinationState, SentByOthers
from dataset_merge.spill.seen import Seen


class _ByOthers(NamedTuple):
    from_row: int
    remembered: Seen
    listed: Seen


class DeliveredMeanwhile:
    """Leaves the rows that are already delivered out of the output.

    What other runs added is frozen in the journal, and applies only from a fixed row on. Every later process therefore
    still numbers the rows alike.
    """

    def __init__(self, own_key: OwnKey | None, delivery: Delivery, work: Work) -> None:
        self._own_key = own_key
        self._delivery = delivery
        self._work = work
        self._by_others: list[_ByOthers] = []

    async def open(self) -> None:
        ledger = self._delivery.ledger
        output = ledger.stored.destinations.get(OUTPUT)
        latest = SentByOthers(self._first_row_to_judge(output), await self._remembered(), await self._listed(output))
        earlier = ledger.answers.sent_by_others[-1] if ledger.answers.sent_by_others else SentByOthers(0)
        if (latest.remembered, latest.listed) not in ((earlier.remembered, earlier.listed), (None, None)):
            await ledger.keep(sent_by_others=(*ledger.answers.sent_by_others, latest))
        for sent in ledger.answers.sent_by_others:
            remembered = await self._load(sent.remembered, STORED_IDENTITY_BYTES)
            listed = await self._load(sent.listed, IDENTITY_BYTES)
            self._by_others.append(_ByOthers(sent.from_row, remembered, listed))

    def leave_out(self, batch: Batch, next_row: int, counts: Counts) -> None:
        if not self._by_others:
            return
        verdicts = [
            (sent.from_row, list(self._verdicts(batch, sent.remembered, sent.listed))) for sent in self._by_others
        ]
        mask = []
        for index in range(len(batch)):
            reason = next((each[index] for from_row, each in verdicts if next_row >= from_row and each[index]), None)
            mask.append(reason is None)
            next_row += reason is None
            counts.duplicates += reason is not None
            counts.remembered += reason == 'remembered'
            counts.excluded += reason == 'excluded'
        batch.keep(mask)

    def _first_row_to_judge(self, output: DestinationState | None) -> int:
        """Rows that were in flight keep their numbers, unless the next run has remembered those that arrived."""
        if not output:
            return 0
        memory = self._work.memory
        return output.settled if memory and memory.can_be_read_from_the_output else output.reserved

    def _verdicts(self, batch: Batch, remembered: Seen, listed: Seen) -> Iterator[str | None]:
        memory = self._work.memory
        by_rule = map(listed.holds, self._keys(self._own_key, batch)) if self._own_key and listed else ()
        is_listed = [any(each) for each in zip([False] * len(batch), *by_rule, strict=True)]
        tagged = (batch.tags.get(Tag.ENTRIES) if remembered else None) or [None] * len(batch)
        identities = [[memory.identities_in(entry) for entry in entries or ()] if memory else [] for entries in tagged]
        is_held = iter(
            remembered.holds(widened([identity for row in identities for entry in row for identity in entry]))
        )
        for row, is_excluded in zip(identities, is_listed, strict=True):
            known = [max([next(is_held) for _ in entry]) for entry in row]
            if is_excluded:
                yield 'excluded'
            else:
                yield 'remembered' if known and all(known) else None

    def _keys(self, own_key: OwnKey, batch: Batch) -> list[Identities]:
        """Gives the identities of output rows for each rule, reading the rows as if they were a list to leave out."""
        batch = batch.part()
        if own_key.names_in_lists:
            own_key.names_in_lists.apply(batch, self._work)
        return KeyReader(own_key.key, self._delivery.plan.secret).read(batch).by_rule

    async def _remembered(self) -> Blob | None:
        memory = self._work.memory
        return await self._stage(await memory.added_by_others() if memory and memory.follows_rows else b'')

    async def _listed(self, output: DestinationState | None) -> Blob | None:
        """Stages the keys that the output has gained since the last checkpoint, if it is also a list to leave out."""
        door = self._delivery.door
        own_key = self._own_key
        if not (output and own_key and self._delivery.plan.is_own_output_listed) or output.holds_records:
            return None
        # After a kill, the output's gains may include this run's own rows. Their keys would wrongly leave out later
        # rows, unless no two rows of the run can share a key.
        if output.reserved > output.settled and not own_key.is_unique_in_the_output:
            return None
        found: set[bytes | None] = set()
        with closing(ReadBack(door.storage, output.target, door.machine.scratch)) as dataset:
            count = await dataset.count(output.offset)
            await dataset.read(output.offset, count, lambda rows: found.update(*self._keys(own_key, Batch(rows))))
        return await self._stage(b''.join(sorted(filter(None, found))))

    async def _stage(self, identities: bytes) -> Blob | None:
        return await self._delivery.ledger.journal.stage(identities) if identities else None

    async def _load(self, blob: Blob | None, size: int) -> Seen:
        seen = Seen()
        seen.add(widened(split_identities(await self._delivery.ledger.journal.fetch(blob), size)) if blob else [])
        return seen
