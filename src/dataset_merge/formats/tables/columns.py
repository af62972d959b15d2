"""What every column of a table can do, and the columns that hold what a step has set."""

from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np
import pyarrow as pa
from msgspec import Raw
from numpy.typing import NDArray

from dataset_merge.formats.tables.cells import Cells, Pieces, Texts, bytes_of, json_texts
from dataset_merge.rows import codec
from dataset_merge.rows.amounts import Amounts, as_numbers
from dataset_merge.rows.forms import PlainNumbers, items_at

_EXPONENT = ord('e')
_PLAIN_FROM = 1e-4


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

    def plain_numbers(self) -> PlainNumbers | None: ...

    def as_arrays(self) -> list[Any]:
        """The Arrow arrays from which `of_arrays` makes the column again."""
        ...

    @classmethod
    def of_arrays(cls, array: Any, /) -> 'Column': ...


@dataclass(frozen=True, slots=True)
class Values:
    held: list[Any]
    """Those that were only moved here may be unparsed JSON, which keeps every digit."""

    def __len__(self) -> int:
        return len(self.held)

    def taken(self, indexes: NDArray[np.intp]) -> 'Values':
        return Values(items_at(self.held, indexes.tolist()))

    def values(self) -> list[Any]:
        return codec.parse_value(codec.dumps(self.held)) if Raw in map(type, self.held) else self.held.copy()

    def as_json(self) -> Pieces:
        return self.as_arrays()

    def as_cells(self) -> Cells | None:
        values = self.values()
        kinds = set(map(type, values))
        return None if kinds & {list, dict} else Cells.of(values, kinds)

    def plain_numbers(self) -> None:
        return None

    def as_arrays(self) -> list[Any]:
        return [json_texts(self.held)]

    @classmethod
    def of_arrays(cls, json: Texts) -> 'Values':
        return cls(list(map(Raw, json.view(pa.binary()).to_pylist())))


@dataclass(frozen=True, slots=True)
class Calculated:
    amounts: Amounts

    def __len__(self) -> int:
        return len(self.amounts)

    def taken(self, indexes: NDArray[np.intp]) -> 'Calculated':
        return Calculated(self.amounts[indexes])

    def values(self) -> list[Any]:
        return as_numbers(self.amounts)

    def as_json(self) -> Pieces:
        texts = self._texts()
        return Values(self.values()).as_json() if texts is None else [texts.fill_null('null')]

    def as_cells(self) -> Cells:
        texts = self._texts()
        return Cells.of(self.values()) if texts is None else Cells(texts.fill_null(''), ~np.isnan(self.amounts))

    def plain_numbers(self) -> PlainNumbers:
        return PlainNumbers.of(self.amounts)

    def as_arrays(self) -> list[Any]:
        return [pa.array(self.amounts, pa.float64())]

    @classmethod
    def of_arrays(cls, amounts: Any) -> 'Calculated':
        return cls(amounts.to_numpy())

    def _texts(self) -> Any:
        """Arrow's spelling, with nulls. None if some number is so large or small that spellings of it differ."""
        amounts = self.amounts + 0.0  # which leaves no minus on a zero
        if ((np.abs(amounts) < _PLAIN_FROM) & (amounts != 0)).any():
            return None
        texts = pa.array(amounts, pa.float64(), mask=np.isnan(amounts)).cast(pa.string())
        return None if (bytes_of(texts) == _EXPONENT).any() else texts
