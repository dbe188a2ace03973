"""The MaskCNN: a U-Net finds the way's road, and a classifier sees the picture with that mask as a channel."""

from typing import NamedTuple

import torch
from torch import nn
from torch.nn import functional

from surfacevis.vision.backbones import Backbone, Normalise
from surfacevis.vision.overhead.surfaces import MATERIALS, PAVED
from surfacevis.vision.unet import UNet

_WAY_LOGIT = (
    4.0  # the road starts out as the way's line, so the classifier looks in the right place from the first step
)


class Logits(NamedTuple):
    materials: torch.Tensor  # N × MATERIALS
    paved: torch.Tensor  # N
    hidden: torch.Tensor  # N
    road: torch.Tensor  # N × H × W


class MaskCNN(nn.Module):
    """Takes N × 5 × H × W: red, green, blue, near-infrared (0 if there is none) and the way's line."""

    def __init__(self, backbone: Backbone) -> None:
        super().__init__()
        self.finder = UNet(backbone, channels=5, finest=4, deepest=16)
        self.backbone = backbone.create(features_only=True, in_chans=5)
        self.normalise = Normalise(self.backbone, 5)
        widths = self.backbone.feature_info.channels()  # type: ignore[union-attr,operator]
        features = sum(widths) + widths[-1]
        self.head = nn.Sequential(nn.BatchNorm1d(features), nn.Dropout(0.3), nn.Linear(features, len(MATERIALS) + 1))
        nn.init.zeros_(self.head[-1].weight)  # type: ignore[arg-type]

    def forward(self, chips: torch.Tensor) -> Logits:
        road = self.finder(chips) + _WAY_LOGIT * functional.max_pool2d(chips[:, 4], 3, stride=1, padding=1)
        mask = road.sigmoid()[:, None]
        seen = self.normalise(torch.cat([chips[:, :4], mask], dim=1))
        levels = self.backbone(seen.contiguous(memory_format=torch.channels_last))
        # A road is a few per cent of a chip. Averaged over all of it, the surroundings would drown it out.
        pooled = [_mean_under(mask.detach(), level) for level in levels] + [levels[-1].float().mean(dim=(2, 3))]
        outputs = self.head(torch.cat(pooled, dim=1)).float()
        materials = outputs[:, :-1]
        paved = materials[:, : len(PAVED)].logsumexp(dim=1) - materials[:, len(PAVED) :].logsumexp(dim=1)
        return Logits(materials, paved, outputs[:, -1], road)


def _mean_under(mask: torch.Tensor, features: torch.Tensor) -> torch.Tensor:
    weights = functional.avg_pool2d(mask**2, mask.shape[-1] // features.shape[-1]) + 1e-5
    return (features * weights).sum(dim=(2, 3)) / weights.sum(dim=(2, 3))
