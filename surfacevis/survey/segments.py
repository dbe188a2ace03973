"""Cutting ways into segments, and finding which segments continue each other."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
import shapely
from geopandas import GeoDataFrame

from surfacevis.roads.lines import Lines, expand, project
from surfacevis.roads.track.network import Plane, node_numbers

_SHORTEST_BLOCK = 0.3  # of the segment length: a junction nearer than this to the last cut makes no new one
_STRAIGHT_ON = 0.75  # the cosine of the sharpest bend at which one way continues another through a junction


@dataclass(frozen=True)
class Segments:
    table: GeoDataFrame
    """`segment_id`, `way_id`, `name`, `highway`, `from_m`, `to_m`, `length_m` and the line, along each way in turn."""
    partner: np.ndarray
    """For each segment end, the other segment's end that continues it, or -1. Segment s has the ends 2s and 2s + 1."""
    roads: GeoDataFrame
    """The ways, with `length_m`."""

    def place(self, photos: pd.DataFrame) -> pd.DataFrame:
        """Adds each photo's `segment` (a row of the table), `along_m` and `to_way_end_m`."""
        lines, lengths = self.roads.geometry.to_numpy(), self.roads["length_m"].to_numpy()
        way = pd.Index(self.roads["way_id"]).get_indexer(photos["way_id"])
        flat = in_metres(lines, self.roads)
        points = shapely.points(*plane_of(self.roads)(photos["lon"].to_numpy(float), photos["lat"].to_numpy(float)))
        along = np.nan_to_num(shapely.line_locate_point(flat[way], points, normalized=True)) * lengths[way]
        # A metre between ways keeps a photo at the very end of one out of the next.
        way_start = np.cumsum(lengths + 1) - lengths - 1
        starts = way_start[pd.Index(self.roads["way_id"]).get_indexer(self.table["way_id"])] + self.table["from_m"]
        segment = np.searchsorted(starts, way_start[way] + along, side="right") - 1
        return photos.assign(segment=segment, along_m=along, to_way_end_m=np.minimum(along, lengths[way] - along))


def plane_of(roads: GeoDataFrame) -> Plane:
    west, south, _, north = roads.total_bounds
    return Plane(west, (south + north) / 2)


def in_metres(shapes: np.ndarray, roads: GeoDataFrame) -> np.ndarray:
    """The shapes in the plane of these roads."""
    plane = plane_of(roads)
    return shapely.transform(shapes, lambda points: np.column_stack(plane(*points.T)))


def cut_segments(roads: GeoDataFrame, segment_m: float) -> Segments:
    """Ways are cut at junctions, where rides turn off, and each block into equal segments of at most `segment_m`."""
    shapes = roads.geometry.to_numpy()
    lines = Lines.from_counts(shapely.get_num_coordinates(shapes), *shapely.get_coordinates(shapes).T)
    x, y, scale = project(lines.lon, lines.lat)
    steps = np.append(0, np.hypot(np.diff(x), np.diff(y)) * (scale[1:] + scale[:-1]) / 2)
    first, last = lines.offsets[:-1], lines.offsets[1:] - 1
    steps[first] = 1  # so that positions along all ways, laid end to end, never meet
    position, node = np.cumsum(steps), node_numbers(lines)

    block_start, block_end = _blocks(lines, position, node, _SHORTEST_BLOCK * segment_m)
    block_m = position[block_end] - position[block_start]
    counts = np.ceil((block_m - 0.1) / segment_m).clip(1).astype(int)
    block, number = expand(np.zeros_like(counts), counts)
    start, end = (position[block_start][block] + (number + side) * (block_m / counts)[block] for side in (0, 1))
    way = lines.line_of_point[block_start][block]

    table = pd.DataFrame(roads[["way_id", "name", "highway"]]).iloc[way].reset_index(drop=True)
    table.insert(
        0, "segment_id", table["way_id"].astype("str") + "-" + (table.groupby(way).cumcount() + 1).astype("str")
    )
    table["from_m"], table["to_m"] = ((metres - position[first][way]).round(1) for metres in (start, end))
    table["length_m"] = (table["to_m"] - table["from_m"]).round(1)

    partner = np.full(2 * len(table), -1)
    inner = np.flatnonzero(np.diff(way) == 0)
    partner[2 * inner + 1], partner[2 * inner + 2] = 2 * inner + 2, 2 * inner + 1
    way_ends = np.flatnonzero(partner < 0)  # each way's start, then its end
    tips, inward = np.column_stack([first, last]).ravel(), np.column_stack([first + 1, last - 1]).ravel()
    one, other = _continuing_ends(roads, node[tips], (x + 1j * y)[inward] - (x + 1j * y)[tips])
    partner[way_ends[one]] = way_ends[other]
    return Segments(
        GeoDataFrame(table, geometry=_pieces(lines, position, start, end), crs=4326),
        partner,
        roads.assign(length_m=(position[last] - position[first]).round(1)),
    )


def _blocks(lines: Lines, position: np.ndarray, node: np.ndarray, shortest_m: float) -> tuple[np.ndarray, np.ndarray]:
    """The first and the last point of each block."""
    first, last = lines.offsets[:-1], lines.offsets[1:] - 1
    way_start, way_end = position[first][lines.line_of_point], position[last][lines.line_of_point]
    has_room = np.minimum(position - way_start, way_end - position) >= shortest_m
    cuts: list[int] = []
    for junction in np.flatnonzero((np.bincount(node)[node] > 1) & has_room).tolist():
        if not cuts or position[junction] - position[cuts[-1]] >= shortest_m:
            cuts.append(junction)
    return np.sort(np.append(first, cuts)).astype(int), np.sort(np.append(last, cuts)).astype(int)


def _pieces(lines: Lines, position: np.ndarray, start: np.ndarray, end: np.ndarray) -> np.ndarray:
    """The lines between pairs of positions."""
    first_inside = np.searchsorted(position, start + 1e-6)
    inside = (np.searchsorted(position, end - 1e-6) - first_inside).clip(0)
    piece, point = expand(first_inside - 1, inside + 2)
    at = position[point.clip(0, len(position) - 1)].clip(start[piece], end[piece])
    corners = [np.interp(at, position, axis).round(7) for axis in (lines.lon, lines.lat)]
    return shapely.linestrings(np.column_stack(corners), indices=piece)


def _continuing_ends(roads: pd.DataFrame, node: np.ndarray, heading: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Pairs of way ends, in both orders, that share name and `highway` and continue each other most directly."""
    kind = roads.groupby(["name", "highway"], dropna=False).ngroup().to_numpy()
    ends = pd.DataFrame({"node": node, "kind": np.repeat(kind, 2), "end": np.arange(len(node))})
    pairs = ends.merge(ends, on=["node", "kind"]).query("end_x != end_y")
    direction = heading / np.abs(heading).clip(1e-9)
    pairs["straightness"] = -(direction[pairs["end_x"]] * direction[pairs["end_y"]].conj()).real
    pairs = pairs[(pairs["straightness"] > _STRAIGHT_ON) | (np.bincount(node)[pairs["node"]] == 2)]
    best = pairs.sort_values("straightness", ascending=False, kind="stable").drop_duplicates("end_x")
    choice = np.full(len(node), -1)
    choice[best["end_x"]] = best["end_y"]
    mutual = np.flatnonzero((choice >= 0) & (choice[choice] == np.arange(len(node))))
    return mutual, choice[mutual]
