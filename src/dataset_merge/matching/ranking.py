"""Ranks the copies of a thing as `keep` asks, to find the one that is kept."""

from array import array
from datetime import datetime
from typing import Any

import numpy as np
from numpy.typing import NDArray

from dataset_merge.contract.work import Work
from dataset_merge.errors import Code, RunError
from dataset_merge.matching.links import Groups
from dataset_merge.rows import codec
from dataset_merge.rows.batch import Batch
from dataset_merge.rows.ordering import as_two_doubles
from dataset_merge.rows.settings import Keep
from dataset_merge.rows.values import NUMBERS, Placeholder, is_blank
from dataset_merge.wording import counted


class Ranking:
    """Gives each row a merit. The highest in a group wins, and the order of the rows settles a tie."""

    def __init__(self, keep: Keep, by: str | None, work: Work) -> None:
        self._keep = keep
        self._by = by
        self._work = work
        self._meanings = work.meanings(by or '')
        self._merits = array('d')
        self._tie_breaks = array('d')
        self._readable = 0
        self._unreadable = 0

    def add(self, batch: Batch) -> None:
        if self._keep == 'most-complete':
            self._merits.extend(map(_filled_fields, batch.lines()))
        elif self._by:
            sign = 1 if self._keep == 'highest' else -1
            for meaning in self._meanings.read(batch.columns([self._by])[0]):
                number: Any = meaning.timestamp() if type(meaning) is datetime else meaning
                is_readable = type(number) in NUMBERS
                self._readable += is_readable
                self._unreadable += not (is_readable or number is None or type(number) is Placeholder)
                merit, tie_break = as_two_doubles(sign * number) if is_readable else (-np.inf, 0)
                self._merits.append(merit)
                self._tie_breaks.append(tie_break)

    def check(self) -> None:
        """Warns of values that cannot be ranked, and stops the run if there are no others."""
        problem = f'"{self._by}" holds neither a number nor a date in {counted(self._unreadable, "row")}'
        if self._unreadable and not self._readable:
            raise RunError(
                Code.DATA_ERROR, f'{problem}. Parse it first, with "parse_number" or "parse_date" in a pipeline.'
            )
        if self._unreadable:
            self._work.notices.warn(f'{problem}, where it counted as blank.')

    def winners(self, groups: Groups, group_count: int) -> Groups:
        """Gives, for each row, the position of the best row of its group."""
        contenders: NDArray[np.intp] = np.arange(len(groups))
        for measure in filter(None, (self._merits, self._tie_breaks)):
            values = np.asarray(measure)[contenders]
            best = np.full(group_count, -np.inf)
            np.maximum.at(best, groups[contenders], values)
            contenders = contenders[values == best[groups[contenders]]]
        is_last = self._keep == 'last'
        by_group: Groups = np.full(group_count, -1 if is_last else group_count)
        (np.maximum if is_last else np.minimum).at(by_group, groups[contenders], contenders)
        return by_group[groups]


def _filled_fields(row: bytes) -> int:
    return sum(not is_blank(value) for value in codec.parse_row(row).values())
