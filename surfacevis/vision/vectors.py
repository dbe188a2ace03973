"""Roads and buildings, from an OSM extract or a map file, in longitude and latitude."""

import warnings
from collections.abc import Sequence
from pathlib import Path
from tempfile import TemporaryDirectory

import geopandas
import pandas as pd
import pyogrio.errors

from surfacevis.errors import UserError
from surfacevis.map_files import read_features
from surfacevis.progress import log
from surfacevis.tabular import column_name

_MAP_SUFFIXES = (".geojson", ".json", ".gpkg", ".shp", ".fgb", ".kml")
_ID_COLUMNS = ("way_id", "osm_way_id", "osm_id", "osmid", "@id", "road_id", "id")
_PAVED = {"1": "paved", "2": "unpaved", "0": "unpaved", "true": "paved", "false": "unpaved", "yes": "paved"}
_PAVED |= {"no": "unpaved"}


def read_roads(path: Path, bounds: Sequence[float] | None = None) -> geopandas.GeoDataFrame:
    """Lines with `way_id`, `highway`, `surface` and `is_tunnel`. Of an extract, only those that meet `bounds`.

    A map file may lack any of the columns, and may have SpaceNet's `paved` (1 paved, 2 unpaved) for `surface`.
    """
    columns = ["way_id", "highway", "surface", "is_tunnel"]
    if not _is_map_file(path):
        roads = _road_table(path, [*columns, "is_area"], bounds)
        return roads[~roads.pop("is_area")].fillna({"surface": ""})
    features = _of_type(_read_map(path), "LineString", path)

    def text(name: str) -> pd.Series:
        cells = features.get(name, pd.Series("", features.index))
        return cells.astype("string").fillna("").str.strip().str.lower().str.removesuffix(".0")

    surface = text("surface").where(text("surface") != "", text("paved").map(_PAVED).fillna(""))
    tunnel = ~text("tunnel").isin(["", "no", "f", "false", "0"]) | (text("is_tunnel") == "true")
    table = dict(zip(columns, [_way_ids(features, path), text("highway"), surface, tunnel], strict=True))
    return geopandas.GeoDataFrame(table, geometry=features.geometry).reset_index(drop=True)


def _is_map_file(path: Path) -> bool:
    if path.suffix.lower() == ".json" and path.is_file():  # GeoJSON, unless it is an answer of Overpass
        with path.open("rb") as file:
            return b'"elements"' not in file.read(4096)
    return path.suffix.lower() in _MAP_SUFFIXES


def _way_ids(features: geopandas.GeoDataFrame, path: Path) -> pd.Series:
    """Whole numbers where they are, also if written as 12.0, or as way/12 by Overpass."""
    named = next((name for name in _ID_COLUMNS if name in features and features[name].notna().all()), None)
    if not named:
        log.warning("%s has no way_id or osm_id for every line, so its lines are numbered from 1.", path)
        return pd.Series(features.index + 1, features.index)
    digits = features[named].astype(str).str.extract(r"^\s*(?:way/|w)?(-?\d{1,18})(?:\.0)?\s*$")[0]
    return digits.astype("int64") if digits.notna().all() else features[named]


def _road_table(extract: Path, columns: list[str], bounds: Sequence[float] | None) -> geopandas.GeoDataFrame:
    from surfacevis.roads import table
    from surfacevis.roads.extract import import_roads

    with TemporaryDirectory() as snapshot, TemporaryDirectory() as scratch:
        import_roads(extract, Path(snapshot), Path(scratch))
        return table.read_roads(Path(snapshot), columns, bounds)


def read_buildings(path: Path, bounds: Sequence[float]) -> geopandas.GeoSeries:
    """The `building=*` areas of an extract that meet `bounds`, or every polygon of a map file."""
    if _is_map_file(path):
        return _of_type(_read_map(path), "Polygon", path).geometry
    from surfacevis.roads import extract, osm_text

    extract.check(path)
    kind = extract.file_format(path)
    options = {"layer": "multipolygons", "where": "building IS NOT NULL AND building <> 'no'", "on_invalid": "fix"}
    try:
        with TemporaryDirectory() as scratch, warnings.catch_warnings(action="ignore"):
            source = osm_text.sorted_copy(path, kind, Path(scratch)) if kind in ("osm", "json") else path.resolve()
            # GDAL's own index needs small, rising node ids.
            return geopandas.read_file(source, bbox=tuple(bounds), USE_CUSTOM_INDEXING="NO", **options).geometry
    except (pyogrio.errors.DataSourceError, pyogrio.errors.DataLayerError, ValueError):
        raise UserError(f"Cannot read {path}. Give a .osm.pbf or .osm file, a GeoJSON or a GeoPackage.") from None


def _read_map(path: Path) -> geopandas.GeoDataFrame:
    features = read_features(path).rename(columns=column_name)
    return features.loc[:, ~features.columns.duplicated()]


def _of_type(features: geopandas.GeoDataFrame, kind: str, path: Path) -> geopandas.GeoDataFrame:
    wanted = features.geom_type.isin([kind, f"Multi{kind}"]) & ~features.is_empty
    if not wanted.any():
        raise UserError(f"{path} holds no {kind} features. Is it the right file?")
    if not wanted.all():
        log.warning("%s: left out %d features that are no %s.", path, (~wanted).sum(), kind)
    return features[wanted].set_geometry(features[wanted].force_2d())
