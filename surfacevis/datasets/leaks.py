"""Training photos that would give away the test set."""

from collections.abc import Collection

import pandas as pd


def overlaps(labels: pd.DataFrame, city_tiles: Collection[str]) -> pd.Series:
    """For each training photo that is too close to the test set, the first way in which it is. Null for all others."""
    test = labels[labels["split"] == "test"]

    def shared(column: str) -> pd.Series:
        return labels[column].astype(object).isin(set(test[column].dropna()))

    reasons = [
        (shared("image_id"), "also a test photo"),
        (shared("sequence_id"), "in a sequence with a test photo"),
        (shared("tile"), "in a tile with a test photo"),
        (labels["tile"].astype(object).isin(set(city_tiles)), "in a tile of a test city"),
    ]
    found = pd.Series(None, labels.index, "str")
    for applies, reason in reasons:
        found[applies & found.isna() & (labels["split"] != "test")] = reason
    return found


def keeps_its_split(labels: pd.DataFrame) -> pd.Series:
    """An imported split stays as it is. Once our own test photos join it, the split is ours."""
    return labels["imported"] & bool(labels.loc[labels["split"] == "test", "imported"].all())
