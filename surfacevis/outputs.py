"""Writing files for the user. We replace only what we wrote; anything else is kept, and the log says where.

For each file that we write, the hidden folder `.surfacevis` beside it gets an empty file, named after a digest of the
file's name and content. A file without such a mark was made or edited by someone else, or may have been.
"""

import hashlib
import time
import uuid
from collections.abc import Iterator, Sequence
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


def remove_output(path: Path) -> None:
    """Take away an outdated output: delete it if it is as we wrote it, and else keep it elsewhere."""
    if path.is_file():
        mark = _mark(path, sha256(path))
        if mark.exists():
            path.unlink()
            mark.unlink()
        else:
            keep([path])


@contextmanager
def scratch_folder(target: Path) -> Iterator[Path]:
    """A temporary folder on the same disk as the file `target`."""
    if target.is_dir():
        raise UserError(f"{target} is a folder, and the output is a file. Give it another name.")
    _remove_abandoned(target.parent.absolute())
    scratch = target.with_name(f"{PARTIAL_PREFIX}{uuid.uuid4().hex[:12]}")
    scratch.mkdir(parents=True)
    try:
        yield scratch
    finally:
        remove(scratch)


def move_into_place(files: Sequence[Path], folder: Path) -> None:
    """Move finished files that belong together into the folder. If one there is not ours, all of them are kept."""
    new = {folder / file.name: sha256(file) for file in files}
    old = {path: sha256(path) for path in new if path.exists()}
    if any(digest != new[path] and not _mark(path, digest).exists() for path, digest in old.items()):
        keep(list(old))
    for file, (path, digest) in zip(files, new.items(), strict=True):
        with suppress(PermissionError):  # another account's marks: without ours, this file is merely kept next time
            (folder / MARKS).mkdir(exist_ok=True)
            _mark(path, digest).touch()
        file.replace(path)
        if old.get(path, digest) != digest:
            with suppress(FileNotFoundError, PermissionError):
                _mark(path, old[path]).unlink()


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


def _mark(path: Path, digest: str) -> Path:
    return path.parent / MARKS / hashlib.sha256(f"{digest} {path.name}".encode(errors="replace")).hexdigest()[:32]


@cache
def _remove_abandoned(folder: Path) -> None:
    """What a killed command left behind. Done once for a folder, which may get thousands of outputs."""
    for partial in folder.glob(PARTIAL_PREFIX + "[0-9a-f]" * 12):
        with suppress(OSError):
            if time.time() - max(path.stat().st_mtime for path in (partial, *partial.glob("*"))) > _ABANDONED_AFTER_S:
                remove(partial)
