"""The pothole model's measures, beside baselines."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

import cv2
import numpy as np
import pandas as pd
from skimage.feature import hog
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.model_selection import KFold
from sklearn.svm import SVC

from surfacevis.progress import log, track
from surfacevis.vision import plots
from surfacevis.vision.potholes import boxes
from surfacevis.vision.potholes.detection import Detection
from surfacevis.vision.potholes.detector import Detector
from surfacevis.vision.potholes.model import Model, detect, load, read_sound_roads, shrink
from surfacevis.vision.potholes.predict import draw_boxes
from surfacevis.vision.scores import ratio, two_class_measures
from surfacevis.vision.segmentation.pairs import Pair, read_pairs
from surfacevis.vision.segmentation.runs import evaluate_with

_MAX_SVM_PHOTOS = 3000  # its time grows with the square
_FOLDS = 5


def evaluate(
    model: Path,
    images: Path,
    masks: Path,
    output: Path,
    *,
    train_images: Path | None = None,
    sound_roads: Path | None = None,
    mask_threshold: int | None = None,
    device: str = "auto",
) -> pd.DataFrame:
    """One column of measures a method; plots go to `output`.

    The baselines are fitted on `train_images`, whose masks are in the same folder. Without those they are
    cross-validated on the evaluated photos, which favours them. False alarms are measured on `sound_roads`.
    """
    training = read_pairs(train_images, masks, prepare=shrink, mask_threshold=mask_threshold) if train_images else None
    compare = partial(_compare, training=training, sound_roads=read_sound_roads(sound_roads) if sound_roads else [])
    return evaluate_with(
        compare, load(model, device), images, masks, output, prepare=shrink, mask_threshold=mask_threshold
    )


def _compare(
    model: Model, pairs: Sequence[Pair], output: Path, training: Sequence[Pair] | None, sound_roads: Sequence[Pair]
) -> pd.DataFrame:
    truth = [boxes.regions(pair.mask)[1] for pair in pairs]
    present = np.array([len(true) > 0 for true in truth])
    found = [detect(model, pair.picture, min_score=0) for pair in track(pairs, "Predicting")]
    table = {
        "model": measures(pairs, found, model.settings.crack_values if isinstance(model, Detector) else ()),
        "always no": two_class_measures(present, np.full(len(pairs), -1.0)) | {"union_box_iou": 0.0},
    }
    if sound_roads:
        table["model"] |= false_alarms([detect(model, pair.picture) for pair in track(sound_roads, "Sound roads")])
    if len(pairs) >= _FOLDS or training:
        margins, fixed = _baselines(pairs, training)
        table["one fixed box"] = {"union_box_iou": boxes.mean_union_iou(truth, fixed)}
        table["HOG + SVM"] = two_class_measures(present, margins)
    _draw(output, pairs, truth, [replace(each, boxes=_sure_boxes(each)) for each in found])
    return pd.DataFrame(table)


def measures(pairs: Sequence[Pair], found: Sequence[Detection], crack_values: Sequence[int] = ()) -> dict[str, float]:
    """Of detections made with a `min_score` of 0. Every photo is scored, also if its road is unfamiliar."""
    truth = [boxes.regions(pair.mask)[1] for pair in pairs]
    present = np.array([len(true) > 0 for true in truth])
    result = two_class_measures(present, np.array([each.score for each in found]) - 0.5) | {
        "union_box_iou": boxes.mean_union_iou(truth, [_sure_boxes(each) for each in found]),
        "average_precision_50": boxes.average_precision(
            truth, [each.boxes for each in found], [each.box_scores for each in found]
        ),
        "unfamiliar": float(np.mean([not each.is_familiar for each in found])),
    }
    if crack_values:
        cracked = np.array([np.isin(pair.others, crack_values).any() for pair in pairs])
        cracks = two_class_measures(cracked, np.array([each.crack_score for each in found]) - 0.5)
        result |= {f"crack_{name}": cracks[name] for name in ("precision", "recall", "roc_auc")}
    return result


def false_alarms(found: Sequence[Detection]) -> dict[str, float]:
    """The share of sound roads without an answer, and the shares of the others in which damage is found."""
    answered = [each for each in found if each.is_familiar]
    result = {
        "sound_unfamiliar": 1 - len(answered) / len(found),
        "false_potholes": ratio(sum(each.score >= 0.5 for each in answered), len(answered)),
    }
    if found[0].crack_score is not None:
        result["false_cracks"] = ratio(sum((each.crack_score or 0) >= 0.5 for each in answered), len(answered))
    return result


def _sure_boxes(found: Detection) -> np.ndarray:
    return found.boxes[found.box_scores >= 0.5]


def _baselines(pairs: Sequence[Pair], training: Sequence[Pair] | None) -> tuple[np.ndarray, list[np.ndarray]]:
    """For each pair, the SVM's margin and the fixed box."""
    everything = [*pairs, *(training or [])]
    if training:
        splits = [(np.arange(len(pairs), len(everything)), np.arange(len(pairs)))]
    else:
        log.info("The baselines are cross-validated on these photos. --train-images fits them on others.")
        splits = list(KFold(_FOLDS).split(pairs))
    features = np.array([_hog(pair.picture) for pair in track(everything, "HOG")], np.float32)
    sizes = [np.tile(pair.mask.shape[::-1], 2) for pair in everything]
    unions = [boxes.union(boxes.regions(pair.mask)[1]) / size for pair, size in zip(everything, sizes, strict=True)]
    present = np.array([len(union) > 0 for union in unions])
    margins, fixed = np.zeros(len(pairs)), []
    for train, test in splits:
        train = train[:: 1 + len(train) // _MAX_SVM_PHOTOS]
        margins[test] = _svm(features[train], present[train], features[test])
        candidates = np.concatenate([unions[index] for index in train])
        best = candidates[np.argsort(-boxes.overlaps(candidates, candidates).sum(axis=1))[:1]]
        fixed += [best * sizes[index] for index in test]
    return margins, fixed


def _hog(picture: np.ndarray) -> np.ndarray:
    grey = cv2.resize(cv2.cvtColor(picture, cv2.COLOR_RGB2GRAY), (96, 64), interpolation=cv2.INTER_AREA)
    return hog(grey, orientations=100, pixels_per_cell=(16, 16), cells_per_block=(2, 2))


def _svm(train: np.ndarray, present: np.ndarray, test: np.ndarray) -> np.ndarray:
    if present.all() or not present.any():
        return np.full(len(test), 1.0 if present.all() else -1.0)
    gamma = 1 / (train.shape[1] * train.var() + 1e-9)  # one matrix product is far faster than libsvm's own kernel
    machine = SVC(kernel="precomputed").fit(rbf_kernel(train, gamma=gamma), present)
    return machine.decision_function(rbf_kernel(test, train, gamma=gamma))


def _draw(output: Path, pairs: Sequence[Pair], truth: Sequence[np.ndarray], found: Sequence[Detection]) -> None:
    counts = np.zeros((2, 2), int)
    np.add.at(counts, ([int(len(true) > 0) for true in truth], [int(len(each.boxes) > 0) for each in found]), 1)
    plots.confusion_matrix(output / "confusion.png", counts, ["no pothole", "pothole"])
    shown = [index for index in range(len(pairs)) if len(truth[index]) or len(found[index].boxes)]
    panels = []
    for index in shown[:: max(1, len(shown) // 16)][:16]:
        picture = draw_boxes(draw_boxes(pairs[index].picture, truth[index], plots.GREEN), found[index].boxes, plots.RED)
        panels.append((f"{pairs[index].name}: score {found[index].score:.2f}", picture))
    plots.gallery(output / "boxes.png", panels, title="True boxes in green, predicted in red")
