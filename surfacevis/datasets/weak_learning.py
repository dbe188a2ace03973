"""A model that also learns from what costs no labelling: the types' descriptions, OSM's tags and unlabelled photos."""

from collections.abc import Collection
from pathlib import Path
from typing import TYPE_CHECKING

import pandas as pd

from surfacevis import geo
from surfacevis.annotation.label_table import is_in
from surfacevis.annotation.ledger import all_ledgers
from surfacevis.datasets import leaks, learning, tables
from surfacevis.datasets.job import Job
from surfacevis.errors import UserError
from surfacevis.prediction.table import POOL
from surfacevis.progress import log
from surfacevis.sampling.hashing import random_order
from surfacevis.text import count

if TYPE_CHECKING:
    from surfacevis.vision.classifier.model import Model

EVERYTHING = ("labels", "osm", "words")
_RARE = 50  # photos of each tagged type that are in the pool for certain
_PLACE = ["image_id", "sequence_id", "lon", "lat", "tile"]


def train(job: Job, photos: pd.DataFrame, path: Path, sources: Collection[str] = EVERYTHING) -> "Model":
    """Learn from a sample of the photos, and from the version's labels if they are among the `sources`.

    `photos` has `image_id`, and where known `way_id`, `surface`, `smoothness`, `sequence_id`, `lon` and `lat`.
    """
    site, settings = learning.site(job), learning.model_settings(job)
    from surfacevis.vision.classifier.self_training import open_reader, self_train

    labels = learning.labels_of(job, [job.version.name])
    photos = _with_clean_tags(job, photos, use_tags="osm" in sources)
    examples = learning.examples(job, labels if "labels" in sources else labels[:0]).assign(is_labelled=True)
    # Before any photo is fetched, so that a missing model is noticed at once.
    reader, notes = open_reader(examples, job.settings.classes, settings, site) if "words" in sources else (None, [])

    pool = _far_from_tests(job, photos[~is_in(photos["image_id"], examples["image_id"])], labels)
    pool = learning.on_disk(job, _sample(pool, job.version.seed)).assign(is_labelled=False)
    examples["way_id"] = examples["image_id"].map(photos.set_index("image_id")["way_id"])
    rows = pd.concat([examples, pool], ignore_index=True)
    if rows.empty:
        raise UserError(
            f"{job.version.name} has no photos to learn from: they are gone, or too close to the test photos. Map a "
            "larger area, or give a model with --model."
        )
    return self_train(rows, path, job.settings.classes, settings, site, reader, notes)


def _with_clean_tags(job: Job, photos: pd.DataFrame, *, use_tags: bool) -> pd.DataFrame:
    """`tag_type` and `tag_quality` hold the tags that name a type, and a grade which that type has."""
    classes = job.settings.classes
    photos = photos.reindex(columns=[*_PLACE, "way_id", "path", "surface", "smoothness"]).drop_duplicates("image_id")
    kinds, grades = (
        photos.pop(column).astype("str").map(clean, na_action="ignore").astype("str")
        for column, clean in (("surface", classes.clean_surface), ("smoothness", classes.clean_smoothness))
    )
    kinds = kinds.where(kinds.isin(classes.types) & use_tags)
    grades = grades.where((kinds + "/" + grades).isin(classes.names))
    return photos.assign(tag_type=kinds, tag_quality=grades, way_id=learning.way_names(photos))


def _far_from_tests(job: Job, photos: pd.DataFrame, labels: pd.DataFrame) -> pd.DataFrame:
    """Less the test photos, answered or not, and the photos that would give them away."""
    drawn = [tables.read(job, "selection")] if tables.table_files(job, "selection") else []
    known = [labels, *drawn, *(ledger.rows("handout", "import") for ledger in all_ledgers(job.workspace))]
    tests = pd.concat([rows[leaks.is_test(rows)].reindex(columns=[*_PLACE, "split"]) for rows in known])
    photos = photos.astype({"tile": "str"}).reset_index(drop=True)
    placed = photos[["lon", "lat"]].astype(float).dropna()
    photos.loc[placed.index, "tile"] = geo.tiles_of(placed["lon"].to_numpy(), placed["lat"].to_numpy())
    reasons = leaks.leaking(job.workspace, pd.concat([photos[_PLACE], tests], ignore_index=True))[: len(photos)]
    for reason, number in reasons.value_counts().items():
        log.warning(f"Not learnt from, as they would give away the test set: {count(number, 'photo')} {reason}.")
    return photos[reasons.isna()]


def _sample(photos: pd.DataFrame, seed: int) -> pd.DataFrame:
    photos = photos.iloc[random_order(photos["image_id"].tolist(), seed, "learning")]
    is_common = ~(photos.groupby("tag_type").cumcount() < _RARE)
    return photos.iloc[is_common.to_numpy().argsort(kind="stable")[:POOL]]
