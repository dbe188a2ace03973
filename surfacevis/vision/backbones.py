"""Pretrained timm networks, by name from Hugging Face or from a folder."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import timm
import torch
from torch import nn

from surfacevis.errors import UserError, nearest
from surfacevis.files import read_text

UNTRAINED = "untrained:"
_WEIGHTS = "model.safetensors"


@dataclass(frozen=True)
class Backbone:
    """A model file keeps only `architecture`: `Backbone(architecture).create()` is ready for its weights, offline."""

    architecture: str  # a timm name
    weights: Path | None = None

    def create(self, **options: Any) -> nn.Module:
        """The network. The options are timm's, such as `num_classes=0`, `features_only=True` or `in_chans=4`."""
        if self.weights:
            options |= {"pretrained": True, "pretrained_cfg_overlay": {"file": str(self.weights)}}
        try:
            return timm.create_model(self.architecture, **options)
        except Exception as error:  # timm and safetensors raise many kinds
            raise UserError(f"The backbone '{self.architecture}' cannot be used here: {error}") from None


def fetch(source: str) -> Backbone:
    """Find a backbone, downloading its weights once.

    The source is a timm name such as 'timm/resnet18.a1_in1k', a folder that holds such a model's config.json and
    model.safetensors, or 'untrained:NAME' for random weights.
    """
    if source.startswith(UNTRAINED):
        return Backbone(_known(source.removeprefix(UNTRAINED)))
    if Path(source).is_dir():
        return _from_folder(Path(source))
    name = _known(source.removeprefix("timm/"))
    return Backbone(name, _download(name))


def _known(name: str) -> str:
    if not timm.is_model(name):
        raise UserError(f"The backbone '{name}' is no folder and no timm model. {nearest(name, timm.list_models())}")
    return name


def _from_folder(folder: Path) -> Backbone:
    try:
        config = json.loads(read_text(folder / "config.json", max_mb=10))
        name, tag = config["architecture"], config.get("pretrained_cfg", {}).get("tag")
    except (ValueError, KeyError, TypeError):
        raise UserError(f"{folder / 'config.json'} does not describe a timm model: it names no architecture.") from None
    if not (folder / _WEIGHTS).is_file():
        raise UserError(f"{folder} has no {_WEIGHTS}. Copy it there from the model's page on huggingface.co.")
    return Backbone(_known(f"{name}.{tag}" if tag else name), folder / _WEIGHTS)


def _download(name: str) -> Path:
    try:
        repository = timm.get_pretrained_cfg(name).hf_hub_id  # type: ignore[union-attr]
        return hub_file(str(repository), _WEIGHTS)
    except Exception as error:  # the hub's client raises its HTTP library's errors as well as its own
        raise UserError(
            f"Cannot download the backbone '{name}' from huggingface.co ({type(error).__name__}). Check the name and "
            f"the network, or fetch config.json and {_WEIGHTS} from https://huggingface.co/timm/{name}/tree/main on "
            "another computer, and give their folder as the backbone (for street photos: `classifier.backbone`)."
        ) from None


def hub_file(repository: str, name: str) -> Path:
    """A file of a model on Hugging Face. One that was downloaded before costs no request."""
    import huggingface_hub

    cached = huggingface_hub.try_to_load_from_cache(repository, name)
    return Path(cached if isinstance(cached, str) else huggingface_hub.hf_hub_download(repository, name))


class Normalise(nn.Module):
    """From channels in 0–1 to what the backbone was trained on. Channels past the third are treated like the first."""

    mean: torch.Tensor
    spread: torch.Tensor

    def __init__(self, backbone: nn.Module, channels: int = 3) -> None:
        super().__init__()
        config = timm.data.resolve_model_data_config(backbone)
        for name, values in (("mean", config["mean"]), ("spread", config["std"])):
            padded = [*values, *[values[0]] * channels][:channels]
            self.register_buffer(name, torch.tensor(padded).view(1, -1, 1, 1))

    def forward(self, images: torch.Tensor) -> torch.Tensor:
        return (images - self.mean) / self.spread
