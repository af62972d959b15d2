"""Sends rows to key-value records. Writing a record again is harmless as long as its content is the same."""

import hashlib
import re

from msgspec.structs import replace

from dataset_merge.rows import codec
from dataset_merge.sinks.destination import Chunk, Destination
from dataset_merge.sinks.rules import RECORD_BYTES, Rules
from dataset_merge.sinks.state import DestinationState, OutputRecord
from dataset_merge.storages.interface import RefusedError, Storage, writing

_UNFIT_FOR_A_KEY = re.compile(r"[^a-zA-Z0-9!\-_.'()]")
_STEM_LENGTH_MAX = 200


class RecordDestination(Destination):
    """A record's name and end depend only on the rows and on `state`, so a resumed run makes the same records."""

    def __init__(self, storage: Storage, state: DestinationState, rules: Rules, emitted: int) -> None:
        super().__init__(state, rules, emitted)
        self._storage = storage
        self._records = {record.key: record for record in state.records}
        self._unanswered: set[str] = set()
        self._written: list[OutputRecord] = []
        self._section = state.section
        self._section_records = state.section_records
        self._old_end = state.reserved

    def may_end_short_at(self, row: int) -> bool:
        """Whether a record may end at this row. Not if an earlier process, allowed more rows, may have filled it."""
        return row >= self._old_end

    async def settle(self, *, last: bool = False) -> None:
        await self.drain()
        await self._get_ready()
        self._old_end = 0 if last else self._old_end
        self._advance()

    async def close(self) -> None:
        if self.acked == self.launched:
            self._advance()
        else:
            unknown = sum(self._records[key].count for key in self._unanswered)
            reserved = max(self.launched, self._old_end)
            acked = max(self.acked, self.state.acked)
            self.state = replace(
                self.state, reserved=reserved, acked=acked, unknown=unknown, later_records=tuple(self._written)
            )

    def _advance(self) -> None:
        self._written.clear()
        self.state = replace(
            self.state,
            settled=self.launched,
            reserved=max(self.launched, self._old_end),
            acked=max(self.acked, self.state.acked),
            unknown=0,
            later_records=(),
            records=tuple(self._records.values()),
            section=self._section,
            section_records=self._section_records,
        )

    def _request_limits(self) -> tuple[int, int]:
        to_the_cut = self.state.cut_at - self.launched
        rows = self._rules.rows_per_record
        return min(rows, to_the_cut) if to_the_cut > 0 else rows, RECORD_BYTES

    def _launch(self, chunk: Chunk) -> None:
        stem = _UNFIT_FOR_A_KEY.sub('-', chunk.section.stem)[:_STEM_LENGTH_MAX]
        section = f'{chunk.section.source} {stem}'
        index = self._section_records if section == self._section else 0
        self._section = section
        self._section_records = index + 1
        key = f'{stem}-{index}'
        while key in self._records:  # the same source was named twice
            key += f'-source-{chunk.section.source}'
        body = codec.array_of(chunk.rows)
        self._records[key] = OutputRecord(key, len(chunk.rows), hashlib.sha256(body).hexdigest())
        self._start(self._put(key, body, chunk.first), Chunk(chunk.first, [], chunk.size, chunk.section))

    async def _put(self, key: str, body: bytes, first: int) -> None:
        self._unanswered.add(key)
        with writing(f'write the record {key}'):
            try:
                await self._storage.put_record(self.state.target, key, body)
            except RefusedError:
                self._unanswered.remove(key)
                raise
        self._unanswered.remove(key)
        self._unfinished.remove(first)
        self._written.append(self._records[key])
        self.acked += self._records[key].count
