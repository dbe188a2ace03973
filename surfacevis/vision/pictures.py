"""Reading and writing pictures. Arrays are uint8, height × width (× RGB)."""

import warnings
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import TypeVar

import numpy as np
from PIL import Image, ImageOps

from surfacevis.errors import UserError
from surfacevis.outputs import replacing
from surfacevis.progress import log
from surfacevis.runner.executor import in_threads

T = TypeVar("T")

SUFFIXES = (".jpg", ".jpeg", ".png", ".webp", ".bmp", ".tif", ".tiff")
MAX_PIXELS = 150_000_000  # above a 16K panorama
_FORMATS = ("JPEG", "PNG", "WEBP", "BMP", "TIFF")
_READERS = 4


def list_pictures(source: Path, *, recursive: bool = False, suffixes: tuple[str, ...] = SUFFIXES) -> list[Path]:
    """The file itself, or a folder's pictures by name. Hidden files are left out. There is at least one."""
    if source.is_file():
        return [source]
    found = sorted(
        path
        for path in source.glob("**/*" if recursive else "*")
        if path.suffix.lower() in suffixes
        and not any(part.startswith(".") for part in path.relative_to(source).parts)
        and not path.is_dir()
    )
    if not found:
        advice = f"Expected files that end in {', '.join(suffixes)}."
        if not recursive and any(path.is_dir() for path in source.glob("[!.]*")):
            advice += " Its subfolders are not read: give one of them."
        raise UserError(f"There are no pictures in {source}. {advice}")
    return found


def open_picture(path: Path, *, at_least: tuple[int, int] | None = None) -> Image.Image:
    """The decoded picture, upright as its EXIF data says, in its own mode.

    With `at_least` (width, height), a large JPEG may come back smaller, down to that size, which is much faster.
    """
    too_large = f"{path} has more than {MAX_PIXELS // 10**6} million pixels. Scale it down or cut it up."
    try:
        with warnings.catch_warnings(action="ignore"), Image.open(path, formats=_FORMATS) as picture:
            if picture.width * picture.height > MAX_PIXELS:
                raise UserError(too_large)
            if at_least:
                picture.draft(None, at_least)
            return ImageOps.exif_transpose(picture)
    except Image.DecompressionBombError:
        raise UserError(too_large) from None
    except (OSError, ValueError, SyntaxError) as error:
        reason = getattr(error, "strerror", None) or "it is damaged, or not a JPEG, PNG, WebP, BMP or TIFF"
        raise UserError(f"Cannot read the picture {path}: {reason}.") from None


def read_rgb(path: Path, *, at_least: tuple[int, int] | None = None) -> np.ndarray:
    picture = open_picture(path, at_least=at_least)
    if picture.mode.startswith("I"):  # Pillow would clip 16-bit grey to white
        picture = Image.fromarray((np.asarray(picture) >> 8).astype(np.uint8))
    return np.array(picture.convert("RGB"))


def read_each(paths: Iterable[Path], read: Callable[[Path], T], skipped: list[str]) -> Iterator[tuple[Path, T]]:
    """Yield each path with what `read` makes of it, in order, reading a few ahead in threads.

    A file that `read` refuses with a UserError does not end the batch: the message is logged and added to `skipped`.
    """

    def attempt(path: Path) -> tuple[Path, T | UserError]:
        try:
            return path, read(path)
        except UserError as error:
            return path, error

    for path, result in in_threads(attempt, paths, _READERS, queued=_READERS, in_order=True):
        if isinstance(result, UserError):
            skip(result, skipped)
        else:
            yield path, result


def skip(reason: UserError | str, skipped: list[str]) -> None:
    log.warning("Skipped: %s", reason)
    skipped.append(str(reason))


def write_picture(path: Path, pixels: np.ndarray) -> None:
    """Write by suffix. A boolean array becomes 0 and 255."""
    with replacing(path) as partial:
        picture = Image.fromarray(pixels.astype(np.uint8) * 255 if pixels.dtype == bool else pixels)
        picture.save(partial, quality=90, compress_level=3)
