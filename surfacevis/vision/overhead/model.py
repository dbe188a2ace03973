"""Training the MaskCNN, and its answers for chips."""

import math
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

import cv2
import numpy as np
import pandas as pd
import torch
from torch import nn
from torch.nn import functional

from surfacevis.errors import UserError
from surfacevis.progress import log
from surfacevis.vision import augment, backbones, losses, modelfile, trainer
from surfacevis.vision import device as devices
from surfacevis.vision.overhead.chips import HELD_SIZE, Chip, read_chips, split_by_region
from surfacevis.vision.overhead.network import Logits, MaskCNN
from surfacevis.vision.overhead.pseudo_truth import hidden_share
from surfacevis.vision.overhead.surfaces import MATERIALS, PAVED

INPUT_SIZE = 96  # pixels on a side of what the network sees
MIN_CHIPS_PER_MATERIAL = 5
_MASK_WEIGHT, _HIDDEN_WEIGHT = 0.7, 0.9  # more, and the network favours the mask over the class
_MIDDLE = np.s_[
    (HELD_SIZE - INPUT_SIZE) // 2 : (HELD_SIZE + INPUT_SIZE) // 2,
    (HELD_SIZE - INPUT_SIZE) // 2 : (HELD_SIZE + INPUT_SIZE) // 2,
]


@dataclass(frozen=True)
class Settings:
    backbone: str = "timm/resnet18.a1_in1k"
    epochs: int = 20
    learning_rate: float = 1.5e-3
    batch: int = 16
    patience: int | None = 10
    val_share: float = 0.15
    seed: int = 0
    use_way: bool = True  # False hides the way's line: the baseline that shows what the line is worth


@dataclass
class Classifier:
    network: nn.Module
    settings: Settings
    has_nir: bool  # whether training saw any
    materials: list[str]  # those it saw enough of to name
    history: modelfile.History

    def logits(self, chips: Sequence[Chip]) -> Logits:
        """Of one batch."""
        with devices.inference(self.network) as device:
            logits = self.network(augment.as_batch([self.channels(chip)[_MIDDLE] for chip in chips]).to(device))
        return Logits(*(part.cpu() for part in logits))

    def channels(self, chip: Chip) -> np.ndarray:
        nir = chip.nir if self.has_nir and chip.nir is not None else np.zeros_like(chip.truth)
        return np.dstack([chip.rgb, nir, chip.way * np.uint8(255 * self.settings.use_way)])

    def probabilities(self, chips: Sequence[Chip]) -> pd.DataFrame:
        """A row a chip: the probability of each material, and `hidden_share`. Rows may be averaged."""
        rows = []
        for start in range(0, len(chips), 32):
            logits = self.logits(chips[start : start + 32])
            rows += torch.column_stack([logits.materials.softmax(dim=1), logits.hidden.sigmoid()]).tolist()
        return pd.DataFrame(rows, columns=[*MATERIALS, "hidden_share"])

    def answers(self, probabilities: pd.DataFrame) -> pd.DataFrame:
        """`paved`, `paved_probability`, `material` and `hidden_share`. The material agrees with `paved`, or is ''."""
        probability = probabilities[list(PAVED)].sum(axis=1).round(4)
        table = pd.DataFrame({"paved": probability >= 0.5, "paved_probability": probability, "material": ""})
        for paved in (True, False):
            if named := [material for material in self.materials if (material in PAVED) == paved]:
                table["material"] = table["material"].mask(table["paved"] == paved, probabilities[named].idxmax(axis=1))
        return table.assign(hidden_share=probabilities["hidden_share"].round(3))

    def save(self, path: Path) -> None:
        settings = {"settings": asdict(self.settings), "has_nir": self.has_nir, "materials": self.materials}
        modelfile.save(path, "overhead", self.network.state_dict(), settings, self.history)

    @classmethod
    def load(cls, path: Path, device: str = "auto") -> "Classifier":
        file = modelfile.load(path, "overhead")
        settings = Settings(**file.settings["settings"])
        file.load_into(network := MaskCNN(backbones.Backbone(settings.backbone)))
        devices.place(network, devices.choose(device))
        return cls(network, settings, file.settings["has_nir"], file.settings["materials"], file.history)


def train(chips: Path, output: Path, **options: Any) -> Classifier:
    """Train on a folder of chips and save. The options are those of `fit`."""
    modelfile.guard_output(output)
    model = fit(read_chips(chips), output=output, **options)
    model.save(output)
    return model


def fit(chips: Sequence[Chip], *, output: Path | None = None, device: str = "auto", **changes: Any) -> Classifier:
    """Train with whole regions held out for early stopping. `changes` are to the Settings."""
    settings, chosen = Settings(**changes), devices.choose(device)
    training, held = split_by_region(chips, settings.val_share, settings.seed)
    if len({chip.paved for chip in training}) < 2:
        kind = "paved" if training[0].paved else "unpaved"
        raise UserError(f"All {len(training)} training chips are {kind}. Add imagery with roads of the other kind.")
    log.info(
        "Training on %d chips and validating on %d of other regions, on %s. Left out for overlapping those: %d.",
        *(len(training), len(held), chosen, len(chips) - len(training) - len(held)),
    )
    backbone = backbones.fetch(settings.backbone)
    settings = replace(settings, backbone=backbone.architecture)
    torch.manual_seed(settings.seed)
    counts = Counter(chip.material for chip in training)
    named = [material for material in MATERIALS if counts[material] >= MIN_CHIPS_PER_MATERIAL]
    model = Classifier(MaskCNN(backbone), settings, any(chip.nir is not None for chip in training), named, [])
    data = (part for chip in chips for part in (chip.rgb, chip.nir, chip.way, chip.paved, chip.material, chip.region))
    model.history = trainer.train(
        model.network,
        _Task(model, training, held),
        trainer.Recipe(settings.epochs, settings.learning_rate, patience=settings.patience, seed=settings.seed),
        chosen,
        checkpoint=trainer.checkpoint_for(output) if output else None,
        inputs=trainer.fingerprint(settings, *data),
    )
    return model


class _Task:
    def __init__(self, model: Classifier, chips: Sequence[Chip], held: Sequence[Chip]) -> None:
        self.model, self.chips, self.held = model, chips, held
        self.steps = math.ceil(len(chips) / model.settings.batch)
        self.paved_weights = _balance([chip.paved for chip in chips])
        self.material_weights = _balance([chip.material for chip in chips if chip.material in model.materials])

    def batches(self, rng: np.random.Generator) -> Iterator[trainer.Batch]:
        for drawn in np.resize(rng.permutation(len(self.chips)), (self.steps, max(2, self.model.settings.batch))):
            chips = [self.chips[index] for index in drawn]
            views, roads, hidden = zip(*(self._sample(chip, rng) for chip in chips), strict=True)
            yield (
                augment.as_batch(list(views)),
                torch.from_numpy(np.stack(roads)),
                torch.tensor(hidden),
                torch.tensor([(chip.paved, self.paved_weights[chip.paved]) for chip in chips], dtype=torch.float32),
                torch.tensor([MATERIALS.index(chip.material or MATERIALS[0]) for chip in chips]),
                torch.tensor([self.material_weights.get(chip.material, 0.0) for chip in chips]),
            )

    def _sample(self, chip: Chip, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray, float]:
        top, left = rng.integers(HELD_SIZE - INPUT_SIZE + 1, size=2)
        layers = np.dstack([self.model.channels(chip), chip.truth, chip.way])[
            top : top + INPUT_SIZE, left : left + INPUT_SIZE
        ]
        layers = augment.quarter_turn(layers, int(rng.integers(8)))
        view = augment.unit(layers[..., :5])
        view[..., :3] = augment.relight(view[..., :3].copy(), rng, 0.2)
        if rng.random() < 0.3:  # so that the model also serves imagery without near-infrared
            view[..., 3] = 0
        # Mapped lines are often some metres off the road.
        misplace = np.asarray(cv2.getRotationMatrix2D((INPUT_SIZE / 2, INPUT_SIZE / 2), rng.normal(0, 2), 1), float)
        misplace[:, 2] += rng.normal(0, 1.5, 2)
        view[..., 4] = cv2.warpAffine(view[..., 4], misplace, (INPUT_SIZE, INPUT_SIZE))
        return view, augment.unit(layers[..., 5]), hidden_share(layers[..., 5], layers[..., 6] > 0)

    def loss(self, network: nn.Module, batch: trainer.Batch) -> torch.Tensor:
        views, road, hidden, paved, material, material_weight = batch
        logits = network(views)
        return (
            losses.bce(logits.paved, paved[:, 0], weight=paved[:, 1])
            + (functional.cross_entropy(logits.materials, material, reduction="none") * material_weight).mean()
            + _MASK_WEIGHT * (losses.bce(logits.road, road) + losses.dice(logits.road, road))
            + _HIDDEN_WEIGHT * losses.bce(logits.hidden, hidden)
        )

    def validate(self, network: nn.Module) -> dict[str, float]:
        if not self.held:
            return {}
        truth = pd.Series([chip.paved for chip in self.held])
        paved = self.model.answers(self.model.probabilities(self.held))["paved_probability"]
        right = paved.where(truth, 1 - paved)
        # The mean probability of the right answer moves more smoothly than recall does on few chips.
        return {"mean_recall": (right > 0.5).groupby(truth).mean().mean(), "score": right.groupby(truth).mean().mean()}


def _balance(classes: Sequence[Any]) -> dict[Any, float]:
    """Weights under which every class counts alike."""
    counts = Counter(classes)
    return {name: len(classes) / len(counts) / count for name, count in counts.items()}
