"""Losses for masks. Each takes logits and targets in 0–1."""

from collections.abc import Callable

import torch
from torch.nn import functional
from torch.nn.functional import binary_cross_entropy_with_logits as bce


def dice(logits: torch.Tensor, targets: torch.Tensor) -> torch.Tensor:
    """One minus the soft Dice score, pooled over the batch so that an empty mask is no special case."""
    predicted = logits.sigmoid()
    return 1 - (2 * (predicted * targets).sum() + 1) / (predicted.sum() + targets.sum() + 1)


def combined(logits: torch.Tensor, targets: torch.Tensor) -> torch.Tensor:
    return (bce(logits, targets) + dice(logits, targets)) / 2


def peaks(logits: torch.Tensor, targets: torch.Tensor, clearance: int) -> torch.Tensor:
    """Cross-entropy on two pixels a picture: its highest on the target, and its highest well away from it.

    A photo's answer is its highest logit, so a small object missed or one false spot costs all. Over pixels it would
    cost next to nothing. Outlines are drawn loosely, so "away" is at least `clearance` pixels.
    """
    cells = functional.max_pool2d(targets[:, None], clearance, ceil_mode=True)
    near = functional.interpolate(functional.max_pool2d(cells, 3, 1, 1), targets.shape[-2:])[:, 0] > 0
    on = logits.masked_fill(targets < 0.5, -torch.inf).amax(dim=(1, 2))
    away = logits.masked_fill(near, -torch.inf).amax(dim=(1, 2))
    return (functional.softplus(-on.nan_to_num(neginf=torch.inf)) + functional.softplus(away)).mean()


LOSSES: dict[str, Callable[[torch.Tensor, torch.Tensor], torch.Tensor]] = {
    "bce": bce,
    "dice": dice,
    "combined": combined,
}
