"""What an image-text model (SigLIP 2) makes of photos, given the types in words. It is slow, so it sees a sample."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import nn
from torch.nn import functional

from surfacevis.config.classes import Classes
from surfacevis.errors import UserError
from surfacevis.files import atomic
from surfacevis.outputs import sha256
from surfacevis.prediction.phrases import NO_SURFACE, type_phrases
from surfacevis.vision import device as devices
from surfacevis.vision.backbones import hub_file
from surfacevis.vision.classifier.embedding import Embedder, Site
from surfacevis.vision.trainer import fingerprint

FILES = ("config.json", "model.safetensors", "tokenizer.json")
_SHARPNESS = 110  # SigLIP's own factor from a cosine to a logit


class UnavailableError(UserError):
    """The image-text model is neither stored nor to be had."""


def fetch(source: str) -> Path:
    """The folder with the model's `FILES`. `source` is such a folder, or a name on Hugging Face."""
    files = ", ".join(FILES)
    if Path(source).is_dir():
        if lacking := [name for name in FILES if not Path(source, name).is_file()]:
            raise UserError(f"{source} has no {lacking[0]}. An image-text model's folder holds: {files}.")
        return Path(source).resolve()
    try:
        stored = [hub_file(source, name) for name in FILES]
        return stored[0].parent
    except Exception as error:  # the hub's client raises its HTTP library's errors as well as its own
        raise UnavailableError(
            f"Cannot download the image-text model '{source}' ({type(error).__name__}). Check the network. Or fetch "
            f"{files} from https://huggingface.co/{source}/tree/main on another computer, put them into a folder "
            "of the workspace, and name it in surfacevis.yaml: `classifier: {image_text_model: FOLDER}`."
        ) from None


def _load(kind: str, folder: Path) -> Any:
    import transformers

    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    try:
        network, report = getattr(transformers, kind).from_pretrained(
            folder,
            output_loading_info=True,
            attn_implementation="eager",  # for so few tokens, quicker on a CPU than the fused kernel
        )
    except Exception as error:  # transformers and safetensors raise many kinds
        raise UserError(f"The image-text model in {folder} cannot be read ({error}). Fetch it again.") from None
    if report["missing_keys"]:
        raise UserError(f"{folder} holds no SigLIP 2 model of a fixed resolution. Set classifier.image_text_model.")
    return network.eval()


class _ImageTower(nn.Module):
    def __init__(self, folder: Path) -> None:
        super().__init__()
        self.backbone = _load("SiglipVisionModel", folder)
        self.size = (self.backbone.config.image_size,) * 2

    def forward(self, crops: torch.Tensor) -> torch.Tensor:
        pixels = (crops.permute(0, 3, 1, 2) / 127.5 - 1).to(self.backbone.dtype)
        return functional.normalize(self.backbone(pixel_values=pixels).pooler_output.float())


@dataclass(frozen=True)
class _Source:
    folder: Path
    weights_id: str
    width: int = 0  # the model has its own

    def build(self) -> _ImageTower:
        return _ImageTower(self.folder)


class Reader:
    """Compares photos with the descriptions of the types."""

    def __init__(self, source: str, classes: Classes, crop: str, site: Site) -> None:
        self._folder, self._phrases = fetch(source), list(type_phrases(classes).values())
        self._weights_id = sha256(self._folder / "model.safetensors")
        # It learnt from captioned photos, and makes more of a road with its edges than of bare ground.
        view = "roadside" if crop == "focus" else crop
        self._embedder = Embedder(_Source(self._folder, self._weights_id), view, site)

    def logits(self, paths: Sequence[Path]) -> torch.Tensor:
        """A column for each type, and a last one for a photo that shows no surface. NaN for an unreadable photo."""
        vectors = self._text_vectors([phrase for phrases in (*self._phrases, NO_SURFACE) for phrase in phrases])
        readable, seen = self._embedder.embed(paths, [])
        logits = torch.full((len(paths), len(self._phrases) + 1), torch.nan)
        logits[readable] = compare(torch.from_numpy(seen).float(), self._phrases, vectors)
        return logits

    def _text_vectors(self, phrases: list[str]) -> dict[str, torch.Tensor]:
        """Kept beside the embeddings, since loading the text model takes longer than a training on stored ones."""
        cache = self._embedder.site.cache
        path = cache and cache / f"{fingerprint(self._weights_id, phrases)[:16]}.npy"
        if path and path.exists():
            return dict(zip(phrases, torch.from_numpy(np.load(path)), strict=True))
        from tokenizers import Tokenizer

        network, tokenizer = _load("SiglipTextModel", self._folder), Tokenizer.from_file(str(self._folder / FILES[2]))
        length = network.config.max_position_embeddings
        tokenizer.enable_truncation(length)
        tokenizer.enable_padding(length=length)  # as in its training, like the lower case
        tokens = torch.tensor([each.ids for each in tokenizer.encode_batch([phrase.lower() for phrase in phrases])])
        with devices.inference(network):
            vectors = functional.normalize(network(input_ids=tokens).pooler_output.float())
        if path:
            with atomic(path) as partial, partial.open("wb") as file:
                np.save(file, vectors.numpy())
        return dict(zip(phrases, vectors, strict=True))


def compare(photos: torch.Tensor, types: list[list[str]], vectors: dict[str, torch.Tensor]) -> torch.Tensor:
    """A type is the mean of its phrases. Things that are no surface have little in common, so any one will do."""
    means = torch.stack([torch.stack([vectors[phrase] for phrase in phrases]).mean(dim=0) for phrases in types])
    others = _SHARPNESS * photos @ torch.stack([vectors[phrase] for phrase in NO_SURFACE]).T
    any_other = others.logsumexp(dim=1, keepdim=True) - np.log(len(NO_SURFACE))
    return torch.cat([_SHARPNESS * photos @ functional.normalize(means).T, any_other], dim=1)
