"""The bridge from a workspace to the street-photo model: which labels, which photos, and where the model is kept."""

import pandas as pd

from surfacevis.imagery.photos import PhotoStore
from surfacevis.steps.job import Job

PLACE_COLUMNS = ["sequence_id", "lon", "lat", "tile"]


def is_usable(labels: pd.DataFrame) -> pd.Series:
    return labels["surface_type"].notna() & labels["unusable"].isna()


def is_test(photos: pd.DataFrame) -> pd.Series:
    return photos.reindex(columns=["split"])["split"].isin(["test"])


def with_paths(job: Job, photos: pd.DataFrame) -> pd.DataFrame:
    """With `path`, downloading what the workspace lacks. It is null for a photo that is gone."""
    photos = photos.reset_index(drop=True)
    paths = photos.reindex(columns=["path"])["path"].astype("str")
    lacking = [not (isinstance(path, str) and path and job.workspace.path(path).is_file()) for path in paths]
    if any(lacking):
        fetched = PhotoStore(job.workspace).download(list(photos.loc[lacking, "image_id"]), job.version.image_size)
        paths[lacking] = fetched["path"].to_numpy()
    return photos.assign(path=paths.where(paths != ""))
