"""Long texts, which are known by a sample of their five-word phrases, without those that many texts share."""

import numpy as np
from numpy.typing import NDArray

from dataset_merge.matching.similar.arrays import Indexes, distinct, runs
from dataset_merge.matching.similar.words import in_pieces

LONG_FROM_WORDS = 80
_PHRASE_WORDS = 5
_ONE_PHRASE_IN = 4
_TEXTS_WITH_A_PHRASE_MAX = 8
_TEXTS_TO_SHOW_BOILERPLATE = 4
_PASSAGE_PHRASES = 6
_PASSAGE_SHARE = 0.03

Phrases = NDArray[np.uint32]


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
