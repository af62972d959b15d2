"""A computed amount is written as a plain number. Its currency travels beside the row, so that later steps know it."""

from collections.abc import Mapping
from typing import Any

from dataset_merge.rows.batch import Batch, Tag
from dataset_merge.rows.meanings import currency_of
from dataset_merge.rows.notations import ColumnReader


def computed_currencies(batch: Batch, name: str) -> list[str] | None:
    """Each row's currency in this column, if a step has computed it from amounts that had one."""
    currencies = [tag.get(name, '') if tag else '' for tag in batch.tags.get(Tag.CURRENCIES, ())]
    return currencies if any(currencies) else None


def note_computed_currencies(batch: Batch, by_column: Mapping[str, list[str] | None]) -> None:
    for name, currencies in by_column.items():
        if earlier := batch.tags.get(Tag.CURRENCIES):
            pairs = zip(earlier, currencies or [''] * len(batch), strict=True)
            batch.tags[Tag.CURRENCIES] = [(tag or {}) | {name: currency} for tag, currency in pairs]
        elif currencies:
            tags = {currency: {name: currency} for currency in set(currencies)}
            batch.tags[Tag.CURRENCIES] = list(map(tags.__getitem__, currencies))


def currencies_in(batch: Batch, reader: ColumnReader, values: list[Any]) -> list[str] | None:
    """Each row's currency in the column that has just been read, or None if no row so far has had one."""
    if computed := computed_currencies(batch, reader.name):
        reader.note_currencies(computed)
        return computed
    return list(map(currency_of, values)) if reader.currencies else None
