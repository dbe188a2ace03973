"""Moving a finished release into its folder, under a lock, without deleting an earlier release."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import date
from pathlib import Path

import filelock

from surfacevis.errors import TryLaterError, UserError
from surfacevis.files import PARTIAL_PREFIX, remove
from surfacevis.outputs import CLUTTER, numbered, remove_abandoned
from surfacevis.publish.earlier_releases import KEPT_INFIX, EarlierRelease, is_part_of_a_release
from surfacevis.publish.release_files import CHECKSUMS


def check_target(folder: Path, *, is_default: bool) -> None:
    """Refuse a folder that has other content. An incomplete release, or a fresh clone of a repository, is accepted."""
    if folder.exists() and not folder.is_dir():
        raise UserError(f"{folder} is a file, and a release is a folder. Give -o another name.")
    if folder.is_mount():
        raise UserError(
            f"{folder} is a whole drive, which cannot be swapped for a new release. Give -o a folder in it."
        )
    if is_default or "surfacevis" in EarlierRelease(folder).about:
        return
    for path in sorted(folder.glob("[!.]*")):
        if not (is_part_of_a_release(path.name) or path.name in CLUTTER):
            raise UserError(f"{folder} holds {path.name} and is not a release. Give -o a new or empty folder.")


@contextmanager
def drafting(folder: Path) -> Iterator[Path]:
    """Lock the release's place, and yield an empty folder in which to build the next one."""
    folder.parent.mkdir(parents=True, exist_ok=True)
    draft = folder.with_name(f"{PARTIAL_PREFIX}release-{folder.name}")
    lock = filelock.FileLock(folder.with_name(f".{folder.name}.lock"))
    try:
        lock.acquire(blocking=False)
    except filelock.Timeout:
        raise TryLaterError(f"Another release is being written to {folder}. Try again when it has ended.") from None
    try:
        remove_abandoned(folder.parent)
        if (draft / CHECKSUMS).exists() and not folder.exists():  # killed in the middle of the swap
            draft.rename(folder)
        remove(draft)
        draft.mkdir()
        yield draft
    finally:
        remove(draft)
        lock.release()


def swap_in(draft: Path, earlier: EarlierRelease) -> tuple[Path | None, list[str]]:
    """Returns where the earlier release now is, if any, and the user's own files, which stay in the folder."""
    folder = earlier.folder
    own = sorted(path.name for path in folder.glob("*") if not is_part_of_a_release(path.name))
    if not folder.exists():
        draft.rename(folder)
        return None, own
    released = str(earlier.about.get("date"))
    day = released if re.fullmatch(r"\d{4}-\d\d-\d\d", released) else date.today()
    kept = next(path for path in numbered(folder.with_name(f"{folder.name}{KEPT_INFIX}{day}")) if not path.exists())
    folder.rename(kept)
    draft.rename(folder)
    for name in own:
        (kept / name).rename(folder / name)
    if any(kept.iterdir()):
        return kept, own
    kept.rmdir()
    return None, own
