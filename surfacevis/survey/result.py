"""The tables of a road survey, as the files and the page get them. docs/road-map.md explains each column."""

from dataclasses import dataclass
from datetime import date

import pandas as pd
from geopandas import GeoDataFrame

PROBLEMS = ["surface contradicted", "smoothness contradicted", "surface missing", "smoothness missing"]
CHANGES = ["same", "better", "worse", "resurfaced", "unknown"]
WAY_URL = "https://www.openstreetmap.org/way/"


def km_column(type_or_grade: str) -> str:
    return f"km_{type_or_grade}"


def problem_column(problem: str) -> str:
    return problem.replace(" ", "_")


@dataclass(frozen=True)
class Survey:
    """Geometry is in WGS 84. Dates are text, year-month-day in UTC. Lists of ids are separated by spaces.

    The *totals* columns are `length_km`, `surveyed_km`, `unsurveyed_km`, `poor_km` (in the two worst grades),
    `ungraded_km` (surveyed, but with no grade), `quality_value` (the mean by length; higher is worse) and a `km_column`
    for each type and each grade.
    """

    segments: GeoDataFrame
    """Every segment of every way, surveyed or not: `segment_id`, `way_id`, `name`, `highway`, `from_m`, `to_m`,
    `length_m`, `surface_type`, `surface_quality`, `quality_value`, `confidence`, `source`, `why_not`, `photos`,
    `photo_ids`, `last_date`, `street_id`, `district`, `in_totals`.
    With a street register: `register_id`, `register_name`. With potholes: `pothole_checked`, `pothole_photos`,
    `pothole_share`, `pothole_ids` and, if the model knows cracks, `crack_photos`, `crack_share`.
    With a comparison: `before_type`, `before_quality`, `before_date`, `before_photo_ids`, `change`."""
    photos: GeoDataFrame
    """The evidence: `image_id`, `way_id`, `segment_id`, `along_m`, `date`, `source`, `surface_type`, `surface_quality`,
    `type_probability`, `way_probability`, `outdated`, `file` (the stored picture, from the workspace's folder),
    `source_file`, `source_seconds`, `page_url`. The last four may be null."""
    ways: GeoDataFrame
    """`way_id`, `name`, `highway`, `osm_surface`, `osm_smoothness`, `length_m`, `surface_type`, `surface_quality`,
    `confidence`, `source`, `why_not`, `coverage`, `photos`, `sequences`, `photos_available`, `first_date`, `last_date`,
    `photo_ids`, `photo_dates`. With potholes: the same columns as the segments."""
    to_check: GeoDataFrame
    """`way_id`, `name`, `highway`, `osm_surface`, `osm_smoothness`, `surface_type`, `surface_quality`, `confidence`,
    `source`, `last_date`, `photo_ids`, `problem` (all of them, joined by "; "), `way_url`, `photo_urls`, and a
    true-or-false `problem_column` for each of the `PROBLEMS`."""
    streets: GeoDataFrame
    """Named streets, worst first: `street_id`, `name`, `register_id`, `district`, `surface_type`, `surface_quality`
    (the commonest), `worst_quality`, `worst_segment_id`, `worst_photo_id`, `last_date`, and the totals."""
    districts: GeoDataFrame | None
    """Worst first: `district` and the totals. The row for roads outside all districts has no geometry."""
    road_kinds: pd.DataFrame
    """Longest first: `highway` and the totals."""
    total: pd.Series
    """The totals of the whole area."""
    compared_at: date | None
    learnt_from: str | None = None
    """What the model learnt from. If known, the layers have it too, beside each `source` that is the model."""

    @property
    def has_grades(self) -> bool:
        """Without grades, 0 poor kilometres means 'unknown', not 'none'."""
        return bool(self.segments["surface_quality"].notna().any())
