"""The commonest calculations, for a whole column at once. Each gives what `arithmetic` would, or else None."""

from collections.abc import Callable

import numpy as np

from dataset_merge.rows.amounts import EXACT_BELOW, Amounts, Scaled, if_exact, scaled

_DIVISOR_MAX = 2**32
"""Up to this, no quotient lies so near the middle of two doubles that rounding it to 28 digits first would matter."""
_PLACES = range(10)


def _exactly(operation: Callable[[Scaled, Scaled], Amounts | None]) -> Callable[[Amounts, Amounts], Amounts | None]:
    def calculate(left: Amounts, right: Amounts) -> Amounts | None:
        one = scaled(left)
        other = scaled(right)
        return operation(one, other) if one and other else None

    return calculate


def _in_one_scale(operation: Callable[[Amounts, Amounts, int], Amounts | None]) -> Callable[..., Amounts | None]:
    def calculate(one: Scaled, other: Scaled) -> Amounts | None:
        scale = max(one.scale, other.scale)
        left = if_exact(one.units * (scale // one.scale))
        right = if_exact(other.units * (scale // other.scale))
        return None if left is None or right is None else operation(left, right, scale)

    return _exactly(calculate)


def _unscaled(units: Amounts, scale: int) -> Amounts | None:
    return None if if_exact(units) is None else units / float(scale)


def _divided(left: Amounts, right: Amounts, _: int) -> Amounts | None:
    return None if (np.abs(right) > _DIVISOR_MAX).any() else left / _without_zeros(right)


def _without_zeros(divisors: Amounts) -> Amounts:
    return np.where(divisors == 0, np.nan, divisors)


def _rounded(amounts: Amounts, places: int = 0) -> Amounts | None:
    if places not in _PLACES:
        return None
    scale = 10**places
    sizes = np.abs(amounts)
    below = np.floor(sizes * scale)
    if (below >= EXACT_BELOW / 100).any():
        return None
    is_rounded_up = sizes >= (2 * below + 1) / (2 * scale)  # this is the very double that the tie is read as
    rounded: Amounts = np.copysign((below + is_rounded_up) / scale, amounts)
    return rounded


ON_AMOUNTS: dict[str, Callable[..., Amounts | None]] = {
    'add': _in_one_scale(lambda left, right, scale: _unscaled(left + right, scale)),
    'subtract': _in_one_scale(lambda left, right, scale: _unscaled(left - right, scale)),
    'multiply': _exactly(lambda one, other: _unscaled(one.units * other.units, one.scale * other.scale)),
    'divide': _in_one_scale(_divided),
    'remainder': _in_one_scale(lambda left, right, scale: _unscaled(np.fmod(left, _without_zeros(right)), scale)),
    'floor': np.floor,
    'ceil': np.ceil,
    'round': _rounded,
}
"""By their names in FUNCTIONS. The places of `round` come as one integer, and every other argument as a column."""
