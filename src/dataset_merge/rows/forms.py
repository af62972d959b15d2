"""The forms in which a batch holds its rows. It keeps the source's form until a step needs another.

Steps that only choose rows use nothing but `Form`. Those that set, move or drop whole columns also use `Columnar`. A
table therefore stays a table through either kind.
"""

from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import chain, compress, repeat
from operator import setitem
from typing import Any, Protocol, Self

from msgspec import Raw

from dataset_merge.rows import codec, paths
from dataset_merge.rows.codec import Row
from dataset_merge.rows.columns import Columns, names_in


class Form(Protocol):
    def __len__(self) -> int: ...

    def columns(self, names: Sequence[str]) -> list[list[Any]]: ...

    def names(self) -> Iterable[str]:
        """The top-level fields that some row has."""
        ...

    def kept(self, mask: Sequence[object]) -> 'Form': ...

    def taken(self, indexes: Sequence[int]) -> 'Form': ...

    def lines(self) -> list[bytes]: ...

    def example(self) -> bytes:
        """A row that shows which columns there are, or b'' if there is none."""
        ...


class Columnar(ABC):
    """A form that holds a column for each field. It is never changed in place."""

    @abstractmethod
    def uniform_names(self) -> list[str] | None:
        """The top-level fields, if every row has just these. Only then can they be arranged."""

    @abstractmethod
    def arranged(self, fields: Mapping[str, str | list[Any]]) -> Form:
        """The rows with just these fields. Each takes a present field, by its name, or a value for each row."""

    @abstractmethod
    def packed(self) -> Form:
        """The same rows in a form that is quick to cut, join and store."""


class Packed(ABC):
    """What `Columnar.packed` gives."""

    size: int
    """In bytes."""

    @abstractmethod
    def followed_by(self, others: Sequence[Form]) -> Form | None:
        """None unless the others have the same columns."""

    @abstractmethod
    def unpacked(self) -> Form: ...


@dataclass(slots=True)
class Lines:
    """JSON as it was read. Only the columns that are asked for get decoded."""

    held: list[bytes]

    def __len__(self) -> int:
        return len(self.held)

    def columns(self, names: Sequence[str]) -> list[list[Any]]:
        return Columns.of(*names).read(self.held)

    def names(self) -> Iterable[str]:
        return names_in(self.held)

    def kept(self, mask: Sequence[object]) -> 'Lines':
        return Lines(list(compress(self.held, mask)))

    def taken(self, indexes: Sequence[int]) -> 'Lines':
        if type(indexes) is range:
            return Lines(self.held[indexes.start : indexes.stop : indexes.step])
        return Lines(list(map(self.held.__getitem__, indexes)))

    def lines(self) -> list[bytes]:
        return self.held

    def example(self) -> bytes:
        return b''.join(self.held[:1])


@dataclass(slots=True)
class Fields:
    """Rows that are being edited, split at the top level. A field stays unparsed until it is looked at."""

    held: list[Row]

    def __len__(self) -> int:
        return len(self.held)

    @classmethod
    def of(cls, lines: list[bytes]) -> Self:
        return cls(codec.split_rows(lines))

    def opened(self, names: Iterable[str]) -> list[Row]:
        for name in paths.top_level_names(names):
            rows = [row for row in self.held if type(row.get(name)) is Raw]
            values = codec.parse_values([row[name] for row in rows])
            deque(map(setitem, rows, repeat(name), values), maxlen=0)
        return self.held

    def columns(self, names: Sequence[str]) -> list[list[Any]]:
        rows = self.opened(names)
        return [
            list(
                map(paths.get, rows, repeat(name))
                if '.' in name
                else map(dict.get, rows, repeat(name), repeat(paths.MISSING))
            )
            for name in names
        ]

    def names(self) -> Iterable[str]:
        return dict.fromkeys(chain.from_iterable(self.held))

    def kept(self, mask: Sequence[object]) -> 'Fields':
        return Fields(list(compress(self.held, mask)))

    def taken(self, indexes: Sequence[int]) -> Lines:
        """Copies the rows as JSON, because the originals can still be changed in place."""
        return Lines([codec.dumps(self.held[at]) for at in indexes])

    def lines(self) -> list[bytes]:
        return codec.dump_rows(self.held)

    def example(self) -> bytes:
        return b''.join(map(codec.dumps, self.held[:1]))


def packed(form: Form) -> Form:
    """The rows in a form that can be kept, and pickled."""
    if isinstance(form, Packed):
        return form
    return form.packed() if isinstance(form, Columnar) else Lines(form.lines())


def unpacked(form: Form) -> Form:
    return form.unpacked() if isinstance(form, Packed) else form


def end_to_end(forms: Sequence[Form]) -> Form:
    if forms and isinstance(forms[0], Packed) and (whole := forms[0].followed_by(forms[1:])) is not None:
        return whole
    return Lines(list(chain.from_iterable(form.lines() for form in forms)))
