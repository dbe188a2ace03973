"""A U-Net with its settings, and how one is trained on pairs."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import nn

from surfacevis.errors import UserError
from surfacevis.progress import log
from surfacevis.vision import augment, backbones, modelfile, trainer
from surfacevis.vision import device as devices
from surfacevis.vision.losses import LOSSES
from surfacevis.vision.scores import cross_entropy
from surfacevis.vision.segmentation.pairs import Pair, hold_out
from surfacevis.vision.unet import UNet

_MIN_STEPS = 10  # so that a handful of pictures still trains

Crop = tuple[np.ndarray, np.ndarray]  # a piece of a picture, and its target


@dataclass(frozen=True)
class Settings:
    backbone: str | None  # as `backbones.fetch` takes it; None for the plain encoder
    epochs: int
    learning_rate: float
    crop: int  # side of a training crop in pixels
    coverage: float  # an epoch's crops add up to this many times the pictures' area
    batch: int = 8
    backbone_rate: float = 1.0
    patience: int | None = None
    loss: str = "combined"
    val_share: float = 0.15
    seed: int = 0
    channels: int = 3
    width: int = 32
    finest: int = 4
    deepest: int = 16
    # Only the pothole models of formats 1 and 2 have these two.
    hints: int = 0  # the number of auxiliary maps
    long_side: int | None = None  # photos are scaled down to this

    def network(self, backbone: backbones.Backbone | None) -> UNet:
        return UNet(
            backbone,
            channels=self.channels,
            width=self.width,
            finest=self.finest,
            deepest=self.deepest,
            auxiliary_maps=self.hints,
        )


@dataclass(frozen=True)
class Kind:
    """What a task adds to the shared training."""

    name: str
    defaults: Settings
    sample: Callable[[Pair, int, np.random.Generator], Crop]
    score: Callable[[np.ndarray, np.ndarray], float]  # of a predicted mask against the true one
    weight: Callable[[Pair], float] = lambda pair: 1.0  # how often a picture is drawn, for its area


@dataclass
class Segmenter:
    task: str
    network: nn.Module
    settings: Settings
    history: modelfile.History
    fitted: dict[str, float] = field(default_factory=dict)  # the calibration of a pothole model

    def logits(self, picture: np.ndarray, *, views: int = 1) -> np.ndarray:
        """One logit a pixel, averaged over up to eight mirrored and turned views."""
        return logits_of(self.network, picture, views)

    def save(self, path: Path) -> None:
        settings = {"settings": asdict(self.settings), "fitted": self.fitted}
        modelfile.save(path, self.task, self.network.state_dict(), settings, self.history)

    @classmethod
    def load(cls, path: Path, task: str, device: str = "auto") -> "Segmenter":
        file = modelfile.load(path, task)
        file.settings["settings"].pop("freeze_depthwise", None)  # in older files; it mattered only in training
        settings = Settings(**file.settings["settings"])
        network = settings.network(backbones.Backbone(settings.backbone) if settings.backbone else None)
        file.load_into(network)
        return cls(
            task, devices.place(network, devices.choose(device)), settings, file.history, file.settings["fitted"]
        )


def logits_of(network: nn.Module, picture: np.ndarray, views: int = 1) -> np.ndarray:
    total = np.zeros(picture.shape[:2], np.float32)
    with devices.inference(network) as device:
        for view in range(views):
            logits = network(augment.as_batch([augment.quarter_turn(picture, view)]).to(device))
            total += augment.undo_quarter_turn(logits[0].cpu().numpy(), view)
    return total / views


def split_for_training(
    pairs: Sequence[Pair], validation: Sequence[Pair] | None, val_share: float
) -> tuple[Sequence[Pair], Sequence[Pair]]:
    """Training and validation pairs. If the latter are None, a share is held out, unless all marks lie in it."""
    if not any(pair.mask.any() for pair in pairs):
        raise UserError("Every training mask is empty, so there is nothing to learn. Check the masks and their values.")
    if validation is not None:
        return pairs, validation
    training, held = hold_out(pairs, val_share)
    return (training, held) if any(pair.mask.any() for pair in training) else (pairs, [])


def fit(
    kind: Kind,
    pairs: Sequence[Pair],
    validation: Sequence[Pair] | None = None,
    *,
    output: Path | None = None,
    device: str = "auto",
    **changes: Any,
) -> Segmenter:
    """Train with the task's defaults, but for `changes` to its Settings.

    The model is not saved, but a killed run goes on from a checkpoint beside `output`.
    """
    settings = replace(kind.defaults, **changes)
    pairs, validation = split_for_training(pairs, validation, settings.val_share)
    chosen = devices.choose(device)
    backbone = backbones.fetch(settings.backbone) if settings.backbone else None
    settings = replace(settings, backbone=backbone.architecture if backbone else None)
    log.info("Training on %d pictures and validating on %d, on %s.", len(pairs), len(validation), chosen)
    torch.manual_seed(settings.seed)
    network = settings.network(backbone)
    recipe = trainer.Recipe(
        settings.epochs,
        settings.learning_rate,
        backbone_rate=settings.backbone_rate,
        patience=settings.patience,
        seed=settings.seed,
    )
    arrays = (array for pair in (*pairs, *validation) for array in (pair.picture, pair.mask))
    history = trainer.train(
        network,
        _Task(kind, settings, pairs, validation),
        recipe,
        chosen,
        checkpoint=trainer.checkpoint_for(output) if output else None,
        inputs=trainer.fingerprint(settings, *arrays),
    )
    return Segmenter(kind.name, network, settings, history)


class _Task:
    def __init__(self, kind: Kind, settings: Settings, pairs: Sequence[Pair], validation: Sequence[Pair]) -> None:
        self.kind, self.settings, self.pairs, self.validation = kind, settings, pairs, validation
        weights = np.array([pair.mask.size * kind.weight(pair) for pair in pairs])
        self.probabilities = weights / weights.sum()
        crops = settings.coverage * sum(pair.mask.size for pair in pairs) / settings.crop**2
        self.steps = max(_MIN_STEPS, math.ceil(crops / settings.batch))

    def batches(self, rng: np.random.Generator) -> Iterator[trainer.Batch]:
        for drawn in rng.choice(len(self.pairs), (self.steps, self.settings.batch), p=self.probabilities):
            crops = [self.kind.sample(self.pairs[index], self.settings.crop, rng) for index in drawn]
            yield augment.as_batch([crop for crop, _ in crops]), torch.from_numpy(np.stack([mask for _, mask in crops]))

    def loss(self, network: nn.Module, batch: trainer.Batch) -> torch.Tensor:
        return LOSSES[self.settings.loss](network(batch[0]), batch[1])

    def validate(self, network: nn.Module) -> dict[str, float]:
        if not self.validation:
            return {}
        rows = []
        for pair in self.validation:  # one at a time: the logits of all would take more memory than the pictures
            logits = logits_of(network, pair.picture)
            rows.append((cross_entropy(pair.mask, logits), self.kind.score(pair.mask, logits > 0)))
        loss, score = np.mean(rows, axis=0).tolist()
        return {"val_bce_loss": loss, "score": score}
