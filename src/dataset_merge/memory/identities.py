"""The memory of `merge`: which identities were delivered, and when."""

from array import array
from collections import defaultdict
from collections.abc import AsyncIterator, Sequence

import numpy as np
from numpy.typing import NDArray

from dataset_merge.memory.store import (
    STORED_IDENTITY_BYTES,
    MemoryStore,
    Segment,
    SegmentName,
    now_secs,
)
from dataset_merge.rows.keys import Identities, split_identities
from dataset_merge.spill.index import count_distinct
from dataset_merge.spill.scratch import Scratch

SEGMENT_IDENTITIES = 500_000
PART_SEGMENTS_MAX = 6
_PREFIX_BYTES = 8
_ANY_GENERATION = 255
_IDENTITY = np.dtype(f'S{STORED_IDENTITY_BYTES}')
_TIME = np.dtype('<u4')

StoredIdentities = NDArray[np.bytes_]
Times = NDArray[np.uint32]
OlderSpelling = tuple[int, list[bytes]]
"""The last generation of segments that spelt keys in some way, and each row's identities in that spelling."""


def packed_identities(by_rule: Sequence[Identities]) -> list[bytes]:
    """For each row, its identities as the memory stores them, end to end."""
    if len(by_rule) == 1:
        return [identity[:STORED_IDENTITY_BYTES] if identity else b'' for identity in by_rule[0]]
    return [
        b''.join([identity[:STORED_IDENTITY_BYTES] for identity in row if identity])
        for row in zip(*by_rule, strict=True)
    ]


class Question:
    """The identities of many rows, to be looked up together."""

    def __init__(self) -> None:
        self._packed = bytearray()
        self._up_to_generation = bytearray()
        self._counts = array('I')

    def add(self, rows: list[bytes], older: Sequence[OlderSpelling] = ()) -> None:
        """Where a row's key was once spelt otherwise, the segments of that time are asked for that too."""
        if differing := [(generation, spelt) for generation, spelt in older if spelt != rows]:
            rows = rows.copy()
            for at, today in enumerate(rows):
                self._note(today, _ANY_GENERATION)
                for generation, spelt in differing:
                    if spelt[at] != today:
                        self._note(spelt[at], generation)
                        rows[at] += spelt[at]
        else:
            self._note(b''.join(rows), _ANY_GENERATION)
        self._counts.extend([len(row) // STORED_IDENTITY_BYTES for row in rows])

    def _note(self, identities: bytes, up_to_generation: int) -> None:
        self._packed += identities
        self._up_to_generation += bytes([up_to_generation]) * (len(identities) // STORED_IDENTITY_BYTES)

    @property
    def size(self) -> int:
        return len(self._packed)

    async def answer(self, segments: AsyncIterator[tuple[StoredIdentities, int]]) -> bytes:
        """For each row, 1 if any of its identities is in a segment."""
        identities = np.frombuffer(self._packed, _IDENTITY)
        order = np.argsort(identities)
        identities = identities[order]
        known = np.zeros(len(order), bool)
        up_to_generation = np.frombuffer(self._up_to_generation, np.uint8)[order]
        async for segment, generation in segments:
            if len(segment):
                is_there = segment.take(segment.searchsorted(identities), mode='clip') == identities
                known[order] |= is_there & (generation <= up_to_generation)
        counts = np.asarray(self._counts)
        return np.logical_or.reduceat(known, np.cumsum(counts, dtype=np.intp) - counts).tobytes() if len(known) else b''


class IdentityMemory:
    """The memory of `merge`. An entry that travels with a row is its identities, end to end."""

    def __init__(self, store: MemoryStore, began_secs: float, forget_before_secs: float, scratch: Scratch) -> None:
        self._store = store
        self._scratch = scratch
        self._began = int(began_secs)
        self._forget_before = forget_before_secs
        self._mostly_expired: set[SegmentName] = set()
        self._prefixes = scratch.store()
        self._numbers_of_prefixes = dict[str, int]()
        """The first bytes of each segment's live identities, for counting, and where they are by the segment's key."""
        self._loaded: list[tuple[StoredIdentities, int]] | None = None

    def identities_in(self, entry: bytes) -> list[bytes]:
        return split_identities(entry, STORED_IDENTITY_BYTES)

    def entry_for(self, identity: bytes) -> bytes:
        return identity

    async def knows(self, rows: list[bytes], older: Sequence[OlderSpelling]) -> bytes:
        question = Question()
        question.add(rows, older)
        return await question.answer(self._kept_loaded())

    async def added_by_others(self) -> bytes:
        others = [
            self._live(segment) async for segment in self._store.all_segments(self._began) if _is_anothers(segment)
        ]
        return b''.join([identities[times >= self._began].tobytes() for identities, times in others])

    async def _kept_loaded(self) -> AsyncIterator[tuple[StoredIdentities, int]]:
        if self._loaded is None:
            self._loaded = []
            async for segment in self.unexpired():
                self._scratch.machine.check_memory()
                self._loaded.append(segment)
        for segment in self._loaded:
            yield segment

    async def unexpired(self) -> AsyncIterator[tuple[StoredIdentities, int]]:
        """Gives one segment at a time, so that a memory can be larger than the run's RAM."""
        async for segment in self._store.all_segments():
            identities, _ = self._live(segment)
            self._keep_for_counting(segment.name.key, identities)
            if 2 * len(identities) < segment.name.count:
                self._mostly_expired.add(segment.name)
            yield identities, segment.generation

    async def remember(self, rows: list[bytes], *, is_own: bool = True) -> None:
        """`is_own` is False for rows that another run has delivered."""
        identities = np.frombuffer(b''.join(rows), _IDENTITY)
        times = np.full(len(identities), now_secs(), _TIME)
        await self._write([(identities, times)], self._store.generation, is_own=is_own)

    async def forget(self, packed: bytes, *, may_write: bool) -> int:
        """Rewrites the segments that hold these identities."""
        unwanted = np.unique(np.frombuffer(packed, _IDENTITY))
        if not len(unwanted):
            return 0
        forgotten = [np.empty(0, _IDENTITY)]
        stale = []
        async for segment in self._store.all_segments():
            identities, times = self._live(segment)
            is_unwanted = unwanted.take(unwanted.searchsorted(identities), mode='clip') == identities
            forgotten.append(identities[is_unwanted])
            if may_write and is_unwanted.any():
                await self._write([(identities[~is_unwanted], times[~is_unwanted])], segment.generation)
                stale.append(segment.name)
        await self._store.delete(stale)
        return len(np.unique(np.concatenate(forgotten)))

    async def size(self, *, may_repeat: bool) -> int:
        """A run that resumes can store an identity twice, and it still counts once."""
        if any(name.key not in self._numbers_of_prefixes for name in self._store.names):
            async for _ in self.unexpired():
                pass
        numbers = [self._numbers_of_prefixes[name.key] for name in self._store.names]
        return count_distinct(self._prefixes, numbers, self._scratch.budget)

    def _keep_for_counting(self, key: str, identities: StoredIdentities) -> None:
        if key not in self._numbers_of_prefixes:
            [self._numbers_of_prefixes[key]] = self._prefixes.add([identities.astype(f'S{_PREFIX_BYTES}').tobytes()])

    async def compact(self) -> None:
        """Merges the small segments, when there are many. Full ones are rewritten only to drop what has expired."""
        names = [name for name in await self._store.list_segments() if not name.is_full or name in self._mostly_expired]
        if len(names) < PART_SEGMENTS_MAX and not any(name.is_full for name in names):
            return
        held: dict[int, list[tuple[StoredIdentities, Times]]] = defaultdict(list)  # generations differ in spelling
        merged: list[SegmentName] = []
        async for segment in self._store.segments(names):
            held[segment.generation].append(self._live(segment))
            merged.append(segment.name)
            if sum(len(times) for _, times in held[segment.generation]) >= SEGMENT_IDENTITIES:
                await self._write(held.pop(segment.generation), segment.generation)
        for generation, parts in held.items():
            await self._write(parts, generation)
        await self._store.delete(merged)

    def _live(self, segment: Segment) -> tuple[StoredIdentities, Times]:
        identities = np.frombuffer(segment.identities, _IDENTITY)
        times = np.frombuffer(segment.times, _TIME)
        is_live = times >= self._forget_before
        return (identities, times) if is_live.all() else (identities[is_live], times[is_live])

    async def _write(
        self, parts: list[tuple[StoredIdentities, Times]], generation: int, *, is_own: bool = True
    ) -> None:
        identities, times = (np.concatenate(column) for column in zip(*parts, strict=True))
        if len(identities):
            order = np.argsort(identities, kind='stable')
            identities = identities[order]
            starts = np.flatnonzero(np.append(True, identities[1:] != identities[:-1]))
            latest = np.maximum.reduceat(times[order], starts)
            identities = identities[starts]
            is_full = len(starts) >= SEGMENT_IDENTITIES // 2
            key = await self._store.write(
                identities.tobytes(), latest.tobytes(), is_full=is_full, generation=generation, is_own=is_own
            )
            self._keep_for_counting(key, identities)


def _is_anothers(segment: Segment) -> bool:
    """A segment of format 1 does not say which run wrote it, so it is not taken for another run's."""
    return not segment.is_own and segment.generation > 0
