"""Many lines as plain arrays, and the plane in which they are measured.

The plane is Mercator on the WGS 84 ellipsoid (EPSG:3395). It keeps angles, so near a photo one factor turns its units
into true metres, anywhere on Earth.
"""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import shapely

RADIUS_M = 6378137.0
ECCENTRICITY = 0.0818191908426215
UNITS_PER_DEGREE = RADIUS_M * np.pi / 180
POLE = 89.9  # Mercator has no place for the pole itself
MIN_METRES_PER_DEGREE = 110_000  # of latitude


def project(lon: np.ndarray, lat: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """x and y in the plane, and the metres in one unit there."""
    sine = np.sin(np.radians(np.clip(lat, -POLE, POLE)))
    y = RADIUS_M * (np.arctanh(sine) - ECCENTRICITY * np.arctanh(ECCENTRICITY * sine))
    return lon * UNITS_PER_DEGREE, y, np.sqrt((1 - sine**2) / (1 - (ECCENTRICITY * sine) ** 2))


def widen(boxes: np.ndarray, distance_m: float) -> np.ndarray:
    """Rows of west, south, east, north, each grown by at least the distance."""
    north = distance_m / MIN_METRES_PER_DEGREE
    east = north / np.cos(np.radians(np.minimum(np.abs(boxes[:, 1::2]).max(axis=1) + north, POLE)))
    return boxes + np.column_stack(np.broadcast_arrays(-east, -north, east, north))


def expand(first: np.ndarray, counts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Runs of consecutive numbers, laid end to end: for each number its run, and the number itself."""
    run = np.repeat(np.arange(len(counts)), counts)
    return run, np.arange(len(run)) + (first - np.cumsum(counts) + counts)[run]


def crossed_cells(
    x0: np.ndarray, y0: np.ndarray, x1: np.ndarray, y1: np.ndarray, reach: np.ndarray | float, size: int | None = None
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Segment, column and row of each unit cell that a segment comes within `reach` of, along both axes.

    With `size`, only the cells of a square grid of that side count.
    """

    def cells(low: np.ndarray, high: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        first, end = np.floor(low).astype(np.int64), np.floor(high).astype(np.int64) + 1
        if size:
            first, end = first.clip(0, size), end.clip(0, size)
        return expand(first, end - first)

    west, east = np.minimum(x0, x1), np.maximum(x0, x1)
    segment, column = cells(west - reach, east + reach)
    reach = reach[segment] if isinstance(reach, np.ndarray) else reach
    run = np.where(x0 == x1, 1e-12, x1 - x0)[segment]
    start, rise, left = y0[segment], (y1 - y0)[segment], column - x0[segment]
    enter, leave = (start + rise * (edge / run).clip(0, 1) for edge in (left - reach, left + 1 + reach))
    strip, row = cells(np.minimum(enter, leave) - reach, np.maximum(enter, leave) + reach)
    return segment[strip], column[strip], row


@dataclass(frozen=True)
class Lines:
    """Line i has the points from offsets[i] up to offsets[i + 1]."""

    offsets: np.ndarray
    lon: np.ndarray
    lat: np.ndarray

    @staticmethod
    def from_counts(counts: np.ndarray, lon: np.ndarray, lat: np.ndarray) -> "Lines":
        return Lines(np.concatenate([[0], np.cumsum(counts, dtype=np.int64)]), lon, lat)

    @staticmethod
    def from_arrow(column: pa.ChunkedArray) -> "Lines":
        lines = column.combine_chunks()
        lon, lat = (axis.to_numpy() for axis in lines.flatten().flatten())
        return Lines.from_counts(lines.value_lengths().to_numpy(), lon, lat)

    def to_arrow(self) -> pa.Array:
        """As GeoParquet's `linestring` encoding."""
        points = pa.StructArray.from_arrays([self.lon, self.lat], ["x", "y"])
        return pa.ListArray.from_arrays(self.offsets.astype(np.int32), points)

    def to_shapely(self) -> np.ndarray:
        return shapely.linestrings(np.column_stack([self.lon, self.lat]), indices=self.line_of_point)

    @property
    def counts(self) -> np.ndarray:
        return np.diff(self.offsets)

    @property
    def line_of_point(self) -> np.ndarray:
        return np.repeat(np.arange(len(self.offsets) - 1), self.counts)

    def segments(self) -> tuple[np.ndarray, np.ndarray]:
        """For each segment, its line and its first point."""
        return expand(self.offsets[:-1], self.counts - 1)

    def bounds(self) -> list[np.ndarray]:
        axes = self.lon, self.lat
        return [extreme.reduceat(axis, self.offsets[:-1]) for extreme in (np.minimum, np.maximum) for axis in axes]

    def unwrapped(self) -> "Lines":
        """With longitudes that run on past ±180°, where a line would otherwise jump round the world."""
        turns = np.round((self.lon - np.repeat(self.lon[self.offsets[:-1]], self.counts)) / 360)
        return Lines(self.offsets, self.lon - 360 * turns, self.lat)
