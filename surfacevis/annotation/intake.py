"""Reading the files in a version's folder. Their answers are copied to the ledger, and stay if a file is deleted."""

import re
from collections import defaultdict
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import pandas as pd

from surfacevis.annotation import corrections
from surfacevis.annotation.answers import Answer, TaskState
from surfacevis.annotation.exports import Export, read_export
from surfacevis.annotation.history import FILE_FIELDS, History, Recorded, paused_garbage_collection
from surfacevis.annotation.ledger import PULLED, Ledger, export_files
from surfacevis.annotation.upgrade import record_upgrade
from surfacevis.errors import UserError
from surfacevis.progress import track


@dataclass
class Findings:
    """What the folder holds besides answers."""

    strays: list[str] = field(default_factory=list)
    misplaced: list[str] = field(default_factory=list)
    """Files beside the version's folder, or in a folder that spells its name another way."""
    copies: list[str] = field(default_factory=list)
    """Corrections files that are exact copies of a file that was read before."""
    problems: list[str] = field(default_factory=list)


def current_history(ledger: Ledger) -> History:
    """The history, with every new or changed file read into it. The caller holds the version's lock."""
    intake = Intake(ledger)
    intake.read_folder()
    return intake.history


class Intake:
    def __init__(self, ledger: Ledger) -> None:
        record_upgrade(ledger)
        self.history = History(ledger)
        self._ledger = ledger
        self._folder = ledger.folder.parent
        self._by_photo: dict[str, list[Recorded]] = defaultdict(list)
        self._indexed = 0

    @paused_garbage_collection()
    def read_folder(self) -> Findings:
        """Record every file that is new or changed. A damaged one is refused once all others are recorded."""
        findings, workspace = Findings(), self._ledger.workspace
        files = export_files(workspace, self._ledger.version)
        findings.misplaced = [workspace.relative(path) for path in files if not path.is_relative_to(self._folder)]
        paths = {self._name(path): path for path in files if path.is_relative_to(self._folder)}
        corrections.follow_moved_files(self.history, paths)
        damaged, tables = [], {}
        for name, path in track(paths.items(), "Reading exports"):
            if self.history.has_read(path):
                continue
            try:
                export = read_export(path)
            except UserError as error:
                damaged.append(str(error))
                continue
            if export is None:
                findings.strays.append(name)
            elif export.is_table:
                tables[path] = export  # last, since a table is compared with the annotators' answers
            else:
                self.record(path, export)
        for path, export in tables.items():
            self.record(path, export)
        if damaged:
            raise UserError(damaged[0] + (f" {len(damaged) - 1} more files are damaged too." if damaged[1:] else ""))
        for name, path in paths.items():
            if entry := self.history.entry_of(path):
                findings.problems += entry.details["problems"]
                if entry.details.get("is_table") and name not in self.history.last_read:
                    findings.copies.append(name)
        return findings

    def record(self, path: Path, export: Export) -> None:
        """Add what is new in a file of the version's folder."""
        if self.history.has_read(path):
            return
        name, workspace = self._name(path), self._ledger.workspace
        details: dict[str, Any] = {"file": name, "digest": workspace.digests.of(path), "is_table": export.is_table}
        details["classes"] = workspace.settings.classes.names
        if export.is_table:
            answers, removed, notes = corrections.changes(self.history, name, export)
            details |= {"removed": removed, "problems": export.problems + notes}
        else:
            self._record_tasks(export.tasks)
            answers = self._new_answers(export.answers, name)
            details["problems"] = export.problems
        rows = pd.DataFrame(answers, columns=list(Answer._fields))[list(FILE_FIELDS)]
        entry = self._ledger.add("answers", "table" if export.is_table else "export", rows, **details)
        self.history.apply(entry, answers)

    def _record_tasks(self, states: list[TaskState]) -> None:
        if new := [state for state in states if state not in self.history.task_states.get(state.image_id, ())]:
            self.history.apply(self._ledger.add("tasks", "export", pd.DataFrame(new, columns=list(TaskState._fields))))

    def _new_answers(self, answers: list[Answer], file: str) -> list[Answer]:
        for record in self.history.records[self._indexed :]:
            self._by_photo[record.answer.image_id].append(record)
        self._indexed = len(self.history.records)
        given = {(answer.annotation, answer.updated_at): answer for answer in answers if answer.kind != "unannotated"}
        is_reread = file in self.history.last_read or _source(file) == PULLED
        new = (_if_new(answer, self._edits_of(answer), file, is_reread) for answer in given.values())
        return list(filter(None, new))

    def _edits_of(self, answer: Answer) -> list[Recorded]:
        return [one for one in self._by_photo.get(answer.image_id, ()) if one.answer.annotation == answer.annotation]

    def _name(self, path: Path) -> str:
        return path.relative_to(self._folder).as_posix()


def _if_new(answer: Answer, edits: list[Recorded], file: str, is_reread: bool) -> Answer | None:
    """The answer to record, given the known edits of the same annotation. None if it is not new.

    Edits are ordered by time, so an old export undoes nothing. But spreadsheets round times, and a server's clock can
    be set back. Such an edit gets the time of the answer that it replaces.
    """
    if not edits:
        return answer
    known = [record.answer for record in edits]
    same_choices = [other for other in known if other.choices == answer.choices]
    is_known = any(other.updated_at == answer.updated_at for other in same_choices)
    from_this_file = [record.answer for record in edits if _source(record.file) == _source(file)]
    replaced_time = max((other.updated_at for other in from_this_file), default=None)
    if replaced_time is not None and answer.updated_at <= replaced_time:
        is_stale = is_known and answer.updated_at < replaced_time
        is_edit = answer.choices != from_this_file[-1].choices and not is_stale
        return answer._replace(updated_at=replaced_time) if is_edit else None
    if is_known or any(_is_cut_short(answer.updated_at, other.updated_at) for other in same_choices):
        return None
    originals = [other.updated_at for other in known if _is_cut_short(answer.updated_at, other.updated_at)]
    if is_reread and not same_choices:
        originals.append(min(other.updated_at for other in known))
    return answer._replace(updated_at=max([answer.updated_at, *originals]))


def _source(file: str) -> str:
    """All pulled files count as one source, like successive versions of one file."""
    return PULLED if file.startswith(f"{PULLED}/") else file


def _is_cut_short(time: str, exact: str) -> bool:
    """Whether `time` is `exact` without its seconds or their fraction, or is missing."""
    return exact.startswith(re.sub(r"((:00)?\.000)?000Z$", "", time))
