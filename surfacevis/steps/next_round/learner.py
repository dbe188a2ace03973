"""Active learning on a version's photos and labels."""

from math import ceil
from pathlib import Path

import numpy as np
import pandas as pd

from surfacevis.datasets import learning
from surfacevis.datasets.job import Job
from surfacevis.datasets.predictors import ModelFile, model_path
from surfacevis.prediction import active, table
from surfacevis.prediction.similarity import standardised
from surfacevis.steps.next_round import CurvePoint

_UNUSABLE = ""  # treated as a type, or the model would stay unsure of such photos and keep choosing them
_FEW_LABELS = 40
_SURE_PROBABILITY, _SURE_MARGIN = 0.9, 0.5
_MIN_TEST_PHOTOS = 10
_MAX_POINTS, _MIN_STEP = 25, 10
_MONITORED = 1000  # candidates whose predictions are compared between points of the curve


class Learner:
    def __init__(self, job: Job, candidates: pd.DataFrame) -> None:
        """`candidates` excludes test photos. Those already handed out have a `chunk`."""
        site = learning.site(job)
        from surfacevis.vision.classifier.embedding import Embedder

        self._job, self._candidates = job, candidates
        self._embedder = Embedder.of(learning.model_settings(job), site)
        self._features: dict[str, np.ndarray | None] = {}
        labels = learning.labels_of(job, [job.version.name])
        handed_out = job.ledger.rows("import", "handout", columns=["image_id"])["image_id"].drop_duplicates()
        labels = labels.iloc[pd.Index(handed_out).get_indexer(labels["image_id"]).argsort(kind="stable")]
        self._labels, self._test = (self._embedded(learning.examples(job, labels, test=side)) for side in (False, True))

    def choose(self, pool: pd.DataFrame, count: int) -> pd.DataFrame:
        """Up to `count` of the pool's rows, with suggestions."""
        is_pending = self._candidates["chunk"].notna() & ~self._candidates["image_id"].isin(self._labels["image_id"])
        pool, pending = self._embedded(pool), self._embedded(self._candidates[is_pending])
        if pool.empty or not count:
            return pool[:0]
        rows, labelled_rows, pending_rows = self._standardised(pool, self._labels, pending)
        known = self._labelled(self._labels, labelled_rows)
        picks = active.choose(rows, known, pending_rows, count)
        return self._with_suggestions(pool.iloc[picks], rows[picks], known) if picks else pool[:0]

    def curve(self) -> tuple[list[CurvePoint], int]:
        """The learning curve, with the labels in the order of their rounds, and the number of test photos."""
        settings = self._job.version.selection.active
        assert settings
        labels, test = self._labels, self._test[self._test["surface_type"].notna()]
        step = max(settings.round, _MIN_STEP)
        step *= max(1, ceil(len(labels) / step / _MAX_POINTS))
        if len(labels) < step:
            return [], len(test)
        monitored, rows, test_rows = self._standardised(self._embedded(self._candidates.head(_MONITORED)), labels, test)
        known, truth = self._labelled(labels, rows), self._labelled(test, test_rows)
        points, before = [], None
        for count in range(step, len(labels) + 1, step):
            so_far, figures = known.first(count), dict[str, float | None]()
            now = active.guess(so_far, monitored)
            if len(test) >= _MIN_TEST_PHOTOS:
                figures["type_macro_f1"] = active.macro_f1(truth.types, active.guess(so_far, truth.rows).types)
                figures["grade_error"] = active.grade_error(so_far, truth)
            if before and len(monitored):
                figures["types_changed"] = np.mean(now.types != before.types)
                figures["grades_changed"] = np.mean(np.abs(now.ranks.round() - before.ranks.round()) > 0)
            rounded = {name: round(float(value), 3) for name, value in figures.items() if value is not None}
            points.append(CurvePoint(labels=count, **rounded))
            before = now
        return points, len(test)

    def _embedded(self, photos: pd.DataFrame) -> pd.DataFrame:
        """Compute the photos' features, and return the photos that are available and readable."""
        new = photos[~photos["image_id"].isin(list(self._features))]
        self._features |= dict.fromkeys(new["image_id"])
        present = learning.on_disk(self._job, new) if len(new) else new
        if len(present):
            ids = present["image_id"].tolist()
            for positions, features in self._embedder.batches(list(map(Path, present["path"])), []):
                self._features |= {ids[position]: row for position, row in zip(positions, features, strict=True)}
        return photos[np.array([self._features[photo] is not None for photo in photos["image_id"]], bool)]

    def _standardised(self, *groups: pd.DataFrame) -> list[np.ndarray]:
        rows = np.array([self._features[photo] for group in groups for photo in group["image_id"].tolist()])
        return np.split(standardised(rows), np.cumsum([len(group) for group in groups])[:-1])

    def _labelled(self, labels: pd.DataFrame, rows: np.ndarray) -> active.Labelled:
        ranks = {grade: rank for rank, grade in enumerate(self._job.settings.classes.qualities)}
        types = labels["surface_type"].fillna(_UNUSABLE).to_numpy(str)
        return active.Labelled(rows, types, labels["surface_quality"].map(ranks).to_numpy(float, na_value=np.nan))

    def _with_suggestions(self, photos: pd.DataFrame, rows: np.ndarray, known: active.Labelled) -> pd.DataFrame:
        """Suggest the OSM tag, unless a model is sure of another type. The model is unsure of most chosen photos."""
        classes = self._job.settings.classes
        usable = active.Labelled(*(column[known.types != _UNUSABLE] for column in known))
        types = photos["surface"].where(photos["surface"].isin(list(classes.types)))
        has_few = len(usable.types) < _FEW_LABELS
        if has_few:
            predictions = self._map_predictions(photos)
            types = types.mask(predictions["type_probability"] >= _SURE_PROBABILITY).fillna(predictions["surface_type"])
        ranks = np.full(len(photos), np.nan)
        if len(usable.types):
            guesses = active.guess(usable, rows)
            # The model may overrule only tags of a type that it has labels for.
            overrules = (guesses.margins >= _SURE_MARGIN) & types.isin(set(usable.types)) & (not has_few)
            types = types.mask(overrules).fillna(pd.Series(guesses.types, photos.index))
            ranks = active.guess(usable, rows, types.to_numpy(str)).ranks

        def grade(kind: str, tagged: str, rank: float) -> str | None:
            grades = classes.types.get(kind, [])
            if tagged in grades:
                return tagged
            return None if np.isnan(rank) else min(grades, key=lambda name: abs(classes.qualities.index(name) - rank))

        grades = list(map(grade, types, photos["smoothness"], ranks))
        return photos.assign(suggested_surface=types, suggested_smoothness=pd.Series(grades, photos.index, "str"))

    def _map_predictions(self, photos: pd.DataFrame) -> pd.DataFrame:
        """Predictions of the version's model, or of the one that `map-roads` built. Null if there is neither."""
        paths = [path for path in (model_path(self._job), model_path(self._job, "automatic")) if path.exists()]
        predictions = ModelFile(self._job, paths[0]).predict(photos) if paths else table.latest([])
        return predictions.set_index("image_id").reindex(photos["image_id"]).set_axis(photos.index)
