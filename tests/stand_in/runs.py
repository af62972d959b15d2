"""One run on the stand-in platform. It keeps its storages over any number of processes."""

import json

from tests.stand_in.platform import LONG_AGO, to_json


class PlatformRun:
    def __init__(self, platform, actor_input, *, prices=None, cap=None, memory_mb=None):
        self.platform, self.memory_mb = platform, memory_mb
        self.dataset = platform.add_dataset()
        self.record = platform.add_run(self.dataset, status='RUNNING')
        self.store = platform.stores[self.record['defaultKeyValueStoreId']]
        self.set_input(actor_input)
        self.set_cap(cap)
        if prices is not None:
            events = {
                name: {'eventTitle': name, 'eventDescription': name, 'eventPriceUsd': price}
                for name, price in prices.items()
            }
            self.record['pricingInfo'] = {
                'pricingModel': 'PAY_PER_EVENT',
                'pricingPerEvent': {'actorChargeEvents': events},
                'apifyMarginPercentage': 0.2,
                'createdAt': LONG_AGO,
                'startedAt': LONG_AGO,
            }
            self.record['chargedEventCounts'] = {name: int(name == 'apify-actor-start') for name in prices}

    def set_input(self, actor_input):
        self.input = actor_input
        self.store.records['INPUT'] = to_json(actor_input)

    def set_cap(self, dollars):
        self.record['options']['maxTotalChargeUsd'] = dollars

    @property
    def summary(self):
        return self.store.json('SUMMARY')

    @property
    def status(self):
        return self.summary['status']

    @property
    def rows(self):
        return self.dataset.rows

    @property
    def output_records(self):
        return {key: json.loads(body) for key, body in self.store.records.items() if key.startswith('OUTPUT-')}

    @property
    def charged(self):
        counts = self.record.get('chargedEventCounts', {})
        return counts.get('delivered-row', 0) + counts.get('enriched-row', 0)
