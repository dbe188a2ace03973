"""The one training loop. A task brings its data, loss and metrics."""

import copy
import hashlib
import math
import time
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

import numpy as np
import torch
from torch import nn

from surfacevis.errors import SurfacevisError, UserError
from surfacevis.progress import log, track
from surfacevis.vision import device as devices
from surfacevis.vision import modelfile
from surfacevis.vision.modelfile import History, Weights

Batch = Sequence[torch.Tensor]

_CHECKPOINT_TASK = "unfinished training"
_WARM_UP_SHARE = 0.08
_MAX_GRADIENT_NORM = 5.0


class Task(Protocol):
    @property
    def steps(self) -> int:
        """Batches in an epoch."""

    def batches(self, rng: np.random.Generator) -> Iterable[Batch]:
        """One epoch. All randomness comes from `rng` or torch's own generator, so that a run can be repeated."""

    def loss(self, network: nn.Module, batch: Batch) -> torch.Tensor:
        """The loss of a batch, which is on the network's device by now."""

    def validate(self, network: nn.Module) -> dict[str, float]:
        """Measures on held-out data. The epoch with the highest 'score' is kept; without one, the last."""


@dataclass(frozen=True)
class Recipe:
    epochs: int
    learning_rate: float
    weight_decay: float = 0.01
    backbone_rate: float = 1.0  # share of the learning rate for the parameters under `network.backbone`
    patience: int | None = None  # stop after this many epochs without a better score
    seed: int = 0
    checkpoint_seconds: float = 30.0  # save after an epoch, but no more often than this


def checkpoint_for(model: Path) -> Path:
    return model.with_name(f"{model.name}.resume")


def fingerprint(*parts: object) -> str:
    """A digest of arrays and plain values, to tell whether a checkpoint belongs to this run."""
    digest = hashlib.sha256()
    for part in parts:
        digest.update(np.ascontiguousarray(part).data if isinstance(part, np.ndarray) else repr(part).encode())
    return digest.hexdigest()


def train(
    network: nn.Module,
    task: Task,
    recipe: Recipe,
    device: torch.device,
    *,
    checkpoint: Path | None = None,
    inputs: str = "",
) -> History:
    """Train in place and leave the best epoch's weights in the network. Returns one row of measures an epoch.

    A killed run goes on from `checkpoint` and ends as it would have, provided that the recipe and `inputs` (a
    `fingerprint` of data and settings) are the same. The checkpoint is removed at the end.
    """
    run = _Run(devices.place(network, device), recipe, fingerprint(recipe, inputs))
    if checkpoint and checkpoint.exists():
        run.resume(checkpoint)
    saved_at = time.monotonic()
    while not run.finished():
        run.epoch(task, device)
        if checkpoint and time.monotonic() - saved_at >= recipe.checkpoint_seconds:
            run.save(checkpoint)
            saved_at = time.monotonic()
    network.load_state_dict(run.best or network.state_dict())
    network.eval()
    if checkpoint:
        checkpoint.unlink(missing_ok=True)
    return run.history


def best_epoch(history: History) -> dict[str, float]:
    """The row of the epoch whose weights are kept."""
    return max(reversed(history), key=lambda row: np.nan_to_num(row.get("score", 0.0), nan=-math.inf))


class _Run:
    def __init__(self, network: nn.Module, recipe: Recipe, identity: str) -> None:
        self.network, self.recipe, self.identity = network, recipe, identity
        self.history: History = []
        self.best: Weights = {}
        groups = defaultdict(list)
        for name, parameter in network.named_parameters():
            if parameter.requires_grad:
                share = recipe.backbone_rate if "backbone" in name.split(".") else 1.0
                groups[share, recipe.weight_decay if parameter.ndim > 1 else 0.0].append(parameter)
        self.optimiser = torch.optim.AdamW(
            [{"params": group, "share": share, "weight_decay": decay} for (share, decay), group in groups.items()],
            fused=True,
        )

    def finished(self) -> bool:
        done, patience = len(self.history), self.recipe.patience
        stalled = done > 0 and patience is not None and done - best_epoch(self.history)["epoch"] >= patience
        return stalled or done >= self.recipe.epochs

    def epoch(self, task: Task, device: torch.device) -> None:
        done, started = len(self.history), time.monotonic()
        rng = np.random.default_rng([self.recipe.seed, done])
        torch.manual_seed(rng.integers(2**31))
        self.network.train()
        losses = []
        for step, batch in enumerate(track(task.batches(rng), f"Epoch {done + 1}", task.steps)):
            self._set_rate((done + (step + 0.5) / task.steps) / self.recipe.epochs)
            with devices.autocast(device):
                loss = task.loss(self.network, [tensor.to(device) for tensor in batch])
            self.optimiser.zero_grad()
            loss.backward()
            nn.utils.clip_grad_norm_(self.network.parameters(), _MAX_GRADIENT_NORM, foreach=True)
            self.optimiser.step()
            losses.append(loss.detach())
        row = {"epoch": done + 1, "loss": torch.stack(losses).float().mean().item()}
        if not math.isfinite(row["loss"]):
            raise SurfacevisError(f"The loss is not a number in epoch {done + 1}. Try a lower learning rate.")
        with devices.inference(self.network):
            row |= {name: float(value) for name, value in task.validate(self.network).items()}
        measures = ", ".join(f"{name} {value:.4f}" for name, value in row.items() if name != "epoch")
        log.info("Epoch %d of %d: %s", done + 1, self.recipe.epochs, measures)
        self.history.append(row | {"seconds": time.monotonic() - started})
        if "score" in row and best_epoch(self.history) is self.history[-1]:
            self.best = copy.deepcopy(self.network.state_dict())

    def _set_rate(self, progress: float) -> None:
        """A linear warm-up, then a cosine decay."""
        factor = min(progress / _WARM_UP_SHARE, (1 + math.cos(math.pi * min(progress, 1))) / 2)
        for group in self.optimiser.param_groups:
            group["lr"] = self.recipe.learning_rate * group["share"] * factor

    def save(self, checkpoint: Path) -> None:
        parts = {"network": self.network.state_dict(), "best": self.best}
        parts |= {str(index): state for index, state in self.optimiser.state_dict()["state"].items()}
        tensors = {f"{part}/{name}": tensor for part, named in parts.items() for name, tensor in named.items()}
        modelfile.save(checkpoint, _CHECKPOINT_TASK, tensors, {"run": self.identity}, self.history, is_output=False)

    def resume(self, checkpoint: Path) -> None:
        try:
            saved = modelfile.load(checkpoint, _CHECKPOINT_TASK)
        except UserError:
            log.warning("%s cannot be read, so training starts again.", checkpoint)
            return
        if saved.settings["run"] != self.identity:
            log.warning("%s is from other data or settings, so training starts again.", checkpoint)
            return
        parts: dict[str, Weights] = defaultdict(dict)
        for key, tensor in saved.weights.items():
            part, name = key.split("/", 1)
            parts[part][name] = tensor
        self.network.load_state_dict(parts.pop("network"))
        self.best, self.history = parts.pop("best", {}), saved.history
        state = {int(index): named for index, named in parts.items()}
        self.optimiser.load_state_dict(self.optimiser.state_dict() | {"state": state})
        # The fused update walks memory in order, so each moment must be laid out as its parameter is.
        for parameter, moments in self.optimiser.state.items():
            for name in moments.keys() - {"step"}:
                moments[name] = torch.empty_like(parameter).copy_(moments[name])
        log.info("Going on after epoch %d, from %s.", len(self.history), checkpoint)
