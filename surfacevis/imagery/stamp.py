"""Listing a folder of photos, and detecting changes without opening a file. Idle runs use it, so it stays light."""

import hashlib
import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache
from operator import attrgetter
from pathlib import Path

from surfacevis.runner.workspace import Workspace

PICTURE_SUFFIXES = (".jpg", ".jpeg", ".png", ".webp", ".tif", ".tiff", ".heic", ".heif", ".hif")
VIDEO_SUFFIXES = (".mp4", ".mov", ".m4v")
TRACK_SUFFIXES = (".gpx", ".nmea", ".nma")
TABLE_SUFFIXES = (".csv", ".tsv")
SIDE_FILE_SUFFIXES = (".xmp",)
# Camera files that we cannot read, keyed by the reason that the user is given.
UNREAD_SUFFIXES = {
    "GoPro .360 file": (".360",),
    "Insta360 file": (".insv", ".insp"),
    "DJI .osv file": (".osv",),
    "video that is not MP4 or MOV": (".avi", ".mkv", ".ts", ".mts", ".m2ts", ".webm", ".wmv"),
    "raw photo": (".dng", ".gpr", ".cr2", ".cr3", ".nef", ".arw", ".raf", ".orf", ".rw2"),
    "AVIF or JPEG XL photo": (".avif", ".jxl"),
    "track that is not GPX or NMEA": (".fit", ".tcx"),
}
_LISTED_SUFFIXES = sum(
    UNREAD_SUFFIXES.values(), PICTURE_SUFFIXES + VIDEO_SUFFIXES + TRACK_SUFFIXES + TABLE_SUFFIXES + SIDE_FILE_SUFFIXES
)
SYSTEM_NAMES = (".", "@eaDir", "$RECYCLE.BIN", "lost+found", "System Volume Information")
OUTPUT_MARKER = ".surfacevis-output"
# Files that identify a folder as our own output: a release, another workspace's data/, or anything else.
SIGNS_OF_OUTPUT = (("release.json", "SHA256SUMS"), ("format.json", "locks"), (OUTPUT_MARKER,))

_listings: dict[Workspace, Callable[[Workspace], list[tuple[str, int, int]]]] = {}


def source_stamp(workspace: Workspace) -> str | None:
    """A hash that changes with the folder's files. None for a web service, where that would take requests."""
    if workspace.settings.imagery.source != "folder":
        return None
    return stamp_of(folder_files(workspace))


def stamp_of(files: list[tuple[str, int, int]]) -> str:
    return hashlib.sha256(ascii(files).encode()).hexdigest()


def photo_folder(workspace: Workspace) -> Path:
    return workspace.path(workspace.settings.imagery.path or ".").resolve()


@contextmanager
def listed_once(workspace: Workspace) -> Iterator[None]:
    """Within the block, every step sees the folder as the first one did. That also spares listing it again."""
    _listings[workspace] = cache(_list_files)
    try:
        yield
    finally:
        _listings.pop(workspace, None)


def folder_files(workspace: Workspace) -> list[tuple[str, int, int]]:
    """The relative path, size and modification time of each photo, video, track and table, in order."""
    return _listings.get(workspace, _list_files)(workspace)


def _list_files(workspace: Workspace) -> list[tuple[str, int, int]]:
    folder = photo_folder(workspace)
    if not folder.is_dir():
        return []
    # The workspace may lie inside the folder, and its copies of photos are not new photos.
    visited = {path.resolve() for path in (workspace.data, workspace.annotations, workspace.root / "label-studio")}
    return sorted(_walk(folder, "", visited))


def _walk(folder: Path, prefix: str, visited: set[Path]) -> list[tuple[str, int, int]]:
    visited.add(folder.resolve())
    with os.scandir(folder) as scan:
        entries = sorted([entry for entry in scan if not entry.name.startswith(SYSTEM_NAMES)], key=attrgetter("name"))
    if prefix and any(all((folder / name).exists() for name in signs) for signs in SIGNS_OF_OUTPUT):
        return []
    files = []
    for entry in entries:
        if entry.is_dir():
            if Path(entry).resolve() not in visited:
                files += _walk(Path(entry), f"{prefix}{entry.name}/", visited)
        elif entry.name.lower().endswith(_LISTED_SUFFIXES) and entry.is_file():
            status = entry.stat()
            files.append((prefix + entry.name, status.st_size, status.st_mtime_ns))
    return files
