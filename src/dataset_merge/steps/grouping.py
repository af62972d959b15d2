"""The `group_by` operation."""

from collections.abc import Callable, Iterable, Sequence
from functools import partial
from itertools import compress, repeat
from typing import Any, Literal, Self

from pydantic import Field, PrivateAttr, model_validator
from xxhash import xxh3_128_digest

from dataset_merge.contract.counts import Account, Counts, Ending
from dataset_merge.contract.footprint import Footprint, Need, Trait, Use
from dataset_merge.contract.step import Rows, Step
from dataset_merge.contract.work import Batches, Work
from dataset_merge.errors import RunError
from dataset_merge.rows import codec
from dataset_merge.rows.batch import Batch
from dataset_merge.rows.currencies import computed_currencies, currencies_in
from dataset_merge.rows.forms import Columnar, Form, Lines, as_a_list
from dataset_merge.rows.keys import identities_of_keys
from dataset_merge.rows.normalisers import Normalisers, normaliser, parsers_for
from dataset_merge.rows.notations import two_currencies
from dataset_merge.rows.settings import Calculation, Settings
from dataset_merge.rows.values import DecimalMark, is_blank, with_blanks_as
from dataset_merge.spill.seen import Seen
from dataset_merge.steps.aggregates import AGGREGATES, OfNumbers, WrongKindError
from dataset_merge.steps.grouped_values import GroupedValues, Groups
from dataset_merge.steps.labelling import Labelling
from dataset_merge.steps.operation import Example, OnColumns
from dataset_merge.wording import counted

_AT_ONCE_FROM_VALUES = 5000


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
        'counts rows.',
    )
    normalize: Normalisers = Field([], description='Differences to overlook, as in the input `normalize`.')
    _phone_region: str | None = PrivateAttr(None)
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
            Need(calculated, '"calculationColumn"' if self._input == 'groupBy' else self.setting),
        ]
        new_names = [each.name for each in self.aggregations if each.name != each.column]
        reads_meanings = any(AGGREGATES[each.function].SEEKS for each in self.aggregations)
        return Footprint(needs, self.named, makes=new_names, keeps_only=self.chosen, reads_meanings=reads_meanings)

    def as_step(self, decimal_mark: DecimalMark, phone_region: str | None) -> Step:
        self._phone_region = phone_region
        return self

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
            results[each.name] = [[value] for value in values] if each.function in ('list', 'every') else values
        batch.rewrite([codec.dumps(_row_at(results, index)) for index in range(len(batch))])
        return [batch]

    async def run(self, rows: Rows, work: Work) -> Batches:
        calculations = _Calculations(self)
        groups = GroupedValues(calculations, work.scratch)
        mark = work.readers.stated.decimal_mark or '.'
        normalisers = [normaliser(self.normalize, parsers_for(self._phone_region, mark)) for _ in self.chosen]
        labelling = Labelling(self.chosen, normalisers, groups, work.scratch.budget)
        currencies = [_CurrencyOfEachGroup(each.column or '', work) for each in self.aggregations]
        async for batch in rows:
            if work.absences.can_cost_rows(self):
                work.absences.note_loss(self, batch, range(len(batch)))
            columns = {}
            if isinstance(batch.form, Columnar):
                calculations.as_a_table = batch.form.of_values
            else:  # JSON is parsed once for all the columns
                columns = dict(zip(self.named, batch.columns(self.named), strict=True))
            inputs = []
            for aggregation, its_currencies in zip(self.aggregations, currencies, strict=True):
                values, of_each_row = await work.readers.settling(
                    partial(self._inputs, aggregation, batch, columns, work)
                )
                inputs.append(values)
                if of_each_row:
                    keys = labelling.keys(batch.columns(self.chosen), len(batch))
                    its_currencies.add(identities_of_keys(keys, work.sources.plan.secret), of_each_row)
            labelling.add(batch, [columns[name] for name in self.chosen] if columns else None, inputs)
        labelling.finish()
        count = 0
        if not (labelling.rows or self.chosen):  # with nothing to group by, no rows are a group too
            count = 1
            yield Batch(calculations.rows([], [[result] for result in calculations.of_a_group([])]))
        async for batch in groups.results():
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

    def _inputs(
        self, each: Aggregation, batch: Batch, columns: dict[str, list[Any]], work: Work
    ) -> tuple[Any, list[str] | None]:
        """Gives a list or amounts, and each row's currency if any row has had one."""
        if not each.column:
            return [1] * len(batch), None
        kind = AGGREGATES[each.function]
        reader = work.readers.of(each.column, kind.SEEKS) if kind.SEEKS else None
        if reader and issubclass(kind, OfNumbers) and (amounts := reader.read_plainly(batch.form)) is not None:
            return amounts, computed_currencies(batch, each.column)
        values = columns.get(each.column) or batch.columns([each.column])[0]
        try:
            inputs = kind.inputs(values, reader.read(values) if reader else values)
        except WrongKindError as error:
            raise self.data_error(f'"{each.column}" {error}. Use "parse_number" or "null_if" first.') from None
        return inputs, currencies_in(batch, reader, values) if reader else None


class _Calculations:
    def __init__(self, step: GroupBy) -> None:
        self._step = step
        self._kinds = [AGGREGATES[aggregation.function] for aggregation in step.aggregations]
        self.as_a_table: Callable[[dict[str, Any]], Form] | None = None
        """If the rows came as tables, the results are tables too."""

    def of_a_group(self, pieces: Iterable[Sequence[Any]]) -> list[Any]:
        aggregates = [kind() for kind in self._kinds]
        results = []
        number = 0
        try:
            for piece in pieces:
                for number, values in enumerate(piece):
                    aggregates[number].add(_filled(as_a_list(values)))
            for number in range(len(aggregates)):
                results.append(aggregates[number].result())
        except OverflowError:
            raise self._too_large(number) from None
        return results

    def of_all(self, groups: Groups) -> list[Any]:
        return [self._of_each_group(number, groups) for number in range(len(self._kinds))]

    def _of_each_group(self, number: int, groups: Groups) -> Any:
        if groups.rows >= _AT_ONCE_FROM_VALUES:
            from dataset_merge.steps.whole_groups import results_at_once  # noqa: PLC0415 - it needs numpy

            amounts = results_at_once(self._step.aggregations[number].function, groups, groups.inputs[number])
            if amounts is not None:
                return amounts
        kind = self._kinds[number]
        results = []
        try:
            for values in groups.values_by_group(number):
                aggregate = kind()
                aggregate.add(_filled(values))
                results.append(aggregate.result())
        except OverflowError:
            raise self._too_large(number) from None
        return results

    def rows(self, labels: Sequence[list[Any]], results: Sequence[Any]) -> Form:
        names = [*self._step.chosen, *(aggregation.name for aggregation in self._step.aggregations)]
        columns = [*(with_blanks_as(None, values) for values in labels), *results]
        if self.as_a_table:
            return self.as_a_table(dict(zip(names, columns, strict=True)))
        cells = zip(*map(as_a_list, columns), strict=True)
        return Lines(codec.dump_rows(list(map(dict, map(zip, repeat(names), cells)))))

    def _too_large(self, number: int) -> RunError:
        column = self._step.aggregations[number].column
        return self._step.data_error(f'"{column}" holds numbers too large to calculate with. Filter them out.')


def _filled(values: list[Any]) -> list[Any]:
    return values if None not in values else [value for value in values if value is not None]


class _CurrencyOfEachGroup:
    """Stops the run when a group meets a second currency."""

    def __init__(self, column: str, work: Work) -> None:
        self._column = column
        self._groups = Seen(work.scratch)
        self._pairs = Seen(work.scratch)
        self._currencies: set[str] = set()

    def add(self, groups: list[bytes], currencies: list[str]) -> None:
        pairs = [pair for pair in dict.fromkeys(zip(groups, currencies, strict=True)) if pair[1]]
        self._currencies.update(currency for _, currency in pairs)
        is_new = self._pairs.add([xxh3_128_digest(group + currency.encode()) for group, currency in pairs])
        if not all(self._groups.add([group for group, _ in compress(pairs, is_new)])):
            fix = 'Group by a column that names the currency too, or drop the currencies with number().'
            raise two_currencies(f'A calculation over "{self._column}"', self._currencies, fix)


def _row_at(columns: dict[str, list[Any]], index: int) -> codec.Row:
    return {name: None if is_blank(values[index]) else values[index] for name, values in columns.items()}
