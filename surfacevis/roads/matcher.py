"""The interface of the two engines for the nearest-road query: in this process, and in PostGIS."""

from dataclasses import dataclass
from typing import NamedTuple, Protocol

import numpy as np
import pyarrow as pa

# A photo's candidates are ranked by one number, so that the choice is a minimum. From its highest bits down: the
# distance in whole millimetres, the road's row (roads are sorted by way id), the rest of the distance, which finds the
# nearest point of that road, and whether the point is in a trimmed end.
REST_BITS = 16
ROAD_SHIFT = REST_BITS + 1
MM_SHIFT = ROAD_SHIFT + 26
REST_MASK = (1 << REST_BITS) - 1
ROAD_MASK = (1 << MM_SHIFT - ROAD_SHIFT) - 1
MAX_MM = (1 << 63 - MM_SHIFT) - 1
END_SLACK = 1e-6  # keeps rounding from putting a way's last point beyond its length
_CELL_M = 20
_MAX_CELLS_ACROSS = 1000


class Grid(NamedTuple):
    """A square grid in projected coordinates, for finding the road segments within `reach` of each photo."""

    west: float
    south: float
    side: float
    size: int
    reach: float


@dataclass(frozen=True)
class Search:
    max_distance_m: float
    trim: float = 0
    skip_ends: bool = False
    """If the nearest point is in a road's trimmed end, use the next nearest road."""

    @property
    def limit(self) -> int:
        """The lowest rank that is too far away."""
        return int(np.ceil(round(self.max_distance_m * 1000, 6))) << MM_SHIFT

    def grid(self, x: np.ndarray, y: np.ndarray, scale: np.ndarray) -> Grid:
        """A grid over these photos, with a cell to spare on each side."""
        reach, extent = (self.max_distance_m + 0.001) / scale.min(), max(np.ptp(x), np.ptp(y))
        side = max(_CELL_M / scale.min(), 2 * reach, extent / _MAX_CELLS_ACROSS)
        return Grid(x.min() - side, y.min() - side, side, int(extent / side) + 3, reach)


class Nearest(NamedTuple):
    """One entry for each photo that has a road in reach, in the photos' order. Photos and roads are given by row."""

    photo: np.ndarray
    road: np.ndarray
    distance_m: np.ndarray
    in_trimmed_end: np.ndarray

    @staticmethod
    def from_ranks(photo: np.ndarray, rank: np.ndarray) -> "Nearest":
        return Nearest(photo, rank >> ROAD_SHIFT & ROAD_MASK, (rank >> MM_SHIFT) / 1000, rank & 1 == 1)


class Matcher(Protocol):
    """An engine. It is sent to Dask workers, so it must be picklable."""

    def start(self, parts: set[str]) -> set[str]:
        """Prepare to match these parts, and delete any other stored parts. Returns those that are stored already."""

    def nearest(self, part: str, photos: pa.Table, roads: pa.Table, gives_match: np.ndarray, search: Search) -> Nearest:
        """The nearest of the roads, which are sorted by `way_id`, for each of a part's photos."""

    def store(
        self, part: str, photos: pa.Table, matched: np.ndarray, way_id: np.ndarray, distance_m: np.ndarray
    ) -> None:
        """Keep matches that were found elsewhere. `matched` gives their rows among the part's photos."""
