"""One `similarity` condition: it gathers its fields' texts, and then says how alike two rows are."""

from collections.abc import Iterator, Sequence
from heapq import nsmallest
from typing import Literal
from zlib import crc32

import numpy as np

from dataset_merge.matching.similar import typos
from dataset_merge.matching.similar.arrays import Hashes, Indexes, Mask, Scores, distinct, index_entries, mixed, ranges
from dataset_merge.matching.similar.candidates import TermIndex
from dataset_merge.matching.similar.clashes import Clashes
from dataset_merge.matching.similar.fields import ONLY_TELL_APART, Field, Role, role_of
from dataset_merge.matching.similar.vectors import LONG_FROM_WORDS, Passages, Phrases, Vectors, sampled_phrases
from dataset_merge.matching.similar.vocabulary import FILLERS
from dataset_merge.matching.similar.words import in_pieces, plain
from dataset_merge.rows.conditions import ENOUGH_ALONE_FROM_CHARACTERS

_SAMPLE_VALUES = 200
_DESCRIPTION_WORDS = 50
_FIRST_WEIGHT = 1.4
_WEIGHTS = {Role.DESCRIPTION: 0.5}
_SHARE_BESIDE_A_LONG_TEXT = 0.3
_LETTER_RUN = 4
_TYPOS_COUNT_FROM = 0.3
_UNEQUAL_MAX = 0.99
_CODE_WORDS_MAX = 4
_ROWS_WITH_A_CODE_MAX = 6
_CODE_ROLES = (Role.NAME, Role.PRODUCT, Role.MODEL, Role.SERIAL, Role.OTHER)


class _GatheredColumn:
    def __init__(self, name: str, *, is_first: bool) -> None:
        self._name = name
        self._is_first = is_first
        self._sample = list[str]()
        self.texts: list[str] = []
        """Each row's plain text. Of a long one the first field keeps nothing here, and any other only the start."""
        self.long: dict[int, Phrases] = {}

    @property
    def role(self) -> Role:
        return role_of(self._name, self._sample, is_first=self._is_first)

    def add(self, values: list[str]) -> list[str]:
        """Keeps the values, and returns them as plain text."""
        if not self._is_first:  # the sample goes by a hash, so that it does not depend on the order of the rows
            some = {*self._sample, *(value[:200] for value in values if value)}
            self._sample = nsmallest(_SAMPLE_VALUES, some, lambda value: crc32(value.encode(errors='replace')))
        texts = [value and plain(value) for value in values]
        first = len(self.texts)
        self.texts += texts
        long_from = LONG_FROM_WORDS if self._is_first else _DESCRIPTION_WORDS
        long = [at for at, text in enumerate(texts) if text.count(' ') >= long_from]
        for at, phrases in zip(long, sampled_phrases([texts[at] for at in long]), strict=True):
            self.texts[first + at] = '' if self._is_first else ' '.join(texts[at].split(' ', long_from)[:long_from])
            self.long[first + at] = phrases
        return texts


class TextGatherer:
    def __init__(self, names: Sequence[str], threshold: float | Literal['auto']) -> None:
        self._columns = [_GatheredColumn(name, is_first=not at) for at, name in enumerate(names)]
        self.threshold: float | Literal['auto'] = threshold

    @property
    def feature_count(self) -> int:
        return sum(sum(map(len, column.texts)) + sum(map(len, column.long.values())) for column in self._columns)

    @property
    def first_texts(self) -> list[str]:
        return self._columns[0].texts

    def add(self, fields: list[list[str]]) -> list[list[str]]:
        """Keeps each field's values, and returns them as plain text."""
        return [column.add(values) for column, values in zip(self._columns, fields, strict=True)]

    def of_rows(self, rows: Indexes) -> 'Texts':
        """Hands over these rows' texts, numbered from 0 in this order. It frees the rest, so call it only once."""
        chosen = rows.tolist()
        passages = dict[int, Passages]()
        fields = list[Field]()
        for column in self._columns:
            texts = [column.texts[row] for row in chosen]
            long = {at: column.long[row] for at, row in enumerate(chosen) if row in column.long} if column.long else {}
            column.long.clear()
            if long:
                passages[len(fields)] = Passages(long)
            if not fields or any(texts):
                fields.append(Field(column.role, texts))
        is_one_field = len(self._columns) == 1
        self._columns.clear()
        return Texts(fields, passages, self.threshold, is_one_field=is_one_field)


class Texts:
    def __init__(
        self,
        fields: list[Field],
        passages: dict[int, Passages],
        threshold: float | Literal['auto'],
        *,
        is_one_field: bool,
    ) -> None:
        """`passages` has the long texts, by the number of their field."""
        self.fields = fields
        self.passages = passages
        self.threshold: float | Literal['auto'] = threshold
        self.clashes = Clashes(fields)
        self._scored = [field for field in fields if field.role not in (*ONLY_TELL_APART, Role.CONTACTS)]
        names = fields[0].texts
        self._count = len(names)
        long_names = passages.get(0)
        self._is_short = np.ones(self._count, bool)
        self._is_short[list(long_names.sizes if long_names else ())] = False
        self.is_long = ~self._is_short
        self.is_enough_alone: Mask = ~self._is_short | (is_one_field or fields[0].role is Role.PRODUCT)
        """Marks the rows whose first field needs no other to identify them."""
        self.is_enough_alone |= np.fromiter(map(len, names), np.intp) >= ENOUGH_ALONE_FROM_CHARACTERS
        share = _SHARE_BESIDE_A_LONG_TEXT if self._is_short.mean() < 1 / 2 else 1
        weights = [_FIRST_WEIGHT, *(share * _WEIGHTS.get(field.role, 1) for field in self._scored[1:])]
        columns = [list(map(_without_fillers, names)), *(field.texts for field in self._scored[1:])]
        self.vectors = Vectors(columns, {0: long_names} if long_names else {}, weights)
        self._coded_pairs, self._code_rarity = self._pairs_with_a_code()

    def likeness(self, one: Indexes, other: Indexes) -> Scores:
        scores = self.vectors.likeness(one, other)
        near = np.flatnonzero(scores >= _TYPOS_COUNT_FROM)
        by_typos = self.likeness_by_typos(one[near], other[near])
        scores[near] = np.maximum(scores[near].clip(max=np.where(self._is_short[one[near]], _UNEQUAL_MAX, 1)), by_typos)
        return scores

    def likeness_by_typos(self, one: Indexes, other: Indexes) -> Scores:
        scores = typos.likeness_by_typos([field.texts for field in self._scored], one, other)
        return scores * (self._is_short[one] & self._is_short[other])

    def shared_code(self, one: Indexes, other: Indexes) -> Scores:
        """Gives 1 for a model code or serial number that only the pair has, less if more rows have it, or else 0."""
        pairs = np.minimum(one, other) * self._count + np.maximum(one, other)
        slots = np.searchsorted(self._coded_pairs, pairs)
        return np.where(self._coded_pairs[slots] == pairs, self._code_rarity[slots], 0)

    def terms(self) -> Iterator[tuple[Hashes, Indexes]]:
        """Yields the hashes of what copies are likely to share, and the row that has each."""
        for field in self.fields:
            if field.role not in ONLY_TELL_APART:
                for words in in_pieces(field.texts):
                    yield words.phrases(1)
                    if field.role is not Role.DESCRIPTION:
                        yield words.phrases(2)
                    if field is self.fields[0]:
                        yield words.letter_runs(_LETTER_RUN)
        if long_names := self.passages.get(0):
            for row, phrases in long_names.shared.items():
                yield mixed(phrases), np.full(len(phrases), row)

    def _pairs_with_a_code(self) -> tuple[Indexes, Scores]:
        """Gives the sorted pairs that share a rare code, and its rarity. A last, impossible pair ends any search."""
        coded = (words for field in self.fields if field.role in _CODE_ROLES for words in in_pieces(field.texts))
        lengths = range(1, _CODE_WORDS_MAX + 1)
        index = TermIndex((index_entries(*column.codes(size)) for column in coded for size in lengths), self._count)
        is_rare = index.sizes <= _ROWS_WITH_A_CODE_MAX
        starts = index.starts[is_rare]
        sizes = index.sizes[is_rare]
        slots, sizes, stops = ranges(starts, sizes), np.repeat(sizes, sizes), np.repeat(starts + sizes, sizes)
        later = stops - slots - 1
        pairs = np.repeat(index.rows[slots].astype(np.intp), later) * self._count + index.rows[ranges(slots + 1, later)]
        ranked = distinct(pairs * 8 + np.repeat(sizes, later))
        pairs, firsts = np.unique(ranked // 8, return_index=True)
        return np.append(pairs, self._count**2), np.append(1 / (ranked[firsts] % 8 - 1), 0)


def _without_fillers(name: str) -> str:
    words = name.split()
    return name if FILLERS.isdisjoint(words) else ' '.join(word for word in words if word not in FILLERS) or name
