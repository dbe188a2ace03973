"""A map as layers of whole numbers, packed small. `templates/map.js` draws it."""

import base64
import gzip
import json
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

import numpy as np
import pyarrow.compute as pc
import pyarrow.parquet as pq
import shapely

from surfacevis import geo
from surfacevis.roads.lines import RADIUS_M, Lines, widen
from surfacevis.roads.table import ROADS_FILE, tag_counts

MAX_BACKDROP_WAYS = 120_000
_FINEST = 4096  # units in a tile: about half a metre
_MAJOR = ["motorway", "trunk", "primary", "secondary", "tertiary"]
_BY_IMPORTANCE = [*_MAJOR, "unclassified", "residential"]


@dataclass
class Layer:
    kind: Literal["lines", "areas", "dots", "labels"]
    colour: str
    members: list[Any] = field(default_factory=list)
    """Positions in the map's lines; for dots x and y by turns, each as a step from the last; for labels x, y, text."""
    name: str = ""
    """Its entry in the legend, if it has one."""
    count: int = 0
    view: str = ""
    """The view that it belongs to, if not to all."""
    width: float = 1
    marker: int = 0


class Drawing:
    def __init__(self, bounds: Sequence[float], units_across: int = 2**16) -> None:
        """`bounds` (west, south, east, north) is what the map shows at first."""
        self.bounds = widen(np.array([bounds], float), 100)[0]
        x, y = geo.tile_position(self.bounds[::2].clip(-180, 180), self.bounds[1::2])
        self._origin = np.array([x[0], y[1]])
        self._scale = min(_FINEST, units_across / max(np.ptp(x), np.ptp(y)))
        self._size = np.array([np.ptp(x), np.ptp(y)]) * self._scale
        self.lines: list[list[int]] = []
        self.layers: list[Layer] = []
        self.details: dict[int, Any] = {}
        """What a click on one of the lines shows."""
        self.has_roads = False

    def _project(self, points: np.ndarray) -> np.ndarray:
        return (np.column_stack(geo.tile_position(*points.T)) - self._origin) * self._scale

    def add_lines(self, shapes: np.ndarray) -> np.ndarray:
        """Lines or rings, in degrees. Returns their positions, for layers to name."""
        simple = shapely.simplify(shapely.transform(shapes, self._project), 1, preserve_topology=False)
        points, line = shapely.get_coordinates(simple, return_index=True)
        points = points.round().astype(int)
        steps = np.where((np.diff(line, prepend=-1) > 0)[:, None], points, np.diff(points, axis=0, prepend=0))
        flat, ends = steps.ravel().tolist(), (2 * np.searchsorted(line, np.arange(len(shapes) + 1))).tolist()
        self.lines += [flat[ends[number] : ends[number + 1]] for number in range(len(shapes))]
        return np.arange(len(self.lines) - len(shapes), len(self.lines))

    def add_areas(self, shapes: np.ndarray, colour: str, name: str) -> None:
        if len(shapes):
            rings = self.add_lines(shapely.get_rings(shapely.get_parts(shapes)))
            self.layers.append(Layer("areas", colour, rings.tolist(), name, len(shapes)))

    def add_dots(self, lon: np.ndarray, lat: np.ndarray, colour: str, name: str, marker: int, view: str = "") -> None:
        if len(lon):
            points = self._project(np.column_stack([lon, lat])).round().astype(int)
            steps = np.diff(points[np.lexsort([points[:, 0], points[:, 1] // 256])], axis=0, prepend=0)
            self.layers.append(Layer("dots", colour, steps.ravel().tolist(), name, len(lon), view, marker=marker))

    def add_label(self, lon: float, lat: float, text: str) -> None:
        self.layers.append(Layer("labels", "#1c2330", [*self._project(np.array([[lon, lat]]))[0].round(), text]))

    def add_roads(self, snapshot: Path) -> None:
        """The roads around the bounds. Where they are too many for a page, the minor kinds are left out."""
        west, south, east, north = self.bounds + np.tile(self.bounds[2:] - self.bounds[:2], 2) * [-0.5, -0.2, 0.5, 0.2]
        counts = tag_counts(snapshot)
        counts = counts[
            counts["tile"].isin(geo.only_touching(shapely.box(west, south, east, north), {*counts["tile"]}))
        ]
        wanted = (pc.field("bbox", "xmax") >= west) & (pc.field("bbox", "xmin") <= east)
        wanted &= (pc.field("bbox", "ymax") >= south) & (pc.field("bbox", "ymin") <= north)
        if counts["ways"].sum() > MAX_BACKDROP_WAYS:
            ways = counts.groupby("highway")["ways"].sum().reindex(_BY_IMPORTANCE, fill_value=0).cumsum()
            wanted &= pc.field("highway").isin(_BY_IMPORTANCE[: max(1, (ways <= MAX_BACKDROP_WAYS).sum())])
        roads = pq.read_table(snapshot / ROADS_FILE, columns=["highway", "geometry"], filters=wanted)
        if len(roads):
            lines = self.add_lines(Lines.from_arrow(roads["geometry"]).to_shapely())
            major = roads["highway"].to_pandas().isin(_MAJOR).to_numpy()
            self.layers.append(Layer("lines", "#c9ccd2", lines[~major].tolist(), width=0.8))
            self.layers.append(Layer("lines", "#adb2bb", lines[major].tolist(), width=1.4))
            self.has_roads = True

    @property
    def views(self) -> list[str]:
        return list(dict.fromkeys(layer.view for layer in self.layers if layer.view))

    def packed(self) -> str:
        """Gzipped JSON in base 64: a third of the size, and no text in it can be taken for markup."""
        content = {
            "size": self._size.tolist(),
            "metres": 2
            * np.pi
            * RADIUS_M
            / geo.TILES_ACROSS
            / self._scale
            * np.cos(np.radians(self.bounds[1::2].mean())),
            "lines": self.lines,
            "layers": [vars(layer) for layer in self.layers],
            "details": self.details,
        }
        text = json.dumps(content, separators=(",", ":"), allow_nan=False)
        return base64.b64encode(gzip.compress(text.encode(), 4, mtime=0)).decode()
