"""The pothole model's verdicts on the map's photos. It sees each photo once."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import pandas as pd

from surfacevis.datasets.job import Job
from surfacevis.datasets.predictions import PredictionCache


def load_pothole_model(job: Job, path: Path) -> Any:
    from surfacevis.vision.segmentation.model import Segmenter

    return Segmenter.load(path, "potholes", job.settings.classifier.device)


def damage(job: Job, path: Path, ids: list[str]) -> pd.DataFrame:
    """Whether each photo shows a `pothole` and a `crack`. NA is no answer."""
    from surfacevis.vision.pictures import read_each, read_rgb
    from surfacevis.vision.potholes.model import detect

    model = load_pothole_model(job, path)

    def scores(photos: pd.DataFrame) -> Iterator[tuple[str, float]]:
        id_of = dict(zip(map(job.workspace.path, photos["path"]), photos["image_id"], strict=True))
        for file, picture in read_each(list(id_of), read_rgb, []):
            yield id_of[file], detect(model, picture).score

    cache = PredictionCache(job, path, lambda photos: pd.DataFrame(scores(photos), columns=["image_id", "score"]))
    rows = cache.predict(pd.DataFrame({"image_id": ids}, dtype="str"))
    chances = rows.set_index("image_id").reindex(columns=["score", "crack_score"]).astype("Float64")
    return chances.set_axis(["pothole", "crack"], axis="columns") >= 0.5
