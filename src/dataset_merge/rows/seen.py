"""The set of identities seen so far, at about 16 bytes each."""

from __future__ import annotations

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from dataset_merge.rows.identity import Keys
    from dataset_merge.rows.sorted_runs import SortedRuns

SMALL_SET_MAX = 50_000


class Seen:
    """Starts as a Python set, at 90 bytes an identity, so that small runs never pay for importing numpy."""

    def __init__(self) -> None:
        self._small: set[bytes] = set()
        self._large: SortedRuns | None = None

    def admit(self, keys: Keys) -> list[bool]:
        """Remember these rows, and say of each whether it is the first with its identity."""
        if not keys.unmatchable:
            return self.add(keys.identities)
        matchable = [identity for index, identity in enumerate(keys.identities) if index not in keys.unmatchable]
        verdicts = iter(self.add(matchable))
        return [index in keys.unmatchable or next(verdicts) for index in range(len(keys.identities))]

    def add(self, identities: list[bytes]) -> list[bool]:
        if self._large is None and len(self._small) + len(identities) <= SMALL_SET_MAX:
            small, remember = self._small, self._small.add
            return [not (identity in small or remember(identity)) for identity in identities]
        is_new: list[bool] = self.large().add(b''.join(identities)).tolist()
        return is_new

    def large(self) -> SortedRuns:
        if self._large is None:
            from dataset_merge.rows.sorted_runs import SortedRuns  # noqa: PLC0415

            self._large = SortedRuns()
            self._large.add(b''.join(self._small))
            self._small.clear()
        return self._large
