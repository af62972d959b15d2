"""Confirms, on a few rows and a real account, what the tests can only try against a stand-in.

    APIFY_TOKEN=... python3 scripts/dev.py confirm USERNAME/dataset-merge

It starts five small runs under limited permissions, and then deletes them and all that it has made.
"""

import os
import secrets
import sys
import time
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

import httpx

ENDED = ('SUCCEEDED', 'FAILED', 'ABORTED', 'TIMED-OUT')
SETTLING_SECS = 20
SHARING = 'ANYONE_WITH_ID_CAN_READ'


class Account:
    def __init__(self, client: httpx.Client, actor: str) -> None:
        self.client, self.actor, self.name = client, actor.replace('/', '~'), f'confirm-{secrets.token_hex(6)}'
        self.made = [f'datasets/~{self.name}{ending}' for ending in ('-source', '', '-before-merge')]
        self.made += [f'key-value-stores/~{self.name}{ending}' for ending in ('-upload', '-memory', '-turns')]

    def ask(self, method: str, path: str, **options: Any) -> Any:
        reply = self.client.request(method, path, **options).raise_for_status()
        body = reply.json() if reply.content else {}
        return body.get('data', body) if isinstance(body, dict) else body

    def start(self, **given: Any) -> dict[str, Any]:
        given |= {'fields': ['id'], 'outputDatasetId': self.name, 'outputWrite': 'upsert'}
        limits = {'forcePermissionLevel': 'LIMITED_PERMISSIONS', 'maxTotalChargeUsd': 0.5, 'timeout': 300}
        run = self.ask('POST', f'actors/{self.actor}/runs', params=limits, json=given)
        store = f'key-value-stores/{run["defaultKeyValueStoreId"]}'
        self.made += [f'datasets/{run["defaultDatasetId"]}', store, f'actor-runs/{run["id"]}']
        return run

    def ended(self, run: dict[str, Any]) -> dict[str, Any]:
        while run['status'] not in ENDED:
            run = self.ask('GET', f'actor-runs/{run["id"]}', params={'waitForFinish': 30})
        summary = {'message': run.get('statusMessage') or run['status'], 'rows': {}}
        with suppress(httpx.HTTPStatusError):
            summary = self.ask('GET', f'key-value-stores/{run["defaultKeyValueStoreId"]}/records/SUMMARY')
        return run | {'message': summary['message'], 'rows': summary['rows']}

    def run(self, **given: Any) -> dict[str, Any]:
        return self.ended(self.start(**given))

    def the_list(self) -> dict[str, Any]:
        with suppress(httpx.HTTPStatusError):
            return self.ask('GET', f'datasets/~{self.name}')
        return {}

    def ids_in(self, name: str) -> list[str]:
        with suppress(httpx.HTTPStatusError):
            return sorted(row['id'] for row in self.ask('GET', f'datasets/~{name}/items'))
        return []

    def charges(self, run: dict[str, Any], expected: dict[str, int]) -> dict[str, int]:
        """A finished run's counts take some seconds to settle."""
        deadline = time.monotonic() + (SETTLING_SECS if run.get('chargedEventCounts') else 0)
        while True:
            counts = self.ask('GET', f'actor-runs/{run["id"]}').get('chargedEventCounts') or {}
            found = {name: count for name, count in counts.items() if count and name != 'apify-actor-start'}
            if found == expected or time.monotonic() > deadline:
                return found
            time.sleep(2)

    def tidy_up(self) -> list[str]:
        """Gives what it could not delete."""
        left = self.made.copy()
        for path in self.made:
            with suppress(httpx.HTTPError):
                if (reply := self.client.delete(path)).is_success or reply.status_code == httpx.codes.NOT_FOUND:
                    left.remove(path)
        return left


def checks(account: Account) -> Iterator[tuple[str, bool, object]]:
    """Each is what was tried, whether it held, and what to show if not."""
    ask, name = account.ask, account.name
    source = ask('POST', 'datasets', params={'name': f'{name}-source'})['id']
    ask('POST', f'datasets/{source}/items', json=[{'id': each} for each in 'aabc'])
    stated = ask('GET', f'datasets/{source}')['itemCount']
    past = ask('GET', f'datasets/{source}/items', params={'offset': stated})
    yield 'New rows can be read past a lagging count', stated + len(past) == len('aabc'), f'{stated} and {len(past)}'

    first = account.run(datasetIds=[source], memoryName=f'{name}-memory')
    yield 'Limited permissions reach a dataset and a new memory', first['rows'].get('read') == 4, first['message']
    yield 'A dataset that a run creates can take a name', account.ids_in(name) == [*'abc'], first['message']

    with suppress(httpx.HTTPStatusError):
        ask('PUT', f'datasets/~{name}', json={'generalAccess': SHARING})
    store = ask('POST', 'key-value-stores', params={'name': f'{name}-upload'})['id']
    ask('PUT', f'key-value-stores/{store}/records/rows.csv', content='id\nc\nd\n', headers={'Content-Type': 'text/csv'})
    second = account.run(files=[ask('GET', f'key-value-stores/{store}/keys')['items'][0]['recordPublicUrl']])
    yield 'An upload can be read', second['rows'].get('read') == 2, second['message']
    news = ask('GET', f'datasets/{second["defaultDatasetId"]}/items')
    yield "The run's own dataset gets only the news", news == [{'id': 'd'}], second['message']
    sharing = account.the_list().get('generalAccess')
    yield 'A new list keeps its sharing', sharing == SHARING, sharing
    charged = account.charges(second, expected := {'delivered-row': 1, 'carried-row': 3})
    yield 'Each row is charged once', charged == expected, f'{charged}, and not {expected}. Check the pricing'

    together = list(map(account.ended, [account.start(rawData=[{'id': each}]) for each in 'ef']))
    messages = [run['message'] for run in together]
    yield 'Two runs that start together both reach the list', account.ids_in(name) == [*'abcdef'], messages
    earlier = account.ids_in(f'{name}-before-merge')
    yield 'An earlier list can be renamed and deleted', earlier in ([*'abcde'], [*'abcdf']), messages

    before = account.the_list().get('id')
    last = account.run(rawData=[{'id': 'a'}])
    stays = bool(before) and account.the_list().get('id') == before and not account.charges(last, {})
    yield 'A run with no news moves and charges nothing', stays, last['message']


def main() -> int:
    token, api = os.environ.get('APIFY_TOKEN'), os.environ.get('APIFY_API_BASE_URL', 'https://api.apify.com')
    if not token or len(sys.argv) != 2:
        sys.exit(__doc__)
    headers, failures = {'Authorization': f'Bearer {token}'}, 0
    with httpx.Client(base_url=f'{api.rstrip("/")}/v2/', headers=headers, timeout=90, follow_redirects=True) as client:
        account = Account(client, sys.argv[1])
        try:
            for tried, holds, detail in checks(account):
                print(f'ok      {tried}' if holds else f'FAILED  {tried}: {detail}', flush=True)
                failures += not holds
        except httpx.HTTPError as error:
            print(f"FAILED  A request: {str(error).splitlines()[0]}. Check the token and the Actor's name.")
            failures += 1
        finally:
            left = account.tidy_up()
            print(f'Delete these yourself: {", ".join(left)}' if left else 'All that it made is deleted.')
    return bool(failures or left)


if __name__ == '__main__':
    sys.exit(main())
