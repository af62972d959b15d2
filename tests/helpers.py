from pathlib import Path

ROOT = Path(__file__).parent.parent
PRICES = {'apify-actor-start': 0.005, 'delivered-row': 0.0001, 'enriched-row': 0.001}
ABSENT = object()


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
    for module, name, value in [
        ('spill.sorter', '_RUN_BYTES_MAX', 3000),
        ('spill.sorter', '_PAGE_BYTES', 300),
        ('spill.sorter', '_BATCH_BYTES', 500),
        ('spill.lookup', '_HELD_SHARE', 1e-6),
        ('steps.grouped_values', '_HELD_SHARE', 1e-5),
        ('steps.join_sides', '_PAIRS_AT_ONCE', 7),
        ('steps.join_sides', '_BATCH_BYTES', 300),
        ('machine', '_ROOMY_SHARE', 1),
        ('spill.seen', 'SMALL_SET_MAX', 5),
        ('spill.sorted_runs', '_HELD_SHARE', 1e-8),
        ('spill.sorted_runs', '_PREFIX_BITS', 4),
        ('memory.identities', '_COUNTED_AT_ONCE', 50),
        ('steps.old_rows', '_BYTES_AT_ONCE', 300),
        ('memory.pending', '_FILE_BYTES', 300),
        ('memory.pending', '_BYTES_AT_ONCE', 500),
        ('steps.changes', '_BASELINE_BYTES_AT_ONCE', 900),
        ('closing.duplicate_report', '_BYTES_FROM_DISK_AT_ONCE', 900),
        ('steps.matching.best_copies', '_MERGED_BYTES_AT_ONCE', 900),
        ('steps.matching.later_copies', '_BYTES_AT_ONCE', 900),
    ]:
        monkeypatch.setattr(f'dataset_merge.{module}.{name}', value)
    return 4096
