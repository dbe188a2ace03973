"""A folder's photos and video frames as one table. A file's metadata is cached until the file changes."""

import json
import time
import unicodedata
from collections import defaultdict
from dataclasses import dataclass
from datetime import datetime
from functools import cache
from pathlib import Path, PurePosixPath
from typing import Any
from weakref import WeakKeyDictionary
from zoneinfo import ZoneInfo

import pandas as pd

from surfacevis import geo
from surfacevis.errors import UserError
from surfacevis.files import PARTIAL_PREFIX, write_bytes
from surfacevis.imagery.cameras.cache import Cache
from surfacevis.imagery.cameras.geotagging import FileState, Geotagger
from surfacevis.imagery.cameras.xmp import MAX_XMP_BYTES, xmp_facts
from surfacevis.imagery.exif import is_position, read_photo
from surfacevis.imagery.folder_frames import frame_facts
from surfacevis.imagery.folder_ids import identify
from surfacevis.imagery.folder_remarks import remarks
from surfacevis.imagery.photo_ledger import PhotoLedger
from surfacevis.imagery.positions import NotPositionsError, read_positions
from surfacevis.imagery.sequences import infer_sequences
from surfacevis.imagery.source import PHOTO_COLUMNS
from surfacevis.imagery.stamp import (
    PICTURE_SUFFIXES,
    SIDE_FILE_SUFFIXES,
    TABLE_SUFFIXES,
    TRACK_SUFFIXES,
    UNREAD_SUFFIXES,
    VIDEO_SUFFIXES,
    folder_files,
    photo_folder,
)
from surfacevis.progress import track
from surfacevis.runner.workspace import FORMAT, Workspace
from surfacevis.text import some_of

SAVE_EVERY_S = 30
READER = 3  # increase this when `read_photo` changes its result for the same file
_IF_MISSING = "Connect its drive, or correct imagery.path in surfacevis.yaml. Nothing was removed."
Facts = dict[str, Any]


@dataclass(frozen=True)
class Scan:
    photos: pd.DataFrame
    """The `images` columns."""
    by_id: dict[str, Facts]
    """Each photo's metadata, with its `file` and `state`. Known photos that lost their position are here too."""
    left_out: dict[str, list[str]]
    """Names by reason."""
    remarks: list[str]
    """Messages for the user: files that were left out, unusable tables and tracks, and inferred clock offsets."""


# Every step asks for the scan, so the last one is kept for each workspace, together with its inputs.
_last_scans: WeakKeyDictionary[Workspace, tuple[list, Scan]] = WeakKeyDictionary()


def scan_folder(workspace: Workspace, key: str) -> Scan:
    folder = photo_folder(workspace)
    if not folder.is_dir():
        raise UserError(f"The folder of photos {folder} does not exist. {_IF_MISSING}")
    files, ledger = folder_files(workspace), PhotoLedger(workspace)
    if not files and ledger.paths("ids"):
        raise UserError(f"The folder of photos {folder} is empty. {_IF_MISSING}")
    last = _last_scans.get(workspace)
    if last is None or last[0] != [files, workspace.settings.imagery, ledger.paths("ids")]:
        with workspace.lock(f"scan-{key}", wait=True):
            scan = _scan(workspace, key, files)
            last = _last_scans[workspace] = [files, workspace.settings.imagery, ledger.paths("ids")], scan
    return last[1]


def _scan(workspace: Workspace, key: str, files: list[FileState]) -> Scan:
    folder, settings, kept = photo_folder(workspace), workspace.settings.imagery, workspace.data / "scans" / key
    by_suffix = defaultdict(list)
    for file in files:
        by_suffix[file[0][file[0].rindex(".") :].lower()].append(file)

    def having(suffixes: tuple[str, ...]) -> list[FileState]:
        return sorted(file for suffix in suffixes for file in by_suffix[suffix])

    left_out: dict[str, list[str]] = defaultdict(list)
    for reason, suffixes in UNREAD_SUFFIXES.items():
        if unread := having(suffixes):
            left_out[reason] = [name for name, *_ in unread]
    facts = _read_pictures(folder, having(PICTURE_SUFFIXES), having(SIDE_FILE_SUFFIXES), kept / "scan.json")
    notes = [f"Not used: {why}" for why in _apply_tables(folder, having(TABLE_SUFFIXES), facts, left_out)]
    if doubtful := [name for name, photo in facts.items() if "times_differ" in photo]:
        notes.append(f"The times in these photos differ by over a day. The likelier one is used: {some_of(doubtful)}.")

    geotagger = Geotagger(folder, having(TRACK_SUFFIXES), settings, Cache(kept / "cameras"), left_out, notes)
    facts |= {name: facts[name] | placed for name, placed in geotagger.photos(facts).items()}
    if clips := geotagger.clips(having(VIDEO_SUFFIXES)):
        facts |= frame_facts(workspace, clips)
    geotagger.cache.remove_unused()

    by_id = _identify(workspace, key, facts, left_out)
    rows = [photo for photo in by_id.values() if "lon" in photo]
    if not rows:
        counts = "; ".join(f"{reason}: {len(names)}" for reason, names in left_out.items()) or "it holds no photo"
        raise UserError(" ".join([f"No photo in {folder} has a position ({counts}).", *remarks(notes, left_out)]))
    return Scan(_as_table(rows, settings.creator), by_id, dict(left_out), remarks(notes, left_out))


def _read_pictures(
    folder: Path, pictures: list[FileState], side_files: list[FileState], cache_path: Path
) -> dict[str, Facts]:
    try:
        stored = json.loads(cache_path.read_bytes())
    except (FileNotFoundError, ValueError):
        stored = {}
    known = stored["files"] if (stored.get("format"), stored.get("reader")) == (FORMAT, READER) else {}
    by_stem = {name[: -len(".xmp")]: [name, *state] for name, *state in side_files}
    changed = []
    for name, *state in pictures:
        side_file = by_stem.get(name) or by_stem.get(name.rpartition(".")[0])
        before = known.get(name, {})
        if before.get("state") != state or before.get("side_file") != side_file:
            changed.append((name, state, side_file))
    for partial in cache_path.parent.glob(f"{PARTIAL_PREFIX}*"):
        partial.unlink()
    saved_at = time.monotonic()
    for name, state, side_file in track(changed, "Reading photos"):
        facts = read_photo(folder / name)
        if side_file:
            facts = _with_side_file(facts, folder / str(side_file[0])) | {"side_file": side_file}
        known[name] = {"state": None if "problem" in facts else state, **facts}  # retry: it may become readable
        if time.monotonic() - saved_at > SAVE_EVERY_S or name == changed[-1][0]:
            write_bytes(cache_path, json.dumps({"format": FORMAT, "reader": READER, "files": known}).encode())
            saved_at = time.monotonic()
    return {name: known[name] for name, *_ in pictures}


def _with_side_file(facts: Facts, path: Path) -> Facts:
    """Photo managers keep a position in an XMP file beside the photo. The photo's own metadata has priority."""
    try:
        with path.open("rb") as file:
            beside = xmp_facts(file.read(MAX_XMP_BYTES + 1))
    except OSError:
        return facts
    return beside | facts if "problem" not in facts and is_position(beside.get("lon"), beside.get("lat")) else facts


def _apply_tables(
    folder: Path, tables: list[FileState], facts: dict[str, Facts], left_out: dict[str, list]
) -> list[str]:
    """Override EXIF with the tables' values. Returns a message for each table that could not be used."""
    names_by_ending = _names_by_ending(facts) if tables else {}
    unused = []
    applied: dict[str, tuple[Facts, str]] = {}
    for table, *_ in tables:
        try:
            positions = read_positions(folder / table)
            rows, beside = positions.rows, PurePosixPath(table).parent.as_posix()
            found = {number: _find(row.get("file", ""), beside, names_by_ending) for number, row in rows.items()}
            positions.check_against({number: facts[names[0]] for number, names in found.items() if names})
        except NotPositionsError as error:
            unused.append(str(error))
            continue
        if positions.overlong:
            left_out["a table's row with more cells than its header"] += [
                f"{table}, row {number}" for number in positions.overlong
            ]
        not_found = []
        for number, row in rows.items():
            typed, where, names = row.pop("file", ""), f"{table}, row {number}", found[number]
            if len(names) > 1:
                raise UserError(f"{folder / where}: {typed!r} could be {names[0]} or {names[1]}. Give its whole path.")
            if not names:
                not_found.append(f"{typed} ({where})")
            elif applied.setdefault(names[0], (row, where))[0] != row:
                raise UserError(
                    f"{folder / where}: {typed} differs from {applied[names[0]][1]}. Remove one of the two."
                )
        if len(not_found) == len(rows):
            unused.append(f"{folder / table} names no photo in the folder.")
        elif not_found:
            left_out["in a table but not in the folder"] += not_found
    for name, (row, _) in applied.items():
        facts[name] = facts[name] | row
    return unused


def _comparable(path: str) -> str:
    return unicodedata.normalize("NFKC", path).casefold().replace("\\", "/")


def _names_by_ending(facts: dict[str, Facts]) -> dict[str, list[str]]:
    """a/b.jpg is found under /a/b.jpg, a/b.jpg and b.jpg, and under each without its suffix."""
    endings = defaultdict(list)
    for name in facts:
        parts = ["", *_comparable(name).split("/")]
        for start in range(len(parts)):
            ending = "/".join(parts[start:])
            endings[ending].append(name)
            endings[ending.rpartition(".")[0]].append(name)
    return endings


def _find(typed: str, table_folder: str, names_by_ending: dict[str, list[str]]) -> list[str]:
    """The photos that a table's cell may name, looked up in the table's own folder first.

    A path from another computer matches if it ends with a photo's whole relative path.
    """
    parts = [part for part in _comparable(typed).split("/") if part not in ("", ".", "..")]
    beside = "" if table_folder == "." else f"/{_comparable(table_folder)}"
    endings = ["/".join(parts[start:]) for start in range(len(parts))]
    whole_paths = [f"{start}/{ending}" for ending in endings for start in (beside, "")]
    guesses = [*whole_paths[:2], *endings[:1], *whole_paths[2:]]
    names = next((names_by_ending[guess] for guess in guesses if guess in names_by_ending), [])
    return [name for name in names if name == typed] or names


def _identify(workspace: Workspace, key: str, facts: dict[str, Facts], left_out: dict[str, list]) -> dict[str, Facts]:
    """By id, the photos that have one. Each gains `file`, `image_id` and `captured_at`."""
    readable = {name: photo for name, photo in facts.items() if "problem" not in photo}
    for name, photo in readable.items():
        if "lon" in photo and "time" in photo:
            readable[name] = photo | {"captured_at": _unix_ms(photo)}
    identified = identify(workspace, key, readable)
    for name, photo in facts.items():
        if "problem" in photo or not ("lon" in photo or "video" in photo):
            left_out[photo.get("problem") or photo.get("unplaced") or "no position"].append(name)
    for name in identified.copies:
        if "lon" in facts[name] and "video" not in facts[name]:
            left_out["a copy of another photo"].append(name)
    if videos := {
        facts[name]["video"] for name in identified.copies if "video" in facts[name] and "lon" in facts[name]
    }:
        left_out["a copy of another video"] = sorted(videos)
    ids = sorted(identified.ids.items())
    return {
        image_id: readable[name] | {"image_id": image_id, "file": readable[name].get("video", name)}
        for name, image_id in ids
    }


def _as_table(rows: list[Facts], creator: str | None) -> pd.DataFrame:
    photos = pd.DataFrame(rows, columns=[*PHOTO_COLUMNS.names, "file", "source_seconds", "camera"], dtype=object)
    photos = photos.astype(
        {"lon": float, "lat": float, "compass_angle": float, "is_pano": bool, "source_seconds": float}
    )
    photos["source_file"] = [row["file"].encode(errors="replace").decode() for row in rows]
    photos["tile"] = geo.tiles_of(photos["lon"].to_numpy(), photos["lat"].to_numpy())
    photos["captured_at"] = pd.array([row.get("captured_at") for row in rows], dtype="Int64")
    photos["creator_id"] = [row.get("creator_id", creator) for row in rows]
    photos["camera"] = [f"{row['file'].rpartition('/')[0]}/{row['camera']}/{row.get('creator_id')}" for row in rows]
    lacking = photos["sequence_id"].isna()
    if lacking.any():
        photos.loc[lacking, "sequence_id"] = infer_sequences(photos[lacking])
    return photos.drop(columns=["camera", "file"])


def _unix_ms(photo: Facts) -> int:
    moment = datetime.fromisoformat(photo["time"])
    if moment.tzinfo is None:
        moment = moment.replace(tzinfo=_zone(round(photo["lon"], 3), round(photo["lat"], 3)))
    return round(moment.timestamp() * 1000)


@cache
def _zone(lon: float, lat: float) -> ZoneInfo:
    return ZoneInfo(geo.time_zone(lon, lat))
