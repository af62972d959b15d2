"""The `filter` operation."""

from datetime import datetime
from functools import partial, reduce
from typing import Literal, Self

from pydantic import Field, StrictBool, model_validator

from dataset_merge.contract.footprint import Trait, Use
from dataset_merge.contract.step import Rows
from dataset_merge.contract.work import Batches, Work
from dataset_merge.expressions.comparing import SEARCHES, warn_of_unlike
from dataset_merge.expressions.tree import Evaluator, Node, call, column, constant
from dataset_merge.rows.dates import ISO, DateFormat, in_utc, is_ambiguous_date, parse_moment, time_span
from dataset_merge.rows.ordering import ORDERINGS
from dataset_merge.rows.settings import Comparison
from dataset_merge.rows.spelling import spell
from dataset_merge.steps.operation import Example, OnColumns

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
        if self.format and (not is_a_date or self.comparison in SEARCHES):
            raise ValueError('should, with "format", compare by order or equality with a date in that format')
        if not self.format and self.comparison in ORDERINGS and is_ambiguous_date(spell(self.value)):
            raise ValueError('should have a "format" for a date in which the day or the month may come first')
        return self

    async def run(self, rows: Rows, work: Work) -> Batches:
        tests = [self._test_of(column(name)) for name in self.chosen]
        evaluator = Evaluator(reduce(partial(call, 'and'), tests), work)
        async for batch in rows:
            self.drop_unless(batch, evaluator.values(batch), work)
            for comparer in evaluator.comparers:
                if comparer.has_compared:  # the counts outlast a restart, and the comparer does not
                    work.counts.details[f'compared {comparer.name}'] = True
            yield batch
        for comparer in evaluator.comparers:
            name = comparer.name
            fix = 'Check "format".' if self.format else _FIXES.get(comparer.unlike_kind or '')
            if fix and comparer.unlike_kind and f'compared {name}' not in work.counts.details:
                problem = f'"{name}" holds {comparer.unlike_kind} values, and none compares with the given one. {fix}'
                if self.comparison in ORDERINGS or self.format or comparer.unlike_kind not in ('number', 'date'):
                    raise self.data_error(problem)
                work.notices.warn(problem)  # on another day, a price may well be "Free"
        warn_of_unlike(work, self.setting)

    def _test_of(self, subject: Node) -> Node:
        if not self.format:
            return call(self.comparison, subject, constant(self.value))
        dates = call('date_in_format', subject, constant(self.format), shown=subject.shown)
        return call(
            'and', call('is_a_date', dates), call(self.comparison, dates, constant(self._moment() or self.value))
        )

    def _moment(self) -> datetime | None:
        moment = parse_moment(self.value, self.format or ISO) or parse_moment(self.value, ISO)
        return moment and in_utc(moment)
