"""A table's rows, kept as its columns until a step needs them as JSON."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import count, islice
from typing import TYPE_CHECKING, Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from dataset_merge.formats.tables.cells import Cells, Texts
from dataset_merge.formats.tables.columns import Calculated, Column, Values
from dataset_merge.formats.tables.nesting import Branch, JsonRows, any_filled
from dataset_merge.formats.tables.sizes import json_bytes
from dataset_merge.rows import codec
from dataset_merge.rows.amounts import Amounts
from dataset_merge.rows.columns import Columns
from dataset_merge.rows.forms import Columnar, Form, Lines, Packed, PlainNumbers
from dataset_merge.rows.paths import MISSING, nested_columns, top_level_names

if TYPE_CHECKING:
    from dataset_merge.rows.forms import Content

_PARTS_MAX = 50


@dataclass(frozen=True)
class Layout:
    """How the columns, which are known by their indexes, make up a row."""

    root: Branch
    optional: frozenset[int] = frozenset()
    """The columns that only those rows have which fill them."""
    example_root: Branch | None = None
    """The tree for example rows, if it is not `root`."""

    @classmethod
    def flat(cls, names: Iterable[str]) -> 'Layout':
        return cls(Branch(parts={name: Branch(at) for at, name in enumerate(names)}))

    @cached_property
    def indexes(self) -> list[int]:
        return [at for part in self.root.parts.values() for at in part.indexes]

    @cached_property
    def bytes_of_names(self) -> int:
        return sum(len(name) for name, _ in self.root.columns())

    @cached_property
    def flat_names(self) -> dict[str, int] | None:
        """Each column's index by its name in a header. None if two would have one name."""
        by_name = dict(self.root.columns())
        return by_name if len(by_name) == len(self.indexes) else None


@dataclass(frozen=True)
class Table(Columnar):
    layout: Layout
    held: Mapping[int, Column]
    chosen: NDArray[np.intp]
    """The indexes of the rows in `held`. Picking them after rendering is quicker than filtering each column."""
    held_rows: int

    @classmethod
    def of(cls, layout: Layout, held: Mapping[int, Column], rows: int) -> 'Table':
        return cls(layout, held, np.arange(rows), rows)

    @classmethod
    def of_values(cls, fields: Mapping[str, list[Any] | Amounts]) -> 'Table':
        held = dict(enumerate(map(_as_a_column, fields.values())))
        return cls.of(Layout.flat(fields), held, len(held[0]))

    def __len__(self) -> int:
        return len(self.chosen)

    def columns(self, names: Sequence[str]) -> list[list[Any]]:
        return [self._values(name) for name in names]

    def names(self) -> list[str]:
        unfilled = self._unfilled
        return [name for name, part in self.layout.root.parts.items() if part.parts or part.own not in unfilled]

    def kept(self, mask: Sequence[object]) -> 'Table':
        return replace(self, chosen=self.chosen[: len(mask)][np.array(mask[: len(self)], bool)])

    def taken(self, indexes: Sequence[int]) -> Form:
        if len(indexes) == 1:  # render them all once, for a step that takes its rows one by one
            return Lines([self._lines[indexes[0]]])
        return replace(self, chosen=self.chosen[np.array(indexes, np.intp)])

    def lines(self) -> list[bytes]:
        return self._lines

    def example(self) -> bytes:
        if not self._has_only_cells:
            first = replace(self, chosen=self.chosen[:1]).lines()
            return first[0] if first else codec.dumps(dict.fromkeys(self.names()))
        parts = (self.layout.example_root or self.layout.root).parts.items()
        return codec.dumps({name: part.example() for name, part in parts if part.own not in self.layout.optional})

    def uniform_names(self) -> list[str] | None:
        parts = self.layout.root.parts.values()
        for at in self.layout.optional - self._unfilled:
            if not self._is_filled([at]).all():
                return None
        for part in parts:  # such a row has both the cell and its parts, under names of their own
            if (
                part.parts
                and part.own is not None
                and (self._is_filled([part.own]) & self._is_filled(part.below)).any()
            ):
                return None
        return self.names()

    def arranged(self, fields: Mapping[str, 'Content']) -> 'Table':
        free_indexes = count(max(self.layout.indexes, default=0) + 1)
        parts = {}
        held: dict[int, Column] = {}
        for name, given in fields.items():
            if isinstance(given, str):
                parts[name] = self.layout.root.parts[given]
                held |= {at: self._column(at) for at in parts[name].indexes}
            else:
                at = next(free_indexes)
                parts[name] = Branch(at)
                held[at] = _as_a_column(given)
        return Table.of(Layout(Branch(parts=parts)), held, len(self))

    def with_texts(self, name: str, mask: list[bool], texts: list[str]) -> 'Table | None':
        at = self.layout.root.column_at(name)
        cells = None if at is None or at in self.layout.optional else self._column(at)
        if at is None or not isinstance(cells, Cells) or (changed := cells.with_texts(mask, texts)) is None:
            return None
        held = {index: changed if index == at else self._column(index) for index in self.layout.indexes}
        return Table.of(self.layout, held, len(self))

    def is_nested(self, name: str) -> bool:
        column = self.field(name)
        return column is None or column.as_cells() is None

    def plain_numbers(self, name: str) -> PlainNumbers | None:
        at = self.layout.root.column_at(name)
        return None if at is None else self._column(at).plain_numbers()

    def packed(self) -> Form:
        if not self.layout.indexes:
            return Lines(self.lines())
        arrays = []
        kinds = {}
        for at in dict.fromkeys(self.layout.indexes):
            its_arrays = self._column(at).as_arrays()
            kinds[at] = (type(self.held[at]), len(its_arrays))
            arrays += its_arrays
        return PackedTable(self.layout, kinds, pa.record_batch(arrays, names=list(map(str, range(len(arrays))))))

    def field(self, name: str) -> Column | None:
        """The column that is the whole of this top-level field, if there is one."""
        part = self.layout.root.parts[name]
        return None if part.parts or part.own is None else self._column(part.own)

    def cells_by_name(self) -> dict[str, Cells] | None:
        """The cells under the names of a header. None if the rows must be flattened as JSON, a few at a time."""
        return self._cells_by_name(self._column)

    def each_row(self, render: Callable[[dict[str, Cells]], Texts]) -> Texts | None:
        """Renders the rows from what `cells_by_name` gives."""
        picks_first = self._is_sparse or self._is_all or not self._has_only_cells
        if (by_name := self._cells_by_name(self._column if picks_first else self.held.__getitem__)) is None:
            return None
        return render(by_name) if picks_first else render(by_name).take(self.chosen)

    def _cells_by_name(self, column_at: Callable[[int], Column]) -> dict[str, Cells] | None:
        """With no rows, nothing shows which cells a column of values needs."""
        if not self.layout.flat_names or not (len(self) or self._has_only_cells):
            return None
        by_name: dict[str, Cells] = {}
        for name, at in self.layout.flat_names.items():
            if at in self._unfilled:
                continue
            column = column_at(at)
            cells = column.as_cells()
            parts = _cells_of_parts(name, column.values()) if cells is None else {name: cells}
            if parts is None or not by_name.keys().isdisjoint(parts):
                return None
            by_name |= parts
        return by_name or None

    @property
    def _has_only_cells(self) -> bool:
        return all(isinstance(self.held[at], Cells) for at in self.layout.indexes)

    @cached_property
    def _lines(self) -> list[bytes]:
        return self._json(list(self.layout.root.parts))

    @cached_property
    def _unfilled(self) -> set[int]:
        return {at for at in self.layout.optional if not self._is_filled([at]).any()}

    @cached_property
    def _is_all(self) -> bool:
        return len(self) == self.held_rows and bool((self.chosen == np.arange(self.held_rows)).all())

    @property
    def _is_sparse(self) -> bool:
        return 2 * len(self) < self.held_rows

    def _is_filled(self, indexes: list[int]) -> NDArray[np.bool_]:
        return any_filled([self.held[at] for at in indexes], self.held_rows)[self.chosen]

    def _column(self, at: int) -> Column:
        return self.held[at] if self._is_all else self.held[at].taken(self.chosen)

    def _values(self, name: str) -> list[Any]:
        root = self.layout.root
        at = root.column_at(name)
        if at is not None and at not in self.layout.optional:
            return self._column(at).values()
        tops = [top for top in top_level_names([name, name.partition('/')[0]]) if top in root.parts]
        return Columns.of(name).read(self._json(tops))[0] if tops else [MISSING] * len(self)

    def _json(self, tops: list[str]) -> list[bytes]:
        if not len(self):
            return []
        fields = {top: self.layout.root.parts[top] for top in tops}
        column_at = self._column if self._is_sparse else self.held.__getitem__
        columns = {at: column_at(at) for part in fields.values() for at in part.indexes}
        rows = JsonRows(columns, len(self) if self._is_sparse else self.held_rows, self.layout.optional).of(fields)
        if not (self._is_sparse or self._is_all):
            rows = rows.take(self.chosen)
        return rows.view(pa.binary()).to_pylist()  # type: ignore[no-any-return]


@dataclass(frozen=True)
class PackedTable(Packed):
    """A table as one Arrow object, so that cutting or joining it takes one call, and not one for each column."""

    layout: Layout
    kinds: dict[int, tuple[type[Column], int]]
    """Each column's class, and its number of arrays."""
    arrays: Any

    def __len__(self) -> int:
        return len(self.arrays)

    def __reduce__(self) -> tuple[Any, ...]:
        """Pickling a slice of an array would store all of that array, and so would serialising an empty slice."""
        arrays = self.arrays if len(self) else self.taken([]).arrays
        return _read_back, (self.layout, self.kinds, arrays.schema.serialize(), arrays.serialize())

    @property
    def size(self) -> int:
        return self.layout.bytes_of_names * len(self) + sum(map(json_bytes, self.arrays.columns))

    def is_like(self, other: Form) -> bool:
        if not isinstance(other, PackedTable):
            return False
        return (other.layout, other.kinds, other.arrays.schema) == (self.layout, self.kinds, self.arrays.schema)

    def followed_by(self, others: Sequence['PackedTable']) -> 'PackedTable':
        return replace(self, arrays=pa.concat_batches([each.arrays for each in [self, *others]])) if others else self

    def distinct_rows(self) -> tuple[NDArray[np.intp], NDArray[np.intp]]:
        numbers, *others = map(_numbered, self.arrays.columns)
        for more in others:
            numbers = _numbered(pa.array(numbers * len(self) + more))
        return np.flatnonzero(np.diff(np.maximum.accumulate(numbers), prepend=-1)), numbers

    def unpacked(self) -> Table:
        arrays = iter(self.arrays.columns)
        held = {at: kind.of_arrays(*islice(arrays, number)) for at, (kind, number) in self.kinds.items()}
        return Table.of(self.layout, held, len(self))

    def taken(self, indexes: Sequence[int]) -> 'PackedTable':
        if type(indexes) is range and indexes.step == 1:
            return replace(self, arrays=self.arrays.slice(indexes.start, len(indexes)))
        return replace(self, arrays=self.arrays.take(np.array(indexes, np.intp)))

    def kept(self, mask: Sequence[object]) -> Form:
        return self.unpacked().kept(mask)

    def columns(self, names: Sequence[str]) -> list[list[Any]]:
        return self.unpacked().columns(names)

    def names(self) -> Iterable[str]:
        return self.unpacked().names()

    def lines(self) -> list[bytes]:
        return self.unpacked().lines()

    def example(self) -> bytes:
        return self.unpacked().example()


def _cells_of_parts(name: str, values: list[Any]) -> dict[str, Cells] | None:
    """None if there are too many parts to hold at once, or two have one name."""
    by_name: dict[str, Cells] = {}
    for path, parts in nested_columns([{name: value} for value in values], '/', into_lists=True):
        if path in by_name or len(by_name) > _PARTS_MAX:
            return None
        if parts.count(MISSING) < len(parts):
            by_name[path] = Cells.of(parts)
    return by_name


def _numbered(array: Any) -> NDArray[np.intp]:
    """Numbers the values in order of first appearance. Where Arrow cannot compare them, all count as different."""
    try:
        return array.dictionary_encode(null_encoding='encode').indices.to_numpy().astype(np.intp)  # type: ignore[no-any-return]
    except pa.ArrowNotImplementedError:
        return np.arange(len(array))


def _as_a_column(values: list[Any] | Amounts) -> Column:
    return Values(values) if isinstance(values, list) else Calculated(values)


def _read_back(layout: Layout, kinds: dict[int, tuple[type[Column], int]], schema: Any, arrays: Any) -> PackedTable:
    return PackedTable(layout, kinds, pa.ipc.read_record_batch(arrays, pa.ipc.read_schema(schema)))
