"""A column of plain numbers as one array, on which a step can work without making an object for each.

Whatever is done with such an array must give what the general rule gives for each value, or else give None.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from dataset_merge.rows.meanings import Placeholder
from dataset_merge.rows.values import NUMBERS

Amounts = NDArray[np.float64]
"""A blank is NaN."""

EXACT_BELOW = 1e15
"""A double tells apart all decimals with no more digits than the whole numbers below this have."""
_DECIMALS_MAX = 9
_LOOKED_AT_FIRST = 64


class Scaled(NamedTuple):
    """Decimals as whole numbers, with which doubles calculate exactly."""

    units: Amounts
    scale: int
    """The power of ten by which the units must be divided."""


def as_amounts(meanings: list[Any]) -> Amounts | None:
    """None unless all are blanks, or numbers that are small enough."""
    kinds = set(map(type, meanings))
    if not kinds <= {*NUMBERS, Placeholder, type(None)}:
        return None
    if Placeholder in kinds:
        meanings = [None if type(meaning) is Placeholder else meaning for meaning in meanings]
    try:
        return if_exact(np.array(meanings, np.float64))
    except OverflowError:
        return None


def if_exact(amounts: Amounts) -> Amounts | None:
    return None if (np.abs(amounts) >= EXACT_BELOW).any() else amounts


def as_numbers(amounts: Amounts) -> list[Any]:
    """Whole ones become integers, as the results of calculations do."""
    is_whole = amounts == np.floor(amounts)
    if is_whole.all():
        return amounts.astype(np.int64).tolist()  # type: ignore[no-any-return]
    numbers = amounts.astype(object)
    numbers[is_whole] = amounts[is_whole].astype(np.int64)
    numbers[np.isnan(amounts)] = None
    return numbers.tolist()  # type: ignore[no-any-return]


def scaled(amounts: Amounts) -> Scaled | None:
    """None if one of them has too many digits."""
    for scale in (10**decimals for decimals in range(_DECIMALS_MAX + 1)):
        if _units(amounts[:_LOOKED_AT_FIRST], scale) is not None and (units := _units(amounts, scale)) is not None:
            return Scaled(units, scale)
    return None


def _units(amounts: Amounts, scale: int) -> Amounts | None:
    units = np.rint(amounts * scale)
    return if_exact(units) if ((units / scale == amounts) | np.isnan(amounts)).all() else None


def sort_keys_of(amounts: Amounts, *, is_descending: bool) -> NDArray[np.bytes_]:
    """The bytes that `sort_keys` gives, padded to one length."""
    keys = np.empty(len(amounts), [('kind', 'u1'), ('sign', 'u1'), ('digits', '>u8'), ('rest', 'u1')])
    is_negative = amounts < 0
    digits = np.abs(amounts).view(np.uint64)
    keys['kind'] = 2
    keys['sign'] = np.where(is_negative, 0x7F, 0x81)
    keys['digits'] = np.where(is_negative, ~digits, digits)
    keys['rest'] = 0x80
    if is_descending:
        np.invert(keys.view(np.uint8), out=keys.view(np.uint8))
    keys[np.isnan(amounts)] = (0xFF, 1, 0, 0)
    return keys.view(f'S{keys.itemsize}')
