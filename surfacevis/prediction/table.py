"""The `predictions` table: one row a photo, whoever predicted it."""

from collections.abc import Callable

import numpy as np
import pandas as pd

from surfacevis.config.classes import Classes

UNKNOWN_TYPES = "unknown_types"
FAMILIARITY = "familiarity"  # from 0 to 1: how like the photos that the model learnt from
LEARNT_FROM = "learnt_from"  # in words
MISS_RATES = "miss_rates"  # the share of each type's and class's held-out labels that got another type
COLUMNS = {
    "image_id": "str",
    "predictor": "str",
    "surface_type": "str",
    "type_probability": "float64",
    "surface_quality": "str",
    "quality_value": "float64",  # on the scale of `Classes.rank`
    "usable_probability": "float64",  # null: the predictor cannot tell
    UNKNOWN_TYPES: "str",  # the types that the predictor had no labels for, with spaces between
}
REJECTIONS = ["no_street", "not_recognizable", "other"]  # the reasons for `unusable` that are a verdict on the photo
MIN_LABELS = 10
POOL = 2000  # the most photos without a label that a model learns from. More would add minutes, and little else
MIN_EXAMPLES = 3  # of a type, and of a type's qualities


def enough_to_train(labels: pd.DataFrame) -> bool:
    counts = labels["surface_type"].value_counts()
    return counts[counts >= MIN_EXAMPLES].sum() >= MIN_LABELS


def probability_column(type_or_quality: str) -> str:
    """A quality's probability is the one given the predicted type."""
    return f"p_{type_or_quality}"


def could_predict(predictions: pd.DataFrame, types: pd.Series) -> pd.Series:
    """Whether each row's predictor knows that row's type. If it does not, its disagreement means nothing."""
    unknown = predictions[UNKNOWN_TYPES].fillna("")
    knows = [kind not in names.split() for kind, names in zip(types.astype("str").fillna(""), unknown, strict=True)]
    return pd.Series(knows, index=predictions.index, dtype=bool)


def write_miss_rates(rates: dict[str, float]) -> str:
    return " ".join(f"{name}={rate:.2f}" for name, rate in rates.items())


def read_miss_rates(text: str) -> dict[str, float]:
    return {name: float(rate) for name, _, rate in (entry.partition("=") for entry in text.split())}


def value_column(surface_type: str) -> str:
    """The quality value that a photo has if it is of this type."""
    return f"value_if_{surface_type}"


def complete(predictions: pd.DataFrame) -> pd.DataFrame:
    """With every one of `COLUMNS` first, null where the predictor does not give it."""
    others = [name for name in predictions.columns if name not in COLUMNS]
    return predictions.reindex(columns=[*COLUMNS, *others]).astype(COLUMNS).reset_index(drop=True)


def latest(tables: list[pd.DataFrame]) -> pd.DataFrame:
    """Each photo's last prediction. One of a quality alone adds to an earlier type, instead of erasing it."""
    rows = complete(pd.concat(tables, ignore_index=True) if tables else pd.DataFrame())
    typed = rows[rows["surface_type"].notna()].drop_duplicates("image_id", keep="last").set_index("image_id")
    last = rows.drop_duplicates("image_id", keep="last").set_index("image_id")
    alone = last["surface_type"].isna()
    return complete(
        pd.concat([last[~alone], last[alone].combine_first(typed.reindex(last.index[alone]))]).reset_index()
    )


def with_missing(
    known: pd.DataFrame, photos: pd.DataFrame, predict: Callable[[pd.DataFrame], pd.DataFrame]
) -> pd.DataFrame:
    """The known rows of these photos, and new rows for the others. `predict` is called only if there are any."""
    wanted, have = photos["image_id"].astype(object), known["image_id"].astype(object)
    known, missing = known[have.isin(wanted)], photos[~wanted.isin(have)]
    return pd.concat([known, predict(missing)], ignore_index=True) if len(missing) else known.reset_index(drop=True)


def for_types(predictions: pd.DataFrame, types: pd.Series, columns: dict[str, str]) -> pd.Series:
    """For each row, the value in the column that belongs to its type; null where there is none."""
    values = pd.Series(np.nan, index=predictions.index)
    for surface_type, column in columns.items():
        if column in predictions:
            values = values.mask(types == surface_type, predictions[column])
    return values


def ranks(qualities: pd.Series, classes: Classes) -> pd.Series:
    return qualities.map({quality: classes.rank(quality) for quality in classes.qualities}).astype(float)


def nearest_grades(types: pd.Series, values: pd.Series, classes: Classes) -> pd.Series:
    """The grade nearest to each value, among those that exist for the type. Between two, the worse."""
    grades = pd.Series(None, index=values.index, dtype="str")
    for surface_type, valid in [*classes.types.items(), (None, classes.qualities)]:
        rows = values.notna() & (types.isna() if surface_type is None else types == surface_type)
        worst_first = sorted(valid, key=classes.rank, reverse=True)
        gaps = np.abs(values[rows].to_numpy()[:, None] - [classes.rank(grade) for grade in worst_first])
        grades[rows] = np.array(worst_first)[gaps.argmin(axis=1)]
    return grades
