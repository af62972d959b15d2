"""Recognises typing errors, which cost a short text many of its trigrams although they change no meaning."""

from collections.abc import Sequence

import numpy as np
from rapidfuzz.distance import OSA
from rapidfuzz.process import cpdist

from dataset_merge.matching.similar.arrays import Indexes, Scores

TYPOS_IN_A_FIELD_MAX = 3
_SHARE_OF_TYPOS_MAX = 0.15
_COST_OF_A_TYPO = 1.5


def likeness_by_typos(columns: Sequence[list[str]], one: Indexes, other: Indexes) -> Scores:
    """Scores near 1 the pairs that differ in only a few letters of each field, and all others 0."""
    pairs = np.arange(len(one))
    typos = np.zeros(len(one))
    letters = np.zeros(len(one))
    for texts in columns:
        ours, theirs = ([texts[row] for row in rows[pairs].tolist()] for rows in (one, other))
        distances = cpdist(ours, theirs, scorer=OSA.distance, score_cutoff=TYPOS_IN_A_FIELD_MAX) if ours else typos[:0]
        typos[pairs] += distances
        letters[pairs] += np.maximum(list(map(len, ours)), list(map(len, theirs)))
        pairs = pairs[distances <= TYPOS_IN_A_FIELD_MAX]
    shares = np.ones(len(one))
    shares[pairs] = typos[pairs] / letters[pairs].clip(1)
    return np.where((shares <= _SHARE_OF_TYPOS_MAX) & (letters > 0), 1 - _COST_OF_A_TYPO * shares, 0).round(5)
