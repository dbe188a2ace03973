"""The roads as a graph in a flat plane in metres, and the short routes through it.

An *edge* is the part of a way between two junctions. An *arc* is an edge in one direction: arc 2e runs along edge e
as the way is drawn, and arc 2e + 1 against it.
"""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from surfacevis.roads.lines import Lines, expand, project

_NODE_PRECISION = 1e7  # OSM stores seven decimals


@dataclass(frozen=True)
class Plane:
    """Metres east and north. True to 0.5% within 25 km of its centre, in middle latitudes."""

    lon: float
    lat: float

    def __call__(self, lon: np.ndarray, lat: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        _, centre_y, scale = project(np.zeros(1), np.array([self.lat]))
        x, y, _ = project((lon - self.lon + 180) % 360 - 180, lat)
        return x * scale, (y - centre_y) * scale


def node_numbers(lines: Lines) -> np.ndarray:
    """A number for each point, shared by the points at one place. The road table keeps no node ids."""
    lon, lat = (np.round(axis * _NODE_PRECISION).astype(np.int64) for axis in (lines.lon % 360, lines.lat + 90))
    return pd.factorize(lon << 31 | lat)[0]


class Network:
    def __init__(self, roads: Lines, plane: Plane) -> None:
        x, y = plane(roads.lon, roads.lat)
        node = node_numbers(roads)
        road, start = roads.segments()
        has_length = node[start] != node[start + 1]
        road, start = road[has_length], start[has_length]

        # The straight pieces between neighbouring points.
        self.x, self.y = x[start], y[start]
        dx, dy = x[start + 1] - self.x, y[start + 1] - self.y
        self.length = np.hypot(dx, dy).clip(1e-6)
        self.east, self.north = dx / self.length, dy / self.length
        self.starts_edge = (np.diff(road, prepend=-1) != 0) | (np.bincount(node)[node[start]] > 1)
        self.ends_edge = np.roll(self.starts_edge, -1)
        self.edge = np.cumsum(self.starts_edge) - 1
        first, last = np.flatnonzero(self.starts_edge), np.flatnonzero(self.ends_edge)
        before = np.cumsum(self.length) - self.length
        self.along_edge = before - before[first][self.edge]

        self.edge_road = road[first]
        self.edge_length = np.bincount(self.edge, self.length)
        self._first_piece, self._pieces = first, last - first + 1
        self._link_arcs(node[start[first]], node[start[last] + 1], first, last)

    def _link_arcs(self, tail: np.ndarray, head: np.ndarray, first: np.ndarray, last: np.ndarray) -> None:
        """Which arcs may follow each arc, and how sharp the turn is: 0 straight on, 1 at a right angle."""
        tails, heads = np.column_stack([tail, head]).ravel(), np.column_stack([head, tail]).ravel()
        direction = self.east + 1j * self.north
        leaving = np.column_stack([direction[first], -direction[last]]).ravel()
        arriving = np.column_stack([direction[last], -direction[first]]).ravel()
        exits = np.bincount(tails)
        arc, place = expand((np.cumsum(exits) - exits)[heads], exits[heads])
        onward = np.argsort(tails, kind="stable")[place]
        arc, self._onward = arc[onward != arc ^ 1], onward[onward != arc ^ 1]
        self._turn = 1 - (arriving[arc] * leaving[self._onward].conj()).real
        self._exits = np.bincount(arc, minlength=len(tails))
        self._first_exit = np.cumsum(self._exits) - self._exits

    @property
    def arcs(self) -> int:
        return 2 * len(self.edge_length)

    def routes(self, reach_m: np.ndarray) -> "Routes":
        """The shortest routes from the end of each arc to the arcs that start within its reach, without U-turns.

        All searches advance together, an arc at a time. SciPy's would return a full matrix of all pairs of arcs.
        """
        source = arc = np.flatnonzero(reach_m > 0)
        metres = turns = np.zeros(len(arc))
        found = Routes(self.arcs, np.zeros(0, np.int64), np.zeros(0), np.zeros(0))
        while len(arc):
            route, link = expand(self._first_exit[arc], self._exits[arc])
            source, arc, metres = source[route], self._onward[link], metres[route]
            turns = turns[route] + self._turn[link]
            found, improved = found.with_shorter(source, arc, metres, turns)
            metres = metres + self.edge_length[arc >> 1]
            going_on = improved[metres[improved] < reach_m[source[improved]]]
            source, arc, metres, turns = source[going_on], arc[going_on], metres[going_on], turns[going_on]
        return found

    def distance_to(self, edge: np.ndarray, x: np.ndarray, y: np.ndarray) -> np.ndarray:
        """From each point to the nearest point of its edge."""
        point, piece = expand(self._first_piece[edge], self._pieces[edge])
        _, across, beyond = self.offsets(piece, x[point], y[point])
        distance = np.full(len(edge), np.inf)
        np.minimum.at(distance, point, np.hypot(across, beyond))
        return distance

    def offsets(self, piece: np.ndarray, x: np.ndarray, y: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """For each point: how far along its piece it is nearest, how far to the left of it, and how far past an end."""
        x, y, east, north = x - self.x[piece], y - self.y[piece], self.east[piece], self.north[piece]
        ahead = x * east + y * north
        along = np.minimum(np.maximum(ahead, 0), self.length[piece])
        return along, y * east - x * north, ahead - along


@dataclass(frozen=True)
class Routes:
    """The metres between two arcs, and the sum of the turns on the way, sorted by `source * arcs + target`."""

    arcs: int
    keys: np.ndarray
    metres: np.ndarray
    turns: np.ndarray

    def with_shorter(
        self, source: np.ndarray, target: np.ndarray, metres: np.ndarray, turns: np.ndarray
    ) -> tuple["Routes", np.ndarray]:
        """The shortest of these and the new routes for each pair of arcs, and which of the new ones are among them."""
        keys = np.concatenate([self.keys, source * self.arcs + target])
        order = np.argsort(keys, kind="stable")  # quick, since most are in order already
        keys, metres = keys[order], np.concatenate([self.metres, metres])[order]
        is_first = np.diff(keys, prepend=-1) != 0
        shortest = np.minimum.reduceat(metres, np.flatnonzero(is_first)) if len(keys) else metres
        best = np.flatnonzero(metres == shortest[np.cumsum(is_first) - 1])
        best = best[np.diff(keys[best], prepend=-1) != 0]
        kept = order[best]
        merged = Routes(self.arcs, keys[best], metres[best], np.concatenate([self.turns, turns])[kept])
        return merged, kept[kept >= len(self.keys)] - len(self.keys)

    def between(self, source: np.ndarray, target: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Metres and turns. The metres are infinite where there is no route in reach."""
        row = pd.Index(self.keys).get_indexer(source * self.arcs + target)
        return np.append(self.metres, np.inf)[row], np.append(self.turns, 0)[row]
