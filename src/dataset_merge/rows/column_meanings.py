"""What the values of a column mean. It gives what `read_value` gives for each, but asks that only once for each shape.

A text's shape is the text with its digits made alike. A column of numbers or dates has few shapes.
"""

import re
from collections import defaultdict, deque
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from datetime import datetime, time, timedelta
from functools import lru_cache, partial
from itertools import count, filterfalse, repeat
from operator import add, is_, setitem
from typing import Any

from dataset_merge.rows import codec
from dataset_merge.rows.meanings import Clue, Meaning, Style, may_mean_more, read_plain_texts, read_value

BY_SHAPE_FROM_VALUES = 50
_MEAN_LENGTH_MAX = 48
_LOOKED_AT_FIRST = 50
_SHAPES = bytes.maketrans(b'023456789\0', b'1' * 9 + b'0')
_is_a_plain_number = re.compile(r'-?(?:0|1+)(?:\.1+)?').fullmatch
_ISO_DATE = re.compile(r'1111-11-11(?P<time>[T ]11:11(?::11(?:\.1{1,9})?)?(?P<zone>Z|[+-]11:?11)?)?')
_AROUND_A_CLOCK = re.compile(
    r'^([^:\n]* )(\d\d?)(:[0-5]\d(?::[0-5]\d)?)( ?[AaPp][Mm]|)((?: (?:[+-]\d{4}|Z|[A-Z]{3,4}))?(?: \d{4})?)$',
    re.MULTILINE | re.ASCII,
)
_NOON = 12
_HOURS = 24

Note = Callable[[Clue], object]
_Way = Callable[[list[str]], list[Any]]


def read_column(values: list[Any], kinds: set[type], style: Style, note: Note) -> list[Meaning]:
    """`kinds` are the types of the values."""
    one_by_one = partial(_one_by_one, style, note)
    if len(values) < BY_SHAPE_FROM_VALUES or str not in kinds:
        return list(map(read_value, values, repeat(style), repeat(note)))
    if kinds != {str}:
        ways: dict[bool, _Way] = {
            True: lambda texts: read_column(texts, {str}, style, note),
            False: lambda others: read_column(others, set(), style, note),
        }
        return _each_in_its_way(values, map(ways.__getitem__, map(is_, map(type, values), repeat(str))))
    shapes = _shapes(values)
    if shapes is None:
        return one_by_one(values)
    ways_for_dates = {ending: partial(_as_iso_dates, ending, style, note) for ending in ('', 'Z', 'T00:00Z')}
    by_their_days = partial(_by_their_days, style, note)

    def way_for(shape: str) -> _Way:
        if style.seeks_numbers and _is_read_as_json(shape, style, note):
            return _as_json
        if style.seeks_dates and (date := _ISO_DATE.fullmatch(shape)):
            return ways_for_dates['' if date['zone'] else 'Z' if date['time'] else 'T00:00Z']
        return by_their_days if style.seeks_dates and ':' in shape and _AROUND_A_CLOCK.match(shape) else one_by_one

    way_by_shape = {shape: way_for(shape.decode()) for shape in set(shapes)}
    if len(only := set(way_by_shape.values())) == 1:
        return only.pop()(values)
    return _each_in_its_way(values, map(way_by_shape.__getitem__, shapes))


def _shapes(texts: list[str]) -> list[bytes] | None:
    """A leading zero stays, as it changes what a number means. None if looking at shapes would not pay."""
    first = texts[:_LOOKED_AT_FIRST]
    if sum(map(len, first)) > _MEAN_LENGTH_MAX * len(first) or 2 * sum(map(may_mean_more, first)) < sum(
        map(bool, first)
    ):
        return None
    joined = '\n'.join(['', *texts]).encode(errors='replace')
    if b'\0' in joined:
        return None
    shapes = joined.replace(b'\n0', b'\n\0').replace(b'\n-0', b'\n-\0').translate(_SHAPES).split(b'\n')[1:]
    return shapes if len(shapes) == len(texts) else None


def _is_read_as_json(shape: str, style: Style, note: Note) -> bool:
    if not _is_a_plain_number(shape):
        return False
    meaning = read_value(shape, style, note)
    [as_json] = _as_json([shape])
    return (type(meaning), meaning) == (type(as_json), as_json)


def _each_in_its_way(values: list[Any], ways: Iterable[_Way]) -> list[Any]:
    indexes_by_way: dict[_Way, list[int]] = defaultdict(list)
    deque(map(list.append, map(indexes_by_way.__getitem__, ways), count()), maxlen=0)
    meanings = values.copy()
    for way, indexes in indexes_by_way.items():
        deque(map(setitem, repeat(meanings), indexes, way(list(map(values.__getitem__, indexes)))), maxlen=0)
    return meanings


def _one_by_one(style: Style, note: Note, texts: Sequence[str]) -> list[Meaning]:
    known: dict[str, Meaning] = dict.fromkeys(texts)
    plain = list(filterfalse(may_mean_more, known))
    for text in known.keys() - plain:
        known[text] = read_value(text, style, note)
    known.update(zip(plain, read_plain_texts(plain, style), strict=True))
    return list(map(known.__getitem__, texts))


def _as_json(texts: list[str]) -> list[Any]:
    return codec.loads(f'[{",".join(texts)}]'.encode())  # type: ignore[no-any-return]


def _as_iso_dates(ending: str, style: Style, note: Note, texts: list[str]) -> list[Meaning]:
    with suppress(ValueError):
        return list(map(datetime.fromisoformat, map(add, texts, repeat(ending)) if ending else texts))
    return _one_by_one(style, note, texts)


def _by_their_days(style: Style, note: Note, texts: list[str]) -> list[Meaning]:
    """Reads each date as if its time were midnight, which many share, and then adds that time."""
    found = _AROUND_A_CLOCK.findall('\n'.join(texts))
    if len(found) < len(texts):
        return _one_by_one(style, note, texts)
    meanings: list[Meaning] = []
    midnights: dict[tuple[str, int, str, str], datetime | None] = {}
    for text, (before, hour, rest, half, after) in zip(texts, found, strict=True):
        day = (before, len(rest), half, after)
        hours = _hours(hour, half)
        if hours is not None and day not in midnights:
            midnights[day] = _midnight(*day, style, note)
        midnight = midnights.get(day)
        meanings.append(
            read_value(text, style, note) if midnight is None or hours is None else midnight + hours + _rest(rest)
        )
    return meanings


def _midnight(before: str, length: int, half: str, after: str, style: Style, note: Note) -> datetime | None:
    clock = ('12' if half else '00') + ':00:00'[:length] + half.replace('P', 'A').replace('p', 'a')
    clues: list[Clue] = []
    moment = read_value(before + clock + after, style, clues.append)
    if type(moment) is not datetime or moment.time() != time():
        return None
    deque(map(note, clues), maxlen=0)
    return moment


@lru_cache(maxsize=1024)
def _hours(digits: str, half: str) -> timedelta | None:
    hour = int(digits)
    if not half:
        return timedelta(hours=hour) if hour < _HOURS else None
    return timedelta(hours=hour % _NOON + _NOON * ('p' in half.lower())) if 0 < hour <= _NOON else None


@lru_cache(maxsize=4096)
def _rest(clock: str) -> timedelta:
    return timedelta(minutes=int(clock[1:3]), seconds=int(clock[4:] or 0))
