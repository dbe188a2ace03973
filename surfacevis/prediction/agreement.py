"""The combined predictor: OSM and the model must agree on the type, and the photo must look usable."""

from typing import NamedTuple

import pandas as pd

from surfacevis.prediction.table import could_predict

DISAGREES = "the model disagrees with OSM"
UNUSABLE = "looks unusable"


class Filtered(NamedTuple):
    kept: pd.DataFrame
    discards: pd.DataFrame
    """With `reason`, and the prediction that gave it."""
    missing: pd.DataFrame
    """Photos with no predicted type: neither kept nor discarded."""
    notes: list[str]


def apply_filter(photos: pd.DataFrame, predictions: pd.DataFrame, min_usable: float) -> Filtered:
    """Sort the photos, in their order, into three. One without an OSM type has nothing to disagree with."""
    photos = photos.reset_index(drop=True)
    said = predictions.set_index("image_id").reindex(photos["image_id"]).reset_index(drop=True)
    missing = said["surface_type"].isna()
    disagrees = ~missing & photos["surface"].notna() & (photos["surface"].astype("str") != said["surface_type"])
    spared = disagrees & ~could_predict(said, photos["surface"])
    disagrees &= ~spared
    notes = [f"{spared.sum():,} photos pass because the model has no labels of their type."] if spared.any() else []
    discarded = disagrees | (~missing & (said["usable_probability"] < min_usable))
    explained = photos.assign(
        reason=disagrees.map({True: DISAGREES, False: UNUSABLE}),
        predicted_type=said["surface_type"],
        **said[["type_probability", "usable_probability", "predictor"]],
    )
    return Filtered(photos[~missing & ~discarded], explained[discarded], photos[missing], notes)
