"""Carries out a join. Both sides are read and checked before the first row comes out."""

import asyncio
from collections.abc import AsyncIterator, Iterator, Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass, field
from itertools import compress
from operator import add, itemgetter
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from dataset_merge.contract.step import Batches, Need, Rows
from dataset_merge.contract.work import Work
from dataset_merge.rows import codec, paths
from dataset_merge.rows.batch import Batch, Tag
from dataset_merge.rows.columns import renamed
from dataset_merge.rows.keys import Identities, Key, KeyReader, combined
from dataset_merge.rows.ordering import kind_named
from dataset_merge.rows.spelling import spell_sorted
from dataset_merge.spill.index import KeyIndex, Numbers, packed, within_size
from dataset_merge.spill.scratch import Spool

if TYPE_CHECKING:
    from dataset_merge.steps.joining import Join

_COLUMNS_MAX = 20_000
_USUAL_ROW_BYTES = 400
_without_closing_brace = itemgetter(slice(-1))
_without_opening_brace = itemgetter(slice(1, None))


@dataclass
class _Side:
    keys: Sequence[str]
    key_types: list[set[type]]
    columns: dict[str, None] = field(default_factory=dict)
    identities: bytearray = field(default_factory=bytearray)
    count: int = 0


class JoinSides:
    def __init__(self, join: 'Join', key: Key, work: Work) -> None:
        """`key` has a single field, and is used to read each of the join's keys in turn."""
        self._join = join
        self._work = work
        self._piece_bytes = work.scratch.budget.piece_bytes
        self._readers = [KeyReader(key, work.plan.secret) for _ in join.keys]
        self._ours, self._theirs = (_Side(names, [set() for _ in names]) for names in (join.keys, join.their_keys))
        self._new_names: dict[str, str] = {}
        """The output name of each column that the other side adds."""
        self._key_columns = work.scratch.store(starts_in_memory=True)
        self._endings = work.scratch.store(starts_in_memory=True)
        """An ending replaces a row's closing brace, to add columns. The last one is for a row with no match."""

    async def batches(self, rows: Rows) -> Batches:
        join = self._join
        counts = self._work.counts
        with ExitStack() as stack:
            for each in (self._endings, self._key_columns):
                stack.enter_context(closing(each))
            spool = Spool(self._work.scratch)
            identities = stack.enter_context(closing(self._work.scratch.store()))
            async for batch in rows:
                if self._work.absences.can_cost_rows(join):
                    self._work.absences.note_loss(join, batch, range(len(batch)))
                found = self._look_at(batch, self._ours)
                identities.add([found])
                if join.cardinality.startswith('one'):
                    self._ours.identities += found
                self._note_columns(batch, self._ours)
                spool.add(batch)
            await self._read_theirs()
            index = self._checked_index()
            is_matched = np.zeros(self._theirs.count, bool)
            identities_by_batch = iter(identities)
            async for batch in spool.batches(last_use=True):
                starts, matches = index.find(next(identities_by_batch))
                is_kept = matches == 0 if join.kind == 'anti' else (matches > 0) | (join.kind in ('left', 'full'))
                is_kept |= _removals_in(batch)
                rows_made = (np.maximum(matches, 1) if join.adds_columns else np.ones_like(matches)) * is_kept
                counts.dropped += int((rows_made == 0).sum())
                counts.added += int(np.maximum(rows_made - 1, 0).sum())
                if not join.adds_columns:
                    batch.keep(rows_made.tolist())
                    yield batch
                    continue
                for ours, nth in _pairs(rows_made, 1 + self._piece_bytes // _USUAL_ROW_BYTES):
                    has_match = matches[ours] > 0
                    theirs = np.full(len(ours), self._theirs.count)
                    theirs[has_match] = index.rows[(starts[ours] + nth)[has_match]]
                    is_matched[theirs[has_match]] = True
                    for made in self._joined(batch, ours, theirs):
                        yield made
            async for batch in self._theirs_alone(np.flatnonzero(~is_matched & (join.kind == 'full'))):
                counts.added += len(batch)
                yield batch

    def _look_at(self, batch: Batch, side: _Side) -> bytes:
        """Counts the side's rows, notes the types of their keys, and gives their packed identities."""
        columns = batch.columns(side.keys)
        parts: list[Identities] = [
            reader.of_columns({'': _in_any_key_order(values)}).by_rule[0]
            for reader, values in zip(self._readers, columns, strict=True)
        ]
        identities = combined(parts, self._work.plan.secret)
        for at in np.flatnonzero(_removals_in(batch)).tolist():  # a removal passes untouched, and so has no partner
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
        group = work.plan.input_groups[join.input]
        async for batch in work.absences.requiring(work.read(group), group, need):
            side.identities += self._look_at(batch, side)
            if not join.adds_columns:
                continue
            if (rows := renamed(batch.lines(), self._new_names, shared_keys)) is None:
                self._note_columns(batch, side)
                self._new_names = {
                    name: name + join.suffix * (name in self._ours.columns)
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
        plan = self._work.plan
        sources = (*plan.group().values(), *plan.group(plan.input_groups[join.input]).values())
        if not (join.keys_as_text or join.normalize or any(source.is_table for source in sources)):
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

    def _joined(self, batch: Batch, ours: Numbers, theirs: Numbers) -> Iterator[Batch]:
        lines = batch.lines()
        is_a_removal = _removals_in(batch)
        for piece in within_size(
            np.fromiter(map(len, lines), np.int64)[ours] + self._endings.sizes(theirs), self._piece_bytes
        ):
            parents = ours[piece].tolist()
            endings = self._endings.get(theirs[piece].tolist())
            rows = list(map(add, map(_without_closing_brace, map(lines.__getitem__, parents)), endings))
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
            rest = codec.split_rows(
                [b'{' + ending.removeprefix(b',') for ending in self._endings.get(numbers[piece].tolist())]
            )
            yield Batch(
                [codec.dumps(blank | its_keys | its_rest) for its_keys, its_rest in zip(keys, rest, strict=True)]
            )
            await asyncio.sleep(0)


def _removals_in(batch: Batch) -> NDArray[np.bool_]:
    removals = batch.tags.get(Tag.REMOVAL)
    return np.array(list(map(bool, removals)), bool) if removals else np.zeros(len(batch), bool)


def _pairs(rows_made: Numbers, at_once: int) -> Iterator[tuple[Numbers, Numbers]]:
    """Gives two arrays for each lot of rows to make: each row's index on our side, and which of its matches it is."""
    ends = np.cumsum(rows_made)
    for start in range(0, total := int(rows_made.sum()), at_once):
        places = np.arange(start, min(total, start + at_once))
        ours = ends.searchsorted(places, 'right')
        yield ours, places - (ends - rows_made)[ours]


def _as_endings(rows: list[bytes]) -> list[bytes]:
    return [b',' + text if len(text) > 1 else text for text in map(_without_opening_brace, rows)]


def _in_any_key_order(values: list[Any]) -> list[Any]:
    if {dict, list}.isdisjoint(map(type, values)):
        return values
    return [codec.loads(spell_sorted(value).encode()) if type(value) in (dict, list) else value for value in values]
