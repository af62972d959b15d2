"""The `OUTPUT` record, which accounts for every row, step by step."""

from contextlib import suppress
from typing import Any

from dataset_merge.contract.closing import Delivery
from dataset_merge.recipe.recipe import Recipe
from dataset_merge.report.tally import Tally
from dataset_merge.rows import codec
from dataset_merge.sinks.ledger import OUTPUT, QUARANTINE
from dataset_merge.sources.references import Reference


def row_totals(recipe: Recipe, tally: Tally, delivery: Delivery) -> dict[str, int]:
    """Written rows are counted by the destinations, and the rest by the steps, so the two can disagree."""
    steps = list(zip(recipe.steps, tally.steps, strict=True))
    # A closing job says in the output which rows it rejected, and sends none to the quarantine.
    rejected_at_the_end = tally.steps[-1].rejected if recipe.closing else 0
    return {
        'read': tally.read.rows_out,
        'added': tally.total('added'),
        'written': delivery.written(),
        'dropped': sum(step.account(counts).removed for step, counts in steps)
        + tally.write.details.get('unwritten', 0),
        'quarantined': delivery.written(QUARANTINE) + rejected_at_the_end,
    }


def are_accounts(record: bytes) -> bool:
    """Tells the run's own OUTPUT from one that a user's function has saved under that key."""
    with suppress(ValueError):
        held = codec.loads(record)
        return type(held) is dict and held.keys() >= {'outcome', 'reconciles', 'operations'}
    return False


def adds_up(rows: dict[str, int]) -> bool:
    return rows['read'] + rows['added'] == rows['written'] + rows['dropped'] + rows['quarantined']


def accounts(recipe: Recipe, tally: Tally, delivery: Delivery, error: dict[str, str] | None) -> dict[str, Any]:
    rows = row_totals(recipe, tally, delivery)
    states = delivery.ledger.states

    def output(name: str, reference: Reference | None) -> dict[str, Any]:
        dataset_id = states[name].target if name in states and not states[name].holds_records else None
        dataset = dataset_id and (reference.text if reference else dataset_id)
        return {'dataset': dataset, 'dataset_id': dataset_id, 'rows': delivery.written(name)}

    outcomes = {
        'failed': error,
        'unreconciled': not adds_up(rows),
        'partial': delivery.plan.missing or tally.notices.shortfalls,
        'completed_with_rejects': rows['quarantined'],
    }
    return {
        'outcome': next((outcome for outcome, holds in outcomes.items() if holds), 'completed'),
        'reconciles': adds_up(rows) and not error,
        'dry_run': recipe.sink.is_dry,
        'rows': rows,
        'columns': tally.write.details.get('columns', []),
        'operations': [
            {
                'id': step.label,
                'type': step.name,
                'rows_in': counts.rows_in,
                'rows_out': counts.rows_out,
                'added': counts.added,
                'dropped': step.account(counts).removed,
                'rejected': counts.rejected,
                'set_null': counts.set_null,
                'reasons': counts.reasons,
            }
            for step, counts in zip(recipe.steps, tally.steps, strict=True)
        ],
        'outputs': {
            'cleaned': output(OUTPUT, recipe.sink.dataset),
            'quarantined': output(QUARANTINE, recipe.sink.quarantine),
        },
    } | ({'error': error} if error else {})
