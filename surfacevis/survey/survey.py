"""Looking at a few photos of each way, and at more only where those leave doubt."""

from collections.abc import Callable

import numpy as np
import pandas as pd

from surfacevis.config.classes import Classes
from surfacevis.survey.candidates import MAX_LOOKS, PASSING
from surfacevis.survey.votes import tally

MIN_AVAILABLE = 3  # fewer photos on a way are often strays from its neighbours
MIN_PHOTOS = 2
SURE = 0.98
SURE_WHEN_DENSE = 0.999
PHOTOS_A_LOOK = 7  # a way counts as dense while it has this many photos for each one looked at
VERDICT = ["surface_type", "surface_quality", "quality_value", "type_probability"]

Predict = Callable[[list[str]], pd.DataFrame]
"""From ids to `image_id` and the `VERDICT` columns. A photo that is gone or unusable has no row."""


def survey(shortlist: pd.DataFrame, labels: pd.DataFrame, predict: Predict, classes: Classes) -> pd.DataFrame:
    """The photos that were looked at, with what people or the model said. One that gave nothing has no type.

    A way that people have labelled still gets its first look, which shows its coverage and tests the sequences.
    """
    labelled = shortlist.merge(labels.reindex(columns=["image_id", *VERDICT]), on="image_id")
    seen = labelled.assign(by_people=True)
    queue = shortlist[~shortlist["image_id"].astype(object).isin(labelled["image_id"].astype(object))]
    queue = queue[queue["photos"] >= MIN_AVAILABLE]
    queue = queue.assign(turn=queue.groupby(["way_id", "stretch"]).cumcount())
    lone = queue.groupby("way_id")["stretch"].transform("nunique") == 1
    wanted = queue["turn"] < np.where(lone, MIN_PHOTOS, 1)
    for _ in range(MAX_LOOKS):
        if not wanted.any():
            break
        said = predict(list(queue.loc[wanted, "image_id"]))[["image_id", *VERDICT]]
        seen = pd.concat([seen, queue[wanted].merge(said, on="image_id", how="left").assign(by_people=False)])
        queue = queue[~wanted]
        wanted = _next_looks(queue, seen, tally(seen, classes))
    return seen.drop(columns="turn").sort_values(["way_id", "stretch", "image_id"], ignore_index=True)


def _next_looks(queue: pd.DataFrame, seen: pd.DataFrame, verdicts: pd.DataFrame) -> pd.Series:
    """The next photo of each stretch that has nothing usable yet, or whose way is in doubt that it could lessen."""
    usable = seen[seen["surface_type"].notna()]
    way = queue["way_id"]
    confidence = way.map(verdicts["confidence"]).fillna(0)
    is_dense = queue["photos"] >= PHOTOS_A_LOOK * (way.map(seen["way_id"].value_counts()).fillna(0) + 1)
    in_doubt = confidence < np.where(is_dense, SURE_WHEN_DENSE, SURE)
    is_news = ~_among(queue, usable, ["way_id", "sequence"]) & (queue["presence"] >= PASSING)
    helps = is_news | is_dense | ~way.isin(verdicts.index[verdicts["unanimous"]])
    too_few = way.map(usable["way_id"].value_counts()).fillna(0) < MIN_PHOTOS
    needed = (in_doubt & helps) | too_few | ~_among(queue, usable, ["way_id", "stretch"])
    needed &= ~way.isin(verdicts.index[verdicts["source"] == "people"])
    return needed & (needed.groupby([way, queue["stretch"]]).cumsum() == 1)


def _among(rows: pd.DataFrame, others: pd.DataFrame, columns: list[str]) -> np.ndarray:
    return pd.MultiIndex.from_frame(rows[columns]).isin(pd.MultiIndex.from_frame(others[columns]))
