"""What people need in order to check the matches: how certain each is, and advice."""

from collections import defaultdict

import numpy as np

from dataset_merge.matching.links import Groups, Links
from dataset_merge.rows.settings import MatchLevel
from dataset_merge.wording import counted

_COPIES_TO_JUDGE_BY = 3
_SHARE_WITHIN_A_SOURCE = 0.2


class Certainties:
    """Works out `matchScore`. Rows are numbered as the matcher numbers them.

    Groups are joined into trees from the most certain link down, so certainty only falls on the way to a root.
    """

    def __init__(self, links: Links) -> None:
        self._parents: dict[int, tuple[int, float]] = {}
        self._best: dict[int, float] = {}
        sizes = defaultdict[int, int](lambda: 1)
        for one, other, certainty in links.where(np.argsort(-links.certainty, kind='stable')).each():
            self._best.setdefault(one, certainty)
            self._best.setdefault(other, certainty)
            small, large = sorted(
                (list(self._path_to_root(one))[-1], list(self._path_to_root(other))[-1]), key=sizes.__getitem__
            )
            if small != large:
                self._parents[small] = large, certainty
                sizes[large] += sizes[small]

    def between(self, one: int, other: int | None) -> float:
        """Gives the certainty of the weakest link on the surest path between two rows.

        A row that matches a filter row has no `other`, and gets the certainty of its best link.
        """
        if other is None:
            return self._best.get(one, 1.0)
        ours = self._path_to_root(one)
        theirs = self._path_to_root(other)
        return max((min(ours[row], theirs[row]) for row in ours.keys() & theirs.keys()), default=1.0)

    def _path_to_root(self, row: int) -> dict[int, float]:
        """Gives each row on the way, with the certainty of the link that leads to it."""
        way = {row: 1.0}
        while row in self._parents:
            row, certainty = self._parents[row]
            way[row] = certainty
        return way


def advice_on_sources(groups: Groups, sources: Groups) -> list[str]:
    """Sources look free of duplicates when nearly every copy is in another source than the rest of its group."""
    _, numbers = np.unique(groups, return_inverse=True)
    copies = len(groups) - numbers.max() - 1
    within_a_source = len(groups) - len(np.unique(numbers * (sources.max() + 2) + sources))
    if copies < _COPIES_TO_JUDGE_BY or within_a_source > _SHARE_WITHIN_A_SOURCE * copies:
        return []
    return [
        f'Of {copies:,} copies, {copies - within_a_source:,} were matched across sources. If no source repeats a '
        'thing, set "sourcesAreUnique": each row then goes to its best partner, which finds more copies and makes '
        'fewer mistakes.'
    ]


def advice_on_unsure_rows(count: int, level: MatchLevel) -> str:
    fate = 'stayed, as a likely copy is not a sure one' if level == 'sure' else 'went that only "likely" removes'
    return (
        f'{counted(count, "similar row")} {fate}. To review such rows, run with "output": "questions", write yes or no '
        'in the column "same", and give that file in "matchDecisions".'
    )
