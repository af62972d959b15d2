"""People's answers about pairs of rows.

A row is known by a fingerprint of its compared values, and a pair by the two fingerprints. An answer therefore holds in
any run that has rows with those values.
"""

import re
from collections.abc import Iterable

import numpy as np
from numpy.typing import NDArray
from xxhash import xxh3_64_intdigest

from dataset_merge.contract.work import Sources
from dataset_merge.errors import Code, RunError
from dataset_merge.matching.links import Answered, Groups, Links, chained, links_without_conflict, touching
from dataset_merge.rows.keys import Keys
from dataset_merge.rows.paths import MISSING
from dataset_merge.rows.spelling import spell
from dataset_merge.rows.values import is_blank
from dataset_merge.sources.wanted import DECISIONS

Fingerprints = NDArray[np.uint64]
Pair = tuple[int, int]

_PAIR = re.compile(r'p([0-9a-f]{16})-([0-9a-f]{16})')
_MEANINGS = {'yes': True, 'true': True, 'no': False, 'false': False}


def fingerprints_of(keys: Keys) -> Iterable[int]:
    columns = keys.values or {str(at): texts for at, texts in enumerate(keys.components)}
    for row in zip(*columns.values(), strict=True):
        cells = zip(columns, row, strict=True)
        text = '\n'.join(f'{name}\t{spell(value).strip()}' for name, value in cells if not is_blank(value))
        yield xxh3_64_intdigest(text.encode('utf-8', 'surrogatepass'))


def name_of(one: int, other: int) -> str:
    """It starts with a letter, so that a spreadsheet leaves it alone."""
    return f'p{min(one, other):016x}-{max(one, other):016x}'


async def read_answers(sources: Sources) -> dict[Pair, bool]:
    answers = dict[Pair, bool]()
    for extent in sources.extents(DECISIONS):
        has_the_column = extent.start == extent.stop
        async for batch in sources.read(DECISIONS, None, extent.start, extent.stop):
            for origin, name, same in zip(batch.origins, *batch.columns(['pair', 'same']), strict=True):
                has_the_column |= same is not MISSING and name is not MISSING
                if not is_blank(same):
                    _note(answers, spell(name), spell(same), f'Row {origin - extent.start + 1:,} of {extent.label}')
        if not has_the_column:
            raise RunError(
                Code.FIELD_NOT_FOUND,
                f'{extent.label} in "matchDecisions" needs the columns "pair" and "same". Start from the rows of '
                '"output": "questions".',
            )
    return answers


def _note(answers: dict[Pair, bool], name: str, same: str, where: str) -> None:
    found = _PAIR.fullmatch(name.strip().lower())
    meaning = _MEANINGS.get(same.strip().lower())
    if not found:
        raise RunError(Code.DATA_ERROR, f'{where} has a "pair" that no run has written. Copy it again as it was.')
    if meaning is None:
        raise RunError(Code.DATA_ERROR, f'{where} should have yes, no or nothing in "same".')
    one, other = sorted(int(half, 16) for half in found.groups())
    if answers.setdefault((one, other), meaning) != meaning:
        raise RunError(Code.DATA_ERROR, f'{where} contradicts an earlier answer about its "pair". Remove one of them.')


class Answers:
    """The answers about the rows of this run."""

    def __init__(self, given: dict[Pair, bool], fingerprints: Fingerprints) -> None:
        self._fingerprints = fingerprints
        known = np.array(sorted({half for pair in given for half in pair}), np.uint64)
        rows = np.flatnonzero(np.isin(fingerprints, known))
        self._marks: Groups = np.full(len(fingerprints), -1)
        self._marks[rows] = known.searchsorted(fingerprints[rows])
        rows_with = dict[int, list[int]]()
        for row, fingerprint in zip(rows.tolist(), fingerprints[rows].tolist(), strict=True):
            rows_with.setdefault(fingerprint, []).append(row)
        present = {pair: same for pair, same in sorted(given.items()) if rows_with.keys() >= set(pair)}
        self.about_absent_rows = len(given) - len(present)
        self.names = {name_of(*pair) for pair in given}
        self.pairs: Answered = _links(
            [(rows_with[one][0], rows_with[other][-1], same) for (one, other), same in present.items()]
        )
        agreed = [[*rows_with[one], *rows_with[other]] for (one, other), same in present.items() if same]
        self.agreed = _links([(first, row, 1) for first, *others in agreed for row in others if row != first])
        refused = self.pairs.where(self.pairs.certainty == 0)
        self._refused = set(zip(self._marks[refused.one].tolist(), self._marks[refused.other].tolist(), strict=True))

    def respected(self, links: Links) -> Links:
        """Drops the least certain links that would put two rows into a group against an answer."""
        together = chained(len(self._marks), [links])
        is_at_stake = touching(together, self._marks >= 0) & bool(self._refused)
        # Rows with the same values may be linked only through a row that is now kept from them.
        rows = np.flatnonzero(is_at_stake)
        alike = np.stack([together[rows].astype(np.uint64), self._fingerprints[rows]])
        _, firsts, numbers = np.unique(alike, axis=1, return_index=True, return_inverse=True)
        among_equals = Links(rows, rows[firsts[numbers.ravel()]], np.ones(len(rows)))
        at_stake = links.where(is_at_stake[links.one])
        ends = np.sort([self._fingerprints[at_stake.one], self._fingerprints[at_stake.other]], axis=0)
        in_order = Links.joined([among_equals, at_stake.where(np.lexsort((*ends, -at_stake.certainty)))])
        is_taken = links_without_conflict(in_order, self._marks, self._is_refused)
        return Links.joined([links.where(~is_at_stake[links.one]), in_order.where(is_taken)])

    def _is_refused(self, ours: frozenset[int], theirs: frozenset[int]) -> bool:
        return any((min(one, other), max(one, other)) in self._refused for one in ours for other in theirs)


def _links(triples: list[tuple[int, int, int]]) -> Links:
    one, other, certainty = np.array(triples, np.intp).reshape(-1, 3).T
    return Links(one, other, certainty.astype(float))
