"""Short digests of settings and files."""

import hashlib
import json
from contextlib import suppress
from pathlib import Path
from typing import Any

from pydantic import BaseModel

from surfacevis.files import PARTIAL_PREFIX, write_json

_LENGTH = 20


def digest(value: Any) -> str:
    """The digest of anything that JSON can hold, and of settings models."""
    return hashlib.sha256(json.dumps(value, sort_keys=True, default=_plain).encode()).hexdigest()[:_LENGTH]


def _plain(value: Any) -> Any:
    # Defaults are left out, so that a release with one more setting makes nothing stale.
    if isinstance(value, BaseModel):
        fields = type(value).model_fields
        counted = ((key, item) for key, item in value if not fields[key].exclude)  # such a field is declared by name
        return {key: item for key, item in counted if item != fields[key].get_default(call_default_factory=True)}
    return str(value)


class FileDigests:
    """Digests of files' contents. A file is read again only when its size or time has changed."""

    def __init__(self, root: Path, cache: Path) -> None:
        self._prefix = f"{root.as_posix()}/"
        self._cache = cache
        self._known: dict[str, list[Any]] = {}
        self._changed = False
        with suppress(OSError, ValueError, TypeError):
            self._known = dict(json.loads(cache.read_bytes()))

    def of(self, path: Path) -> str | None:
        """The digest of a file, or of all the files in a folder. None if there is no such thing."""
        if path.is_dir():
            members = sorted(member for member in path.iterdir() if not member.name.startswith(PARTIAL_PREFIX))
            return digest({member.name: self.of(member) for member in members})
        try:
            status = path.stat()
        except FileNotFoundError:
            return None
        key = path.as_posix().removeprefix(self._prefix)
        stamp = [status.st_size, status.st_mtime_ns]
        if self._known.get(key, [])[:2] != stamp:
            with path.open("rb") as file:
                self._known[key] = [*stamp, hashlib.file_digest(file, "sha256").hexdigest()[:_LENGTH]]
            self._changed = True
        return self._known[key][2]

    def save(self) -> None:
        if self._changed:
            write_json(self._cache, self._known)
            self._changed = False
