"""Batches: which photos went to which annotator, and their task files for Label Studio."""

import json
from collections import defaultdict
from collections.abc import Collection, Iterable
from dataclasses import dataclass
from functools import cache, cached_property, partial
from itertools import filterfalse, repeat
from pathlib import Path
from typing import Any, Literal, NamedTuple
from urllib.parse import quote

from surfacevis.annotation.folders import keep_copies, photo_name
from surfacevis.annotation.forms import Form, labelling_config
from surfacevis.annotation.guide import Examples, Guide, class_guide
from surfacevis.annotation.history import paused_garbage_collection
from surfacevis.annotation.ledger import Entry, Ledger
from surfacevis.annotation.server import served_folder
from surfacevis.config.classes import Classes
from surfacevis.config.version import Version
from surfacevis.imagery.photo_ledger import withdrawn_ids
from surfacevis.outputs import write_outputs
from surfacevis.runner.stage import Record
from surfacevis.runner.workspace import Workspace

MODEL_VERSION = "prelabel"  # Label Studio shows only the predictions that carry the project's one version
Purpose = Literal[
    "first",
    "revision",  # the votes decided nothing
    "dissent",  # one person contradicted several
    "recheck",  # `labels recheck` of one person's labels
    "skipped",  # this and the next two take over tasks of earlier batches
    "moved",  # their annotator has left
    "leftovers",  # their chunk was closed
]
Columns = dict[str, list[Any]]
_COLUMNS = ("image_id", "path", "split", "surface", "smoothness", "suggested_surface", "suggested_smoothness")


class TaskId(NamedTuple):
    batch: int
    annotator: str
    image_id: str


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

    @property
    def is_checked(self) -> bool:
        """False for a batch of release 0.1.0, which keeps the old rules for skips, dissents and the next chunk."""
        return "checked" in self.entry.details

    @property
    def has_decoys_on(self) -> bool:
        return "decoys" in self.entry.details

    @cached_property
    def lists(self) -> dict[str, list[str]]:
        """Each annotator's photos and decoys, in the order in which they are shown. Withdrawn ones are left out."""
        return {name: self._kept(photos) for name, photos in self.entry.details["lists"].items()}

    @cached_property
    def decoys(self) -> dict[str, dict[str, dict[str, Any]]]:
        """By annotator and photo: its `path` and its wrong `suggestion`."""
        given = self.entry.details.get("decoys", {})
        return {name: {photo: photos[photo] for photo in self._kept(photos)} for name, photos in given.items()}

    @cached_property
    def examples(self) -> Examples:
        given = self.entry.details.get("examples", {})
        return {name: {photo: photos[photo] for photo in self._kept(photos)} for name, photos in given.items()}

    def _kept(self, photos: Iterable[str]) -> list[str]:
        return list(filterfalse(self._withdrawn.__contains__, photos))

    @cached_property
    def _withdrawn(self) -> Collection[str]:
        return withdrawn_ids(self.entry.workspace)

    @cached_property
    def annotators_of(self) -> dict[str, list[str]]:
        """By photo, without decoys."""
        annotators = defaultdict(list)
        for annotator, photos in self.lists.items():
            decoys = self.decoys.get(annotator, ())
            for photo in photos:
                if photo not in decoys:
                    annotators[photo].append(annotator)
        return dict(annotators)

    @cached_property
    def replaces(self) -> dict[str, list[TaskId]]:
        """By photo: the tasks of earlier batches that it takes over."""
        tasks = defaultdict(list)
        for task in map(TaskId._make, self.entry.details.get("replaces", ())):
            tasks[task.image_id].append(task)
        return dict(tasks)

    @cached_property
    def _columns(self) -> Columns:
        """Reads without pandas, which is slow for hundreds of small batches."""
        rows = self.entry.stored_rows()
        return {name: rows[name].to_pylist() for name in _COLUMNS if name in rows.column_names}

    @cached_property
    def paths(self) -> dict[str, str]:
        paths = zip(self._columns["image_id"], self._columns["path"], strict=True)
        return {photo: path or "" for photo, path in paths if photo not in self._withdrawn}

    @cached_property
    def shown_paths(self) -> dict[str, str]:
        """With the decoys."""
        return self.paths | {photo: one["path"] for photos in self.decoys.values() for photo, one in photos.items()}

    @cached_property
    def test_photos(self) -> set[str]:
        return set(self.paths) if self.form == "test" else _test_photos(self._columns)

    @cached_property
    def suggestions(self) -> dict[str, dict[str, str]]:
        classes = self.entry.workspace.settings.classes
        return suggestions_in(self._columns, classes) if self.entry.details["prelabels"] else {}

    def suggestion(self, annotator: str, photo: str) -> dict[str, str]:
        """The choices that are preselected for the annotator: `surface`, perhaps with `smoothness`, or none."""
        if decoy := self.decoys.get(annotator, {}).get(photo):
            wrong = decoy["suggestion"]
            return _valid(wrong["surface"], wrong.get("smoothness"), self.entry.workspace.settings.classes)
        return self.suggestions.get(photo, {})

    def file_stem(self, annotator: str) -> str:
        return f"batch{self.entry.number:03d}-{annotator}"

    def tasks(self, annotator: str) -> list[dict[str, Any]]:
        """What Label Studio imports."""
        tasks, name = [], self.name
        for photo in self.lists[annotator]:
            guess = self.suggestion(annotator, photo)
            data = {
                "image": served_address(self.version, photo),
                "image_id": photo,
                "batch": name,
                "assigned_to": annotator,
                **{f"prelabel_{field}": value for field, value in guess.items()},
            }
            predictions = [{"model_version": MODEL_VERSION, "result": choice_results(guess)}]
            tasks.append({"data": data} | ({"predictions": predictions} if guess else {}))
        return tasks


def suggestions_in(columns: Columns, classes: Classes) -> dict[str, dict[str, str]]:
    """By photo: a model's guess, or else the pre-label. A test photo has none."""
    ids, for_testing = columns["image_id"], _test_photos(columns)
    found: dict[str, dict[str, str]] = {}
    valid = cache(partial(_valid, classes=classes))
    for prefix in ("", "suggested_"):
        guesses = map(valid, columns.get(f"{prefix}surface", ()), columns.get(f"{prefix}smoothness", repeat(None)))
        found |= {photo: guess for photo, guess in zip(ids, guesses, strict=False) if guess}
    return {photo: guess for photo, guess in found.items() if photo not in for_testing} if for_testing else found


def _test_photos(columns: Columns) -> set[str]:
    splits = zip(columns["image_id"], columns.get("split", ()), strict=False)
    return {photo for photo, split in splits if str(split) == "test"}


def _valid(surface: object, smoothness: object, classes: Classes) -> dict[str, str]:
    """Drop a pre-label that is not a class. Label Studio would save it in the answer without showing it."""
    kind, grade = (classes.renamed.get(str(name), str(name)) for name in (surface, smoothness))
    if kind not in classes.types:
        return {}
    return {"surface": kind} | ({"smoothness": grade} if grade in classes.types[kind] else {})


def served_address(version: str, photo: str) -> str:
    return f"/data/local-files/?d={quote(f'{version}/{photo_name(photo)}')}"


def choice_results(choices: dict[str, str]) -> list[dict[str, Any]]:
    return [
        {"from_name": field, "to_name": "image", "type": "choices", "value": {"choices": [value]}}
        for field, value in choices.items()
    ]


def read_batches(ledger: Ledger, chunk: str | None = None) -> list[Batch]:
    return [Batch(ledger.version, entry) for entry in ledger.entries("handout", "revision", chunk=chunk)]


def guide_of(batches: list[Batch]) -> Guide:
    """With the examples of the last hand-out among these batches."""
    examples = next((batch.examples for batch in reversed(batches) if batch.purpose == "first"), {})
    return class_guide(batches[0].entry.workspace, examples, has_decoys=any(one.has_decoys_on for one in batches))


def serve_photos(workspace: Workspace, batches: Iterable[Batch]) -> None:
    """Copy the batches' photos and example photos to the folder that Label Studio serves."""
    sources: dict[str, dict[str, str]] = defaultdict(dict)
    for batch in batches:
        for paths in (*batch.examples.values(), batch.shown_paths):
            sources[batch.version] |= {photo_name(photo): path for photo, path in paths.items() if path}
    for version, paths in sources.items():
        keep_copies(served_folder(workspace) / version, workspace.root, paths)


def task_folder(workspace: Workspace, version: str, chunk: str) -> Path:
    return workspace.version_dir(version) / "batches" / chunk


def task_file(batch: Batch, annotator: str, version: str) -> Path:
    return task_folder(batch.entry.workspace, version, batch.entry.chunk) / f"{batch.file_stem(annotator)}.json"


@paused_garbage_collection()
def write_task_files(workspace: Workspace, version: Version, chunk: str) -> Path:
    """The folder with `config.xml` and a task file for each batch and annotator, made from the ledger alone."""
    batches = read_batches(Ledger(workspace, version.name), chunk)
    classes = workspace.settings.classes
    serve_photos(workspace, batches)
    folder = task_folder(workspace, version.name, chunk)
    form: Form = "test" if version.kind == "test" else "training"
    guide = guide_of(batches) if batches else class_guide(workspace, {})
    files = {"config.xml": labelling_config(classes, form, guide, partial(served_address, version.name))}
    for batch in batches:
        for annotator in batch.lists:
            tasks = batch.tasks(annotator)
            files[f"{batch.file_stem(annotator)}.json"] = json.dumps(
                tasks, ensure_ascii=False, allow_nan=False, default=str
            )
    _remove_recorded_form(workspace, version.name, folder / "config.xml", files["config.xml"])
    write_outputs(folder, {name: text.encode() for name, text in files.items()})
    return folder


def _remove_recorded_form(workspace: Workspace, version: str, form: Path, new_text: str) -> None:
    """Remove an unedited form of release 0.1.0. It has no checksum, but its step's record has its digest."""
    if form.is_file() and form.read_bytes() != new_text.encode():
        paths = (workspace.version_dir(version) / "records").glob("*.json")
        records = (Record.read(path) for path in paths if not path.name.endswith(".files.json"))
        if any(one and one.outputs.get(workspace.relative(form)) == workspace.digests.of(form) for one in records):
            form.unlink()
