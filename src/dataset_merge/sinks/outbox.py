"""Sends rows to the destinations, never ahead of what the journal allows."""

import logging
from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import Any, NoReturn

from msgspec.structs import replace

from dataset_merge.concurrency import together
from dataset_merge.door import Door
from dataset_merge.errors import Code, RunError
from dataset_merge.rows.forms import Form
from dataset_merge.sinks.charging import Allowance
from dataset_merge.sinks.dataset import DatasetDestination, Mirror
from dataset_merge.sinks.destination import WHOLE, Chunk, Destination, FileDestination, Section
from dataset_merge.sinks.ledger import MIRROR, OUTPUT, Ledger
from dataset_merge.sinks.records import RecordDestination
from dataset_merge.sinks.rules import Rules
from dataset_merge.sinks.state import DestinationState, Position

log = logging.getLogger(__name__)

_DRAIN_SECS = 15

WriteToAFile = Callable[[Form], None]
Finder = Callable[[], Awaitable[DestinationState]]
"""Finds or creates a destination, and counts its rows. It is called again if the run dies before that is stored."""


class Outbox:
    """Takes a run's rows. Every process must give it the same rows in the same order, from the start or a bookmark."""

    def __init__(
        self, door: Door, ledger: Ledger, rules: Rules, finders: dict[str, Finder], files: dict[str, WriteToAFile]
    ) -> None:
        """`files` takes the rows of the destinations that are files."""
        self._door = door
        self._ledger = ledger
        self._rules = rules
        self._finders = finders
        self._files = files
        self._open = ledger.destinations
        self.allowance = Allowance(ledger)

    @property
    def keeps_order(self) -> bool:
        return self._rules.parallel_appends == 1

    def keep_order(self) -> None:
        """Has rows appended one request at a time, to keep their order. Call it before the first row is sent."""
        self._rules = self._rules.one_append_at_a_time()
        for destination in self._open.values():
            destination.follow(self._rules)

    async def open(self, name: str = OUTPUT) -> Destination:
        if name not in self._open:
            stored = self._ledger.stored.destinations.get(name)
            state = stored or await self._find(name)
            emitted = self._ledger.emitted().get(name, 0)
            storage = self._door.storage
            if name in self._files:
                self._open[name] = FileDestination(self._files[name], state, self._rules)
            elif state.holds_records:
                self._open[name] = RecordDestination(storage, state, self._rules, emitted)
            else:
                kind = Mirror if name == MIRROR else DatasetDestination
                dataset = kind(storage, self._ledger.journal, state, self._rules, emitted, self._door.machine.scratch)
                if stored:
                    await dataset.resume()
                self._open[name] = dataset
            self._open[name].begin_window()
            if not self._ledger.is_finished and not self._rules.stop_on_unknown:
                self._reserve_ahead(name)
                self._ledger.commit()
        return self._open[name]

    async def send(self, rows: Form, to: str = OUTPUT, *, free: bool = False, section: Section = WHOLE) -> None:
        if not rows:
            return
        destination = await self.open(to)
        is_charged = to == OUTPUT and not free
        room = self.allowance.room() if is_charged else None
        is_over_the_cap = room is not None and room < len(rows)
        if room is not None and is_over_the_cap:
            rows = rows.taken(range(room))
        if free and to == OUTPUT:
            self._ledger.bookmarks.note_free(range(destination.emitted, destination.emitted + len(rows)))
        destination.take(rows, section if destination.state.holds_records else WHOLE)
        if is_charged and MIRROR in self._open:
            self._open[MIRROR].take(rows, WHOLE)
        while chunk := destination.cut():
            if destination.would_pass_its_window(chunk):
                await self._checkpoint(busy=destination)
            await self._send_chunk(to, chunk)
        await self._feed_mirror()
        if is_over_the_cap:
            await self.stop_at_the_cap()

    async def deliver(self, *, last: bool = False) -> None:
        """Returns once the rows so far are delivered. It ends a record, so every process must call it at the same row.

        `last` says that no more rows will come, and has the destinations checked for doubled rows.
        """
        if last:
            for name in self._ledger.stored.destinations:
                await self.open(name)
        for name in self._open:
            await self._flush(name)
        await self._settle(last=last)

    async def end(self, name: str) -> None:
        """Returns once one destination has all its rows, while others may still get more."""
        await self._flush(name)
        await self._open[name].settle(last=True)
        self._ledger.reserved.pop(name, None)
        self._ledger.commit()

    async def skip_to(self, position: Position) -> bool:
        """Stores a bookmark from which the steps make other rows than they would have, and says whether it could.

        It cannot if an earlier process may have sent later rows, or if a record would have to end here.
        """
        ledger = self._ledger
        inherited = self._ledger.journal.progress.destinations.get(OUTPUT)
        may_have_sent_more = inherited and inherited.reserved > ledger.emitted().get(OUTPUT, 0)
        if may_have_sent_more or any(state.holds_records for state in ledger.states.values()):
            return False
        await self.deliver()
        ledger.bookmark(position)
        await ledger.commit_now()
        return ledger.bookmarks.all_are_passed

    async def stop_at_the_cap(self) -> NoReturn:
        """Delivers the rows so far, and raises FEE_LIMIT."""
        self.allowance.stop_waiting()
        output = self._open[OUTPUT]
        if isinstance(output, RecordDestination) and output.may_end_short_at(output.emitted):
            await output.settle()  # this moves past any earlier `cut_at`, so that it can be replaced
            output.state = replace(output.state, cut_at=output.emitted)
            await self._ledger.commit_now()
        for name, each in self._open.items():
            if not isinstance(each, RecordDestination) or each.state.cut_at == each.emitted:
                await self._flush(name)
        await self._settle()
        raise self.allowance.error()

    async def finish(self, result: dict[str, Any]) -> None:
        """Stores the run as finished, after the last `deliver`. No process of the run then delivers anything more."""
        self._ledger.reserved.clear()
        await self._ledger.commit_now(result, closing=True)
        await self.allowance.settle()
        if doubled := sum(state.doubled for name, state in self._ledger.states.items() if name != MIRROR):
            raise RunError(
                Code.WRITE_UNKNOWN,
                f'Every row is delivered, but {doubled:,} of them twice: a write landed after it had been given up on '
                'and sent again. Deduplicate the output, and raise "unknownWriteWaitSecs" for later runs.',
            )

    async def stop_early(self) -> None:
        """Stores how far delivery got, so that the run can be resurrected, and charges for that."""
        if not self._ledger.is_finished and self._open:
            await together(*(each.drain(_DRAIN_SECS) for each in self._open.values()))
            for each in self._open.values():
                with suppress(RunError):  # the window then stays open, which is safe
                    await each.close()
            await self._ledger.commit_now(closing=True)
        await self._ledger.drain()
        await self.allowance.settle()

    def close(self) -> None:
        self._ledger.close()
        self.allowance.close()
        for each in self._open.values():
            each.release()

    async def _find(self, name: str) -> DestinationState:
        try:
            state = await self._finders[name]()
            if not state.holds_records and any(state.target == other.target for other in self._ledger.states.values()):
                raise RunError(  # noqa: TRY301
                    Code.INVALID_INPUT, f'The {name} is the same dataset as the output. Give it one of its own.'
                )
        except RunError as error:
            if name != MIRROR:
                raise
            return DestinationState('', failure=error.code.value)
        return state

    async def _feed_mirror(self) -> None:
        """Sends the mirror the rows that the output holds. It shares the output's windows and checkpoints."""
        if isinstance(mirror := self._open.get(MIRROR), Mirror):
            output = self._open[OUTPUT]
            if mirror.is_far_behind:  # one slow write must not pile up all the rows after it
                await output.drain()
            delivered = min(output.unbroken, output.emitted)
            mirror.cleared = delivered - self._ledger.bookmarks.free_below(delivered)
            await self._flush(MIRROR)

    async def _settle(self, *, last: bool = False) -> None:
        await together(*(each.settle(last=last) for name, each in self._open.items() if name != MIRROR))
        if MIRROR in self._open:
            await self._feed_mirror()
            await self._open[MIRROR].settle(last=last)

    async def _send_chunk(self, name: str, chunk: Chunk) -> None:
        end = self._open[name].launched + len(chunk.rows)
        if self._ledger.reserved.get(name, 0) < end:
            self._reserve_ahead(name, end)
            self._ledger.commit()
        await self._ledger.until_reserved(name, end)
        self.allowance.raise_failure()
        await self._door.turns.confirm()
        await self._open[name].send(chunk)

    async def _flush(self, name: str) -> None:
        while chunk := self._open[name].cut(flush=True):
            await self._send_chunk(name, chunk)

    async def _checkpoint(self, busy: Destination) -> None:
        for name, each in self._open.items():
            if each is not busy and isinstance(each, DatasetDestination):  # its waiting rows hold the bookmark back
                await self._flush(name)
        await self._settle()
        for name, each in self._open.items():
            each.begin_window()
            self._reserve_ahead(name)
        log.debug('Checkpoint after %d rows.', self._ledger.delivered())
        self._ledger.commit()

    def _reserve_ahead(self, name: str, at_least: int = 0) -> None:
        destination = self._open[name]
        reserved = self._ledger.reserved
        ahead = destination.launched + self._rules.rows_reserved_ahead
        if destination.state.holds_records and (room := self.allowance.room()) is not None:
            ahead = min(ahead, destination.emitted + room)
        reserved[name] = max(ahead, at_least, reserved.get(name, 0))
