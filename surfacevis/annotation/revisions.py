"""Photos that go to people again: the undecided ones, and the leftovers of a round that was closed."""

from collections import defaultdict
from collections.abc import Collection

import pandas as pd

from surfacevis.annotation.batches import Purpose, add_batches, annotator_names, task_folder, write_task_files
from surfacevis.annotation.history import History
from surfacevis.annotation.ledger import Ledger
from surfacevis.annotation.rounds import Rounds
from surfacevis.config.version import Version
from surfacevis.errors import UserError
from surfacevis.runner.workspace import Workspace


def send_revisions(workspace: Workspace, version: Version, rounds: Rounds) -> int:
    """Hand out a chunk's undecided photos once its other tasks are done, so that they make one batch, not many."""
    busy = {task.batch.entry.chunk for task in rounds.open_tasks}
    by_chunk: dict[str, dict[str, list[str]]] = defaultdict(dict)
    for photo, label in rounds.to_revise():
        if label.round.batch and label.round.entry.chunk not in busy:
            by_chunk[label.round.entry.chunk][photo] = label.round.batch.annotators_of[photo]
    everyone = annotator_names(version.annotators or workspace.settings.annotators)
    for chunk, seen_by in by_chunk.items():
        _send(workspace, version, chunk, seen_by, everyone, "revision")
    # After a kill, or the loss of data/, a revision is in the ledger but has no task files.
    for batch, annotator in {(task.batch, task.annotator) for task in rounds.open_tasks}:
        file = task_folder(workspace, version.name, batch.entry.chunk) / f"{batch.file_stem(annotator)}.json"
        if batch.purpose != "first" and not file.exists():
            write_task_files(workspace, version, batch.entry.chunk)
    return sum(map(len, by_chunk.values()))


def close_chunk(workspace: Workspace, version: Version, chunk: str, give_to: Collection[str] = ()) -> tuple[int, int]:
    """End the chunk's open tasks. Returns how many there were, and how many photos went to `give_to`."""
    ledger = Ledger(workspace, version.name)
    everyone = annotator_names(version.annotators or workspace.settings.annotators)
    if unknown := set(give_to) - set(everyone):
        raise UserError(f"There is no '{min(unknown)}'. The annotators of {version.name}: {', '.join(everyone)}.")
    rounds = Rounds(History(ledger))
    tasks = [task for task in rounds.open_tasks if task.batch.entry.chunk == chunk]
    if not rounds.open_counts()[chunk]:
        return 0, 0
    through = ledger.entries()[-1].number
    leftovers: dict[str, list[str]] = defaultdict(list)
    for task in tasks if give_to else []:
        label = rounds.labels.get(task.image_id)
        if not (label and label.round.batch == task.batch):
            leftovers[task.image_id].append(task.annotator)
    if leftovers:
        _send(workspace, version, chunk, leftovers, sorted(give_to), "leftovers")
    ledger.add("close", chunk, through=through, revise=bool(give_to), tasks=len(tasks))
    return len(tasks), len(leftovers)


def _send(
    workspace: Workspace, version: Version, chunk: str, seen_by: dict[str, list[str]], to: list[str], purpose: Purpose
) -> None:
    """Each photo goes to whoever has the fewest so far, and if possible to someone who has not seen it."""
    lists: dict[str, list[str]] = {name: [] for name in to}
    for photo, earlier in sorted(seen_by.items()):
        lists[min(to, key=lambda name: (name in earlier, len(lists[name])))].append(photo)
    entries = Ledger(workspace, version.name).entries("handout", chunk=chunk)
    photos = pd.concat([entry.rows() for entry in entries]).drop_duplicates("image_id")
    prelabels = purpose == "leftovers" and all(entry.details["prelabels"] for entry in entries)
    add_batches(workspace, version, chunk, photos, lists, purpose, prelabels=prelabels)
    write_task_files(workspace, version, chunk)
