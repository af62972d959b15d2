"""The decisions of recovery, free of I/O. docs/architecture.md tells the same story with its reasons.

The API has no idempotent append and no conditional write, and a write that timed out can land late. So:

1. Before a row is sent, the journal says that it may be in flight (the window).
2. The window's start moves only when nothing is in flight, together with the destination's true row count.
3. After any doubt, what the destination has gained since that count is compared with the window's rows, as multisets.
4. Rows that were sent again stay suspects, and every later gain that the run cannot account for is checked for them.
"""

import json
import re
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from enum import Enum, auto
from typing import Any, NamedTuple

import orjson
from xxhash import xxh3_128_digest

from dataset_merge.sinks.state import DestinationState

PROGRESS_PREFIX = 'DEDUP-PROGRESS-'
_PROGRESS_KEY = re.compile(rf'{PROGRESS_PREFIX}(\d+)-(\d+)-(\w+)')


class ProgressKey(NamedTuple):
    """Each key is written once. Keys sort by process first, so a dead process's late write never wins.

    Step 0 only claims a generation. A process does nothing until its claim is stored, so of two processes that pick
    the same generation, at most one ever gets further.
    """

    generation: int
    step: int
    nonce: str

    def __str__(self) -> str:
        return f'{PROGRESS_PREFIX}{self.generation:04}-{self.step:06}-{self.nonce}'


def progress_keys(keys: Iterable[str]) -> list[ProgressKey]:
    return [ProgressKey(int(m[1]), int(m[2]), m[3]) for m in map(_PROGRESS_KEY.fullmatch, keys) if m]


def latest_progress(keys: list[ProgressKey]) -> ProgressKey | None:
    return max((key for key in keys if key.step), default=None)


def next_generation(keys: list[ProgressKey], *, has_state: bool) -> int:
    """Gives the generation for this process. `DEDUP-STATE` counts as the first generation's claim."""
    return 1 + max([int(has_state), *(key.generation for key in keys)])


class Resume(Enum):
    CARRY_ON = auto()
    READ_BACK = auto()
    WAIT_THEN_READ_BACK = auto()
    STOP = auto()


def how_to_resume(destination: DestinationState, *, stop_on_unknown: bool) -> Resume:
    if destination.reserved <= destination.settled:
        return Resume.CARRY_ON
    if not destination.unknown:
        return Resume.READ_BACK  # every request was answered, but a refused one left a hole among the rows
    return Resume.STOP if stop_on_unknown else Resume.WAIT_THEN_READ_BACK


def fingerprint(row: bytes) -> bytes:
    """Hashes a row so that it matches the server's copy, which has its keys reordered and its numbers as doubles."""
    value = _parse_as_doubles(row.decode())
    try:
        canonical = orjson.dumps(value, option=orjson.OPT_SORT_KEYS)
    except TypeError:  # a lone surrogate, or very deep nesting
        canonical = json.dumps(value, sort_keys=True).encode()
    return xxh3_128_digest(canonical)


def _as_double(text: str) -> float | None:
    number = float(text) + 0.0  # JavaScript writes -0 as 0, and an overflow as null
    return number if number - number == 0 else None


_parse_as_doubles: Any = json.JSONDecoder(parse_int=_as_double, parse_float=_as_double).decode


@dataclass(frozen=True)
class Claim:
    landed: list[bytes]
    landed_fingerprints: list[bytes]
    absent: list[bytes]
    in_order: bool
    """False when a row landed that comes after an absent one, so that sending the rest cannot restore the order."""


class Gains:
    """The rows that a destination has gained since the window's start, and that the run has not accounted for."""

    def __init__(self) -> None:
        self._rows: Counter[bytes] = Counter()
        self.unclaimed = 0
        self.invisible = 0
        """How many acknowledged rows were not found in the destination."""

    def add(self, rows: list[bytes]) -> None:
        self._rows.update(map(fingerprint, rows))
        self.unclaimed += len(rows)

    def account_for(self, acknowledged: list[bytes]) -> None:
        self.invisible += len(self.claim(acknowledged).absent)

    def claim(self, rows: list[bytes]) -> Claim:
        """Matches each gained row to at most one of `rows`, the earliest first, so identical rows are counted right."""
        landed: list[bytes] = []
        fingerprints: list[bytes] = []
        absent: list[bytes] = []
        in_order = True
        for row in rows:
            if self.unclaimed and self._rows[known_by := fingerprint(row)]:
                self._rows[known_by] -= 1
                self.unclaimed -= 1
                landed.append(row)
                fingerprints.append(known_by)
                in_order = in_order and not absent
            else:
                absent.append(row)
        return Claim(landed, fingerprints, absent, in_order)

    def doubles(self, suspects: set[bytes]) -> int:
        """Counts the unclaimed rows that may have been sent twice. Any other unclaimed row is another writer's."""
        return sum(count for known_by, count in self._rows.items() if known_by in suspects)


@dataclass
class OldWindow:
    """The rows that an earlier process may have delivered, as this one makes them again."""

    end: int
    in_flight_max: int
    absent: int = 0

    @property
    def may_be_in_flight(self) -> bool:
        """Whether the next absent row could still land.

        Rows are sent in order, so only the first absent ones can. The margin allows for refused rows among those.
        """
        return self.absent < 2 * self.in_flight_max

    def is_passed(self, next_row: int, gains: Gains | None) -> bool:
        """Whether every row of the earlier process is recognised or a suspect. Until then, the window cannot move."""
        return next_row >= self.end or (gains is not None and not gains.unclaimed and not self.may_be_in_flight)


class ChargeOutcome(Enum):
    LANDED = auto()
    ABSENT = auto()
    UNEXPLAINED = auto()


def judge_charge(counted: int, before: int, count: int) -> ChargeOutcome:
    """Only one charge is ever outstanding, so the run's own count says what became of it."""
    return {before + count: ChargeOutcome.LANDED, before: ChargeOutcome.ABSENT}.get(counted, ChargeOutcome.UNEXPLAINED)
