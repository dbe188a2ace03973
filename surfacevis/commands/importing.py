"""`import`: using the user's own files instead of building a version or chunk from its recipe."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from surfacevis.annotation import exports, originals
from surfacevis.annotation.class_changes import check_classes
from surfacevis.annotation.exports import Export
from surfacevis.annotation.intake import Intake
from surfacevis.annotation.label_table import imported_rows, is_in
from surfacevis.annotation.ledger import Kind
from surfacevis.commands.import_result import Addition, Imported
from surfacevis.config.version import AUDIT, REVIEWS, TEST_SET, WHOLE, Version
from surfacevis.datasets import predictions, tables
from surfacevis.datasets.job import Job
from surfacevis.datasets.lineage import lineage
from surfacevis.errors import UserError
from surfacevis.files import write_bytes
from surfacevis.pipeline.running import refresh_labels
from surfacevis.pipeline.setup import version_or_default
from surfacevis.prediction.layouts import PREDICTION_COLUMNS, is_prediction_header, read_predictions_file
from surfacevis.prediction.table import latest
from surfacevis.runner.fingerprints import digest
from surfacevis.runner.workspace import Where, Workspace, opened
from surfacevis.tabular import read_csv

_DISCARDS = re.compile(r"filtered.?out|discard", re.IGNORECASE)
ADDED = "added"
"""The chunk for photos that were labelled in a table without being handed out."""
_KNOWN_FILES = (
    "Label Studio exports, tables of labels, id lists, and the tile, metadata, selection and prediction CSVs of "
    "StreetSurfaceVis"
)


@dataclass
class _Files:
    """The contents of the files. All are read before anything is written, so that a bad file changes nothing."""

    tables: dict[str, dict[Path, pd.DataFrame]] = field(default_factory=lambda: defaultdict(dict))
    exports: dict[Path, Export] = field(default_factory=dict)
    published: list[pd.DataFrame] = field(default_factory=list)
    listed: list[str] | None = None
    discarded: list[str] | None = None
    predictions: list[Path] = field(default_factory=list)


def import_files(
    workspace: Where, paths: Iterable[str | Path], version: str | None = None, chunk: str | None = None
) -> Imported:
    """Import the files, which are recognised by their headers, and update the labels."""
    workspace = opened(workspace)
    check_classes(workspace)
    job = _job(workspace, version_or_default(workspace, version), chunk)
    files = _Files()
    for path in dict.fromkeys(Path(path).resolve() for path in paths):
        _read(job, path, files)
    with workspace.lock(job.version.name):
        new_chunk = _chunk_to_freeze(job, files)
        added = [_add_table(job, name, parts) for name, parts in files.tables.items()]
        added += [import_predictions(job, path) for path in files.predictions]
        if new_chunk:
            added += _freeze(job, new_chunk, files)
        added += _add_labelled_photos(job, files)
        intake = Intake(job.ledger)
        added += [_add_answers(job, intake, path, export) for path, export in files.exports.items()]
    labels = refresh_labels(workspace, job.version.name) if new_chunk or files.exports else []
    return Imported(job.version.name, added, labels)


def _job(workspace: Workspace, typed: str, chunk: str | None) -> Job:
    name, _, named_chunk = typed.partition("/")
    chunk = chunk or named_chunk or None
    if chunk == TEST_SET:
        name, chunk = TEST_SET, None
    if not re.fullmatch(r"\w[\w.-]{0,49}", name) or not re.fullmatch(r"\w[\w-]{0,49}", chunk or WHOLE):
        raise UserError("Versions and chunks become file names: use up to 50 letters, digits, '_' and '-'.")
    version = workspace.versions[name] if workspace.versions.find(name) else Version(name=name)
    spellings = {known.lower(): known for known in version.chunk_names}
    return Job(workspace, version, chunk and spellings.get(chunk.lower(), chunk))


def _read(job: Job, path: Path, files: _Files) -> None:
    if path.suffix.lower() == ".json":
        return _keep_export(path, exports.read_export(path), files)
    if (ids := originals.read_id_list(path)) is not None:
        if _DISCARDS.search(path.name):
            files.discarded = [*(files.discarded or []), *ids]
        elif ids:
            files.listed = [*(files.listed or []), *ids]
        else:
            raise UserError(f"{path} is empty. `import` reads {_KNOWN_FILES}.")
        return None
    table = read_csv(path, {*exports.COLUMNS, *originals.COLUMNS, *PREDICTION_COLUMNS})
    if is_prediction_header(table.columns):
        files.predictions.append(path)
    elif not exports.holds_answers(table.columns) and (name := originals.table_name(table, path)):
        if table.empty:
            raise UserError(f"{path} has a header but no rows.")
        is_tiles, classes = name == "tiles", job.settings.classes
        rows = originals.read_tiles(table, path) if is_tiles else originals.read_photos(table, path, classes)
        files.tables[name][path] = rows
    else:
        if exports.is_published(table.columns):
            files.published.append(originals.read_published(table, path, job.settings.classes))
        _keep_export(path, exports.read_table(table, path), files)
    return None


def _keep_export(path: Path, export: Export | None, files: _Files) -> None:
    if export is None:
        raise UserError(f"{path} is not a kind of file that `import` reads: {_KNOWN_FILES}.")
    if not export.answers:
        raise UserError(export.problems[0] if export.problems else f"{path} contains no answers.")
    files.exports[path] = export


def _chunk_to_freeze(job: Job, files: _Files) -> str | None:
    """The chunk to add the files' photos to. None if the files only answer or correct existing photos."""
    ledger, version = job.ledger, job.version
    has_lists = files.listed is not None or files.discarded is not None
    if not (has_lists or files.exports):
        return None
    if ledger.stamp("handout", chunk=job.chunk) and not files.published:
        if has_lists:
            raise UserError(f"{version.name} already has batches there. Import the id lists into a new --chunk.")
        return None
    if job.chunk or files.published or ledger.stamp("import", chunk=WHOLE):
        return job.chunk or WHOLE
    answers = [answer for export in files.exports.values() for answer in export.answers]
    if not has_lists and version.kind == "labelled" and all(answer.from_table for answer in answers):
        return None
    if chunks := ledger.chunks("import"):
        known = set(ledger.rows("import", columns=["image_id"])["image_id"].tolist())
        if has_lists or not all(answer.from_table or answer.image_id in known for answer in answers):
            raise UserError(f"{version.name} was imported chunk by chunk ({', '.join(chunks)}). Give a --chunk.")
        return None
    _refuse_partial_import(job, {answer.image_id for answer in answers}.union(files.listed or []))
    return WHOLE


def _united_photos(job: Job) -> set[str]:
    """The photos that were handed out or imported by the version and by the versions that it combines."""
    parts = (
        source.ledger.rows("handout", "import", chunk=source.chunk, columns=["image_id"]) for source in lineage(job)
    )
    return {photo for rows in parts for photo in rows["image_id"].tolist()}


def _refuse_partial_import(job: Job, photos: set[str]) -> None:
    """Refuse to replace a whole labelled set with a few photos, such as a review's. Imports cannot be undone."""
    united = _united_photos(job)
    if 2 * len(photos) < len(united):
        rounds = [*([AUDIT] if job.version.audit else []), *map(REVIEWS.get, job.version.review), "review"]
        raise UserError(
            f"{job.version.name} has {len(united):,} photos, but these files have only {len(photos):,}. To add their "
            f"answers to the set, give --chunk {rounds[0]}. To replace the whole set, give --chunk {WHOLE}."
        )


def _add_table(job: Job, name: str, parts: dict[Path, pd.DataFrame]) -> Addition:
    sources = ", ".join(path.name for path in parts)
    fingerprint = digest([sorted(str(job.workspace.digests.of(path)) for path in parts), job.settings.classes])
    earlier = job.ledger.entries("table", chunk=name)
    if earlier and earlier[-1].details.get("digest") == fingerprint:
        return Addition(sources, "table", 0, was_imported_before=True, table=name)
    rows = pd.concat(parts.values(), ignore_index=True)
    unique = rows.drop_duplicates("tile" if name == "tiles" else "image_id")
    job.ledger.add("table", name, unique, digest=fingerprint, files=sources)
    repeats = len(rows) - len(unique)
    return Addition(sources, "table", len(unique), left_out=repeats, table=name, replaces_table=bool(earlier))


def import_predictions(job: Job, path: Path) -> Addition:
    """Add a prediction file to the version's ledger, unless that would change nothing."""
    rows = read_predictions_file(path, job.settings.classes)
    empty = rows["surface_type"].isna() & rows["surface_quality"].isna()
    rows, before = rows[~empty], predictions.imported_predictions(job)
    known, after = (latest(parts).sort_values("image_id", ignore_index=True) for parts in ([before], [before, rows]))
    if not known.equals(after):
        job.ledger.add("predictions", job.chunk or WHOLE, rows, file=path.name)
    return Addition(path.name, "predictions", len(rows), known.equals(after), left_out=int(empty.sum()))


def _freeze(job: Job, chunk: str, files: _Files) -> list[Addition]:
    """Record the chunk's photos and discards. A photo that has an answer is never recorded as a discard."""
    answers = [answer for export in files.exports.values() for answer in export.answers]
    # Corrections add no photos to an existing chunk, or a mistyped id would become a photo.
    is_new = not job.ledger.stamp("import", chunk=chunk)
    answered = {answer.image_id for answer in answers if is_new or answer.kind != "corrections"}
    discarded = set(files.discarded or []) - answered
    set_aside = discarded | set(job.ledger.rows("discard", chunk=chunk, columns=["image_id"])["image_id"].tolist())
    groups: dict[Kind, set[str]] = {"discard": discarded, "import": answered | (set(files.listed or []) - set_aside)}
    added = []
    for kind, ids in groups.items():
        new = ids - set(job.ledger.rows(kind, chunk=chunk, columns=["image_id"])["image_id"].tolist())
        if new or (kind == "import" and is_new):
            rows = _rows(job, sorted(new), files.published)
            job.ledger.add(kind, chunk, rows.assign(reason="imported as a discard") if kind == "discard" else rows)
            added.append(
                Addition(f"{job.version.name}/{chunk}", "discards" if kind == "discard" else "photos", len(new))
            )
    return added


def _add_labelled_photos(job: Job, files: _Files) -> list[Addition]:
    """Add the photos that corrections name, if the version or its road map has them. That excludes mistyped ids."""
    answers = (answer for export in files.exports.values() for answer in export.answers)
    named = {answer.image_id for answer in answers if answer.kind == "corrections"}
    if not named or job.version.kind == "test":
        return []
    unknown = named - _united_photos(Job(job.workspace, job.version))
    seen = sorted({photo for rows in _metadata(job, sorted(unknown)) for photo in rows["image_id"].tolist()})
    if not seen:
        return []
    job.ledger.add("import", ADDED, _rows(job, seen, []))
    return [Addition(f"{job.version.name}/{ADDED}", "photos", len(seen))]


def _rows(job: Job, image_ids: list[str], published: list[pd.DataFrame]) -> pd.DataFrame:
    """Ledger rows for these photos. Metadata comes from imported tables first, then from the version's imagery."""
    ids = pd.DataFrame({"image_id": pd.Series(image_ids, dtype="str")})
    known = pd.concat([*published, *imported_rows(job.ledger, ids["image_id"]), ids], ignore_index=True)
    placed = set(known.loc[known["lon"].notna(), "image_id"].tolist()) if "lon" in known else set()
    known = pd.concat([known, *_metadata(job, sorted(set(image_ids) - placed))], ignore_index=True)
    rows = known[is_in(known["image_id"], ids["image_id"])].groupby("image_id", as_index=False, sort=False).first()
    default = "test" if job.version.kind == "test" else "train"
    return rows.assign(split=rows["split"].fillna(default) if "split" in rows else default)


def _metadata(job: Job, image_ids: list[str]) -> Iterator[pd.DataFrame]:
    """These photos' rows in the `images` table of the version, and of its road map."""
    wanted, road_map = pa.array(image_ids, pa.string()), Job(job.workspace, Version(name=f"{job.version.name}.map"))
    for source in (job, road_map):
        if image_ids and tables.table_files(source, "images"):
            for tile in tables.parts(source, "images"):
                if len(found := tile.filter(pc.is_in(tile["image_id"], wanted))):
                    yield tables.to_pandas(found)


def _add_answers(job: Job, intake: Intake, path: Path, export: Export) -> Addition:
    """Record the answers, and copy the file into the version's folder in annotations/."""
    folder = job.ledger.folder.parent
    kept, history = path, intake.history
    if not path.is_relative_to(folder):
        name = path.name.lstrip(".~")
        kept = folder / "imported" / (job.chunk or "") / name
        if job.workspace.digests.of(kept) not in (None, content := job.workspace.digests.of(path)):
            kept = kept.with_stem(f"{kept.stem}.{content}")
        if not (kept.exists() or job.workspace.digests.of(path) in history.by_digest):
            write_bytes(kept, path.read_bytes(), durable=True)
    before, was_read = len(history.records), job.workspace.digests.of(path) in history.by_digest
    if kept.exists():
        intake.record(kept, export)
    count = len(history.records) - before
    return Addition(path.name, "answers", count, was_imported_before=was_read and not count)
