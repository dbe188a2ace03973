"""Choosing which photos the model predicts.

Local photos are cheap, so each segment gets up to ten. If each photo must be downloaded, a segment gets one, then one
from a second track, and more only while its estimate is uncertain.
"""

from collections.abc import Callable
from datetime import date

import numpy as np
import pandas as pd

from surfacevis.config.classes import Classes
from surfacevis.survey.estimates import estimate_segments
from surfacevis.survey.segments import Segments
from surfacevis.survey.visits import MIN_COVERAGE, day_number, newest_survey

PREDICTION_COLUMNS = ["surface_type", "surface_quality", "quality_value", "type_probability"]
MAX_DOWNLOADS = 6  # usable photos for one segment
_MAX_LOCAL_PHOTOS, _METRES_PER_LOCAL_PHOTO = 10, 5  # more photos do not improve the estimate
_SURE_OF_TYPE, _SURE_OF_GRADE = 0.95, 0.85
_MAX_FAILURES_PER_VISIT = 3  # with no success, the rest is skipped: it was night, or they were deleted
_MAX_ROUNDS = 12
_GOLDEN = (5**0.5 - 1) / 2

Predict = Callable[[pd.DataFrame], pd.DataFrame]
"""From photos to `image_id` and the `PREDICTION_COLUMNS` columns. A photo that is gone or unusable has no row."""


def choose_and_predict(
    photos: pd.DataFrame,
    labels: pd.DataFrame,
    predict: Predict,
    segments: Segments,
    classes: Classes,
    *,
    is_local: bool,
    compare: date | None = None,
) -> pd.DataFrame:
    """The photos that are labelled or were given to the model. A deleted or unusable photo has no type.

    `photos` come from `place_visits`. `coverage` is set only for photos in their segment's newest survey, and
    `before_coverage` only for photos in its newest survey before `compare`.
    """
    known = labels.reindex(columns=["image_id", *PREDICTION_COLUMNS]).drop_duplicates("image_id", keep="last")
    photos = photos.merge(known, on="image_id", how="left").astype(dict.fromkeys(PREDICTION_COLUMNS[:2], "str"))
    photos["is_labelled"] = photos["is_seen"] = photos["surface_type"].notna()

    def survey(pool: pd.DataFrame) -> pd.Series:
        found = _predict_newest_survey(pool, predict, segments, classes, is_local, compare)
        photos.loc[pool.index, ["is_seen", *PREDICTION_COLUMNS]] = pool[["is_seen", *PREDICTION_COLUMNS]]
        return found["coverage"]

    photos["coverage"] = survey(photos.copy())
    if compare:
        photos["before_coverage"] = survey(photos[photos["day"] < day_number(compare)].copy())
    return photos[photos["is_seen"]].drop(columns="is_seen").reset_index(drop=True)


def _predict_newest_survey(
    photos: pd.DataFrame, predict: Predict, segments: Segments, classes: Classes, is_local: bool, compare: date | None
) -> pd.DataFrame:
    """Writes predictions into `photos`, and returns the newest survey that has usable photos."""
    survey = _in_priority_order(newest_survey(_without_failures(photos), compare))
    for _ in range(_MAX_ROUNDS):
        survey[["is_seen", *PREDICTION_COLUMNS]] = photos[["is_seen", *PREDICTION_COLUMNS]]
        wanted = photos.loc[_next_photos(survey, segments, classes, is_local)]
        if wanted.empty:
            break
        predicted = predict(wanted).drop_duplicates("image_id").set_index("image_id")
        predicted = predicted.loc[predicted["surface_type"].isin(classes.types), PREDICTION_COLUMNS].reindex(
            wanted["image_id"]
        )
        photos.loc[wanted.index, PREDICTION_COLUMNS] = predicted.set_axis(wanted.index)
        photos.loc[wanted.index, "is_seen"] = True
        if predicted["surface_type"].isna().any():
            survey = _in_priority_order(newest_survey(_without_failures(photos), compare))
    return survey


def _without_failures(photos: pd.DataFrame) -> pd.DataFrame:
    usable = photos["surface_type"].notna()
    failed = photos["is_seen"] & ~usable
    failures, successes = (rows.groupby(photos["visit"]).transform("sum") for rows in (failed, usable))
    return photos[~failed & ((failures < _MAX_FAILURES_PER_VISIT) | (successes > 0))]


def _in_priority_order(survey: pd.DataFrame) -> pd.DataFrame:
    """A segment's tracks take turns. Each starts with its middle photo, and then spreads out along the segment."""
    visits = survey.groupby("visit")["visit"]
    spread = ((visits.cumcount() - visits.transform("size") // 2) * _GOLDEN) % 1
    turn = spread.groupby(survey["visit"]).rank(method="first")
    first_track = ((survey["track"] + 1) * (survey["segment"] + 1) * _GOLDEN) % 1  # another one on each segment
    return survey.iloc[np.lexsort([first_track, turn, survey["segment"]])]


def _next_photos(survey: pd.DataFrame, segments: Segments, classes: Classes, is_local: bool) -> pd.Index:
    usable = survey[survey["is_seen"]]
    queue = survey[~survey["is_seen"] & (survey["coverage"] > MIN_COVERAGE)]
    segment = queue["segment"].to_numpy()
    have = np.bincount(usable["segment"], minlength=len(segments.table))[segment]
    place = queue.groupby("segment").cumcount().to_numpy()
    if is_local:
        enough = np.maximum(
            _MAX_LOCAL_PHOTOS, segments.table["length_m"].to_numpy()[segment] // _METRES_PER_LOCAL_PHOTO
        )
        return queue.index[have + place < enough]
    estimates = estimate_segments(usable, segments, classes)
    in_doubt = estimates.type_probabilities.max(axis=1) < _SURE_OF_TYPE
    in_doubt |= (estimates.grade_probabilities.max(axis=1) < _SURE_OF_GRADE) & estimates.table[
        "quality_value"
    ].notna().to_numpy()
    agrees = (
        usable["surface_type"]
        == np.array(list(classes.types))[estimates.type_probabilities.argmax(axis=1)[usable["segment"]]]
    )
    support = (agrees.groupby([usable["segment"], usable["visit"]]).mean() > 0.5).groupby("segment")
    in_doubt[support.mean().index[support.mean() <= 0.5]] = True  # at most half of the tracks agree
    has_one_track = pd.Series(segment).map(support.size()).eq(1).to_numpy()
    helps = in_doubt[segment] | (has_one_track & ~queue["visit"].isin(usable["visit"]).to_numpy())
    helps &= (estimates.table["source"] != "people").to_numpy()[segment] & (have < MAX_DOWNLOADS)
    return queue.index[(place == 0) & (helps | (have == 0))]
