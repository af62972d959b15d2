"""The values of a batch that the `similarity` and `withinMeters` conditions compare."""

from math import nan
from typing import NamedTuple

from dataset_merge.rows.settings import Rule
from dataset_merge.rows.spelling import plain_number

ENOUGH_ALONE_FROM_CHARACTERS = 100
"""A text of this length identifies a thing by itself, without the help of another field."""

Coordinates = tuple[list[float], list[float]]
"""Each row's latitude and longitude, or NaN."""


class InexactValues(NamedTuple):
    """What the inexact conditions of one rule need from a batch."""

    blocks: list[bytes | None]
    """Each row's identity under the exact conditions alone, or None for a row that can match no other."""
    texts: list[list[list[str]]]
    """The texts to compare, indexed by `similarity` condition, then by field, then by row."""
    points: list[Coordinates]
    """The rows' coordinates for each `withinMeters` condition."""


def enough_filled(rule: Rule, fields: list[list[str]]) -> list[bool]:
    """Whether each row has enough text to be compared. Otherwise two rows with only a city would be alike.

    A row needs most of the fields, or else the first one. If the rule is just one numeric threshold, a first field
    counts by itself only when it is long.
    """
    shortest_alone = 1 if rule.is_auto or len(rule.conditions) > 1 else ENOUGH_ALONE_FROM_CHARACTERS
    return [len(row[0]) >= shortest_alone or 2 * row.count('') < len(row) for row in zip(*fields, strict=True)]


def coordinates_of(latitudes: list[str], longitudes: list[str]) -> Coordinates:
    """Parses the coordinates. The latitude is NaN for an invalid point, and for 0, 0, which failed look-ups give."""
    north = list(map(_degrees, latitudes))
    east = list(map(_degrees, longitudes))
    pairs = zip(north, east, strict=True)
    return [lat if abs(lat) <= 90 and abs(lng) <= 360 and (lat or lng) else nan for lat, lng in pairs], east


def _degrees(text: str) -> float:
    """Parses degrees, or gives NaN. A comma is always a decimal mark, as no coordinate reaches a thousand."""
    number = plain_number(text.strip().replace(',', '.'))
    return float(number) if number is not None and abs(number) <= 360 else nan
