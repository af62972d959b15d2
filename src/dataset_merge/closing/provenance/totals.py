"""What the summary row reports. It is saved with each bookmark, so that a resumed run counts no row twice."""

from collections import Counter
from operator import attrgetter
from typing import Any

import msgspec

from dataset_merge.closing.provenance.enricher import Outcome
from dataset_merge.closing.provenance.fields import ABSENT, NULL, PRESENT
from dataset_merge.closing.provenance.profiles import FIELDS
from dataset_merge.sources.plan import Unreadable

_what_is_counted = attrgetter('rejection', 'profile', 'states')


def _no_states() -> dict[str, dict[str, int]]:
    return {name: dict.fromkeys((PRESENT, NULL, ABSENT), 0) for name in FIELDS}


class Totals(msgspec.Struct):
    profiles: dict[str, int] = {}
    rejections: dict[str, int] = {}
    states: dict[str, dict[str, int]] = msgspec.field(default_factory=_no_states)
    unreadable: list[Unreadable] = []

    @property
    def enriched(self) -> int:
        return sum(self.profiles.values())

    @property
    def rejected(self) -> int:
        return sum(self.rejections.values())

    def add(self, outcomes: list[Outcome]) -> None:
        for (rejection, profile, states), rows in Counter(map(_what_is_counted, outcomes)).items():
            if rejection:
                self.rejections[rejection.value] = self.rejections.get(rejection.value, 0) + rows
            else:
                self.profiles[profile] = self.profiles.get(profile, 0) + rows
                for name, state in zip(FIELDS, states, strict=True):
                    self.states[name][state] += rows

    def as_reported(self) -> dict[str, Any]:
        return {
            'enrichedRows': self.enriched,
            'rejectedRows': self.rejected,
            'sourceErrors': len(self.unreadable),
            'profileCounts': dict(sorted(self.profiles.items())),
            'rejectionCounts': dict(sorted(self.rejections.items())),
            'fieldCompleteness': self.states,
        }
