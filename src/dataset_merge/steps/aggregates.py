"""The calculations of `group_by`. Each takes a group's values a list at a time, however the lists are cut."""

from abc import ABC, abstractmethod
from array import array
from datetime import datetime
from decimal import Context, Decimal
from functools import reduce
from operator import itemgetter
from typing import Any, ClassVar

from dataset_merge.rows.keys import hash_components
from dataset_merge.rows.meanings import Meaning, Placeholder, Sought
from dataset_merge.rows.ordering import Rank, kind_named, order_key, rank
from dataset_merge.rows.spelling import spell, spell_all
from dataset_merge.rows.values import NUMBERS, tidy_number, with_blanks_as
from dataset_merge.spill.seen import Seen

_NUMPY_FROM_VALUES = 2000
_BEFORE_ANY_DATE = -(10**12)
_EXACT = Context(prec=1000)


class WrongKindError(Exception):
    """A column holds values that a calculation cannot use. The message completes "the column ..."."""


class Aggregate(ABC):
    SEEKS: ClassVar[Sought | None] = None
    """What it reads out of text, if it does not take the values as they are."""

    @staticmethod
    def inputs(values: list[Any], meanings: list[Any]) -> list[Any]:  # noqa: ARG004
        """Turns a column's values into what `add` takes. A None marks a value to skip."""
        return with_blanks_as(None, values)

    @abstractmethod
    def add(self, values: list[Any]) -> None: ...

    @abstractmethod
    def result(self) -> Any: ...


class Count(Aggregate):
    count = 0

    def add(self, values: list[Any]) -> None:
        self.count += len(values)

    def result(self) -> int:
        return self.count


class CountDistinct(Count):
    def __init__(self) -> None:
        self._seen = Seen()

    def add(self, values: list[Any]) -> None:
        self.count += sum(self._seen.add(hash_components([spell_all(values)], 0)))


class Listed(Aggregate):
    def __init__(self) -> None:
        self._values: dict[str, Any] = {}

    def add(self, values: list[Any]) -> None:
        for value in values:
            self._values.setdefault(spell(value), value)

    def result(self) -> Any:
        return list(self._values.values())


class Every(Aggregate):
    def __init__(self) -> None:
        self._values: list[Any] = []

    def add(self, values: list[Any]) -> None:
        self._values += values

    def result(self) -> Any:
        return self._values


class First(Aggregate):
    _first: Any = None

    def add(self, values: list[Any]) -> None:
        if self._first is None and values:
            self._first = values[0]

    def result(self) -> Any:
        return self._first


class OfNumbers(Aggregate):
    SEEKS = Sought.TO_CALCULATE

    @staticmethod
    def inputs(values: list[Any], meanings: list[Any]) -> list[Any]:  # noqa: ARG004
        kinds = set(map(type, meanings))
        if others := kinds - {*NUMBERS, Placeholder, type(None)}:
            named = sorted(kind_named(kind) or '' for kind in others)
            raise WrongKindError(f'holds {" and ".join(named)} values, and not only numbers')
        if Placeholder in kinds:
            return [None if type(number) is Placeholder else number for number in meanings]
        return meanings


class Sum(OfNumbers):
    """Adds in decimal, so that the sum is exact."""

    _count = 0
    _whole = 0
    _rest = Decimal(0)

    def add(self, values: list[Any]) -> None:
        self._count += len(values)
        if float not in map(type, values):
            self._whole += sum(values)
            return
        self._whole += sum([number for number in values if type(number) is int])
        self._rest = _EXACT.add(self._rest, _exact_sum([value for value in values if type(value) is float]))

    def result(self) -> Any:
        if not self._count:
            return None
        return _as_number(_EXACT.add(self._rest, self._whole)) if self._rest else self._whole


class Mean(Sum):
    def result(self) -> Any:
        return _as_number(_EXACT.divide(_EXACT.add(self._rest, self._whole), self._count)) if self._count else None


class Median(OfNumbers):
    """Holds a group's values, at 8 bytes each."""

    def __init__(self) -> None:
        self._values = array('d')

    def add(self, values: list[Any]) -> None:
        self._values.extend(values)

    def result(self) -> Any:
        count = len(self._values)
        if count < _NUMPY_FROM_VALUES:
            ordered: Any = sorted(self._values)
        else:
            import numpy as np  # noqa: PLC0415

            ordered = np.asarray(self._values)
            ordered.sort()
        if not count:
            return None
        low = float(ordered[(count - 1) // 2])
        high = float(ordered[count // 2])
        return _as_number(low if low == high else _EXACT.divide(_EXACT.add(Decimal(repr(low)), Decimal(repr(high))), 2))


class Min(Aggregate):
    """The value that a sort would put first."""

    CHOOSE: ClassVar[Any] = min
    SEEKS = Sought.TO_SORT

    def __init__(self) -> None:
        self._best: list[Any] = []

    @staticmethod
    def inputs(values: list[Any], meanings: list[Any]) -> list[Any]:
        """Keeps numbers as they are, and turns other values into (rank, order, value), or None to skip them."""
        if set(map(type, meanings)) <= {*NUMBERS, type(None)}:
            return meanings
        pairs = zip(meanings, values, strict=True)
        return [meaning if type(meaning) in NUMBERS else _ranked(meaning, value) for meaning, value in pairs]

    def add(self, values: list[Any]) -> None:
        choose = type(self).CHOOSE
        values = self._best + values
        if numbers := [value for value in values if type(value) is not tuple]:
            self._best = [choose(numbers)]
        elif values:
            first_rank = min(map(itemgetter(0), values))
            self._best = [choose([value for value in values if value[0] == first_rank], key=itemgetter(1))]

    def result(self) -> Any:
        best = self._best[0] if self._best else None
        return best[2] if type(best) is tuple else best


class Max(Min):
    CHOOSE = max


AGGREGATES: dict[str, type[Aggregate]] = {
    'count': Count,
    'count_distinct': CountDistinct,
    'sum': Sum,
    'mean': Mean,
    'median': Median,
    'min': Min,
    'max': Max,
    'first': First,
    'list': Listed,
    'every': Every,  # only a query has this
}


def _ranked(meaning: Meaning, value: Any) -> tuple[int, Any, Any] | None:
    """Of the values of the first rank, true and false come before any date."""
    if type(meaning) is datetime:
        return Rank.VALUE, meaning.timestamp(), value
    if type(meaning) is bool:
        return Rank.VALUE, _BEFORE_ANY_DATE + meaning, value
    return None if rank(meaning) > Rank.TEXT else (Rank.TEXT, order_key(meaning), value)


def _exact_sum(floats: list[float]) -> Decimal:
    if len(floats) >= _NUMPY_FROM_VALUES:
        from dataset_merge.rows.amounts import as_amounts, scaled  # noqa: PLC0415

        amounts = as_amounts(floats)
        if amounts is not None and (exact := scaled(amounts)):
            return _EXACT.divide(sum(exact.units.astype('int64').tolist()), exact.scale)
    return reduce(_EXACT.add, map(Decimal, map(repr, floats)), Decimal(0))


def _as_number(exact: Decimal | float) -> int | float:
    if abs(number := float(exact)) == float('inf'):
        raise OverflowError
    return tidy_number(number)
