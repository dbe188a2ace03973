"""The pothole model is a segmenter. Boxes, scores and the answer for the photo all come from its map."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import cv2
import numpy as np
from scipy.special import expit

from surfacevis.progress import log
from surfacevis.vision import augment, modelfile
from surfacevis.vision.potholes import boxes
from surfacevis.vision.scores import dice
from surfacevis.vision.segmentation.model import Crop, Kind, Segmenter, Settings, fit
from surfacevis.vision.segmentation.pairs import Pair, read_split

LONG_SIDE = 512
OUTLINE_LOGIT = -1.0  # until one is fitted
_OUTLINES = (-1.0, 0.0, -2.0, -3.0, -4.0, -5.0)
_PASTE_PROBABILITY = 0.3
_MIN_FRAMES_TO_CALIBRATE = 10  # of each kind


@dataclass(frozen=True)
class Detection:
    score: float  # the probability that the photo shows a pothole
    mask: np.ndarray
    boxes: np.ndarray  # surest first
    box_scores: np.ndarray


def shrink(picture: np.ndarray, long_side: int | None = LONG_SIDE) -> np.ndarray:
    """A photo at the size that the network sees, or another. It is never enlarged."""
    factor = long_side / max(picture.shape[:2]) if long_side else 1
    if factor >= 1:
        return picture
    size = [max(1, round(side * factor)) for side in picture.shape[1::-1]]
    return cv2.resize(picture, size, interpolation=cv2.INTER_AREA)


def detect(model: Segmenter, picture: np.ndarray, min_score: float = 0.5) -> Detection:
    """The potholes in an RGB photo of any size, in its own pixels."""
    logits = model.logits(shrink(picture, model.settings.long_side))
    return from_logits(logits, picture.shape[:2], min_score, **model.fitted)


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


def _sample(pair: Pair, size: int, rng: np.random.Generator, auxiliary_maps: int = 0) -> Crop:
    """The target's first layer is the potholes. The others are the bits of what else the mask marks."""
    centres = [augment.random_centre(pair.mask.shape, size, rng) for _ in range(3)]
    centre = max(centres, key=lambda point: point[1])  # the lowest: the sky and the far road teach little
    if rng.random() < 0.7 and len(found := boxes.regions(pair.mask)[1]):  # potholes are under 1% of pixels
        box = rng.choice(found)
        centre = rng.uniform(box[:2], box[2:]) + rng.uniform(-0.35, 0.35, 2) * size
    layers = np.dstack([pair.mask, *((pair.others & (1 << bit)) > 0 for bit in range(auxiliary_maps))])
    picture, layers = augment.warp(pair.picture, layers, centre, size, rng, degrees=7, zoom=1.5, shear=0.2)
    picture = augment.refocus(augment.relight(picture, rng, 0.5), rng)
    return augment.shade(picture, rng) if rng.random() < 0.35 else picture, np.atleast_3d(layers)


def _copy_paste(crops: list[Crop], rng: np.random.Generator) -> list[Crop]:
    """Put some potholes on other roads too, or the network learns which roads have them."""
    donors, mixed = [crop for crop in crops if crop[1][..., 0].any()], []
    for picture, layers in crops:
        if donors and rng.random() < _PASTE_PROBABILITY:
            source, donated = donors[rng.integers(len(donors))]
            picture = augment.paste(picture, source, donated[..., 0])
            layers = np.where(donated[..., :1] > layers[..., :1], donated, layers)
        mixed.append((picture, layers))
    return mixed


def _measure(pairs: Sequence[Pair], logits: Sequence[np.ndarray]) -> dict[str, float]:
    from sklearn.metrics import roc_auc_score

    truth = [boxes.regions(pair.mask)[1] for pair in pairs]
    present = [len(true) > 0 for true in truth]
    measures = {}
    if any(present):
        measures["union_iou"] = boxes.mean_union_iou(truth, [from_logits(each, each.shape).boxes for each in logits])
    if any(present) and not all(present):
        measures["roc_auc"] = roc_auc_score(present, [each.max() for each in logits])
    return measures | {"score": float(np.mean(list(measures.values())))} if measures else {}


POTHOLES = Kind(
    "potholes",
    Settings(
        "timm/convnext_atto.d2_in1k",
        epochs=12,
        learning_rate=2e-3,
        backbone_rate=0.2,
        freeze_depthwise=True,
        crop=192,
        coverage=1,
        loss="combined with peaks",
        deepest=32,
        long_side=LONG_SIDE,
    ),
    _sample,
    _measure,
    weight=lambda pair: 3.0 if pair.mask.any() else 1.0,
    mix=_copy_paste,
)


def train(
    images: Path,
    masks: Path,
    output: Path,
    *,
    val_images: Path | None = None,
    mask_threshold: int | None = None,
    **options: Any,
) -> Segmenter:
    """Train, calibrate the scores on the validation photos, and save. The options are those of `fit`."""
    modelfile.guard_output(output)
    prepare = partial(shrink, long_side=options.get("long_side", LONG_SIDE))
    pairs, held = read_split(images, masks, val_images, prepare=prepare, mask_threshold=mask_threshold)
    auxiliary_maps = max(int(np.max(pair.others)) for pair in pairs).bit_length()
    if auxiliary_maps:
        log.info("The masks' lower values mark other things. Those are learnt too, to tell them from potholes.")
    kind = replace(POTHOLES, sample=partial(_sample, auxiliary_maps=auxiliary_maps))
    model, validation = fit(kind, pairs, held, output=output, hints=auxiliary_maps, **options)
    model.fitted = calibrate([pair.mask for pair in validation], [model.logits(pair.picture) for pair in validation])
    model.save(output)
    return model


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
    found = [from_logits(each, each.shape, **fitted).mask for each in logits]
    return dice(np.concatenate(masks, axis=None), np.concatenate(found, axis=None))
