"""Roof masks and polygons for tiles or GeoTIFFs."""

from pathlib import Path
from typing import Any

from surfacevis.vision.batch import Outcome
from surfacevis.vision.roofs.outlines import outlines, tidy
from surfacevis.vision.segmentation.maps import predict_maps
from surfacevis.vision.segmentation.model import Segmenter

VIEWS = 4


def predict(
    model: Path, source: Path, output: Path, *, views: int = VIEWS, device: str = "auto", **options: Any
) -> Outcome:
    """The options and the files written are those of `predict_maps`."""
    segmenter = Segmenter.load(model, "roofs", device)
    return predict_maps(source, output, lambda rgb: tidy(segmenter.logits(rgb, views=views) > 0), outlines, **options)
