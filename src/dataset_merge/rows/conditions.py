"""What the conditions that are not exact are given of a batch of rows."""

from math import nan
from typing import NamedTuple

from dataset_merge.rows.settings import Rule
from dataset_merge.rows.spelling import plain_number

ENOUGH_ALONE_FROM_CHARACTERS = 100
"""A text this long needs no other field to say which thing it is."""

Coordinates = tuple[list[float], list[float]]
"""Each row's latitude and longitude, or NaN."""


class InexactValues(NamedTuple):
    """For one rule."""

    blocks: list[bytes | None]
    """Each row's identity under the exact conditions alone, or None for a row that can match no other."""
    texts: list[list[list[str]]]
    """For each `similarity` condition and each of its fields, the text of each row."""
    points: list[Coordinates]
    """For each `withinMeters` condition."""


def enough_filled(rule: Rule, fields: list[list[str]]) -> list[bool]:
    """Most fields, or two rows with only a city would be alike. The first will do unless a bare threshold decides."""
    shortest_alone = 1 if rule.is_auto or len(rule.conditions) > 1 else ENOUGH_ALONE_FROM_CHARACTERS
    return [len(row[0]) >= shortest_alone or 2 * row.count('') < len(row) for row in zip(*fields, strict=True)]


def coordinates_of(latitudes: list[str], longitudes: list[str]) -> Coordinates:
    """0, 0 is what a failed look-up gives, and is no place."""
    north, east = list(map(_degrees, latitudes)), list(map(_degrees, longitudes))
    pairs = zip(north, east, strict=True)
    return [it if abs(it) <= 90 and abs(that) <= 360 and (it or that) else nan for it, that in pairs], east


def _degrees(text: str) -> float:
    """No coordinate has thousands, so either mark is a decimal one."""
    number = plain_number(text.strip().replace(',', '.'))
    return float(number) if number is not None and abs(number) <= 360 else nan
