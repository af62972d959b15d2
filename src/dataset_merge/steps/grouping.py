"""The `group_by` operation."""

from collections.abc import Callable, Iterable, Sequence
from functools import cached_property, partial
from typing import Any, Literal, Self

from pydantic import Field, model_validator

from dataset_merge.contract.counts import Account, Counts, Ending
from dataset_merge.contract.footprint import Footprint, Need, Trait, Use
from dataset_merge.contract.step import Rows
from dataset_merge.contract.work import Batches, Work
from dataset_merge.rows import codec
from dataset_merge.rows.batch import Batch
from dataset_merge.rows.settings import Calculation, Settings
from dataset_merge.rows.values import Meanings, is_blank
from dataset_merge.steps.aggregates import AGGREGATES, Aggregate, WrongKindError
from dataset_merge.steps.grouped_values import GroupedValues, Piece
from dataset_merge.steps.operation import Example, OnColumns
from dataset_merge.wording import counted


class Aggregation(Settings):
    function: Calculation
    column: str | None = Field(None, description='Blanks are skipped. `count` with no column counts rows.')
    into: str | None = Field(None, description='The result column. If not given, such as `price_sum`, or `count`.')

    @property
    def name(self) -> str:
        return self.into or '_'.join(filter(None, [self.column, self.function]))

    @model_validator(mode='after')
    def _has_something_to_calculate_on(self) -> Self:
        if not self.column and self.function != 'count':
            raise ValueError(f'should have a "column" for {self.function}')
        return self


class GroupBy(OnColumns):
    """Gives one row for each value of these columns, in order of first appearance. With none, one row for all."""

    type: Literal['group_by']
    aggregations: list[Aggregation] = Field(
        min_length=1,
        description='Each has `function` (`count`, `count_distinct`, `sum`, `mean`, `median`, `min`, `max`, `first`, '
        'or `list` for the distinct values), `column` and `into`. Blanks are skipped, and `count` with no column '
        'counts '
        'rows.',
    )
    MAY_NAME_NO_COLUMN = True
    TRAITS = Trait.HOLDS_ROWS
    EXAMPLE = Example(
        {'column': 'shop', 'aggregations': [{'function': 'mean', 'column': 'price', 'into': 'average'}]},
        [{'shop': 'a', 'price': 1}, {'shop': 'b', 'price': None}, {'shop': 'a', 'price': 2}],
        [{'shop': 'a', 'average': 1.5}, {'shop': 'b', 'average': None}],
    )

    @property
    def named(self) -> Sequence[str]:
        return list(dict.fromkeys([*self.chosen, *filter(None, (each.column for each in self.aggregations))]))

    @property
    def footprint(self) -> Footprint:
        calculated = [each.column for each in self.aggregations if each.column]
        needs = [
            Need(self.chosen, self.setting, Use.GROUPING),
            Need((), self.setting, Use.ORDERING),
            Need(calculated, '"calculationColumn"' if self._input else self.setting),
        ]
        new_names = [each.name for each in self.aggregations if each.name != each.column]
        return Footprint(needs, reads=self.named, makes=new_names, keeps_only=self.chosen)

    @model_validator(mode='after')
    def _names_differ(self) -> Self:
        names = [*self.chosen, *(each.name for each in self.aggregations)]
        if len(set(names)) < len(names):
            raise ValueError('should give each result column a name of its own')
        return self

    def outline(self, batch: Batch, work: Work) -> Iterable[Batch]:
        """Treats each row as a group of its own, whose results are the row's own values."""
        columns = dict(zip(self.named, batch.columns(self.named), strict=True))
        results = {name: columns[name] for name in self.chosen}
        for each in self.aggregations:
            values = columns[each.column] if each.column else [1] * len(batch)
            results[each.name] = [[value] for value in values] if each.function == 'list' else values
        batch.rewrite([codec.dumps(_row_at(results, index)) for index in range(len(batch))])
        return [batch]

    async def run(self, rows: Rows, work: Work) -> Batches:
        readers = [work.meanings(each.column or '') for each in self.aggregations]
        groups = GroupedValues(len(self.aggregations), work)
        count = 0
        async for batch in rows:
            if work.absences.can_cost_rows(self):
                work.absences.note_loss(self, batch, range(len(batch)))
            columns = dict(zip(self.named, batch.columns(self.named), strict=True))
            labels = [columns[name] for name in self.chosen]
            groups.add(batch, labels, list(map(partial(self._inputs, columns, len(batch)), self.aggregations, readers)))
        async for batch in groups.results(self._row, even_if_none=not self.chosen):
            count += len(batch)
            yield batch
        work.counts.note_totals(work.counts.rows_in, count)

    def account(self, counts: Counts) -> Account:
        return Account.of(counts, 'combined')

    def describe(self, counts: Counts, ending: Ending) -> str:
        if (counts.rows_in, counts.rows_out) != (ending.read, ending.written):
            return ending.sentence
        into = counted(counts.rows_out, 'row') + (', which a real run would write' if ending.is_dry else '')
        return f'Summarised {counted(counts.rows_in, "row")} into {into} ({counts.dropped:,} combined).'

    def _inputs(self, columns: dict[str, list[Any]], count: int, each: Aggregation, reader: Meanings) -> list[Any]:
        try:
            return AGGREGATES[each.function].inputs(columns[each.column], reader) if each.column else [1] * count
        except WrongKindError as error:
            raise self.data_error(f'"{each.column}" {error}. Use "parse_number" or "null_if" first.') from None

    @cached_property
    def _calculations(self) -> tuple[Sequence[str], list[str], list[Callable[[], Aggregate]]]:
        return (
            self.chosen,
            [aggregation.name for aggregation in self.aggregations],
            [AGGREGATES[aggregation.function] for aggregation in self.aggregations],
        )

    def _row(self, pieces: Iterable[Piece]) -> bytes:
        label_names, names, kinds = self._calculations
        aggregates = [kind() for kind in kinds]
        row = None
        at = 0
        try:
            for label, *inputs in pieces:
                row = row or {
                    name: None if is_blank(value) else value for name, value in zip(label_names, label, strict=True)
                }
                for at, values in enumerate(inputs):
                    aggregates[at].add(
                        values if None not in values else [value for value in values if value is not None]
                    )
            row = row or {}
            for at, name in enumerate(names):
                row[name] = aggregates[at].result()
        except OverflowError:
            column = self.aggregations[at].column
            raise self.data_error(f'"{column}" holds numbers too large to calculate with. Filter them out.') from None
        return codec.dumps(row)


def _row_at(columns: dict[str, list[Any]], index: int) -> codec.Row:
    return {name: None if is_blank(values[index]) else values[index] for name, values in columns.items()}
