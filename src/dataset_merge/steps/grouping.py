"""The `group_by` operation."""

from collections.abc import Callable, Iterable, Sequence
from functools import cached_property, partial
from itertools import compress
from typing import Any, Literal, Self

from pydantic import Field, PrivateAttr, model_validator
from xxhash import xxh3_128_digest

from dataset_merge.contract.counts import Account, Counts, Ending
from dataset_merge.contract.footprint import Footprint, Need, Trait, Use
from dataset_merge.contract.step import Rows, Step
from dataset_merge.contract.work import Batches, Work
from dataset_merge.rows import codec
from dataset_merge.rows.batch import Batch
from dataset_merge.rows.currencies import currencies_in
from dataset_merge.rows.keys import identities_of_labels
from dataset_merge.rows.normalisers import Normalisers, normalised_where_possible, normaliser, parsers_for
from dataset_merge.rows.notations import two_currencies
from dataset_merge.rows.settings import Calculation, Settings
from dataset_merge.rows.values import DecimalMark, is_blank
from dataset_merge.spill.seen import Seen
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
        groups = GroupedValues(len(self.aggregations), work)
        currencies = [_CurrencyOfEachGroup(each.column or '', work) for each in self.aggregations]
        mark = work.readers.stated.decimal_mark or '.'
        normalisers = [normaliser(self.normalize, parsers_for(self._phone_region, mark)) for _ in self.chosen]
        count = 0
        async for batch in rows:
            if work.absences.can_cost_rows(self):
                work.absences.note_loss(self, batch, range(len(batch)))
            columns = dict(zip(self.named, batch.columns(self.named), strict=True))
            labels = [columns[name] for name in self.chosen]
            compared = list(map(normalised_where_possible, labels, normalisers))
            keys = identities_of_labels(compared, len(batch), work.sources.plan.secret)
            inputs = []
            for aggregation, its_currencies in zip(self.aggregations, currencies, strict=True):
                values = columns[aggregation.column] if aggregation.column else [1] * len(batch)
                meanings = values
                if aggregation.column and (sought := AGGREGATES[aggregation.function].SEEKS):
                    reader = work.readers.of(aggregation.column, sought)
                    meanings = await work.readers.settling(partial(reader.read, values))
                    if of_each_row := currencies_in(batch, reader, values):
                        its_currencies.add(keys, of_each_row)
                inputs.append(self._inputs(aggregation, values, meanings))
            groups.add(batch, keys, labels, inputs)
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

    def _inputs(self, each: Aggregation, values: list[Any], meanings: list[Any]) -> list[Any]:
        try:
            return AGGREGATES[each.function].inputs(values, meanings) if each.column else values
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
