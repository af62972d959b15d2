"""Sends rows to a dataset, where sending a row again appends it again. It carries out what `recovery` decides."""

import asyncio
import logging
from collections.abc import Awaitable
from pathlib import Path

from msgspec.structs import replace

from dataset_merge.concurrency import now, polls_until
from dataset_merge.errors import Code, RunError
from dataset_merge.rows.forms import Form
from dataset_merge.rows.keys import split_identities
from dataset_merge.sinks.destination import Chunk, Destination, Section
from dataset_merge.sinks.journal import Journal
from dataset_merge.sinks.read_back import ReadBack
from dataset_merge.sinks.recovery import Claim, Gains, OldWindow, Resume, fingerprint, how_to_resume
from dataset_merge.sinks.rules import APPEND_BYTES, Rules
from dataset_merge.sinks.state import DestinationState
from dataset_merge.storages.interface import Storage, UnansweredError, writing

log = logging.getLogger(__name__)

WRITE_FIX = (
    'Pick it in "outputDatasetId", choose a new name, or run with full permissions. Under limited permissions a run '
    'can write only to datasets that it was given or that this Actor created.'
)
_RESENDS_MIN = 3
_RESEND_SECS = 120
_VISIBLE_WITHIN_SECS = 10


class DatasetDestination(Destination):
    def __init__(
        self, storage: Storage, journal: Journal, state: DestinationState, rules: Rules, emitted: int, scratch: Path
    ) -> None:
        super().__init__(state, rules, emitted)
        self._storage = storage
        self._journal = journal
        self._read_back = ReadBack(storage, state.target, scratch)
        self._resume = how_to_resume(state, stop_on_unknown=rules.stop_on_unknown)
        self._old = OldWindow(state.reserved, rules.rows_in_flight)
        self._gains: Gains | None = None
        self._in_doubt: list[Chunk] = []
        self._doubted_at = 0.0
        self._suspects: set[bytes] = set()
        self._suspects_stored = 0

    async def resume(self) -> None:
        if self._resume is Resume.STOP:
            raise self._stopped_by_choice(self.state.unknown)
        if self.state.suspects:
            self._suspects = set(split_identities(await self._journal.fetch(self.state.suspects)))
            self._suspects_stored = len(self._suspects)
        if self._resume is Resume.CARRY_ON:
            await self._advance()  # other writers may have added rows meanwhile

    async def send(self, chunk: Chunk) -> None:
        if len(self._in_flight) >= self._parallel:  # the request has to wait anyway, so its body is made meanwhile
            self._storage.prepare_to_append(chunk.rows)
        await super().send(chunk)

    def release(self) -> None:
        super().release()
        self._read_back.close()

    def with_window(self, reserved: int) -> DestinationState:
        state = super().with_window(reserved)
        return replace(state, unknown=state.reserved - state.acked)

    async def settle(self, *, last: bool = False) -> None:
        await self.drain()
        await self._clear_doubts()
        if last or self._old.is_passed(self.launched, self._gains):
            await self._advance()

    async def close(self) -> None:
        inherited = not self._old.is_passed(self.launched, self._gains)
        if inherited and self._gains is None:
            return
        unclaimed = min(self._gains.unclaimed, self._old.end - self.launched) if inherited and self._gains else 0
        self.state = replace(
            self.state,
            reserved=max(self.launched, self._old.end if inherited else 0),
            acked=max(self.acked, self.state.acked),
            unknown=unclaimed + sum(len(chunk.rows) for chunk in self._in_doubt),
        )
        if self.acked == self.launched and not inherited:
            await self._advance()

    def _request_limits(self) -> tuple[int, int]:
        return self._rules.rows_per_append, APPEND_BYTES

    async def _get_ready(self) -> None:
        if self._in_doubt or self._failure:
            await self.drain()
            await self._clear_doubts()
        if self.launched < self._old.end and self._gains is None:
            if self._resume is Resume.WAIT_THEN_READ_BACK:
                log.info('Rows were in flight when the run stopped. Letting them land, then reading the output back.')
                await asyncio.sleep(self._journal.read_at + self._rules.unknown_wait_secs - now())
            self._gains = await self._read_back.gains(self.state.offset, await self._count())

    def _launch(self, chunk: Chunk) -> None:
        rows = chunk.rows
        inherited = self._old.end - self.launched
        if inherited > 0 and self._gains:
            claim = self._gains.claim(rows[:inherited])
            self._keep_order(claim, after_absent=self._old.absent > 0)
            self._acknowledge(claim.landed)
            self._suspects.update(claim.landed_fingerprints)  # an earlier process may have sent them twice already
            if self._old.may_be_in_flight:
                self._suspects.update(map(fingerprint, claim.absent))
            self._old.absent += len(claim.absent)
            rows = claim.absent + rows[inherited:]
        self._append(rows, chunk)

    def _append(self, rows: list[bytes], out_of: Chunk) -> None:
        self._unfinished.discard(out_of.first)
        if rows:
            chunk = Chunk(out_of.first, rows, out_of.size, out_of.section)
            self._start(self._request(chunk), chunk)

    async def _request(self, chunk: Chunk) -> None:
        action = f'write to the dataset {self.state.target}'
        with writing(action, WRITE_FIX):
            try:
                await self._storage.append_rows(self.state.target, chunk.rows)
            except (UnansweredError, asyncio.CancelledError):
                self._in_doubt.append(chunk)
                self._doubted_at = now()
            else:
                self._acknowledge(chunk.rows)
                self._unfinished.remove(chunk.first)

    def _acknowledge(self, rows: list[bytes]) -> None:
        self._read_back.note(rows)
        self.acked += len(rows)

    async def _clear_doubts(self) -> None:
        """Finds out which rows in doubt have landed, and sends the others again. Nothing may be in flight."""
        started = now()
        resends = 0
        while True:
            await super()._get_ready()
            if not (doubted := sum(len(chunk.rows) for chunk in self._in_doubt)):
                return
            if self._rules.stop_on_unknown:
                raise self._stopped_by_choice(doubted)
            log.warning('A write of %d rows got no clear answer. Reading the output back.', doubted)
            gains, claims = await self._read_doubted(doubted)
            if resends >= _RESENDS_MIN and now() - started > _RESEND_SECS and any(claim.absent for claim in claims):
                raise _unknown(f'{doubted:,} rows were sent {resends + 1} times with no clear answer')
            for claim in claims:
                self._keep_order(claim)
            chunks = self._in_doubt
            self._in_doubt = []
            self._gains = gains
            for chunk, claim in zip(chunks, claims, strict=True):
                self._acknowledge(claim.landed)
                self._suspects.update(map(fingerprint, claim.absent))
                self._append(claim.absent, chunk)
            resends += 1
            await self.drain()

    async def _read_doubted(self, doubted: int) -> tuple[Gains, list[Claim]]:
        """Reads the dataset back as soon as every row in doubt has landed, or else after the wait for late writes."""
        async for is_last in polls_until(self._doubted_at + self._rules.unknown_wait_secs):
            count = await self._count()
            if is_last or count >= self._expected_count() + doubted:
                gains = await self._read_back.gains(self.state.offset, count)
                claims = [gains.claim(chunk.rows) for chunk in self._in_doubt]
                if not gains.invisible and (is_last or not any(claim.absent for claim in claims)):
                    return gains, claims
        raise _unknown('rows that were acknowledged cannot be recognised in it')

    async def _advance(self) -> None:
        """Moves the window's start to the next row to send, and counts any doubled rows in the part left behind."""
        count = await self._count()
        doubled = self.state.doubled
        suspects = self.state.suspects
        if self._suspects and count > self._expected_count():
            doubled += (await self._read_back.gains(self.state.offset, count)).doubles(self._suspects)
        if len(self._suspects) > self._suspects_stored:
            suspects = await self._journal.stage(b''.join(sorted(self._suspects)))
        at = self.launched
        self.state = replace(
            self.state, settled=at, offset=count, reserved=at, acked=at, unknown=0, doubled=doubled, suspects=suspects
        )
        self._suspects_stored = len(self._suspects)
        self._old.end = 0
        self._gains = None
        self._read_back.start_window()

    def _expected_count(self) -> int:
        return self.state.offset + self.acked - self.state.settled

    async def _count(self) -> int:
        expected = self._expected_count()
        count = 0
        async for _ in polls_until(now() + max(self._rules.unknown_wait_secs, _VISIBLE_WITHIN_SECS)):
            if (count := await self._read_back.count(expected)) >= expected:
                return count
        raise _unknown('rows that were acknowledged are not in it')

    def _keep_order(self, claim: Claim, *, after_absent: bool = False) -> None:
        if self._parallel == 1 and (not claim.in_order or (after_absent and claim.landed)):
            raise _unknown('it holds later rows without earlier ones, so their order cannot be kept')

    @staticmethod
    def _stopped_by_choice(rows: int) -> RunError:
        return RunError(
            Code.WRITE_UNKNOWN,
            f'Up to {rows:,} rows may or may not have been written, and "onUnknownWrite" is "stop". Set it to '
            '"verify", so that the output is read back and only what is absent is sent.',
            may_pass=True,
        )


def _unknown(reason: str) -> RunError:
    return RunError(
        Code.WRITE_UNKNOWN,
        f'Reading the output dataset back could not settle what was written: {reason}. Look at the dataset, or '
        'start again with a new output.',
        may_pass=True,
    )


class Mirror(DatasetDestination):
    """Recovers as any dataset does. Where that would stop the run, it gives up for good and only counts rows."""

    cleared = 0
    """The output already holds the rows below this number, so the mirror may be sent them."""

    @property
    def is_far_behind(self) -> bool:
        return sum(sum(map(len, rows)) for _, rows in self._waiting) > self._rules.bytes_in_flight

    def take(self, rows: Form, section: Section) -> None:
        if self.state.failure:
            self.emitted += len(rows)
        else:
            super().take(rows, section)

    def cut(self, *, flush: bool = False) -> Chunk | None:
        return super().cut(flush=flush) if self.cleared > self.launched else None

    def with_window(self, reserved: int) -> DestinationState:
        return self.state if self.state.failure else super().with_window(reserved)

    async def resume(self) -> None:
        if not self.state.failure:
            await self._give_up_on_error(super().resume())

    async def send(self, chunk: Chunk) -> None:
        if not self.state.failure:
            await self._give_up_on_error(super().send(chunk))

    async def settle(self, *, last: bool = False) -> None:
        if not self.state.failure:
            await self._give_up_on_error(super().settle(last=last))

    async def close(self) -> None:
        if not self.state.failure:
            await super().close()

    def _request_limits(self) -> tuple[int, int]:
        rows, size = super()._request_limits()
        return min(rows, self.cleared - self.launched), size

    async def _give_up_on_error(self, step: Awaitable[None]) -> None:
        try:
            await step
        except RunError as error:
            log.warning('The mirror failed with %s, and gets no more rows.', error.code)
            await self.drain()
            self._waiting.clear()
            acked = max(self.acked, self.state.acked)
            inherited = 0 if self._old.is_passed(self.launched, self._gains) else self._old.end - self.launched
            unknown = inherited + sum(len(chunk.rows) for chunk in self._in_doubt)
            self.state = replace(self.state, acked=acked, unknown=unknown, failure=error.code.value)
