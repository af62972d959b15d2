"""Finds the fields that name a thing: its copies agree on them, and different things do not."""

from collections import Counter
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass
from enum import Enum, auto
from itertools import combinations
from typing import Any, NamedTuple

from dataset_merge.errors import RunError
from dataset_merge.inspection.columns import NORMALISERS_FOR, Column, Role
from dataset_merge.inspection.spellings import may_be_spelt_twice
from dataset_merge.rows.normalisers import UNMATCHABLE, Normaliser, normaliser, parsers_for
from dataset_merge.rows.values import NUMBERS

_PAIRS_MAX = 120
_WITNESSES_MAX = 40
_WEIGHTS = {Role.TEXT: 1, Role.LINK: 1, Role.EMAIL: 1, Role.ID: 1, Role.PHONE: 0.7}
_WEIGHTS |= {Role.MEDIA: 0.5, Role.DATE: 0.5, Role.AMOUNT: 0.3}
_WEIGHT_OF_AN_UNPROVEN_ID = 0.55
_WEIGHT_OF_A_CATALOGUE_NUMBER = 4
_CODE_LENGTH_MIN = 5
_UNLIKELY_TO_AGREE_FROM = 20

RowPair = tuple[int, int]
_MERIT = {Role.ID: 0.8, Role.LINK: 0.9, Role.EMAIL: 0.8, Role.PHONE: 0.6, Role.TEXT: 0.55, Role.MEDIA: 0.3}
_MERIT_OF_TWO_FIELDS = 0.5
_GOOD = 0.5
_POOR = 0.15
_SINGLES_MAX = 16
_PARTS_MAX = 7
_TRUE_COPIES_FOR_A_FALSE_ONE = 50


class Verdict(Enum):
    SAME = auto()
    DIFFERENT = auto()
    UNCLEAR = auto()


class Witness(NamedTuple):
    """A column outside the key, and how much it counts when two rows agree or differ in it."""

    column: Column
    values: Sequence[Any]
    distinct: int
    weight: float
    can_tell_apart: bool = True


class Evidence:
    def __init__(self, columns: Sequence[Column]) -> None:
        telling = [column for column in columns if column.role is not Role.NONE]
        telling.sort(key=lambda column: (-_WEIGHTS[column.role], -len(column.counts)))
        self._witnesses = list(map(_as_a_witness, telling[:_WITNESSES_MAX]))

    def verdicts_on(
        self, names: Sequence[str], keys: Sequence[Hashable], *, told_apart_by: Sequence[Hashable] = ()
    ) -> dict[RowPair, Verdict]:
        """Judges a sample of the pairs of rows that have the same key. `names` are the key's own columns."""
        distinct = len(set(keys) - {None})
        last = dict[Hashable, int]()
        pairs = []
        for row, key in enumerate(keys):
            if key is not None and key in last:
                pairs.append((last[key], row))
            last[key] = row
        if told_apart_by:
            pairs = [(one, other) for one, other in pairs if told_apart_by[one] != told_apart_by[other]]
        others = [witness for witness in self._witnesses if witness.column.name not in names]
        witnesses = [
            witness for witness in others if 2 * witness.distinct >= distinct or witness.column.names_a_variant
        ]
        # A column with far fewer values than the key may change between scrapes, as a search term does.
        # So it counts only when it agrees.
        weak = [
            witness for witness in others if witness not in witnesses and witness.distinct >= _UNLIKELY_TO_AGREE_FROM
        ]
        witnesses += [witness._replace(weight=witness.weight / 2, can_tell_apart=False) for witness in weak]
        return {pair: _verdict(pair, keys[pair[0]], witnesses) for pair in pairs[:: 1 + len(pairs) // _PAIRS_MAX]}


def _as_a_witness(column: Column) -> Witness:
    values = column.values
    distinct = len(column.counts)
    weight = _WEIGHTS[column.role]
    if column.role in (Role.LINK, Role.MEDIA):  # where the path names the thing, the query only says how it was found
        paths = [value and str(value).partition('?')[0] for value in values]
        values, distinct = (
            (paths, len(set(paths)))
            if len(set(paths)) > min(_UNLIKELY_TO_AGREE_FROM, distinct / 2)
            else (values, distinct)
        )
    is_decisive = column.role is Role.ID and column.is_a_catalogue_number
    if is_decisive or (column.names_a_variant and column.role is not Role.AMOUNT):  # all that variants differ in
        weight = _WEIGHT_OF_A_CATALOGUE_NUMBER
    elif column.role is Role.ID and distinct == len(column.filled):  # it may be made anew in each scrape
        weight = _WEIGHT_OF_AN_UNPROVEN_ID
    return Witness(column, values, distinct, weight)


def _verdict(pair: RowPair, key: Hashable, witnesses: list[Witness]) -> Verdict:
    agreeing = 0.0
    differing = 0.0
    alike = set[Role]()
    unlike = set[Role]()
    for column, values, _, weight, can_tell_apart in witnesses:
        one = values[pair[0]]
        other = values[pair[1]]
        if one is None or other is None:
            continue
        if one == other or _bare(one) == _bare(other):
            agreeing += weight
            alike.add(column.role)
        elif not can_tell_apart:
            unlike.update([column.role] if column.role is Role.DATE else ())
        elif column.role is Role.AMOUNT:
            differing += weight * _are_far_apart(*column.meanings([one, other]))
        else:
            unlike.add(Role.ID if column.names_a_variant else column.role)
            differing += (
                weight / 2 if column.role is Role.LINK and _both_contain(str(key), str(one), str(other)) else weight
            )
    if alike >= {Role.DATE} and alike & {Role.ID, Role.LINK} and unlike <= {Role.TEXT, Role.MEDIA}:
        return Verdict.SAME  # the same ID or link and the same date, so the text was edited
    if unlike >= {Role.ID, Role.DATE, Role.TEXT}:
        return Verdict.DIFFERENT
    # A review repeats all the columns of its place, so a few that differ must outweigh many that agree.
    if differing > 0.6 * agreeing + 0.35 or (differing >= 1 and differing > 0.2 * agreeing):
        return Verdict.DIFFERENT
    return Verdict.SAME if agreeing >= 1 else Verdict.UNCLEAR


def _bare(value: Any) -> str:
    return ''.join(str(value).casefold().split()).rstrip('/')


def _both_contain(key: str, one: str, other: str) -> bool:
    """Two links with a product's code in them may be two ways to it."""
    return len(key) >= _CODE_LENGTH_MIN and key in one and key in other


def _are_far_apart(one: Any, other: Any) -> bool:
    """Says whether two numbers differ by more than a price or a count usually moves between two scrapes."""
    return {type(one), type(other)} <= NUMBERS and 3 * abs(one - other) > max(abs(one), abs(other))


@dataclass
class Candidate:
    fields: tuple[str, ...]
    normalize: tuple[Normaliser, ...]
    keys: Sequence[Hashable]
    merit: float
    """How good a key this kind of column usually is, before its rows are looked at."""
    verdicts: dict[RowPair, Verdict]

    @property
    def duplicates(self) -> int:
        """Counts the rows of the sample that this key would remove."""
        return len(self.keys) - self.keys.count(None) - len(set(self.keys) - {None})

    def score(self, copies: list[RowPair]) -> float:
        """`copies` are the pairs of rows that some candidate has shown to be one thing."""
        keys = self.keys
        verdicts = Counter(self.verdicts.values())
        filled = 1 - keys.count(None) / len(keys)
        repeated = self.duplicates / len(keys)
        wrong = verdicts[Verdict.DIFFERENT] / (verdicts.total() + 1)
        unexplained = repeated * verdicts[Verdict.UNCLEAR] / (verdicts.total() + 1)
        doubt = 0.4 if self.merit >= _MERIT[Role.LINK] else 1  # a link or an ID may well repeat in every scrape
        missed = sum(keys[one] != keys[other] for one, other in copies) / (len(copies) + 1)
        return self.merit * filled * (1 - wrong) ** 2 * (1 - doubt * unexplained**2) * (1 - 0.85 * missed)


def likely_keys(columns: Sequence[Column]) -> list[Candidate]:
    """Gives the best key first. Two fields are tried together only when no single field will do."""
    evidence = Evidence(columns)
    varied = [column for column in columns if len(column.counts) > 1]
    singles = sorted(
        (column for column in varied if column.role in _MERIT), key=lambda column: -_merit(column) * len(column.counts)
    )
    candidates = [_one_field_key(column, evidence) for column in singles[:_SINGLES_MAX]]
    copies = _copies_by_path(columns, evidence)
    if not (ranked := _ranked(candidates, copies)) or ranked[0][0] < _GOOD:
        ranked = _ranked([*candidates, *_two_field_keys(varied, evidence)], copies)
    likely = [candidate for score, candidate in ranked if score > max(_POOR, ranked[0][0] / 3)]
    in_order = []
    while likely:
        best = likely[0]
        for rival in likely[1:]:
            if _joins_different_things(best, rival, evidence):
                best = rival
        in_order.append(best)
        likely = [candidate for candidate in likely if candidate is not best]
    return in_order


def _joins_different_things(key: Candidate, rival: Candidate, evidence: Evidence) -> bool:
    """Whether the copies that only this key finds are mostly none, while the rival's own hold up.

    They may be too few to show in a sample of all its copies, so they are looked at by themselves.
    """
    theirs = Counter(rival.verdicts.values())
    if theirs[Verdict.DIFFERENT] > theirs[Verdict.SAME] / _TRUE_COPIES_FOR_A_FALSE_ONE:
        return False
    only_ours = Counter(evidence.verdicts_on(key.fields, key.keys, told_apart_by=rival.keys).values())
    is_filled = rival.keys.count(None) <= key.keys.count(None)
    return is_filled and only_ours[Verdict.DIFFERENT] > only_ours[Verdict.SAME] + only_ours[Verdict.UNCLEAR]


def _normalised(keys: Sequence[str | None], names: Sequence[Normaliser], region: str | None = None) -> list[str | None]:
    """Leaves the keys as they are if a normaliser refuses them."""
    normalise = normaliser(names, parsers_for(region, '.')) or str
    try:
        normal = {key: normalise(key) for key in set(keys) if key is not None}
    except RunError:
        return list(keys)
    return [None if key is None or normal[key] is UNMATCHABLE else normal[key] for key in keys]


def _copies_by_path(columns: Sequence[Column], evidence: Evidence) -> set[RowPair]:
    """Finds copies by their links without the query, which may be new in each scrape in ways no normaliser knows."""
    copies: set[RowPair] = set()
    for column in (column for column in columns if column.role is Role.LINK):
        verdicts = evidence.verdicts_on([column.name], [key and key.partition('?')[0] for key in column.keys])
        copies.update(pair for pair, verdict in verdicts.items() if verdict is Verdict.SAME)
    return copies


def _ranked(candidates: list[Candidate], known: set[RowPair]) -> list[tuple[float, Candidate]]:
    shown = (
        pair for candidate in candidates for pair, verdict in candidate.verdicts.items() if verdict is Verdict.SAME
    )
    copies = list(known.union(shown))
    return sorted(((candidate.score(copies), candidate) for candidate in candidates), key=lambda scored: -scored[0])


def _merit(column: Column) -> float:
    named = 0.15 * column.is_named_as_an_id + 0.04 * column.is_plainly_named - 0.1 * column.name.count('.')
    return _MERIT[column.role] + named - 0.2 * (column.kind == 'number' and not column.is_named_as_an_id)


def _one_field_key(column: Column, evidence: Evidence) -> Candidate:
    """Adds each normaliser that finds more duplicates without making the key much worse."""
    best = Candidate((column.name,), (), column.keys, _merit(column), evidence.verdicts_on([column.name], column.keys))
    if may_be_spelt_twice(column.keys):
        for name in NORMALISERS_FOR[column.role]:
            names = (*best.normalize, name)
            if len(set(keys := _normalised(column.keys, names))) < len(set(best.keys)):
                further = Candidate(best.fields, names, keys, best.merit, evidence.verdicts_on(best.fields, keys))
                best = (
                    further if further.score([]) > 0.8 * best.score([]) else best
                )  # a much lower score shows false matches
    return best


def _two_field_keys(columns: Sequence[Column], evidence: Evidence) -> Iterator[Candidate]:
    """Yields keys such as a name and an address, or a ticker and a day."""
    parts = [column for column in columns if column.role in (Role.ID, Role.LINK, Role.EMAIL, Role.TEXT, Role.DATE)]
    parts.sort(key=lambda column: not (column.names_a_variant or column.role is Role.LINK))
    parts = [part for part in parts if 2 * len(part.filled) > len(part.values)][:_PARTS_MAX]
    for place, (one, other) in enumerate(combinations(parts, 2)):
        keys = [pair if any(pair) else None for pair in zip(one.keys, other.keys, strict=True)]
        if len(set(keys)) > max(len(set(one.keys)), len(set(other.keys))):
            fields = (other.name, one.name) if one.names_a_variant else (one.name, other.name)
            yield Candidate(fields, (), keys, _MERIT_OF_TWO_FIELDS - place / 1000, evidence.verdicts_on(fields, keys))
