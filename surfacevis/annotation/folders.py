"""The class folders in `annotated/`: copies of stored photos, among which people may sort, edit and add files."""

import filecmp
import json
import os
import shutil
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple
from urllib.parse import quote

from surfacevis.files import PARTIAL_PREFIX, atomic, write_json
from surfacevis.outputs import CLUTTER, sha256

_RECORD = ".copies.json"
_NAMES_SHOWN = 3

Layout = Mapping[str, str]
"""The stored file for each name, such as `sett/bad/123.jpg`. A file name occurs only once."""


class _Copy(NamedTuple):
    """A photo as we filed it. A copy gets its source's time, so size and time tell quickly that neither changed."""

    name: str
    digest: str
    size: int
    modified_ns: int

    @classmethod
    def of(cls, name: str, source: str) -> "_Copy":
        status = os.stat(source)  # noqa: PTH116 - Path triples the time
        return cls(name, sha256(Path(source)), status.st_size, status.st_mtime_ns)

    def equals(self, path: str) -> bool:
        status = os.stat(path)  # noqa: PTH116
        return status.st_size == self.size and (
            status.st_mtime_ns == self.modified_ns or sha256(Path(path)) == self.digest
        )


def photo_name(image_id: str) -> str:
    """A file name that any id can have, and from which the id can be read back."""
    return f"{image_id if image_id.isalnum() and image_id.isascii() else quote(image_id, safe='')}.jpg"


def copy_photo(source: str | Path, target: Path) -> None:
    """Never a hard link, through which an edit would change the stored photo."""
    with atomic(target) as partial:
        shutil.copyfile(source, partial)
        status = Path(source).stat()
        os.utime(partial, ns=(status.st_atime_ns, status.st_mtime_ns))


def follow(source: Path, copy: Path) -> None:
    """Make or renew the copy, or delete it if the source is gone. For copies that only programs see."""
    if not source.is_file():
        copy.unlink(missing_ok=True)
    elif not (copy.exists() and filecmp.cmp(source, copy) and copy.stat().st_nlink == 1):
        copy_photo(source, copy)


def adopt(folder: Path, earlier_layout: Callable[[], Layout]) -> None:
    """Record which files are ours in a folder that surfacevis 0.1 filled. Only the stored photos tell, so this has to
    come before any of them changes."""
    if not (folder / _RECORD).exists():
        write_json(folder / _RECORD, list(_read_record(folder, earlier_layout).values()))


def _replace_links(folder: Path) -> None:
    """Turn the hard links that surfacevis 0.1 made into copies."""
    for path in folder.rglob("*.jpg"):
        if path.lstat().st_nlink > 1 and path.is_file():
            copy_photo(path, path)


def mirror(folder: Path, layout: Layout, earlier_layout: Callable[[], Layout] = dict) -> list[str]:
    """File the photos, and return notes on what people changed in the folder. Their files stay where they are.

    `earlier_layout` is asked only for a folder that has no record of our copies.
    """
    folder.mkdir(parents=True, exist_ok=True)
    filed = _read_record(folder, earlier_layout)
    wanted = {}
    for name, source in layout.items():
        copy = filed.get(_file_name(name))
        is_current = copy and copy.equals(source)
        wanted[_file_name(name)] = copy._replace(name=name) if copy and is_current else _Copy.of(name, source)

    present = list(_files(folder))
    deleted = {copy.name for copy in filed.values()} - {name for name, _ in present}
    lacking, theirs, moved = set(layout), [], []
    for name, entry in present:
        before, now = filed.get(entry.name), wanted.get(entry.name)
        if now and now.name == name and now.equals(entry.path):
            lacking.discard(name)
        elif before and before.name == name and before.equals(entry.path):
            _remove_with_empty_folders(folder, name)
        elif now and now.name != name and now.name in deleted:
            moved.append(name)
            lacking.discard(now.name)
        else:
            theirs.append(name)
            lacking.discard(name)
    write_json(folder / _RECORD, list(wanted.values()))
    for name in lacking:
        copy_photo(layout[name], folder / name)
    return _notes(folder, theirs, moved)


def _read_record(folder: Path, earlier_layout: Callable[[], Layout]) -> dict[str, _Copy]:
    try:
        copies = [_Copy(*row) for row in json.loads((folder / _RECORD).read_bytes())]
    except (FileNotFoundError, ValueError):
        _replace_links(folder)
        layout = earlier_layout() if any(folder.iterdir()) else {}
        copies = [_Copy.of(name, source) for name, source in layout.items() if Path(source).is_file()]
    return {_file_name(copy.name): copy for copy in copies}


def _files(folder: Path, prefix: str = "") -> Iterator[tuple[str, os.DirEntry]]:
    """With their relative names. What a killed run left is deleted on the way."""
    for entry in list(os.scandir(folder)):
        if entry.name.startswith(PARTIAL_PREFIX) and entry.is_file():
            Path(entry.path).unlink()
        elif entry.name.startswith(".") or entry.name in CLUTTER:
            continue
        elif entry.is_dir(follow_symlinks=False):
            yield from _files(Path(entry.path), f"{prefix}{entry.name}/")
        elif entry.is_file():
            yield prefix + entry.name, entry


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
        notes.append(f"{len(theirs):,} files that were added or edited by hand stay where they are: {some(theirs)}")
    if moved:
        notes.append(
            f"{len(moved):,} photos that were moved by hand stay where they are: {some(moved)}. "
            "Moving a photo does not change its label: a table of corrections does."
        )
    return notes
