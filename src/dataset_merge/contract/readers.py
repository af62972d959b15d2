"""A step's readers of its columns. When one meets a doubt, the whole column is looked at to settle it.

That look takes in the rows that earlier steps leave out, since one of those may be the only one to show the notation.
"""

from collections.abc import AsyncIterator, Callable, Hashable, Sequence
from typing import Any, NamedTuple, TypeVar

from dataset_merge.rows.batch import Batch
from dataset_merge.rows.meanings import Notation, Sought
from dataset_merge.rows.notations import ColumnReader, UnsettledError

Result = TypeVar('Result')
EveryRow = Callable[[Sequence[str]], AsyncIterator[tuple[str, Batch]]]
"""Takes the names of some columns, and gives all rows with those, each batch after the label of its source."""


class Derived(NamedTuple):
    """Values that are worked out from columns."""

    identity: Hashable
    columns: Sequence[str]
    values_of: Callable[[Batch], list[Any]]


class Readers:
    def __init__(
        self, stated: Notation, every_row: EveryRow | None = None, *, is_strict: bool = True, is_gathering: bool = False
    ) -> None:
        """Without `every_row`, a doubt cannot be settled, and stops the run."""
        self.stated = stated
        self.is_gathering = is_gathering
        """Whether the rows are only looked at for their notation. The user's own values are then kept out of them."""
        self._every_row = every_row
        self._is_strict = is_strict
        self._readers: dict[tuple[Hashable, Sought], ColumnReader] = {}
        self._sources_of_values: dict[ColumnReader, Derived] = {}

    @property
    def advice(self) -> list[str]:
        return [sentence for reader in self._readers.values() for sentence in reader.advice]

    def of(self, name: str, sought: Sought, derived: Derived | None = None) -> ColumnReader:
        """Gives the reader of the column, or of the `derived` values that messages call by this name."""
        derived = derived or Derived(name, [name], lambda batch: batch.columns([name])[0])
        if (derived.identity, sought) not in self._readers:
            reader = ColumnReader(name, self.stated, sought, is_strict=self._is_strict)
            self._readers[derived.identity, sought] = reader
            self._sources_of_values[reader] = derived
        return self._readers[derived.identity, sought]

    async def settling(self, action: Callable[[], Result]) -> Result:
        """Calls the action, and again after each doubt that it meets. It must read before it changes anything."""
        while True:
            try:
                return action()
            except UnsettledError as doubt:
                if not self._every_row or doubt.reader not in self._sources_of_values:
                    raise
                await self._settle(doubt.reader, self._every_row)

    async def _settle(self, reader: ColumnReader, every_row: EveryRow) -> None:
        derived = self._sources_of_values[reader]
        by_source: dict[str, ColumnReader] = {}
        async for label, batch in every_row(derived.columns):
            if label not in by_source:
                by_source[label] = ColumnReader(reader.name, self.stated, reader.sought, is_strict=False)
            by_source[label].gather(derived.values_of(batch))
        reader.settle(by_source)
