"""What users write to set up a key or an operation. It imports no step, so that reading an input stays quick."""

from contextlib import suppress
from typing import Annotated, Any, Literal, Self

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, model_validator

from dataset_merge.rows.normalisers import Normalisers
from dataset_merge.rows.patterns import PatternText

Comparison = Literal['eq', 'ne', 'gt', 'gte', 'lt', 'lte', 'contains', 'starts_with', 'ends_with']
Calculation = Literal['count', 'count_distinct', 'sum', 'mean', 'median', 'min', 'max', 'first', 'list']
JoinKind = Literal['inner', 'left', 'full', 'semi', 'anti']
Cardinality = Literal['one-to-one', 'many-to-one', 'one-to-many', 'many-to-many']
RowsWithoutKey = Literal['keep', 'match', 'drop']
Keep = Literal['first', 'last', 'highest', 'lowest', 'most-complete', 'merged']
KEPT_BY_A_FIELD = ('highest', 'lowest')
MatchLevel = Literal['sure', 'likely']
Gives = Literal['unique-items', 'duplicate-items', 'pairs', 'questions', 'nothing']
Preset = Literal['places', 'contacts', 'products', 'pages']
SIMILAR_FIELDS_MAX = 32


def _check_similarity(value: Any) -> Any:
    """Checks the value first, so that a wrong one gets one message and not one for each type in the union."""
    with suppress(TypeError, ValueError):
        if value == 'auto' or 0 < float(value) <= 1:
            return value
    raise ValueError('should be "auto", or a number above 0 and up to 1')


Similarity = Annotated[Annotated[float, Field(gt=0, le=1)] | Literal['auto'], BeforeValidator(_check_similarity)]


class Settings(BaseModel):
    model_config = ConfigDict(extra='forbid', frozen=True, defer_build=True, coerce_numbers_to_str=True)


class Condition(Settings):
    field: str | None = Field(None, min_length=1)
    fields: list[str] = Field([])
    normalize: Normalisers = Field([])
    pattern: PatternText | None = None
    similarity: Similarity | None = None
    within_meters: float | None = Field(None, gt=0, allow_inf_nan=False, alias='withinMeters')

    @property
    def is_exact(self) -> bool:
        return self.similarity is None and self.within_meters is None

    @property
    def names(self) -> list[str]:
        return [self.field] if self.field else self.fields

    @model_validator(mode='after')
    def _names_its_fields_once(self) -> Self:
        if bool(self.field) == bool(self.fields):
            raise ValueError('should have either "field" or "fields"')
        if self.within_meters and (len(self.fields) != 2 or self.similarity):
            raise ValueError('should have two "fields" for "withinMeters", latitude and longitude, and no "similarity"')
        if self.similarity and len(self.fields) > SIMILAR_FIELDS_MAX:
            raise ValueError(f'should have at most {SIMILAR_FIELDS_MAX} "fields" for "similarity"')
        return self


class Rule(Settings):
    name: str | None = None
    conditions: list[Condition] = Field(min_length=1)

    @property
    def names(self) -> list[str]:
        return [name for condition in self.conditions for name in condition.names]

    @property
    def is_exact(self) -> bool:
        return all(condition.is_exact for condition in self.conditions)

    @property
    def is_auto(self) -> bool:
        return any(condition.similarity == 'auto' for condition in self.conditions)
