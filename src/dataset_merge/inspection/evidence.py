"""Whether rows with the same key are the same thing, going by their other columns."""

from collections.abc import Hashable, Sequence
from enum import Enum, auto
from typing import Any, NamedTuple

from dataset_merge.inspection.columns import Column, Role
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

    def verdicts_on(self, names: Sequence[str], keys: Sequence[Hashable]) -> dict[RowPair, Verdict]:
        """Judges a sample of the pairs of rows that have the same key. `names` are the key's own columns."""
        distinct = len(set(keys) - {None})
        last = dict[Hashable, int]()
        pairs = []
        for row, key in enumerate(keys):
            if key is not None and key in last:
                pairs.append((last[key], row))
            last[key] = row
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
    agreeing = differing = 0.0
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
