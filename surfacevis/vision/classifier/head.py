"""The last layer, and what its outputs mean."""

from typing import NamedTuple

import numpy as np
import pandas as pd
import torch
from torch import nn

from surfacevis.config.classes import Classes
from surfacevis.prediction import table


class Targets(NamedTuple):
    """One entry a photo. A rejected photo has no type; a photo may have a type and no quality."""

    kinds: torch.Tensor  # the type's position among the classes, or -1
    ranks: torch.Tensor  # the quality's rank, or NaN
    usable: torch.Tensor  # 1 or 0
    shares: torch.Tensor  # each type's probability: 1 or 0, except in a pseudo-label

    @staticmethod
    def of(labels: pd.DataFrame, classes: Classes) -> "Targets":
        kinds = torch.tensor(pd.Index(list(classes.types)).get_indexer(labels["surface_type"]))
        ranks = torch.tensor(table.ranks(labels["surface_quality"], classes).to_numpy(), dtype=torch.float32)
        shares = kinds[:, None] == torch.arange(len(classes.types))
        return Targets(kinds, ranks, (kinds >= 0).float(), shares.float())

    def at(self, rows: np.ndarray | torch.Tensor) -> "Targets":
        return Targets(*(values[rows] for values in self))

    def to(self, device: torch.device) -> "Targets":
        return Targets(*(values.to(device) for values in self))


class Head(nn.Module):
    """Its outputs: a logit for each type, the quality value that goes with each type, and a logit for usable."""

    mean: torch.Tensor
    scale: torch.Tensor
    learnt: torch.Tensor  # for each output, whether there were labels to learn it from
    curves: torch.Tensor  # for each type, how its grades follow the value: see `grade_probabilities`
    calibration: tuple[torch.Tensor, torch.Tensor]  # the gain and shift that went into the weights. It is not stored

    def __init__(self, width: int, classes: Classes) -> None:
        super().__init__()
        self.classes, self.types = classes, list(classes.types)
        count = len(self.types)
        self.type_part, self.value_part, self.usable_part = slice(count), slice(count, 2 * count), 2 * count
        self.linear = nn.Linear(width, 2 * count + 1)
        self.register_buffer("mean", torch.zeros(width))
        self.register_buffer("scale", torch.ones(width))
        self.register_buffer("learnt", torch.zeros(2 * count + 1, dtype=torch.bool))
        self.register_buffer("curves", torch.tensor([[0.0, 0.0, 1.0]] * count))

    def standardised(self, features: torch.Tensor) -> torch.Tensor:
        return (features.float() - self.mean) / self.scale

    def forward(self, features: torch.Tensor) -> torch.Tensor:
        """NaN for an output that was not learnt."""
        with torch.autocast(features.device.type, enabled=False):
            return self.linear(self.standardised(features)).masked_fill(~self.learnt, torch.nan)

    def without_withheld_grades(self, outputs: torch.Tensor) -> torch.Tensor:
        """For outputs of the held-out folds, which grade every type that they have labels for."""
        withheld = torch.zeros_like(self.learnt)
        withheld[self.value_part] = ~self.learnt[self.value_part]
        return outputs.masked_fill(withheld, torch.nan)

    def type_logits(self, outputs: torch.Tensor) -> torch.Tensor:
        return outputs[:, self.type_part].nan_to_num(-1e4)

    def value_of(self, outputs: torch.Tensor, kinds: torch.Tensor) -> torch.Tensor:
        return outputs[:, self.value_part].gather(1, kinds.clamp(min=0)[:, None])[:, 0]

    def grade_probabilities(self, values: torch.Tensor, kinds: torch.Tensor, curves: torch.Tensor) -> torch.Tensor:
        """An ordered logit over the grades that each photo's type has. The other grades get 0.

        The cuts start midway between grades. A curve shifts them, and gives the logs of their spacing and sharpness.
        """
        ranks = range(1, len(self.classes.qualities) + 1)
        edges = []
        for grades in self.classes.types.values():
            own = np.array([self.classes.rank(grade) for grade in grades], dtype=float)
            below = [own[own <= rank].max(initial=-1e4) for rank in (0, *ranks)]
            above = [own[own > rank].min(initial=1e4) for rank in (0, *ranks)]
            edges.append(np.add(below, above) / 2)
        middle = (len(ranks) + 1) / 2
        shift, spacing, sharpness = curves[kinds, :, None].unbind(dim=1)
        cuts = (torch.tensor(np.array(edges), dtype=values.dtype)[kinds] - middle) * spacing.exp() + middle + shift
        return torch.sigmoid((cuts - values[:, None]) * sharpness.exp()).diff(dim=1)

    def describe(self, outputs: torch.Tensor, familiarity: torch.Tensor | None = None) -> pd.DataFrame:
        """Outputs as rows of the `predictions` table, less `image_id` and `predictor`.

        As far as a photo is unfamiliar, all types are equally likely for it.
        """
        outputs = outputs.detach().double()
        probabilities = self.type_logits(outputs).softmax(dim=1)
        kinds = probabilities.argmax(dim=1)
        if familiarity is not None:
            share = familiarity.double()[:, None]
            probabilities = share * probabilities + (1 - share) / max(len(self.types), 2)
        best = probabilities.amax(dim=1)
        unknown = outputs[:, self.type_part].isnan().numpy()
        types = pd.Series(np.array(self.types)[kinds.numpy()]).mask(unknown.all(axis=1))
        values = self.value_of(outputs, kinds)
        by_grade = self.grade_probabilities(values, kinds, self.curves)
        columns = {
            "surface_type": types,
            "type_probability": best,
            "surface_quality": table.nearest_grades(types, pd.Series(values.numpy()), self.classes),
            "quality_value": values,
            "usable_probability": outputs[:, self.usable_part].sigmoid(),
            table.UNKNOWN_TYPES: [" ".join(np.array(self.types)[row]) for row in unknown],
            **dict(zip(map(table.probability_column, self.types), probabilities.T, strict=True)),
            **dict(zip(map(table.probability_column, self.classes.qualities), by_grade.T, strict=True)),
            **dict(zip(map(table.value_column, self.types), outputs[:, self.value_part].T, strict=True)),
            **({} if familiarity is None else {table.FAMILIARITY: familiarity.double()}),
        }
        return pd.DataFrame({name: np.asarray(column) for name, column in columns.items()}).round(4)
