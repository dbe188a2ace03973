"""Creating Label Studio projects, and keeping their tasks, photos and forms up to date."""

import json
import re
from collections.abc import Callable, Collection
from pathlib import Path
from typing import Any

from surfacevis.annotation.answers import PAGE
from surfacevis.annotation.batches import MODEL_VERSION, Batch, guide_of, serve_photos, served_address
from surfacevis.annotation.client import Client, example_name
from surfacevis.annotation.folders import photo_name
from surfacevis.annotation.forms import labelling_config
from surfacevis.annotation.intake import current_history
from surfacevis.annotation.ledger import Ledger
from surfacevis.annotation.rounds import ANY_PHOTO, Rounds
from surfacevis.annotation.server import served_folder
from surfacevis.errors import UserError
from surfacevis.progress import bar, log
from surfacevis.runner.fingerprints import digest
from surfacevis.text import count

MAX_TITLE = 50
TASKS_PER_REQUEST = 500
UPLOADS_PER_REQUEST = 25
_SIGNATURE = re.compile(r"<!-- surfacevis (\w+) -->")

TaskKey = tuple[str, str]
"""A batch's name and a photo."""


class VersionTasks:
    """What the ledger says about the tasks of one version."""

    def __init__(self, ledger: Ledger) -> None:
        history = current_history(ledger)
        rounds = Rounds(history, ANY_PHOTO)
        self.ledger = ledger
        self.batches = {number: one.batch for number, one in rounds.by_number.items() if one.batch}
        self.taken_back = len(rounds.taken_back)
        self._open = {task.id for task in rounds.open_tasks}
        answers = (record.answer for record in history.records if record.answer.tool != PAGE)
        self._answered = {(answer.batch, answer.assigned_to, answer.image_id) for answer in answers}

    def open_tasks(self, annotator: str, numbers: Collection[int]) -> set[TaskKey]:
        return {
            (self.batches[number].name, photo)
            for number, name, photo in self._open
            if name == annotator and number in numbers
        }

    def unwanted_tasks(self, annotator: str, numbers: Collection[int]) -> set[TaskKey]:
        """Tasks that were closed, moved, overruled, or answered on the labelling page."""
        return {
            (batch.name, photo)
            for batch in (self.batches[number] for number in numbers)
            for photo in batch.lists[annotator]
            if (batch.entry.number, annotator, photo) not in self._open
            and (batch.name, annotator, photo) not in self._answered
        }

    def form(self, address_of: Callable[[str], str | None]) -> str:
        """The form's XML ends with its own digest, so that a form edited in Label Studio can be recognised."""
        batches = list(self.batches.values())
        config = labelling_config(
            self.ledger.workspace.settings.classes, batches[-1].form, guide_of(batches), address_of
        )
        body, closing, _ = config.rpartition("</View>")
        return f"{body}<!-- surfacevis {digest(body + closing)} -->{closing}"


def create_project(client: Client, work: VersionTasks, annotator: str, mark: str) -> dict[str, Any]:
    project = {
        "title": work.ledger.version[: MAX_TITLE - len(annotator) - 1] + f" {annotator}",
        "description": f"Only for {annotator}. Keep this code, which surfacevis needs to find the project: {mark}",
        "label_config": work.form(lambda photo: None),
        "model_version": MODEL_VERSION,
        "enable_empty_annotation": False,
    }
    return client.post("/api/projects", json=project)


class Project:
    def __init__(self, client: Client, work: VersionTasks, project: int, annotator: str) -> None:
        self._client = client
        self._work = work
        self._id = project
        self._annotator = annotator
        self._workspace, self._version = work.ledger.workspace, work.ledger.version
        self._folder = served_folder(self._workspace) / self._version
        self._on_server = client.tasks(project)

    def fill(self, wanted: set[TaskKey]) -> int:
        """Add those of these tasks that the project lacks, and return their number."""
        missing = wanted - set(map(_key, self._on_server))
        names = {name for name, _ in missing}
        batches: list[Batch] = [batch for batch in self._work.batches.values() if batch.name in names]
        tasks = [task for batch in batches for task in batch.tasks(self._annotator) if _key(task) in missing]
        if not tasks:
            return 0
        serve_photos(self._workspace, batches)
        photos = [task["data"]["image_id"] for task in tasks]
        if lost := [photo for photo in photos if not self._file(photo).exists()]:
            raise UserError(
                f"{self._version} is missing {count(len(lost), 'photo')} on disk, such as {lost[0]}. "
                f"To download them again: surfacevis run --version {self._version}"
            )
        shares_disk = self._serve_from_disk(photos[0])
        size = TASKS_PER_REQUEST if shares_disk else UPLOADS_PER_REQUEST
        with bar(f"Pushing {self._version} for {self._annotator}", len(tasks)) as advance:
            for start in range(0, len(tasks), size):
                part = tasks[start : start + size]
                if not shares_disk:
                    addresses = self._upload(photos[start : start + size], photo_name)
                    for task, address in zip(part, addresses, strict=True):
                        task["data"]["image"] = address
                self._client.post(f"/api/projects/{self._id}/import", json=part)
                advance(len(part))
        return len(tasks)

    def remove(self, unwanted: set[TaskKey]) -> int:
        """Delete these tasks. The filter makes the server keep any that was answered or skipped in the meantime."""
        ids = [task["id"] for task in self._on_server if _key(task) in unwanted]
        if not ids:
            return 0
        is_untouched = [
            {"filter": f"filter:tasks:{counter}", "operator": "equal", "type": "Number", "value": 0}
            for counter in ("total_annotations", "cancelled_annotations")
        ]
        chosen = {"selectedItems": {"all": False, "included": ids}}
        chosen |= {"filters": {"conjunction": "and", "items": is_untouched}}
        reply = self._client.post("/api/dm/actions", params={"id": "delete_tasks", "project": self._id}, json=chosen)
        return reply["processed_items"]

    def update_form(self) -> None:
        """Bring the classes, descriptions and example photos up to date."""
        path = f"/api/projects/{self._id}"
        present = self._client.get(path)["label_config"].strip()
        if not ((signed := _SIGNATURE.search(present)) and signed[1] == digest(_SIGNATURE.sub("", present))):
            log.warning(
                "The form of %s%s was edited in Label Studio, so it is not updated.", self._client.url, path[4:]
            )
        elif (form := self._work.form(self._example_addresses().get)) != present:
            self._client.patch(path, json={"label_config": form})

    def _example_addresses(self) -> dict[str, str]:
        batches = list(self._work.batches.values())
        examples = {one.image_id: one.path for one in guide_of(batches).examples if one.path.is_file()}
        if not examples:
            return {}
        serve_photos(self._workspace, [batch for batch in batches if batch.purpose == "first"][-1:])
        if self._serve_from_disk(next(iter(examples))):
            return {photo: served_address(self._version, photo) for photo in examples}
        files = [upload["file"] for upload in self._client.uploads(self._id)]
        found = {photo: f"/data/{file}" for photo in examples for file in files if file.endswith(example_name(photo))}
        missing = [photo for photo in examples if photo not in found]
        for start in range(0, len(missing), UPLOADS_PER_REQUEST):
            part = missing[start : start + UPLOADS_PER_REQUEST]
            found |= zip(part, self._upload(part, example_name), strict=True)
        return found

    def _file(self, photo: str) -> Path:
        return self._folder / photo_name(photo)

    def _serve_from_disk(self, photo: str) -> bool:
        """Add our folder as storage, and test if the server can read a photo. Syncing it would double the tasks."""
        if not self._client.get("/api/storages/localfiles", project=self._id):
            storage = {"project": self._id, "title": "photos", "path": str(self._folder), "use_blob_urls": True}
            if not self._client.send("POST", "/api/storages/localfiles", json=storage).ok:
                return False
        return self._client.send("GET", served_address(self._version, photo)).content == self._file(photo).read_bytes()

    def _upload(self, photos: list[str], name_of: Callable[[str], str]) -> list[str]:
        """Send the photos to the server's own store, and return their addresses."""
        files = {f"{index:03d}": (name_of(photo), self._file(photo).read_bytes()) for index, photo in enumerate(photos)}
        reply = self._client.post(
            f"/api/projects/{self._id}/import", params={"commit_to_project": "false"}, files=files
        )
        ids = reply["file_upload_ids"]
        stored = self._client.get(f"/api/projects/{self._id}/file-uploads", ids=json.dumps(ids))
        names = {upload["id"]: upload["file"] for upload in stored}
        return [f"/data/{names[upload]}" for upload in ids]


def _key(task: dict[str, Any]) -> TaskKey:
    return str(task["data"].get("batch")), str(task["data"].get("image_id"))
