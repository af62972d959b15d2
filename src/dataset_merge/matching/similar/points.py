"""One `withinMeters` condition: where each row is, and how far apart two are."""

from collections.abc import Iterator

import numpy as np

from dataset_merge.matching.similar.arrays import Hashes, Indexes, Scores, mixed

_EARTH_RADIUS_METERS = 6_371_008.8
_GRIDS = 4


class Points:
    """Holds the rows as points in three dimensions, so the poles and the date line need no special care."""

    def __init__(self, latitudes: Scores, longitudes: Scores, meters_max: float) -> None:
        north = np.radians(latitudes)
        east = np.radians(longitudes)
        axes = np.cos(north) * np.cos(east), np.cos(north) * np.sin(east), np.sin(north)
        self._axes = [(_EARTH_RADIUS_METERS * axis).round(3) for axis in axes]
        half_angle = min(meters_max / _EARTH_RADIUS_METERS, np.pi) / 2
        self._chord_max = round(float(2 * _EARTH_RADIUS_METERS * np.sin(half_angle)), 3) + 0.002

    def share_of_the_limit(self, one: Indexes, other: Indexes) -> Scores:
        shares: Scores = np.sqrt(np.sum([(axis[one] - axis[other]) ** 2 for axis in self._axes], 0)) / self._chord_max
        return shares

    def terms(self) -> Iterator[tuple[Hashes, Indexes]]:
        """Puts each row in a cell of four shifted grids. Each axis can part near points in one grid, so one is left."""
        rows = np.arange(len(self._axes[0]))
        for grid in range(_GRIDS):
            cells = mixed(np.full(len(rows), grid))
            for axis in self._axes:
                cells = mixed(
                    cells + np.floor((axis / self._chord_max + grid) / _GRIDS).astype(np.int64).view(np.uint64)
                )
            yield cells, rows
