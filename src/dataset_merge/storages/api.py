"""Storage on the Apify platform."""

import asyncio
import re
import sys
from collections import defaultdict, deque
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from decimal import Decimal
from http import HTTPStatus
from pathlib import Path
from typing import TypeVar
from urllib.parse import quote, urlencode

from dataset_merge.rows import codec
from dataset_merge.storages.interface import (
    JSON,
    Billing,
    DatasetInfo,
    Exchange,
    OnProgress,
    Page,
    RefusedError,
    ReplyPart,
    RunInfo,
    RunOwner,
    RunPage,
    Storage,
    UnansweredError,
    absent_if_forbidden,
)
from dataset_merge.storages.transport import Requests, Transport, for_sending, gzipped

Data = TypeVar('Data')

_READS_IN_A_WINDOW = 57  # the platform allows 60 in a second for each dataset
_WINDOW_SECS = 1.1  # more than a second, since requests that are sent apart can arrive closer together
_UNFIT_FOR_A_QUERY = re.compile(r'[,\ud800-\udfff]|^\s|\s$')  # the API's list of fields has no escapes
_starts_an_array = re.compile(rb'\s*\[').match


class _Resource(ReplyPart, frozen=True):
    id: str


class _Key(ReplyPart, frozen=True):
    key: str


class _Keys(ReplyPart, frozen=True):
    items: list[_Key]
    next_exclusive_start_key: str | None = None


class ApiStorage(Storage):
    def __init__(
        self, transport: Transport, base_url: str, token: str, run_id: str = '', pricing_tier: str = ''
    ) -> None:
        self._requests = Requests(transport, token)
        self._base_url = base_url.rstrip('/').removesuffix('/v2') + '/v2'
        self._run_id = run_id
        self._prepared: tuple[list[bytes], tuple[bytes, dict[str, str]]] | None = None
        self._pricing_tier = pricing_tier
        self._read_times: defaultdict[str, deque[float]] = defaultdict(lambda: deque(maxlen=_READS_IN_A_WINDOW))

    async def find_dataset(self, reference: str) -> DatasetInfo | None:
        return await self._find('datasets', reference, DatasetInfo)

    async def open_dataset(self, name: str) -> DatasetInfo:
        return await self._requests.data('POST', self._url('datasets', name=name), DatasetInfo)

    async def create_dataset(self) -> DatasetInfo:
        return await self._requests.data('POST', self._url('datasets'), DatasetInfo)

    async def update_dataset(self, dataset_id: str, *, name: str | None = None, access: str | None = None) -> None:
        given = {setting: value for setting, value in (('name', name), ('generalAccess', access)) if value}
        await self._requests.send('PUT', self._url('datasets', dataset_id), body=codec.dumps(given))

    async def delete_dataset(self, dataset_id: str) -> None:
        with _unless_missing():
            await self._requests.send('DELETE', self._url('datasets', dataset_id))

    async def read_rows(
        self, dataset_id: str, offset: int, limit: int, *, enough_bytes: int, fields: Sequence[str] = ()
    ) -> Page:
        projected = bool(fields) and not any(map(_UNFIT_FOR_A_QUERY.search, fields))
        names = ','.join(fields) if projected else None
        await self._pace_reads(dataset_id)
        url = self._url('datasets', dataset_id, 'items', format='jsonl', offset=offset, limit=limit, fields=names)
        reply = await self._requests.send('GET', url, enough_bytes=enough_bytes)
        if _starts_an_array(reply.content):  # as Apify's emulator may answer
            if not reply.cut:
                return Page(_rows_of_an_array(reply.content), projected=projected)
            fewer = max(1, limit // 8)
            room = enough_bytes if limit > 1 else sys.maxsize
            page = await self.read_rows(dataset_id, offset, fewer, enough_bytes=room, fields=fields)
            return Page(page.rows, page.cut or len(page.rows) == fewer < limit, projected)
        rows = reply.content.split(b'\n')
        if reply.cut or not rows[-1]:
            rows.pop()
        return Page(rows, reply.cut, projected)

    def prepare_to_append(self, rows: list[bytes]) -> None:
        self._prepared = rows, for_sending(codec.array_of(rows))

    async def append_rows(self, dataset_id: str, rows: list[bytes]) -> None:
        body, headers = (
            self._prepared[1] if self._prepared and self._prepared[0] is rows else (codec.array_of(rows), {})
        )
        url = self._url('datasets', dataset_id, 'items')
        await self._requests.send('POST', url, body=body, headers=headers, repeatable=False)

    async def find_store(self, reference: str) -> str | None:
        store = await self._find('key-value-stores', reference, _Resource)
        return store.id if store else None

    async def open_store(self, name: str) -> str:
        return (await self._requests.data('POST', self._url('key-value-stores', name=name), _Resource)).id

    async def delete_record(self, store_id: str, key: str) -> None:
        await self._requests.send('DELETE', self._url('key-value-stores', store_id, 'records', key))

    async def get_record(self, store_id: str, key: str, *, compressible: bool = True) -> bytes | None:
        url = self._url('key-value-stores', store_id, 'records', key)
        headers = {} if compressible else {'Accept-Encoding': 'identity'}
        with _unless_missing():
            return (await self._requests.send('GET', url, headers=headers)).content
        return None

    async def download_record(self, store_id: str, key: str, path: Path, on_progress: OnProgress) -> bool:
        with _unless_missing():
            await self._requests.download(self._url('key-value-stores', store_id, 'records', key), path, on_progress)
            return True
        return False

    async def put_record(self, store_id: str, key: str, body: bytes, content_type: str = JSON) -> None:
        url = self._url('key-value-stores', store_id, 'records', key)
        await self._requests.send('PUT', url, body=body, headers={'Content-Type': content_type})

    async def put_pieces(self, store_id: str, key: str, pieces: Iterable[bytes]) -> None:
        url = self._url('key-value-stores', store_id, 'records', key)
        await self._requests.send('PUT', url, body=gzipped(pieces), headers={'Content-Encoding': 'gzip'})

    async def list_keys(self, store_id: str, prefix: str) -> list[str]:
        keys = list[str]()
        after = None
        while True:
            url = self._url('key-value-stores', store_id, 'keys', prefix=prefix or None, exclusiveStartKey=after)
            page = await self._requests.data('GET', url, _Keys)
            keys += [item.key for item in page.items]
            if not (after := page.next_exclusive_start_key):
                return keys

    async def find_run(self, run_id: str) -> RunInfo | None:
        return await self._find('actor-runs', run_id, RunInfo)

    async def find_run_owner(self, reference: str) -> RunOwner | None:
        with absent_if_forbidden():
            if task := await self._find('actor-tasks', reference, _Resource):
                return RunOwner('actor-tasks', task.id)
        actor = await self._find('actors', reference, _Resource)
        return RunOwner('actors', actor.id) if actor else None

    async def list_runs(self, owner: RunOwner, offset: int, limit: int) -> RunPage:
        url = self._url(owner.kind, owner.id, 'runs', offset=offset, limit=limit, desc='true')
        return await self._requests.data('GET', url, RunPage)

    async def billing(self) -> Billing | None:
        run = await self._requests.data('GET', self._url('actor-runs', self._run_id), PricedRun)
        return run.billing(self._pricing_tier)

    async def charge(self, event: str, count: int, idempotency_key: str) -> Exchange:
        body = codec.dumps({'eventName': event, 'count': count})
        reply = await self._requests.send(
            'POST',
            self._url('actor-runs', self._run_id, 'charge'),
            body=body,
            headers={'idempotency-key': f'{self._run_id}-{idempotency_key}'},
            repeatable=False,
        )
        return Exchange(body, reply.status_code, reply.content)

    async def show_status(self, message: str, *, final: bool) -> None:
        body = codec.dumps({'statusMessage': message, 'isStatusMessageTerminal': final})
        await self._requests.send('PUT', self._url('actor-runs', self._run_id), body=body)

    async def reboot(self) -> None:
        await self._requests.send('POST', self._url('actor-runs', self._run_id, 'reboot'))

    async def _find(self, collection: str, reference: str, kind: type[Data]) -> Data | None:
        with _unless_missing():
            return await self._requests.data('GET', self._url(collection, reference), kind)
        return None

    def _url(self, *segments: str, **query: object) -> str:
        path = '/'.join([self._base_url, *(quote(segment, safe='') for segment in segments)])
        given = urlencode({name: value for name, value in query.items() if value is not None})
        return f'{path}?{given}' if given else path

    async def _pace_reads(self, dataset_id: str) -> None:
        times = self._read_times[dataset_id]
        now = asyncio.get_running_loop().time()
        due = max(now, times[0] + _WINDOW_SECS) if len(times) == times.maxlen else now
        times.append(due)
        if due > now:
            await asyncio.sleep(due - now)


def _rows_of_an_array(body: bytes) -> list[bytes]:
    try:
        return codec.dump_rows(codec.loads(body))
    except ValueError:
        raise UnansweredError('its reply was cut short') from None


@contextmanager
def _unless_missing() -> Iterator[None]:
    try:
        yield
    except RefusedError as error:
        if error.status != HTTPStatus.NOT_FOUND:
            raise


class _Tier(ReplyPart, frozen=True):
    tiered_event_price_usd: Decimal | None = None


class _Event(ReplyPart, frozen=True):
    event_price_usd: Decimal | None = None
    event_tiered_pricing_usd: dict[str, _Tier] | None = None

    def price(self, tier: str) -> Decimal | None:
        """A tier that has no price gets the highest, so that the maximum charge is never passed."""
        tiers = {name: tier.tiered_event_price_usd for name, tier in (self.event_tiered_pricing_usd or {}).items()}
        highest = max((price for price in tiers.values() if price is not None), default=None)
        return next((price for price in (self.event_price_usd, tiers.get(tier)) if price is not None), highest)


class _Events(ReplyPart, frozen=True):
    actor_charge_events: dict[str, _Event] | None = None


class _Pricing(ReplyPart, frozen=True):
    pricing_model: str
    pricing_per_event: _Events | None = None


class _Options(ReplyPart, frozen=True):
    max_total_charge_usd: Decimal | None = None
    is_max_total_charge_usd_set_by_user: bool | None = None

    @property
    def cap(self) -> Decimal | None:
        """Apify's own libraries differ on whether 0 is a cap. It is, unless the run says that nobody set it."""
        is_unset = self.max_total_charge_usd == 0 and self.is_max_total_charge_usd_set_by_user is False
        return None if is_unset else self.max_total_charge_usd


class PricedRun(ReplyPart, frozen=True):
    options: _Options
    pricing_info: _Pricing | None = None
    charged_event_counts: dict[str, int] | None = None

    def billing(self, tier: str) -> Billing | None:
        if self.pricing_info is None or self.pricing_info.pricing_model != 'PAY_PER_EVENT':
            return None
        events = (self.pricing_info.pricing_per_event or _Events()).actor_charge_events or {}
        prices = {name: event.price(tier) for name, event in events.items()}
        return Billing(prices, self.charged_event_counts or {}, self.options.cap)
