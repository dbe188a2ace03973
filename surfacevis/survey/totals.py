"""Kilometres of each type and grade, by street, district and kind of road."""

import numpy as np
import pandas as pd
import shapely
from geopandas import GeoDataFrame

from surfacevis.config.classes import Classes
from surfacevis.prediction.table import ranks
from surfacevis.survey.result import km_column
from surfacevis.survey.segments import in_metres

OUTSIDE = "(outside the districts)"
_POOR_GRADES = 2
_ONE_STREET_M = 300  # ways of one name that are further apart than this are different streets


def totals(segments: pd.DataFrame, by: pd.Series, classes: Classes) -> pd.DataFrame:
    """The totals columns of `Survey` for each group, worst first: by poor kilometres, and then by mean quality."""
    km = segments["length_m"] * segments["in_totals"] / 1000
    kind, grade, value = segments["surface_type"], segments["surface_quality"], segments["quality_value"]
    parts = {"length_km": km, "surveyed_km": km * kind.notna(), "unsurveyed_km": km * kind.isna()}
    parts["poor_km"] = km * grade.isin(classes.qualities[-_POOR_GRADES:])
    parts["ungraded_km"] = km * (kind.notna() & grade.isna())
    parts |= {"quality_value": km * value, "graded_km": km * value.notna()}
    parts |= {km_column(name): km * (grade == name) for name in classes.qualities}
    parts |= {km_column(name): km * (kind == name) for name in dict.fromkeys([*classes.types, *kind.dropna().unique()])}
    sums = pd.DataFrame(parts).groupby(by).sum()
    sums["quality_value"] = (sums["quality_value"] / sums.pop("graded_km")).round(2)
    return sums.round(3).sort_values(["poor_km", "quality_value", "surveyed_km"], ascending=False, kind="stable")


def road_kinds(segments: pd.DataFrame, classes: Classes) -> pd.DataFrame:
    kinds = totals(segments, segments["highway"].where(segments["in_totals"]), classes)
    return kinds.sort_values("length_km", ascending=False, kind="stable").reset_index()


def whole_area(segments: pd.DataFrame, classes: Classes) -> pd.Series:
    return totals(segments, pd.Series(0, segments.index), classes).iloc[0]


def districts(segments: pd.DataFrame, shapes: GeoDataFrame, classes: Classes) -> GeoDataFrame:
    """`shapes` has a row for each `district`. One with no road is listed too."""
    sums = totals(segments, segments["district"].fillna(OUTSIDE), classes)
    sums = sums.reindex(sums.index.union(shapes["district"], sort=False)).rename_axis("district")
    sums = sums.fillna(dict.fromkeys(sums.columns.drop("quality_value"), 0))
    return GeoDataFrame(sums.join(shapes.set_index("district")).reset_index(), crs=4326)


def street_names(segments: GeoDataFrame) -> pd.Series:
    """The name from the street register, or else from OSM.

    If the register misses part of an OSM street, that part gets the register name of the rest. Otherwise the street
    would be listed twice, under two spellings.
    """
    if "register_name" not in segments:
        return segments["name"]
    osm_street = _joined_by_name(segments, segments["name"])
    usual = osm_street.map(longest(segments.assign(osm_street=osm_street), "osm_street", "register_name"))
    return segments["register_name"].fillna(usual.astype("str")).fillna(segments["name"])


def street_ids(segments: GeoDataFrame) -> pd.Series:
    """A street's id is the id of the first segment on its lowest-numbered way."""
    return _joined_by_name(segments, street_names(segments))


def _joined_by_name(segments: GeoDataFrame, names: pd.Series) -> pd.Series:
    """For each named segment, the id of the first of those near it that share its name."""
    names = names.where(segments["in_totals"] & (segments["highway"] != "platform")).dropna()  # named after their stops
    west, south, east, north = shapely.bounds(in_metres(segments.geometry[names.index].to_numpy(), segments)).T
    # Each name is moved far from all others, so that one union finds the connected parts of them all.
    apart, margin = pd.factorize(names)[0] * 1e6, _ONE_STREET_M / 2
    boxes = shapely.box(west + apart - margin, south - margin, east + apart + margin, north + margin)
    parts = shapely.get_parts(shapely.disjoint_subset_union_all(boxes))
    segment, part = shapely.STRtree(parts).query(shapely.centroid(boxes), "intersects")
    return segments["segment_id"][names.index[segment]].groupby(part).transform("first").reindex(segments.index)


def streets(segments: GeoDataFrame, photos: pd.DataFrame, classes: Classes) -> GeoDataFrame:
    named = segments.assign(name=street_names(segments)).dropna(subset="street_id")
    named = named.reindex(columns=named.columns.union(["register_id"], sort=False)).astype({"register_id": "str"})
    table = totals(named, named["street_id"], classes)
    by_street = named.groupby("street_id")
    worst = named.sort_values(["quality_value", "confidence"], ascending=False).drop_duplicates("street_id")
    worst = worst.set_index("street_id")
    register_ids = named.dropna(subset="register_id").drop_duplicates(["street_id", "register_id"])
    facts = {
        "name": by_street["name"].first(),
        "register_id": register_ids.groupby("street_id")["register_id"].agg(" ".join).astype("str"),
        **{name: longest(named, "street_id", name) for name in ("district", "surface_type", "surface_quality")},
        "worst_quality": worst["surface_quality"],
        "worst_segment_id": worst["segment_id"],
        "worst_photo_id": _representative_photos(worst, photos, classes),
        "last_date": named["last_date"].where(named["surface_type"].notna()).groupby(named["street_id"]).max(),
    }
    table = pd.DataFrame(facts).reindex(table.index).join(table).rename_axis("street_id")
    street = table.index.get_indexer(named["street_id"])
    order = np.argsort(street, kind="stable")
    lines = shapely.multilinestrings(named.geometry.to_numpy()[order], indices=street[order]) if len(order) else []
    return GeoDataFrame(table.reset_index(), geometry=lines, crs=4326)


def longest(segments: pd.DataFrame, by: str, column: str) -> pd.Series:
    """Each group's value with the most metres."""
    metres = segments.groupby([by, column])["length_m"].sum().sort_values(ascending=False, kind="stable")
    return metres.reset_index().drop_duplicates(by).set_index(by)[column]


def _representative_photos(worst: pd.DataFrame, photos: pd.DataFrame, classes: Classes) -> pd.Series:
    """For each street, a photo of its worst segment that agrees with the result. Labelled photos are preferred."""
    answers = worst.dropna(subset="surface_type").reset_index()
    pairs = answers.merge(pd.DataFrame(photos[~photos["outdated"]]), on="segment_id", suffixes=("", "_seen"))
    pairs = pairs.assign(
        other_type=pairs["surface_type"] != pairs["surface_type_seen"],
        grades_off=(ranks(pairs["surface_quality"], classes) - ranks(pairs["surface_quality_seen"], classes)).abs(),
        by_model=pairs["source_seen"] == "model",
        off_centre=(pairs["along_m"] - (pairs["from_m"] + pairs["to_m"]) / 2).abs(),
    )
    best = pairs.sort_values(["other_type", "grades_off", "by_model", "off_centre"]).drop_duplicates("street_id")
    return best.set_index("street_id")["image_id"]
