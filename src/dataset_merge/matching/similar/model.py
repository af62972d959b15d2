"""The fitted trees that weigh a pair's signals, and the correction that people's answers make to them.

`scripts/fit_judge.py` writes `trees.json`.
"""

from functools import cache
from importlib.resources import files
from typing import Any

import msgspec
import numpy as np
from numpy.typing import NDArray

from dataset_merge.matching.similar.arrays import Indexes, Mask, Scores
from dataset_merge.matching.similar.signals import Signals

Matrix = NDArray[np.float64]

_NEWTON_STEPS = 12
_ODDS_BEYOND_DOUBT = 4
_SPREAD_OF_THE_BIAS = 3
_SPREAD_OF_THE_TREES = 0.3
_SPREAD_OF_A_SIGNAL = 0.9


class Fitted(msgspec.Struct):
    scales: dict[str, tuple[float, float]]
    """Each signal's mean and standard deviation among doubtful pairs."""
    trees: list[Any]
    """A tree is a number, or else a signal, a limit, the tree for values up to it and the tree for the others."""


@cache
def fitted() -> Fitted:
    return msgspec.json.decode(files(__package__).joinpath('trees.json').read_bytes(), type=Fitted)


def log_odds(signals: Signals) -> Scores:
    def value_of(tree: Any) -> Any:
        if type(tree) is not list:
            return np.float32(tree)
        name, limit, lower, upper = tree
        return np.where(signals[name] <= limit, value_of(lower), value_of(upper))

    total = np.zeros(len(signals['likeness']))
    for tree in fitted().trees:
        total += value_of(tree)
    return total


def chance_of(odds: Scores) -> Scores:
    """It is rounded, so that it is the same on every machine."""
    chances: Scores = (1 / (1 + np.exp(-odds.clip(-30, 30)))).round(5)
    return chances


def lesson_terms(signals: Signals, odds: Scores, by_field: Matrix) -> Matrix:
    """The terms of the correction, a row for each pair. Each is scaled by how far answers are expected to move it."""
    standard = [(signals[name] - mean) / deviation for name, (mean, deviation) in fitted().scales.items()]
    own_fields = [*np.nan_to_num(2 * by_field - 1), *(by_field == 1)]
    terms = _SPREAD_OF_A_SIGNAL * np.clip([*standard, *own_fields], -3, 3)
    reach = 1 / (1 + (odds / _ODDS_BEYOND_DOUBT) ** 2)  # a few answers near the border say little of pairs far from it
    return (reach * np.vstack([np.full(len(odds), _SPREAD_OF_THE_BIAS), _SPREAD_OF_THE_TREES * odds, terms])).T


class Lesson:
    """A Bayesian logistic regression on top of the trees. With no answers it changes nothing."""

    def __init__(self, terms: Matrix, odds: Scores, are_same: Mask) -> None:
        identity = np.eye(terms.shape[1])
        self.weights = np.zeros(terms.shape[1])
        precision = identity
        for _ in range(_NEWTON_STEPS):
            chances = chance_of(odds + terms @ self.weights)
            precision = identity + (terms.T * (chances * (1 - chances))) @ terms
            step = np.linalg.solve(precision, terms.T @ (are_same - chances) - self.weights)
            self.weights += step / max(1, float(np.linalg.norm(step)))
        self._covariance = np.linalg.inv(precision)

    def most_useful(self, terms: Matrix, chances: Scores, stakes: Scores, count: int) -> Indexes:
        """Picks pairs one by one, each time that whose answer would take the most doubt out of all the others."""
        doubt = chances * (1 - chances)
        at_stake = (terms.T * (doubt * stakes)) @ terms
        covariance = self._covariance.copy()
        picked = list[int]()
        for _ in range(min(count, len(terms))):
            moves = terms @ covariance
            damping = doubt / (1 + doubt * (moves * terms).sum(1))
            gains = stakes * damping * ((moves @ at_stake) * moves).sum(1)
            gains[picked] = -1
            best = int(gains.round(6).argmax())
            picked.append(best)
            covariance -= damping[best] * np.outer(moves[best], moves[best])
        return np.array(picked, np.intp)
