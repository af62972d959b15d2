"""Turns rows into identities. This is the one place that says when two rows are the same."""

from collections import defaultdict
from collections.abc import Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cache, cached_property
from itertools import repeat
from math import isfinite
from typing import Any, NamedTuple

from xxhash import xxh3_128_digest

from dataset_merge.rows import codec
from dataset_merge.rows.batch import Batch, Tag
from dataset_merge.rows.conditions import InexactValues, coordinates_of, enough_filled
from dataset_merge.rows.normalisers import UNMATCHABLE, Normaliser, Parsers, normaliser, parsers_for
from dataset_merge.rows.paths import MISSING, put
from dataset_merge.rows.patterns import compiled
from dataset_merge.rows.preset_columns import PresetColumns
from dataset_merge.rows.presets import EMAIL, FURTHER_EMAILS, PART
from dataset_merge.rows.settings import Preset, RowsWithoutKey, Rule
from dataset_merge.rows.spelling import spell, spell_all, spell_sorted
from dataset_merge.rows.values import (
    DecimalMark,
    is_blank,
    is_no_key,
    is_spoilt_id,
    with_blanks_as,
    without_a_key,
)

IDENTITY_BYTES = 16
WHOLE_ROW = '*'
_NESTED_ROWS_AT_ONCE = 64  # this few parsed objects stay in the processor's cache, saving a third of the time
_BETWEEN_COMPONENTS = b'\xff'  # never part of UTF-8, so ("ab", "c") cannot pass for ("a", "bc")

Identities = list[bytes | None]
"""An identity for each row, or None for a row that matches no other."""


class Further(NamedTuple):
    """One more identity of a row under an exact rule, such as that of its second email address."""

    row: int
    rule: int
    identity: bytes
    is_for_lists: bool
    """It may be another person's. That is enough to leave the row out, but not to delete it as a copy."""


@dataclass(frozen=True)
class Keys:
    """The keys of a batch of rows. Plain fields count as one rule."""

    by_rule: list[Identities]
    """The identities under each rule. Two are equal if the rows have the same values for all the rule's conditions."""
    without_key: list[int]
    components: list[list[str]] = field(default_factory=list)
    """The text of each plain field in each row."""
    loose: dict[int, InexactValues] = field(default_factory=dict)
    """The values that each inexact rule compares, by the rule's index."""
    values: dict[str, list[Any]] = field(default_factory=dict)
    """The values that the keys were made from, by column, unless they are whole rows or nested, and so large."""
    further: Sequence[Further] = ()

    @cached_property
    def known_by_content(self) -> list[int]:
        """The rows that a memory must know by their whole content, as they have no key or one that matches nothing."""
        if len(self.by_rule) > 1 or all(self.by_rule[0]):  # under rules, `without_key` has every row with no identity
            return self.without_key
        return sorted({*self.without_key, *(at for at, identity in enumerate(self.by_rule[0]) if not identity)})

    def display(self, index: int) -> str:
        """The key as people see it. Different identities can look alike."""
        return ''.join([texts[index] for texts in self.components])


@dataclass(frozen=True)
class Key:
    """What makes two rows the same. A key has either `fields` or `rules`."""

    fields: tuple[str, ...] = ()
    rules: tuple[Rule, ...] = ()
    normalize: tuple[Normaliser, ...] = ()
    phone_region: str | None = None
    rows_without_key: RowsWithoutKey = 'keep'
    null_as_unique: bool = False
    ignored: tuple[str, ...] = ()
    """The fields to leave out when whole rows are compared."""
    decimal_mark: DecimalMark = '.'
    is_as_written: bool = False
    """Whether a comparison of whole rows tells 1 from "1", and null from a missing field."""
    needs_every_field: bool = False
    """Whether a row that lacks any part of the key matches nothing, as in a join."""
    preset: Preset | None = None
    """With a preset, the rules name the things to compare, such as "postcode", and the preset finds their columns."""

    @property
    def is_whole_row(self) -> bool:
        return WHOLE_ROW in self.fields

    @property
    def reads_whole_rows(self) -> bool:
        return self.is_whole_row or self.preset is not None

    @cached_property
    def columns(self) -> list[str]:
        """The columns that the key reads. The list is empty if the key reads whole rows."""
        return [] if self.reads_whole_rows else self.own_columns

    @cached_property
    def own_columns(self) -> list[str]:
        """The columns that the user has named, as opposed to those that a preset finds."""
        named = [*self.fields, *(name for rule in self.rules for name in rule.names)]
        return [] if self.is_whole_row else [name for name in dict.fromkeys(named) if not name.startswith(PART)]

    @property
    def normalisers(self) -> set[Normaliser]:
        return {*self.normalize, *(name for rule in self.rules for each in rule.conditions for name in each.normalize)}

    @property
    def may_refuse(self) -> bool:
        return 'phone' in self.normalisers and not self.phone_region


class KeyReader:
    """Reads rows' keys. Use one for each pass, as what a column has held so far can make a later value an error."""

    def __init__(self, key: Key, secret: int) -> None:
        """The secret seeds the hash, so that scraped text cannot be prepared to collide."""
        self.key = key
        self._secret = secret
        self._parsers: dict[str, Parsers] = defaultdict(lambda: parsers_for(key.phone_region, key.decimal_mark))
        self.preset_columns = PresetColumns(key.preset, key.rules) if key.preset else None
        self._has_nested_keys = False

    def read(self, batch: Batch) -> Keys:
        if not self._has_nested_keys or len(batch) <= _NESTED_ROWS_AT_ONCE:
            return self._read(batch)
        whole = Keys([[]], [], [[] for _ in self.key.fields])
        for part in map(self._read, batch.pages(_NESTED_ROWS_AT_ONCE)):
            whole.without_key.extend(len(whole.by_rule[0]) + index for index in part.without_key)
            for column, more in zip(whole.by_rule + whole.components, part.by_rule + part.components, strict=True):
                column.extend(more)  # type: ignore[arg-type]
        return whole

    def _read(self, batch: Batch) -> Keys:
        key = self.key
        if key.is_whole_row:
            texts = self._whole_rows(batch)
            return Keys([list(hash_components([texts], self._secret))], [], [texts])
        if self.preset_columns:
            return self._by_rules(self.preset_columns.read(batch))
        columns = batch.columns(key.columns)
        if views := batch.tags.get(Tag.KEY_VIEW):
            seen_in_node = Batch([view or b'{}' for view in views]).columns(key.columns)
            pairs = (zip(*pair, strict=True) for pair in zip(seen_in_node, columns, strict=True))
            columns = [[value if view is MISSING else view for view, value in pair] for pair in pairs]
        return self.of_columns(dict(zip(key.columns, columns, strict=True)))

    def of_columns(self, columns: dict[str, list[Any]]) -> Keys:
        return self._by_rules(columns) if self.key.rules else self._by_fields(columns)

    def _whole_rows(self, batch: Batch) -> list[str]:
        texts = []
        by_column = dict[str, Any]()
        for row in map(codec.parse_row, batch.lines()):
            for name in self.key.ignored:
                put(row, name, MISSING)
            if self.key.normalize:
                for name, value in row.items():
                    if name not in by_column:
                        by_column[name] = normaliser(self.key.normalize, self._parsers[name])
                    normal = by_column[name](value)
                    row[name] = value if normal is UNMATCHABLE else normal
            texts.append(spell_sorted(row if self.key.is_as_written else _as_in_any_format(row)))
        return texts

    def _by_fields(self, by_name: dict[str, list[Any]]) -> Keys:
        key = self.key
        components = []
        hashed = []
        unmatchable = set[int]()
        lacking = list[set[int]]()
        for name in key.fields:
            values = by_name[name]
            self._has_nested_keys |= any(type(value) in (dict, list) for value in values[:1])
            texts = spell_all(values)
            lacking.append(set(self._without_a_key(values, texts)))
            if len(key.fields) > 1:  # unlike a blank, a rounded ID hides a real value, so the row matches nothing
                unmatchable.update(index for index in lacking[-1] if is_spoilt_id(values[index]))
            if key.normalize:
                normal = self._normalised(name, values)
                says_nothing = [index for index, value in enumerate(normal) if value is UNMATCHABLE]
                texts = spell_all(
                    [MISSING if value is UNMATCHABLE else value for value in normal] if says_nothing else normal
                )
                unmatchable.update(says_nothing)
                lacking[-1].update(() if all(texts) else (index for index, text in enumerate(texts) if not text))
            components.append(texts)
            hashed.append(self._with_blanks_alike(texts, values, lacking[-1]))
        without_key = set.intersection(*lacking)
        if key.rows_without_key == 'drop':  # a row is not dropped for an unmatchable key such as "facebook.com"
            without_key -= unmatchable
        if key.needs_every_field:
            unmatchable.update(*lacking)
        if key.null_as_unique:
            for name, indexes in zip(key.fields, lacking, strict=True):
                unmatchable.update(index for index in indexes if by_name[name][index] in (None, MISSING))
        identities: Identities = hash_components(hashed, self._secret)  # type: ignore[assignment]
        for index in unmatchable | (set() if key.rows_without_key == 'match' else without_key):
            identities[index] = None
        return Keys([identities], sorted(without_key), components, values=by_name)

    def _without_a_key(self, values: list[Any], spelt: list[str]) -> list[int]:
        return without_a_key(values, spelt)

    def _with_blanks_alike(self, texts: list[str], values: list[Any], lacking: set[int]) -> list[str]:
        """Spells every blank as "", since a null in JSON is an empty cell in a table.

        When `rows_without_key` is "match", null stays apart from "", as it does in the original Actor.
        """
        if not lacking or self.key.rows_without_key == 'match':
            return texts
        texts = texts.copy()
        for index in lacking:
            texts[index] = '' if is_blank(values[index]) else texts[index]
        return texts

    def _by_rules(self, columns: dict[str, list[Any]]) -> Keys:
        by_rule: list[Identities] = []
        loose = dict[int, InexactValues]()
        count = len(next(iter(columns.values())))

        @cache  # several rules often compare one field
        def texts_of(name: str, pattern: str | None, normalize: tuple[Normaliser, ...]) -> list[str]:
            return self._texts(name, columns[name], pattern, normalize)

        for number, rule in enumerate(self.key.rules):
            spelt = [
                (condition, [texts_of(name, condition.pattern, tuple(condition.normalize)) for name in condition.names])
                for condition in rule.conditions
            ]
            exact = [
                [str(number)] * count,
                *(texts for condition, fields in spelt if condition.is_exact for texts in fields),
            ]
            similar = [fields for condition, fields in spelt if condition.similarity]
            points = [coordinates_of(*fields) for condition, fields in spelt if condition.within_meters]
            filled = [
                *(enough_filled(rule, texts) for texts in similar),
                *(map(isfinite, north) for north, _ in points),
            ]
            usable = list(map(all, zip(*exact, *filled, strict=True)))
            others = [texts for condition, fields in spelt if not condition.is_exact for texts in fields]
            by_rule.append(self._identities([*exact, *others], usable))
            if others:
                loose[number] = InexactValues(self._identities(exact, usable), similar, points)
        has_key = map(any, zip(*by_rule, strict=True))
        without_key = [index for index, has in enumerate(has_key) if not has]
        return Keys(by_rule, without_key, loose=loose, values=columns, further=list(self._further_emails(columns)))

    def _further_emails(self, columns: dict[str, list[Any]]) -> Iterator[Further]:
        """The rule for email addresses is the first of its preset."""
        for name, is_for_lists in FURTHER_EMAILS.items():
            found = [(row, email) for row, emails in enumerate(columns.get(name, ())) for email in emails or ()]
            texts = self._texts(EMAIL, [email for _, email in found], None, ['email']) if found else []
            for (row, _), identity in zip(
                found, hash_components([['0'] * len(found), texts], self._secret), strict=True
            ):
                yield Further(row, 0, identity, is_for_lists)

    def _identities(self, components: list[list[str]], usable: list[bool]) -> Identities:
        return [
            identity if ok else None
            for identity, ok in zip(hash_components(components, self._secret), usable, strict=True)
        ]

    def _texts(self, name: str, values: list[Any], pattern: str | None, normalize: Iterable[Normaliser]) -> list[str]:
        """The texts that a condition compares, with "" for a value that can match nothing."""
        if self.key.preset and values.count(None) == len(values):  # most inputs lack some of a preset's columns
            return [''] * len(values)
        values = values.copy()
        for index in self._without_a_key(values, spell_all(values)):
            values[index] = None
        if pattern:
            first_group = compiled(pattern).first_group
            found = (None if value is None else first_group(spell(value)) for value in values)
            values = [None if is_no_key(text) else text for text in found]
        values = self._normalised(name, values, normalize)
        return ['' if value is None or value is UNMATCHABLE else spell(value) for value in values]

    def _normalised(self, name: str, values: list[Any], also: Iterable[Normaliser] = ()) -> list[Any]:
        normalise = normaliser({*self.key.normalize, *also}, self._parsers[name])
        return list(map(normalise, values)) if normalise else values


def _as_in_any_format(value: Any) -> Any:
    """The value with its scalars as text and without its blank fields, since that is all that a CSV file keeps."""
    if type(value) is list:
        return list(map(_as_in_any_format, value)) or ''
    if type(value) is not dict:
        return '' if value is None else spell(value)
    filled = {}
    for name, part in value.items():
        if spelt := part if type(part) is str else _as_in_any_format(part):
            filled[name] = spelt
    return filled or ''


def hash_components(components: list[list[str]], secret: int) -> list[bytes]:
    encoded = list(map(_encode, components))
    framed: Iterable[bytes] = (
        encoded[0] if len(encoded) == 1 else map(_BETWEEN_COMPONENTS.join, zip(*encoded, strict=True))
    )
    return list(map(xxh3_128_digest, framed, repeat(secret)))


def group_identities(batch: Batch, names: Sequence[str], secret: int) -> list[bytes]:
    return identities_of_keys(keys_of_labels(batch.columns(names), len(batch)), secret)


def keys_of_labels(columns: list[list[Any]], count: int) -> Sequence[Hashable]:
    """What tells each row's group, for counting and calculating by group. All blanks form one group."""
    spelt = [spell_all(with_blanks_as('', values)) for values in columns] or [[''] * count]
    return spelt[0] if len(spelt) == 1 else list(zip(*spelt, strict=True))


def identities_of_keys(keys: Sequence[Any], secret: int) -> list[bytes]:
    has_parts = bool(keys) and type(keys[0]) is tuple
    return hash_components(list(map(list, zip(*keys, strict=True))) if has_parts else [list(keys)], secret)


def widened(identities: list[bytes]) -> list[bytes]:
    """Pads identities to their full length, as a memory stores shorter ones."""
    return [identity.ljust(IDENTITY_BYTES, b'\0') for identity in identities]


def split_identities(packed: bytes, size: int = IDENTITY_BYTES) -> list[bytes]:
    return [packed[at : at + size] for at in range(0, len(packed), size)]


def _encode(texts: list[str]) -> list[bytes]:
    try:
        return list(map(str.encode, texts))
    except UnicodeEncodeError:
        return [text.encode('utf-8', 'surrogatepass') for text in texts]
