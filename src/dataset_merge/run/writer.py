"""The target of the last leg: it hands rows to the outbox, or in a dry run only counts them."""

from collections import Counter
from collections.abc import AsyncIterator, Iterable, Sequence
from typing import TYPE_CHECKING, NoReturn

from dataset_merge.contract.step import Step, Wanted
from dataset_merge.contract.work import Counts
from dataset_merge.door import Door
from dataset_merge.machine import MB
from dataset_merge.recipe.recipe import Sink
from dataset_merge.report.summary import SOURCES_SHOWN
from dataset_merge.rows import codec
from dataset_merge.rows.batch import Batch
from dataset_merge.sinks.destination import WHOLE, Section
from dataset_merge.sinks.ledger import MIRROR, OUTPUT, QUARANTINE, Ledger
from dataset_merge.sinks.outbox import Outbox
from dataset_merge.sinks.rules import DATASET_ROW_BYTES_MAX
from dataset_merge.sinks.state import Position
from dataset_merge.sources.plan import Plan
from dataset_merge.storages.interface import writing
from dataset_merge.wording import counted

if TYPE_CHECKING:
    from dataset_merge.memory.remembering import Remembering
    from dataset_merge.run.delivered_meanwhile import DeliveredMeanwhile
    from dataset_merge.upgrade.delivered_before import DeliveredBefore

PREVIEW_KEY = 'PREVIEW'
OVERSIZED_PREFIX = 'OVERSIZED-'
_PREVIEW_BYTES_MAX = 32 * MB
_COLUMNS_IN_THE_REPORT = 500
_ROWS_LOOKED_AT = 100


class Writer:
    def __init__(self, sink: Sink, door: Door, plan: Plan, ledger: Ledger, outbox: Outbox, counts: Counts) -> None:
        self._sink = sink
        self._door = door
        self._plan = plan
        self._ledger = ledger
        self._outbox = outbox
        self._counts = counts
        self.counts: Sequence[Counts] = [counts]
        self.is_dry = sink.is_dry
        self.position = ledger.bookmarks.start.position
        self.is_preview = sink.is_preview
        self.wanted: Wanted = None if sink.writes_rows else ()
        self.memory: Remembering | None = None
        self.delivered_meanwhile: DeliveredMeanwhile | None = None
        self.delivered_before: dict[str, DeliveredBefore] = {}
        self._would_write = Counter[str]()
        self._preview = list[bytes]()
        self._preview_bytes = 0
        self._is_open = False
        self._output = door.output if sink.is_own_dataset else None

    @property
    def charged(self) -> int:
        return self._outbox.allowance.charged

    def written(self, destination: str = OUTPUT) -> int:
        return self._would_write[destination] if self.is_dry else self._ledger.delivered(destination)

    def room(self) -> int | None:
        return self._outbox.allowance.room()

    async def open(self) -> None:
        """Opens the destinations.

        This is done as late as possible, so that an error in the sources creates nothing, but before any function is
        called.
        """
        if not self._is_open and not self.is_dry:
            self._is_open = True
            if self._sink.writes_rows:
                await self._outbox.open()
            else:
                self._ledger.commit()  # the first commit freezes the plan
            if self._sink.mirror:
                await self._outbox.open(MIRROR)

    async def stop_at_the_cap(self) -> NoReturn:
        await self.open()
        await self._outbox.stop_at_the_cap()

    async def rows_before(self) -> int:
        """How many rows the output dataset held before this run's."""
        await self.open()
        state = self._ledger.states.get(OUTPUT)
        return state.offset - state.settled if state and not state.holds_records else 0

    async def catch_up(self, *, with_charges: bool) -> None:
        """Returns once the rows so far are delivered."""
        await self.open()
        await self._outbox.deliver()
        if with_charges:
            await self._ledger.commit_now()
            await self._outbox.allowance.settle()

    async def save_record(self, key: str, body: bytes | Iterable[bytes]) -> None:
        with writing(f'write the record {key}'):
            await self._door.storage.put_pieces(self._door.store_id, key, [body] if isinstance(body, bytes) else body)

    async def write(self, batch: Batch) -> None:
        await self.open()
        counts = self._counts
        count = len(batch)
        counts.rows_in += count
        if self._sink.writes_rows and count:
            if not self._output:
                batch.rewrite(batch.lines())
            if self._sink.to_records and batch.is_as_read:
                # No step has parsed these rows, and a record, unlike a dataset, would accept a broken one.
                batch.columns(())
            if not self._output and max(map(len, batch.lines())) > DATASET_ROW_BYTES_MAX:
                batch.keep([await self._fits(line) for line in batch.lines()])
            if self.delivered_meanwhile:
                self.delivered_meanwhile.leave_out(batch, self._rows_so_far(), counts)
            self._note_for_reports(batch)
            count -= len(batch)
            counts.rows_out += len(batch)
            await self._send_in_order(batch, OUTPUT)
        counts.add_to('unwritten', count)

    async def reject(self, lines: list[bytes]) -> None:
        await self.open()
        batch = Batch([line for line in lines if await self._fits(line)])
        self._counts.add_to('unwritten', len(lines) - len(batch))
        await self._send_in_order(batch, QUARANTINE)

    async def bookmark(self, position: Position) -> None:
        # A run that puts an older build's rows first, or remembers its rows only at the end, must resume from its first
        # row. It therefore stores no bookmark.
        if not (self.delivered_before or (self.memory and self._sink.master)):
            self._ledger.bookmark(position)

    def with_history(self, number: int, step: Step, batches: AsyncIterator[Batch]) -> AsyncIterator[Batch]:
        return batches

    async def finish(self) -> str | None:
        """Delivers the last rows. Gives a sentence for the summary if some were too large to write."""
        await self.open()
        for delivered in self.delivered_before.values():
            delivered.check_that_all_were_found()
        await self._outbox.deliver(last=True)
        if self._sink.is_preview:
            await self.save_record(PREVIEW_KEY, codec.array_of(self._preview))
        if oversized := self._counts.details.get('oversized'):
            where = 'would go' if self.is_dry else 'went'
            return (
                f'{counted(oversized, "row")} over the limit of 9 MiB {where} to records named {OVERSIZED_PREFIX}<n>, '
                'free of charge. To have such rows written, leave their largest fields out.'
            )
        return None

    async def _fits(self, line: bytes) -> bool:
        if len(line) <= DATASET_ROW_BYTES_MAX:
            return True
        if not self.is_dry:
            await self.save_record(f'{OVERSIZED_PREFIX}{self._counts.details.get("oversized", 0)}', line)
        self._counts.add_to('oversized', 1)
        return False

    def _note_for_reports(self, batch: Batch) -> None:
        """Notes the output's columns and the number of rows from each source, for the reports."""
        details = self._counts.details
        if self.is_dry or self._counts.rows_out < _ROWS_LOOKED_AT:
            columns = dict.fromkeys(details.get('columns', ()))
            if len(columns) < _COLUMNS_IN_THE_REPORT:
                first = batch.part(0, None if self.is_dry else _ROWS_LOOKED_AT - self._counts.rows_out)
                details['columns'] = list(columns | dict.fromkeys(first.form.names()))[:_COLUMNS_IN_THE_REPORT]
        if batch.place:
            by_source = details.setdefault('bySource', {})
            source = str(min(batch.place.source, SOURCES_SHOWN))
            by_source[source] = by_source.get(source, 0) + len(batch)

    def _rows_so_far(self) -> int:
        sent = self._would_write[OUTPUT] if self.is_dry else self._ledger.emitted()[OUTPUT]
        return sent + (self.delivered_before[OUTPUT].rows_waiting if OUTPUT in self.delivered_before else 0)

    async def _send_in_order(self, batch: Batch, to: str) -> None:
        if to in self.delivered_before:
            async for piece in self.delivered_before[to].in_order(batch):
                await self._send(piece, to)
        else:
            await self._send(batch, to)

    async def _send(self, batch: Batch, to: str) -> None:
        if not self.is_dry:
            if to == OUTPUT and self.memory:
                self.memory.expect(self._ledger.emitted()[OUTPUT], batch)
            if to == OUTPUT and self._output:
                self._output.write(batch.form)
            is_only_counted = to == OUTPUT and self._output and not self._sink.mirror
            rows = [b''] * len(batch) if is_only_counted else batch.lines()
            await self._outbox.send(rows, to, free=batch.is_free, section=self._section(batch))
            return
        self._would_write[to] += len(batch)
        if to == OUTPUT and self._sink.is_preview:
            for line in batch.lines():
                self._preview_bytes += len(line)
                if self._preview_bytes <= _PREVIEW_BYTES_MAX:
                    self._preview.append(line)

    def _section(self, batch: Batch) -> Section:
        if not (batch.place and (page_rows := self._sink.record_page_rows)):
            return WHOLE
        source = self._plan.sources[batch.place.source]
        offset = batch.place.offset
        name = source.dataset_id if source.dataset_id and '://' in source.label else source.label
        first = max(source.start, offset - offset % page_rows)
        return Section(f'OUTPUT-{name}-{first}' if first else f'OUTPUT-{name}', batch.place.source)
