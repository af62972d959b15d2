"""The commonest calculations, for all groups at once. Each gives what its `Aggregate` would, or else None."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from dataset_merge.rows.amounts import EXACT_BELOW, Amounts, as_amounts, scaled
from dataset_merge.rows.forms import items_at
from dataset_merge.steps.grouped_values import Groups, joined_inputs

Numbers = NDArray[np.intp]
"""The number of each value's group."""


def results_at_once(function: str, groups: Groups, inputs: list[Any]) -> Amounts | list[Any] | None:
    if function not in (*_CALCULATIONS, *_EXTREMES):
        return None
    as_array = _zero_where_filled if function == 'count' else as_amounts
    pieces: list[Any] = [as_array(piece) if isinstance(piece, list) else piece for piece in inputs]
    if any(piece is None for piece in pieces):
        return None
    amounts = np.concatenate(pieces)
    numbers = groups.numbers_of_rows()
    if function in _EXTREMES:
        return _first_extremes(_EXTREMES[function], numbers, amounts, joined_inputs(inputs), len(groups))
    is_filled = ~np.isnan(amounts)
    if not is_filled.all():
        numbers = numbers[is_filled]
        amounts = amounts[is_filled]
    return _CALCULATIONS[function](numbers, amounts, np.bincount(numbers, minlength=len(groups)).astype(np.float64))


def _first_extremes(choose: np.ufunc, numbers: Numbers, amounts: Amounts, values: list[Any], count: int) -> list[Any]:
    """Gives the values themselves, so that 2.0 stays apart from 2."""
    extremes = np.full(count, np.nan)
    choose.at(extremes, numbers, amounts)
    rows = np.flatnonzero(amounts == extremes[numbers])
    first_rows = np.full(count, len(values))
    np.minimum.at(first_rows, numbers[rows], rows)
    return items_at([*values, None], first_rows.tolist())


def _median(numbers: Numbers, amounts: Amounts, counts: Amounts) -> Amounts | None:
    if not (exact := scaled(amounts)):
        return None
    ordered = np.append(exact.units[np.lexsort([exact.units, numbers])], np.nan)
    sizes = counts.astype(np.intp)
    starts = np.cumsum(sizes) - sizes
    middles = ordered[starts + (sizes - 1) // 2] + ordered[starts + sizes // 2]
    medians: Amounts = np.where(sizes > 0, middles / (2 * exact.scale), np.nan)
    return medians


def _zero_where_filled(values: list[Any]) -> Amounts:
    return np.array([np.nan if value is None else 0 for value in values]) if None in values else np.zeros(len(values))


def _total(numbers: Numbers, amounts: Amounts, divisors: Amounts) -> Amounts | None:
    """The exact sum of each group over its divisor, which is 0 for a group with no values."""
    exact = scaled(amounts)
    if not exact or np.abs(exact.units).sum() >= EXACT_BELOW or divisors.max() * exact.scale >= EXACT_BELOW:
        return None
    return np.bincount(numbers, exact.units, len(divisors)) / np.where(divisors > 0, divisors * exact.scale, np.nan)


_CALCULATIONS: dict[str, Callable[[Numbers, Amounts, Amounts], Amounts | None]] = {
    'count': lambda _, __, counts: counts,
    'sum': lambda numbers, amounts, counts: _total(numbers, amounts, np.sign(counts)),
    'mean': _total,
    'median': _median,
}
_EXTREMES = {'min': np.fmin, 'max': np.fmax}
