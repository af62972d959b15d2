"""The forms in which a batch holds its rows. It keeps the source's form until a step needs another.

Steps that only choose rows use nothing but `Form`. Those that set, move or drop whole columns also use `Columnar`. A
table therefore stays a table through either kind.
"""

from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import chain, compress, repeat
from operator import itemgetter, setitem
from typing import TYPE_CHECKING, Any, NamedTuple, Protocol, Self

from msgspec import Raw, msgpack

from dataset_merge.rows import codec, paths
from dataset_merge.rows.codec import Row
from dataset_merge.rows.columns import Columns, names_in

if TYPE_CHECKING:
    from dataset_merge.rows.amounts import Amounts

    Content = str | list[Any] | Amounts
    """What a field is to hold: a present field, by its name, or a value for each row."""


class PlainNumbers(NamedTuple):
    amounts: 'Amounts'
    examples: list[Any]
    """A value of each shape that the column has, so that a reader can check that they mean those amounts."""
    amounts_of_examples: list[float]

    @classmethod
    def of(cls, amounts: 'Amounts') -> Self:
        """For numbers that are not text."""
        examples = amounts[amounts == amounts][:1].tolist()  # NaN equals nothing
        return cls(amounts, examples, examples)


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
    def arranged(self, fields: Mapping[str, 'Content']) -> Form:
        """The rows with just these fields."""

    @classmethod
    @abstractmethod
    def of_values(cls, fields: Mapping[str, 'list[Any] | Amounts']) -> Form:
        """New rows, in this form."""

    @abstractmethod
    def with_texts(self, name: str, mask: list[bool], texts: list[str]) -> Form | None:
        """The rows with a text in each marked cell of a column. None unless all its cells are text."""

    @abstractmethod
    def is_nested(self, name: str) -> bool:
        """Whether this top-level field may hold a list or an object."""

    @abstractmethod
    def plain_numbers(self, name: str) -> 'PlainNumbers | None':
        """None unless the column holds only blanks, and numbers of up to 15 digits with at most a minus and a point."""

    @abstractmethod
    def packed(self) -> Form:
        """The same rows in a form that is quick to cut, join and store."""


class Packed(Form):
    """What `Columnar.packed` gives."""

    @property
    @abstractmethod
    def size(self) -> int:
        """About the bytes that its rows would take as JSON."""

    @abstractmethod
    def is_like(self, other: Form) -> bool:
        """Whether the other has the same columns, of the same kinds."""

    @abstractmethod
    def followed_by(self, others: Sequence[Any]) -> 'Packed':
        """The others must be like it."""

    @abstractmethod
    def distinct_rows(self) -> tuple[Any, Any]:
        """Two arrays: the indexes of the rows that repeat no earlier one, and which of those each row is like."""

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
        return Lines(items_at(self.held, indexes))

    def lines(self) -> list[bytes]:
        return self.held

    def example(self) -> bytes:
        return b''.join(self.held[:1])

    def __reduce__(self) -> tuple[Any, ...]:
        return _decoded_lines, (msgpack.encode(self.held),)  # twice as quick as pickling the list


def _decoded_lines(encoded: bytes) -> Lines:
    return Lines(msgpack.decode(encoded))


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
    if forms and isinstance(forms[0], Packed) and all(map(forms[0].is_like, forms[1:])):
        return forms[0].followed_by(forms[1:])
    return Lines(list(chain.from_iterable(form.lines() for form in forms)))


def as_a_list(values: 'list[Any] | Amounts') -> list[Any]:
    if isinstance(values, list):
        return values
    from dataset_merge.rows.amounts import as_numbers  # noqa: PLC0415 - it needs numpy

    return as_numbers(values)


def items_at(items: Sequence[Any], indexes: Sequence[int]) -> list[Any]:
    return list(itemgetter(*indexes)(items)) if len(indexes) > 1 else [items[at] for at in indexes]
