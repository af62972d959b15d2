"""Operations that change which rows there are, or their order."""

from collections import Counter
from collections.abc import AsyncIterator, Iterable, Iterator, Sequence
from dataclasses import replace
from datetime import datetime
from functools import partial
from heapq import nlargest, nsmallest
from itertools import chain, compress, count, repeat
from math import inf
from operator import lt
from typing import Any, Literal, Self

from pydantic import Field, PrivateAttr, model_validator

from dataset_merge.contract.footprint import Footprint, OtherDatasets, Trait, Use
from dataset_merge.contract.step import Rows, Step
from dataset_merge.contract.work import Batches, Work
from dataset_merge.rows import codec, paths
from dataset_merge.rows.batch import Batch
from dataset_merge.rows.currencies import computed_currencies
from dataset_merge.rows.forms import Packed, packed, unpacked
from dataset_merge.rows.keys import WHOLE_ROW, Key, group_identities
from dataset_merge.rows.meanings import Placeholder, Sought
from dataset_merge.rows.normalisers import Normalisers
from dataset_merge.rows.notations import ColumnReader, two_currencies
from dataset_merge.rows.ordering import sort_keys
from dataset_merge.rows.settings import KEPT_BY_A_FIELD, Keep, Rule
from dataset_merge.rows.values import NUMBERS, DecimalMark, is_blank
from dataset_merge.spill.scratch import Scratch, Spool
from dataset_merge.spill.sorter import Keys, Sorter, as_listed
from dataset_merge.steps.deduplicate import Deduplicate
from dataset_merge.steps.operation import Example, OnColumns, Operation

_LEADERS_MAX = 50_000
_PIECES_AT_WORST = 8  # if one row of a table holds nearly all its bytes, and is copied most often


class DeduplicateRows(OnColumns):
    """Keeps one row for each value of these columns, or of the whole row, as the input `fields` does."""

    type: Literal['deduplicate']
    keep: Keep = Field('first', description='Which copy.')
    by: str | None = Field(None, description='The column for `highest` and `lowest`.')
    normalize: Normalisers = Field([], description='Differences to overlook, as in the input `normalize`.')
    match_rules: list[Rule] = Field([], max_length=20, description='In place of columns, as in the input `matchRules`.')

    MAY_NAME_NO_COLUMN = True
    EXAMPLE = Example(
        {'column': 'id', 'keep': 'highest', 'by': 'likes'},
        [{'id': 1, 'likes': 4}, {'id': 2, 'likes': 0}, {'id': 1, 'likes': 9}],
        [{'id': 2, 'likes': 0}, {'id': 1, 'likes': 9}],
    )

    @model_validator(mode='after')
    def _knows_what_to_match_and_rank_by(self) -> Self:
        if (self.keep in KEPT_BY_A_FIELD) != bool(self.by):
            raise ValueError('should have "by" when, and only when, it keeps the highest or the lowest')
        if self.chosen and self.match_rules:
            raise ValueError('should have either columns or "match_rules"')
        return self

    def as_step(self, decimal_mark: DecimalMark, phone_region: str | None) -> Step:
        fields = () if self.match_rules else tuple(self.chosen) or (WHOLE_ROW,)
        key = Key(fields, tuple(self.match_rules), tuple(self.normalize), phone_region, decimal_mark=decimal_mark)
        return Deduplicate(key, self.keep, self.by, operation_id=self.id)


class Limit(Operation):
    """Keeps the first rows. The rest are still read and counted: to read less, use the input `limit`."""

    type: Literal['limit']
    count: int = Field(ge=0, description='How many.')
    per: str | list[str] = Field([], description='Columns, to keep that many rows for each of their values.')

    TRAITS = Trait.HAS_STATE
    USE = Use.DECIDING
    EXAMPLE = Example({'count': 1, 'per': 'x'}, [{'x': 1, 'y': 1}, {'x': 1}, {'x': 2}], [{'x': 1, 'y': 1}, {'x': 2}])

    @property
    def named(self) -> Sequence[str]:
        return [self.per] if isinstance(self.per, str) else self.per

    async def run(self, rows: Rows, work: Work) -> Batches:
        given = 0
        by_group = Counter[bytes]()
        async for batch in rows:
            if self.named:
                mask = []
                for group in group_identities(batch, self.named, work.sources.plan.secret):
                    by_group[group] += 1
                    mask.append(by_group[group] <= self.count)
            else:
                kept = min(len(batch), max(0, self.count - given))
                mask = [True] * kept + [False] * (len(batch) - kept)
                given += len(batch)
            self.cut(batch, mask, work)
            yield batch


class DropNulls(OnColumns):
    """Drops a row when any of these columns is blank. With no column: when any field that it has is blank."""

    type: Literal['drop_nulls']

    MAY_NAME_NO_COLUMN = True
    USE = Use.DECIDING
    EXAMPLE = Example({'column': 'x'}, [{'x': 0}, {'x': None}, {'x': ''}, {}], [{'x': 0}])

    @property
    def footprint(self) -> Footprint:
        return replace(super().footprint, reads=self.chosen or None)

    def apply(self, batch: Batch, work: Work) -> None:
        cells: Iterable[Iterable[Any]]
        if names := self.chosen or batch.table_names():
            cells = zip(*batch.columns(names), strict=True)
        else:
            cells = (codec.parse_row(line).values() for line in batch.lines())
        self.drop_unless(batch, [not any(map(is_blank, row)) for row in cells], work)


class Explode(OnColumns):
    """Makes a row for each element of a list. An empty list gives one row, with null. Several columns go in step."""

    type: Literal['explode']

    TRAITS = Trait.MULTIPLIES
    EXAMPLE = Example(
        {'column': 'tag'},
        [{'id': 1, 'tag': ['a', 'b']}, {'id': 2, 'tag': []}],
        [{'id': 1, 'tag': 'a'}, {'id': 1, 'tag': 'b'}, {'id': 2, 'tag': None}],
    )

    @property
    def footprint(self) -> Footprint:
        return replace(super().footprint, edits=self.chosen)

    async def run(self, rows: Rows, work: Work) -> Batches:
        async for batch in rows:
            work.counts.added -= len(batch)
            for piece in self._pieces(batch, work):
                work.counts.added += len(piece)
                yield piece

    def outline(self, batch: Batch, work: Work) -> Iterable[Batch]:
        return self._pieces(batch, work)

    def _pieces(self, batch: Batch, work: Work) -> Iterator[Batch]:
        if not set(self.chosen) <= set(batch.table_names() or ()):
            yield from self._pieces_as_json(batch, work)
            return
        columns = batch.columns(self.chosen)
        counts = [1] * len(batch)
        for values in columns:
            counts = list(map(max, counts, [len(value) if type(value) is list else 1 for value in values]))
        at_once = max(1, len(batch) ** 2 // max(1, sum(counts)))  # a piece then has about as many rows as the batch
        for start in range(0, len(batch), at_once):
            part = batch.part(start, start + at_once).in_form(packed)
            its_counts = counts[start : start + at_once]
            most_bytes = part.form.size * max(its_counts) if isinstance(part.form, Packed) else inf
            if most_bytes > _PIECES_AT_WORST * work.scratch.budget.piece_bytes:
                yield from self._pieces_as_json(part, work)
                continue
            piece = part.take(list(chain.from_iterable(map(repeat, count(), its_counts)))).in_form(unpacked)
            for name, values in zip(self.chosen, columns, strict=True):
                piece.put(name, list(chain.from_iterable(map(_padded, values[start : start + at_once], its_counts))))
            yield piece

    def _pieces_as_json(self, batch: Batch, work: Work) -> Iterator[Batch]:
        lines: list[bytes] = []
        parents = []
        size = 0
        for parent, row in enumerate(batch.rows(opening=self.chosen)):
            lists = {name: value for name in self.chosen if type(value := paths.get(row, name)) is list}
            for index in range(max([1, *map(len, lists.values())])):
                for name, elements in lists.items():
                    paths.put(row, name, elements[index] if index < len(elements) else None)
                lines.append(codec.dumps(row))
                parents.append(parent)
                size += len(lines[-1])
                if size > work.scratch.budget.piece_bytes:
                    yield batch.made_from(parents, lines)
                    lines = []
                    parents = []
                    size = 0
        yield batch.made_from(parents, lines)


def _padded(value: Any, length: int) -> list[Any]:
    return value + [None] * (length - len(value)) if type(value) is list else [value] * length


class Sort(OnColumns):
    """Sorts the rows. Ties keep their order. Either way, text follows numbers and dates, and blanks come last."""

    type: Literal['sort']
    descending: bool | list[bool] = Field(False, description='For all the columns, or one for each.')
    _limit: Limit | None = PrivateAttr(None)

    TRAITS = Trait.HOLDS_ROWS
    USE = Use.ORDERING
    EXAMPLE = Example(
        {'column': 'x', 'descending': True}, [{'x': None}, {'x': 9}, {'x': '10'}], [{'x': '10'}, {'x': 9}, {'x': None}]
    )

    @property
    def directions(self) -> list[bool]:
        return self.descending if isinstance(self.descending, list) else [self.descending] * len(self.chosen)

    @model_validator(mode='after')
    def _has_each_direction(self) -> Self:
        if len(self.directions) != len(self.chosen):
            raise ValueError('should have one entry in "descending" for each column')
        return self

    @property
    def footprint(self) -> Footprint:
        return replace(super().footprint, reads_meanings=True)

    def before(self, step: Step) -> Self:
        """Before a limit, it need not hold the rows that cannot be among the first."""
        if not isinstance(step, Limit) or step.named or step.count > _LEADERS_MAX:
            return self
        sort = self.model_copy()
        sort._limit = step
        return sort

    async def run(self, rows: Rows, work: Work) -> Batches:
        readers = [work.readers.of(name, Sought.TO_SORT) for name in self.chosen]
        sorter = Sorter(work.scratch)
        if self._limit and not work.absences.can_cost_rows(self._limit):  # else it must see whose rows it drops
            sorter = _Leaders(work.scratch, self._limit.count)
        undecided: Spool | None = None  # where a placeholder belongs depends on whether its column has any value
        async for batch in rows:
            columns = await work.readers.settling(partial(_read_to_sort, batch, readers))
            readers[0].note_currencies(computed_currencies(batch, self.chosen[0]) or ())
            if len(readers[0].currencies) > 1:
                fix = 'Sort by a column that names the currency first, or drop the currencies with number().'
                raise two_currencies(f'"{readers[0].name}"', readers[0].currencies, fix)
            if undecided or any(Placeholder in reader.kinds and not _has_values(reader) for reader in readers):
                undecided = undecided or Spool(work.scratch)
                undecided.add(batch)
                continue
            if isinstance(sorter, _Leaders):
                columns = sorter.leave_out_by_number(batch, columns, is_descending=self.directions[0])
            sorter.add(self._keys(columns, readers), batch)
        if undecided:
            async for batch in undecided.batches(last_use=True):
                sorter.add(self._keys(_read_to_sort(batch, readers), readers), batch)
        async for batch in sorter.batches():
            yield batch

    def _keys(self, columns: list[Any], readers: list[ColumnReader]) -> Keys:
        parts: list[Keys] = []
        for column, reader, is_descending in zip(columns, readers, self.directions, strict=True):
            if isinstance(column, list):
                parts.append(sort_keys(column, is_descending=is_descending, has_values=_has_values(reader)))
            else:
                from dataset_merge.rows.amounts import sort_keys_of  # noqa: PLC0415 - it needs numpy

                parts.append(sort_keys_of(column, is_descending=is_descending))
        return parts[0] if len(parts) == 1 else list(map(b''.join, zip(*map(as_listed, parts), strict=True)))


def _read_to_sort(batch: Batch, readers: list[ColumnReader]) -> list[Any]:
    """Each column as an array of plain numbers, or else as a list of meanings."""
    amounts = {reader: reader.read_plainly(batch.form) for reader in readers}
    others = [reader.name for reader in readers if amounts[reader] is None]
    values = dict(zip(others, batch.columns(others), strict=True)) if others else {}
    return [reader.read(values[reader.name]) if amounts[reader] is None else amounts[reader] for reader in readers]


class _Leaders(Sorter):
    """Sorts only the rows that may be among the first. Empty rows stand for the others, for the limit to count."""

    def __init__(self, scratch: Scratch, count: int) -> None:
        super().__init__(scratch)
        self._count = max(1, count)
        self._first_keys: list[bytes] = []
        self._left_out = 0

    def leave_out_by_number(self, batch: Batch, columns: list[Any], *, is_descending: bool) -> list[Any]:
        """Spares making keys for rows that enough others of their batch come before. Gives the columns of the rest."""
        numbers = columns[0]
        if not (len(batch) > self._count and isinstance(numbers, list) and set(map(type, numbers)) <= NUMBERS):
            return columns
        if is_descending:
            lowest = nlargest(self._count, numbers)[-1]
            mask = [number >= lowest for number in numbers]
        else:
            highest = nsmallest(self._count, numbers)[-1]
            mask = [number <= highest for number in numbers]
        batch.keep(mask)
        self._left_out += len(mask) - len(batch)
        return [list(compress(column, mask)) if isinstance(column, list) else column[mask] for column in columns]

    def add(self, keys: Keys, batch: Batch) -> None:
        keys = as_listed(keys)
        if len(self._first_keys) == self._count:
            mask = list(map(lt, keys, repeat(self._first_keys[-1])))
            keys = list(compress(keys, mask))
            self._left_out += len(batch) - len(keys)
            batch.keep(mask)
        self._first_keys = sorted(self._first_keys + keys)[: self._count]
        super().add(keys, batch)

    async def batches(self) -> AsyncIterator[Batch]:
        async for batch in super().batches():
            yield batch
        for done in range(0, self._left_out, _LEADERS_MAX):
            yield Batch([b'{}'] * min(_LEADERS_MAX, self._left_out - done))


def _has_values(reader: ColumnReader) -> bool:
    return bool(reader.kinds & {*NUMBERS, datetime})


class Union(Operation):
    """Adds the rows of other datasets after these."""

    type: Literal['union']
    inputs: list[str] = Field(min_length=1, description="Names from the document's `inputs`.")

    EXAMPLE = Example({'inputs': ['other']}, [{'x': 1}], [{'x': 1}, {'y': 2}], other=[{'y': 2}])

    @property
    def other_datasets(self) -> OtherDatasets:
        return OtherDatasets(self.inputs, adds_their_rows=True)

    async def run(self, rows: Rows, work: Work) -> Batches:
        async for batch in rows:
            yield batch
        for name in self.inputs:
            async for batch in work.sources.read(work.sources.plan.input_groups[name]):
                work.counts.added += len(batch)
                yield Batch(batch.lines())
