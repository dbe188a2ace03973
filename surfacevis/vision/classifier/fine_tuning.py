"""Training the backbone too, starting from the fitted head."""

import math
from collections.abc import Iterator
from itertools import islice
from pathlib import Path

import numpy as np
import torch
from PIL import Image
from torch import nn
from torch.nn import functional

from surfacevis.errors import UserError
from surfacevis.prediction.splits import Fold
from surfacevis.vision import device as devices
from surfacevis.vision import trainer
from surfacevis.vision.classifier.encoder import Encoder, read_crop
from surfacevis.vision.classifier.fitting import calibrate
from surfacevis.vision.classifier.head import Head, Targets
from surfacevis.vision.modelfile import History
from surfacevis.vision.pictures import read_each

BATCH = 32
_TILT_DEGREES = 10


class Network(nn.Module):
    def __init__(self, encoder: Encoder, head: Head) -> None:
        super().__init__()
        self.encoder, self.head = encoder, head

    def forward(self, crops: torch.Tensor) -> torch.Tensor:
        return self.head(self.encoder(crops))

    def train(self, mode: bool = True) -> "Network":
        # Batch statistics stay as they were when the head was fitted to them.
        super().train(mode)
        self.encoder.eval()
        return self


class _Task:
    def __init__(self, network: Network, paths: list[Path], targets: Targets, fold: Fold, crop: str) -> None:
        self.network, self.paths, self.targets, self.fold, self.crop = network, paths, targets, fold, crop
        self.steps = math.ceil(len(fold.train) / BATCH)

    def batches(self, rng: np.random.Generator) -> Iterator[trainer.Batch]:
        # Rare types come up more often, though not so often that they are learnt by heart.
        _, kinds, counts = np.unique(self.targets.kinds[self.fold.train], return_inverse=True, return_counts=True)
        probabilities = counts[kinds] ** -0.5
        for rows, crops in self._read(rng.choice(self.fold.train, len(kinds), p=probabilities / probabilities.sum())):
            yield torch.from_numpy(np.stack([_varied(crop, rng) for crop in crops])), *self.targets.at(rows)

    def loss(self, network: nn.Module, batch: trainer.Batch) -> torch.Tensor:
        return label_losses(self.network.head, network(batch[0]), Targets(*batch[1:])).mean()

    def validate(self, network: nn.Module) -> dict[str, float]:
        outputs = self.network.head(self.features(self.fold.held_out))
        targets = self.targets.at(self.fold.held_out).to(self._device)
        loss = label_losses(self.network.head, outputs, targets).mean().item()
        return {"validation_loss": loss, "score": -loss}

    def features(self, rows: np.ndarray) -> torch.Tensor:
        batches = (torch.from_numpy(np.stack(crops)) for _, crops in self._read(rows))
        with devices.inference(self.network):
            return torch.cat([self.network.encoder(batch.to(self._device)) for batch in batches])

    @property
    def _device(self) -> torch.device:
        return devices.device_of(self.network)

    def _read(self, rows: np.ndarray) -> Iterator[tuple[np.ndarray, list[np.ndarray]]]:
        size, skipped = self.network.encoder.size, list[str]()
        crops = read_each((self.paths[row] for row in rows), lambda path: read_crop(path, size, self.crop), skipped)
        for start in range(0, len(rows), BATCH):
            batch = [crop for _, crop in islice(crops, BATCH)]
            if skipped:
                raise UserError(f"A photo changed during training. {skipped[0]}")
            yield rows[start : start + BATCH], batch


def label_losses(head: Head, outputs: torch.Tensor, targets: Targets) -> torch.Tensor:
    """One for each photo, which counts for the outputs that it has a label for."""
    kinds = targets.kinds.clamp(min=0)
    typed = (targets.kinds >= 0) & ~outputs.gather(1, kinds[:, None])[:, 0].isnan()
    errors = (head.value_of(outputs, kinds) - targets.ranks).nan_to_num()
    losses = (functional.cross_entropy(head.type_logits(outputs), kinds, reduction="none") + errors.square()) * typed
    if head.learnt[head.usable_part]:
        usable = outputs[:, head.usable_part].nan_to_num()
        losses = losses + functional.binary_cross_entropy_with_logits(usable, targets.usable, reduction="none")
    return losses


def _varied(crop: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Mirrored at random, tilted, and zoomed just enough that no corner is empty."""
    picture = Image.fromarray(crop[:, ::-1] if rng.random() < 0.5 else crop)
    (width, height), angle = picture.size, math.radians(rng.uniform(-_TILT_DEGREES, _TILT_DEGREES))
    zoom = math.cos(angle) + abs(math.sin(angle)) * width / height
    cos, sin = math.cos(angle) / zoom, math.sin(angle) / zoom
    matrix = (cos, sin, (width * (1 - cos) - height * sin) / 2, -sin, cos, (height * (1 - cos) + width * sin) / 2)
    return np.asarray(picture.transform(picture.size, Image.Transform.AFFINE, matrix, Image.Resampling.BILINEAR))


def fine_tune(
    network: Network, paths: list[Path], targets: Targets, fold: Fold, crop: str, epochs: int, device: str, resume: Path
) -> tuple[History, torch.Tensor, np.ndarray]:
    """Train in place on the fold's training photos. Its held-out ones pick the epoch.

    Returns the history, the held-out photos' outputs, and every photo's new features.
    """
    task = _Task(network, paths, targets, fold, crop)
    recipe = trainer.Recipe(epochs, learning_rate=1e-3, backbone_rate=0.01, patience=5)
    inputs = trainer.fingerprint(paths, crop, network.encoder.size, *map(np.asarray, (*targets[:3], *fold)))
    history = trainer.train(
        network, task, recipe, devices.choose(device), checkpoint=resume, inputs=inputs + network.encoder.architecture
    )
    features = task.features(np.arange(len(paths))).cpu()
    outputs = network.cpu().head(features[fold.held_out]).detach()
    return history, calibrate(network.head, outputs, targets.at(fold.held_out)), features.numpy()
