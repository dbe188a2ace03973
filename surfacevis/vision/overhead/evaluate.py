"""The overhead model's measures, beside a constant answer and the mean colour under the way."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import confusion_matrix
from sklearn.model_selection import GroupKFold
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from surfacevis.vision import plots, scores
from surfacevis.vision.overhead.chips import HELD_SIZE, Chip, read_chips
from surfacevis.vision.overhead.model import INPUT_SIZE, Classifier
from surfacevis.vision.overhead.surfaces import MATERIALS

_FOLDS = 5
_SHOWN = 4  # of the right answers, and of the wrong ones


def evaluate(model: Path, chips: Path, output: Path, *, device: str = "auto") -> pd.DataFrame:
    """One column of measures a method; plots go to `output`. The mean colour is cross-validated on these chips."""
    classifier, samples = Classifier.load(model, device), read_chips(chips)
    answers = classifier.answers(classifier.probabilities(samples))
    paved = np.array([chip.paved for chip in samples])
    table = {
        "model": measure(paved, answers["paved_probability"].to_numpy()),
        "commoner class": measure(paved, np.full(len(paved), paved.mean())),
    }
    regions = [chip.region for chip in samples]
    if len(set(regions)) > 1:
        probabilities = np.zeros(len(samples))
        for train, test in GroupKFold(min(_FOLDS, len(set(regions)))).split(paved, groups=regions):
            probabilities[test] = mean_colour([samples[index] for index in train], [samples[index] for index in test])
        table["mean colour"] = measure(paved, probabilities)
    names = ["paved", "unpaved"]
    counts = confusion_matrix(paved, answers["paved"], labels=[True, False])
    plots.confusion_matrix(output / "confusion.png", counts, names)
    materials = pd.Series([chip.material for chip in samples])
    if classifier.materials and (known := materials != "").any():
        said = answers.loc[known, "material"]
        table["model"]["material_mean_recall"] = (said == materials[known]).groupby(materials).mean().mean()
        names = [name for name in (*MATERIALS, "") if name in {*said, *materials[known]}]
        counts = confusion_matrix(materials[known], said, labels=names)
        plots.confusion_matrix(output / "confusion-materials.png", counts, [name or "not named" for name in names])
    plots.learning_curves(output / "learning-curves.png", classifier.history)
    _draw_hidden(output / "hidden.png", answers["hidden_share"], answers["paved"] == paved)
    _draw_cases(output / "cases.png", classifier, samples, answers)
    return pd.DataFrame(table)


def measure(paved: np.ndarray, probability: np.ndarray) -> dict[str, float]:
    both = scores.two_class_measures(paved, probability - 0.5)
    unpaved = scores.ratio((~paved & (probability < 0.5)).sum(), (~paved).sum())
    return {
        "accuracy": both["accuracy"],
        "paved_recall": both["recall"],
        "unpaved_recall": unpaved,
        "roc_auc": both["roc_auc"],
    }


def mean_colour(training: Sequence[Chip], chips: Sequence[Chip]) -> np.ndarray:
    """The probability of paved from a linear model of the mean RGB under the way."""
    paved = [chip.paved for chip in training]
    if len(set(paved)) < 2:
        return np.full(len(chips), float(bool(paved[0])))
    known, asked = ([chip.rgb[chip.way].mean(axis=0) for chip in part] for part in (training, chips))
    linear = make_pipeline(StandardScaler(), LogisticRegression(C=100, class_weight="balanced", max_iter=1000))
    return linear.fit(known, paved).predict_proba(asked)[:, 1]


def _draw_hidden(path: Path, hidden: pd.Series, right: pd.Series) -> None:
    bins = right.groupby((hidden * 10).astype(int).clip(0, 9) / 10 + 0.05).agg(["mean", "size"])
    with plots.panels(path, 1, 1, (5, 3.2), "Accuracy by how much of the road is hidden (chips above bars)") as (axis,):
        axis.bar_label(axis.bar(bins.index, bins["mean"], width=0.09), bins["size"])
        axis.set(xlim=(0, 1), ylim=(0, 1.1), xlabel="hidden share", ylabel="accuracy")


def _draw_cases(path: Path, model: Classifier, chips: Sequence[Chip], answers: pd.DataFrame) -> None:
    wrong = answers["paved"].to_numpy() != [chip.paved for chip in chips]
    shown = [*np.flatnonzero(~wrong)[:_SHOWN], *np.flatnonzero(wrong)[:_SHOWN]]
    roads = model.logits([chips[index] for index in shown]).road.sigmoid().numpy()
    panels = []
    for index, road in zip(shown, roads, strict=True):
        chip, verdict = (
            chips[index],
            f"{'wrong' if wrong[index] else 'right'}: paved {answers['paved_probability'][index]:.2f}",
        )
        infrared = np.zeros_like(chip.rgb) if chip.nir is None else np.dstack([chip.nir, chip.rgb[..., :2]])
        panels += [
            (f"{chip.name}: {'paved' if chip.paved else 'unpaved'}", chip.rgb),
            ("colour infrared", infrared),
            ("the way", plots.tint(chip.rgb, chip.way, plots.YELLOW)),
            ("visible road, by colour", chip.truth),
            (verdict, np.pad(road * 255, (HELD_SIZE - INPUT_SIZE) // 2)),
        ]
    plots.gallery(path, panels, columns=5)
