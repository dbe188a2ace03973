"""Who predicts a version's photos: imported predictions, a model file, or a model trained when it is needed.

`predictor_for` is the one place that decides. Choosing costs nothing and imports no table library, so the plan can ask.
"""

from collections.abc import Sequence
from enum import Enum, auto
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, Protocol

from surfacevis.config.version import TEST_SET, WHOLE
from surfacevis.datasets.job import Job
from surfacevis.datasets.model_header import stored_settings
from surfacevis.errors import UserError
from surfacevis.extras import has_extra, install_command, require_extra
from surfacevis.progress import log
from surfacevis.text import count

if TYPE_CHECKING:
    import pandas as pd

    from surfacevis.datasets.predictions import PredictionCache
    from surfacevis.vision.classifier.model import Model

_AUTOMATIC_RECIPE = {"backbone", "image_text_model", "width", "crop", "min_rejections"}


class Purpose(Enum):
    FILTER = auto()
    SEARCH = auto()
    TYPE_REVIEW = auto()
    QUALITY_REVIEW = auto()
    MAP = auto()
    REQUEST = auto()
    """`classifier predict`."""


class Predictor(Protocol):
    notes: Sequence[str] = ()
    """What the user should know about the predictions so far."""
    training_sources: Sequence[str] = ()
    """The versions and chunks whose labels should be complete before it is asked."""

    def predict(self, photos: "pd.DataFrame") -> "pd.DataFrame":
        """Rows of the `predictions` table for those of the photos that it can judge. `photos` has `image_id`."""

    def known_photos(self) -> "pd.Series | None":
        """The only photos that it can judge. None if it looks at pictures, and so can judge any."""
        return None

    def fingerprint(self) -> Any:
        """Changes when its predictions may, apart from a change in its training sources."""
        return None


def model_path(job: Job, name: str = "classifier") -> Path:
    return job.folder / f"{name}.safetensors"


def predictor_for(job: Job, purpose: Purpose, model: Path | None = None) -> Predictor:
    """`model` is a file that the user named. Raises `UserError` if nothing can serve the purpose."""
    if purpose in (Purpose.TYPE_REVIEW, Purpose.QUALITY_REVIEW):
        return OutOfFold(job, "type" if purpose is Purpose.TYPE_REVIEW else "quality")
    if purpose is Purpose.MAP:
        return _for_map(job, model)
    if purpose is Purpose.REQUEST:
        return _on_request(job, model)
    entries, chunks = job.ledger.entries("predictions"), (job.chunk, WHOLE)
    if purpose is Purpose.SEARCH:
        if not has_extra("vision") or any("file" in entry.details for entry in entries):
            return Stored(job)
        return Chain(Stored(job), Trained(job, [*job.version.learn_from, job.version.name], optional=True))
    # A user who brings predictions is waited for, rather than given a mixture of two models.
    is_imported = any("file" in entry.details and entry.chunk in chunks for entry in entries)
    if is_imported or (entries and not has_extra("vision")):
        return Stored(job)
    chain = Chain(Stored(job), Trained(job, job.version.filter_sources(job.chunk or WHOLE)))
    if any(entry.chunk in chunks for entry in entries):
        chain.training_sources = ()  # `classifier predict` has run, so there is no need to wait for more labels
    return chain


def _for_map(job: Job, model: Path | None) -> Predictor:
    """The model that the user named or trained, else imported predictions, else a model made now."""
    own, name = model_path(job), job.version.name
    has_predictions = bool(job.ledger.stamp("predictions"))
    if has_predictions:
        has_own = own.exists() and has_extra("vision")
    else:
        has_own = own.exists() and not stored_settings(own).get("prefer_automatic")
    if model or has_own:
        require_extra("vision", "A model")
        return CachedModel(job, model or own)
    if has_predictions:
        return Stored(job, with_automatic=True)
    if not has_extra("vision"):
        raise UserError(
            f"{name} has no model. With the vision extra, map-roads builds one: {install_command('vision')}\n"
            f"Or bring predictions: surfacevis import FILE --version {name}"
        )
    return Automatic(job)


def _on_request(job: Job, model: Path | None) -> Predictor:
    if model or model_path(job).exists():
        return ModelFile(job, model or model_path(job))
    chunks = [job.chunk] if job.chunk else job.version.chunk_names
    sources = [source for name in chunks for source in job.version.filter_sources(name)] or job.version.learn_from
    if not sources:
        raise UserError(
            f"{job.version.name} has no model. Give one with --model, or run: "
            f"surfacevis classifier train --version {job.version.name}"
        )
    return Trained(job, sources, keep=False)


def require_model(job: Job, purpose: str) -> None:
    if not has_extra("vision"):
        chunk = f" --chunk {job.chunk}" if job.chunk else ""
        raise UserError(
            f"{purpose} needs predictions. Install the model: {install_command('vision')}\n"
            f"Or bring your own: surfacevis import FILE --version {job.version.name}{chunk}"
        )


class Stored(Predictor):
    """The predictions in the ledger: imported, or made by `classifier predict`."""

    def __init__(self, job: Job, *, with_automatic: bool = False) -> None:
        self._job, self._with_automatic = job, with_automatic

    @cached_property
    def _rows(self) -> "pd.DataFrame":
        from surfacevis.datasets.predictions import read_predictions

        return read_predictions(self._job, with_automatic=self._with_automatic)

    def predict(self, photos: "pd.DataFrame") -> "pd.DataFrame":
        from surfacevis.annotation.label_table import is_in

        return self._rows[is_in(self._rows["image_id"], photos["image_id"])]

    def known_photos(self) -> "pd.Series":
        return self._rows.loc[self._rows["surface_type"].notna(), "image_id"]

    def fingerprint(self) -> Any:
        return self._job.ledger.stamp("predictions")


class ModelFile(Predictor):
    """A trained model. A weak one, which learnt from more than labels, says so in the name that it gives its rows."""

    def __init__(self, job: Job, path: Path) -> None:
        self._job, self.path = job, path

    @cached_property
    def model(self) -> "Model":
        from surfacevis.datasets import learning

        return learning.load(self._job, self.path)

    def predict(self, photos: "pd.DataFrame") -> "pd.DataFrame":
        from surfacevis.datasets import learning

        return learning.predict(self._job, self.model, photos)

    def fingerprint(self) -> Any:
        return self._job.workspace.digests.of(self.path)


class CachedModel(ModelFile):
    """A model that sees each photo once, whichever version or area asks."""

    @cached_property
    def _cache(self) -> "PredictionCache":
        from surfacevis.datasets.predictions import PredictionCache

        return PredictionCache(self._job, self.path, super().predict)

    def predict(self, photos: "pd.DataFrame") -> "pd.DataFrame":
        from surfacevis.prediction.renaming import under_current_names
        from surfacevis.prediction.table import complete

        rows = under_current_names(complete(self._cache.predict(photos)), self._job.settings.classes)
        self.notes = [f"{self._job.workspace.relative(self.path)} predicted {count(self._cache.new, 'new photo')}."]
        return rows


class Automatic(Predictor):
    """The map's own model. It learns from the first photos that it is asked about, so it costs no other downloads."""

    def __init__(self, job: Job) -> None:
        self._job, self._training_notes = job, list[str]()
        self._trained: CachedModel | None = None

    def predict(self, photos: "pd.DataFrame") -> "pd.DataFrame":
        if self._trained is None:
            from surfacevis.datasets import weak_learning

            path = model_path(self._job, "automatic")
            first = "There is no model yet, so one is built now. That takes a few minutes."
            log.info("The map's model learns again, from today's labels and photos." if path.exists() else first)
            model = weak_learning.train(self._job, photos, path)
            self._trained, self._training_notes = CachedModel(self._job, model.path), ["Built a model.", *model.notes()]
            if model_path(self._job).exists():
                unused = "The version's own model has few labels or lacks a type. To use it anyway, add --model."
                self._training_notes.append(unused)
        rows = self._trained.predict(photos)
        self.notes = [*self._training_notes, *self._trained.notes]
        return rows

    def fingerprint(self) -> Any:
        settings = self._job.settings
        recipe = settings.classifier.model_dump(include=_AUTOMATIC_RECIPE, exclude_defaults=True)
        tests = [settings.test_cities, self._job.of(TEST_SET).ledger.stamp("handout", "import")]
        return ["automatic", recipe, settings.classes.descriptions, self._job.version.seed, tests]


class Trained(Predictor):
    """A model that learns from people's labels when it is first asked.

    An `optional` one predicts nothing if there are too few labels. With `keep`, its predictions go into the ledger,
    because the labels will grow, and the same model cannot be trained again.
    """

    def __init__(self, job: Job, sources: Sequence[str], *, optional: bool = False, keep: bool = True) -> None:
        self._job, self._optional, self._keep = job, optional, keep
        self.training_sources = self._sources = list(sources)

    def predict(self, photos: "pd.DataFrame") -> "pd.DataFrame":
        from surfacevis.datasets import learning, predictions
        from surfacevis.prediction import table

        job = self._job
        require_model(job, f"The filter of {job.reference}")
        labels = learning.labels_of(job, self._sources)
        if self._optional and not table.enough_to_train(learning.for_training(job, labels)):
            return table.latest([])
        model = learning.train(job, labels, model_path(job, "filter"), quickly=True)
        rows, self.notes = learning.predict(job, model, photos), model.notes()
        if self._keep:
            predictions.keep_automatic(job, rows)
        return rows


class OutOfFold(Predictor):
    """Judges labelled photos without having learnt their labels: imported predictions, or else held-out folds.

    It never uses those of `classifier predict`, whose model may have learnt the very errors that are looked for.
    """

    def __init__(self, job: Job, field: str) -> None:
        self._job, self._field = job, field

    def predict(self, photos: "pd.DataFrame") -> "pd.DataFrame":
        from surfacevis.annotation.label_table import is_in
        from surfacevis.datasets import learning, predictions

        job, column = self._job, "surface_type" if self._field == "type" else "quality_value"
        imported = predictions.imported_predictions(job).dropna(subset=column)
        if photos.empty:
            return imported
        if is_in(imported["image_id"], photos["image_id"]).any():
            self.notes = ["Used the imported predictions. They find errors only if their model never saw these labels."]
            return imported
        require_model(job, f"The {self._field} review of {job.version.name}")
        rows, self.notes = learning.out_of_fold(job, learning.labels_of(job, [job.version.name]))
        return rows.dropna(subset=column)


class Chain(Predictor):
    """Asks the second predictor about the photos that the first does not know."""

    def __init__(self, first: Predictor, second: Predictor) -> None:
        self._first, self._second = first, second
        self.training_sources = second.training_sources

    def predict(self, photos: "pd.DataFrame") -> "pd.DataFrame":
        from surfacevis.prediction.table import with_missing

        rows = with_missing(self._first.predict(photos), photos, self._second.predict)
        self.notes = [*self._first.notes, *self._second.notes]
        return rows

    def fingerprint(self) -> Any:
        return [self._first.fingerprint(), self._second.fingerprint()]
