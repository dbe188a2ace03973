"""How often OSM's tags, the model, and the two in agreement gave the type that people gave."""

from dataclasses import dataclass

import pandas as pd


@dataclass
class Score:
    who: str
    photos: int
    usable: float
    """Of the answered photos. The other shares are of the usable ones."""
    type_right: float
    class_right: float
    by_type: dict[str, float]


def scores(photos: pd.DataFrame) -> list[Score]:
    """A score for each predictor that has a labelled photo to be judged on."""
    answered = photos[photos["is_answered"]]
    unbiased, agreed = answered[~answered["was_filtered"]], answered[answered["surface"] == answered["predicted_type"]]
    judged = [
        ("OSM", unbiased, "surface", "smoothness"),
        ("The model", unbiased, "predicted_type", "predicted_quality"),
        ("Both agree", agreed, "surface", "smoothness"),
    ]
    return [score for arguments in judged if (score := _score(*arguments))]


def _score(who: str, photos: pd.DataFrame, type_column: str, quality_column: str) -> Score | None:
    photos = photos[photos[type_column].notna()]
    usable = photos[photos["label"].notna()]
    if usable.empty:
        return None
    right = usable[type_column] == usable["surface_type"]
    graded = (right & (usable[quality_column] == usable["surface_quality"]))[usable[quality_column].notna()]
    by_type = {str(name): share for name, share in right.groupby(usable[type_column]).mean().items()}
    return Score(who, len(usable), len(usable) / len(photos), right.mean(), graded.mean(), by_type)
