"""The operations that evaluate an expression: `where`, `compute` and `filter`."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from datetime import datetime
from functools import cache, cached_property, partial
from typing import Annotated, Any, ClassVar, Literal, Self

from pydantic import AfterValidator, Field, StrictBool, model_validator

from dataset_merge.contract.footprint import Footprint, Need, Trait, Use
from dataset_merge.contract.step import Rows
from dataset_merge.contract.work import Batches, Work
from dataset_merge.expressions.comparing import SEARCHES
from dataset_merge.expressions.evaluation import Evaluator
from dataset_merge.expressions.functions import FUNCTIONS
from dataset_merge.expressions.results import all_as_json, as_json
from dataset_merge.expressions.tree import AMONG, Node, blank_tests, call, column, condition, constant
from dataset_merge.rows.batch import Batch
from dataset_merge.rows.currencies import note_computed_currencies
from dataset_merge.rows.dates import ISO, DateFormat, in_utc, parse_moment, time_span
from dataset_merge.rows.meanings import Notation, likely_meaning_of, sure_meaning_of
from dataset_merge.rows.ordering import ORDERINGS
from dataset_merge.rows.paths import MISSING
from dataset_merge.rows.settings import Comparison
from dataset_merge.rows.spelling import spell
from dataset_merge.rows.values import is_blank
from dataset_merge.steps.operation import Example, OnColumns, Operation


@cache
def parsed(text: str) -> Node:
    from dataset_merge.expressions.parsing import parse_expression  # noqa: PLC0415 - the parser is slow to import

    return parse_expression(text)


class Evaluating(Operation):
    """Evaluates a tree for each row."""

    TEXT_MAY_BE_A_NUMBER: ClassVar[bool] = False

    @property
    def tree(self) -> Node:
        raise NotImplementedError

    @property
    def traits(self) -> Trait:
        return Trait.MAY_FAIL if self.tree.may_fail else Trait.NONE

    @property
    def footprint(self) -> Footprint:
        return replace(super().footprint, reads_meanings=self.tree.reads_meanings)

    async def run(self, rows: Rows, work: Work) -> Batches:
        evaluator = Evaluator(self.tree, work, text_may_be_a_number=self.TEXT_MAY_BE_A_NUMBER)
        async for batch in rows:
            values = await work.readers.settling(partial(evaluator.results, batch))
            note_computed_currencies(batch, self.currencies_made(evaluator, batch))
            self.use(values, batch, work)
            yield batch
        evaluator.finish(self.setting, self.data_error)

    def currencies_made(self, evaluator: Evaluator, batch: Batch) -> dict[str, list[str] | None]:
        return {}

    def use(self, values: Any, batch: Batch, work: Work) -> None:
        """Takes what the tree gives. Only for a calculation can that be an array, and not a list."""
        self.drop_unless(batch, values, work)


class Formula(Evaluating):
    expression: Annotated[str, AfterValidator(lambda text: parsed(text) and text)] = Field(
        description='In SQL. See [Expressions](recipes.md#expressions).'
    )

    @property
    def tree(self) -> Node:
        return parsed(self.expression)

    @property
    def named(self) -> Sequence[str]:
        return self.tree.columns

    @property
    def footprint(self) -> Footprint:
        return replace(super().footprint, needs=needs_of(self.tree, self.setting, self.USE))


def needs_of(tree: Node, setting: str, use: Use) -> list[Need]:
    """A column that is tested for a blank may be absent. If the test keeps only filled rows, the run says so."""
    tested_for_a_blank, tested_for_a_value = blank_tests(tree)
    untested = [name for name in tree.columns if name not in (*tested_for_a_blank, *tested_for_a_value)]
    return [
        Need(untested, setting, use),
        Need(tested_for_a_value, setting, Use.WATCHED),
        Need(tested_for_a_blank, setting, Use.OPTIONAL),
    ]


def outlined_values(tree: Node, batch: Batch, work: Work) -> list[Any]:
    """A row gets no value where its value is null for lack of a column, or where it lacks all that is named.

    Later steps then see that lack too.
    """
    values = list(map(as_json, Evaluator(tree, work).values(batch)))
    required = needs_of(tree, '', Use.PLAIN)[0].names
    named = len(tree.columns)
    for at, cells in enumerate(zip(*batch.columns(required), strict=True)):
        if MISSING in cells and (values[at] is None or cells.count(MISSING) == named):
            values[at] = MISSING
    return values


class Where(Formula):
    """Keeps the rows for which an expression is true."""

    type: Literal['where']
    USE = Use.DECIDING
    EXAMPLE = Example(
        {'expression': "likes >= 10 AND city <> 'Oslo'"},
        [{'likes': '12', 'city': 'Brno'}, {'likes': 9, 'city': 'Brno'}, {'likes': 40, 'city': 'Oslo'}],
        [{'likes': '12', 'city': 'Brno'}],
    )

    @cached_property
    def tree(self) -> Node:
        return condition(parsed(self.expression))

    def lost_for_a_blank(self, batch: Batch, mask: Sequence[object], work: Work) -> list[int]:
        """In `type = 'post' AND likes > 5`, a row of another type is dropped whatever its likes would be."""
        if all(node.form != 'and' for node in self.tree.walk()):
            return super().lost_for_a_blank(batch, mask, work)
        could_hold = _could_hold(self.tree, batch, work.for_an_outline())
        return [index for index, is_kept in enumerate(mask) if not is_kept and could_hold[index]]


def _could_hold(test: Node, batch: Batch, outlining: Work) -> list[bool]:
    """Whether the test holds for each row, or might if its blanks were filled."""
    if test.form in ('and', 'or'):
        of_parts = [_could_hold(part, batch, outlining) for part in test.parts]
        return FUNCTIONS[test.form].call(*of_parts)
    cells = zip(Evaluator(test, outlining).values(batch), *batch.columns(test.columns), strict=True)
    return [holds or any(map(is_blank, values)) for holds, *values in cells]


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

    def currencies_made(self, evaluator: Evaluator, batch: Batch) -> dict[str, list[str] | None]:
        return {self.into: evaluator.currencies_of(self.tree)}

    def use(self, values: Any, batch: Batch, work: Work) -> None:
        batch.put(self.into, all_as_json(values) if isinstance(values, list) else values)

    def outline(self, batch: Batch, work: Work) -> Iterable[Batch]:
        batch.put(self.into, outlined_values(self.tree, batch, work))
        return [batch]


class Filter(Evaluating, OnColumns):
    """Keeps the rows that match, in every one of the columns. Null matches no comparison, but empty text is a value."""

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

    TEXT_MAY_BE_A_NUMBER = True

    @model_validator(mode='after')
    def _has_a_date_to_compare_with(self) -> Self:
        is_a_date = self._moment() or time_span(spell(self.value))
        if self.format and (not is_a_date or self.comparison in SEARCHES):
            raise ValueError('should, with "format", compare by order or equality with a date in that format')
        return self

    @property
    def orders_by_a_doubtful_date(self) -> bool:
        is_a_date = type(likely_meaning_of(self.value)) is datetime
        is_sure = self.format or type(sure_meaning_of(self.value, Notation())) is datetime
        return self.comparison in ORDERINGS and is_a_date and not is_sure

    @cached_property
    def tree(self) -> Node:
        return call('all', *(test for name in self.chosen for test in self._tests_of(column(name))))

    def _tests_of(self, subject: Node) -> Iterator[Node]:
        value: Any = self.value
        if self.format:
            subject = call('date_in_format', subject, constant(self.format), shown=subject.shown)
            value = self._moment() or value
        if self.comparison not in ('eq', 'ne'):
            yield call(self.comparison, subject, constant(value))
        else:
            test = Node(AMONG, (subject,), [value])
            yield test if self.comparison == 'eq' else call('not', test)
        if self.comparison == 'ne' or is_blank(value):
            yield call('not', call('is_null', subject))

    def _moment(self) -> datetime | None:
        moment = parse_moment(self.value, self.format or ISO) or parse_moment(self.value, ISO)
        return moment and in_utc(moment)
