"""What Python can ask of Node, which holds each function's rows before and after its call."""

from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from dataset_merge.errors import Code, RunError
from dataset_merge.javascript.failures import failed_call, not_a_function
from dataset_merge.javascript.packages import INSTALL_COMMAND, packages_folder
from dataset_merge.javascript.process import NodeProcess
from dataset_merge.javascript.settings import FRAME_BYTES, Functions
from dataset_merge.rows import codec
from dataset_merge.sinks.ledger import Ledger
from dataset_merge.sinks.state import Blob


class Returned(NamedTuple):
    """Some of the rows that a function returned."""

    lines: list[bytes]
    numbers: list[int]
    """For each row, the number that `load` gave the row that it came from, or -1."""
    key_views: list[tuple[int, str]]


async def _nothing() -> None:
    pass


@dataclass(frozen=True)
class Worker:
    functions: Functions
    node: NodeProcess
    ledger: Ledger
    redacts_values: bool
    before_calling: Callable[[], Awaitable[None]] = _nothing
    """Lets the journal note that a call has begun."""

    async def start(self) -> None:
        if not self.node.is_running:
            functions = self.functions
            shared = (await self.saved_shared_object()).decode()
            await self.node.start(holds_all_rows=functions.get_all_rows)
            install = {'folder': str(packages_folder()), 'command': INSTALL_COMMAND}
            given: dict[str, Any] = {} if functions.custom_data is None else {'custom': functions.custom_data}
            await self._ask('start', sources=functions.code, shared=shared, install=install, **given)

    async def load(self, name: str, entries: list[bytes]) -> tuple[int, list[str]]:
        """Sends rows to Node. Gives the first row's number, and the top-level fields that hold a long integer."""
        reply, _ = await self._ask('load', codec.array_of(entries), name=name)
        return reply['first'], reply['huge']

    async def call(self, name: str, key_fields: Sequence[str], **details: Any) -> AsyncIterator[Returned]:
        await self.before_calling()
        count = (await self._ask('call', name=name, **details))[0]['count']
        start = 0
        while start < count:
            reply, text = await self._ask('read', name=name, start=start, bytes=FRAME_BYTES, keyFields=key_fields)
            start += len(reply['origins'])
            yield Returned(text.split(b'\n'), reply['origins'], reply['views'])

    async def stage_shared_object(self) -> Blob | None:
        stored = self.ledger.answers.shared_object
        shared = (await self._ask('shared'))[1] if self.node.is_running else None
        is_news = shared and Blob.of(shared) != (stored or Blob.of(b'{}'))
        return await self.ledger.journal.stage(shared) if shared and is_news else stored

    async def saved_shared_object(self) -> bytes:
        stored = self.ledger.answers.shared_object
        return await self.ledger.journal.fetch(stored) if stored else b'{}'

    async def _ask(self, do: str, text: bytes = b'', **details: Any) -> tuple[dict[str, Any], bytes]:
        reply, text = await self.node.ask({'do': do, **details}, text)
        if error := reply.get('error'):
            if do == 'start':
                raise RunError(Code.INVALID_INPUT, not_a_function(error))
            code = '\n'.join(self.functions.code.values())
            raise RunError(Code.TRANSFORM_ERROR, failed_call(error, code, redact=self.redacts_values))
        return reply, text
