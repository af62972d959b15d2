"""Column names. A name that a row lacks at top level is tried as a path, such as `images.0.src`."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, zip_longest
from typing import Any, Final

import msgspec

from dataset_merge.rows.codec import Row

MISSING: Final = msgspec.UNSET
"""The value of a column that a row does not have, as opposed to null."""

_INDEX_DIGITS_MAX = 9
_LEVELS_AROUND_ROWS = 4


def overlap(one: str, other: str) -> bool:
    """Whether the columns are the same, or one lies inside the other."""
    return f'{one}.'.startswith(f'{other}.') or other.startswith(f'{one}.')


def top_level_names(names: Iterable[str]) -> list[str]:
    """The top-level fields in which these columns can be."""
    return list(dict.fromkeys(top for name in names for top in (name, name.partition('.')[0])))


def get(row: Row, name: str) -> Any:
    return row[name] if name in row else descend(row, name.split('.'))


def lists_of_objects(row: Row, levels: int = _LEVELS_AROUND_ROWS) -> Iterator[tuple[str, list[Row]]]:
    """Gives each list that could be the rows of an API's reply, with its path."""
    for name, value in row.items():
        if type(value) is list and value and type(value[0]) is dict:
            yield name, value
        elif type(value) is dict and levels > 1:
            for path, items in lists_of_objects(value, levels - 1):
                yield f'{name}.{path}', items


def descend(value: Any, steps: Iterable[str]) -> Any:
    for step in steps:
        if type(value) is dict:
            value = value.get(step, MISSING)
        elif type(value) is list and _is_index(step) and int(step) < len(value):
            value = value[int(step)]
        else:
            return MISSING
    return value


def pick(row: Row, names: Iterable[str]) -> Row:
    """The row cut down to the named columns that it has, in the order of `names`. A nested value stays nested."""
    picked: Row = {}
    for name in names:
        if name in row:
            picked[name] = row[name]
        elif descend(row, steps := name.split('.')) is not MISSING:
            _copy_branch(row, picked, steps)
    return picked


def put(row: Row, name: str, value: Any) -> None:
    """Sets a column, or with MISSING removes it. Nested containers are copied, as rows can share them."""
    top, *steps = name.split('.')
    if name in row or not steps or not _can_hold(row.get(top), steps, may_build=_may_build(row, top, value)):
        top = name
        steps = []
    changed = _with(row.get(top), steps, value) if steps else value
    if changed is MISSING:
        row.pop(top, None)
    else:
        row[top] = changed


def remove_from_all(rows: Iterable[Row], name: str) -> None:
    remove, how = (put, MISSING) if '.' in name else (dict.pop, None)
    for row in rows:
        remove(row, name, how)


def in_order_of_removal(names: Iterable[str]) -> list[str]:
    """Higher list indexes go first, so that removing an element does not shift the others."""
    return sorted(names, key=lambda name: [(len(step), step) for step in name.split('.')], reverse=True)


def parts_of(value: Any, separator: str, depth: int = -1, prefix: str = '') -> Iterator[tuple[str, Any]]:
    """Gives each part of an object or a list with its path, down to this many steps or to the end."""
    for step, part in value.items() if type(value) is dict else enumerate(value):
        path = f'{prefix}{step}'
        yield path, part
        if depth != 1 and (type(part) is dict or type(part) is list):
            yield from parts_of(part, separator, depth - 1, path + separator)


def nested_columns(
    rows: list[Row], separator: str, *, into_lists: bool, depth_max: int | None = None
) -> Iterator[tuple[str, Sequence[Any]]]:
    """As `parts_of`, but a column at a time, which is quicker for many rows of one shape.

    Gives each column's path and its values with MISSING where a row has none. An object or a list is MISSING
    too where its parts follow as columns of their own.
    """
    waiting = [_fields('', rows)]
    while waiting:
        found = next(waiting[-1], None)
        if found is None:
            waiting.pop()
            continue
        name, values = found
        kinds = set(map(type, values))
        opened = set() if len(waiting) == depth_max else kinds & ({dict, list} if into_lists else {dict})
        if list in opened:
            waiting.append(_items(name + separator, _of_kind(list, values, kinds)))
        if dict in opened:
            waiting.append(_fields(name + separator, _of_kind(dict, values, kinds)))
        yield name, [MISSING if type(value) in opened else value for value in values] if opened else values


def _fields(prefix: str, objects: Sequence[Any]) -> Iterator[tuple[str, Sequence[Any]]]:
    names = objects[0] if objects else {}
    if len(set[str]().union(*objects)) > len(names):  # a set is quicker, but has no order
        names = dict.fromkeys(chain.from_iterable(objects))
    for name in names:
        yield prefix + name, [each.get(name, MISSING) for each in objects]


def _items(prefix: str, lists: Sequence[Any]) -> Iterator[tuple[str, Sequence[Any]]]:
    for at, items in enumerate(zip_longest(*lists, fillvalue=MISSING)):
        yield f'{prefix}{at}', items


def _of_kind(kind: type, values: Sequence[Any], kinds: set[type]) -> Sequence[Any]:
    empty = kind()
    return values if len(kinds) == 1 else [value if type(value) is kind else empty for value in values]


def _is_index(step: str) -> bool:
    return step.isascii() and step.isdigit() and len(step) <= _INDEX_DIGITS_MAX


def _may_build(row: Row, top: str, value: Any) -> bool:
    """Whether `put` may create objects. In a row with flat names such as "a.c", a new "a.b" should be flat too."""
    return value is not MISSING and (top in row or not any('.' in name for name in row))


def _can_hold(container: Any, steps: list[str], *, may_build: bool) -> bool:
    """Whether a value can be set at this path. Where the path meets a blank, that depends on `may_build`."""
    if container in (None, '', MISSING):
        return may_build
    if type(container) is not dict and descend(container, steps[:1]) is MISSING:
        return False
    return not steps[1:] or _can_hold(descend(container, steps[:1]), steps[1:], may_build=may_build)


def _with(container: Any, steps: list[str], value: Any) -> Any:
    copy = container.copy() if container else {}
    key = int(steps[0]) if type(container) is list else steps[0]
    copy[key] = _with(descend(copy, steps[:1]) or None, steps[1:], value) if steps[1:] else value
    if copy[key] is MISSING:
        del copy[key]
    return copy


def _copy_branch(source: Any, target: Any, steps: list[str]) -> None:
    for depth, step in enumerate(steps, 1):
        key = int(step) if type(source) is list else step
        if isinstance(key, int):
            target.extend([None] * (key + 1 - len(target)))  # keeps the element at its index
        source = source[key]
        if depth == len(steps):
            target[key] = source
        elif descend(target, [step]) in (MISSING, None):
            target[key] = type(source)()
        target = target[key]


def lies_in(name: str, others: Iterable[str]) -> bool:
    """Whether the column is one of the others, or a part of one."""
    return any(f'{name}.'.startswith(f'{other}.') for other in others)
