"""The last step of an upsert: the run's rows update those of the list, and the rest of the list follows them."""

import asyncio
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import compress
from typing import Any

import numpy as np

from dataset_merge.contract.closing import ClosingJob, Delivery
from dataset_merge.contract.counts import Account, Counts, Ending
from dataset_merge.contract.footprint import Footprint, Need, Trait, Use
from dataset_merge.contract.step import Rows
from dataset_merge.contract.work import Batches, Work
from dataset_merge.door import Output
from dataset_merge.matching.listed import ListedKeys
from dataset_merge.rows import codec
from dataset_merge.rows.batch import Batch
from dataset_merge.rows.content import RoundTrip, content_identities, flat, flat_rows, laid_out_as, updated
from dataset_merge.rows.keys import Identities, Key, KeyReader, Keys
from dataset_merge.rows.values import is_spoilt_id
from dataset_merge.sinks.rules import DATASET_ROW_BYTES_MAX
from dataset_merge.sources.plan import sources_of
from dataset_merge.sources.wanted import MASTER
from dataset_merge.spill.index import KeyedRows, fetched_in_pieces, packed
from dataset_merge.spill.scratch import Scratch
from dataset_merge.steps.lists import Lists
from dataset_merge.steps.watching import CHANGE_FIELD
from dataset_merge.wording import counted

_CHANGE_NAME = f'"{CHANGE_FIELD}"'.encode()


class OldRows:
    def __init__(self, rows: KeyedRows, scratch: Scratch) -> None:
        self._rows = rows
        self._budget = scratch.budget
        self._is_replaced = np.zeros(len(rows.store), bool)
        self.disagreeing = 0
        """How many further copies of a replaced identity stay. They are stored after the list's own rows."""
        self.updated = 0
        """How many of the list's identities have been replaced."""

    def look_up(self, identities: Identities) -> Iterator[tuple[slice, list[list[bytes]]]]:
        """Gives the list's rows for each identity, in pieces of a bounded size. A list may hold a key several times."""
        starts, counts = self._rows.index.find(packed(identities))
        for piece, found in self._rows.look_up(starts, counts):
            rows = iter(found)
            yield piece, [[next(rows) for _ in range(count)] for count in counts[piece].tolist()]

    def replace(self, identities: Identities, leaving: Sequence[bytes] = ()) -> None:
        """`leaving` has rows that stay in the list beside the one that replaces these."""
        starts, counts = self._rows.index.find(packed(identities))
        firsts = np.unique(self._rows.index.rows[starts[counts > 0]])
        newly_replaced = int((~self._is_replaced[firsts]).sum())
        self.updated += newly_replaced
        self._is_replaced[self._rows.numbers(starts, counts)] = True
        if leaving and newly_replaced:
            self._rows.store.add(leaving)
            self.disagreeing += len(leaving)

    def to_carry(self) -> Iterator[Batch]:
        numbers = np.flatnonzero(np.append(~self._is_replaced, np.ones(self.disagreeing, bool)))
        return map(Batch, fetched_in_pieces(self._rows.store, numbers, self._budget))


@dataclass(frozen=True)
class Carry(ClosingJob):
    name = 'carry'
    traits = Trait.HAS_STATE

    key: Key
    lists: Lists | None
    keeps_filled_values: bool
    """Whether a blank leaves the old value as it is, as under `keep: merged`."""

    @property
    def footprint(self) -> Footprint:
        need = Need(self.key.columns, 'that the rows still have their key when they are written', Use.WRITTEN_KEY)
        return Footprint([need], reads=None)

    async def close(self, rows: Rows, work: Work, delivery: Delivery) -> Batches:
        identities = _Identities(self.key, work.sources.plan.secret, delivery.door.output)
        old_rows = None
        async for batch in rows:
            old_rows = old_rows or await self._read_the_list(identities, work)
            for piece in self._updates(batch, identities.of(batch), old_rows, delivery):
                yield piece
        old_rows = old_rows or await self._read_the_list(identities, work)
        if delivery.is_preview:
            return
        work.counts.details['updated'] = old_rows.updated
        excluded = await self._excluded(identities, work)
        if doubles := old_rows.disagreeing:
            work.notices.warn(
                f'The list has {counted(doubles, "row")} with the key of an earlier row, and other values in fields '
                'that this run does not bring. Both were updated and kept.'
            )
        for batch in old_rows.to_carry():
            if excluded and (listed := excluded.find(batch, identities.keys(batch))):
                batch.keep([index not in listed for index in range(len(batch))])
                work.counts.add_to('removed', len(listed))
            batch.rewrite(list(map(_without_its_change, batch.lines())))
            work.counts.added += len(batch)
            yield batch.mark_as_free()  # they are charged as carried rows, not as delivered ones
            await asyncio.sleep(0)

    def account(self, counts: Counts) -> Account:
        return Account.of(counts, word_for_added='carried over')

    def totals(self, counts: Counts) -> dict[str, int]:
        replaced = counts.details.get('updated', 0)
        return {'added': counts.rows_in - replaced, 'updated': replaced, 'carried': counts.added}

    def describe(self, counts: Counts, ending: Ending) -> str:
        totals = ', '.join(f'{count:,} {name}' for name, count in self.totals(counts).items())
        removed = counts.details.get('removed')
        return f'{ending.sentence} In the list: {totals}' + (
            f', and {counted(removed, "excluded row")} taken out.' if removed else '.'
        )

    async def _read_the_list(self, identities: '_Identities', work: Work) -> OldRows:
        """Raises if the list lacks the key, as all its rows would then be carried beside their newer copies."""
        names = [name for name in self.key.columns if name not in work.absences.key_fields_nowhere()]
        need = Need(names, 'the list to be updated, which must have the fields that identify a row')
        rows = KeyedRows(work.scratch)
        async for batch in work.absences.requiring(work.sources.read(MASTER), MASTER, need):
            rows.add(packed(identities.of(batch)), batch.lines())
        return OldRows(rows, work.scratch)

    def _updates(self, batch: Batch, identities: Identities, old_rows: OldRows, delivery: Delivery) -> Iterator[Batch]:
        """Gives the batch in pieces, in which each row that the list has is that row with its new values."""
        list_is_a_table = any(source.is_table for source in delivery.plan.group(MASTER).values())
        for piece, olds in old_rows.look_up(identities):
            part = batch.part(piece.start, piece.stop)
            if any(olds):
                lines = part.lines().copy()
                other_copies = dict[int, list[bytes]]()
                for at, sources in enumerate(sources_of(part, delivery.plan)):
                    if olds[at]:
                        lines[at], *others = _updated(
                            olds[at],
                            lines[at],
                            keeps_filled=self.keeps_filled_values
                            or all(source.fills_every_column for source in sources),
                            has_a_table=list_is_a_table or any(source.is_table for source in sources),
                        )
                        if others:
                            other_copies[at] = others
                part.rewrite(lines)
                are_written = _will_be_written(part, delivery)
                keys = identities[piece]
                for at, others in other_copies.items():
                    if are_written[at]:
                        old_rows.replace([keys[at]], leaving=others)
                old_rows.replace(list(compress(keys, are_written)))
            yield part

    async def _excluded(self, identities: '_Identities', work: Work) -> ListedKeys | None:
        """Gives the keys to take out of the master list. If it is also a list to leave out, that removes none."""
        if not self.lists:
            return None
        excluded = ListedKeys(identities.reader, work.scratch)
        async for batch in self.lists.rows(self.key, work):
            if batch.place and not work.sources.plan.sources[batch.place.source].is_own_output:
                excluded.add(batch, identities.keys(batch))
        return excluded


class _Identities:
    """A row must have the same identity before it is written to the list and after it is read from there."""

    def __init__(self, key: Key, secret: int, file: Output | None) -> None:
        self._key = replace(key, ignored=(*key.ignored, CHANGE_FIELD))
        self._secret = secret
        self.reader = KeyReader(self._key, self._secret)
        self._round_trip = file.round_trip if file else None

    def of(self, batch: Batch) -> Identities:
        """Gives each row's identity. A row with no key is known by its whole content."""
        identities = self.keys(batch).by_rule[0]
        if keyless := [index for index, identity in enumerate(identities) if not identity]:
            contents = content_identities(batch.take(keyless), self._key.ignored, self._secret + 1, self._round_trip)
            for index, identity in zip(keyless, contents, strict=True):
                identities[index] = identity
        return identities

    def keys(self, batch: Batch) -> Keys:
        if not self._round_trip:
            return self.reader.read(batch)
        if self._key.is_whole_row:
            return self.reader.read(Batch(codec.dump_rows(flat_rows(batch, self._key.ignored, self._round_trip))))
        names = self._key.columns
        columns = [self._keys_round_trip(values, self._round_trip) for values in batch.columns(names)]
        return self.reader.of_columns(dict(zip(names, columns, strict=True)))

    def _keys_round_trip(self, values: list[Any], round_trip: RoundTrip) -> list[Any]:
        """Gives key values as they will read back from the file.

        A rounded ID stays as it is, so that it never replaces another row that was rounded alike.
        """
        kept = (value if type(value) is float and is_spoilt_id(value) else round_trip(value) for value in values)
        return [flat(value, round_trip) if type(value) in (dict, list) else value for value in kept]


def _updated(olds: list[bytes], new: bytes, *, keeps_filled: bool, has_a_table: bool) -> list[bytes]:
    """Updates each row that the list has for a key. They become one row, but for those that would lose a value."""
    if olds == [new]:
        return [new]
    row = codec.parse_row(new)
    copies = []
    for old in map(codec.parse_row, olds):
        old.pop(CHANGE_FIELD, None)
        copies.append(updated(old, laid_out_as(row, old) if has_a_table else row, keeps_filled=keeps_filled))
    first, *later = copies
    others = []
    for copy in later:
        joined = updated(copy, first, keeps_filled=True)
        if flat(joined, None) == flat(updated(first, copy, keeps_filled=True), None):
            first = joined
        else:
            others.append(copy)
    return list(dict.fromkeys(map(codec.dumps, [first, *others])))


def _without_its_change(line: bytes) -> bytes:
    """An old row's `_change` is the news of an earlier day."""
    if line.find(_CHANGE_NAME) < 0:
        return line
    return codec.dumps({name: value for name, value in codec.split_fields(line).items() if name != CHANGE_FIELD})


def _will_be_written(batch: Batch, delivery: Delivery) -> list[bool]:
    """A row that is too large for a dataset must not take the place of its older copy."""
    return (
        [True] * len(batch) if delivery.door.output else [len(line) <= DATASET_ROW_BYTES_MAX for line in batch.lines()]
    )
