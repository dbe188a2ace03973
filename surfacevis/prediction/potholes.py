"""Using the pothole model's table to put the likeliest bad surfaces first."""

from pathlib import Path

import pandas as pd

from surfacevis.errors import UserError
from surfacevis.tabular import numbers, read_csv

GRADES = ("bad", "very_bad")
_COLUMNS = ("image_id", "pothole_score")


def read_scores(path: Path) -> pd.Series:
    """Each photo's `pothole_score`, by its id."""
    cells = read_csv(path, _COLUMNS)
    if not set(_COLUMNS) <= set(cells.columns):
        raise UserError(f"{path} lacks {' or '.join(_COLUMNS)}. Give the potholes.csv of: surfacevis potholes predict")
    return numbers(cells["pothole_score"], path).groupby(cells["image_id"]).max()


def reorder(ids: pd.Series, scores: pd.Series | None, potholes: pd.Series) -> pd.Index:
    """The index of `ids` by the mean of two ranks, the search's and the potholes'. An unknown rank is the middle."""
    ranks = ids.map(potholes).astype(float).rank(pct=True).fillna(0.5)
    if scores is not None:
        ranks += scores.rank(pct=True)
    return ranks.sort_values(ascending=False, kind="stable").index
