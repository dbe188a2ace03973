"""The filter: OSM and the model must agree on the type, and the photo must look usable."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from surfacevis.prediction import table
from surfacevis.text import count

DISAGREES = "the model disagrees with OSM"
UNUSABLE = "looks unusable"
MAX_MISS_RATE = 0.2  # above this, filtering would discard too many correctly tagged photos


class Filtered(NamedTuple):
    kept: pd.DataFrame
    discards: pd.DataFrame
    """With `reason`, and the prediction that gave it."""
    missing: pd.DataFrame
    """Photos with no predicted type: neither kept nor discarded."""
    notes: list[str]


def apply_filter(photos: pd.DataFrame, predictions: pd.DataFrame, min_usable: float) -> Filtered:
    """Divide the photos into kept, discarded and not predicted, keeping their order.

    A photo is not discarded for its type if it has no OSM type, if the model does not know that type, or if the model
    often missed that type on held-out labels.
    """
    photos = photos.reset_index(drop=True)
    predicted = predictions.set_index("image_id").reindex(photos["image_id"]).reset_index(drop=True)
    tagged, missing = photos["surface"].astype("str"), predicted["surface_type"].isna()
    disagrees = ~missing & tagged.notna() & (tagged != predicted["surface_type"])
    miss_rate = _miss_rates(predicted, tagged)
    is_unknown, is_poor = ~table.could_predict(predicted, tagged), miss_rate > MAX_MISS_RATE
    notes = []
    if spared := (disagrees & is_unknown).sum():
        notes.append(f"Kept {count(spared, 'photo')} of a type that the model has no labels for.")
    for kind, rates in miss_rate[is_poor & ~is_unknown].groupby(tagged):
        notes.append(
            f"Photos tagged {kind} are not filtered by type, because the model missed {rates.max():.0%} of held-out "
            f"{kind} labels. That keeps {count(disagrees[rates.index].sum(), 'more photo')}."
        )
    judged = ~is_unknown & ~is_poor
    notes += _expected_cost(photos[judged], predicted[judged], miss_rate[judged])
    disagrees &= judged
    discarded = disagrees | (~missing & (predicted["usable_probability"] < min_usable))
    explained = photos.assign(
        reason=disagrees.map({True: DISAGREES, False: UNUSABLE}),
        predicted_type=predicted["surface_type"],
        **predicted[["type_probability", "usable_probability", "predictor"]],
    )
    return Filtered(photos[~missing & ~discarded], explained[discarded], photos[missing], notes)


def _miss_rates(predicted: pd.DataFrame, names: pd.Series) -> pd.Series:
    """How often each row's predictor missed that row's type or class. Null where that was not measured."""
    texts = predicted.reindex(columns=[table.MISS_RATES])[table.MISS_RATES].astype("str").fillna("")
    rates = {text: table.read_miss_rates(text) for text in texts.unique()}
    found = [rates[text].get(name, np.nan) for text, name in zip(texts, names, strict=True)]
    return pd.Series(found, predicted.index, float)


def _expected_cost(photos: pd.DataFrame, predicted: pd.DataFrame, type_rates: pd.Series) -> list[str]:
    """Estimate the wrong discards. A class with too few held-out labels uses the miss rate of its type."""
    tags = photos.reindex(columns=["surface", "smoothness"]).astype("str")
    names = (tags["surface"] + "/" + tags["smoothness"]).fillna(tags["surface"])
    rates = _miss_rates(predicted, names).fillna(type_rates).dropna()
    costs = [f"{name} {own.mean():.0%} ({own.sum():,.0f} of {len(own):,})" for name, own in rates.groupby(names)]
    return [f"Correctly tagged photos that the filter probably discards: {', '.join(costs)}."] if costs else []
