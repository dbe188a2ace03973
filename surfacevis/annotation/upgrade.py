"""Keeps the labels of release 0.1.0, in which answers could not be taken back.

The first run after the upgrade records the state of the annotation files in the ledger. Only later changes to them
follow today's rules. Only that first run imports pandas.
"""

from collections import defaultdict
from datetime import UTC, datetime
from functools import partial
from pathlib import Path
from typing import Any

from surfacevis.annotation.folders import Layout, adopt
from surfacevis.annotation.history import READ_BY_FIRST_RELEASE, History, Recorded
from surfacevis.annotation.ledger import Entry, Ledger, export_files
from surfacevis.config.classes import Classes
from surfacevis.errors import UserError
from surfacevis.runner.stage import Record
from surfacevis.text import count


def _old_entries(ledger: Ledger) -> list[Entry]:
    return ledger.entries("answers", chunk=READ_BY_FIRST_RELEASE)


def record_upgrade(ledger: Ledger) -> None:
    """Does nothing if the upgrade is already recorded, or if release 0.1.0 read no answers."""
    if _old_entries(ledger) and not ledger.stamp("upgrade"):
        classes = sorted({*classes_before_upgrade(ledger), *ledger.workspace.settings.classes.names})
        since = datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%S.%fZ")
        # In 0.1.0 the class folders held hard links. Replace them now, since step 7 may not run for a long time.
        for folder in ledger.workspace.data.glob("versions/*/annotated"):
            adopt(folder, partial(_filed_layout, ledger.workspace.root, folder.with_name("labels.parquet")))
        ledger.add("upgrade", "answers", since=since, classes=classes, **_state_of_tables(ledger))


def _filed_layout(root: Path, table: Path) -> Layout:
    import pandas as pd

    from surfacevis.annotation.label_table import class_layout, typed

    return class_layout(root, typed(pd.read_parquet(table))) if table.exists() else {}


def classes_before_upgrade(ledger: Ledger) -> list[str]:
    """Release 0.1.0 recorded no classes. Take them from its step 7 counts, or else use the default classes."""
    if upgrades := ledger.entries("upgrade"):
        return upgrades[0].details["classes"]
    record = Record.read(ledger.workspace.version_dir(ledger.version) / "records" / "step7_labels.json")
    return list(record.facts.get("classes", []) if record else []) or Classes().names


def _state_of_tables(ledger: Ledger) -> dict[str, Any]:
    """By file, the photos whose row is gone; and the files that are copies of `export labels`."""
    state: dict[str, Any] = {"removed_rows": {}, "export_copies": []}
    if not any(entry.details.get("is_table") for entry in _old_entries(ledger)):
        return state
    from surfacevis.annotation.exports import read_export

    history, workspace = History(ledger), ledger.workspace
    by_digest = {workspace.digests.of(path): path for path in export_files(workspace, ledger.version)}
    for file, table in history.tables.items():
        last = history.last_read[file]
        unchanged = by_digest.get(last.details["digest"])
        try:
            export = read_export(unchanged or ledger.folder.parent / file)
        except UserError:
            export = None
        if export is None:
            continue
        # Of a file that has changed since it was read, only the rows of that reading are known to have been there.
        gone = table.keys() - {row.image_id for row in export.answers}
        if removed := sorted(photo for photo in gone if unchanged or table[photo][-1].entry != last):
            state["removed_rows"][file] = removed
        if export.has_export_columns:
            state["export_copies"].append(file)
    return state


def may_have_older_cases(ledger: Ledger) -> bool:
    """A quick test for `older_cases`, for a version whose step 7 has not run since the upgrade."""
    details = [entry.details for entry in _old_entries(ledger)]
    return any(one.get("is_table") for one in details) or len({one["file"] for one in details}) < len(details)


def older_cases(history: History) -> list[str]:
    """A line for each kind of answer that today's rules would treat differently, with what to do about it."""
    ledger = history.ledger
    if not _old_entries(ledger):
        return []
    state = history.upgrade.details if history.upgrade else _state_of_tables(ledger)
    old = [record for record in history.counting() if record.predates_upgrade]
    retract = f"surfacevis labels retract --version {ledger.version}"
    lines = []
    for file, photos in state["removed_rows"].items():
        if counting := sorted(set(photos) & {record.answer.image_id for record in old if record.file == file}):
            lines.append(
                f"Still counting {count(len(counting), 'row')} removed from {file} before the upgrade. "
                f"To retract: {retract} --file '{file}' {_some(counting)}"
            )
    for file in state["export_copies"]:
        if rows := sum(record.file == file for record in old):
            lines.append(
                f"{file} is a table of labels exported before the upgrade, and overrides the annotators in "
                f"{count(rows, 'row')}. To stop that, move your own changes to a new file and run: "
                f"{retract} --file '{file}'"
            )
    counting_ids, deleted = {record.id for record in old}, defaultdict(set)
    for record, _ in history.deletions():
        if record.id in counting_ids:
            deleted[record.answer.email or record.answer.annotator].add(record.answer.image_id)
    for person, photos in deleted.items():
        lines.append(
            f"Still counting {count(len(photos), 'answer')} deleted in Label Studio before the upgrade. "
            f"To retract: {retract} --by {person} {_some(sorted(photos))}"
        )
    if ignored := _ignored_edits(history.counting()):
        lines.append(
            f"Ignoring {count(len(ignored), 'answer')} edited before the upgrade, with an earlier time than the "
            f"original. To apply the edits, add them to a table of corrections: {_some(ignored)}"
        )
    return lines


def _ignored_edits(records: list[Recorded]) -> list[str]:
    """The photos whose answer was edited in its file, but with an earlier time, so that the edit was ignored."""
    latest: dict[tuple[str, ...], Recorded] = {}
    ignored = set()
    for record in records:
        answer, before = record.answer, latest.get(record.answer.annotation)
        if answer.from_table or before is None or answer.updated_at >= before.answer.updated_at:
            latest[answer.annotation] = record
            ignored.discard(answer.image_id)
        elif record.predates_upgrade and record.file == before.file and answer.choices != before.answer.choices:
            ignored.add(answer.image_id)
    return sorted(ignored)


def _some(photos: list[str]) -> str:
    return " ".join(photos[:20]) + (
        f" (and {len(photos) - 20:,} more, which are listed when you have dealt with these)" if photos[20:] else ""
    )
