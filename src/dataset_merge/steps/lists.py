"""The lists of rows to leave out. If a list cannot match any row, the run stops before it writes."""

from contextlib import aclosing
from dataclasses import dataclass, replace
from typing import Any

from dataset_merge.errors import Code, RunError
from dataset_merge.rows.batch import Batch
from dataset_merge.rows.keys import Key
from dataset_merge.rows.paths import MISSING
from dataset_merge.rows.survey import Survey
from dataset_merge.rows.values import is_blank
from dataset_merge.sources.wanted import FILTER
from dataset_merge.steps.step import Batches, Step, Wanted
from dataset_merge.steps.work import Counts, Work
from dataset_merge.wording import listed

_ROWS_FOR_A_MESSAGE = 20


@dataclass(frozen=True)
class OtherNames(Step):
    """Gives a list's columns the names that the main rows have for them."""

    NAME = 'other-names'

    names: tuple[tuple[str, str], ...] = ()
    """Pairs of a key field and the name that it has in the lists that lack it."""
    removes_the_other: bool = False
    """True when whole rows are compared, since a column left under both names would make the rows differ."""

    @property
    def reads(self) -> Wanted:
        return [name for pair in self.names for name in pair]

    def apply(self, batch: Batch, work: Work) -> None:
        for name, other in self.names:
            own, others = batch.columns([name, other])
            if MISSING in own:
                pairs = list(zip(own, others, strict=True))
                batch.put(name, [theirs if it is MISSING else it for it, theirs in pairs])
                if self.removes_the_other:
                    batch.put(other, [MISSING if it is MISSING else theirs for it, theirs in pairs])


@dataclass
class _Lacking:
    """The columns for which one list has had no value so far."""

    as_it_stands: list[str]
    when_edited: list[str]
    other_names: list[str]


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
            named = [name for need in step.needs for name in need.names]
            columns = [name for name in columns if not step.creates(name)] + named
        return list(dict.fromkeys(columns))

    async def rows(self, key: Key, work: Work) -> Batches:
        outline, lacking = replace(work, is_outline=True, counts=Counts()), dict[int, _Lacking]()
        made_up = dict(zip(key.columns, self._edited(Batch([b'{}']), outline).columns(key.columns), strict=True))
        nothing_made_up = {name: [None] for name in key.columns} if self.are_from_a_function else None
        async for batch in work.read(FILTER, self._wanted(key)):
            if not (len(batch) and batch.place):
                continue
            others = [other for _, other in self.other_names.names]
            lacks = lacking.setdefault(batch.place.source, _Lacking(key.columns, key.columns, others))
            lacks.other_names = _still_lacking(lacks.other_names, batch, None)
            self.other_names.apply(batch, work)
            lacks.as_it_stands = _still_lacking(lacks.as_it_stands, batch, nothing_made_up)
            yield batch
            if self.edits:
                edited = self._edited(batch.part(), outline)
                lacks.when_edited = _still_lacking(lacks.when_edited, edited, made_up)
                yield edited
        await self._check(key, {at: it for at, it in lacking.items() if not work.plan.sources[at].is_own_output}, work)

    async def _check(self, key: Key, lacking: dict[int, _Lacking], work: Work) -> None:
        for source, lacks in lacking.items():
            if all(_cannot_match(key, absent, work) for absent in (lacks.as_it_stands, lacks.when_edited)):
                made_from = [name for name in self.source_columns(key) if name not in key.columns]
                raise await _lacks_a_column(work, source, made_from or lacks.as_it_stands)
            for name, other in self.other_names.names:
                if (
                    name in lacks.as_it_stands
                    and name in lacks.when_edited
                    and all(other in each.other_names for each in lacking.values())
                ):
                    raise await _lacks_a_column(work, source, [name, other])

    def _edited(self, batch: Batch, work: Work) -> Batch:
        for step in self.edits:
            batch = step.outline(batch, work)
        return batch

    def _wanted(self, key: Key) -> Wanted:
        wanted: Wanted = None if key.reads_whole_rows else key.columns
        for step in reversed([self.other_names, *self.edits]):
            wanted = step.asks_for(wanted)
        return wanted


def _still_lacking(names: list[str], batch: Batch, made_up: dict[str, list[Any]] | None) -> list[str]:
    """Gives those of `names` for which this batch has no value either.

    An edit can create a column, so after one, blanks and the values in `made_up` do not count. `made_up` holds what the
    edits give an empty row.
    """
    columns = zip(names, batch.columns(names) if names else (), strict=True)
    if made_up is None:
        return [name for name, values in columns if values.count(MISSING) == len(values)]
    return [name for name, values in columns if all(is_blank(value) or value in made_up[name] for value in values)]


def _cannot_match(key: Key, absent: list[str], work: Work) -> bool:
    if not key.rules or key.preset:  # a preset names no column, and checks its own
        return not work.absent.keys() >= set(absent)
    return all(set(rule.names).intersection(absent) for rule in key.rules)


async def _lacks_a_column(work: Work, source: int, absent: list[str]) -> RunError:
    start = sum(each.size for at, each in work.plan.group(FILTER).items() if at < source)
    survey, its_source = Survey([*absent, '']), work.plan.sources[source]
    async with aclosing(work.read(FILTER, None, start, start + min(its_source.size, _ROWS_FOR_A_MESSAGE))) as batches:
        survey.look_at((await anext(batches, Batch([]))).lines())
    absent = [name for name in survey.absent if name] or absent
    return RunError(
        Code.FIELD_NOT_FOUND,
        f'The list "{its_source.label}" lacks {listed(absent)}, so it could not leave those rows out. Its columns are '
        f'{survey.columns(absent) or "none"}. Name the right one in "filterFieldNames", such as '
        f'{{"{absent[0]}": "Its Name"}}.',
    )
