"""Gathers each group's values in memory. Beyond that it deals the groups into heaps on disk, to take in turn."""

import asyncio
from array import array
from collections import defaultdict, deque
from collections.abc import AsyncIterator, Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import chain, compress, count, repeat
from operator import eq, itemgetter
from typing import Any, NamedTuple, Protocol

from dataset_merge.rows import codec
from dataset_merge.rows.batch import Ancestry, Batch
from dataset_merge.rows.forms import Form, as_a_list
from dataset_merge.rows.paths import MISSING
from dataset_merge.rows.values import NUMBERS
from dataset_merge.spill.scratch import Scratch, pickled, unpickled
from dataset_merge.spill.sorter import Sorter

_GROUP_BYTES = 150
_POINTER_BYTES = 8
_NUMBER_BYTES = 32
_TEXT_BYTES = 60
_RESULTS_AT_ONCE = 20_000
_HEAP_BITS = 6
_HASH_BITS = 64


class Members(NamedTuple):
    """Some rows of any groups. An entry stands for one row, or for several that have the same labels."""

    keys: Sequence[Hashable]
    """What tells each entry's group."""
    positions: Sequence[int]
    labels: list[list[Any]]
    inputs: list[Any]
    """For each calculation, a list or amounts, with a value for each row."""
    ancestry: Sequence[Ancestry] = ()
    entry_of_each_row: Any = None
    """An array of indexes, unless each row is an entry."""


class Groups:
    """The groups that are in memory. Each is known by the number of its first entry."""

    def __init__(self) -> None:
        self.numbers: dict[Hashable, int] = {}
        self.rows = 0
        self._entries = 0
        self._of_each_row: list[Any] = []
        """A list or an array for each call of `add`."""
        self.positions = array('q')
        self.labels: dict[int, list[Any]] = defaultdict(list)
        self.inputs: dict[int, list[Any]] = defaultdict(list)
        """For each calculation, its inputs as they came."""
        self.ancestries: dict[int, list[bytes]] = defaultdict(list)
        self.size = 0

    def __len__(self) -> int:
        return len(self.numbers)

    def add(self, members: Members) -> None:
        start = self._entries
        before = len(self)
        groups = list(map(self.numbers.setdefault, members.keys, count(start)))
        self._entries += len(groups)
        of_each_row: Any = groups
        if members.entry_of_each_row is not None:
            import numpy as np  # noqa: PLC0415 - few rows do without it

            of_each_row = np.array(groups)[members.entry_of_each_row]
        self._of_each_row.append(of_each_row)
        self.rows += len(of_each_row)
        if len(self) > before:
            is_first = list(map(eq, groups, count(start)))
            self.positions.extend(compress(members.positions, is_first))
            for number, column in enumerate(members.labels):
                new = list(compress(column, is_first))
                self.labels[number] += new
                self.size += size_of(new)
        for number, column in enumerate(members.inputs):
            self.inputs[number].append(column)
            self.size += size_of(column)
        for group, ancestry in zip(groups, members.ancestry, strict=False):
            self.ancestries[group] += ancestry or ()
            self.size += sum(map(len, ancestry or ())) + _TEXT_BYTES
        self.size += (len(self) - before) * _GROUP_BYTES + len(of_each_row) * _POINTER_BYTES

    def values_by_group(self, number: int) -> Iterable[list[Any]]:
        """The inputs of one calculation."""
        by_group: dict[int, list[Any]] = defaultdict(list)
        values = chain.from_iterable(map(as_a_list, self.inputs[number]))
        groups = chain.from_iterable(each if isinstance(each, list) else each.tolist() for each in self._of_each_row)
        deque(map(list.append, map(by_group.__getitem__, groups), values), maxlen=0)
        return by_group.values()

    def numbers_of_rows(self) -> Any:
        """An array with the number of each row's group, counted in order of first appearance."""
        import numpy as np  # noqa: PLC0415

        in_order = np.empty(self._entries, np.intp)
        in_order[np.fromiter(self.numbers.values(), np.intp)] = np.arange(len(self))
        return in_order[np.concatenate([np.asarray(each, np.intp) for each in self._of_each_row])]

    def dealt(self, bits_used: int) -> Iterator[tuple[int, Members]]:
        """The rows by their heap, which is some bits of the hash of their group."""
        import numpy as np  # noqa: PLC0415

        numbers = self.numbers_of_rows()
        hashes = np.fromiter(map(hash, self.numbers), np.int64)
        heap_of_each_group = ((hashes >> bits_used) % 2**_HEAP_BITS).astype(np.uint8)
        heap_of_each_row = heap_of_each_group[numbers]
        keys, *labels = (np.fromiter(column, object) for column in [self.numbers, *self.labels.values()])
        ancestries = np.fromiter(self.ancestry_of_each(), object)
        positions = np.array(self.positions)
        inputs = [
            np.fromiter(values, object) if isinstance(values, list) else values
            for values in map(joined_inputs, self.inputs.values())
        ]
        for heap in np.unique(heap_of_each_group).tolist():
            groups = np.flatnonzero(heap_of_each_group == heap)
            rows = np.flatnonzero(heap_of_each_row == heap)
            members = Members(
                keys[groups].tolist(),
                positions[groups].tolist(),
                [column[groups].tolist() for column in labels],
                [column[rows].tolist() if column.dtype == object else column[rows] for column in inputs],
                ancestries[groups].tolist() if self.ancestries else (),
                np.searchsorted(groups, numbers[rows]),
            )
            yield heap, members

    def ancestry_of_each(self) -> list[Any]:
        return list(map(self.ancestries.get, self.numbers.values())) if self.ancestries else []


class Calculations(Protocol):
    def of_a_group(self, pieces: Iterable[Sequence[Any]]) -> list[Any]:
        """One group's results. Each piece has some of its inputs for each calculation."""
        ...

    def of_all(self, groups: Groups) -> list[Any]:
        """For each calculation, the result of each group, as a list or as amounts."""
        ...

    def rows(self, labels: Sequence[list[Any]], results: Sequence[Any]) -> Form:
        """Takes columns."""
        ...


@dataclass
class _Heap:
    pages: list[int] = field(default_factory=list)
    some_keys: set[Hashable] = field(default_factory=set)
    """Enough of them to show whether there are several."""


class GroupedValues:
    def __init__(self, calculate: Calculations, scratch: Scratch, bits_used: int = 0) -> None:
        self._calculate = calculate
        self._scratch = scratch
        self._bits_used = bits_used
        self._groups = Groups()
        self._heaps: dict[int, _Heap] = defaultdict(_Heap)
        self._pages = scratch.store()

    def add(self, members: Members) -> None:
        self._groups.add(members)
        if self._groups.size > self._scratch.budget.grouped_value_bytes and self._bits_used < _HASH_BITS:
            self._spill()

    async def results(self) -> AsyncIterator[Batch]:
        """Gives the groups' rows in order of first appearance. All are made before any is given, as one may fail."""
        if not self._heaps:
            for _, batch in self._in_any_order():
                yield batch
                await asyncio.sleep(0)
            return
        sorter = Sorter(self._scratch)
        for positions, batch in self._in_any_order():
            sorter.add(list(map(int.to_bytes, positions, repeat(8))), batch)
            await asyncio.sleep(0)
        async for batch in sorter.batches():
            yield batch

    def _in_any_order(self) -> Iterator[tuple[Sequence[int], Batch]]:
        """Gives the groups' rows, with the position at which each group first appeared."""
        if not self._heaps:
            yield from self._from_memory()
            return
        self._spill()
        for heap in self._heaps.values():
            pages: Iterator[Members] = map(unpickled, map(self._pages.one, heap.pages))
            if len(heap.some_keys) == 1:
                yield self._of_one_group(pages)
                continue
            inner = GroupedValues(self._calculate, self._scratch, self._bits_used + _HEAP_BITS)
            for members in pages:
                inner.add(members)
            yield from inner._in_any_order()
        self._pages.close()

    def _from_memory(self) -> Iterator[tuple[Sequence[int], Batch]]:
        groups = self._emptied()
        results = self._calculate.of_all(groups) if groups else []
        ancestries = groups.ancestry_of_each()
        for start in range(0, len(groups), _RESULTS_AT_ONCE):
            part = itemgetter(slice(start, start + _RESULTS_AT_ONCE))
            rows = self._calculate.rows(list(map(part, groups.labels.values())), list(map(part, results)))
            yield part(groups.positions), Batch.combined(rows, part(ancestries))

    def _of_one_group(self, pages: Iterator[Members]) -> tuple[Sequence[int], Batch]:
        """It takes the values a page at a time, so the group may be larger than the memory."""
        first = next(pages)
        ancestry: list[bytes] = []

        def inputs() -> Iterator[list[Any]]:
            for members in chain([first], pages):
                ancestry.extend(chain.from_iterable(filter(None, members.ancestry)))
                yield members.inputs

        results = self._calculate.of_a_group(inputs())
        row = self._calculate.rows([column[:1] for column in first.labels], [[result] for result in results])
        return first.positions[:1], Batch.combined(row, [ancestry])

    def _spill(self) -> None:
        if not self._groups:
            return
        for number, members in self._emptied().dealt(self._bits_used):
            heap = self._heaps[number]
            heap.pages += self._pages.add([pickled(members)])
            if len(heap.some_keys) < 2:
                heap.some_keys.update(members.keys[:2])

    def _emptied(self) -> Groups:
        groups = self._groups
        self._groups = Groups()
        return groups


def joined_inputs(inputs: Sequence[Any]) -> Any:
    """Joins lists and amounts."""
    if any(isinstance(values, list) for values in inputs):
        return list(chain.from_iterable(map(as_a_list, inputs)))
    import numpy as np  # noqa: PLC0415

    return np.concatenate(inputs)


def size_of(values: Any) -> int:
    if not isinstance(values, list):
        return _POINTER_BYTES * len(values)
    kinds = set(map(type, values))
    if kinds <= {*NUMBERS, type(None)}:
        return _NUMBER_BYTES * len(values)
    present = [value for value in values if value is not MISSING] if type(MISSING) in kinds else values
    return _TEXT_BYTES * len(values) + 2 * len(codec.dumps(present))
