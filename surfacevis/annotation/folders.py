"""Copies of stored photos: those that tasks show, and the class folders in `annotated/`, which people may change.

They are not hard links, or editing one would change the stored photo. A copy gets its source's modification time, so
size and time quickly show that neither has changed. Paths are strings, because pathlib would triple the run time.
"""
# ruff: noqa: PTH105, PTH108, PTH112, PTH113, PTH116, PTH118, PTH123, PTH208

import json
import os
from collections.abc import Callable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple
from urllib.parse import quote

from xxhash import xxh3_128_hexdigest

from surfacevis.files import PARTIAL_PREFIX, atomic, remove, write_json
from surfacevis.outputs import CLUTTER, scratch_folder
from surfacevis.text import count

_RECORD = ".copies.json"
_NAMES_SHOWN = 3

Layout = Mapping[str, str]
"""The stored file for each name, such as `sett/bad/123.jpg`. A file name occurs only once."""


class _Content(NamedTuple):
    """What a photo's copy contained when we wrote it."""

    size: int
    modified_ns: int
    digest: str

    @classmethod
    def of(cls, path: str) -> "_Content":
        content, status = _read(path)
        return cls(status.st_size, status.st_mtime_ns, xxh3_128_hexdigest(content))

    def equals(self, path: str) -> bool:
        size, modified_ns = _size_and_time(path)
        return size == self.size and (modified_ns == self.modified_ns or _Content.of(path).digest == self.digest)


def photo_name(image_id: str) -> str:
    """A file name that any id can have, and from which the id can be read back."""
    return f"{image_id if image_id.isalnum() and image_id.isascii() else quote(image_id, safe='')}.jpg"


def _size_and_time(path: str) -> tuple[int, int]:
    status = os.stat(path)
    return status.st_size, status.st_mtime_ns


def _read(path: str) -> tuple[bytes, os.stat_result]:
    with open(path, "rb", buffering=0) as file:
        return file.readall(), os.fstat(file.fileno())


def _copy(source: str, new_file: str) -> _Content:
    content, status = _read(source)
    with open(new_file, "xb") as file:
        file.write(content)
    os.utime(new_file, ns=(status.st_atime_ns, status.st_mtime_ns))
    return _Content(status.st_size, status.st_mtime_ns, xxh3_128_hexdigest(content))


def keep_copies(folder: Path, root: Path, sources: Mapping[str, str]) -> None:
    """Create or update a copy under each name, or delete it if its source is gone. For copies that users never edit.

    A copy that was interrupted does not have its source's time, so the next call replaces it.
    """
    folder.mkdir(parents=True, exist_ok=True)
    present, start, prefix = set(os.listdir(folder)), str(root), f"{folder}/"
    for name, path in sources.items():
        source, copy = os.path.join(start, path), prefix + name
        if name in present:
            with suppress(FileNotFoundError):
                status = os.lstat(copy)
                if status.st_nlink == 1 and (status.st_size, status.st_mtime_ns) == _size_and_time(source):
                    continue
            os.unlink(copy)
        with suppress(FileNotFoundError):
            _copy(source, copy)


def adopt(folder: Path, earlier_layout: Callable[[], Layout]) -> None:
    """Record which files are ours in a folder that release 0.1.0 filled.

    This compares them with the stored photos, so call it before any stored photo changes.
    """
    if not (folder / _RECORD).exists():
        write_json(folder / _RECORD, _read_record(folder, earlier_layout))


def _replace_links(folder: Path) -> None:
    """Turn the hard links that surfacevis 0.1 made into copies."""
    for path in folder.rglob("*.jpg"):
        if path.lstat().st_nlink > 1 and path.is_file():
            with atomic(path) as partial:
                _copy(str(path), str(partial))


def mirror(folder: Path, layout: Layout, earlier_layout: Callable[[], Layout] = dict) -> list[str]:
    """Make the folder match the layout, and return notes on the user's changes. The user's files are not touched.

    `earlier_layout` is called only if the folder has no record of our copies.
    """
    folder.mkdir(parents=True, exist_ok=True)
    filed, present = _read_record(folder, earlier_layout), dict(_files(folder))
    record, lacking = {}, set()
    for name, source in layout.items():
        content = filed.get(name)
        if content and name in present and _size_and_time(source) == _size_and_time(present[name]) == content[:2]:
            record[name] = content
            del present[name]
        else:
            lacking.add(name)

    # The files left in `present` are outdated, have a new time, or are the user's.
    wanted_at = {_file_name(name): name for name in lacking}
    theirs, moved = [], []
    for name, path in present.items():
        if wanted := wanted_at.get(_file_name(name)):
            record[wanted] = _Content.of(layout[wanted])
        if wanted == name and record[name].equals(path):
            lacking.discard(name)
        elif name in filed and filed[name].equals(path):
            _remove_with_empty_folders(folder, name)
        elif wanted and wanted in filed and wanted not in present:
            moved.append(name)
            lacking.discard(wanted)
        else:
            theirs.append(name)
            lacking.discard(name)

    if lacking or record != filed or not (folder / _RECORD).exists():
        # Write the record before moving the copies into place, so that after a crash it lists all of them.
        with scratch_folder(folder / _RECORD) as scratch:
            for subfolder in {name.rpartition("/")[0] for name in lacking}:
                (scratch / subfolder).mkdir(parents=True, exist_ok=True)
            record |= {name: _copy(layout[name], f"{scratch}/{name}") for name in sorted(lacking)}
            write_json(folder / _RECORD, record)
            _move_contents(str(scratch), str(folder))
    return _notes(folder, theirs, moved)


def _read_record(folder: Path, earlier_layout: Callable[[], Layout]) -> dict[str, _Content]:
    try:
        stored = json.loads((folder / _RECORD).read_bytes())
        return dict(zip(stored, map(_Content._make, stored.values()), strict=True))
    except (FileNotFoundError, ValueError, AttributeError):
        _replace_links(folder)
        layout = earlier_layout() if any(folder.iterdir()) else {}
        return {name: _Content.of(source) for name, source in layout.items() if os.path.isfile(source)}


def _files(folder: str | Path, prefix: str = "") -> list[tuple[str, str]]:
    """Each file's relative name and its path. Also deletes temporary files of an interrupted run."""
    files: list[tuple[str, str]] = []
    for entry in list(os.scandir(folder)):
        name = entry.name
        if name[0] == "." or name in CLUTTER:
            if name.startswith(PARTIAL_PREFIX):
                remove(Path(entry.path))
        elif entry.is_file():
            files.append((prefix + name, entry.path))
        elif entry.is_dir(follow_symlinks=False):
            files += _files(entry.path, f"{prefix}{name}/")
    return files


def _move_contents(source: str, target: str) -> None:
    """A folder that the target lacks is moved whole."""
    for entry in list(os.scandir(source)):
        new_path = f"{target}/{entry.name}"
        if entry.is_dir() and os.path.isdir(new_path):
            _move_contents(entry.path, new_path)
        else:
            os.replace(entry.path, new_path)


def _file_name(name: str) -> str:
    return name.rpartition("/")[2]


def _remove_with_empty_folders(folder: Path, name: str) -> None:
    (folder / name).unlink()
    with suppress(OSError):  # at the first folder that holds something
        for parent in Path(name).parents[:-1]:
            (folder / parent).rmdir()


def _notes(folder: Path, theirs: list[str], moved: list[str]) -> list[str]:
    def some(names: list[str]) -> str:
        shown = ", ".join(f"{folder.name}/{name}" for name in sorted(names)[:_NAMES_SHOWN])
        return (shown + (", …" if names[_NAMES_SHOWN:] else "")).encode(errors="replace").decode()

    notes = []
    if theirs:
        notes.append(f"Kept {count(len(theirs), 'file')} added or edited by hand: {some(theirs)}")
    if moved:
        notes.append(
            f"Kept {count(len(moved), 'photo')} moved by hand: {some(moved)}. "
            "Moving a photo does not change its label. For that, use a table of corrections."
        )
    return notes
