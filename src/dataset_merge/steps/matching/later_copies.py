"""For `keep: merged`: keeps the rows that lost on the disk, to be found by the position of the row that they fill."""

from collections.abc import Iterator
from itertools import chain, groupby
from operator import itemgetter

import numpy as np

from dataset_merge.machine import MB, Machine
from dataset_merge.spill.lookup import NumberedRows, Numbers, within_size

_BYTES_AT_ONCE = 4 * MB


class LaterCopies:
    def __init__(self, machine: Machine) -> None:
        self._rows = NumberedRows(machine)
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
        numbers = self._numbers[span]
        pieces = (self._rows.get(numbers[piece]) for piece in within_size(self._rows.sizes(numbers), _BYTES_AT_ONCE))
        pairs = zip(self._winners[span].tolist(), chain.from_iterable(pieces), strict=True)
        return ((winner, map(itemgetter(1), copies)) for winner, copies in groupby(pairs, itemgetter(0)))

    def close(self) -> None:
        self._rows.close()
