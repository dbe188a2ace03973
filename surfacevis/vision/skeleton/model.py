"""The centre-line model: its settings and its augmentation."""

from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from surfacevis.vision import augment
from surfacevis.vision.scores import dice
from surfacevis.vision.segmentation.model import Kind, Segmenter, Settings, fit
from surfacevis.vision.segmentation.pairs import Pair
from surfacevis.vision.segmentation.runs import train_with
from surfacevis.vision.skeleton.distortions import distort


def grey(picture: np.ndarray) -> np.ndarray:
    """The brightest channel, so that roads may be drawn in any colour on black. A raster of 0 and 1 is scaled up."""
    brightest = picture.max(axis=2, keepdims=True)
    return brightest * 255 if brightest.max() == 1 else brightest


def _sample(pair: Pair, size: int, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    # Only whole-pixel moves: any other would smear a line that is one pixel wide.
    left, top = (augment.random_centre(pair.mask.shape, size, rng) - size / 2).astype(int).clip(0)
    window = np.s_[top : top + size, left : left + size]
    both = np.dstack([pair.picture[window], pair.mask[window]])
    both = np.pad(both, [(0, size - both.shape[0]), (0, size - both.shape[1]), (0, 0)])
    both = augment.quarter_turn(both, int(rng.integers(8)))
    return distort(both[..., :1], rng) if rng.random() < 0.85 else both[..., :1], both[..., 1].astype(np.float32)


SKELETON = Kind(
    "skeleton",
    Settings(None, epochs=8, learning_rate=6e-3, crop=96, coverage=3, batch=8, patience=5, channels=1),
    _sample,
    dice,
    weight=lambda pair: 0.01 + float(pair.mask.mean()),
)


def train(images: Path, masks: Path, output: Path, **options: Any) -> Segmenter:
    """Train on clean rasters, adding noise and blur, and save. The options are those of `train_with` and `fit`."""
    return train_with(partial(fit, SKELETON), images, masks, output, prepare=grey, **options)
