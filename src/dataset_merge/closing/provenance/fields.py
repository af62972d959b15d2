"""Reads the provenance fields of a row under one profile, and writes them as canonical JSON.

Whatever does not depend on the row is encoded only once, so that a row costs little more than its values.
"""

from collections.abc import Iterable
from typing import Any

import msgspec

from dataset_merge.closing.provenance.canonical import Spelt, canonical
from dataset_merge.closing.provenance.profiles import FIELDS, TABLES, VOLATILE, Pointer, RunFacts, escape
from dataset_merge.rows.paths import MISSING

PRESENT = 'present'
NULL = 'null'
ABSENT = 'missing'
_SHAPES_KEPT = 100


class FoundFields(msgspec.Struct, gc=False):
    fields: bytes
    """The members of the object `fields`, as JSON without the braces."""
    hashed: bytes
    """The members that the enriched hash covers."""
    states: tuple[str, ...]
    """The state of each field, in the order of FIELDS."""
    found_any: bool


class _Place:
    """Somewhere in a row that a field may be."""

    def __init__(self, name: str, pointer: str, classification: str) -> None:
        self.pointer = Pointer(pointer)
        self.if_null = _member(name, classification=classification, pointer=pointer, state=NULL, value=None)
        filled = _member(name, classification=classification, pointer=pointer, state=PRESENT, value=None)
        self.before_value = filled.removesuffix(b'null}')


class FieldReader:
    def __init__(self, profile: str, mappings: dict[str, str], run: RunFacts, marker: str | None) -> None:
        """`marker` is the pointer at which the rows name their profile."""
        self._members = [_without_the_row(name, run) for name in FIELDS]
        self._states = [_state_in(run, name) for name in FIELDS]
        self._sought: list[tuple[int, list[_Place], bool]] = []
        for at, name in enumerate(FIELDS):
            places = [_Place(name, mappings[name], 'user_supplied')] if name in mappings else []
            known = sorted(TABLES[profile].get(name, ()), key=lambda pointer: pointer != marker)
            places += [_Place(name, pointer, 'observed') for pointer in known]
            if places:
                self._sought.append((at, places, name not in VOLATILE))
        pointers = [place.pointer for _, places, _ in self._sought for place in places]
        self.pointers = list(dict.fromkeys(pointer.text for pointer in pointers))
        self._mapped = _tree_of(pointers)
        self._unmapped = dict[tuple[str, ...], bytes]()

    def read(self, row: Spelt) -> FoundFields:
        """A field comes from the first of its places that the row has, even if that holds null."""
        members = self._members.copy()
        states = self._states.copy()
        hashed = []
        found_any = False
        for at, places, is_hashed in self._sought:
            for place in places:
                if (value := place.pointer.find(row.value)) is MISSING:
                    continue
                if value is None:
                    members[at] = place.if_null
                    states[at] = NULL
                else:
                    members[at] = b'%b%b}' % (place.before_value, row.canonical_of(value))
                    states[at] = PRESENT
                if is_hashed:
                    hashed.append(members[at])
                found_any = True
                break
        return FoundFields(b','.join(members), b','.join(hashed), tuple(states), found_any)

    def unmapped(self, row: Spelt) -> bytes:
        """Gives pointers to the largest parts of the row that no field is read from, sorted so key order is ignored."""
        names = tuple(row.value)
        if known := self._unmapped.get(names):
            return known
        pointers: list[str] = []
        _collect_unmapped(row.value, self._mapped, '/', pointers)
        pointers.sort()
        spelt = row.canonical_of(pointers)
        # The row's names alone decide the answer, unless a pointer leads into one of its values.
        if len(self._unmapped) < _SHAPES_KEPT and not any(map(self._mapped.get, names)):
            self._unmapped[names] = spelt
        return spelt


_Tree = dict[str, '_Tree | None']
"""Some pointers as a tree of their steps. None marks where a pointer ends."""


def _tree_of(pointers: Iterable[Pointer]) -> _Tree:
    root: _Tree = {}
    # The longest come first, so that a pointer to a whole value replaces those to its parts.
    for pointer in sorted(pointers, key=lambda each: -len(each.steps)):
        branch = root
        for step in pointer.steps[:-1]:
            deeper = branch.get(step) or {}
            branch[step] = deeper
            branch = deeper
        branch[pointer.steps[-1]] = None
    return root


def _collect_unmapped(value: Any, mapped: _Tree, prefix: str, into: list[str]) -> None:
    parts = value if type(value) is dict else {str(index): part for index, part in enumerate(value)}
    for key in parts:
        pointer = prefix + (escape(key) if '/' in key or '~' in key else key)
        if key not in mapped:
            into.append(pointer)
        elif (branch := mapped[key]) is not None:
            if type(part := parts[key]) in (dict, list) and part:
                _collect_unmapped(part, branch, f'{pointer}/', into)
            else:
                into.append(pointer)


def _state_in(run: RunFacts, name: str) -> str:
    if name not in run:
        return ABSENT
    return NULL if run[name] is None else PRESENT


def _without_the_row(name: str, run: RunFacts) -> bytes:
    if name not in run:
        return _member(name, classification='unknown', state=ABSENT)
    return _member(name, classification='derived', state=_state_in(run, name), value=run[name])


def _member(name: str, **entry: Any) -> bytes:
    return canonical({name: entry})[1:-1]
