"""What some photos say about their ways, and how sure that is.

A model that misreads one photo of a sequence tends to misread the next: they share the camera, the light and the
weather. So the unit that votes is the sequence, and one that is outvoted on other ways counts for less.
"""

import numpy as np
import pandas as pd

from surfacevis.config.classes import Classes
from surfacevis.prediction.table import nearest_grades, ranks

TRUST = 0.8  # the chance that a sequence is right, until its record says otherwise
TRUST_WEIGHT = 2  # how many ways of record that assumption is worth
TRUST_RANGE = (0.35, 0.92)
SHARED = 0.5  # the correlation of errors within a sequence
RIVALS = 2  # errors are not spread over all types: each is mistaken for about this many
FULL_PRESENCE = 0.7
PEOPLE_CONFIDENCE = 0.99


def tally(photos: pd.DataFrame, classes: Classes) -> pd.DataFrame:
    """By `way_id`: `surface_type`, `confidence`, `surface_quality`, `source`, and whether the photos are `unanimous`.

    `photos` are shortlisted ones with a prediction or, where `by_people`, a label.
    """
    photos = photos[photos["surface_type"].isin(classes.types)].reset_index(drop=True)
    way, way_ids = pd.factorize(photos["way_id"])
    kind = pd.Index(classes.types).get_indexer(photos["surface_type"])
    by_people = photos["by_people"].to_numpy(bool)
    has_label = np.bincount(way, by_people, len(way_ids)) > 0
    labels = _scores(way, kind, by_people, (len(way_ids), len(classes.types)))
    weight, chances = _weigh(photos, way, kind, labels)

    # Between labels that disagree, the predictions decide.
    winner = np.where(has_label[:, None], labels + chances / 2, chances).argmax(axis=1)
    label_share = labels.max(axis=1) / labels.sum(axis=1).clip(1)
    counted = (kind == winner[way]) & (by_people == has_label[way])
    types = pd.Series(np.array(list(classes.types))[winner], dtype="str")
    grades = ranks(photos["surface_quality"], classes).fillna(photos["quality_value"]).to_numpy()
    middle = _weighted_median(way[counted], grades[counted], np.where(by_people, 1, weight)[counted])
    return pd.DataFrame(
        {
            "surface_type": types,
            "surface_quality": nearest_grades(types, middle.reindex(types.index), classes),
            "confidence": np.where(has_label, PEOPLE_CONFIDENCE * label_share, chances.max(axis=1)),
            "source": pd.Series(np.where(has_label, "people", "model"), dtype="str"),
            "unanimous": np.bincount(way, kind != winner[way], len(way_ids)) == 0,
        }
    ).set_axis(pd.Index(way_ids, name="way_id"))


def _weigh(
    photos: pd.DataFrame, way: np.ndarray, kind: np.ndarray, labels: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Each prediction's weight in log odds, and each way's chances for the types."""
    sequence, sequences = pd.factorize(photos["sequence"])
    visit = photos.groupby(["way_id", "sequence"], sort=False).ngroup().to_numpy()
    count = np.bincount(visit)[visit]
    share = (photos["presence"].to_numpy() / FULL_PRESENCE).clip(0.1, 1) * ~photos["by_people"].to_numpy(bool)
    sureness = (photos["type_probability"].fillna(1).to_numpy() / TRUST).clip(0.1, 1)
    voice = share * sureness / (1 + (count - 1) * SHARED)
    # A sequence has a record only where another one, or a person, could have contradicted it.
    witnesses = np.bincount(way, share / count) + 2 * labels.any(axis=1)
    record = share / count * (witnesses[way] > 1.5)
    trust = np.full(len(sequences), TRUST)
    for _ in range(4):
        weight = voice * np.log(RIVALS * trust / (1 - trust))[sequence]
        chances = _chances(_scores(way, kind, weight, labels.shape))
        truth = np.where(labels.any(axis=1, keepdims=True), labels / labels.sum(axis=1).clip(1)[:, None], chances)
        right, tried = np.bincount(sequence, record * truth[way, kind]), np.bincount(sequence, record)
        trust = ((right + TRUST * TRUST_WEIGHT) / (tried + TRUST_WEIGHT)).clip(*TRUST_RANGE)
    return weight, chances


def _scores(way: np.ndarray, kind: np.ndarray, weight: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    return np.bincount(way * shape[1] + kind, weight, shape[0] * shape[1]).reshape(shape)


def _chances(scores: np.ndarray) -> np.ndarray:
    odds = np.exp(scores - scores.max(axis=1, keepdims=True))
    return odds / np.sort(odds, axis=1)[:, -RIVALS - 1 :].sum(axis=1, keepdims=True)


def _weighted_median(groups: np.ndarray, values: np.ndarray, weights: np.ndarray) -> pd.Series:
    """By group. Where two values share the middle, their mean."""
    rows = pd.DataFrame({"group": groups, "value": values, "weight": weights}).dropna().sort_values(["group", "value"])
    weight = rows.groupby("group")["weight"]
    up_to, half = weight.cumsum(), weight.transform("sum") / 2
    return rows[(up_to >= half - 1e-9) & (up_to - rows["weight"] <= half + 1e-9)].groupby("group")["value"].mean()
