"""Gives the rows that are new, changed or removed since a snapshot, by the same comparison as a memory's."""

from collections import Counter
from dataclasses import dataclass
from itertools import compress

import numpy as np
from numpy.typing import NDArray

from dataset_merge.contract.step import Rows
from dataset_merge.contract.work import Batches, Work
from dataset_merge.rows.batch import Batch, Place
from dataset_merge.rows.content import content_identities
from dataset_merge.rows.keys import KeyReader, Keys
from dataset_merge.sources.wanted import COMPARED
from dataset_merge.spill.index import KeyedRows, within_size
from dataset_merge.spill.scratch import Spool
from dataset_merge.spill.seen import Seen
from dataset_merge.steps.changes import Change, Changes, without_copies


@dataclass(frozen=True)
class ChangesSinceASnapshot(Changes):
    async def run(self, rows: Rows, work: Work) -> Batches:
        reader = KeyReader(self.key, work.sources.plan.secret)
        snapshot = KeyedRows(work.scratch)
        has_a_key = bytearray()
        async for batch in work.sources.read(COMPARED):
            keys = reader.read(batch)
            snapshot.add(b''.join(self._identities(batch, keys, work)), batch.lines())
            has_a_key += self._has_a_key(batch, keys)
        is_gone = np.frombuffer(has_a_key, bool).copy()
        in_this_run = Seen(work.scratch)
        changed_fields = Counter[str]()

        async for batch in rows:
            keys = reader.read(batch)
            identities, _ = without_copies(batch, keys, self._identities(batch, keys, work), in_this_run, work)
            starts, counts = snapshot.index.find(b''.join(identities))
            is_gone[snapshot.numbers(starts, counts)] = False
            is_known = np.minimum(counts, 1)
            for piece, old_rows in snapshot.look_up(starts, is_known):
                part = batch.part(piece.start, piece.stop)
                yield self.reported(part, self._changes(part, is_known[piece].tolist(), old_rows), changed_fields, work)
        self.advise(changed_fields, work)
        if self.may_report_removals(work):
            async for batch in self.quarantined(work):  # a row with a bad value has not been removed
                found = snapshot.index.find(b''.join(self._identities(batch, reader.read(batch), work)))
                is_gone[snapshot.numbers(*found)] = False
            removals = self._removals(snapshot, is_gone, work)
            async for batch in self.unless_too_many(removals, int(is_gone.sum()), sum(has_a_key), work):
                yield batch

    def _identities(self, batch: Batch, keys: Keys, work: Work) -> list[bytes]:
        """A row with no key is known by its whole content."""
        identities = [identity or b'' for identity in keys.by_rule[0]]
        if keyless := keys.known_by_content:
            by_content = content_identities(batch.take(keyless), self.key.ignored, work.sources.plan.secret + 1)
            for index, identity in zip(keyless, by_content, strict=True):
                identities[index] = identity
        return identities

    @staticmethod
    def _has_a_key(batch: Batch, keys: Keys) -> bytes:
        """One that is known only by its content is new whenever that changes, so its absence means nothing."""
        marks = bytearray([True]) * len(batch)
        for index in keys.known_by_content:
            marks[index] = False
        return bytes(marks)

    def _changes(self, batch: Batch, is_known: list[int], old_rows: list[bytes]) -> list[Change]:
        changes = iter(self.watch.changes(old_rows, list(compress(batch.lines(), is_known))))
        return [next(changes) if known else None for known in is_known]

    def _removals(self, snapshot: KeyedRows, is_gone: NDArray[np.bool_], work: Work) -> Spool:
        spool = Spool(work.scratch)
        numbers = np.flatnonzero(is_gone)
        first, *others = work.sources.plan.group(COMPARED)
        place = None if others else Place(first, 0)
        for piece in within_size(snapshot.store.sizes(numbers), work.scratch.budget.piece_bytes):
            spool.add(self.removals_of(snapshot.store.get(numbers[piece].tolist()), place))
        return spool
