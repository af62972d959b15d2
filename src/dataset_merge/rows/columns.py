"""Reads a few columns out of many rows without parsing the rest."""

import re
from collections import deque
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import lru_cache
from itertools import chain, repeat
from operator import itemgetter
from typing import Any

import msgspec
from msgspec.structs import astuple

from dataset_merge.rows import codec
from dataset_merge.rows.paths import MISSING, descend, get, pick

_UNFIT_FOR_A_STRUCT = re.compile(r'["\\\x00-\x1f\ud800-\udfff]')
_NO_OBJECT = list[Any] | str | float | bool | None
_DEPTH_MAX = 8
_PARTS_OF_AN_ODD_BATCH = 64
_FIRST_LOOK_ROWS = 16
_LOOK_ROWS_MAX = 1024
_STRUCT_FIELDS_MAX = 200


class Columns:
    def __init__(self, names: Sequence[str]) -> None:
        self._names = list(names)
        tree = _Tree()
        self._routes = [(tree.route([name]), tree.route(name.split('.')) if '.' in name else None) for name in names]
        is_fit = not any(map(_UNFIT_FOR_A_STRUCT.search, names))
        self._decode = msgspec.json.Decoder(tree.struct()).decode if is_fit else None

    @staticmethod
    @lru_cache(maxsize=1024)
    def of(*names: str) -> 'Columns':
        return Columns(names)

    def read(self, rows: Sequence[bytes]) -> list[list[Any]]:
        """A list of values for each name, with MISSING where a row has none."""
        if self._decode:
            with suppress(*codec.REFUSALS):
                decoded = list(map(self._decode, rows))
                return [_column(decoded, *routes) for routes in self._routes]
        if self._decode and len(rows) > 1:  # retry in parts, so that only a refused row is parsed whole
            step = len(rows) // _PARTS_OF_AN_ODD_BATCH or 1
            parts = [self.read(rows[start : start + step]) for start in range(0, len(rows), step)]
            return [list(chain.from_iterable(column)) for column in zip(*parts, strict=True)]
        parsed = list(map(codec.parse_row, rows))
        return [[get(row, name) for row in parsed] for name in self._names]


@dataclass
class _Tree:
    """The parts of a row that are wanted. The parser skips the others."""

    slot: str = ''
    parts: dict[str, '_Tree'] = field(default_factory=dict)
    is_whole: bool = False

    def route(self, steps: list[str]) -> '_Route':
        branch = self
        route = []
        for depth, step in enumerate(steps):
            branch.is_whole |= bool(depth) and (step.isdigit() or depth > _DEPTH_MAX)  # a number may index a list
            route.append((branch, step))
            branch = branch.parts.setdefault(step, _Tree(f'slot{len(branch.parts)}'))
        branch.is_whole = True
        return route

    def struct(self) -> Any:
        fields = [
            (part.slot, Any if part.is_whole else part.struct() | _NO_OBJECT, MISSING) for part in self.parts.values()
        ]
        return msgspec.defstruct(
            'Slots', fields, rename={part.slot: name for name, part in self.parts.items()}, gc=False
        )


_Route = list[tuple[_Tree, str]]


def _column(decoded: list[Any], as_a_name: _Route, as_a_path: _Route | None) -> list[Any]:
    literal = _followed(decoded, as_a_name)
    if not as_a_path:
        return literal
    nested = _followed(decoded, as_a_path)
    if literal.count(MISSING) == len(literal):
        return nested
    return [other if value is MISSING else value for value, other in zip(literal, nested, strict=True)]


def _followed(values: list[Any], route: _Route) -> list[Any]:
    if not any(branch.is_whole for branch, _ in route):
        with suppress(AttributeError):  # in some row, the path leads through a value that is not an object
            return _getter('.'.join([branch.parts[step].slot for branch, step in route]))(values)
    for depth, (branch, step) in enumerate(route):
        if branch.is_whole:
            return list(map(descend, values, repeat([step for _, step in route[depth:]])))
        values = list(map(getattr, values, repeat(branch.parts[step].slot), repeat(MISSING)))
    return values


@lru_cache(maxsize=1024)
def _getter(slots: str) -> Callable[[list[Any]], list[Any]]:
    """Compiled, it is three times as quick as `attrgetter`. The slots' names are ours, and never a user's."""
    return eval(f'lambda structs: [struct.{slots} for struct in structs]')  # type: ignore[no-any-return]  # noqa: S307


def names_in(rows: Sequence[bytes]) -> dict[str, None]:
    """The rows' top-level names, in order of first use.

    Checking that rows have no new name is quicker than listing their names, so that is tried first.
    """
    names: dict[str, None] = {}
    start = 0
    size = _FIRST_LOOK_ROWS
    while piece := rows[start : start + size]:
        if not (start and _have_only(piece, tuple(names))):
            names |= dict.fromkeys(chain.from_iterable(map(codec.split_fields, piece)))
        start += size
        size = min(4 * size, _LOOK_ROWS_MAX)
    return names


def picked(rows: Sequence[bytes], names: Sequence[str]) -> list[bytes]:
    """Each row cut down to the named columns that it has, in the order of `names`."""
    if any('.' in name for name in names):
        return [codec.dumps(pick(codec.parse_row(row), names)) for row in rows]
    if struct := _struct_of(tuple(names)):
        with suppress(*codec.REFUSALS):
            return codec.dump_rows(list(map(msgspec.json.Decoder(struct).decode, rows)))
    return codec.dump_rows([pick(row, names) for row in codec.split_rows(rows)])


def picked_or_null(rows: Sequence[bytes], names: Sequence[str]) -> list[bytes]:
    """As `picked` for top-level fields, but each row gets all of them."""
    if struct := _struct_of(tuple(names), fills_with_null=True):
        with suppress(*codec.REFUSALS):
            return codec.dump_rows(list(map(msgspec.json.Decoder(struct).decode, rows)))
    return codec.dump_rows([{name: row.get(name) for name in names} for row in codec.split_rows(rows)])


def renamed(rows: Sequence[bytes], new_names: dict[str, str], dropped: Sequence[str]) -> list[bytes] | None:
    """Each row with its top-level fields renamed, in the order of `new_names`.

    Gives None if some row has a field that is neither renamed nor dropped.
    """
    old = _struct_of((*new_names, *dropped), forbids_others=True)
    new = _struct_of(tuple(new_names.values()))
    if old and new:
        with suppress(*codec.REFUSALS):
            decode = msgspec.json.Decoder(old).decode
            kept = len(new_names)
            return codec.dump_rows([new(*astuple(decode(row))[:kept]) for row in rows])
    split = codec.split_rows(rows)
    places = {name: place for place, name in enumerate(new_names)}
    if not {*new_names, *dropped}.issuperset(chain.from_iterable(split)):
        return None
    in_order = (sorted(filter(places.__contains__, row), key=places.__getitem__) for row in split)
    return codec.dump_rows(
        [{new_names[name]: row[name] for name in names} for row, names in zip(split, in_order, strict=True)]
    )


def as_columns(rows: list[codec.Row]) -> dict[str, list[Any]] | None:
    """None unless there are rows, and all have the same fields in the same order."""
    if len(set(map(tuple, rows))) != 1:
        return None
    return {name: list(map(itemgetter(name), rows)) for name in rows[0]}


def _have_only(rows: Sequence[bytes], names: tuple[str, ...]) -> bool:
    if struct := _struct_of(names, forbids_others=True):
        with suppress(*codec.REFUSALS):
            deque(map(msgspec.json.Decoder(struct).decode, rows), maxlen=0)
            return True
    return False


@lru_cache(maxsize=16)
def _struct_of(
    names: tuple[str, ...], *, forbids_others: bool = False, fills_with_null: bool = False
) -> type[msgspec.Struct] | None:
    """A struct that holds these fields unparsed, twice as quick as a dict. None if a struct cannot have these names."""
    if len(names) > _STRUCT_FIELDS_MAX or any(map(_UNFIT_FOR_A_STRUCT.search, names)) or len(set(names)) < len(names):
        return None
    slots = {f'slot{number}': name for number, name in enumerate(names)}
    fields = [(slot, msgspec.Raw, None if fills_with_null else MISSING) for slot in slots]
    return msgspec.defstruct('Fields', fields, rename=slots, forbid_unknown_fields=forbids_others, gc=False)
