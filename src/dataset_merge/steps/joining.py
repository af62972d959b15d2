"""The `join` operation."""

from collections.abc import Sequence
from typing import Literal, Self

from pydantic import Field, PrivateAttr, model_validator

from dataset_merge.contract.counts import ADVICE, Counts, Ending
from dataset_merge.contract.footprint import Footprint, Need, OtherDatasets, Trait, Use
from dataset_merge.contract.step import Rows, Step
from dataset_merge.contract.work import Batches, Work
from dataset_merge.rows import codec
from dataset_merge.rows.batch import Batch
from dataset_merge.rows.keys import Key
from dataset_merge.rows.normalisers import Normalisers
from dataset_merge.rows.settings import Cardinality, JoinKind
from dataset_merge.rows.values import DecimalMark
from dataset_merge.steps.operation import Example, Operation
from dataset_merge.wording import counted


class Join(Operation):
    """Adds the columns of another dataset to the rows whose keys match. A blank or a placeholder matches nothing."""

    type: Literal['join']
    input: str = Field(description="A name from the document's `inputs`.")
    keys: list[str] = Field(min_length=1, description='Columns of both datasets.')
    other_keys: list[str] = Field([], description='Their names in the other dataset, if they differ.')
    normalize: Normalisers = Field([], description='Differences between keys to overlook, as in the input `normalize`.')
    kind: JoinKind = Field(
        'left', description='`semi` and `anti` keep the rows with and without a match, and add nothing.'
    )
    cardinality: Cardinality = Field(
        'many-to-one', description='Whether a key may repeat here, and there. It is checked.'
    )
    keys_as_text: bool = Field(False, description='Lets `1` match `"1"`. Keys from a table file always do.')
    _phone_region: str | None = PrivateAttr(None)
    suffix: str = Field('_right', min_length=1, description="For the other dataset's columns that this one has too.")
    EXAMPLE = Example(
        {'input': 'other', 'keys': ['id'], 'cardinality': 'many-to-one'},
        [{'id': 1, 'url': 'a'}, {'id': 2, 'url': 'b'}],
        [{'id': 1, 'url': 'a', 'url_right': 'x'}, {'id': 2, 'url': 'b', 'url_right': None}],
        other=[{'id': 1, 'url': 'x'}],
    )

    @property
    def named(self) -> Sequence[str]:
        return self.keys

    @property
    def footprint(self) -> Footprint:
        keeps_every_row = self.kind in ('left', 'full')
        need = Need(self.keys, self.setting, Use.PLAIN if keeps_every_row else Use.DECIDING)
        return Footprint([need], reads=None if self.adds_columns else self.keys)

    @property
    def their_keys(self) -> list[str]:
        return self.other_keys or self.keys

    @model_validator(mode='after')
    def _has_a_partner_for_each_key(self) -> Self:
        if len(self.their_keys) != len(self.keys):
            raise ValueError('should have one entry in "other_keys" for each key')
        return self

    def as_step(self, decimal_mark: DecimalMark, phone_region: str | None) -> Step:
        self._phone_region = phone_region
        return super().as_step(decimal_mark, phone_region)

    @property
    def adds_columns(self) -> bool:
        return self.kind not in ('semi', 'anti')

    @property
    def traits(self) -> Trait:
        multiplies = self.adds_columns and self.cardinality.endswith('many')
        return Trait.HOLDS_ROWS | (Trait.MULTIPLIES if multiplies else Trait.NONE)

    @property
    def other_datasets(self) -> OtherDatasets:
        return OtherDatasets([self.input], self.kind == 'full', self.their_keys, self._columns_added_by)

    def _columns_added_by(self, batch: Batch) -> Batch:
        """Each field, under both of the names that it may get."""
        rows = batch.rows() if self.adds_columns else []
        return Batch([codec.dumps(row | {name + self.suffix: row[name] for name in row}) for row in rows])

    async def run(self, rows: Rows, work: Work) -> Batches:
        from dataset_merge.steps.join_sides import JoinRules, JoinSides  # noqa: PLC0415 - it needs numpy

        plan = work.sources.plan
        group = plan.input_groups[self.input]
        has_a_table = any(source.is_table for source in (*plan.group().values(), *plan.group(group).values()))
        key = Key(
            fields=tuple(map(str, range(len(self.keys)))),
            normalize=tuple(self.normalize),
            phone_region=self._phone_region,
            decimal_mark=work.readers.stated.decimal_mark or '.',
            needs_every_field=True,
        )
        rules = JoinRules(
            keys=self.keys,
            their_keys=self.their_keys,
            key=key,
            their_group=group,
            kind=self.kind,
            adds_columns=self.adds_columns,
            cardinality=self.cardinality,
            suffix=self.suffix,
            checks_kinds=not (self.keys_as_text or self.normalize or has_a_table),
            setting=self.setting,
            data_error=self.data_error,
        )
        sides = JoinSides(rules, work)
        async for batch in rows:
            if work.absences.can_cost_rows(self):
                work.absences.note_loss(self, batch, range(len(batch)))
            sides.add_ours(batch)
        async for batch in sides.batches():
            yield batch
        work.counts.details[ADVICE] = sides.advice()
        if work.counts.rows_in and not work.counts.details.get('matched') and self.kind != 'anti':
            work.notices.warn(f'No row found a partner in {self.setting}. Check the keys of both datasets.')

    def describe(self, counts: Counts, ending: Ending) -> str:
        matched = counts.details.get('matched')
        if matched is None:
            return ending.sentence
        return f'{ending.sentence} {matched:,} of {counted(counts.rows_in, "row")} found a partner.'
