"""The parts that `find similar` and `find vlm` share: choosing classes and candidates, and recording the results."""

import itertools
from dataclasses import dataclass, field
from pathlib import Path

import pandas as pd

from surfacevis.annotation.class_changes import check_classes
from surfacevis.annotation.label_table import is_in
from surfacevis.annotation.ledger import taken_elsewhere
from surfacevis.datasets import leaks, learning, tables
from surfacevis.datasets.chunk_photos import downloaded
from surfacevis.datasets.job import Job
from surfacevis.datasets.lineage import lineage, versions_of
from surfacevis.datasets.predictors import Purpose, predictor_for, require_model
from surfacevis.errors import UserError, nearest
from surfacevis.pipeline.running import open_version, run_step
from surfacevis.pipeline.setup import how_to_label
from surfacevis.prediction import potholes
from surfacevis.prediction.filtering import apply_filter
from surfacevis.prediction.measures import class_counts
from surfacevis.runner.workspace import Where
from surfacevis.sampling.hashing import random_order
from surfacevis.text import count


@dataclass
class Finds:
    """What a search proposed. `photos` has selection rows, with `surface` and `smoothness` as proposed."""

    photos: pd.DataFrame = field(default_factory=pd.DataFrame)
    chunk: str | None = None
    notes: list[str] = field(default_factory=list)


def pool_to_search(workspace: Where, version: str | None, chunk: str | None) -> Job:
    """The version itself or, for a labelled set, the one pool in it that waits for searches."""
    job = Job(*open_version(workspace, version, chunk))
    if job.version.kind == "pool":
        return job
    pools = [one for one in versions_of(lineage(job)) if one.version.annotate == "finds"]
    if len(pools) == 1:
        return pools[0].for_chunk(job.chunk)
    names = ", ".join(one.version.name for one in pools)
    advice = f"Give --version one of these: {names}." if pools else "`surfacevis versions` lists the pools."
    raise UserError(f"{job.version.name} is not a pool of photos. {advice}")


class Search:
    def __init__(self, job: Job, classes: list[str] | None, pothole_table: Path | None) -> None:
        check_classes(job.workspace)
        self.job, self.notes, photos = job, list[str](), downloaded(job)
        labels = learning.labels_of(job, [*job.version.learn_from, job.version.name])
        self.labels = _shuffled(learning.for_training(job, labels), job)
        selection = tables.read(job, "selection").reindex(columns=["image_id", "surface", "smoothness"])
        self.wanted = self._named(classes) if classes else self._rare(selection)

        self._potholes = potholes.read_scores(pothole_table, photos["image_id"]) if pothole_table else None
        photos = photos.assign(**photos.reindex(columns=["surface", "smoothness"]).astype("str"))
        own = job.ledger.rows("handout", "import", "finds", columns=["image_id"])["image_id"]
        already_used = {*own, *labels["image_id"], *taken_elsewhere(job.workspace, job.version.name)}
        is_free = is_in(photos["image_id"], selection["image_id"]) & ~is_in(photos["image_id"], already_used)
        is_wanted = photos["surface"].isna() | (photos["surface"] + "/" + photos["smoothness"]).isin(self.wanted)
        is_free &= ~leaks.is_test(photos) & leaks.leaking(job.workspace, photos).isna()
        photos = learning.with_paths(job, photos[is_free & is_wanted])
        if gone := photos["path"].isna().sum():
            self.notes.append(f"Left out {count(gone, 'photo')}: deleted at the source.")
        self._pool = _shuffled(self._passing_filter(photos.dropna(subset="path")), job)
        if self._potholes is not None and len(self._pool):
            scored = is_in(self._pool["image_id"], self._potholes.index).sum()
            self.notes.append(f"{pothole_table} scores {scored:,} of {count(len(self._pool), 'candidate')}.")

    def candidates(self, name: str) -> pd.DataFrame:
        """The photos whose OSM tags give this class, and untagged photos predicted as its type. In random order."""
        kind, grade = name.split("/")
        pool = self._pool
        return pool[(pool["surface"] == kind) & pool["smoothness"].fillna(grade).eq(grade)].reset_index(drop=True)

    def best_first(self, name: str, photos: pd.DataFrame) -> pd.DataFrame:
        """Sort by `score`, if there is one. For the worst qualities, pothole scores count too."""
        if "score" in photos:
            photos = photos.sort_values("score", ascending=False, kind="stable")
        if self._potholes is None or name.split("/")[1] not in potholes.GRADES:
            return photos
        return photos.loc[potholes.reorder(photos["image_id"], photos.get("score"), self._potholes)]

    def record(self, method: str, found: dict[str, pd.DataFrame]) -> Finds:
        """Add the finds to the ledger, as a new chunk. A photo found for two classes is proposed for the first."""
        parts = [rows.assign(smoothness=name.split("/")[1]) for name, rows in found.items()]
        photos = pd.concat(parts or [self._pool[:0]], ignore_index=True).drop_duplicates("image_id")
        earlier = self.job.ledger.entries("finds")
        if photos.empty and any(entry.details["method"] == method for entry in earlier):
            return Finds(photos, None, [*self.notes, "Nothing new was found."])
        used = {*self.job.version.chunk_names, *self.job.ledger.chunks()}
        chunk = next(name for number in itertools.count(1) if (name := f"{method}-{number}") not in used)
        self.job.ledger.add("finds", chunk, photos.assign(chunk=chunk), method=method)
        return Finds(photos, chunk, [*self.notes, f"Proposed {count(len(photos), 'photo')}, as the chunk {chunk}."])

    def _named(self, typed: list[str]) -> list[str]:
        classes, wanted = self.job.settings.classes, []
        for text in typed:
            kind, _, grade = text.replace("__", "/").partition("/")
            name = "/".join(filter(None, [classes.clean_surface(kind), classes.clean_smoothness(grade)]))
            if not classes.expand(name):
                raise UserError(f"'{text}' is not a class. {nearest(text, classes.names)}")
            wanted += classes.expand(name)
        return list(dict.fromkeys(wanted))

    def _rare(self, selection: pd.DataFrame) -> list[str]:
        """The classes that the pool selects. If it selects all or none, the third of them with the fewest labels."""
        names, tags = self.job.settings.classes.names, selection.astype("str")
        drawn, counts = set(tags["surface"] + "/" + tags["smoothness"]) & set(names), class_counts(self.labels)
        by_rarity = sorted(names, key=lambda name: counts.get(name, 0))
        if 0 < len(drawn) < len(names):
            return [name for name in by_rarity if name in drawn]
        return ([name for name in by_rarity if name in counts] or by_rarity)[: max(len(names) // 3, 1)]

    def _passing_filter(self, photos: pd.DataFrame) -> pd.DataFrame:
        """The photos that pass the filter. A photo without tags gets its `surface` from the model."""
        job = self.job
        predictions = predictor_for(job, Purpose.SEARCH).predict(photos)
        kept, discards, missing, notes = apply_filter(photos, predictions, job.settings.classifier.min_usable)
        untagged = missing["surface"].isna()
        if untagged.any() and untagged.sum() == len(photos):
            require_model(job, f"{job.version.name} has no OSM tags, so a search of it")
            raise UserError(f"{job.version.name} has no OSM tags and no predictions, and too few labels to train on.")
        self.notes += notes
        self.notes += [
            f"Left out {count(number, 'photo')}: {why}." for why, number in discards["reason"].value_counts().items()
        ]
        if len(missing):
            counts = f"{(~untagged).sum():,} searched by OSM tags alone, {untagged.sum():,} left out for lack of tags"
            self.notes.append(f"No prediction for {count(len(missing), 'photo')}: {counts}.")
        predicted = kept["image_id"].map(predictions.set_index("image_id")["surface_type"]).astype("str")
        return pd.concat([kept.assign(surface=kept["surface"].fillna(predicted)), missing[~untagged]])


def _shuffled(photos: pd.DataFrame, job: Job) -> pd.DataFrame:
    return photos.iloc[random_order(photos["image_id"], job.version.seed, "search")].reset_index(drop=True)


def send_to_people(job: Job, finds: Finds) -> Finds:
    """Run steps 5 and 6 for the new chunk. The caller must not hold the version's lock."""
    if finds.chunk and len(finds.photos):
        for step in (5, 6):
            run_step(job.workspace, step, job.version.name, finds.chunk)
        finds.notes.append(f"Tasks for Label Studio: {job.workspace.relative(job.folder / 'batches' / finds.chunk)}")
        finds.notes.append(how_to_label(job.workspace, job.version.name))
    return finds
