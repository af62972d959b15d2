"""What a run has counted and warned of."""

from collections.abc import Iterable
from typing import Any

from dataset_merge.contract.counts import Counts, Notices


class Tally:
    def __init__(self, step_count: int = 0, notices: Notices | None = None) -> None:
        self.read = Counts()
        self.steps = [Counts() for _ in range(step_count)]
        self.write = Counts()
        self.all = [self.read, *self.steps, self.write]
        self.notices = notices or Notices()

    def total(self, name: str) -> int:
        return sum(getattr(counts, name) for counts in self.all)

    def gathered(self, detail: str) -> list[Any]:
        return [entry for counts in self.all for entry in counts.details.get(detail, ())]

    def saved(self, only: Iterable[Counts] | None = None) -> dict[str, Any]:
        wanted = set(map(id, self.all if only is None else only))
        counts = {str(number): each.saved() for number, each in enumerate(self.all) if id(each) in wanted}
        notices = self.notices
        return {'counts': counts, 'warnings': notices.warnings.copy(), 'shortfalls': notices.shortfalls.copy()}

    def restore(self, saved: dict[str, Any]) -> None:
        for number, counts in saved.get('counts', {}).items():
            self.all[int(number)].restore(counts)
        notices = self.notices
        notices.warnings = list(dict.fromkeys([*notices.warnings, *saved.get('warnings', ())]))
        notices.shortfalls = list(dict.fromkeys([*notices.shortfalls, *saved.get('shortfalls', ())]))
