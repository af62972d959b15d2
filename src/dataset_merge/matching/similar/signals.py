"""Turns pairs of rows into the numbers that the model weighs."""

import numpy as np
from numpy.typing import NDArray
from rapidfuzz import fuzz
from rapidfuzz.process import cpdist

from dataset_merge.matching.similar.arrays import Indexes, Mask, Scores
from dataset_merge.matching.similar.clashes import Clash
from dataset_merge.matching.similar.fields import (
    CONTAINED,
    LOCATING,
    NEAR_FROM,
    OF_DIGITS,
    ONLY_TELL_APART,
    PERSONAL,
    Role,
)
from dataset_merge.matching.similar.texts import Texts

Signals = dict[str, NDArray[np.floating]]

_DIFFERS_BELOW = 0.6
_RARE_FROM = 0.4
_NO_BACKING = (Role.TOWN, Role.NUMBER, Role.DESCRIPTION)


class Evidence:
    """What one condition's fields say of some pairs."""

    def __init__(self, texts: Texts, one: Indexes, other: Indexes) -> None:
        self._texts = texts
        self._one = one
        self._other = other
        read = np.array(list(map(texts.clashes.between, one.tolist(), other.tolist()))).reshape(-1, 5)
        self.clashes = read[:, 0].astype(np.intp)
        self._own_words = read[:, 1:]
        self.name_rarity = np.fromiter(map(texts.clashes.rarity_of_name, one.tolist()), float, len(one))
        fields = [field for field in texts.fields[1:] if field.role not in (*ONLY_TELL_APART, Role.DESCRIPTION)]
        self._roles = np.array([field.role for field in fields], np.intp)
        self.by_field = np.array([field.likeness(one, other) for field in fields]).reshape(len(fields), len(one))
        """For each field but the first, each pair's likeness, or NaN."""
        self._rarity = np.array([field.rarity(one, other) for field in fields]).reshape(self.by_field.shape)
        described = [field.likeness(one, other) for field in texts.fields if field.role is Role.DESCRIPTION]
        self._descriptions = np.array(described).reshape(len(described), len(one))
        self.typos = texts.likeness_by_typos(one, other)
        self._agrees = self.by_field >= NEAR_FROM
        self._is_equal = self.by_field == 1
        self.clashes[(self._only(OF_DIGITS | {Role.EMAIL}) & (self.by_field < 1)).any(0)] |= Clash.DETAIL
        for field, passages in texts.passages.items():
            differ = np.fromiter(map(passages.differ, one.tolist(), other.tolist()), bool, len(one))
            self.clashes[differ] |= Clash.DETAIL if field else Clash.ANOTHER_THING

    def has(self, clashes: Clash) -> Mask:
        found: Mask = self.clashes & clashes > 0
        return found

    @property
    def agreement(self) -> Scores:
        """It is 1 or more if the other fields are not likely to agree as well by chance."""
        total: Scores = (self._rarity * self._agrees).sum(0)
        return total

    def agreement_in(self, roles: frozenset[Role]) -> Scores:
        total: Scores = (self._rarity * (self._agrees & self._only(roles))).sum(0)
        return total

    def shares(self, roles: frozenset[Role]) -> Mask:
        """Marks the pairs that have the same rare value in a field with one of these roles."""
        found: Mask = (self._only(roles) & self._is_equal & (self._rarity >= _RARE_FROM)).any(0)
        return found

    def are_described_otherwise(self) -> Mask:
        differ: Mask = (self._descriptions < CONTAINED).any(0)
        return differ

    def are_both_named(self) -> Mask:
        return np.isfinite(self._texts.fields[0].likeness(self._one, self._other))

    def is_backed(self) -> Mask:
        """Many things share a short name, so another field must agree too. For a place, a town is not enough."""
        texts = self._texts
        is_a_place = texts.fields[0].role is Role.PLACE or (
            texts.fields[0].role is Role.NAME and Role.ADDRESS in self._roles
        )
        backing = self._only(LOCATING) if is_a_place else ~self._only(frozenset(_NO_BACKING))
        is_enough = texts.is_enough_alone[self._one] & texts.is_enough_alone[self._other]
        is_described_alike = (self._descriptions >= NEAR_FROM).any(0) & (not is_a_place)
        backed: Mask = is_enough | (backing & self._agrees).any(0) | is_described_alike
        return backed

    def signals(self) -> Signals:
        texts = self._texts
        one = self._one
        other = self._other
        names = texts.fields[0]
        ours, theirs = texts.vectors.overlaps(one, other)
        is_named = self.are_both_named() | (ours[:, 0] > 0) & (theirs[:, 0] > 0)
        our_names, their_names = ([names.texts[row] for row in rows.tolist()] for rows in (one, other))
        spelling = cpdist(our_names, their_names, scorer=fuzz.ratio) / 100 if our_names else np.zeros(0)
        is_compared = np.isfinite(self.by_field)
        differs = self.by_field < _DIFFERS_BELOW
        weights = self._rarity * self._agrees
        signals = {
            'typos': self.typos,
            'shared code': texts.shared_code(one, other),
            'names': is_named,
            'less of a name shared': np.where(is_named, np.minimum(ours[:, 0], theirs[:, 0]), 0.6),
            'more of a name shared': np.where(is_named, np.maximum(ours[:, 0], theirs[:, 0]), 0.7),
            'spelling of the names': np.where(is_named, spelling, 0.75),
            'rarity of the names': names.rarity(one, other),
            'rarity of their words': np.minimum(
                self.name_rarity, np.fromiter(map(texts.clashes.rarity_of_name, other.tolist()), float, len(one))
            ).clip(max=4),
            'fewer own words': self._own_words[:, 0].clip(max=5),
            'more own words': self._own_words[:, 1].clip(max=8),
            'lower rarity of own words': self._own_words[:, 2],
            'higher rarity of own words': self._own_words[:, 3],
            'best other field shared': np.maximum(ours, theirs)[:, 1:].max(1, initial=0),
            'equal fields': (weights * self._is_equal).sum(0),
            'agreeing fields': weights.sum(0),
            'rarest agreeing field': weights.max(0, initial=0),
            'locating fields': self.agreement_in(LOCATING),
            'personal fields': self.agreement_in(PERSONAL),
            'differing fields': differs.sum(0),
            'differing numbers': (self._only(OF_DIGITS) & (self.by_field < 1)).sum(0),
            'share of differing fields': (is_compared & ~self._agrees).sum(0) / (is_compared.sum(0) + 1),
            'backed': self.is_backed(),
        }
        signals |= {f'clash: {str(clash.name).lower()}': self.has(clash) for clash in Clash}
        return {name: np.asarray(values, np.float32) for name, values in signals.items()}

    def _only(self, roles: frozenset[Role]) -> Mask:
        return np.isin(self._roles, list(roles))[:, None]
