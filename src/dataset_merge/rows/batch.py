"""The unit in which rows travel."""

from array import array
from bisect import bisect_left
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from enum import StrEnum, auto
from itertools import accumulate, compress, repeat
from operator import setitem
from typing import TYPE_CHECKING, Any, NamedTuple, Self

import msgspec
import zstandard

from dataset_merge.rows import paths
from dataset_merge.rows.codec import Row
from dataset_merge.rows.columns import picked
from dataset_merge.rows.forms import Columnar, Fields, Form, Lines, as_a_list, end_to_end, items_at

if TYPE_CHECKING:
    from dataset_merge.rows.amounts import Amounts
    from dataset_merge.rows.forms import Content

NO_ORIGIN = 2**62
"""The origin of a row that is not made from one row of the main sources. It sorts last."""
QUICK_COMPRESSION = -3


class Tag(StrEnum):
    """The kinds of note that can travel beside each row. They are never written to the output."""

    ENTRIES = auto()
    """The entries that a memory should learn for the source rows that this row was made from."""
    DUE = auto()
    """The row's entries that no later row also has. Without this tag, all its entries are due."""
    HELD = auto()
    """The row's index in Node, a hash that shows whether it has been edited since, and the fields that Node rounded."""
    KEY_VIEW = auto()
    """The key fields as JavaScript spells them, where they hold a value that JSON lacks."""
    REMOVAL = auto()
    """The row only reports that another is gone. The tag holds that row's key fields, as JSON."""
    CURRENCIES = auto()
    """The currency of each amount that a step has computed, by its column."""
    FREE = auto()
    """The row is not charged as a delivered one."""


Ancestry = Sequence[bytes] | None


class Place(NamedTuple):
    """Where the rows of a batch were read."""

    source: int
    """The source's index in the plan."""
    offset: int
    """The position of the batch's first row within that source."""


class Batch:
    """Some rows, with their origins and tags.

    Where batches are cut depends on timing and memory, so nothing that is written may depend on the cuts.
    """

    def __init__(
        self,
        rows: list[bytes] | Form,
        origins: Sequence[int] | None = None,
        tags: dict[Tag, list[Any]] | None = None,
        place: Place | None = None,
    ) -> None:
        self.form: Form = Lines(rows) if isinstance(rows, list) else rows
        self._origins: Sequence[int] = [NO_ORIGIN] * len(rows) if origins is None else origins
        self._masks: list[Sequence[object]] = []
        self.tags = tags or {}
        """Each tag's values, with one value or None for each row."""
        self.place = place
        """Where the rows were read, or None if they may come from several places."""
        self.is_past = False
        """Whether the run dealt with these rows before it resumed. They come again only so that steps can catch up."""

    def __len__(self) -> int:
        return len(self.form)

    @property
    def origins(self) -> Sequence[int]:
        """Each row's position among the rows read. Most runs never ask, so the masks of `keep` are applied lazily."""
        while self._masks:
            self._origins = list(compress(self._origins, self._masks.pop(0)))
        return self._origins

    @origins.setter
    def origins(self, origins: Sequence[int]) -> None:
        self._origins = origins
        self._masks = []

    @property
    def is_as_read(self) -> bool:
        """Whether the batch still has all the rows that were read, in their order."""
        return isinstance(self._origins, range) and not self._masks

    def columns(self, names: Sequence[str]) -> list[list[Any]]:
        """A list of values for each name, with MISSING where a row has none."""
        return self.form.columns(names)

    def lacking(self, names: Sequence[str]) -> list[str]:
        """Those of the columns that no row has."""
        columns = self.columns(names) if names else []
        return [name for name, values in zip(names, columns, strict=True) if values.count(paths.MISSING) == len(values)]

    def removals(self) -> dict[int, bytes]:
        """The key of each row that only reports that another is gone, by its index. Steps pass such a row on."""
        return {index: key for index, key in enumerate(self.tags.get(Tag.REMOVAL, ())) if key}

    def ancestry(self) -> Sequence[Ancestry]:
        """What stands for the source rows behind each row. It is empty if nothing follows them."""
        return self.tags.get(Tag.ENTRIES, ())

    def due_entries(self) -> list[Ancestry]:
        """For each row, what a memory is to learn once it is delivered. It is empty if nothing follows the rows."""
        return self.tags.get(Tag.DUE) or self.tags.get(Tag.ENTRIES, [])

    def mark_as_free(self) -> Self:
        self.tags[Tag.FREE] = [True] * len(self)
        return self

    def lines(self) -> list[bytes]:
        """Each row as a JSON object on one line."""
        return self.form.lines()

    def rows(self, opening: Iterable[str] = ()) -> list[Row]:
        """The rows as dicts that can be changed in place. Only the columns in `opening` are sure to be parsed."""
        fields = self.form if isinstance(self.form, Fields) else Fields.of(self.lines())
        self.form = fields
        return fields.opened(opening)

    def table_names(self) -> list[str] | None:
        """The top-level fields, if the rows are held as columns and all have just those. They can then be arranged."""
        return self.form.uniform_names() if isinstance(self.form, Columnar) else None

    def arrange(self, fields: Mapping[str, 'Content']) -> None:
        """Gives a table just these fields."""
        assert isinstance(self.form, Columnar)  # noqa: S101
        self.form = self.form.arranged(fields)

    def put(self, name: str, values: 'list[Any] | Amounts') -> None:
        is_full = not isinstance(values, list) or paths.MISSING not in values
        names = self.table_names() if is_full else None
        if names is not None and ('.' not in name or name in names):
            self.arrange({each: each for each in names} | {name: values})
            return
        set_in = setitem if is_full and '.' not in name else paths.put
        rows = self.rows(opening=[name] if '.' in name else ())
        deque(map(set_in, rows, repeat(name), as_a_list(values)), maxlen=0)

    def pick(self, wanted: Sequence[str]) -> None:
        """Cuts each row down to the wanted columns that it has, in their order."""
        if (names := self.table_names()) is not None:
            self.arrange({name: name for name in paths.top_level_names(wanted) if name in names})
        if names is None or any('.' in name for name in wanted):
            self.rewrite(picked(self.lines(), wanted))

    def rewrite(self, lines: list[bytes]) -> None:
        """Replaces the rows with these lines, one for one."""
        self.form = Lines(lines)

    def keep(self, mask: Sequence[object]) -> None:
        """Keeps the rows whose entry in the mask is true. Rows past the end of the mask are dropped."""
        self.form = self.form.kept(mask)
        self._masks.append(mask)
        self.tags = {tag: list(compress(values, mask)) for tag, values in self.tags.items()}

    def made_from(self, parents: Sequence[int], rows: list[bytes] | Form) -> 'Batch':
        """New rows, each with the origin and tags of the row at its index in `parents`."""
        tags = {tag: items_at(values, parents) for tag, values in self.tags.items()}
        return Batch(rows, _origins_at(self.origins, parents), tags, self.place)

    def take(self, indexes: Sequence[int]) -> 'Batch':
        return self.made_from(indexes, self.form.taken(indexes))

    def part(self, start: int = 0, stop: int | None = None) -> 'Batch':
        """A copy, which can be changed without changing this batch."""
        tags = {tag: values[start:stop] for tag, values in self.tags.items()}
        place = self.place and Place(self.place.source, self.place.offset + start)
        return Batch(self.form.taken(range(len(self))[start:stop]), self.origins[start:stop], tags, place)

    def in_form(self, change: Callable[[Form], Form]) -> 'Batch':
        """A batch with the same rows, origins and tags."""
        return Batch(change(self.form), self.origins, self.tags.copy(), self.place)

    def pages(self, size: int) -> Iterator['Batch']:
        """Cuts the batch where its source's pages of `size` rows end, assuming that no row has been dropped yet."""
        start = 0
        offset = self.place.offset if self.place else 0
        while start < len(self):
            stop = start + size - (offset + start) % size
            yield self.part(start, stop)
            start = stop

    @classmethod
    def combined(cls, rows: list[bytes] | Form, ancestries: Sequence[Ancestry]) -> Self:
        """Rows that are each made from several. Each ancestry is those of its parents, one after another."""
        return cls(rows, tags={Tag.ENTRIES: list(ancestries)} if any(ancestries) else None)

    @classmethod
    def joined(cls, batches: Sequence['Batch'], place: Place | None) -> Self:
        tags = {
            tag: [value for batch in batches for value in batch.tags.get(tag) or [None] * len(batch)]
            for tag in {tag: None for batch in batches for tag in batch.tags}
        }
        origins: Any = array('q') if all(isinstance(batch.origins, array) for batch in batches) else []
        for batch in batches:
            origins.extend(batch.origins)
        rows = end_to_end([batch.form for batch in batches])
        return cls(rows, origins, tags, place)


def _origins_at(origins: Sequence[int], indexes: Any) -> Sequence[int]:
    if hasattr(indexes, 'dtype'):  # NumPy's, with which no object need be made for a row
        import numpy as np  # noqa: PLC0415

        return array('q', np.asarray(origins, np.int64)[indexes].tobytes())
    return items_at(origins, indexes)


_Packed = tuple[list[bytes], list[int], dict[Tag, list[Any]], Place | None]
_decode = msgspec.msgpack.Decoder(list[_Packed]).decode


def pack(batches: Iterable[Batch]) -> bytes:
    """Compresses batches for the journal. They are stored, so a change to the encoding needs a new format version."""
    parts = [(batch.lines(), list(batch.origins), batch.tags, batch.place) for batch in batches]
    return zstandard.compress(msgspec.msgpack.encode(parts), QUICK_COMPRESSION)


def unpack(body: bytes) -> list[Batch]:
    return [Batch(*parts) for parts in _decode(zstandard.decompress(body))]


def cut_by_size(lines: list[bytes], size: int) -> Iterator[list[bytes]]:
    """Cuts the lines into pieces of about `size` bytes."""
    ends = list(accumulate(map(len, lines), initial=0))
    start = 0
    while start < len(lines):
        stop = bisect_left(ends, ends[start] + size)
        yield lines[start:stop]
        start = stop
