"""All answers in the ledger, in order, and which of them were taken back.

This module only reads the ledger. `intake` adds new answers to it.
"""

import gc
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager
from functools import partial
from itertools import count, repeat
from pathlib import Path
from typing import NamedTuple, TypeVar

from surfacevis.annotation.answers import PAGE, Answer, TaskState
from surfacevis.annotation.ledger import Entry, Ledger
from surfacevis.imagery.photo_ledger import withdrawn_ids

READ_BY_FIRST_RELEASE = "file"  # the chunk of the `answers` entries of 0.1.0. Later: `export`, `table` or `page`
FILE_FIELDS = tuple(name for name in Answer._fields if name != "tool")  # what is stored of an answer from a file

REMOVED = "removed from its file"
DELETED = "deleted in Label Studio"
RETRACTED = "retracted"
WITHDRAWN = "about a withdrawn photo"

T = TypeVar("T", bound=tuple)


@contextmanager
def paused_garbage_collection() -> Iterator[None]:
    """A long history has a million small objects and no cycles. Garbage collection would double the run time."""
    was_on = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_on:
            gc.enable()


class Recorded(NamedTuple):
    answer: Answer
    entry: Entry
    row: int

    @property
    def id(self) -> tuple[int, int]:
        return self.entry.number, self.row

    @property
    def file(self) -> str:
        return self.entry.details["file"]

    @property
    def predates_upgrade(self) -> bool:
        return self.entry.chunk == READ_BY_FIRST_RELEASE


class History:
    def __init__(self, ledger: Ledger) -> None:
        self.ledger = ledger
        self.records: list[Recorded] = []
        """Every answer that was ever read, oldest first."""
        self.tables: dict[str, dict[str, list[Recorded]]] = {}
        """For each table of corrections, by its present name: the photos that it lists, each with its rows so far."""
        self.last_read: dict[str, Entry] = {}
        self.by_digest: dict[str, Entry] = {}
        self.task_states: dict[str, list[TaskState]] = defaultdict(list)
        """By photo."""
        self.upgrade: Entry | None = None
        self.retracted: dict[tuple[int, int], Entry] = {}
        """For each retracted answer, by its record's id: the entry that retracted it."""
        self._removed: set[tuple[int, int]] = set()
        self.applied: dict[int, Entry] = {}
        self.catch_up()

    @paused_garbage_collection()
    def catch_up(self) -> None:
        """Apply the entries that other processes have added."""
        for entry in self.ledger.entries("answers", "tasks", "moved", "retraction", "upgrade"):
            if entry.number not in self.applied:
                self.apply(entry)

    def apply(self, entry: Entry, answers: Iterable[Answer] | None = None) -> None:
        """Apply the next entry. A caller that has just written it can pass its `answers`, to save a read."""
        details = entry.details
        self.applied[entry.number] = entry
        if (entry.kind, entry.chunk) == ("answers", PAGE):
            self.records += [Recorded(Answer(**given), entry, row) for row, given in enumerate(details["answers"])]
        elif entry.kind == "answers":
            self._add(entry, _stored(entry, Answer, FILE_FIELDS) if answers is None else answers)
        elif entry.kind == "tasks":
            for state in _stored(entry, TaskState, TaskState._fields):
                self.task_states[state.image_id].append(state)
        elif entry.kind == "moved" and details["old"] in self.tables:
            self.tables[details["new"]] = self.tables.pop(details["old"])
            self.last_read[details["new"]] = self.last_read.pop(details["old"])
        elif entry.kind == "retraction":
            self.retracted |= dict.fromkeys(((number, row) for number, row in details["answers"]), entry)
            for number, row in details.get("undone", []):
                self.retracted.pop((number, row), None)
        elif entry.kind == "upgrade" and not self.upgrade:
            self.upgrade = entry
            for file, photos in details["removed_rows"].items():
                for photo in photos:
                    del self.tables[file][photo]  # so that no later edit of the file takes the row back

    def _add(self, entry: Entry, answers: Iterable[Answer]) -> None:
        file, records = entry.details["file"], list(_as(Recorded, zip(answers, repeat(entry), count())))
        self.records += records
        self.last_read[file] = self.by_digest[entry.details["digest"]] = entry
        if entry.details.get("is_table"):
            table = self.tables.setdefault(file, {})
            for photo in entry.details.get("removed", []):
                self._removed.update(record.id for record in table.pop(photo, []))
            for record in records:
                table.setdefault(record.answer.image_id, []).append(record)

    def entry_of(self, path: Path) -> Entry | None:
        """The entry that recorded a file of the version's folder as it is now. A renamed or copied file is not new."""
        name, digest = path.relative_to(self.ledger.folder.parent).as_posix(), self.ledger.workspace.digests.of(path)
        entry = self.last_read.get(name) or self.by_digest.get(digest or "")
        return entry if entry and entry.details["digest"] == digest else None

    def has_read(self, path: Path) -> bool:
        return self.entry_of(path) is not None

    def taken_back(self) -> dict[tuple[int, int], str]:
        """The reason for each answer that no longer counts, by its record's id."""
        deleted = (record for record, before_upgrade in self.deletions() if not before_upgrade)
        reasons = dict.fromkeys((record.id for record in deleted), DELETED)
        reasons |= dict.fromkeys(self.retracted, RETRACTED) | dict.fromkeys(self._removed, REMOVED)
        if withdrawn := withdrawn_ids(self.ledger.workspace):
            reasons |= {record.id: WITHDRAWN for record in self.records if record.answer.image_id in withdrawn}
        return reasons

    def counting(self) -> list[Recorded]:
        """The answers that were not taken back."""
        return self.without(self.taken_back())

    def without(self, ids: Collection[tuple[int, int]]) -> list[Recorded]:
        return [record for record in self.records if record.id not in ids] if ids else self.records

    def deletions(self) -> list[tuple[Recorded, bool]]:
        """The answers deleted in Label Studio, each with whether that happened before the upgrade."""
        upgraded_at = self.upgrade.details["since"] if self.upgrade else ""
        before_upgrade: dict[tuple[str, ...], bool] = {}
        for record in self.records if self.task_states else ():
            answer = record.answer
            for state in self.task_states.get(answer.image_id, ()):
                # The first test is the quick one, and rules out nearly all.
                if (
                    state.annotation_ids != answer.annotation_id
                    and state.task == answer.task
                    and state.has_lost(answer)
                ):
                    is_older = record.predates_upgrade and state.updated_at <= upgraded_at
                    before_upgrade[answer.annotation] = before_upgrade.get(answer.annotation, False) or is_older
        photos = {annotation[0] for annotation in before_upgrade}
        every_edit = (
            one for one in self.records if one.answer.image_id in photos and one.answer.annotation in before_upgrade
        )
        return [(record, before_upgrade[record.answer.annotation]) for record in every_edit] if before_upgrade else []

    def retract(self, records: list[Recorded]) -> None:
        self.apply(self.ledger.add("retraction", "answers", answers=[record.id for record in records], undoable=True))

    def undo_retraction(self, records: list[Recorded]) -> None:
        self.apply(self.ledger.add("retraction", "answers", answers=[], undone=[record.id for record in records]))


def _stored(entry: Entry, kind: type[T], fields: tuple[str, ...]) -> Iterator[T]:
    """The entry's rows as named tuples. `fields` are the first of `kind`, and any others are left empty."""
    columns = entry.stored_rows(list(fields)).to_pydict()
    unstored = [repeat("")] * (len(kind._fields) - len(fields))  # type: ignore[attr-defined]
    return _as(kind, zip(*(columns[field] for field in fields), *unstored, strict=False))


def _as(kind: type[T], rows: Iterable[tuple]) -> Iterator[T]:
    """Named tuples, three times as quickly as their constructor makes them."""
    return map(partial(tuple.__new__, kind), rows)
