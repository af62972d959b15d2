"""The platform's state and API, with no network: a request goes in, and a reply comes out.

It keeps the awkward parts: a row count that lags, the payload limit, rows that come back as JavaScript would print
them, and idempotency keys that are forgotten.
"""

import json
import re
import time
from collections import Counter
from dataclasses import dataclass, field
from urllib.parse import parse_qsl, unquote, urlsplit

import msgspec

TOKEN = 'apify_api_standInToken0000'
USERNAME = 'me'
LONG_AGO = '2026-01-01T00:00:00.000Z'
PAYLOAD_LIMIT = 9 * 2**20
KEY_MEMORY_SECS = 180

_array_items = msgspec.json.Decoder(list[msgspec.Raw]).decode
_object_items = msgspec.json.Decoder(dict[str, msgspec.Raw]).decode


_encode = json.JSONEncoder(ensure_ascii=False, separators=(',', ':')).encode


def to_json(value):
    return _encode(value).encode(errors='backslashreplace')


class ApiError(Exception):
    def __init__(self, status, kind):
        self.reply = status, to_json({'error': {'type': kind, 'message': kind}})


@dataclass
class Request:
    method: str
    url: str
    headers: dict
    body: bytes = b''
    keep_rows: slice = field(default_factory=lambda: slice(None))
    """A fault can make an append land in part."""
    reply_headers: dict = field(default_factory=dict)
    sender: object = None
    """In a simulation, the run that made it."""

    def __post_init__(self):
        parts = urlsplit(self.url)
        self.path, self.query = parts.path.removeprefix('/v2/'), dict(parse_qsl(parts.query))
        self.headers = {name.lower(): value for name, value in self.headers.items()}

    @property
    def is_append(self):
        return self.method == 'POST' and self.path.endswith('/items')

    @property
    def is_read(self):
        return self.method == 'GET' and self.path.endswith('/items')

    @property
    def is_charge(self):
        return self.path.endswith('/charge')


@dataclass
class Dataset:
    id: str
    name: str | None = None
    lines: list[bytes] = field(default_factory=list)
    stated_count: int = 0
    """The platform's count is only ever a lower bound. Here it never catches up with appends."""
    forbidden: bool = False
    access: str = 'FOLLOW_USER_SETTING'
    run_id: str | None = None
    created_at: str = LONG_AGO
    modified_at: str = LONG_AGO

    @property
    def rows(self):
        return [json.loads(line) for line in self.lines]


@dataclass
class Store:
    id: str
    name: str | None = None
    records: dict[str, bytes] = field(default_factory=dict)
    forbidden: bool = False

    def json(self, key):
        return json.loads(self.records[key])


class Platform:
    url = 'http://127.0.0.1:9'

    def __init__(self):
        self.clock = time.monotonic
        self.datasets, self.stores, self.runs, self.owners = {}, {}, {}, {}
        self.deleted = []
        self.respell = True
        self.round_long_integers = False
        self.only_counts_rows = False
        self.usage = Counter()
        self.on_reboot = lambda: None
        self._charge_keys = {}
        self._ids = 0

    def new_id(self):
        self._ids += 1
        return f'id{self._ids:015}'

    def add_dataset(self, rows=(), name=None):
        lines = [row if isinstance(row, bytes) else to_json(row) for row in rows]
        dataset = Dataset(self.new_id(), name, lines, len(lines))
        self.datasets[dataset.id] = dataset
        return dataset

    def add_store(self, name=None):
        store = Store(self.new_id(), name)
        self.stores[store.id] = store
        return store

    def add_owner(self, kind, name):
        owner_id = self.new_id()
        self.owners[kind, name] = self.owners[kind, owner_id] = owner_id
        return owner_id

    def add_run(self, dataset, **overrides):
        run = {
            'id': self.new_id(),
            'actId': 'someActor00000000',
            'userId': 'someUser000000000',
            'buildId': 'someBuild00000000',
            'buildNumber': '1.2.3',
            'status': 'SUCCEEDED',
            'startedAt': LONG_AGO,
            'meta': {'origin': 'API'},
            'stats': {},
            'usageTotalUsd': 0,
            'options': {'build': 'latest', 'timeoutSecs': 0, 'memoryMbytes': 512, 'diskMbytes': 1024},
            'defaultDatasetId': dataset.id,
            'defaultKeyValueStoreId': self.add_store().id,
            'defaultRequestQueueId': self.new_id(),
        } | overrides
        self.runs[run['id']], dataset.run_id = run, run['id']
        return run

    def dataset_named(self, name):
        return _named(self.datasets, name)

    def store_named(self, name):
        return _named(self.stores, name)

    def forget_charge_keys(self):
        self._charge_keys.clear()

    def handle(self, request):
        """Gives (status, body)."""
        self.usage['requests'] += 1
        try:
            if request.headers.get('authorization') != f'Bearer {TOKEN}':
                raise ApiError(401, 'token-not-provided')  # noqa: TRY301
            for method, pattern, handler in _ROUTES:
                if method == request.method and (match := pattern.fullmatch(request.path)):
                    result = handler(self, request, *map(unquote, match.groups()))
                    return 200, result if isinstance(result, bytes) else to_json({'data': result})
        except ApiError as error:
            return error.reply
        raise AssertionError(f'The stand-in has no {request.method} {request.path}')

    def _find(self, table, reference):
        user, is_name, name = reference.partition('~')
        found = (_named(table, name) if user in ('', USERNAME) else None) if is_name else table.get(reference)
        if found is None:
            raise ApiError(404, 'record-not-found')
        if getattr(found, 'forbidden', False):
            raise ApiError(403, 'insufficient-permissions')
        return found

    def _describe(self, request, kind, reference):
        storage = self._find(self.datasets if kind == 'datasets' else self.stores, reference)
        described = {'id': storage.id, 'name': storage.name, 'userId': 'someUser000000000'}
        described |= dict.fromkeys(['createdAt', 'modifiedAt', 'accessedAt'], LONG_AGO)
        if kind == 'datasets':
            described |= dict.fromkeys(['itemCount', 'cleanItemCount'], storage.stated_count)
            described['modifiedAt'] = storage.modified_at
            described |= {
                'createdAt': storage.created_at,
                'actRunId': storage.run_id,
                'itemsPublicUrl': f'http://127.0.0.1/v2/datasets/{storage.id}/items?signature=for-{storage.id}',
                'generalAccess': storage.access,
                'consoleUrl': 'http://127.0.0.1/console',
            }
        return described

    def _get_or_create(self, request, kind):
        name = request.query.get('name')
        if name is None and kind == 'datasets':
            return self._describe(request, kind, self.add_dataset().id)
        if not re.fullmatch(r'(?!-)[a-zA-Z0-9-]{1,63}(?<!-)', name):
            raise ApiError(400, 'invalid-value')
        if kind == 'datasets':
            return self._describe(request, kind, (self.dataset_named(name) or self.add_dataset(name=name)).id)
        return self._describe(request, kind, (self.store_named(name) or self.add_store(name)).id)

    def _rename(self, request, reference):
        dataset, update = self._find(self.datasets, reference), json.loads(request.body)
        name = update.get('name', dataset.name)
        if name and self.dataset_named(name) not in (None, dataset):
            raise ApiError(400, 'name-not-unique')
        dataset.name, dataset.access = name, update.get('generalAccess', dataset.access)
        return self._describe(request, 'datasets', reference)

    def _delete(self, request, kind, reference):
        table = {'datasets': self.datasets, 'key-value-stores': self.stores, 'actor-runs': self.runs}[kind]
        found = self._find(table, reference)
        self.deleted.append(table.pop(reference if kind == 'actor-runs' else found.id))
        return b''

    def _read(self, request, reference):
        offset, limit = int(request.query.get('offset', 0)), int(request.query.get('limit', 0)) or 10**12
        dataset = self._find(self.datasets, reference)
        lines, total = dataset.lines[offset : offset + limit], dataset.stated_count
        paging = {'Offset': offset, 'Limit': limit, 'Count': max(0, min(total - offset, limit)), 'Total': total}
        for name, value in (paging | {'Desc': 'false'}).items():
            request.reply_headers[f'X-Apify-Pagination-{name}'] = str(value)
        self.usage['rows read'] += len(lines)
        if names := request.query.get('fields'):
            lines = [_project(line, names.split(',')) for line in lines]
        else:
            self.usage['whole rows read'] += len(lines)
        if request.query.get('format') == 'jsonl':
            return b'\n'.join([*lines, b''])
        return b'[%b]' % b','.join(lines)

    def _append(self, request, reference):
        dataset = self._find(self.datasets, reference)
        if len(request.body) > PAYLOAD_LIMIT:
            raise ApiError(413, 'request-too-large')
        try:
            lines = self._respelt(request.body) if self.respell else list(map(bytes, _array_items(request.body)))
        except ValueError:
            raise ApiError(400, 'invalid-request') from None
        if not all(line.startswith(b'{') for line in lines):
            raise ApiError(400, 'invalid-item')
        dataset.lines += [b'{}'] * len(lines) if self.only_counts_rows else lines[request.keep_rows]
        self.usage['rows written'] += len(lines[request.keep_rows])
        return b'{}'

    def _respelt(self, body):
        def whole_if_possible(text):
            return int(float(text)) if float(text).is_integer() and abs(float(text)) < 2**53 else float(text)

        def indexes_first(pairs):
            return dict(sorted(pairs, key=lambda pair: int(pair[0]) if pair[0].isdecimal() else float('inf')))

        parse_int = (lambda text: int(float(text))) if self.round_long_integers else int
        reorder = indexes_first if re.search(rb'"\d+"\s*:', body) else None
        rows = json.loads(body, parse_float=whole_if_possible, parse_int=parse_int, object_pairs_hook=reorder)
        return list(map(to_json, rows if isinstance(rows, list) else [rows]))

    def _get_record(self, request, reference, key):
        self.usage['records read'] += 1
        if (body := self._find(self.stores, reference).records.get(key)) is None:
            raise ApiError(404, 'record-not-found')
        return body

    def _put_record(self, request, reference, key):
        if not re.fullmatch(r"[\w!.'()-]{1,256}", key, re.ASCII):
            raise ApiError(400, 'invalid-record-key')
        self.usage['records written'] += 1
        self._find(self.stores, reference).records[key] = request.body
        return b'{}'

    def _delete_record(self, request, reference, key):
        self.usage['records written'] += 1
        self._find(self.stores, reference).records.pop(key, None)
        return b''

    def _list_keys(self, request, reference):
        records, prefix = self._find(self.stores, reference).records, request.query.get('prefix', '')
        keys = sorted(k for k in records if k.startswith(prefix) and k > request.query.get('exclusiveStartKey', ''))
        folder = f'{self.url}/v2/key-value-stores/{reference}/records'
        page = keys[: min(1000, int(request.query.get('limit', 1000)))]
        return {
            'items': [{'key': key, 'size': len(records[key]), 'recordPublicUrl': f'{folder}/{key}'} for key in page],
            'count': len(page),
            'limit': 1000,
            'isTruncated': len(page) < len(keys),
            'nextExclusiveStartKey': page[-1] if len(page) < len(keys) else None,
        }

    def _get_run(self, request, run_id):
        return self._find(self.runs, run_id)

    def _update_run(self, request, run_id):
        self._find(self.runs, run_id).update(json.loads(request.body))
        return self.runs[run_id]

    def _reboot(self, request, run_id):
        self.on_reboot()
        return self._find(self.runs, run_id)

    def _charge(self, request, run_id):
        counts, charge = self._find(self.runs, run_id).get('chargedEventCounts', {}), json.loads(request.body)
        if charge['eventName'] not in counts:
            raise ApiError(404, 'record-not-found')
        key = request.headers['idempotency-key']
        if self.clock() - self._charge_keys.get(key, float('-inf')) > KEY_MEMORY_SECS:
            self._charge_keys[key] = self.clock()
            counts[charge['eventName']] += charge['count']
        return b'{}'

    def _owner_id(self, kind, reference):
        name = (USERNAME + reference if reference.startswith('~') else reference).replace('~', '/')
        if owner_id := self.owners.get(('task' if kind == 'actor-tasks' else 'actor', name)):
            return owner_id
        raise ApiError(404, 'record-not-found')

    def _get_owner(self, request, kind, reference):
        return {
            'id': self._owner_id(kind, reference),
            'actId': 'someActor00000000',
            'userId': 'someUser000000000',
            'name': 'scraper',
            'username': USERNAME,
            'createdAt': LONG_AGO,
            'modifiedAt': LONG_AGO,
            'isPublic': False,
            'stats': {},
            'versions': [],
            'defaultRunOptions': {'build': 'latest', 'timeoutSecs': 0, 'memoryMbytes': 512},
        }

    def _list_runs(self, request, kind, reference):
        owner_id, link = self._owner_id(kind, reference), 'actorTaskId' if kind == 'actor-tasks' else 'actId'
        runs = [run for run in self.runs.values() if run.get(link) == owner_id]
        descending, offset = request.query.get('desc') in ('1', 'true'), int(request.query.get('offset', 0))
        runs.sort(key=lambda run: run['startedAt'], reverse=descending)
        page = runs[offset : offset + min(1000, int(request.query.get('limit', 1000)))]
        return {
            'items': page,
            'total': len(runs),
            'count': len(page),
            'offset': offset,
            'limit': 1000,
            'desc': descending,
        }


def _named(table, name):
    return next((entry for entry in table.values() if (entry.name or '').lower() == name.lower()), None)


def _project(line, names):
    try:
        fields = _object_items(line)
        return msgspec.json.encode({name: fields[name] for name in names if name in fields})
    except msgspec.DecodeError:
        fields = json.loads(line)
        return to_json({name: fields[name] for name in names if name in fields})


_ROUTES = [
    (method, re.compile(pattern.replace('*', '([^/]+)')), handler)
    for method, pattern, handler in [
        ('GET', 'datasets/*/items', Platform._read),
        ('POST', 'datasets/*/items', Platform._append),
        ('GET', 'key-value-stores/*/records/*', Platform._get_record),
        ('PUT', 'key-value-stores/*/records/*', Platform._put_record),
        ('DELETE', 'key-value-stores/*/records/*', Platform._delete_record),
        ('GET', 'key-value-stores/*/keys', Platform._list_keys),
        ('PUT', 'datasets/*', Platform._rename),
        ('DELETE', '(datasets|key-value-stores|actor-runs)/*', Platform._delete),
        ('GET', '(datasets|key-value-stores)/*', Platform._describe),
        ('POST', '(datasets|key-value-stores)', Platform._get_or_create),
        ('GET', 'actor-runs/*', Platform._get_run),
        ('PUT', 'actor-runs/*', Platform._update_run),
        ('POST', 'actor-runs/*/charge', Platform._charge),
        ('POST', 'actor-runs/*/reboot', Platform._reboot),
        ('GET', '(acts|actors|actor-tasks)/*', Platform._get_owner),
        ('GET', '(acts|actors|actor-tasks)/*/runs', Platform._list_runs),
    ]
]
