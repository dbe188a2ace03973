"""Centre lines and their graph, for tiles or GeoTIFFs."""

from pathlib import Path
from typing import Any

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
    return predict_maps(
        source, output, lambda rgb: centre_lines(segmenter.logits(grey(rgb), views=views)), trace, **options
    )
