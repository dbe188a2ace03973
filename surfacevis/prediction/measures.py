"""The paper's measures for type and quality, and what one would score without looking at a photo."""

from typing import Any

import numpy as np
import pandas as pd

from surfacevis.config.classes import Classes
from surfacevis.prediction import table

Scores = dict[str, Any]
TOO_FEW = 20  # fewer photos than this cannot show how good a model is
_FEW = 10  # a share or a correlation of fewer photos says nothing


def class_counts(labels: pd.DataFrame) -> dict[str, int]:
    """Photos for each `type/quality`; `type/` for those without a quality."""
    names = labels["surface_type"].astype("str") + "/" + labels["surface_quality"].astype("str").fillna("")
    return {str(name): int(count) for name, count in names.value_counts().sort_index().items()}


def join_predictions(labels: pd.DataFrame, predictions: pd.DataFrame) -> pd.DataFrame:
    """The photos that have both, with `predicted_type` and `predicted_quality` beside the label."""
    predicted = predictions.rename(columns={"surface_type": "predicted_type", "surface_quality": "predicted_quality"})
    return labels.filter(["image_id", "surface_type", "surface_quality", "path"]).merge(predicted, on="image_id")


def value_given_label(both: pd.DataFrame, classes: Classes) -> pd.Series:
    """The quality value for the labelled type, where the predictor gives one for each type."""
    columns = {kind: table.value_column(kind) for kind in classes.types}
    each = table.for_types(both, both["surface_type"], columns)
    return each.where(both.filter(columns.values()).notna().any(axis=1), both["quality_value"])


def confusion(both: pd.DataFrame, classes: Classes) -> pd.DataFrame:
    """Rows are the labels, columns the predictions."""
    counts = pd.crosstab(both["surface_type"], both["predicted_type"])
    return counts.reindex(index=list(classes.types), columns=list(classes.types), fill_value=0)


def measure(labels: pd.DataFrame, predictions: pd.DataFrame, classes: Classes) -> Scores:
    """Groups of measures, as JSON. Labels without a type are rejected photos, and count only for `usable`."""
    everything = join_predictions(labels, predictions)
    both = everything.dropna(subset=["surface_type", "predicted_type"])
    scores = {
        "type": _type_scores(both, classes),
        "quality": _quality_scores(both, value_given_label(both, classes), both["surface_type"], classes),
        "quality_after_type": _quality_scores(both, both["quality_value"], both["predicted_type"], classes),
        "usable": _usable_scores(everything.dropna(subset="usable_probability")),
    }
    return {
        group: {name: round(float(value), 4) for name, value in values.items() if np.isfinite(value)}
        for group, values in scores.items()
        if values
    }


def baseline(labels: pd.DataFrame, training_counts: dict[str, int], classes: Classes) -> Scores:
    """Always the commonest type of the training labels, and for each type its commonest grade."""
    counts = pd.Series({tuple(name.split("/")): count for name, count in training_counts.items()})
    commonest = counts.groupby(level=0).sum().idxmax()
    graded = counts[counts.index.get_level_values(1) != ""]
    ranks = {kind: classes.rank(grade) for kind, grade in graded.sort_values(kind="stable").index}
    guess = {table.value_column(kind): rank for kind, rank in ranks.items()}
    guess |= {"surface_type": commonest, "quality_value": ranks.get(commonest, np.nan)}
    return measure(labels, table.complete(labels[["image_id"]].assign(**guess)), classes)


def miss_rates(labels: pd.DataFrame, predictions: pd.DataFrame) -> dict[str, float]:
    """For each type, and each class with enough labels, the share that was taken for another type.

    A type that no held-out fold could predict counts as always missed.
    """
    both = labels.dropna(subset="surface_type").merge(
        predictions[["image_id", "surface_type"]], "left", on="image_id", suffixes=("", "_said")
    )
    missed = both["surface_type"] != both["surface_type_said"]
    by_class = missed.groupby(both["surface_type"].astype("str") + "/" + both["surface_quality"].astype("str"))
    rates = pd.concat([missed.groupby(both["surface_type"]).mean(), by_class.mean()[by_class.size() >= _FEW]])
    return {str(name): round(float(rate), 2) for name, rate in rates.items()}


def meaningful(scores: Scores, labels: pd.DataFrame) -> Scores:
    """Drop the type scores if there is only one type, and the quality scores if each type has only one grade."""
    varies = {
        "type": labels["surface_type"].nunique() > 1,
        "quality": (labels.groupby("surface_type")["surface_quality"].nunique() > 1).any(),
    }
    return {group: values for group, values in scores.items() if varies.get(group.partition("_")[0], True)}


def _type_scores(both: pd.DataFrame, classes: Classes) -> dict[str, float]:
    if both.empty:
        return {}
    counts = confusion(both, classes)
    support, right = counts.sum(axis=1), np.diag(counts)
    f1 = (2 * right / (support + counts.sum(axis=0)))[support > 0]
    return {
        "photos": len(both),
        "accuracy": right.sum() / len(both),
        "macro_f1": f1.mean(),
        "weighted_f1": (f1 * support).sum() / len(both),
        "calibration_error": calibration_error(
            both["type_probability"], both["surface_type"] == both["predicted_type"]
        ),
        **f1.add_prefix("f1_"),
    }


def calibration_error(probabilities: pd.Series, is_correct: pd.Series) -> float:
    """The expected calibration error (ECE), with ten bins of probability."""
    gaps = (probabilities - is_correct).groupby((probabilities * 10).clip(upper=9.5) // 1).sum()
    return gaps.abs().sum() / probabilities.count() if probabilities.count() else np.nan


def _quality_scores(both: pd.DataFrame, values: pd.Series, types: pd.Series, classes: Classes) -> dict[str, float]:
    truth = table.ranks(both["surface_quality"], classes)
    grades = table.ranks(table.nearest_grades(types, values, classes), classes)
    pairs = pd.DataFrame({"truth": truth, "value": values, "grade": grades, "type": both["surface_type"]}).dropna()
    if pairs.empty:
        return {}
    errors, grades_off = pairs["value"] - pairs["truth"], (pairs["grade"] - pairs["truth"]).abs()
    return {
        "photos": len(pairs),
        "accuracy": (grades_off == 0).mean(),
        "within_one": (grades_off <= 1).mean(),
        "mae": errors.abs().mean(),
        "rmse": (errors**2).mean() ** 0.5,
        "spearman": _spearman(pairs),
        **{f"spearman_{kind}": _spearman(part) for kind, part in pairs.groupby("type")},
    }


def _spearman(pairs: pd.DataFrame) -> float:
    """NaN if no type has two grades, because the correlation would then only measure the types."""
    if len(pairs) < _FEW or pairs.groupby("type")["truth"].nunique().max() < 2:
        return np.nan
    return pairs[["truth", "value"]].corr("spearman").iloc[0, 1]


def _usable_scores(both: pd.DataFrame) -> dict[str, float]:
    usable, discarded = both["surface_type"].notna(), both["usable_probability"] < 0.5
    if usable.all():
        return {}
    return {
        "photos": len(both),
        "unusable_caught": discarded[~usable].mean(),
        "usable_lost": discarded[usable].mean(),
        "calibration_error": calibration_error(both["usable_probability"], usable),
    }
