"""The bridge from a workspace to the street-photo model: which labels, which photos, and where the model is kept."""

from pathlib import Path
from typing import TYPE_CHECKING

import pandas as pd

from surfacevis.annotation import label_table
from surfacevis.config.classifier import Classifier
from surfacevis.datasets import leaks
from surfacevis.datasets.job import Job
from surfacevis.datasets.lineage import source_labels
from surfacevis.errors import UserError
from surfacevis.extras import require_extra
from surfacevis.imagery.photos import PhotoStore
from surfacevis.prediction import table
from surfacevis.progress import log
from surfacevis.text import count

if TYPE_CHECKING:
    from surfacevis.vision.classifier.embedding import Site
    from surfacevis.vision.classifier.model import Model


def is_usable(labels: pd.DataFrame) -> pd.Series:
    return labels["surface_type"].notna() & labels["unusable"].isna()


def with_paths(job: Job, photos: pd.DataFrame) -> pd.DataFrame:
    """With `path`, downloading what the workspace lacks. It is null for a photo that is gone."""
    photos = photos.reset_index(drop=True)
    paths = photos.reindex(columns=["path"])["path"].astype("str")
    lacking = [not (isinstance(path, str) and path and job.workspace.path(path).is_file()) for path in paths]
    if any(lacking):
        fetched = PhotoStore(job.workspace).download(list(photos.loc[lacking, "image_id"]), job.version.image_size)
        paths[lacking] = fetched["path"].to_numpy()
    return photos.assign(path=paths.where(paths != ""))


def labels_of(job: Job, sources: list[str]) -> pd.DataFrame:
    """The labels of these versions or chunks, test photos among them. Later ones override earlier ones."""
    nothing = label_table.typed(pd.DataFrame())
    return label_table.unite([nothing, *(source_labels(job.of(source)) for source in sources)], nothing, "train")


def for_training(job: Job, labels: pd.DataFrame) -> pd.DataFrame:
    """Less the test photos, and the photos that would give them away."""
    return labels[~leaks.is_test(labels) & leaks.leaking(job.workspace, labels).isna()]


def examples(job: Job, labels: pd.DataFrame, *, test: bool = False) -> pd.DataFrame:
    """The labels on one side of the split that are a verdict, with absolute paths. A rejected photo has no type."""
    is_verdict = is_usable(labels) | labels["unusable"].isin(table.REJECTIONS)
    if test:
        labels = labels[is_verdict & leaks.is_test(labels)]
    else:
        reasons = leaks.leaking(job.workspace, labels)
        for reason, number in reasons[is_verdict].value_counts().items():
            log.warning(f"Not learnt from, as they would give away the test set: {count(number, 'photo')} {reason}.")
        labels = labels[is_verdict & ~leaks.is_test(labels) & reasons.isna()]
    return on_disk(job, labels.assign(surface_type=labels["surface_type"].where(is_usable(labels))))


def on_disk(job: Job, photos: pd.DataFrame) -> pd.DataFrame:
    """The photos that can be had, with absolute paths."""
    present = with_paths(job, photos).dropna(subset="path").reset_index(drop=True)
    if len(present) < len(photos):
        log.warning(f"Left out, because they are gone: {len(photos) - len(present):,} of {len(photos):,} photos.")
    return present.assign(path=[str(job.workspace.path(path)) for path in present["path"]])


def site(job: Job) -> "Site":
    require_extra("vision", "The classifier")
    from surfacevis.vision.classifier.embedding import Site

    return Site(job.settings.classifier.device, job.settings.dask_scheduler, job.workspace.data / "embeddings")


def model_settings(job: Job, backbone: str | None = None) -> Classifier:
    """A model's folder is relative to the workspace."""
    settings = job.settings.classifier
    names = {"backbone": backbone or settings.backbone, "image_text_model": settings.image_text_model}
    folders = {key: job.workspace.path(name) for key, name in names.items() if name}
    return settings.model_copy(update=names | {key: str(path) for key, path in folders.items() if path.is_dir()})


def way_names(photos: pd.DataFrame) -> pd.Series:
    """Each photo's OSM way as text, or null."""
    return pd.to_numeric(photos.reindex(columns=["way_id"])["way_id"]).astype("Int64").astype("str")


def train(job: Job, labels: pd.DataFrame, path: Path, *, quickly: bool = False) -> "Model":
    """Train on people's labels alone: those that neither are test photos nor give them away.

    A model that is made `quickly` tunes its last blocks only if the settings ask for that.
    """
    where, settings = site(job), model_settings(job)
    if quickly:
        settings = settings.model_copy(update={"tune_last_blocks": bool(settings.tune_last_blocks)})
    from surfacevis.vision.classifier import model

    return model.train(examples(job, labels), path, job.settings.classes, settings, where)


def load(job: Job, path: Path) -> "Model":
    require_extra("vision", "The classifier")
    from surfacevis.vision.classifier.model import Model

    model = Model(path, job.settings.classes.renamed)
    if foreign := sorted(set(model.classes.names) - set(job.settings.classes.names)):
        raise UserError(f"{path} knows the class {foreign[0]}, which this workspace lacks. Train a model here.")
    return model


def predict(job: Job, model: "Model", photos: pd.DataFrame) -> pd.DataFrame:
    """A photo that the model learnt from gets its out-of-fold prediction, or it would only repeat its label.

    Likewise, a photo with a `way_id` is judged without that way's tag, and its row names the way.
    """

    def look_at(new: pd.DataFrame) -> pd.DataFrame:
        new = on_disk(job, new)
        ids, paths, ways = list(new["image_id"]), list(map(Path, new["path"])), list(way_names(new))
        return model.predict(ids, paths, site(job), [], ways=ways)

    rows = table.with_missing(model.out_of_fold(), photos, look_at)
    if model.fold_of_way and "way_id" in photos:
        rows = rows.merge(photos[["image_id", "way_id"]].drop_duplicates("image_id"))
    if rates := model.miss_rates:
        rows = rows.assign(**{table.MISS_RATES: rates})
    return table.complete(rows)


def out_of_fold(job: Job, labels: pd.DataFrame) -> tuple[pd.DataFrame, list[str]]:
    """Predictions for the training labels, each by a model that saw neither the photo nor its sequence or place."""
    where = site(job)
    from surfacevis.vision.classifier.model import fit_head

    fitted = fit_head(examples(job, labels), job.settings.classes, model_settings(job), where)
    return fitted.out_of_fold(), fitted.notes
