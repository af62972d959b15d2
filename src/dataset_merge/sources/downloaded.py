"""Rows of datasets that have been downloaded, and are kept because they will be read again."""

from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace

from msgspec import msgpack

from dataset_merge.machine import MB, Machine
from dataset_merge.sources.read_ahead import Span
from dataset_merge.spill.scratch import RowStore

_IN_MEMORY_BYTES = 2 * MB
_SHARE_OF_DISK = 1 / 8


@dataclass
class _Stretch:
    """Rows that follow one another in a dataset."""

    fields: Sequence[str]
    """If there are any, the rows may lack all others."""
    offsets: list[int]
    """Where each page begins, and then where the last one ends."""
    pages: list[int] = field(default_factory=list)

    def serves(self, span: Span) -> bool:
        has_the_fields = not self.fields or (bool(span.fields) and set(span.fields) <= set(self.fields))
        return has_the_fields and self.offsets[0] <= span.start < self.offsets[-1]


class Downloaded:
    """It keeps no more once it has taken its share of the disk. The rest is then downloaded again."""

    def __init__(self, machine: Machine) -> None:
        self._machine = machine
        self._store = RowStore(machine, _IN_MEMORY_BYTES)
        self._stretches: dict[str | None, list[_Stretch]] = defaultdict(list)

    @property
    def is_full(self) -> bool:
        return self._store.size > max(_IN_MEMORY_BYTES, _SHARE_OF_DISK * self._machine.free_disk_bytes())

    def keep(self, span: Span, rows: list[bytes]) -> None:
        if self.is_full:
            return
        stretches = self._stretches[span.source.dataset_id]
        stretch = next(
            (each for each in stretches if (each.fields, each.offsets[-1]) == (span.fields, span.start)), None
        )
        if stretch is None:
            stretch = _Stretch(span.fields, [span.start])
            stretches.append(stretch)
        stretch.offsets.append(span.start + len(rows))
        stretch.pages += self._store.add([msgpack.encode(rows)])

    def forget(self, dataset_id: str) -> None:
        self._stretches.pop(dataset_id, None)

    def parts_of(self, span: Span) -> Iterator[tuple[Span, Iterator[tuple[int, list[bytes]]] | None]]:
        """Cuts the span. A part that is here comes with its pages, each after its offset."""
        while span.size:
            stretch = next((each for each in self._stretches[span.source.dataset_id] if each.serves(span)), None)
            if stretch is None:
                yield span, None
                return
            part = replace(span, stop=min(span.stop, stretch.offsets[-1]))
            yield part, self._pages(stretch, part)
            span = replace(span, start=part.stop)

    def close(self) -> None:
        self._store.close()

    def _pages(self, stretch: _Stretch, span: Span) -> Iterator[tuple[int, list[bytes]]]:
        number = bisect_right(stretch.offsets, span.start) - 1
        while (offset := stretch.offsets[number]) < span.stop:
            rows = msgpack.decode(self._store.one(stretch.pages[number]))
            yield max(offset, span.start), rows[max(0, span.start - offset) : span.stop - offset]
            number += 1
