"""The input `renameColumns`, which gives the columns of different sources the same names as they are read."""

from collections.abc import Iterable
from typing import Any

from dataset_merge.errors import Code, RunError
from dataset_merge.rows import codec, paths
from dataset_merge.rows.batch import Batch
from dataset_merge.rows.paths import MISSING
from dataset_merge.rows.spelling import spell
from dataset_merge.rows.values import is_blank


def names_before(new_names: dict[str, str], names: Iterable[str]) -> list[str]:
    """The columns to read in order to have these once they are renamed."""
    names = list(names)
    return [*names, *(old for old, new in new_names.items() if any(paths.overlap(new, name) for name in names))]


def with_new_names(lines: list[bytes], new_names: dict[str, str]) -> list[bytes]:
    batch = Batch(lines)
    absent = set(batch.lacking(list(new_names)))
    present = {old: new for old, new in new_names.items() if old not in absent}
    if not present:
        return lines
    if _cannot_clash(batch, present):
        new_name = present.get
        rows = batch.rows(opening=())
        return codec.dump_rows([{new_name(name, name): value for name, value in row.items()} for row in rows])
    return codec.dump_rows([_renamed(row, present) for row in batch.rows(opening=[*present, *present.values()])])


def _cannot_clash(batch: Batch, new_names: dict[str, str]) -> bool:
    """Whether top-level fields just get names that nothing else has, which is the usual case and much quicker."""
    targets = list(new_names.values())
    if len(set(targets)) < len(targets) or any('.' in name for name in (*new_names, *targets)):
        return False
    return batch.lacking(targets) == targets


def _renamed(row: codec.Row, new_names: dict[str, str]) -> codec.Row:
    moved = {old: value for old in new_names if (value := paths.get(row, old)) is not MISSING}
    offers: dict[str, dict[str, Any]] = {}
    for old, value in moved.items():
        offers.setdefault(new_names[old], {})[old] = value
    for new, values in offers.items():
        is_vacated = any(paths.overlap(new, old) for old in moved)
        if not is_vacated and (held := paths.get(row, new)) is not MISSING:
            values[new] = held
    for old in paths.in_order_of_removal(moved.keys() - row.keys()):
        paths.put(row, old, MISSING)
    # A column keeps its place, unless its new name is a path.
    places = ((new_names[name] if name in moved else name, name) for name in row)
    renamed = {new: row[name] for new, name in places if new == name or '.' not in new}
    for new, values in offers.items():
        paths.put(renamed, new, _only_value(new, values))
    return renamed


def _only_value(new: str, values: dict[str, Any]) -> Any:
    filled = {name: value for name, value in values.items() if not is_blank(value)}
    if len(filled) > 1 and len(set(map(spell, filled.values()))) > 1:
        names = ' and '.join(f'"{name}"' for name in filled)
        raise RunError(
            Code.DATA_ERROR,
            f'A row has different values in {names}, which "renameColumns" would make one column "{new}". Give them '
            'different names, and choose between them with coalesce in "compute".',
        )
    return next(iter((filled or values).values()))
