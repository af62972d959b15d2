"""Says when another input would serve a run better. It goes by a few rows, and never names a value."""

import json
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any

from dataset_merge.inspection.spellings import comparable_key, gain_from_normalisers
from dataset_merge.machine import MB
from dataset_merge.rows.batch import Batch
from dataset_merge.rows.keys import Key, KeyReader
from dataset_merge.wording import counted, listed

if TYPE_CHECKING:
    from dataset_merge.inspection.columns import Column

_ROWS_MIN = 10
_FIRST_ROWS_MAX = 400
_FIRST_BYTES_MAX = MB
_KEYS_MAX = 12_000
_KEYS_OF_A_SOURCE = 3000
_NEARLY_ALL = 0.9


class FirstRows:
    """Keeps the first rows of a run, in case there turns out to be a reason to look at them."""

    def __init__(self) -> None:
        self._lines: list[bytes] = []
        self._room = _FIRST_BYTES_MAX

    def add(self, batch: Batch) -> None:
        wanted = _FIRST_ROWS_MAX - len(self._lines)
        if wanted and self._room > 0:
            for line in batch.part(0, wanted).lines():
                self._room -= len(line)
                if self._room > 0:
                    self._lines.append(line)

    def batch(self) -> Batch:
        return Batch(self._lines)

    def columns(self) -> Sequence['Column']:
        from dataset_merge.inspection.columns import Sample, columns_of  # noqa: PLC0415 - few runs look closer

        sample = Sample()
        sample.add(self.batch())
        return columns_of(sample.columns)

    def on_the_likely_key(self, *, only_with_duplicates: bool) -> list[str]:
        if len(self._lines) < _ROWS_MIN:
            return []
        from dataset_merge.inspection.candidates import likely_keys  # noqa: PLC0415

        best = next(iter(likely_keys(self.columns())), None)
        if not best or (only_with_duplicates and not best.duplicates):
            return []
        how = f'"fields" to {_as_json(best.fields)}'
        if best.normalize:
            how += f' and "normalize" to {_as_json(best.normalize)}'
        return [f'No duplicates were removed, as "fields" is empty. To remove them, set {how}, the likely key.']


class KeyAdvice:
    """Advises on a key of plain fields. It samples every source, as each may spell them its own way."""

    def __init__(self, key: Key) -> None:
        self._key = key
        self._first_rows = FirstRows()
        self._values: dict[bool, list[list[Any]]] = {side: [[] for _ in key.fields] for side in (False, True)}
        """The values of each key field, by whether they are from filter rows."""
        self._taken = Counter[tuple[bool, int | None]]()

    def see(self, batch: Batch, *, is_listed: bool = False) -> None:
        source = (is_listed, batch.place and batch.place.source)
        columns = self._values[is_listed]
        room = min(_KEYS_OF_A_SOURCE - self._taken[source], _KEYS_MAX - len(columns[0]))
        if room > 0:
            self._taken[source] += len(batch)
            for column, values in zip(columns, batch.part(0, room).columns(self._key.fields), strict=True):
                column.extend(map(comparable_key, values))
        if not is_listed:
            self._first_rows.add(batch)

    def sentences(self, rows: int, duplicates: int) -> list[str]:
        too_few = list(self._on_too_few_rows(rows, duplicates)) if rows >= _ROWS_MIN and 2 * duplicates >= rows else []
        return too_few or list(self._on_normalisers())

    def _on_too_few_rows(self, rows: int, duplicates: int) -> Iterator[str]:
        """Many runs of one scraper also leave few rows, so this speaks only if the copies differ in other columns."""
        from dataset_merge.inspection.candidates import (  # noqa: PLC0415
            Evidence,
            Verdict,
            likely_keys,
        )

        columns = self._first_rows.columns()
        fields = self._key.fields
        keys = KeyReader(self._key, 0).read(self._first_rows.batch()).by_rule[0]
        verdicts = Counter(Evidence(columns).verdicts_on(fields, keys).values())
        [(commonest, _)] = verdicts.most_common(1) or [(Verdict.SAME, 0)]
        is_doubtful = commonest is Verdict.DIFFERENT or (
            commonest is Verdict.UNCLEAR and duplicates >= _NEARLY_ALL * rows
        )
        if is_doubtful and (better := next((candidate.fields for candidate in likely_keys(columns)), ())) != fields:
            hint = f': the likely key is {_as_json(better)}' if better else ''
            yield (
                f'The key {listed(fields)} leaves only {rows - duplicates:,} of {counted(rows, "row")}, and may take '
                f'different things for copies. Check "fields"{hint}.'
            )

    def _on_normalisers(self) -> Iterator[str]:
        gain = gain_from_normalisers(self._key, self._values[False], self._values[True])
        if gain.normalisers:
            found = {'duplicates': gain.finds_duplicates, 'rows to leave out': gain.finds_excluded_rows}
            nouns = [noun for noun, is_found in found.items() if is_found]
            yield (
                f'Some values of {listed(self._key.fields)} differ only in how they are written. To find more '
                f'{" and ".join(nouns)}, add {listed(gain.normalisers)} to "normalize".'
            )


def on_changing_fields(changed: dict[str, int], compared: int, *, are_named: bool) -> list[str]:
    names = [name for name, count in changed.items() if compared >= _ROWS_MIN and count >= _NEARLY_ALL * compared]
    fix = 'take it out of "watchFields"' if are_named else 'add it to "ignoreFields"'
    sentence = f'{listed(names)} changed in nearly every row. If such a field changes with each scrape, {fix}.'
    return [sentence] if names else []


def _as_json(names: Sequence[str]) -> str:
    return json.dumps(list(names), ensure_ascii=False)
