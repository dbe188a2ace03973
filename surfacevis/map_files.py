"""Reading the shapes of a map file: GeoJSON, GeoPackage, KML, Shapefile and the like, or an osmosis `.poly` file."""

import re
import warnings
from pathlib import Path

import geopandas
import numpy as np
import pandas as pd
import pyogrio
import shapely
from pyogrio.errors import DataLayerError, DataSourceError

from surfacevis.errors import UserError
from surfacevis.files import read_text
from surfacevis.progress import log

MAX_TEXT_MB = 1000
_TEXT_SUFFIXES = (".geojson", ".json", ".kml")


def layer_shapes(path: Path) -> dict[str, str]:
    """A GeoPackage's map layers, each with its type of geometry. Other files' layers belong together."""
    if path.suffix.lower() != ".gpkg":
        return {}
    try:
        with warnings.catch_warnings(action="ignore"):
            return {name: shape for name, shape in pyogrio.list_layers(path.resolve()) if shape}
    except DataSourceError:
        return {}  # `read_features` says what is wrong


def read_features(path: Path, layer: str | None = None, *, max_text_mb: float = MAX_TEXT_MB) -> geopandas.GeoDataFrame:
    """The features of a layer, or of all, in longitude and latitude. One with no coordinate system must be in those."""
    if not path.is_file():
        raise UserError(f"The map file {path} does not exist. Check its name.")
    if not path.stat().st_size:
        raise UserError(f"The map file {path} is empty. Save it again.")
    if path.suffix.lower() == ".poly":
        return geopandas.GeoDataFrame(geometry=[_parse_poly(read_text(path, max_mb=max_text_mb), path)], crs=4326)
    is_text = path.suffix.lower() in _TEXT_SUFFIXES
    source = read_text(path, max_mb=max_text_mb).strip().encode() if is_text else path.resolve()
    try:
        with warnings.catch_warnings(action="ignore"):  # what GDAL cannot read is counted, here or by the caller
            listed = enumerate(pyogrio.list_layers(source))
            numbers = [number for number, (name, shape) in listed if shape and layer in (None, name)]
            layers = [rows for number in numbers if len(rows := _read_layer(source, number))]
            features = pd.concat(layers, ignore_index=True) if layers else None
    except (DataSourceError, DataLayerError, shapely.errors.GEOSException, ValueError):
        raise UserError(
            f"{path} is damaged, or is not a map file. Save it as GeoJSON, GeoPackage, KML or Shapefile."
        ) from None
    if features is None:
        raise UserError(f"{path} holds no geometry. Is it the right file?")
    if not np.all(np.abs(features.bounds.dropna()) <= [180, 90, 180, 90]):
        raise UserError(
            f"{path} has coordinates that are not longitude and latitude, and no coordinate system that fits them. "
            "Save it in EPSG:4326."
        )
    if isinstance(source, bytes) and (lost := len(re.findall(rb'"geometry"\s*:\s*{', source)) - len(features)) > 0:
        log.warning("%s: left out %d entries whose type is not 'Feature'.", path, lost)
    return features


def read_polygons(path: Path, *, max_text_mb: float = MAX_TEXT_MB) -> shapely.Geometry:
    """All polygons of a file, as one area."""
    features = read_features(path, max_text_mb=max_text_mb)
    parts = features.geometry.dropna().force_2d().make_valid().explode().explode()
    polygons = parts[parts.geom_type == "Polygon"]
    if polygons.empty:
        raise UserError(f"{path} holds no readable polygon. Points and lines make no area; check its coordinates too.")
    if left_out := len(features) - polygons.index.nunique():
        log.warning(
            "%s: %s of its %s features are no readable polygon, and are left out.", path, left_out, len(features)
        )
    return polygons.union_all()


def _read_layer(source: bytes | Path, number: int) -> geopandas.GeoDataFrame:
    layer = geopandas.read_file(source, layer=number, on_invalid="fix")
    is_placed = layer.crs and (layer.crs.is_geographic or layer.crs.is_projected)
    return layer.to_crs(4326) if is_placed else layer.set_crs(4326, allow_override=True)


def _parse_poly(text: str, path: Path) -> shapely.Geometry:
    """A title, then rings: a name, a line for each corner, and END. A name that starts with `!` cuts a hole."""
    area: shapely.Geometry = shapely.Polygon()
    lines = [(number, line.strip()) for number, line in enumerate(text.splitlines(), 1) if line.strip()]
    if len(lines) > 1 and not _corner(lines[1][1]):  # the title may be empty
        del lines[0]
    name: str | None = None
    corners: list[tuple[float, float]] = []
    for number, line in lines:
        if name is None and line.upper() == "END":
            if number == lines[-1][0]:
                return area
        elif name is None:
            name, corners = line, []
        elif line.upper() == "END" and len(corners) >= 3:
            ring = shapely.make_valid(shapely.Polygon(corners), method="structure", keep_collapsed=False)
            area, name = area - ring if name.startswith("!") else area | ring, None
        elif corner := _corner(line):
            corners.append(corner)
        else:
            raise UserError(
                f"{path}, line {number}: expected a longitude and a latitude, such as `8.69 49.41`, not {line[:40]!r}."
            )
    raise UserError(f"{path} is cut off, or is no .poly file: each ring ends with END, and so does the file.")


def _corner(line: str) -> tuple[float, float] | None:
    try:
        lon, lat = map(float, line.split())
    except ValueError:
        return None
    return (lon, lat) if abs(lon) <= 180 and abs(lat) <= 90 else None
