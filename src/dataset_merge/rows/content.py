"""What a row holds, in a form that is the same whether it came from JSON or from a table."""

from collections.abc import Callable, Sequence
from typing import Any

from dataset_merge.rows import codec, paths
from dataset_merge.rows.batch import Batch
from dataset_merge.rows.keys import hash_components
from dataset_merge.rows.spelling import spell, spell_sorted
from dataset_merge.rows.values import is_blank

RoundTrip = Callable[[Any], Any]
"""Gives the value that a scalar will have once it has been written to a file and read again."""


def content_identities(
    batch: Batch, ignored: Sequence[str], secret: int, round_trip: RoundTrip | None = None
) -> list[bytes]:
    return hash_components([list(map(spell_sorted, flat_rows(batch, ignored, round_trip)))], secret)


def flat_rows(batch: Batch, ignored: Sequence[str], round_trip: RoundTrip | None) -> list[codec.Row]:
    rows = codec.parse_rows(batch.lines())
    for name in ignored:
        paths.remove_from_all(rows, name)
    return [flat(row, round_trip) for row in rows]


def flat(value: Any, round_trip: RoundTrip | None) -> codec.Row:
    """Flattens an object or a list to what every format keeps: the texts of its filled cells, by column name."""
    cells: dict[str, list[str]] = {}
    for name, cell in paths.parts_of(value, '/'):
        if cell is None or type(cell) is dict or type(cell) is list:
            continue
        if text := spell(round_trip(cell) if round_trip else cell):
            cells.setdefault(name.strip().casefold(), []).append(text)
    return dict(sorted(cells.items()))


def named_as(value: Any, model: Any) -> Any:
    """A copy in which each name that differs from the model's only in letter case has the model's spelling."""
    if type(value) is type(model) is list and value != model:
        return [*map(named_as, value, model), *value[len(model) :]]
    if type(value) is not dict or type(model) is not dict or value == model:
        return value
    if not value.keys() <= model.keys():
        spellings = {name.casefold(): name for name in model if name not in value}
        value = {name if name in model else spellings.pop(name.casefold(), name): part for name, part in value.items()}
    nested = [name for name, part in value.items() if type(part) is dict or type(part) is list]
    return value | {name: named_as(value[name], model.get(name)) for name in nested} if nested else value


def laid_out_as(row: codec.Row, model: codec.Row) -> codec.Row:
    """The row's values under the model's names. A table gives {"km": {"h": 5}} where JSON has {"km/h": 5}."""
    row = dict(named_as(row, model))
    for name in sorted(row.keys() ^ model.keys()):
        if '/' in name:
            path = name.replace('/', '.')
            source, target = (name, path) if name in row else (path, name)
            if (value := paths.get(row, source)) is not paths.MISSING and paths.get(model, target) is not paths.MISSING:
                top = name.partition('/')[0]
                paths.put(row, source, paths.MISSING)
                if target == path:
                    row.setdefault(top, {})  # `put` would otherwise make a flat name in a row that has one with a dot
                paths.put(row, target, value)
                if top not in model and row.get(top) == {}:
                    del row[top]
    return row


def updated(old: codec.Row, new: codec.Row, *, keeps_filled: bool = False, is_from_a_table: bool = False) -> codec.Row:
    """The old row with each field that the new one has, inside objects too.

    With `keeps_filled`, a blank does not take the place of an old value. A list is taken whole, except from a table,
    where each field of its objects is a column of its own.
    """

    def part(before: Any, now: Any) -> Any:
        if type(now) is type(before) is dict and now:
            return updated(before, now, keeps_filled=keeps_filled, is_from_a_table=is_from_a_table)
        if is_from_a_table and type(now) is type(before) is list and len(now) == len(before):
            return list(map(part, before, now))
        return before if keeps_filled and is_blank(now) else now

    return old | {name: part(old[name], value) if name in old else value for name, value in new.items()}
