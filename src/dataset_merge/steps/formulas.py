"""The operations that evaluate an expression: `where`, `compute` and `filter`."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from datetime import datetime
from functools import cache
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, Field, StrictBool, model_validator

from dataset_merge.contract.footprint import Footprint, Need, Trait, Use
from dataset_merge.contract.step import Rows
from dataset_merge.contract.work import Batches, Work
from dataset_merge.expressions.comparing import SEARCHES, warn_of_unlike
from dataset_merge.expressions.functions import as_json, truth
from dataset_merge.expressions.tree import Evaluator, Node, blank_tests, call, column, constant
from dataset_merge.rows.batch import Batch
from dataset_merge.rows.dates import ISO, DateFormat, in_utc, is_ambiguous_date, parse_moment, time_span
from dataset_merge.rows.ordering import ORDERINGS
from dataset_merge.rows.paths import MISSING, put
from dataset_merge.rows.settings import Comparison
from dataset_merge.rows.spelling import spell
from dataset_merge.steps.operation import Example, OnColumns, Operation

_FIXES = {
    'number': 'Give a number.',
    'date': 'Give a date such as "2026-03-01", or an age such as "7 days".',
    'true/false': 'Give true or false.',
    'list': 'Use "contains", or name an element, such as "tags.0".',
    'object': 'Name a field inside it, such as "author.id".',
}


@cache
def parsed(text: str) -> Node:
    from dataset_merge.expressions.parsing import parse_expression  # noqa: PLC0415 - the parser is slow to import

    return parse_expression(text)


class Formula(Operation):
    expression: Annotated[str, AfterValidator(lambda text: parsed(text) and text)] = Field(
        description='In SQL. See [Expressions](recipes.md#expressions).'
    )

    @property
    def named(self) -> Sequence[str]:
        return parsed(self.expression).columns

    @property
    def footprint(self) -> Footprint:
        """A column that is tested for a blank may be absent. If the test keeps only filled rows, the run says so."""
        tested_for_a_blank, tested_for_a_value = blank_tests(parsed(self.expression))
        untested = [name for name in self.named if name not in (*tested_for_a_blank, *tested_for_a_value)]
        needs = [
            Need(untested, self.setting, self.USE),
            Need(tested_for_a_value, self.setting, Use.WATCHED),
            Need(tested_for_a_blank, self.setting, Use.OPTIONAL),
        ]
        return Footprint(needs, reads=self.named)

    @property
    def traits(self) -> Trait:
        return Trait.MAY_FAIL if parsed(self.expression).may_fail else Trait.NONE

    async def run(self, rows: Rows, work: Work) -> Batches:
        evaluator = Evaluator(parsed(self.expression), work)
        async for batch in rows:
            self.use(evaluator.values(batch), batch, work)
            yield batch
        warn_of_unlike(work, self.setting)

    def use(self, values: list[Any], batch: Batch, work: Work) -> None:
        raise NotImplementedError


class Where(Formula):
    """Keeps the rows for which an expression is true."""

    type: Literal['where']
    USE = Use.DECIDING

    EXAMPLE = Example(
        {'expression': "likes >= 10 AND city <> 'Oslo'"},
        [{'likes': '12', 'city': 'Brno'}, {'likes': 9, 'city': 'Brno'}, {'likes': 40, 'city': 'Oslo'}],
        [{'likes': '12', 'city': 'Brno'}],
    )

    def use(self, values: list[Any], batch: Batch, work: Work) -> None:
        if not set(map(type, values)) <= {bool, type(None)}:
            truths = list(map(truth, values))
            if any(
                known is None and isinstance(value, str | list | dict) and value
                for known, value in zip(truths, values, strict=True)
            ):
                raise self.data_error('it gives text, and not true or false. Add a comparison, such as IS NOT NULL.')
            values = truths
        self.drop_unless(batch, values, work)

    def lost_for_a_blank(self, mask: Sequence[object]) -> list[int]:
        """In `type = 'post' AND likes > 5`, a row of another type is false whatever its likes would be."""
        if any(node.form == 'and' for node in parsed(self.expression).walk()):
            return [index for index, verdict in enumerate(mask) if verdict is None]
        return super().lost_for_a_blank(mask)

    @property
    def traits(self) -> Trait:
        return super().traits | (Trait.NONE if parsed(self.expression).is_a_test else Trait.MAY_FAIL)


class Compute(Formula):
    """Puts the value of an expression in a column."""

    type: Literal['compute']
    into: str = Field(min_length=1, description='The column, which may be new.')

    EXAMPLE = Example(
        {'into': 'rate', 'expression': 'round(likes / views, 2)'},
        [{'likes': 1, 'views': 3}, {'likes': 1, 'views': 0}],
        [{'likes': 1, 'views': 3, 'rate': 0.33}, {'likes': 1, 'views': 0, 'rate': None}],
    )

    @property
    def footprint(self) -> Footprint:
        return replace(super().footprint, reads=[*self.named, self.into], makes=[self.into])

    def use(self, values: list[Any], batch: Batch, work: Work) -> None:
        batch.put(self.into, list(map(as_json, values)))

    def outline(self, batch: Batch, work: Work) -> Iterable[Batch]:
        """A row gets no column where its value is null for lack of another, or where it lacks all that is named.

        Later steps then see that lack too.
        """
        values = Evaluator(parsed(self.expression), work).values(batch)
        required = self.footprint.needs[0].names
        lacking = [
            at
            for at, cells in enumerate(zip(*batch.columns(required), strict=True))
            if MISSING in cells and (values[at] is None or cells.count(MISSING) == len(self.named))
        ]
        self.use(values, batch, work)
        for at in lacking:
            put(batch.rows()[at], self.into, MISSING)
        return [batch]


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
        evaluator = Evaluator(call('all', *tests) if tests[1:] else tests[0], work)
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
