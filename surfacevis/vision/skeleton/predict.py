"""Centre lines and their graph, for tiles or GeoTIFFs."""

from pathlib import Path
from typing import Any

import numpy as np

from surfacevis.vision.batch import Outcome
from surfacevis.vision.segmentation.maps import predict_maps
from surfacevis.vision.segmentation.model import Segmenter
from surfacevis.vision.skeleton.graph import trace
from surfacevis.vision.skeleton.lines import centre_lines, with_missed_roads
from surfacevis.vision.skeleton.model import grey

VIEWS = 4


def predict(
    model: Path, source: Path, output: Path, *, views: int = VIEWS, device: str = "auto", **options: Any
) -> Outcome:
    """The options and the files written are those of `predict_maps`."""
    segmenter = Segmenter.load(model, "skeleton", device)

    def to_lines(rgb: np.ndarray) -> np.ndarray:
        raster = grey(rgb)
        return centre_lines(with_missed_roads(segmenter.logits(raster, views=views), raster))

    return predict_maps(source, output, to_lines, trace, **options)
