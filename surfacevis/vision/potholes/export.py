"""The pothole model as ONNX, for small devices."""

import logging
import warnings
from pathlib import Path

import numpy as np
import onnxruntime
import torch

from surfacevis.errors import SurfacevisError
from surfacevis.outputs import replacing
from surfacevis.vision.potholes.model import LONG_SIDE, OUTLINE_LOGIT
from surfacevis.vision.segmentation.model import Segmenter

TOLERANCE = 1e-3


def export_onnx(model: Path, output: Path, size: tuple[int, int] | None = None) -> float:
    """Export for frames of one (width, height). Returns the largest difference from torch's logits, if it is small.

    The default is a 16:10 frame at the size that the model was trained on.

    Input `picture`: 1 × 3 × height × width, RGB in 0–1. Output `logits`: 1 × height × width. The metadata holds the
    `slope` and `offset` that turn a logit into a score, and the `outline` above which a pixel is part of a pothole.
    """
    segmenter = Segmenter.load(model, "potholes", "cpu")
    width = segmenter.settings.long_side or LONG_SIDE
    size = size or (width, width * 10 // 16)
    network = segmenter.network.to(memory_format=torch.contiguous_format).eval()
    example, probe = torch.rand(2, 1, 3, *size[::-1], generator=torch.Generator().manual_seed(0))
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)
    with warnings.catch_warnings(action="ignore"):
        program = torch.onnx.export(
            network, (example,), input_names=["picture"], output_names=["logits"], verbose=False
        )
    assert program
    constants = {"slope": 1.0, "offset": 0.0, "outline": OUTLINE_LOGIT} | segmenter.fitted
    program.model.metadata_props.update({name: str(value) for name, value in constants.items()})
    with replacing(output) as partial, torch.no_grad():
        partial.write_bytes(program.model_proto.SerializeToString())
        session = onnxruntime.InferenceSession(partial, providers=["CPUExecutionProvider"])
        difference = float(np.abs(session.run(None, {"picture": probe.numpy()})[0] - network(probe).numpy()).max())
        if not difference <= TOLERANCE:
            raise SurfacevisError(f"The ONNX model differs from torch by {difference:.2g}, so it was not written.")
    return difference
