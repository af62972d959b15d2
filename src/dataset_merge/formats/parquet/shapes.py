"""The Arrow type that a column's values need."""

from collections import defaultdict
from collections.abc import Sequence
from itertools import chain
from typing import Any

import pyarrow as pa

from dataset_merge.formats.cell_values import encodable
from dataset_merge.rows import codec

_DEPTH_MAX = 20
_FIELDS_MAX = 1000
_SCALARS = {str: pa.string(), int: pa.int64(), float: pa.float64(), bool: pa.bool_()}


class Shape:
    """The types that one column, or one nested part of a column, has held so far."""

    def __init__(self) -> None:
        self._kinds: set[type] = set()
        self._largest = 0
        self._is_unfit = False
        self.parts: dict[str, Shape] = defaultdict(Shape)
        """The shapes of an object's fields by name. The shape of a list's elements is under ''."""

    def add(self, values: Sequence[Any], depth: int = 0) -> None:
        kinds = set(map(type, values)) - {type(None)}
        self._kinds |= kinds
        self._is_unfit |= depth > _DEPTH_MAX or (len(self._kinds) > 1 and self._kinds != {int, float})
        if self._is_unfit:
            return
        if int in kinds:
            self._largest = max(self._largest, *(abs(number) for number in values if type(number) is int))
        elif str in kinds:
            try:
                ''.join(filter(None, values)).encode()
            except UnicodeEncodeError:  # half an emoji
                self._is_unfit = True
        elif list in kinds:
            self.parts[''].add(list(chain.from_iterable(filter(None, values))), depth + 1)
        elif dict in kinds:
            self.add_fields(list(filter(None, values)), depth + 1)
            self._is_unfit = len(self.parts) > _FIELDS_MAX or any(name != encodable(name) for name in self.parts)

    def add_fields(self, objects: list[codec.Row], depth: int = 0) -> None:
        by_name = defaultdict(list)
        for each in objects:
            for name, value in each.items():
                by_name[name].append(value)
        self.add_columns(by_name, depth)

    def add_columns(self, columns: dict[str, list[Any]], depth: int = 0) -> None:
        for name, values in columns.items():
            self.parts[name].add(values, depth)

    def arrow_type(self) -> Any:
        """The Arrow type that keeps every value as it is, or None if there is no such type."""
        kinds = self._kinds
        if self._is_unfit or self._largest >= (2**53 if float in kinds else 2**63):
            return None
        if not kinds & {dict, list}:
            return _SCALARS[float if float in kinds else next(iter(kinds), str)]
        types = {name: part.arrow_type() for name, part in self.parts.items()}
        if not types or any(each is None for each in types.values()):
            return None
        return pa.list_(types['']) if list in kinds else pa.struct(types)
