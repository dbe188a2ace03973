"""The work of the `labelstudio` and `labels` commands."""

from collections.abc import Collection
from pathlib import Path
from typing import Any

import pandas as pd

from surfacevis.annotation import agreement
from surfacevis.annotation.answers import PAGE
from surfacevis.annotation.class_changes import check_classes
from surfacevis.annotation.history import History
from surfacevis.annotation.intake import current_history
from surfacevis.annotation.ledger import Ledger, all_ledgers
from surfacevis.annotation.names import annotators
from surfacevis.annotation.originals import read_id_list
from surfacevis.annotation.retraction import answers_to_retract, last_retracted
from surfacevis.annotation.revisions import close_chunk, send_for_recheck
from surfacevis.annotation.rounds import ANY_PHOTO, Rounds
from surfacevis.annotation.server import read_login
from surfacevis.annotation.sync import Exchange
from surfacevis.commands.labelling_results import Closed, ClosedChunk, Pulled, Pushed, Rechecked, Restored, Retracted
from surfacevis.config.people import person_name
from surfacevis.datasets.job import Job
from surfacevis.datasets.lineage import with_batches
from surfacevis.errors import UserError, nearest
from surfacevis.pipeline.running import open_version, refresh_labels
from surfacevis.runner.workspace import Where, opened


def push(workspace: Where, version: str | None = None, chunk: str | None = None) -> Pushed:
    """Send open tasks to Label Studio, also those of the versions that a labelled set combines.

    Pushing again sends only what the server lacks.
    """
    projects = []
    for job in _handed_out(workspace, version, chunk):
        with job.workspace.lock(job.version.name):
            projects += Exchange(job.workspace, job.version.name, job.chunk).push(recount=True)
    return Pushed(projects)


def pull(workspace: Where, version: str | None = None, chunk: str | None = None) -> Pulled:
    """Fetch new answers into annotations/, and bring the labels up to date. It covers the same versions as `push`."""
    result = Pulled(0, 0, [])
    for job in _handed_out(workspace, version, chunk):
        with job.workspace.lock(job.version.name):
            pulled = Exchange(job.workspace, job.version.name, job.chunk).pull()
        result.new_answers += pulled.new
        result.deleted_answers += pulled.deleted
        result.labels += refresh_labels(job.workspace, job.version.name)
    return result


def close(
    workspace: Where, version: str | None = None, chunk: str | None = None, give_to: Collection[str] = ()
) -> Closed:
    """Stop waiting for open tasks. With `give_to`, such as ["ben"], unanswered photos go to those people."""
    workspace, target, chunk = open_version(workspace, version, chunk)
    owners = [job.version.name for job in _handed_out(workspace, target.name, chunk)]
    if target.name not in owners:  # closing cannot be undone, so it never applies to other versions
        raise UserError(f"{target.name} has no tasks of its own. Give --version one of these: {', '.join(owners)}.")
    ledger = Ledger(workspace, target.name)
    names = list(map(person_name, give_to))
    closed = []
    with workspace.lock(ledger.version):
        if workspace.settings.label_studio or (names and read_login(workspace)):
            Exchange(workspace, ledger.version, chunk).pull()  # first, or answered tasks would be closed too
        current_history(ledger)
        for name in [chunk] if chunk else ledger.chunks("handout"):
            tasks, given = close_chunk(workspace, workspace.versions[ledger.version], name, names)
            closed += [ClosedChunk(name, tasks, given)] if tasks else []
    return Closed(ledger.version, closed, names, refresh_labels(workspace, ledger.version))


def _handed_out(workspace: Where, version: str | None, chunk: str | None) -> list[Job]:
    """The one chunk, or the version and its sources. Only those that have batches."""
    job = Job(*open_version(workspace, version, chunk))
    check_classes(job.workspace)
    name, chunks, found = job.version.name, job.ledger.chunks("handout"), with_batches(job)
    if not found:
        raise UserError(f"{name} has no batches yet. To see what comes first: surfacevis status --version {name}")
    if job.chunk and job.chunk not in chunks:
        others = ", ".join(f"{one.version.name}/{chunk}" for one in found for chunk in one.ledger.chunks("handout"))
        raise UserError(f"{name} has handed out no chunk '{job.chunk}'. Chunks with batches: {others}.")
    return [job] if job.chunk else found


def photo_history(workspace: Where, image_id: str, version: str | None = None) -> list[dict[str, Any]]:
    """Who said what about a photo, and when, in every version or in one. Answers that were replaced are included."""
    workspace = opened(workspace)
    ledgers = [Ledger(workspace, workspace.versions[version].name)] if version else all_ledgers(workspace)
    image_id = image_id.removesuffix(".jpg")
    events = []
    for ledger in ledgers:
        history = History(ledger)
        if records := [record for record in history.records if record.answer.image_id == image_id]:
            rounds = Rounds(history, {image_id})
            events += [{"version": ledger.version} | rounds.describe(record) for record in records]
    if not events:
        raise UserError(f"There is no answer for the photo {image_id}. To read new exports: surfacevis run")
    return sorted(events, key=lambda event: event["at"])


def agreement_of(workspace: Where, version: str | None = None) -> dict[str, Any]:
    """Alpha, and each annotator's agreement and pace, over a version's own rounds."""
    workspace, target, _ = open_version(workspace, version)
    ledger = Ledger(workspace, target.name)
    if target.labels and not ledger.stamp("handout", "import"):
        sources = ", ".join(dict.fromkeys(source.partition("/")[0] for source in target.labels))
        raise UserError(f"{target.name} has no answers of its own. Give --version one of its sources: {sources}.")
    check_classes(workspace)
    with workspace.lock(ledger.version):
        history = current_history(ledger)
    return agreement.measure(Rounds(history), workspace.settings.classes)


def retract(
    workspace: Where,
    version: str | None = None,
    photos: Collection[str] = (),
    *,
    file: str | Path | None = None,
    by: str | None = None,
    undo: bool = False,
) -> Retracted:
    """Stop counting the answers and corrections that match all filters. The history keeps them.

    `file` is the file that they were read from, which may have been deleted. `by` is an annotator's name, email or user
    number. With `undo`, the matching answers of the latest retraction count again.
    """
    if not (photos or file or by or undo):
        raise UserError("Say which answers to retract: give photo ids, --file or --by.")
    workspace, target, chunk = open_version(workspace, version)
    if chunk:
        raise UserError(f"Answers are retracted by photo, file or person, not by chunk. Give --version {target.name}.")
    ledger, elsewhere = Ledger(workspace, target.name), _answers_in_sources(Job(workspace, target))
    with workspace.lock(target.name):
        history = current_history(ledger)
        find, apply = (last_retracted, history.undo_retraction) if undo else (answers_to_retract, history.retract)
        try:
            records = find(history, [photos] if isinstance(photos, str) else photos, file, by)
        except UserError as error:
            raise UserError(" ".join([str(error).strip(), *elsewhere])) from None
        if records:
            apply(records)
    try:
        check_classes(workspace)
    except UserError as refusal:  # the user may be retracting in order to remove a class, in several commands
        labels = [str(refusal)]
    else:
        labels = refresh_labels(workspace, target.name)
    about = sorted({record.answer.image_id for record in records})
    any_from_label_studio = any(not (record.answer.from_table or record.answer.tool == PAGE) for record in records)
    return Retracted(target.name, len(records), about, any_from_label_studio, [*labels, *elsewhere], is_undone=undo)


def _answers_in_sources(job: Job) -> list[str]:
    """A sentence for a labelled set, whose own answers are only those to its reviews."""
    others = ", ".join(one.version.name for one in with_batches(job) if one.version.name != job.version.name)
    advice = f"This covers only the answers given in {job.version.name}. For others, give --version one of: {others}."
    return [advice] if others else []


def recheck(workspace: Where, version: str | None = None, *, by: str) -> Rechecked:
    """Send what one person decided alone to the others. For a labelled set, also in the versions that it combines.

    `by` is an annotator's name, email or user number. The old labels stay until the new answers replace them.
    """
    workspace, target, chunk = open_version(workspace, version)
    if chunk:
        raise UserError(f"A recheck covers all of a person's work, not one chunk. Give --version {target.name}.")
    check_classes(workspace)
    sources = Rounds(History(Ledger(workspace, target.name))).sources
    known: set[str] = set()
    result, is_known = Rechecked(by), False
    for name in dict.fromkeys([*(source.ledger.version for source in sources), target.name]):
        ledger = Ledger(workspace, name)
        with workspace.lock(name):
            if workspace.settings.label_studio and ledger.stamp("handout"):
                Exchange(workspace, name).pull()  # or their latest answers would go unchecked
            history = current_history(ledger)
            rounds = Rounds(history, ANY_PHOTO)
            answers = [record.answer for record in history.records if not record.answer.from_table]
            known.update(*map(rounds.names.spellings, answers))
            people = {rounds.names.person(answer) for answer in answers if rounds.names.is_by(answer, by)}
            sent = send_for_recheck(workspace.versions[name], rounds, people)
        is_known |= bool(people)
        result.still_listed |= bool(sent and people & set(annotators(workspace.settings, workspace.versions[name])))
        result.imported += sum(
            label.round.name == "import" and set(map(rounds.names.person, label.votes)) <= people
            for label in rounds.labels.values()
        )
        if sent:
            result.photos[name] = sent
            refresh_labels(workspace, name)
    if not is_known:
        raise UserError(f"No answer of {target.name} is by '{by}'. {nearest(by, known)}")
    return result


def restore(workspace: Where, path: str | Path, version: str | None = None, chunk: str | None = None) -> Restored:
    """Put back the discards that a file lists, one id a line. The next run hands them out."""
    workspace, target, chunk = open_version(workspace, version, chunk)
    listed = read_id_list(Path(path))
    if not listed:
        raise UserError(f"{path} is not a list of photo ids, one on each line.")
    ledger = Ledger(workspace, target.name)
    put_back, unknown = {}, set(listed)
    with workspace.lock(target.name):
        for name in [chunk] if chunk else ledger.chunks("discard"):
            discarded, restored = (
                set(ledger.rows(kind, chunk=name, columns=["image_id"])["image_id"]) for kind in ("discard", "restore")
            )
            unknown -= discarded
            if (new := discarded.intersection(listed) - restored) and ledger.stamp("import", chunk=name):
                raise UserError(f"{target.name}/{name} was imported, so it cannot change. Import the labels instead.")
            if new:
                ledger.add("restore", name, pd.DataFrame({"image_id": sorted(new)}))
                put_back[name] = sorted(new)
    result = Restored(target.name, put_back, sorted(unknown))
    if unknown == set(listed):
        raise UserError(f"{result[-1]}. Check --version and --chunk.")
    return result
