"""From a photo to its features: the crop, and a backbone pooled at several depths."""

from pathlib import Path
from typing import Any

import numpy as np
import torch
from PIL import Image
from torch import nn

from surfacevis.errors import UserError
from surfacevis.prediction.focus import focus_area, focus_box
from surfacevis.vision.backbones import Backbone, Normalise
from surfacevis.vision.pictures import read_rgb

RECIPE = 2  # raise it when the features change, so that cached ones and older models are left behind
_DEPTHS = (-7, -5, -3, -1)  # of a transformer's blocks


def read_crop(path: Path, size: tuple[int, int], crop: str) -> np.ndarray:
    """`crop` is `focus`, `none`, or `roadside`: the focus area with what lies left and right of it."""
    zoom = 1 if crop == "none" else 2
    picture = Image.fromarray(read_rgb(path, at_least=(zoom * size[0], zoom * size[1])))
    if crop == "none":
        return np.asarray(picture.resize(size, Image.Resampling.BICUBIC))
    left, top, right, bottom = focus_box(path)
    box = (left, top, right, bottom) if crop == "focus" else (0, max(top - 0.05, 0), 1, bottom)
    return np.asarray(focus_area(picture, size, box))


class Encoder(nn.Module):
    """The features begin with the backbone's usual embedding, whose length `widths` gives.

    A surface is a texture, so the mean and the spread over the picture's patches say more than that summary alone.
    """

    def __init__(self, backbone: Backbone, width: int) -> None:
        super().__init__()
        self.architecture = backbone.architecture
        network = backbone.create(num_classes=0)
        if not hasattr(network, "forward_intermediates"):
            raise UserError(f"The backbone '{self.architecture}' does not show its inner layers. Choose another.")
        self.backbone: Any = network
        self.normalise = Normalise(self.backbone)
        self.has_tokens = getattr(self.backbone, "cls_token", None) is not None
        patch = getattr(getattr(self.backbone, "patch_embed", None), "patch_size", (1, 1))[0]
        self.size = (max(round(width / patch), 2) * patch, max(round(0.75 * width / patch), 2) * patch)
        if set_input_size := getattr(network, "set_input_size", None):
            set_input_size(img_size=self.size[::-1])

    def forward(self, crops: torch.Tensor) -> torch.Tensor:
        """Crops are uint8, batch × height × width × RGB."""
        return torch.cat(self._pooled(crops), dim=1)

    def widths(self) -> tuple[int, int]:
        """The lengths of the summary and of all the features."""
        blank = torch.zeros(1, *self.size[::-1], 3, device=self.normalise.mean.device)
        try:
            with torch.no_grad():
                pooled = self.eval()._pooled(blank)
        except (RuntimeError, AssertionError, TypeError, IndexError) as error:
            raise UserError(f"The backbone '{self.architecture}' cannot be used at this width: {error}") from None
        return pooled[0].shape[1], sum(part.shape[1] for part in pooled)

    def _pooled(self, crops: torch.Tensor) -> list[torch.Tensor]:
        pixels = self.normalise(crops.permute(0, 3, 1, 2) / 255).to(next(self.backbone.parameters()).dtype)
        options: dict[str, Any] = {"indices": 2}
        if self.has_tokens:
            depths = [depth for depth in _DEPTHS if -depth <= len(self.backbone.feature_info)]
            options = {"indices": depths, "return_prefix_tokens": True}
        layers = self.backbone.forward_intermediates(pixels, norm=True, intermediates_only=True, **options)
        grids = [(layer[0] if self.has_tokens else layer).float() for layer in layers]
        pooled = []
        for layer, grid in zip(layers[:-3:-1], grids[:-3:-1], strict=True):
            pooled += [*([layer[1][:, 0].float()] if self.has_tokens else []), *texture(grid)]
        return [*pooled, *map(ground_ahead, grids)]


def texture(grid: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
    """The mean and the spread over the patches."""
    return grid.mean(dim=(2, 3)), (grid.var(dim=(2, 3), correction=0) + 1e-6).sqrt()


def ground_ahead(grid: torch.Tensor) -> torch.Tensor:
    """The mean over the crop's lower middle, where there is least besides the surface."""
    height, width = grid.shape[2:]
    return grid[:, :, height // 2 :, width // 4 : width - width // 4].mean(dim=(2, 3))
