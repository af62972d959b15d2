"""The master list as the run found it: which of its rows the run's own rows meet, and what they make of them."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from dataset_merge.door import Output
from dataset_merge.rows import codec
from dataset_merge.rows.batch import Batch
from dataset_merge.rows.content import RoundTrip, content_identities, flat, flat_rows, laid_out_as, updated
from dataset_merge.rows.keys import Identities, Key, KeyReader, Keys
from dataset_merge.rows.values import is_spoilt_id
from dataset_merge.spill.index import KeyedRows, fetched_in_pieces, packed
from dataset_merge.spill.scratch import Scratch
from dataset_merge.steps.watching import CHANGE_FIELD

_CHANGE_NAME = f'"{CHANGE_FIELD}"'.encode()


class MetRows:
    """The list's rows whose keys are among the run's. A list may hold a key several times."""

    def __init__(self, rows: KeyedRows, scratch: Scratch) -> None:
        self._rows = rows
        self._budget = scratch.budget
        self._is_replaced = np.zeros(len(rows.store), bool)
        self._balance = 0
        """The sum of the hashes of the rows that a repeated key has now, less that of the rows that it had."""
        self.disagreeing = 0
        """How many further copies of a replaced identity stay. They are stored after the list's own rows."""

    @property
    def repeated_keys_differ(self) -> bool:
        return bool(self._balance)

    def look_up(self, identities: Identities) -> Iterator[tuple[slice, list[range], list[list[bytes]]]]:
        """Gives the places and the rows of each identity, in pieces of a bounded size."""
        starts, counts = self._rows.index.find(packed(identities))
        for piece, found in self._rows.look_up(starts, counts):
            rows = iter(found)
            places = list(map(range, starts[piece].tolist(), (starts + counts)[piece].tolist()))
            yield piece, places, [[next(rows) for _ in each] for each in places]

    def replace(self, places: range, olds: list[bytes], copies: list[bytes]) -> None:
        """The first of the copies is written in the run's order. The others stay, as they hold values that it lacks."""
        if len(olds) > 1:
            self._balance += _sum_of_hashes(copies[:1])
            if not self._is_replaced[places.start]:
                self._balance += _sum_of_hashes(copies[1:]) - _sum_of_hashes(olds)
                self._rows.store.add(copies[1:])
                self.disagreeing += len(copies) - 1
        self._is_replaced[places.start : places.stop] = True

    def those_that_stay(self) -> Iterator[list[bytes]]:
        unreplaced = np.sort(self._rows.index.rows[~self._is_replaced])
        numbers = np.append(unreplaced, len(self._is_replaced) + np.arange(self.disagreeing))
        return fetched_in_pieces(self._rows.store, numbers, self._budget)


def _sum_of_hashes(rows: list[bytes]) -> int:
    return sum(map(int.from_bytes, content_identities(Batch(rows), [CHANGE_FIELD], 0))) if rows else 0


class ListIdentities:
    """A row must have the same identity before it is written to the list and after it is read from there."""

    def __init__(self, key: Key, secret: int, file: Output | None) -> None:
        self._key = replace(key, ignored=(*key.ignored, CHANGE_FIELD))
        self._secret = secret
        self.reader = KeyReader(self._key, self._secret)
        self._round_trip = file.round_trip if file else None

    def of(self, batch: Batch, keys: Keys | None = None) -> Identities:
        """Gives each row's identity. A row with no key is known by its whole content."""
        identities = list((keys or self.keys(batch)).by_rule[0])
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


def updated_copies(olds: list[bytes], new: bytes, *, keeps_filled: bool, is_from_a_table: bool) -> list[bytes]:
    """Updates each row that the list has for a key. They become one row, but for those that would lose a value."""
    if olds == [new]:
        return [new]
    row = codec.parse_row(new)
    copies = []
    for old in map(codec.parse_row, olds):
        old.pop(CHANGE_FIELD, None)
        copies.append(updated(old, laid_out_as(row, old), keeps_filled=keeps_filled, is_from_a_table=is_from_a_table))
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


def without_their_changes(lines: list[bytes]) -> list[bytes]:
    return list(map(_without_its_change, lines)) if _CHANGE_NAME in b''.join(lines) else lines
