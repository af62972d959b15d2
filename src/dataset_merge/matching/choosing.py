"""Decides which rows are copies, and which of them stays."""

from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import dataclass, field
from itertools import compress, count
from typing import Any, NamedTuple

from dataset_merge.contract.footprint import Wanted
from dataset_merge.contract.step import Rows
from dataset_merge.matching.listed import ListedKeys
from dataset_merge.rows.batch import Batch
from dataset_merge.rows.codec import Row
from dataset_merge.rows.keys import Key, KeyReader, Keys
from dataset_merge.rows.settings import Gives, Keep, MatchLevel
from dataset_merge.spill.scratch import Scratch
from dataset_merge.spill.seen import Seen

GROUP_ROWS_MAX = 200
TOP_KEYS = 10
_COUNTED_EXACTLY = 20_000
_SAMPLED_IN_A_BATCH = 300
_KEYS_TRACKED = 1000
_LABEL_LENGTH_MAX = 200


@dataclass(frozen=True)
class Choice:
    """Says which rows are copies, and which of them stays."""

    key: Key
    keep: Keep = 'first'
    by: str | None = None
    group_rows_max: int = GROUP_ROWS_MAX
    gives: Gives = 'unique-items'
    sources_are_unique: bool = False
    level: MatchLevel = 'sure'
    has_decisions: bool = False
    operation_id: str = ''
    """The operation's ID if the choice comes from a pipeline, and otherwise empty."""

    @property
    def keeps_first_exact_copies(self) -> bool:
        """If so, each row's fate is known as soon as it is read."""
        return self.keep == 'first' and not (self.key.rules or self.gives_pairs)

    @property
    def gives_duplicates(self) -> bool:
        return self.gives == 'duplicate-items'

    @property
    def gives_pairs(self) -> bool:
        return self.gives in ('pairs', 'questions')

    @property
    def has_levels(self) -> bool:
        return any(rule.is_auto for rule in self.key.rules)

    @property
    def has_similarity(self) -> bool:
        return any(condition.similarity for rule in self.key.rules for condition in rule.conditions)

    @property
    def gives_scores(self) -> bool:
        return self.gives_pairs or (self.gives_duplicates and self.has_levels)

    @property
    def deciding_columns(self) -> Wanted:
        if self.key.reads_whole_rows or self.keep == 'most-complete':
            return None
        return [*self.key.columns, self.by] if self.by else self.key.columns


@dataclass(frozen=True)
class Selection:
    """The verdict on a batch: each row is kept, a duplicate, or dropped for having no key."""

    kept: list[bool]
    dropped: set[int]
    without_key: int
    excluded: set[int]
    remembered: set[int]
    notes: Callable[[list[int]], list[Row]]
    """Takes the indexes of duplicates, and gives the fields that go in front of their own."""
    groups: Sequence[Hashable]
    """The rows of one group have the same value here. It is None or -1 for a row whose group is not counted."""
    replacements: dict[int, bytes] = field(default_factory=dict)
    """The merged rows, by their index in the batch."""
    keys: Keys | None = None
    """The batch's keys, if the chooser had to read them anyway."""

    @property
    def duplicates(self) -> int:
        return self.kept.count(False) - len(self.dropped)

    def duplicate_indexes(self) -> list[int]:
        return [index for index, kept in enumerate(self.kept) if not kept and index not in self.dropped]

    def copy_indexes(self) -> list[int]:
        """The duplicates that repeat another row of this run."""
        return [index for index in self.duplicate_indexes() if not (index in self.excluded or index in self.remembered)]


class ShownPair(NamedTuple):
    first: int
    second: int
    """This and `first` are positions among the rows that the chooser has seen."""
    notes: Row


class Chooser(ABC):
    """Used in this order: `exclude` the filter rows, `study` the main rows, then `select` among them, in order."""

    def __init__(self, key: Key, secret: int, scratch: Scratch) -> None:
        self._key = key
        self._reader = KeyReader(key, secret)
        self._listed = ListedKeys(self._reader, scratch)

    def keys(self, batch: Batch) -> Keys:
        """Reads the keys by which a memory knows these rows."""
        return self._reader.read(batch)

    @abstractmethod
    def exclude(self, batch: Batch) -> None: ...

    async def study(self, rows: Rows) -> None:  # noqa: B027
        """Looks at all the main rows in advance, if the chooser needs to."""

    def pairs(self) -> Sequence[ShownPair]:
        """Gives the pairs or the questions that were asked for, once `select` has seen all the rows."""
        return ()

    def findings(self) -> dict[str, Any]:
        """Gives details for the summary and the report, once `select` has seen all the rows."""
        return {}

    @abstractmethod
    def set_remembered(self, remembered: bytes) -> None:
        """Takes a byte for each row still to be selected, which is 1 if an earlier run delivered it."""

    def pieces(self, batch: Batch) -> Iterable[Batch]:
        """Cuts a batch into smaller ones for `select`, where merging would make its rows too large together."""
        return [batch]

    @abstractmethod
    def select(self, batch: Batch) -> Selection: ...


class FirstCopies(Chooser):
    """Keeps the first row of each identity, which needs no look ahead."""

    def __init__(
        self, key: Key, secret: int, was_seen_before: Callable[[Batch], list[bool]] | None, scratch: Scratch
    ) -> None:
        super().__init__(key, secret, scratch)
        self._seen = Seen(scratch)
        self._remembered = memoryview(b'')
        self._was_seen_before = was_seen_before

    def exclude(self, batch: Batch) -> None:
        self._listed.add(batch, self.keys(batch))

    def set_remembered(self, remembered: bytes) -> None:
        self._remembered = memoryview(remembered)

    def select(self, batch: Batch) -> Selection:
        keys = self.keys(batch)
        [identities] = keys.by_rule
        kept = self._seen.add(keys.by_rule[0])
        if self._was_seen_before:
            for index in compress(count(), self._was_seen_before(batch)):
                kept[index] = False
        dropped = set(keys.without_key if self._key.rows_without_key == 'drop' else ())
        excluded = set(self._listed.find(batch, keys))
        remembered = set(compress(count(), self._remembered[: len(batch)])) - excluded - dropped
        self._remembered = self._remembered[len(batch) :]
        for index in (*dropped, *excluded, *remembered):
            kept[index] = False

        def notes(indexes: list[int]) -> list[Row]:
            return [{'duplicationKey': keys.display(index)} for index in indexes]

        return Selection(kept, dropped, len(keys.without_key), excluded, remembered, notes, identities, keys=keys)


class MostRepeated:
    def __init__(self, *, redact: bool) -> None:
        self._redact = redact
        self._counts = Counter[Hashable]()
        self._labels: dict[Hashable, str | int] = {}
        self._position = 0

    def add(self, selection: Selection) -> None:
        """Past the first rows it looks at every nth row, and counts each n times."""
        kept = selection.kept
        position = self._position
        self._position += len(kept)
        stride = 1 + (len(kept) // _SAMPLED_IN_A_BATCH if position > _COUNTED_EXACTLY else 0)
        sampled = [at for at in range(0, len(kept), stride) if not kept[at] and at not in selection.dropped]
        unnamed = {}
        for at in sampled:
            if (group := selection.groups[at]) not in (-1, None):
                self._counts[group] = self._counts.get(group, 0) + stride
                if group not in self._labels:
                    self._labels[group] = position + at
                    unnamed[group] = at
        if not self._redact:
            for group, note in zip(unnamed, selection.notes(list(unnamed.values())), strict=False):
                self._labels[group] = note.get('duplicationKey', '')[:_LABEL_LENGTH_MAX] or self._labels[group]
        if len(self._counts) > 5 * _KEYS_TRACKED:
            self._counts = Counter(dict(self._counts.most_common(_KEYS_TRACKED)))
            self._labels = {group: self._labels[group] for group in self._counts}

    def top(self) -> list[tuple[str, int]]:
        """Gives the most repeated keys and how often each occurs, counting the kept copy."""
        labels = [(self._labels[group], count + 1) for group, count in self._counts.most_common(TOP_KEYS)]
        return [(label if isinstance(label, str) else f'The key of row {label:,}', count) for label, count in labels]
