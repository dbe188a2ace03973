"""What the two error reviews share: honest predictions for a version's labels, and the hand-out of the suspects."""

from collections.abc import Callable
from pathlib import Path

import pandas as pd

from surfacevis.annotation.batches import hand_out, write_task_files
from surfacevis.config.classes import Classes
from surfacevis.config.version import REVIEWS
from surfacevis.datasets import learning, tables
from surfacevis.datasets.job import Job
from surfacevis.datasets.predictions import imported_predictions, require_model
from surfacevis.runner.stage import Outcome

FindSuspects = Callable[[pd.DataFrame, pd.DataFrame, Classes], pd.DataFrame]
_PREDICTED = {"type": "surface_type", "quality": "quality_value"}


def review(job: Job, field: str, find_suspects: FindSuspects) -> Outcome:
    """List the suspect labels of a field, and hand out those that people have not yet had in such a review."""
    chunk, everything = REVIEWS[field], tables.read(job, "labels")
    labels = everything[learning.is_usable(everything) & everything[f"surface_{field}"].notna()]
    if job.version.review_types:
        labels = labels[labels["surface_type"].isin(job.version.review_types)]
    # Mending test labels only where a model objects would flatter that model.
    held_out = learning.is_test(labels)
    labels = labels[~held_out]
    predictions, notes = _predictions(job, everything, labels, field)
    suspects = find_suspects(labels, predictions, job.settings.classes).assign(review=field)
    path = tables.write(job, "review", suspects, field)

    sent = job.ledger.rows("handout", chunk=chunk, columns=["image_id"])["image_id"]
    seen = suspects["image_id"].isin([*sent, *labels.loc[labels["chunk"] == chunk, "image_id"]])
    photos = learning.with_paths(job, suspects.loc[~seen, ["image_id"]].merge(labels, on="image_id"))
    gone = photos["path"].isna()
    prefilled = photos[~gone].rename(columns={"surface_type": "surface", "surface_quality": "smoothness"})
    task_files = send(job, chunk, prefilled[["image_id", "path", "surface", "smoothness"]], prelabels=True)

    unpredicted = int((~labels["image_id"].isin(predictions["image_id"])).sum())
    notes.append(f"{(~gone).sum():,} went to people now, and {seen.sum():,} had been sent before.")
    dropped = {
        "that the prediction bears out": len(labels) - unpredicted - len(suspects),
        "without a prediction": unpredicted,
        "held out for testing": int(held_out.sum()),
        "suspects whose photo is gone": int(gone.sum()),
    }
    return Outcome(len(suspects), "suspect labels", dropped, notes, [path, *task_files])


def send(job: Job, chunk: str, photos: pd.DataFrame, *, prelabels: bool) -> list[Path]:
    """Hand the photos out. Returns the chunk's task files, earlier ones included."""
    if len(photos):
        hand_out(job.workspace, job.version, chunk, photos, annotators=job.annotators, prelabels=prelabels)
    if not job.ledger.stamp("handout", chunk=chunk):
        return []
    return sorted(write_task_files(job.workspace, job.version, chunk).iterdir())


def _predictions(
    job: Job, everything: pd.DataFrame, labels: pd.DataFrame, field: str
) -> tuple[pd.DataFrame, list[str]]:
    """Imported or out of fold, and never from `classifier predict`: its model may have learnt these very errors."""
    imported = imported_predictions(job).dropna(subset=_PREDICTED[field])
    if labels.empty:
        return imported, []
    if imported["image_id"].isin(labels["image_id"]).any():
        return imported, ["Used the imported predictions. They find errors only if their model never saw these labels."]
    require_model(job, f"The {field} review of {job.version.name}")
    predictions, notes = learning.out_of_fold(job, everything)
    return predictions.dropna(subset=_PREDICTED[field]), notes
