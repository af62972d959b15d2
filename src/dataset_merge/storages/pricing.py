"""What the API says of a run's prices, charges and cap."""

from decimal import Decimal

from dataset_merge.storages.interface import Billing, ReplyPart


class _Tier(ReplyPart, frozen=True):
    tiered_event_price_usd: Decimal | None = None


class _Event(ReplyPart, frozen=True):
    event_price_usd: Decimal | None = None
    event_tiered_pricing_usd: dict[str, _Tier] | None = None

    def price(self, tier: str) -> Decimal | None:
        """A tier that has no price gets the highest, so that the maximum charge is never passed."""
        tiers = {name: tier.tiered_event_price_usd for name, tier in (self.event_tiered_pricing_usd or {}).items()}
        highest = max((price for price in tiers.values() if price is not None), default=None)
        return next((price for price in (self.event_price_usd, tiers.get(tier)) if price is not None), highest)


class _Events(ReplyPart, frozen=True):
    actor_charge_events: dict[str, _Event] | None = None


class _Pricing(ReplyPart, frozen=True):
    pricing_model: str
    pricing_per_event: _Events | None = None


class _Options(ReplyPart, frozen=True):
    max_total_charge_usd: Decimal | None = None
    is_max_total_charge_usd_set_by_user: bool | None = None

    @property
    def cap(self) -> Decimal | None:
        """Apify's own libraries differ on whether 0 is a cap. It is, unless the run says that nobody set it."""
        is_unset = self.max_total_charge_usd == 0 and self.is_max_total_charge_usd_set_by_user is False
        return None if is_unset else self.max_total_charge_usd


class PricedRun(ReplyPart, frozen=True):
    options: _Options
    pricing_info: _Pricing | None = None
    charged_event_counts: dict[str, int] | None = None

    def billing(self, tier: str) -> Billing | None:
        if self.pricing_info is None or self.pricing_info.pricing_model != 'PAY_PER_EVENT':
            return None
        events = (self.pricing_info.pricing_per_event or _Events()).actor_charge_events or {}
        prices = {name: event.price(tier) for name, event in events.items()}
        return Billing(prices, self.charged_event_counts or {}, self.options.cap)
