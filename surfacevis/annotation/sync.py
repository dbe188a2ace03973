"""Pushing batches to Label Studio and pulling answers. With nothing to do, it loads no table library."""

import json
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from surfacevis.annotation.client import Client, connect
from surfacevis.annotation.ledger import Entry, Ledger
from surfacevis.errors import UserError
from surfacevis.files import write_json
from surfacevis.progress import log, track
from surfacevis.runner.fingerprints import digest
from surfacevis.runner.workspace import FORMAT, Workspace

_NEWEST_FIRST = json.dumps({"ordering": ["tasks:-updated_at"]})


def sync(workspace: Workspace, version: str) -> bool:
    """Push, then pull. True if new answers came."""
    exchange = Exchange(workspace, version)
    for line in exchange.push():
        log.info(line)
    return exchange.pull() > 0


class Exchange:
    """One version's projects on the server: one for each batch and annotator.

    A project is known by a mark in its description, so the notes in data/ only save requests and may be lost.
    """

    def __init__(self, workspace: Workspace, version: str, chunk: str | None = None) -> None:
        self._ledger = Ledger(workspace, version)
        self._client: Client = connect(workspace)
        self._lists = {
            f"surfacevis-{digest([version, entry.path.name, entry.details['at'], name, photos])}": (entry, name)
            for entry in self._ledger.entries("handout", "revision", chunk=chunk)
            for name, photos in entry.details["lists"].items()
        }
        described = ((project, (project["description"] or "").split()) for project in self._client.projects())
        self._projects = {word: project["id"] for project, words in described for word in words if word in self._lists}
        self._notes_file = workspace.version_dir(version) / f"label-studio-{digest(self._client.url)}.json"
        stored = json.loads(self._notes_file.read_bytes()) if self._notes_file.exists() else {}
        self._notes: dict[str, Any] = stored if stored.get("format") == FORMAT else {"pushed": {}, "pulled": {}}

    def push(self) -> list[str]:
        """Send the open tasks that the server lacks. Returns a line for each project that got some."""
        pending = [mark for mark in self._lists if self._notes["pushed"].get(mark, 0) != self._projects.get(mark)]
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
                self._projects[mark] = self._projects.get(mark) or project.create(mark)
                if sent := project.fill(self._projects[mark], photos):
                    address = f"{self._client.url}/projects/{self._projects[mark]}"
                    lines.append(f"Pushed {sent:,} tasks of {batch.name} for {annotator}: {address}")
            self._note("pushed", mark, self._projects.get(mark))
        return lines

    def pull(self) -> int:
        """Save the tasks that have new or edited answers, in new files. Returns the number of such answers."""
        count = 0
        for mark, project in track(self._projects.items(), "Pulling answers"):
            query = {"project": project, "page_size": 1, "include": "id,updated_at", "query": _NEWEST_FIRST}
            newest = self._client.get("/api/tasks", **query)
            if self._notes["pulled"].get(mark) != newest:
                count += self._save_new(project, *self._lists[mark])
                self._note("pulled", mark, newest)
        return count

    def _save_new(self, project: int, entry: Entry, annotator: str) -> int:
        folder = self._ledger.folder.parent / "pulled" / entry.chunk
        stem = f"batch{entry.number:03d}-{annotator}"
        saved = {edit for path in folder.glob(f"{stem}.*.json") for edit in _saved_edits(path)}
        exported = self._client.get(f"/api/projects/{project}/export", exportType="JSON")
        tasks = [task for task in exported if _edits(task) - saved]
        if tasks:
            emails = {user["id"]: user["email"] for user in self._client.get("/api/users")}
            for annotation in (annotation for task in tasks for annotation in task["annotations"]):
                if isinstance(user := annotation["completed_by"], int):
                    annotation["completed_by"] = {"id": user, "email": emails.get(user)}
            write_json(folder / f"{stem}.{datetime.now(UTC):%Y%m%dT%H%M%S%f}.json", tasks, durable=True)
        return sum(len(_edits(task) - saved) for task in tasks)

    def _note(self, what: str, mark: str, value: Any) -> None:
        self._notes[what][mark] = value
        write_json(self._notes_file, self._notes | {"format": FORMAT})


def _edits(task: dict[str, Any]) -> set[tuple[int, str]]:
    return {(annotation["id"], annotation["updated_at"]) for annotation in task["annotations"]}


def _saved_edits(path: Path) -> set[tuple[int, str]]:
    try:
        return {edit for task in json.loads(path.read_bytes()) for edit in _edits(task)}
    except (ValueError, KeyError, TypeError):
        raise UserError(f"{path} is damaged. Move it away, and its answers will be pulled again.") from None
