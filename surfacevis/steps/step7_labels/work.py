"""Step 7: read new answers into the history, and compute the labels from the whole history.

The most votes win, and an undecided photo goes back to people once. A later round overrides an earlier one, unless one
person contradicts several. A labelled set starts from the labels of its sources.
"""

import os
from collections import Counter, defaultdict
from pathlib import Path

import pandas as pd

from surfacevis.annotation import agreement, label_table
from surfacevis.annotation.answers import REVISE
from surfacevis.annotation.batches import task_file
from surfacevis.annotation.class_changes import refuse_orphans
from surfacevis.annotation.flags import flags
from surfacevis.annotation.folders import Layout, mirror
from surfacevis.annotation.history import paused_garbage_collection
from surfacevis.annotation.intake import Intake
from surfacevis.annotation.label_table import class_layout, class_names
from surfacevis.annotation.names import has_left, listed_names
from surfacevis.annotation.notes import notes_on
from surfacevis.annotation.revisions import decided_alone, pass_tasks_on, send_second_looks
from surfacevis.annotation.rounds import Rounds
from surfacevis.annotation.upgrade import older_cases
from surfacevis.annotation.workload import Workload, flag_lines
from surfacevis.datasets import tables
from surfacevis.datasets.chunks import Chunks
from surfacevis.datasets.job import Job
from surfacevis.datasets.lineage import source_labels
from surfacevis.imagery.photos import PhotoStore
from surfacevis.runner.stage import Outcome
from surfacevis.steps.step7_labels import ChunkAnswers, FilterCost, LabelFacts, Labels, SearchYield
from surfacevis.steps.step7_labels.filter_cost import filter_cost
from surfacevis.text import count

_SENT = {
    "revision": "Sent {photos} without a decision back for revision, in a new batch.",
    "dissent": "Sent {photos} to one more person, because one answer contradicts several.",
    "skipped": "Sent {photos} that someone skipped to another person.",
    "moved": "Moved {tasks} of {leavers} (no longer in `annotators`) to the other annotators.",
    "ended": "Closed {tasks} of {leavers}: decoys, or photos that all the others have seen.",
}


@paused_garbage_collection()
def run(job: Job) -> Outcome:
    intake = Intake(job.ledger)
    findings, history = intake.read_folder(), intake.history
    refuse_orphans([job.ledger])
    inherited = [source_labels(job.of(source)) for source in Chunks(job).sources]
    inherited_ids = {photo for table in inherited for photo in table["image_id"].tolist()}
    rounds = at_first = Rounds(history, inherited_ids)
    sent: dict[str, int] = {}
    for send in (pass_tasks_on, send_second_looks):
        if counts_sent := send(job.version, rounds):
            sent |= counts_sent
            rounds = Rounds(history, inherited_ids)

    own = label_table.verdicts(rounds, job.version.name)
    facts = label_table.photo_facts(job.ledger, own["image_id"])
    united = label_table.unite([*inherited, own], facts, "test" if job.version.kind == "test" else "train")
    labels = united[united["surface_type"].isin(job.version.types)] if job.version.types else united
    labels = labels.assign(path=_stored_paths(job, labels))
    marker, folder_notes = _fill_folders(job, labels)  # first, as it may need the earlier table
    outputs = [tables.write(job, "labels", labels), marker]

    figures = agreement.measure(rounds, job.settings.classes)
    usable = labels["status"] == "labelled"
    reasons = ("unusable (" + labels["unusable"] + ")").mask(labels["unusable"] == REVISE, "undecided")
    dropped = {str(reason): int(number) for reason, number in reasons.value_counts().items()}
    dropped["of other types"] = len(united) - len(labels)
    chunks = _chunk_counts(job, rounds)
    dropped["skipped or closed unanswered"] = len(
        rounds.of_photo.keys() - rounds.labels.keys() - rounds.holders.keys() - inherited_ids
    )
    notes = [*notes_on(findings, rounds, job.version.name), *agreement.describe(figures), *folder_notes]
    people = _people(job, rounds)
    notes += [*_sent_notes(job, sent, at_first, rounds), *flag_lines(people)]
    if absent := int(labels["path"].isna().sum()):
        notes.append(f"annotated/ lacks {count(absent, 'photo')} not on disk. Step 5 downloads those that still exist.")
    counts = class_names(labels).value_counts()
    outcome = Outcome(int(usable.sum()), "labels", dropped, notes, outputs)
    outcome.facts = LabelFacts(
        chunks=chunks,
        only_second_looks=[name for name in chunks if chunks[name].open and _lets_next_chunk_go(rounds, name)],
        people=people,
        classes={name: int(counts[name]) for name in job.settings.classes.names if name in counts},
        agreement=figures,
        finds=_finds(job, united),
        filter_cost=filter_cost(job, labels) if job.version.audit else FilterCost(),
        older_cases=older_cases(history),
        files_read=sum(entry.kind == "answers" for entry in history.applied.values()),
        batches_seen=sum(one.entry.kind == "revision" for one in rounds.by_number.values()),
    )
    outcome.is_news = job.force or _is_news(job, outcome)
    return outcome


def _sent_notes(job: Job, sent: dict[str, int], before: Rounds, after: Rounds) -> list[str]:
    """Notes on the photos that went to people again. Without a server, they also name the new task files."""
    if not sent:
        return []
    listed = listed_names(job.settings, job.version)
    leavers = " and ".join(sorted({task.annotator for task in before.open_tasks if has_left(task.annotator, listed)}))
    notes = [
        _SENT[purpose].format(photos=count(number, "photo"), tasks=count(number, "open task"), leavers=leavers)
        for purpose, number in sent.items()
    ]
    files = {
        job.workspace.relative(task_file(task.batch, task.annotator, job.version.name))
        for task in after.open_tasks
        if task.batch.entry.number not in before.by_number
    }
    if files and not job.settings.label_studio:
        notes.append(f"New tasks for Label Studio: {', '.join(sorted(files))}")
    return notes


def _people(job: Job, rounds: Rounds) -> list[Workload]:
    handed_out_at = defaultdict(list)
    for task in rounds.open_tasks:
        handed_out_at[task.annotator].append(task.batch.entry.details["at"])
    flagged = flags(rounds)
    alone = decided_alone(rounds) if flagged else {}
    return [
        Workload(
            name=name,
            version=job.version.name,
            open=len(handed_out_at[name]),
            since=min(handed_out_at[name], default=None),
            answers=len(rounds.batch_votes.get(name, ())),
            flags=flagged.get(name, []),
            decided_alone=len(alone.get(name, ())) if name in flagged else 0,
        )
        for name in sorted({*handed_out_at, *rounds.batch_votes, *flagged})
    ]


def _lets_next_chunk_go(rounds: Rounds, chunk: str) -> bool:
    batches = [one.batch for one in rounds.by_number.values() if one.batch and one.chunk == chunk]
    return all(batch.is_checked for batch in batches) and not rounds.first_tasks_open(chunk)


def _is_news(job: Job, outcome: Outcome) -> bool:
    """Whether `run` should print the result. The step runs after every hand-out, often with nothing new."""
    dropped = {reason: number for reason, number in outcome.dropped.items() if number}
    before = Labels(job).record
    if before is None:
        return bool(outcome.kept or dropped or outcome.notes)
    table = outcome.outputs[0]
    is_changed = before.outputs.get(job.workspace.relative(table)) != job.workspace.digests.of(table)
    return is_changed or before.dropped != dropped or not set(outcome.notes) <= set(before.notes)


def _stored_paths(job: Job, labels: pd.DataFrame) -> pd.Series:
    """The path of the file that annotators saw, or else of the stored photo."""
    root = str(job.workspace.root)
    on_disk = [bool(path) and os.access(f"{root}/{path}", os.F_OK) for path in labels["path"].fillna("").tolist()]
    paths = labels["path"].where(on_disk)
    if not paths.isna().any():
        return paths
    stored = PhotoStore(job.workspace).lookup(labels.loc[paths.isna(), "image_id"].tolist(), job.version.image_size)
    found = {photo: path for photo, path in zip(stored["image_id"], stored["path"].fillna(""), strict=True) if path}
    return paths.fillna(labels["image_id"].map(found).astype("str"))


def _fill_folders(job: Job, labels: pd.DataFrame) -> tuple[Path, list[str]]:
    """Fill annotated/. Returns notes and a marker file, which is the step's output: hashing all photos is slow."""

    def earlier_layout() -> Layout:
        return class_layout(job.workspace.root, tables.read(job, "labels")) if tables.table_files(job, "labels") else {}

    folder = job.folder / "annotated"
    notes = mirror(folder, class_layout(job.workspace.root, labels), earlier_layout)
    (folder / ".complete").touch()
    return folder / ".complete", notes


def _chunk_counts(job: Job, rounds: Rounds) -> dict[str, ChunkAnswers]:
    photos: dict[str | None, set[str]] = defaultdict(set)
    for one in (*rounds.by_number.values(), *rounds.imports):
        photos[one.chunk].update(one.photos)
    unusable = {photo for photo, label in rounds.labels.items() if label.verdict.unusable}
    still_open, counts = rounds.open_counts(), {}
    for chunk in job.ledger.chunks("handout", "import"):
        own = photos[chunk]
        without_label = own.difference(rounds.labels)
        counts[chunk] = ChunkAnswers(
            open=still_open[chunk],
            photos=len(own),
            labelled=len(own) - len(without_label) - len(own & unusable),
            unusable=len(own & unusable),
            unanswered=len(without_label.difference(rounds.holders)),
        )
    return counts


def _finds(job: Job, labels: pd.DataFrame) -> list[SearchYield]:
    given = dict(zip(labels["image_id"], class_names(labels), strict=True)) if job.ledger.stamp("finds") else {}
    proposed: Counter[tuple[str, str, str]] = Counter()
    confirmed: Counter[tuple[str, str, str]] = Counter()
    for entry in job.ledger.entries("finds"):
        for photo, surface, smoothness in entry.rows(["image_id", "surface", "smoothness"]).itertuples(index=False):
            key = entry.chunk, entry.details["method"], f"{surface}/{smoothness}"
            proposed[key] += 1
            confirmed[key] += given.get(photo) == key[2]
    return [
        SearchYield(chunk=key[0], method=key[1], class_name=key[2], proposed=number, confirmed=confirmed[key])
        for key, number in proposed.items()
    ]
