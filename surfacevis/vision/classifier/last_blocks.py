"""Tuning a transformer's last two blocks. What goes into them is computed once, so a CPU can afford it."""

import math
from collections.abc import Iterator
from copy import deepcopy
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from timm.models import VisionTransformer
from torch import nn

from surfacevis.prediction.splits import Fold
from surfacevis.vision import device as devices
from surfacevis.vision import trainer
from surfacevis.vision.classifier.embedding import Buildable, Embedder
from surfacevis.vision.classifier.encoder import Encoder, ground_ahead, texture
from surfacevis.vision.classifier.fine_tuning import BATCH, label_losses
from surfacevis.vision.classifier.fitting import fit
from surfacevis.vision.classifier.head import Head, Targets
from surfacevis.vision.modelfile import History

FROM_LABELS = 300  # with fewer it is not tried unless asked for: a fifth of them could not show a gain
_BLOCKS = 2  # of the layers that the encoder pools, they change only the last
_RECIPE = trainer.Recipe(epochs=3, learning_rate=1e-4)
_LOOSE_FIT = 0.1  # the head that guides the blocks is fitted loosely, or it would leave them no error to learn from
_SURE = 2  # standard errors


def can_tune(encoder: Encoder) -> bool:
    network = encoder.backbone
    return isinstance(network, VisionTransformer) and encoder.has_tokens and len(network.blocks) > _BLOCKS


class _FirstBlocks(nn.Module):
    def __init__(self, encoder: Encoder) -> None:
        super().__init__()
        self.backbone, self.normalise, self.size = encoder.backbone, encoder.normalise, encoder.size
        self.backbone.blocks, self.backbone.norm = self.backbone.blocks[:-_BLOCKS], nn.Identity()

    def forward(self, crops: torch.Tensor) -> torch.Tensor:
        pixels = self.normalise(crops.permute(0, 3, 1, 2) / 255).to(self.backbone.cls_token.dtype)
        return self.backbone.forward_features(pixels).flatten(1).float()


@dataclass(frozen=True)
class _Source:
    whole: Buildable
    weights_id: str
    width: int

    def build(self) -> _FirstBlocks:
        return _FirstBlocks(self.whole.build())


def activations(embedder: Embedder, paths: list[Path]) -> np.ndarray:
    """What goes into the last blocks, a row a readable photo. It is cached like any embedding."""
    source = _Source(embedder.source, f"{embedder.source.weights_id} first blocks", embedder.source.width)
    return Embedder(source, embedder.crop, embedder.site).embed(paths, [])[1]


class _LastBlocks(nn.Module):
    def __init__(self, encoder: Encoder, head: Head) -> None:
        super().__init__()
        network = encoder.backbone
        self.blocks, self.norm = deepcopy(network.blocks[-_BLOCKS:]), deepcopy(network.norm).requires_grad_(False)
        self.head = head.requires_grad_(False)
        self._width, self._prefix, self._grid = (
            network.embed_dim,
            network.num_prefix_tokens,
            network.patch_embed.grid_size,
        )

    def forward(self, inputs: torch.Tensor, frozen: torch.Tensor) -> torch.Tensor:
        """The photos' features: the frozen ones, with the last layer's parts at both ends replaced."""
        tokens = self.norm(self.blocks(inputs.float().unflatten(1, (-1, self._width)))).float()
        grid = tokens[:, self._prefix :].transpose(1, 2).unflatten(2, self._grid)
        earlier_layers = frozen[:, 3 * self._width : -self._width].float()
        return torch.cat([tokens[:, 0], *texture(grid), earlier_layers, ground_ahead(grid)], dim=1)


class _Task:
    def __init__(self, inputs: np.ndarray, features: np.ndarray, targets: Targets, rows: np.ndarray) -> None:
        self.columns, self.rows = (torch.from_numpy(inputs), torch.from_numpy(features), *targets), rows
        self.steps = math.ceil(len(rows) / BATCH)

    def batches(self, rng: np.random.Generator) -> Iterator[trainer.Batch]:
        for rows in np.array_split(rng.permutation(self.rows), self.steps):
            yield [column[rows] for column in self.columns]

    def loss(self, network: nn.Module, batch: trainer.Batch) -> torch.Tensor:
        assert isinstance(network, _LastBlocks)
        return label_losses(network.head, network.head(network(*batch[:2])), Targets(*batch[2:])).mean()

    def validate(self, network: nn.Module) -> dict[str, float]:
        return {}  # the held-out photos choose no epoch, so that they can judge the result


class Tuned(NamedTuple):
    encoder: Encoder
    features: np.ndarray
    history: History


def tune(
    encoder: Encoder, inputs: np.ndarray, features: np.ndarray, targets: Targets, fold: Fold, head: Head, device: str
) -> Tuned:
    """Train the encoder's last blocks in place, on the fold's training photos. `head` only gives the classes."""
    rows = fold.train
    loosely = torch.full((len(rows),), _LOOSE_FIT)
    guide, _ = fit(features[rows], features[:0], targets.at(rows), head.classes, [], len(rows), loosely)
    network, task = _LastBlocks(encoder, guide), _Task(inputs, features, targets, rows)
    history = trainer.train(network, task, _RECIPE, devices.choose(device))
    with devices.inference(network) as place:
        batches = zip(*(column.split(BATCH) for column in task.columns[:2]), strict=True)
        tuned = torch.cat([network(*(part.to(place) for part in batch)).cpu() for batch in batches])
    for block, learnt in zip(encoder.backbone.blocks[-_BLOCKS:], network.blocks, strict=True):
        block.load_state_dict(learnt.state_dict())
    return Tuned(encoder, tuned.half().numpy(), history)


def wins(head: Head, frozen: torch.Tensor, tuned: torch.Tensor, targets: Targets) -> bool:
    """Whether the held-out outputs are nearer the labels, by more than chance would make them."""
    gains = label_losses(head, frozen, targets) - label_losses(head, tuned, targets)
    return bool(gains.mean() > _SURE * gains.std() / len(gains) ** 0.5)
