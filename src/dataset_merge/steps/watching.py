"""What has changed in a row since its baseline."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import repeat
from typing import Any

from dataset_merge.rows import codec, paths
from dataset_merge.rows.batch import Batch
from dataset_merge.rows.codec import Row
from dataset_merge.rows.columns import picked
from dataset_merge.rows.content import laid_out_as
from dataset_merge.rows.meanings import Notation
from dataset_merge.rows.normalisers import Normaliser, normalised_where_possible, normaliser
from dataset_merge.rows.ordering import are_alike
from dataset_merge.rows.values import is_blank, is_no_key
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
    notation: Notation
    normalize: Sequence[Normaliser]
    fills_gaps: bool = True
    """Whether a part that the new value lacks counts as unchanged. After an upsert, such a part is really gone."""

    def baselines(self, batch: Batch) -> list[bytes]:
        """Gives each row's baseline. A row with nothing to leave out goes in whole, key and all, to spare parsing."""
        lines = batch.lines()
        keys = picked(lines, self.keys)
        if self.only:
            rows = Batch(lines).rows(opening=[name for name in self.only if '.' in name])
            return [
                b'{"key":%b,%b' % (key, codec.dumps(self._named_values(row))[1:])
                for key, row in zip(keys, rows, strict=True)
            ]
        if self.ignored or '.' in ''.join(self.keys) or _CHANGE_NAME in b''.join(lines):
            lines = codec.dump_rows(self._without_the_unwatched(lines))
        end = b',"ignored":%b}' % codec.dumps(self.ignored)
        return [b'{"key":%b,"values":%b%b' % parts for parts in zip(keys, lines, repeat(end))]

    def changes(self, old_rows: list[bytes], new_rows: list[bytes]) -> list[Row]:
        """Compares whole rows, pair by pair."""
        unequal = [at for at, (old, new) in enumerate(zip(old_rows, new_rows, strict=True)) if old != new]
        before = self.baselines(Batch([old_rows[at] for at in unequal]))
        after = self.baselines(Batch([new_rows[at] for at in unequal]))
        changes: list[Row] = [{} for _ in new_rows]
        for at, old, new in zip(unequal, before, after, strict=True):
            changes[at], _ = self.verdict(old, new)
        return changes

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

    def _named_values(self, row: Row) -> Row:
        """A field that the row lacks is null in its first baseline, and is listed so that it is never a change."""
        values = {name: paths.get(row, name) for name in self.only}
        if paths.MISSING not in values.values():
            return {'values': values}
        lacks = [name for name, value in values.items() if value is paths.MISSING and not _is_in_a_blank(row, name)]
        return {'values': {name: _or_null(value) for name, value in values.items()}, 'lacks': lacks}

    def _without_the_unwatched(self, lines: list[bytes]) -> list[Row]:
        """For speed, a field is parsed only if a path leads into it."""
        left_out = (*self.ignored, *self.keys, CHANGE_FIELD)
        rows = Batch(lines).rows(opening=[name for name in left_out if '.' in name])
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
            if old is paths.MISSING:
                kept = new
            elif name not in new_values or name in now.get('lacks', ()):
                kept = old
            else:
                kept = _with_what_it_lacks(new, old) if self.fills_gaps else new
            if old is not paths.MISSING and not self._are_alike(old, kept):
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

    def _are_alike(self, old: Any, new: Any) -> bool:
        if are_alike(old, new, self.notation, within_percent=self.min_percent):
            return True
        tidy = normaliser([name for name in self.normalize if name in ('trim', 'spaces')], {})
        if not tidy:
            return False
        old, new = normalised_where_possible([old, new], tidy)
        return are_alike(old, new, self.notation, within_percent=self.min_percent)


def _with_what_it_lacks(new: Any, old: Any) -> Any:
    """Keeps the old value of each field that the new one lacks, at any depth, as that is taken for a failed scrape."""
    if type(new) is type(old) is dict and new:
        return old | {name: _with_what_it_lacks(part, old.get(name)) for name, part in new.items()}
    if type(new) is type(old) is list and len(new) == len(old):
        return list(map(_with_what_it_lacks, new, old))
    return new


def _is_in_a_blank(row: Row, path: str) -> bool:
    """Whether the path leads into a value that is there and is null or empty, as "sale.price" does when a sale ends."""
    while '.' in path:
        path = path.rpartition('.')[0]
        if (parent := paths.get(row, path)) is not paths.MISSING:
            return type(parent) is list or parent in (None, '', {})
    return False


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
