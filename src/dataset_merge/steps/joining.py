"""The `join` operation."""

from collections.abc import Iterable, Sequence
from contextlib import aclosing
from typing import Literal, Self

from pydantic import Field, PrivateAttr, model_validator

from dataset_merge.contract.step import Batches, Need, Rows, Step, Trait, Use, Wanted
from dataset_merge.contract.work import Work
from dataset_merge.rows import codec
from dataset_merge.rows.batch import Batch
from dataset_merge.rows.keys import Key
from dataset_merge.rows.normalisers import Normalisers
from dataset_merge.rows.settings import Cardinality, JoinKind
from dataset_merge.rows.values import DecimalMark
from dataset_merge.steps.operation import Example, Operation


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
    cardinality: Cardinality = Field(description='Whether a key may repeat here, and there. It is checked.')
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
    def needs(self) -> Iterable[Need]:
        keeps_every_row = self.kind in ('left', 'full')
        yield Need(self.keys, self.setting, Use.PLAIN if keeps_every_row else Use.DECIDING)

    @property
    def their_keys(self) -> list[str]:
        return self.other_keys or self.keys

    @property
    def reads_of_inputs(self) -> Sequence[str]:
        return self.their_keys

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
    def reads(self) -> Wanted:
        return None if self.adds_columns else self.keys

    @property
    def traits(self) -> Trait:
        multiplies = self.adds_columns and self.cardinality.endswith('many')
        return Trait.HOLDS_ROWS | (Trait.MULTIPLIES if multiplies else Trait.NONE)

    @property
    def input_names(self) -> Sequence[str]:
        return [self.input]

    @property
    def passes_on_its_inputs(self) -> bool:
        return self.kind == 'full'

    def outline_of_input(self, batch: Batch) -> Batch:
        """Each field, under both of the names that it may get."""
        rows = batch.rows() if self.adds_columns else []
        return Batch([codec.dumps(row | {name + self.suffix: row[name] for name in row}) for row in rows])

    async def run(self, rows: Rows, work: Work) -> Batches:
        from dataset_merge.steps.join_sides import JoinSides  # noqa: PLC0415 - it needs numpy

        key = Key(
            ('',), normalize=tuple(self.normalize), phone_region=self._phone_region, decimal_mark=work.decimal_mark
        )
        async with aclosing(JoinSides(self, key, work).batches(rows)) as batches:
            async for batch in batches:
                yield batch
