"""Results that are slow to work out, one small file each, so that a killed scan resumes where it was."""

import json
from collections.abc import Callable
from pathlib import Path
from typing import Any

from surfacevis.files import write_bytes
from surfacevis.imagery.source import short_hash

VERSION = 1  # raise it when the same file and settings would give another result


class Cache:
    """The caller must hold the scan's lock."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._used: set[Path] = set()

    def get(self, key: list, compute: Callable[[], Any]) -> Any:
        """Results are JSON. Errors are not kept, since their cause may be fixed without changing the key."""
        path = self._folder / f"{short_hash(json.dumps([VERSION, key]))}.json"
        self._used.add(path)
        try:
            return json.loads(path.read_bytes())
        except (FileNotFoundError, ValueError):
            content = json.dumps(compute()).encode()
        write_bytes(path, content)
        return json.loads(content)

    def remove_unused(self) -> None:
        for path in set(self._folder.glob("*")) - self._used:
            path.unlink()
