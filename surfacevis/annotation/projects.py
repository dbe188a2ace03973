"""Making a Label Studio project for one annotator's share of a batch, with photos that display."""

import json
from pathlib import Path
from typing import Any

from surfacevis.annotation.batches import MODEL_VERSION, Batch, serve_photos
from surfacevis.annotation.client import Client
from surfacevis.annotation.folders import photo_name
from surfacevis.annotation.forms import labelling_config
from surfacevis.annotation.intake import current_history
from surfacevis.annotation.ledger import Ledger
from surfacevis.annotation.rounds import Rounds
from surfacevis.annotation.server import served_folder
from surfacevis.errors import UserError
from surfacevis.progress import bar
from surfacevis.runner.workspace import Workspace

MAX_TITLE = 50
TASKS_A_REQUEST = 500
UPLOADS_A_REQUEST = 25


def open_lists(ledger: Ledger) -> dict[tuple[int, str], tuple[Batch, set[str]]]:
    """The photos that still need an answer, by the batch's number and the annotator."""
    lists: dict[tuple[int, str], tuple[Batch, set[str]]] = {}
    for batch, annotator, photo in Rounds(current_history(ledger)).open_tasks:
        lists.setdefault((batch.entry.number, annotator), (batch, set()))[1].add(photo)
    return lists


class Project:
    def __init__(self, client: Client, workspace: Workspace, batch: Batch, annotator: str) -> None:
        self._client = client
        self._workspace = workspace
        self._batch = batch
        self._annotator = annotator
        self._folder = served_folder(workspace) / batch.version

    def create(self, mark: str) -> dict[str, Any]:
        batch = self._batch
        ending = f" #{batch.entry.number} {self._annotator}"
        project = {
            "title": f"{batch.version} {batch.entry.chunk}"[: MAX_TITLE - len(ending)] + ending,
            "description": f"Round: {batch.purpose}. Keep this mark, by which answers are pulled: {mark}",
            "label_config": labelling_config(self._workspace.settings.classes, batch.form),
            "model_version": MODEL_VERSION,
            "enable_empty_annotation": False,
        }
        return self._client.post("/api/projects", json=project)

    def fill(self, project: int, photos: set[str]) -> int:
        """Add the tasks for these photos that the project lacks, and return their number."""
        wanted = photos - {task["data"].get("image_id") for task in self._client.tasks(project)}
        tasks = self._batch.tasks(self._annotator, self._workspace.settings.classes)
        tasks = [task for task in tasks if task["data"]["image_id"] in wanted]
        if not tasks:
            return 0
        serve_photos(self._workspace, [self._batch])
        if lost := [task["data"]["image_id"] for task in tasks if not self._file(task).exists()]:
            raise UserError(
                f"{len(lost):,} photos of {self._batch.name}, such as {lost[0]}, are not on disk. "
                f"Fetch them with: surfacevis run --version {self._batch.version}"
            )
        shares_disk = self._serve_from_disk(project, tasks[0])
        size = TASKS_A_REQUEST if shares_disk else UPLOADS_A_REQUEST
        with bar(f"Pushing {self._batch.name} for {self._annotator}", len(tasks)) as advance:
            for start in range(0, len(tasks), size):
                part = tasks[start : start + size]
                if not shares_disk:
                    self._upload(project, part)
                self._client.post(f"/api/projects/{project}/import", json=part)
                advance(len(part))
        return len(tasks)

    def _file(self, task: dict[str, Any]) -> Path:
        return self._folder / photo_name(task["data"]["image_id"])

    def _serve_from_disk(self, project: int, task: dict[str, Any]) -> bool:
        """Register our folder, and see whether a photo comes back. It is never synced: that would double the tasks."""
        if not self._client.get("/api/storages/localfiles", project=project):
            storage = {"project": project, "title": "photos", "path": str(self._folder), "use_blob_urls": True}
            if not self._client.send("POST", "/api/storages/localfiles", json=storage).ok:
                return False
        return self._client.send("GET", task["data"]["image"]).content == self._file(task).read_bytes()

    def _upload(self, project: int, tasks: list[dict[str, Any]]) -> None:
        """Send the photos to the server's own store, and point the tasks there."""
        files = {
            f"{number:03d}": (self._file(task).name, self._file(task).read_bytes()) for number, task in enumerate(tasks)
        }
        reply = self._client.post(f"/api/projects/{project}/import", params={"commit_to_project": "false"}, files=files)
        ids = reply["file_upload_ids"]
        stored = self._client.get(f"/api/projects/{project}/file-uploads", ids=json.dumps(ids))
        names = {upload["id"]: upload["file"] for upload in stored}
        for task, upload in zip(tasks, ids, strict=True):
            task["data"]["image"] = f"/data/{names[upload]}"
