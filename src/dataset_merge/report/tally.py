"""What a run has counted and warned of."""

import logging
from collections.abc import Iterable
from typing import Any

from dataset_merge.contract.work import Counts

log = logging.getLogger(__name__)


class Tally:
    def __init__(self) -> None:
        self.read = Counts()
        self.write = Counts()
        self.steps: list[Counts] = []
        self.warnings: list[str] = []
        self.shortfalls: list[str] = []
        """Why the result is partial, if it is."""

    @property
    def all(self) -> list[Counts]:
        return [self.read, *self.steps, self.write]

    def total(self, name: str) -> int:
        return sum(getattr(counts, name) for counts in self.all)

    def gathered(self, detail: str) -> list[Any]:
        return [entry for counts in self.all for entry in counts.details.get(detail, ())]

    def saved(self, only: Iterable[Counts] | None = None) -> dict[str, Any]:
        wanted = set(map(id, self.all if only is None else only))
        counts = {str(number): each.saved() for number, each in enumerate(self.all) if id(each) in wanted}
        return {'counts': counts, 'warnings': self.warnings.copy(), 'shortfalls': self.shortfalls.copy()}

    def restore(self, saved: dict[str, Any]) -> None:
        for number, counts in saved.get('counts', {}).items():
            self.all[int(number)].restore(counts)
        self.warnings = list(dict.fromkeys([*self.warnings, *saved.get('warnings', ())]))
        self.shortfalls = list(dict.fromkeys([*self.shortfalls, *saved.get('shortfalls', ())]))

    def warn(self, sentence: str) -> None:
        if sentence not in self.warnings:
            self.warnings.append(sentence)
            log.warning('%s', sentence)

    def fall_short(self, sentence: str) -> None:
        self.warn(sentence)
        self.shortfalls += [] if sentence in self.shortfalls else [sentence]
