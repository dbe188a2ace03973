"""When each segment was surveyed.

A *visit* is one track's photos of one segment. A *survey* is a segment's visits within `SURVEY_DAYS` of one date.
"""

from datetime import date

import numpy as np
import pandas as pd

from surfacevis.publish.report.spread import capture_times
from surfacevis.roads.track.tracks import find_tracks
from surfacevis.survey.segments import Segments, plane_of

SURVEY_DAYS = 14  # visits this close in time are one survey
MIN_COVERAGE = 0.55  # the share of a segment that a survey must exceed
UNDATED = -1000
"""The `day` of a photo with no believable time. It is older than any other."""
_REACH_M = (5, 25)  # a photo covers the road halfway to the next photo, within these limits
_EPOCH = date(1970, 1, 1)


def day_number(day: date) -> int:
    return (day - _EPOCH).days


def days_of(photos: pd.DataFrame) -> pd.Series:
    return (capture_times(photos["captured_at"]) - pd.Timestamp(_EPOCH)).dt.days.fillna(UNDATED).astype(int)


def day_text(days: pd.Series) -> pd.Series:
    return pd.to_datetime(days.where(days > UNDATED), unit="D").dt.strftime("%Y-%m-%d").astype("str")


def place_visits(photos: pd.DataFrame, segments: Segments) -> pd.DataFrame:
    """Matched photos in order along the ways, with `segment`, `track`, `visit`, `day` and the stretch each covers."""
    photos = segments.place(photos.reset_index(drop=True))
    lon, lat = photos["lon"].to_numpy(float), photos["lat"].to_numpy(float)
    tracks = find_tracks(photos, *plane_of(segments.roads)(lon, lat))
    photos = photos.iloc[tracks.row].assign(track=tracks.track)
    step_m = pd.Series(tracks.metres(tracks.around(1)[0], np.arange(len(photos))))
    spacing_m = step_m.groupby(tracks.track).quantile(0.75).to_numpy()[tracks.track]
    is_alone = np.bincount(tracks.track)[tracks.track] == 1
    spacing_m[is_alone] = _spacing_on_the_way(photos[is_alone])
    reach_m = (spacing_m / 2).clip(*_REACH_M)
    start, end = (segments.table[name].to_numpy()[photos["segment"]] for name in ("from_m", "to_m"))
    for name, side in (("covers_from", -1), ("covers_to", 1)):  # as shares of the segment
        photos[name] = ((photos["along_m"] + side * reach_m - start) / (end - start).clip(1e-6)).clip(0, 1)
    photos["day"] = days_of(photos)
    photos["visit"] = photos.groupby(["segment", "track"]).ngroup()
    return photos.sort_values(["segment", "covers_from", "along_m"], kind="stable", ignore_index=True)


def _spacing_on_the_way(photos: pd.DataFrame) -> np.ndarray:
    """For photos that have no track: the metres to the nearest other one of that day, or 0 if none is near."""
    ordered = photos.assign(day=days_of(photos)).sort_values("along_m")
    along = ordered.groupby(["way_id", "day"])["along_m"]
    gap = np.fmin(along.diff(), -along.diff(-1))
    return gap.where(gap <= 2 * _REACH_M[1], 0).loc[photos.index].to_numpy()


def coverage(photos: pd.DataFrame, by: str) -> pd.Series:
    """For each photo, the share of its segment that the photos of its group cover together."""
    reached = photos.groupby(by)["covers_to"].cummax().groupby(photos[by]).shift(fill_value=0)
    added = (photos["covers_to"] - np.maximum(photos["covers_from"], reached)).clip(lower=0)
    return added.groupby(photos[by]).transform("sum")


def count_photos(photos: pd.DataFrame) -> pd.DataFrame:
    """For each `segment` that has any: its `photos`, and the `coverage` of its newest survey."""
    survey = newest_survey(photos.assign(is_labelled=False)).groupby("segment")["coverage"].first()
    return pd.DataFrame({"photos": photos.groupby("segment").size(), "coverage": survey}).reset_index()


def newest_survey(photos: pd.DataFrame, not_across: date | None = None) -> pd.DataFrame:
    """The photos of each segment's newest survey, with its `coverage`.

    The survey's date is that of the newest visit that covers the segment or has a label. So a later ride that only
    crossed the road does not count. A survey never includes photos from both before and after `not_across`.
    """
    counts = (coverage(photos, "visit") > MIN_COVERAGE) | photos["is_labelled"]
    newest = photos["day"].where(counts).groupby(photos["segment"]).transform("max")
    newest = newest.fillna(photos.groupby("segment")["day"].transform("max"))
    belongs = (photos["day"] - newest).abs() <= SURVEY_DAYS
    if not_across:
        belongs &= (photos["day"] >= day_number(not_across)) == (newest >= day_number(not_across))
    return photos[belongs].assign(coverage=lambda survey: coverage(survey, "segment"))
