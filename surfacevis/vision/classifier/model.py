"""Training a model, keeping it in a file, and predicting with it."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import torch

from surfacevis.config.classes import Classes
from surfacevis.config.classifier import Classifier
from surfacevis.errors import UserError
from surfacevis.prediction import measures, table
from surfacevis.prediction.renaming import rates_under_current_names, under_current_names
from surfacevis.prediction.splits import Fold, grouped_folds, has_places
from surfacevis.vision import modelfile
from surfacevis.vision.classifier import last_blocks
from surfacevis.vision.classifier.embedding import TASK, Embedder, Site, Source
from surfacevis.vision.classifier.encoder import RECIPE, Encoder
from surfacevis.vision.classifier.familiarity import remember
from surfacevis.vision.classifier.fine_tuning import Network, fine_tune
from surfacevis.vision.classifier.fitting import fit, withhold_grades
from surfacevis.vision.classifier.head import Head, Targets
from surfacevis.vision.classifier.scorer import Scorer, fit_scorer
from surfacevis.vision.classifier.transplants import draw_pairs
from surfacevis.vision.trainer import checkpoint_for, fingerprint

SOURCES = {
    "labels": "{:,} labels",
    "osm": "OSM's tags on {:,} photos",
    "words": "the descriptions of the types",
}
FEW_LABELS = 200


@dataclass
class Fitted:
    """A head on a frozen backbone, with what it was fitted to."""

    embedder: Embedder
    labels: pd.DataFrame
    """The photos. Only people's labels are in `surface_type` and `surface_quality`."""
    features: np.ndarray
    shifts: np.ndarray
    folds: list[Fold]
    scorer: Scorer
    unseen: torch.Tensor
    familiarity: torch.Tensor
    """Like `unseen`, as if each photo had not been learnt from."""
    notes: list[str]

    def out_of_fold(self) -> pd.DataFrame:
        """Predictions for the labelled photos, each by a head that saw neither its sequence nor its place.

        They are for finding wrong labels, so none is damped as unfamiliar and no grade is withheld.
        """
        rows = _rows(self.scorer.head, self.unseen, None, self.labels["image_id"], "out of fold")
        return rows.dropna(subset="surface_type")


def fit_head(labels: pd.DataFrame, classes: Classes, settings: Classifier, site: Site) -> Fitted:
    """`labels` has `image_id`, `path`, `surface_type` (null for a rejected photo), `surface_quality`, and places."""
    require_labels(labels)
    embedder = Embedder.of(settings, site)
    labels, features, notes = embed_readable(embedder, labels)
    require_labels(labels)
    folds, typed = grouped_folds(labels), labels.dropna(subset="surface_type")
    pairs = draw_pairs(list(typed["image_id"]))
    shifts = embedder.shifts([Path(path) for path in typed["path"]], features[typed.index], pairs)
    if not folds:
        notes.append("All photos share one sequence or place, so the model is neither tested nor calibrated.")
    targets, placed = Targets.of(labels, classes), has_places(labels)
    scored = fit_scorer(features, shifts, targets, classes, folds, settings.min_rejections, has_places=placed)
    return Fitted(embedder, labels, features, shifts, folds, *scored, notes)


def embed_readable(embedder: Embedder, photos: pd.DataFrame) -> tuple[pd.DataFrame, np.ndarray, list[str]]:
    """The readable photos, indexed by position, their features, and a note on the others."""
    skipped = list[str]()
    readable, features = embedder.embed([Path(path) for path in photos["path"]], skipped)
    notes = [f"Left out, because they cannot be read: {len(skipped):,} of {len(photos):,} photos."] if skipped else []
    return photos.iloc[readable].reset_index(drop=True), features, notes


def require_labels(labels: pd.DataFrame) -> None:
    if not table.enough_to_train(labels):
        raise UserError(
            f"There are too few labels to train on: {labels['surface_type'].count()} usable photos. It takes "
            f"{table.MIN_LABELS}, with {table.MIN_EXAMPLES} or more of each type. Label more photos, or also learn "
            "from the types' descriptions and OSM's tags: surfacevis classifier train --labels all"
        )


def train(labels: pd.DataFrame, output: Path, classes: Classes, settings: Classifier, site: Site) -> "Model":
    """Write a model of people's labels to `output`. A killed run goes on from the site's cache, and its last epoch."""
    guard_output(output)
    fitted, history = fit_head(labels, classes, settings, site), modelfile.History()
    count, tuned = int(fitted.labels["surface_type"].count()), None
    if settings.fine_tune_epochs:
        tuned, history = _fine_tune(fitted, settings, checkpoint_for(output))
    elif settings.tune_last_blocks or (settings.tune_last_blocks is None and count >= last_blocks.FROM_LABELS):
        tuned, history = _try_last_blocks(fitted, settings)
    is_plain = (settings.backbone, settings.crop, tuned) == (Classifier().backbone, "focus", None)
    # The map's automatic model learns the same labels. The descriptions then cover the types that nobody labelled,
    # which this model would often take for another one.
    is_lacking = count < FEW_LABELS or not fitted.scorer.head.learnt[fitted.scorer.head.type_part].all()
    return save(fitted, output, {"labels": count}, tuned, history, prefer_automatic=is_plain and is_lacking)


def guard_output(output: Path) -> None:
    if output.is_dir():
        raise UserError(f"{output} is a folder. Name the model's file, such as {output / 'model.safetensors'}.")
    modelfile.guard_output(output)


def save(
    fitted: Fitted,
    output: Path,
    learnt_from: dict[str, int],
    tuned: Encoder | None = None,
    history: modelfile.History | None = None,
    **facts: Any,
) -> "Model":
    """`learnt_from` counts the photos for each of the `SOURCES`. `facts` join the file's settings."""
    source, scorer, labels = fitted.embedder.source, fitted.scorer, fitted.labels
    encoder, classes = tuned or source.build(), scorer.head.classes
    unseen = scorer.head.without_withheld_grades(fitted.unseen)
    held_out = _rows(scorer.head, unseen, fitted.familiarity, labels["image_id"], "").dropna(subset="surface_type")
    scores = measures.measure(labels, held_out, classes) if len(held_out) else {}
    weights = encoder.state_dict(prefix="encoder.")
    stored = {
        "architecture": encoder.architecture,
        "recipe": RECIPE,
        "weights_id": fingerprint(*(tensor.numpy() for tensor in weights.values())) if tuned else source.weights_id,
        "width": source.width,
        "crop": fitted.embedder.crop,
        "classes": classes.model_dump(include={"types", "qualities"}),
        "weak": set(learnt_from) != {"labels"},
        "learnt_from": learnt_from,
        "counts": measures.class_counts(labels),
        "photos": labels["image_id"].tolist(),
        "validation": measures.meaningful(scores, labels),
        "miss_rates": measures.miss_rates(labels, held_out),
        "notes": fitted.notes,
    }
    weights |= scorer.state_dict() | {"unseen": unseen, "familiarity": fitted.familiarity}
    modelfile.save(output, TASK, weights, stored | facts, history or [])
    return Model(output)


def _try_last_blocks(fitted: Fitted, settings: Classifier) -> tuple[Encoder | None, modelfile.History]:
    """Tunes the last blocks without one fold. If that fold shows a gain, changes `fitted` to go with them."""
    encoder, head = fitted.embedder.source.build(), fitted.scorer.head
    if not (fitted.folds and last_blocks.can_tune(encoder)):
        if settings.tune_last_blocks:
            fitted.notes.append("The last blocks were not tuned: that takes a vision transformer, and two places.")
        return None, []
    fold, targets = fitted.folds[0], Targets.of(fitted.labels, head.classes)
    inputs = last_blocks.activations(fitted.embedder, [Path(path) for path in fitted.labels["path"]])
    if len(inputs) < len(fitted.labels):
        raise UserError("A photo changed during training. Run the command again.")
    tuned = last_blocks.tune(encoder, inputs, fitted.features, targets, fold, head, fitted.embedder.site.device)
    scorer, unseen, _ = fit_scorer(
        tuned.features,
        fitted.shifts,
        targets,
        head.classes,
        [fold],
        settings.min_rejections,
        has_places=has_places(fitted.labels),
    )
    held_out = torch.from_numpy(fold.held_out)
    if not last_blocks.wins(head, fitted.unseen[held_out], unseen[held_out], targets.at(held_out)):
        fitted.notes.append(
            f"Tuning the last blocks gained nothing on {len(held_out):,} held-out photos, and was undone."
        )
        return None, []
    fitted.notes.append(f"The last blocks are tuned, since that did better on {len(held_out):,} held-out photos.")
    # The other photos keep their outputs from the frozen backbone: the tuned one has seen them.
    fitted.scorer, fitted.unseen = scorer, fitted.unseen.index_copy(0, held_out, unseen[held_out])
    return tuned.encoder, tuned.history


def _fine_tune(fitted: Fitted, settings: Classifier, resume: Path) -> tuple[Encoder, modelfile.History]:
    """Trains the whole backbone, and changes `fitted` to go with it."""
    if not fitted.folds:
        raise UserError("Fine-tuning needs photos from two sequences or places, one of them to choose the epoch by.")
    fold, classes = fitted.folds[-1], fitted.scorer.head.classes
    targets, inner = Targets.of(fitted.labels, classes), grouped_folds(fitted.labels.iloc[fold.train])
    # The head starts without the held-out photos too, or they could not judge the epochs.
    features = fitted.features[fold.train]
    head, _ = fit(features, fitted.shifts, targets.at(fold.train), classes, inner, settings.min_rejections)
    network, paths = Network(fitted.embedder.source.build(), head), [Path(path) for path in fitted.labels["path"]]
    device = fitted.embedder.site.device
    history, outputs, features = fine_tune(
        network, paths, targets, fold, settings.crop, settings.fine_tune_epochs, device, resume
    )
    # The other photos keep their outputs from the frozen backbone: the tuned one has seen them.
    fitted.unseen = fitted.unseen.index_copy(0, torch.from_numpy(fold.held_out), outputs)
    withhold_grades(head, fitted.unseen, targets)
    fitted.scorer = Scorer(head, remember(features, targets.kinds, [fold], has_places=has_places(fitted.labels))[0])
    return network.encoder, history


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
        self.scorer = Scorer.from_file(file, learnt)
        self.head = self.scorer.head
        self._unseen, self._familiarity = file.weights["unseen"].clone(), file.weights.get("familiarity")
        digest = fingerprint(self.settings["weights_id"], self.head.linear.weight.detach().numpy())[:8]
        self.name = f"{'weak-' if self.settings['weak'] else ''}classifier-{digest}"

    def embedder(self, site: Site, crop: str | None = None) -> Embedder:
        source = Source(str(self.path.resolve()), True, self.settings["weights_id"], self.settings["width"])
        return Embedder(source, crop or self.settings["crop"], site)

    def predict(
        self,
        ids: Sequence[str],
        paths: Sequence[Path],
        site: Site,
        skipped: list[str],
        crop: str | None = None,
        ways: Sequence[str] | None = None,
    ) -> pd.DataFrame:
        """One row for each readable photo, in order, indexed by its position.

        With each photo's OSM way, a photo on a way whose tag was learnt from is judged without that tag.
        """
        outputs, familiarity, done = torch.empty(len(paths), len(self.head.learnt)), torch.empty(len(paths)), []
        folds = torch.tensor([self.fold_of_way.get(way, -1) for way in ways or [""] * len(paths)])
        for positions, features in self.embedder(site, crop).batches(paths, skipped):
            outputs[positions], familiarity[positions] = self.scorer(torch.from_numpy(features), folds[positions])
            done += positions
        done.sort()
        return self._described(outputs[done], familiarity[done], [ids[position] for position in done]).set_axis(done)

    def out_of_fold(self) -> pd.DataFrame:
        """Predictions for the photos whose labels or tags it learnt from, as if it had not."""
        return self._described(self._unseen, self._familiarity, self.settings["photos"]).dropna(subset="surface_type")

    def _described(self, outputs: torch.Tensor, familiarity: torch.Tensor | None, ids: list[str]) -> pd.DataFrame:
        rows = _rows(self.head, outputs, None if self.scorer.memory is None else familiarity, ids, self.name)
        return under_current_names(rows.assign(**{table.LEARNT_FROM: self.learnt_from}), self.classes)

    @property
    def fold_of_way(self) -> dict[str, int]:
        """For each way whose tag it learnt from, the fold head that did not."""
        return self.settings.get("fold_of_way", {})

    @property
    def miss_rates(self) -> str:
        """For the filter, as the `predictions` table holds them. Empty unless people's labels were held out."""
        rates = table.write_miss_rates(self.settings.get("miss_rates", {}))
        return rates_under_current_names(rates, self.classes)

    @property
    def learnt_from(self) -> str:
        total = {"osm" if self.settings["weak"] else "labels": sum(self.settings["counts"].values())}
        counts = self.settings.get("learnt_from", total)
        *others, last = (wording.format(counts[source]) for source, wording in SOURCES.items() if source in counts)
        listed = f"{', '.join(others)} and {last}" if others else last
        return listed if "labels" in counts else f"{listed}, with no labels by people"

    def notes(self) -> list[str]:
        """What it learnt from, how well, and what it cannot say."""
        head, learnt = self.head, self.head.learnt.numpy()
        types, knows, grades = np.array(head.types), learnt[head.type_part], learnt[head.value_part]
        notes = [f"{self.name} learnt from {self.learnt_from}.", *self.settings["notes"]]
        if "osm" in self.settings.get("learnt_from", {}):
            notes.append("OSM's tags can be wrong, so each way is predicted without its own tag.")
        scores = self.settings["validation"]
        tested = {name: group for name, group in scores.items() if group.get("photos", 0) >= measures.TOO_FEW}
        if "type" in tested:
            notes.append(f"It gets {tested['type']['accuracy']:.0%} of types right on labels that it had not seen.")
        else:
            notes.append(f"How often it is right is not known: that takes {measures.TOO_FEW} labels of several types.")
        if "quality" in tested:
            notes.append(f"Its quality is off by {tested['quality']['mae']:.1f} grades on average.")
        if not knows.all():
            notes.append(
                f"Too few labels to recognise: {', '.join(types[~knows])}. It often takes such photos for another type."
            )
        if (knows & ~grades).any():
            lacking = ", ".join(types[knows & ~grades]) if grades.any() else "any type"
            notes.append(f"No grade is given for {lacking}. To get grades, label more photos, both good and bad.")
        if not learnt[head.usable_part] and not self.settings["weak"]:
            notes.append("Too few photos were rejected for it to learn which are unusable.")
        return notes


def _rows(head: Head, outputs: torch.Tensor, familiarity: torch.Tensor | None, ids: Any, name: str) -> pd.DataFrame:
    return table.complete(head.describe(outputs, familiarity).assign(image_id=list(ids), predictor=name))
