"""The memory of `changes`: for each identity, the values last reported, and when its row was last seen."""

import asyncio
from collections.abc import Iterable, Iterator, Sequence
from itertools import compress, repeat
from typing import NamedTuple

import numpy as np
from isal import isal_zlib
from numpy.typing import NDArray

from dataset_merge.machine import MB
from dataset_merge.memory.store import STORED_IDENTITY_BYTES, TIME_BYTES, MemoryStore, Segment, SegmentName, now_secs
from dataset_merge.rows import codec
from dataset_merge.rows.keys import split_identities, widened
from dataset_merge.spill.index import KeyedRows, Numbers, within_size
from dataset_merge.spill.scratch import Scratch

SEGMENT_BYTES = 8 * MB
PART_SEGMENTS_MAX = 8
REMOVED = b'null'
_KNOWN_BY_CONTENT = b'{"key":{},"values":{}}'
_ENTRIES_FOR_A_BASELINE_MAX = 3
_ENTRY_OVERHEAD_BYTES = 20

Baseline = tuple[bytes, int]
"""A stored baseline, and when its row was last seen, in seconds."""


class StoredEntries(NamedTuple):
    stored: list[bytes]
    """Each is an identity, and then JSON, or REMOVED, or nothing if it only says that the row was seen."""
    seen_secs: list[int]
    versions: list[int]
    """When the run that wrote each entry began, in microseconds. The highest wins."""


class LoadedBaselines:
    """The entries as they were when a run read them. The baselines are on the disk, and an index in memory."""

    def __init__(self, scratch: Scratch) -> None:
        self._budget = scratch.budget
        self._rows = KeyedRows(scratch)
        self._stored = self._rows.store
        self._versions = bytearray()
        self._times = bytearray()
        self._removals = bytearray()

    def add(self, segment: Segment) -> None:
        identities, versions, baselines = _columns(segment)
        self._rows.add(b''.join(widened(identities)), list(map(bytes.__add__, identities, baselines)))
        self._versions += np.array(versions, np.int64).tobytes()
        self._times += segment.times
        self._removals += bytes(map(REMOVED.__eq__, baselines))

    def settle(self, forget_before: float) -> None:
        """Finds each identity's latest baseline, and when its row was last seen, by its place in the index."""
        index = self._rows.index
        starts = index.starts()
        versions = np.frombuffer(self._versions, np.int64)[index.rows]
        self.count = len(starts)
        self._seen = np.frombuffer(self._times, '<u4')[index.rows]
        self._is_known = np.zeros(len(versions), bool)
        self._is_worth_keeping = np.zeros(len(versions), bool)
        self._was_asked = np.zeros(len(versions), bool)
        if self.count:
            copies = np.diff(starts, append=len(versions))
            latest = np.maximum.reduceat(versions, starts)
            winners = np.flatnonzero(versions == np.repeat(latest, copies))
            index.rows[starts] = index.rows[winners[winners.searchsorted(starts)]]
            self._seen[starts] = np.maximum.reduceat(self._seen, starts)
            is_live = (latest > 0) & (self._seen[starts] >= forget_before)
            is_removed = np.frombuffer(self._removals, bool)[index.rows[starts]]
            self._is_known[starts] = is_live & ~is_removed
            # A removal lasts while any older entry could outlive it.
            self._is_worth_keeping[starts] = is_live & (~is_removed | (copies > 1))
        self._times = bytearray()
        self._removals = bytearray()

    @property
    def size(self) -> int:
        return int(self._is_known.sum())

    def knows(self, identities: list[bytes]) -> NDArray[np.bool_]:
        return self._places(identities)[1]

    @property
    def kept_count(self) -> int:
        """How many entries a rewrite would keep."""
        return int(self._is_worth_keeping.sum())

    def look_up(self, identities: list[bytes]) -> Iterator[tuple[slice, list[Baseline | None]]]:
        """Notes these rows as present, and gives their baselines in pieces. None is a row that it does not know."""
        places, is_known = self._places(identities)
        self._was_asked[places[is_known]] = True
        for piece, entries in self._rows.look_up(places, is_known.astype(np.intp)):
            known = places[piece][is_known[piece]]
            stored = [entry[STORED_IDENTITY_BYTES:] for entry in entries]
            found = zip(stored, self._seen[known].tolist(), strict=True)
            yield piece, [next(found) if is_there else None for is_there in is_known[piece].tolist()]

    def note_as_present(self, identities: list[bytes]) -> None:
        places, is_known = self._places(identities)
        self._was_asked[places[is_known]] = True

    def are_present(self, identities: list[bytes]) -> NDArray[np.bool_]:
        places, is_present = self._places(identities)
        is_present[is_present] = self._was_asked[places[is_present]]
        return is_present

    def keys(self, *, only_absent: bool = False) -> Iterator[dict[bytes, codec.Row]]:
        """The key fields of the rows that it knows, by identity."""
        chosen = self._is_known & ~self._was_asked if only_absent else self._is_known
        cut = STORED_IDENTITY_BYTES
        for entries in self._entries(chosen, self._budget.piece_bytes):
            yield {entry[:cut]: codec.loads(entry[cut:])['key'] for entry in entries.stored}

    def entries(self) -> Iterator[StoredEntries]:
        """Gives the entries that are worth keeping, a segment's worth at a time."""
        return self._entries(self._is_worth_keeping, SEGMENT_BYTES)

    def close(self) -> None:
        self._stored.close()

    def _places(self, identities: list[bytes]) -> tuple[Numbers, NDArray[np.bool_]]:
        places, copies = self._rows.index.find(b''.join(widened(identities)))
        return places, (copies > 0) & self._is_known.take(places, mode='clip') if self.count else copies > 0

    def _entries(self, chosen: NDArray[np.bool_], bytes_max: int) -> Iterator[StoredEntries]:
        places = np.flatnonzero(chosen)
        numbers = self._rows.index.rows[places]
        versions = np.frombuffer(self._versions, np.int64)
        for piece in within_size(self._stored.sizes(numbers) + _ENTRY_OVERHEAD_BYTES, bytes_max):
            yield StoredEntries(
                self._stored.get(numbers[piece].tolist()),
                self._seen[places[piece]].tolist(),
                versions[numbers[piece]].tolist(),
            )


class BaselineMemory:
    """The memory of `changes`. An entry that travels with a row is its identity followed by its baseline."""

    def __init__(self, store: MemoryStore, began_secs: float, forget_before_secs: float, scratch: Scratch) -> None:
        self._store = store
        self._forget_before = forget_before_secs
        self._scratch = scratch
        self._began = int(began_secs)
        self._version = int(began_secs * 1e6)
        self._loaded: LoadedBaselines | None = None
        self._loaded_names: list[SegmentName] = []
        self._gained = 0
        """How many more rows it knows than when it was loaded."""

    def identities_in(self, entry: bytes) -> list[bytes]:
        return [entry[:STORED_IDENTITY_BYTES]]

    def entry_for(self, identity: bytes) -> bytes:
        return identity + _KNOWN_BY_CONTENT

    async def knows(self, identities: list[bytes], _: object) -> bytes:
        return (self._loaded or await self.load()).knows(identities).tobytes()

    async def added_by_others(self) -> bytes:
        newer = []
        async for segment in self._store.all_segments(self._began):
            newer += [
                identity for identity, version, _ in zip(*_columns(segment), strict=True) if version > self._version
            ]
        return b''.join(newer)

    async def remember(self, entries: list[bytes]) -> None:
        identities = [entry[:STORED_IDENTITY_BYTES] for entry in entries]
        await self._write(entries, [now_secs()] * len(entries), repeat(self._version))
        if self._loaded:
            has_baseline = [len(entry) > STORED_IDENTITY_BYTES for entry in entries]
            removals = sum(entry.endswith(REMOVED) for entry in compress(entries, has_baseline))
            was_known = self._loaded.knows(list(compress(identities, has_baseline))).sum()
            self._gained += sum(has_baseline) - removals - int(was_known)

    async def forget(self, packed: bytes, *, may_write: bool) -> int:
        identities = list(dict.fromkeys(split_identities(packed, STORED_IDENTITY_BYTES)))
        known = list(compress(identities, (await self.load()).knows(identities)))
        if may_write and known:
            await self.remember([identity + REMOVED for identity in known])
        return len(known)

    async def size(self, *, may_repeat: bool) -> int:
        loaded = self._loaded if self._loaded and not may_repeat else await self.load()
        return loaded.size + self._gained

    async def load(self) -> LoadedBaselines:
        if self._loaded:
            self._loaded.close()
        self._loaded = None
        self._loaded_names = []
        self._gained = 0
        loaded = LoadedBaselines(self._scratch)
        async for segment in self._store.all_segments():
            loaded.add(segment)
            self._loaded_names.append(segment.name)
        loaded.settle(self._forget_before)
        self._loaded = loaded
        return loaded

    async def compact(self) -> None:
        """Rewrites a memory that is small or mostly outdated. In a large one, only the small segments are joined."""
        names = await self._store.list_segments()
        small = [name for name in names if not name.is_full]
        rows = self._loaded.kept_count + self._gained if self._loaded else 0
        full_count = len(names) - len(small)
        is_bloated = full_count > 1 and sum(name.count for name in names) > _ENTRIES_FOR_A_BASELINE_MAX * rows
        if is_bloated or (len(small) >= PART_SEGMENTS_MAX and full_count <= 1):
            for entries in (await self.load()).entries():
                await self._write(*entries)
            await self._store.delete(self._loaded_names)
        elif len(small) >= PART_SEGMENTS_MAX:
            await self._join(small)

    async def _join(self, names: list[SegmentName]) -> None:
        """Keeps every entry, as one that seems outdated here may overrule an entry in another segment."""
        held = StoredEntries([], [], [])
        joined = []
        size = 0
        async for segment in self._store.segments(names):
            identities, versions, baselines = _columns(segment)
            held.stored.extend(map(bytes.__add__, identities, baselines))
            held.seen_secs.extend(np.frombuffer(segment.times, '<u4').tolist())
            held.versions.extend(versions)
            joined.append(segment.name)
            if (size := size + sum(map(len, baselines)) + _ENTRY_OVERHEAD_BYTES * len(baselines)) >= SEGMENT_BYTES:
                await self._write(*held)
                held = StoredEntries([], [], [])
                size = 0
        if held.stored:
            await self._write(*held)
        await self._store.delete(joined)

    async def _write(self, entries: Sequence[bytes], times: Sequence[int], versions: Iterable[int]) -> None:
        cut = STORED_IDENTITY_BYTES
        lines = b'\n'.join(
            [entry[cut:] and b'%d %b' % (at, entry[cut:]) for entry, at in zip(entries, versions, strict=False)]
        )
        await self._store.write(
            b''.join([entry[:cut] for entry in entries]),
            np.array(times, '<u4').tobytes(),
            await asyncio.to_thread(isal_zlib.compress, lines, 1),  # so that rows go on being sent
            is_full=len(lines) + (cut + TIME_BYTES) * len(entries) >= SEGMENT_BYTES // 2,
            generation=self._store.generation,
        )


def _columns(segment: Segment) -> tuple[list[bytes], list[int], list[bytes]]:
    """Gives the segment's identities, versions and baselines."""
    lines = [line.partition(b' ') for line in isal_zlib.decompress(segment.details).split(b'\n')]
    identities = split_identities(bytes(segment.identities), STORED_IDENTITY_BYTES)
    return identities, [int(version or 0) for version, _, _ in lines], [baseline for _, _, baseline in lines]
