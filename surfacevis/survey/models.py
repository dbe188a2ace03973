"""Predictions for the map's photos. Each model sees each photo once, whichever version or area asks."""

from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import pandas as pd

from surfacevis.datasets import learning
from surfacevis.datasets.job import Job
from surfacevis.files import atomic
from surfacevis.imagery.photos import PhotoStore
from surfacevis.progress import bar
from surfacevis.runner.fingerprints import digest

BATCH = 256  # the most that a kill can lose


class Cached:
    """Calls `predict` on the photos (`image_id`, `path`) that have no row yet, after downloading them."""

    def __init__(self, job: Job, model: Path, predict: Callable[[pd.DataFrame], pd.DataFrame]) -> None:
        self._job, self._predict = job, predict
        key = digest([job.workspace.digests.of(model), job.settings.imagery.identity, job.version.image_size])
        self._folder = job.workspace.data / "predictions" / key
        self._parts = [pd.read_parquet(path) for path in sorted(self._folder.glob("[!.]*.parquet"))]
        self._store = PhotoStore(job.workspace)
        self.new = 0

    def __call__(self, ids: list[str]) -> pd.DataFrame:
        """A row for each photo that is not gone or unreadable."""
        known = {photo for part in self._parts for photo in part["image_id"].tolist()}
        photos = self._store.download([photo for photo in ids if photo not in known], self._job.version.image_size)
        photos = photos.loc[photos["path"] != "", ["image_id", "path"]]
        with bar("Predicting", len(photos)) as advance:
            for start in range(0, len(photos), BATCH):
                batch = photos[start : start + BATCH]
                self._keep(self._predict(batch))
                advance(len(batch))
        rows = pd.concat([pd.DataFrame({"image_id": []}, dtype="str"), *self._parts]).drop_duplicates("image_id")
        return rows[rows["image_id"].astype(object).isin(ids)]

    def _keep(self, rows: pd.DataFrame) -> None:
        if len(rows):
            with atomic(self._folder / f"{digest(rows['image_id'].tolist())}.parquet") as partial:
                rows.to_parquet(partial, index=False)
            self._parts.append(rows)
            self.new += len(rows)


def surfaces(job: Job, path: Path) -> Cached:
    model = learning.load(job, path)
    return Cached(job, path, lambda photos: learning.predict(job, model, photos))


def load_pothole_model(job: Job, path: Path) -> Any:
    from surfacevis.vision.segmentation.model import Segmenter

    return Segmenter.load(path, "potholes", job.settings.classifier.device)


def potholes(job: Job, path: Path, ids: list[str]) -> pd.Series:
    """Whether each photo shows a pothole."""
    from surfacevis.vision.pictures import read_each, read_rgb
    from surfacevis.vision.potholes.model import detect

    model = load_pothole_model(job, path)

    def scores(photos: pd.DataFrame) -> Iterator[tuple[str, float]]:
        id_of = dict(zip(map(job.workspace.path, photos["path"]), photos["image_id"], strict=True))
        for file, picture in read_each(list(id_of), read_rgb, []):
            yield id_of[file], detect(model, picture).score

    rows = Cached(job, path, lambda photos: pd.DataFrame(scores(photos), columns=["image_id", "score"]))(ids)
    return rows.reindex(columns=["image_id", "score"]).set_index("image_id")["score"] >= 0.5
