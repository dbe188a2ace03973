"""Reading text that people saved, and writing files whole or not at all."""

import json
import math
import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from surfacevis.errors import UserError

MEGABYTE = 1_000_000
PARTIAL_PREFIX = ".partial-"


def read_text(path: Path, *, max_mb: float) -> str:
    """A user's text file, in any encoding that editors and spreadsheets save."""
    import charset_normalizer

    try:
        if path.stat().st_size > max_mb * MEGABYTE:
            raise UserError(f"{path} is larger than the limit of {max_mb:g} MB. Is it the right file? If so, split it.")
        content = path.read_bytes()
    except OSError as error:
        raise UserError(f"Cannot read {path}: {error.strerror}.") from None
    readings = charset_normalizer.from_bytes(
        content, cp_isolation=["utf_8", "utf_16", "cp1252"], threshold=math.inf, preemptive_behaviour=False
    )
    # Nearly any bytes are valid cp1252, so it comes last, however natural its text looks.
    text = min(readings, key=lambda reading: reading.encoding == "cp1252", default=None)
    if text is None:
        raise UserError(f"{path} is not a text file. Save it as UTF-8 text.")
    return str(text)


@contextmanager
def atomic(target: Path, *, durable: bool = False) -> Iterator[Path]:
    """Yield a path to write a file or folder to. It becomes `target` only if the block succeeds.

    With `durable`, a file also survives a power cut.
    """
    folder = target.parent
    if not folder.is_dir():
        folder.mkdir(parents=True, exist_ok=True)
    partial = folder / f"{PARTIAL_PREFIX}{os.urandom(6).hex()}{target.suffix}"
    try:
        yield partial
        if partial.is_dir():
            remove(target)
        elif durable:
            with partial.open("r+b") as file:
                os.fsync(file.fileno())
        partial.replace(target)
    except BaseException:
        remove(partial)
        raise


def remove(path: Path) -> None:
    """Delete a file or folder, if it exists."""
    if path.is_dir() and not path.is_symlink():
        shutil.rmtree(path)
    else:
        path.unlink(missing_ok=True)


def write_bytes(target: Path, content: bytes, *, durable: bool = False) -> None:
    with atomic(target, durable=durable) as partial:
        partial.write_bytes(content)


def write_json(target: Path, value: Any, *, durable: bool = False) -> None:
    write_bytes(target, json.dumps(value, ensure_ascii=False, allow_nan=False, default=str).encode(), durable=durable)
