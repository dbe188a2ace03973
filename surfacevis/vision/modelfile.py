"""The model file: safetensors, with the task, its settings and a format version in the metadata. Never a pickle."""

import json
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import safetensors
import safetensors.torch
import torch
from torch import nn

from surfacevis.errors import UserError
from surfacevis.files import write_bytes
from surfacevis.outputs import write_output

FORMAT_VERSION = 3
_KEY = "surfacevis"

History = list[dict[str, float]]
Weights = dict[str, torch.Tensor]


@dataclass(frozen=True)
class ModelFile:
    path: Path
    weights: Weights
    settings: dict[str, Any]
    history: History

    def load_into(self, network: nn.Module) -> None:
        try:
            network.load_state_dict(self.weights)
        except RuntimeError:
            raise UserError(f"The weights in {self.path} do not fit its settings. Train the model again.") from None


def save(
    path: Path, task: str, weights: Weights, settings: dict[str, Any], history: History, *, is_output: bool = True
) -> None:
    """Write the file whole or not at all. `settings` is whatever JSON the task needs to build its network again.

    A model that we did not write is kept. A checkpoint is no output, and is simply replaced.
    """
    header = {"format": FORMAT_VERSION, "task": task, "settings": settings, "history": history}
    tensors = {name: tensor.detach().cpu().contiguous() for name, tensor in weights.items()}
    write = write_output if is_output else write_bytes
    write(path, safetensors.torch.save(tensors, metadata={_KEY: json.dumps(header)}))


def guard_output(path: Path) -> None:
    """Before training: the model may replace an earlier one but no other file, and its folder must be possible."""
    path.parent.mkdir(parents=True, exist_ok=True)
    if path.is_file() and path.stat().st_size:
        with suppress(safetensors.SafetensorError), safetensors.safe_open(path, framework="pt") as file:
            if _KEY in (file.metadata() or {}):
                return
        raise UserError(f"{path} is not a surfacevis model, and training would replace it. Give -o another name.")


def load(path: Path, task: str) -> ModelFile:
    """Read a model of this task. Any other file gets a message that says what it is."""
    remedy = f"Make one with: surfacevis {task} train"
    if not path.is_file():
        raise UserError(f"There is no model file {path}. {remedy}")
    try:
        with safetensors.safe_open(path, framework="pt") as file:
            header = json.loads((file.metadata() or {})[_KEY])
            if header["format"] > FORMAT_VERSION:
                raise UserError(f"{path} was written by a newer surfacevis. Upgrade to read it.")
            if header["task"] != task:
                raise UserError(f"{path} is a model for '{header['task']}', not for '{task}'. {remedy}")
            if header["format"] == 1 and task == "potholes":  # the size was fixed, and so not stored
                header["settings"]["settings"]["long_side"] = 384
            weights = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118 (not a dict)
            return ModelFile(path, weights, header["settings"], header["history"])
    except (safetensors.SafetensorError, OSError, KeyError, TypeError, ValueError):
        raise UserError(f"{path} is not a surfacevis model, or it is damaged. {remedy}") from None
