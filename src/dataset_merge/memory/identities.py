"""The memory of `merge`: which identities were delivered, and when."""

from collections import defaultdict
from collections.abc import AsyncIterator, Sequence

import numpy as np
from numpy.typing import NDArray

from dataset_merge.machine import Machine
from dataset_merge.memory.store import (
    FORMAT_VERSION,
    STORED_IDENTITY_BYTES,
    MemoryStore,
    Segment,
    SegmentName,
    now_secs,
)
from dataset_merge.rows.keys import Identities, split_identities
from dataset_merge.rows.scratch import Scratch

SEGMENT_IDENTITIES = 500_000
PART_SEGMENTS_MAX = 6
_COUNTED_EXACTLY_MAX = 1_000_000
_IDENTITY, _TIME = np.dtype(f'S{STORED_IDENTITY_BYTES}'), np.dtype('<u4')

StoredIdentities = NDArray[np.bytes_]
Times = NDArray[np.uint32]


def packed_identities(by_rule: Sequence[Identities]) -> list[bytes]:
    """For each row, its identities as the memory stores them, end to end."""
    if len(by_rule) == 1:
        return [it[:STORED_IDENTITY_BYTES] if it else b'' for it in by_rule[0]]
    return [b''.join([it[:STORED_IDENTITY_BYTES] for it in row if it]) for row in zip(*by_rule, strict=True)]


class Question:
    """The identities of many rows, to be looked up together."""

    def __init__(self) -> None:
        self._packed, self._counts, self._up_to_version = bytearray(), bytearray(), bytearray()

    def add(self, rows: list[bytes], as_spelt_before: list[bytes] | None = None) -> None:
        """Where format 1 spelt a row's key otherwise, its segments are asked for that too."""
        if as_spelt_before in (None, rows):
            self._up_to_version += bytes([FORMAT_VERSION]) * (sum(map(len, rows)) // STORED_IDENTITY_BYTES)
        else:
            older = [b'' if old == new else old for old, new in zip(as_spelt_before or (), rows, strict=True)]
            for new, old in zip(rows, older, strict=True):
                self._up_to_version += bytes([FORMAT_VERSION] * len(new) + [1] * len(old))[::STORED_IDENTITY_BYTES]
            rows = list(map(bytes.__add__, rows, older))
        self._packed += b''.join(rows)
        self._counts += bytes([len(row) // STORED_IDENTITY_BYTES for row in rows])

    @property
    def size(self) -> int:
        return len(self._packed)

    async def answer(self, segments: AsyncIterator[tuple[StoredIdentities, int]]) -> bytes:
        """For each row, 1 if any of its identities is in a segment."""
        identities = np.frombuffer(self._packed, _IDENTITY)
        order = np.argsort(identities)
        identities, known = identities[order], np.zeros(len(order), bool)
        up_to_version = np.frombuffer(self._up_to_version, np.uint8)[order]
        async for segment, version in segments:
            if len(segment):
                is_there = segment.take(segment.searchsorted(identities), mode='clip') == identities
                known[order] |= is_there & (version <= up_to_version)
        counts = np.frombuffer(self._counts, np.uint8)
        return np.logical_or.reduceat(known, np.cumsum(counts, dtype=np.intp) - counts).tobytes() if len(known) else b''


class IdentityMemory:
    """The memory of `merge`. An entry that travels with a row is its identities, end to end."""

    def __init__(
        self, store: MemoryStore, began_secs: float, forget_before_secs: float, machine: Machine, _: Scratch
    ) -> None:
        self._store, self._machine = store, machine
        self._began, self._forget_before = int(began_secs), forget_before_secs
        self._mostly_expired: set[SegmentName] = set()
        self._live_counts: dict[str, int] = {}
        self._loaded: list[tuple[StoredIdentities, int]] | None = None

    def identities_in(self, entry: bytes) -> list[bytes]:
        return split_identities(entry, STORED_IDENTITY_BYTES)

    def entry_for(self, identity: bytes) -> bytes:
        return identity

    async def knows(self, rows: list[bytes], as_spelt_before: list[bytes] | None) -> bytes:
        question = Question()
        question.add(rows, as_spelt_before)
        return await question.answer(self._kept_loaded())

    async def added_by_others(self) -> bytes:
        others = [self._live(it) async for it in self._store.all_segments(self._began) if _is_anothers(it)]
        return b''.join([identities[times >= self._began].tobytes() for identities, times in others])

    async def _kept_loaded(self) -> AsyncIterator[tuple[StoredIdentities, int]]:
        if self._loaded is None:
            self._loaded = []
            async for segment in self.unexpired():
                self._machine.check_memory()
                self._loaded.append(segment)
        for segment in self._loaded:
            yield segment

    async def unexpired(self) -> AsyncIterator[tuple[StoredIdentities, int]]:
        """Gives one segment at a time, so that a memory can be larger than the run's RAM."""
        async for segment in self._store.all_segments():
            identities, _ = self._live(segment)
            self._live_counts[segment.name.key] = len(identities)
            if 2 * len(identities) < segment.name.count:
                self._mostly_expired.add(segment.name)
            yield identities, segment.version

    async def remember(self, rows: list[bytes]) -> None:
        identities = np.frombuffer(b''.join(rows), _IDENTITY)
        await self._write([(identities, np.full(len(identities), now_secs(), _TIME))])

    async def forget(self, packed: bytes, *, may_write: bool) -> int:
        """Rewrites the segments that hold these identities. It looks again, as another run may have merged some."""
        unwanted, forgotten = np.unique(np.frombuffer(packed, _IDENTITY)), [np.empty(0, _IDENTITY)]
        while len(unwanted):
            stale = []
            async for segment in self._store.all_segments():
                identities, times = self._live(segment)
                if (is_unwanted := unwanted.take(unwanted.searchsorted(identities), mode='clip') == identities).any():
                    forgotten.append(identities[is_unwanted])
                    if may_write:
                        await self._write([(identities[~is_unwanted], times[~is_unwanted])], segment.version)
                        stale.append(segment.name)
            if not stale:
                break
            await self._store.delete(stale)
        return len(np.unique(np.concatenate(forgotten)))

    async def size(self, *, may_repeat: bool) -> int:
        """Runs that overlap or resume can store an identity twice. In a small memory it is still counted once."""
        names = self._store.names
        counts = [self._live_counts.get(it.key, it.count if it.key in self._store.own_keys else -1) for it in names]
        if -1 not in counts and not may_repeat:
            return sum(counts)
        if sum(name.count for name in names) > _COUNTED_EXACTLY_MAX:
            return sum([len(identities) async for identities, _ in self.unexpired()])
        return len(np.unique(np.concatenate([np.empty(0, _IDENTITY), *[it async for it, _ in self.unexpired()]])))

    async def compact(self) -> None:
        """Merges the small segments, when there are many. Full ones are rewritten only to drop what has expired."""
        names = [name for name in await self._store.list_segments() if not name.is_full or name in self._mostly_expired]
        if len(names) < PART_SEGMENTS_MAX and not any(name.is_full for name in names):
            return
        held = defaultdict[int, list[tuple[StoredIdentities, Times]]](
            list
        )  # formats differ in spelling, so they stay apart
        merged: list[SegmentName] = []
        async for segment in self._store.segments(names):
            held[segment.version].append(self._live(segment))
            merged.append(segment.name)
            if sum(len(times) for _, times in held[segment.version]) >= SEGMENT_IDENTITIES:
                await self._write(held.pop(segment.version), segment.version)
        for version, parts in held.items():
            await self._write(parts, version)
        await self._store.delete(merged)

    def _live(self, segment: Segment) -> tuple[StoredIdentities, Times]:
        identities, times = np.frombuffer(segment.identities, _IDENTITY), np.frombuffer(segment.times, _TIME)
        is_live = times >= self._forget_before
        return (identities, times) if is_live.all() else (identities[is_live], times[is_live])

    async def _write(self, parts: list[tuple[StoredIdentities, Times]], version: int = FORMAT_VERSION) -> None:
        identities, times = (np.concatenate(column) for column in zip(*parts, strict=True))
        if len(identities):
            order = np.argsort(identities, kind='stable')
            identities = identities[order]
            starts = np.flatnonzero(np.append(True, identities[1:] != identities[:-1]))
            latest = np.maximum.reduceat(times[order], starts)
            await self._store.write(
                identities[starts].tobytes(),
                latest.tobytes(),
                is_full=len(starts) >= SEGMENT_IDENTITIES // 2,
                version=version,
            )


def _is_anothers(segment: Segment) -> bool:
    """A segment of format 1 does not say which run wrote it, so it is not taken for another run's."""
    return not segment.is_own and segment.version > 1
