"""Training from whatever there is: the types' descriptions, OSM's tags, any labels, and the photos themselves."""

from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
import torch

from surfacevis.config.classes import Classes
from surfacevis.config.classifier import Classifier
from surfacevis.errors import UserError
from surfacevis.prediction import table
from surfacevis.prediction.splits import Fold, grouped_folds, has_places, stretches
from surfacevis.vision import backbones
from surfacevis.vision.classifier import model
from surfacevis.vision.classifier.embedding import Embedder, Site
from surfacevis.vision.classifier.familiarity import NO_SURFACE, remember
from surfacevis.vision.classifier.fitting import fit, refit, withhold_grades
from surfacevis.vision.classifier.head import Head, Targets
from surfacevis.vision.classifier.pseudo_labels import Evidence, PseudoLabeller, similarities, varied_sample
from surfacevis.vision.classifier.scorer import Scorer
from surfacevis.vision.classifier.words import Reader, UnavailableError

ENOUGH_LABELS = 50  # with so many labels of every type, the descriptions have nothing to add
_COLUMNS = ["surface_type", "surface_quality", "tag_type", "tag_quality", "way_id", "sequence_id"]


class SelfTrained(NamedTuple):
    scorer: Scorer
    folds: list[Fold]
    unseen: torch.Tensor
    familiarity: torch.Tensor
    """Like `unseen`, for a photo with a label or a tag, as if it had neither."""
    fold_of_way: dict[str, int]


def open_reader(
    labels: pd.DataFrame, classes: Classes, settings: Classifier, site: Site
) -> tuple[Reader | None, list[str]]:
    """The image-text model, if it is wanted, and a note if enough labels have to do without it."""
    labels = labels.reindex(columns=["surface_type"])
    counts = labels["surface_type"].value_counts().reindex(list(classes.types), fill_value=0)
    if not settings.image_text_model or counts.min() >= ENOUGH_LABELS:
        return None, []
    try:
        return Reader(settings.image_text_model, classes, settings.crop, site), []
    except UnavailableError as error:
        if table.enough_to_train(labels):
            return None, [f"It did not learn from the descriptions of the types. {error}"]
        try:
            backbones.fetch(settings.backbone)
        except UserError as other:  # both at once, or the user would have to go and fetch twice
            raise UserError(f"{error}\n{other}") from None
        raise


def self_train(
    photos: pd.DataFrame,
    output: Path,
    classes: Classes,
    settings: Classifier,
    site: Site,
    reader: Reader | None,
    notes: list[str],
) -> model.Model:
    """Write a model to `output`.

    `photos` has `image_id`, `path` and `is_labelled`, and where known the `_COLUMNS`, `lon` and `lat`. A labelled
    photo with no type was rejected.
    """
    model.guard_output(output)
    photos = _with_all_columns(photos)
    named = photos["surface_type"].fillna(photos["tag_type"])
    if reader is None and not table.enough_to_train(named.to_frame()):
        raise UserError(
            f"There is too little to learn from: {named.count()} photos have a label or an OSM tag, and it takes "
            f"{table.MIN_LABELS}. Label more photos, or learn from the types' descriptions too, with "
            "classifier.image_text_model at its default: surfacevis classifier train --labels all"
        )
    embedder = Embedder.of(settings, site)
    photos, features, unreadable = model.embed_readable(embedder, photos)
    similar, words = similarities(features), None
    if reader:
        sample, words = varied_sample(similar), torch.full((len(photos), len(classes.types) + 1), torch.nan)
        words[sample] = reader.logits([Path(path) for path in photos["path"][sample]])
    trained = fit_to_pseudo_labels(photos, features, similar, words, classes, settings.min_rejections)

    counts = {"labels": int(photos["surface_type"].count()), "osm": int(photos["tag_type"].count())}
    counts["words"] = 0 if words is None else int((~words[:, 0].isnan()).sum())
    scorer, folds, unseen, familiarity, fold_of_way = trained
    fitted = model.Fitted(
        embedder, photos, features, features[:0], folds, scorer, unseen, familiarity, notes + unreadable
    )
    learnt_from = {source: count for source, count in counts.items() if count}
    return model.save(fitted, output, learnt_from, fold_of_way=fold_of_way)


def _with_all_columns(photos: pd.DataFrame) -> pd.DataFrame:
    photos = photos.assign(**photos.reindex(columns=_COLUMNS).astype("str"))
    return photos.assign(tag_type=photos["tag_type"].mask(photos["is_labelled"])).reset_index(drop=True)


def fit_to_pseudo_labels(
    photos: pd.DataFrame,
    features: np.ndarray,
    similar: torch.Tensor,
    words: torch.Tensor | None,
    classes: Classes,
    min_rejections: int,
) -> SelfTrained:
    """The work on features alone. `similar` is their `similarities`, and `words` the reader's logits or NaN."""
    photos = _with_all_columns(photos)
    evidence = _evidence(photos, classes, words)
    labeller = PseudoLabeller(similar, evidence)
    pseudo = labeller.pseudo_labels(evidence)
    if not (pseudo.targets.kinds[pseudo.targets.kinds >= 0].bincount() >= table.MIN_EXAMPLES).any():
        raise UserError(
            f"No surface could be recognised in {table.MIN_EXAMPLES} or more of the {len(photos):,} photos. Give more "
            "photos, check that their focus area shows the road (surfacevis doctor), or label some."
        )
    # A town may have a single ride, so whole ways are held out, not whole sequences.
    groups = ("way " + photos["way_id"]).fillna(photos["sequence_id"])
    places = photos.assign(sequence_id=groups, surface_type=pseudo.kinds.numpy())
    folds, rows = grouped_folds(places), pseudo.rows
    inner = [Fold(*(np.flatnonzero(np.isin(rows, part)) for part in fold)) for fold in folds]
    inner = [fold for fold in inner if len(fold.train)]
    # No transplants: the photos to predict come from the same streets, and they then cost accuracy.
    head, unseen = fit(features[rows], features[:0], pseudo.targets, classes, inner, min_rejections, pseudo.weights)
    withhold_grades(head, unseen, pseudo.targets)

    is_named = ((evidence.labels.kinds >= 0) | (evidence.tags.kinds >= 0)).numpy()
    fold_heads, kinds_by_fold, fold_of = list[Head](), [], torch.full((len(photos),), -1)
    for train, held_out in _holding_out_all(folds, is_named):
        other = labeller.pseudo_labels(evidence.only(train))
        fold_of[held_out] = len(fold_heads)
        fold_heads.append(refit(head, features[other.rows], other.targets, other.weights))
        kinds_by_fold.append(_to_remember(other.kinds, evidence))
    kinds = _to_remember(pseudo.kinds, evidence)
    own_limits = 0 if words is None else evidence.types
    memory, _ = remember(features, kinds, folds, kinds_by_fold, has_places=has_places(places), own_limits=own_limits)
    scorer = Scorer(head, memory, fold_heads)
    outputs, familiarity = scorer(torch.from_numpy(features), fold_of)
    outputs[~is_named] = torch.nan
    on_tagged_way = photos["tag_type"].notna() & photos["way_id"].notna()
    fold_of_way = dict(zip(photos["way_id"][on_tagged_way], fold_of.numpy()[on_tagged_way].tolist(), strict=True))
    return SelfTrained(scorer, folds, outputs, familiarity, fold_of_way)


def _holding_out_all(folds: list[Fold], is_named: np.ndarray) -> list[Fold]:
    """Folds that hold out every label and tag. Where all are in one place, a fold keeps none of them."""
    left = np.setdiff1d(np.arange(len(is_named)), [row for fold in folds for row in fold.held_out])
    return [fold for fold in [*folds, Fold(left[:0], left)] if is_named[fold.held_out].any()]


def _to_remember(kinds: torch.Tensor, evidence: Evidence) -> torch.Tensor:
    return kinds.masked_fill(kinds == evidence.types, NO_SURFACE)


def _evidence(photos: pd.DataFrame, classes: Classes, words: torch.Tensor | None) -> Evidence:
    types, labels = len(classes.types), Targets.of(photos, classes)
    is_rejected = torch.tensor((photos["is_labelled"] & photos["surface_type"].isna()).to_numpy(bool))
    tags = photos.assign(surface_type=photos["tag_type"], surface_quality=photos["tag_quality"])
    ways = pd.factorize(("way " + photos["way_id"]).fillna(photos["image_id"]))[0]
    labels = labels._replace(kinds=labels.kinds.masked_fill(is_rejected, types))
    return Evidence(
        types, labels, Targets.of(tags, classes), torch.tensor(ways), torch.tensor(stretches(photos)), words
    )
