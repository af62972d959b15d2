"""Seeded rows that look like scraper output. Each has `url`, which is equal in the copies of one thing."""

import random
from collections.abc import Callable
from functools import cache
from typing import Any

import msgspec

LATIN, OTHER = 'aaeeiioubcdfghklmnprstvw', 'абвгдежзиклмнопрст東京都市店駅山川田中あいうえおかきくαβγδε'
Row = dict[str, Any]


@cache
def _vocabulary(letters: str) -> list[str]:
    rng = random.Random(letters)
    return [''.join(rng.choices(letters, k=rng.randint(3, 8))) for _ in range(30_000)]


@cache
def _prose(letters: str) -> str:
    rng, words = random.Random(0), _vocabulary(letters)
    return ' '.join(words[int(len(words) ** rng.random()) - 1] for _ in range(700_000))


def text(rng: random.Random, length: int, letters: str = LATIN) -> str:
    start = rng.randrange(len(_prose(letters)) - length)
    return _prose(letters)[start : start + length]


def tiny(key: int, rng: random.Random) -> Row:
    return {'url': f'https://shop.example/item/{key * 7919:x}', 'likes': key % 977}


def posts(key: int, rng: random.Random) -> Row:
    tracking = '?utm_source=feed&lang=en' if rng.random() < 0.2 else '?lang=en'
    return {
        'url': f'https://www.social.example/post/{key * 7919:x}/',
        'link': f'https://www.social.example/post/{key * 7919:x}/{tracking}',
        'id': 1_800_000_000_000_000_000 + key,
        'title': f' {text(rng, 40)} ',
        'body': f'<p>{text(rng, 110)}</p><p>{text(rng, 90)}</p>',
        'tags': text(rng, 24).split(),
        'likes': rng.randrange(20_000),
        'price': f'${rng.randrange(300_000) / 100:,.2f}',
        'day': f'{key % 28 + 1:02}/{key % 12 + 1:02}/2026',
        'email': f'user{key}@mail.example' if key % 20 else 'none given',
        'phone': f'(212) {200 + key // 10_000 % 800}-{key % 10_000:04}',
        'author': {'id': key % 40_000, 'name': text(rng, 14), 'verified': key % 9 == 0},
        'city': _vocabulary(LATIN)[key % 500],
    }


def wide(key: int, rng: random.Random) -> Row:
    return tiny(key, rng) | {f'column{number}': rng.randrange(1000) for number in range(300)}


def deep(key: int, rng: random.Random) -> Row:
    inner: Row = {'id': key, 'score': key / 8}
    for _ in range(20):
        inner = {'next': inner, 'items': [{'n': key % 7}]}
    return tiny(key, rng) | {'tree': inner}


def long_text(key: int, rng: random.Random) -> Row:
    return tiny(key, rng) | {'body': text(rng, 20_000)}


def pages(key: int, rng: random.Random) -> Row:
    return tiny(key, rng) | {'likes': rng.randrange(20_000), 'body': text(rng, 4000)}


def non_latin(key: int, rng: random.Random) -> Row:
    return {'url': f'https://пример.example/{_vocabulary(OTHER)[key % 30_000]}/{key}', 'body': text(rng, 280, OTHER)}


def places(key: int, rng: random.Random) -> Row:
    """Copies differ by a typo or two."""
    fixed, words = random.Random(key), _vocabulary(LATIN)
    name = f'{fixed.choice(words)} {fixed.choice(words)} {fixed.choice(["cafe", "dental", "motors", "market"])}'
    street = f'{fixed.randrange(1, 2000)} {fixed.choice(words[:4000])} {fixed.choice(["street", "road", "avenue"])}'
    row = {'name': name, 'address': f'{street}, {fixed.choice(words[:300])}'}
    for field in rng.sample(list(row), rng.randint(0, 2)):
        at = rng.randrange(len(row[field]))
        row[field] = row[field][:at] + rng.choice(LATIN) + row[field][at + 1 :]
    return tiny(key, rng) | row


def generate(shape: Callable[[int, random.Random], Row], count: int, duplicates: float, seed: int) -> list[bytes]:
    rng, distinct, rows = random.Random(seed), 0, []
    for _ in range(count):
        is_copy = distinct > 0 and rng.random() < duplicates
        rows.append(msgspec.json.encode(shape(rng.randrange(distinct) if is_copy else distinct, rng)))
        distinct += not is_copy
    return rows
