"""From one-pixel lines to a graph of junctions and edges, in pixel coordinates."""

from typing import Any

import geopandas
import numpy as np
import pandas as pd
import shapely
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from surfacevis.vision.segmentation.maps import CORE, windows

SHORT_PIXELS = 3.0  # an edge up to this long is part of a junction, or a stub


def trace(mask_file: Any) -> geopandas.GeoDataFrame:
    """The graph of a mask file of any size, read in windows."""
    parts = []
    for _, outer, core in windows(mask_file.shape, CORE, 1):
        lines = mask_file.read(1, window=outer) > 0
        parts.append(pixel_lines(lines, core, (outer.col_off, outer.row_off)))
    return build_graph(np.hstack(parts))


def pixel_lines(lines: np.ndarray, core: tuple[slice, ...] = (), origin: tuple[int, int] = (0, 0)) -> np.ndarray:
    """Lines through the pixel centres, from the links that start in `core`."""
    own = np.zeros_like(lines)
    own[core] = lines[core]
    padded = np.pad(lines, 1)

    def neighbour(down: int, right: int) -> np.ndarray:
        return padded[1 + down : 1 + down + lines.shape[0], 1 + right : 1 + right + lines.shape[1]]

    links = []
    for down, right in ((0, 1), (1, 0), (1, 1), (1, -1)):
        linked = own & neighbour(down, right)
        if down and right:  # a diagonal beside a corner pixel would close a triangle
            linked &= ~neighbour(down, 0) & ~neighbour(0, right)
        starts = np.argwhere(linked)[:, ::-1] + origin + 0.5
        links.append(np.stack([starts, np.add(starts, (right, down))], axis=1))
    return shapely.simplify(_merge(shapely.linestrings(np.concatenate(links))), 0)


def build_graph(pieces: np.ndarray) -> geopandas.GeoDataFrame:
    """Points of `kind` 'junction' or 'end', with `node` and `degree`; 'edge' lines, with `start` and `end`."""
    edges = shapely.simplify(_merge(_collapse_short_edges(_merge(pieces))), 1.0)
    places, ends, degrees = _nodes(edges)
    nodes = {"kind": np.where(degrees == 1, "end", "junction"), "node": np.arange(len(places)), "degree": degrees}
    links = {"kind": "edge", "start": ends[:, 0], "end": ends[:, 1], "length_px": shapely.length(edges).round(1)}
    table = pd.concat([pd.DataFrame(nodes), pd.DataFrame(links)], ignore_index=True)
    table = table.astype(dict.fromkeys(["node", "degree", "start", "end"], "Int64"))
    return geopandas.GeoDataFrame(table, geometry=np.hstack([shapely.points(places), edges]))


def _merge(lines: np.ndarray) -> np.ndarray:
    return shapely.get_parts(shapely.line_merge(shapely.multilinestrings(lines))) if len(lines) else lines


def _nodes(edges: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The distinct end points, each edge's two among them, and how many edges meet at each."""
    tips = shapely.get_coordinates(shapely.get_point(edges[:, None], [0, -1]))
    places, ends, degrees = np.unique(tips, axis=0, return_inverse=True, return_counts=True)
    return places, ends.reshape(-1, 2), degrees


def _collapse_short_edges(edges: np.ndarray) -> np.ndarray:
    """Shrink the short edges to points: a crossing drawn in pixels is often two forks side by side."""
    if not len(edges):
        return edges
    places, ends, degrees = _nodes(edges)
    short = shapely.length(edges) <= SHORT_PIXELS
    links = coo_array((np.ones(short.sum()), tuple(ends[short].T)), shape=(len(places),) * 2)
    _, groups = connected_components(links, directed=False)
    weights = np.where(degrees > 1, 1, 1e-9)  # a stub does not pull its junction aside
    sums = np.column_stack([np.bincount(groups, places[:, axis] * weights) for axis in (0, 1)])
    centres = (sums / np.bincount(groups, weights)[:, None]).round(2)
    edges, ends = edges[~short], ends[~short]
    points, owners = shapely.get_coordinates(edges, return_index=True)
    last = shapely.get_num_points(edges).cumsum() - 1
    points[last - shapely.get_num_points(edges) + 1], points[last] = centres[groups[ends.T]]
    return shapely.linestrings(points, indices=owners) if len(edges) else edges
