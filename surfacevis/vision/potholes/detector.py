"""A trained pothole model: what it says of a photo, and its file."""

from dataclasses import asdict, dataclass, field, replace
from pathlib import Path

import cv2
import numpy as np
import torch
from scipy.special import expit

from surfacevis.vision import device as devices
from surfacevis.vision import modelfile
from surfacevis.vision.backbones import Backbone
from surfacevis.vision.potholes.detection import Detection, from_logits
from surfacevis.vision.potholes.network import Network, Settings

_CRACK_CELLS = 12  # a photo shows cracks if this many cells do, which is the area of three patches
_OUTLINE_ZOOM = 4  # outlines are traced on a map with this many pixels along a cell
_CALIBRATION = ("max_distance", "crack_threshold", "fitted")


@dataclass(frozen=True)
class Reading:
    """What the network makes of one photo."""

    potholes: np.ndarray  # logits
    cracks: float  # the logit that `_CRACK_CELLS` cells reach
    ground: torch.Tensor

    @classmethod
    def of(cls, network: Network, features: torch.Tensor) -> "Reading":
        with devices.inference(network):
            potholes, cracks = network.head(features)[0].cpu().numpy()
            ground = network.ground_ahead(features)[0].cpu()
        outlines = cv2.resize(potholes, None, fx=_OUTLINE_ZOOM, fy=_OUTLINE_ZOOM)
        return cls(outlines, float(np.sort(cracks, axis=None)[-_CRACK_CELLS]), ground)


@dataclass
class Detector:
    network: Network
    settings: Settings
    history: modelfile.History
    known_roads: torch.Tensor  # the `ground_ahead` of training photos
    max_distance: float | None = None  # from the nearest of those, for a familiar road
    crack_threshold: float = 0.0  # a logit
    fitted: dict[str, float] = field(default_factory=dict)  # the options of `from_logits`

    def detect(self, photo: np.ndarray, min_score: float = 0.5) -> Detection:
        return self.interpret(
            Reading.of(self.network, self.network.encoder.describe(photo)), photo.shape[:2], min_score
        )

    def interpret(self, reading: Reading, shape: tuple[int, ...], min_score: float = 0.5) -> Detection:
        return replace(
            from_logits(reading.potholes, shape, min_score, **self.fitted),
            crack_score=float(expit(reading.cracks - self.crack_threshold)) if self.settings.crack_values else None,
            is_familiar=self.max_distance is None or self.distance(reading) <= self.max_distance,
        )

    def distance(self, reading: Reading) -> float:
        return (self.known_roads - reading.ground).norm(dim=1).min().item()

    def portable_network(self) -> torch.nn.Module:
        """A copy in float32 on the CPU, without the arithmetic that was chosen for this device."""
        network = Network(Backbone(self.settings.backbone), self.settings)
        network.load_state_dict(self.network.state_dict())
        return network

    def save(self, path: Path) -> None:
        weights = self.network.state_dict() | {"known_roads": self.known_roads}
        settings = {"patches": asdict(self.settings)} | {name: getattr(self, name) for name in _CALIBRATION}
        modelfile.save(path, "potholes", weights, settings, self.history)

    @classmethod
    def from_file(cls, file: modelfile.ModelFile, device: str) -> "Detector":
        settings, known_roads = Settings(**file.settings["patches"]), file.weights.pop("known_roads")
        network = Network(Backbone(settings.backbone), settings)
        file.load_into(network)
        network.place(devices.choose(device))
        return cls(network, settings, file.history, known_roads, **{name: file.settings[name] for name in _CALIBRATION})
