"""What a row holds, in a form that is the same whether it came from JSON or from a table."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

from dataset_merge.rows import codec, paths
from dataset_merge.rows.batch import Batch
from dataset_merge.rows.keys import hash_components
from dataset_merge.rows.spelling import spell, spell_sorted

ReadBack = Callable[[Any], Any]
"""Gives the value that a scalar will have once it has been written to a file and read again."""


def content_identities(
    batch: Batch, ignored: Sequence[str], secret: int, read_back: ReadBack | None = None
) -> list[bytes]:
    return hash_components([list(map(spell_sorted, flat_rows(batch, ignored, read_back)))], secret)


def flat_rows(batch: Batch, ignored: Sequence[str], read_back: ReadBack | None) -> list[codec.Row]:
    rows = codec.parse_rows(batch.lines())
    for name in ignored:
        paths.remove_from_all(rows, name)
    return [flat(row, read_back) for row in rows]


def flat(value: Any, read_back: ReadBack | None) -> codec.Row:
    """All that every format keeps of an object or a list: the texts of its filled cells, by their column's name."""
    cells: dict[str, list[str]] = {}
    for name, cell in _cells(value, ''):
        if cell is not None and (text := spell(read_back(cell) if read_back else cell)):
            cells.setdefault(name.strip().casefold(), []).append(text)
    return dict(sorted(cells.items()))


def _cells(value: Any, prefix: str) -> Iterator[tuple[str, Any]]:
    for step, part in value.items() if type(value) is dict else enumerate(value):
        yield from _cells(part, f'{prefix}{step}/') if type(part) in (dict, list) else [(f'{prefix}{step}', part)]
