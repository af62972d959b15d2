"""What a run needs from the place where datasets and records live."""

from abc import ABC, abstractmethod
from collections.abc import Awaitable, Callable, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import dataclass
from datetime import datetime
from decimal import Decimal
from http import HTTPStatus
from pathlib import Path

import msgspec

from dataset_merge.concurrency import together
from dataset_merge.errors import Code, RunError
from dataset_merge.machine import MB

JSON = 'application/json; charset=utf-8'
BINARY = 'application/octet-stream'

OnProgress = Callable[[int], Awaitable[None]]
"""Gets the number of bytes so far, and may raise to stop the download."""

UNTRUSTED = 495
"""In place of a status, when the server's certificate was refused."""

_PROBE_TRIES = 3
_PROBE_ROWS = 1000
_PROBE_BYTES = MB
_FORBIDDEN_FIX = 'Check what its token may do, or run with full permissions.'


class RefusedError(Exception):
    """The request was turned down, and had no effect."""

    def __init__(self, status: int, kind: str) -> None:
        super().__init__(f'HTTP {status} {kind}'.strip())
        self.status = status


class UnansweredError(Exception):
    """There was no clear answer. A write may have taken effect, wholly or in part, or may still do so."""


class ReplyPart(msgspec.Struct, rename='camel', frozen=True):
    """Part of an API reply. It names only what we use, so that a change to anything else cannot stop a run."""


class DatasetInfo(ReplyPart, frozen=True):
    id: str
    stated_rows: int = msgspec.field(name='itemCount')
    """A lower bound: the platform's count lags behind its rows."""
    created_at: datetime | None = None
    modified_at: datetime | None = None
    run_id: str | None = msgspec.field(default=None, name='actRunId')
    name: str | None = None
    general_access: str | None = None
    items_public_url: str | None = None
    """A link to its rows, with a signature that lets anybody read them for 14 days."""


class RunInfo(ReplyPart, frozen=True):
    id: str
    status: str
    started_at: datetime
    actor_id: str = msgspec.field(name='actId')
    dataset_id: str | None = msgspec.field(default=None, name='defaultDatasetId')
    task_id: str | None = msgspec.field(default=None, name='actorTaskId')
    build_id: str | None = None
    build_number: str | None = None
    finished_at: datetime | None = None


class RunPage(ReplyPart, frozen=True):
    items: list[RunInfo]
    total: int = 0
    """Of the whole history."""


@dataclass(frozen=True)
class RunOwner:
    kind: str
    """The API's name for Tasks or for Actors."""
    id: str


@dataclass(frozen=True)
class Page:
    rows: list[bytes]
    cut: bool = False
    """Whether reading stopped at the byte limit, before the rows ran out."""
    projected: bool = False
    """Whether the rows hold only the fields that were asked for."""


@dataclass(frozen=True)
class Tail:
    count: int
    last_row: bytes | None


@dataclass(frozen=True)
class Billing:
    """Where a pay-per-event run stands."""

    prices: dict[str, Decimal | None]
    counts: dict[str, int]
    cap: Decimal | None


@dataclass(frozen=True)
class Exchange:
    """A request that succeeded, without its headers."""

    request: bytes
    status: int
    response: bytes


class Storage(ABC):
    """Calls that are safe to repeat are retried inside. A look-up gives None for what is missing, and creates nothing.

    A reference is an ID, `~name` or `user~name`.
    """

    @abstractmethod
    async def find_dataset(self, reference: str) -> DatasetInfo | None: ...

    @abstractmethod
    async def open_dataset(self, name: str) -> DatasetInfo:
        """The dataset with this name, created if need be."""

    @abstractmethod
    async def create_dataset(self) -> DatasetInfo:
        """A new one without a name, which the platform deletes after some days unless it gets one."""

    @abstractmethod
    async def update_dataset(self, dataset_id: str, *, name: str | None = None, access: str | None = None) -> None:
        """Sets what is given. It is refused when another dataset has that name."""

    @abstractmethod
    async def delete_dataset(self, dataset_id: str) -> None:
        """It may be gone already."""

    @abstractmethod
    async def read_rows(
        self, dataset_id: str, offset: int, limit: int, *, enough_bytes: int, fields: Sequence[str] = ()
    ) -> Page:
        """Stops at a row's end soon after `enough_bytes`. With `fields`, other fields may be left out."""

    def prepare_to_append(self, rows: list[bytes]) -> None:  # noqa: B027
        """Does what work it can beforehand, as this very list is likely to be appended next."""

    @abstractmethod
    async def append_rows(self, dataset_id: str, rows: list[bytes]) -> None:
        """Never repeated once it may have been applied."""

    @abstractmethod
    async def find_store(self, reference: str) -> str | None: ...

    @abstractmethod
    async def open_store(self, name: str) -> str:
        """The store with this name, created if need be."""

    @abstractmethod
    async def get_record(self, store_id: str, key: str, *, compressible: bool = True) -> bytes | None: ...

    @abstractmethod
    async def delete_record(self, store_id: str, key: str) -> None: ...

    @abstractmethod
    async def download_record(self, store_id: str, key: str, path: Path, on_progress: OnProgress) -> bool:
        """For a record that may not fit in memory. False when there is none."""

    @abstractmethod
    async def put_record(self, store_id: str, key: str, body: bytes, content_type: str = JSON) -> None: ...

    @abstractmethod
    async def list_keys(self, store_id: str, prefix: str) -> list[str]: ...

    @abstractmethod
    async def find_run(self, run_id: str) -> RunInfo | None: ...

    @abstractmethod
    async def find_run_owner(self, reference: str) -> RunOwner | None:
        """The Task, or else the Actor."""

    @abstractmethod
    async def list_runs(self, owner: RunOwner, offset: int, limit: int) -> RunPage:
        """Newest first."""

    @abstractmethod
    async def billing(self) -> Billing | None:
        """Of the current run, unless it is not pay-per-event."""

    @abstractmethod
    async def charge(self, event: str, count: int, idempotency_key: str) -> Exchange:
        """Never repeated once it may have been applied."""

    async def find_or_create_store(self, references: Iterable[str], create_as: str | None) -> str | None:
        for reference in references:
            with absent_if_forbidden() if reference.startswith('~') else nullcontext():
                if store_id := await self.find_store(reference):
                    return store_id
        return await self.open_store(create_as) if create_as else None

    async def put_pieces(self, store_id: str, key: str, pieces: Iterable[bytes]) -> None:
        """A JSON record that may be large."""
        await self.put_record(store_id, key, b''.join(pieces))

    async def tail(self, dataset_id: str, at_least: int) -> Tail:
        """The true row count, found by reading past a known one. It is below `at_least` if that row is not there."""
        count = max(0, at_least - 1)
        last_row = None
        while True:
            page = await self._probe(dataset_id, count, _PROBE_ROWS, _PROBE_BYTES)
            count += len(page.rows)
            last_row = page.rows[-1] if page.rows else last_row
            if len(page.rows) < _PROBE_ROWS and not page.cut:
                return Tail(count, last_row)
            leap = len(page.rows)
            while (await self._probe(dataset_id, count + leap, 1, 1)).rows:
                count += leap
                leap = 2 * leap

    async def sure_tail(self, dataset_id: str, at_least: int) -> Tail:
        """A reply can be short, so a second request must also find nothing past the end."""

        async def goes_past(count: int) -> bool:
            return bool((await self._probe(dataset_id, count, 1, 1)).rows)

        tail, is_longer = await together(self.tail(dataset_id, at_least), goes_past(at_least))
        count = max(tail.count, at_least + is_longer)
        while count > at_least and await goes_past(count):
            tail = await self.tail(dataset_id, count + 1)
            count = max(tail.count, count + 1)
        return Tail(count, tail.last_row)

    async def _probe(self, dataset_id: str, offset: int, limit: int, enough_bytes: int) -> Page:
        """A gateway can answer 200 with a page of its own, whose lines must not be counted as rows."""
        for _ in range(_PROBE_TRIES):
            page = await self.read_rows(dataset_id, offset, limit, enough_bytes=enough_bytes)
            if not (page.rows and page.rows[0].startswith(b'<')):
                return page
        raise UnansweredError('the reply was not from the Apify API')


@contextmanager
def explained(action: str, *, refused: Code, unanswered: Code, if_forbidden: str = '') -> Iterator[None]:
    """Turns a storage failure into the run's error. The action completes "Could not ..."."""
    try:
        yield
    except RefusedError as error:
        if error.status == HTTPStatus.FORBIDDEN and if_forbidden:
            raise RunError(Code.PERMISSION_DENIED, f'This run is not allowed to {action}. {if_forbidden}') from error
        message = (
            f'Could not {action}: the request was refused ({error}). {_ADVICE.get(error.status, "Mend the cause.")}'
        )
        raise RunError(refused, message, may_pass=error.status != HTTPStatus.NOT_FOUND) from error
    except UnansweredError as error:
        message = f'Could not {action}: {error}. Wait until the Apify API is back.'
        raise RunError(unanswered, message, may_pass=True) from error


@contextmanager
def absent_if_forbidden() -> Iterator[None]:
    """Under limited permissions, the API may answer 403 for what does not exist."""
    try:
        yield
    except RefusedError as error:
        if error.status != HTTPStatus.FORBIDDEN:
            raise


def writing(action: str, if_forbidden: str = _FORBIDDEN_FIX) -> AbstractContextManager[None]:
    return explained(action, refused=Code.WRITE_REJECTED, unanswered=Code.WRITE_UNKNOWN, if_forbidden=if_forbidden)


def reading(action: str, if_forbidden: str = _FORBIDDEN_FIX) -> AbstractContextManager[None]:
    return explained(action, refused=Code.SOURCE_ERROR, unanswered=Code.SOURCE_ERROR, if_forbidden=if_forbidden)


_ADVICE: dict[int, str] = {
    UNTRUSTED: 'Check the address of the API, and any proxy. SSL_CERT_FILE names other certificates to trust.',
    HTTPStatus.BAD_REQUEST: 'If a dataset has a schema, check that the rows fit it.',
    HTTPStatus.UNAUTHORIZED: 'Check the Apify token.',
    HTTPStatus.PAYMENT_REQUIRED: "The account's usage limit is reached. Raise it.",
    HTTPStatus.NOT_FOUND: 'It may have been deleted, or have expired.',
}
