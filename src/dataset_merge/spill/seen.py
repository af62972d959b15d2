"""A set of identities, at about 16 bytes each, or 4 once they have gone to the disk."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from dataset_merge.rows.keys import Identities
    from dataset_merge.spill.scratch import Scratch
    from dataset_merge.spill.sorted_runs import SortedRuns

_SMALL_SET_MAX = 50_000
_ROOMY_FACTOR = 8


class Seen:
    """Starts as a Python set, at 90 bytes an identity, so that small runs never pay for importing numpy."""

    def __init__(self, scratch: Scratch | None = None) -> None:
        """Without `scratch` it never goes to the disk."""
        self._scratch = scratch
        self._small_max = scratch.budget.identities_in_a_python_set if scratch else _SMALL_SET_MAX
        if scratch and not scratch.machine.on_platform:  # memory has no limit there, and a Python set is quicker
            self._small_max *= _ROOMY_FACTOR
        self._small: set[bytes] = set()
        self._large: SortedRuns | None = None

    def __bool__(self) -> bool:
        return bool(self._small or self._large)

    def add(self, identities: Identities | list[bytes]) -> list[bool]:
        """Adds the identities, and says of each whether it is new. None is always new."""
        return _answers(self._add, identities, for_none=True)

    def holds(self, identities: Identities | list[bytes]) -> list[bool]:
        return _answers(self._holds, identities, for_none=False)

    def _add(self, identities: list[bytes]) -> list[bool]:
        if self._large is None and len(self._small) + len(identities) <= self._small_max:
            small = self._small
            remember = self._small.add
            return [not (identity in small or remember(identity)) for identity in identities]
        if self._large is None:
            from dataset_merge.spill.sorted_runs import SortedRuns  # noqa: PLC0415

            self._large = SortedRuns(self._scratch)
            self._large.add(b''.join(self._small))
            self._small.clear()
        return self._large.add(b''.join(identities)).tolist()  # type: ignore[no-any-return]

    def _holds(self, identities: list[bytes]) -> list[bool]:
        if self._large is None:
            return list(map(self._small.__contains__, identities))
        return self._large.holds(b''.join(identities)).tolist()  # type: ignore[no-any-return]


def _answers(
    ask: Callable[[list[bytes]], list[bool]], identities: Identities | list[bytes], *, for_none: bool
) -> list[bool]:
    if all(identities):
        return ask(identities)  # type: ignore[arg-type]
    answers = iter(ask(list(filter(None, identities))))
    return [next(answers) if identity else for_none for identity in identities]
