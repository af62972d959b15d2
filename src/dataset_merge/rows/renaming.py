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


def give_new_names(batch: Batch, new_names: dict[str, str]) -> None:
    absent = set(batch.lacking(list(new_names)))
    present = {old: new for old, new in new_names.items() if old not in absent}
    if not present or (not any('.' in new for new in present.values()) and rename_plainly(batch, present)):
        return
    rows = batch.rows(opening=[*present, *present.values()])
    rows[:] = [_renamed(row, present) for row in rows]


def rename_plainly(batch: Batch, new_names: dict[str, str]) -> bool:
    """Does the usual case, where top-level fields get names that nothing else has. Says whether this is one."""
    targets = list(new_names.values())
    if len(set(targets)) < len(targets) or any('.' in old for old in new_names) or batch.lacking(targets) != targets:
        return False
    new_name = new_names.get
    if (names := batch.table_names()) is not None:
        batch.arrange({new_name(name, name): name for name in names})
    else:
        rows = batch.rows()
        rows[:] = [{new_name(name, name): value for name, value in row.items()} for row in rows]
    return True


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
