"""Everything after the backbone: the head, the memory of what is familiar, and a head for each fold."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import torch
from torch import nn

from surfacevis.config.classes import Classes
from surfacevis.prediction.splits import Fold
from surfacevis.vision.classifier.embedding import part_of
from surfacevis.vision.classifier.familiarity import Memory, remember
from surfacevis.vision.classifier.fitting import fit, withhold_grades
from surfacevis.vision.classifier.head import Head, Targets
from surfacevis.vision.modelfile import ModelFile


class Scorer(nn.Module):
    """Each fold head has learnt without some ways' tags, so that it can check those tags.

    A model from release 0.1.0 has no memory, and finds every photo familiar.
    """

    def __init__(self, head: Head, memory: Memory | None, fold_heads: Sequence[Head] = ()) -> None:
        super().__init__()
        self.head, self.memory, self.fold_heads = head, memory, nn.ModuleList(fold_heads)

    @staticmethod
    def from_file(file: ModelFile, classes: Classes) -> "Scorer":
        width, remembered = len(file.weights["head.mean"]), part_of(file.weights, "memory")
        folds = {name.partition(".")[0] for name in part_of(file.weights, "fold_heads")}
        memory = Memory(**remembered) if remembered else None
        scorer = Scorer(Head(width, classes), memory, [Head(width, classes) for _ in folds])
        parts = ("head.", "memory.", "fold_heads.")
        own = {name: tensor for name, tensor in file.weights.items() if name.startswith(parts)}
        replace(file, weights=own).load_into(scorer)
        return scorer

    @torch.no_grad()
    def forward(self, features: torch.Tensor, fold: torch.Tensor | None = None) -> tuple[torch.Tensor, torch.Tensor]:
        """The head's outputs and each photo's familiarity. `fold` is the fold head for each photo, or -1."""
        fold = torch.full((len(features),), -1) if fold is None else fold
        outputs = self.head(features)
        for number, head in enumerate(self.fold_heads):
            outputs[fold == number] = head(features[fold == number])
        if self.memory is None:
            return outputs, torch.ones(len(features))
        return outputs, self.memory(features, self.head.type_logits(outputs).argmax(dim=1), fold)


def fit_scorer(
    features: np.ndarray,
    shifts: np.ndarray,
    targets: Targets,
    classes: Classes,
    folds: list[Fold],
    min_rejections: int,
    *,
    has_places: bool = True,
) -> tuple[Scorer, torch.Tensor, torch.Tensor]:
    """For people's labels. Also each photo's outputs and familiarity, as if it had not been learnt from."""
    head, unseen = fit(features, shifts, targets, classes, folds, min_rejections)
    withhold_grades(head, unseen, targets)
    memory, familiarity = remember(features, targets.kinds, folds, has_places=has_places)
    return Scorer(head, memory), unseen, familiarity
