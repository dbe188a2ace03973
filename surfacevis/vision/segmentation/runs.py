"""Training and evaluating from folders of pictures and masks. Each task passes in the part that is its own."""

from collections.abc import Callable
from pathlib import Path
from typing import Any, Protocol, TypeVar

import pandas as pd

from surfacevis.vision import modelfile, plots
from surfacevis.vision.segmentation.pairs import Prepare, read_pairs, read_split, unchanged


class Model(Protocol):
    history: modelfile.History

    def save(self, path: Path) -> None: ...


M = TypeVar("M", bound=Model)


def train_with(
    fit: Callable[..., M],
    images: Path,
    masks: Path,
    output: Path,
    *,
    prepare: Prepare = unchanged,
    val_images: Path | None = None,
    mask_threshold: int | None = None,
    **options: Any,
) -> M:
    """Read the folders, call `fit(pairs, validation pairs or None, output=output, **options)`, and save its model."""
    modelfile.guard_output(output)
    pairs, validation = read_split(images, masks, val_images, prepare=prepare, mask_threshold=mask_threshold)
    model = fit(pairs, validation, output=output, **options)
    model.save(output)
    return model


def evaluate_with(
    compare: Callable[..., pd.DataFrame],
    model: Model,
    images: Path,
    masks: Path,
    output: Path,
    *,
    prepare: Prepare = unchanged,
    mask_threshold: int | None = None,
    **options: Any,
) -> pd.DataFrame:
    """Read the folders, return the table of `compare(model, pairs, output, **options)`, and plot learning curves."""
    pairs = read_pairs(images, masks, prepare=prepare, mask_threshold=mask_threshold)
    table = compare(model, pairs, output, **options)
    plots.learning_curves(output / "learning-curves.png", model.history)
    return table
