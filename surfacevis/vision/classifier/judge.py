"""Everything after the backbone: the head, the memory of what is familiar, and spare heads."""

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


class Judge(nn.Module):
    """Each spare head has learnt without some ways' tags, so that no tag vouches for itself.

    A model from release 0.1.0 has no memory, and finds every photo familiar.
    """

    def __init__(self, head: Head, memory: Memory | None, spares: Sequence[Head] = ()) -> None:
        super().__init__()
        self.head, self.memory, self.spares = head, memory, nn.ModuleList(spares)

    @staticmethod
    def from_file(file: ModelFile, classes: Classes) -> "Judge":
        width, remembered = len(file.weights["head.mean"]), part_of(file.weights, "memory")
        spares = {name.partition(".")[0] for name in part_of(file.weights, "spares")}
        memory = Memory(**remembered) if remembered else None
        judge = Judge(Head(width, classes), memory, [Head(width, classes) for _ in spares])
        own = {
            name: tensor for name, tensor in file.weights.items() if name.startswith(("head.", "memory.", "spares."))
        }
        replace(file, weights=own).load_into(judge)
        return judge

    @torch.no_grad()
    def forward(self, features: torch.Tensor, spare: torch.Tensor | None = None) -> tuple[torch.Tensor, torch.Tensor]:
        """The head's outputs and each photo's familiarity. `spare` is the spare head for each photo, or -1."""
        spare = torch.full((len(features),), -1) if spare is None else spare
        outputs = self.head(features)
        for number, head in enumerate(self.spares):
            outputs[spare == number] = head(features[spare == number])
        if self.memory is None:
            return outputs, torch.ones(len(features))
        return outputs, self.memory(features, self.head.type_logits(outputs).argmax(dim=1), spare)


def fit_judge(
    features: np.ndarray,
    shifts: np.ndarray,
    targets: Targets,
    classes: Classes,
    folds: list[Fold],
    min_rejections: int,
    *,
    has_places: bool = True,
) -> tuple[Judge, torch.Tensor, torch.Tensor]:
    """For people's labels. Also each photo's outputs and familiarity, as if it had not been learnt from."""
    head, unseen = fit(features, shifts, targets, classes, folds, min_rejections)
    withhold_grades(head, unseen, targets)
    memory, familiarity = remember(features, targets.kinds, folds, has_places=has_places)
    return Judge(head, memory), unseen, familiarity
