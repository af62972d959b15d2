"""Pay-per-event charging: never twice for a row, never for a row not delivered, and never past the maximum charge."""

import asyncio
import logging
from dataclasses import replace
from decimal import Decimal
from functools import partial
from hashlib import sha256

import msgspec

from dataset_merge.concurrency import abandon, now, polls_until
from dataset_merge.errors import Code, RunError
from dataset_merge.sinks.ledger import OUTPUT, Ledger
from dataset_merge.sinks.recovery import ChargeOutcome, judge_charge
from dataset_merge.sinks.state import DestinationState, Progress
from dataset_merge.storages.interface import Billing, Exchange, Storage, UnansweredError, explained

log = logging.getLogger(__name__)

DELIVERED_ROW = 'delivered-row'
ENRICHED_ROW = 'enriched-row'
CARRIED_ROW = 'carried-row'
_AUTOMATIC_ROW_FEE = 'apify-default-dataset-item'
_ATTEMPTS = 4


class Receipt(msgspec.Struct, rename='camel'):
    """A charge, for people to check. It has no status if it got no answer and was settled from the run's counts."""

    event: str
    charged_before: int
    count: int
    status: int | None = None
    request_sha256: str | None = None
    response_sha256: str | None = None


async def read_billing(storage: Storage) -> Billing | None:
    with explained("read the run's pricing", refused=Code.PRICING_ERROR, unanswered=Code.PRICING_ERROR):
        return await storage.billing()


def rows_allowed(billing: Billing, event: str) -> int | None:
    """How many rows the whole run may charge for, those already charged included. None when there is no limit."""
    price = billing.prices.get(event)
    if price is None:
        raise _wrong_pricing(f'it has no price for the event "{event}"')
    if billing.prices.get(_AUTOMATIC_ROW_FEE):
        raise _wrong_pricing(f'"{_AUTOMATIC_ROW_FEE}" has a price too, which would charge for each row twice')
    spent = Decimal(0)
    for other, count in billing.counts.items():
        if other != event and count:
            if (other_price := billing.prices.get(other)) is None:
                raise _wrong_pricing(f'the event "{other}" was charged and has no price')
            spent += other_price * count
    return None if billing.cap is None or not price else max(0, int((billing.cap - spent) // price))


def pricing_problems(billing: Billing) -> list[str]:
    """Lists what is wrong with the prices, so that the free sample, which Apify runs each day, can warn of it."""
    problems = []
    for event in (DELIVERED_ROW, ENRICHED_ROW):
        try:
            rows_allowed(billing, event)
        except RunError as error:
            problems.append(error.message)
    return problems


class Charger:
    """Charges for rows once the journal holds them as delivered, one charge at a time.

    So the platform's count never exceeds the journal's, and when the two are equal no charge can be on its way.
    """

    def __init__(
        self, storage: Storage, billing: Billing, event: str, *, journalled: int, read_at: float, wait_secs: float
    ) -> None:
        self._storage = storage
        self._event = event
        self._wait_secs = wait_secs
        self.allowance = rows_allowed(billing, event)
        self.charged = billing.counts.get(event, 0)
        if self.charged > journalled:
            raise RunError(
                Code.PRICING_ERROR,
                f'The run has been charged for {self.charged:,} "{event}" events, but its journal shows '
                f'{journalled:,} delivered rows. Start a new run, and do not charge that event from a function.',
            )
        self.receipts: list[Receipt] = []
        self._owed = self.charged
        self._unsure_of = journalled if self.charged < journalled else 0
        self._unsure_until = read_at + wait_secs
        self._task: asyncio.Task[None] | None = None

    def charge_up_to(self, rows: int) -> None:
        self._owed = max(self._owed, rows if self.allowance is None else min(rows, self.allowance))
        if self._owed > self.charged and (self._task is None or (self._task.done() and not self._task.exception())):
            self._task = asyncio.create_task(self._catch_up())

    def raise_failure(self) -> None:
        if self._task and self._task.done():
            self._task.result()

    async def settle(self) -> None:
        if self._task:
            await asyncio.shield(self._task)

    def close(self) -> None:
        abandon([self._task] if self._task else [])

    async def _catch_up(self) -> None:
        if self._unsure_of:  # the last process may have died with a charge on its way
            async for _ in polls_until(self._unsure_until):
                if (counted := await self._counted()) >= self._unsure_of:
                    break
            self.charged = counted
            self._unsure_of = 0
        while (count := self._owed - self.charged) > 0:
            receipt = Receipt(self._event, self.charged, count)
            if exchange := await self._charge(count):
                receipt.status = exchange.status
                receipt.request_sha256 = sha256(exchange.request).hexdigest()
                receipt.response_sha256 = sha256(exchange.response).hexdigest()
            self.receipts.append(receipt)
            self.charged += count

    async def _charge(self, count: int) -> Exchange | None:
        for _ in range(_ATTEMPTS):
            with explained(f'charge for {count:,} rows', refused=Code.CHARGE_REJECTED, unanswered=Code.CHARGE_UNKNOWN):
                try:
                    # Any charge that starts from the same count has the same key, so a very late one is ignored.
                    return await self._storage.charge(self._event, count, f'{self._event}-from-{self.charged}')
                except UnansweredError:
                    log.warning("A charge got no clear answer. Checking the run's counts.")
            async for _ in polls_until(now() + self._wait_secs):
                if (outcome := judge_charge(await self._counted(), self.charged, count)) is ChargeOutcome.LANDED:
                    return None
            if outcome is ChargeOutcome.UNEXPLAINED:
                break
        raise RunError(
            Code.CHARGE_UNKNOWN,
            f"A charge for {count:,} delivered rows could not be confirmed from the run's counts. Resurrect the run, "
            'and it checks again and carries on.',
        )

    async def _counted(self) -> int:
        with explained("read the run's charges", refused=Code.CHARGE_UNKNOWN, unanswered=Code.CHARGE_UNKNOWN):
            billing = await self._storage.billing()
        return billing.counts.get(self._event, 0) if billing else 0


def _wrong_pricing(reason: str) -> RunError:
    return RunError(
        Code.PRICING_ERROR,
        f"The Actor's pay-per-event pricing is wrong: {reason}. Its owner must mend that in Console. Until then, only "
        'the free sample runs.',
    )


class Allowance:
    """The rows that a run may charge for. It has no limit, and charges nothing, until `charge_for` is called."""

    def __init__(self, ledger: Ledger) -> None:
        self._ledger = ledger
        self._charger: Charger | None = None
        self._for_carried: Charger | None = None
        self._waits_for_a_list = False

    def charge_for(self, event: str, billing: Billing, storage: Storage, wait_secs: float, *, has_a_list: bool) -> None:
        """Starts charging. With a master list that waits until it is published, as the run could still lose it."""
        ledger = self._ledger
        self._billing = billing
        self._event = event
        self._waits_for_a_list = has_a_list
        output = ledger.stored.destinations.get(OUTPUT, DestinationState(''))
        charger = partial(Charger, storage, billing, read_at=ledger.journal.read_at, wait_secs=wait_secs)
        self._charger = charger(event, journalled=output.billable)
        if has_a_list and billing.prices.get(CARRIED_ROW):
            self._for_carried = charger(CARRIED_ROW, journalled=ledger.stored.answers.carried_rows)
        ledger.after_commit = self._charge

    def stop_waiting(self) -> None:
        """Has the output's rows charged from the next commit on, whatever becomes of the list."""
        self._waits_for_a_list = False

    @property
    def _chargers(self) -> list[Charger]:
        return list(filter(None, [self._charger, self._for_carried]))

    @property
    def charged(self) -> int:
        """How many rows are charged, apart from carried ones. It matches the platform once `settle` has returned."""
        return self._charger.charged if self._charger else 0

    @property
    def receipts(self) -> list[Receipt]:
        """The receipts for the charges that this process has made."""
        return [receipt for charger in self._chargers for receipt in charger.receipts]

    def room(self) -> int | None:
        """How many more rows may be sent. None when there is no limit."""
        if not self._charger or self._charger.allowance is None:
            return None
        emitted = self._ledger.emitted().get(OUTPUT, 0)
        return max(0, self._charger.allowance - (emitted - self._ledger.bookmarks.free_below(emitted)))

    def check_room_to_carry(self, rows: int, *, delivered: int) -> None:
        """Raises unless the maximum charge covers these carried rows, beside that many delivered ones."""
        if not self._for_carried:
            return
        counts = self._billing.counts | {self._event: delivered}
        allowed = rows_allowed(replace(self._billing, counts=counts), CARRIED_ROW)
        if allowed is not None and rows > allowed:
            self.stop_waiting()
            raise RunError(
                Code.FEE_LIMIT,
                f"The run's maximum charge does not cover the {rows:,} rows that the new list carries over, so the "
                'list was left as it is. Resurrect the run with a higher maximum.',
            )

    @property
    def is_used_up(self) -> bool:
        """Whether the maximum charge is reached and every destination has its rows, so going on adds nothing."""
        ledger = self._ledger
        caught_up = all(
            destination.state.failure or destination.emitted <= ledger.delivered(name)
            for name, destination in ledger.destinations.items()
        )
        return self.room() == 0 and ledger.emitted().get(OUTPUT, 0) > 0 and caught_up

    def error(self) -> RunError:
        return RunError(
            Code.FEE_LIMIT,
            f"The run's maximum charge was reached at row {self._ledger.delivered():,}. Resurrect the run with a "
            'higher maximum, and it delivers the rest.',
        )

    def raise_failure(self) -> None:
        for charger in self._chargers:
            charger.raise_failure()

    async def settle(self) -> None:
        for charger in self._chargers:
            await charger.settle()

    def close(self) -> None:
        for charger in self._chargers:
            charger.close()

    def _charge(self, stored: Progress) -> None:
        output = stored.destinations.get(OUTPUT)
        is_published = stored.answers.is_published
        if self._charger and output and (is_published or not self._waits_for_a_list):
            self._charger.charge_up_to(output.billable)
        if self._for_carried and is_published:
            self._for_carried.charge_up_to(stored.answers.carried_rows)
