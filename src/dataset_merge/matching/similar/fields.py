"""The fields of a `similarity` condition: what kind of value each holds, and whether two rows agree in it."""

import re
from collections.abc import Callable, Sequence
from datetime import datetime
from enum import IntEnum, auto
from statistics import median

import numpy as np
from rapidfuzz import fuzz
from rapidfuzz.distance import OSA
from rapidfuzz.process import cpdist

from dataset_merge.matching.similar.arrays import Indexes, Scores
from dataset_merge.matching.similar.vocabulary import STREETS
from dataset_merge.rows.meanings import likely_meaning_of
from dataset_merge.rows.presets import PART

IMAGINED_ROWS = 30
"""Without them, all that two rows share would count for nothing in an input of two."""
NEAR_FROM = 0.8
CONTAINED = 0.95
"""The likeness of two unequal texts when one has all the words of the other."""
_DESCRIPTION_FROM_WORDS = 14
_COST_OF_A_WRONG_DIGIT = 0.15


class Role(IntEnum):
    """A preset states it. For a user's own rule it comes from the values, and never from the column's name."""

    NAME = auto()
    PLACE = auto()
    """A name that the branches of a chain share."""
    PERSON = auto()
    PRODUCT = auto()
    """A name that is enough by itself."""
    ADDRESS = auto()
    CONTACT = auto()
    """A phone number or link. One thing can have several, and a chain can share one."""
    CONTACTS = auto()
    """Several of those as one word each. It counts only when two rows share one."""
    EMAIL = auto()
    DATE = auto()
    SERIAL = auto()
    """A long number that few rows share, and that people may have typed."""
    NUMBER = auto()
    TOWN = auto()
    DESCRIPTION = auto()
    OTHER = auto()
    OPTION = auto()
    """A colour, a size or a page's title. Two that differ are two things."""
    MODEL = auto()
    CATALOGUE_ID = auto()
    STOCK_CODE = auto()
    """Each shop has its own, so only two that look alike tell things apart."""
    COORDINATE = auto()
    PRICE = auto()


ONLY_TELL_APART = frozenset((Role.CATALOGUE_ID, Role.STOCK_CODE, Role.COORDINATE, Role.PRICE))
"""These can keep two rows apart, but never speak for a match."""
PERSONAL = frozenset((Role.EMAIL, Role.DATE, Role.SERIAL))
LOCATING = PERSONAL | {Role.ADDRESS, Role.CONTACT, Role.CONTACTS}
OF_DIGITS = frozenset((Role.CONTACT, Role.DATE, Role.SERIAL, Role.NUMBER))

_IN_PRESETS = {
    PART + part: role
    for role, parts in {
        Role.PLACE: 'name',
        Role.PERSON: 'full name',
        Role.PRODUCT: 'title',
        Role.ADDRESS: 'address',
        Role.CONTACTS: 'phones and emails, website',
        Role.EMAIL: 'email',
        Role.DATE: 'date of birth',
        Role.NUMBER: 'postcode',
        Role.TOWN: 'city',
        Role.OTHER: 'brand, company',
        Role.OPTION: 'colour, size, variant, variant 2, variant 3, capacity, page title',
        Role.MODEL: 'model',
        Role.CATALOGUE_ID: 'placeId, asin, gtin',
        Role.STOCK_CODE: 'sku',
        Role.COORDINATE: 'latitude, longitude',
        Role.PRICE: 'price',
    }.items()
    for part in parts.split(', ')
}
_is_a_day = re.compile(r'(?:19|20)\d\d[01]\d[0-3]\d').fullmatch
_has_a_house = re.compile(r'\d+\w?,? +\D{4}.{0,120}|\D{4,40} \d+\w?(?:, .{0,120})?').fullmatch


def _is_an_address(value: str) -> bool:
    has_a_street = not STREETS.isdisjoint(re.findall(r'[a-z]+', value.lower()))
    return bool(_has_a_house(value) or (has_a_street and re.search(r'\d', value) and value.count(' ') < 20))


_BY_VALUES: dict[Role, Callable[[str], object]] = {
    Role.DATE: lambda value: _is_a_day(value) or type(likely_meaning_of(value)) is datetime,
    Role.EMAIL: re.compile(r'\S+@\S+').fullmatch,
    Role.CONTACT: re.compile(r'(?=.*[ +(/-])\W*(?:\d\W{0,3}){7,}|(?:https?:|www\.)\S+').fullmatch,
    Role.SERIAL: re.compile(r'[A-Za-z]{0,3}\d{6,9}[A-Za-z]?').fullmatch,
    Role.NUMBER: re.compile(r'\W*\d[\d.,]*\W*').fullmatch,
    Role.ADDRESS: _is_an_address,
}


def role_of(column: str, sample: Sequence[str], *, is_first: bool) -> Role:
    if column in _IN_PRESETS:
        return _IN_PRESETS[column]
    if is_first:
        return Role.NAME
    for role, fits in _BY_VALUES.items():
        if 2 * sum(bool(fits(value)) for value in sample) > len(sample):
            return role
    is_long = sample and median(value.count(' ') + 1 for value in sample) >= _DESCRIPTION_FROM_WORDS
    return Role.DESCRIPTION if is_long else Role.OTHER


class Field:
    """One field's plain text in each row."""

    def __init__(self, role: Role, texts: list[str]) -> None:
        self.role = role
        self.texts = texts
        numbers = {'': 0}
        self._values = np.fromiter((numbers.setdefault(text, len(numbers)) for text in texts), np.int32, len(texts))
        rows = len(texts) + IMAGINED_ROWS
        self._rarity = np.log(rows / np.bincount(self._values).clip(1)) / np.log(rows)

    def rarity(self, one: Indexes, other: Indexes) -> Scores:
        """It is near 1 if hardly any other row has either value, and near 0 if most have."""
        rarity: Scores = np.minimum(self._rarity[self._values[one]], self._rarity[self._values[other]])
        return rarity

    def likeness(self, one: Indexes, other: Indexes) -> Scores:
        """It is 1 only for equal values, and NaN where the field says nothing."""
        ours = self._values[one]
        theirs = self._values[other]
        likeness = np.where((ours == 0) | (theirs == 0), np.nan, 1)
        unequal = np.flatnonzero((likeness == 1) & (ours != theirs))
        if len(unequal):
            likeness[unequal] = self._of_unequal(
                *([self.texts[row] for row in rows[unequal].tolist()] for rows in (one, other))
            )
        return likeness

    def _of_unequal(self, ours: list[str], theirs: list[str]) -> Scores:
        if self.role is Role.CONTACTS:
            pairs = zip(ours, theirs, strict=True)
            return np.array([np.nan if set(this.split()).isdisjoint(that.split()) else 1 for this, that in pairs])
        if self.role in OF_DIGITS:
            edits = cpdist(ours, theirs, scorer=OSA.distance, processor=lambda text: text.replace(' ', '')[-10:])
            by_edits: Scores = 1 - _COST_OF_A_WRONG_DIGIT * edits.astype(float) ** 1.5
            return by_edits.clip(0)
        is_a_part_enough = self.role is not Role.EMAIL
        scores: Scores = (
            cpdist(ours, theirs, scorer=fuzz.token_set_ratio if is_a_part_enough else fuzz.ratio).astype(float) / 100
        )
        return scores.clip(max=CONTAINED)
