"""The centre-line model's measures on clean and distorted tiles, beside thinning; and the ablation."""

from collections.abc import Sequence
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from skimage.morphology import skeletonize

from surfacevis.errors import UserError
from surfacevis.progress import log, track
from surfacevis.vision import plots, scores
from surfacevis.vision.segmentation.model import Segmenter, fit, split_for_training
from surfacevis.vision.segmentation.pairs import Pair, read_split
from surfacevis.vision.segmentation.runs import evaluate_with
from surfacevis.vision.skeleton import distortions
from surfacevis.vision.skeleton.lines import centre_lines
from surfacevis.vision.skeleton.metrics import measure
from surfacevis.vision.skeleton.model import SKELETON, grey
from surfacevis.vision.skeleton.predict import VIEWS

_SHOWN = 4


def evaluate(
    model: Path, images: Path, masks: Path, output: Path, *, device: str = "auto", **options: Any
) -> pd.DataFrame:
    """One column of measures for each method and kind of input. The distortions are the same in every run."""
    segmenter = Segmenter.load(model, "skeleton", device)
    return evaluate_with(_compare, segmenter, images, masks, output, prepare=grey, **options)


def _compare(segmenter: Segmenter, pairs: Sequence[Pair], output: Path, views: int = VIEWS) -> pd.DataFrame:
    rng = np.random.default_rng(0)
    distorted = [Pair(pair.name, distortions.distort(pair.picture, rng), pair.mask) for pair in pairs]
    table = {}
    for kind, tiles in (("clean", pairs), ("distorted", distorted)):
        table[f"model, {kind}"], found = _score(segmenter, tiles, views)
        thinned = [skeletonize(tile.picture[..., 0] > 127) for tile in tiles]
        table[f"thinning, {kind}"] = measure([tile.mask for tile in tiles], thinned)
        _draw(output / f"{kind}.png", tiles, found)
    named = distortions.NOISES | distortions.BLURS
    grid = [(name, distortions.apply(each, pairs[0].picture, rng)) for name, each in named.items()]
    plots.gallery(output / "distortions.png", [("clean", pairs[0].picture), *grid])
    return pd.DataFrame(table)


def _score(model: Segmenter, tiles: Sequence[Pair], views: int) -> tuple[dict[str, float], list[np.ndarray]]:
    found, raw = [], []
    for tile in track(tiles, "Predicting"):
        logits = model.logits(tile.picture, views=views)
        found.append(centre_lines(logits, tile.picture))
        raw.append((scores.cross_entropy(tile.mask, logits), scores.dice(tile.mask, logits > 0)))
    loss, dice = np.mean(raw, axis=0).tolist()
    return {"bce_loss": loss, "dice_before_thinning": dice, **measure([tile.mask for tile in tiles], found)}, found


def _draw(path: Path, tiles: Sequence[Pair], found: Sequence[np.ndarray]) -> None:
    panels = []
    for tile, lines in list(zip(tiles, found, strict=True))[:: 1 + len(tiles) // _SHOWN]:
        both = plots.overlay(np.zeros((*lines.shape, 3), np.uint8), tile.mask, lines, 1)
        panels += [(tile.name, tile.picture), ("predicted", lines), ("true", tile.mask)]
        panels.append((f"Dice {scores.dice(tile.mask, lines):.2f}", both))
    plots.gallery(path, panels, title="Green: both. Red: only predicted. Blue: only true.")


def ablate(
    images: Path,
    masks: Path,
    *,
    losses: Sequence[str],
    epochs: Sequence[int],
    val_images: Path | None = None,
    mask_threshold: int | None = None,
    **options: Any,
) -> pd.DataFrame:
    """Train once for each loss and number of epochs, without early stopping. One column of validation measures each."""
    pairs, held = read_split(images, masks, val_images, prepare=grey, mask_threshold=mask_threshold)
    training, validation = split_for_training(pairs, held, options.get("val_share", SKELETON.defaults.val_share))
    if not validation:
        raise UserError(
            "There are no validation tiles to compare the models on. Give --val-images, or raise --val-share."
        )
    table = {}
    for loss, count in product(losses, epochs):
        log.info("Training with the loss %s for %d epochs.", loss, count)
        model = fit(SKELETON, training, validation, loss=loss, epochs=count, patience=None, **options)
        table[f"{loss}, {count}"], _ = _score(model, validation, VIEWS)
    return pd.DataFrame(table)
