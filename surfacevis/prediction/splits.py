"""Folds in which no held-out photo shares its sequence or its place with a training photo."""

from typing import NamedTuple

import numpy as np
import pandas as pd
import shapely

from surfacevis.sampling.hashing import random_keys

FOLDS = 5
SAME_PLACE_M = 30
_CELL_M = 250
_EARTH_RADIUS_M = 6_371_000


class Fold(NamedTuple):
    """Row positions."""

    train: np.ndarray
    held_out: np.ndarray


def grouped_folds(photos: pd.DataFrame, seed: int = 0, count: int = FOLDS) -> list[Fold]:
    """Hold out whole groups, with types spread evenly, and train only on photos that are not near them.

    A group is a sequence. Without one, it is a map cell, a tile or the single photo. Groups that touch are not joined,
    because a whole town would become one group. With few groups there are fewer folds.
    """
    photos = photos.reindex(columns=["image_id", "surface_type", "sequence_id", "lon", "lat", "tile"])
    photos = photos.reset_index(drop=True)
    east, north = _metres(photos)
    cells = (east // _CELL_M).astype("string") + " " + (north // _CELL_M).astype("string")
    sequences = photos["sequence_id"].astype("string").replace("", pd.NA)
    groups = sequences.fillna(cells).fillna(photos["tile"].astype("string")).fillna(photos["image_id"])
    fold_of = _assign_folds(groups, photos["surface_type"].astype("string").fillna(""), seed, count)

    points = shapely.points(east, north)
    points[east.isna().to_numpy()] = None
    folds = []
    for number in np.unique(fold_of):
        barred = fold_of == number
        near = shapely.STRtree(points[barred]).query_nearest(points, max_distance=SAME_PLACE_M, all_matches=False)[0]
        barred[near] = True
        folds.append(Fold(np.flatnonzero(~barred), np.flatnonzero(fold_of == number)))
    return [fold for fold in folds if len(fold.train)]


def has_places(photos: pd.DataFrame) -> bool:
    """Whether any photo has a sequence or a position. Photos from a plain folder have neither."""
    return bool(photos.filter(["sequence_id", "lon", "tile"]).notna().any(axis=None))


def stretches(photos: pd.DataFrame) -> np.ndarray:
    """A number that neighbouring frames share: those of one sequence, on one way, in one 30 m cell."""
    photos = photos.reindex(columns=["image_id", "sequence_id", "way_id", "lon", "lat"])
    east, north = _metres(photos)
    alone = photos["image_id"].where(east.isna() | photos["sequence_id"].isna())
    keys = [photos["sequence_id"], photos["way_id"], east // SAME_PLACE_M, north // SAME_PLACE_M, alone]
    return photos.groupby(keys, dropna=False).ngroup().to_numpy()


def _metres(photos: pd.DataFrame) -> tuple[pd.Series, pd.Series]:
    """A sinusoidal projection about the photos' middle: true enough over a few metres."""
    lon, lat = (np.radians(photos[name].astype(float)) for name in ("lon", "lat"))
    return (lon - lon.mean()) * np.cos(lat) * _EARTH_RADIUS_M, lat * _EARTH_RADIUS_M


def _assign_folds(groups: pd.Series, types: pd.Series, seed: int, count: int) -> np.ndarray:
    """Assign the largest groups first, each to the fold that has the fewest photos of its types."""
    codes, names = pd.factorize(groups, sort=True)
    kinds, kind_names = pd.factorize(types, sort=True)
    mixes = np.zeros((len(names), len(kind_names)))
    np.add.at(mixes, (codes, kinds), 1)
    order = np.lexsort((random_keys(names.tolist(), seed, "folds"), -mixes.sum(axis=1)))
    mixes /= mixes.sum(axis=0)
    filled, fold_of = np.zeros((count, len(kind_names))), np.zeros(len(names), int)
    for group in order:
        fold_of[group] = np.argmin(filled @ (mixes[group] + 1e-9))
        filled[fold_of[group]] += mixes[group]
    return fold_of[codes]
