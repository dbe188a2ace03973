"""Batches: which photos went to which annotator, and the task files that say so."""

import json
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from math import ceil
from pathlib import Path
from typing import Any, Literal
from urllib.parse import quote

import numpy as np
import pandas as pd

from surfacevis.annotation.folders import follow, photo_name
from surfacevis.annotation.forms import Form, labelling_config
from surfacevis.annotation.ledger import Entry, Ledger
from surfacevis.annotation.server import served_folder
from surfacevis.config.classes import Classes
from surfacevis.config.version import REVIEWS, Version
from surfacevis.imagery.photo_ledger import withdrawn_ids
from surfacevis.outputs import write_outputs
from surfacevis.runner.workspace import Workspace
from surfacevis.sampling.hashing import random_keys, random_order

MODEL_VERSION = "prelabel"  # Label Studio shows only the predictions that carry the project's one version
Purpose = Literal["first", "revision", "leftovers"]


@dataclass(frozen=True)
class Batch:
    """One ledger entry: a list of photos for each annotator."""

    version: str
    entry: Entry

    @property
    def name(self) -> str:
        return f"{self.version}/{self.entry.chunk}/{self.entry.number}"

    @property
    def purpose(self) -> Purpose:
        return self.entry.details["purpose"]

    @property
    def form(self) -> Form:
        return self.entry.details["form"]

    @cached_property
    def lists(self) -> dict[str, list[str]]:
        """Each annotator's photos, in the order in which they are shown. Withdrawn ones are left out."""
        withdrawn, lists = withdrawn_ids(self.entry.workspace), self.entry.details["lists"]
        return {name: [photo for photo in photos if photo not in withdrawn] for name, photos in lists.items()}

    @cached_property
    def annotators_of(self) -> dict[str, list[str]]:
        annotators = defaultdict(list)
        for annotator, photos in self.lists.items():
            for photo in photos:
                annotators[photo].append(annotator)
        return dict(annotators)

    @cached_property
    def photos(self) -> pd.DataFrame:
        return self.entry.rows()

    def file_stem(self, annotator: str) -> str:
        return f"batch{self.entry.number:03d}-{annotator}"

    def tasks(self, annotator: str, classes: Classes) -> list[dict[str, Any]]:
        """What Label Studio imports. It accepts any pre-label and saves it unseen, so only valid ones are sent."""
        shown = self.photos.set_index("image_id").reindex(
            self.lists[annotator], columns=["surface", "smoothness", "split"]
        )
        tasks = []
        for photo, surface, smoothness, split in shown.itertuples():
            guess = {}
            if self.entry.details["prelabels"] and str(split) != "test" and str(surface) in classes.types:
                guess = {"surface": surface} | (
                    {"smoothness": smoothness} if str(smoothness) in classes.types[surface] else {}
                )
            data = {
                "image": f"/data/local-files/?d={quote(f'{self.version}/{photo_name(photo)}')}",
                "image_id": photo,
                "batch": self.name,
                "assigned_to": annotator,
                **{f"prelabel_{field}": value for field, value in guess.items()},
            }
            predictions = [{"model_version": MODEL_VERSION, "result": choice_results(guess)}]
            tasks.append({"data": data} | ({"predictions": predictions} if guess else {}))
        return tasks


def choice_results(choices: dict[str, str]) -> list[dict[str, Any]]:
    return [
        {"from_name": field, "to_name": "image", "type": "choices", "value": {"choices": [value]}}
        for field, value in choices.items()
    ]


def read_batches(ledger: Ledger, chunk: str | None = None) -> list[Batch]:
    return [Batch(ledger.version, entry) for entry in ledger.entries("handout", "revision", chunk=chunk)]


def annotator_names(count: int) -> list[str]:
    return [f"annotator{number}" for number in range(1, count + 1)]


def hand_out(
    workspace: Workspace,
    version: Version,
    chunk: str,
    photos: pd.DataFrame,
    *,
    annotators: int,
    inter_rater: bool = False,
    prelabels: bool = True,
) -> list[Entry]:
    """Share photos out, as one ledger entry a batch. Those that this chunk has handed out before are passed over.

    `photos` has `image_id` and `path`. Its `surface` and `smoothness` are the pre-label; other columns are kept.
    The annotators' counts of a class differ by one at most. Tasks are shuffled, but a review keeps its ranking.
    """
    earlier = Ledger(workspace, version.name).rows("handout", chunk=chunk, columns=["image_id"])["image_id"]
    photos = photos[~photos["image_id"].isin(earlier)].drop_duplicates("image_id")
    classes = photos.reindex(columns=["surface", "smoothness"]).astype("string").fillna("")
    order = np.lexsort((random_keys(photos["image_id"], version.seed, "deal"), *classes.to_numpy(str).T[::-1]))
    if chunk in REVIEWS.values():
        order = np.arange(len(photos))
    names = annotator_names(annotators)
    lists: dict[str, list[str]] = {name: [] for name in names}
    # Round robin, continued from the last hand-out, so that no one person always gets the remainder.
    for position, photo in enumerate(photos["image_id"].iloc[order], len(earlier)):
        for name in names if inter_rater else [names[position % annotators]]:
            lists[name].append(photo)
    return add_batches(workspace, version, chunk, photos, lists, "first", prelabels=prelabels and not inter_rater)


def add_batches(
    workspace: Workspace,
    version: Version,
    chunk: str,
    photos: pd.DataFrame,
    lists: dict[str, list[str]],
    purpose: Purpose,
    *,
    prelabels: bool,
) -> list[Entry]:
    """Cut the lists into as few batches as `batch_size` allows. One entry holds everyone's share."""
    count = ceil(max(map(len, lists.values()), default=0) / workspace.settings.batch_size)
    ledger = Ledger(workspace, version.name)
    by_id = photos.set_index("image_id", drop=False)
    entries = []
    for index in range(count):
        shares = {name: ids[index::count] for name, ids in lists.items() if len(ids) > index}
        if chunk not in REVIEWS.values():
            shares = {name: _shuffled(ids, version.seed, name) for name, ids in shares.items()}
        rows = by_id.loc[sorted({photo for share in shares.values() for photo in share})].reset_index(drop=True)
        details: dict[str, Any] = {
            "purpose": purpose,
            "form": "test" if version.kind == "test" else "training",
            "lists": shares,
        }
        details["classes"] = workspace.settings.classes.names
        entries.append(
            ledger.add("handout" if purpose == "first" else "revision", chunk, rows, prelabels=prelabels, **details)
        )
    return entries


def _shuffled(ids: list[str], seed: int, annotator: str) -> list[str]:
    return [ids[position] for position in random_order(ids, seed, f"order/{annotator}")]


def serve_photos(workspace: Workspace, batches: Iterable[Batch]) -> None:
    """Put the batches' photos where their tasks point."""
    for batch in batches:
        folder = served_folder(workspace) / batch.version
        folder.mkdir(parents=True, exist_ok=True)
        for photo, path in zip(batch.photos["image_id"], batch.photos["path"].fillna(""), strict=True):
            if path:
                follow(workspace.path(path), folder / photo_name(photo))


def task_folder(workspace: Workspace, version: str, chunk: str) -> Path:
    return workspace.version_dir(version) / "batches" / chunk


def write_task_files(workspace: Workspace, version: Version, chunk: str) -> Path:
    """The folder with `config.xml` and a task file for each batch and annotator, made from the ledger alone."""
    batches = read_batches(Ledger(workspace, version.name), chunk)
    classes = workspace.settings.classes
    serve_photos(workspace, batches)
    folder = task_folder(workspace, version.name, chunk)
    form: Form = "test" if version.kind == "test" else "training"
    files = {"config.xml": labelling_config(classes, form)}
    for batch in batches:
        for annotator in batch.lists:
            tasks = batch.tasks(annotator, classes)
            files[f"{batch.file_stem(annotator)}.json"] = json.dumps(
                tasks, ensure_ascii=False, allow_nan=False, default=str
            )
    write_outputs(folder, {name: text.encode() for name, text in files.items()})
    return folder
