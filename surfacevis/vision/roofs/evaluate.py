"""The roof model's measures, with and without post-processing, beside the empty mask."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import cv2
import numpy as np
import pandas as pd
import rasterio.features
import shapely

from surfacevis.progress import track
from surfacevis.tabular import write_table
from surfacevis.vision import plots, scores
from surfacevis.vision.roofs.outlines import polygons, tidy
from surfacevis.vision.roofs.predict import VIEWS
from surfacevis.vision.segmentation.model import Segmenter
from surfacevis.vision.segmentation.pairs import Pair
from surfacevis.vision.segmentation.runs import evaluate_with

_SHOWN = 10
_ENLARGE = 2


def evaluate(
    model: Path, images: Path, masks: Path, output: Path, *, device: str = "auto", **options: Any
) -> pd.DataFrame:
    """One column of measures a method, each a mean over tiles. Plots and each tile's measures go to `output`."""
    return evaluate_with(_compare, Segmenter.load(model, "roofs", device), images, masks, output, **options)


def _compare(segmenter: Segmenter, pairs: Sequence[Pair], output: Path, views: int = VIEWS) -> pd.DataFrame:
    rows, found = [], []
    for pair in track(pairs, "Predicting"):
        raw = segmenter.logits(pair.picture, views=views) > 0
        found.append(mask := tidy(raw))
        roofs = polygons(mask)
        drawn = rasterio.features.rasterize(roofs, mask.shape) > 0 if roofs else mask
        for method, predicted in {"model": mask, "not tidied": raw, "polygons": drawn, "no roofs": raw & False}.items():
            overlap = {"iou": scores.iou(pair.mask, predicted), "dice": scores.dice(pair.mask, predicted)}
            rows.append({"tile": pair.name, "method": method, **overlap, "accuracy": (pair.mask == predicted).mean()})
    tiles = pd.DataFrame(rows)
    write_table(tiles, output / "tiles.csv")
    _draw(output, pairs, found, tiles.loc[tiles["method"] == "model", "iou"].to_numpy())
    return tiles.drop(columns="tile").groupby("method", sort=False).mean().T.rename_axis(columns=None)


def _draw(output: Path, pairs: Sequence[Pair], found: Sequence[np.ndarray], ious: np.ndarray) -> None:
    order = np.argsort(-ious)
    count = min(_SHOWN, (len(order) + 1) // 2)
    for name, shown in (("best", order[:count]), ("worst", order[::-1][:count])):
        overlays = [
            (f"{pairs[i].name}: IoU {ious[i]:.2f}", plots.overlay(pairs[i].picture, pairs[i].mask, found[i], 0.4))
            for i in shown
        ]
        title = f"The {name} tiles. Green: right. Red: not labelled. Blue: missed."
        plots.gallery(output / f"{name}.png", overlays, columns=5, title=title)
    outlined = [(pairs[i].name, _outlined(pairs[i].picture, found[i])) for i in order[:: 1 + len(order) // 12]]
    plots.gallery(output / "outlines.png", outlined, title="Predicted polygons")


def _outlined(picture: np.ndarray, mask: np.ndarray) -> np.ndarray:
    enlarged = cv2.resize(picture, None, fx=_ENLARGE, fy=_ENLARGE)
    rings = [
        np.rint(shapely.get_coordinates(ring) * _ENLARGE) for roof in polygons(mask) for ring in shapely.get_rings(roof)
    ]
    return cv2.polylines(enlarged, [ring.astype(np.int32) for ring in rings], True, plots.YELLOW, 2, cv2.LINE_AA)
