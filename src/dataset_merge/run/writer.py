"""The target of the last leg: it hands rows to the outbox, or in a dry run only counts them."""

from collections.abc import AsyncIterator, Iterator, Mapping, Sequence
from itertools import groupby
from typing import TYPE_CHECKING

from dataset_merge.contract.counts import Counts
from dataset_merge.contract.footprint import Wanted
from dataset_merge.contract.step import Step
from dataset_merge.machine import MB
from dataset_merge.recipe.recipe import Sink
from dataset_merge.report.summary import SOURCES_SHOWN
from dataset_merge.rows import codec
from dataset_merge.rows.batch import Batch, Tag
from dataset_merge.rows.forms import Form
from dataset_merge.run.delivery import RunDelivery
from dataset_merge.sinks.destination import WHOLE, Section
from dataset_merge.sinks.ledger import LIST, OUTPUT, QUARANTINE
from dataset_merge.sinks.rules import DATASET_ROW_BYTES_MAX
from dataset_merge.sinks.state import Position
from dataset_merge.wording import counted

if TYPE_CHECKING:
    from dataset_merge.memory.remembering import Remembering
    from dataset_merge.run.delivered_meanwhile import DeliveredMeanwhile
    from dataset_merge.upgrade.rehearsal import DeliveredBefore

PREVIEW_KEY = 'PREVIEW'
REMOVALS = 'removals'
"""The detail that counts the written rows which only report that another is gone."""
OVERSIZED_PREFIX = 'OVERSIZED-'
_PREVIEW_BYTES_MAX = 32 * MB
_COLUMNS_IN_THE_REPORT = 500
_ROWS_LOOKED_AT = 100


class Writer:
    keeps_history = False

    def __init__(
        self,
        sink: Sink,
        delivery: RunDelivery,
        counts: Counts,
        *,
        memory: 'Remembering | None',
        delivered_meanwhile: 'DeliveredMeanwhile | None',
        delivered_before: 'Mapping[str, DeliveredBefore]',
    ) -> None:
        self._sink = sink
        self._delivery = delivery
        self._ledger = delivery.ledger
        self._counts = counts
        self._memory = memory
        self._delivered_meanwhile = delivered_meanwhile
        self._delivered_before = delivered_before
        self._preview = list[bytes]()
        self._preview_bytes = 0
        self.counts: Sequence[Counts] = [counts]
        self.position = self._ledger.bookmarks.start.position
        self.wanted: Wanted = None if sink.writes_rows else ()
        self.is_for_good = not (sink.is_dry or delivery.door.is_all_or_nothing)

    async def write(self, batch: Batch) -> None:
        await self._delivery.open()
        counts = self._counts
        count = len(batch)
        counts.rows_in += count
        if self._sink.writes_rows and count:
            if not self._delivery.file:
                batch.rewrite(batch.lines())
            if self._sink.to_records and batch.is_as_read:
                # No step has parsed these rows, and a record, unlike a dataset, would accept a broken one.
                batch.columns(())
            if not self._delivery.file and max(map(len, batch.lines())) > DATASET_ROW_BYTES_MAX:
                batch.keep([await self._fits(line) for line in batch.lines()])
            if self._delivered_meanwhile:
                self._delivered_meanwhile.leave_out(batch, self._rows_so_far(), counts)
            self._note_for_reports(batch)
            count -= len(batch)
            counts.rows_out += len(batch)
            if removals := batch.removals():
                counts.add_to(REMOVALS, len(removals))
            await self._send_in_order(batch, OUTPUT)
        counts.add_to('unwritten', count)

    async def reject(self, lines: list[bytes]) -> None:
        await self._delivery.open()
        batch = Batch([line for line in lines if await self._fits(line)])
        self._counts.add_to('unwritten', len(lines) - len(batch))
        await self._send_in_order(batch, QUARANTINE)

    async def bookmark(self, position: Position) -> None:
        if not self._delivered_before:  # a run that puts an older build's rows first must resume from its first row
            self._ledger.bookmark(position)

    def with_history(self, number: int, step: Step, batches: AsyncIterator[Batch]) -> AsyncIterator[Batch]:
        return batches

    async def finish(self) -> str | None:
        """Delivers the last rows. Gives a sentence for the summary if some were too large to write."""
        await self._delivery.open()
        for delivered in self._delivered_before.values():
            delivered.check_that_all_were_found()
        await self._delivery.outbox.deliver(last=True)
        if self._sink.is_preview:
            await self._delivery.save_record(PREVIEW_KEY, codec.array_of(self._preview))
        if oversized := self._counts.details.get('oversized'):
            where = 'would go' if self._sink.is_dry else 'went'
            return (
                f'{counted(oversized, "row")} over the limit of 9 MiB {where} to records named {OVERSIZED_PREFIX}<n>, '
                'free of charge. To have such rows written, leave their largest fields out.'
            )
        return None

    async def _fits(self, line: bytes) -> bool:
        if len(line) <= DATASET_ROW_BYTES_MAX:
            return True
        if not self._sink.is_dry:
            await self._delivery.save_record(f'{OVERSIZED_PREFIX}{self._counts.details.get("oversized", 0)}', line)
        self._counts.add_to('oversized', 1)
        return False

    def _note_for_reports(self, batch: Batch) -> None:
        """Notes the output's columns and the number of rows from each source, for the reports."""
        details = self._counts.details
        if self._sink.is_dry or self._counts.rows_out < _ROWS_LOOKED_AT:
            columns = dict.fromkeys(details.get('columns', ()))
            if len(columns) < _COLUMNS_IN_THE_REPORT:
                first = batch.part(0, None if self._sink.is_dry else _ROWS_LOOKED_AT - self._counts.rows_out)
                details['columns'] = list(columns | dict.fromkeys(first.form.names()))[:_COLUMNS_IN_THE_REPORT]
        if batch.place:
            by_source = details.setdefault('bySource', {})
            source = str(min(batch.place.source, SOURCES_SHOWN))
            by_source[source] = by_source.get(source, 0) + len(batch)

    def _rows_so_far(self) -> int:
        sent = self._delivery.would_write[OUTPUT] if self._sink.is_dry else self._ledger.emitted()[OUTPUT]
        return sent + (self._delivered_before[OUTPUT].rows_waiting if OUTPUT in self._delivered_before else 0)

    async def _send_in_order(self, batch: Batch, to: str) -> None:
        if to in self._delivered_before:
            async for piece in self._delivered_before[to].in_order(batch):
                await self._send(piece, to)
        else:
            await self._send(batch, to)

    async def _send(self, batch: Batch, to: str) -> None:
        is_also_for_the_list = to == OUTPUT and self._sink.master and not self._sink.master.is_compared_with
        if not self._sink.is_dry:
            if to == OUTPUT and self._memory:
                await self._memory.expect(self._ledger.emitted()[OUTPUT], batch)
            for is_free, rows in _by_charge(batch):
                await self._delivery.outbox.send(rows, to, free=is_free, section=self._section(batch))
            if is_also_for_the_list:
                await self._delivery.outbox.send(batch.form, LIST)
            return
        self._delivery.would_write[to] += len(batch)
        if is_also_for_the_list:
            self._delivery.would_write[LIST] += len(batch)
        if to == OUTPUT and self._sink.is_preview:
            for line in batch.lines():
                self._preview_bytes += len(line)
                if self._preview_bytes <= _PREVIEW_BYTES_MAX:
                    self._preview.append(line)

    def _section(self, batch: Batch) -> Section:
        if not (batch.place and (page_rows := self._sink.record_page_rows)):
            return WHOLE
        source = self._delivery.plan.sources[batch.place.source]
        offset = batch.place.offset
        name = source.dataset_id if source.dataset_id and '://' in source.label else source.label
        first = max(source.start, offset - offset % page_rows)
        return Section(f'OUTPUT-{name}-{first}' if first else f'OUTPUT-{name}', batch.place.source)


def _by_charge(batch: Batch) -> Iterator[tuple[bool, Form]]:
    """Cuts the rows wherever free ones and charged ones meet."""
    if Tag.FREE not in batch.tags:
        yield False, batch.form
        return
    start = 0
    for is_free, alike in groupby(batch.tags[Tag.FREE], bool):
        stop = start + len(list(alike))
        yield is_free, batch.form.taken(range(start, stop))
        start = stop
