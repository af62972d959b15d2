"""Finds the IDs that a spreadsheet has rounded in a list of rows to leave out. Such an ID would match no row."""

import re
from collections import Counter

from dataset_merge.errors import Code, RunError
from dataset_merge.rows.batch import Batch
from dataset_merge.rows.keys import Key
from dataset_merge.rows.presets import PresetColumns
from dataset_merge.rows.spelling import spell_all
from dataset_merge.rows.values import is_spoilt_id, without_a_key

_LONG_ID = re.compile(r'^[1-9]\d{12}(\d{2})(\d+)$', re.MULTILINE)  # a spreadsheet keeps 15 digits
_ZEROS_BEYOND_CHANCE = 3


class RoundedIds:
    """A rounded ID is saved as `7.30123E+18`, or in full with zeros for every digit after the fifteenth."""

    def __init__(self, key: Key, source_columns: list[str]) -> None:
        self._key = key
        self._columns = list(dict.fromkeys([*key.columns, *source_columns]))
        self._zeros = Counter[tuple[str, str]]()
        self._with_exact_ids: set[tuple[str, str]] = set()

    def look_at(self, label: str, batch: Batch) -> None:
        names = self._names_in(batch)
        for name, values in zip(names, batch.columns(names) if names else (), strict=True):
            texts = spell_all(values)
            if any(is_spoilt_id(values[index]) for index in without_a_key(values, texts)):
                raise _rounded(label, name)
            if (label, name) not in self._with_exact_ids:
                for last_kept, rest in _LONG_ID.findall('\n'.join(texts)):
                    if rest.strip('0'):
                        self._with_exact_ids.add((label, name))
                    elif last_kept.strip('0'):  # milliseconds given as nanoseconds were round to begin with
                        self._zeros[label, name] += len(rest)

    def check(self) -> None:
        for column, zeros in self._zeros.items():
            if zeros >= _ZEROS_BEYOND_CHANCE and column not in self._with_exact_ids:
                raise _rounded(*column)

    def _names_in(self, batch: Batch) -> list[str]:
        if self._key.preset:
            return PresetColumns(self._key.preset).known_among(set(batch.form.names()))
        return list(batch.form.names()) if self._key.is_whole_row else self._columns


def _rounded(label: str, name: str) -> RunError:
    return RunError(
        Code.DATA_ERROR,
        f'In the list in {label}, "{name}" holds an ID that a spreadsheet has rounded, so it could not leave that row '
        'out. Export the list again with that column as text, and do not save it from a spreadsheet on the way.',
    )
