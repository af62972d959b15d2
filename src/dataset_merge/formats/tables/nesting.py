"""Columns such as `authorMeta/id` and `tags/0`, as Apify exports them, made into nested JSON a column at a time."""

import re
from collections import Counter
from collections.abc import Container, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import groupby

import numpy as np

from dataset_merge.formats.tables.cells import Cells, Mask, Pieces, Texts, either, joined
from dataset_merge.formats.tables.columns import Column
from dataset_merge.rows import codec

_PATH = re.compile(r'[^/]+(?:(?<!\s)/(?!\s)[^/]+){1,100}')  # "Price / unit" is a name that somebody typed


@dataclass
class Branch:
    own: int | None = None
    """The index of the column with exactly this path. An export has parts too if only some rows hold a nested value."""
    below: list[int] = field(default_factory=list)
    parts: dict[str, 'Branch'] = field(default_factory=dict)

    @classmethod
    def of(cls, names: Sequence[str], named: Container[str] = ()) -> 'Branch':
        """Builds the tree of a header's names.

        A name that the input has `named` with its slashes stays flat, and one named with dots is a path. Any other name
        with a space, such as "Zip/Postal code", is a path only if another shares its first step, or a step is 0.
        """
        root = cls()
        paths = {name: name.split('/') for name in names if _PATH.fullmatch(name) and name not in named}
        sharing = Counter(steps[0] for steps in paths.values())
        for at, name in enumerate(names):
            branch = root
            steps = paths.get(name, [name])
            is_a_path = ' ' not in name or sharing[steps[0]] > 1 or '0' in steps or '.'.join(steps) in named
            for step in steps if is_a_path else [name]:
                branch.below.append(at)
                branch = branch.parts.setdefault(step, cls())
            branch.own = at
        return root

    @property
    def items(self) -> list['Branch']:
        """The parts in order if they are numbered from 0, as a list's items are. Otherwise there are none."""
        indexes = list(map(str, range(len(self.parts)))) if '0' in self.parts else []
        return [self.parts[index] for index in indexes] if self.parts.keys() == set(indexes) else []

    def columns(self, prefix: str = '') -> Iterator[tuple[str, int]]:
        for step, part in self.parts.items():
            if part.own is not None:
                yield prefix + step, part.own
            yield from part.columns(f'{prefix}{step}/')

    @property
    def indexes(self) -> list[int]:
        """Those of its own column and of all below it."""
        return self.below if self.own is None else [self.own, *self.below]

    def example(self) -> object:
        if items := self.items:
            return [item.example() for item in items]
        return {name: part.example() for name, part in self.parts.items()} or ''

    def column_at(self, name: str) -> int | None:
        """The index of the column whose cell is the value at this path in every row, or None if there is none."""
        branch = self
        for step in [name] if name in self.parts else name.split('.'):
            if branch.own is not None or (branch is not self and branch.items) or step not in branch.parts:
                return None
            branch = branch.parts[step]
        return None if branch.parts else branch.own


def side_by_side(names: Sequence[str]) -> list[str]:
    """The distinct names in order, except that the columns of one nested field are brought together."""
    return [name for name, _ in Branch.of(names).columns()]


class JsonRows:
    def __init__(self, columns: Mapping[int, Column], count: int, optional: Container[int]) -> None:
        """A column whose index is in `optional` appears only in the rows that fill it."""
        self._columns = columns
        self._count = count
        self._optional = optional

    def of(self, fields: dict[str, Branch]) -> Texts:
        return self._whole(self._object(fields))

    def _object(self, fields: dict[str, Branch]) -> Pieces:
        pieces: Pieces = []
        has_comma: Mask | bool = False
        for name, part in fields.items():
            comma = either(has_comma, ',', '') if isinstance(has_comma, np.ndarray) else ',' * has_comma
            member = [comma, _name(name), *self._value(part)]
            if part.own in self._optional:
                is_there = self._has_own_value(part)
                pieces.append(either(is_there, self._whole(member), ''))
                has_comma = has_comma is True or is_there | has_comma
            else:
                pieces += member
                has_comma = True
            if part.parts and (has_both := self._has_both(part)).any():  # write both the cell and its parts
                flat = [[',', _name(path), *self._cell(at)] for path, at in part.columns(f'{name}/')]
                pieces.append(either(has_both, self._whole([piece for each in flat for piece in each]), ''))
        return ['{', *pieces, '}']

    def _value(self, branch: Branch) -> Pieces:
        if branch.own is None:
            return self._nested(branch)
        if not branch.parts:
            return self._cell(branch.own)
        is_nested = self._any_filled(branch.below) & ~self._has_own_value(branch)
        return [either(is_nested, self._whole(self._nested(branch)), self._whole(self._cell(branch.own)))]

    def _nested(self, branch: Branch) -> Pieces:
        if not (items := branch.items):
            return self._object(branch.parts)
        pieces: Pieces = []
        is_there = self._any_filled([])
        cannot_be_a_list = is_there
        for at, item in reversed(list(enumerate(items))):  # a list ends at its last filled cell
            is_there = is_there | self._has_own_value(item) | self._any_filled(item.below)
            cannot_be_a_list = cannot_be_a_list | self._has_both(item)
            if is_there.any():
                piece = self._whole([',' if at else '', *self._value(item)])
                pieces.append(piece if is_there.all() else either(is_there, piece, ''))
        pieces = ['[', *reversed(pieces), ']']
        if cannot_be_a_list.any():
            return [either(cannot_be_a_list, self._whole(self._object(branch.parts)), self._whole(pieces))]
        return pieces

    def _cell(self, at: int) -> Pieces:
        return self._columns[at].as_json()

    def _has_own_value(self, branch: Branch) -> Mask:
        return self._any_filled([] if branch.own is None else [branch.own])

    def _has_both(self, branch: Branch) -> Mask:
        if branch.own is None or not branch.parts:
            return self._any_filled([])
        return self._has_own_value(branch) & self._any_filled(branch.below)

    def _any_filled(self, columns: list[int]) -> Mask:
        return any_filled([self._columns[at] for at in columns], self._count)

    def _whole(self, pieces: Pieces) -> Texts:
        runs = groupby(pieces, lambda piece: type(piece) is str)
        merged = [piece for is_fixed, run in runs for piece in ([''.join(run)] if is_fixed else run)]
        if all(type(piece) is str for piece in merged):
            merged.append(either(self._any_filled([]), '', ''))
        return joined(merged)


def any_filled(columns: Sequence[Column], count: int) -> Mask:
    """Only the columns of a CSV file or a sheet are parts of a nested field, or have no name."""
    is_filled = np.zeros(count, bool)
    for cells in columns:
        assert isinstance(cells, Cells)  # noqa: S101
        is_filled |= cells.is_filled
    return is_filled


def _name(name: str) -> str:
    return f'{codec.dumps(name).decode()}:'
