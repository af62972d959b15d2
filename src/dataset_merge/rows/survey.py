"""Whether rows have the columns that a user named, and what to suggest if not."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

from dataset_merge.errors import Code, RunError
from dataset_merge.rows import codec, paths
from dataset_merge.wording import did_you_mean, listed, nearly_spelt

FIRST_LOOK_ROWS = 50
"""So few rows usually show that the columns are there, so they are read before any more are asked for."""
_KNOWN_NAMES_MAX = 20_000
_NAMES_IN_A_MESSAGE = 20


@dataclass
class Survey:
    """Which of the wanted columns no row has had so far, and what the rows have instead."""

    absent: list[str]
    known: dict[str, None] = field(default_factory=dict)
    rows: int = 0
    first_row: bytes = b'{}'

    def look_at(self, rows: Iterable[bytes]) -> None:
        depth = 1 + max((name.count('.') for name in self.absent), default=0)
        for text in rows:
            if not self.absent:
                return
            self.first_row = self.first_row if self.rows else text
            self.rows += 1
            row = codec.split_fields(text) if depth == 1 else codec.parse_row(text)
            self.absent = [name for name in self.absent if paths.get(row, name) is paths.MISSING]
            if len(self.known) < _KNOWN_NAMES_MAX:
                self.known.update(dict.fromkeys(row if depth == 1 else paths.all_paths(row, depth)))

    def wrapping_list(self) -> str | None:
        """The list whose objects have the absent columns, if the only row is an API's reply like {"items": [...]}."""
        for name, items in codec.parse_row(self.first_row).items() if self.rows == 1 else ():
            first = items[0] if type(items) is list and items else None
            if type(first) is dict and all(paths.get(first, it) is not paths.MISSING for it in self.absent):
                return name
        return None

    def misspelt(self, named: Sequence[str]) -> list[str]:
        """Absent columns that some other column nearly spells."""
        return [name for name in self.absent if nearly_spelt(name, self.known.keys() - set(named))]

    def columns(self, like: Sequence[str]) -> str:
        """Lists the known columns for a message, starting with those whose names contain a name in `like`."""
        names = sorted(self.known, key=lambda known: not any(name.casefold() in known.casefold() for name in like))
        return listed(names, _NAMES_IN_A_MESSAGE)

    def describe(self, name: str) -> str:
        hint = did_you_mean(name, self.known) or (f' The rows have {self.columns([name])}.' if self.known else '')
        return f'No row has the field "{name}".{hint}'

    def error(self, names: Sequence[str], setting: str) -> RunError:
        return RunError(Code.FIELD_NOT_FOUND, ' '.join([*map(self.describe, names), f'Check {setting}.']))
