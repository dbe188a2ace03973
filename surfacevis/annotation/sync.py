"""Pushing batches to Label Studio and pulling answers. With nothing to do, it loads no table library."""

import json
from datetime import UTC, datetime
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from surfacevis.annotation.client import Client, connect, example_name
from surfacevis.annotation.folders import photo_name
from surfacevis.annotation.ledger import PULLED, Entry, Ledger, all_ledgers
from surfacevis.annotation.server import read_login
from surfacevis.errors import UserError
from surfacevis.files import write_json
from surfacevis.imagery.photo_ledger import withdrawal_stamp, withdrawn_ids
from surfacevis.progress import log, track
from surfacevis.runner.fingerprints import digest
from surfacevis.runner.workspace import FORMAT, Workspace
from surfacevis.text import count

if TYPE_CHECKING:
    from surfacevis.annotation.projects import VersionTasks

_NEWEST_FIRST = json.dumps({"ordering": ["tasks:-updated_at"]})


class Pulled(NamedTuple):
    new: int = 0
    """Answers that are new or were edited."""
    deleted: int = 0
    files: int = 0


class PushedProject(NamedTuple):
    annotator: str
    address: str
    added: int
    removed: int
    """Unanswered tasks that are no longer open."""

    def __str__(self) -> str:
        done = [f"Pushed {count(self.added, 'task')}"] if self.added else []
        done += [f"removed {count(self.removed, 'closed task')}"] if self.removed else []
        return f"{' and '.join(done).capitalize()} for {self.annotator}: {self.address}"


class _Assignment(NamedTuple):
    """The annotator and the batches that one project holds."""

    annotator: str
    entries: list[Entry]
    is_for_one_batch: bool = False
    """Release 0.1.0 created a project for each batch."""


def sync(workspace: Workspace, version: str) -> bool:
    """Pull, then push. True if answers came or were deleted."""
    exchange = Exchange(workspace, version)
    has_changes = exchange.pull().files > 0
    for pushed in exchange.push():
        log.info("%s", pushed)
    return has_changes


def remove_withdrawn_tasks(workspace: Workspace) -> int:
    """Delete the tasks of withdrawn photos from the workspace's server, if it has one. Returns their number."""
    if not (workspace.settings.label_studio or read_login(workspace)):
        return 0
    versions = [ledger.version for ledger in all_ledgers(workspace) if ledger.stamp("handout")]
    return sum(Exchange(workspace, version).remove_withdrawn() for version in versions)


class Exchange:
    """A version's projects on the server: one for each annotator, plus any that release 0.1.0 created for a batch.

    A project is recognised by a code (its "mark") in its description, so it is still found if data/ is deleted. The
    notes file in data/ only saves requests, and finds projects whose description was rewritten.
    """

    def __init__(self, workspace: Workspace, version: str, chunk: str | None = None) -> None:
        self._ledger = Ledger(workspace, version)
        self._client: Client = connect(workspace)
        self._notes_file = workspace.version_dir(version) / f"label-studio-{digest(self._client.url)}.json"
        stored = json.loads(self._notes_file.read_bytes()) if self._notes_file.exists() else {}
        self._notes: dict[str, Any] = {"pushed": {}, "pulled": {}, "made": {}, "withdrawn": {}, "forms": {}}
        self._notes |= stored if stored.get("format") == FORMAT else {}
        marked: dict[str, int] = {}
        for project in self._client.projects():
            words = [*(project["description"] or "").split(), self._notes["made"].get(_identity(project), "")]
            marked |= dict.fromkeys(words, project["id"])

        self._assignments: dict[str, _Assignment] = {}
        entries = self._ledger.entries("handout", "revision")
        for entry in (entry for entry in entries if chunk in (None, entry.chunk)):
            for name, photos in entry.details["lists"].items():
                if (mark := _mark(version, entry, name, photos)) in marked:
                    self._assignments[mark] = _Assignment(name, [entry], is_for_one_batch=True)
                else:
                    # The mark includes the first batch, so that "ana" in another workspace gets another project.
                    mark = _mark(version, entries[0], name, entries[0].details["lists"])
                    self._assignments.setdefault(mark, _Assignment(name, [])).entries.append(entry)
        self._projects = {mark: marked[mark] for mark in self._assignments if mark in marked}

    def push(self, *, recount: bool = False) -> list[PushedProject]:
        """Send the open tasks that the server lacks, and remove unanswered tasks that are no longer open.

        With `recount`, also restore tasks that someone has deleted from a project.
        """
        self.remove_withdrawn()
        if not recount and self._notes["pushed"].get("all") == self._digest_of_push_inputs():
            return []
        from surfacevis.annotation.projects import VersionTasks

        work = VersionTasks(self._ledger)
        pushed = [self._push_project(work, mark, recount) for mark in self._assignments]
        self._note("pushed", "all", self._digest_of_push_inputs())
        return [one for one in pushed if one and (one.added or one.removed)]

    def _digest_of_push_inputs(self) -> str:
        workspace = self._ledger.workspace
        entries = self._ledger.stamp("handout", "revision", "close", "retraction", "answers")
        classes, assigned_batches = (
            workspace.settings.classes,
            sum(len(one.entries) for one in self._assignments.values()),
        )
        return digest(
            [entries, assigned_batches, self._projects, classes, classes.descriptions, withdrawal_stamp(workspace)]
        )

    def _push_project(self, work: "VersionTasks", mark: str, recount: bool) -> PushedProject | None:
        from surfacevis.annotation.projects import Project, create_project

        name, entries, is_for_one_batch = self._assignments[mark]
        numbers = {entry.number for entry in entries}
        wanted = work.open_tasks(name, numbers)
        if mark not in self._projects:
            if not wanted:
                return None
            made = create_project(self._client, work, name, mark)
            self._projects[mark] = made["id"]
            self._note("made", _identity(made), mark)
        # A project of one batch gets no new tasks, so its closed tasks can stay.
        unwanted = set() if is_for_one_batch else work.unwanted_tasks(name, numbers)
        form = "" if is_for_one_batch else digest([self._projects[mark], work.form(str)])
        # An answer that was taken back opens its task again, and the task may have been deleted by now.
        state = digest([self._projects[mark], sorted(numbers), sorted(unwanted), work.taken_back, form])
        if not recount and self._notes["pushed"].get(mark) == state:
            return None
        project = Project(self._client, work, self._projects[mark], name)
        if form and self._notes["forms"].get(mark) != form:
            project.update_form()
            self._note("forms", mark, form)
        added, removed = project.fill(wanted), project.remove(unwanted)
        self._note("pushed", mark, state)
        return PushedProject(name, f"{self._client.url}/projects/{self._projects[mark]}", added, removed)

    def remove_withdrawn(self) -> int:
        """Delete the tasks of withdrawn photos, and the photos themselves where we uploaded them."""
        withdrawn, deleted = withdrawn_ids(self._ledger.workspace), 0
        for mark, project in self._projects.items() if withdrawn else ():
            if self._notes["withdrawn"].get(mark) == (state := digest(sorted(withdrawn))):
                continue
            tasks = [task for task in self._client.tasks(project) if task["data"].get("image_id") in withdrawn]
            # Delete the uploads before their tasks, because the tasks identify them.
            images = {task["data"]["image"] for task in tasks}
            # An upload without a task is found by its name, to which the server adds a prefix.
            names = {naming(photo) for photo in withdrawn for naming in (photo_name, example_name)}
            if ids := [
                upload["id"]
                for upload in self._client.uploads(project)
                if f"/data/{upload['file']}" in images or upload["file"].partition("-")[2] in names
            ]:
                self._client.delete(f"/api/projects/{project}/file-uploads", json={"file_upload_ids": ids})
            for task in tasks:
                self._client.delete(f"/api/tasks/{task['id']}")
            self._note("withdrawn", mark, state)
            deleted += len(tasks)
        return deleted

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
        """Includes the saved files, so that a file lost before step 7 read it is fetched again."""
        return digest({"server": newest_task, "files": [path.name for path in self._saved(mark)]})

    def _file(self, mark: str, time: str) -> Path:
        annotator, (entry, *_), is_for_one_batch = self._assignments[mark]
        stem = f"{entry.chunk}/batch{entry.number:03d}-{annotator}" if is_for_one_batch else annotator
        return self._ledger.folder.parent / PULLED / f"{stem}.{time}.json"

    def _saved(self, mark: str) -> list[Path]:
        pattern = self._file(mark, "*")
        return sorted(pattern.parent.glob(pattern.name))

    def _save_changes(self, project: int, mark: str) -> Pulled:
        saved = {task: edits for path in self._saved(mark) for task, edits in _saved_edits(path).items()}
        exported = self._client.get(f"/api/projects/{project}/export", exportType="JSON", download_all_tasks="true")
        # If a task was updated but has no answer, its answer was deleted.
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


def _mark(version: str, entry: Entry, annotator: str, photos: object) -> str:
    return f"surfacevis-{digest([version, entry.path.name, entry.details['at'], annotator, photos])}"


def _identity(project: dict[str, Any]) -> str:
    """Includes the creation time, because a reinstalled server numbers its projects from 1 again."""
    return f"{project['id']} {project['created_at']}"


def _edits(task: dict[str, Any]) -> dict[int, str]:
    """When each of a task's annotations was last edited, by its id."""
    return {annotation["id"]: annotation["updated_at"] for annotation in task["annotations"]}


def _saved_edits(path: Path) -> dict[int, dict[int, str]]:
    try:
        return {task["id"]: _edits(task) for task in json.loads(path.read_bytes())}
    except (ValueError, KeyError, TypeError):
        raise UserError(f"{path} is damaged. Move it away, and its answers will be pulled again.") from None
