"""The steps that only a query has: a check of its aliases, its conditions, and its selection."""

from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from functools import cached_property
from itertools import repeat
from operator import setitem
from typing import Any, Literal, Self

from pydantic import PrivateAttr
from xxhash import xxh3_128_digest

from dataset_merge.contract.footprint import Footprint, Need, Trait, Use
from dataset_merge.contract.step import Rows
from dataset_merge.contract.work import Batches, Work
from dataset_merge.expressions.evaluation import Evaluator
from dataset_merge.expressions.queries import Selected
from dataset_merge.expressions.results import all_as_json
from dataset_merge.expressions.tree import COLUMN, Node, call
from dataset_merge.rows.batch import Batch, Tag
from dataset_merge.rows.columns import picked, picked_or_null
from dataset_merge.rows.currencies import computed_currencies
from dataset_merge.rows.forms import Fields, Lines
from dataset_merge.rows.paths import MISSING
from dataset_merge.rows.values import is_blank
from dataset_merge.spill.scratch import Spool
from dataset_merge.spill.seen import Seen
from dataset_merge.steps.formulas import Evaluating, Where, needs_of, outlined_values
from dataset_merge.steps.operation import Operation

QUERY = 'query'


class AliasCheck(Operation):
    """Stops the run where a name could mean an alias or a column. Only the rows can show that."""

    type: Literal['check']
    aliases: list[str]
    TRAITS = Trait.MAY_FAIL

    @property
    def footprint(self) -> Footprint:
        return Footprint(reads=self.aliases)

    def apply(self, batch: Batch, work: Work) -> None:
        for name, values in zip(self.aliases, batch.columns(self.aliases), strict=True):
            if values.count(MISSING) < len(values) and not all(map(is_blank, values)):
                raise self.data_error(f'"{name}" is both a column and an alias. Give the alias another name.')


class Condition(Where):
    """A `where` to which a removal is like any other row."""

    _tree: Node = PrivateAttr()

    @classmethod
    def of(cls, tree: Node, clause: str) -> Self:
        step = cls.for_input(QUERY, type='where', id=f'{QUERY} {clause}', expression='')
        step._tree = tree
        return step

    @cached_property
    def tree(self) -> Node:
        return self._tree

    def use(self, values: list[Any], batch: Batch, work: Work) -> None:
        self.cut(batch, values, work)


class NotingCondition(Condition):
    """Has the memory note each change that it drops, so that the next change is measured from that one."""

    async def run(self, rows: Rows, work: Work) -> Batches:
        assert work.memory  # noqa: S101
        came = Spool(work.scratch)
        kept = Seen(work.scratch)  # a join can make several rows from one, and then one that is kept decides
        async for batch in super().run(_Tapped(rows, came), work):
            kept.add(list(map(xxh3_128_digest, _entries_of(batch))))
            yield batch
        async for batch in came.batches(last_use=True):
            entries = _entries_of(batch)
            is_dropped = kept.add(list(map(xxh3_128_digest, entries)))
            await work.memory.note([entry for entry, dropped in zip(entries, is_dropped, strict=True) if dropped])
        await work.memory.note([], last=True)


class _Tapped:
    """Some rows, whose entries for the memory are kept as they pass."""

    def __init__(self, rows: Rows, spool: Spool) -> None:
        self._rows = rows
        self._spool = spool
        self.look_ahead = rows.look_ahead

    async def __aiter__(self) -> Batches:
        async for batch in self._rows:
            self._spool.add(Batch.combined([b'{}'] * len(batch), batch.ancestry()))
            yield batch


def _entries_of(batch: Batch) -> list[bytes]:
    return [entry for entries in batch.ancestry() for entry in entries or ()]


class Selection(Evaluating):
    """Works out all its columns from the row as it came, so that two of them can swap their names."""

    type: Literal['select']
    star_at: int | None
    """If given, the row keeps its own columns, after this many of the selected ones."""
    _selected: Sequence[Selected] = PrivateAttr()

    @classmethod
    def of(cls, selected: Sequence[Selected], star_at: int | None, clause: str) -> Self:
        step = cls.for_input(QUERY, type='select', id=f'{QUERY} {clause}', star_at=star_at)
        step._selected = selected
        return step

    @cached_property
    def tree(self) -> Node:
        return call('side_by_side', *(tree for _, tree in self._selected if not _is_a_field(tree)))

    @property
    def named(self) -> Sequence[str]:
        return list(dict.fromkeys(name for _, tree in self._selected for name in tree.columns))

    @property
    def footprint(self) -> Footprint:
        selected = self._selected
        needs = [Need([tree.value for _, tree in selected if tree.form == COLUMN], self.setting, Use.KEPT)]
        needs += [
            need for _, tree in selected if tree.form != COLUMN for need in needs_of(tree, self.setting, Use.PLAIN)
        ]
        unchanged = [name for name, tree in selected if tree.form == COLUMN and tree.value == name]
        return replace(
            super().footprint,
            needs=needs,
            makes=[name for name, _ in selected if name not in unchanged],
            keeps_only=unchanged if self.star_at is None else None,
        )

    def currencies_made(self, evaluator: Evaluator, batch: Batch) -> dict[str, list[str] | None]:
        return {
            name: computed_currencies(batch, tree.value) if tree.form == COLUMN else evaluator.currencies_of(tree)
            for name, tree in self._selected
        }

    def use(self, values: list[Any], batch: Batch, work: Work) -> None:
        batch.tags.pop(Tag.REMOVAL, None)
        computed = map(all_as_json, values)
        if (present := batch.table_names()) is not None:
            self._arrange(batch, present, computed)
            return
        if self.star_at is None and all(_is_a_field(tree) and tree.value == name for name, tree in self._selected):
            batch.rewrite(picked_or_null(batch.lines(), self.named))
            return
        moved = iter(_fields(batch, [tree.value for _, tree in self._selected if _is_a_field(tree)]))
        self._write([next(moved if _is_a_field(tree) else computed) for _, tree in self._selected], batch)

    def outline(self, batch: Batch, work: Work) -> Iterable[Batch]:
        self._write([outlined_values(tree, batch, work) for _, tree in self._selected], batch)
        rows = batch.rows()
        rows[:] = [{name: value for name, value in row.items() if value is not MISSING} for row in rows]
        return [batch]

    def _arrange(self, batch: Batch, present: list[str], computed: Iterator[list[Any]]) -> None:
        fields: dict[str, str | list[Any]] = {}
        if self.star_at is not None:
            first = [name for name, _ in self._selected[: self.star_at]]
            fields = {name: name for name in [*first, *present]}
        for name, tree in self._selected:
            if not _is_a_field(tree):
                fields[name] = next(computed)
            else:
                fields[name] = tree.value if tree.value in present else [None] * len(batch)
        batch.arrange(fields)

    def _write(self, columns: list[list[Any]], batch: Batch) -> None:
        names = [name for name, _ in self._selected]
        if self.star_at is None:
            batch.form = Fields(list(map(dict, map(zip, repeat(names), zip(*columns, strict=True)))))
            return
        rows = batch.rows()
        if self.star_at:
            first = dict.fromkeys(names[: self.star_at])
            rows[:] = [first | row for row in rows]
        for name, values in zip(names, columns, strict=True):
            deque(map(setitem, rows, repeat(name), values), maxlen=0)


def _is_a_field(tree: Node) -> bool:
    return tree.form == COLUMN and '.' not in tree.value


def _fields(batch: Batch, names: list[str]) -> list[list[Any]]:
    """JSON is moved without being parsed, which is quick and keeps every digit."""
    if not names:
        return []
    if isinstance(batch.form, Lines | Fields):
        rows = batch.rows() if isinstance(batch.form, Fields) else Fields.of(picked(batch.lines(), names)).held
        return [list(map(dict.get, rows, repeat(name))) for name in names]
    return list(map(all_as_json, batch.columns(names)))
