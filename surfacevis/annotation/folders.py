"""Folders that show stored photos under other names."""

import os
import shutil
from pathlib import Path
from urllib.parse import quote

from surfacevis.files import atomic


def photo_name(image_id: str) -> str:
    """A file name that any id can have, and from which the id can be read back."""
    return f"{quote(image_id, safe='')}.jpg"


def link(source: Path, target: Path) -> None:
    """A hard link, which costs no space, or a copy where the two are on different disks."""
    try:
        target.hardlink_to(source)
    except OSError:
        with atomic(target) as partial:
            shutil.copyfile(source, partial)


def mirror(folder: Path, sources: dict[str, Path]) -> None:
    """Make the folder hold these photos, by relative name, and nothing else. Those in place are not touched."""
    present = set()
    for parent, _, names in os.walk(folder, topdown=False):
        inside = Path(parent).relative_to(folder).as_posix()
        for name in names:
            source = sources.get(f"{inside}/{name}")
            if source and source.stat().st_size == Path(parent, name).stat().st_size:
                present.add(f"{inside}/{name}")
            else:
                Path(parent, name).unlink()
        if not any(Path(parent).iterdir()):
            Path(parent).rmdir()
    for parent in {name.rpartition("/")[0] for name in sources} | {"."}:
        (folder / parent).mkdir(parents=True, exist_ok=True)
    for name in sources.keys() - present:
        link(sources[name], folder / name)
