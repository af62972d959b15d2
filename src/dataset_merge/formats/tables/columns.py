"""What every column of a table can do, and the column that holds what a step has set."""

from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

from dataset_merge.formats.tables.cells import Cells, Pieces, Texts, json_texts, parsed_json


class Column(Protocol):
    def __len__(self) -> int: ...

    def taken(self, indexes: NDArray[np.intp]) -> 'Column': ...

    def values(self) -> list[Any]:
        """A new list of what the column's JSON holds."""
        ...

    def as_json(self) -> Pieces: ...

    def as_cells(self) -> Cells | None:
        """None if it has lists or objects, which need several cells."""
        ...

    def as_arrays(self) -> list[Any]:
        """The Arrow arrays from which `of_arrays` makes the column again."""
        ...

    @classmethod
    def of_arrays(cls, array: Any, /) -> 'Column': ...


@dataclass(frozen=True, slots=True)
class Values:
    held: list[Any]

    def __len__(self) -> int:
        return len(self.held)

    def taken(self, indexes: NDArray[np.intp]) -> 'Values':
        return Values(list(map(self.held.__getitem__, indexes.tolist())))

    def values(self) -> list[Any]:
        return self.held.copy()

    def as_json(self) -> Pieces:
        return self.as_arrays()

    def as_cells(self) -> Cells | None:
        kinds = set(map(type, self.held))
        return None if kinds & {list, dict} else Cells.of(self.held, kinds)

    def as_arrays(self) -> list[Any]:
        return [json_texts(self.held)]

    @classmethod
    def of_arrays(cls, json: Texts) -> 'Values':
        return cls(parsed_json(json))
