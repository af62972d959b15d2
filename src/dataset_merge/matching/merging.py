"""For `keep: merged`: keeps the later copies on the disk, and fills the first from them without inventing a value."""

from collections.abc import Iterable, Iterator
from itertools import chain, groupby
from operator import itemgetter
from typing import Any

import numpy as np

from dataset_merge.rows import codec
from dataset_merge.rows.meanings import Notation, likely_meaning_of
from dataset_merge.rows.ordering import are_alike
from dataset_merge.rows.spelling import spell, spell_sorted
from dataset_merge.rows.values import NUMBERS, is_blank, is_placeholder
from dataset_merge.spill.index import Numbers, fetched_in_pieces
from dataset_merge.spill.scratch import Scratch

_CODE_DIGITS_MIN = 5
_SCALARS = {str, bool, *NUMBERS}


class LaterCopies:
    def __init__(self, scratch: Scratch) -> None:
        self._budget = scratch.budget
        self._rows = scratch.store(starts_in_memory=True)
        self._added = [np.zeros(0, np.intp)]

    def add(self, winners: Numbers, lines: list[bytes]) -> None:
        self._added.append(winners)
        self._rows.add(lines)

    def finish_adding(self) -> None:
        winners = np.concatenate(self._added)
        self._added = []
        self._numbers = np.argsort(winners, kind='stable')
        self._winners = winners[self._numbers]

    def sizes(self, start: int, stop: int) -> Numbers:
        """Gives, for each row from `start` to `stop`, the size of its copies in bytes."""
        span = slice(*self._winners.searchsorted([start, stop]))
        sizes = self._rows.sizes(self._numbers[span])
        return np.bincount(self._winners[span] - start, sizes, stop - start).astype(np.intp)

    def by_winner(self, start: int, stop: int) -> Iterator[tuple[int, Iterator[bytes]]]:
        """Yields each row from `start` to `stop` that has copies, and those copies in order."""
        span = slice(*self._winners.searchsorted([start, stop]))
        pieces = fetched_in_pieces(self._rows, self._numbers[span], self._budget)
        pairs = zip(self._winners[span].tolist(), chain.from_iterable(pieces), strict=True)
        return ((winner, map(itemgetter(1), copies)) for winner, copies in groupby(pairs, itemgetter(0)))


def merged(first: bytes, later: Iterable[bytes], notation: Notation) -> bytes:
    row = codec.parse_row(first)
    merging = _Merging(notation)
    for other in later:
        merging.fill(row, codec.parse_row(other))
    return codec.dumps(row)


class _Merging:
    """Each copy costs time in proportion to its own size, and not to all that has been gathered."""

    def __init__(self, notation: Notation) -> None:
        self._notation = notation
        self._lists: dict[int, tuple[list[Any], set[str] | None]] = {}
        """Holds each list met so far by its `id`, with what `_spellings_in` says of it."""

    def fill(self, row: codec.Row, other: codec.Row) -> None:
        for name, value in other.items():
            held = row.setdefault(name, value)
            if held is value or (type(held) in _SCALARS and not is_blank(held)) or is_blank(value):
                continue
            if id(held) not in self._lists and is_blank(held):
                row[name] = value
            elif type(held) is type(value) is dict and self._agree(held, value):
                self.fill(held, value)
            elif (
                type(held) is type(value) is list
                and (known := self._spellings_in(held)) is not None
                and not self._is_numbers(value)
            ):
                for item in value:
                    if (text := _spelling(item)) not in known and not is_blank(item):
                        known.add(text)
                        held.append(item)

    def _agree(self, held: Any, value: Any) -> bool:
        """Says whether two values agree wherever both are filled. Lists that can be united never disagree."""
        if is_blank(value) or (id(held) not in self._lists and is_blank(held)):
            return True
        if type(held) is type(value) is dict:
            return all(self._agree(held.get(name), part) for name, part in value.items())
        can_be_united = type(held) is type(value) is list and self._spellings_in(held) is not None
        return can_be_united or are_alike(held, value, self._notation)

    def _spellings_in(self, held: list[Any]) -> set[str] | None:
        """Gives the spellings of a list's elements, or None for a list of numbers, which is never added to."""
        if id(held) not in self._lists:
            self._lists[id(held)] = held, None if self._is_numbers(held) else set(map(_spelling, held))
        return self._lists[id(held)][1]

    def _is_numbers(self, value: Any) -> bool:
        """Recognises lists such as coordinates, in which order has a meaning. Text such as "94107" is a code."""
        if type(value) is list:
            real = [item for item in value if not is_placeholder(item)]
            return bool(real) and all(map(self._is_numbers, real))
        is_a_code = type(value) is str and value.isdecimal() and len(value) >= _CODE_DIGITS_MIN
        return not is_a_code and type(likely_meaning_of(value)) in NUMBERS


def _spelling(value: Any) -> str:
    return spell_sorted(value) if type(value) in (list, dict) else spell(value)
