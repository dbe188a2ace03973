"""Writing files for the user. We replace only what we wrote; anything else is kept, and the log says where.

Each file that we write gets a mark: a digest of its name and content. A file that does not match its mark, or has none,
may be someone's work. The mark is an extended attribute, which leaves the folder as other programs expect it. Where
there are no such attributes, it is the name of an empty file in the hidden folder `.surfacevis`.
"""

import hashlib
import os
import time
import uuid
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from datetime import date
from functools import cache
from itertools import count
from pathlib import Path

from surfacevis.errors import UserError
from surfacevis.files import PARTIAL_PREFIX, remove
from surfacevis.progress import log

MARKS = ".surfacevis"
KEPT_PREFIX = "kept-"
CLUTTER = {".DS_Store", "Thumbs.db", "desktop.ini"}  # what file managers leave
_ATTRIBUTE = "user.surfacevis"
_ABANDONED_AFTER_S = 24 * 3600


@contextmanager
def replacing(target: Path) -> Iterator[Path]:
    """Yield a path to write to, which becomes `target` only if the block succeeds.

    The path has the target's name, in an empty folder. Files written next to it, as a shapefile's are, come along.
    """
    target = target.resolve() if target.is_symlink() else target
    with scratch_folder(target) as scratch:
        yield scratch / target.name
        move_into_place(sorted(scratch.iterdir()), target.parent)


def write_output(target: Path, content: bytes) -> None:
    with replacing(target) as partial:
        partial.write_bytes(content)


def write_outputs(folder: Path, contents: Mapping[str, bytes]) -> None:
    """Write files by name, and delete earlier outputs of the same kinds that are not among them. Other files stay."""
    for name, content in contents.items():
        write_output(folder / name, content)
    suffixes = {Path(name).suffix for name in contents}
    for path in folder.glob("*"):
        if path.name not in contents and path.suffix in suffixes and path.is_file() and _has_mark(path, _mark_of(path)):
            remove_output(path)


def is_output(path: Path) -> bool:
    """Whether this is a file as we wrote it."""
    return path.is_file() and _has_mark(path, _mark_of(path))


def remove_output(path: Path) -> None:
    """Take away an outdated output: delete it if it is as we wrote it, and else keep it elsewhere."""
    if path.is_file():
        mark = _mark_of(path)
        if _has_mark(path, mark):
            path.unlink()
            _drop_mark(path.parent, mark)
        else:
            keep([path])


@contextmanager
def scratch_folder(target: Path) -> Iterator[Path]:
    """A temporary folder on the same disk as the file `target`."""
    if target.is_dir():
        raise UserError(f"{target} is a folder, and the output is a file. Give it another name.")
    remove_abandoned(target.parent.absolute())
    scratch = target.with_name(f"{PARTIAL_PREFIX}{uuid.uuid4().hex[:12]}")
    scratch.mkdir(parents=True)
    try:
        yield scratch
    finally:
        remove(scratch)


def move_into_place(files: Sequence[Path], folder: Path) -> None:
    """Move finished files that belong together into the folder. If one there is not ours, all of them are kept."""
    new = {folder / file.name: _mark_of(file) for file in files}
    old = {path: _mark_of(path) for path in new if path.exists()}
    if any(mark != new[path] and not _has_mark(path, mark) for path, mark in old.items()):
        keep(list(old))
    for file, (path, mark) in zip(files, new.items(), strict=True):
        _set_mark(file, folder, mark)
        file.replace(path)
        if old.get(path, mark) != mark:
            _drop_mark(folder, old[path])


def keep(paths: Sequence[Path]) -> None:
    """Move files of one folder out of the way, and say where to."""
    folder = place_to_keep(paths)
    for path in paths:
        path.rename(folder / path.name)
        log.warning("%s may hold someone's work, so it is kept as %s", path.name, folder / path.name)


def place_to_keep(paths: Sequence[Path]) -> Path:
    """A folder beside the files, such as `kept-2027-01-31`, in which their names are still free."""
    folders = numbered(paths[0].with_name(f"{KEPT_PREFIX}{date.today()}"))
    folder = next(folder for folder in folders if not any((folder / path.name).exists() for path in paths))
    folder.mkdir(exist_ok=True)
    return folder


def numbered(folder: Path) -> Iterator[Path]:
    """The folder, and then its name with -2, -3 and so on."""
    yield folder
    yield from (folder.with_name(f"{folder.name}-{number}") for number in count(2))


def sha256(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _mark_of(path: Path) -> str:
    return hashlib.sha256(sha256(path).encode() + os.fsencode(path.name)).hexdigest()[:32]


def _set_mark(file: Path, folder: Path, mark: str) -> None:
    try:
        os.setxattr(file, _ATTRIBUTE, mark.encode())
    except (AttributeError, OSError):  # Python has the call on Linux only
        with suppress(PermissionError):  # another account's folder: with no mark, the file is merely kept next time
            (folder / MARKS).mkdir(exist_ok=True)
            (folder / MARKS / mark).touch()


def _has_mark(path: Path, mark: str) -> bool:
    try:
        return os.getxattr(path, _ATTRIBUTE) == mark.encode()
    except (AttributeError, OSError):
        return (path.parent / MARKS / mark).exists()


def _drop_mark(folder: Path, mark: str) -> None:
    with suppress(FileNotFoundError, PermissionError):
        (folder / MARKS / mark).unlink()


@cache
def remove_abandoned(folder: Path) -> None:
    """What a killed command left behind. Done once for a folder, which may get thousands of outputs."""
    for partial in folder.glob(PARTIAL_PREFIX + "[0-9a-f]" * 12 + "*"):
        with suppress(OSError):
            if time.time() - max(path.stat().st_mtime for path in (partial, *partial.glob("*"))) > _ABANDONED_AFTER_S:
                remove(partial)
