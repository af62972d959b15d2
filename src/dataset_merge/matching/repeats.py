"""The most repeated keys, estimated in bounded memory and at next to no cost."""

from collections import Counter
from collections.abc import Hashable

from dataset_merge.matching.choosing import Selection

TOP_KEYS = 10
_COUNTED_EXACTLY = 20_000
_SAMPLED_IN_A_BATCH = 300
_KEYS_TRACKED = 1000
_LABEL_LENGTH_MAX = 200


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
