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
