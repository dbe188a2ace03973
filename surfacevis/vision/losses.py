"""Losses for masks. Each takes logits and targets in 0–1."""

from collections.abc import Callable

import torch
from torch.nn import functional
from torch.nn.functional import binary_cross_entropy_with_logits as bce

_CLEARANCE = 8  # pixels, at least: outlines are drawn loosely
_PEAK_WEIGHT = 0.1
_AUXILIARY_WEIGHT = 0.5
_AUXILIARY_CELL = 4  # pixels


def dice(logits: torch.Tensor, targets: torch.Tensor) -> torch.Tensor:
    """One minus the soft Dice score, pooled over the batch so that an empty mask is no special case."""
    predicted = logits.sigmoid()
    return 1 - (2 * (predicted * targets).sum() + 1) / (predicted.sum() + targets.sum() + 1)


def combined(logits: torch.Tensor, targets: torch.Tensor) -> torch.Tensor:
    return (bce(logits, targets) + dice(logits, targets)) / 2


def peaks(logits: torch.Tensor, targets: torch.Tensor) -> torch.Tensor:
    """Cross-entropy on two pixels a picture: its highest on the target, and its highest well away from it.

    A photo's answer is its highest logit, so a small object missed or one false spot costs all. Over pixels it would
    cost next to nothing.
    """
    cells = functional.max_pool2d(targets[:, None], _CLEARANCE, ceil_mode=True)
    near = functional.interpolate(functional.max_pool2d(cells, 3, 1, 1), targets.shape[-2:])[:, 0] > 0
    on = logits.masked_fill(targets < 0.5, -torch.inf).amax(dim=(1, 2))
    away = logits.masked_fill(near, -torch.inf).amax(dim=(1, 2))
    return (functional.softplus(-on.nan_to_num(neginf=torch.inf)) + functional.softplus(away)).mean()


def combined_with_peaks(logits: torch.Tensor, targets: torch.Tensor) -> torch.Tensor:
    return combined(logits, targets) + _PEAK_WEIGHT * peaks(logits, targets)


def auxiliary(logits: torch.Tensor, targets: torch.Tensor) -> torch.Tensor | float:
    """The loss of the auxiliary maps (N × maps × H × W). It is taken on cells, since a crack is a hairline."""
    return _AUXILIARY_WEIGHT * sum(
        combined(functional.avg_pool2d(found, _AUXILIARY_CELL), functional.max_pool2d(true, _AUXILIARY_CELL))
        for found, true in zip(logits.unbind(1), targets.unbind(1), strict=True)
    )


LOSSES: dict[str, Callable[[torch.Tensor, torch.Tensor], torch.Tensor]] = {
    "bce": bce,
    "dice": dice,
    "combined": combined,
    "combined with peaks": combined_with_peaks,
}
