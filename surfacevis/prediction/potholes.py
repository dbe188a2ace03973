"""Using the pothole model's table to put the likeliest bad surfaces first."""

import re
from pathlib import Path

import pandas as pd

from surfacevis.annotation.ids import exact_ids
from surfacevis.cells import shares
from surfacevis.errors import UserError
from surfacevis.imagery.photo_index import file_name
from surfacevis.tabular import read_csv

GRADES = ("bad", "very_bad")
_COLUMNS = ("image_id", "pothole_score")


def read_scores(path: Path, image_ids: pd.Series) -> pd.Series:
    """The `pothole_score` of those of these photos that the table has, by their ids."""
    cells = read_csv(path, _COLUMNS)
    if not set(_COLUMNS) <= set(cells.columns):
        raise UserError(f"{path} lacks {' or '.join(_COLUMNS)}. Give the potholes.csv of: surfacevis potholes predict")
    ids = photo_ids(exact_ids(cells["image_id"], path), image_ids)
    scores = shares(cells["pothole_score"], path).groupby(ids).max().dropna()
    scores = scores[scores.index.isin(image_ids)]
    if scores.empty:
        raise UserError(f"{path} scores none of this version's photos. Run `surfacevis potholes predict` on them.")
    return scores


def photo_ids(names: pd.Series, image_ids: pd.Series) -> pd.Index:
    """`potholes predict` names a photo after its file, which is the store's copy or the one in the user's folder."""
    names = names.str.replace(r"(?i)\.(jpe?g|png)$", "", regex=True)
    unusual = image_ids[~image_ids.str.fullmatch(r"[a-z0-9][a-z0-9_-]{0,99}")]
    stored = dict(zip((file_name(photo).removesuffix(".jpg") for photo in unusual), unusual, strict=True))
    own = image_ids[image_ids.str.contains(r"-[0-9a-f]{8}$")]
    own = own[~own.isin(own.str[:-9])]  # a photo whose id was taken has that id with a second suffix
    stems = pd.Series(own.to_numpy(), own.str[:-9]).loc[lambda stems: ~stems.index.duplicated(keep=False)].to_dict()
    ids = [stored.get(name) or stems.get(re.sub(r"[^a-z0-9_]+", "-", name.lower()).strip("-_"), name) for name in names]
    return pd.Index(ids, dtype="str")


def reorder(ids: pd.Series, scores: pd.Series | None, potholes: pd.Series) -> pd.Index:
    """The index of `ids` by the mean of two ranks, the search's and the potholes'. An unknown rank is the middle."""
    ranks = ids.map(potholes).astype(float).rank(pct=True).fillna(0.5)
    if scores is not None:
        ranks += scores.rank(pct=True)
    return ranks.sort_values(ascending=False, kind="stable").index
