"""The model on plain folders of photos, with no workspace."""

from pathlib import Path

import pandas as pd

from surfacevis.annotation.answers import REVISE
from surfacevis.config.classes import Classes
from surfacevis.config.classifier import Classifier
from surfacevis.errors import UserError, nearest
from surfacevis.prediction.table import POOL, REJECTIONS
from surfacevis.progress import log
from surfacevis.sampling.hashing import random_order
from surfacevis.tabular import write_table
from surfacevis.vision.classifier import evaluation, model
from surfacevis.vision.classifier.embedding import Site
from surfacevis.vision.classifier.self_training import open_reader, self_train
from surfacevis.vision.pictures import list_pictures

_HERE = Site()
_REJECTED = [*REJECTIONS, "unusable"]
_UNLABELLED = ("", "unlabelled", "unlabeled")


def read_labels(folder: Path, classes: Classes, *, with_unlabelled: bool = False) -> pd.DataFrame:
    """From `type/[quality/]photo.jpg`. Folders such as `no_street` hold rejected photos; `revise` is passed over.

    Unlabelled photos lie in the folder itself, or in `unlabelled/`.
    """
    rows: list[tuple[str, str, str | None, str | None]] = []
    unlabelled = []
    for path in list_pictures(folder, recursive=True):
        relative = path.relative_to(folder)
        first, second, *_ = [*relative.parts[:-1], "", ""]
        kind, grade = classes.clean_surface(first), classes.clean_smoothness(second)
        if with_unlabelled and first.lower() in _UNLABELLED:
            unlabelled.append(path)
            continue
        if first.lower() in _UNLABELLED:
            raise UserError(
                f"{path} has no label. Move it into a folder named for its type, such as asphalt/good/. To train "
                "without labels, add --labels words; with some, --labels all."
            )
        if kind in classes.types and grade is not None and grade not in classes.types[kind]:
            allowed = ", ".join(classes.types[kind])
            raise UserError(f"{folder / first / second}: {kind} cannot be '{second}'. Use one of: {allowed}.")
        if kind in classes.types:
            rows.append((relative.as_posix(), str(path), kind, grade))
        elif kind in _REJECTED:
            rows.append((relative.as_posix(), str(path), None, None))
        elif kind != REVISE:
            hint = nearest(first, [*classes.types, *_REJECTED])
            raise UserError(f"{folder / first} names no type. {hint} Other types are declared under `classes`.")
    labels = pd.DataFrame(rows, columns=["image_id", "path", "surface_type", "surface_quality"], dtype="str")
    return pd.concat([labels.assign(is_labelled=True), _pool(folder, unlabelled)], ignore_index=True)


def _pool(folder: Path, paths: list[Path]) -> pd.DataFrame:
    ids = [path.relative_to(folder).as_posix() for path in paths]
    photos = pd.DataFrame({"image_id": ids, "path": list(map(str, paths))}, dtype="str").assign(is_labelled=False)
    return photos.iloc[random_order(ids, 0, "learning")[:POOL]] if ids else photos


def train(
    images: Path,
    output: Path,
    classes: Classes | None = None,
    settings: Classifier | None = None,
    site: Site = _HERE,
    *,
    labels: str = "people",
) -> model.Model:
    """`labels` is `people` (the folders' names), `words` (the types' descriptions), or `all`.

    Without a cache of the site's, embeddings are kept beside the model, in `MODEL.cache/`.
    """
    classes, settings = classes or Classes(), settings or Classifier()
    site = Site(site.device, site.scheduler, site.cache or Path(f"{output}.cache"))
    if labels == "words":
        photos = _pool(images, list_pictures(images, recursive=True))
    else:
        photos = read_labels(images, classes, with_unlabelled=labels == "all")
        log.info("Folders tell no sequences or places, so similar photos may flatter the held-out figures.")
    if labels == "people":
        return model.train(photos, output, classes, settings, site)
    return self_train(photos, output, classes, settings, site, *open_reader(photos, classes, settings, site))


def predict(
    model_path: Path, images: Path, output: Path | None = None, *, crop: str | None = None, site: Site = _HERE
) -> pd.DataFrame:
    """The `predictions` table of a photo or a folder, subfolders included, with each photo's `file`."""
    trained, paths, skipped = model.Model(model_path), list_pictures(images, recursive=True), list[str]()
    predictions = trained.predict([path.stem for path in paths], paths, site, skipped, crop)
    if predictions.empty:
        raise UserError(f"No photo in {images} can be read. {skipped[0]}")
    base = images if images.is_dir() else images.parent
    predictions.insert(1, "file", [paths[position].relative_to(base).as_posix() for position in predictions.index])
    predictions.attrs["unreadable"] = len(skipped)
    if output:
        write_table(predictions, output)
    return predictions


def evaluate(
    model_path: Path, images: Path, output: Path, *, crop: str | None = None, site: Site = _HERE
) -> evaluation.Evaluation:
    trained = model.Model(model_path)
    labels = read_labels(images, trained.classes)
    predictions = trained.predict(list(labels["image_id"]), list(map(Path, labels["path"])), site, [], crop)
    scored_on = f"the photos in {images}"
    learnt = {Path(photo).stem for photo in trained.settings["photos"]}
    if seen := sum(Path(photo).stem in learnt for photo in labels["image_id"]):
        scored_on += f", of which {seen:,} are named like photos that the model learnt from"
    return evaluation.evaluate(labels, predictions, trained.settings["counts"], trained.classes, scored_on, output)
