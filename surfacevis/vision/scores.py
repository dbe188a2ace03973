"""Measures that several models share. What is undefined, such as precision with nothing predicted, is NaN."""

import numpy as np


def iou(truth: np.ndarray, predicted: np.ndarray) -> float:
    """Two empty masks agree fully."""
    union = np.count_nonzero(truth | predicted)
    return np.count_nonzero(truth & predicted) / union if union else 1.0


def dice(truth: np.ndarray, predicted: np.ndarray) -> float:
    overlap = iou(truth, predicted)
    return 2 * overlap / (1 + overlap)


def cross_entropy(truth: np.ndarray, logits: np.ndarray) -> float:
    return float(np.logaddexp(0, np.where(truth, -logits, logits)).mean())


def ratio(part: float, whole: float) -> float:
    return float(part / whole) if whole else np.nan


def two_class_measures(truth: np.ndarray, margins: np.ndarray) -> dict[str, float]:
    """A margin of 0 or more says yes."""
    from sklearn.metrics import roc_auc_score

    said = margins >= 0
    recall, specificity = ratio((said & truth).sum(), truth.sum()), ratio((~said & ~truth).sum(), (~truth).sum())
    return {
        "accuracy": float((said == truth).mean()),
        "balanced_accuracy": (recall + specificity) / 2,
        "precision": ratio((said & truth).sum(), said.sum()),
        "recall": recall,
        "roc_auc": float(roc_auc_score(truth, margins)) if 0 < truth.sum() < len(truth) else np.nan,
    }
