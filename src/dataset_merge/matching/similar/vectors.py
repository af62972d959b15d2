"""How alike two rows' texts are: the cosine of their features, in whichever fields they stand.

A short text's features are its trigrams, and a long one's are its phrases. Rare ones weigh more. Scores are
rounded, so that they are the same on every machine.
"""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from dataset_merge.matching.similar.arrays import Indexes, Scores, distinct, is_first_of_run, pieces, ranges, runs
from dataset_merge.matching.similar.fields import IMAGINED_ROWS
from dataset_merge.matching.similar.words import Words, in_pieces
from dataset_merge.rows.settings import SIMILAR_FIELDS_MAX

LONG_FROM_WORDS = 80
_PHRASE_WORDS = 5
_ONE_PHRASE_IN = 4
_TEXTS_WITH_A_PHRASE_MAX = 8
_TEXTS_TO_SHOW_BOILERPLATE = 4
_PASSAGE_PHRASES = 6
_PASSAGE_SHARE = 0.03

Phrases = NDArray[np.uint32]
_TRIGRAM_BITS = 20
_FIELD_BITS = (SIMILAR_FIELDS_MAX - 1).bit_length()
_FIELD_MASK = 2**_FIELD_BITS - 1
_AT_ONCE = 100_000
_WEIGHT_STEPS = 8
_PHRASE_WEIGHT = 1024
_LENGTH_POWER = 0.35  # keeps a long field from drowning a short one


def sampled_phrases(texts: list[str]) -> list[Phrases]:
    """Samples each text's phrases in order. A phrase's hash decides, so all texts take the same ones."""
    samples: list[Phrases] = []
    for words in in_pieces(texts):
        hashes, rows = words.phrases(_PHRASE_WORDS)
        is_taken = hashes < np.uint64(2**64 // _ONE_PHRASE_IN)
        cuts = np.searchsorted(rows[is_taken], words.rows[1:])
        samples += np.split((hashes[is_taken] >> np.uint64(30)).astype(np.uint32), cuts)
    return samples


class Passages:
    """The long texts of one column, by row."""

    def __init__(self, samples: dict[int, Phrases]) -> None:
        everything = np.concatenate([distinct(sample.copy()) for sample in samples.values()])
        everything.sort()
        repeats = everything[1:][everything[1:] == everything[:-1]]
        del everything
        starts, sizes = runs(repeats)
        self._repeated = repeats[starts]
        most = max(_TEXTS_TO_SHOW_BOILERPLATE - 1, len(samples) // 2)
        is_boilerplate = sizes + 1 > min(_TEXTS_WITH_A_PHRASE_MAX, most)
        self._samples = samples
        self.shared = dict[int, NDArray[np.int32]]()
        """Each text's phrases that another has too, numbered from 0. The rest can only make it less alike."""
        self.sizes = dict[int, int]()
        self.shared_count = len(self._repeated)
        for row, phrases in samples.items():
            numbers = self._numbers(phrases)
            is_kept = ~is_boilerplate[numbers] | (numbers < 0) if self.shared_count else numbers < 0
            samples[row] = phrases[is_kept]
            self.shared[row] = distinct(numbers[is_kept & (numbers >= 0)]).astype(np.int32)
            self.sizes[row] = len(distinct(phrases[is_kept]))

    def differ(self, one: int, other: int) -> bool:
        """Each text has a whole passage that the other lacks.

        That tells pages apart when there are too few of them to recognise their menu as boilerplate.
        """
        if one not in self._samples or other not in self._samples:
            return False
        ours = self._samples[one]
        theirs = self._samples[other]
        return _has_its_own_passage(ours, theirs) and _has_its_own_passage(theirs, ours)

    def _numbers(self, phrases: Phrases) -> Indexes:
        """Gives each phrase its number among the shared ones, or -1 if no other text has it."""
        if not self.shared_count:
            return np.full(len(phrases), -1)
        places = np.searchsorted(self._repeated, phrases).clip(max=self.shared_count - 1)
        return np.where(self._repeated[places] == phrases, places, -1)


def _has_its_own_passage(ours: Phrases, theirs: Phrases) -> bool:
    gaps = np.diff(np.flatnonzero(np.isin(ours, theirs)), prepend=-1, append=len(ours)) - 1
    return bool(gaps.max() >= max(_PASSAGE_PHRASES, _PASSAGE_SHARE * len(ours)))


class Vectors:
    def __init__(self, columns: Sequence[list[str]], passages: dict[int, Passages], weights: Sequence[float]) -> None:
        """`passages` has the long texts, by the number of their column."""
        count = len(columns[0])
        first_numbers = np.cumsum([2**_TRIGRAM_BITS, *(passage.shared_count for passage in passages.values())])
        sizes = sum(np.fromiter(map(len, texts), np.intp, count) for texts in columns) + np.ones(count, np.intp)
        for long in passages.values():
            sizes[list(long.shared)] += list(map(len, long.shared.values()))
        self._features = np.empty(sizes.sum(), np.uint32)
        """Each row's features, sorted. The low bits of a feature name the first field that has it."""
        self._starts = np.zeros(count + 1, np.intp)
        rows_with = np.zeros(first_numbers[-1], np.int32)
        for piece in pieces(sizes, _AT_ONCE):
            found = [_trigrams(texts[piece], field) for field, texts in enumerate(columns)]
            for (field, long), first in zip(passages.items(), first_numbers, strict=False):
                rows = (row for row in range(piece.start, piece.stop) if row in long.shared)
                found += [_packed(row - piece.start, long.shared[row] + first, field) for row in rows]
            np.add.at(rows_with, self._store(piece, np.sort(np.concatenate(found))), np.int32(1))
        rarity = np.log((count + IMAGINED_ROWS) / np.arange(1, count + 2))
        self._squares = (np.rint(_WEIGHT_STEPS * rarity).clip(1) ** 2).astype(np.float32)[rows_with.clip(1, count) - 1]
        self._squares[2**_TRIGRAM_BITS :] = _PHRASE_WEIGHT
        self._sizes = np.diff(self._starts)
        totals = np.zeros((count, len(columns)), np.float32)
        for piece in pieces(self._sizes + len(columns), _AT_ONCE):
            features = self._features[self._starts[piece.start] : self._starts[piece.stop]]
            cells = np.repeat(np.arange(piece.stop - piece.start) * len(columns), self._sizes[piece])
            sums = np.bincount(
                cells + (features & _FIELD_MASK), self._squares[features >> _FIELD_BITS], totals[piece].size
            )
            totals[piece] = sums.reshape(-1, len(columns))
        for field, long in passages.items():
            totals[list(long.sizes), field] = _PHRASE_WEIGHT * np.array(list(long.sizes.values()))
        self._totals = totals
        scales = np.array(weights) / totals.astype(float).clip(1) ** _LENGTH_POWER
        self._scales = scales / np.sqrt((totals * scales**2).sum(1, keepdims=True)).clip(1e-9)
        """The factor for each field of each row that gives the row's vector a length of 1."""

    def likeness(self, one: Indexes, other: Indexes) -> Scores:
        scores = np.zeros(len(one))
        for piece in pieces(self._sizes[one] + self._sizes[other] + 1, _AT_ONCE):
            ours = one[piece]
            theirs = other[piece]
            pairs, our_fields, their_fields, squares = self._shared(ours, theirs)
            squares *= self._scales[ours[pairs], our_fields] * self._scales[theirs[pairs], their_fields]
            scores[piece] = np.bincount(pairs, squares, len(ours))
        return scores.round(5)

    def overlaps(self, one: Indexes, other: Indexes) -> tuple[Scores, Scores]:
        """For each pair and field, the share of the one row's weight that the other has anywhere, and the reverse."""
        width = self._totals.shape[1]
        shared = np.zeros((2, len(one), width))
        for piece in pieces(self._sizes[one] + self._sizes[other] + width, _AT_ONCE):
            pairs, *fields, squares = self._shared(one[piece], other[piece])
            for side, field in enumerate(fields):
                sums = np.bincount(pairs * width + field, squares, (piece.stop - piece.start) * width)
                shared[side, piece] = sums.reshape(-1, width)
        return shared[0] / self._totals[one].clip(1), shared[1] / self._totals[other].clip(1)

    def _shared(self, one: Indexes, other: Indexes) -> tuple[Indexes, Indexes, Indexes, Scores]:
        """Gives, for each feature that both rows of a pair have, the pair, its field in each row, and its weight."""
        rows = np.concatenate([one, other])
        sizes = self._sizes[rows]
        features = self._features[ranges(self._starts[rows], sizes)].astype(np.intp) << 1
        pairs = np.arange(len(one)) << 33
        features |= np.repeat(np.concatenate([pairs, pairs + 1]), sizes)
        features.sort()
        without_field = features >> _FIELD_BITS + 1
        at = np.flatnonzero(without_field[1:] == without_field[:-1])
        first = features[at]
        second = features[at + 1]
        is_theirs = (first & 1).astype(bool)
        ours = np.where(is_theirs, second, first)
        theirs = np.where(is_theirs, first, second)
        squares = self._squares[(first & 2**33 - 1) >> _FIELD_BITS + 1].astype(float)
        return first >> 33, ours >> 1 & _FIELD_MASK, theirs >> 1 & _FIELD_MASK, squares

    def _store(self, piece: slice, found: Indexes) -> Indexes:
        """Saves the distinct features of a piece's rows, and returns their numbers."""
        found = found[is_first_of_run(found >> _FIELD_BITS)]
        start = self._starts[piece.start]
        self._features[start : start + len(found)] = found & 2**32 - 1
        sizes = np.bincount(found >> 32, minlength=piece.stop - piece.start)
        self._starts[piece.start + 1 : piece.stop + 1] = start + np.cumsum(sizes)
        return (found & 2**32 - 1) >> _FIELD_BITS


def _trigrams(texts: list[str], field: int) -> Indexes:
    hashes, rows = Words(texts, 0).trigrams()
    return _packed(rows, (hashes >> np.uint64(64 - _TRIGRAM_BITS)).astype(np.intp), field)


def _packed(rows: Indexes | int, features: Indexes, field: int) -> Indexes:
    return rows << 32 | features.astype(np.intp) << _FIELD_BITS | field
