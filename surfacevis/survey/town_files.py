"""The town's own map files: its districts and its street register, and which of them each segment belongs to."""

import re
from functools import lru_cache

import numpy as np
import pandas as pd
import shapely
from geopandas import GeoDataFrame

from surfacevis.errors import UserError, nearest
from surfacevis.map_files import layer_shapes, read_features
from surfacevis.progress import log
from surfacevis.roads.lines import Lines
from surfacevis.roads.tags import CAR_ROADS
from surfacevis.survey.request import TownFile
from surfacevis.survey.segments import in_metres
from surfacevis.text import count

REGISTER_REACH_M = 15
_PARALLEL = 0.8  # a cosine
_STREET_KINDS = [kind for kind in CAR_ROADS if kind != "service"]
# Patterns for lower-case column names, the most specific first.
_NAMES = ["name", "(street|str|road|district)_?name", "street|road|district|stra(ss|ß)e|stadtteil|bezirk", ".*name.*"]
_IDS = [
    "(street|str|road|register)_?(id|key|code|nr|no)|usrn|.*schl(ue|ü)?s*.*",
    "id",
    ".*_(id|key|code|nr|no)|key|code",
]


@lru_cache(maxsize=1)  # it is read to check it, and again to use it
def read_districts(file: TownFile) -> GeoDataFrame:
    """A row for each `district`. Polygons of one name are one district."""
    features = _features(file, "Polygon", "--districts", "--district-layer")
    names = _column(features, file, file.name_column, _NAMES, "the districts' names", "--district-name")
    if unnamed := int(names.isna().sum()):
        log.warning("%s has %s without a name. The row number is used instead.", file.path, count(unnamed, "district"))
    names = names.fillna("district " + (names.index + 1).to_series(index=names.index).astype("str"))
    shapes = features.geometry.force_2d().make_valid(method="structure", keep_collapsed=False)
    districts = GeoDataFrame({"district": names}, geometry=shapes).dissolve("district", sort=False).reset_index()
    # A layer has one type of geometry.
    return districts.set_geometry(
        [shapely.MultiPolygon(list(shapely.get_parts(each))) for each in districts.geometry], crs=4326
    )


def district_of(segments: GeoDataFrame, districts: GeoDataFrame) -> pd.Series:
    """By the segment's middle, so that no metre counts twice. Where districts overlap, the smaller."""
    middles = shapely.line_interpolate_point(segments.geometry.to_numpy(), 0.5, normalized=True)
    districts = districts.iloc[np.argsort(shapely.area(districts.geometry.to_numpy()), kind="stable")]
    district, segment = shapely.STRtree(middles).query(districts.geometry.to_numpy(), "intersects")
    names = pd.Series(districts["district"].array[district], segments.index[segment])
    return names[~names.index.duplicated()].reindex(segments.index)


@lru_cache(maxsize=1)
def read_register(file: TownFile) -> GeoDataFrame:
    """Single lines with `register_id` and `register_name`."""
    features = _features(file, "LineString", "--streets", "--street-layer")
    ids = _column(features, file, file.id_column, _IDS, "the streets' ids", "--street-id")
    features = features.drop(columns=ids.name) if not file.name_column else features
    names = _column(features, file, file.name_column, _NAMES, "the streets' names", "--street-name")
    register = GeoDataFrame({"register_id": ids, "register_name": names}, geometry=features.geometry.force_2d())
    return register.explode(ignore_index=True)


def register_entries(segments: GeoDataFrame, register: GeoDataFrame) -> pd.DataFrame:
    """For each segment, the id and name of the nearest register line that runs along it.

    A path or driveway gets a register line only where no street for cars gets the same line.
    """
    shapes = in_metres(register.geometry.to_numpy(), segments)
    corners = shapely.get_coordinates(shapes)
    line, start = Lines.from_counts(shapely.get_num_coordinates(shapes), *corners.T).segments()
    pieces = shapely.linestrings(np.stack([corners[start], corners[start + 1]], axis=1))
    ours = in_metres(segments.geometry.to_numpy(), segments)
    before, middle, after = (shapely.line_interpolate_point(ours, share, normalized=True) for share in (0.4, 0.5, 0.6))

    segment, piece = shapely.STRtree(pieces).query(middle, "dwithin", REGISTER_REACH_M)
    own = ((shapely.get_coordinates(after) - shapely.get_coordinates(before)) @ [1, 1j])[segment]
    theirs = ((corners[start + 1] - corners[start]) @ [1, 1j])[piece]
    pairs = pd.DataFrame(
        {"segment": segment, "line": line[piece], "m": shapely.distance(middle[segment], pieces[piece])}
    )
    pairs = pairs[np.abs((own * theirs.conj()).real) > _PARALLEL * np.abs(own * theirs)]
    entry = pairs.sort_values("m", kind="stable").drop_duplicates("segment").set_index("segment")["line"]
    entry = entry.reindex(range(len(segments)), fill_value=-1).to_numpy(copy=True)

    is_street = segments["highway"].isin(_STREET_KINDS).to_numpy()
    minor, major = np.flatnonzero((entry >= 0) & ~is_street), np.flatnonzero((entry >= 0) & is_street)
    on_line = shapely.get_point(shapely.shortest_line(shapes[entry[minor]], middle[minor]), 0)
    path, street = shapely.STRtree(ours[major]).query(on_line, "dwithin", REGISTER_REACH_M)
    identity = register.groupby(["register_id", "register_name"], dropna=False).ngroup().to_numpy()
    entry[minor[path[identity[entry[minor[path]]] == identity[entry[major[street]]]]]] = -1
    return register[["register_id", "register_name"]].reindex(entry).set_axis(segments.index)


def _layer(file: TownFile, kind: str, option: str) -> str | None:
    """The one layer to read. A town's GeoPackage often has unrelated layers, such as parcels."""
    layers = layer_shapes(file.path)
    if file.layer:
        if named := [name for name in layers if name.lower() == file.layer.strip().lower()]:
            return named[0]
        advice = nearest(file.layer, list(layers)) if layers else f"{option} is for a GeoPackage."
        raise UserError(f"{file.path} has no layer '{file.layer}'. {advice}")
    fitting = [name for name, shape in layers.items() if kind in shape or shape == "Unknown"]
    if len(fitting) > 1:
        raise UserError(
            f"Cannot tell which layer of {file.path} to use. Give {option} with one of: {', '.join(fitting)}."
        )
    return fitting[0] if fitting else None


def _features(file: TownFile, kind: str, option: str, layer_option: str) -> GeoDataFrame:
    features = read_features(file.path, _layer(file, kind, layer_option))
    fits = features.geom_type.isin([kind, f"Multi{kind}"]) & ~features.is_empty
    shapes = "polygons" if kind == "Polygon" else "lines"
    if not fits.any():
        where = f"the layer {file.layer} of {file.path}" if file.layer else file.path
        raise UserError(f"{option} needs a file of {shapes}, and {where} has none.")
    if not fits.all():
        skipped = f"{(~fits).sum():,} of {count(len(fits), 'feature')}"
        log.warning("%s: left out %s, because only %s can be used.", file.path, skipped, shapes)
    return features[fits].dropna(axis="columns", how="all")


def _column(
    features: GeoDataFrame, file: TownFile, given: str | None, patterns: list[str], what: str, option: str
) -> pd.Series:
    """The values, as text, of the column that the user named, or else of the one that matches `patterns`."""
    columns = {str(name).strip().lower(): name for name in features.columns if name != "geometry"}
    if given and given.strip().lower() not in columns:
        raise UserError(f"{file.path} has no column '{given}'. {nearest(given, list(columns.values()))}")
    fitting = ([name for name in columns if re.fullmatch(pattern, name)] for pattern in patterns)
    found = [given.strip().lower()] if given else next(filter(None, fitting), list(columns))
    if len(found) != 1:
        choice = f"Give {option} with one of: {', '.join(columns.values())}." if columns else "It has no columns."
        raise UserError(f"Cannot tell which column of {file.path} holds {what}. {choice}")
    values = features[columns[found[0]]].convert_dtypes().astype("str").str.strip()  # 17.0 is 17
    return values.mask(values == "")
