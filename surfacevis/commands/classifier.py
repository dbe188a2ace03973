"""`classifier train`, `predict` and `evaluate` on a version."""

from pathlib import Path
from typing import TYPE_CHECKING

import pandas as pd

from surfacevis.config.version import TEST_SET, WHOLE
from surfacevis.datasets import learning, tables
from surfacevis.datasets.job import Job
from surfacevis.errors import UserError, nearest
from surfacevis.extras import require_extra
from surfacevis.pipeline import running as pipeline
from surfacevis.runner.workspace import Where

if TYPE_CHECKING:
    from surfacevis.vision.classifier.evaluation import Evaluation
    from surfacevis.vision.classifier.model import Model


def train(workspace: Where, version: str, *, labels: str = "people", output: Path | None = None) -> "Model":
    """Train on the version's labels, or with `labels="osm"` on the pre-labels of its downloaded photos."""
    job = _open(workspace, version)
    if labels != "osm":
        _require_labels(job, "Or start from OSM's tags, with --labels osm")
    with job.workspace.lock(job.version.name):
        rows = _pre_labels(job) if labels == "osm" else learning.labels_of(job, [_reference(job)])
        return learning.train(job, rows, output or "classifier", weak=labels == "osm")


def predict(workspace: Where, version: str, chunk: str | None = None, *, model: Path | None = None) -> pd.DataFrame:
    """Predict the downloaded photos, and add that to the ledger, where the filter and the search look first.

    The model is the one given, else the version's own, else one trained now on what the recipe says to learn from.
    """
    job = _open(workspace, version, chunk)
    with job.workspace.lock(job.version.name):
        photos = downloaded(job)
        trained = _own_model(job, model)
        if trained is None:
            chunks = [job.chunk] if job.chunk else job.version.chunk_names
            sources = [source for name in chunks for source in job.version.filter_sources(name)]
            if not (sources := sources or job.version.learn_from):
                raise UserError(
                    f"{job.version.name} has no model. Give one with --model, or run: "
                    f"surfacevis classifier train --version {job.version.name}"
                )
            trained = learning.train(job, learning.labels_of(job, sources), "filter")
        predictions = learning.predict(job, trained, photos)
        earlier = job.ledger.entries("predictions")
        if not (earlier and earlier[-1].rows().equals(predictions)):
            job.ledger.add("predictions", job.chunk or WHOLE, predictions, model=trained.name)
    predictions.attrs["unreadable"] = len(photos) - len(predictions)
    return predictions


def evaluate(workspace: Where, version: str, *, model: Path | None = None, output: Path | None = None) -> "Evaluation":
    """Score on the version's test photos, else on the workspace's test set, else out of fold."""
    job = _open(workspace, version)
    from surfacevis.vision.classifier import evaluation

    _require_labels(job, "A model is scored against people's labels")
    with job.workspace.lock(job.version.name):
        labels = learning.labels_of(job, [_reference(job)])
        tested = learning.examples(job, labels, test=True)
        if tested.empty:
            tested = learning.examples(job, learning.labels_of(job, [TEST_SET]), test=True)
        trained = _own_model(job, model) or learning.train(job, labels)
        scored_on = "the test photos"
        if tested.empty:
            tested, scored_on = learning.examples(job, labels), "held-out folds, since there are no test photos"
        predictions = learning.predict(job, trained, tested)
        counts = trained.settings["counts"]
        folder = output or job.folder / "evaluation"
        return evaluation.evaluate(tested, predictions, counts, job.settings.classes, scored_on, folder)


def downloaded(job: Job) -> pd.DataFrame:
    """The downloaded photos of the version or chunk, with their selection rows where there are any."""
    if not tables.table_files(job, "downloads") and tables.table_files(job, "labels"):
        return tables.read(job, "labels")[["image_id", "path", "split"]]
    if job.chunk and job.chunk not in (chunks := [*job.version.chunk_names, *job.ledger.chunks()]):
        raise UserError(f"{job.version.name} has no chunk '{job.chunk}'. {nearest(job.chunk, chunks)}")
    part = tables.table_path(job, "downloads", job.chunk)
    if not (part.exists() if job.chunk else tables.table_files(job, "downloads")):
        chunk = f" --chunk {job.chunk}" if job.chunk else ""
        raise UserError(
            f"{_reference(job)} has no photos yet. Run: surfacevis run --version {job.version.name}{chunk} --until 5"
        )
    photos = pd.read_parquet(part) if job.chunk else tables.read(job, "downloads")
    photos = photos.loc[photos["path"].fillna("") != "", ["image_id", "path"]].drop_duplicates("image_id")
    if not tables.table_files(job, "selection"):
        return photos
    return photos.merge(tables.read(job, "selection").drop(columns="path", errors="ignore"), "left", on="image_id")


def _open(workspace: Where, version: str, chunk: str | None = None) -> Job:
    require_extra("vision", "The classifier")
    return Job(*pipeline.open_version(workspace, version, chunk))


def _reference(job: Job) -> str:
    return "/".join(filter(None, [job.version.name, job.chunk]))


def _require_labels(job: Job, advice: str) -> None:
    if not tables.table_files(job, "labels"):
        command = f"surfacevis run-step 7 --version {job.version.name}"
        raise UserError(f"{job.version.name} has no labels yet. Once people have answered, run: {command}. {advice}.")


def _own_model(job: Job, given: Path | None) -> "Model | None":
    path = given or learning.model_path(job)
    return learning.load(job, path) if given or path.exists() else None


def _pre_labels(job: Job) -> pd.DataFrame:
    photos = downloaded(job)
    tags = photos.reindex(columns=["surface", "smoothness"]).astype("str")
    if tags["surface"].isna().all():
        raise UserError(f"The photos of {job.version.name} have no OSM tags to learn from. Leave out --labels osm.")
    is_class = (tags["surface"] + "/" + tags["smoothness"]).isin(job.settings.classes.names)
    photos = photos.assign(surface_type=tags["surface"], surface_quality=tags["smoothness"].where(is_class))
    return photos[tags["surface"].isin(job.settings.classes.types)].assign(unusable=None)
