import os
from pathlib import Path

ROOT = Path(__file__).parent.parent
PRICES = {'apify-actor-start': 0.005, 'delivered-row': 0.0001, 'enriched-row': 0.001}
ABSENT = object()
DEPTH = int(os.environ.get('TEST_DEPTH', '1'))
"""Multiplies the seeds and faults that are played, which by default are few enough to wait for."""


def keyed(values, field='key'):
    """A row for each value, with its position in `at`."""
    return [{'at': at} | ({} if value is ABSENT else {field: value}) for at, value in enumerate(values)]


def ats(rows):
    return [row['at'] for row in rows]


def is_append(request):
    return request.is_append


def is_charge(request):
    return request.is_charge


def spill_at_once(monkeypatch):
    """Identities, sorts, groups and joins then go through the disk, in many small pieces.

    Gives the memory to run with, as identities go to the disk only on a machine that has a limit.
    """
    monkeypatch.setattr('dataset_merge.spill.scratch.SHARE_OF_MEMORY', 1e-5)
    monkeypatch.setattr('dataset_merge.machine._ROOMY_SHARE', 1)  # the disk seems nearly full, so rows are compressed
    monkeypatch.setattr('dataset_merge.spill.sorted_runs._PREFIX_BITS', 4)  # many identities then share a prefix
    return 4096
