"""Operations: the steps that users can write in a pipeline."""

from abc import abstractmethod
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from itertools import compress, count, repeat
from operator import is_not
from typing import Any, ClassVar, Literal, NamedTuple, Self

from pydantic import Field, PrivateAttr, model_validator

from dataset_merge.contract.counts import Counts
from dataset_merge.contract.footprint import Footprint, Need, Trait, Use
from dataset_merge.contract.quarantine import Rejection
from dataset_merge.contract.step import Rows, Step
from dataset_merge.contract.work import Batches, Work
from dataset_merge.errors import BadValueError, Code, RunError
from dataset_merge.rows.batch import Batch
from dataset_merge.rows.codec import Row
from dataset_merge.rows.forms import Columnar
from dataset_merge.rows.paths import MISSING, overlap
from dataset_merge.rows.settings import Settings
from dataset_merge.rows.values import DecimalMark, is_blank
from dataset_merge.wording import counted


class Example(NamedTuple):
    """What an operation does with some rows. The tests run it."""

    settings: dict[str, Any]
    rows: list[Row]
    result: list[Row]
    other: list[Row] | None = None
    """The rows of the input named "other"."""


def cell_example(before: list[Any], after: list[Any], /, **settings: Any) -> Example:
    return Example({'column': 'x', **settings}, [{'x': value} for value in before], [{'x': value} for value in after])


class Operation(Settings, Step):
    EXAMPLE: ClassVar[Example]
    TRAITS: ClassVar[Trait] = Trait.NONE
    USE: ClassVar[Use] = Use.PLAIN

    type: str
    id: str = Field('', description='A name of your choice, used in reports and errors.')
    _input: str = PrivateAttr('')

    @classmethod
    def for_input(cls, name: str, /, **settings: Any) -> Self:
        """Makes the operation that the run's input `name` stands for. The settings must be valid already."""
        operation = cls.model_construct(**settings)
        operation._input = name
        return operation

    @property
    def name(self) -> str:
        return self.type

    @property
    def label(self) -> str:
        return self.id

    @property
    def setting(self) -> str:
        """How messages name the operation."""
        return f'"{self._input}"' if self._input else f'operation "{self.id}"'

    @property
    def named(self) -> Sequence[str]:
        """The columns that the user named for it to read."""
        return ()

    @property
    def traits(self) -> Trait:
        return self.TRAITS

    @property
    def footprint(self) -> Footprint:
        return Footprint([Need(self.named, self.setting, self.USE)], self.named, may_keep_few=self.USE is Use.DECIDING)

    def as_step(self, decimal_mark: DecimalMark, phone_region: str | None) -> Step:
        """Gives the step to run, using the run's own settings for whatever the operation does not state."""
        return self

    def drop_unless(self, batch: Batch, mask: Sequence[object], work: Work) -> None:
        """Drops the rows that fail a condition. A removal has only its key, so no condition applies to it."""
        if removals := batch.removals():
            mask = [index in removals or holds for index, holds in enumerate(mask)]
        self.cut(batch, mask, work)

    def cut(self, batch: Batch, mask: Sequence[object], work: Work) -> None:
        if work.absences.can_cost_rows(self):
            work.absences.note_loss(self, batch, self.lost_for_a_blank(batch, mask, work))
        before = len(batch)
        batch.keep(mask)
        work.counts.dropped += before - len(batch)

    def lost_for_a_blank(self, batch: Batch, mask: Sequence[object], work: Work) -> list[int]:
        """Of the rows that a mask drops, the indexes of those that a value in a named column might have kept."""
        return [index for index, is_kept in enumerate(mask) if not is_kept]

    def data_error(self, problem: str) -> RunError:
        return RunError(Code.DATA_ERROR, f'{self.setting[0].upper()}{self.setting[1:]}: {problem}')


class OnColumns(Operation):
    MAY_NAME_NO_COLUMN: ClassVar[bool] = False

    column: str | None = Field(None, min_length=1, description='A name, or a path such as `author.id`.')
    columns: list[str] = Field([], description='Several, in place of `column`.')

    @property
    def chosen(self) -> Sequence[str]:
        return [self.column] if self.column else self.columns

    @property
    def named(self) -> Sequence[str]:
        return self.chosen

    def touches(self, column: str) -> bool:
        return any(overlap(column, name) for name in self.chosen)

    @model_validator(mode='after')
    def _names_its_columns_once(self) -> Self:
        if (self.column and self.columns) or not (self.chosen or self.MAY_NAME_NO_COLUMN):
            raise ValueError('should have either "column" or "columns"')
        return self


class Editing(OnColumns):
    """Changes rows, and removes none."""

    @property
    def footprint(self) -> Footprint:
        return replace(super().footprint, edits=self.chosen)

    def outline(self, batch: Batch, work: Work) -> Iterable[Batch]:
        self.apply(batch, work)
        return [batch]


class Edit(Editing):
    """Changes each value by itself, and cannot fail."""

    @abstractmethod
    def edit(self, values: list[Any]) -> list[Any]: ...

    def apply(self, batch: Batch, work: Work) -> None:
        for name, values in zip(self.chosen, batch.columns(self.chosen), strict=True):
            put_if_changed(batch, name, values, self.edit(values))


class Check(Editing):
    """Parses or validates each value, and can reject the row."""

    on_error: Literal['reject_row', 'set_null', 'fail'] = Field(
        'reject_row', description='Quarantine the row, put null in place of the value, or stop before any write.'
    )

    @property
    def traits(self) -> Trait:
        return Trait.MAY_FAIL if self.on_error == 'fail' or self.reads_meanings else Trait.NONE

    @property
    def footprint(self) -> Footprint:
        rejects = self.on_error == 'reject_row'
        return replace(
            super().footprint, stores_whole_rows=rejects, cannot_be_tried=rejects, reads_meanings=self.reads_meanings
        )

    @property
    def reads_meanings(self) -> bool:
        return False

    @abstractmethod
    def check(self, value: Any, reading: Any) -> Any:
        """Gives the value to keep, or raises BadValueError."""

    def readings(self, name: str, values: list[Any], work: Work) -> Iterable[Any]:
        """For a check that must read the column as a whole: what it makes of each value, which `check` then gets."""
        return repeat(None)

    def check_blank(self, value: Any) -> Any:
        return value

    def is_blank(self, value: Any) -> bool:
        return is_blank(value)

    async def run(self, rows: Rows, work: Work) -> Batches:
        async for batch in super().run(rows, work):
            yield batch
        if emptied := work.counts.details.get('emptied'):
            work.notices.warn(f'{counted(emptied, "value")} failed {self.setting}, and became null.')

    def apply(self, batch: Batch, work: Work) -> None:
        rejections: dict[int, Rejection] = {}
        columns = batch.columns(self.chosen)
        results = [
            self._checked(name, values, rejections, work) for name, values in zip(self.chosen, columns, strict=True)
        ]
        for index in batch.removals():  # it has only its key, and passes untouched
            rejections.pop(index, None)
            for values, checked in zip(columns, results, strict=True):
                checked[index] = values[index]
        failed = sorted(rejections) if not work.is_outline else []
        for index in failed:
            self._count(rejections[index], work.counts.rows_in - len(batch) + index, work.counts)
        if failed and self.on_error == 'set_null':
            pairs = (pair for column in zip(columns, results, strict=True) for pair in zip(*column, strict=True))
            work.counts.add_to('emptied', sum(new is None and not self.is_blank(old) for old, new in pairs))
        rejects = bool(failed) and self.on_error == 'reject_row'
        if rejects and work.quarantine and not batch.is_past:
            reasons = [
                rejections[at]._replace(value=None) if work.notices.redacts_values else rejections[at] for at in failed
            ]
            work.quarantine.add(batch.take(failed), reasons)
        for name, values, checked in zip(self.chosen, columns, results, strict=True):
            put_if_changed(batch, name, values, checked)
        if rejects:
            batch.keep([index not in rejections for index in range(len(batch))])

    def _checked(self, name: str, values: list[Any], rejections: dict[int, Rejection], work: Work) -> list[Any]:
        checked = list(map(self._outcome(), values, self.readings(name, values, work)))
        for index in compress(count(), map(isinstance, checked, repeat(BadValueError))):
            value = values[index]
            rejections.setdefault(
                index, Rejection(self.id, name, str(checked[index]), None if value is MISSING else value)
            )
            checked[index] = None if self.on_error == 'set_null' and value is not MISSING else value
        return checked

    def _outcome(self) -> Callable[[Any, Any], Any]:
        """Gives a function that turns a value into the value to keep, or into its BadValueError."""
        # These are bound once, because a pydantic model's attributes are slow to look up.
        is_blank = self.is_blank
        check_blank = self.check_blank
        check = self.check

        def outcome(value: Any, reading: Any) -> Any:
            try:
                return check_blank(value) if is_blank(value) else check(value, reading)
            except BadValueError as error:
                return error.with_traceback(None)

        return outcome

    def _count(self, rejection: Rejection, row: int, counts: Counts) -> None:
        reason = f'"{rejection.column}" {rejection.reason}'
        if self.on_error == 'fail':
            raise self.data_error(f'in its row {row:,}, {reason}. Mend the row, or choose another "on_error".')
        counts.reasons[reason] = counts.reasons.get(reason, 0) + 1
        counts.set_null += self.on_error == 'set_null'
        counts.rejected += self.on_error == 'reject_row'


def can_reject(step: Step) -> bool:
    return isinstance(step, Check) and step.on_error == 'reject_row'


def text_of(value: Any) -> str:
    if type(value) is not str:
        raise BadValueError('is not text')
    return value


def put_if_changed(batch: Batch, name: str, before: list[Any], after: list[Any]) -> None:
    """Writes the column only if a value changed, so that a check, or a needless trim, leaves the rows as bytes."""
    is_changed = list(map(is_not, before, after))
    if not (changed := list(compress(after, is_changed))):
        return
    table = None
    if isinstance(batch.form, Columnar) and set(map(type, changed)) == {str}:
        table = batch.form.with_texts(name, is_changed, changed)
    if table is None:
        batch.put(name, after)
    else:
        batch.form = table
