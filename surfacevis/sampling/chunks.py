"""Cutting a selection into chunks."""

from collections.abc import Collection

import pandas as pd

from surfacevis.config.classes import Classes
from surfacevis.config.version import WHOLE, ChunkRecipe
from surfacevis.sampling.hashing import random_order


def osm_classes(photos: pd.DataFrame) -> pd.Series:
    """`type/quality`, as the road's tags have it."""
    return photos["surface"] + "/" + photos["smoothness"]


def cut(
    photos: pd.DataFrame, chunks: dict[str, ChunkRecipe], classes: Classes, seed: int, closed: Collection[str]
) -> pd.Series:
    """Each photo's chunk. Photos that have one keep it and count towards its size; `closed` chunks get no more."""
    if not chunks:
        return photos["chunk"].fillna(WHOLE)
    # Use a new random order. The selection's order has the preferred roads first, which would fill the first chunk.
    order = random_order(photos["image_id"], seed, "chunks")
    codes, names = pd.factorize(osm_classes(photos).fillna("").take(order))
    members = {name: order[codes == code] for code, name in enumerate(names)}
    chunk_of, is_free = (
        photos["chunk"].to_numpy(object, na_value=None, copy=True),
        photos["chunk"].isna().to_numpy(copy=True),
    )
    for chunk, recipe in chunks.items():
        sizes = dict.fromkeys(members, recipe.per_class)
        # A single class overrides its whole type.
        for typed in sorted(recipe.classes, key=len):
            sizes |= dict.fromkeys(members.keys() & classes.expand(typed), recipe.classes[typed])
        for name, size in ({} if chunk in closed else sizes).items():
            rows = members[name]
            free = rows[is_free[rows]]
            added = free if size == "all" else free[: max(0, size - (chunk_of[rows] == chunk).sum())]
            chunk_of[added], is_free[added] = chunk, False
    return pd.Series(chunk_of, photos.index, photos["chunk"].dtype)
