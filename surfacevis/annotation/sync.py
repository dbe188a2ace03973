"""Pushing batches to Label Studio and pulling answers. With nothing to do, it loads no table library."""

import json
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, NamedTuple

from surfacevis.annotation.client import Client, connect
from surfacevis.annotation.ledger import PULLED, Ledger, all_ledgers
from surfacevis.annotation.server import read_login
from surfacevis.errors import UserError
from surfacevis.files import write_json
from surfacevis.imagery.photo_ledger import withdrawn_ids
from surfacevis.progress import log, track
from surfacevis.runner.fingerprints import digest
from surfacevis.runner.workspace import FORMAT, Workspace

_NEWEST_FIRST = json.dumps({"ordering": ["tasks:-updated_at"]})


class Pulled(NamedTuple):
    new: int = 0
    """Answers that are new or were edited."""
    deleted: int = 0
    files: int = 0


def sync(workspace: Workspace, version: str) -> bool:
    """Push, then pull. True if answers came or were deleted."""
    exchange = Exchange(workspace, version)
    for line in exchange.push():
        log.info(line)
    return exchange.pull().files > 0


def remove_withdrawn_tasks(workspace: Workspace) -> int:
    """Delete the tasks of withdrawn photos from the workspace's server, if it has one. Returns their number."""
    if not (workspace.settings.label_studio or read_login(workspace)):
        return 0
    versions = [ledger.version for ledger in all_ledgers(workspace) if ledger.stamp("handout")]
    return sum(Exchange(workspace, version).remove_withdrawn() for version in versions)


class Exchange:
    """One version's projects on the server: one for each batch and annotator.

    A project is known by a mark in its description, so the notes in data/ may be lost. They save requests, and find a
    project whose description someone has rewritten.
    """

    def __init__(self, workspace: Workspace, version: str, chunk: str | None = None) -> None:
        self._ledger = Ledger(workspace, version)
        self._client: Client = connect(workspace)
        self._lists = {
            f"surfacevis-{digest([version, entry.path.name, entry.details['at'], name, photos])}": (entry, name)
            for entry in self._ledger.entries("handout", "revision", chunk=chunk)
            for name, photos in entry.details["lists"].items()
        }
        self._notes_file = workspace.version_dir(version) / f"label-studio-{digest(self._client.url)}.json"
        stored = json.loads(self._notes_file.read_bytes()) if self._notes_file.exists() else {}
        self._notes: dict[str, Any] = {"pushed": {}, "pulled": {}, "made": {}, "withdrawn": {}}
        self._notes |= stored if stored.get("format") == FORMAT else {}
        self._projects: dict[str, int] = {}
        for project in self._client.projects():
            words = [*(project["description"] or "").split(), self._notes["made"].get(_identity(project))]
            self._projects |= {word: project["id"] for word in words if word in self._lists}

    def push(self, *, recount: bool = False) -> list[str]:
        """Send the open tasks that the server lacks. Returns a line for each project that got some.

        With `recount`, it also looks for tasks that were deleted from a project after it had been filled.
        """
        self.remove_withdrawn()
        # An answer that was taken back opens its task again, and the task's project may have been deleted by now.
        retractions = self._ledger.stamp("retraction") + self._ledger.stamp("answers", chunk="table")
        if self._notes.get("retractions", 0) != len(retractions):
            self._notes |= {"retractions": len(retractions), "pushed": {}}
        pushed = {} if recount else self._notes["pushed"]
        pending = [mark for mark in self._lists if pushed.get(mark, 0) != self._projects.get(mark)]
        if not pending:
            return []
        from surfacevis.annotation import projects

        lines = []
        still_open = projects.open_lists(self._ledger)
        for mark in pending:
            entry, annotator = self._lists[mark]
            if (entry.number, annotator) in still_open:
                batch, photos = still_open[entry.number, annotator]
                project = projects.Project(self._client, self._ledger.workspace, batch, annotator)
                if mark not in self._projects:
                    made = project.create(mark)
                    self._projects[mark] = made["id"]
                    self._note("made", _identity(made), mark)
                if sent := project.fill(self._projects[mark], photos):
                    address = f"{self._client.url}/projects/{self._projects[mark]}"
                    lines.append(f"Pushed {sent:,} tasks of {batch.name} for {annotator}: {address}")
            self._note("pushed", mark, self._projects.get(mark))
        return lines

    def remove_withdrawn(self) -> int:
        """Delete the tasks of withdrawn photos, and the photos themselves where we uploaded them."""
        withdrawn, count = withdrawn_ids(self._ledger.workspace), 0
        for mark, project in self._projects.items() if withdrawn else ():
            entry, annotator = self._lists[mark]
            photos = sorted(photo for photo in entry.details["lists"][annotator] if photo in withdrawn)
            if photos == self._notes["withdrawn"].get(mark, []):
                continue
            tasks = [task for task in self._client.tasks(project) if task["data"].get("image_id") in withdrawn]
            # The uploads go first, because only their tasks say which they are.
            images, uploads = {task["data"]["image"] for task in tasks}, f"/api/projects/{project}/file-uploads"
            if ids := [one["id"] for one in self._client.get(uploads, all="true") if f"/data/{one['file']}" in images]:
                self._client.delete(uploads, json={"file_upload_ids": ids})
            for task in tasks:
                self._client.delete(f"/api/tasks/{task['id']}")
            self._note("withdrawn", mark, photos)
            count += len(tasks)
        return count

    def pull(self) -> Pulled:
        """Save the tasks whose answers have changed, in new files."""
        total = Pulled()
        for mark, project in track(self._projects.items(), "Pulling answers"):
            query = {"project": project, "page_size": 1, "include": "id,updated_at", "query": _NEWEST_FIRST}
            newest = self._client.get("/api/tasks", **query)
            if self._notes["pulled"].get(mark) != self._state(mark, newest):
                pulled = self._save_changes(project, mark)
                total = Pulled(total.new + pulled.new, total.deleted + pulled.deleted, total.files + pulled.files)
                self._note("pulled", mark, self._state(mark, newest))
        return total

    def _state(self, mark: str, newest_task: Any) -> str:
        """The files count too: one that was lost before step 7 had read it must be fetched again."""
        return digest({"server": newest_task, "files": [path.name for path in self._saved(mark)]})

    def _file(self, mark: str, time: str) -> Path:
        entry, annotator = self._lists[mark]
        return self._ledger.folder.parent / PULLED / entry.chunk / f"batch{entry.number:03d}-{annotator}.{time}.json"

    def _saved(self, mark: str) -> list[Path]:
        pattern = self._file(mark, "*")
        return sorted(pattern.parent.glob(pattern.name))

    def _save_changes(self, project: int, mark: str) -> Pulled:
        saved = {task: edits for path in self._saved(mark) for task, edits in _saved_edits(path).items()}
        exported = self._client.get(f"/api/projects/{project}/export", exportType="JSON", download_all_tasks="true")
        # A task that someone has worked on, but that has no answer, shows that the answer was deleted.
        touched = (task for task in exported if task["annotations"] or task.get("updated_by") or task["id"] in saved)
        tasks = [task for task in touched if _edits(task) != saved.get(task["id"])]
        if not tasks:
            return Pulled()
        emails = {user["id"]: user["email"] for user in self._client.get("/api/users")}
        for annotation in (annotation for task in tasks for annotation in task["annotations"]):
            if isinstance(user := annotation["completed_by"], int):
                annotation["completed_by"] = {"id": user, "email": emails.get(user)}
        write_json(self._file(mark, f"{datetime.now(UTC):%Y%m%dT%H%M%S%f}"), tasks, durable=True)
        changes = [(_edits(task), saved.get(task["id"], {})) for task in tasks]
        return Pulled(
            new=sum(len(now.items() - before.items()) for now, before in changes),
            deleted=sum(len(before.keys() - now.keys()) for now, before in changes),
            files=1,
        )

    def _note(self, what: str, key: str, value: Any) -> None:
        self._notes[what][key] = value
        write_json(self._notes_file, self._notes | {"format": FORMAT})


def _identity(project: dict[str, Any]) -> str:
    """With the time, because a server that was set up anew counts its projects from 1 again."""
    return f"{project['id']} {project['created_at']}"


def _edits(task: dict[str, Any]) -> dict[int, str]:
    """When each of a task's annotations was last edited, by its id."""
    return {annotation["id"]: annotation["updated_at"] for annotation in task["annotations"]}


def _saved_edits(path: Path) -> dict[int, dict[int, str]]:
    try:
        return {task["id"]: _edits(task) for task in json.loads(path.read_bytes())}
    except (ValueError, KeyError, TypeError):
        raise UserError(f"{path} is damaged. Move it away, and its answers will be pulled again.") from None
