"""One `similarity` condition: it gathers its fields' texts, and then says how alike two rows are."""

from collections.abc import Iterator, Sequence
from typing import Literal

import numpy as np

from dataset_merge.matching.similar import typos
from dataset_merge.matching.similar.arrays import (
    Hashes,
    Indexes,
    Mask,
    Scores,
    distinct,
    index_entries,
    mixed,
    ranges,
)
from dataset_merge.matching.similar.candidates import TermIndex
from dataset_merge.matching.similar.clashes import Clash, Clashes
from dataset_merge.matching.similar.vectors import LONG_FROM_WORDS, Passages, Phrases, Vectors, sampled_phrases
from dataset_merge.matching.similar.vocabulary import (
    FILLERS,
    ONLY_TELL_APART,
    SAMPLE_VALUES,
    Role,
    role_by_name,
    role_of,
)
from dataset_merge.matching.similar.words import in_pieces, plain
from dataset_merge.rows.conditions import ENOUGH_ALONE_FROM_CHARACTERS

_DESCRIPTION_WORDS = 50
_FIRST_WEIGHT = 1.4
_WEIGHTS = {Role.DESCRIPTION: 0.5}
_SHARE_BESIDE_A_LONG_TEXT = 0.3
_LETTER_RUN = 4
_TYPOS_COUNT_FROM = 0.3
_UNEQUAL_MAX = 0.99
_CODE_WORDS_MAX = 4
_ROWS_WITH_A_CODE_MAX = 6
_LOCATING_ROLES = (Role.ADDRESS, Role.COORDINATE, Role.CONTACT, Role.EMAIL, Role.SERIAL, Role.DATE, Role.CATALOGUE_ID)
_CODE_ROLES = (Role.NAME, Role.TITLE, Role.MODEL, Role.SERIAL)


class _GatheredColumn:
    def __init__(self, name: str, *, is_first: bool) -> None:
        self._name = name
        self._is_first = is_first
        self._sample = list[str]()
        self._is_a_description = not is_first and role_by_name(name) is Role.DESCRIPTION
        self.texts: list[str] = []
        """Each row's plain text, or "" if it is so long that `long` holds its phrases instead."""
        self.long: dict[int, Phrases] = {}

    @property
    def role(self) -> Role:
        return role_of(self._name, self._sample, is_first=self._is_first)

    def lengths(self) -> Indexes:
        """Gives each text's length. A long text counts as just long enough to identify its row."""
        lengths = np.fromiter(map(len, self.texts), np.intp, len(self.texts))
        lengths[list(self.long)] = ENOUGH_ALONE_FROM_CHARACTERS
        return lengths

    def add(self, values: list[str]) -> list[str]:
        """Keeps the values, and returns them as plain text."""
        if len(self._sample) < SAMPLE_VALUES:
            self._sample += [value[:200] for value in values if value][: SAMPLE_VALUES - len(self._sample)]
        texts = [value and plain(value) for value in values]
        first = len(self.texts)
        if self._is_a_description:  # shops word them as they like, so only the start is a hint
            self.texts += [' '.join(text.split(' ', _DESCRIPTION_WORDS)[:_DESCRIPTION_WORDS]) for text in texts]
            return texts
        self.texts += texts
        long = [at for at, text in enumerate(texts) if text.count(' ') >= LONG_FROM_WORDS]
        for at, phrases in zip(long, sampled_phrases([texts[at] for at in long]), strict=True):
            self.texts[first + at] = ''
            self.long[first + at] = phrases
        return texts


class TextGatherer:
    def __init__(self, names: Sequence[str], threshold: float | Literal['auto']) -> None:
        self._columns = [_GatheredColumn(name, is_first=not at) for at, name in enumerate(names)]
        self.threshold: float | Literal['auto'] = threshold

    @property
    def feature_count(self) -> int:
        return sum(sum(map(len, column.texts)) + sum(map(len, column.long.values())) for column in self._columns)

    def add(self, fields: list[list[str]]) -> list[list[str]]:
        """Keeps each field's values, and returns them as plain text."""
        return [column.add(values) for column, values in zip(self._columns, fields, strict=True)]

    def sparse_rows(self) -> Mask:
        """Marks the rows with little but a name, which many things can share. A town is no address."""
        lengths = [column.lengths() for column in self._columns]
        roles = [column.role for column in self._columns]
        is_half_blank: Mask = 2 * np.count_nonzero(lengths, axis=0) <= len(lengths)
        if Role.ADDRESS not in roles[1:]:
            return is_half_blank & (lengths[0] < ENOUGH_ALONE_FROM_CHARACTERS)
        is_located = np.any(
            [length for length, role in zip(lengths, roles, strict=True) if role in _LOCATING_ROLES], axis=0
        )
        return ~is_located | (is_half_blank & (lengths[0] == 0))

    def of_rows(self, rows: Indexes) -> 'Texts':
        """Hands over these rows' texts, numbered from 0 in this order. It frees the rest, so call it only once."""
        chosen = rows.tolist()
        passages = dict[int, Passages]()
        columns = list[tuple[Role, list[str]]]()
        unscored = list[tuple[Role, list[str]]]()
        for field, column in enumerate(self._columns):
            role = column.role
            texts = [column.texts[row] for row in chosen]
            long = {at: column.long[row] for at, row in enumerate(chosen) if row in column.long} if column.long else {}
            column.long.clear()
            if field and role in ONLY_TELL_APART:
                unscored += [(role, texts)] * any(texts)
            elif not field or long or any(texts):
                passages |= {len(columns): Passages(long)} if long else {}
                columns.append((role, texts))
        self._columns.clear()
        return Texts(columns, passages, Clashes([*columns, *unscored]))


class Texts:
    def __init__(self, columns: list[tuple[Role, list[str]]], passages: dict[int, Passages], clashes: Clashes) -> None:
        self._columns = columns
        self._passages = passages
        self._count = len(columns[0][1])
        share = _SHARE_BESIDE_A_LONG_TEXT if 0 in passages and 2 * len(passages[0].sizes) > self._count else 1
        weights = [_FIRST_WEIGHT, *(share * _WEIGHTS.get(role, 1) for role, _ in columns[1:])]
        self._vectors = Vectors(
            [list(map(_without_fillers, columns[0][1])), *(texts for _, texts in columns[1:])], passages, weights
        )
        self._is_short = np.ones(self._count, bool)
        self._is_short[[row for long in passages.values() for row in long.sizes]] = False
        self._clashes = clashes
        self._coded_pairs, self._code_rarity = self._pairs_with_a_code()

    def likeness(self, one: Indexes, other: Indexes) -> Scores:
        scores = self._vectors.likeness(one, other)
        near = np.flatnonzero(scores >= _TYPOS_COUNT_FROM)
        by_typos = self.likeness_by_typos(one[near], other[near])
        scores[near] = np.maximum(scores[near].clip(max=np.where(self._is_short[one[near]], _UNEQUAL_MAX, 1)), by_typos)
        return scores

    def likeness_by_typos(self, one: Indexes, other: Indexes) -> Scores:
        scores = typos.likeness_by_typos([texts for _, texts in self._columns], one, other)
        return scores * (self._is_short[one] & self._is_short[other])

    def shared_code(self, one: Indexes, other: Indexes) -> Scores:
        """Gives 1 for a model code or serial number that only the pair has, less if more rows have it, or else 0."""
        pairs = np.minimum(one, other) * self._count + np.maximum(one, other)
        slots = np.searchsorted(self._coded_pairs, pairs)
        return np.where(self._coded_pairs[slots] == pairs, self._code_rarity[slots], 0)

    def clashes(self, one: Indexes, other: Indexes) -> Indexes:
        pairs = zip(one.tolist(), other.tolist(), (self.shared_code(one, other) == 1).tolist(), strict=True)
        return np.fromiter((self._clash(*pair) for pair in pairs), np.intp, len(one))

    def have_other_words(self, one: Indexes, other: Indexes) -> Mask:
        differ = np.fromiter(map(self._clashes.names_have_other_words, one.tolist(), other.tolist()), bool, len(one))
        return differ & ~self.shared_code(one, other).astype(bool)

    def terms(self) -> Iterator[tuple[Hashes, Indexes]]:
        """Yields the hashes of what copies are likely to share, and the row that has each."""
        for field, (role, texts) in enumerate(self._columns):
            for words in in_pieces(texts):
                yield words.phrases(1)
                if role is not Role.DESCRIPTION:
                    yield words.phrases(2)
                if not field:
                    yield words.letter_runs(_LETTER_RUN)
        for passages in self._passages.values():
            for row, phrases in passages.shared.items():
                yield mixed(phrases), np.full(len(phrases), row)

    def _clash(self, one: int, other: int, share_a_code: bool) -> Clash:
        if self._passages and any(passages.differ(one, other) for passages in self._passages.values()):
            return Clash.CERTAIN
        return self._clashes.between(one, other, share_a_code=share_a_code)

    def _pairs_with_a_code(self) -> tuple[Indexes, Scores]:
        """Gives the sorted pairs that share a rare code, and its rarity. A last, impossible pair ends any search."""
        coded = (words for role, texts in self._columns if role in _CODE_ROLES for words in in_pieces(texts))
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
