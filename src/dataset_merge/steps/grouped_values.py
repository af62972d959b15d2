"""Gathers each group's values: in memory while they fit, and beyond that in pieces on disk."""

import asyncio
from collections import defaultdict, deque
from collections.abc import AsyncIterator, Callable, Iterable, Iterator, Sequence
from itertools import chain, filterfalse, groupby, islice, repeat
from operator import itemgetter
from typing import Any

from dataset_merge.contract.work import Work
from dataset_merge.rows import codec
from dataset_merge.rows.batch import Batch
from dataset_merge.rows.paths import MISSING
from dataset_merge.rows.values import NUMBERS
from dataset_merge.spill.sorter import KeyedRow, Sorter

Piece = Sequence[Any]
"""Part of one group: its label, and then a list of values for each calculation."""
_GROUP_BYTES = 250
_VALUE_BYTES = 40
_TEXT_BYTES = 60
_RESULTS_AT_ONCE = 2000


class GroupedValues:
    def __init__(self, calculations: int, work: Work) -> None:
        self._work = work
        self._room = work.scratch.budget.grouped_value_bytes
        self._labels: dict[bytes, Sequence[Any]] = {}
        self._values: list[dict[bytes, list[Any]]] = [defaultdict(list) for _ in range(calculations)]
        self._ancestries: dict[bytes, list[bytes]] = defaultdict(list)
        self._size = 0
        self._spilled = Sorter(work.scratch)
        """The pieces on the disk, sorted by group. Each has its serial number in place of an origin."""
        self._spilled_count = 0

    def add(self, batch: Batch, keys: list[bytes], labels: list[list[Any]], inputs: list[list[Any]]) -> None:
        """`keys` has the identity of each row's group. `labels` and `inputs` are columns."""
        for by_key, values in zip(self._values, inputs, strict=True):
            _exhaust(map(list.append, map(by_key.__getitem__, keys), values))
        new_keys = list(filterfalse(self._labels.__contains__, dict.fromkeys(keys)))
        first_rows = dict(zip(reversed(keys), reversed(range(len(keys))), strict=True)) if new_keys else {}
        new_labels = [list(map(column.__getitem__, map(first_rows.__getitem__, new_keys))) for column in labels]
        self._labels.update(zip(new_keys, zip(*new_labels, strict=True) if labels else repeat(()), strict=False))
        for key, ancestry in zip(keys, batch.ancestry(), strict=False):
            self._ancestries[key] += ancestry or ()
            self._size += sum(map(len, ancestry or ())) + _TEXT_BYTES
        self._size += len(new_keys) * _GROUP_BYTES * max(1, len(inputs)) + sum(map(_size_of, [*new_labels, *inputs]))
        if self._size > self._room:
            self._spill()

    async def results(self, row_of: Callable[[Iterable[Piece]], bytes], *, even_if_none: bool) -> AsyncIterator[Batch]:
        """Gives the groups' rows in order of first appearance. All are made before any is given, as one may fail."""
        if not self._spilled_count:
            rows = [row_of([piece]) for piece in self._pieces()] or ([row_of([])] if even_if_none else [])
            ancestries = list(map(self._ancestries.get, self._labels))
            self._clear()
            for start in range(0, len(rows), _RESULTS_AT_ONCE):
                part = slice(start, start + _RESULTS_AT_ONCE)
                yield Batch.combined(rows[part], ancestries[part])
                await asyncio.sleep(0)
            return
        self._spill()
        results = Sorter(self._work.scratch)
        keyed_rows = chain.from_iterable(self._spilled.keyed_rows())
        made = (_result(group, row_of) for _, group in groupby(keyed_rows, itemgetter(0)))
        while some := list(islice(made, _RESULTS_AT_ONCE)):
            firsts, its_rows, its_ancestries = zip(*some, strict=True)
            results.add(
                list(map(int.to_bytes, firsts, repeat(8))), Batch.combined(list(its_rows), list(its_ancestries))
            )
            await asyncio.sleep(0)
        async for batch in results.batches():
            yield batch

    def _pieces(self) -> Iterator[Piece]:
        return zip(self._labels.values(), *(by_key.values() for by_key in self._values), strict=True)

    def _spill(self) -> None:
        pieces = codec.dump_rows([[_with_nulls(label), *values] for label, *values in self._pieces()])
        batch = Batch.combined(pieces, list(map(self._ancestries.get, self._labels)))
        batch.origins = range(self._spilled_count, self._spilled_count + len(pieces))
        self._spilled_count += len(pieces)
        keys = list(self._labels)
        self._clear()
        self._spilled.add(keys, batch)

    def _clear(self) -> None:
        self._labels.clear()
        for by_key in (self._ancestries, *self._values):
            by_key.clear()
        self._size = 0


def _result(
    keyed_rows: Iterator[KeyedRow], row_of: Callable[[Iterable[Piece]], bytes]
) -> tuple[int, bytes, list[bytes]]:
    """Gives the number of the group's first piece, its row, and its ancestry."""
    first = next(keyed_rows)
    ancestry = list[bytes]()

    def read(keyed_row: KeyedRow) -> Any:
        _, piece, origin, tags = keyed_row
        if tags:
            ancestry.extend(Batch.of_rows([piece], [origin], [tags]).ancestry()[0] or ())
        return codec.loads(piece)

    return first[2], row_of(map(read, chain([first], keyed_rows))), ancestry


def _size_of(values: list[Any]) -> int:
    if set(map(type, values)) <= {*NUMBERS, type(None)}:
        return _VALUE_BYTES * len(values)
    return _TEXT_BYTES * len(values) + 2 * len(codec.dumps(_with_nulls(values)))


def _with_nulls(values: Sequence[Any]) -> list[Any]:
    return [None if value is MISSING else value for value in values]


def _exhaust(calls: Iterator[object]) -> None:
    deque(calls, maxlen=0)
