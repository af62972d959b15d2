"""What has changed in a row since its baseline."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from itertools import repeat
from typing import Any

from dataset_merge.rows import codec, paths
from dataset_merge.rows.batch import Batch
from dataset_merge.rows.codec import Row
from dataset_merge.rows.columns import picked
from dataset_merge.rows.content import laid_out_as
from dataset_merge.rows.ordering import are_alike
from dataset_merge.rows.values import NUMBERS, DecimalMark, is_blank, is_no_key, is_placeholder, meaning_of
from dataset_merge.sinks.rules import DATASET_ROW_BYTES_MAX

CHANGE_FIELD = '_change'
_CHANGE_NAME = f'"{CHANGE_FIELD}"'.encode()
_NEW = {CHANGE_FIELD: {'type': 'new', 'fields': {}}}
_PLAIN = (str, int, float, bool)


@dataclass(frozen=True)
class Watch:
    """Makes and compares baselines. A baseline is a row's key and the values that were last reported for it.

    It also shows which fields were watched, so that watching one more does not report every row as changed.
    """

    keys: Sequence[str]
    only: Sequence[str]
    ignored: Sequence[str]
    min_percent: float
    decimal_mark: DecimalMark

    def baselines(self, batch: Batch) -> list[bytes]:
        """Gives each row's baseline. A row with nothing to leave out goes in whole, key and all, to spare parsing."""
        lines = batch.lines()
        if self.only or self.ignored or '.' in ''.join(self.keys) or _CHANGE_NAME in b''.join(lines):
            values = codec.dump_rows(self._watched(lines))
        else:
            values = lines
        end = b'}' if self.only else b',"ignored":%b}' % codec.dumps(self.ignored)
        return [b'{"key":%b,"values":%b%b' % parts for parts in zip(picked(lines, self.keys), values, repeat(end))]

    def verdict(self, before: bytes, now: bytes) -> tuple[Row, bytes]:
        """The changes to report, and the next baseline, which is empty if the stored one can stay."""
        if now == before:
            return {}, b''
        earlier = self._parsed(before)
        latest = self._parsed(now)
        old_values = laid_out_as(earlier['values'], latest['values'])
        changes, baseline = self._compare(earlier | {'values': old_values}, latest)
        if baseline == latest:  # the next run can then tell from the bytes that nothing has changed
            return changes, now
        return changes, codec.dumps(baseline) if changes or baseline != earlier else b''

    def _watched(self, lines: list[bytes]) -> list[Row]:
        """Gives the watched fields of each row. For speed, a field is parsed only if a path leads into it."""
        left_out = (*self.ignored, *self.keys, CHANGE_FIELD)
        rows = Batch(lines).rows(opening=[name for name in self.only or left_out if '.' in name])
        if self.only:
            return [{name: _or_null(paths.get(row, name)) for name in self.only} for row in rows]
        for name in left_out:
            paths.remove_from_all(rows, name)
        return rows

    def _parsed(self, baseline: bytes) -> Row:
        """Parses a baseline, and takes out the key if the row went in whole. A key with a path is never left in."""
        parsed = codec.parse_row(baseline)
        if 'ignored' in parsed:
            for name in self.keys:
                parsed['values'].pop(name, None)
        return parsed

    def has_key(self, key: Row) -> bool:
        return not all(is_no_key(paths.get(key, name)) for name in self.keys)

    def _compare(self, before: Row, now: Row) -> tuple[Row, Row]:
        """Gives the changes and the next baseline, in which a field that is not reported keeps its old value."""
        changes = {}
        after = before if self.only else now
        old_values = before['values']
        new_values = now['values']
        values = old_values.copy() if self.only else {}
        watches_the_same = not self.only and before.get('ignored') == now['ignored']
        for name in new_values if self.only else self._still_watched(before) | new_values:
            new = new_values.get(name)
            old = old_values.get(name)
            if type(new) is type(old) and new == old and type(new) in _PLAIN:
                values[name] = new
                continue
            if old is None or not watches_the_same:
                old = self._old_value(before, name)
            kept = new if old is paths.MISSING else self._with_blanks_filled(new, old)
            if old is not paths.MISSING and not are_alike(
                old, kept, self.decimal_mark, within_percent=self.min_percent
            ):
                changes[name] = {'old': old, 'new': new}
            elif not is_blank(old):
                kept = old
            if self.only and 'ignored' in before:
                paths.put(values, name, kept)
            else:
                values[name] = kept
        return changes, after | {'values': values}

    def _still_watched(self, before: Row) -> Row:
        names = dict.fromkeys(before['values'] if 'ignored' in before else ())
        for name in self.ignored:
            names.pop(name, None)
        return names

    def _old_value(self, before: Row, name: str) -> Any:
        """Gives the field's value in the baseline, or MISSING if it was not watched when the baseline was made."""
        if 'ignored' not in before:
            return paths.get(before['values'], name)
        if self.only and (held := paths.get(before['values'], name)) is not paths.MISSING:
            return held
        differently_ignored = set(before['ignored']).symmetric_difference(() if self.only else self.ignored)
        if any(paths.overlap(name, other) for other in (*differently_ignored, *(self.keys if self.only else ()))):
            return paths.MISSING
        return _or_null(paths.get(before['values'], name))

    def _with_blanks_filled(self, new: Any, old: Any) -> Any:
        """Keeps the old value wherever the new one is blank, at any depth, or is "N/A" in place of a number or date.

        Such a value is taken for a failed scrape, and not for a change.
        """
        if type(new) is type(old) is dict:
            filled = {name: self._with_blanks_filled(new.get(name), old.get(name)) for name in {**old, **new}}
            return {name: value for name, value in filled.items() if name in old or value is not None}
        if type(new) is type(old) is list and len(new) == len(old) and all(type(item) is dict for item in new):
            return list(map(self._with_blanks_filled, new, old))
        is_lost = is_placeholder(new) and (
            is_blank(new) or type(meaning_of(old, self.decimal_mark)) in (*NUMBERS, datetime)
        )
        return old if is_lost else new


def with_changes(rows: list[bytes], changes: list[Row | None]) -> list[bytes]:
    """Adds `_change` to each row. A row's entry in `changes` is None if the row is new."""
    new = [row for row, fields in zip(rows, changes, strict=True) if fields is None]
    marked = iter(codec.all_with_last_fields(new, _NEW))
    return [
        next(marked) if change is None else with_change(row, 'changed', change)
        for row, change in zip(rows, changes, strict=True)
    ]


def with_change(row: bytes, kind: str, fields: Row) -> bytes:
    """Adds `_change` to a row, without the largest old and new values if they would make it too large to write."""
    changed = codec.with_last_fields(row, {CHANGE_FIELD: {'type': kind, 'fields': fields}})
    if len(changed) <= DATASET_ROW_BYTES_MAX or not any(fields.values()):
        return changed
    return with_change(row, kind, fields | {max(fields, key=lambda name: len(codec.dumps(fields[name]))): {}})


def _or_null(value: Any) -> Any:
    return None if value is paths.MISSING else value
