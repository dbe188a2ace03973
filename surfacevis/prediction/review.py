"""The labels that predictions contradict, with the most likely errors first."""

import pandas as pd

from surfacevis.config.classes import Classes
from surfacevis.prediction import table
from surfacevis.prediction.measures import join_predictions, value_given_label

MAX_DOUBTED_SHARE = 1 / 3
FEW_DOUBTS = 20  # so few take people only minutes, and their share says little


def doubts_too_many(doubted: int, checked: int) -> bool:
    """People are rarely wrong this often, so the mistakes are mostly the model's own."""
    return doubted > max(FEW_DOUBTS, MAX_DOUBTED_SHARE * checked)


def type_suspects(labels: pd.DataFrame, predictions: pd.DataFrame, classes: Classes) -> pd.DataFrame:
    """Photos whose predicted type is not their label. The score is how much likelier the prediction is."""
    both = join_predictions(labels, predictions)
    of_label = table.for_types(both, both["surface_type"], {t: table.probability_column(t) for t in classes.types})
    of_prediction = both["type_probability"].fillna(1)
    both["score"] = of_prediction - of_label.fillna(0)
    both["predicted_quality_value"] = both["quality_value"]
    differs = both["predicted_type"].notna() & (both["predicted_type"] != both["surface_type"])
    return _ranked(both[differs & table.could_predict(both, both["surface_type"])])


def quality_suspects(
    labels: pd.DataFrame, predictions: pd.DataFrame, classes: Classes, grades_off: float = 1
) -> pd.DataFrame:
    """Photos whose predicted quality is more than one grade better or worse than their label. The score is the gap."""
    both = join_predictions(labels, predictions)
    both["predicted_quality_value"] = value = value_given_label(both, classes)
    both["predicted_quality"] = table.nearest_grades(both["surface_type"], value, classes)
    both["score"] = (value - table.ranks(both["surface_quality"], classes)).abs()
    return _ranked(both[both["score"] > grades_off])


def _ranked(suspects: pd.DataFrame) -> pd.DataFrame:
    columns = ["image_id", "surface_type", "surface_quality", "predicted_type", "predicted_quality"]
    columns += ["predicted_quality_value", "predictor", "score"]
    return suspects.sort_values(["score", "image_id"], ascending=[False, True], ignore_index=True)[columns]
