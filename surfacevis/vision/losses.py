"""Losses for masks. Each takes logits and targets in 0–1."""

from collections.abc import Callable

import torch
from torch.nn.functional import binary_cross_entropy_with_logits as bce


def dice(logits: torch.Tensor, targets: torch.Tensor) -> torch.Tensor:
    """One minus the soft Dice score, pooled over the batch so that an empty mask is no special case."""
    predicted = logits.sigmoid()
    return 1 - (2 * (predicted * targets).sum() + 1) / (predicted.sum() + targets.sum() + 1)


def combined(logits: torch.Tensor, targets: torch.Tensor) -> torch.Tensor:
    return (bce(logits, targets) + dice(logits, targets)) / 2


LOSSES: dict[str, Callable[[torch.Tensor, torch.Tensor], torch.Tensor]] = {
    "bce": bce,
    "dice": dice,
    "combined": combined,
}
