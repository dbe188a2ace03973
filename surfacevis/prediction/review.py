"""Which labels a prediction casts doubt on, likeliest error first."""

import pandas as pd

from surfacevis.config.classes import Classes
from surfacevis.prediction import table

MAX_GRADES_OFF = 1


def type_suspects(labels: pd.DataFrame, predictions: pd.DataFrame, classes: Classes) -> pd.DataFrame:
    """Photos whose predicted type is not their label. The score is how much likelier the prediction is."""
    both = _side_by_side(labels, predictions)
    of_label = table.for_types(both, both["surface_type"], {t: table.probability_column(t) for t in classes.types})
    of_prediction = both["type_probability"].fillna(1)
    both["score"] = of_prediction - of_label.fillna(0)
    both["predicted_quality_value"] = both["quality_value"]
    return _ranked(both[both["predicted_type"].notna() & (both["predicted_type"] != both["surface_type"])])


def quality_suspects(labels: pd.DataFrame, predictions: pd.DataFrame, classes: Classes) -> pd.DataFrame:
    """Photos whose predicted quality is more than one grade better or worse than their label. The score is the gap."""
    both = _side_by_side(labels, predictions)
    given_label = table.for_types(both, both["surface_type"], {t: table.value_column(t) for t in classes.types})
    both["predicted_quality_value"] = value = given_label.fillna(both["quality_value"])
    both["predicted_quality"] = table.nearest_grades(both["surface_type"], value, classes)
    both["score"] = (value - table.ranks(both["surface_quality"], classes)).abs()
    return _ranked(both[both["score"] > MAX_GRADES_OFF])


def _side_by_side(labels: pd.DataFrame, predictions: pd.DataFrame) -> pd.DataFrame:
    predicted = predictions.rename(columns={"surface_type": "predicted_type", "surface_quality": "predicted_quality"})
    return labels[["image_id", "surface_type", "surface_quality"]].merge(predicted, on="image_id")


def _ranked(suspects: pd.DataFrame) -> pd.DataFrame:
    columns = ["image_id", "surface_type", "surface_quality", "predicted_type", "predicted_quality"]
    columns += ["predicted_quality_value", "predictor", "score"]
    return suspects.sort_values(["score", "image_id"], ascending=[False, True], ignore_index=True)[columns]
