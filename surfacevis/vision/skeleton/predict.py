"""Centre lines and their graph, for tiles or GeoTIFFs."""

from pathlib import Path
from typing import Any

import numpy as np

from surfacevis.progress import log
from surfacevis.vision.batch import Outcome
from surfacevis.vision.segmentation.maps import predict_maps
from surfacevis.vision.segmentation.model import Segmenter
from surfacevis.vision.skeleton.graph import trace
from surfacevis.vision.skeleton.lines import centre_lines
from surfacevis.vision.skeleton.model import grey

VIEWS = 4


def predict(
    model: Path, source: Path, output: Path, *, views: int = VIEWS, device: str = "auto", **options: Any
) -> Outcome:
    """The options and the files written are those of `predict_maps`."""
    segmenter = Segmenter.load(model, "skeleton", device)
    mostly_light = []

    def to_lines(rgb: np.ndarray) -> np.ndarray:
        raster = grey(rgb)
        mostly_light.append((raster > 127).mean() > 0.5)
        return centre_lines(segmenter.logits(raster, views=views), raster)

    outcome = predict_maps(source, output, to_lines, trace, **options)
    if any(mostly_light):
        log.warning("Part of %s is mostly light. Roads must be light on black: if yours are dark, invert it.", source)
    return outcome
