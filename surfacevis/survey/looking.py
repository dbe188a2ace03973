"""Which photos to look at. Where each costs a request: one of a segment, one of a second track, and more in doubt."""

from collections.abc import Callable
from datetime import date

import numpy as np
import pandas as pd

from surfacevis.config.classes import Classes
from surfacevis.survey.segments import Segments
from surfacevis.survey.verdicts import judge
from surfacevis.survey.visits import MIN_COVERAGE, day_number, newest_survey

VERDICT = ["surface_type", "surface_quality", "quality_value", "type_probability"]
MAX_DOWNLOADS = 6  # usable photos for one segment
_FREE_LOOKS, _METRES_A_FREE_LOOK = 10, 5  # more add nothing
_SURE_OF_TYPE, _SURE_OF_GRADE = 0.95, 0.85
_FAILURES_A_VISIT = 3  # with no usable photo among them: it was night, or the sequence was deleted
_MAX_ROUNDS = 12
_GOLDEN = (5**0.5 - 1) / 2

Predict = Callable[[pd.DataFrame], pd.DataFrame]
"""From photos to `image_id` and the `VERDICT` columns. A photo that is gone or unusable has no row."""


def look(
    photos: pd.DataFrame,
    labels: pd.DataFrame,
    predict: Predict,
    segments: Segments,
    classes: Classes,
    *,
    is_free: bool,
    compare: date | None = None,
) -> pd.DataFrame:
    """The photos that people labelled or the model looked at. One that gave nothing has no type.

    `photos` come from `place_visits`. `coverage` and `before_coverage` are those of the photo's survey, if that is the
    newest of its segment, or the newest before `compare`; and else null.
    """
    known = labels.reindex(columns=["image_id", *VERDICT]).drop_duplicates("image_id", keep="last")
    photos = photos.merge(known, on="image_id", how="left").astype(dict.fromkeys(VERDICT[:2], "str"))
    photos["is_labelled"] = photos["is_seen"] = photos["surface_type"].notna()

    def survey(pool: pd.DataFrame) -> pd.Series:
        found = _look_at_newest(pool, predict, segments, classes, is_free, compare)
        photos.loc[pool.index, ["is_seen", *VERDICT]] = pool[["is_seen", *VERDICT]]
        return found["coverage"]

    photos["coverage"] = survey(photos.copy())
    if compare:
        photos["before_coverage"] = survey(photos[photos["day"] < day_number(compare)].copy())
    return photos[photos["is_seen"]].drop(columns="is_seen").reset_index(drop=True)


def _look_at_newest(
    photos: pd.DataFrame, predict: Predict, segments: Segments, classes: Classes, is_free: bool, compare: date | None
) -> pd.DataFrame:
    """Fills in `photos` where it looks, and returns the newest survey. An unusable one yields to the one before."""
    survey = _queued(newest_survey(_still_possible(photos), compare))
    for _ in range(_MAX_ROUNDS):
        survey[["is_seen", *VERDICT]] = photos[["is_seen", *VERDICT]]
        wanted = photos.loc[_next_looks(survey, segments, classes, is_free)]
        if wanted.empty:
            break
        said = predict(wanted).drop_duplicates("image_id").set_index("image_id")
        said = said.loc[said["surface_type"].isin(classes.types), VERDICT].reindex(wanted["image_id"])
        photos.loc[wanted.index, VERDICT] = said.set_axis(wanted.index)
        photos.loc[wanted.index, "is_seen"] = True
        if said["surface_type"].isna().any():
            survey = _queued(newest_survey(_still_possible(photos), compare))
    return survey


def _still_possible(photos: pd.DataFrame) -> pd.DataFrame:
    usable = photos["surface_type"].notna()
    failed = photos["is_seen"] & ~usable
    failures, successes = (rows.groupby(photos["visit"]).transform("sum") for rows in (failed, usable))
    return photos[~failed & ((failures < _FAILURES_A_VISIT) | (successes > 0))]


def _queued(survey: pd.DataFrame) -> pd.DataFrame:
    """In the order of looking: a segment's tracks take turns, and each starts in the middle and then spreads out."""
    visits = survey.groupby("visit")["visit"]
    spread = ((visits.cumcount() - visits.transform("size") // 2) * _GOLDEN) % 1
    turn = spread.groupby(survey["visit"]).rank(method="first")
    first_track = ((survey["track"] + 1) * (survey["segment"] + 1) * _GOLDEN) % 1  # another one on each segment
    return survey.iloc[np.lexsort([first_track, turn, survey["segment"]])]


def _next_looks(survey: pd.DataFrame, segments: Segments, classes: Classes, is_free: bool) -> pd.Index:
    usable = survey[survey["is_seen"]]
    queue = survey[~survey["is_seen"] & (survey["coverage"] > MIN_COVERAGE)]
    segment = queue["segment"].to_numpy()
    have = np.bincount(usable["segment"], minlength=len(segments.table))[segment]
    place = queue.groupby("segment").cumcount().to_numpy()
    if is_free:
        enough = np.maximum(_FREE_LOOKS, segments.table["length_m"].to_numpy()[segment] // _METRES_A_FREE_LOOK)
        return queue.index[have + place < enough]
    verdicts = judge(usable, segments, classes)
    in_doubt = verdicts.type_probabilities.max(axis=1) < _SURE_OF_TYPE
    in_doubt |= (verdicts.grade_probabilities.max(axis=1) < _SURE_OF_GRADE) & verdicts.table[
        "quality_value"
    ].notna().to_numpy()
    agrees = (
        usable["surface_type"]
        == np.array(list(classes.types))[verdicts.type_probabilities.argmax(axis=1)[usable["segment"]]]
    )
    backs = (agrees.groupby([usable["segment"], usable["visit"]]).mean() > 0.5).groupby("segment")
    in_doubt[backs.mean().index[backs.mean() <= 0.5]] = True  # no majority of the tracks is behind the answer
    has_one_track = pd.Series(segment).map(backs.size()).eq(1).to_numpy()
    helps = in_doubt[segment] | (has_one_track & ~queue["visit"].isin(usable["visit"]).to_numpy())
    helps &= (verdicts.table["source"] != "people").to_numpy()[segment] & (have < MAX_DOWNLOADS)
    return queue.index[(place == 0) & (helps | (have == 0))]
