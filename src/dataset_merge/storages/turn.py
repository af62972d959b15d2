"""One run's turn at something that runs share. `docs/architecture.md` explains the protocol.

A marker says all that it has to say in its key and is written once, so a write that lands late undoes nothing.
"""

import asyncio
import re
import secrets
import time
from collections.abc import Callable, Iterable
from contextlib import suppress
from typing import NamedTuple, Protocol

from dataset_merge.concurrency import abandon, now, together
from dataset_merge.storages.interface import RefusedError, UnansweredError

MARKER_PREFIX = 'TURN-'
LAPSE_SECS = 45
_RENEW_SECS = 15
_SURE_SECS = 30
"""For this long after a renewal, no other run can take the turn, even by a clock that is a little ahead."""
_FIRST_POLL_SECS = 0.25
_POLL_SECS_MAX = 5
_MARKER = re.compile(rf'{MARKER_PREFIX}(holds|waits)-(\d+)-(\d+)-[0-9a-f]+-(\w+)')
_NO_TICKET = 10**9
"""A run that has not waited yet comes after all that have."""


class Markers(Protocol):
    """Where the markers are kept. A listing must show every marker that was put before it began."""

    async def put(self, key: str) -> None: ...

    async def listed(self) -> list[str]: ...

    async def delete(self, key: str) -> None: ...


class _Marker(NamedTuple):
    key: str
    holds: bool
    ticket: int
    written_secs: float
    owner: str


class Turn:
    def __init__(self, markers: Markers, owner: str) -> None:
        """`owner` is the same in every process of a run."""
        self._markers = markers
        self._owner = owner
        self._ticket = _NO_TICKET
        self._ever_put = set[str]()
        self._standing = list[str]()
        """This process's markers, the oldest first. A holder keeps its first, so that every listing shows one."""
        self._first_seen = dict[str, float]()
        self._renewed_at = 0.0
        self._renewing = asyncio.Lock()
        self._heartbeat: asyncio.Task[None] | None = None
        self._is_lost = False

    @property
    def is_held(self) -> bool:
        return self._heartbeat is not None and not self._is_lost

    async def take(self, on_waiting: Callable[[], None]) -> None:
        while True:
            markers = await self._mark('holds')
            if self._ticket == _NO_TICKET and any(map(self._is_an_earlier_hold, markers)):
                self._ticket = 0  # a restarted run goes before those that wait for it
            if not self._is_blocked(markers):
                break
            if self._ticket == _NO_TICKET:
                self._ticket = 1 + max((each.ticket for each in markers if each.ticket != _NO_TICKET), default=0)
            on_waiting()
            await self._wait()
        # A run whose turn has lapsed may only be slow. It learns that it has lost the turn by missing its markers.
        live = self._live_rivals(markers)
        await self._delete(each.key for each in markers if each not in live and each.key != self._standing[-1])
        self._heartbeat = asyncio.create_task(self._keep_renewing())

    async def confirm(self) -> bool:
        """Says whether the turn is still this run's. It asks only if the last renewal is too long ago to be sure."""
        if self.is_held and now() - self._renewed_at > _SURE_SECS:
            await self._renew()
        return self.is_held

    def let_lapse(self) -> None:
        abandon([self._heartbeat] if self._heartbeat else [])

    async def release(self) -> None:
        self.let_lapse()
        await self._delete(self._standing)

    async def _wait(self) -> None:
        pause = _FIRST_POLL_SECS
        markers = await self._mark('waits')
        while True:
            await self._delete(
                each.key for each in markers if each.owner == self._owner and each.key != self._standing[-1]
            )
            if not self._is_blocked(markers):
                return
            await asyncio.sleep(pause)
            pause = min(2 * pause, _POLL_SECS_MAX)
            is_due = now() - self._renewed_at > _RENEW_SECS
            markers = await (self._mark('waits') if is_due else self._list())

    async def _keep_renewing(self) -> None:
        while not self._is_lost:
            await asyncio.sleep(_RENEW_SECS)
            with suppress(RefusedError, UnansweredError, OSError):  # `confirm` raises it, if it comes to matter
                await self._renew()

    async def _renew(self) -> None:
        async with self._renewing:
            first = self._standing[0]
            renewed_before = self._renewed_at
            markers = await self._mark('holds')
            may_have_lapsed = now() - renewed_before > _SURE_SECS
            has_a_rival = any(each.holds for each in self._live_rivals(markers))
            if first not in [each.key for each in markers] or (may_have_lapsed and has_a_rival):
                self._is_lost = True
                await self._delete(self._standing)
            else:
                kept = (first, self._standing[-1])
                await self._delete(each.key for each in markers if each.key in self._ever_put and each.key not in kept)

    async def _mark(self, state: str) -> list[_Marker]:
        """Puts a marker and then lists them all. Of two runs that do this at once, at least one sees the other."""
        began = now()
        key = f'{MARKER_PREFIX}{state}-{self._ticket}-{int(time.time() * 1000)}-{secrets.token_hex(4)}-{self._owner}'
        self._ever_put.add(key)
        self._standing.append(key)
        await self._markers.put(key)
        markers = await self._list()
        self._renewed_at = began
        return markers

    async def _list(self) -> list[_Marker]:
        matches = filter(None, map(_MARKER.fullmatch, await self._markers.listed()))
        markers = [_Marker(m[0], m[1] == 'holds', int(m[2]), int(m[3]) / 1000, m[4]) for m in matches]
        self._first_seen = {each.key: self._first_seen.get(each.key, now()) for each in markers}
        return markers

    async def _delete(self, keys: Iterable[str]) -> None:
        unwanted = list(keys)
        await together(*map(self._markers.delete, unwanted))
        self._standing = [key for key in self._standing if key not in unwanted]

    def _is_an_earlier_hold(self, marker: _Marker) -> bool:
        return marker.holds and marker.owner == self._owner and marker.key not in self._ever_put

    def _is_blocked(self, markers: list[_Marker]) -> bool:
        place = (self._ticket, self._owner)
        return any(each.holds or (each.ticket, each.owner) < place for each in self._live_rivals(markers))

    def _live_rivals(self, markers: list[_Marker]) -> list[_Marker]:
        """The markers of the other runs that have written one lately."""
        alive = {each.owner for each in markers if self._age(each) < LAPSE_SECS} - {self._owner}
        return [each for each in markers if each.owner in alive]

    def _age(self, marker: _Marker) -> float:
        """The time for which it has been seen counts too, so a marker from a clock that is far ahead still lapses."""
        return max(time.time() - marker.written_secs, now() - self._first_seen[marker.key])
