"""Measurements that compare two ways of doing a thing. Run `python -m benchmarks.comparisons NAME...`."""

import asyncio
import random
import sys
from collections import Counter
from collections.abc import Hashable, Iterable
from pathlib import Path
from typing import Any

import msgspec

from benchmarks import shapes
from benchmarks.cases import BY_URL, CASES, UPSERT
from benchmarks.harness import figures, in_parts, new_server, prepare
from tests.stand_in.platform import Request
from tests.stand_in.server import Server


def add_sources(server: Server, rows: list[bytes]) -> dict[str, list[str]]:
    return {'datasetIds': [server.add_dataset(part).id for part in in_parts(rows, 4)]}


async def resume() -> None:
    """A million rows, killed at 90%, against a whole run. The wait for late writes is set to 0."""
    async with new_server() as server:
        given = (
            BY_URL | add_sources(server, shapes.generate(shapes.posts, 1_000_000, 0.3, 1)) | {'unknownWriteWaitSecs': 0}
        )
        whole, killed = prepare(server, given), prepare(server, given)
        print('whole run |', figures(await whole.start()))

        async def kill_late(request: Request) -> None:
            if request.is_append and len(killed.dataset.lines) > 0.9 * len(whole.dataset.lines):
                server.before_request = None
                killed.kill()

        server.before_request = kill_late
        await killed.start()
        print('after the kill |', figures(await killed.start()))
        assert sorted(killed.dataset.lines) == sorted(whole.dataset.lines)


async def memory() -> None:
    """10,000 rows against five million earlier ones: in a memory, and as a filter source."""
    async with new_server() as server:
        some = shapes.generate(shapes.posts, 55_000, 0, 1)
        rows = [row.replace(b'/post/', b'/%d/' % round_, 1) for round_ in range(91) for row in some]
        archive, fresh = add_sources(server, rows[:5_000_000]), {'datasetIds': [server.add_dataset(rows[-10_000:]).id]}
        remembering = BY_URL | {'memoryName': 'seen'}
        first = prepare(server, remembering | archive | {'fieldsToLoad': ['url'], 'outputTo': 'key-value-store'})
        print('filling the memory |', figures(await first.start()))
        for label, given in (
            ('filter source', BY_URL | {'datasetIdsOfFilterItems': archive['datasetIds']}),
            ('memory', remembering),
        ):
            server.usage.clear()
            run = prepare(server, given | fresh)
            print(label, '|', figures(await run.start()), '|', dict(server.usage))
            assert len(run.dataset.lines) == 5000


async def upsert() -> None:
    """10,000 rows, half of them new, into a list of a million, against a copy of that list."""
    rows = shapes.generate(shapes.posts, 1_005_000, 0, 1)
    async with new_server() as server:
        server.add_dataset(rows[:1_000_000], 'list')
        print('copy |', figures(await prepare(server, {'datasetIds': ['list']}, 1024).start()))
        scraped = [b'{"seen":1,%s' % row[1:] for row in rows[-10_000:]]
        run = prepare(server, UPSERT | add_sources(server, scraped), 1024)
        print('upsert |', figures(await run.start()))
        assert (len(run.dataset.lines), len(server.dataset_named('list').lines)) == (10_000, len(rows))


async def script() -> None:
    """The cleaning jobs on 200,000 rows, against `plain_script.py`, which needs Polars installed."""
    rows, other = shapes.generate(shapes.posts, 200_000, 0.3, 1), shapes.generate(shapes.posts, 200_000, 0, 2)
    for name in ('filter', 'columns', 'summarise', 'join', 'sort', 'five-steps'):
        async with new_server() as server:
            given = add_sources(server, rows) | {
                'additionalDatasetIds': [server.add_dataset(other).id] * (name == 'join')
            }
            program = (sys.executable, str(Path(__file__).with_name('plain_script.py')), name)
            theirs = prepare(
                server, {}, command=(*program, ','.join(given['datasetIds']), *given['additionalDatasetIds'])
            )
            ours = prepare(server, CASES[name].input | given)
            print(name, '|', figures(await ours.start()), '|', figures(await theirs.start()), flush=True)
            assert len(ours.dataset.lines) == len(theirs.dataset.lines)


async def typos() -> None:
    """100,000 places whose copies have typing errors."""
    rows = shapes.generate(shapes.places, 100_000, 0.3, 1)
    for similarity in ('auto', 0.6):
        await match(str(similarity), rows, by_name_and_address(similarity))
    await match('preset', rows, {'matchPreset': 'places'})


async def million() -> None:
    """A million such places, with 2,048 MB."""
    await match('auto', shapes.generate(shapes.places, 1_000_000, 0.3, 1), by_name_and_address('auto'), 2048)


async def pages() -> None:
    """20,000 pages of 10 KB, a third of which is a menu. A copy has another link, and a line of its own."""
    menu = shapes.text(random.Random(0), 3300)

    def page(key: int, rng: random.Random) -> shapes.Row:
        fixed = random.Random(key)
        body = ''.join([shapes.text(fixed, 20) for _ in range(335)])
        return {'thing': key, 'url': f'https://docs.example/{rng.random()}', 'text': f'{menu} {body} {rng.random()}'}

    await match('preset', shapes.generate(page, 20_000, 0.3, 1), {'matchPreset': 'pages'}, label='thing')


async def exact() -> None:
    """Four million rows under two exact rules."""

    def contact(key: int, rng: random.Random) -> shapes.Row:
        return {'url': f'https://people.example/{key}', 'phone': 2_000_000_000 + key if rng.random() < 0.8 else None}

    rules = [{'conditions': [{'field': name}]} for name in ('phone', 'url')]
    await match('two rules', shapes.generate(contact, 4_000_000, 0.3, 1), {'matchRules': rules})


def by_name_and_address(similarity: float | str) -> dict[str, Any]:
    return {'matchRules': [{'conditions': [{'fields': ['name', 'address'], 'similarity': similarity}]}]}


async def match(name: str, rows: list[bytes], given: dict[str, Any], memory_mb: int = 512, label: str = 'url') -> None:
    """Prints pair F1, the rows wrongly deleted, and the cost. Copies of one thing have the same `label`."""
    things = [msgspec.json.decode(row)[label] for row in rows]
    async with new_server() as server:
        numbered = [b'{"at":%d,%s' % (at, row[1:]) for at, row in enumerate(rows)]
        run = prepare(server, add_sources(server, numbered) | given | {'output': 'duplicate-items'}, memory_mb)
        cost = figures(await run.start())
        kept_for = {row['at']: row['duplicateOf'] for row in map(msgspec.json.decode, run.dataset.lines)}
    groups = [kept_for.get(at, at) for at in range(len(rows))]
    score = 2 * pairs_in(zip(groups, things, strict=True)) / (pairs_in(groups) + pairs_in(things))
    wrong = sum(things[at] != things[kept] for at, kept in kept_for.items())
    print(f'{name} | {score:.3f} | {wrong} | {cost}', flush=True)


def pairs_in(groups: Iterable[Hashable]) -> int:
    return sum(size * (size - 1) // 2 for size in Counter(groups).values())


COMPARISONS = {each.__name__: each for each in (resume, memory, upsert, script, typos, million, pages, exact)}

if __name__ == '__main__':
    for chosen in sys.argv[1:] or COMPARISONS:
        print(COMPARISONS[chosen].__doc__)
        asyncio.run(COMPARISONS[chosen]())
