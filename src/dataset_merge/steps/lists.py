"""The lists of rows to leave out. If a list cannot match any row, the run stops before it writes."""

import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from dataset_merge.contract.absences import list_lacks
from dataset_merge.contract.footprint import Footprint, Wanted
from dataset_merge.contract.step import Step, asked_for_by, outlined
from dataset_merge.contract.work import Batches, Work
from dataset_merge.errors import Code, RunError
from dataset_merge.rows import codec
from dataset_merge.rows.batch import Batch
from dataset_merge.rows.keys import Key
from dataset_merge.rows.paths import MISSING
from dataset_merge.rows.preset_columns import PresetColumns
from dataset_merge.rows.spelling import spell_all
from dataset_merge.rows.survey import FIRST_LOOK_ROWS, Survey
from dataset_merge.rows.values import is_blank, is_spoilt_id, without_a_key
from dataset_merge.sources.plan import Extent, split_by_extent
from dataset_merge.sources.wanted import FILTER

_MadeUp = dict[str, list[Any]] | None
_LONG_ID = re.compile(r'^[1-9]\d{12}(\d{2})(\d+)$', re.MULTILINE)  # a spreadsheet keeps 15 digits
_ZEROS_BEYOND_CHANCE = 3


@dataclass(frozen=True)
class OtherNames(Step):
    """Gives a list's columns the names that the main rows have for them."""

    name = 'other-names'

    names: tuple[tuple[str, str], ...] = ()
    """Pairs of a key field and the name that it has in the lists that lack it, or leave it blank."""
    removes_the_other: bool = False
    """True when whole rows are compared, since a column left under both names would make the rows differ."""

    @property
    def footprint(self) -> Footprint:
        return Footprint(reads=[name for pair in self.names for name in pair])

    def apply(self, batch: Batch, work: Work) -> None:
        for name, other in self.names:
            own, others = batch.columns([name, other])
            moves = [theirs is not MISSING and is_blank(ours) for ours, theirs in zip(own, others, strict=True)]
            if any(moves):
                cells = list(zip(moves, own, others, strict=True))
                batch.put(name, [theirs if is_moved else ours for is_moved, ours, theirs in cells])
                if self.removes_the_other:
                    batch.put(other, [MISSING if is_moved else theirs for is_moved, _, theirs in cells])


@dataclass(frozen=True)
class Lists:
    other_names: OtherNames
    edits: tuple[Step, ...]
    """The earlier steps that change key fields. A list's row matches with and without their edits."""
    are_from_a_function: bool

    def source_columns(self, key: Key) -> list[str]:
        """The columns that the key is made from, as a list has them before the edits."""
        columns = key.columns
        for step in reversed(self.edits):
            footprint = step.footprint
            columns = [name for name in columns if not footprint.creates(name)] + footprint.named
        return list(dict.fromkeys(columns))

    async def rows(self, key: Key, work: Work) -> Batches:
        """Gives the rows as they stand, and then as the edits leave them."""
        async for batch in work.sources.read(FILTER, self.wanted(key)):
            for form in self._forms(batch, work):
                yield form

    async def checked_rows(self, key: Key, work: Work) -> Batches:
        """As `rows`, but raises if a list cannot do its work. The run's own output is exempt."""
        surveys: dict[str, Survey] = {}
        other_names = Survey([other for _, other in self.other_names.names])
        source_columns = self.source_columns(key)
        rounded_ids = RoundedIds(key, source_columns)
        made_up = self._made_up(key, work)
        with_a_key: set[str] = set()
        async for whole in work.sources.read(FILTER, self.wanted(key)):
            other_names.look_at(whole)
            for extent, batch in split_by_extent(whole, work.sources.extents(FILTER)):
                for number, form in enumerate(self._forms(batch, work)):
                    if extent and not extent.is_own_output:
                        survey = surveys.setdefault(extent.label, Survey(key.columns.copy()))
                        survey.absent = _still_absent(survey.absent, form, made_up[bool(number)])
                        if extent.label not in with_a_key and _can_match(key, form):
                            with_a_key.add(extent.label)
                        if not number:
                            rounded_ids.look_at(extent.label, form)
                    yield form
        rounded_ids.check()
        for extent in work.sources.extents(FILTER):
            survey = surveys.get(extent.label, Survey([]))
            if extent.label not in surveys or (extent.label in with_a_key and not survey.absent):
                continue
            holds_values = await self._note_what_is_there(extent, survey, work)
            if holds_values and not survey.absent:
                raise list_lacks(extent.label, survey, key.columns, is_blank=True)
            for name, other in self.other_names.names:
                if name in survey.absent and other in other_names.absent:
                    raise list_lacks(extent.label, survey, [name, other])
        work.absences.take_lists(key, surveys, [name for name in source_columns if name not in key.columns])

    def _edited(self, batch: Batch, work: Work) -> Iterator[Batch]:
        return outlined(batch, self.edits, work.for_an_outline(may_guess=False))

    def _forms(self, batch: Batch, work: Work) -> Iterator[Batch]:
        if len(batch):
            self.other_names.apply(batch, work)
            yield batch
            if self.edits:
                yield from self._edited(batch.part(), work)

    def _made_up(self, key: Key, work: Work) -> tuple[_MadeUp, _MadeUp]:
        """The values that show no real column, for the rows as they stand and as they are edited.

        A function or an edit can give every row a column, so after one, only a value counts that an empty row lacks.
        """
        empty_row = next(self._edited(Batch([b'{}']), work))
        as_edited = dict(zip(key.columns, empty_row.columns(key.columns), strict=True))
        return {} if self.are_from_a_function else None, as_edited

    async def _note_what_is_there(self, extent: Extent, survey: Survey, work: Work) -> bool:
        """Only the key's columns were read, so the first rows are read whole. Gives whether any is not blank."""
        stop = min(extent.stop, extent.start + FIRST_LOOK_ROWS)
        holds_values = False
        async for batch in work.sources.read(FILTER, None, extent.start, stop):
            survey.note_what_is_there(batch)
            holds_values |= not all(map(is_blank, codec.parse_rows(batch.lines())))
        return holds_values

    def wanted(self, key: Key) -> Wanted:
        return asked_for_by([self.other_names, *self.edits], None if key.reads_whole_rows else key.columns)


def _can_match(key: Key, batch: Batch) -> bool:
    if key.reads_whole_rows or key.rows_without_key == 'match':
        return True
    return not all(is_blank(cell) for values in batch.columns(key.columns) for cell in values)


def _still_absent(names: list[str], batch: Batch, made_up: _MadeUp) -> list[str]:
    if made_up is None:
        return batch.lacking(names)
    columns = zip(names, batch.columns(names) if names else (), strict=True)
    return [name for name, values in columns if all(is_blank(cell) or cell in made_up.get(name, ()) for cell in values)]


class RoundedIds:
    """A rounded ID is saved as `7.30123E+18`, or in full with zeros for every digit after the fifteenth."""

    def __init__(self, key: Key, source_columns: list[str]) -> None:
        self._key = key
        self._columns = list(dict.fromkeys([*key.columns, *source_columns]))
        self._zeros = Counter[tuple[str, str]]()
        self._with_exact_ids: set[tuple[str, str]] = set()

    def look_at(self, label: str, batch: Batch) -> None:
        names = self._names_in(batch)
        for name, values in zip(names, batch.columns(names) if names else (), strict=True):
            texts = spell_all(values)
            if any(is_spoilt_id(values[index]) for index in without_a_key(values, texts)):
                raise _rounded(label, name)
            if (label, name) not in self._with_exact_ids:
                for last_kept, rest in _LONG_ID.findall('\n'.join(texts)):
                    if rest.strip('0'):
                        self._with_exact_ids.add((label, name))
                    elif last_kept.strip('0'):  # milliseconds given as nanoseconds were round to begin with
                        self._zeros[label, name] += len(rest)

    def check(self) -> None:
        for column, zeros in self._zeros.items():
            if zeros >= _ZEROS_BEYOND_CHANCE and column not in self._with_exact_ids:
                raise _rounded(*column)

    def _names_in(self, batch: Batch) -> list[str]:
        if self._key.preset:
            return PresetColumns(self._key.preset).known_among(set(batch.form.names()))
        return list(batch.form.names()) if self._key.is_whole_row else self._columns


def _rounded(label: str, name: str) -> RunError:
    return RunError(
        Code.DATA_ERROR,
        f'In the list in {label}, "{name}" holds an ID that a spreadsheet has rounded, so it could not leave that row '
        'out. Export the list again with that column as text, and do not save it from a spreadsheet on the way.',
    )
