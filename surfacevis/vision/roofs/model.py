"""The roof model: its settings and its augmentation."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from surfacevis.progress import log
from surfacevis.vision import augment
from surfacevis.vision.roofs import check
from surfacevis.vision.scores import iou
from surfacevis.vision.segmentation.model import Kind, Segmenter, Settings, fit
from surfacevis.vision.segmentation.pairs import Pair
from surfacevis.vision.segmentation.runs import train_with

_MIN_TILES_TO_HOLD_OUT = 60


def _sample(pair: Pair, size: int, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    centre = augment.random_centre(pair.mask.shape, size, rng)
    picture, mask = augment.warp(pair.picture, pair.mask, centre, size, rng, degrees=180, zoom=1.25, shear=0.08)
    picture = augment.relight(picture, rng, 0.35)
    return augment.shade(picture, rng) if rng.random() < 0.3 else picture, mask


ROOFS = Kind(
    "roofs",
    Settings(
        "timm/convnext_atto.d2_in1k",
        epochs=10,
        learning_rate=2e-3,
        backbone_rate=0.2,
        crop=128,
        coverage=5,
        batch=4,
        patience=5,
        val_share=0.1,
    ),
    _sample,
    iou,
)


def train(images: Path, masks: Path, output: Path, **options: Any) -> Segmenter:
    """Check the masks, train without the suspect ones, and save. The options are those of `train_with` and `fit`."""
    return train_with(_check_and_fit, images, masks, output, **options)


def _check_and_fit(
    pairs: Sequence[Pair], validation: Sequence[Pair] | None, *, keep_suspects: bool = False, **options: Any
) -> Segmenter:
    table = check.check_pairs(pairs)
    log.info("%s", check.describe(table))
    if not keep_suspects and table["problem"].any():
        log.warning("The suspect masks are left out. --keep-suspects trains on them too.")
        pairs = [pair for pair, problem in zip(pairs, table["problem"], strict=True) if not problem]
    if len(pairs) < _MIN_TILES_TO_HOLD_OUT and validation is None and not {"val_share", "patience"} & set(options):
        log.info("There are too few tiles to keep some for validation, so all are used. --val-share changes that.")
        options["val_share"] = 0
    return fit(ROOFS, pairs, validation, **options)
