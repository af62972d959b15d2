"""Operations that change no value, and reject the rows that fail them. Only `require` rejects a blank."""

from collections.abc import Iterable
from functools import partial
from typing import Any, Literal, Self

from pydantic import Field, model_validator

from dataset_merge.contract.work import Work
from dataset_merge.errors import BadValueError
from dataset_merge.expressions.comparing import Among, any_is_more_than_text
from dataset_merge.rows.contacts import is_email
from dataset_merge.rows.meanings import Sought
from dataset_merge.rows.patterns import PatternText, compiled
from dataset_merge.rows.spelling import spell_all
from dataset_merge.rows.urls import read_link
from dataset_merge.rows.values import NUMBERS, is_placeholder
from dataset_merge.steps.operation import Check, cell_example, text_of


class Require(Check):
    """Rejects a blank value."""

    type: Literal['require']
    EXAMPLE = cell_example(['a', None, '', 0], ['a', 0])

    def check(self, value: Any, reading: Any) -> Any:
        return value

    def check_blank(self, value: Any) -> Any:
        raise BadValueError('is missing')


class ValidateEmail(Check):
    """Rejects what does not have the form of an email address."""

    type: Literal['validate_email']
    EXAMPLE = cell_example(['ann@shop.example', 'ann@shop', None], ['ann@shop.example', None])

    def check(self, value: Any, reading: Any) -> Any:
        if not is_email(text_of(value)):
            raise BadValueError('is not an email address')
        return value


class ValidateUrl(Check):
    """Rejects what is not a whole `http` or `https` link."""

    type: Literal['validate_url']
    EXAMPLE = cell_example(['https://shop.example/a', 'shop.example', 'javascript:x'], ['https://shop.example/a'])

    def check(self, value: Any, reading: Any) -> Any:
        has_a_scheme = text_of(value).lower().startswith(('http://', 'https://'))
        if not has_a_scheme or value.split() != [value] or read_link(value) is None:
            raise BadValueError('is not a web link')
        return value


class ValidateRegex(Check):
    """Rejects a value in which a regular expression finds no match."""

    type: Literal['validate_regex']
    pattern: PatternText = Field(description='Use `^` and `$` to match the whole value.')
    EXAMPLE = cell_example(['AB-12', 'AB-123'], ['AB-12'], pattern=r'^[A-Z]{2}-\d\d$')

    def readings(self, name: str, values: list[Any], work: Work) -> Iterable[Any]:
        return compiled(self.pattern).is_in_each(spell_all(values))

    def check(self, value: Any, reading: Any) -> Any:
        if not reading:
            raise BadValueError('does not match the pattern')
        return value


class ValidateRange(Check):
    """Rejects what is not a number within the bounds, which are inclusive."""

    type: Literal['validate_range']
    min: int | float | None = Field(None, description='The lowest that is allowed.')
    max: int | float | None = Field(None, description='The highest that is allowed.')
    EXAMPLE = cell_example([0, 5, 5.5, '3', 'few'], [0, 5, '3'], min=0, max=5)

    @model_validator(mode='after')
    def _has_room(self) -> Self:
        bounds = [bound for bound in (self.min, self.max) if bound is not None]
        if not bounds or bounds != sorted(bounds):
            raise ValueError('should have "min", "max" or both, in that order')
        return self

    def is_blank(self, value: Any) -> bool:
        return is_placeholder(value)

    @property
    def reads_meanings(self) -> bool:
        return True

    def readings(self, name: str, values: list[Any], work: Work) -> Iterable[Any]:
        return work.readers.of(name, Sought.NUMBERS | Sought.CODES).read(values)

    def check(self, value: Any, reading: Any) -> Any:
        if type(reading) not in NUMBERS:
            raise BadValueError('is not a number')
        if (self.min is not None and reading < self.min) or (self.max is not None and reading > self.max):
            raise BadValueError('is out of range')
        return value


class ValidateEnum(Check):
    """Rejects all but the given values."""

    type: Literal['validate_enum']
    values: list[Any] = Field(min_length=1, description='They match as with `IN`: `1` is also `"1.0"`.')
    EXAMPLE = cell_example(['new', 'Used'], ['new'], values=['new', 'used'])

    @property
    def reads_meanings(self) -> bool:
        return any_is_more_than_text(self.values)

    def readings(self, name: str, values: list[Any], work: Work) -> Iterable[Any]:
        return Among(self.values, partial(work.readers.of, name)).verdicts(values)

    def check(self, value: Any, reading: Any) -> Any:
        if reading is not True:
            raise BadValueError('is not one of the allowed values')
        return value
