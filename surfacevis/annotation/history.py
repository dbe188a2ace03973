"""The append-only history of answers. Whatever is read from a file is copied into the ledger, and outlives the file."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

import pandas as pd
import pyarrow.parquet as pq

from surfacevis.annotation.answers import Answer
from surfacevis.annotation.exports import Export, read_export
from surfacevis.annotation.ledger import Entry, Ledger, export_files
from surfacevis.errors import UserError
from surfacevis.progress import track


class Recorded(NamedTuple):
    answer: Answer
    entry: Entry

    @property
    def file(self) -> str:
        return self.entry.details["file"]


@dataclass
class Intake:
    """What a look at the folder of exports found besides answers."""

    strays: list[str] = field(default_factory=list)
    misplaced: list[str] = field(default_factory=list)
    """Files beside the version's folder, or in a folder that spells its name another way."""
    copies: list[str] = field(default_factory=list)
    """Corrections with the very bytes of another file, which was read before."""
    problems: list[str] = field(default_factory=list)


def _key(answer: Answer) -> tuple[str, ...]:
    """What stays the same when someone edits the values of an answer in its file."""
    return answer.image_id, answer.annotator, answer.batch, answer.assigned_to, answer.annotation_id, answer.updated_at


def _content(answer: Answer) -> Answer:
    """Less what differs between the formats of one export."""
    return answer._replace(seconds=None, email="")


class History:
    def __init__(self, ledger: Ledger) -> None:
        self.ledger = ledger
        self.records: list[Recorded] = []
        self._last_read: dict[str, Entry] = {}
        self._digests: dict[str, Entry] = {}
        for entry in ledger.entries("answers"):
            columns = pq.ParquetFile(entry.rows_path).read(list(Answer._fields), use_threads=False).to_pydict()
            self._remember(entry, list(map(Answer._make, zip(*columns.values(), strict=True))))
        self._indexed = 0
        self._contents: set[Answer] = set()
        self._latest: dict[tuple[str, ...], Recorded] = {}

    def _remember(self, entry: Entry, answers: list[Answer]) -> None:
        self.records += [Recorded(answer, entry) for answer in answers]
        self._last_read[entry.details["file"]] = self._digests[entry.details["digest"]] = entry

    def read_folder(self) -> Intake:
        """Record every file that is new or changed. A damaged one is refused once all others are recorded."""
        intake = Intake()
        damaged = []
        for path in track(export_files(self.ledger.workspace, self.ledger.version), "Reading exports"):
            if not path.is_relative_to(self.ledger.folder.parent):
                intake.misplaced.append(self.ledger.workspace.relative(path))
                continue
            try:
                entry = self.read_file(path)
            except UserError as error:
                damaged.append(str(error))
                continue
            if entry:
                intake.problems += entry.details["problems"]
                first = self.ledger.folder.parent / entry.details["file"]
                if entry.details.get("is_table") and first != path and first.exists():
                    intake.copies.append(self._name(path))
            else:
                intake.strays.append(self._name(path))
        if damaged:
            raise UserError(damaged[0] + (f" {len(damaged) - 1} more files are damaged too." if damaged[1:] else ""))
        return intake

    def read_file(self, path: Path, export: Export | None = None) -> Entry | None:
        """The entry that holds what was new in this file of the version's folder; None if it is no export."""
        name, digest = self._name(path), self.ledger.workspace.digests.of(path)
        # A file that was only renamed or copied must not become a new round.
        known = self._last_read.get(name) or self._digests.get(digest or "")
        if known and known.details["digest"] == digest:
            return known
        export = export or read_export(path)
        if export is None:
            return None
        given = (answer for answer in export.answers if answer.kind != "unannotated")
        answers = self._new(
            [answer._replace(annotator=name) if answer.from_table else answer for answer in given], name
        )
        rows = pd.DataFrame(answers, columns=list(Answer._fields))
        details = {"problems": export.problems, "is_table": any(answer.from_table for answer in export.answers)}
        entry = self.ledger.add("answers", "file", rows, file=name, digest=digest, **details)
        self._remember(entry, answers)
        return entry

    def has_read(self, path: Path) -> bool:
        """Whether a file with these very bytes was recorded, under any name."""
        return self.ledger.workspace.digests.of(path) in self._digests

    def _new(self, answers: list[Answer], file: str) -> list[Answer]:
        """Those never seen, and those that this same file has changed back. A stale copy undoes no edit."""
        for record in self.records[self._indexed :]:
            self._contents.add(_content(record.answer))
            self._latest[_key(record.answer)] = record
        self._indexed = len(self.records)
        new = []
        for key, answer in {_key(answer): answer for answer in answers}.items():
            content, latest = _content(answer), self._latest.get(key)
            if content not in self._contents or (latest and latest.file == file and _content(latest.answer) != content):
                new.append(answer)
        return new

    def _name(self, path: Path) -> str:
        return path.relative_to(self.ledger.folder.parent).as_posix()
