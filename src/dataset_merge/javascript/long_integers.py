"""JavaScript rounds integers beyond 2^53. This puts the digits back into those that a function leaves in place."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import chain, repeat
from typing import Any

from dataset_merge.rows.batch import Batch
from dataset_merge.rows.columns import picked
from dataset_merge.rows.paths import MISSING, descend
from dataset_merge.rows.spelling import spell_number
from dataset_merge.rows.values import NUMBERS

_SAFE_MAX = 2**53 - 1
_DOUBLE_MAX = 10**308
_DOUBLE_DIGITS_MAX = 17
# With every digit made a 1, a long number is a fixed text, which is five times as quick to search for.
_DIGITS_AS_ONES = bytes.maketrans(b'023456789.', b'1' * 10)
_LONG_RUN = b'1' * 16
_LONG_NUMBER = re.compile(_LONG_RUN + rb'+(?:e\+1+)?')
_is_a_number = re.compile(r'\d+(?:\.\d+e\+\d+)?').fullmatch

Exact = int | dict[str, 'Exact']
"""A long integer, or just those parts of a list or an object that lead to one."""


class LongIntegers:
    def __init__(self, rounded_before: dict[float, int]) -> None:
        """`rounded_before` is shared by a function's calls, as its pages must not round two keys to one either."""
        self._rounded_before = rounded_before
        self._by_row: dict[int, dict[str, Exact]] = {}
        self._rounded: set[float] = set()
        self._first_rounded_to: dict[float, int] = {}
        self._shared: set[str] = set()
        """How JavaScript writes the numbers to which it rounds several integers."""
        self._restored: list[int] = []
        self.has_lost_digits = False

    def note(self, first_number: int, lines: list[bytes], fields: Sequence[str]) -> None:
        """Notes the long integers in rows that go to the function. `fields` are the top-level fields that have any."""
        for name, values in zip(fields, Batch(lines).columns(fields) if fields else (), strict=True):
            for number, exact in enumerate(map(self._exact_parts, values), first_number):
                if exact:
                    self._by_row.setdefault(number, {})[name] = exact

    def restore(self, batch: Batch, numbers: list[int]) -> list[str]:
        """Puts the digits back into rows that the function returned, and gives the fields in which it did so.

        `numbers` has, for each row, the number of the row that it came from.
        """
        if not self._by_row:
            return []
        noted = list(map(self._by_row.get, numbers, repeat({})))
        self._restored = []
        fields = list(dict.fromkeys(chain.from_iterable(noted)))
        batch.rows(opening=fields)
        for name, values in zip(fields, batch.columns(fields), strict=True):
            batch.put(name, list(map(self._with_digits, values, map(dict.get, noted, repeat(name)))))
        batch.rewrite(batch.lines())
        self.has_lost_digits = self.has_lost_digits or self._holds_a_rounded_one(b'\n'.join(batch.lines()))
        return fields

    def may_have_merged_keys(self, batch: Batch, key_fields: Sequence[str]) -> bool:
        """Whether a rounded number that stands for several integers is in these fields, or with none in the rows."""
        if not self.has_lost_digits:
            return False
        self._rounded_before.update(self._first_rounded_to)  # later calls need only those of a call that lost digits
        self._first_rounded_to = {}
        if not self._shared:
            return False
        text = b'\n'.join(picked(batch.lines(), key_fields) if key_fields else batch.lines())
        return not self._shared.isdisjoint(_long_numbers_in(text, text.translate(_DIGITS_AS_ONES)))

    def _exact_parts(self, value: Any) -> Exact | None:
        if type(value) is int:
            if not _SAFE_MAX < (size := abs(value)) < _DOUBLE_MAX:
                return None
            if not _is_as_javascript_writes(str(size)):
                self._rounded.add(float(size))
            rounded = float(value)
            if (self._rounded_before.get(rounded) or self._first_rounded_to.setdefault(rounded, value)) != value:
                self._shared.add(spell_number(abs(rounded)))
            return value
        if type(value) is not dict and type(value) is not list:
            return None
        parts = value.items() if type(value) is dict else enumerate(value)
        return {str(step): exact for step, part in parts if (exact := self._exact_parts(part))}

    def _with_digits(self, value: Any, exact: Exact | None) -> Any:
        if isinstance(exact, dict):
            for step, its_exact in exact.items():
                if (part := descend(value, [step])) is not MISSING:
                    value[int(step) if type(value) is list else step] = self._with_digits(part, its_exact)
        elif exact and type(value) in NUMBERS and float(value) == float(exact):
            self._restored.append(abs(exact))
            return exact
        return value

    def _holds_a_rounded_one(self, text: bytes) -> bool:
        shapes = text.translate(_DIGITS_AS_ONES)
        if shapes.count(_LONG_RUN) <= len(self._restored):
            return False
        found = Counter(_long_numbers_in(text, shapes))
        others = filter(_is_a_number, found - Counter(map(str, self._restored)))
        return any(float(number) in self._rounded and _is_as_javascript_writes(number) for number in others)


def _long_numbers_in(text: bytes, shapes: bytes) -> Iterator[str]:
    """`shapes` is the text with its digits as ones."""
    return (text[slice(*match.span())].decode() for match in _LONG_NUMBER.finditer(shapes))


def _is_as_javascript_writes(number: str) -> bool:
    may_be = 'e' in number or len(number.rstrip('0')) <= _DOUBLE_DIGITS_MAX
    return may_be and spell_number(float(number)) == number
