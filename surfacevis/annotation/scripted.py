"""Scripted answers, for the demo and for tests. They are no person's work, and their files and names say so."""

from collections import defaultdict
from collections.abc import Callable
from datetime import UTC, datetime

from surfacevis.annotation.batches import choice_results
from surfacevis.annotation.forms import FOCUS_SUFFIXES, NO_STREET, TEST_NO_STREET, Form
from surfacevis.annotation.intake import current_history
from surfacevis.annotation.ledger import Ledger
from surfacevis.annotation.rounds import Rounds, Task
from surfacevis.files import write_json
from surfacevis.runner.workspace import Workspace

SCRIPTED = "scripted"
Label = tuple[str, str]  # a type and its quality


def answer_open_tasks(workspace: Workspace, version: str, answer: Callable[[str], Label | None]) -> int:
    """Everyone gives the same answer: `answer` takes a photo's id and gives its label, or None for no street."""
    return answer_each_task(workspace, version, lambda task: answer(task.image_id))


def answer_each_task(workspace: Workspace, version: str, answer: Callable[[Task], Label | None]) -> int:
    """Drop Label Studio JSON exports that answer every open task, and return how many tasks that was."""
    ledger = Ledger(workspace, workspace.versions[version].name)
    open_tasks = Rounds(current_history(ledger)).open_tasks
    lists = defaultdict(set)
    for task in open_tasks:
        lists[task.batch, task.annotator].add(task.image_id)
    now = datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%S.%fZ")
    for (batch, annotator), photos in lists.items():
        user = {"id": f"{SCRIPTED}-{annotator}"}
        export = []
        for number, task_file_entry in enumerate(batch.tasks(annotator), 1):
            data = task_file_entry["data"]
            if data["image_id"] in photos:
                result = choice_results(_choices(answer(Task(batch, annotator, data["image_id"])), batch.form))
                annotation = {"id": number, "completed_by": user, "result": result, "was_cancelled": False}
                annotation |= {"created_at": now, "updated_at": now, "lead_time": None}
                export.append({"id": number, "data": data, "annotations": [annotation], "meta": {SCRIPTED: True}})
        write_json(ledger.folder.parent / f"{SCRIPTED}-{batch.entry.chunk}-{batch.file_stem(annotator)}.json", export)
    return len(open_tasks)


def _choices(label: Label | None, form: Form) -> dict[str, str]:
    if label is None:
        return {"nostreet": TEST_NO_STREET if form == "test" else NO_STREET}
    focus = {"focus": next(iter(FOCUS_SUFFIXES))} if form == "test" else {}
    return focus | {"surface": label[0], "smoothness": label[1]}
