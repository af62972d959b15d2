"""For `keep: merged`: keeps the rows that lost on the disk, to be found by the position of the row that they fill."""

from collections.abc import Iterator
from itertools import chain, groupby
from operator import itemgetter

import numpy as np

from dataset_merge.spill.index import Numbers, fetched_in_pieces
from dataset_merge.spill.scratch import Scratch


class LaterCopies:
    def __init__(self, scratch: Scratch) -> None:
        self._budget = scratch.budget
        self._rows = scratch.store(starts_in_memory=True)
        self._added = [np.zeros(0, np.intp)]

    def add(self, winners: Numbers, lines: list[bytes]) -> None:
        self._added.append(winners)
        self._rows.add(lines)

    def finish_adding(self) -> None:
        winners = np.concatenate(self._added)
        self._added = []
        self._numbers = np.argsort(winners, kind='stable')
        self._winners = winners[self._numbers]

    def sizes(self, start: int, stop: int) -> Numbers:
        """Gives, for each row from `start` to `stop`, the size of its copies in bytes."""
        span = slice(*self._winners.searchsorted([start, stop]))
        sizes = self._rows.sizes(self._numbers[span])
        return np.bincount(self._winners[span] - start, sizes, stop - start).astype(np.intp)

    def by_winner(self, start: int, stop: int) -> Iterator[tuple[int, Iterator[bytes]]]:
        """Yields each row from `start` to `stop` that has copies, and those copies in order."""
        span = slice(*self._winners.searchsorted([start, stop]))
        pieces = fetched_in_pieces(self._rows, self._numbers[span], self._budget)
        pairs = zip(self._winners[span].tolist(), chain.from_iterable(pieces), strict=True)
        return ((winner, map(itemgetter(1), copies)) for winner, copies in groupby(pairs, itemgetter(0)))
