"""The combined predictor: OSM and the model must agree on the type, and the photo must look usable."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from surfacevis.prediction import table

DISAGREES = "the model disagrees with OSM"
UNUSABLE = "looks unusable"
MAX_MISS_RATE = 0.2  # above it, a veto would cost too many rightly tagged photos


class Filtered(NamedTuple):
    kept: pd.DataFrame
    discards: pd.DataFrame
    """With `reason`, and the prediction that gave it."""
    missing: pd.DataFrame
    """Photos with no predicted type: neither kept nor discarded."""
    notes: list[str]


def apply_filter(photos: pd.DataFrame, predictions: pd.DataFrame, min_usable: float) -> Filtered:
    """Sort the photos, in their order, into three. One without an OSM type has nothing to disagree with.

    Nor is a photo vetoed for a type that the model does not know, or that it often missed on held-out labels.
    """
    photos = photos.reset_index(drop=True)
    said = predictions.set_index("image_id").reindex(photos["image_id"]).reset_index(drop=True)
    tagged, missing = photos["surface"].astype("str"), said["surface_type"].isna()
    disagrees = ~missing & tagged.notna() & (tagged != said["surface_type"])
    miss_rate = _miss_rates(said, tagged)
    is_unknown, is_poor = ~table.could_predict(said, tagged), miss_rate > MAX_MISS_RATE
    notes = []
    if spared := (disagrees & is_unknown).sum():
        notes.append(f"{spared:,} photos pass because the model has no labels of their type.")
    for kind, rates in miss_rate[is_poor & ~is_unknown].groupby(tagged):
        notes.append(
            f"No photo tagged {kind} is vetoed for its type, since the model missed {rates.max():.0%} of held-out "
            f"{kind} labels. That spares {disagrees[rates.index].sum():,} photos."
        )
    judged = ~is_unknown & ~is_poor
    notes += _expected_cost(photos[judged], said[judged], miss_rate[judged])
    disagrees &= judged
    discarded = disagrees | (~missing & (said["usable_probability"] < min_usable))
    explained = photos.assign(
        reason=disagrees.map({True: DISAGREES, False: UNUSABLE}),
        predicted_type=said["surface_type"],
        **said[["type_probability", "usable_probability", "predictor"]],
    )
    return Filtered(photos[~missing & ~discarded], explained[discarded], photos[missing], notes)


def _miss_rates(said: pd.DataFrame, names: pd.Series) -> pd.Series:
    """How often each row's predictor missed that row's type or class. Null where that was not measured."""
    texts = said.reindex(columns=[table.MISS_RATES])[table.MISS_RATES].astype("str").fillna("")
    rates = {text: table.read_miss_rates(text) for text in texts.unique()}
    found = [rates[text].get(name, np.nan) for text, name in zip(texts, names, strict=True)]
    return pd.Series(found, said.index, float)


def _expected_cost(photos: pd.DataFrame, said: pd.DataFrame, type_rates: pd.Series) -> list[str]:
    """A class with too few held-out labels of its own goes by its type."""
    tags = photos.reindex(columns=["surface", "smoothness"]).astype("str")
    names = (tags["surface"] + "/" + tags["smoothness"]).fillna(tags["surface"])
    rates = _miss_rates(said, names).fillna(type_rates).dropna()
    costs = [f"{name} {own.mean():.0%} ({own.sum():,.0f} of {len(own):,})" for name, own in rates.groupby(names)]
    return [f"Rightly tagged photos that the veto is expected to cost: {', '.join(costs)}."] if costs else []
