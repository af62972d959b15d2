"""One column of a table. Arrow finds the few cells that a rule may concern, so that the rule can be plain Python."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from dataset_merge.formats.cell_values import as_a_cell, encodable
from dataset_merge.rows.paths import MISSING
from dataset_merge.rows.spelling import spell

Texts = Any
"""An Arrow array of text, with no nulls."""
Mask = NDArray[np.bool_]

_SPACE = ord(' ')
_NOTHING = {type(None), type(MISSING)}


class Cells(NamedTuple):
    texts: Texts
    """The text of each cell, with '' for an empty one."""
    is_literal: Mask | None = None
    """Marks the cells that are a number, true or false, and not text. A CSV file has none."""

    @classmethod
    def of(cls, values: Sequence[Any], kinds: set[type] | None = None) -> 'Cells':
        kinds = kinds or set(map(type, values))
        if type(MISSING) in kinds:
            values = [None if value is MISSING else value for value in values]
        if (filled := kinds - _NOTHING) <= {str}:
            return cls(_as_texts(values))
        try:
            if filled in ({int}, {bool}):
                array = pa.array(values, pa.int64() if int in filled else pa.bool_())
                return cls(array.cast(pa.string()).fill_null(''), array.is_valid().to_numpy(zero_copy_only=False))
        except OverflowError:
            pass
        is_literal = np.array([value is not None and type(value) is not str for value in values])
        return cls(_as_texts([None if value is None else spell(as_a_cell(value)) for value in values]), is_literal)

    @property
    def is_filled(self) -> Mask:
        return np.diff(_parts(self.texts)[0]) > 0

    def taken(self, indexes: NDArray[np.intp]) -> 'Cells':
        return Cells(self.texts.take(indexes), None if self.is_literal is None else self.is_literal[indexes])

    def edited(self, first_bytes: Mask, edit: Callable[[str], str]) -> 'Cells':
        """Applies `edit` to the text cells that start with one of `first_bytes`.

        A cell that starts with a space is edited only if its second byte is one of them too.
        """
        offsets, data = _parts(self.texts)
        if not len(data):
            return self
        starts = np.subtract(offsets[:-1], offsets[0], dtype=np.intp)
        firsts = data.take(starts, mode='clip')
        if not (chosen := first_bytes.take(firsts)).any():
            return self
        chosen &= (offsets[1:] > offsets[:-1]) & (
            (firsts != _SPACE) | first_bytes.take(data.take(starts + 1, mode='clip'))
        )
        if self.is_literal is not None:
            chosen &= ~self.is_literal
        before = self.texts.filter(chosen).to_pylist() if chosen.any() else []
        if (after := list(map(edit, before))) == before:
            return self
        return Cells(pc.replace_with_mask(self.texts, chosen, pa.array(after, pa.string())), self.is_literal)


def any_of(first_bytes: bytes) -> Mask:
    return np.isin(np.arange(256), list(first_bytes))


def bytes_of(texts: Texts) -> NDArray[np.uint8]:
    """The bytes of all the cells, end to end."""
    return _parts(texts)[1]


def joined(pieces: Sequence[Texts | str], between: str = '') -> Texts:
    """Joins columns and fixed texts, row by row. At least one piece must be a column."""
    return pc.binary_join_element_wise(*map(_for_arrow, [*pieces, between]))


def either(mask: Mask, one: Texts | str, other: Texts | str) -> Texts:
    return pc.if_else(mask, _for_arrow(one), _for_arrow(other))


def _for_arrow(piece: Texts | str) -> Any:
    """Makes a text a typed Arrow scalar. If Arrow had to infer the type, it would search for pandas each time."""
    return pa.scalar(piece, pa.string()) if type(piece) is str else piece


def _parts(texts: Texts) -> tuple[NDArray[np.int32], NDArray[np.uint8]]:
    _, ends, data = texts.buffers()
    offsets = np.frombuffer(ends, np.int32)[texts.offset : texts.offset + len(texts) + 1]
    return offsets, np.frombuffer(data, np.uint8)[offsets[0] : offsets[-1]]


def _as_texts(values: Sequence[str | None]) -> Texts:
    try:
        texts = pa.array(values, pa.string())
    except UnicodeEncodeError:
        texts = pa.array([text and encodable(text) for text in values], pa.string())
    return texts.fill_null('') if texts.null_count else texts
