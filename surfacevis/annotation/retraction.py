"""Finding the answers that `labels retract` names."""

from collections.abc import Collection
from pathlib import Path

from surfacevis.annotation.history import History, Recorded
from surfacevis.annotation.ledger import Ledger
from surfacevis.annotation.names import Names
from surfacevis.errors import UserError, nearest


def answers_to_retract(
    history: History, photos: Collection[str], file: str | Path | None, by: str | None
) -> list[Recorded]:
    """The answers that match all filters and still count. Raises if a photo, file or name matches no answer."""
    taken_back = history.taken_back()
    return [record for record in _matching(history, photos, file, by) if record.id not in taken_back]


def last_retracted(
    history: History, photos: Collection[str], file: str | Path | None, by: str | None
) -> list[Recorded]:
    """The answers of the latest `labels retract` that match all filters.

    Answers that people took back on the labelling page are not `undoable`, and are left out.
    """
    entries = {answer: entry.number for answer, entry in history.retracted.items() if entry.details.get("undoable")}
    records = [record for record in _matching(history, photos, file, by) if record.id in entries]
    latest = max((entries[record.id] for record in records), default=None)
    return [record for record in records if entries[record.id] == latest]


def _matching(history: History, photos: Collection[str], file: str | Path | None, by: str | None) -> list[Recorded]:
    records = _from_file(history, Path(file)) if file else history.records
    records = _by_person(history, records, by) if by else records
    return _about_photos(history.ledger, records, photos) if photos else records


def _from_file(history: History, file: Path) -> list[Recorded]:
    """`file` is a path, a name relative to the version's folder, or the end of such a name."""
    folder = history.ledger.folder.parent
    names = {record.file for record in history.records} | history.last_read.keys()
    paths = [path.resolve() for path in (folder / file, history.ledger.workspace.root / file, file)]
    exact = [name for path in paths for name in names if folder / name == path]
    digests = map(history.ledger.workspace.digests.of, filter(Path.is_file, paths))
    same_bytes = [history.by_digest[digest].details["file"] for digest in digests if digest in history.by_digest]
    found = exact[:1] or same_bytes[:1] or sorted(name for name in names if f"/{name}".endswith(f"/{file.as_posix()}"))
    if not found:
        raise UserError(f"No answers of {history.ledger.version} were read from {file}. {nearest(file.name, names)}")
    if found[1:]:
        raise UserError(f"Several files have the name {file}: {', '.join(found[:5])}. Give one of these.")
    under_former_names = {record.id for rows in history.tables.get(found[0], {}).values() for record in rows}
    # Exclude the rows of a table that once had this name, if another file has the name now.
    elsewhere = {
        record.id
        for name, table in history.tables.items()
        if name != found[0] and found[0] in history.tables
        for rows in table.values()
        for record in rows
    }
    return [
        record
        for record in history.records
        if record.id in under_former_names or (record.file == found[0] and record.id not in elsewhere)
    ]


def _by_person(history: History, records: list[Recorded], name: str) -> list[Recorded]:
    names = Names(history.records)
    if found := [one for one in records if names.is_by(one.answer, name) or one.answer.assigned_to == name.lower()]:
        return found
    known = {one for record in records for one in names.spellings(record.answer)}
    raise UserError(f"No matching answer in {history.ledger.version} is by '{name}'. {nearest(name, known)}")


def _about_photos(ledger: Ledger, records: list[Recorded], photos: Collection[str]) -> list[Recorded]:
    wanted = {str(photo).strip().removesuffix(".jpg") for photo in photos}
    if unknown := wanted - {record.answer.image_id for record in records}:
        raise UserError(
            f"{ledger.version} has no matching answer for the photo {min(unknown)}, so nothing was changed. "
            f"To see its answers in all versions: surfacevis labels history {min(unknown)}"
        )
    return [record for record in records if record.answer.image_id in wanted]
