"""A user's JavaScript function, as a step."""

from array import array
from collections.abc import AsyncIterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from dataset_merge.contract.footprint import Footprint, Trait
from dataset_merge.contract.step import Rows, Step
from dataset_merge.contract.work import Batches, Work
from dataset_merge.errors import Code, RunError
from dataset_merge.javascript.long_integers import LongIntegers
from dataset_merge.javascript.settings import BEFORE_THE_REPORT, FRAME_BYTES, POST
from dataset_merge.rows.batch import NO_ORIGIN, Batch, Place, Tag, cut_by_size


@dataclass(frozen=True)
class Function(Step):
    name = 'function'

    input_name: str
    page_rows: int | None = None
    """How many rows each call gets, or None for all the rows at once."""
    key_fields: tuple[str, ...] = ()
    """The key's columns, if no step edits them between this function and the deduplication."""
    hands_over: bool = False
    """Whether a later function gets this one's rows. Node then keeps them, with the values that JSON lacks."""
    gets_rows: bool = True
    gives_rows: bool = True
    is_for_lists: bool = False
    is_before_a_key: bool = False
    """Whether its rows are then matched by a key, so that rounding two keys to one would delete a row."""
    first_number: int | None = None
    """If given, the rows that the function returns are numbered afresh, starting from this number."""

    @property
    def label(self) -> str:
        return self.input_name

    @property
    def traits(self) -> Trait:
        return Trait.IMPURE | Trait.MULTIPLIES | (Trait.NONE if self.page_rows else Trait.HOLDS_ROWS)

    @property
    def footprint(self) -> Footprint:
        return Footprint(reads=None, is_opaque=True)

    async def run(self, rows: Rows, work: Work) -> Batches:
        assert work.worker  # noqa: S101
        await work.worker.start()
        rounded: dict[float, int] = {}
        call = _Call(self, work, rounded)
        async for batch in rows:
            if not self.page_rows:
                await call.load(batch)
                continue
            for page in [batch] if batch.place else batch.pages(self.page_rows):
                call = _Call(self, work, rounded)
                await call.load(page)
                results = [result async for result in call.results(page.place)]
                # A function cannot take a row off a list to leave out, so the rows that it dropped are put back.
                if self.is_for_lists and sum(map(len, results)) < len(page):
                    returned = {origin for result in results for origin in result.origins}
                    results.append(page.take([at for at, origin in enumerate(page.origins) if origin not in returned]))
                yield Batch.joined(results, page.place)
        if not self.page_rows:
            async for result in call.results(None):
                yield result


class _Call:
    """Follows the rows through one call."""

    def __init__(self, step: Function, work: Work, rounded_before: dict[float, int]) -> None:
        assert work.worker  # noqa: S101
        self._step = step
        self._work = work
        self._worker = work.worker
        self._origins = array('q')
        self._entries = list[Sequence[bytes] | None]()
        self._first_number = 0
        self._rows_in = 0
        self._long_integers = LongIntegers(rounded_before)

    async def load(self, batch: Batch) -> None:
        self._rows_in += len(batch)
        if not self._step.gets_rows:
            return
        held = batch.tags.get(Tag.HELD)
        start = 0
        self._entries += batch.tags.get(Tag.ENTRIES) or [None] * len(batch)
        for lines in cut_by_size(batch.lines(), FRAME_BYTES):
            handles = held[start : start + len(lines)] if held else []
            first, huge = await self._worker.load(self._step.input_name, list(map(_as_sent, lines, handles)) or lines)
            self._first_number = first - len(self._origins)
            restored_before = (name for handle in handles if handle for name in handle[2])
            self._long_integers.note(first, lines, sorted({*huge, *restored_before}))
            self._origins.extend(batch.origins[start : start + len(lines)])
            start += len(lines)

    async def results(self, place: Place | None) -> AsyncIterator[Batch]:
        step = self._step
        work = self._work
        first = self._first_number
        returned = 0
        given = 0
        latest = 0
        context = {}
        end = first + len(self._origins)
        if place and step.input_name != BEFORE_THE_REPORT:
            context = {'datasetId': work.sources.plan.sources[place.source].label, 'datasetOffset': place.offset}
        options = {'withDiff': not step.is_for_lists, 'mustGiveRows': step.gives_rows, 'holds': step.hands_over}
        async for lines, numbers, views in self._worker.call(
            step.input_name, step.key_fields, context=context, **options
        ):
            # A row that came from another call counts as new.
            parents = [at - first if first <= at < end else -1 for at in numbers]
            batch = Batch(lines, [NO_ORIGIN if at < 0 else self._origins[at] for at in parents])
            restored = self._long_integers.restore(batch, numbers)
            if step.is_before_a_key and self._long_integers.may_have_merged_keys(batch, step.key_fields):
                raise RunError(
                    Code.DATA_ERROR,
                    f'"{step.input_name}" has rounded different integers beyond 2^53 to one key, which would delete '
                    'rows. Leave such a number in its field, and spread the row, as in ({ ...row, text }).',
                )
            if step.first_number is not None:
                number = step.first_number + work.counts.rows_out + given
                batch.origins = range(number, number + len(batch))
            if views:
                batch.tags[Tag.KEY_VIEW] = [view and view.encode() for view in map(dict(views).get, range(len(batch)))]
            if step.hands_over:
                batch.tags[Tag.HELD] = [(at, hash(line), restored) for at, line in enumerate(batch.lines(), returned)]
            work.counts.has_reordered |= parents[0] < latest or parents != sorted(parents)
            await self._follow(batch, parents)
            returned += len(lines)
            given += len(batch)
            latest = parents[-1]
            yield batch
        work.counts.note_totals(self._rows_in, returned)
        if self._long_integers.has_lost_digits:
            work.notices.warn(
                'A function moved or rebuilt integers beyond 2^53, which JavaScript rounds. They keep their digits '
                'only where they stay in place, in a row that it returns or spreads.'
            )

    async def _follow(self, batch: Batch, parents: list[int]) -> None:
        memory = self._work.memory
        counts = self._work.counts
        before = len(batch)
        if memory and memory.follows_rows and self._step.input_name == POST:
            batch.tags[Tag.ENTRIES] = [None if at < 0 else self._entries[at] for at in parents]
            if afresh := [index for index, at in enumerate(parents) if at < 0]:
                await memory.trace(batch, afresh, self._entries_by_identity, self._work.notices.warn)
            counts.duplicates += before - len(batch)
            counts.remembered += before - len(batch)

    @cached_property
    def _entries_by_identity(self) -> dict[bytes, Sequence[bytes]]:
        assert self._work.memory  # noqa: S101
        identities_in = self._work.memory.identities_in
        return {
            identity: (entry,)
            for entries in self._entries
            for entry in entries or ()
            for identity in identities_in(entry)
        }


def _as_sent(line: bytes, held: Sequence[Any] | None) -> bytes:
    if held is None:
        return line
    return b'%d' % held[0] if hash(line) == held[1] else b'[%d,%b]' % (held[0], line)
