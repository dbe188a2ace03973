"""The nearest-road query in this process, with a grid as the spatial index."""

from typing import Protocol

import numpy as np
import pyarrow as pa

from surfacevis.roads.lines import Lines, crossed_cells, expand, project
from surfacevis.roads.matcher import (
    END_SLACK,
    MAX_MM,
    MM_SHIFT,
    REST_BITS,
    REST_MASK,
    ROAD_SHIFT,
    Grid,
    Nearest,
    Search,
)

_PAIRS_AT_ONCE = 40_000  # stays in the processor's cache


class EmbeddedMatcher:
    def start(self, parts: set[str]) -> set[str]:
        return parts

    def nearest(self, part: str, photos: pa.Table, roads: pa.Table, gives_match: np.ndarray, search: Search) -> Nearest:
        lon, lat = photos["lon"].to_numpy(), photos["lat"].to_numpy()
        return nearest_roads(Lines.from_arrow(roads["geometry"]), lon, lat, search)

    def store(
        self, part: str, photos: pa.Table, matched: np.ndarray, way_id: np.ndarray, distance_m: np.ndarray
    ) -> None:
        """Does nothing: this engine stores matches only in the step's Parquet files."""


def nearest_roads(roads: Lines, lon: np.ndarray, lat: np.ndarray, search: Search) -> Nearest:
    """Ties go to the earlier road. It is quickest for photos within some 20 km of each other."""
    best = np.full(len(lon), search.limit)
    if len(lon) and len(roads.lon):
        x, y, scale = project(lon, lat)
        segments = _Segments(roads, lon[0], search.trim)
        first, counts, members = segments_near(segments, x, y, search.grid(x, y, scale))
        photos = np.flatnonzero(counts)
        pairs = np.cumsum(counts[photos])
        for batch in np.split(photos, np.flatnonzero(np.diff(pairs // _PAIRS_AT_ONCE)) + 1):
            run, place = expand(first[batch], counts[batch])
            photo, segment = batch[run], members[place]
            rank = segments.rank(segment, x[photo], y[photo], scale[photo])
            if search.skip_ends:
                photo, rank = _without_ends(photo, segments.road[segment], rank)
            np.minimum.at(best, photo, rank)
    found = np.flatnonzero(best < search.limit)
    return Nearest.from_ranks(found, best[found])


class _Segments:
    def __init__(self, roads: Lines, near_lon: float, trim: float) -> None:
        turns = np.round((near_lon - roads.lon[roads.offsets[:-1]]) / 360)  # across the antimeridian
        x, y, _ = project(roads.lon + np.repeat(360 * turns, roads.counts), roads.lat)
        self.road, start = roads.segments()
        self.x, self.y = x[start], y[start]
        dx, dy = x[start + 1] - self.x, y[start + 1] - self.y
        self.length = np.sqrt(dx * dx + dy * dy)
        divisor = np.where(self.length > 0, self.length, 1)
        self.east, self.north = dx / divisor, dy / divisor
        along = np.append(0, np.cumsum(self.length))
        ends = along[roads.offsets - np.arange(len(roads.offsets))]
        # The road's middle, counted from this segment's start, and how far from the middle the trimmed ends begin.
        self.middle = ((ends[:-1] + ends[1:]) / 2)[self.road] - along[:-1]
        self.half = (np.diff(ends) * (0.5 - trim) + END_SLACK)[self.road]

    def rank(self, segment: np.ndarray, x: np.ndarray, y: np.ndarray, scale: np.ndarray) -> np.ndarray:
        x, y, east, north = x - self.x[segment], y - self.y[segment], self.east[segment], self.north[segment]
        along = np.minimum(np.maximum(x * east + y * north, 0), self.length[segment])
        x -= along * east
        y -= along * north
        distance = ((np.sqrt(x * x + y * y) * scale * 1000 + 0.5) * (1 << REST_BITS)).astype(np.int64)
        mm = np.minimum(distance >> REST_BITS, MAX_MM)
        in_end = np.abs(along - self.middle[segment]) > self.half[segment]
        return mm << MM_SHIFT | self.road[segment] << ROAD_SHIFT | (distance & REST_MASK) << 1 | in_end


class StraightSegments(Protocol):
    """Straight pieces of road in the plane: where each starts, its direction as a unit vector, and its length."""

    x: np.ndarray
    y: np.ndarray
    east: np.ndarray
    north: np.ndarray
    length: np.ndarray


def segments_near(
    segments: StraightSegments, x: np.ndarray, y: np.ndarray, grid: Grid
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """For each photo the start and length of its cell's run in a list of segments, and that list."""
    west, south, side, size, reach = grid
    column, row = ((x - west) / side).astype(np.int64), ((y - south) / side).astype(np.int64)
    photo_cell = column * size + row
    occupied = np.zeros(size * size, bool)
    occupied[photo_cell] = True

    x0, y0, length = (segments.x - west) / side, (segments.y - south) / side, segments.length / side
    x1, y1 = x0 + segments.east * length, y0 + segments.north * length
    segment, column, row = crossed_cells(x0, y0, x1, y1, reach / side, size)
    cell = column * size + row
    entries = np.sort((cell << 32 | segment)[occupied[cell]])

    cell = entries >> 32
    starts = np.flatnonzero(np.diff(cell, prepend=-1))
    run_of_cell = np.zeros(size * size, np.int32)  # run 0 is empty
    run_of_cell[cell[starts]] = np.arange(1, len(starts) + 1)
    run = run_of_cell[photo_cell]
    return np.append(0, starts)[run], np.append(0, np.diff(starts, append=len(cell)))[run], entries & 0xFFFFFFFF


def _without_ends(photo: np.ndarray, road: np.ndarray, rank: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The best rank of each pair of photo and road, unless it is in a trimmed end. A pair's entries are adjacent."""
    starts = np.flatnonzero(np.diff(photo, prepend=-1) | np.diff(road, prepend=-1))
    photo, rank = photo[starts], np.minimum.reduceat(rank, starts)
    return photo[rank & 1 == 0], rank[rank & 1 == 0]
