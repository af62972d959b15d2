"""One column of a table. Arrow finds the few cells that a rule may concern, so that the rule can be plain Python."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from dataset_merge.formats.cell_values import as_a_cell, encodable
from dataset_merge.rows import codec
from dataset_merge.rows.forms import PlainNumbers
from dataset_merge.rows.paths import MISSING
from dataset_merge.rows.spelling import spell
from dataset_merge.rows.values import NUMBERS, SPOILT_FROM

Texts = Any
"""An Arrow array of text, with no nulls."""
Mask = NDArray[np.bool_]
Pieces = list[Texts | str]
"""Columns and fixed texts that are to be joined, row by row."""

_QUOTE, _BACKSLASH, _SPACE, _COMMA = b'"\\ ,'
_MINUS, _POINT, _ZERO, _NINE = b'-.09'
_PLAIN_LENGTH_MAX = 15  # a double holds every number that is no longer
_NOTHING = {type(None), type(MISSING)}


@dataclass(frozen=True, slots=True)
class Cells:
    """A column of a CSV file or a sheet."""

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
        if filled <= NUMBERS and (numbers := _spelt_plainly(values)) is not None:
            return cls(numbers, np.diff(_parts(numbers)[0]) > 0)
        is_literal = np.array([value is not None and type(value) is not str for value in values])
        return cls(_as_texts([None if value is None else spell(as_a_cell(value)) for value in values]), is_literal)

    def __len__(self) -> int:
        return len(self.texts)

    def values(self) -> list[Any]:
        if self.is_literal is None:
            return self.texts.to_pylist()  # type: ignore[no-any-return]
        return parsed_json(joined(self.as_json()))

    def as_json(self) -> Pieces:
        if self.is_literal is not None and self.is_literal.all():
            return [self.texts]
        texts = self.texts
        data = bytes_of(texts)
        special = set(data[(data < _SPACE) | (data == _QUOTE) | (data == _BACKSLASH)].tobytes())
        for character in map(chr, sorted(special, reverse=True)):  # the backslash first
            texts = pc.replace_substring(texts, character, codec.dumps(character)[1:-1].decode())
        quote = '"' if self.is_literal is None else either(self.is_literal, '', '"')
        return [quote, texts, quote]

    def as_cells(self) -> 'Cells':
        return self

    def plain_numbers(self) -> PlainNumbers | None:
        offsets, data = _parts(self.texts)
        lengths = np.diff(offsets)
        is_filled = lengths > 0
        is_mixed = self.is_literal is not None and (self.is_literal != is_filled).any()
        if is_mixed or not 0 < lengths.max(initial=0) <= _PLAIN_LENGTH_MAX or data.min() < _MINUS or data.max() > _NINE:
            return None
        try:
            filled = self.texts if is_filled.all() else pc.if_else(is_filled, self.texts, pa.scalar(None, pa.string()))
            amounts = filled.cast(pa.float64()).to_numpy(zero_copy_only=False)
        except pa.ArrowInvalid:
            return None
        if self.is_literal is not None:
            return PlainNumbers.of(amounts)
        starts = offsets[:-1] - offsets[0]
        is_negative = data.take(starts, mode='clip') == _MINUS
        starts_with_a_zero = data.take(starts + is_negative, mode='clip') == _ZERO
        points = pc.find_substring(self.texts, '.').to_numpy() + 1 if (data == _POINT).any() else 0
        whole_digits = np.where(points, points - 1, lengths) - is_negative
        if (starts_with_a_zero & (whole_digits > 1)).any():  # a code, or only zeros
            return None
        shapes = ((lengths * (_PLAIN_LENGTH_MAX + 1) + points) * 2 + is_negative) * 2 + starts_with_a_zero
        row_by_shape = np.full(shapes.max() + 1, -1)
        row_by_shape[shapes] = np.arange(len(shapes))
        rows = row_by_shape[row_by_shape >= 0]
        return PlainNumbers(amounts, self.texts.take(rows).to_pylist(), amounts[rows].tolist())

    def as_arrays(self) -> list[Any]:
        return [self.texts] if self.is_literal is None else [self.texts, pa.array(self.is_literal, pa.bool_())]

    @classmethod
    def of_arrays(cls, texts: Texts, is_literal: Any = None) -> 'Cells':
        return cls(texts, None if is_literal is None else is_literal.to_numpy(zero_copy_only=False))

    @property
    def is_filled(self) -> Mask:
        return np.diff(_parts(self.texts)[0]) > 0

    def taken(self, indexes: NDArray[np.intp]) -> 'Cells':
        return Cells(self.texts.take(indexes), None if self.is_literal is None else self.is_literal[indexes])

    def with_texts(self, mask: list[bool], texts: list[str]) -> 'Cells | None':
        with suppress(UnicodeEncodeError):  # half an emoji
            if self.is_literal is None:
                return Cells(pc.replace_with_mask(self.texts, np.array(mask), pa.array(texts, pa.string())))
        return None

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


def json_texts(values: Sequence[Any]) -> Texts:
    return pa.array(codec.dump_rows(values), pa.binary()).view(pa.string())


def parsed_json(texts: Texts) -> list[Any]:
    """The values of a column that holds JSON in each cell."""
    listed = bytes_of(joined([texts, ',']))[:-1].tobytes()
    return codec.parse_value(b'[%b]' % listed)  # type: ignore[no-any-return]


def _spelt_plainly(numbers: Sequence[Any]) -> Texts | None:
    """Spells numbers and nulls all at once, as JSON does. None if that may differ from how `spell` writes one."""
    text = (codec.dumps(numbers)[1:-1] + b',').replace(b'.0,', b',')
    if b'e' in text or b'-0,' in text or text.count(b'null') != numbers.count(None):
        return None
    text = text.replace(b'null', b'')
    commas = np.flatnonzero(np.frombuffer(text, np.uint8) == _COMMA)
    offsets = np.concatenate([[0], commas - np.arange(len(commas))]).astype(np.int32)
    for at in np.flatnonzero(np.diff(offsets) > _PLAIN_LENGTH_MAX).tolist():
        if abs(numbers[at]) >= SPOILT_FROM:
            return None
    return pa.StringArray.from_buffers(len(numbers), pa.py_buffer(offsets), pa.py_buffer(text.replace(b',', b'')))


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
