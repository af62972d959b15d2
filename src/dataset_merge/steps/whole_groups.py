"""The commonest calculations, for all groups at once. Each gives what its `Aggregate` would, or else None."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from dataset_merge.rows.amounts import EXACT_BELOW, Amounts, as_amounts, scaled
from dataset_merge.steps.grouped_values import Groups

Numbers = NDArray[np.intp]
"""The number of each value's group."""


def results_at_once(function: str, groups: Groups, inputs: list[Any]) -> Amounts | None:
    calculate = _CALCULATIONS.get(function)
    as_array = _filled if function == 'count' else as_amounts
    pieces: list[Any] = [as_array(piece) if isinstance(piece, list) else piece for piece in inputs] if calculate else []
    if not calculate or any(piece is None for piece in pieces):
        return None
    amounts = np.concatenate(pieces)
    numbers = groups.numbers_of_rows()
    is_filled = ~np.isnan(amounts)
    if not is_filled.all():
        numbers = numbers[is_filled]
        amounts = amounts[is_filled]
    return calculate(numbers, amounts, np.bincount(numbers, minlength=len(groups)).astype(np.float64))


def _filled(values: list[Any]) -> Amounts:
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
}
