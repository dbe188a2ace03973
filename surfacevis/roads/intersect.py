"""Giving photos the tags of their road, by the same rules on either engine."""

from collections import Counter
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from surfacevis.config.classes import Classes
from surfacevis.config.version import Matching
from surfacevis.roads import tags
from surfacevis.roads.lines import widen
from surfacevis.roads.matcher import Matcher, Search
from surfacevis.roads.table import roads_in

TAG_COLUMNS = ["highway", "surface", "smoothness", *tags.CYCLEWAY_COLUMNS]


@dataclass
class Intersection:
    matches: pa.Table
    dropped: dict[str, int]
    unmapped: dict[str, int]
    """Matched photos by each `key=value` that maps to no class."""


def intersect(
    matcher: Matcher, snapshot: Path, part: str, tiles: list[pa.Table], matching: Matching, classes: Classes
) -> Intersection:
    """The matches of some neighbouring tiles, in the order of their photos."""
    placed = [_with_position(tile) for tile in tiles]
    photos = pa.concat_tables(placed, promote_options="permissive")
    boxes = np.array([_box(tile) for tile in placed if len(tile)]).reshape(-1, 4)
    columns = ["way_id", *TAG_COLUMNS, *tags.FLAG_COLUMNS, "geometry"]
    roads = roads_in(snapshot, widen(boxes, matching.max_distance_m), columns)
    buffer = matching.rule == "any"
    if buffer:
        tagged = tags.flag(pc.and_(roads["surface"].is_valid(), roads["smoothness"].is_valid()))
        roads = roads.filter(tagged & ~np.any(list(_barred(roads, matching).values()), axis=0))
    barred = _barred(roads, matching)

    search = Search(matching.max_distance_m, matching.trim, skip_ends=buffer)
    nearest = matcher.nearest(part, photos, roads, ~np.any(list(barred.values()), axis=0), search)

    dropped = {
        "without a position": sum(map(len, tiles)) - len(photos),
        f"with no {'tagged ' * buffer}road within {matching.max_distance_m:g} m": len(photos) - len(nearest.photo),
    }
    kept = np.ones(len(nearest.photo), bool)
    reasons = {reason: is_barred[nearest.road] for reason, is_barred in barred.items()}
    for reason, applies in (reasons | {"near the end of their road": nearest.in_trimmed_end}).items():
        dropped[reason] = int(np.count_nonzero(kept & applies))
        kept &= ~applies

    road = nearest.road[kept]
    road_tags, unmapped = _clean_tags(roads, np.bincount(road, minlength=len(roads)), classes)
    matched = photos.take(nearest.photo[kept])
    added = {"way_id": roads["way_id"].take(road)} | {name: tag.take(road) for name, tag in road_tags.items()}
    kept_columns = dict(zip(matched.column_names, matched.columns, strict=True))
    return Intersection(pa.table(kept_columns | added | {"distance_m": nearest.distance_m[kept]}), dropped, unmapped)


def _with_position(photos: pa.Table) -> pa.Table:
    on_earth = (np.abs(photos["lon"].to_numpy()) <= 180) & (np.abs(photos["lat"].to_numpy()) <= 90)
    return photos if on_earth.all() else photos.filter(on_earth)


def _box(photos: pa.Table) -> list[float]:
    lon, lat = photos["lon"].to_numpy(), photos["lat"].to_numpy()
    return [lon.min(), lat.min(), lon.max(), lat.max()]


def _barred(roads: pa.Table, matching: Matching) -> dict[str, np.ndarray]:
    """The roads that give no match even where they are the nearest, by reason."""
    barred = {"nearest to a tunnel": tags.flag(roads["is_tunnel"]), "nearest to a square": tags.flag(roads["is_area"])}
    if matching.roads == "car":
        barred["nearest to a way closed to cars"] = ~tags.flag(roads["for_cars"])
    return barred


def _clean_tags(roads: pa.Table, photos: np.ndarray, classes: Classes) -> tuple[dict[str, pa.Array], dict[str, int]]:
    """Each road's tags as dictionaries, and the photos on values that map to no class."""
    columns = {name: roads[name].combine_chunks() for name in TAG_COLUMNS}
    unmapped: Counter[str] = Counter()
    for key, clean, known in (
        ("surface", classes.clean_surface, classes.types),
        ("smoothness", classes.clean_smoothness, classes.qualities),
    ):
        raw = columns[key].dictionary_encode()
        values = raw.dictionary.to_pylist()
        cleaned = [clean(value) for value in values]
        columns[key] = pa.array(cleaned, pa.string()).take(raw.indices)
        counts = np.bincount(raw.indices.fill_null(len(values)).to_numpy(), photos, minlength=len(values))
        for value, name, count in zip(values, cleaned, counts, strict=False):
            if count and name not in known:
                unmapped[f"{key}={value}"] = int(count)
    return {name: column.dictionary_encode() for name, column in columns.items()}, dict(unmapped)
