"""The `segments` and `photos` tables: each segment's result, and the photos that it is based on."""

from datetime import date

import geopandas
import pandas as pd

from surfacevis.config.classes import Classes
from surfacevis.roads.tags import NOT_STREETS
from surfacevis.survey.estimates import NO_PHOTOS, TOO_FEW, TOO_SHORT, changes, estimate_segments
from surfacevis.survey.segments import Segments
from surfacevis.survey.visits import MIN_COVERAGE, day_number, day_text


def segment_table(
    segments: Segments, evidence: pd.DataFrame, counts: pd.DataFrame, classes: Classes, compare: date | None
) -> geopandas.GeoDataFrame:
    """`evidence` has the photos with a label or prediction. `counts` is `visits.count_photos` of all eligible ones."""
    current = evidence.dropna(subset="coverage")
    now = estimate_segments(current, segments, classes)
    table = segments.table.join(now.table.drop(columns="day"))
    counts = counts.set_index("segment").reindex(table.index)
    has_unused_photos = (table["why_not"] == NO_PHOTOS) & counts["photos"].notna()
    table.loc[has_unused_photos, "why_not"] = (counts["coverage"] > MIN_COVERAGE).map({True: TOO_FEW, False: TOO_SHORT})
    table = table.assign(
        coverage=table["coverage"].fillna(0).round(2),
        photos=current["segment"].value_counts().reindex(table.index, fill_value=0),
        photos_available=counts["photos"].fillna(0).astype(int),
        photo_ids=space_separated(current, "segment"),
        last_date=day_text(now.table["day"]),
        in_totals=~table["highway"].isin(NOT_STREETS),
    )
    if compare:
        earlier = evidence.dropna(subset="before_coverage").assign(coverage=lambda rows: rows["before_coverage"])
        before = estimate_segments(earlier, segments, classes)
        table = table.assign(
            before_type=before.table["surface_type"],
            before_quality=before.table["surface_quality"],
            before_date=day_text(before.table["day"]),
            before_photo_ids=space_separated(earlier, "segment"),
            change=changes(before, now, now.table["day"] >= day_number(compare), segments.partner),
        )
    return table


def space_separated(photos: pd.DataFrame, by: str, column: str = "image_id") -> pd.Series:
    """Each group's values as one string. Labelled photos come first, then the newest."""
    photos = photos.sort_values(["is_labelled", "day"], ascending=False, kind="stable")
    return (photos[column] + " ").groupby(photos[by]).sum().astype("str").str.strip()


def photo_points(segments: Segments, evidence: pd.DataFrame, stored: pd.DataFrame) -> geopandas.GeoDataFrame:
    """`stored` has each photo's `file` and `page_url`, by id."""
    photos = evidence.join(stored, on="image_id").assign(
        segment_id=segments.table["segment_id"].array[evidence["segment"].to_numpy()],
        along_m=evidence["along_m"].round(1),
        date=day_text(evidence["day"]),
        source=evidence["is_labelled"].map({True: "people", False: "model"}).astype("str"),
        type_probability=evidence["type_probability"].round(3),
        outdated=evidence["coverage"].isna(),
    )
    columns = ["image_id", "way_id", "segment_id", "along_m", "date", "source", "surface_type", "surface_quality"]
    columns += ["type_probability", "way_probability", "outdated", "file", "source_file", "source_seconds", "page_url"]
    return geopandas.GeoDataFrame(photos[columns], geometry=geopandas.points_from_xy(photos.lon, photos.lat), crs=4326)
