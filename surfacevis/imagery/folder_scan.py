"""A folder's photos as one table. Each file is opened once; what it said is kept until it changes."""

import json
import re
import time
import unicodedata
from collections import defaultdict
from dataclasses import dataclass
from datetime import datetime
from functools import cache
from pathlib import Path, PurePosixPath
from typing import Any
from zoneinfo import ZoneInfo

import pandas as pd

from surfacevis import geo
from surfacevis.errors import UserError
from surfacevis.files import PARTIAL_PREFIX, write_bytes
from surfacevis.imagery.exif import read_photo
from surfacevis.imagery.positions import EXPECTED, NotPositionsError, read_positions
from surfacevis.imagery.sequences import infer_sequences
from surfacevis.imagery.source import PHOTO_COLUMNS, short_hash
from surfacevis.imagery.stamp import PICTURE_SUFFIXES, TABLE_SUFFIXES, UNREAD_SUFFIXES, folder_files, photo_folder
from surfacevis.progress import track
from surfacevis.runner.workspace import FORMAT, Workspace

SAVE_EVERY_S = 30
Facts = dict[str, Any]


@dataclass(frozen=True)
class Scan:
    photos: pd.DataFrame
    """The `images` columns, and `file`, relative to the folder."""
    left_out: dict[str, list[str]]
    """Names by reason."""
    unused_tables: list[str]
    """Why each CSV that gave no positions gave none."""


def scan_folder(workspace: Workspace, key: str) -> Scan:
    folder = photo_folder(workspace)
    if not folder.is_dir():
        raise UserError(f"The folder of photos {folder} does not exist. Mend imagery.path in the settings.")
    files = folder_files(workspace)
    left_out = defaultdict(list)
    for name, *_ in files:
        if name.lower().endswith(UNREAD_SUFFIXES):
            left_out["not JPEG, PNG, WebP or TIFF"].append(name)
    with workspace.lock(f"scan-{key}", wait=True):
        pictures = [file for file in files if file[0].lower().endswith(PICTURE_SUFFIXES)]
        facts = _read_pictures(folder, pictures, workspace.data / "scans" / key / "scan.json")
    tables = [name for name, *_ in files if name.lower().endswith(TABLE_SUFFIXES)]
    unused_tables = _apply_tables(folder, tables, facts, left_out)
    rows = _identify(facts, left_out)
    if not rows:
        counts = "; ".join(f"{reason}: {len(names)}" for reason, names in left_out.items()) or "it holds no photo"
        raise UserError(
            f"No photo in {folder} has a position ({counts}). Use photos with GPS in their EXIF, or put a CSV with "
            f"the columns {EXPECTED} beside them. {' '.join(unused_tables)}".strip()
        )
    return Scan(_as_table(rows, workspace.settings.imagery.creator), dict(left_out), unused_tables)


def _read_pictures(folder: Path, pictures: list[tuple[str, int, int]], cache_path: Path) -> dict[str, Facts]:
    try:
        stored = json.loads(cache_path.read_bytes())
    except (FileNotFoundError, ValueError):
        stored = {}
    known = stored["files"] if stored.get("format") == FORMAT else {}
    changed = [(name, state) for name, *state in pictures if known.get(name, {}).get("state") != state]
    for partial in cache_path.parent.glob(f"{PARTIAL_PREFIX}*"):
        partial.unlink()
    saved_at = time.monotonic()
    for name, state in track(changed, "Reading photos"):
        facts = read_photo(folder / name)
        known[name] = {"state": None if "problem" in facts else state, **facts}  # permissions may be mended
        if time.monotonic() - saved_at > SAVE_EVERY_S or name == changed[-1][0]:
            write_bytes(cache_path, json.dumps({"format": FORMAT, "files": known}).encode())
            saved_at = time.monotonic()
    return {name: known[name] for name, *_ in pictures}


def _apply_tables(folder: Path, tables: list[str], facts: dict[str, Facts], left_out: dict[str, list]) -> list[str]:
    """What a table says wins over EXIF. Returns why tables were of no use."""
    names_by_ending = _names_by_ending(facts) if tables else {}
    unused = []
    said: dict[str, tuple[Facts, str]] = {}
    for table in tables:
        try:
            rows = read_positions(folder / table)
        except NotPositionsError as error:
            unused.append(str(error))
            continue
        strays = []
        for number, row in rows.items():
            typed, where = row.pop("file", ""), f"{table}, row {number}"
            names = _find(typed, PurePosixPath(table).parent.as_posix(), names_by_ending)
            if len(names) > 1:
                raise UserError(f"{folder / where}: {typed!r} could be {names[0]} or {names[1]}. Give its whole path.")
            if not names:
                strays.append(f"{typed} ({where})")
            elif said.setdefault(names[0], (row, where))[0] != row:
                raise UserError(f"{folder / where}: {typed} differs from {said[names[0]][1]}. Remove one of the two.")
        if len(strays) == len(rows):
            unused.append(f"{folder / table} names no photo in the folder.")
        elif strays:
            left_out["in a table but not in the folder"] += strays
    for name, (row, _) in said.items():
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
    """Beside the table first. A path from another computer counts if it ends in a photo's whole path."""
    parts = [part for part in _comparable(typed).split("/") if part not in ("", ".", "..")]
    beside = "" if table_folder == "." else f"/{_comparable(table_folder)}"
    endings = ["/".join(parts[start:]) for start in range(len(parts))]
    whole_paths = [f"{start}/{ending}" for ending in endings for start in (beside, "")]
    guesses = [*whole_paths[:2], *endings[:1], *whole_paths[2:]]
    names = next((names_by_ending[guess] for guess in guesses if guess in names_by_ending), [])
    return [name for name in names if name == typed] or names


def _identify(facts: dict[str, Facts], left_out: dict[str, list]) -> list[Facts]:
    """An id is the file's name and a hash of its pixels. It survives a move, and a camera that reuses names."""
    rows: dict[str, Facts] = {}
    for name, photo in facts.items():
        if "problem" in photo or "lon" not in photo:
            left_out[photo.get("problem", "no position")].append(name)
            continue
        stem = re.sub(r"[^a-z0-9_]+", "-", PurePosixPath(name).stem.lower()).strip("-_")[:60] or "photo"
        image_id = photo.get("image_id") or f"{stem}-{photo['pixels'][:8]}"
        if image_id in rows and "image_id" in photo:
            raise UserError(f"{rows[image_id]['file']} and {name} both have the image_id {image_id!r}. Change one.")
        if image_id in rows and _place(rows[image_id]) != _place(photo):
            image_id += f"-{short_hash(_place(photo))[:8]}"
        if image_id in rows:
            left_out["a copy of another photo"].append(name)
        else:
            rows[image_id] = photo | {"image_id": image_id, "file": name}
    return list(rows.values())


def _place(photo: Facts) -> str:
    return f"{photo['lon']} {photo['lat']} {photo.get('time')}"


def _as_table(rows: list[Facts], creator: str | None) -> pd.DataFrame:
    photos = pd.DataFrame(rows, columns=[*PHOTO_COLUMNS.names, "file", "camera"], dtype=object)
    photos = photos.astype({"lon": float, "lat": float, "compass_angle": float, "is_pano": bool})
    photos["tile"] = geo.tiles_of(photos["lon"].to_numpy(), photos["lat"].to_numpy())
    photos["captured_at"] = pd.array(list(map(_unix_ms, rows)), dtype="Int64")
    photos["creator_id"] = [row.get("creator_id", creator) for row in rows]
    photos["camera"] = [f"{row['file'].rpartition('/')[0]}/{row['camera']}/{row.get('creator_id')}" for row in rows]
    lacking = photos["sequence_id"].isna()
    if lacking.any():
        photos.loc[lacking, "sequence_id"] = infer_sequences(photos[lacking])
    return photos.drop(columns="camera")


def _unix_ms(photo: Facts) -> int | None:
    if "time" not in photo:
        return None
    moment = datetime.fromisoformat(photo["time"])
    if moment.tzinfo is None:
        moment = moment.replace(tzinfo=_zone(round(photo["lon"], 3), round(photo["lat"], 3)))
    return round(moment.timestamp() * 1000)


@cache
def _zone(lon: float, lat: float) -> ZoneInfo:
    return ZoneInfo(geo.time_zone(lon, lat))
