"""A second copy of the output's rows, which follows their delivery and can fail without ending the run."""

import logging
from collections.abc import Awaitable

from msgspec.structs import replace

from dataset_merge.errors import RunError
from dataset_merge.rows.forms import Form
from dataset_merge.sinks.dataset import DatasetDestination
from dataset_merge.sinks.destination import Chunk, Section
from dataset_merge.sinks.state import DestinationState

log = logging.getLogger(__name__)


class Mirror(DatasetDestination):
    """Recovers as any dataset does. Where that would stop the run, it gives up for good and only counts rows."""

    cleared = 0
    """The output already holds the rows below this number, so the mirror may be sent them."""

    @property
    def is_far_behind(self) -> bool:
        return sum(sum(map(len, rows)) for _, rows in self._waiting) > self._rules.bytes_in_flight

    def take(self, rows: Form, section: Section) -> None:
        if self.state.failure:
            self.emitted += len(rows)
        else:
            super().take(rows, section)

    def cut(self, *, flush: bool = False) -> Chunk | None:
        return super().cut(flush=flush) if self.cleared > self.launched else None

    def with_window(self, reserved: int) -> DestinationState:
        return self.state if self.state.failure else super().with_window(reserved)

    async def resume(self) -> None:
        if not self.state.failure:
            await self._give_up_on_error(super().resume())

    async def send(self, chunk: Chunk) -> None:
        if not self.state.failure:
            await self._give_up_on_error(super().send(chunk))

    async def settle(self, *, last: bool = False) -> None:
        if not self.state.failure:
            await self._give_up_on_error(super().settle(last=last))

    async def close(self) -> None:
        if not self.state.failure:
            await super().close()

    def _request_limits(self) -> tuple[int, int]:
        rows, size = super()._request_limits()
        return min(rows, self.cleared - self.launched), size

    async def _give_up_on_error(self, step: Awaitable[None]) -> None:
        try:
            await step
        except RunError as error:
            log.warning('The mirror failed with %s, and gets no more rows.', error.code)
            await self.drain()
            self._waiting.clear()
            acked = max(self.acked, self.state.acked)
            inherited = 0 if self._old.is_passed(self.launched, self._gains) else self._old.end - self.launched
            unknown = inherited + sum(len(chunk.rows) for chunk in self._in_doubt)
            self.state = replace(self.state, acked=acked, unknown=unknown, failure=error.code.value)
