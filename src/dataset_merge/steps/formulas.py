"""The operations that take an SQL expression."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import cache
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, Field

from dataset_merge.contract.footprint import Footprint, Need, Trait, Use
from dataset_merge.contract.step import Rows
from dataset_merge.contract.work import Batches, Work
from dataset_merge.expressions.comparing import warn_of_unlike
from dataset_merge.expressions.functions import as_json, truth
from dataset_merge.expressions.tree import Evaluator, Node, blank_tests
from dataset_merge.rows.batch import Batch
from dataset_merge.rows.paths import MISSING, put
from dataset_merge.steps.operation import Example, Operation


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
