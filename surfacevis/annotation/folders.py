"""Folders that show stored photos under other names."""

import os
import shutil
from os.path import getsize
from pathlib import Path
from urllib.parse import quote

from surfacevis.files import atomic


def photo_name(image_id: str) -> str:
    """A file name that any id can have, and from which the id can be read back."""
    return f"{image_id if image_id.isalnum() and image_id.isascii() else quote(image_id, safe='')}.jpg"


def link(source: str | Path, target: str | Path) -> None:
    """A hard link, which costs no space, or a copy where the two are on different disks."""
    try:
        os.link(source, target)
    except OSError:
        with atomic(Path(target)) as partial:
            shutil.copyfile(source, partial)


def mirror(folder: Path, sources: dict[str, str]) -> None:
    """Make the folder hold these photos, by relative name, and nothing else. Those in place are not touched."""
    lacking = dict(sources)
    for parent, _, names in os.walk(folder, topdown=False):
        inside = Path(parent).relative_to(folder).as_posix()
        for name in names:
            source = sources.get(f"{inside}/{name}")
            if source and getsize(source) == getsize(f"{parent}/{name}"):  # noqa: PTH202 - Path triples the time
                del lacking[f"{inside}/{name}"]
            else:
                Path(parent, name).unlink()
        if not any(Path(parent).iterdir()):
            Path(parent).rmdir()
    for parent in {name.rpartition("/")[0] for name in lacking} | {"."}:
        (folder / parent).mkdir(parents=True, exist_ok=True)
    for name, source in lacking.items():
        link(source, f"{folder}/{name}")
