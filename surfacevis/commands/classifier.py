"""`classifier train`, `predict` and `evaluate` on a version."""

from pathlib import Path
from typing import TYPE_CHECKING

import pandas as pd

from surfacevis.annotation.class_changes import check_classes
from surfacevis.annotation.ledger import all_ledgers
from surfacevis.config.version import TEST_SET, WHOLE
from surfacevis.datasets import leaks, learning, tables, weak_learning
from surfacevis.datasets.chunk_photos import downloaded
from surfacevis.datasets.job import Job
from surfacevis.datasets.predictors import ModelFile, Purpose, model_path, predictor_for
from surfacevis.errors import UserError
from surfacevis.extras import require_extra
from surfacevis.pipeline.running import open_version, refresh_labels, run
from surfacevis.runner.workspace import Where
from surfacevis.text import count

if TYPE_CHECKING:
    from surfacevis.vision.classifier.evaluation import Evaluation
    from surfacevis.vision.classifier.model import Model

SOURCES = {"people": ["labels"], "osm": ["osm"], "words": ["words"], "all": list(weak_learning.EVERYTHING)}


def train(
    workspace: Where, version: str | None = None, *, labels: str = "people", output: Path | None = None
) -> "Model":
    """`labels` is what to learn from: `people`, `osm` (the tags), `words` (the types' descriptions), or `all`."""
    if labels not in SOURCES:
        raise UserError(f"labels is {labels!r}. Give one of: {', '.join(SOURCES)}.")
    job = _open(workspace, version)
    path = output or model_path(job)
    if labels == "people":
        _require_labels(job, "Or start without any: --labels words, --labels osm, or both with --labels all")
        with job.workspace.lock(job.version.name):
            return learning.train(job, learning.labels_of(job, [job.reference]), path)
    _refresh_labels(job)
    photos = _unlabelled_photos(job)
    if labels == "osm" and photos.reindex(columns=["surface"])["surface"].isna().all():
        raise UserError(f"The photos of {job.version.name} have no OSM tags to learn from. Leave out --labels osm.")
    with job.workspace.lock(job.version.name):
        return weak_learning.train(job, photos, path, SOURCES[labels])


def predict(
    workspace: Where, version: str | None = None, chunk: str | None = None, *, model: Path | None = None
) -> pd.DataFrame:
    """Predict the downloaded photos, and add that to the ledger, where the filter and the search look first.

    The model is the one given, else the version's own, else one trained now on what the recipe says to learn from.
    """
    job = _open(workspace, version, chunk)
    with job.workspace.lock(job.version.name):
        photos = downloaded(job)
        predictions = predictor_for(job, Purpose.REQUEST, model).predict(photos)
        earlier = job.ledger.entries("predictions")
        if len(predictions) and not (earlier and earlier[-1].rows().equals(predictions)):
            job.ledger.add("predictions", job.chunk or WHOLE, predictions, model=predictions["predictor"].iloc[0])
    predictions.attrs["unreadable"] = len(photos) - len(predictions)
    return predictions


def evaluate(
    workspace: Where, version: str | None = None, *, model: Path | None = None, output: Path | None = None
) -> "Evaluation":
    """Score on the version's test photos, else on the workspace's test set, else out of fold.

    The model is the one given, else the version's own, else the map's with today's labels, else a new one.
    """
    job = _open(workspace, version)
    from surfacevis.vision.classifier import evaluation

    _require_labels(job, "A model is scored against people's labels")
    own, automatic = model_path(job), model_path(job, "automatic")
    if not (model or own.exists()) and automatic.exists():
        # It may be older than the labels, and have learnt from photos that have since become test photos.
        model = train(job.workspace, job.version.name, labels="all", output=automatic).path
    with job.workspace.lock(job.version.name):
        labels = learning.labels_of(job, [job.reference])
        tested = learning.examples(job, labels, test=True)
        if tested.empty:
            tested = learning.examples(job, learning.labels_of(job, [TEST_SET]), test=True)
        if not (model or own.exists()):
            learning.train(job, labels, own)
        predictor = ModelFile(job, model or own)
        scored_on = "the test photos"
        if tested.empty:
            tested, scored_on = learning.examples(job, labels), "held-out folds, since there are no test photos"
        else:
            _refuse_leaked_model(job, predictor, tested)
        predictions = predictor.predict(tested)
        counts = predictor.model.settings["counts"]
        folder = output or job.folder / "evaluation"
        return evaluation.evaluate(tested, predictions, counts, job.settings.classes, scored_on, folder)


def _refuse_leaked_model(job: Job, predictor: ModelFile, tested: pd.DataFrame) -> None:
    """A model may be older than the test set, or come from a version with another split."""
    learnt = set(predictor.model.settings["photos"])
    known = pd.concat(
        [ledger.rows("handout", "import").assign(imported=False) for ledger in all_ledgers(job.workspace)]
    )
    known = pd.concat([learning.labels_of(job, [job.reference]), known]).drop_duplicates("image_id")
    trained_on = known[known["image_id"].isin(learnt)].assign(split="train")
    reasons = leaks.leaking(job.workspace, pd.concat([trained_on, tested], ignore_index=True)).dropna()
    if len(reasons):
        raise UserError(
            f"{predictor.path} learnt from {count(len(reasons), 'photo')} that give away the test set "
            f"({reasons.iloc[0]}), so its score would be too good. Train it again, which leaves "
            f"them out: surfacevis classifier train --version {job.version.name}"
        )


def _open(workspace: Where, version: str | None, chunk: str | None = None) -> Job:
    require_extra("vision", "The classifier")
    job = Job(*open_version(workspace, version, chunk))
    check_classes(job.workspace)
    return job


def _refresh_labels(job: Job) -> None:
    """So that no model learns from an answer that has since been corrected or retracted."""
    if job.ledger.stamp("handout", "import") or job.version.labels:
        refresh_labels(job.workspace, job.version.name)


def _require_labels(job: Job, advice: str) -> None:
    _refresh_labels(job)
    if not tables.table_files(job, "labels"):
        command = f"surfacevis run-step 7 --version {job.version.name}"
        raise UserError(f"{job.version.name} has no labels yet. Once people have answered, run: {command}. {advice}.")


def _unlabelled_photos(job: Job) -> pd.DataFrame:
    """Those that cost no request: all matched photos of one's own folder, or else the downloaded ones."""
    if job.version.kind == "pool" and job.version.matching and job.settings.imagery.source == "folder":
        run(job.workspace, job.version.name, until=3)
        if tables.table_files(job, "matches"):
            return tables.read(job, "matches")
    return downloaded(job)
