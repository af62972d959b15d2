"""The `filter` operation."""

import operator
from collections.abc import Callable
from datetime import datetime
from typing import Any, Literal, Self

from pydantic import Field, StrictBool, model_validator

from dataset_merge.contract.footprint import Trait, Use
from dataset_merge.contract.step import Rows
from dataset_merge.contract.work import Batches, Work
from dataset_merge.rows.dates import ISO, DateFormat, in_utc, is_ambiguous_date, parse_moment, time_span
from dataset_merge.rows.ordering import ORDERINGS
from dataset_merge.rows.settings import Comparison
from dataset_merge.rows.spelling import spell
from dataset_merge.rows.values import Meaning, is_blank, is_placeholder
from dataset_merge.steps.comparing import Comparer, warn_of_unlike
from dataset_merge.steps.operation import Example, OnColumns

_SEARCHES: dict[str, Callable[[str, str], bool]] = {
    'contains': operator.contains,
    'starts_with': str.startswith,
    'ends_with': str.endswith,
}
_FIXES = {
    'number': 'Give a number.',
    'date': 'Give a date such as "2026-03-01", or an age such as "7 days".',
    'true/false': 'Give true or false.',
    'list': 'Use "contains", or name an element, such as "tags.0".',
    'object': 'Name a field inside it, such as "author.id".',
}


class Filter(OnColumns):
    """Keeps the rows that match, in every one of the columns. A blank matches no comparison."""

    type: Literal['filter']
    comparison: Comparison = Field(description='On a list, `contains` looks for an element.')
    value: StrictBool | int | float | str = Field(description='Against dates, it may be an age such as `7 days`.')
    format: DateFormat | None = Field(
        None, description='For dates such as `03/04/2026`, as `parse_date` reads them. The value may be ISO.'
    )

    USE = Use.DECIDING
    EXAMPLE = Example(
        {'column': 'x', 'comparison': 'gt', 'value': 9}, [{'x': '$10'}, {'x': 9}, {'x': None}], [{'x': '$10'}]
    )

    @property
    def traits(self) -> Trait:
        return Trait.MAY_FAIL if self.comparison in ORDERINGS or self.comparison == 'ne' else Trait.NONE

    @model_validator(mode='after')
    def _has_a_date_to_compare_with(self) -> Self:
        is_a_date = self._moment() or time_span(spell(self.value))
        if self.format and (not is_a_date or self.comparison in _SEARCHES):
            raise ValueError('should, with "format", compare by order or equality with a date in that format')
        if not self.format and self.comparison in ORDERINGS and is_ambiguous_date(spell(self.value)):
            raise ValueError('should have a "format" for a date in which the day or the month may come first')
        return self

    async def run(self, rows: Rows, work: Work) -> Batches:
        comparers = [Comparer(self.comparison, name, name, work) for name in self.chosen]
        async for batch in rows:
            verdicts = list(map(self._verdicts, comparers, batch.columns(self.chosen)))
            mask = verdicts[0] if len(verdicts) == 1 else list(map(all, zip(*verdicts, strict=True)))
            self.drop_unless(batch, mask, work)
            for name, comparer in zip(self.chosen, comparers, strict=True):
                if comparer.has_compared:  # the counts outlast a restart, and the comparer does not
                    work.counts.details[f'compared {name}'] = True
            yield batch
        for name, comparer in zip(self.chosen, comparers, strict=True):
            fix = 'Check "format".' if self.format else _FIXES.get(comparer.unlike_kind or '')
            if fix and comparer.unlike_kind and f'compared {name}' not in work.counts.details:
                problem = f'"{name}" holds {comparer.unlike_kind} values, and none compares with the given one. {fix}'
                if self.comparison in ORDERINGS or self.format or comparer.unlike_kind not in ('number', 'date'):
                    raise self.data_error(problem)
                work.notices.warn(problem)  # on another day, a price may well be "Free"
        warn_of_unlike(work, self.setting)

    def _verdicts(self, comparer: Comparer, cells: list[Any]) -> list[bool | None]:
        if self.comparison in _SEARCHES:
            comparer.has_compared |= any(not is_blank(cell) and self._can_search(cell) for cell in cells)
            comparer.unlike_kind = next(
                (_kind(cell) for cell in cells if not self._can_search(cell)), comparer.unlike_kind
            )
            return list(map(self._is_found_in, cells))
        if not self.format:
            return comparer.with_value(cells, self.value)
        meanings = list(map(self._as_a_date, cells))
        verdicts = comparer.with_value(meanings, self._moment() or self.value)
        return [verdict if type(each) is datetime else None for verdict, each in zip(verdicts, meanings, strict=True)]

    def _can_search(self, cell: Any) -> bool:
        return is_blank(cell) or (self.comparison == 'contains' if type(cell) is list else type(cell) is not dict)

    def _is_found_in(self, cell: Any) -> bool | None:
        if is_blank(cell) or not self._can_search(cell):
            return None
        if type(cell) is list:
            return spell(self.value) in map(spell, cell)
        return _SEARCHES[self.comparison](spell(cell), spell(self.value))

    def _as_a_date(self, cell: Any) -> Meaning:
        """Reads a cell as a date in `format`. Any other value is replaced, so that it is not read in another way."""
        moment = parse_moment(cell, self.format or ISO)
        return in_utc(moment) if moment else None if is_placeholder(cell) else 'not in the format'

    def _moment(self) -> datetime | None:
        moment = parse_moment(self.value, self.format or ISO) or parse_moment(self.value, ISO)
        return moment and in_utc(moment)


def _kind(cell: Any) -> str:
    return 'list' if type(cell) is list else 'object'
