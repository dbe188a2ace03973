"""The one U-Net: a pretrained or a plain encoder, and a light decoder."""

from collections.abc import Sequence
from itertools import pairwise

import torch
from torch import nn
from torch.nn import functional

from surfacevis.vision.backbones import Backbone, Normalise


def _convolution(inputs: int, outputs: int, size: int = 3, stride: int = 1) -> nn.Module:
    convolution = nn.Conv2d(inputs, outputs, size, stride, (size - stride + 1) // 2, bias=False)
    return nn.Sequential(convolution, nn.BatchNorm2d(outputs), nn.ReLU(inplace=True))


class _PlainEncoder(nn.ModuleList):
    """For drawings, on which a network trained on photos is no help. Each level halves the size."""

    def __init__(self, channels: int, widths: Sequence[int]) -> None:
        super().__init__(
            nn.Sequential(_convolution(inputs, outputs, 4, stride=2), _convolution(outputs, outputs))
            for inputs, outputs in pairwise([channels, *widths])
        )

    def forward(self, features: torch.Tensor) -> list[torch.Tensor]:
        levels = []
        for level in self:
            features = level(features)
            levels.append(features)
        return levels


class UNet(nn.Module):
    """From pictures of any size (N × channels × H × W, in 0–1) to one logit a pixel (N × H × W).

    The decoder climbs from the backbone's level of stride `deepest` to that of stride `finest`, with `width` channels
    at the finest. Work at full size would take most of a CPU's time, so the last step is not a convolution: after a
    backbone the logits are interpolated, and after the plain encoder each cell predicts its 2 × 2 pixels.

    The pothole models of format 2 have weights for `auxiliary_maps`, which are not used.
    """

    def __init__(
        self,
        backbone: Backbone | None,
        *,
        channels: int = 3,
        width: int = 32,
        finest: int = 2,
        deepest: int = 32,
        auxiliary_maps: int = 0,
    ) -> None:
        super().__init__()
        if backbone:
            self.backbone, levels = _pretrained_encoder(backbone, channels, finest, deepest)
            self.normalise: nn.Module = Normalise(self.backbone, channels)
        else:
            levels = [(2 << level, width * (2 + level) // 2) for level in range(deepest.bit_length() - 1)]
            self.backbone = _PlainEncoder(channels, [size for _, size in levels])
            self.normalise = nn.Identity()
        self.stride = levels[-1][0]
        self.subpixels = 1 if backbone else 2
        self.decoder = nn.ModuleList()
        below = levels[-1][1]
        for level, (_, skip) in reversed(list(enumerate(levels[:-1]))):
            outputs = width * (2 + level) // 2
            self.decoder.append(_Up(below, skip, outputs))
            below = outputs
        self.head = nn.Conv2d(below, (1 + auxiliary_maps) * self.subpixels**2, 3, padding=1)
        nn.init.constant_(self.head.bias, -3.0)  # type: ignore[arg-type]  # what we look for is rare

    def forward(self, pictures: torch.Tensor) -> torch.Tensor:
        height, width = pictures.shape[-2:]
        padded = functional.pad(self.normalise(pictures), (0, -width % self.stride, 0, -height % self.stride))
        *skips, features = self.backbone(padded.contiguous(memory_format=torch.channels_last))
        for up, skip in zip(self.decoder, reversed(skips), strict=True):
            features = up(features, skip)
        logits = functional.pixel_shuffle(self.head(features).float(), self.subpixels)
        if logits.shape[-1] != padded.shape[-1]:
            logits = functional.interpolate(logits, padded.shape[-2:], mode="bilinear")
        return logits[:, 0, :height, :width]


class _Up(nn.Module):
    def __init__(self, below: int, skip: int, outputs: int) -> None:
        super().__init__()
        self.narrow = _convolution(below, outputs, 1)
        self.merge = nn.Sequential(_convolution(outputs + skip, outputs), _convolution(outputs, outputs))

    def forward(self, below: torch.Tensor, skip: torch.Tensor) -> torch.Tensor:
        enlarged = functional.interpolate(self.narrow(below), size=skip.shape[-2:])
        return self.merge(torch.cat([enlarged, skip.to(enlarged.dtype)], dim=1))


def _pretrained_encoder(
    backbone: Backbone, channels: int, finest: int, deepest: int
) -> tuple[nn.Module, list[tuple[int, int]]]:
    """The encoder, and the stride and channel count of each level it gives."""
    with torch.device("meta"):
        strides = Backbone(backbone.architecture).create(features_only=True).feature_info.reduction()  # type: ignore[union-attr,operator]
    wanted = [index for index, stride in enumerate(strides) if finest <= stride <= deepest]
    encoder = backbone.create(features_only=True, out_indices=wanted, in_chans=channels)
    return encoder, list(zip(encoder.feature_info.reduction(), encoder.feature_info.channels(), strict=True))  # type: ignore[union-attr,operator]
