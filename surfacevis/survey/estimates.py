"""Estimating each segment's type and grade from the labels and predictions of one survey, and comparing two surveys."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from surfacevis.config.classes import Classes
from surfacevis.prediction.table import ranks
from surfacevis.survey.segments import Segments
from surfacevis.survey.smoothing import Observations, smooth, sum_by
from surfacevis.survey.visits import MIN_COVERAGE, SURVEY_DAYS

NO_PHOTOS, TOO_FEW, TOO_SHORT, UNCLEAR = "no photos", "too few usable photos", "too little covered", "unclear photos"
MIN_CONFIDENCE, MAX_CONFIDENCE = 0.6, 0.99
_MAX_UNSURE = 0.45  # a model makes the same guess on all unfamiliar photos, so their agreement proves nothing

# The probability that two neighbouring segments have unrelated surfaces. Tuned on generated rides in Aachen.
_CHANGE_IN_A_WAY, _CHANGE_BETWEEN_WAYS, _CHANGE_BETWEEN_SURVEYS = 0.15, 0.4, 0.5
_JUNCTION_BLUR_M = 4  # a photo this near the end of its way may well show the next one

# A model that misreads one photo of a track tends to misread the next: they share the camera, light and weather.
_MAX_PHOTOS_PER_VISIT, _METRES_PER_PHOTO = 5, 10  # so a visit's weight is capped; long segments get a higher cap
_DISSENT_PHOTOS, _DISSENT_SHARE = 3, 0.75  # a whole visit disagrees if this many photos predict one other type
_ASSUMED_MISREADING, _ASSUMED_VISITS, _ASSUMED_VISITS_OF_A_TRACK = 0.02, 50, 3
_WEIGHTING_ROUNDS = 3

_SURELY_CHANGED, _PROBABLY_SAME = 0.8, 0.5
_LEAST_CHANGE = 0.6  # in grades: a road on the border between two grades gets either from ride to ride


@dataclass(frozen=True)
class Estimates:
    table: pd.DataFrame
    """A row for each segment: `surface_type`, `surface_quality`, `quality_value`, `confidence`, `source`, `why_not`,
    `coverage` and `day`. A segment with a `why_not` has no type."""
    type_probabilities: np.ndarray
    grade_probabilities: np.ndarray


def estimate_segments(photos: pd.DataFrame, segments: Segments, classes: Classes) -> Estimates:
    """`photos` have a label or a prediction, and come from one survey for each segment."""
    table = pd.DataFrame(index=segments.table.index)
    table[["coverage", "day", "way_probability"]] = photos.groupby("segment")[
        ["coverage", "day", "way_probability"]
    ].max()
    photos = photos.assign(
        type=pd.Index(classes.types).get_indexer(photos["surface_type"]),
        grade=ranks(photos["surface_quality"], classes).fillna(photos["quality_value"].round()) - 1,
        visit=pd.factorize(photos["visit"])[0],
    )
    labels, predictions = photos[photos["is_labelled"]], photos[~photos["is_labelled"]]
    change = _change_probabilities(segments, table["day"].to_numpy(float))

    predictions, type_probabilities, reliability = _types(predictions, segments, change, len(classes.types))
    type_probabilities, has_label = _apply_labels(type_probabilities, labels["segment"], labels["type"])
    best_type = type_probabilities.argmax(axis=1)
    confidence = type_probabilities.max(axis=1) * np.where(has_label, 1, reliability)
    table["surface_type"] = pd.array(np.array(list(classes.types))[best_type], "str")
    table["confidence"] = (confidence * table.pop("way_probability")).clip(upper=MAX_CONFIDENCE).round(3)
    table["source"] = pd.array(np.where(has_label, "people", "model"), "str")

    change = np.where(np.repeat(best_type, 2) == best_type[segments.partner >> 1], change, 1)
    grade_probabilities, grade, value = _grades(predictions, labels, best_type, segments.partner, change, classes)
    table["surface_quality"] = pd.Series(np.array(classes.qualities)[grade], dtype="str").where(value.notna())
    table["quality_value"] = value.round(2)

    unsure = predictions.groupby("segment")["unsure"].mean()
    reasons = {
        NO_PHOTOS: table["coverage"].isna(),
        TOO_SHORT: table["coverage"] <= MIN_COVERAGE,
        UNCLEAR: (table["confidence"] < MIN_CONFIDENCE) | (unsure.reindex(table.index) > _MAX_UNSURE),
    }
    why_not = pd.Series(np.select(list(reasons.values()), list(reasons), ""), dtype="str")
    table["why_not"] = why_not.mask((why_not == "") | has_label)
    answer = ["surface_type", "surface_quality", "quality_value", "confidence", "source"]
    table[answer] = table[answer].where(table["why_not"].isna())
    return Estimates(table[[*answer, "why_not", "coverage", "day"]], type_probabilities, grade_probabilities)


def _change_probabilities(segments: Segments, day: np.ndarray) -> np.ndarray:
    way, other = segments.table["way_id"].to_numpy(), segments.partner >> 1
    change = np.where(np.repeat(way, 2) == way[other], _CHANGE_IN_A_WAY, _CHANGE_BETWEEN_WAYS)
    return np.where(np.abs(np.repeat(day, 2) - day[other]) > SURVEY_DAYS, _CHANGE_BETWEEN_SURVEYS, change)


def _types(
    predictions: pd.DataFrame, segments: Segments, change: np.ndarray, types: int
) -> tuple[pd.DataFrame, np.ndarray, np.ndarray]:
    """The predictions with `weight` and `noise`, each segment's probabilities, and how reliable its tracks are."""
    length_m = segments.table["length_m"].to_numpy()[predictions["segment"]]
    most = np.maximum(_MAX_PHOTOS_PER_VISIT, length_m / _METRES_PER_PHOTO)
    weight = (most / predictions.groupby("visit")["visit"].transform("size")).clip(upper=1)
    unsure = 1 - predictions["type_probability"].fillna(1)
    elsewhere = np.exp(-predictions["to_way_end_m"] / _JUNCTION_BLUR_M) / 2
    predictions = predictions.assign(weight=weight, noise=1 - (1 - elsewhere) * (1 - unsure**2), unsure=unsure)
    allowed = np.ones((len(segments.table), types))
    for _ in range(_WEIGHTING_ROUNDS):
        probabilities = smooth(_observations(predictions, "type"), allowed, segments.partner, change)
        predictions["weight"] = weight * _track_weights(predictions, probabilities)
    return predictions, probabilities, _reliability(predictions, probabilities.argmax(axis=1), types)


def _track_weights(predictions: pd.DataFrame, probabilities: np.ndarray) -> np.ndarray:
    """For each photo a factor on its weight: a track that other tracks contradict elsewhere counts for less."""
    segment, track = predictions["segment"].to_numpy(int), pd.factorize(predictions["track"])[0]
    is_checked = predictions.groupby("segment")["visit"].transform("nunique") > 1
    checks = (is_checked / predictions.groupby("visit")["visit"].transform("size")).to_numpy(float)
    errors = checks * (1 - probabilities[segment, predictions["type"]])
    usual = (errors.sum() + 0.1) / (checks.sum() + 1)
    assumed = _ASSUMED_VISITS_OF_A_TRACK
    own = (np.bincount(track, errors) + assumed * usual) / (np.bincount(track, checks) + assumed)
    return (_log_odds(own) / _log_odds(np.array(usual))).clip(max=1)[track]


def _observations(predictions: pd.DataFrame, column: str) -> Observations:
    weight, noise = predictions[["weight", "noise"]].to_numpy(float).T
    return Observations(predictions["segment"].to_numpy(), predictions[column].to_numpy(int), weight, noise)


def _reliability(predictions: pd.DataFrame, best_type: np.ndarray, types: int) -> np.ndarray:
    """The probability that each segment's `best_type` is not the result of the model misreading whole tracks."""
    visit = pd.factorize(predictions["visit"])[0]
    visits = predictions.groupby(visit).agg(segment=("segment", "first"), track=("track", "first"))
    segment, track = visits["segment"].to_numpy(int), pd.factorize(visits["track"])[0]
    counts = sum_by(visit, np.eye(types)[predictions["type"]], len(visits))
    dissents = (counts.argmax(axis=1) != best_type[segment]) & (counts.max(axis=1) >= _DISSENT_PHOTOS)
    dissents &= counts.max(axis=1) >= _DISSENT_SHARE * counts.sum(axis=1)
    is_checked = np.bincount(segment)[segment] > 1
    # If a segment has several visits, one that disagrees with only a few photos gets no vote.
    agrees = counts[np.arange(len(visits)), best_type[segment]] == counts.max(axis=1)
    vote = np.where(dissents, -1, ~is_checked | agrees)
    at_least = predictions["unsure"].groupby(visit).mean().to_numpy() ** 2

    misreading = np.full(len(visits), _ASSUMED_MISREADING)
    for _ in range(3):
        odds = _log_odds(np.maximum(misreading, at_least))
        reliability = 1 / (1 + np.exp(-np.bincount(segment, vote * odds, len(best_type)).clip(-30, 30)))
        wrong = is_checked * np.where(dissents, reliability[segment], 1 - reliability[segment])
        usual = (wrong.sum() + _ASSUMED_VISITS * _ASSUMED_MISREADING) / (is_checked.sum() + _ASSUMED_VISITS)
        record, checks = np.bincount(track, wrong), np.bincount(track, is_checked)
        misreading = ((record + _ASSUMED_VISITS_OF_A_TRACK * usual) / (checks + _ASSUMED_VISITS_OF_A_TRACK))[track]
    return reliability


def _log_odds(of_error: np.ndarray) -> np.ndarray:
    of_error = of_error.clip(0.005, 0.45)
    return np.log((1 - of_error) / of_error)


def _apply_labels(
    probabilities: np.ndarray, segment: pd.Series, labelled_as: pd.Series
) -> tuple[np.ndarray, np.ndarray]:
    """Labels override the predictions on their own segment. If labels disagree, the predictions break the tie."""
    votes = sum_by(segment.to_numpy(int), np.eye(probabilities.shape[1])[labelled_as.to_numpy(int)], len(probabilities))
    has_label = votes.sum(axis=1) > 0
    votes += probabilities / 1000
    return np.where(has_label[:, None], votes / votes.sum(axis=1, keepdims=True), probabilities), has_label


def _grades(
    predictions: pd.DataFrame,
    labels: pd.DataFrame,
    best_type: np.ndarray,
    partner: np.ndarray,
    change: np.ndarray,
    classes: Classes,
) -> tuple[np.ndarray, np.ndarray, pd.Series]:
    """Each segment's probabilities, likeliest grade and value, from those photos of its type that have a grade."""
    graded = pd.concat([predictions, labels]).dropna(subset="grade")
    has_grade = np.bincount(graded["segment"], minlength=len(best_type)) > 0
    graded = graded[graded["type"] == best_type[graded["segment"]]]
    graded["grade"] = graded["grade"].clip(0, len(classes.qualities) - 1)
    labels, predictions = graded[graded["is_labelled"]], graded[~graded["is_labelled"]]
    allowed = np.array([[grade in valid for grade in classes.qualities] for valid in classes.types.values()])[best_type]
    probabilities = smooth(_observations(predictions, "grade"), allowed, partner, change)
    probabilities, has_label = _apply_labels(probabilities, labels["segment"], labels["grade"])
    grade = probabilities.shape[1] - 1 - probabilities[:, ::-1].argmax(axis=1)  # a tie goes to the worse grade
    agreeing = predictions[(predictions["grade"] == grade[predictions["segment"]]) & ~has_label[predictions["segment"]]]
    rank = pd.Series(grade + 1.0)
    value = agreeing.groupby("segment")["quality_value"].mean().reindex(rank.index).fillna(rank)
    return probabilities, grade, value.clip(rank - 0.5, rank + 0.5).where(has_grade)


def changes(before: Estimates, after: Estimates, was_surveyed_since: pd.Series, partner: np.ndarray) -> pd.Series:
    """One of `CHANGES` for each segment. A difference that noise could explain is `unknown` or `same`."""
    old, new = before.table, after.table
    other_type = 1 - (before.type_probabilities * after.type_probabilities).sum(axis=1)
    other_grade = 1 - (before.grade_probabilities * after.grade_probabilities).sum(axis=1)
    same_type = old["surface_type"] == new["surface_type"]
    worse_by = new["quality_value"] - old["quality_value"]
    findings = [
        (old["surface_type"].isna() | new["surface_type"].isna() | ~was_surveyed_since, "unknown"),
        (_is_on_a_border(old, new, partner), "unknown"),
        (~same_type & (other_type >= _SURELY_CHANGED), "resurfaced"),
        (~same_type | worse_by.isna(), "unknown"),  # without both grades, new asphalt on old would pass as the same
        ((worse_by.abs() < _LEAST_CHANGE) | (other_grade < _PROBABLY_SAME), "same"),
        (other_grade < _SURELY_CHANGED, "unknown"),
        (worse_by > 0, "worse"),
    ]
    return pd.Series("better", new.index, dtype="str").case_when(findings)


def _is_on_a_border(old: pd.DataFrame, new: pd.DataFrame, partner: np.ndarray) -> np.ndarray:
    """Whether a segment lies between unchanged neighbours of its old and its new type, and so may be half of each."""
    was, now = np.split(pd.factorize(pd.concat([old["surface_type"], new["surface_type"]]))[0], 2)
    unchanged = (was == now) & (new["day"] > old["day"]).to_numpy()
    left, right = np.append(np.where(unchanged, now, -1), -1)[partner >> 1].reshape(-1, 2).T
    return (was != now) & (((left == was) & (right == now)) | ((left == now) & (right == was)))
