"""The report's map: tiles, test cities and photos over the version's own roads."""

from collections.abc import Collection
from pathlib import Path

import numpy as np
import pandas as pd
import shapely

from surfacevis import geo
from surfacevis.config.classes import Classes
from surfacevis.publish.web import colours
from surfacevis.publish.web.drawing import Drawing, Layer
from surfacevis.roads.table import road_tiles


def draw(
    photos: pd.DataFrame,
    tiles: Collection[str],
    held_out: Collection[str],
    cities: dict[str, shapely.Geometry],
    roads: Path | None,
    classes: Classes,
) -> Drawing | None:
    """`photos` are those with a position. None if nothing has one."""
    boxes = geo.tile_boxes(*geo.tile_numbers(tiles or (road_tiles(roads) if roads and photos.empty else ())))
    corners = np.vstack([photos[["lon", "lat"]].to_numpy(float), shapely.bounds(boxes).reshape(-1, 2)])
    if not len(corners):
        return None
    around = shapely.box(*corners.min(axis=0), *corners.max(axis=0))
    # A default test city in another country would shrink the town to a dot.
    near = {name: area for name, area in cities.items() if around.distance(area) <= around.length / 8}
    drawing = Drawing(shapely.total_bounds([around, *near.values()]))
    if roads:
        drawing.add_roads(roads)
    for name, colour, members in (
        ("tiles", "#6f8fb8", {*tiles} - {*held_out}),
        ("held-out tiles", "#aa3333", held_out),
    ):
        drawing.add_areas(geo.tile_boxes(*geo.tile_numbers(sorted(members))), colour, name)
    drawing.add_areas(np.array([*near.values()]), "#000000", "test cities")

    by_type = photos["surface_type"].where(photos["is_answered"], photos["surface"])
    by_quality = photos["surface_quality"].where(photos["is_answered"], photos["smoothness"])
    progress = np.select(
        [photos["label"].notna(), photos["is_open"], photos["is_answered"]],
        ["labelled", "not yet labelled", "unusable"],
        "deleted or discarded",
    )
    _add_view(drawing, photos, "Type", by_type, colours.distinct(classes.types))
    _add_view(drawing, photos, "Quality", by_quality, colours.graded(classes.qualities))
    states = colours.distinct(["labelled", "not yet labelled", "unusable", "deleted or discarded"])
    _add_view(drawing, photos, "Progress", pd.Series(progress, photos.index), states)
    if near:
        tops = np.array([(area.centroid.x, area.bounds[3]) for area in near.values()])
        drawing.layers.append(Layer("labels", "#1c2330", drawing.marks(tops, list(near))))
    return drawing


def _add_view(drawing: Drawing, photos: pd.DataFrame, view: str, values: pd.Series, palette: dict[str, str]) -> None:
    groups = [(f"no {view.lower()}", colours.NO_ANSWER, 0, ~values.isin(palette))]
    groups += [(name, colour, marker, values == name) for marker, (name, colour) in enumerate(palette.items())]
    for name, colour, marker, rows in groups:
        drawing.add_dots(photos["lon"][rows].to_numpy(), photos["lat"][rows].to_numpy(), colour, name, marker, view)
