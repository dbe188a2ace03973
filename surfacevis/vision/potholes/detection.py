"""From a map of logits to what is reported: outlines, boxes, scores and the answer for the photo."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import cv2
import numpy as np
from scipy.special import expit

from surfacevis.progress import log
from surfacevis.vision.potholes import boxes
from surfacevis.vision.scores import dice

OUTLINE_LOGIT = -1.0  # until one is fitted
_OUTLINES = (-1.0, 0.0, -2.0, -3.0, -4.0, -5.0)
_MIN_FRAMES_TO_CALIBRATE = 10  # of each kind


@dataclass(frozen=True)
class Detection:
    score: float  # the probability that the photo shows a pothole
    mask: np.ndarray
    boxes: np.ndarray  # surest first
    box_scores: np.ndarray
    crack_score: float | None = None  # None if the model has not learnt cracks
    is_familiar: bool = True  # if not, the road is unlike those in training, and the rest is only a guess


def from_logits(
    logits: np.ndarray,
    shape: tuple[int, ...],
    min_score: float = 0.5,
    slope: float = 1.0,
    offset: float = 0.0,
    outline: float = OUTLINE_LOGIT,
) -> Detection:
    """A region's score is its peak, calibrated, and the photo's is the highest of all. Weaker regions are dropped."""
    scores = expit(slope * logits.astype(float) + offset)
    labels, found = boxes.regions((logits > outline) | (scores >= 0.5))
    peaks = np.zeros(len(found) + 1)
    np.maximum.at(peaks, labels[labels > 0], scores[labels > 0])
    kept = np.array([index for index in np.argsort(-peaks[1:]) if peaks[index + 1] >= min_score], int)
    mask = cv2.resize(np.isin(labels, kept + 1).astype(np.uint8) * 255, shape[::-1]) > 127
    scale = np.tile(np.divide(shape, logits.shape)[::-1], 2)
    return Detection(float(scores.max()), mask, np.rint(found[kept] * scale).astype(int), peaks[kept + 1])


def calibrate(masks: Sequence[np.ndarray], logits: Sequence[np.ndarray]) -> dict[str, float]:
    """Platt scaling from a photo's peak logit to the probability that it shows a pothole, and the best outline."""
    from sklearn.linear_model import LogisticRegression

    present = np.array([mask.any() for mask in masks], bool)
    if min(present.sum(), (~present).sum()) >= _MIN_FRAMES_TO_CALIBRATE:
        line = LogisticRegression().fit([[each.max()] for each in logits], present)
        if line.coef_[0, 0] > 0:
            scaling = {"slope": float(line.coef_[0, 0]), "offset": float(line.intercept_[0])}
            choices = [scaling | {"outline": outline} for outline in _OUTLINES]
            return max(choices, key=partial(_pooled_dice, masks, logits))
    log.warning(
        "The scores are not calibrated: that takes %d validation photos with a pothole and %d without, told apart.",
        *[_MIN_FRAMES_TO_CALIBRATE] * 2,
    )
    return {}


def _pooled_dice(masks: Sequence[np.ndarray], logits: Sequence[np.ndarray], fitted: dict[str, float]) -> float:
    found = [from_logits(each, mask.shape, **fitted).mask for mask, each in zip(masks, logits, strict=True)]
    return dice(np.concatenate(masks, axis=None), np.concatenate(found, axis=None))
