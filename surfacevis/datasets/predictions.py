"""Where predictions are kept: a version's in its ledger, and a model's in a cache that all versions share."""

from collections.abc import Callable
from pathlib import Path

import pandas as pd

from surfacevis.config.version import WHOLE
from surfacevis.datasets import tables
from surfacevis.datasets.job import Job
from surfacevis.files import atomic
from surfacevis.imagery.photos import PhotoStore
from surfacevis.prediction import table
from surfacevis.prediction.renaming import under_current_names
from surfacevis.progress import bar
from surfacevis.runner.fingerprints import digest

CACHE_BATCH = 256  # the most predictions that a kill can lose


def imported_predictions(job: Job) -> pd.DataFrame:
    return _latest(job, [entry.rows() for entry in job.ledger.entries("predictions") if "file" in entry.details])


def read_predictions(job: Job, *, with_automatic: bool = True) -> pd.DataFrame:
    """One row a photo; empty if there are none. What the user imported or asked for wins over what a step made."""
    automatic = []
    if with_automatic:
        automatic = [pd.read_parquet(path) for path in tables.table_files(job, "predictions")]  # from release 0.1.0
        automatic += [entry.rows() for entry in job.ledger.entries("automatic")]
    return _latest(job, [*automatic, *(entry.rows() for entry in job.ledger.entries("predictions"))])


def _latest(job: Job, parts: list[pd.DataFrame]) -> pd.DataFrame:
    return table.latest([under_current_names(rows, job.settings.classes) for rows in parts])


def keep_automatic(job: Job, predictions: pd.DataFrame) -> None:
    """Record what the model of a filter or search said, unless that is known."""
    known = read_predictions(job)[["image_id", "predictor"]]
    if len(predictions.merge(known)) < len(predictions):
        job.ledger.add("automatic", job.chunk or WHOLE, predictions)


class PredictionCache:
    """What one model file has said of each photo. `predict` gets the photos that are new to it, with `path`."""

    def __init__(self, job: Job, model: Path, predict: Callable[[pd.DataFrame], pd.DataFrame]) -> None:
        self._job, self._predict = job, predict
        key = digest([job.workspace.digests.of(model), job.settings.imagery.identity, job.version.image_size])
        self._folder = job.workspace.data / "predictions" / key
        self._parts = [pd.read_parquet(path) for path in sorted(self._folder.glob("[!.]*.parquet"))]
        self._store = PhotoStore(job.workspace)
        self.new = 0

    def predict(self, photos: pd.DataFrame) -> pd.DataFrame:
        """A row for each photo that is not gone or unreadable. Downloads those that it must look at."""
        return table.with_missing(_united(self._parts, photos), photos, self._predict_and_keep)

    def _predict_and_keep(self, photos: pd.DataFrame) -> pd.DataFrame:
        stored = self._store.download(photos["image_id"].tolist(), self._job.version.image_size)
        photos = stored.loc[stored["path"] != "", ["image_id", "path"]].merge(photos.filter(["image_id", "way_id"]))
        first_new = len(self._parts)
        with bar("Predicting", len(photos)) as advance:
            for start in range(0, len(photos), CACHE_BATCH):
                batch = photos[start : start + CACHE_BATCH]
                if len(rows := self._predict(batch)):
                    name = digest(rows.filter(["image_id", "way_id"]).to_numpy().tolist())
                    with atomic(self._folder / f"{name}.parquet") as partial:
                        rows.to_parquet(partial, index=False)
                    self._parts.append(rows)
                    self.new += len(rows)
                advance(len(batch))
        return _united(self._parts[first_new:], photos)


def _united(parts: list[pd.DataFrame], photos: pd.DataFrame) -> pd.DataFrame:
    """A row that names a way holds only while its photo is matched to that way."""
    rows = pd.concat([pd.DataFrame({"image_id": []}, dtype="str"), *parts], ignore_index=True)
    if "way_id" in rows and "way_id" in photos:
        rows = rows.merge(photos[["image_id", "way_id"]])
    return rows.drop_duplicates("image_id")
