"""The pothole model as ONNX, for small devices."""

import logging
import warnings
from pathlib import Path

import numpy as np
import onnxruntime
import torch

from surfacevis.errors import SurfacevisError
from surfacevis.outputs import replacing
from surfacevis.vision.potholes.detection import OUTLINE_LOGIT
from surfacevis.vision.potholes.detector import Detector
from surfacevis.vision.potholes.model import load

TOLERANCE = 1e-3
_UNET_WIDTH = 512


def export_onnx(model: Path, output: Path, size: tuple[int, int] | None = None) -> float:
    """Export for frames of one (width, height). Returns the largest difference from torch's logits, if it is small.

    The default is the size that the network sees.

    Input `picture`: 1 × 3 × height × width, RGB in 0–1. Output `logits`: 1 × height × width. The metadata holds the
    `slope` and `offset` that turn a logit into a score, and the `outline` above which a pixel is part of a pothole.
    """
    trained = load(model, "cpu")
    if isinstance(trained, Detector):
        network, own_size = trained.portable_network(), trained.network.encoder.size
    else:
        width = trained.settings.long_side or _UNET_WIDTH
        network, own_size = trained.network, (width, width * 10 // 16)
    network, size = network.to(memory_format=torch.contiguous_format).eval(), size or own_size
    example, probe = torch.rand(2, 1, 3, *size[::-1], generator=torch.Generator().manual_seed(0))
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)
    with warnings.catch_warnings(action="ignore"):
        program = torch.onnx.export(
            network, (example,), input_names=["picture"], output_names=["logits"], verbose=False
        )
    assert program
    constants = {"slope": 1.0, "offset": 0.0, "outline": OUTLINE_LOGIT} | trained.fitted
    program.model.metadata_props.update({name: str(value) for name, value in constants.items()})
    with replacing(output) as partial, torch.no_grad():
        partial.write_bytes(program.model_proto.SerializeToString())
        session = onnxruntime.InferenceSession(partial, providers=["CPUExecutionProvider"])
        difference = float(np.abs(session.run(None, {"picture": probe.numpy()})[0] - network(probe).numpy()).max())
        if not difference <= TOLERANCE:
            raise SurfacevisError(f"The ONNX model differs from torch by {difference:.2g}, so it was not written.")
    return difference
