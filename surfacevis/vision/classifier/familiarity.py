"""Whether a photo is like those that were learnt from. A linear head is just as sure of one that is not."""

import numpy as np
import torch
from torch import nn
from torch.nn import functional

from surfacevis.prediction.splits import Fold
from surfacevis.vision.classifier.pseudo_labels import varied_sample

SIZE = 2000  # the most photos that are remembered
NO_SURFACE = -2  # the kind of a remembered photo that shows none
_NEIGHBOURS = 5
_SAME_PHOTO = 1e-6  # a distance that is only rounding
_LOOKALIKES = 12  # in a group, on average
_DOUBTED = 0.045  # the share of held-out photos of known types that lie beyond the limit
_STEEPNESS = 30  # familiarity falls from 0.9 to 0.1 while the distance grows by a seventh
_AT_THE_LIMIT = 0.5  # as a logit. It takes the surest prediction to about 0.7
_FEWEST = 8  # held-out photos to set a limit by


class Memory(nn.Module):
    photos: torch.Tensor  # their features, of unit length
    kinds: torch.Tensor  # a row for each fold head, and last the head's own. -1 where it did not learn from the photo
    limit: torch.Tensor  # one for all types, or one for each

    def __init__(self, photos: torch.Tensor, kinds: torch.Tensor, limit: torch.Tensor) -> None:
        super().__init__()
        for name, tensor in (("photos", photos), ("kinds", kinds), ("limit", limit)):
            self.register_buffer(name, tensor.clone())
        self._photos = functional.normalize(photos.float())

    def forward(self, features: torch.Tensor, kinds: torch.Tensor, fold: torch.Tensor) -> torch.Tensor:
        """From 0 to 1, by how far each photo is from remembered ones of the kind that it is taken for."""
        apart, remembered = 1 - functional.normalize(features.float()) @ self._photos.T, self.kinds[fold]
        is_another = apart > _SAME_PHOTO  # or an odd photo that was learnt from would be its own neighbour
        distance = _mean_of_nearest(apart, (remembered == kinds[:, None]) & is_another)
        is_no_surface = _mean_of_nearest(apart, remembered == NO_SURFACE, 1) < distance
        limit = self.limit[kinds] if self.limit.dim() else self.limit
        return _familiarity(distance, limit).masked_fill(is_no_surface, 0)


def remember(
    features: np.ndarray,
    kinds: torch.Tensor,
    folds: list[Fold],
    kinds_by_fold: list[torch.Tensor] | None = None,
    *,
    has_places: bool = True,
    own_limits: int = 0,
) -> tuple[Memory, torch.Tensor]:
    """The memory, and how familiar each photo is to the folds that lack it. `kinds_by_fold` are the fold heads'.

    Without places, the folds separate frames that are nearly the same. The limit would then be too tight for any new
    road, so photos that look most alike are not compared for it.

    `own_limits` is the number of types, if each may have a wider limit of its own. A rare type's few photos lie far
    apart, so many would be doubted. But a wide limit lets other surfaces in, unless descriptions tell them apart.
    """
    photos, kept = functional.normalize(torch.from_numpy(features).float()), _kept(kinds)
    apart = 1 - photos @ photos[kept].T
    held_out, may_compare = torch.zeros(len(photos), dtype=torch.bool), torch.zeros_like(apart, dtype=torch.bool)
    for fold in folds:
        held_out[fold.held_out] = True
        may_compare[fold.held_out] = torch.isin(kept, torch.from_numpy(fold.train))
    is_neighbour = may_compare & (kinds[kept] == kinds[:, None]) & (apart > _SAME_PHOTO)
    if not has_places and len(kept) >= _LOOKALIKES * _FEWEST:
        group = apart[:, varied_sample(1 - apart[kept], len(kept) // _LOOKALIKES)].argmin(dim=1)
        is_neighbour &= group[kept] != group[:, None]
    distances = _mean_of_nearest(apart, is_neighbour)
    is_tested = held_out & (kinds >= 0) & distances.isfinite()
    limit = _limit(distances[is_tested], default=torch.inf)
    own = [_limit(distances[is_tested & (kinds == kind)], default=0).maximum(limit) for kind in range(own_limits)]
    all_kinds = torch.stack([*(kinds_by_fold or []), kinds])
    memory = Memory(photos[kept].half(), all_kinds[:, kept], torch.stack(own) if own else limit)
    # Compared with any type, so that a photo's own label has no say in it.
    return memory, _familiarity(_mean_of_nearest(apart, may_compare & (kinds[kept] >= 0)), limit)


def _limit(distances: torch.Tensor, default: float) -> torch.Tensor:
    if len(distances) < _FEWEST:
        return torch.tensor(float(default))
    return distances.quantile(1 - _DOUBTED, interpolation="higher")


def _kept(kinds: torch.Tensor) -> torch.Tensor:
    """The positions of at most `SIZE` photos. Kinds take turns, so the rare ones are all there."""
    shuffled = torch.randperm(len(kinds), generator=torch.Generator().manual_seed(0))
    shuffled = shuffled[kinds[shuffled] != -1]
    is_neighbourd = functional.one_hot(kinds[shuffled] - NO_SURFACE)
    turn = (is_neighbourd.cumsum(dim=0) * is_neighbourd).sum(dim=1)
    return shuffled[turn.argsort(stable=True)[:SIZE]]


def _mean_of_nearest(apart: torch.Tensor, allowed: torch.Tensor, count: int = _NEIGHBOURS) -> torch.Tensor:
    """Infinite where there is no photo to compare with."""
    nearest = apart.masked_fill(~allowed, torch.inf).topk(min(count, apart.shape[1]), largest=False).values
    return nearest.where(nearest.isfinite(), torch.nan).nanmean(dim=1).nan_to_num(torch.inf).clamp(min=_SAME_PHOTO)


def _familiarity(distances: torch.Tensor, limit: torch.Tensor) -> torch.Tensor:
    """With too few photos to set a limit by, it is infinite, and every photo is familiar."""
    return torch.sigmoid(_AT_THE_LIMIT - _STEEPNESS * (distances / limit).log()).nan_to_num(1)
