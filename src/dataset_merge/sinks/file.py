"""The command's and Python's output file, as a destination."""

from collections.abc import Callable

from msgspec.structs import replace

from dataset_merge.rows.forms import Form
from dataset_merge.sinks.destination import Destination, Section
from dataset_merge.sinks.rules import Rules
from dataset_merge.sinks.state import DestinationState


class FileDestination(Destination):
    """A write is never in flight or in doubt, so rows are delivered as they are taken, in the form that they have."""

    def __init__(self, write: Callable[[Form], None], state: DestinationState, rules: Rules) -> None:
        super().__init__(state, rules, emitted=0)
        self._write = write

    def take(self, rows: Form, section: Section) -> None:
        self._write(rows)
        self.emitted += len(rows)
        self.launched = self.emitted
        self.acked = self.emitted

    async def settle(self, *, last: bool = False) -> None:
        self.state = replace(self.state, settled=self.acked, reserved=self.acked, acked=self.acked)

    async def close(self) -> None:
        await self.settle()
