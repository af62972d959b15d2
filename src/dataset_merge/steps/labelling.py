"""Works out which group each row is in, and hands it on with its values."""

from collections.abc import Callable, Hashable, Sequence
from typing import Any

from dataset_merge.rows import paths
from dataset_merge.rows.batch import Batch
from dataset_merge.rows.forms import Packed, packed
from dataset_merge.rows.keys import keys_of_labels
from dataset_merge.rows.normalisers import normalised_where_possible
from dataset_merge.spill.scratch import Budget
from dataset_merge.steps.grouped_values import GroupedValues, Members, joined_inputs, size_of


class Labelling:
    """A table's labels wait until there are many. Arrow then finds the equal ones, so that each is read once."""

    def __init__(
        self,
        names: Sequence[str],
        normalisers: Sequence[Callable[[Any], Any] | None],
        groups: GroupedValues,
        budget: Budget,
    ) -> None:
        self._names = names
        self._normalisers = normalisers
        self._groups = groups
        self._room = budget.grouped_value_bytes // 2
        self._tables: list[Packed] = []
        self._inputs: list[list[Any]] = []
        self._size = 0
        self.rows = 0
        """How many have been handed on."""

    def keys(self, labels: list[list[Any]], count: int) -> Sequence[Hashable]:
        return keys_of_labels(list(map(normalised_where_possible, labels, self._normalisers)), count)

    def add(self, batch: Batch, labels: list[list[Any]] | None, inputs: list[Any]) -> None:
        """Without `labels`, it reads them itself. It may change the batch."""
        if labels is None and batch.table_names() is not None and not batch.ancestry():
            batch.pick(paths.top_level_names(self._names))
            if isinstance(table := packed(batch.form), Packed):
                self._wait(table, inputs)
                return
        self.finish()
        labels = batch.columns(self._names) if labels is None else labels
        positions = range(self.rows, self.rows + len(batch))
        self._groups.add(Members(self.keys(labels, len(batch)), positions, labels, inputs, batch.ancestry()))
        self.rows += len(batch)

    def finish(self) -> None:
        """Hands on the rows that wait."""
        if not self._tables:
            return
        table = self._tables[0].followed_by(self._tables[1:])
        inputs = list(map(joined_inputs, zip(*self._inputs, strict=True)))
        self._tables = []
        self._inputs = []
        self._size = 0
        first_rows, entry_of_each_row = table.distinct_rows()
        labels = table.taken(first_rows).columns(self._names)
        positions = (first_rows + self.rows).tolist()
        self._groups.add(Members(self.keys(labels, len(positions)), positions, labels, inputs, (), entry_of_each_row))
        self.rows += len(entry_of_each_row)

    def _wait(self, table: Packed, inputs: list[Any]) -> None:
        if self._tables and (self._size > self._room or not self._tables[0].is_like(table)):
            self.finish()
        self._tables.append(table)
        self._inputs.append(inputs)
        self._size += table.size + sum(map(size_of, inputs))
