"""A table's rows, kept as its columns until a step needs them as JSON."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from dataset_merge.formats.tables.cells import Cells, Texts
from dataset_merge.formats.tables.header import Header
from dataset_merge.formats.tables.nesting import JsonRows
from dataset_merge.rows import codec
from dataset_merge.rows.columns import Columns
from dataset_merge.rows.forms import Form, Lines
from dataset_merge.rows.paths import MISSING, top_level_names


@dataclass(frozen=True)
class Table:
    header: Header
    cells: list[Cells]
    chosen: NDArray[np.intp]
    """The indexes of the rows in `cells`. Picking them after rendering is quicker than filtering each column."""

    @classmethod
    def of(cls, header: Header, cells: list[Cells]) -> 'Table':
        return cls(header, cells, np.arange(len(cells[0].texts)))

    def __len__(self) -> int:
        return len(self.chosen)

    def columns(self, names: Sequence[str]) -> list[list[Any]]:
        return [self._column(name) for name in names]

    def names(self) -> list[str]:
        shown = self.shown
        return [name for name, part in self.header.root.parts.items() if part.parts or part.own in shown]

    def kept(self, mask: Sequence[object]) -> 'Table':
        return replace(self, chosen=self.chosen[: len(mask)][np.array(mask[: len(self)], bool)])

    def taken(self, indexes: Sequence[int]) -> Form:
        if len(indexes) == 1:  # render them all once, for a step that takes its rows one by one
            return Lines([self._lines[indexes[0]]])
        return replace(self, chosen=self.chosen[np.array(indexes, np.intp)])

    def lines(self) -> list[bytes]:
        return self._lines

    @cached_property
    def _lines(self) -> list[bytes]:
        return self._json(list(self.header.root.parts))

    @property
    def shown(self) -> set[int]:
        """The indexes of the columns to write. A column with no name is among them only if it holds something."""
        empty = {at for at in self.header.unnamed if not self.cells[at].is_filled[self.chosen].any()}
        return set(range(len(self.cells))) - empty

    def each_row(self, render: Callable[[list[Cells]], Texts]) -> Texts:
        if 2 * len(self) < len(self.cells[0].texts):
            return render([cells.taken(self.chosen) for cells in self.cells])
        return self._of_chosen(render(self.cells))

    def example(self) -> bytes:
        parts = self.header.example_root.parts.items()
        return codec.dumps({name: part.example() for name, part in parts if part.own not in self.header.unnamed})

    def _column(self, name: str) -> list[Any]:
        at = self.header.root.column_at(name)
        if at is not None and at not in self.header.unnamed and self.cells[at].is_literal is None:
            return self._of_chosen(self.cells[at].texts).to_pylist()  # type: ignore[no-any-return]
        tops = [top for top in top_level_names([name, name.partition('/')[0]]) if top in self.header.root.parts]
        return Columns.of(name).read(self._json(tops))[0] if tops else [MISSING] * len(self)

    def _json(self, tops: list[str]) -> list[bytes]:
        if not len(self):
            return []
        fields = {top: self.header.root.parts[top] for top in tops}
        rows = self.each_row(lambda cells: JsonRows(cells, self.header.unnamed).of(fields))
        return rows.view(pa.binary()).to_pylist()  # type: ignore[no-any-return]

    def _of_chosen(self, texts: Texts) -> Texts:
        is_all = len(self) == len(texts) and (self.chosen == np.arange(len(texts))).all()
        return texts if is_all else texts.take(self.chosen)
