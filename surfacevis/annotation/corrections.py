"""Tables of corrections: which rows are new, which were removed, and which are unedited rows of `export labels`."""

from collections import defaultdict
from pathlib import Path
from typing import NamedTuple

from surfacevis.annotation.answers import Answer, Reader
from surfacevis.annotation.exports import Export, read_export
from surfacevis.annotation.history import History
from surfacevis.annotation.ids import SPREADSHEET_DIGITS, may_be_rounded
from surfacevis.annotation.rounds import ANY_PHOTO, Rounds
from surfacevis.errors import UserError
from surfacevis.text import count

DELETED_FILE = "/deleted/"  # the history's name for a table whose file was deleted; no real name starts like this
MIN_REPEATS_IN_A_COPY = 3


class Changes(NamedTuple):
    new: list[Answer]
    removed: list[str]
    """The photos that the file no longer corrects."""
    notes: list[str]


def changes(history: History, file: str, export: Export) -> Changes:
    """Compare a table with the earlier contents of the same file."""
    read, before = Reader(history.ledger.workspace.settings.classes), history.tables.get(file, {})
    unedited = _unedited_rows(history, export, read)
    # The last row for a photo wins, but an edited row always wins over an unedited one.
    rows = {answer.image_id: answer for answer in sorted(export.answers, key=lambda answer: answer not in unedited)}
    new, listed = [], set()
    for photo, answer in rows.items():
        if photo in before and read.meaning(answer) == read.meaning(before[photo][-1].answer):
            listed.add(photo)
        elif answer not in unedited and (read.meaning(answer) or photo not in before):
            listed.add(photo)
            new.append(answer._replace(annotator=file))
    removed, notes = sorted(before.keys() - listed), []
    if skipped := sum(answer in unedited and photo not in listed for photo, answer in rows.items()):
        notes.append(
            f"{file} is a copy of exported labels: using {count(len(listed), 'changed row')}, ignoring {skipped:,}."
        )
    rounded = {photo[:SPREADSHEET_DIGITS] for photo in rows.keys() - before.keys() if may_be_rounded(photo)}
    if removed and (export.problems or any(photo[:SPREADSHEET_DIGITS] in rounded for photo in removed)):
        notes.append(f"{file} has damaged ids. Still counting {count(len(removed), 'row')} that it no longer has.")
        removed = []
    return Changes(new, removed, notes)


def _unedited_rows(history: History, export: Export, read: Reader) -> set[Answer]:
    """The rows of a copy of `export labels` that nobody changed."""
    if export.exported_labels is None:
        return _rows_that_repeat_labels(history, export, read)
    current_name = history.ledger.workspace.settings.classes.current_name
    unedited = {row for row, label in export.exported_labels.items() if read.meaning(row) == current_name(label)}
    # If the table was imported as a chunk, its unedited rows are the only labels that those photos have.
    imported = set(history.ledger.rows("import", columns=["image_id"])["image_id"].tolist())
    unanswered = imported - {record.answer.image_id for record in history.records}
    return {row for row in unedited if row.image_id not in unanswered}


def _rows_that_repeat_labels(history: History, export: Export, read: Reader) -> set[Answer]:
    """For a copy without `exported_label`: the rows that repeat a current or earlier label of their photo.

    A table counts as such a copy if it has the export's other columns, or repeats most of the version's labels.
    """
    rows = [answer for answer in export.answers if answer.kind == "corrections"]
    if not (export.has_export_columns or len(rows) >= MIN_REPEATS_IN_A_COPY):
        return set()
    own = Rounds(history, ANY_PHOTO)
    lineage = [*own.sources, own]
    labels = {photo: label for rounds in lineage for photo, label in rounds.labels.items()}
    uncorrected = {photo: label.verdict.name for photo, label in labels.items() if label.round.name != "corrections"}
    repeats = sum(uncorrected.get(row.image_id) == read.meaning(row) for row in rows)
    if not (export.has_export_columns or (repeats >= MIN_REPEATS_IN_A_COPY and 2 * repeats > len(labels))):
        return set()
    had: dict[str, set[str]] = defaultdict(set)
    for rounds in lineage:
        for photo in rounds.labels:
            had[photo] |= _labels_so_far(rounds, photo)
    return {row for row in rows if read.meaning(row) in had[row.image_id]}


def _labels_so_far(rounds: Rounds, photo: str) -> set[str]:
    """The verdict of each of the photo's rounds, and each answer that its annotator has since changed."""
    names = set()
    for one in rounds.of_photo[photo]:
        if votes := one.votes.get(photo):
            names.add(rounds.verdict(votes).name)
            names |= {rounds.read.meaning(answer) for answer in one.all_answers(photo) if answer not in votes}
    return names


def follow_moved_files(history: History, paths: dict[str, Path]) -> None:
    """Record renamed and deleted tables. Their rows still count, and a new file with the old name is a new table."""
    if not history.tables:
        return
    digests = {name: history.ledger.workspace.digests.of(path) for name, path in paths.items()}

    def new_name(old: str) -> str | None:
        digest = history.last_read[old].details["digest"]
        if digests.get(old) == digest:
            return None
        twin = next((name for name in paths if digests[name] == digest and name not in history.last_read), None)
        if old in paths:
            return twin if twin and _lists_other_photos(paths[old], set(history.tables[old])) else None
        return twin or (None if old.startswith(DELETED_FILE) else f"{DELETED_FILE}{history.last_read[old].number}")

    # One move can free the name for another, as when week1.csv becomes week2.csv and this-week.csv becomes week1.csv.
    while move := next(((old, new) for old in history.tables if (new := new_name(old))), None):
        history.apply(history.ledger.add("moved", "table", old=move[0], new=move[1]))


def _lists_other_photos(path: Path, photos: set[str]) -> bool:
    """Distinguishes a new table that reuses a name from an edited table of which the user kept a backup."""
    try:
        export = read_export(path)
    except UserError:
        return False  # it is reported when it is read
    listed = {row.image_id for row in export.answers} if export else set()
    return bool(listed) and listed.isdisjoint(photos)
