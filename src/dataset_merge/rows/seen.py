"""The set of identities seen so far, at about 16 bytes each."""

from __future__ import annotations

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from dataset_merge.rows.identity import Keys
    from dataset_merge.rows.sorted_runs import SortedRuns

RECENT_MAX = 150_000


class Seen:
    """New identities go into a Python set, which is quick but costs 90 bytes each, and move on to sorted arrays."""

    def __init__(self) -> None:
        self._recent: set[bytes] = set()
        self._older: SortedRuns | None = None

    def admit(self, keys: Keys) -> list[bool]:
        """Remember these rows, and say of each whether it is the first with its identity."""
        if not keys.unmatchable:
            return self.add(keys.identities)
        matchable = [identity for index, identity in enumerate(keys.identities) if index not in keys.unmatchable]
        verdicts = iter(self.add(matchable))
        return [index in keys.unmatchable or next(verdicts) for index in range(len(keys.identities))]

    def add(self, identities: list[bytes]) -> list[bool]:
        if len(self._recent) >= RECENT_MAX:
            self._compact()
        recent, remember = self._recent, self._recent.add
        if self._older is None:
            return [not (identity in recent or remember(identity)) for identity in identities]
        known = self._older.contains(b''.join(identities))
        return [
            not (old or identity in recent or remember(identity))
            for identity, old in zip(identities, known, strict=True)
        ]

    def _compact(self) -> None:
        if self._older is None:
            from dataset_merge.rows.sorted_runs import SortedRuns  # noqa: PLC0415 - small runs never pay for numpy

            self._older = SortedRuns()
        self._older.add(b''.join(self._recent))
        self._recent.clear()
