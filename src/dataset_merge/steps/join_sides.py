"""Carries out a join. Both sides are read and checked before the first row comes out."""

import asyncio
from collections.abc import AsyncIterator, Callable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import compress
from typing import Any

import numpy as np

from dataset_merge.contract.footprint import Need
from dataset_merge.contract.work import Batches, Work
from dataset_merge.errors import RunError
from dataset_merge.inspection.spellings import comparable_key, gain_from_normalisers
from dataset_merge.rows import codec, paths
from dataset_merge.rows.batch import Batch
from dataset_merge.rows.columns import as_columns, renamed
from dataset_merge.rows.keys import Key, KeyReader
from dataset_merge.rows.ordering import kind_named
from dataset_merge.rows.settings import Cardinality, JoinKind
from dataset_merge.rows.spelling import spell_sorted
from dataset_merge.spill.index import KeyIndex, Numbers, packed, within_size
from dataset_merge.spill.scratch import Spool
from dataset_merge.wording import listed

_COLUMNS_MAX = 20_000
_KEYS_FOR_ADVICE = 6000
_USUAL_ROW_BYTES = 400


@dataclass
class _Side:
    keys: Sequence[str]
    key_types: list[set[type]]
    columns: dict[str, None] = field(default_factory=dict)
    identities: bytearray = field(default_factory=bytearray)
    count: int = 0


@dataclass(frozen=True)
class JoinRules:
    keys: Sequence[str]
    their_keys: Sequence[str]
    key: Key
    """How the keys are compared. Its fields stand for the keys of either side, in turn."""
    their_group: str
    kind: JoinKind
    adds_columns: bool
    cardinality: Cardinality
    suffix: str
    checks_kinds: bool
    """Whether a key that is a number on one side and text on the other is an error."""
    setting: str
    data_error: Callable[[str], RunError]


class JoinSides:
    def __init__(self, join: JoinRules, work: Work) -> None:
        self._join = join
        self._work = work
        self._piece_bytes = work.scratch.budget.piece_bytes
        self._reader = KeyReader(join.key, work.sources.plan.secret)
        self._ours = _Side(join.keys, [set() for _ in join.keys])
        self._theirs = _Side(join.their_keys, [set() for _ in join.keys])
        self._new_names: dict[str, str] = {}
        """The output name of each column that the other side adds."""
        self._unmatched_keys: list[list[Any]] = [[] for _ in join.keys]
        self._their_keys: list[list[Any]] = [[] for _ in join.keys]
        """The first keys of either side, by column, for advice."""
        self._spool = Spool(work.scratch)
        self._identities_by_batch = work.scratch.store()
        self._key_columns = work.scratch.store(starts_in_memory=True)
        self._endings = work.scratch.store(starts_in_memory=True)
        """An ending replaces a row's closing brace, to add columns. The last one is for a row with no match."""

    def add_ours(self, batch: Batch) -> None:
        identities = self._look_at(batch, self._ours)
        self._identities_by_batch.add([identities])
        if self._join.cardinality.startswith('one'):
            self._ours.identities += identities
        self._note_columns(batch, self._ours)
        self._spool.add(batch)

    async def batches(self) -> Batches:
        await self._read_theirs()
        index = self._checked_index()
        is_matched = np.zeros(self._theirs.count, bool)
        identities = iter(self._identities_by_batch)
        async for batch in self._spool.batches(last_use=True):
            starts, matches = index.find(next(identities))
            rows_made = self._count_rows_made(batch, matches)
            self._sample(self._unmatched_keys, batch, self._ours, np.flatnonzero(matches == 0).tolist())
            if not self._join.adds_columns:
                batch.keep(rows_made.tolist())
                yield batch
                continue
            for ours, nth in _pairs(rows_made, 1 + self._piece_bytes // _USUAL_ROW_BYTES):
                has_match = matches[ours] > 0
                theirs = np.full(len(ours), self._theirs.count)
                theirs[has_match] = index.rows[(starts[ours] + nth)[has_match]]
                is_matched[theirs[has_match]] = True
                is_a_table = batch.table_names() is not None and rows_made.max() == 1 and not batch.removals()
                for made in (self._joined_as_a_table if is_a_table else self._joined)(batch, ours, theirs):
                    yield made
        if self._join.kind == 'full':
            async for batch in self._theirs_alone(np.flatnonzero(~is_matched)):
                self._work.counts.added += len(batch)
                yield batch
        for store in (self._identities_by_batch, self._key_columns, self._endings):
            store.close()

    def advice(self) -> list[str]:
        if not self._unmatched_keys[0]:
            return []
        gain = gain_from_normalisers(self._join.key, self._unmatched_keys, self._their_keys)
        if not gain.finds_excluded_rows:
            return []
        return [
            f'Some keys of {self._join.setting} differ only in how they are written. To find more partners, add '
            f'{listed(gain.normalisers)} to "normalize".'
        ]

    def _sample(self, sample: list[list[Any]], batch: Batch, side: _Side, indexes: Sequence[int]) -> None:
        room = _KEYS_FOR_ADVICE - len(sample[0])
        if room and indexes and self._work.notices.wants_advice:
            for values, more in zip(sample, batch.take(indexes[:room]).columns(side.keys), strict=True):
                values.extend(map(comparable_key, more))

    def _count_rows_made(self, batch: Batch, matches: Numbers) -> Numbers:
        """Gives the number of rows that each of ours becomes."""
        join = self._join
        is_kept = matches == 0 if join.kind == 'anti' else (matches > 0) | (join.kind in ('left', 'full'))
        is_kept[list(batch.removals())] = True
        rows_made: Numbers = (np.maximum(matches, 1) if join.adds_columns else np.ones_like(matches)) * is_kept
        self._work.counts.add_to('matched', int((matches > 0).sum()))
        self._work.counts.dropped += int((rows_made == 0).sum())
        self._work.counts.added += int(np.maximum(rows_made - 1, 0).sum())
        return rows_made

    def _look_at(self, batch: Batch, side: _Side) -> bytes:
        """Counts the side's rows, notes the types of their keys, and gives their packed identities."""
        columns = batch.columns(side.keys)
        by_field = dict(zip(self._join.key.fields, map(_in_any_key_order, columns), strict=True))
        [identities] = self._reader.of_columns(by_field).by_rule
        for at in batch.removals():  # a removal passes untouched, and so has no partner
            identities[at] = None
        for types, values in zip(side.key_types, columns, strict=True):
            types.update(map(type, compress(values, identities)))
        side.count += len(batch)
        return packed(identities)

    def _note_columns(self, batch: Batch, side: _Side) -> None:
        side.columns |= dict.fromkeys(batch.form.names() if self._join.adds_columns else ())
        if len(side.columns) > _COLUMNS_MAX:
            raise self._join.data_error(f'a dataset has over {_COLUMNS_MAX:,} different columns. Select some first.')

    async def _read_theirs(self) -> None:
        join = self._join
        side = self._theirs
        work = self._work
        shared_keys = sorted(set(join.keys).intersection(side.keys))
        need = Need(side.keys, f'the other dataset of {join.setting}, whose names go in "joinOtherKeys"')
        group = join.their_group
        async for batch in work.absences.requiring(work.sources.read(group), group, need):
            side.identities += self._look_at(batch, side)
            self._sample(self._their_keys, batch, side, range(len(batch)))
            if not join.adds_columns:
                continue
            if (rows := renamed(batch.lines(), self._new_names, shared_keys)) is None:
                self._note_columns(batch, side)
                self._new_names = {
                    name: name + join.suffix if name in self._ours.columns else name
                    for name in side.columns
                    if name not in shared_keys
                }
                rows = renamed(batch.lines(), self._new_names, shared_keys)
                assert rows is not None  # noqa: S101
            self._key_columns.add(list(map(self._keys_as_ours, batch.lines())) if join.kind == 'full' else [])
            self._endings.add(_as_endings(rows))
        self._endings.add(_as_endings([codec.dumps(dict.fromkeys(self._new_names.values()))]))

    def _keys_as_ours(self, line: bytes) -> bytes:
        row = codec.parse_row(line)
        keys = codec.Row()
        for ours, theirs in zip(self._ours.keys, self._theirs.keys, strict=True):
            keys |= {ours: None} if ours in row else {}  # a flat name stays flat
            paths.put(keys, ours, paths.get(row, theirs))
        return codec.dumps(keys)

    def _checked_index(self) -> KeyIndex:
        """Checks the keys' kinds, the cardinality and the new names, and gives the index of the other side."""
        join = self._join
        if join.checks_kinds:
            self._check_kinds()
        for promise, side in zip(join.cardinality.split('-to-'), (self._ours, self._theirs), strict=True):
            index = KeyIndex(side.identities, self._work.scratch.machine)
            if promise == 'one' and (repeated := index.first_repeat()):
                raise join.data_error(
                    f'it is declared {join.cardinality}, but in {"this" if side is self._ours else "the other"} '
                    f'dataset rows {repeated[0]:,} and {repeated[1]:,} have the same key. Deduplicate it first, or '
                    'declare that keys repeat.'
                )
        for old, new in self._new_names.items():
            if new != old and (new in self._ours.columns or new in self._theirs.columns):
                raise join.data_error(f'"{old}" would be renamed "{new}", which exists too. Choose another suffix.')
        return index

    def _check_kinds(self) -> None:
        for name, *sides in zip(self._ours.keys, self._ours.key_types, self._theirs.key_types, strict=True):
            ours, theirs = (sorted({kind for kind in map(kind_named, types) if kind}) for types in sides)
            if ours and theirs and len({*ours, *theirs}) > 1:
                raise self._join.data_error(
                    f'the key "{name}" is {" or ".join(ours)} here and {" or ".join(theirs)} in the other dataset. '
                    'Turn on "joinKeysAsText", or "keys_as_text" in a pipeline.'
                )

    def _joined_as_a_table(self, batch: Batch, ours: Numbers, theirs: Numbers) -> Iterator[Batch]:
        for piece in within_size(self._endings.sizes(theirs), self._piece_bytes):
            added = as_columns(self._added_fields(theirs[piece]))
            made = batch.take(ours[piece].tolist())
            if added is None or (names := made.table_names()) is None:
                yield from self._joined(batch, ours[piece], theirs[piece])
            else:
                made.arrange({name: name for name in names} | added)
                yield made

    def _added_fields(self, numbers: Numbers) -> list[codec.Row]:
        return codec.split_rows([b'{' + ending.removeprefix(b',') for ending in self._endings.get(numbers.tolist())])

    def _joined(self, batch: Batch, ours: Numbers, theirs: Numbers) -> Iterator[Batch]:
        lines = batch.lines()
        is_a_removal = np.zeros(len(batch), bool)
        is_a_removal[list(batch.removals())] = True
        sizes = np.fromiter(map(len, lines), np.int64)[ours] + self._endings.sizes(theirs)
        for piece in within_size(sizes, self._piece_bytes):
            parents = ours[piece].tolist()
            endings = self._endings.get(theirs[piece].tolist())
            rows = [lines[parent][:-1] + ending for parent, ending in zip(parents, endings, strict=True)]
            for at in np.flatnonzero(theirs[piece] == self._theirs.count).tolist():
                if b'"' not in lines[parents[at]]:  # an empty row has no field for the comma to follow
                    rows[at] = b'{' + endings[at].removeprefix(b',')
            for at in np.flatnonzero(is_a_removal[ours[piece]]).tolist():
                rows[at] = lines[parents[at]]
            yield batch.made_from(parents, rows)

    async def _theirs_alone(self, numbers: Numbers) -> AsyncIterator[Batch]:
        blank = dict.fromkeys(self._ours.columns)
        for piece in within_size(self._endings.sizes(numbers) + len(codec.dumps(blank)), self._piece_bytes):
            keys = codec.split_rows(self._key_columns.get(numbers[piece].tolist()))
            rest = self._added_fields(numbers[piece])
            yield Batch(
                [codec.dumps(blank | its_keys | its_rest) for its_keys, its_rest in zip(keys, rest, strict=True)]
            )
            await asyncio.sleep(0)


def _pairs(rows_made: Numbers, at_once: int) -> Iterator[tuple[Numbers, Numbers]]:
    """Gives two arrays for each lot of rows to make: each row's index on our side, and which of its matches it is."""
    ends = np.cumsum(rows_made)
    total = int(rows_made.sum())
    for start in range(0, total, at_once):
        places = np.arange(start, min(total, start + at_once))
        ours = ends.searchsorted(places, 'right')
        yield ours, places - (ends - rows_made)[ours]


def _as_endings(rows: list[bytes]) -> list[bytes]:
    return [b'}' if row == b'{}' else b',' + row[1:] for row in rows]


def _in_any_key_order(values: list[Any]) -> list[Any]:
    if {dict, list}.isdisjoint(map(type, values)):
        return values
    return [codec.loads(spell_sorted(value).encode()) if type(value) in (dict, list) else value for value in values]
