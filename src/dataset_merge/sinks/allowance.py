"""Ties charging to delivery: how many rows the maximum charge leaves room for, and when they are charged."""

from dataclasses import replace
from functools import partial

from dataset_merge.errors import Code, RunError
from dataset_merge.sinks.charging import CARRIED_ROW, DELIVERED_ROW, Charger, Receipt, rows_allowed
from dataset_merge.sinks.ledger import OUTPUT, Ledger
from dataset_merge.sinks.state import DestinationState, Progress
from dataset_merge.storages.interface import Billing, Storage


class Allowance:
    """The rows that a run may charge for. It has no limit, and charges nothing, until `charge_for` is called."""

    def __init__(self, ledger: Ledger) -> None:
        self._ledger = ledger
        self._charger: Charger | None = None
        self._for_carried: Charger | None = None

    def charge_for(self, event: str, billing: Billing, storage: Storage, wait_secs: float, *, carries: bool) -> None:
        """Starts charging. An upsert's carried rows come after all others, and are free if they have no price."""
        ledger = self._ledger
        self._billing = billing
        output = ledger.stored.destinations.get(OUTPUT, DestinationState(''))
        charger = partial(Charger, storage, billing, read_at=ledger.journal.read_at, wait_secs=wait_secs)
        self._charger = charger(event, journalled=output.billable)
        if carries and billing.prices.get(CARRIED_ROW):
            self._for_carried = charger(CARRIED_ROW, journalled=output.free)
        ledger.after_commit = self._charge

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

    def room(self, *, free: bool = False) -> int | None:
        """How many more rows may be sent. None when there is no limit."""
        emitted = self._ledger.emitted().get(OUTPUT, 0)
        sent_free = self._ledger.bookmarks.free_below(emitted)
        if free and self._for_carried:
            counts = self._billing.counts | {DELIVERED_ROW: emitted - sent_free}
            allowed = rows_allowed(replace(self._billing, counts=counts), CARRIED_ROW)
            return None if allowed is None else max(0, allowed - sent_free)
        if free or not self._charger or self._charger.allowance is None:
            return None
        return max(0, self._charger.allowance - (emitted - sent_free))

    @property
    def is_used_up(self) -> bool:
        """Whether the maximum charge is reached and every destination has its rows, so going on adds nothing."""
        ledger = self._ledger
        caught_up = all(
            destination.state.failure or destination.emitted <= ledger.delivered(name)
            for name, destination in ledger.destinations.items()
        )
        emitted = ledger.emitted().get(OUTPUT, 0)
        is_carrying = bool(self._for_carried and ledger.bookmarks.free_below(emitted))
        return self.room(free=is_carrying) == 0 and emitted > 0 and caught_up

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
        if output := stored.destinations.get(OUTPUT):
            for charger, rows in zip(self._chargers, (output.billable, output.free), strict=False):
                charger.charge_up_to(rows)
