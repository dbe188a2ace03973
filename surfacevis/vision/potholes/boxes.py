"""Boxes (x0, y0, x1, y1 in pixels, the far edges exclusive) and the measures on them."""

from collections.abc import Sequence

import cv2
import numpy as np


def regions(mask: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each pixel's 8-connected region, numbered from 1, and each region's box."""
    _, labels, stats, _ = cv2.connectedComponentsWithStats(mask.astype(np.uint8), connectivity=8)
    return labels, np.column_stack([stats[1:, :2], stats[1:, :2] + stats[1:, 2:4]])


def union(boxes: np.ndarray) -> np.ndarray:
    """One box round them all, as a list of one; of none if there are none."""
    return np.hstack([boxes[:, :2].min(axis=0), boxes[:, 2:].max(axis=0)])[None] if len(boxes) else boxes


def overlaps(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """The IoU of every box of the first list with every box of the second."""
    sides = np.minimum(first[:, None, 2:], second[:, 2:]) - np.maximum(first[:, None, :2], second[:, :2])
    shared = sides.clip(0).prod(axis=2)
    areas = [(boxes[:, 2:] - boxes[:, :2]).prod(axis=1) for boxes in (first, second)]
    return shared / (areas[0][:, None] + areas[1] - shared)


def mean_union_iou(truth: Sequence[np.ndarray], predicted: Sequence[np.ndarray]) -> float:
    """Over the frames that hold a pothole. A miss counts 0."""
    frames = zip(truth, predicted, strict=True)
    values = [overlaps(union(true), union(found)).max(initial=0) for true, found in frames if len(true)]
    return float(np.mean(values)) if values else np.nan


def average_precision(
    truth: Sequence[np.ndarray], predicted: Sequence[np.ndarray], scores: Sequence[np.ndarray], min_iou: float = 0.5
) -> float:
    """The area under the interpolated precision-recall curve. A true box is found once; a second hit is false."""
    ranked = []
    for true, found, confidence in zip(truth, predicted, scores, strict=True):
        free = overlaps(found, true)
        for index in np.argsort(-confidence):
            hit = free[index].max(initial=0) >= min_iou
            if hit:
                free[:, free[index].argmax()] = 0
            ranked.append((-confidence[index], hit))
    hits = np.array([hit for _, hit in sorted(ranked)], bool)
    precision = hits.cumsum() / np.arange(1, len(hits) + 1)
    total = sum(len(true) for true in truth)
    return float(np.maximum.accumulate(precision[::-1])[::-1][hits].sum() / total) if total else np.nan
