"""Ranks the copies of a thing as `keep` asks, to find the one that is kept."""

from array import array
from datetime import datetime
from itertools import repeat
from typing import Any

import numpy as np
from numpy.typing import NDArray

from dataset_merge.contract.work import Work
from dataset_merge.errors import Code, RunError
from dataset_merge.matching.links import Groups
from dataset_merge.rows import codec
from dataset_merge.rows.batch import Batch
from dataset_merge.rows.currencies import currencies_in
from dataset_merge.rows.meanings import Placeholder, Sought
from dataset_merge.rows.notations import two_currencies
from dataset_merge.rows.ordering import as_two_doubles
from dataset_merge.rows.settings import Keep
from dataset_merge.rows.values import NUMBERS, is_blank
from dataset_merge.wording import counted


class Ranking:
    """Gives each row a merit. The highest in a group wins, and the order of the rows settles a tie."""

    def __init__(self, keep: Keep, by: str | None, work: Work) -> None:
        self._keep = keep
        self._by = by
        self._work = work
        self._meanings = work.readers.of(by or '', Sought.TO_RANK)
        self._currencies = array('H')
        """Each row's currency, as its number in `_currency_numbers`. It is empty until a row has one."""
        self._currency_numbers = {'': 0}
        self._merits = array('d')
        self._tie_breaks = array('d')
        self._readable = 0
        self._unreadable = 0

    def add(self, batch: Batch) -> None:
        if self._keep == 'most-complete':
            self._merits.extend(map(_filled_fields, batch.lines()))
        elif self._by:
            sign = 1 if self._keep == 'highest' else -1
            [values] = batch.columns([self._by])
            meanings = self._meanings.read(values)
            if currencies := currencies_in(batch, self._meanings, values):
                self._note_currencies(currencies)
            for meaning in meanings:
                number: Any = meaning.timestamp() if type(meaning) is datetime else meaning
                is_readable = type(number) in NUMBERS
                self._readable += is_readable
                self._unreadable += not (is_readable or number is None or type(number) is Placeholder)
                merit, tie_break = as_two_doubles(sign * number) if is_readable else (-np.inf, 0)
                self._merits.append(merit)
                self._tie_breaks.append(tie_break)

    def check(self) -> None:
        """Warns of values that cannot be ranked, and stops the run if there are several and no others."""
        problem = f'"{self._by}" holds neither a number nor a date in {counted(self._unreadable, "row")}'
        if self._unreadable > 1 and not self._readable:
            raise RunError(
                Code.DATA_ERROR, f'{problem}. Parse it first, with "parse_number" or "parse_date" in a pipeline.'
            )
        if self._unreadable:
            self._work.notices.warn(f'{problem}, where it counted as blank.')

    def check_currencies(self, groups: Groups, group_count: int) -> None:
        if len(self._meanings.currencies) > 1:
            numbers = np.asarray(self._currencies)
            highest = np.zeros(group_count, numbers.dtype)
            np.maximum.at(highest, groups, numbers)
            if ((numbers > 0) & (numbers != highest[groups])).any():
                fix = 'Add a column that names the currency to the key, or drop the currencies with number().'
                raise two_currencies(f'Among the copies of one thing, "{self._by}"', self._meanings.currencies, fix)

    def _note_currencies(self, currencies: list[str]) -> None:
        numbers = self._currency_numbers
        self._currencies.extend(repeat(0, len(self._merits) - len(self._currencies)))
        self._currencies.extend([numbers.setdefault(currency, len(numbers)) for currency in currencies])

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
