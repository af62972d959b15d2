"""Recognises typing errors, which cost a short text many of its trigrams although they change no meaning."""

from collections.abc import Sequence

import numpy as np
from rapidfuzz.distance import OSA, Levenshtein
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


def without_stray_letters(one: str, other: str) -> tuple[str, str]:
    """Undoes a letter that was typed for a space, or inside a number as in "1x34". A wrong digit stays."""
    if OSA.distance(one, other) > TYPOS_IN_A_FIELD_MAX:
        return one, other
    ours = list(one)
    theirs = list(other)
    for edit, at, there in ((edit.tag, edit.src_pos, edit.dest_pos) for edit in Levenshtein.editops(one, other)):
        if edit == 'replace' and other[there].isalpha() and _is_a_space_or_in_a_number(one, at):
            theirs[there] = one[at]
        elif edit == 'replace' and one[at].isalpha() and _is_a_space_or_in_a_number(other, there):
            ours[at] = other[there]
        elif edit == 'delete' and _splits_a_number(one, at):
            ours[at] = ''
        elif edit == 'insert' and _splits_a_number(other, there):
            theirs[there] = ''
    return ''.join(ours), ''.join(theirs)


def is_a_digit_dropped_or_swapped(one: set[str], other: set[str]) -> bool:
    """Compares the numbers of two texts. A replaced digit does not count, as it gives the house next door."""
    own = ''.join(sorted(one - other))
    others = ''.join(sorted(other - one))
    return OSA.distance(own, others) == 1 and (len(own) != len(others) or sorted(own) == sorted(others))


def _is_a_space_or_in_a_number(text: str, at: int) -> bool:
    """A lone digit does not count, as "Model 3" is not "Model Y". The number may have one stray letter itself."""
    if not text[at].isdigit():
        return text[at] == ' '
    word = text[text.rfind(' ', 0, at) + 1 : f'{text} '.find(' ', at)]
    digits = sum(map(str.isdigit, word))
    return digits > 1 and (digits == len(word) or (word[0].isdigit() and digits == len(word) - 1))


def _splits_a_number(text: str, at: int) -> bool:
    return text[at].isalpha() and text[at - 1 : at].isdigit() and text[at + 1 : at + 2].isdigit()
