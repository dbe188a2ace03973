"""Releases that were written before: where they are, what they hold, and what people changed in them."""

import json
import os
import re
from collections.abc import Collection, Iterable, Iterator
from contextlib import suppress
from functools import cached_property
from math import inf
from pathlib import Path, PurePosixPath
from typing import Any
from urllib.parse import unquote

import pandas as pd

from surfacevis.errors import UserError
from surfacevis.outputs import CLUTTER, sha256
from surfacevis.publish.release_files import CARD, CHECKSUMS, CREDITS, ID, MARKER, Digests, published_table
from surfacevis.runner.workspace import Workspace
from surfacevis.tabular import read_csv

RECORDS = "_releases"  # in annotations/, for what cannot be made again
KEPT_INFIX = ".earlier-"
_SIZE_FOLDER = re.compile(r"s_(256|1024|2048|original)")
_TABLE = re.compile(r"streetSurfaceVis_.*\.csv")
_LABEL = ["surface_type", "surface_quality"]


def is_part_of_a_release(name: str) -> bool:
    """For a file or folder directly in the release's folder."""
    return name in (CARD, CHECKSUMS, CREDITS, MARKER) or bool(_SIZE_FOLDER.fullmatch(name) or _TABLE.fullmatch(name))


class EarlierRelease:
    """Any of its files may be missing or damaged, and the folder too."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder

    @cached_property
    def about(self) -> dict[str, Any]:
        with suppress(OSError, ValueError):
            if isinstance(about := json.loads((self.folder / MARKER).read_bytes()), dict):
                return about
        return {}

    @cached_property
    def written(self) -> Digests:
        """The files as we wrote them. The `release.json` of surfacevis 0.1 does not list them."""
        if "written" in self.about:
            return self.about["written"]
        with suppress(OSError):
            lines = (self.folder / CHECKSUMS).read_text("utf-8", "replace").splitlines()
            listed = {line[66:].removeprefix("./"): line[:64] for line in lines}
            return {name: digest for name, digest in listed.items() if name not in (MARKER, CHECKSUMS)}
        return {}

    @cached_property
    def found(self) -> Digests:
        """The card, the tables and everything in the photo folders, as they are now."""
        parts = [path for path in self.folder.glob("*") if is_part_of_a_release(path.name)]
        files = (file for part in parts for file in ([part] if part.is_file() else part.rglob("*")))
        return {
            file.relative_to(self.folder).as_posix(): sha256(file)
            for file in files
            if file.is_file() and file.name not in {MARKER, CHECKSUMS, *CLUTTER}
        }

    def changed_by_hand(self) -> list[str]:
        return sorted(name for name, digest in self.found.items() if self.written.get(name) != digest)

    def photos(self) -> Iterator[tuple[str, str, Path]]:
        """The id, the size and the file of each."""
        for inside in self.folder.glob("s_*"):
            if size := _SIZE_FOLDER.fullmatch(inside.name):
                yield from ((unquote(path.stem), size[1], path) for path in inside.rglob("*.jpg"))

    def touched_photos(self, *, trust_clock: bool) -> Iterator[tuple[str, str, Path]]:
        """The photos that may have been edited. With `trust_clock`, files older than the release are skipped."""
        unchanged_before = self.about.get("written_at", 0) if trust_clock else 0
        # In a release of surfacevis 0.1, only the time shows an edit after which SHA256SUMS was renewed.
        edited_after = (self.folder / MARKER).stat().st_mtime if self.about and "written" not in self.about else inf
        for image_id, size, path in self.photos():
            status, written = path.stat(), self.written.get(path.relative_to(self.folder).as_posix())
            if max(status.st_mtime, status.st_ctime) < unchanged_before:
                continue
            if status.st_mtime > edited_after or written != sha256(path):
                yield image_id, size, path

    def table(self) -> pd.DataFrame | None:
        """By id, as text. None if there is none that can be read."""
        columns = [ID, "train", *_LABEL]
        for path in sorted(self.folder.glob("streetSurfaceVis_*.csv")):
            with suppress(UserError, KeyError):
                return read_csv(path, columns)[columns].drop_duplicates(ID).set_index(ID)
        return None

    def changes_to(self, photos: pd.DataFrame, written: Digests) -> dict[str, int]:
        """What a new release changes, as counts. It names no id, since a photo may have been withdrawn."""
        before, after = self.table(), published_table(photos).set_index(ID)
        if before is None:
            return {}
        both = after.index.intersection(before.index)
        old_files, new_files = _by_size_and_name(self.written), _by_size_and_name(written)
        pictures = {name for (size, name), digest in new_files.items() if old_files.get((size, name), digest) != digest}
        was_training = before.loc[both, "train"].str.lower() == "true"
        counts = {
            "added": len(after) - len(both),
            "removed": len(before) - len(both),
            "relabelled": (before.loc[both, _LABEL] != after.loc[both, _LABEL]).any(axis=1).sum(),
            "moved between training and test": (was_training != after.loc[both, "train"]).sum(),
            "with a changed picture": len(pictures),
        }
        return {what: int(count) for what, count in counts.items() if count}


def _by_size_and_name(files: Digests) -> dict[tuple[str, str], str]:
    paths = {PurePosixPath(name): digest for name, digest in files.items() if name.endswith(".jpg")}
    return {(path.parts[0], path.name): digest for path, digest in paths.items()}


def remember_folder(workspace: Workspace, folder: Path) -> None:
    """Releases can be written anywhere, and must be found again after `data/` is lost."""
    if folder.parent != workspace.root / "releases" and folder not in _remembered(workspace):
        _folder_list(workspace).parent.mkdir(parents=True, exist_ok=True)
        with _folder_list(workspace).open("ab") as file:
            file.write(os.fsencode(workspace.relative(folder)) + b"\n")


def known_releases(workspace: Workspace) -> list[EarlierRelease]:
    """Those in `releases/`, those written elsewhere and the ones kept beside them.

    The workspace's own folders count too: surfacevis 0.1 did not remember where `-o` pointed.
    """
    folders = {marker.parent for marker in workspace.root.glob(f"*/{MARKER}")}
    folders |= {path.resolve() for path in (workspace.root / "releases").glob("[!.]*")}
    for folder in _remembered(workspace):
        folders |= {
            folder,
            *(path for path in folder.parent.glob("*") if path.name.startswith(folder.name + KEPT_INFIX)),
        }
    return [EarlierRelease(folder) for folder in sorted(folders) if folder.is_dir()]


def releases_holding(workspace: Workspace, image_ids: Iterable[str]) -> dict[Path, list[str]]:
    """For each earlier release that has any of these photos, as a row or as a picture, their ids."""
    wanted = set(image_ids)
    held = {release.folder: sorted(wanted & set(_ids_in(release))) for release in known_releases(workspace)}
    return {folder: ids for folder, ids in held.items() if ids}


def _ids_in(release: EarlierRelease) -> Collection[str]:
    table = release.table()
    return [*([] if table is None else table.index), *(image_id for image_id, _, _ in release.photos())]


def _remembered(workspace: Workspace) -> list[Path]:
    path = _folder_list(workspace)
    lines = path.read_bytes().splitlines() if path.exists() else []
    return [workspace.root / os.fsdecode(line) for line in lines if line]


def _folder_list(workspace: Workspace) -> Path:
    return workspace.annotations / RECORDS / "folders.txt"
