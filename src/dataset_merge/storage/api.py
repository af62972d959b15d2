"""Storage on the Apify platform."""

import asyncio
import re
from collections import defaultdict, deque
from collections.abc import Sequence
from decimal import Decimal
from http import HTTPStatus
from pathlib import Path
from typing import TYPE_CHECKING
from urllib.parse import quote, urlencode

from apify_client import ApifyClientAsync

from dataset_merge.rows import codec
from dataset_merge.storage.interface import (
    JSON,
    Billing,
    DatasetInfo,
    OnProgress,
    Page,
    RefusedError,
    RunInfo,
    RunOwner,
    Storage,
)
from dataset_merge.storage.requests import Requests
from dataset_merge.storage.transport import Transport

if TYPE_CHECKING:
    from apify_client._models import ActorChargeEvent, DatasetResource, Run, RunListItem

_READS_PER_SECOND = 55  # the platform allows 60 for each dataset
_UNFIT_FOR_A_QUERY = re.compile(r'[,\ud800-\udfff]|^\s|\s$')  # the API's list of fields has no escapes


class ApiStorage(Storage):
    def __init__(
        self, transport: Transport, base_url: str, token: str, run_id: str = '', pricing_tier: str = ''
    ) -> None:
        self._requests = Requests(transport, token)
        self._client = ApifyClientAsync.with_custom_http_client(
            token, api_url=base_url, api_public_url=base_url, http_client=self._requests
        )
        self._base_url = base_url.rstrip('/').removesuffix('/v2') + '/v2'
        self._run_id = run_id
        self._pricing_tier = pricing_tier
        self._read_times: defaultdict[str, deque[float]] = defaultdict(lambda: deque(maxlen=_READS_PER_SECOND))

    async def find_dataset(self, reference: str) -> DatasetInfo | None:
        dataset = await self._client.dataset(reference).get()
        return _dataset_info(dataset) if dataset else None

    async def open_dataset(self, name: str) -> DatasetInfo:
        return _dataset_info(await self._client.datasets().get_or_create(name=name))

    async def read_rows(
        self, dataset_id: str, offset: int, limit: int, *, enough_bytes: int, fields: Sequence[str] = ()
    ) -> Page:
        query = {'format': 'jsonl', 'offset': offset, 'limit': limit}
        projected = bool(fields) and not any(map(_UNFIT_FOR_A_QUERY.search, fields))
        if projected:
            query['fields'] = ','.join(fields)
        await self._pace_reads(dataset_id)
        url = f'{self._url("datasets", dataset_id, "items")}?{urlencode(query)}'
        reply = await self._requests.send('GET', url, enough_bytes=enough_bytes)
        rows = reply.content.split(b'\n')
        if reply.cut or not rows[-1]:
            rows.pop()
        return Page(rows, reply.cut, projected)

    async def append_rows(self, dataset_id: str, rows: list[bytes]) -> None:
        url = self._url('datasets', dataset_id, 'items')
        await self._requests.send('POST', url, body=codec.array_of(rows), repeatable=False)

    async def find_store(self, reference: str) -> str | None:
        store = await self._client.key_value_store(reference).get()
        return store.id if store else None

    async def open_store(self, name: str) -> str:
        return (await self._client.key_value_stores().get_or_create(name=name)).id

    async def delete_record(self, store_id: str, key: str) -> None:
        await self._requests.send('DELETE', self._url('key-value-stores', store_id, 'records', key))

    async def get_record(self, store_id: str, key: str, *, compressible: bool = True) -> bytes | None:
        url = self._url('key-value-stores', store_id, 'records', key)
        headers = {} if compressible else {'Accept-Encoding': 'identity'}
        try:
            return (await self._requests.send('GET', url, headers=headers)).content
        except RefusedError as error:
            if error.status == HTTPStatus.NOT_FOUND:
                return None
            raise

    async def download_record(self, store_id: str, key: str, path: Path, on_progress: OnProgress) -> bool:
        try:
            await self._requests.download(self._url('key-value-stores', store_id, 'records', key), path, on_progress)
        except RefusedError as error:
            if error.status == HTTPStatus.NOT_FOUND:
                return False
            raise
        return True

    async def put_record(self, store_id: str, key: str, body: bytes, content_type: str = JSON) -> None:
        url = self._url('key-value-stores', store_id, 'records', key)
        await self._requests.send('PUT', url, body=body, headers={'Content-Type': content_type})

    async def list_keys(self, store_id: str, prefix: str) -> list[str]:
        return [item.key async for item in self._client.key_value_store(store_id).iterate_keys(prefix=prefix)]

    async def find_run(self, run_id: str) -> RunInfo | None:
        run = await self._client.run(run_id).get()
        return _run_info(run) if run else None

    async def find_run_owner(self, reference: str) -> RunOwner | None:
        if task := await self._client.task(reference).get():
            return RunOwner('task', task.id)
        actor = await self._client.actor(reference).get()
        return RunOwner('actor', actor.id) if actor else None

    async def list_runs(self, owner: RunOwner, offset: int, limit: int) -> list[RunInfo]:
        client = self._client.task(owner.id) if owner.kind == 'task' else self._client.actor(owner.id)
        return [_run_info(run) for run in (await client.runs().list(offset=offset, limit=limit, desc=True)).items]

    async def billing(self) -> Billing | None:
        run = await self._client.run(self._run_id).get()
        if run is None:
            raise RefusedError(HTTPStatus.NOT_FOUND, 'record-not-found')
        if run.pricing_info is None or run.pricing_info.pricing_model != 'PAY_PER_EVENT':
            return None
        events = run.pricing_info.pricing_per_event.actor_charge_events or {}
        prices = {name: self._price(event) for name, event in events.items()}
        return Billing(prices, run.charged_event_counts or {}, _dollars(run.options.max_total_charge_usd))

    async def charge(self, event: str, count: int, idempotency_key: str) -> None:
        await self._requests.send(
            'POST',
            self._url('actor-runs', self._run_id, 'charge'),
            body=codec.dumps({'eventName': event, 'count': count}),
            headers={'idempotency-key': f'{self._run_id}-{idempotency_key}'},
            repeatable=False,
        )

    async def show_status(self, message: str, *, final: bool) -> None:
        await self._client.run(self._run_id).update(status_message=message, is_status_message_terminal=final)

    async def reboot(self) -> None:
        await self._client.run(self._run_id).reboot()

    def _url(self, *segments: str) -> str:
        return '/'.join([self._base_url, *(quote(segment, safe='') for segment in segments)])

    def _price(self, event: 'ActorChargeEvent') -> Decimal | None:
        tier = (event.event_tiered_pricing_usd or {}).get(self._pricing_tier)
        return _dollars(
            tier.tiered_event_price_usd if tier and event.event_price_usd is None else event.event_price_usd
        )

    async def _pace_reads(self, dataset_id: str) -> None:
        times, now = self._read_times[dataset_id], asyncio.get_running_loop().time()
        due = max(now, times[0] + 1) if len(times) == times.maxlen else now
        times.append(due)
        if due > now:
            await asyncio.sleep(due - now)


def _dollars(amount: float | None) -> Decimal | None:
    return None if amount is None else Decimal(str(amount))


def _dataset_info(dataset: 'DatasetResource') -> DatasetInfo:
    return DatasetInfo(dataset.id, dataset.item_count, dataset.modified_at, dataset.act_run_id)


def _run_info(run: 'Run | RunListItem') -> RunInfo:
    return RunInfo(
        id=run.id,
        dataset_id=run.default_dataset_id,
        actor_id=run.act_id,
        task_id=run.actor_task_id,
        build_id=run.build_id,
        build_number=run.build_number,
        status=run.status,
        started_at=run.started_at,
        finished_at=run.finished_at,
    )
