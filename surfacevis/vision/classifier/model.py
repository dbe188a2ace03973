"""Training a model, keeping it in a file, and predicting with it."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import torch

from surfacevis.config.classes import Classes
from surfacevis.config.classifier import Classifier
from surfacevis.errors import UserError
from surfacevis.prediction import measures, table
from surfacevis.prediction.renaming import under_current_names
from surfacevis.prediction.splits import Fold, grouped_folds
from surfacevis.vision import modelfile
from surfacevis.vision.classifier.embedding import TASK, Embedder, Site, Source, part_of
from surfacevis.vision.classifier.encoder import RECIPE
from surfacevis.vision.classifier.fine_tuning import Network, fine_tune
from surfacevis.vision.classifier.fitting import fit
from surfacevis.vision.classifier.head import Head, Targets
from surfacevis.vision.classifier.transplants import draw_pairs
from surfacevis.vision.trainer import checkpoint_for, fingerprint


@dataclass
class Fitted:
    """A head on a frozen backbone, with what it was fitted to."""

    embedder: Embedder
    labels: pd.DataFrame
    features: np.ndarray
    shifts: np.ndarray
    folds: list[Fold]
    head: Head
    unseen: torch.Tensor
    notes: list[str]

    def out_of_fold(self) -> pd.DataFrame:
        """Predictions for the labelled photos, each by a head that saw neither its sequence nor its place."""
        return _rows(self.head, self.unseen, self.labels["image_id"], "out of fold").dropna(subset="surface_type")


def fit_head(labels: pd.DataFrame, classes: Classes, settings: Classifier, site: Site) -> Fitted:
    """`labels` has `image_id`, `path`, `surface_type` (null for a rejected photo), `surface_quality`, and places."""
    require_labels(labels)
    embedder, skipped = Embedder.of(settings, site), list[str]()
    readable, features = embedder.embed([Path(path) for path in labels["path"]], skipped)
    labels = labels.iloc[readable].reset_index(drop=True)
    require_labels(labels)
    folds, typed = grouped_folds(labels), labels.dropna(subset="surface_type")
    pairs = draw_pairs(list(typed["image_id"]))
    shifts = embedder.shifts([Path(path) for path in typed["path"]], features[typed.index], pairs)
    head, unseen = fit(features, shifts, Targets.of(labels, classes), classes, folds, settings.min_rejections)
    notes = [f"{len(skipped):,} unreadable photos were left out."] if skipped else []
    if not folds:
        notes.append("All photos share one sequence or place, so the model is neither tested nor calibrated.")
    return Fitted(embedder, labels, features, shifts, folds, head, unseen, notes)


def require_labels(labels: pd.DataFrame) -> None:
    if not table.enough_to_train(labels):
        raise UserError(
            f"There are too few labels to train on: {labels['surface_type'].count()} usable photos. It takes "
            f"{table.MIN_LABELS}, with {table.MIN_EXAMPLES} or more of each type. Label more photos, or start from "
            "OSM's tags with: surfacevis classifier train --version V --labels osm"
        )


def train(
    labels: pd.DataFrame, output: Path, classes: Classes, settings: Classifier, site: Site, *, weak: bool = False
) -> "Model":
    """Write a model to `output`. A killed run goes on from the site's cache, and from its last epoch."""
    if output.is_dir():
        raise UserError(f"{output} is a folder. Name the model's file, such as {output / 'model.safetensors'}.")
    modelfile.guard_output(output)
    fitted = fit_head(labels, classes, settings, site)
    labels, source, unseen, history = fitted.labels, fitted.embedder.source, fitted.unseen, modelfile.History()
    network, weights_id = Network(source.build(), fitted.head), source.weights_id
    if settings.fine_tune_epochs:
        history, unseen = _fine_tune(network, fitted, settings, checkpoint_for(output))
        weights_id = fingerprint(*(tensor.numpy() for tensor in network.encoder.state_dict().values()))
    held_out = _rows(network.head, unseen, labels["image_id"], "").dropna(subset="surface_type")
    stored = {
        "architecture": network.encoder.architecture,
        "recipe": RECIPE,
        "weights_id": weights_id,
        "width": settings.width,
        "crop": settings.crop,
        "classes": classes.model_dump(include={"types", "qualities"}),
        "weak": weak,
        "counts": measures.class_counts(labels),
        "photos": labels["image_id"].tolist(),
        "validation": measures.measure(labels, held_out, classes) if len(held_out) else {},
        "notes": fitted.notes,
    }
    modelfile.save(output, TASK, network.state_dict() | {"unseen": unseen}, stored, history)
    return Model(output)


def _fine_tune(network: Network, fitted: Fitted, settings: Classifier, resume: Path) -> tuple[Any, torch.Tensor]:
    if not fitted.folds:
        raise UserError("Fine-tuning needs photos from two sequences or places, one of them to choose the epoch by.")
    fold, classes = fitted.folds[-1], fitted.head.classes
    targets, inner = Targets.of(fitted.labels, classes), grouped_folds(fitted.labels.iloc[fold.train])
    # The head starts without the held-out photos too, or they could not judge the epochs.
    features = fitted.features[fold.train]
    network.head, _ = fit(features, fitted.shifts, targets.at(fold.train), classes, inner, settings.min_rejections)
    paths, device = [Path(path) for path in fitted.labels["path"]], fitted.embedder.site.device
    history, outputs = fine_tune(
        network, paths, targets, fold, settings.crop, settings.fine_tune_epochs, device, resume
    )
    # The other photos keep their outputs from the frozen backbone: the tuned one has seen them.
    return history, fitted.unseen.index_copy(0, torch.from_numpy(fold.held_out), outputs)


class Model:
    """A model file. It holds the backbone too, so it predicts without a network connection."""

    def __init__(self, path: Path, renamed: dict[str, str] | None = None) -> None:
        """With a workspace's `classes.renamed`, its classes and predictions have their new names."""
        file = modelfile.load(path, TASK)
        if file.settings.get("recipe") != RECIPE:
            raise UserError(f"{path} was made by a surfacevis that looks at photos differently. Train it again.")
        self.path, self.history = path, file.history
        learnt = Classes(**file.settings["classes"])
        own = {old: new for old, new in (renamed or {}).items() if old in (*learnt.types, *learnt.qualities)}
        self.classes = Classes(**file.settings["classes"], renamed=own)
        counts: Counter[str] = Counter()
        for name, count in file.settings["counts"].items():
            counts[self.classes.current_name(name)] += count
        self.settings: dict[str, Any] = file.settings | {"counts": dict(counts)}
        self.head = Head(len(file.weights["head.mean"]), learnt)
        replace(file, weights=part_of(file.weights, "head")).load_into(self.head)
        self._unseen = file.weights["unseen"].clone()
        digest = fingerprint(self.settings["weights_id"], self.head.linear.weight.detach().numpy())[:8]
        self.name = f"{'weak-' if self.settings['weak'] else ''}classifier-{digest}"

    def embedder(self, site: Site, crop: str | None = None) -> Embedder:
        source = Source(str(self.path.resolve()), True, self.settings["weights_id"], self.settings["width"])
        return Embedder(source, crop or self.settings["crop"], site)

    def predict(
        self, ids: Sequence[str], paths: Sequence[Path], site: Site, skipped: list[str], crop: str | None = None
    ) -> pd.DataFrame:
        """One row for each readable photo, in order, indexed by its position."""
        outputs, done = torch.empty(len(paths), len(self.head.learnt)), []
        with torch.no_grad():
            for positions, features in self.embedder(site, crop).batches(paths, skipped):
                outputs[positions] = self.head(torch.from_numpy(features))
                done += positions
        done.sort()
        rows = _rows(self.head, outputs[done], [ids[position] for position in done], self.name)
        return under_current_names(rows, self.classes).set_axis(done)

    def out_of_fold(self) -> pd.DataFrame:
        """Predictions for the photos that it learnt from, as if it had not."""
        rows = _rows(self.head, self._unseen, self.settings["photos"], self.name).dropna(subset="surface_type")
        return under_current_names(rows, self.classes)

    def notes(self) -> list[str]:
        """What it learnt from, how well, and what it cannot say."""
        counts, learnt = self.settings["counts"], self.head.learnt.tolist()
        origin = "weak labels from OSM" if self.settings["weak"] else "labels"
        notes = [f"{self.name} learnt from {sum(counts.values()):,} {origin}.", *self.settings["notes"]]
        if scores := self.settings["validation"]:
            notes.append(f"On held-out folds: {measures.headline(scores)}.")
        for what, part in (("recognise", self.head.type_part), ("grade", self.head.value_part)):
            if lacking := [kind for kind, known in zip(self.head.types, learnt[part], strict=True) if not known]:
                notes.append(f"Too few labels to {what}: {', '.join(lacking)}.")
        if not learnt[self.head.usable_part]:
            notes.append("Too few rejected photos to judge whether a photo is usable, so none is vetoed for that.")
        return notes


def _rows(head: Head, outputs: torch.Tensor, ids: Any, predictor: str) -> pd.DataFrame:
    return table.complete(head.describe(outputs).assign(image_id=list(ids), predictor=predictor))
