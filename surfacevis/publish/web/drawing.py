"""A map encoded compactly, as layers of integer coordinates. `scripts/painter.js` draws it."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

import numpy as np
import pandas as pd
import pyarrow.compute as pc
import pyarrow.parquet as pq
import shapely

from surfacevis import geo
from surfacevis.roads.lines import ECCENTRICITY, RADIUS_M, Lines, widen
from surfacevis.roads.table import ROADS_FILE, tag_counts

MAX_BACKDROP_WAYS = 120_000
_FINEST = 4096  # units in a tile: about half a metre
_TILE_PIXELS = 256
_NAME_BEND, _NAME_ROOM = 25, 120  # in units: a name needs this much road that is about straight
_MAJOR = ["motorway", "trunk", "primary", "secondary", "tertiary"]
_BY_IMPORTANCE = [*_MAJOR, "unclassified", "residential"]


@dataclass
class Layer:
    kind: Literal["lines", "areas", "dots", "labels", "names", "pins"]
    colour: str
    members: list[Any] = field(default_factory=list)
    """Lines and areas: positions in the map's lines. Dots: x and y by turns, each as a step from the last.
    Labels and pins: [x, y, text] each. Names: [x0, y0, x1, y1, text] each, for a straight piece of street."""
    name: str = ""
    """Its entry in the legend, if it has one."""
    amount: str = ""
    """What the legend says after the name, such as '12 km'."""
    view: str = ""
    """The view that it belongs to, if not to all."""
    width: float = 1
    """Wider lines are drawn on top."""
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
            self.layers.append(Layer("areas", colour, rings.tolist(), name, f"{len(shapes):,}"))

    def add_dots(self, lon: np.ndarray, lat: np.ndarray, colour: str, name: str, marker: int, view: str = "") -> None:
        if len(lon):
            points = self._project(np.column_stack([lon, lat])).round().astype(int)
            steps = np.diff(points[np.lexsort([points[:, 0], points[:, 1] // 256])], axis=0, prepend=0)
            members = steps.ravel().tolist()
            self.layers.append(Layer("dots", colour, members, name, f"{len(lon):,}", view, marker=marker))

    def marks(self, points: np.ndarray, texts: Sequence[str]) -> list[list[Any]]:
        """The members of a layer of labels or pins, from longitudes and latitudes."""
        return [[*place, text] for place, text in zip(self._project(points).round().tolist(), texts, strict=True)]

    def add_street_names(self, streets: np.ndarray, names: np.ndarray) -> None:
        """Offers each straight piece of a street for its name, longest first. The page writes those that fit."""
        parts, street = shapely.get_parts(shapely.line_merge(streets), return_index=True)
        straightened = shapely.simplify(shapely.transform(parts, self._project), _NAME_BEND, preserve_topology=False)
        points, part = shapely.get_coordinates(straightened, return_index=True)
        pieces = pd.DataFrame(np.hstack([points[:-1], points[1:]]).round().astype(int))
        pieces["name"] = names[street[part[1:]]]
        lengths = np.hypot(*np.diff(points, axis=0).T) * (np.diff(part) == 0)
        longest = np.argsort(-lengths, kind="stable")[: (lengths >= _NAME_ROOM).sum()]
        self.layers.append(Layer("names", "#343c4a", pieces.iloc[longest].to_numpy().tolist()))

    def add_roads(self, snapshot: Path, *, without: Collection[int] = ()) -> None:
        """The roads around the bounds. Where they are too many for a page, the minor kinds are left out."""
        west, south, east, north = self.bounds + np.tile(self.bounds[2:] - self.bounds[:2], 2) * [-0.5, -0.2, 0.5, 0.2]
        counts = tag_counts(snapshot)
        counts = counts[
            counts["tile"].isin(geo.only_touching(shapely.box(west, south, east, north), {*counts["tile"]}))
        ]
        wanted = (pc.field("bbox", "xmax") >= west) & (pc.field("bbox", "xmin") <= east)
        wanted &= (pc.field("bbox", "ymax") >= south) & (pc.field("bbox", "ymin") <= north)
        wanted &= ~pc.field("way_id").isin(np.array(without, "int64"))
        if counts["ways"].sum() > MAX_BACKDROP_WAYS:
            ways = counts.groupby("highway")["ways"].sum().reindex(_BY_IMPORTANCE, fill_value=0).cumsum()
            wanted &= pc.field("highway").isin(_BY_IMPORTANCE[: max(1, (ways <= MAX_BACKDROP_WAYS).sum())])
        roads = pq.read_table(snapshot / ROADS_FILE, columns=["highway", "geometry"], filters=wanted)
        if len(roads):
            lines = self.add_lines(Lines.from_arrow(roads["geometry"]).to_shapely())
            major = roads["highway"].to_pandas().isin(_MAJOR).to_numpy()
            self.layers.append(Layer("lines", "#dcdfe4", lines[~major].tolist(), width=0.7))
            self.layers.append(Layer("lines", "#c6cad2", lines[major].tolist(), width=0.9))

    @property
    def views(self) -> list[str]:
        return list(dict.fromkeys(layer.view for layer in self.layers if layer.view))

    def content(self) -> dict[str, Any]:
        """A unit is a pixel of the web map at `zoom`, counted from `origin`."""
        return {
            "zoom": geo.ZOOM + np.log2(self._scale / _TILE_PIXELS),
            "origin": (self._origin * self._scale).tolist(),
            "size": self._size.tolist(),
            "earth": {"radius": RADIUS_M, "eccentricity": ECCENTRICITY},
            "lines": self.lines,
            "layers": [vars(layer) for layer in self.layers],
        }
