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
from surfacevis.roads.table import overlapping, roads_in, traffic_columns

TAG_COLUMNS = ["highway", "surface", "smoothness", *tags.CYCLEWAY_COLUMNS]
_CONTEXT_M = 400  # how far a route is followed beyond the photos that are being matched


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
    is_buffer_rule = matching.rule == "any"
    if is_buffer_rule:
        tagged = tags.flag(pc.and_(roads["surface"].is_valid(), roads["smoothness"].is_valid()))
        roads = roads.filter(tagged & ~np.any(list(_excluded_roads(roads, matching).values()), axis=0))
    excluded = _excluded_roads(roads, matching)

    search = Search(matching.max_distance_m, matching.trim, skip_ends=is_buffer_rule)
    nearest = matcher.nearest(part, photos, roads, ~np.any(list(excluded.values()), axis=0), search)

    dropped = {
        "without a position": sum(map(len, tiles)) - len(photos),
        f"with no {'tagged ' * is_buffer_rule}road within {matching.max_distance_m:g} m": len(photos)
        - len(nearest.photo),
    }
    reasons = {f"nearest to {what}": is_excluded[nearest.road] for what, is_excluded in excluded.items()}
    kept = _drop(reasons | {"near the end of their road": nearest.in_trimmed_end}, dropped)
    measures = {"distance_m": nearest.distance_m[kept]}
    return _tagged(photos.take(nearest.photo[kept]), roads, nearest.road[kept], measures, classes, dropped)


def intersect_tracks(
    matcher: Matcher,
    snapshot: Path,
    part: str,
    tiles: list[pa.Table],
    neighbours: list[pa.Table],
    matching: Matching,
    classes: Classes,
) -> Intersection:
    """As `intersect`, by route. The photos of the `neighbours` show where routes come from and go to."""
    from surfacevis.roads.track import candidates, tracks
    from surfacevis.roads.track.matching import MIN_PROBABILITY, match_tracks

    placed = [_with_position(tile) for tile in tiles]
    photos = pa.concat_tables(placed, promote_options="permissive")
    boxes = widen(np.array([_box(tile) for tile in placed if len(tile)]).reshape(-1, 4), _CONTEXT_M)
    with_neighbours = pa.concat_tables(
        [photos, *(_near(_with_position(tile), boxes) for tile in neighbours)], promote_options="permissive"
    )
    with_neighbours = with_neighbours.select(
        [name for name in ("lon", "lat", *tracks.COLUMNS) if name in with_neighbours.column_names]
    )
    columns = ["way_id", *TAG_COLUMNS, *tags.FLAG_COLUMNS, *traffic_columns(snapshot), "geometry"]
    roads = roads_in(snapshot, widen(boxes, candidates.REACH_M), columns)
    routed = match_tracks(with_neighbours.to_pandas(ignore_metadata=True), roads, matching.travel)
    road, probability = routed.road[: len(photos)], routed.probability[: len(photos)]

    dropped = {"without a position": sum(map(len, tiles)) - len(photos)}
    reasons = {"on no road that OSM has": road < 0, "between equally likely ways": probability < MIN_PROBABILITY}
    reasons |= {
        f"matched to {what}": np.append(is_excluded, False)[road]
        for what, is_excluded in _excluded_roads(roads, matching).items()
    }
    kept = np.flatnonzero(_drop(reasons, dropped))
    matcher.store(part, photos, kept, roads["way_id"].to_numpy()[road[kept]], routed.distance_m[kept])
    measures = {"distance_m": routed.distance_m[kept], "way_probability": probability[kept].round(3)}
    return _tagged(photos.take(kept), roads, road[kept], measures, classes, dropped)


def _drop(reasons: dict[str, np.ndarray], dropped: dict[str, int]) -> np.ndarray:
    """Which photos no reason applies to. Each of the others is counted in `dropped`, under its first reason."""
    kept = np.ones_like(next(iter(reasons.values())))
    for reason, applies in reasons.items():
        dropped[reason] = int(np.count_nonzero(kept & applies))
        kept &= ~applies
    return kept


def _tagged(
    matched: pa.Table,
    roads: pa.Table,
    road: np.ndarray,
    measures: dict[str, np.ndarray],
    classes: Classes,
    dropped: dict[str, int],
) -> Intersection:
    road_tags, unmapped = _clean_tags(roads, np.bincount(road, minlength=len(roads)), classes)
    added = {"way_id": roads["way_id"].take(road)} | {name: tag.take(road) for name, tag in road_tags.items()}
    kept_columns = dict(zip(matched.column_names, matched.columns, strict=True))
    return Intersection(pa.table(kept_columns | added | measures), dropped, unmapped)


def _near(photos: pa.Table, boxes: np.ndarray) -> pa.Table:
    lon, lat = photos["lon"].to_numpy(), photos["lat"].to_numpy()
    return photos.filter(overlapping([lon, lat, lon, lat], boxes))


def _with_position(photos: pa.Table) -> pa.Table:
    on_earth = (np.abs(photos["lon"].to_numpy()) <= 180) & (np.abs(photos["lat"].to_numpy()) <= 90)
    return photos if on_earth.all() else photos.filter(on_earth)


def _box(photos: pa.Table) -> list[float]:
    lon, lat = photos["lon"].to_numpy(), photos["lat"].to_numpy()
    return [lon.min(), lat.min(), lon.max(), lat.max()]


def _excluded_roads(roads: pa.Table, matching: Matching) -> dict[str, np.ndarray]:
    """For each kind of road whose photos are dropped, a mask of those roads."""
    excluded = {"a tunnel": tags.flag(roads["is_tunnel"]), "a square": tags.flag(roads["is_area"])}
    if matching.roads == "car":
        excluded["a way closed to cars"] = ~tags.flag(roads["for_cars"])
    return excluded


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
