"""The pothole network: a frozen backbone describes each patch of a photo, and a small head reads those features."""

from dataclasses import dataclass
from typing import Any

import cv2
import numpy as np
import torch
from torch import nn
from torch.nn import functional

from surfacevis.errors import UserError
from surfacevis.vision import device as devices
from surfacevis.vision.augment import as_batch
from surfacevis.vision.backbones import Backbone, Normalise

CELLS_PER_PATCH = 2  # along each side, in the head's maps
_WIDTH = 64
_DROPOUT = 0.3
_DEFAULT_PATCH = 16  # pixels, for a backbone that has no patches


@dataclass(frozen=True)
class Settings:
    backbone: str = "timm/vit_small_patch14_dinov2.lvd142m"
    columns: int = 40  # of patches: every photo is stretched to this grid
    rows: int = 30
    depths: tuple[float, ...] = (4 / 12, 8 / 12, 1.0)  # of the layers that the head reads, as shares of the backbone
    crack_values: tuple[int, ...] = ()  # the mask values that mark cracks
    epochs: int = 5
    learning_rate: float = 3e-3
    batch: int = 32
    patience: int | None = None
    val_share: float = 0.15
    seed: int = 0


SIZES = {"full": Settings(), "quick": Settings(columns=26, rows=20, depths=(4 / 12, 6 / 12, 8 / 12))}


class Encoder(nn.Module):
    """From pictures of its `size` (N × 3 × H × W, in 0–1) to features (N × channels × rows × columns)."""

    def __init__(self, backbone: Backbone, settings: Settings) -> None:
        super().__init__()
        network: Any = backbone.create(num_classes=0)
        if not hasattr(network, "prune_intermediate_layers"):
            raise UserError(f"The backbone '{backbone.architecture}' does not show its inner layers. Choose another.")
        self.normalise = Normalise(network)
        patch = getattr(getattr(network, "patch_embed", None), "patch_size", (_DEFAULT_PATCH,))[0]
        self.grid, self.size = (settings.rows, settings.columns), (settings.columns * patch, settings.rows * patch)
        if hasattr(network, "set_input_size"):
            network.set_input_size(img_size=self.size[::-1])
        self.layers = sorted({max(round(depth * len(network.feature_info)) - 1, 0) for depth in settings.depths})
        self.widths = [network.feature_info[layer]["num_chs"] for layer in self.layers]
        network.prune_intermediate_layers(self.layers, prune_head=True)
        self.backbone = network.requires_grad_(False).eval()

    @torch.no_grad()
    def describe(self, photo: np.ndarray) -> torch.Tensor:
        """The features of one RGB photo of any size."""
        method = cv2.INTER_AREA if photo.shape[1] > self.size[0] else cv2.INTER_CUBIC
        return self(as_batch([cv2.resize(photo, self.size, interpolation=method)]).to(self.normalise.mean.device))

    def forward(self, pictures: torch.Tensor) -> torch.Tensor:
        pixels = self.normalise(pictures).to(next(self.backbone.parameters()).dtype)
        layers = self.backbone.forward_intermediates(pixels, indices=self.layers, norm=True, intermediates_only=True)
        return torch.cat([_resized(layer, self.grid) for layer in layers], dim=1)


class Head(nn.Module):
    """From features to logits (N × 2 × rows × columns of cells): the map of potholes, and that of cracks."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.standardise = nn.BatchNorm2d(channels, affine=False, momentum=None)
        self.narrow = nn.Sequential(nn.Dropout2d(_DROPOUT), _convolution(channels, 1))
        self.context = nn.ModuleList(_convolution(_WIDTH, 3) for _ in range(2))
        self.maps = nn.Conv2d(_WIDTH, 2 * CELLS_PER_PATCH**2, 1)
        nn.init.constant_(self.maps.bias, -4.0)  # type: ignore[arg-type]  # damage is rare

    def forward(self, features: torch.Tensor) -> torch.Tensor:
        features = self.narrow(self.standardise(features))
        for layer in self.context:
            features = features + layer(features)
        return functional.pixel_shuffle(self.maps(features).float(), CELLS_PER_PATCH)


class Network(nn.Module):
    """From pictures of any size (N × 3 × H × W, in 0–1) to one pothole logit a pixel (N × H × W)."""

    def __init__(self, backbone: Backbone, settings: Settings) -> None:
        super().__init__()
        self.encoder = Encoder(backbone, settings)
        self.head = Head(sum(self.encoder.widths))

    def forward(self, pictures: torch.Tensor) -> torch.Tensor:
        scaled = functional.interpolate(pictures, self.encoder.size[::-1], mode="bicubic")
        return _resized(self.head(self.encoder(scaled)), pictures.shape[-2:])[:, 0]

    def place(self, device: torch.device) -> None:
        devices.place(self.eval(), device)
        devices.speed_up(self.encoder.backbone, device)

    def ground_ahead(self, features: torch.Tensor) -> torch.Tensor:
        """What the road looks like, a vector a photo: the deepest layer's mean over the lower middle."""
        rows, columns = self.encoder.grid
        ground = features[..., 2 * rows // 3 :, columns // 4 : columns - columns // 4].float().mean(dim=(2, 3))
        return self.head.standardise(ground[..., None, None])[:, -self.encoder.widths[-1] :, 0, 0]


def _convolution(inputs: int, size: int) -> nn.Module:
    convolution = nn.Conv2d(inputs, _WIDTH, size, padding=size // 2, bias=False)
    return nn.Sequential(convolution, nn.BatchNorm2d(_WIDTH), nn.ReLU(inplace=True))


def _resized(maps: torch.Tensor, shape: tuple[int, ...]) -> torch.Tensor:
    return maps if maps.shape[-2:] == shape else functional.interpolate(maps, shape, mode="bilinear")
